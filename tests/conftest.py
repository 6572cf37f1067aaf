"""Shared graphs, a fitted model, and real Neo4j servers."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import java_cache
import neo4j
import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings
from old_neo4j import starting_the_old_server

from kbinfer import KnowledgeBase
from kbinfer.demo import damaged
from kbinfer.graph import Graph
from kbinfer.models.base import Options
from kbinfer.models.registry import fit_model
from kbinfer.options import Effort, ModelName
from kbinfer.parallel import Workers
from kbinfer.progress import SILENT, Progress
from kbinfer.store import java, processes
from kbinfer.vocabulary import Vocabulary
from kbinfer.walks.between import CompiledPaths
from kbinfer_loaders.datasets import MIRROR
from kbinfer_loaders.people import generate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
TRIPLE = ["subject", "relation", "object"]


def pytest_configure(config):
    if hasattr(config, "workerinput") or config.option.collectonly:
        return
    os.environ.setdefault(java.OPTIONS, f'"-XX:AOTCache={java_cache.CACHE}" -Xlog:aot=off')
    if not java_cache.CACHE.exists():
        config.add_cleanup(subprocess.Popen([sys.executable, java_cache.__file__]).wait)


def random_graph(seed, entities=12, relations=3, facts=45):
    """Self-loops, parallel facts and isolated entities all occur."""
    rng = np.random.default_rng(seed)
    ids = Vocabulary.of(f"e{i:04}" for i in range(entities))
    types = Vocabulary.of(f"r{i:04}" for i in range(relations))
    return Graph.build(
        ids, ids, types, rng.integers([entities, relations, entities], size=(facts, 3))
    )


def edges_of(graph):
    """Return the set of (entity, step, target), without the graph's own index."""
    facts = graph.facts.tolist()
    return {(s, 2 * r, o) for s, r, o in facts} | {(o, 2 * r + 1, s) for s, r, o in facts}


def graph_of(table):
    return Graph.from_triples(*(table[part].to_list() for part in TRIPLE))


def triples_of(table):
    return set(table.select(TRIPLE).iter_rows())


def stored_triples(base):
    query = "MATCH (s)-[r:!INFERRED&!SUSPECT]->(o) RETURN s.id AS s, type(r) AS r, o.id AS o"
    return sorted(tuple(row.values()) for row in base.cypher(query))


def client_of(base):
    """Return a driver for the private server, as any other program would connect."""
    status = base.server_status()
    password = Path(status["password_file"]).read_text()
    return neo4j.GraphDatabase.driver(
        status["uri"], auth=(status["user"], password), notifications_min_severity="OFF"
    )


class Notes(Progress):
    """Keeps what kbinfer tells the user."""

    def __init__(self):
        self.texts = []

    def note(self, text):
        self.texts.append(text)


def command(workspace, *arguments):
    return [sys.executable, "-m", "kbinfer", "--workspace", str(workspace), *map(str, arguments)]


