"""Which part of a database is the graph, and what kbinfer's own additions are called.

Every query is written for the default scope, where an entity is `(:Entity {id, name})`.
`Scope.localise` rewrites such a query for any other. `:TYPE` and `:LABEL` in a query stand for
names that its caller supplies.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from pathlib import Path

from kbinfer.errors import InputError
from kbinfer.files import write_text
from kbinfer.store.session import quoted

OWN_NAMES = {
    "inferred_type": "INFERRED",
    "suspect_type": "SUSPECT",
    "run_label": "KbinferRun",
    "decision_label": "KbinferDecision",
    "past_decision_label": "KbinferPastDecision",
    "community_label": "KbinferCommunity",
    "member_type": "KBINFER_MEMBER_OF",
    "vector_label": "KbinferVector",
    "vector_type": "KBINFER_VECTOR",
}
_LOADED = {"Entity": {"key": "id", "name": "name"}}
_PATTERNS = re.compile(
    r"(?P<comment>^ *//.*)"
    r"|MATCH \((?P<found>\w+):Entity \{id: (?P<id>[^}]+)\}\)"
    r"|(?P<tested>\w+):Entity\b"
    r"|(?P<named>\w+)\.id\b"
    r"|(?<=[:|!])(?P<own>" + "|".join([*OWN_NAMES.values(), "TYPE", "LABEL"]) + r")\b",
    re.MULTILINE,
)


#: How a run's id looks. An edge whose `run` looks so is kbinfer's, whichever workspace wrote it.
_RUN_ID = "(infer|anomalies|communities|vectors)-[0-9]{8}-[0-9]{6}-[0-9a-f]{4}"
#: The parameter that has the element ids of the entities that a rewritten query looks up.
ELEMENT_IDS = "kbinfer_element_ids"


class Keys(IntEnum):
    """What a label's keys are, which decides how a node is found from the text of its id."""

    TEXT = 0
    NUMBERS = 1  # or text
    OTHER = 2


def is_result(item: str) -> str:
    """Return the Cypher test of whether a run wrote this edge or node."""
    return f"({item}.run IS NOT NULL AND coalesce({item}.run =~ '{_RUN_ID}', false))"


def as_text(value: str) -> str:
    """Return Cypher for a property's value as text. A list's items are joined by commas."""
    items = f"reduce(text = '', item IN {value} | text + ',' + toStringOrNull(item))"
    return f"coalesce(toStringOrNull({value}), substring({items}, 1))"


def key_values(text: str) -> str:
    """Return Cypher for the text and the numbers that a key's text can stand for."""
    return f"[{text}, toIntegerOrNull({text}), toFloatOrNull({text})]"


def stored_value(node: str, key: str) -> str:
    """Return Cypher for a property as it is stored, and not as an index was asked for it.

    After a seek for both 80 and 80.0, Neo4j 5.26 may give either as the property's value. It
    remembers that by variable, so another variable gets the stored value.
    """
    return f"[same IN [{node}] | same.{quoted(key)}][0]"


def _text(value: str) -> str:
    return json.dumps(value)  # JSON's escapes are Cypher's too


