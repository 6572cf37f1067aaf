import gzip
import tarfile
from collections import Counter
from datetime import date

import numpy as np
import pytest
from conftest import triples_of
from test_tables import read

from kbinfer.store.content import Content
from kbinfer_loaders import rdf
from kbinfer_loaders.batch import ReadOptions
from kbinfer_loaders.errors import LoadError
from kbinfer_loaders.freebase import MOST_SIDES

XSD = "http://www.w3.org/2001/XMLSchema#"


def dump(*statements):
    """Write statements in the layout of the official Freebase dump."""
    terms = (
        [t if t[0] in '"_<' else f"<http://rdf.freebase.com/ns/{t}>" for t in s] for s in statements
    )
    return "".join("\t".join([*statement, ".\n"]) for statement in terms)


MARRIAGE = dump(
    ("m.a", "people.person.spouse_s", "m.wedding"),
    ("m.b", "people.person.spouse_s", "m.wedding"),
    ("m.wedding", "people.marriage.spouse", "m.a"),
    ("m.wedding", "people.marriage.spouse", "m.b"),
    ("m.wedding", "people.marriage.from", f'"1903"^^<{XSD}gYear>'),
    ("m.a", "people.person.place_of_birth", "m.ulm"),
    ("m.ulm", "location.location.people_born_here", "m.a"),
    ("m.ulm", "location.location.people_born_here", "m.c"),
    ("m.a", "people.person.date_of_birth", f'"1879-03-14"^^<{XSD}date>'),
    ("m.b", "people.person.date_of_birth", f'"1875-02-30"^^<{XSD}date>'),
    ("m.a", "type.object.name", '"Albert \\"A\\" \\u00C9"@en'),
    ("m.a", "type.object.name", '"Alberto"@es'),
    ("m.a", "type.object.type", "people.person"),
    ("m.a", "type.object.type", "common.topic"),
    ("m.a", "type.object.key", '"/wikipedia/en/Albert"'),
    ("m.film", "film.film.subjects", "m.a"),
    ("people.marriage", "freebase.type_hints.mediator", '"true"'),
    (
        "people.person.place_of_birth",
        "type.property.reverse_property",
        "location.location.people_born_here",
    ),
)
SPOUSE = "/people/person/spouse_s./people/marriage/spouse"


def test_freebase_sense(tmp_path):
    spooled = read(tmp_path, gzip.compress(MARRIAGE.encode()), name="freebase-rdf-latest.gz")
    assert triples_of(spooled.edges.collect()) == {
        ("/m/a", SPOUSE, "/m/b"),
        ("/m/b", SPOUSE, "/m/a"),
        ("/m/a", "/people/person/place_of_birth", "/m/ulm"),
        ("/m/c", "/people/person/place_of_birth", "/m/ulm"),
        ("/m/film", "/film/film/subjects", "/m/a"),
    }
    assert spooled.names.collect().rows() == [("/m/a", 'Albert "A" É')]
    assert dict(Content.of(spooled).node_properties()) == {
        "/m/a": {"/people/person/date_of_birth": date(1879, 3, 14), "types": ["/people/person"]},
        "/m/b": {"/people/person/date_of_birth": "1875-02-30"},
    }
    assert +spooled.left_out == {
        "bookkeeping": 2,
        "in other languages": 1,
        "schema": 2,
        "compound values, folded into direct edges": 1,
        "folded edges that would be self-loops": 2,
        "literals of compound values": 1,
        "reverse edges, merged into their master's": 2,
    }


def test_domains_and_language(tmp_path):
    spooled = read(tmp_path, MARRIAGE, include=("film",), language="es")
    assert spooled.edges.collect().rows() == [("/m/film", "/film/film/subjects", "/m/a")]
    assert spooled.names.collect().rows() == [("/m/a", "Alberto")]
    assert (
        SPOUSE in read(tmp_path, MARRIAGE, exclude=("film", "location")).edges.collect()["relation"]
    )


def test_a_compound_value_is_capped(tmp_path):
    star = dump(
        *[(f"m.in{i}", "a.b.c", "_:x") for i in range(50)],
        *[("_:x", "d.e.f", f"m.out{i}") for i in range(50)],
    )
    spooled = read(tmp_path, star, name="star.nt")
    assert len(spooled.edges.collect()) == MOST_SIDES**2
    assert spooled.left_out["edges of compound values past the cap"] == 2 * (50 - MOST_SIDES)


