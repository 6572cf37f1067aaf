"""Public benchmark sets by name: NAME is the training split, beside NAME:valid and NAME:test."""

import html
import os
import re
import tarfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import IO

import polars as pl

from kbinfer_loaders import rdf, sentences
from kbinfer_loaders.batch import EDGE_COLUMNS, NAME_COLUMNS, Batch, ReadOptions
from kbinfer_loaders.download import cache_folder, download, install
from kbinfer_loaders.errors import LoadError
from kbinfer_loaders.header import LABELLED, NAMING
from kbinfer_loaders.linking import Linker
from kbinfer_loaders.tables import read_text
from kbinfer_loaders.text import opened

SPLITS = ("train", "valid", "test")
MIRROR = "KBINFER_DATA_MIRROR"
_TABS = ReadOptions(separator="\t")


@cache
def _downloads() -> dict[str, list[str]]:
    lines = (resources.files(__package__) / "downloads.tsv").read_text().splitlines()[1:]
    return {path: rest for path, *rest in map(str.split, lines)}


def fetch(path: str) -> Path:
    """Return a checked copy of a listed file: from the cache, the mirror, or its publisher."""
    sha256, url = _downloads()[path]
    target = cache_folder() / "data" / path
    if not target.exists():
        mirror = os.environ.get(MIRROR)
        plain, packed = (Path(mirror or "", path + suffix) for suffix in ("", ".gz"))
        if mirror and plain.is_file():
            install(lambda: plain.open("rb"), str(plain), sha256, target)
        elif mirror and packed.is_file():
            install(partial(opened, packed), str(packed), sha256, target)
        else:
            download(
                url, sha256, target, f"Check the network, or set {MIRROR} to a folder with {path}."
            )
    return target


def _text(path: str, names: bool = False) -> Iterator[Batch]:
    with opened(fetch(path)) as stream:
        yield from (
            read_text(stream, path, _TABS, NAMING) if names else read_text(stream, path, _TABS)
        )


def _archived(archive: str, split: str, names: pl.Expr | None = None) -> Iterator[Batch]:
    with tarfile.open(fetch(archive)) as files:
        stream = files.extractfile(f"{split}.txt")
        assert stream
        yield from read_text(stream, f"{archive}/{split}.txt", _TABS)
    if split == "train" and names is not None:
        for batch in _text(f"{Path(archive).parent}/entity2text.txt", names=True):
            assert batch.names is not None
            yield Batch(names=batch.names.with_columns(names))


def _folder(folder: str, split: str, also_train: tuple[str, ...] = ()) -> Iterator[Batch]:
    for part in (split, *also_train) if split == "train" else (split,):
        yield from _text(f"{folder}/{part}.txt")


def _numbered(folder: str, split: str) -> Iterator[Batch]:
    """Read OpenKE's layout: a count, then rows of subject, object and relation numbers."""

    def rows(name: str) -> list[list[str]]:
        lines = fetch(f"{folder}/{name}2id.txt").read_text("utf-8").splitlines()[1:]
        return [line.split() for line in lines]

    entity, relation = (
        {number: text for text, number in rows(kind)} for kind in ("entity", "relation")
    )
    triples = [(entity[s], relation[r], entity[o]) for s, o, r in rows(split)]
    yield Batch(edges=pl.DataFrame(triples, ["subject", "relation", "object"], orient="row"))


def _papers() -> Iterator[Batch]:
    """Only papers that have a year are kept, so that every citation can be placed in time."""
    edges, names = [], {}
    for record in fetch("aan/acl-metadata.txt").read_text("latin-1").split("\n\n"):
        field = dict(re.findall(r"^(\w+) = \{(.*)\}\s*$", html.unescape(record), re.MULTILINE))
        if not (field.get("id") and field.get("year", "").isdecimal()):
            continue
        title, year = field.get("title", "").strip(), field["year"]
        names[field["id"]] = title or field["id"]
        values = {
            "author": field.get("author", "").split(";"),
            "word": re.findall(r"[a-z]{3,}", title.lower()),
            "venue": [field.get("venue", "")],
            "year": [year],
        }
        for kind, texts in values.items():
            for text in filter(None, map(str.strip, texts)):
                edges.append((field["id"], kind, f"{kind}:{text}"))
                names[f"{kind}:{text}"] = text
        names[f"year:{int(year) - 1}"] = str(int(year) - 1)
        edges.append((f"year:{year}", "follows", f"year:{int(year) - 1}"))
    for line in fetch("aan/acl.txt").read_text("latin-1").splitlines():
        citing, _, cited = (part.strip() for part in line.partition(","))
        edges += [(citing, "cites", cited)] * (citing in names and cited in names)
    yield Batch(
        edges=pl.DataFrame(edges, EDGE_COLUMNS, orient="row"),
        names=pl.DataFrame(list(names.items()), NAME_COLUMNS, orient="row"),
    )


