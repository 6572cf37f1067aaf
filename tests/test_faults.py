"""Kills kbinfer or Neo4j at random moments. KBINFER_FAULTS sets how many times."""

import os
import random
import shutil
import signal
import subprocess
import time

import psutil
import pytest
from conftest import command, stored_triples

from kbinfer import KnowledgeBase
from kbinfer.store import loading, processes, runs

COMMANDS = ["first load", "later load", "train", "infer", "undo"]
SECONDS = {"first load": 8.0, "later load": 2.5, "train": 6.0, "infer": 2.5, "undo": 0.9}
FAULTS = int(os.environ.get("KBINFER_FAULTS", 5))


def assert_whole(base, *allowed):
    """The next command repairs by itself, and sees the facts from before or from after."""
    assert stored_triples(base) in [sorted(facts) for facts in allowed]
    edges = base.cypher(
        "MATCH ()-[i:INFERRED]->() RETURN i.run AS id, count(*) AS count, 'complete' AS status"
    )
    listed = [{key: run[key] for key in ("id", "count", "status")} for run in base.status()["runs"]]
    assert edges == listed
    assert len(listed) <= 1


def strike(path, arguments, victim, delay):
    process = subprocess.Popen(
        command(path, *arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    time.sleep(delay)
    if victim != "neo4j":
        process.send_signal(signal.SIGINT if victim == "interrupt" else signal.SIGKILL)
    if victim in ("neo4j", "both"):
        for java in processes.marked():
            if java.home == path / "neo4j":
                processes.end(java.process, gently=False)
    assert "Traceback" not in process.communicate()[1]


@pytest.mark.parametrize("number", range(FAULTS))
def test_a_kill_at_any_moment_loses_nothing(number, trained, fresh, tmp_path):
    rng, name = random.Random(number), COMMANDS[number % len(COMMANDS)]
    victim = ["kbinfer", "neo4j", "interrupt", "both"][number % 4]
    path, base = fresh if name == "first load" else trained
    before = [] if name == "first load" else stored_triples(base)
    added = [(f"new-{number}-{i}", f"extra{i % 9}", f"new-{number}-{i // 2}") for i in range(1500)]
    (tmp_path / "more.tsv").write_text("\n".join(map("\t".join, added)))
    if name == "undo":
        base.infer(min_probability=0.01)
    arguments = {
        "train": ["train", "--effort", "quick"],
        "infer": ["infer", "--min-probability", "0.001"],
        "undo": ["undo"],
    }
    strike(
        path,
        arguments.get(name, ["load", tmp_path / "more.tsv"]),
        victim,
        SECONDS[name] * rng.uniform(0.3, 1),
    )
    if name == "first load":
        base.load(added[:1])
        assert_whole(base, added[:1], added)
    else:
        assert_whole(base, before, before + added)
        assert len(base.predict("person-100", "speaks")) == 10
        base.cypher("MATCH (e:Entity) WHERE e.id STARTS WITH 'new-' DETACH DELETE e", write=True)


@pytest.mark.parametrize(
    ("module", "function"),
    [(runs, "_replace_older"), (runs, "_delete_edges"), (loading, "_add_facts")],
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


@pytest.mark.parametrize(
    "arguments",
    [
        ["infer", "--min-probability", "0.0001"],
        ["train", "--effort", "quick"],
        ["load", "more.tsv"],
    ],
    ids=lambda a: a[0],
)
def test_a_full_disk_loses_nothing(trained_template, small_disk, tmp_path, arguments):
    path = shutil.copytree(trained_template, small_disk / "workspace")
    (tmp_path / "more.tsv").write_text("".join(f"a{i}\tr\tb{i}\n" for i in range(50_000)))
    with KnowledgeBase(path) as base:
        before = stored_triples(base)
        base.status()
        (small_disk / "filler").write_bytes(bytes(psutil.disk_usage(small_disk).free - 300_000))
        done = subprocess.run(
            command(path, *arguments), cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 1
        assert "disk" in done.stderr
        (small_disk / "filler").unlink()
        assert_whole(base, before)
        assert base.infer().count > 0