def test_turtle_and_quads_give_the_same_graph(tmp_path):
    turtle = "\ufeff@prefix : <http://x.org/> .\n:a :r :b, :c ; :via [ :to :d ] ;\n"
    turtle += '<http://www.w3.org/2000/01/rdf-schema#label> """A\nB"""@en-GB .'
    quads = "<x:a> <x:r> <x:b> <x:g> .\r\n<x:a> <x:r> <x:c> .\n<x:a> <x:via> _:n .\n"
    quads += '_:n <x:to> <x:d> _:g .\n<x:a> <name> "A\\nB"@en <x:g> .'
    for content in (turtle, quads.replace("x:", "http://x.org/")):
        spooled = read(tmp_path, content)
        shown = {
            tuple(part.replace("http://x.org/", "") for part in row)
            for row in spooled.edges.collect().rows()
        }
        assert shown == {("a", "r", "b"), ("a", "r", "c"), ("a", "via.to", "d")}
        assert spooled.names.collect()["name"].to_list() == ["A\nB"]


@pytest.mark.parametrize("name", ["bad.nt", "bad.ttl"])
def test_a_bad_line_is_named_or_skipped(tmp_path, name):
    content = "".join(
        f"<x:{i}> <x:r> {'oops' if i in (17, 60) else '<x:o>'} .\n" for i in range(1, 100)
    )
    with pytest.raises(LoadError, match=f"{name}:17: "):
        read(tmp_path, content, name=name)
    spooled = read(tmp_path, content, name=name, skip_bad=True)
    assert (len(spooled.edges.collect()), spooled.rejects.collect()["line"].to_list()) == (
        97,
        ["17", "60"],
    )


def test_the_w3c_suite(mirror):
    accepted, relative = {}, {f"nt-syntax-bad-uri-0{i}.nt" for i in (6, 7, 8, 9)}
    with tarfile.open(mirror / "formats" / "w3c-n-triples.tar.gz") as files:
        manifest = files.extractfile("rdf-n-triples/manifest.ttl").read().decode()
        for member in files:
            name = member.name.rpartition("/")[2]
            if name.endswith(".nt") and f"<{name}>" in manifest:
                batches = rdf.read(files.extractfile(member), name, ".nt", ReadOptions())
                accepted[name] = not any(len(batch.rejects) for batch in batches)
    assert Counter("-bad-" in name for name in accepted) == {False: 41, True: 29}
    assert {name for name, ok in accepted.items() if ok == ("-bad-" in name)} == relative


def test_real_samples(mirror, tmp_path):
    def content(name):
        return Content.of(read(tmp_path, mirror / "formats" / f"{name}.nt.gz"))

    assert (
        "/award/award_nominee/award_nominations./award/award_nomination/award_nominee"
        in content("arnold-10").graph.relations.tolist()
    )
    assert len(content("fb-rdf-10k-head").graph.facts) == 0
    assert (
        "dbo:Band"
        in dict(content("dbpedia_3.4_instancetype_en").node_properties())["dbr:%21%21%21"]["types"]
    )
    assert content("dbpedia_3.4_longabstract_en").graph.size == 22


def test_the_film_set(mirror, tmp_path):
    graph = Content.of(read(tmp_path, mirror / "freebase-film" / "30kmoviedata.nq.gz")).graph
    cast = graph.neighbours(
        graph.ids.find("/en/casablanca_1942"),
        2 * graph.relations.find("/film/film/starring./film/performance/actor"),
    )
    assert "Humphrey Bogart" in graph.names.take(cast)
    assert not any(id_.startswith("_:") for id_ in graph.ids.tolist())


def test_a_dump_generated_on_the_real_schema(mirror, tmp_path):
    kinds, properties = {}, {}
    for line in (
        gzip.decompress((mirror / "formats" / "all_domains_schema.txt.gz").read_bytes())
        .decode()
        .splitlines()
    ):
        if len(fields := line.split()) == 2:
            kinds[fields[0]] = fields[1]
        elif fields:
            properties[fields[0]] = fields[1:]
    mediators = {name for name, kind in kinds.items() if "mediator" in kind}
    statements = [(name, "freebase.type_hints.mediator", '"true"') for name in mediators]
    rng, plain = np.random.default_rng(0), set()
    for name, (range_, role, inverse) in properties.items():
        statements.append((name, "type.property.expected_type", range_))
        if (
            role == "master"
            and range_ in kinds
            and name.split(".")[0] in ("film", "people", "music", "award")
        ):
            owner = name.rpartition(".")[0]
            ends = [
                f"m.{'cvt' if kind in mediators else 'e'}_{kind.replace('.', '_')}{rng.integers(2)}"
                for kind in (owner, range_)
            ]
            statements.append((ends[0], name, ends[1]))
            if inverse != "none":
                statements += [
                    (ends[1], inverse, ends[0]),
                    (name, "type.property.reverse_property", inverse),
                ]
            if mediators.isdisjoint([owner, range_]):
                plain.add(tuple("/" + part.replace(".", "/") for part in (ends[0], name, ends[1])))
    found = triples_of(read(tmp_path, dump(*statements)).edges.collect())
    folded = {row for row in found if "./" in row[1]}
    assert found - folded == plain
    assert len(folded) > 50
    assert not [row for row in folded if row[0] == row[2] or "cvt" in row[0] + row[2]]
