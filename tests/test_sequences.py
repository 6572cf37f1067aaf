"""A state machine: random sequences of commands and edits, from two workspaces on one database.

After each step, the real Neo4j must hold what a simple model says. Each sequence has a seed, and
KBINFER_SEQUENCES sets how many there are.
"""

import copy
import json
import os
import random
import shutil
from dataclasses import dataclass, field

import pytest
from conftest import TRIPLE, client_of

from kbinfer import InputError, KnowledgeBase
from kbinfer.store.session import quoted

SEQUENCES = int(os.environ.get("KBINFER_SEQUENCES", 1))
RELATIONS = ["speaks", "nationality", "born_in"]
WORDS = {True: ["true", "Yes", "1"], False: ["false", "no", "0"]}
STEPS = {
    "infer": 7,
    "audit": 6,
    "review": 10,
    "state": 2,
    "load": 4,
    "add_fact": 2,
    "delete_fact": 3,
    "annotate": 5,
    "undo": 6,
    "replace": 1,
}


@dataclass
class Store:
    """made: the facts that only a review put there. findings: the run of each (kind, fact) of each
    workspace. as_loaded: the facts and entities after the owner's last load, if nobody had edited.
    """

    facts: set
    entities: set
    as_loaded: tuple | None
    made: set = field(default_factory=set)
    unplaced: set = field(default_factory=set)
    notes: set = field(default_factory=set)
    findings: dict = field(default_factory=dict)
    runs: list = field(default_factory=list)
    decisions_seen: int = 0
    loaded_since: bool = False

    @classmethod
    def of(cls, facts):
        entities = {end for fact in facts for end in fact[::2]}
        return cls(set(facts), entities, (set(facts), set(entities)))

    def is_as_loaded(self):
        return self.as_loaded == (self.facts - self.made, self.entities)

    def has_others_work(self):
        return not self.is_as_loaded() or self.notes or any(run[0] == "guest" for run in self.runs)

    def drop_findings(self, doomed):
        self.findings = {key: run for key, run in self.findings.items() if not doomed(*key, run)}

    def apply(self, fact, holds):
        self.unplaced.discard(fact)
        self.drop_findings(lambda _, __, about, ___: about == fact)
        if not holds and fact in self.made:
            self.made.remove(fact)
            self.facts.remove(fact)
        elif holds and not self.entities >= set(fact[::2]):
            self.unplaced.add(fact)
        elif holds and fact not in self.facts:
            self.made.add(fact)
            self.facts.add(fact)


