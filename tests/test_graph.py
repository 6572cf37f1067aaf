import numpy as np
import pytest
from conftest import edges_of, random_graph
from hypothesis import given
from hypothesis import strategies as st

from kbinfer.files import load_arrays, replacing, save_arrays
from kbinfer.graph import BUCKET_OF, Graph, Questions, both_ways, distinct_facts, owners, sort_order
from kbinfer.tasks import naming
from kbinfer.vocabulary import Vocabulary
from kbinfer.walks.lookup import fans, stored
from kbinfer.wording import percent, printable, short_names


@pytest.mark.parametrize("seed", range(10))
def test_adjacency_holds_each_edge_once_in_each_direction(seed):
    graph = random_graph(seed)
    first, step, start, target, far_fan = graph.adjacency
    run = owners(start)
    listed = list(
        zip(owners(first)[run].tolist(), step[run].tolist(), target.tolist(), strict=True)
    )
    assert listed == sorted(edges_of(graph))
    sizes = [sum(edge[:2] == (o, s ^ 1) for edge in listed) for _, s, o in listed]
    assert far_fan.tolist() == BUCKET_OF[sizes].tolist()
    assert fans(graph.adjacency, target, step[run] ^ 1).tolist() == sizes


@pytest.mark.parametrize("seed", range(10))
def test_finding_facts_matches_a_set(seed):
    graph, asked = random_graph(seed), random_graph(seed + 100, facts=200).facts
    known = set(map(tuple, graph.facts.tolist()))
    expected = [tuple(fact) in known for fact in asked.tolist()]
    assert graph.has(asked).tolist() == stored(graph.adjacency, asked).tolist() == expected
    assert edges_of(graph.without(graph.mask(asked))).isdisjoint(
        map(tuple, both_ways(asked).tolist())
    )
    assert not graph.has(np.array([[-1, 0, 0], [0, -1, 0]])).any()


def test_questions_group_their_answers():
    questions = Questions.of(np.array([[5, 1, 9], [2, 0, 7], [5, 1, 3]])).take(np.array([1, 0]))
    assert [part.tolist() for part in questions] == [[5, 2], [1, 0], [0, 2, 3], [3, 9, 7]]


@given(st.lists(st.tuples(st.integers(0, 2**40), st.integers(0, 2**30)), min_size=1))
def test_sort_order_is_a_stable_sort(rows):
    assert sort_order(*np.array(rows).T).tolist() == sorted(range(len(rows)), key=rows.__getitem__)


@given(st.sets(st.text()), st.text())
def test_vocabulary_finds_any_text(texts, other):
    ordered = sorted(texts)
    words = Vocabulary.of(ordered)
    assert words.tolist() == words.take(np.arange(len(words))) == ordered
    assert [words.find(text) for text in ordered] == list(range(len(ordered)))
    assert (words.find(other) >= 0) == (other in texts)


@given(st.sets(st.text("aé\U0001f600\0", max_size=3)), st.sets(st.text("aé\uffff\0", max_size=3)))
def test_vocabularies_are_matched_as_lists_would_be(first, second):
    first, second = sorted(first), sorted(second)
    places = Vocabulary.of(first).positions_in(Vocabulary.of(second))
    assert places.tolist() == [second.index(text) if text in second else -1 for text in first]
    assert list(Vocabulary.of(first)) == first


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 70_000, 2**31 - 1])] * 3)))
def test_distinct_facts_are_the_sorted_set(facts):
    expected = sorted(set(facts), key=lambda fact: (fact[1], fact[0], fact[2]))
    assert list(map(tuple, distinct_facts(facts).tolist())) == expected


@given(st.lists(st.text("aA_ \tßs\u212ak\xa0é", max_size=3), min_size=1))
def test_names_are_found_in_any_letter_case_and_spacing(names):
    ids, nothing = Vocabulary.of(f"{i:03}" for i in range(len(names))), Vocabulary.of([])
    directory = naming.Directory(Graph.build(ids, Vocabulary.of(names), nothing, []))
    folded = [naming._folded(name) for name in names]
    for name, own in zip(names, folded, strict=True):
        assert directory._alike(name.upper()) == [i for i, f in enumerate(folded) if f == own]


def test_names_that_are_the_ids_are_saved_once(tmp_path):
    graph = Graph.from_triples(["long" * 10_000], ["r"], ["b"])
    for name in ("first", "second"):
        save_arrays(tmp_path / name, graph.state())
        assert (tmp_path / name).stat().st_size < 50_000
        graph = Graph.restore(load_arrays(tmp_path / name))
        assert graph.names.tolist() == ["b", "long" * 10_000]


def test_a_saved_graph_comes_back_equal(tmp_path):
    graph = random_graph(0)
    save_arrays(tmp_path / "graph", graph.state())
    restored = Graph.restore(load_arrays(tmp_path / "graph"))
    assert restored.decode(restored.facts) == graph.decode(graph.facts)
    assert all(map(np.array_equal, restored.adjacency, graph.adjacency, strict=True))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as file:
        file.write(b"new" * (1 // 0))
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("file", "old")]


def test_short_names_are_readable_and_distinct():
    relations = [
        "/people/person/place_of_birth",
        "/film/film/genre",
        "/music/artist/genre",
        "a_b",
        "a b",
    ]
    assert short_names(relations) == ["place of birth", "film genre", "artist genre", "a_b", "a b"]
    assert short_names(["/film/actor/film./film/performance/character"]) == ["character"]


def test_wording_neither_overstates_nor_obeys():
    assert [percent(part, 1000) for part in (0, 1, 834, 999, 1000)] == [
        "0%",
        "under 1%",
        "83%",
        "99%",
        "100%",
    ]
    assert printable("\x1b[31m[red]é") == "\\x1b[31m[red]é"
