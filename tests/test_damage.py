"""A damaged cache is made anew, and a damaged model is refused."""

import os

import numpy as np
import pytest
from conftest import cli, random_graph
from hypothesis import given
from hypothesis import strategies as st

from kbinfer import ModelError, files
from kbinfer.errors import DamagedFileError
from kbinfer.models import learned_facts
from kbinfer.models.learned_facts import LearnedFacts


def overwrite(path, share, data):
    with path.open("r+b") as file:
        file.seek(int(share * path.stat().st_size))
        file.write(data)


@given(st.data())
def test_any_changed_or_lost_byte_of_the_arrays_is_noticed(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("damage") / "file"
    files.save_arrays(path, {"first": np.arange(30), "second": np.ones((3, 3)), "text": "kept"})
    whole = bytearray(path.read_bytes())
    assert files.load_arrays(path).keys() == {"first", "second", "text"}
    at = data.draw(st.integers(0, len(whole) - 1))
    if data.draw(st.booleans()):
        del whole[at:]
    elif whole.index(b'"$checksum') <= at <= whole.index(b"\n"):
        whole[at] = 0
    else:
        whole[at] ^= data.draw(st.integers(1, 255))
    path.write_bytes(whole)
    with pytest.raises(DamagedFileError):
        files.load_arrays(path)


def test_a_large_file_is_checked_again_only_after_a_write(tmp_path, monkeypatch):
    files.save_arrays(path := tmp_path / "file", {"ones": np.ones(2_000_000)})
    with monkeypatch.context() as patch:
        patch.delattr(files.zlib, "crc32")
        assert files.load_arrays(path)["ones"].sum() == 2_000_000
    times = path.stat()
    overwrite(path, 0.5, bytes(8))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(DamagedFileError):
        files.load_arrays(path)


def test_a_snapshot_is_rebuilt_and_a_model_refused(trained):
    path, base = trained
    expected = base.infer(dry_run=True).facts
    overwrite(path / "snapshot.arrays", 0.5, bytes(20_000))
    assert base.infer(dry_run=True).facts.equals(expected)
    overwrite(path / "snapshot.arrays", 0.3, np.random.default_rng(0).bytes(50_000))
    assert f"Inferred {len(expected):,} facts" in cli(path, "infer", "--dry-run").stdout
    overwrite(path / "models" / "default.arrays", 0.5, b"\x01" * 100)
    with pytest.raises(ModelError, match="damaged"):
        base.predict("person-100", "speaks")
    assert "kbinfer train" in cli(path, "infer", code=1).stderr


@pytest.mark.parametrize("seed", range(5))
def test_learned_facts_are_counted_exactly_or_from_a_sample(seed, monkeypatch):
    graph, other = (random_graph(seed + i, entities=100, facts=10_000) for i in (0, 100))
    shared = len({*map(tuple, graph.facts.tolist())} & {*map(tuple, other.facts.tolist())})
    assert LearnedFacts.of(graph).count(other.facts) == shared
    monkeypatch.setattr(learned_facts, "_MOST", 2000)
    sample = LearnedFacts.of(graph)
    assert len(sample.hashes) == pytest.approx(2000, rel=0.1)
    assert sample.count(other.facts) == pytest.approx(shared, rel=0.15)
    assert sample.count(other.facts[~graph.has(other.facts)]) == 0