def cli(workspace, *arguments, code=0, **options):
    options.setdefault("input", "")
    done = subprocess.run(command(workspace, *arguments), capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def cli_json(workspace, *arguments, **options):
    return json.loads(cli(workspace, *arguments, "--json", **options).stdout)


def strike(workspace, arguments, victim, delay):
    """Run a command, and kill it, its Neo4j or both. Return whether it was still running then."""
    process = subprocess.Popen(
        command(workspace, *arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    with contextlib.suppress(subprocess.TimeoutExpired):
        assert process.wait(delay) == 0, process.stderr.read()
        process.communicate()
        return False
    if victim != "neo4j":
        process.send_signal(signal.SIGINT if victim == "interrupt" else signal.SIGKILL)
    javas = [own for own in processes.marked() if own.home == workspace / "neo4j"]
    for own in javas if victim in ("neo4j", "both") else ():
        processes.end(own.process, gently=False)
    assert "Traceback" not in process.communicate()[1]
    return process.returncode != 0


def browse(page, script):
    """Open a self-contained page in Chromium, run a script on it, and return what it then holds."""
    browser = (
        shutil.which("chromium")
        or shutil.which("google-chrome")
        or pytest.skip("no Chromium on PATH")
    )
    assert "http" not in page.read_text().replace("http-equiv", "")
    page.write_text(page.read_text().replace("</body>", f"<script>{script}</script></body>"))
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --dump-dom"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    arguments = [
        browser,
        *flags.split(),
        *as_root,
        f"--user-data-dir={page.parent / 'profile'}",
        page.as_uri(),
    ]
    return subprocess.run(arguments, capture_output=True, text=True, check=True, timeout=120).stdout


@pytest.fixture(scope="session")
def mirror():
    folder = Path(os.environ.get(MIRROR) or "no mirror")
    if not folder.is_dir():
        pytest.skip(f"{MIRROR} names no folder of public data sets")
    return folder


@pytest.fixture(scope="session")
def world():
    return generate(900, seed=1)


@pytest.fixture(scope="session")
def given(world):
    return damaged(world.edges, withheld=0.1, planted=0.005, seed=1)


@pytest.fixture(scope="session")
def people(given):
    return graph_of(given)


@pytest.fixture(scope="session")
def model(people):
    return fit_model(
        ModelName.DEFAULT,
        people,
        CompiledPaths(people),
        Options(Effort.QUICK, workers=Workers(1)),
        SILENT,
    )


@pytest.fixture(scope="session")
def trained_template(tmp_path_factory, world, given):
    """A stopped workspace that holds the people graph and its default model."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder  # workers share it
    with FileLock(folder / "template.lock"):
        if not (folder / "template").exists():
            draft = tmp_path_factory.mktemp("template") / "workspace"
            with KnowledgeBase(draft, threads=1) as base:  # one thread gives the same model
                try:
                    base.load(given, names=world.names)
                    base.train(effort="quick")
                finally:
                    base.stop()
            draft.rename(folder / "template")
    return folder / "template"


@pytest.fixture(scope="module")
def trained(trained_template, tmp_path_factory):
    """A copy of that workspace for one module, as (path, knowledge base)."""
    path = shutil.copytree(trained_template, tmp_path_factory.mktemp("trained") / "work space")
    with KnowledgeBase(path) as base:
        yield path, base
        base.stop()


@pytest.fixture
def fresh(tmp_path):
    """A workspace that does not exist yet, as (path, knowledge base)."""
    with KnowledgeBase(tmp_path / "workspace") as base:
        yield tmp_path / "workspace", base
        base.stop()


@pytest.fixture(scope="session")
def _second_server(tmp_path_factory):
    with KnowledgeBase(tmp_path_factory.mktemp("second") / "workspace") as base:
        base.start()
        yield base
        base.stop()


@pytest.fixture(scope="session")
def _old_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with KnowledgeBase(folder / "workspace") as owner:
        with starting_the_old_server():
            status = owner.start()
        password = Path(status["password_file"]).read_text()
        with KnowledgeBase(folder / "admin", password=password) as admin:
            admin.connect(status["uri"], allow_writes=True)
            assert admin.cypher("CALL dbms.components()")[0]["versions"][0].startswith("5.26.")
            yield status, admin
        owner.stop()


@pytest.fixture
def own_server(request, monkeypatch):
    """An empty server that stands for one that a user runs, as (URI, its administrator).

    As an indirect parameter, "5.26" asks for that version, and "Cypher 25" for that language.
    """
    kind = getattr(request, "param", "current")
    if kind == "5.26":
        status, admin = request.getfixturevalue("_old_server")
    else:
        admin = request.getfixturevalue("_second_server")
        status, language = admin.start(), "CYPHER 25" if kind == "Cypher 25" else "CYPHER 5"
        admin.cypher(f"ALTER DATABASE neo4j SET DEFAULT LANGUAGE {language}", write=True)
    admin.cypher("MATCH (n) DETACH DELETE n", write=True)
    for row in admin.cypher("SHOW CONSTRAINTS YIELD name"):
        admin.cypher(f"DROP CONSTRAINT `{row['name']}`", write=True)
    monkeypatch.setenv("NEO4J_PASSWORD", Path(status["password_file"]).read_text())
    return status["uri"], admin
