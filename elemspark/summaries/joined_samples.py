"""Several slices' samples as one, in the columns of their sums."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from elemspark.summaries.margins import Margins
from elemspark.summaries.outliers import most_outliers, outlier_deviations
from elemspark.summaries.row_block import RowBlock
from elemspark.summaries.sample import Sample
from elemspark.util.names import first_spellings


def joined_samples(samples: Iterable[Sample], margins: Margins, share: float, absent_is_zero: bool) -> Sample:
    """One after another, each thinned to this `share` of its table, in the columns of their sums' `margins`.

    The samples are read one at a time, so memory does not grow with their number.
    """
    parts, lots, outliers, offset, due = list[RowBlock](), list[Any](), list[RowBlock](), 0, 0.0
    for sample in samples:
        columns = (
            margins.numeric + sample.rows.unsummed,
            parts[0].tagged if parts else _tagged(sample.rows, margins),
        )
        due += share * sample.n_rows
        chosen = np.sort(np.argsort(sample.lots, kind="stable")[: round(due)])
        due -= len(chosen)
        places = np.union1d(sample.rows.places, sample.outliers.places)
        rows, outlying = (
            _in_columns(
                replace(rows_kept, places=offset + np.searchsorted(places, rows_kept.places)),
                *columns,
                absent_is_zero,
            )
            for rows_kept in (sample.rows.take(chosen), sample.outliers)
        )
        # A slice that was kept whole lists no wild rows, and thinning must not lose them.
        if len(chosen) < len(sample.rows) == sample.n_rows:
            outlying = _in_columns(
                replace(sample.rows, places=offset + np.arange(sample.n_rows)), *columns, absent_is_zero
            )
        parts.append(rows)
        lots.append(sample.lots[chosen] + len(lots))
        outliers, offset = [_outlying(RowBlock.joined([*outliers, outlying]), margins)], offset + len(places)
    extremes = np.full((2, len(margins.numeric)), np.nan)
    return Sample(margins.n_rows, RowBlock.joined(parts), np.concatenate(lots), outliers[0], extremes)


def in_columns_of(sample: Sample, margins: Margins, absent_is_zero: bool) -> Sample:
    numeric, tagged = margins.numeric + sample.rows.unsummed, _tagged(sample.rows, margins)
    return sample.changed(lambda rows: _in_columns(rows, numeric, tagged, absent_is_zero))


def _tagged(rows: RowBlock, margins: Margins) -> tuple[str, ...]:
    """The categorical columns, and then the identifiers that these rows have."""
    known = {name.lower() for name in margins.numeric + margins.categorical}
    return (*margins.categorical, *(name for name in rows.tagged if name.lower() not in known))


def _in_columns(
    rows: RowBlock, numeric: tuple[str, ...], tagged: tuple[str, ...], absent_is_zero: bool
) -> RowBlock:
    spelled = {} if absent_is_zero else first_spellings([numeric + tagged, rows.numeric + rows.tagged])
    own_numeric, own_tagged = (
        tuple(spelled.get(name, name) for name in names) for names in (rows.numeric, rows.tagged)
    )
    return replace(rows, numeric=own_numeric, tagged=own_tagged).with_columns(
        numeric, tagged, 0 if absent_is_zero else np.nan
    )


def _outlying(rows: RowBlock, margins: Margins) -> RowBlock:
    deviation = np.sqrt(np.where(margins.variance > 0, margins.variance, np.inf))
    sizes = (
        np.abs(rows.without_unsummed().numbers - (margins.centre + margins.offset)[:, None])
        / deviation[:, None]
    )
    largest = np.fmax.reduce(sizes, axis=0, initial=0)
    order = np.argsort(-largest, kind="stable")[: most_outliers(len(margins.numeric))]
    return rows.take(np.sort(order[largest[order] > outlier_deviations(margins.n_rows)]))
