"""The chosen slices as one table's summary."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from elemspark.lake.slices import Slice
from elemspark.lake.window import Chosen
from elemspark.summaries.joined_samples import joined_samples
from elemspark.summaries.sample import Sample, sample_size
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Sums
from elemspark.summaries.terms import without_terms


def merged(chosen: Chosen, sample_rows: int, least_slices: int) -> Summary:
    """Merge them one at a time, so that memory does not grow with the window.

    Where `sample_rows` are asked for and none were kept, `least_slices` or more can stand in for them.
    """
    sizes = []

    def summaries() -> Iterator[Summary]:
        for stored in chosen.slices:
            summary = _without_mixed(stored.summary(), chosen.mixed)
            sizes.append(summary.segments.margins.n_rows)
            yield summary

    whole = reduce(Summary.merge, summaries()).with_notices(chosen.notices)
    if not sample_rows:
        return whole
    if all(stored.record["sample_rows"] for stored in chosen.slices):
        return replace(whole, sample=_joined_sample(chosen.slices, sizes, whole, sample_rows))
    if len(chosen.slices) < least_slices or whole.plan.segment:
        return whole

    def slices() -> Iterator[Sums]:
        return (_without_mixed(stored.summary(), chosen.mixed).like(whole).sums for stored in chosen.slices)

    return replace(whole, slices=slices)


def _joined_sample(slices: Sequence[Slice], sizes: Sequence[int], whole: Summary, asked: int) -> Sample:
    """Take an equal share of each slice's rows. `sizes` has the rows that each sample was drawn from."""
    margins = without_terms(whole.segments.margins)
    size = sample_size(asked, len(margins.numeric), len(margins.categorical))
    kept = (stored.record["sample_rows"] / n_rows for stored, n_rows in zip(slices, sizes, strict=True))
    share, absent_is_zero = (
        min(size / margins.n_rows, *kept),
        bool(whole.plan.long) and not whole.plan.is_series,
    )
    return joined_samples(map(Slice.sample, slices, sizes), margins, share, absent_is_zero)


def _without_mixed(summary: Summary, mixed: Collection[str]) -> Summary:
    """Leave out the columns that other slices have as numbers, where this one has them as categories."""
    margins, folded = summary.margins, {name.lower() for name in mixed}
    return summary.select(
        {*margins.numeric, *(name for name in margins.categorical if name.lower() not in folded)}
    )
