"""Commands that fit or use a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from kbinfer import options
from kbinfer.cli import show
from kbinfer.cli.app import app
from kbinfer.cli.graph_commands import Encoding, Names
from kbinfer.options import Effort, ErrorKind, ModelName, Paths, Task
from kbinfer.report.terminal import say

Model = Annotated[ModelName, Option(help="Which model.")]
Work = Annotated[Effort, Option(help="How long to learn.")]
Seed = Annotated[int, Option(help="Of everything random.")]
Relations = Annotated[
    list[str] | None, Option("--relation", "-r", help="Only this relation; can be repeated.")
]
Valid = Annotated[
    str | None, Option(metavar="FILE", help="Examples of the missing facts that matter, or none.")
]
Output = Annotated[Path | None, Option(help="Also write a .csv, .json or .html file.")]
ErrorRate = Annotated[float, Option(help="The share of stored facts that are taken to be wrong.")]


@app.command()
def demo(
    context: Context,
    people: Annotated[int, Option(min=100, max=5_000_000, help="The size of the graph.")] = 1500,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Of the graph and the model.")] = 0,
) -> None:
    """Run everything on a generated graph of people, in ./.kbinfer-demo."""
    from kbinfer.demo import demo as run_demo

    shared = context.obj
    shared.show(
        run_demo(
            shared.workspace or options.DEMO_WORKSPACE,
            people,
            seed,
            shared.threads,
            shared.progress,
        ),
        show.demo,
    )


@app.command()
def run(
    context: Context,
    sources: Annotated[list[str], Argument(help="Files, or sets such as fb15k-237.")],
    names: Names = None,
    effort: Work = Effort.STANDARD,
    seed: Seed = 0,
    top: Annotated[int, Option(min=1, help="Anomalies to show.")] = options.MOST_ANOMALIES,
    encoding: Encoding = "utf-8",
) -> None:
    """Load, train, infer and audit."""
    result = context.obj.base.run(
        *sources, names=names, effort=effort, seed=seed, top=top, encoding=encoding
    )
    result["infer"] = {"run": result["infer"].run, "count": result["infer"].count}
    context.obj.show(result | {"anomalies": result["anomalies"].to_dicts()}, show.whole_run)


@app.command()
def train(
    context: Context,
    model: Model = ModelName.DEFAULT,
    effort: Work = Effort.STANDARD,
    valid: Valid = None,
    relations: Relations = None,
    seed: Seed = 0,
    missing: Annotated[
        float | None,
        Option(help="The share of true facts that the graph lacks. [default: estimated]"),
    ] = None,
    device: Annotated[str, Option(help="For the embeddings: cpu or cuda.")] = "cpu",
    paths: Annotated[
        Paths, Option(help="Where naive-bayes and flow get their paths from.")
    ] = Paths.COMPILED,
    encoding: Encoding = "utf-8",
) -> None:
    """Fit a model to the graph."""
    result = context.obj.base.train(
        model,
        effort=effort,
        valid=valid,
        relations=relations or (),
        seed=seed,
        missing=missing,
        device=device,
        paths=paths,
        encoding=encoding,
    )
    context.obj.show(result, show.trained)


@app.command()
def predict(
    context: Context,
    subject: Annotated[str | None, Option("--subject", "-s", help="An id or a name.")] = None,
    relation: Annotated[
        str | None, Option("--relation", "-r", help="Its name, or the end of that.")
    ] = None,
    object_: Annotated[str | None, Option("--object", "-o", help="An id or a name.")] = None,
    file: Annotated[
        str | None, Option(help="Queries: three fields a line, the unknown one empty.")
    ] = None,
    top: Annotated[int, Option(help="Answers for each query.")] = 10,
    reasons: Annotated[bool, Option(help="Say why.")] = True,
    model: Model = ModelName.DEFAULT,
    error_rate: ErrorRate = options.ERROR_RATE,
    encoding: Encoding = "utf-8",
) -> None:
    """Ask for the part of a fact that is left out, or check a whole one."""
    answers = context.obj.base.predict(
        subject,
        relation,
        object_,
        queries=file,
        top=top,
        reasons=reasons,
        model=model,
        error_rate=error_rate,
        encoding=encoding,
    )
    context.obj.show(answers.to_dicts(), show.answers)


@app.command()
def infer(
    context: Context,
    min_probability: Annotated[
        float, Option(help="Of a fact that is written.")
    ] = options.MIN_PROBABILITY,
    top: Annotated[
        int, Option(help="The most facts, over the whole graph.")
    ] = options.MOST_INFERRED,
    relations: Relations = None,
    model: Model = ModelName.DEFAULT,
    dry_run: Annotated[bool, Option("--dry-run", help="Write nothing to Neo4j.")] = False,
    output: Output = None,
) -> None:
    """Find missing facts, and write them as INFERRED edges."""
    result = context.obj.base.infer(
        min_probability=min_probability,
        top=top,
        relations=relations or (),
        model=model,
        dry_run=dry_run,
        output=output,
    )
    best = result.facts.head(5).to_dicts()
    context.obj.show(
        {"run": result.run, "count": result.count}, lambda summary: show.inferred(summary, best)
    )


@app.command()
def anomalies(
    context: Context,
    top: Annotated[int, Option(help="Facts to report.")] = options.MOST_ANOMALIES,
    relations: Relations = None,
    model: Model = ModelName.DEFAULT,
    error_rate: ErrorRate = options.ERROR_RATE,
    output: Output = None,
    write: Annotated[bool, Option("--write", help="Add SUSPECT edges.")] = False,
) -> None:
    """Audit every stored fact, and show the most doubtful."""
    table = context.obj.base.anomalies(
        top=top,
        relations=relations or (),
        model=model,
        error_rate=error_rate,
        write=write,
        output=output,
    )
    written = f"Wrote {len(table):,} findings to {output}."
    context.obj.show(table.to_dicts(), show.answers if output is None else lambda _: say(written))


@app.command()
def evaluate(
    context: Context,
    task: Annotated[
        Task, Option(help="Rank entities or relations, classify triples, or catch planted errors.")
    ] = Task.LINK,
    test: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Facts for the saved model, or none. [default: fit a temporary one]",
        ),
    ] = None,
    known: Annotated[
        list[str] | None, Option(metavar="FILE", help="Other true facts, which are no rivals.")
    ] = None,
    graph: Annotated[
        str | None, Option(metavar="FILE", help="Walk this graph and not the stored one.")
    ] = None,
    valid: Valid = None,
    errors: Annotated[
        list[ErrorKind] | None, Option(help="Kinds to plant. [default: easy, hard, swapped]")
    ] = None,
    withhold: Annotated[
        float | None, Option(help="In a people graph: the share of source facts to withhold.")
    ] = None,
    model: Model = ModelName.DEFAULT,
    effort: Work = Effort.STANDARD,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
) -> None:
    """Measure a model on facts that it has not seen."""
    result = context.obj.base.evaluate(
        task,
        test=test,
        known=known or (),
        graph=graph,
        valid=valid,
        errors=errors or (),
        withhold=withhold,
        model=model,
        effort=effort,
        seed=seed,
        encoding=encoding,
    )
    context.obj.show(result, show.evaluated)
