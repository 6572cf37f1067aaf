"""How relations, paths and shares are written for people."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, product

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ARROW = re.compile(r" <-\[(.*?)\]- | -\[(.*?)\]-> ", re.DOTALL)
_STORED_TOO = " is stored too"
_BEFORE_NAME = re.compile("support: |the graph supports the reverse, ")
_AFTER_NAME = re.compile(f"; |{_STORED_TOO}| has more support: ")


def shortenings(relation: str) -> list[str]:
    """Return ever longer readable forms of a name such as /people/person/place_of_birth."""
    steps = [re.split("[/#:]", part.strip("/")) for part in relation.split("./")]
    first, last = steps[0], steps[-1][-1:] if len(steps) > 1 else []
    forms = [steps[-1][-1], *(" / ".join([" ".join(first[-depth:]), *last]) for depth in (1, 2, 3))]
    return [*(form.replace("_", " ").strip() or relation for form in forms), relation]


def short_names(relations: list[str]) -> list[str]:
    """Return for each relation its shortest readable form that no other relation shares."""
    forms = [shortenings(relation) for relation in relations]
    uses = Counter(form for own in forms for form in set(own))
    return [next((form for form in own if uses[form] == 1), own[-1]) for own in forms]


def arrow(label: str, backward: bool) -> str:
    return f"<-[{label}]-" if backward else f"-[{label}]->"


def cited(reason: str) -> Iterator[tuple[str, str, str]]:
    """Yield the facts that a reason may state, as a name, a relation's label and a name.

    Words may come before and after a path, and an objection may list several values. Names can
    hold the same punctuation as those, so each way to read them is yielded.
    """
    parts = _ARROW.split(reason)
    for at in range(0, len(parts) - 1, 3):
        before, backward, forward, after = parts[at : at + 4]
        starts = [0, *(found.end() for found in _BEFORE_NAME.finditer(before))]
        ends = [*(found.start() for found in _AFTER_NAME.finditer(after)), len(after)]
        lasts = [after[:end] for end in ends]
        if (listed := after.partition(_STORED_TOO))[1] and ", " in listed[0]:
            values = listed[0].split(", ")
            spans = combinations(range(len(values) + 1), 2)
            lasts += [", ".join(values[low:high]) for low, high in spans]
        for first, last in product((before[start:] for start in starts), lasts):
            yield (last, backward, first) if forward is None else (first, forward, last)


def percent(part: float, whole: float) -> str:
    """Round a share, but never to 0% or 100% unless it is that."""
    if 0 < part < whole / 100:
        return "under 1%"
    return f"{min(round(100 * part / whole), 100 - (part < whole))}%"


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
