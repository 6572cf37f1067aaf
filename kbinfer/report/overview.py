"""A self-contained HTML page about a graph and a model. It draws the parts that it is given."""

import io
import re
from collections import Counter
from typing import Any

from kbinfer.report.page import filled
from kbinfer.wording import short_names

_MATRIX = 15  # relations


def _plot(rows: list[dict[str, int]], key: str, labels: tuple[str, str]) -> str:
    """Return a distribution on logarithmic axes, as SVG. It holds no user's text."""
    from matplotlib.figure import Figure

    figure, text = Figure(figsize=(4.6, 3.2), layout="constrained"), io.StringIO()
    points = [(row[key], row["count"]) for row in rows if row[key]] or [(1, 1)]
    axes = figure.add_subplot(xlabel=labels[0], ylabel=labels[1])
    axes.loglog(*zip(*points, strict=True), ".", color="#1f5fa8")
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return re.sub(r' xmlns\S*="[^"]*"', "", text.getvalue()[text.getvalue().index("<svg") :])


def _matrix(confusion: list[dict[str, Any]], short: dict[str, str]) -> dict[str, Any]:
    """Show the commonest relations. A row's last cell has all other predictions."""
    counts, totals = (
        {(row["true"], row["predicted"]): row["count"] for row in confusion},
        Counter[str](),
    )
    for (true, _), count in counts.items():
        totals[true] += count
    shown, rows = [name for name, _ in totals.most_common(_MATRIX)], []
    for true in shown:
        cells = [counts.get((true, predicted), 0) for predicted in shown]
        rows.append((short.get(true, true), [*cells, totals[true] - sum(cells)], totals[true]))
    return {"columns": [*(short.get(name, name) for name in shown), "other"], "rows": rows}


def render(parts: dict[str, Any], title: str = "kbinfer report") -> str:
    if statistics := parts.get("statistics"):
        names = list(statistics["types"])
        short = dict(zip(names, short_names(names), strict=True))
        plots = [
            _plot(statistics["degrees"], "degree", ("degree", "entities")),
            _plot(statistics["component_sizes"], "size", ("component size", "components")),
        ]
        matrix = parts["relations"] and _matrix(parts["relations"]["confusion"], short)
        parts = parts | {"plots": plots, "matrix": matrix, "short": short}
    points = [
        [round(p["x"], 2), round(p["y"], 2), p["name"], p["kind"]] for p in parts["map"] or []
    ]
    return filled("overview.html", title=title, points=points, **parts)
