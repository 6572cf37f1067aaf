"""Finds which entities a sentence mentions: by the ids that it gives, or else by their names."""

import re
import unicodedata
from collections.abc import Iterable

from kbinfer_loaders import TEXT
from kbinfer_loaders.parses import Mention, Sentence

_LONGEST = 8  # tokens in a name
_NAMING = ("PROPN", "NOUN", "ADJ", "NUM", "X", "_")
_PRONOUNS = ("he", "she", "him", "his", "her")


def _key(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def head_of(sentence: Sentence, start: int, stop: int) -> int:
    outward = (i for i in range(start, stop) if not start <= sentence.tokens[i].head < stop)
    return next(outward, start)


class Linker:
    """A name that several entities have links to none. Other proper names become text nodes."""

    def __init__(self, entities: Iterable[tuple[str, str]]) -> None:
        self._ids: set[str] = set()
        self._by_name: dict[str, str | None] = {}
        for id_, name in entities:
            if not id_.startswith(TEXT):
                self._ids.add(id_)
                self._by_name[_key(name)] = (
                    id_ if self._by_name.get(_key(name), id_) == id_ else None
                )
        self._surnames: dict[str, str] = {}
        self._topic: str | None = None
        self.new_names: dict[str, str] = {}

    def _given(self, identity: str) -> str:
        known = identity if identity in self._ids else self._by_name.get(_key(identity))
        if not known:
            self.new_names[identity] = identity.replace("_", " ")
        return known or identity

    def _at(self, sentence: Sentence, start: int, free: list[bool]) -> Mention | None:
        tokens, room = sentence.tokens, start
        while room < min(len(tokens), start + _LONGEST) and free[room]:
            room += 1
        if not _key(tokens[start].form):
            return None
        for stop in range(room, start, -1):
            key = _key(" ".join(token.form for token in tokens[start:stop]))
            entity = self._surnames.get(key) or self._by_name.get(key)
            fits = (
                _key(tokens[stop - 1].form)
                and tokens[head_of(sentence, start, stop)].tag in _NAMING
            )
            if entity and fits:
                if " " in key and tokens[head_of(sentence, start, stop)].relation.startswith(
                    "nsubj"
                ):
                    self._surnames[key.rpartition(" ")[2]] = entity
                return Mention(start, stop, entity)
        if (
            self._topic
            and room > start
            and tokens[start].form.lower() in _PRONOUNS
            and not sentence.given
        ):
            return Mention(start, start + 1, self._topic)
        stop = next((i for i in range(start, room) if tokens[i].tag != "PROPN"), room)
        if stop == start:
            return None
        name = " ".join(token.form for token in tokens[start:stop])[:500]
        self.new_names[f"{TEXT}name/{name}"] = name
        return Mention(start, stop, f"{TEXT}name/{name}")

    def mentions(self, sentence: Sentence) -> list[Mention]:
        """Within a document, a surname or a pronoun stands for the last subject that was named."""
        if sentence.opens:
            self._surnames, self._topic = {}, None
        found = [own._replace(entity=self._given(own.entity)) for own in sentence.given]
        free, at = [True] * len(sentence.tokens), 0
        for start, stop, _ in found:
            head = head_of(sentence, start, stop)
            for i in range(start, stop):
                free[i] &= i != head and sentence.tokens[i].head != head
        while at < len(free):
            mention = self._at(sentence, at, free)
            at = mention.stop if mention else at + 1
            found += [mention] if mention else []
            if mention and mention.entity in self._surnames.values():
                self._topic = mention.entity
        return sorted(found)
