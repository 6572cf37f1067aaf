"""Commands about people's decisions, and the prompt at which they are made."""

import sys
from typing import Annotated, Any

from typer import Context, Option

from kbinfer.cli import show
from kbinfer.cli.app import app
from kbinfer.cli.graph_commands import Encoding
from kbinfer.errors import UsageError
from kbinfer.report.terminal import findings, say

_SPELLINGS = ("y", "yes", "true", "1"), ("n", "no", "false", "0"), ("s", "skip"), ("q", "quit")
_ANSWERS = {word: words[0] for words in _SPELLINGS for word in words}


def _answer(finding: dict[str, Any]) -> tuple[str, str]:
    """Ask until the answer is clear. Return its letter, and the comment after its colon."""
    question = f"Is this {finding['kind']} fact true? [y]es, [n]o, [s]kip, [q]uit: "
    while True:
        print(question, end="", flush=True)
        word, _, comment = (sys.stdin.readline() or "q").partition(":")
        if letter := _ANSWERS.get(word.strip().lower()):
            return letter, comment.strip()


def _ask(base: Any, by: str | None, comment: str | None) -> dict[str, int]:
    counts, seen, waiting = {"accepted": 0, "rejected": 0}, set(), base.findings()
    say(
        "A comment may follow an answer, as in `n: moved away in 2020`."
        if waiting
        else "Nothing waits for a review. Run `kbinfer infer` or `kbinfer anomalies --write`."
    )
    while finding := next((own for own in waiting if own["finding"] not in seen), None):
        seen.add(finding["finding"])
        findings([finding])
        answer, said = _answer(finding)
        if answer == "q":
            break
        if answer != "s":
            row = finding | {"decision": answer == "y"}
            done = base.review([row], by=by, comment=said or comment)
            counts = {key: counts[key] + done[key] for key in counts}
        if answer == "n":  # other findings may have rested on this fact
            waiting = base.findings()
    return counts


@app.command()
def review(
    context: Context,
    file: Annotated[
        str | None, Option(help="An --output CSV with its decision column filled in.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="NAME", help="Who decides. [default: your login name]")
    ] = None,
    comment: Annotated[str | None, Option(help="For each decision that has none.")] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Accept or reject findings, at a prompt or from a file."""
    base = context.obj.base
    if file is not None:
        counts = base.review(file, by=by, comment=comment, encoding=encoding)
    elif context.obj.as_json:
        raise UsageError("--json needs --file, since it leaves no room for a prompt.")
    else:
        counts = _ask(base, by, comment)
    context.obj.show(counts, show.reviewed)


@app.command()
def decisions(
    context: Context,
    history: Annotated[bool, Option("--history", help="Superseded ones too.")] = False,
) -> None:
    """List what people have judged true or false."""
    context.obj.show(context.obj.base.decisions(history=history), show.decisions)
