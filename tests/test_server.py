"""The private server's life, on the real Neo4j."""

import os
import shutil
import socket
import stat
import subprocess
from pathlib import Path

import psutil
import pytest
from conftest import cli, cli_json, command, stored_triples

from kbinfer import InputError, KnowledgeBase, StoreError
from kbinfer.store.processes import alive, end

FACTS = [("a", "r", "b")]


def test_it_is_private_and_survives_a_kill_and_a_taken_port(fresh):
    path, base = fresh
    base.load(FACTS)
    status = base.server_status()
    process, password = psutil.Process(status["pid"]), Path(status["password_file"])
    listening = [
        c.laddr
        for c in process.net_connections()
        if c.status == "LISTEN" or c.type == socket.SOCK_DGRAM
    ]
    assert [
        f"bolt://{address.ip.removeprefix('::ffff:')}:{address.port}" for address in listening
    ] == [status["uri"]]
    assert status["uri"].startswith("bolt://127.0.0.1:")
    assert stat.S_IMODE(password.stat().st_mode) == 0o600
    assert password.read_text() not in " ".join(process.cmdline())
    assert base.cypher("SHOW SETTINGS 'dbms.usage_report.enabled' YIELD value") == [
        {"value": "false"}
    ]
    with pytest.raises(StoreError, match="refused the password"):
        KnowledgeBase(path.with_name("other"), password="wrong").connect(status["uri"])

    end(process, gently=False)
    assert not base.server_status()["running"]
    assert stored_triples(base) == FACTS
    assert base.server_status()["uri"] == status["uri"]

    base.stop()
    with socket.create_server(("127.0.0.1", listening[0].port)):
        assert "is taken" in cli(path, "db", "start", "--port", listening[0].port, code=1).stderr
        assert stored_triples(base) == FACTS
        assert base.server_status()["uri"] != status["uri"]


def test_two_first_loads_at_once_both_land(fresh, tmp_path):
    path, base = fresh
    for name in "ab":
        (tmp_path / name).write_text(f"{name}\tr\tc\n")
    loads = [subprocess.Popen(command(path, "load", tmp_path / name)) for name in "ab"]
    assert [load.wait() for load in loads] == [0, 0]
    assert stored_triples(base) == [("a", "r", "c"), ("b", "r", "c")]


def test_a_workspace_that_is_deleted_while_it_runs_starts_afresh(fresh):
    path, base = fresh
    old = cli_json(path, "db", "start")
    shutil.rmtree(path)
    base.load(FACTS)
    assert stored_triples(base) == FACTS
    assert base.server_status()["pid"] != old["pid"]


def test_a_folder_of_other_files_is_never_taken(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(StoreError, match="no kbinfer workspace"):
        KnowledgeBase(tmp_path).load(FACTS)
    assert [entry.name for entry in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_first_load_of_a_bad_file_starts_no_server(fresh):
    _, base = fresh
    with pytest.raises(InputError, match="no such file"):
        base.load("missing.tsv")
    assert base.status()["triples"] == 0
    assert not base.server_status()["running"]


def test_an_ascii_locale_and_a_move_while_it_runs(tmp_path):
    path, moved = tmp_path / "Übung 図", tmp_path / "moved"
    (tmp_path / "facts.tsv").write_text("a\tr\tb\n")
    (tmp_path / "names.tsv").write_text("Ada\ta\n")
    try:
        arguments = "load", tmp_path / "facts.tsv", "--names", tmp_path / "names.tsv"
        done = cli(path, *arguments, env=os.environ | {"LC_ALL": "C"})
        assert "No row of --names matches" in done.stderr
        process = psutil.Process(cli_json(path, "db", "status")["pid"])
        path.rename(moved)
        assert cli_json(moved, "db", "stop")["stopped"] == 1
        assert not alive(process)
        assert not path.exists()
        assert cli_json(moved, "status")["triples"] == 1
    finally:
        for own in (path, moved):
            KnowledgeBase(own).stop()
