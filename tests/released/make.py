"""Makes the workspace that test_upgrade.py opens, and notes what its release said about it.

Run it with that release's Python, from a checkout of that release:

    python3 dev python PATH/TO/make.py PATH/TO/workspace-1.tar.xz
"""

import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from kbinfer import KnowledgeBase
from kbinfer.demo import damaged
from kbinfer_loaders.people import generate

LINK_MODELS = ["default", "embedding", "pra", "foil", "rwr"]
RELATION_MODELS = ["naive-bayes", "flow", "majority"]
TRIPLE = ["subject", "relation", "object"]
NODES = "MATCH (n) RETURN labels(n) AS labels, properties(n) AS properties"
EDGES = "MATCH (s)-[r]->(o) RETURN s.id AS s, type(r) AS type, o.id AS o, properties(r) AS p"


def fill(base):
    """Leave every kind of run, decision and model, and a store that a load has replaced."""
    world = generate(100, seed=3)
    facts = damaged(world.edges, withheld=0.1, planted=0.01, seed=3)
    base.load([("before", "replaced_by", "after")])
    base.load(facts, names=world.names, replace=True)
    for model in LINK_MODELS + RELATION_MODELS:
        base.train(model, effort="quick")
    inferred = base.infer().facts.select(TRIPLE).rows()
    suspects = base.anomalies(top=6, write=True).select(TRIPLE).rows()
    base.communities(3, write=True)
    base.map(top=10, write=True)
    for first, second, *_ in (inferred, suspects):
        base.review([(*first, "accept"), (*second, "reject")])

    subject, relation, object_ = facts.filter(relation="works_at").sort(TRIPLE).row(0)
    queries = dict.fromkeys(LINK_MODELS, (subject, relation, None))
    queries |= dict.fromkeys(RELATION_MODELS, (subject, None, object_))
    answers = {
        model: base.predict(*query, model=model, top=3).select(*TRIPLE, "probability").rows()
        for model, query in queries.items()
    }
    return {
        "rows": {query: base.cypher(query) for query in (NODES, EDGES)},
        "runs": base.status()["runs"],
        "queries": queries,
        "answers": answers,
    }


def without_owner(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


with tempfile.TemporaryDirectory() as folder:
    workspace = Path(folder) / "workspace"
    with KnowledgeBase(workspace, threads=1) as base:
        try:
            (Path(folder) / "expected.json").write_text(json.dumps(fill(base)))
        finally:
            base.stop()
    shutil.rmtree(workspace / "neo4j" / "logs")
    (workspace / "neo4j" / "console.log").unlink()
    with tarfile.open(sys.argv[1], "w:xz", preset=9) as archive:
        for name in ("workspace", "expected.json"):
            archive.add(Path(folder) / name, name, filter=without_owner)