class Machine:
    def __init__(self, bases, facts, names, rng):
        self.bases, self.names, self.rng, self.source = bases, names, rng, sorted(facts)
        self.store, self.previous = Store.of(facts), None
        self.history, self.sheets, self.first_reasons, self.count = [], [], {}, 0
        self.just_refuted = []

    @property
    def verdicts(self):
        return {fact: holds for fact, holds, _, _ in self.history}

    def anyone(self):
        return self.rng.choice(sorted(self.bases.items()))

    def unique(self):
        self.count += 1
        return f"n{self.count}"

    def edit(self, query, **parameters):
        with client_of(self.bases["owner"]) as client:
            return client.execute_query(query, parameters).records

    def some_fact(self):
        """Most trouble is with facts that were once findings."""
        if self.sheets and self.rng.random() < 0.8:
            return tuple(self.rng.choice(self.sheets)[1][part] for part in TRIPLE)
        return self.rng.choice(self.source)

    def found(self, who, kind, table, relation):
        store, run = self.store, self.bases[who].status()["runs"][0]["id"]
        store.drop_findings(lambda *key: key[:2] == (who, kind) and key[2][1] == relation)
        store.runs = [
            old for old in store.runs if old[:2] != (who, kind) or old[2] in store.findings.values()
        ]
        store.runs.append((who, kind, run))
        for row in table.to_dicts():
            fact = tuple(row[part] for part in TRIPLE)
            assert fact not in self.verdicts
            assert (fact in store.facts) == (kind == "suspect")
            store.findings[who, kind, fact] = run
            self.sheets.append((kind, row))

    def infer(self):
        (who, base), relation = self.anyone(), self.rng.choice(RELATIONS)
        self.found(who, "inferred", base.infer(relations=[relation], top=5).facts, relation)

    def audit(self):
        (who, base), relation = self.anyone(), self.rng.choice(RELATIONS)
        self.found(
            who, "suspect", base.anomalies(relations=[relation], top=4, write=True), relation
        )

    def decide(self, row, holds):
        (who, base), fact = self.anyone(), tuple(row[part] for part in TRIPLE)
        comment = self.unique()
        if holds and not self.store.entities >= set(fact[::2]):
            with pytest.raises(InputError, match="the graph has no"):
                base.review([row])
            return
        base.review([row], by=who, comment=comment)
        self.history.append((fact, holds, who, comment))
        self.catch_up()

    def catch_up(self):
        """Apply the decisions that this store has not seen, and those that wait for entities."""
        store = self.store
        fresh = {fact: holds for fact, holds, _, _ in self.history[store.decisions_seen :]}
        for fact, holds in fresh.items():
            store.apply(fact, holds)
        store.decisions_seen = len(self.history)
        self.just_refuted = [fact for fact, holds in fresh.items() if not holds]

    def review(self):
        if self.sheets:
            (kind, row), holds = self.rng.choice(self.sheets), self.rng.random() < 0.5
            word = "accept" if holds == (kind == "inferred") else "reject"
            self.decide(row | {"decision": self.rng.choice([word, word, *WORDS[holds]])}, holds)

    def state(self):
        fact, holds = self.some_fact(), self.rng.random() < 0.5
        if self.store.entities >= set(fact[::2]):
            row = dict(zip(TRIPLE, fact, strict=True))
            self.decide(row | {"decision": self.rng.choice(WORDS[holds])}, holds)

    def load(self):
        (who, base), store = self.anyone(), self.store
        facts = {self.some_fact(), self.some_fact(), (self.unique(), "speaks", "language-0")}
        facts |= {(fact[0], "likes", fact[2]) for fact in store.unplaced}
        clean = store.is_as_loaded()
        base.load(sorted(facts))
        store.facts |= facts
        store.made -= facts
        store.entities |= {end for fact in facts for end in fact[::2]}
        for fact in list(store.unplaced):
            store.apply(fact, True)
        if who == "owner":
            store.loaded_since = True
            store.as_loaded = (store.facts - store.made, set(store.entities)) if clean else None

    def add_fact(self):
        fact = self.some_fact()
        if fact not in self.store.facts and self.store.entities >= set(fact[::2]):
            ends = "MATCH (s:Entity {id: $s}), (o:Entity {id: $o})"
            self.edit(f"{ends} CREATE (s)-[:{quoted(fact[1])}]->(o)", s=fact[0], o=fact[2])
            self.store.facts.add(fact)

    def delete_fact(self):
        s, relation, o = fact = self.some_fact()
        edge = f"(:Entity {{id: $s}})-[r:{quoted(relation)}]->(:Entity {{id: $o}})"
        self.edit(f"MATCH {edge} DELETE r", s=s, o=o)
        self.store.facts.discard(fact)
        self.store.made.discard(fact)

    def annotate(self):
        places = ["()-[x:INFERRED|GUESSED|SUSPECT]->()"] * 4
        places += ["(x:Entity)", "(x:KbinferDecision)", "(x:KbinferRun) WHERE x.kind <> 'replace'"]
        note = self.unique()
        query = f"""
            MATCH {self.rng.choice(places)} WITH collect(x) AS every WHERE every <> []
            WITH every[$choice % size(every)] AS x
            SET x.notes = coalesce(x.notes, []) + $note RETURN 1
        """
        if self.edit(query, choice=self.rng.randrange(1000), note=note):
            self.store.notes.add(note)

    def swap(self, store, undoable):
        self.previous, self.store = self.store, store
        store.runs = [run for run in store.runs if run[1] != "replace"]
        store.loaded_since = False
        if undoable:
            store.runs.append(("owner", "replace", self.bases["owner"].status()["runs"][0]["id"]))
        self.catch_up()
        for fact in list(store.unplaced):
            store.apply(fact, True)

    def needs_force(self, command, needed):
        if needed:
            with pytest.raises(InputError, match="--force"):
                command(force=False)
            self.check()
        return command(force=bool(needed))

    def replace(self):
        gone = self.some_fact()[0]
        facts = [f for f in self.source if gone not in f and self.rng.random() < 0.97]
        self.needs_force(
            lambda force: self.bases["owner"].load(
                facts, names=self.names, replace=True, force=force
            ),
            self.store.has_others_work(),
        )
        self.swap(Store.of(facts), undoable=True)

    def undo_to_the_last_replace(self):
        """Chance alone seldom gets this far."""
        while runs := [run for run in self.store.runs if run[0] == "owner"]:
            self.undo("owner")
            if runs[-1][1] == "replace":
                break

    def undo(self, who=None):
        who, store = who or self.anyone()[0], self.store
        base = self.bases[who]
        own = [run for run in store.runs if run[0] == who]
        if not own:
            with pytest.raises(InputError, match="no run to undo"):
                base.undo()
        elif own[-1][1] == "replace":
            changed = store.has_others_work() or store.loaded_since
            self.needs_force(lambda force: base.undo(force=force), changed)
            self.swap(copy.deepcopy(self.previous), undoable=changed)
        else:
            assert base.undo()["run"] == own[-1][2]
            store.runs.remove(own[-1])
            store.drop_findings(lambda *key: key[-1] == own[-1][2])

    def check_findings(self, client):
        query = """
            MATCH (s)-[r:INFERRED|GUESSED|SUSPECT]->(o) WHERE r.kbinfer_retired IS NULL
            RETURN r.run, s.id, r.relation, o.id, r.reasons
        """
        rows = client.execute_query(query).records
        written = {(run, (s, r, o)): reasons for run, s, r, o, reasons in rows}
        assert len(written) == len(rows)
        store = self.store
        store.drop_findings(lambda _, kind, fact, __: (fact in store.facts) != (kind == "suspect"))
        for s, relation, o in self.just_refuted:
            ends = [(self.names.get(end, end)) for end in (s, o)]
            label = relation.replace("_", " ")
            hops = f"{ends[0]} -[{label}]-> {ends[1]}", f"{ends[1]} <-[{label}]- {ends[0]}"
            texts = [text for reasons in written.values() for text in reasons]
            assert not [t for t in texts for hop in hops if f"{hop} " in t or f"{hop};" in t]
            store.drop_findings(
                lambda _, __, fact, run, ends=ends: (
                    (run, fact) not in written
                    and all(end in self.first_reasons[run, fact] for end in ends)
                )
            )
        self.just_refuted = []
        assert set(written) == {(run, key[2]) for key, run in store.findings.items()}
        self.first_reasons |= {key: reasons[0] for key, reasons in written.items()}

    def check(self):
        store = self.store
        for who, base in sorted(self.bases.items(), reverse=True):
            status = base.status()
            assert (status["triples"], status["entities"]) == (
                len(store.facts),
                len(store.entities),
            )
            assert [run["id"] for run in status["runs"]] == [
                run for owner, _, run in reversed(store.runs) if owner == who
            ]
        with client_of(self.bases["owner"]) as client:
            self.check_findings(client)
            facts = "MATCH (s)-[r]->(o) WHERE r.run IS NULL RETURN collect([s.id, type(r), o.id])"
            stored = client.execute_query(facts).records[0][0]
            assert sorted(map(tuple, stored)) == sorted(store.facts)
            notes = """
                MATCH (x) UNWIND x.notes AS note RETURN note
                UNION ALL MATCH ()-[x]->() UNWIND x.notes AS note RETURN note
            """
            assert sorted(row[0] for row in client.execute_query(notes).records) == sorted(
                store.notes
            )
        for base in self.bases.values():
            for run in base.status()["runs"]:
                count = list(store.findings.values()).count(run["id"])
                assert run["kind"] == "replace" or run["count"] == count
        decisions = self.anyone()[1].decisions(history=True)
        rows = [(tuple(d[p] for p in TRIPLE), d["holds"], d["by"], d["comment"]) for d in decisions]
        assert rows == self.history
        current = [row[:2] for row, d in zip(rows, decisions, strict=True) if not d["superseded"]]
        assert sorted(current) == sorted(self.verdicts.items())


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_any_sequence_leaves_what_the_model_says(seed, trained_template, given, world, tmp_path):
    rng, path = random.Random(seed), shutil.copytree(trained_template, tmp_path / "owner")
    with KnowledgeBase(path) as owner:
        try:
            status = owner.start()
            with KnowledgeBase(
                tmp_path / "guest", password=(path / "password").read_text()
            ) as guest:
                guest.connect(status["uri"], allow_writes=True)
                shutil.copytree(path / "models", tmp_path / "guest" / "models")
                if seed % 2 == 0:
                    scope = {"inferred_type": "GUESSED"}
                    (tmp_path / "guest" / "scope.json").write_text(json.dumps(scope))
                bases = {"owner": owner, "guest": guest}
                machine = Machine(bases, set(given.rows()), dict(world.names.rows()), rng)
                steps = [name for name, count in STEPS.items() for _ in range(count)]
                rng.shuffle(steps)
                for name in [*steps, "undo_to_the_last_replace"]:
                    print(name)
                    getattr(machine, name)()
                    machine.check()
        finally:
            owner.stop()
