"""Slices that were made under --time or --entity, as one series."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from elemspark.lake.slices import Chosen, joined_sample
from elemspark.series import lagged
from elemspark.series.lagged import Lagged, Series
from elemspark.statistics import stored
from elemspark.statistics.margins import Margins
from elemspark.statistics.sample import Sample
from elemspark.statistics.spelling import margins_like
from elemspark.table.step import Step


def saved_series(chosen: Chosen, sample_rows: int) -> Series:
    """The sums are read again whenever they are needed, so memory does not grow with the window."""
    sources, scan = chosen.sources, chosen.shaped_by

    def parts() -> Iterator[Lagged]:
        for folder, record in sources:
            series, tiles = (folder.read(name, record) for name in ("series", "tiles"))
            yield Lagged(lagged.from_table(series), stored.from_table(tiles))

    each = (lagged.from_table(folder.read("series", record)).margins for folder, record in sources)
    margins = reduce(
        lambda total, one: total.merge(one if chosen.is_long else margins_like(one, total)), each
    )
    sample: Sample | None = None
    if sample_rows and all(record["sample_rows"] for _, record in sources):
        stacked = [part.statistics.margins for part in parts()]
        sample = joined_sample(
            sources, reduce(Margins.merge, stacked), sample_rows, False, [m.n_rows for m in stacked]
        )
    steps = [Step.parse(record["step"]) for _, record in sources if record["step"]]
    step = max(steps, key=lambda one: len(one.closed), default=None)
    n_parts = len(sources) if sample_rows else 1  # --sample 0 asks for no confirming
    return Series(margins, parts, n_parts, step, scan["lags"] or 0, bool(scan["entity"]), sample)
