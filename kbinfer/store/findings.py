"""The written findings of all workspaces, kept true to the facts and to people's decisions."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from kbinfer.graph import Graph
from kbinfer.store import results, runs
from kbinfer.store.database import Database
from kbinfer.store.results import RETIRED, Run
from kbinfer.wording import cited, shortenings

Triple = tuple[str, str, str]
#: What people call the findings of each kind of run.
KINDS = {"anomalies": "suspect", "infer": "inferred"}
_BATCH = 5000
_FEW_NAMES = 50  # Neo4j can search the reasons for so many faster than it can send them all
_IS_STORED = "EXISTS { (s)-[fact]->(o) WHERE type(fact) = r.relation }"
_IS_OUTDATED = {"anomalies": f"NOT {_IS_STORED}", "infer": _IS_STORED}
_LIVE = f"MATCH (s)-[r:TYPE]->(o) WHERE r.run = $run AND r.{RETIRED} IS NULL"
_ABOUT = """
UNWIND $facts AS fact
MATCH (s:Entity {id: fact[0]})
MATCH (o:Entity {id: fact[2]})
MATCH (s)-[r:TYPE]->(o) WHERE r.run = $run AND r.relation = fact[1]
RETURN fact, elementId(r)
"""


def _runs(database: Database, *statuses: str) -> list[Run]:
    wanted = statuses or ("complete",)
    return [run for run in runs.every(database) if run.kind in KINDS and run.status in wanted]


def waiting(database: Database, top: int) -> list[dict[str, Any]]:
    """Return up to `top` findings, each once: suspect ones first, and the surest first."""
    rows = []
    for run in _runs(database):
        urgency = "r.probability" if run.kind == "infer" else "-r.probability"
        query = f"""
            {_LIVE} AND s:Entity AND o:Entity AND NOT ({_IS_OUTDATED[run.kind]})
            WITH s, r, o, {urgency} AS urgency ORDER BY urgency DESC LIMIT $top
            RETURN $kind AS kind, s.id AS subject, r.relation AS relation, o.id AS object,
                   r.probability AS probability, r.verdict AS verdict, r.reasons AS reasons, urgency
        """
        found = database.read(query, run.names, run=run.id, kind=KINDS[run.kind], top=top)
        rows += [record.data() for record in found]
    rows.sort(key=lambda row: (row["kind"], row["urgency"]), reverse=True)
    distinct: dict[Triple, dict[str, Any]] = {}
    for row in rows:
        del row["urgency"]
        distinct.setdefault((row["subject"], row["relation"], row["object"]), row)
    return list(distinct.values())[:top]


def _about(database: Database, run: Run, facts: list[Triple]) -> Iterator[tuple[Triple, str]]:
    """Yield the run's edges about these facts, each as its fact and its element id."""
    for batch in itertools.batched(facts, _BATCH, strict=False):
        for fact, edge in database.read(_ABOUT, run.names, run=run.id, facts=batch):
            yield tuple(fact), edge


def written_kinds(database: Database, facts: list[Triple]) -> dict[Triple, set[str]]:
    """Return, for each fact, the kinds of finding that it is written as."""
    kinds = defaultdict(set)
    for run in _runs(database, "complete", "retired"):
        for fact, _ in _about(database, run, facts):
            kinds[fact].add(KINDS[run.kind])
    return kinds


def _retire(database: Database, run: Run, edges: list[str]) -> None:
    for batch in itertools.batched(edges, _BATCH, strict=False):
        results.retire_edges(database, run, "elementId(r) IN $edges", edges=batch)


def retire_outdated(database: Database) -> None:
    """Retire doubts about facts that are gone, and inferences that have become facts."""
    for run in _runs(database):
        results.retire_edges(database, run, f"({_IS_OUTDATED[run.kind]})")


def retire_decided(database: Database, facts: list[Triple], holds: bool) -> None:
    """An edge that stays for its notes gets the probability that the decision gives its fact."""
    for run in _runs(database, "complete", "retired"):
        edges = [edge for _, edge in _about(database, run, facts)]
        _retire(database, run, edges)
        if edges and results.has_edges(database, run, retired=True):
            query = f"""
                MATCH ()-[r:TYPE {{run: $run}}]->()
                WHERE r.{RETIRED} IS NOT NULL AND elementId(r) IN $edges SET r.probability = $chance
            """
            database.write(query, run.names, run=run.id, edges=edges, chance=float(holds))


def _wordings(graph: Graph, facts: list[Triple]) -> set[Triple]:
    """Return the ways in which a reason may state these facts: by name or by id, at any length."""

    def called(id_: str) -> set[str]:
        entity = graph.ids.find(id_)
        return {id_, graph.names[entity]} if entity >= 0 else {id_}

    return {
        wording
        for subject, relation, object_ in facts
        for wording in itertools.product(called(subject), shortenings(relation), called(object_))
    }


def _strike(database: Database, run: Run, wordings: set[Triple]) -> int:
    """Strike out a run's reasons that have these wordings. Return how many findings went too."""
    subjects = list({subject for subject, _, _ in wordings})
    query = f"""
        MATCH ()-[r:TYPE]->() WHERE r.run = $run AND ($subjects IS NULL
          OR any(reason IN r.reasons WHERE any(name IN $subjects WHERE reason CONTAINS name)))
        RETURN elementId(r), coalesce(r.reasons, []), r.{RETIRED} IS NULL
    """
    searched = subjects if len(subjects) <= _FEW_NAMES else None
    unfounded, struck = [], []
    for edge, reasons, live in database.read(query, run.names, run=run.id, subjects=searched):
        sound = [reason for reason in reasons if wordings.isdisjoint(cited(reason))]
        if sound != reasons:
            struck.append((edge, sound))
        if live and sound[:1] != reasons[:1]:
            unfounded.append(edge)
    _retire(database, run, unfounded)
    strike = """
        UNWIND $rows AS row MATCH ()-[r:TYPE]->() WHERE elementId(r) = row[0] AND r.run = $run
        SET r.reasons = row[1]
    """
    for batch in itertools.batched(struck, _BATCH, strict=False):
        database.write(strike, run.names, run=run.id, rows=batch)
    return len(unfounded)


def strike_reasons(database: Database, graph: Graph, refuted: list[Triple]) -> None:
    """Strike out the reasons that cite these facts. A finding goes with its first reason.

    An inference cites only stored facts. A doubt may also cite a missing one, as the better fact.
    """
    stored = list(itertools.compress(refuted, graph.has(graph.encode_rows(refuted))))
    wordings = {"infer": _wordings(graph, stored), "anomalies": _wordings(graph, refuted)}
    citing = (run for run in _runs(database, "complete", "retired") if wordings[run.kind])
    if withdrawn := sum(_strike(database, run, wordings[run.kind]) for run in citing):
        database.progress.note(
            f"Withdrew {withdrawn:,} finding(s) that rested on a fact judged false. "
            "`kbinfer infer` and `kbinfer anomalies --write` would weigh them again."
        )
