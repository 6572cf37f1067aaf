"""Kills kbinfer or Neo4j at random moments. KBINFER_FAULTS sets how many times."""

import os
import random
import shutil
import subprocess
from functools import partial

import polars as pl
import psutil
import pytest
from conftest import TRIPLE, command, stored_triples, strike, triples_of

from kbinfer import KnowledgeBase
from kbinfer.store import loading, results, runs

#: About how many seconds each command takes. A strike that comes too late is made again, sooner.
SECONDS = {
    "first load": 10.0,
    "later load": 2.5,
    "train": 6.0,
    "infer": 2.5,
    "undo": 0.9,
    "replace": 12.0,
    "review": 2.0,
    "undo of a replace": 7.0,
}
FAULTS = int(os.environ.get("KBINFER_FAULTS", 7))


def assert_whole(base, *allowed):
    """The next command repairs by itself, and sees the facts from before or from after."""
    assert stored_triples(base) in [sorted(facts) for facts in allowed]
    edges = base.cypher(
        "MATCH ()-[i:INFERRED]->() RETURN i.run AS id, count(*) AS count, 'complete' AS status"
    )
    listed = [{key: run[key] for key in ("id", "count", "status")} for run in base.status()["runs"]]
    assert edges == listed
    assert len(listed) <= 1


def strike_a_first_load(path, base, file, added, *blow):
    base.stop()
    shutil.rmtree(path, ignore_errors=True)
    hit = strike(path, ["load", file], *blow)
    base.load(added[:1])
    assert_whole(base, added[:1], added)
    return hit


def strike_a_replace(path, base, file, added, *blow, undo=False):
    base.infer(top=10)
    base.review([base.findings()[0] | {"decision": "reject"}])
    before, decisions = stored_triples(base), base.decisions(history=True)
    if undo:
        base.load(file, replace=True, force=True)
    hit = strike(path, ["undo"] if undo else ["load", file, "--replace", "--force"], *blow)
    if stored_triples(base) != before:
        assert stored_triples(base) == sorted({*added})
        assert base.undo()["kind"] == "replace"
    assert_whole(base, before)
    assert base.decisions(history=True) == decisions
    return hit


def strike_a_review(path, base, file, _, *blow):
    table = base.infer(min_probability=0.001).facts.tail(400)
    words = pl.Series(["accept", "reject"] * 200)
    table.select(*TRIPLE, "finding", decision=words).write_csv(file, separator="\t")
    before, decisions = stored_triples(base), len(base.decisions())
    hit = strike(path, ["review", "--file", file], *blow)
    made = len(base.decisions()) - decisions
    assert made in (0, 400)
    assert_whole(base, before + table[::2].select(TRIPLE).rows() if made else before)
    waiting = {tuple(row[part] for part in TRIPLE) for row in base.findings(10**6)}
    assert len(waiting & triples_of(table)) <= 400 - made
    base.cypher("MATCH (d:KbinferDecision) DELETE d", write=True)
    base.cypher("MATCH ()-[r]->() WHERE r.origin IS NOT NULL DELETE r", write=True)
    return hit


def strike_another(name, path, base, file, added, *blow):
    before = stored_triples(base)
    if name == "undo":
        base.infer(min_probability=0.01)
    arguments = {
        "later load": ["load", file],
        "train": ["train", "--effort", "quick"],
        "infer": ["infer", "--min-probability", "0.001"],
        "undo": ["undo"],
    }
    hit = strike(path, arguments[name], *blow)
    assert_whole(base, before, before + added)
    assert len(base.predict("person-100", "speaks")) == 10
    base.cypher("MATCH (e:Entity) WHERE e.id STARTS WITH 'new-' DETACH DELETE e", write=True)
    return hit


@pytest.mark.parametrize("number", range(FAULTS))
def test_a_kill_at_any_moment_loses_nothing(number, trained, fresh, tmp_path):
    rng, (rounds, turn) = random.Random(number), divmod(number, len(SECONDS))
    name = list(SECONDS)[turn]
    victim = ["kbinfer", "neo4j", "interrupt", "both"][(turn + rounds + 2 * (turn > 4)) % 4]
    path, base = fresh if name == "first load" else trained
    added = [(f"new-{number}-{i}", f"extra{i % 9}", f"new-{number}-{i // 2}") for i in range(1500)]
    attempt = {
        "first load": strike_a_first_load,
        "replace": strike_a_replace,
        "undo of a replace": partial(strike_a_replace, undo=True),
        "review": strike_a_review,
    }.get(name, partial(strike_another, name))
    delay = SECONDS[name] * rng.uniform(0.3, 1)
    for _ in range(12):
        (file := tmp_path / "more.tsv").write_text("\n".join(map("\t".join, added)))
        if attempt(path, base, file, added, victim, delay):
            return
        # A command that has not yet reached Neo4j starts it again, and is none the worse.
        delay, victim = 0.75 * delay, "both" if victim == "neo4j" else victim
    pytest.fail(f"{name} was never running when it was struck")


@pytest.mark.parametrize(
    ("module", "function"),
    [(runs, "_replace_older"), (results, "retire_all"), (loading, "_add_facts")],
)
def test_work_that_stops_half_way_is_finished_by_a_reader(trained, monkeypatch, module, function):
    path, base = trained
    base.infer()
    before, added = stored_triples(base), [(f"half-{function}", "speaks", "way")]

    def stop(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(module, function, stop)
        base.load(
            added
        ) if module is loading else base.infer() if function == "_replace_older" else base.undo()
    with KnowledgeBase(path) as other:
        assert_whole(other, before + added if module is loading else before)


def test_two_writers_at_once_take_turns(trained):
    path, base = trained
    before = stored_triples(base)
    writers = [
        subprocess.Popen(command(path, "infer"), stdout=subprocess.DEVNULL) for _ in range(2)
    ]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert_whole(base, before)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", disk], capture_output=True
        ).returncode
    ):
        pytest.skip("a full disk needs the right to mount a tmpfs")
    yield disk
    KnowledgeBase(disk / "workspace").stop()
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_loses_nothing(trained_template, small_disk, tmp_path):
    path = shutil.copytree(trained_template, small_disk / "workspace")
    (tmp_path / "more.tsv").write_text("".join(f"a{i}\tr\tb{i}\n" for i in range(50_000)))
    with KnowledgeBase(path) as base:
        before = stored_triples(base)
        for line, then_stop in (
            ("load more.tsv", False),
            ("train --model pra --effort quick -r speaks", False),
            ("infer --min-probability 0.0001", False),
            ("infer --min-probability 0.0001", True),  # the server garbles its log as it stops
        ):
            base.status()
            room = 300_000 if line.startswith("infer") else 50_000
            (small_disk / "filler").write_bytes(bytes(psutil.disk_usage(small_disk).free - room))
            done = subprocess.run(
                command(path, *line.split()), cwd=tmp_path, capture_output=True, text=True
            )
            assert done.returncode == 1
            assert "disk" in done.stderr
            (small_disk / "filler").unlink()
            if then_stop:
                base.stop()
            assert_whole(base, before)
        assert base.infer().count > 0
