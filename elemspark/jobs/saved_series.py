"""Slices that were made under --time or --entity, as one series."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from elemspark.lake.merging import joined_sample
from elemspark.lake.window import Chosen
from elemspark.summaries.margins import Margins
from elemspark.summaries.sample import Sample
from elemspark.summaries.spelling import margins_like
from elemspark.summaries.temporal import lagged
from elemspark.summaries.temporal.lagged import Lagged, Series


def saved_series(chosen: Chosen, sample_rows: int) -> Series:
    """The sums are read again whenever they are needed, so memory does not grow with the window."""
    slices, plan = chosen.slices, chosen.plan

    def parts() -> Iterator[Lagged]:
        return (Lagged(lagged.from_table(one.read("series")), one.statistics()) for one in slices)

    each = (lagged.from_table(one.read("series")).margins for one in slices)
    each = (own.select(chosen.mergeable(own)) for own in each)
    margins = reduce(
        lambda total, one: total.merge(one if bool(chosen.plan.long) else margins_like(one, total)), each
    )
    sample: Sample | None = None
    if sample_rows and all(one.record["sample_rows"] for one in slices):
        stacked = [part.statistics.margins for part in parts()]
        sample = joined_sample(
            slices, reduce(Margins.merge, stacked), sample_rows, False, [m.n_rows for m in stacked]
        )
    n_parts = len(slices) if sample_rows else 1  # --sample 0 asks for no confirming
    return Series(margins, parts, n_parts, plan.step, plan.lags, plan.is_centred, sample)
