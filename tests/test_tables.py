"""Tables as people save them, and objects in memory."""

import bz2
import csv
import gzip
import io
import lzma

import networkx as nx
import pandas as pd
import polars as pl
import py2neo
import pytest
from conftest import triples_of
from hypothesis import given
from hypothesis import strategies as st

from kbinfer_loaders import datasets, spool, text
from kbinfer_loaders.batch import ReadOptions
from kbinfer_loaders.errors import LoadError
from kbinfer_loaders.sources import read_table

CLEAN = {("a", "knows", "b"), ("b", "lives in", "São Paulo"), ("007", "type", "7")}
TSV = "a\tknows\tb\nb\tlives in\tSão Paulo\n007\ttype\t7\n"
CSV = TSV.replace("\t", ",")
AWKWARD = [
    "007",
    "7",
    "NA",
    "null",
    "nan",
    "1e5",
    '"',
    'a"b',
    '"open',
    "end\\",
    "`x`",
    "$x",
    "[red]",
    "=1+1",
    "🙂",
    "#1",
]
fields = st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1).filter(
    lambda t: t == t.strip() and t[0] != "\ufeff"
)


def read(tmp_path, content, name="facts.txt", names=None, skip_bad=False, **options):
    source = content
    if isinstance(content, str | bytes):
        source = tmp_path / name
        source.write_bytes(content if isinstance(content, bytes) else content.encode())
    return spool.spool(
        [source], names, ReadOptions(**options), tmp_path / "spool", skip_bad, lambda _: None
    )


def triples(tmp_path, content, **options):
    return triples_of(read(tmp_path, content, **options).edges.collect())


@pytest.mark.parametrize(
    "content",
    [
        TSV,
        CSV,
        "\ufeff" + TSV,
        "\ufeffsubject,relation,object\n" + CSV,
        TSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ";"),
        CSV.replace(",", " | "),
        CSV.replace(",", " , "),
        TSV.rstrip(),
        TSV + TSV,
        "\n \n" + TSV.replace("\n", "\n\t\t\n\n"),
        CSV.replace("\n", ",,\n") + ",,,,\n",
        "My facts, exported\n\nHEAD\tPredicate\ttail\n" + TSV,
        "Facts;;\nSource;Type;Target\n" + CSV.replace(",", ";"),
        "subject\trelation\tobject\n" + TSV + "subject\trelation\tobject\n" + TSV,
        "note,Object,Subject,Relation\n"
        + "".join(f'"two\nlines",{o},{s},{r}\n' for s, r, o in sorted(CLEAN)),
        "".join(f'"{s}"\t"{r}"\t"{o}"\n' for s, r, o in sorted(CLEAN)),
        "".join(f'"{s}", "{r}", "{o}"\n' for s, r, o in sorted(CLEAN)),
        TSV.replace("\n", "\t.\n"),
    ],
)
def test_untidy_files_give_the_clean_graph(tmp_path, content):
    assert triples(tmp_path, content) == CLEAN


@pytest.mark.parametrize(
    ("suffix", "pack"), [(".gz", gzip.compress), (".BZ2", bz2.compress), (".xz", lzma.compress)]
)
def test_compressed_files(tmp_path, suffix, pack):
    assert triples(tmp_path, pack(CSV.encode()), name=f"facts.csv{suffix}") == CLEAN
    with pytest.raises(LoadError, match="cannot be unpacked"):
        triples(tmp_path, pack(CSV.encode())[:-9], name=f"cut.csv{suffix}")


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("x\ta\tb\tknows\n", ("2", "4", "3")),
        ("x\ta\tb\tknows\n", ("_", "subject", "object", "relation")),
        ("whom,How,who\nb,knows,a\n", ("who", "how", "whom")),
        ("target,type,source\na,knows,b\n", ("1", "2", "3")),
    ],
)
def test_columns_override_the_header(tmp_path, content, columns):
    assert triples(tmp_path, content, columns=columns) == {("a", "knows", "b")}


def test_awkward_text_stays_exact(tmp_path):
    rows = {
        (a, b, c) for a, b, c in zip(AWKWARD, AWKWARD[1:] + AWKWARD[:1], AWKWARD[::-1], strict=True)
    }
    assert triples(tmp_path, "\n".join(map("\t".join, sorted(rows)))) == rows


@given(st.lists(st.tuples(fields, fields, fields), min_size=1), st.sampled_from("\t,;"))
def test_any_text_survives_a_table(tmp_path_factory, rows, separator):
    rows, out = [("a", "b", "c"), *rows], io.StringIO()
    if separator == "\t":
        out.write("\n".join(map("\t".join, rows)))
    else:
        csv.writer(out, delimiter=separator).writerows([("subject", "relation", "object"), *rows])
    assert triples(tmp_path_factory.mktemp("table"), out.getvalue()) == set(rows)