def corpus_files() -> Iterator[tuple[str, IO[bytes]]]:
    """Yield GUM's documents, from an archive in the mirror or else from its publisher."""
    archive = "gum/gum-dep.tar.gz"
    if Path(os.environ.get(MIRROR) or "no mirror", archive).is_file():
        with tarfile.open(fetch(archive)) as files:
            for name in sorted(own for own in files.getnames() if own.endswith(".conllu")):
                yield f"gum/{name}", files.extractfile(name)  # type: ignore[misc]
        return
    for path in sorted(own for own in _downloads() if own.endswith(".conllu")):
        with opened(fetch(path)) as stream:
            yield path, stream


def _films() -> Iterator[Batch]:
    with opened(fetch("freebase-film/30kmoviedata.nq.gz")) as stream:
        yield from rdf.read(stream, "freebase-film", ".nq", ReadOptions())


_NAME = pl.col("name")
SETS: dict[str, Callable[[str], Iterator[Batch]]] = {
    "fb15k-237": partial(_archived, "fb15k-237/FB15k-237.tar.gz", names=_NAME),
    "wn18rr": partial(_archived, "wn18rr/WN18RR.tar.gz", names=_NAME.str.split(", ").list.first()),
    "umls": partial(_archived, "umls/umls.tar.gz"),
    "codex-s": partial(_folder, "codex-s"),
    "family": partial(_folder, "family", also_train=("facts",)),
    "fb13": partial(_numbered, "fb13"),
    "nell-995": partial(_numbered, "nell-995"),
    **{
        f"fb237-v{version}{kind.replace('_', '-')}": partial(
            _folder, f"inductive/fb237_v{version}{kind}"
        )
        for version in (1, 2)
        for kind in ("", "_ind")
    },
}


_WHOLE = {"freebase-film": _films, "aan": _papers}
CORPUS = "gum"
NAMES = (*SETS, *_WHOLE, CORPUS)


def read(name: str, split: str, linker: Linker) -> Iterator[Batch]:
    if name in SETS:
        yield from SETS[name](split)
    elif split != "train":
        raise LoadError(f"{name} has no {split} split. Leave it out, and kbinfer makes one.")
    elif name == CORPUS:
        for path, stream in corpus_files():
            yield from sentences.read(stream, path, ".conllu", "utf-8", linker)
    else:
        yield from _WHOLE[name]()


def labelled(name: str, split: str) -> Iterator[Batch]:
    """Yield a split's true and false triples, with the column `label`."""
    if name == "fb13" and split != "train":
        with opened(fetch(path := f"fb13/{split.replace('valid', 'dev')}.tsv")) as stream:
            yield from read_text(stream, path, _TABS, LABELLED)
    elif name == "codex-s" and split != "train":
        for label, suffix in (("1", ""), ("0", "_negatives")):
            for batch in _text(f"codex-s/{split}{suffix}.txt"):
                assert batch.edges is not None
                yield Batch(edges=batch.edges.with_columns(label=pl.lit(label)))
    else:
        raise LoadError(
            f"{name}:{split} has no false triples. Give a file whose fourth column is true or "
            "false."
        )


def has_splits(name: str) -> bool:
    return name in SETS


def named_split(source: str) -> tuple[str, str] | None:
    """Return (set, split) if `source` names one, and no file has that name."""
    name, _, split = source.lower().partition(":")
    name = name.replace("_", "-")
    if name not in NAMES or Path(source).is_file():
        return None
    if split and split not in SPLITS:
        raise LoadError(f"{name} has no split called {split}. Use {', '.join(SPLITS)}.")
    return name, split or "train"
