"""Text as evidence: CoNLL-U, linking, and reasons that quote their sentence."""

import polars as pl
import pytest
from conftest import TRIPLE, cli, cli_json, triples_of

from kbinfer.demo import damaged
from kbinfer_loaders import parses, stories
from kbinfer_loaders.batch import ReadOptions
from kbinfer_loaders.errors import LoadError
from kbinfer_loaders.linking import Linker
from kbinfer_loaders.people import generate
from kbinfer_loaders.spool import Stored, spool

TEXT = """# newdoc
# global.Entity = eid-etype-identity
# text = Ada Rime wasn't born in Ulm.
1 Ada Ada PROPN _ _ 5 nsubj:pass _ _
2 Rime Rime PROPN _ _ 1 flat _ _
3-4 wasn't _ _ _ _ _ _ _ _
3 was be AUX _ _ 5 aux:pass _ _
4 n't not PART _ _ 5 advmod _ _
5 born bear VERB _ _ 0 root _ _
6 in in ADP _ _ 7 case _ _
7 Ulm Ulm PROPN _ _ 5 obl _ _
8 . . PUNCT _ _ 5 punct _ _

1 She she PRON _ _ 2 nsubj _ _
2 met meet VERB _ _ 0 root _ _
3 Bo Bo PROPN _ _ 2 obj _ _

1 Rime Rime PROPN _ _ 2 nsubj _ _
2 left leave VERB _ _ 0 root _ _
3 the the DET _ _ 4 det _ Entity=(9-place-Old%2DTown
4 town town NOUN _ _ 2 obj _ SpaceAfter=No|Entity=9)
"""
CLEAN = "\n".join(
    line if line.startswith("#") else line.replace(" ", "\t") for line in TEXT.split("\n")
)
KNOWN = Stored(
    [("p1", "Ada Rime"), ("c1", "ulm"), ("b1", "Bo"), ("b2", "Bo")], ["_text/says/X n't born in Y"]
)


def read(tmp_path, content, name="corpus.conllu"):
    (tmp_path / name).write_bytes(content.encode())
    spooled = spool(
        [tmp_path / name], None, ReadOptions(), tmp_path / "spool", False, id, lambda: KNOWN
    )
    return spooled.edges.collect(), dict(spooled.names.collect().rows())


def test_mentions_are_linked_by_id_name_surname_and_pronoun(tmp_path):
    edges, names = read(tmp_path, CLEAN)
    mentions = [(s, names[o]) for s, _, o in edges.filter(relation="_text/mention").rows()]
    assert mentions == [
        ("p1", "Ada"),
        ("c1", "Ulm"),
        ("p1", "She"),
        ("_text/name/Bo", "Bo"),
        ("p1", "Rime"),
        ("Old-Town", "town"),
    ]
    said = edges.filter(pl.col("relation").str.starts_with("_text/says/")).rows()
    assert said == [
        ("p1", "_text/says/X n't born in Y", "c1"),
        ("p1", "_text/says/X … Y", "Old-Town"),
    ]
    shown = {(names[s], r, names[o]) for s, r, o in edges.rows() if s in names and o in names}
    assert {("born", "_text/dep/obl", "Ulm"), ("born", "_text/word", "bear")} <= shown


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.strip(),
        CLEAN.replace("\n\n", "\n \n\n"),
    ],
)
def test_an_untidy_file_gives_the_same_edges(tmp_path, saved):
    assert read(tmp_path, saved)[0].equals(read(tmp_path, CLEAN)[0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\tflat\t_\t_", "\tflat", "corpus.conllu:5: expected 10"),
        ("\t1\tflat", "\t12\tflat", "corpus.conllu:5: the head '12'"),
        ("punct\t_\t_\n\n", "punct\t_\t_\n", "corpus.conllu:13: expected token 9"),
    ],
)
def test_a_bad_line_is_named(tmp_path, old, new, message):
    with pytest.raises(LoadError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


def test_a_name_links_however_its_accents_are_encoded():
    token = parses.Token("Zoe\u0308", "_", "PROPN", -1, "root")
    assert Linker([("z", "Zo\u00eb")]).mentions(parses.Sentence("", [token], [], True)) == [
        (0, 1, "z")
    ]


def test_the_named_corpus_and_citations_load(mirror, tmp_path):
    gum = spool(["gum"], None, ReadOptions(), tmp_path / "gum", False, id)
    assert len(gum.edges.filter(relation="_text/mention", subject="Lord_Byron").collect()) > 20
    assert 3400 < len(gum.properties.filter(key="text").collect()) <= 3430
    aan = spool(["aan"], None, ReadOptions(), tmp_path / "aan", False, id).edges.collect()
    assert len(aan.filter(relation="cites")) == pytest.approx(82_937, rel=0.002)
    assert ("D10-1001", "author", "author:Sontag, David") in triples_of(aan)


def test_raw_text_goes_through_spacy_or_says_what_it_needs(tmp_path, monkeypatch):
    spacy = pytest.importorskip("spacy")
    monkeypatch.setenv(parses.PIPELINE, str(tmp_path / "pipeline"))
    with pytest.raises(LoadError, match="spacy download"):
        list(parses.raw([(1, "Ada")]))
    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    pipeline.to_disk(tmp_path / "pipeline")
    found = list(parses.raw([(1, "Ada left.  She ran."), (2, ""), (3, "Bo came.")]))
    assert [(own.text, own.opens) for own in found] == [
        ("Ada left.", True),
        ("She ran.", False),
        ("Bo came.", True),
    ]


def test_a_fact_that_only_text_states_is_inferred_with_its_sentence(fresh, tmp_path):
    (path, base), people = fresh, generate(300, seed=2)
    facts, text = damaged(people.edges, 0.2, 0, 2), stories.corpus(people, 0.6, 2)
    (corpus := tmp_path / "told.conllu").write_text(text)
    totals = base.load(facts, corpus, names=people.names)
    assert base.load(corpus) == totals
    cli(path, "train", "--effort", "quick", "--threads", 1)
    inferred, name = base.infer(dry_run=True).facts, dict(people.names.rows())
    checked = pl.concat([inferred.select(TRIPLE), base.anomalies(top=50).select(TRIPLE)])
    assert not any("_text/" in part for row in checked.rows() for part in row)
    lacking = triples_of(people.edges.filter(relation="works_at")) - triples_of(facts)
    reasons, quoted = {row[:3]: row[3] for row in inferred.select(*TRIPLE, "reasons").rows()}, []
    for s, r, o in lacking:
        for sentence in (f"{name[s]} works for {name[o]}.", f"{name[o]} hired {name[s]}."):
            quoted += [f'"{sentence}"' in " ".join(reasons.get((s, r, o), []))] * (sentence in text)
    assert len(quoted) > 20
    assert sum(quoted) > 0.8 * len(quoted)
    assert "only evidence" in cli(path, "infer", "-r", "_text/mention", code=1).stderr
    seeds = facts.filter(relation="based_in")["subject"].sort()[:3]
    assert [row["id"][:7] for row in cli_json(path, "expand", *seeds, "--top", 4)] == [
        "company"
    ] * 4
