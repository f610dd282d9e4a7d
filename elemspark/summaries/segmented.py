"""The sums of each segment of a table. They are one state, so that one sample is kept beside them all."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from elemspark.plan.terms import MISSING_LEVEL
from elemspark.summaries.aggregation import Label, Statistic
from elemspark.summaries.margins import EVERY_ROW, Margins
from elemspark.summaries.row_block import tag
from elemspark.summaries.sums import Summing, Sums
from elemspark.table.batch import Batch
from elemspark.util.errors import InputError

MAX_SEGMENTS = 1000
UNDIVIDED = ""  # the level of the only part of a table that has no segments
_LOTS = 16  # of segments, each of which Spark merges apart


@dataclass(frozen=True, eq=False)
class Segments:
    """The `parts` of a table, by their level of the `column`. A row with none is in MISSING_LEVEL.

    Without --by there is no column, and one part.
    """

    column: str | None
    parts: Mapping[str, Sums]

    @cached_property
    def margins(self) -> Margins:
        """Of all the rows, without the column."""
        return reduce(Margins.merge, (part.margins for part in self.parts.values()))

    @property
    def own_margins(self) -> Margins:
        """Of the column alone."""
        assert self.column is not None
        every = [self.margins, *(part.margins for part in self.parts.values())]
        tallies = [one.tally[:, 0] for one in every if one.tally is not None]
        return replace(
            self.margins.select(()),
            categorical=(self.column,),
            indicators=(EVERY_ROW, *((self.column, level) for level in self.parts)),
            counts=np.array([one.counts[0] for one in every]),
            tally=np.transpose(tallies) if tallies else None,
        )

    def total(self) -> Sums:
        return reduce(Sums.merge, self.parts.values())

    def changed(self, change: Callable[[Sums], Sums]) -> Segments:
        return Segments(self.column, {level: change(part) for level, part in self.parts.items()})

    def merge(self, other: Segments, merge: Callable[[Sums, Sums], Sums] = Sums.merge) -> Segments:
        parts = {**self.parts, **other.parts}
        require_few(self.column, len(parts))
        parts |= {
            level: merge(part, parts[level]) for level, part in self.parts.items() if level in other.parts
        }
        return Segments(self.column, dict(sorted(parts.items())))


def require_few(column: str | None, n_segments: int) -> None:
    if n_segments > MAX_SEGMENTS:
        raise InputError(
            f"--by names {column!r}, which has more than {MAX_SEGMENTS:,} values, the limit. Group them "
            "first; or, to give each only its own mean, name the column in --entity."
        )


@dataclass(frozen=True)
class Segmented(Statistic[Segments, Segments]):
    """The statistic `of` each level of a `column`. It is an InputError for them to exceed `budget` bytes."""

    of: Summing
    column: str | None = None
    budget: float = math.inf

    def add(self, state: Segments | None, batch: Batch) -> Segments:
        parts = dict(state.parts) if state else {}
        if self.column is None:
            return Segments(None, {UNDIVIDED: self.of.add(parts.get(UNDIVIDED), batch)})
        for level, rows in self._cut(batch, set(parts)):
            parts[level] = part = self.of.add(parts.get(level), rows)
            self._require_room(len(parts) * part.n_bytes)
        return Segments(self.column, parts)

    def merge(self, first: Segments, second: Segments) -> Segments:
        both = first.merge(second, self.of.merge)
        self._require_room(sum(part.n_bytes for part in both.parts.values()))
        return both

    def finish(self, state: Segments) -> Segments:
        return state

    def split(self, state: Segments) -> Iterable[tuple[Label, Segments]]:
        lots: dict[Label, dict[str, Sums]] = defaultdict(dict)
        for level, part in state.parts.items():
            for label, tile in self.of.split(part):
                lots[(tag(level) % _LOTS, *label)][level] = tile
        return ((label, Segments(self.column, tiles)) for label, tiles in lots.items())

    def join(self, parts: Mapping[Label, Segments]) -> Segments:
        tiles: dict[str, dict[Label, Sums]] = defaultdict(dict)
        for label, lot in parts.items():
            for level, tile in lot.parts.items():
                tiles[level][label[1:]] = tile
        require_few(self.column, len(tiles))
        return Segments(self.column, {level: self.of.join(tiles[level]) for level in sorted(tiles)})

    def n_parts(self, n_variables: int) -> int:
        return (1 if self.column is None else _LOTS) * self.of.n_parts(n_variables)

    def _require_room(self, n_bytes: float) -> None:
        if self.column is not None and n_bytes > self.budget:
            raise InputError(
                f"The sums of each value of {self.column!r} need more than the {self.budget / 2**30:.2g} "
                "GiB set aside for them. Group its values, --exclude columns, or raise --memory."
            )

    def _cut(self, batch: Batch, known: set[str]) -> Iterator[tuple[str, Batch]]:
        """Each level's rows, without the column. They are gathered once, and then only sliced."""
        at = batch.categorical.index(self.column)
        codes, levels = batch.labels[at].codes, [*batch.labels[at].levels, MISSING_LEVEL]
        sizes = np.bincount(codes)
        present = np.flatnonzero(sizes)
        require_few(self.column, len(known.union(levels[code] for code in present.tolist())))
        rest = replace(
            batch,
            categorical=batch.categorical[:at] + batch.categorical[at + 1 :],
            labels=[*batch.labels[:at], *batch.labels[at + 1 :]],
            places=None,
            identifiers={},
            unsummed={},
        )
        if len(present) > 1:
            rest = rest.in_order_of(np.argsort(np.cumsum(sizes > 0).astype(np.int16)[codes], kind="stable"))
        for code, end in zip(present.tolist(), np.cumsum(sizes[present]).tolist(), strict=True):
            yield levels[code], rest.take(slice(end - int(sizes[code]), end))
