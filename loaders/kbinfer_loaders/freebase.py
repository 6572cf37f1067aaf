"""Makes a plain graph of RDF statements: folds compound values, and merges declared reverses.

A *compound value* is a node that only ties others together, such as a marriage. It is a blank
node, or one that the schema in the input puts in a mediator type.
"""

from collections import Counter
from typing import NamedTuple

import polars as pl

from kbinfer_loaders.terms import EXPECTED_TYPE, INVERSE, MASTER_OF, MEDIATOR, REVERSE_OF

MOST_SIDES = 16  # edges into, and out of, one compound value that are folded
_SUBJECT, _RELATION, _OBJECT = pl.col("subject"), pl.col("relation"), pl.col("object")
_SCHEMA = [MEDIATOR, EXPECTED_TYPE, REVERSE_OF, MASTER_OF, INVERSE]


class Tables(NamedTuple):
    statements: pl.LazyFrame
    names: pl.LazyFrame
    properties: pl.LazyFrame


def _count(rows: pl.LazyFrame) -> int:
    return rows.select(pl.len()).collect().item()


def _flipped(rows: pl.LazyFrame, names: dict[str, str]) -> pl.LazyFrame:
    """Return the rows of these relations, turned round and renamed."""
    renamed = _RELATION.replace_strict(names, default=None, return_dtype=pl.String)
    return rows.select(subject=_OBJECT, relation=renamed, object=_SUBJECT).drop_nulls()


def _masters(schema: pl.DataFrame) -> dict[str, str]:
    """Return the master of each reverse property. A pair declared both ways keeps the first."""
    masters: dict[str, str] = {}
    for kind in (REVERSE_OF, MASTER_OF, INVERSE):
        for subject, _, object_ in schema.filter(kind == _RELATION).sort("subject").iter_rows():
            master, reverse = (object_, subject) if kind == MASTER_OF else (subject, object_)
            if master != reverse and master not in masters and reverse not in masters.values():
                masters[reverse] = master
    return masters


def _compounds(tables: Tables, edges: pl.LazyFrame, schema: pl.DataFrame) -> pl.LazyFrame:
    mediators = schema.filter(_RELATION == MEDIATOR, _OBJECT.str.to_lowercase() == "true")[
        "subject"
    ].to_list()
    entries = schema.filter(_RELATION == EXPECTED_TYPE, _OBJECT.is_in(mediators))[
        "subject"
    ].to_list()
    described = pl.concat(
        [
            edges.select("subject", "relation"),
            tables.properties.select(subject="id", relation="key"),
        ]
    )
    owner = _RELATION.str.replace(r"/[^/]*$", "")
    nodes = [
        described.filter(_SUBJECT.str.starts_with("_:") | owner.is_in(mediators)).select(
            id="subject"
        ),
        edges.filter(_OBJECT.str.starts_with("_:") | _RELATION.is_in(entries)).select(id="object"),
    ]
    return pl.concat(nodes).unique().collect().lazy()


def _folded(
    ways: pl.LazyFrame, compounds: pl.LazyFrame, reverses: dict[str, str], left_out: Counter[str]
) -> tuple[pl.LazyFrame, dict[str, str]]:
    """Join each way into a compound value with each way out. Return the edges and their masters."""
    ways = pl.concat([ways, _flipped(ways, reverses)]).unique()
    sides = []
    for inner, outer in (("object", "subject"), ("subject", "object")):
        side = ways.join(compounds, left_on=inner, right_on="id", how="semi")
        side = side.join(compounds, left_on=outer, right_on="id", how="anti")
        rows = (
            side.select(outer, "relation", compound=inner)
            .sort("compound", "relation", outer)
            .collect()
        )
        kept = rows.filter(pl.int_range(pl.len()).over("compound") < MOST_SIDES)
        left_out["edges of compound values past the cap"] += len(rows) - len(kept)
        sides.append(kept.lazy())
    joined = sides[0].join(sides[1], "compound", suffix="_out")
    left_out["folded edges that would be self-loops"] += _count(joined.filter(_SUBJECT == _OBJECT))
    joined = joined.filter(_SUBJECT != _OBJECT)
    masters: dict[str, str] = {}
    for first, second in joined.select("relation", "relation_out").unique().collect().iter_rows():
        if first in reverses and second in reverses:
            name, turned = f"{first}.{second}", f"{reverses[second]}.{reverses[first]}"
            masters |= {name: turned} if turned < name else {}
    return joined.select("subject", _RELATION + "." + pl.col("relation_out"), "object"), masters


def simplify(tables: Tables, left_out: Counter[str]) -> Tables:
    """Return the plain graph, and add what was folded or dropped to `left_out`."""
    schema = tables.statements.filter(_RELATION.is_in(_SCHEMA)).unique().collect()
    edges = tables.statements.filter(~_RELATION.is_in(_SCHEMA))
    masters, compounds = _masters(schema), _compounds(tables, edges, schema)
    direct = edges.join(compounds, left_on="subject", right_on="id", how="anti")
    direct = direct.join(compounds, left_on="object", right_on="id", how="anti")
    ways = pl.concat(
        edges.join(compounds, left_on=end, right_on="id", how="semi")
        for end in ("subject", "object")
    )
    reverses = masters | {master: reverse for reverse, master in masters.items()}
    folded, folded_masters = _folded(ways, compounds, reverses, left_out)
    edges, masters = pl.concat([direct, folded]), masters | folded_masters
    turned = _flipped(edges, masters)
    properties = tables.properties.join(compounds, "id", how="anti")
    left_out["schema"] += len(schema)
    left_out["compound values, folded into direct edges"] += _count(compounds)
    left_out["literals of compound values"] += _count(tables.properties) - _count(properties)
    left_out["reverse edges, merged into their master's"] += _count(turned)
    return Tables(
        pl.concat([edges.filter(~_RELATION.is_in(list(masters))), turned]), tables.names, properties
    )