@dataclass(frozen=True)
class Scope:
    """labels: each label's key and name property. A node with several belongs to the first.

    evidence: the types that are read, or None for all. targets: those that are inferred and
    audited, or None for all evidence.
    """

    labels: dict[str, dict[str, str]] = field(default_factory=lambda: dict(_LOADED))
    evidence: list[str] | None = None
    targets: list[str] | None = None
    inferred_type: str = OWN_NAMES["inferred_type"]
    suspect_type: str = OWN_NAMES["suspect_type"]
    run_label: str = OWN_NAMES["run_label"]
    decision_label: str = OWN_NAMES["decision_label"]
    past_decision_label: str = OWN_NAMES["past_decision_label"]
    community_label: str = OWN_NAMES["community_label"]
    member_type: str = OWN_NAMES["member_type"]
    vector_label: str = OWN_NAMES["vector_label"]
    vector_type: str = OWN_NAMES["vector_type"]

    @classmethod
    def read(cls, path: Path) -> Scope:
        if not path.exists():
            return cls()
        try:
            scope = cls(**json.loads(path.read_text("utf-8-sig")))
            texts = [getattr(scope, setting) for setting in OWN_NAMES]
            texts += [own[part] for own in scope.labels.values() for part in ("key", "name")]
            for types in (scope.evidence, scope.targets):
                texts += [] if types is None else types if isinstance(types, list) else [None]
            if not all(text and isinstance(text, str) for text in texts):
                raise TypeError("a setting is empty or of the wrong type")
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(
                f"{path}: this is no scope ({error}). Mend it; docs/neo4j.md shows the form."
            ) from error
        return scope

    def write(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n")

    @property
    def loaded(self) -> bool:
        """Whether entities are laid out as `load` does it. Otherwise an id is `Label:key`."""
        return self.labels == _LOADED

    @property
    def own_types(self) -> dict[str, str]:
        """The settings that name kbinfer's own edges, by that name."""
        return {getattr(self, key): key for key in OWN_NAMES if key.endswith("_type")}

    def is_evidence(self, relation: str) -> bool:
        return relation not in self.own_types and (
            self.evidence is None or relation in self.evidence
        )

    def prefix(self, label: str) -> str:
        """Return what stands before the key in the id of an entity with this label."""
        return "" if self.loaded else f"{label}:"

    def id_of(self, node: str, keys: Mapping[str, Keys]) -> str:
        """Return Cypher for a node's id, which is null for a node that is no entity."""
        cases = []
        for label, own in self.labels.items():
            key = f"{node}.{quoted(own['key'])}"
            text = as_text(key) if keys.get(label) == Keys.OTHER else f"toStringOrNull({key})"
            cases.append(
                f"WHEN {node}:{quoted(label)} AND {key} IS NOT NULL "
                f"THEN {_text(self.prefix(label))} + {text}"
            )
        return f"(CASE {' '.join(cases)} END)" if cases else "null"

    def _is_default(self, keys: Mapping[str, Keys]) -> bool:
        return self.loaded and keys.get("Entity", Keys.TEXT) == Keys.TEXT

    def binding(self, node: str, id_: str, keys: Mapping[str, Keys]) -> str:
        """Return Cypher for people to paste, which binds `node` to the entity with this id."""
        if self._is_default(keys):
            return f"MATCH ({node}:Entity {{id: {_text(id_)}}})"
        label = next((own for own in self.labels if id_.startswith(self.prefix(own))), None)
        if label is None:  # the scope has lost the label since the model was trained
            return f"MATCH ({node}) WHERE false"
        key, text = self.labels[label]["key"], _text(id_.removeprefix(self.prefix(label)))
        tests = [f"{as_text(stored_value(node, key))} = {text}"]
        if keys.get(label) != Keys.OTHER:
            tests.insert(0, f"{node}.{quoted(key)} IN {key_values(text)}")
        return f"MATCH ({node}:{quoted(label)}) WHERE {' AND '.join(tests)}"

    def localise(self, query: str, keys: Mapping[str, Keys], names: Mapping[str, str]) -> str:
        """Rewrite a query that was written for the default scope. It must hold no user's text."""
        own = {default: getattr(self, setting) for setting, default in OWN_NAMES.items()}
        own |= names

        def rewrite(match: re.Match[str]) -> str:
            if match["own"]:
                return quoted(own[match["own"]])
            if match["comment"] or self._is_default(keys):
                return match[0]
            if match["found"]:
                node, id_ = match["found"], match["id"]
                return (
                    f"MATCH ({node}) WHERE elementId({node}) = ${ELEMENT_IDS}[{id_}] "
                    f"AND {self.id_of(node, keys)} = {id_} WITH *"
                )
            return (
                f"{self.id_of(match['tested'], keys)} IS NOT NULL"
                if match["tested"]
                else self.id_of(match["named"], keys)
            )

        return _PATTERNS.sub(rewrite, query)
