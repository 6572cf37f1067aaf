"""The methods of `KnowledgeBase` that describe a graph, or find things like others."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kbinfer import options as defaults
from kbinfer.api.checks import choice, command, require, require_seed, require_top, several
from kbinfer.api.context import Context
from kbinfer.models.base import Options
from kbinfer.options import Effort, ModelName

if TYPE_CHECKING:
    import polars as pl


class Explorer:
    _context: Context

    def _options(
        self, effort: str, seed: int, device: str = "cpu", missing: float | None = None
    ) -> Options:
        require_seed(seed)
        require(missing is None or 0 < missing < 1, "The missing share must be between 0 and 1")
        return Options(choice(Effort, effort), seed, self._context.workers, device, missing=missing)

    @command
    def rules(
        self, relations: Sequence[str] = (), *, model: str = ModelName.DEFAULT, top: int = 5
    ) -> list[dict[str, Any]]:
        """Return the `top` rules that a model has learned for each relation."""
        from kbinfer.api import answering

        require_top(top)
        return answering.rules(self._context, choice(ModelName, model), relations, top)

    @command
    def recommend(
        self,
        nodes: Sequence[str] | Mapping[str, float],
        relation: str,
        *,
        before: str | int | None = None,
        time: str | None = None,
        top: int = 10,
        reasons: bool = True,
    ) -> pl.DataFrame:
        """Rank objects of `relation` for a new subject that is joined to these nodes."""
        from kbinfer.api import suggesting

        require_top(top)
        require(len(nodes) > 0, "Give at least one node")
        asked = nodes if isinstance(nodes, Mapping) else several(nodes)
        cut = None if before is None else str(before)
        return suggesting.recommend(self._context, asked, relation, cut, time, top, reasons)

    @command
    def expand(self, *seeds: str, top: int = 10, reasons: bool = True) -> pl.DataFrame:
        """Return more entities like the seeds."""
        from kbinfer.api import suggesting

        require_top(top)
        texts = [text for seed in seeds for text in several(seed)]
        require(1 <= len(texts) <= 1000, "Give from 1 to 1,000 seeds")
        return suggesting.expand(self._context, texts, top, reasons)

    @command
    def project(
        self,
        into: str | Path | None = None,
        *,
        people: str | None = None,
        group: int | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        drop_frequent: int = 0,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """Make the people graph in the workspace `into`. Return what was kept, and why."""
        from kbinfer.api import projecting

        require(group is None or group >= 2, "A group has at least 2 people")
        require(drop_frequent >= 0, "The number of types to drop cannot be negative")
        named = several(include), several(exclude)
        return projecting.project(
            self._context, into, people, group, *named, drop_frequent, dry_run
        )

    @command
    def analyze(self) -> dict[str, Any]:
        """Return counts, distributions, the clustering coefficient and the diameter."""
        from kbinfer.analysis.statistics import analyze

        graph = self._context.view().graph
        with self._context.progress.task("Measuring the graph"):
            return analyze(graph)

    @command
    def communities(
        self, count: int | None = None, *, seed: int = 0, write: bool = False
    ) -> list[dict[str, Any]]:
        """Find up to `count` overlapping communities, largest first."""
        from kbinfer.api import exploring

        most = defaults.MOST_COMMUNITIES
        require(count is None or 1 <= count <= most, f"The count must be from 1 to {most:,}")
        require_seed(seed)
        return exploring.communities(self._context, count, seed, write)

    @command
    def map(
        self,
        *,
        top: int = defaults.MAPPED,
        model: str = ModelName.DEFAULT,
        seed: int = 0,
        write: bool = False,
        output: str | Path | None = None,
    ) -> pl.DataFrame:
        """Lay out the most salient entities in a plane. `write` puts the vectors in Neo4j."""
        from kbinfer.api import exploring
        from kbinfer.report.files import saver

        require(10 <= top <= 10**6, "top must be from 10 to 1,000,000")
        require_seed(seed)
        save = saver(output, "Map of entities")
        points = exploring.map_(self._context, choice(ModelName, model), top, seed, write)
        save(points)
        return points

    @command
    def report(
        self, output: str | Path = "report.html", *, model: str = ModelName.DEFAULT, seed: int = 0
    ) -> dict[str, Any]:
        """Write one HTML page about the graph and a model."""
        from kbinfer.api import exploring

        options = self._options(Effort.STANDARD, seed)
        return exploring.report(self._context, choice(ModelName, model), options, Path(output))
