"""The sum of many slices, from a few that hold earlier sums.

A slice's id decides how high in a tree it ends a group, so a change to one slice changes only the groups
above it. The sum of all is kept too, and a night that only adds rows reads just that.
"""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from elemspark.lake.merging import merged_in_turn
from elemspark.summaries.summary import Summary

_BITS_A_LEVEL = 2  # so a group has four members, on average


@dataclass
class Totals:
    """`saved` has the id of the slice that holds each sum of several, by their `_digest`."""

    saved: dict[str, str]
    load: Callable[[str], Summary]
    save: Callable[[Summary], str]

    def of_all(self, ids: Sequence[str], n_new: int) -> Summary:
        """Merge the slices, of which the last `n_new` were added since the sum of all was last saved."""
        earlier = ids[: len(ids) - n_new]
        if n_new and _digest(earlier) in self.saved:
            whole = merged_in_turn([self._sum(earlier), *map(self.load, ids[len(earlier) :])])
            self.saved[_digest(ids)] = self.save(whole)
        else:
            whole = self._sum(ids, is_all=True)
        needed = {_digest(group) for group in _tree(ids)}
        self.saved = {digest: key for digest, key in self.saved.items() if digest in needed}
        return whole

    def _sum(self, ids: Sequence[str], is_all: bool = False) -> Summary:
        if len(ids) == 1:
            return self.load(ids[0])
        if (digest := _digest(ids)) in self.saved:
            return self.load(self.saved[digest])
        whole = merged_in_turn(map(self._sum, _groups(ids)))
        if is_all or _height(ids[-1]) > max(map(_height, ids[:-1])):  # any other group may still grow
            self.saved[digest] = self.save(whole)
        return whole


def _digest(ids: Sequence[str]) -> str:
    return hashlib.blake2b(" ".join(ids).encode(), digest_size=8).hexdigest()


def _height(key: str) -> int:
    bits = zlib.crc32(key.encode()) | 1 << 32
    return ((bits & -bits).bit_length() - 1) // _BITS_A_LEVEL


def _groups(ids: Sequence[str]) -> list[Sequence[str]]:
    """Cut several slices after each of the highest."""
    highest = max(heights := [_height(key) for key in ids[:-1]])
    ends = [i + 1 for i, height in enumerate(heights) if height == highest]
    return [ids[begin:end] for begin, end in pairwise([0, *ends, len(ids)])]


def _tree(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    if len(ids) > 1:
        yield ids
        yield from (member for group in _groups(ids) for member in _tree(group))
