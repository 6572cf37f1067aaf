"""The root command, and what all commands share."""

import functools
import json
import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from kbinfer.report.terminal import TerminalProgress

if TYPE_CHECKING:
    from kbinfer.api.knowledge_base import KnowledgeBase
    from kbinfer.store.session import Address

SETTINGS: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}
app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    **SETTINGS,
)


@functools.cache
def _password(address: Address) -> str:
    from kbinfer.store.database import password_from_environment

    if "NEO4J_PASSWORD" in os.environ or not sys.stdin.isatty():
        return password_from_environment(address)
    return typer.prompt(f"Password of {address.user} at {address.uri}", hide_input=True, err=True)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, which a Cypher query can return."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass
class Shared:
    """The options that every command takes."""

    context: typer.Context
    workspace: Path | None
    as_json: bool
    threads: int | None
    refresh: bool
    cluster: str | None
    progress = TerminalProgress()

    @functools.cached_property
    def base(self) -> KnowledgeBase:
        sys.modules["pandas"] = None  # type: ignore[assignment]  # or the driver loads it
        from kbinfer.api.knowledge_base import KnowledgeBase

        del sys.modules["pandas"]
        base = KnowledgeBase(
            self.workspace,
            threads=self.threads,
            password=_password,
            progress=self.progress,
            refresh=self.refresh,
            cluster=self.cluster,
        )
        return self.context.with_resource(base)

    def show(self, result: Any, for_people: Callable[[Any], None]) -> None:
        if self.as_json:
            print(json.dumps(_finite(result), default=str))
        else:
            for_people(result)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"kbinfer {version('kbinfer')}")
        raise typer.Exit


@app.callback()
def root(
    context: typer.Context,
    workspace: Annotated[
        Path | None,
        Option(help="Folder of this graph. [default: $KBINFER_WORKSPACE or ./.kbinfer]"),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON document.")] = False,
    threads: Annotated[
        int | None, Option(help="Threads to work with. [default: all cores]")
    ] = None,
    refresh: Annotated[bool, Option("--refresh", help="Read the graph from Neo4j anew.")] = False,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, for bulk work.")
    ] = None,
    debug: Annotated[bool, Option("--debug", help="Show a traceback on failure.")] = False,
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the missing facts and the wrong ones in a Neo4j knowledge graph, with reasons.

    Start with `kbinfer demo`, or `kbinfer run FILE`. These options also work after a command.
    """
    context.obj = Shared(context, workspace, as_json, threads, refresh, cluster)
