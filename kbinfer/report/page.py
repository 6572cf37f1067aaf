"""A self-contained HTML page of findings, with filters and a drawing of each one's evidence."""

from typing import Any, NamedTuple

import jinja2

_LETTER = 7  # pixels
_LONGEST = 30  # letters in a label
_ROW = 34
_MARGIN = 78


class Shape(NamedTuple):
    """A box for an entity, or an arrow that points to the "left" or the "right"."""

    kind: str
    label: str
    x: int
    width: int


def _shapes(path: list[str]) -> list[Shape]:
    shapes, x = [], _MARGIN
    for place, text in enumerate(path):
        kind = "box" if place % 2 == 0 else "left" if text.startswith("<") else "right"
        label = text if kind == "box" else text[text.index("[") + 1 : text.rindex("]")]
        label = label if len(label) <= _LONGEST else label[: _LONGEST - 1] + "…"
        shapes.append(Shape(kind, label, x, _LETTER * len(label) + 22))
        x += shapes[-1].width
    return shapes


def _drawing(evidence: list[dict[str, Any]]) -> dict[str, Any]:
    rows = [
        {"role": own["role"], "y": _ROW * i, "shapes": _shapes(own["path"])}
        for i, own in enumerate(evidence)
    ]
    width = max((row["shapes"][-1].x + row["shapes"][-1].width for row in rows), default=0)
    return {"rows": rows, "width": width + 2, "height": _ROW * len(rows)}


def filled(name: str, **values: Any) -> str:
    """Fill in one of the templates beside this file."""
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(name).render(**values)


def render(findings: list[dict[str, Any]], title: str) -> str:
    return filled("findings.html", findings=findings, title=title, drawing=_drawing)
