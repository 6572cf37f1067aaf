"""Reads sources to their end into a folder, so memory stays flat and nothing is half loaded."""

import hashlib
import io
import json
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from kbinfer_loaders.batch import (
    EDGE_COLUMNS,
    NAME_COLUMNS,
    PROPERTY_COLUMNS,
    REJECT_COLUMNS,
    ReadOptions,
)
from kbinfer_loaders.errors import LoadError
from kbinfer_loaders.freebase import Tables, simplify
from kbinfer_loaders.header import NAMING, TRIPLE, Roles
from kbinfer_loaders.linking import Linker
from kbinfer_loaders.sentences import common_patterns_only
from kbinfer_loaders.sources import Source, is_text, origin_of, read, reject_message
from kbinfer_loaders.text import opened

#: Past this many lines, a bad one no longer stops the reading, and the result is kept for a rerun.
LONG_INPUT = 1_000_000
_COLUMNS = {
    "edges": EDGE_COLUMNS,
    "statements": EDGE_COLUMNS,
    "names": NAME_COLUMNS,
    "properties": PROPERTY_COLUMNS,
    "rejects": REJECT_COLUMNS,
}


@dataclass(frozen=True)
class Spooled:
    """All that the sources hold. `rejects` also has the column `source`."""

    edges: pl.LazyFrame
    names: pl.LazyFrame
    properties: pl.LazyFrame
    rejects: pl.LazyFrame
    left_out: Counter[str]


class Stored(NamedTuple):
    """What the graph has already, for text to be linked to: ids with names, and relations."""

    entities: Sequence[tuple[str, str]] = ()
    relations: Sequence[str] = ()


def save_frame(frame: pl.DataFrame, path: Path) -> None:
    """Write through Python, so that a full disk is an OSError and not a Parquet fault."""
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression="lz4")
    path.write_bytes(buffer.getbuffer())


def _scan(folders: list[Path], kind: str) -> pl.LazyFrame:
    files = [file for folder in folders for file in sorted(folder.glob(f"{kind}-*.parquet"))]
    columns = (*_COLUMNS[kind], "source") if kind == "rejects" else _COLUMNS[kind]
    return (
        pl.scan_parquet(files, glob=False)
        if files
        else pl.LazyFrame(schema=dict.fromkeys(columns, pl.String))
    )


def _identity(source: Source, options: ReadOptions, roles: Roles) -> str | None:
    """Return a name for this reading of a file, which changes if the file does."""
    if not isinstance(source, str | Path) or not Path(source).is_file() or is_text(source, options):
        return None
    status = Path(source).stat()
    facts = (
        Path(source).resolve(),
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
        options,
        roles,
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def _is_long(source: Source) -> bool:
    """Count lines, which is far quicker than parsing them."""
    lines = 0
    with opened(Path(source)) as stream:
        while lines <= LONG_INPUT and (data := stream.read(1 << 22)):
            lines += data.count(b"\n")
    return lines > LONG_INPUT


def _spool_one(
    source: Source,
    options: ReadOptions,
    roles: Roles,
    folder: Path,
    skip_bad: bool,
    advance: Callable[[int], None],
    linker: Linker | None = None,
) -> Counter[str]:
    done, origin = folder / "done.json", origin_of(source)
    if not done.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        left_out: Counter[str] = Counter()
        rows, go_on = 0, skip_bad
        for number, batch in enumerate(read(source, options, roles, linker=linker)):
            if batch.rejects is not None and len(batch.rejects) and not go_on:
                go_on = _identity(source, options, roles) is not None and _is_long(source)
                if not go_on:
                    raise LoadError(
                        f"{reject_message(origin, batch.rejects)} --skip-bad would leave such "
                        "lines out."
                    )
            for kind, columns in _COLUMNS.items():
                if (frame := getattr(batch, kind)) is not None and len(frame):
                    frame = frame.select(pl.col(columns).cast(pl.String))
                    frame = (
                        frame.with_columns(source=pl.lit(origin)) if kind == "rejects" else frame
                    )
                    save_frame(frame, folder / f"{kind}-{number:08}.parquet")
                    rows += len(frame) * (kind != "rejects")
                    advance(len(frame))
            left_out.update(batch.left_out or {})
        if not (rows or left_out or any(folder.iterdir())):
            raise LoadError(
                f"{origin}: there are no rows in it. Write one a line: {', '.join(roles)}."
            )
        (folder / "done.part").write_text(json.dumps(left_out))
        (folder / "done.part").replace(done)
    rejects = _scan([folder], "rejects").drop("source")
    if not skip_bad and (count := rejects.select(pl.len()).collect().item()):
        raise LoadError(
            f"{reject_message(origin, rejects.head(1).collect())} In all, {count:,} lines are bad. "
            "Run again with --skip-bad to load the rest; the file will not be read again."
        )
    return Counter(json.loads(done.read_text()))


def spool(
    sources: Sequence[Source],
    names: Source | None,
    options: ReadOptions,
    folder: Path,
    skip_bad: bool,
    advance: Callable[[int], None],
    stored: Callable[[], Stored] = Stored,
) -> Spooled:
    """Read into `folder`, reusing what an earlier call left there. The caller removes it."""
    jobs = [(source, options, TRIPLE) for source in sources]
    if names is not None:
        jobs.append((names, ReadOptions(encoding=options.encoding), NAMING))
    folders = [folder / (_identity(*job) or f"once-{i}") for i, job in enumerate(jobs)]
    for old in folder.glob("*"):
        if old not in folders or old.name.startswith("once-"):
            shutil.rmtree(old)
    left_out: Counter[str] = Counter()
    texts = [(job, own) for job, own in zip(jobs, folders, strict=True) if is_text(*job[:2])]
    others = [(job, own) for job, own in zip(jobs, folders, strict=True) if not is_text(*job[:2])]
    folders = [own for _, own in others]
    for job, own in others:
        left_out += _spool_one(*job, own, skip_bad, advance)
    edges, statements, named, properties, rejects = (_scan(folders, kind) for kind in _COLUMNS)
    statements, named, properties = simplify(Tables(statements, named, properties), left_out)
    named = named.unique("id", keep="last", maintain_order=True)
    facts = Spooled(pl.concat([edges, statements]), named, properties, rejects, left_out)
    if not texts:
        return facts
    known = stored()
    ids = pl.concat(facts.edges.select(id=end) for end in ("subject", "object")).unique().collect()
    entities = dict(zip(ids["id"], ids["id"], strict=True)) | dict(known.entities)
    linker = Linker((entities | dict(named.collect().iter_rows())).items())
    for job, own in texts:
        _spool_one(*job, own, skip_bad, advance, linker)
    edges, _, named, properties, rejects = (
        _scan([own for _, own in texts], kind) for kind in _COLUMNS
    )
    return Spooled(
        pl.concat([facts.edges, common_patterns_only(edges, list(known.relations))]),
        pl.concat([named, facts.names]).unique("id", keep="last", maintain_order=True),
        pl.concat([facts.properties, properties]),
        pl.concat([facts.rejects, rejects]),
        left_out,
    )
