"""The chosen slices' sums and samples, as one table's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from elemspark.lake import stored_sample, stored_sums
from elemspark.lake.slices import Slice
from elemspark.lake.window import Chosen
from elemspark.summaries.margins import Margins
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.sample import Sample, sample_size
from elemspark.summaries.segmented import Segments
from elemspark.summaries.spelling import spelled_like


@dataclass(frozen=True)
class Merged:
    statistics: Statistics
    chosen: Chosen
    segments: Segments | None = None

    def parts(self) -> Iterator[Statistics]:
        """Each slice again, spelled like their sum."""
        for one in self.chosen.slices:
            yield comparable(
                self.statistics, _unmixed(self.chosen, one.statistics()), bool(self.chosen.plan.long)
            )[1]


def merged(chosen: Chosen) -> Merged:
    total, segments, unmixed = None, None, partial(_unmixed, chosen)
    for one in chosen.slices:  # one at a time, so memory does not grow with the window
        table, by = one.read("tiles"), chosen.plan.segment
        own = stored_sums.segments_from(table, by).changed(unmixed) if by else None
        part = own.total() if own else unmixed(stored_sums.from_table(table))
        total = Statistics.merge(*comparable(total, part, bool(chosen.plan.long))) if total else part
        if own:
            own = own.changed(partial(spelled_like, known=total.margins))
            segments = segments.merge(own) if segments else own
    assert total is not None
    return Merged(total, chosen, segments)


def joined_sample(
    slices: Sequence[Slice], margins: Margins, asked: int, long: bool, sizes: Sequence[int] = ()
) -> Sample | None:
    """An equal share of every slice's rows, if they all kept some. `margins` are those of their sums.

    `sizes` has the rows that each sample was drawn from, where those are not the record's.
    """
    if not all(one.record["sample_rows"] for one in slices):
        return None
    size = sample_size(asked, len(margins.numeric), len(margins.categorical))
    sized = list(zip(slices, sizes or [one.record["n_rows"] for one in slices], strict=True))
    share = min(size / margins.n_rows, *(one.record["sample_rows"] / n_rows for one, n_rows in sized))
    samples = (one.sample(n_rows) for one, n_rows in sized)
    return stored_sample.joined(samples, margins, share, long)


def comparable(first: Statistics, second: Statistics, long: bool) -> tuple[Statistics, Statistics]:
    """Two scans of one table, with their columns matched up.

    In the long form names are data, and stay as they are; a variable that one scan never saw is zero there.
    """
    if long:
        return first.with_zero_columns(second.margins.numeric), second.with_zero_columns(
            first.margins.numeric
        )
    return first, spelled_like(second, first.margins)


def _unmixed(chosen: Chosen, part: Statistics) -> Statistics:
    return part.select(chosen.mergeable(part.margins)) if chosen.mixed else part
