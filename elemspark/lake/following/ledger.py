"""Which of a table's rows are summed in which slice.

Rows lie on one axis: the time of a series, the date that a window counts by, or else the moment at which
their file was first seen. A lot is some files, and says where on the axis their rows lie. A part is a stretch
of the axis, and has the sums of all rows there. Any change to a lot drops the parts that it touches, and
whatever no part covers is scanned. So each row counts once, whatever happened before.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from elemspark.plan.plan import Plan
from elemspark.plan.step import DAY
from elemspark.summaries.periods import fewer_spans
from elemspark.summaries.temporal.frequency import REACH
from elemspark.table.time_index import TimeIndex
from elemspark.util.arrays import Bools, Floats

ALL_TIME = (-np.inf, np.inf)
SPANS_A_LOT = 32


@dataclass(frozen=True, eq=False)
class Lot:
    """`spans` (spans, 3) has the first time, the last time and about how many rows, in rising order."""

    files: frozenset[int]
    spans: Floats


@dataclass(frozen=True)
class Part:
    """The rows from `start` up to `stop`. Where it has none, `slice_id` is empty."""

    start: float
    stop: float
    slice_id: str


@dataclass(frozen=True, eq=False)
class Ledger:
    """An empty one has only its `reading`, which is a digest of the settings that shape a scan.

    clock          reads the axis from a column; None where it is the files' arrival
    window         the stretch of the axis that counts
    totals         slices that hold several parts merged, by a digest of those parts' ids
    version        of the table's log, and `columns` what identified its columns then
    plan           of the last scan. `planned_rows` were there when a plan was last made from all rows
    categories     the columns that were then taken for categories, and `identifiers` those that were not
    run_id         the run that has these rows, under the settings `fitting`. Its sums have the `signature`
    """

    reading: str
    lots: Sequence[Lot] = ()
    parts: Sequence[Part] = ()
    clock: TimeIndex | None = None
    window: tuple[float, float] = ALL_TIME
    totals: Mapping[str, str] = field(default_factory=dict)
    version: int | None = None
    columns: frozenset[str] = frozenset()
    plan: Plan | None = None
    planned_rows: int = 0
    categories: frozenset[str] = frozenset()
    identifiers: frozenset[str] = frozenset()
    run_id: str = ""
    fitting: str = ""
    signature: Sequence[float] = ()

    @property
    def files(self) -> frozenset[int]:
        return frozenset[int]().union(*(lot.files for lot in self.lots))

    @property
    def slice_ids(self) -> set[str]:
        return {part.slice_id for part in self.parts if part.slice_id} | set(self.totals.values())

    @property
    def reach(self) -> float:
        """How far along the axis a row is the past of others."""
        if not (self.clock and self.plan and self.plan.step and self.plan.time == self.clock.time):
            return 0
        step, lags = self.plan.step, self.plan.lags
        return lags * (REACH * step.length + DAY * len(step.closed))

    @property
    def spans(self) -> Floats:
        return np.vstack([np.zeros((0, 3)), *(lot.spans for lot in self.lots)])

    @property
    def n_rows(self) -> float:
        """About how many lie in the window."""
        return float((spans := self.spans)[_overlap(spans, np.array([self.window])), 2].sum())

    def has_rows_in(self, start: float, stop: float) -> bool:
        return start < stop and bool(_overlap(self.spans, np.array([[start, stop]])).any())

    def has_rows_beside(self, files: Collection[int], stretches: Floats) -> bool:
        """Whether these files may have rows that lie in none of the stretches (n, 2)."""
        spans = np.vstack([lot.spans for lot in self.lots if not lot.files.isdisjoint(files)])
        return bool(
            spans[:, 0].min() < stretches[0, 0]
            or spans[:, 1].max() >= stretches[-1, 1]
            or (stretches[1:, 0] > stretches[:-1, 1]).any()
        )

    def with_lots(self, lots: Sequence[Lot]) -> Ledger:
        return replace(self, lots=[*self.lots, *lots])._without_parts_at(lots)

    def with_files(self, live: Collection[int]) -> Ledger:
        """Forget the files that are no longer `live`."""
        changed = [lot for lot in self.lots if not all(key in live for key in lot.files)]
        lots = (
            replace(lot, files=frozenset(filter(live.__contains__, lot.files))) if lot in changed else lot
            for lot in self.lots
        )
        return replace(self, lots=[lot for lot in lots if lot.files])._without_parts_at(changed)

    def with_slices(self, stored: Collection[str]) -> Ledger:
        """Forget the slices that are no longer `stored`."""
        parts = [part for part in self.parts if not part.slice_id or part.slice_id in stored]
        return replace(
            self, parts=parts, totals={name: key for name, key in self.totals.items() if key in stored}
        )

    def within(self, window: tuple[float, float]) -> Ledger:
        parts = [part for part in self.parts if window[0] <= part.start and part.stop <= window[1]]
        return replace(self, parts=parts, window=window)

    def compacted(self, removed: Collection[int], added: Collection[int]) -> Ledger:
        """The rows of the files `removed` now lie in the files `added`. Their lots become one."""
        if not (joined := [lot for lot in self.lots if not lot.files.isdisjoint(removed)]):
            return self
        files = frozenset[int]().union(*(lot.files for lot in joined)).difference(removed).union(added)
        spans = np.vstack([lot.spans for lot in joined])
        spans = fewer_spans(spans, SPANS_A_LOT if self.clock else len(spans))
        return replace(self, lots=[*(lot for lot in self.lots if lot not in joined), Lot(files, spans)])

    def ready_to_scan(self) -> Ledger:
        """Compacted rows cannot be told apart by arrival. If some are due, all are, as the latest."""
        for lot in () if self.clock else self.lots:
            if len(lot.spans) > 1 and _overlap(lot.spans, self.gaps()).any():
                whole = replace(lot, spans=np.array([[*lot.spans[-1, :2], lot.spans[:, 2].sum()]]))
                lots = [whole if other is lot else other for other in self.lots]
                return replace(self, lots=lots)._without_parts_at([lot]).ready_to_scan()
        return self

    def gaps(self) -> Floats:
        """(gaps, 2) The stretches of the window that may have rows, and have no part."""
        edges = np.array(
            [self.window[0], *(end for part in self.parts for end in (part.start, part.stop)), self.window[1]]
        )
        gaps, spans = edges.reshape(-1, 2), self.spans
        spans = spans[_overlap(spans, gaps := gaps[gaps[:, 0] < gaps[:, 1]])]
        tight = [
            (max(start, own[:, 0].min()), min(stop, np.nextafter(own[:, 1].max(), np.inf)))
            for start, stop in gaps[_overlap_of_each(gaps, spans)]
            for own in [spans[_overlap(spans, np.array([[start, stop]]))]]
        ]
        return np.array(tight).reshape(-1, 2)

    def cuts(self, part_rows: float) -> Floats:
        """(parts, 2) Cut the gaps into stretches of about so many rows."""
        return np.array([cut for gap in self.gaps() for cut in _cut(gap, self.spans, part_rows)]).reshape(
            -1, 2
        )

    def files_in(self, stretches: Floats) -> frozenset[int]:
        """Of the lots that may have rows in these stretches (n, 2)."""
        owners = np.repeat(np.arange(len(self.lots)), [len(lot.spans) for lot in self.lots])
        needed = np.unique(owners[_overlap(self.spans, stretches)]).tolist()
        return frozenset[int]().union(*(self.lots[i].files for i in needed))

    def with_parts(self, parts: Sequence[Part]) -> Ledger:
        return replace(self, parts=sorted([*self.parts, *parts], key=lambda part: part.start))

    def _without_parts_at(self, lots: Sequence[Lot]) -> Ledger:
        spans = np.vstack([np.zeros((0, 3)), *(lot.spans for lot in lots)]) + np.array([0, self.reach, 0])
        is_touched = _overlap_of_each(
            np.array([(part.start, part.stop) for part in self.parts]).reshape(-1, 2), spans
        )
        return replace(
            self, parts=[part for part, gone in zip(self.parts, is_touched, strict=True) if not gone]
        )


def _overlap(spans: Floats, stretches: Floats) -> Bools:
    """(spans,) Whether each meets any of the stretches, whose starts and stops both rise."""
    following = np.searchsorted(stretches[:, 1], spans[:, 0], "right")
    return np.asarray(np.append(stretches[:, 0], np.inf)[following] <= spans[:, 1])


def _overlap_of_each(stretches: Floats, spans: Floats) -> Bools:
    """(stretches,) Whether each meets any of the spans."""
    order = np.argsort(spans[:, 0])
    furthest = np.append(np.nan, np.maximum.accumulate(spans[order, 1]))
    return np.asarray(furthest[np.searchsorted(spans[order, 0], stretches[:, 1])] >= stretches[:, 0])


def _cut(gap: Floats, spans: Floats, part_rows: float) -> Iterator[tuple[float, float]]:
    """A span's rows are taken to lie evenly in it."""
    first, last, counts = spans[_overlap(spans, gap[None])].T
    places = np.unique(np.clip(np.concatenate([first, np.linspace(first, last, 4).ravel()]), *gap))
    places = np.append(places[places < gap[1]], gap[1])
    shares = np.clip((places[:, None] - first) / np.maximum(last - first, 1e-100), 0, 1)
    before = (shares - shares[0]) @ counts
    n_parts = max(round(before[-1] / part_rows), 1)
    inner = places[np.searchsorted(before, before[-1] * (np.arange(1, n_parts) - 1e-6) / n_parts)]
    return pairwise(np.unique([*gap, *inner]).tolist())
