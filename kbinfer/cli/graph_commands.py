"""Commands about the stored graph and its server."""

import json
import sys
from typing import Annotated

import typer
from typer import Argument, Context, Option

from kbinfer import options
from kbinfer.cli import show
from kbinfer.cli.app import SETTINGS, app
from kbinfer.errors import UsageError
from kbinfer.report.terminal import say

db = typer.Typer(help="Start, stop or inspect the private Neo4j server.", **SETTINGS)
app.add_typer(db, name="db")

Names = Annotated[str | None, Option(metavar="FILE", help="Rows of an id and a readable name.")]
Encoding = Annotated[str, Option(help="Of the text files.")]
Domains = Annotated[
    list[str] | None, Option(metavar="DOMAIN", help="RDF domains, such as film,people.")
]


@app.command()
def load(
    context: Context,
    sources: Annotated[
        list[str] | None, Argument(help="Files, - for standard input, or sets such as fb15k-237.")
    ] = None,
    names: Names = None,
    columns: Annotated[
        str,
        Option(help="Names or numbers of the subject, relation and object columns, such as 1,3,2."),
    ] = "",
    separator: Annotated[str | None, Option(help="Between fields. [default: detected]")] = None,
    encoding: Encoding = "utf-8",
    format: Annotated[
        options.Format | None, Option(help="[default: from the name or the first lines]")
    ] = None,
    language: Annotated[str, Option(help="Of RDF names and literals.")] = "en",
    include: Domains = None,
    exclude: Domains = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Leave out bad lines, and save them.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Replace the graph; undo brings it back.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Replace data that load did not put there, too.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Count, and change nothing.")] = False,
) -> None:
    """Add triples to the graph."""
    result = context.obj.base.load(
        *sources or (),
        names=names,
        columns=columns or (),
        separator=separator,
        encoding=encoding,
        format=format,
        language=language,
        include=include or (),
        exclude=exclude or (),
        skip_bad=skip_bad,
        replace=replace,
        force=force,
        dry_run=dry_run,
    )
    context.obj.show(result, show.loaded)


@app.command()
def connect(
    context: Context,
    uri: Annotated[str, Argument(help="Such as bolt://localhost:7687 or neo4j+s://HOST.")],
    user: Annotated[
        str, Option(help="The password comes from NEO4J_PASSWORD or a prompt.")
    ] = "neo4j",
    database: Annotated[str | None, Option(help="[default: the user's home database]")] = None,
    allow_writes: Annotated[
        bool, Option("--allow-writes", help="Let kbinfer add its results.")
    ] = False,
) -> None:
    """Use a Neo4j server that you already run."""
    context.obj.show(
        context.obj.base.connect(uri, user=user, database=database, allow_writes=allow_writes),
        show.connected,
    )


@app.command()
def status(context: Context) -> None:
    """Show the graph, its server, the models and the runs."""
    context.obj.show(context.obj.base.status(), show.status)


@app.command()
def cypher(
    context: Context,
    query: Annotated[str, Argument(help="The query, or - for standard input.")],
    parameters: Annotated[
        str, Option(metavar="JSON", help="An object of the query's parameters.")
    ] = "{}",
    write: Annotated[bool, Option("--write", help="Let the query change the database.")] = False,
) -> None:
    """Run a Cypher query."""
    try:
        values = dict(json.loads(parameters))
    except ValueError, TypeError:
        raise UsageError('--parameters takes a JSON object, such as {"id": "alice"}.') from None
    context.obj.show(
        context.obj.base.cypher(sys.stdin.read() if query == "-" else query, values, write=write),
        show.rows,
    )


@app.command()
def paths(
    context: Context,
    first: Annotated[str, Argument(help="An entity's id or name.")],
    second: Annotated[str, Argument(help="Another.")],
    hub: Annotated[int, Option(help="Avoid entities with more facts than this.")] = options.HUB,
    fanout: Annotated[
        int, Option(help="First hops of each relation on paths of three facts.")
    ] = options.FANOUT,
) -> None:
    """Show the path types and the flow graph between two entities."""
    context.obj.show(context.obj.base.paths(first, second, hub=hub, fanout=fanout), show.paths)


@app.command()
def undo(
    context: Context,
    run: Annotated[str | None, Argument(help="[default: this workspace's newest]")] = None,
    force: Annotated[
        bool, Option("--force", help="Undo a replace despite later changes, or another's run.")
    ] = False,
) -> None:
    """Remove what a run wrote."""
    context.obj.show(context.obj.base.undo(run, force=force), show.undone)


@db.command()
def start(
    context: Context,
    port: Annotated[int | None, Option(help="[default: chosen once, and kept]")] = None,
) -> None:
    """Start the server, and show how to connect."""
    context.obj.show(context.obj.base.start(port), show.server)


@db.command()
def stop(
    context: Context,
    every: Annotated[bool, Option("--all", help="Those of all your workspaces.")] = False,
) -> None:
    """Stop the server."""
    context.obj.show(
        context.obj.base.stop(every), lambda result: say(f"Stopped {result['stopped']} server(s).")
    )


@db.command("status")
def server_status(context: Context) -> None:
    """Show whether the server runs, and how to connect."""
    context.obj.show(context.obj.base.server_status(), show.server)
