"""The command line: it parses options, calls the API and prints. Heavy imports are lazy."""

import gc
import os
import sys

from kbinfer.errors import KbinferError, UsageError
from kbinfer.wording import printable

_GLOBAL_FLAGS = ("--json", "--debug", "--refresh")
_GLOBAL_OPTIONS = ("--workspace", "--threads", "--cluster")
_INTERRUPTED = 130


def _globals_first(arguments: list[str]) -> list[str]:
    """Move the options of every command to the front, so that they work anywhere."""
    front, rest, remaining = [], [], list(arguments)
    while remaining and remaining[0] != "--":
        argument = remaining.pop(0)
        if argument in _GLOBAL_OPTIONS and remaining:
            front += [argument, remaining.pop(0)]
        elif argument in _GLOBAL_FLAGS or (
            "=" in argument and argument.partition("=")[0] in _GLOBAL_OPTIONS
        ):
            front.append(argument)
        else:
            rest.append(argument)
    return front + rest + remaining


def _run(arguments: list[str]) -> int:
    try:
        from kbinfer.cli import explore_commands, graph_commands, model_commands, review_commands  # noqa: F401
        from kbinfer.cli.app import app

        app(_globals_first(arguments), prog_name="kbinfer")
    except SystemExit as ended:
        return int(ended.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if "--debug" in arguments:
            raise
        cause = (
            str(error)
            if isinstance(error, KbinferError)
            else f"{type(error).__name__}: {error}. --debug shows where this happened."
        )
        print("Error:", *map(printable, cause.split("\n")), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    return 0


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the cores go to whole batches
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    code = _run(sys.argv[1:])
    if code == _INTERRUPTED:
        print("Interrupted.", file=sys.stderr)
    gc.freeze()  # spares the exit a last collection
    sys.exit(code)
