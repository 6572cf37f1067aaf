"""Commands that describe a graph, or find things like others."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from kbinfer import options
from kbinfer.cli import show_exploring as show
from kbinfer.cli.app import app
from kbinfer.cli.model_commands import Model, Output, Relations, Seed
from kbinfer.options import ModelName
from kbinfer.report.terminal import say

Top = Annotated[int, Option(help="Entities to list.")]
Reasons = Annotated[bool, Option(help="Say why.")]
Types = Annotated[list[str] | None, Option(metavar="RELATION", help="Can be repeated.")]


@app.command()
def rules(
    context: Context,
    relations: Relations = None,
    model: Model = ModelName.DEFAULT,
    top: Annotated[int, Option(help="Rules for each relation.")] = 5,
) -> None:
    """Show what a model has learned, with the Cypher that finds each rule's instances."""
    context.obj.show(context.obj.base.rules(relations or (), model=model, top=top), show.rules)


@app.command()
def recommend(
    context: Context,
    nodes: Annotated[
        list[str],
        Option("--node", metavar="ID[=WEIGHT]", help="Part of the query; can be repeated."),
    ],
    relation: Annotated[str, Option("--relation", "-r", help="Whose objects are recommended.")],
    before: Annotated[
        str | None, Option(metavar="YEAR_OR_DATE", help="Use nothing from this time on.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="RELATION", help="The one that dates entities. [default: found]")
    ] = None,
    top: Top = 10,
    reasons: Reasons = True,
) -> None:
    """Recommend objects of a relation for a query of several nodes."""
    found = context.obj.base.recommend(
        nodes, relation, before=before, time=time, top=top, reasons=reasons
    )
    context.obj.show(found.to_dicts(), show.suggestions)


@app.command()
def expand(
    context: Context,
    seeds: Annotated[list[str], Argument(help="Ids or names.")],
    top: Top = 10,
    reasons: Reasons = True,
) -> None:
    """Find more entities like these."""
    found = context.obj.base.expand(*seeds, top=top, reasons=reasons)
    context.obj.show(found.to_dicts(), show.suggestions)


@app.command()
def project(
    context: Context,
    into: Annotated[
        Path | None, Option(help="The new workspace. [default: this one's name, and -people]")
    ] = None,
    people: Annotated[
        str | None,
        Option(
            metavar="RELATION[:object]",
            help="Its subjects, or objects, and their like are the people.",
        ),
    ] = None,
    group: Annotated[
        int | None, Option(help="The most people that one value may join. [default: from the data]")
    ] = None,
    include: Types = None,
    exclude: Types = None,
    drop_frequent: Annotated[int, Option(help="Leave out so many of the most frequent types.")] = 0,
    dry_run: Annotated[bool, Option("--dry-run", help="Count, and make nothing.")] = False,
) -> None:
    """Make the people graph, in which those who share an attribute are joined."""
    result = context.obj.base.project(
        into,
        people=people,
        group=group,
        include=include or (),
        exclude=exclude or (),
        drop_frequent=drop_frequent,
        dry_run=dry_run,
    )
    context.obj.show(result, show.projected)


@app.command()
def analyze(context: Context) -> None:
    """Show counts, degrees, components, clustering and the diameter."""
    context.obj.show(context.obj.base.analyze(), show.statistics)


@app.command()
def communities(
    context: Context,
    count: Annotated[
        int | None, Option(help="The most to find. [default: all that pay, up to 10,000]")
    ] = None,
    seed: Seed = 0,
    write: Annotated[bool, Option("--write", help="Add them to Neo4j.")] = False,
) -> None:
    """Find overlapping communities with BigCLAM."""
    context.obj.show(context.obj.base.communities(count, seed=seed, write=write), show.communities)


@app.command("map")
def map_(
    context: Context,
    top: Annotated[int, Option(help="The most salient entities to place.")] = options.MAPPED,
    model: Model = ModelName.DEFAULT,
    seed: Seed = 0,
    output: Output = None,
    write: Annotated[
        bool, Option("--write", help="Add all entity vectors to Neo4j, with an index.")
    ] = False,
) -> None:
    """Lay out entity vectors in a plane with t-SNE."""
    points = context.obj.base.map(top=top, model=model, seed=seed, write=write, output=output)
    context.obj.show(points.to_dicts(), lambda rows: show.mapped(rows, output))


@app.command()
def report(
    context: Context,
    output: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    model: Model = ModelName.DEFAULT,
    seed: Seed = 0,
) -> None:
    """Write one HTML page with statistics, quality, rules and a map."""
    result = context.obj.base.report(output, model=model, seed=seed)
    context.obj.show(result, lambda _: say(f"Wrote {output}."))
