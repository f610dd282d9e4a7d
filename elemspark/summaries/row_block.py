"""Rows that outlive the scan, in a form whose size is known and that needs no dictionary to merge."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elemspark.table.batch import Batch, Labels
from elemspark.util.arrays import Bools, Floats, Ints

MISSING = 0  # the tag of a missing cell
UNSUMMED = "\x00"  # begins the name of a number that has no sums. Those come last
TAG_PRIME = 2**32 - 5  # a whole number's tag is 1 + its remainder, as keys often differ only in high bits

# Float32 will do where it leaves four digits of each column's spread, as judged on these first rows.
_JUDGED_ROWS, _LEAST_SPREAD = 64, 1e-3
_LOW_BITS = 2**13 - 1  # which tell a few tags apart, unless two happen to share them


@dataclass(frozen=True, eq=False)
class RowBlock:
    """m rows, one column a line.

    places    (m,)          each row's place in the table's order
    numbers   (numeric, m)  NaN where missing
    tags      (tagged, m)   the `tag` of each level of the categorical columns, and of each identifier
    weights   (m,)          or None, where the rows have none
    """

    numeric: tuple[str, ...]
    tagged: tuple[str, ...]
    places: Ints
    numbers: Floats
    tags: Ints
    weights: Floats | None = None

    @classmethod
    def from_batch(cls, batch: Batch, rows: Ints, may_narrow: bool = False) -> RowBlock:
        """These `rows` of a batch, which rise. With `may_narrow`, in float32 unless a column would lose."""
        run = len(rows) and rows[-1] - rows[0] == len(rows) - 1
        some = slice(int(rows[0]), int(rows[-1]) + 1) if run else rows
        picked = replace(batch, parts=[]).take(some)
        tags = [*map(level_tags, picked.labels), *map(_number_tags, picked.identifiers.values())]
        names = (*batch.numeric, *(UNSUMMED + name for name in batch.unsummed))
        numbers = Batch(batch.n_rows, names, [*batch.parts, *batch.unsummed.values()])
        narrow = _in_float32(numbers, some, len(rows)) if may_narrow else None
        assert picked.places is not None
        return cls(
            names,
            (*batch.categorical, *batch.identifiers),
            picked.places.copy(),
            numbers.take(some).dense().T if narrow is None else narrow,
            np.array(tags, np.uint32).reshape(len(tags), len(rows)),
            None if picked.weights is None else picked.weights.copy(),
        )

    @classmethod
    def joined(cls, parts: Sequence[RowBlock]) -> RowBlock:
        """Parts with the same columns, one after another."""
        if len(parts) == 1:
            return parts[0]
        weights = [part.weights for part in parts if part.weights is not None]
        return replace(
            parts[0],
            places=np.concatenate([part.places for part in parts]),
            numbers=np.concatenate([part.numbers for part in parts], axis=1),
            tags=np.concatenate([part.tags for part in parts], axis=1),
            weights=np.concatenate(weights) if weights else None,
        )

    @classmethod
    def side_by_side(cls, parts: Sequence[RowBlock]) -> RowBlock:
        """Parts with the same rows: the inverse of `band`."""
        return cls(
            tuple(name for part in parts for name in part.numeric),
            tuple(name for part in parts for name in part.tagged),
            parts[0].places,
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.tags for part in parts]),
            parts[0].weights,
        )

    def band(self, at: int, n_bands: int) -> RowBlock:
        """One of `n_bands` equal shares of the columns."""
        numeric, tagged = (
            slice(len(names) * at // n_bands, len(names) * (at + 1) // n_bands)
            for names in (self.numeric, self.tagged)
        )
        cells = self.numbers[numeric], self.tags[tagged]
        return RowBlock(self.numeric[numeric], self.tagged[tagged], self.places, *cells, self.weights)

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def numeric_position(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.numeric)}

    @cached_property
    def unsummed(self) -> tuple[str, ...]:
        return tuple(name for name in self.numeric if name.startswith(UNSUMMED))

    def without_unsummed(self) -> RowBlock:
        n_summed = len(self.numeric) - len(self.unsummed)
        return replace(self, numeric=self.numeric[:n_summed], numbers=self.numbers[:n_summed])

    def take(self, rows: Ints | Bools | slice) -> RowBlock:
        if isinstance(rows, slice):
            numbers, tags = self.numbers[:, rows], self.tags[:, rows]
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            numbers, tags = self.numbers.take(rows, 1), self.tags.take(rows, 1)
        return replace(
            self,
            places=self.places[rows],
            numbers=numbers,
            tags=tags,
            weights=None if self.weights is None else self.weights[rows],
        )

    def in_order(self) -> RowBlock:
        return (
            self if (np.diff(self.places) >= 0).all() else self.take(np.argsort(self.places, kind="stable"))
        )

    def with_columns(self, numeric: Sequence[str], tagged: Sequence[str], absent: float = np.nan) -> RowBlock:
        """Just these columns. One that it lacks is missing, or if it is numeric holds `absent`."""
        if (self.numeric, self.tagged) == (tuple(numeric), tuple(tagged)):
            return self
        numbers = np.full((len(numeric), len(self)), absent, self.numbers.dtype)
        tags = np.full((len(tagged), len(self)), MISSING, np.uint32)
        for new, names, old, old_names in (
            (numbers, numeric, self.numbers, self.numeric),
            (tags, tagged, self.tags, self.tagged),
        ):
            where = {name: i for i, name in enumerate(old_names)}
            present = [i for i, name in enumerate(names) if name in where]
            new[present] = old[[where[names[i]] for i in present]]
        return RowBlock(tuple(numeric), tuple(tagged), self.places, numbers, tags, self.weights)


def _in_float32(batch: Batch, rows: Ints | slice, n_rows: int) -> Floats | None:
    """(numeric, rows) A strip at a time, so that the cells are never whole in float64."""
    narrow = np.empty((len(batch.numeric), n_rows), np.float32)
    for span, strip in batch.strips(n_rows):
        exact = strip.take(rows).dense().T
        try:
            with np.errstate(over="raise", under="raise"):
                narrow[span] = exact
        except FloatingPointError:
            return None
        low, high = (extreme.reduce(exact[:, :_JUDGED_ROWS], axis=1) for extreme in (np.fmin, np.fmax))
        doubtful = ~(high - low > _LEAST_SPREAD * np.abs(high))
        if not np.array_equal(narrow[span][doubtful], exact[doubtful], equal_nan=True):
            return None
    return narrow


def tag(level: str) -> int:
    """A level as 32 bits. Saved samples hold these, so the function is part of the format."""
    return zlib.crc32(level.encode()) or 1


def positions_of(tags: Ints, known: Ints) -> Ints:
    """Where each tag stands among the `known` ones; -1 for any other."""
    if tags.size > _LOW_BITS and len(np.unique(known & _LOW_BITS)) == len(known):
        table = np.zeros(_LOW_BITS + 1, np.intp)
        table[known & _LOW_BITS] = np.arange(len(known))
        nearest = table.take(tags & _LOW_BITS)
    else:
        order = np.argsort(known)
        nearest = order[np.minimum(np.searchsorted(known[order], tags), len(known) - 1)]
    return np.where(known.take(nearest) == tags, nearest, -1)


def level_tags(labels: Labels) -> Ints:
    tags = np.full(len(labels.levels) + 1, MISSING, np.uint32)
    used = np.flatnonzero(np.bincount(labels.codes)[: len(labels.levels)])
    levels = list(labels.levels) if 8 * len(used) > len(tags) else labels.levels  # which may lie in Arrow
    tags[used] = [tag(levels[code]) for code in used.tolist()]
    return np.asarray(tags[labels.codes])


def _number_tags(values: Ints) -> Ints:
    return np.asarray(values % TAG_PRIME + 1)
