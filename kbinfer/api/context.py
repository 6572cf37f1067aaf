"""What commands share: the database, the current graph, and the models at work on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from kbinfer.errors import InputError, ModelError, StoreError
from kbinfer.files import file_version
from kbinfer.graph import Graph
from kbinfer.options import ModelName
from kbinfer.parallel import Workers
from kbinfer.progress import Progress
from kbinfer.store import decisions, repair, sentences, snapshot
from kbinfer.store.database import Database
from kbinfer.store.decisions import Decision
from kbinfer.store.findings import Triple
from kbinfer.tasks.naming import Directory

if TYPE_CHECKING:
    from kbinfer.models.base import Model, Reasoner
    from kbinfer.store.traversals import CypherPaths

_RETRAIN = 0.1  # change in the number of facts


@dataclass
class View:
    """The stored graph at one moment, and people's decisions about it."""

    stamp: dict[str, object]
    file: str | None  # the version of the snapshot's file, which `stored` may be mapped from
    stored: Graph
    decided: dict[Triple, Decision]
    reasoners: dict[str, tuple[object, Reasoner, Directory]] = field(default_factory=dict)
    recommenders: dict[str, Any] = field(default_factory=dict)
    _judged: WeakKeyDictionary[Graph, dict[tuple[bool, ...], np.ndarray]] = field(
        default_factory=WeakKeyDictionary
    )

    def judged(self, graph: Graph, *holds: bool) -> np.ndarray:
        """Return the facts that were judged so, as `graph` numbers them."""
        known = self._judged.setdefault(graph, {})
        if holds not in known:
            chosen = [fact for fact, decision in self.decided.items() if decision["holds"] in holds]
            facts = graph.encode_rows(chosen)
            known[holds] = facts[(facts >= 0).all(1)]
        return known[holds]

    @cached_property
    def refuted(self) -> np.ndarray:
        """The mask of the stored facts that were judged false."""
        return self.stored.mask(self.judged(self.stored, False))

    @cached_property
    def refuted_triples(self) -> list[Triple]:
        facts = self.judged(self.stored, False)
        return list(zip(*self.stored.decode(facts[self.stored.has(facts)]), strict=True))

    @cached_property
    def graph(self) -> Graph:
        """The evidence: the stored graph, less the refuted facts."""
        return (
            self.stored.without(self.refuted)
            if self.decided and self.refuted.any()
            else self.stored
        )


class Context:
    def __init__(
        self, database: Database, threads: int, refresh: bool, cluster: str | None
    ) -> None:
        self.database, self.threads, self._refresh = database, threads, refresh
        self._view: View | None = None
        self._cluster, self.quote = cluster, partial(sentences.quote, database)

    @cached_property
    def workers(self) -> Workers:
        if self._cluster is None:
            return Workers(self.threads)
        if find_spec("distributed") is None:
            raise InputError("--cluster needs Dask. Run `pip install '.[cluster]'` in the clone.")
        from kbinfer.cluster import Cluster

        return Cluster(self._cluster, self.threads)

    def close(self) -> None:
        if workers := self.__dict__.pop("workers", None):
            workers.close()
        self.database.close()

    def paths(self, view: View, graph: Graph) -> CypherPaths:
        """Return the stored evidence as a path source, numbered as `graph` is."""
        from kbinfer.store.traversals import CypherPaths

        return CypherPaths(self.database, graph, view.refuted_triples)

    @property
    def progress(self) -> Progress:
        return self.database.progress

    def view(self, allow_empty: bool = False) -> View:
        """Return the current view. That is cheap if nothing was written since the last."""
        database = self.database
        database.workspace.require()
        if not database.has_store:
            raise StoreError("The graph is empty. Run `kbinfer load FILE` first.")
        database.refresh()
        stamp, file = snapshot.stamp(database), database.workspace.snapshot
        if not self._view or (self._view.stamp, self._view.file) != (stamp, file_version(file)):
            stored = None if self._refresh else snapshot.saved(database, stamp)
            if repair.before_reading(database, changed=stored is None) or stored is None:
                stamp, stored = snapshot.stamp(database), snapshot.current(database, self._refresh)
            self._view = View(stamp, file_version(file), stored, decisions.current(database))
            self._refresh = False
        if not (len(self._view.stored.facts) or allow_empty):
            remedy = (
                "Run `kbinfer load FILE` first"
                if database.scope.loaded
                else f"Check {database.workspace.scope}"
            )
            raise StoreError(f"The graph has no facts. {remedy}.")
        return self._view

    def require_model(self, name: ModelName) -> object:
        """Return a value that changes when the model's file does."""
        self.database.workspace.require()
        if version := file_version(self.database.workspace.model_file(name)):
            return version
        option = "" if name == ModelName.DEFAULT else f" --model {name}"
        raise ModelError(f"There is no {name} model yet. Run `kbinfer train{option}` first.")

    def model(self, name: ModelName) -> Model:
        from kbinfer.models.registry import load_model

        self.require_model(name)
        return load_model(self.database.workspace.model_file(name))

    def reasoner(self, name: ModelName) -> tuple[View, Reasoner, Directory]:
        version, view = self.require_model(name), self.view()
        if view.reasoners.get(name, (None,))[0] != version:
            model = self.model(name)
            reasoner = model.on(view.graph, self.quote)
            if len(reasoner.graph.facts) == 0:
                raise ModelError(
                    "The model knows none of this graph's relations. Run `kbinfer train`."
                )
            if note := staleness(model, view.graph):
                self.progress.note(note)
            view.reasoners[name] = version, reasoner, Directory(view.graph)
        return view, *view.reasoners[name][1:]

    def relations(self, graph: Graph, texts: Sequence[str]) -> np.ndarray:
        """Return the named relations, or else all that the scope makes targets."""
        names, targets = graph.relations.tolist(), self.database.scope.targets
        texts = [texts] if isinstance(texts, str) else texts
        allowed = [r for r, name in enumerate(names) if targets is None or name in targets]
        allowed = [relation for relation in allowed if not graph.is_text[relation]]
        chosen = [Directory(graph).relation(text) for text in texts]
        if graph.is_text[chosen].any():
            raise InputError("Edges from text are only evidence. Name a relation of the facts.")
        for relation in set(chosen).difference(allowed):
            raise InputError(
                f"{names[relation]} is not among the targets in {self.database.workspace.scope}. "
                "Add it there."
            )
        return np.unique(np.array(chosen or allowed, np.int64))

    def learned(self, view: View, reasoner: Reasoner, texts: Sequence[str]) -> np.ndarray:
        """Return the named relations, or else all learned targets, as the model numbers them."""
        wanted = self.relations(view.graph, texts)
        numbers = view.graph.relations.positions_in(reasoner.graph.relations)[wanted]
        known = np.isin(numbers, reasoner.model.targets)
        if texts and not known.all():
            name = view.graph.relations[wanted[~known][0]]
            raise ModelError(f"The model has not learned {name}. Run `kbinfer train` again.")
        return numbers[known]


def staleness(model: Model, graph: Graph) -> str | None:
    """Say so if the graph has changed enough for retraining to help."""
    if model.summary["graph"] == graph.digest:
        return None
    if fresh := int((graph.relations.positions_in(model.relations) < 0).sum()):
        return f"The model leaves out {fresh} new relation(s). `kbinfer train` would learn them."
    now, then = len(graph.facts), model.summary["facts"]
    if (
        abs(now - then) > _RETRAIN * then
        or (graph.ids.positions_in(model.ids) < 0).mean() > _RETRAIN
    ):
        return f"The graph has changed since training on {then:,} facts. Train again to use that."
    return None