def test_lines_and_characters_may_straddle_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 7)
    assert triples(tmp_path, "subject\trelation\tobject\r\n" + TSV.replace("\n", "\r\n")) == CLEAN
    with pytest.raises(LoadError, match=r"facts.txt:4: expected 3"):
        triples(tmp_path, TSV + "x\ty\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("subject,relation,object\n", "no rows"),
        (TSV + "x\ty\n", r"facts.txt:4: expected 3 tab-separated fields, found 2"),
        (TSV + "x\t \tz\n", r"facts.txt:4: the relation is empty"),
        (TSV.replace("\n", "\t-1\n"), r"facts.txt:1: .*--columns"),
        (CSV + 'x,"y,z\nu,v,w\n', r"facts.txt:4: a quoted field"),
        ("person,relation,thing\n" + CSV, r"facts.txt:1: this looks like a header"),
        ("a,b,c;d;e\n", "--separator"),
        (TSV.encode("cp1252"), r"facts.txt:2: .*--encoding"),
        (TSV.encode("utf-16"), r"facts.txt:1: .*--encoding"),
        ("é" * 4001 + "\tr\to\n", "longer than 8,000 bytes"),
    ],
)
def test_bad_files_name_their_line_and_cause(tmp_path, content, message):
    with pytest.raises(LoadError, match=message):
        triples(tmp_path, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(tmp_path, encoding):
    assert triples(tmp_path, TSV.encode(encoding), encoding=encoding) == CLEAN


def test_a_long_input_is_read_once_whatever_its_bad_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "LONG_INPUT", 3)
    path = tmp_path / "long.tsv"
    path.write_text("short\n" + TSV + "again\n")
    with pytest.raises(LoadError, match=r"long.tsv:1: .* 2 lines are bad"):
        read(tmp_path, path)
    monkeypatch.setattr(spool, "read", None)
    spooled = read(tmp_path, path, skip_bad=True)
    assert triples_of(spooled.edges.collect()) == CLEAN
    assert spooled.rejects.select("line", "text").collect().rows() == [
        ("1", "short"),
        ("5", "again"),
    ]


def test_frames_parquet_and_lists(tmp_path):
    frame = pl.DataFrame(sorted(CLEAN), ["Head", "Type", "Tail"], orient="row").select(
        "Tail", "Head", "Type", weight=1
    )
    frame.write_parquet(tmp_path / "facts.parquet")
    for source in (
        frame,
        frame.lazy(),
        pd.DataFrame(frame.to_dict(as_series=False)),
        tmp_path / "facts.parquet",
        list(CLEAN),
    ):
        assert triples(tmp_path, source) == CLEAN
    assert triples(tmp_path, pd.DataFrame([[1, "r", 2.0]])) == {("1", "r", "2")}
    with pytest.raises(LoadError, match="DataFrame:2: the object is empty"):
        triples(tmp_path, pd.DataFrame([[1, "r", 2], [1, "r", None]]))


def test_networkx_and_py2neo_graphs(tmp_path):
    drawn = nx.MultiDiGraph([("a", "b", {"relation": "knows"})])
    drawn.nodes["a"]["name"] = "Ann"
    linked = py2neo.Relationship(py2neo.Node(id="a", name="Ann"), "knows", py2neo.Node(id="b"))
    for source in (drawn, py2neo.Subgraph(relationships=[linked])):
        spooled = read(tmp_path, source)
        assert (spooled.edges.collect().rows(), spooled.names.collect().rows()) == (
            [("a", "knows", "b")],
            [("a", "Ann")],
        )


def test_names_with_or_without_a_header(tmp_path):
    for content in ("a\tAnn, the first\nb\t\n", 'Name,ID\n"Ann, the first",a\n'):
        (tmp_path / "names").write_text(content)
        assert read(tmp_path, TSV, names=tmp_path / "names").names.collect().rows() == [
            ("a", "Ann, the first")
        ]


def test_freebase_easy_and_grouped_objects(tmp_path):
    easy = read(
        tmp_path,
        'Ulm\tContained by\tGermany\t.\nUlm\tArea\t"118.7"^^<http://www.w3.org/2001/XMLSchema#float>\t.\n',
    )
    assert easy.edges.collect().rows() == [("Ulm", "Contained by", "Germany")]
    assert easy.properties.collect().rows() == [("Ulm", "Area", "118.7", "float")]
    grouped = "www.freebase.com/m/1\twww.freebase.com/a/b/c\t" + " ".join(
        f"www.freebase.com/m/x{i}" for i in range(500)
    )
    assert triples(tmp_path, grouped) == {("/m/1", "/a/b/c", f"/m/x{i}") for i in range(500)}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("fb15k-237", 272_115),
        ("FB15k-237:test", 20_466),
        ("wn18rr:valid", 3034),
        ("fb13", 316_232),
        ("nell-995", 149_678),
        ("nell-995:test", 3992),
        ("family", 23_483),
        ("umls", 5216),
        ("codex-s", 32_888),
        ("fb237-v1-ind:test", 205),
    ],
)
def test_named_sets_have_their_published_sizes(mirror, name, count):
    assert len(read_table(name)) == count


def test_a_wrong_checksum_installs_nothing(tmp_path, monkeypatch):
    (tmp_path / "mirror" / "umls").mkdir(parents=True)
    (tmp_path / "mirror" / "umls" / "umls.tar.gz").write_text("cut short")
    monkeypatch.setenv(datasets.MIRROR, str(tmp_path / "mirror"))
    monkeypatch.setenv("KBINFER_CACHE", str(tmp_path / "cache"))
    with pytest.raises(LoadError, match="SHA-256"):
        read_table("umls")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
