"""Score an update's new rows against the run from before them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from elemspark.engines.base import Engine
from elemspark.jobs.judging import inspected, judgeable
from elemspark.model.model import Model
from elemspark.monitoring.episodes import Tally
from elemspark.options.settings import Settings
from elemspark.summaries.row_block import RowBlock
from elemspark.summaries.summary import Summary
from elemspark.util.errors import InputError, NeedsSpark, NoRows
from elemspark.util.notices import Notice


def with_alarms(
    engine: Engine, model: Model, earlier: Model, arrivals: Sequence[Any], settings: Settings
) -> tuple[Model, Tally | None]:
    """`arrivals` are tables of the new files. Rows that cannot be scored still go into the new run."""
    tallies = []
    try:
        for files in arrivals:
            with suppress(NoRows):
                tallies.append(inspected(engine, judgeable(engine, earlier, files, (), settings)).tally)
    except NeedsSpark:
        raise
    except InputError as error:
        return model.updated(
            notices=[Notice("not_scored", values={"cause": str(error).split(". ")[0]})]
        ), None
    if not tallies:
        return model, None
    tally = tallies[0].merge(tallies[1:])
    return model.updated(
        {"episodes": tally.to_table()}, n_scored=tally.n_rows, n_alarms=tally.n_alarms
    ), tally


def with_sample(total: Summary, scanned: Sequence[Summary]) -> Summary:
    """For calibrating: give the total the samples of this update's scan, if that saw most of its rows."""
    samples = [summary.sample for summary in scanned if summary.sample]
    if not samples or 2 * sum(summary.margins.n_rows for summary in scanned) < total.margins.n_rows:
        return replace(total, sample=None)
    columns = samples[-1].rows.numeric, samples[-1].rows.tagged
    rows = RowBlock.joined([sample.rows.with_columns(*columns) for sample in samples])
    return replace(total, sample=replace(samples[-1], rows=rows))
