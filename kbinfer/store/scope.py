"""Which part of a database is the graph, and what kbinfer's own additions are called.

Every query is written for the default scope, where an entity is `(:Entity {id, name})`.
`Scope.localise` rewrites such a query for any other.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from kbinfer.errors import InputError
from kbinfer.files import write_text
from kbinfer.store.session import quoted

OWN_NAMES = {
    "inferred_type": "INFERRED",
    "suspect_type": "SUSPECT",
    "run_label": "KbinferRun",
    "decision_label": "KbinferDecision",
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
    r"|(?<=[:|!])(?P<own>" + "|".join(OWN_NAMES.values()) + r")\b",
    re.MULTILINE,
)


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
    community_label: str = OWN_NAMES["community_label"]
    member_type: str = OWN_NAMES["member_type"]
    vector_label: str = OWN_NAMES["vector_label"]
    vector_type: str = OWN_NAMES["vector_type"]

    @classmethod
    def read(cls, path: Path) -> "Scope":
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

    def id_of(self, node: str) -> str:
        if self.loaded:
            return f"{node}.id"
        cases = " ".join(
            f"WHEN {node}:{quoted(label)} AND {node}.{quoted(own['key'])} IS NOT NULL "
            f"THEN {_text(label + ':')} + toStringOrNull({node}.{quoted(own['key'])})"
            for label, own in self.labels.items()
        )
        return f"(CASE {cases} END)"

    def _lookup(self, node: str, id_: str) -> str:
        """Find a node by its id through the index on its key, which may be text or a number."""
        branches = []
        for label, own in self.labels.items():
            key = f"substring(wanted_{node}, {len(label) + 1})"
            branches.append(
                f"WITH wanted_{node} WITH wanted_{node} "
                f"WHERE wanted_{node} STARTS WITH {_text(label + ':')} "
                f"MATCH ({node}:{quoted(label)}) WHERE {node}.{quoted(own['key'])} IN "
                f"[{key}, toIntegerOrNull({key}), toFloatOrNull({key})] "
                f"AND {self.id_of(node)} = wanted_{node} RETURN {node}"
            )
        return f"WITH *, {id_} AS wanted_{node} CALL {{ {' UNION '.join(branches)} }} WITH *"

    def binding(self, node: str, id_: str) -> str:
        """Return Cypher for people to paste, which binds `node` to the entity with this id."""
        if self.loaded:
            return f"MATCH ({node}:Entity {{id: {_text(id_)}}})"
        return self._lookup(node, _text(id_))

    def localise(self, query: str) -> str:
        """Rewrite a query that was written for the default scope. It must hold no user's text."""
        own = {default: quoted(getattr(self, setting)) for setting, default in OWN_NAMES.items()}

        def rewrite(match: re.Match[str]) -> str:
            if match["own"]:
                return own[match["own"]]
            if match["comment"] or self.loaded:
                return match[0]
            if match["found"]:
                return self._lookup(match["found"], match["id"])
            return (
                f"{self.id_of(match['tested'])} IS NOT NULL"
                if match["tested"]
                else self.id_of(match["named"])
            )

        return _PATTERNS.sub(rewrite, query)
