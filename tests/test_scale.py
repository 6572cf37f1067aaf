"""Resuming, refusing, and work on a cluster of separate processes."""

import os
import signal
from contextlib import closing, contextmanager

import numpy as np
import polars as pl
import pytest
from conftest import graph_of
from distributed import LocalCluster

from kbinfer import InputError, StoreError, capacity
from kbinfer.cluster import Cluster
from kbinfer.models import fit_book
from kbinfer.models.base import Options
from kbinfer.models.default import plan
from kbinfer.models.registry import fit_model, save_model
from kbinfer.options import Effort, ModelName
from kbinfer.parallel import Workers
from kbinfer.progress import SILENT, Progress
from kbinfer.tasks import infer
from kbinfer.tasks.anomalies import anomalies
from kbinfer.walks.between import CompiledPaths
from kbinfer_loaders.regions import regions

NONE = np.zeros((0, 3), np.int32)


class Watching(Progress):
    """Counts the batches of an inference, and acts after the fourth."""

    def __init__(self, action=lambda: None):
        self.action, self.batches = action, 0

    @contextmanager
    def task(self, label, total=None):
        def advance(units):
            self.batches += label == "Inferring"
            if self.batches == 4:
                self.action()

        yield advance


def inferred(model, graph, workers, progress=SILENT, checkpoint=None):
    return infer.infer(
        model.on(graph), model.targets, 0.3, 500, NONE, workers, progress, checkpoint
    )


def test_an_interrupted_inference_resumes_only_the_same_work(model, people, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(infer, "SAVE_SECONDS", 0)
    checkpoint, resumed, other = infer.Checkpoint(tmp_path / "saved", "key"), Watching(), Watching()
    with pytest.raises(KeyboardInterrupt):
        inferred(model, people, Workers(2), Watching(interrupt), checkpoint)
    result = inferred(model, people, Workers(2), resumed, checkpoint)
    assert result.equals(inferred(model, people, Workers(2), other, checkpoint._replace(key="new")))
    assert resumed.batches == other.batches - 4


def test_a_cluster_gives_the_same_results_even_if_a_worker_is_killed(model, people, tmp_path):
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with LocalCluster(**settings) as local, closing(Cluster(local.scheduler_address, 1)) as cluster:
        for name, workers in (("here", Workers(1)), ("there", cluster)):
            options = Options(Effort.QUICK, workers=workers, targets=np.arange(3))
            save_model(
                fit_model(ModelName.PRA, people, CompiledPaths(people), options, SILENT),
                tmp_path / name,
            )
        assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()
        audits = [
            anomalies(model.on(people), people.facts, 9, 0.01, own, SILENT)
            for own in (Workers(1), cluster)
        ]
        assert audits[0].equals(audits[1])
        victim = local.workers[0].pid
        killing = Watching(lambda: os.kill(victim, signal.SIGKILL))
        assert inferred(model, people, cluster, killing).equals(inferred(model, people, Workers(1)))
        assert local.workers[0].pid != victim
    with pytest.raises(InputError, match="leave out --cluster"):
        Cluster("nonsense://nowhere", 1)


def test_rare_entities_have_no_vector_and_still_get_answers(people, monkeypatch):
    monkeypatch.setattr(plan, "MOST_VECTORS", 200)
    options = Options(Effort.QUICK, targets=people.relations.find_all(["nationality"]))
    model = fit_model(ModelName.DEFAULT, people, CompiledPaths(people), options, SILENT)
    assert 180 < len(model.vectors().values) <= 200
    assert people.degree[model.vectors().entity].min() >= np.sort(people.degree)[-200]
    assert model.summary["held_out_mrr"] > 2 * model.summary["baseline_mrr"]


def test_work_that_cannot_fit_is_refused_with_its_estimate(monkeypatch):
    monkeypatch.setattr(capacity, "usable_memory", lambda: 2 << 30)
    with pytest.raises(StoreError, match=r"about 3\.2 GB .* allows 2\.0 GB\. Load less"):
        capacity.Appetite("This", 64, 64).require(2**24, 2**24, "Load less")
    capacity.TRAINING.require(300_000, 15_000)


@pytest.mark.parametrize("facts", [12_000, 50_000])
def test_the_streaming_generator_makes_the_size_that_is_asked(facts):
    graph = graph_of(pl.concat(regions(2000, facts)))
    assert len(graph.facts) == facts
    assert graph.size == pytest.approx(2000, rel=0.05)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": "5000"}),
        ("0::/seen/from/outside", {"memory.max": "5000"}),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": "5000", "memory.max": "9"}),
    ],
)
def test_the_tightest_control_group_limits_the_memory(tmp_path, monkeypatch, line, files):
    for name, text in (files | {"own": f"3:cpu,cpuacct:/\n{line}"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(capacity, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path)
    assert capacity.usable_memory() == 5000


def test_path_types_are_found_from_the_end_that_is_no_hub(people, monkeypatch):
    class Source(CompiledPaths):
        def path_types(self, pairs, bounds, limit):
            assert people.degree[pairs[:, 0]].max() <= 40
            return super().path_types(pairs, bounds, limit)

    monkeypatch.setattr(fit_book, "_BUSIEST_START", 40)
    born, located, nation = map(people.relations.find, ("born_in", "located_in", "nationality"))
    pairs = people.facts_of(nation)[:30, ::-2]
    assert (2 * located + 1, 2 * born + 1) in fit_book._types(people, pairs, Source(people))
