"""`KnowledgeBase`: one method for each command. Modules load when a method first needs them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kbinfer import options as defaults
from kbinfer.api import managing
from kbinfer.api.checks import choice, command, require, require_top, several
from kbinfer.api.context import Context
from kbinfer.api.explorer import Explorer
from kbinfer.errors import InputError
from kbinfer.options import Effort, ErrorKind, ModelName, Paths, Task
from kbinfer.parallel import usable_cores
from kbinfer.progress import SILENT, Progress
from kbinfer.store import connecting, server
from kbinfer.store.database import Database, Password, password_from_environment
from kbinfer.store.session import Address
from kbinfer.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

    from kbinfer.api.answering import Inference

Source = Any


class KnowledgeBase(Explorer):
    """A workspace: one graph in Neo4j, with its models.

    `password` is that of a connected server, or a function that is asked for it; by default it
    comes from NEO4J_PASSWORD. `refresh` reads the graph anew even if nothing was written.
    `cluster` is the address of a Dask scheduler, for bulk work.
    """

    def __init__(
        self,
        workspace: str | Path | None = None,
        *,
        threads: int | None = None,
        password: str | Password = password_from_environment,
        progress: Progress = SILENT,
        refresh: bool = False,
        cluster: str | None = None,
    ) -> None:
        require(threads is None or 1 <= threads <= 1024, "threads must be from 1 to 1024")
        ask = (lambda _: password) if isinstance(password, str) else password
        self._database = Database(Workspace(workspace), ask, progress)
        self._context = Context(self._database, threads or usable_cores(), refresh, cluster)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. The private server stays up until `stop`."""
        self._context.close()

    @command
    def load(
        self,
        *sources: Source,
        names: Source | None = None,
        columns: Sequence[str | int] | str = (),
        separator: str | None = None,
        encoding: str = "utf-8",
        format: str | None = None,
        language: str = "en",
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        skip_bad: bool = False,
        replace: bool = False,
        force: bool = False,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """Add files, named sets, data frames, lists of triples or graphs. Return the new totals."""
        from kbinfer.api import loading
        from kbinfer_loaders.batch import ReadOptions

        require(bool(sources) or (names is not None and not replace), "Give a source to load")
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
        require(
            separator is None or (len(separator) == 1 and separator not in '"\r\n'),
            "The separator must be one character",
        )
        format = format and choice(defaults.Format, format)
        chosen, included, excluded = (
            tuple(part.strip() for value in several(own) for part in str(value).split(","))
            for own in (columns, include, exclude)
        )
        options = ReadOptions(chosen, separator, encoding, format, language, included, excluded)
        return loading.load(
            self._context,
            sources,
            names,
            options,
            replace=replace,
            force=force,
            dry_run=dry_run,
            skip_bad=skip_bad,
        )

    @command
    def connect(
        self,
        uri: str,
        *,
        user: str = "neo4j",
        database: str | None = None,
        allow_writes: bool = False,
    ) -> dict[str, Any]:
        """Use your own Neo4j server from now on. Return the totals, and where the scope is."""
        from kbinfer.api.loading import totals

        report = connecting.connect(self._database, Address(uri, user, database), allow_writes)
        return report | totals(self._context.view(allow_empty=True).stored)

    @command
    def train(
        self,
        model: str = ModelName.DEFAULT,
        *,
        effort: str = Effort.STANDARD,
        valid: Source | None = None,
        relations: Sequence[str] = (),
        seed: int = 0,
        missing: float | None = None,
        device: str = "cpu",
        paths: str = Paths.COMPILED,
        encoding: str = "utf-8",
    ) -> dict[str, Any]:
        """Fit and save a model. Return its held-out quality, beside a baseline's."""
        from kbinfer.api import fitting

        options = self._options(effort, seed, device, missing)
        options = dataclasses.replace(options, cypher=choice(Paths, paths) == Paths.CYPHER)
        files = fitting.Files(valid=valid, encoding=encoding)
        return fitting.train(self._context, choice(ModelName, model), options, files, relations)

    @command
    def predict(
        self,
        subject: str | None = None,
        relation: str | None = None,
        object: str | None = None,
        *,
        queries: Source | None = None,
        top: int = 10,
        reasons: bool = True,
        model: str = ModelName.DEFAULT,
        error_rate: float = defaults.ERROR_RATE,
        encoding: str = "utf-8",
    ) -> pl.DataFrame:
        """Ask for the part that is left out, or check a whole fact. `queries` has many of these."""
        from kbinfer.api import answering

        require_top(top)
        require(0 < error_rate < 1, "The error rate must be between 0 and 1")
        require(
            queries is None or not (subject or relation or object),
            "Give a file of queries or one query, not both",
        )
        asked = (
            {0: (subject, relation, object)}
            if queries is None
            else answering.read_queries(queries, encoding)
        )
        return answering.predict(
            self._context,
            choice(ModelName, model),
            asked,
            queries is None,
            top,
            reasons,
            error_rate,
        )

    @command
    def infer(
        self,
        *,
        min_probability: float = defaults.MIN_PROBABILITY,
        top: int = defaults.MOST_INFERRED,
        relations: Sequence[str] = (),
        model: str = ModelName.DEFAULT,
        dry_run: bool = False,
        output: str | Path | None = None,
    ) -> Inference:
        """Find the most probable missing facts, and write them as INFERRED edges."""
        from kbinfer.api import answering
        from kbinfer.report.files import saver

        require(0 <= min_probability <= 1, "The least probability must be from 0 to 1")
        require(top >= 1, "top must be at least 1")
        save = saver(output, "Inferred facts")
        inference = answering.infer(
            self._context, choice(ModelName, model), relations, min_probability, top, not dry_run
        )
        save(inference.facts)
        return inference

    @command
    def anomalies(
        self,
        *,
        top: int = defaults.MOST_ANOMALIES,
        relations: Sequence[str] = (),
        model: str = ModelName.DEFAULT,
        error_rate: float = defaults.ERROR_RATE,
        write: bool = False,
        output: str | Path | None = None,
    ) -> pl.DataFrame:
        """Audit every stored fact, and return the most doubtful. `write` adds SUSPECT edges."""
        from kbinfer.api import answering
        from kbinfer.report.files import saver

        require(top >= 1, "top must be at least 1")
        require(0 < error_rate < 1, "The error rate must be between 0 and 1")
        save = saver(output, "Doubtful facts")
        table = answering.anomalies(
            self._context, choice(ModelName, model), relations, top, error_rate, write
        )
        save(table)
        return table

    def run(
        self,
        *sources: Source,
        names: Source | None = None,
        effort: str = Effort.STANDARD,
        seed: int = 0,
        top: int = defaults.MOST_ANOMALIES,
        encoding: str = "utf-8",
    ) -> dict[str, Any]:
        """Load, train, infer and audit. Return each step's result under its name."""
        self._options(effort, seed)
        return {
            "load": self.load(*sources, names=names, encoding=encoding),
            "train": self.train(effort=effort, seed=seed),
            "infer": self.infer(),
            "anomalies": self.anomalies(top=top),
        }

    @command
    def evaluate(
        self,
        task: str = Task.LINK,
        *,
        test: Source | None = None,
        known: Sequence[Source] = (),
        graph: Source | None = None,
        valid: Source | None = None,
        errors: Sequence[str] = (),
        withhold: float | None = None,
        model: str = ModelName.DEFAULT,
        effort: str = Effort.STANDARD,
        seed: int = 0,
        encoding: str = "utf-8",
    ) -> dict[str, Any]:
        """Score the saved model on `test`, or else a temporary one on facts that are set aside."""
        from kbinfer.api import fitting

        task, name, options = (
            choice(Task, task),
            choice(ModelName, model),
            self._options(effort, seed),
        )
        require(
            task in (Task.LINK, Task.RELATION) or (graph is None and not several(known)),
            "--graph and --known go with --task link or relation",
        )
        require(task == Task.ANOMALY or not errors, "--errors goes with --task anomaly")
        if withhold is not None:
            require(
                task == Task.RELATION and test is None,
                "--withhold goes with --task relation, and no --test",
            )
            require(0 < withhold < 1, "The withheld share must be between 0 and 1")
            return fitting.evaluate_withheld(self._context, name, options, withhold)
        files = fitting.Files(test, several(known), graph, valid, encoding)
        if task == Task.TRIPLE:
            return fitting.evaluate_triple(self._context, name, files)
        if task == Task.ANOMALY:
            require(
                test is None and name == ModelName.DEFAULT,
                "--task anomaly plants its own errors, for the default model",
            )
            return fitting.evaluate_anomaly(
                self._context, options, [choice(ErrorKind, kind) for kind in several(errors)]
            )
        return fitting.evaluate_missing(self._context, task, name, options, files)

    @command
    def paths(
        self, first: str, second: str, *, hub: int = defaults.HUB, fanout: int = defaults.FANOUT
    ) -> dict[str, Any]:
        """Return the path types and the flow graph from one entity to another."""
        from kbinfer.api import answering

        require(hub >= 0 and fanout >= 0, "hub and fanout cannot be negative")
        return answering.paths(self._context, first, second, hub, fanout)

    @command
    def findings(self, top: int = 1000) -> list[dict[str, Any]]:
        """Return the SUSPECT and INFERRED edges that wait for a review."""
        from kbinfer.api import reviewing

        return reviewing.waiting(self._context, top)

    @command
    def review(
        self,
        decisions: Source,
        *,
        by: str | None = None,
        comment: str | None = None,
        encoding: str = "utf-8",
    ) -> dict[str, int]:
        """Record rows of subject, relation, object and decision: accept, reject, true or false.

        `by` and `comment` stand for rows that have none. `by` defaults to the login name.
        """
        from kbinfer.api import reviewing

        return reviewing.review(self._context, decisions, by, comment, encoding)

    @command
    def decisions(self, *, history: bool = False) -> list[dict[str, Any]]:
        """Return the current decisions, oldest first. `history` adds the superseded ones."""
        from kbinfer.api import reviewing

        return reviewing.decided(self._context, history)

    @command
    def undo(self, run: str | None = None, *, force: bool = False) -> dict[str, Any]:
        """Remove a run, by default this workspace's newest."""
        return managing.undo(self._context, run, force)

    @command
    def cypher(
        self, query: str, parameters: dict[str, Any] | None = None, *, write: bool = False
    ) -> list[dict[str, Any]]:
        """Run a query, which may only read unless `write` is true."""
        return managing.cypher(self._context, query, parameters or {}, write)

    @command
    def status(self) -> dict[str, Any]:
        return managing.status(self._context)

    @command
    def start(self, port: int | None = None) -> dict[str, Any]:
        """Start the private server, and return how to reach it."""
        require(port is None or 1 <= port <= 65535, "The port must be from 1 to 65535")
        if connected := self._database.connected:
            raise InputError(
                f"This workspace uses {connected['uri']}, and has no private server. "
                "Use another --workspace."
            )
        self._database.workspace.create()
        return self._database.server.start(port)

    @command
    def stop(self, every: bool = False) -> dict[str, Any]:
        """Stop the private server, or with `every` those of all this user's workspaces."""
        self.close()
        if every:
            return {"running": False, "stopped": server.stop_all()}
        if not self._database.workspace.exists():
            return {"running": False, "stopped": 0}
        with self._database.workspace.writing(self._database.progress):
            return {"running": False, "stopped": self._database.server.stop()}

    @command
    def server_status(self) -> dict[str, Any]:
        return self._database.server.status()
