"""What a load brings, as a graph with its names and properties, and the journal that holds it."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from kbinfer.errors import InputError
from kbinfer.files import load_arrays, save_arrays
from kbinfer.graph import Graph
from kbinfer.store.database import JOURNAL
from kbinfer.vocabulary import Vocabulary
from kbinfer_loaders.spool import Spooled, save_frame

MOST_RELATIONS = 65_000  # Neo4j has 65,536 relationship types, and kbinfer needs a few
_PARSERS: dict[str, Any] = {
    **dict.fromkeys(["integer", "int", "long", "nonNegativeInteger", "positiveInteger"], int),
    **dict.fromkeys(["float", "double", "decimal"], float),
    "date": date.fromisoformat,
    "boolean": ["false", "true"].index,
}


def _typed(texts: list[str], datatypes: list[str | None]) -> Any:
    """Return one value or a list. If any is invalid or they differ in type, all stay text."""
    values: list[Any] = texts
    if len(set(datatypes)) == 1 and (parse := _PARSERS.get(datatypes[0] or "")):
        try:
            values = [parse(text) for text in texts]
        except ValueError:
            values = texts
        if parse is int and any(abs(int(v)) >= 2**63 for v in values if isinstance(v, int)):
            values = texts
        if datatypes[0] == "boolean" and values is not texts:
            values = [bool(value) for value in values]
    return values


def merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Return the new properties, with the values that a node already has for them kept in front."""
    result = dict(new)
    for key in new.keys() & old.keys():
        lists = [own if isinstance(own, list) else [own] for own in (old[key], new[key])]
        values = [v.to_native() if hasattr(v, "to_native") else v for own in lists for v in own]
        if len(set(map(type, values))) > 1:  # Neo4j stores no list of mixed types
            values = [str(value) for value in values]
        values = list({repr(value): value for value in values}.values())
        result[key] = values if len(values) > 1 or isinstance(old[key], list) else values[0]
    return result


@dataclass(frozen=True)
class Content:
    """`names` may also name entities that only the database has."""

    graph: Graph
    names: pl.DataFrame
    properties: pl.DataFrame

    @classmethod
    def of(cls, spooled: Spooled) -> Content:
        edges = spooled.edges
        relations = edges.select("relation").unique().sort("relation").collect()
        check_relation_count(len(relations))
        properties = spooled.properties.unique().sort("id", "key", "value").collect()
        ends = [edges.select(id=end) for end in ("subject", "object")]
        ids = pl.concat([*ends, properties.lazy().select("id")]).unique()
        entities = ids.collect(engine="streaming").sort("id")
        for column, table in (("subject", entities), ("relation", relations), ("object", entities)):
            number = pl.int_range(pl.len(), dtype=pl.Int32).alias(f"{column}_number")
            numbered = table.select(pl.first().alias(column), number)
            edges = edges.join(numbered.lazy(), column, "left").drop(column)
        facts, names = edges.collect(engine="streaming").to_numpy(), spooled.names.collect()
        texts = [Vocabulary.of(entities["id"])] * 2
        if len(names):
            shown = entities.join(names, "id", how="left", maintain_order="left")
            texts[1] = Vocabulary.of(shown.select(pl.coalesce("name", "id")).to_series())
        types = Vocabulary.of(relations["relation"])
        return cls(Graph.build(texts[0], texts[1], types, facts), names, properties)

    @classmethod
    def empty(cls) -> Content:
        nothing = pl.DataFrame(
            schema=dict.fromkeys(["id", "name", "key", "value", "datatype"], pl.String)
        )
        return cls(
            Graph.from_triples([], [], []), nothing.select("id", "name"), nothing.drop("name")
        )

    def node_properties(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each id with its properties. `types` is always a list."""
        keys = self.properties.group_by("id", "key", maintain_order=True).agg("value", "datatype")
        for id_, *columns in keys.group_by("id", maintain_order=True).all().iter_rows():
            values = {key: _typed(texts, kinds) for key, texts, kinds in zip(*columns, strict=True)}
            yield (
                id_,
                {
                    f"{key}_" if key in ("id", "name") else key: own
                    if len(own) > 1 or key == "types"
                    else own[0]
                    for key, own in values.items()
                },
            )


def check_relation_count(count: int) -> None:
    if count > MOST_RELATIONS:
        raise InputError(
            f"The graph would have {count:,} relations, and Neo4j holds at most "
            f"{MOST_RELATIONS:,}. "
            "Check that the relation is the middle column, or choose it with --columns."
        )


class Journal:
    """A load that must still be finished. It counts once its folder has its final name."""

    def __init__(self, parent: Path) -> None:
        self.folder = parent / JOURNAL

    def write(self, content: Content, notes: dict[str, Any]) -> None:
        draft = self.folder.with_suffix(".part")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        save_arrays(draft / "graph.arrays", content.graph.state())
        save_frame(content.names, draft / "names.parquet")
        save_frame(content.properties, draft / "properties.parquet")
        (draft / "notes.json").write_text(json.dumps(notes))
        draft.rename(self.folder)

    def read(self) -> tuple[Content, dict[str, Any]]:
        graph = Graph.restore(load_arrays(self.folder / "graph.arrays"))
        names, properties = (
            pl.read_parquet(self.folder / f"{name}.parquet", glob=False)
            for name in ("names", "properties")
        )
        return Content(graph, names, properties), json.loads(
            (self.folder / "notes.json").read_text()
        )

    def clear(self) -> None:
        shutil.rmtree(self.folder.rename(self.folder.with_suffix(".part")))
