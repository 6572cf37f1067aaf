"""Lists of strings held in two flat arrays, so that they can be memory-mapped."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kbinfer.parallel import batches

_PAGE = 100_000
_FEW = 50  # a binary search costs about as much as hashing so many strings


class Packed(NamedTuple):
    """String i is the UTF-8 text in data[offsets[i]:offsets[i + 1]]."""

    data: np.ndarray
    offsets: np.ndarray


class Vocabulary:
    """An immutable list of strings. Finding and matching need them sorted."""

    def __init__(self, packed: Packed) -> None:
        self.packed = packed

    @classmethod
    def of(cls, texts: Iterable[str]) -> Vocabulary:
        data, offsets = bytearray(), array("q", [0])
        for text in texts:
            data += text.encode()
            offsets.append(len(data))
        return cls(Packed(np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64)))

    def __len__(self) -> int:
        return len(self.packed.offsets) - 1

    def __getitem__(self, index: int) -> str:
        data, offsets = self.packed
        return data[offsets[index] : offsets[index + 1]].tobytes().decode()

    def __iter__(self) -> Iterator[str]:
        for page in batches(len(self), _PAGE):
            yield from self.take(np.arange(page.start, page.stop))

    def same_as(self, other: Vocabulary) -> bool:
        return self is other or all(map(np.array_equal, self.packed, other.packed, strict=True))

    def tolist(self) -> list[str]:
        return list(self)

    def take(self, indices: np.ndarray) -> list[str]:
        data, offsets = memoryview(self.packed.data.data), self.packed.offsets
        spans = zip(offsets[indices].tolist(), offsets[indices + 1].tolist(), strict=True)
        return [str(data[a:b], "utf-8") for a, b in spans]

    def find(self, text: str) -> int:
        """Return the position of `text`, or -1."""
        at = bisect_left(self, text)
        return at if at < len(self) and self[at] == text else -1

    def starting(self, prefix: str) -> slice:
        """Return the positions of the strings that start with `prefix`."""
        return slice(bisect_left(self, prefix), bisect_left(self, prefix + chr(0x10FFFF)))

    def find_all(self, texts: Sequence[str]) -> np.ndarray:
        """Return the position of each text, or -1: int32."""
        if len(texts) * _FEW < len(self):
            return np.array([self.find(text) for text in texts], np.int32)
        position = {text: i for i, text in enumerate(self.tolist())}
        return np.array([position.get(text, -1) for text in texts], np.int32)

    def positions_in(self, other: Vocabulary) -> np.ndarray:
        """Return where each of these strings stands in `other`, or -1: int32."""
        if self.same_as(other):
            return np.arange(len(self), dtype=np.int32)
        from kbinfer.indexing import matching

        return matching(*self.packed, *other.packed)
