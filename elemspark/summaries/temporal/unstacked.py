"""A sample of stacked rows as the plain rows that it came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from elemspark.summaries.row_block import MISSING, UNSUMMED, RowBlock, tag
from elemspark.summaries.sample import Sample
from elemspark.summaries.temporal.stacked import Cell, cells_in, stacked_name
from elemspark.util.arrays import Floats, Ints


def unaltered_line(rows: RowBlock, cell: Cell, lag: int) -> Floats:
    """(rows,) A cell so many steps back, before any mean or baseline was taken off it."""
    name = stacked_name(cell, lag)
    return np.asarray(rows.numbers[rows.numeric_position[UNSUMMED + name if rows.unsummed else name]])


def unstacked(sample: Sample, numeric: Sequence[str], categorical: Sequence[str]) -> Sample:
    """Make a sample of the present steps. A step that averages a category has its commonest level."""
    cells = cells_in(sample.rows.numeric)
    levels = defaultdict[str, list[str | None]](list)
    for name, level in cells:
        levels[name].append(level)

    def tags_of(rows: RowBlock, name: str) -> Ints:
        shares = np.array([unaltered_line(rows, (name, level), 0) for level in levels[name]])
        tags = np.array([tag(level or "") for level in levels[name]])
        return np.where(np.isnan(shares[0]), MISSING, tags[shares.argmax(axis=0)])

    def present(rows: RowBlock) -> RowBlock:
        numbers = np.reshape(
            [unaltered_line(rows, (name, None), 0) for name in numeric], (len(numeric), len(rows))
        )
        tags = np.array([tags_of(rows, name) for name in categorical], np.uint32).reshape(
            len(categorical), len(rows)
        )
        return RowBlock(tuple(numeric), tuple(categorical), rows.places, numbers, tags, rows.weights)

    plain = sample.changed(present)
    if not sample.rows.unsummed:
        return replace(plain, extremes=sample.extremes[:, [cells[name, None][0] for name in numeric]])
    ends = [pick.reduce(plain.outliers.numbers, axis=1, initial=np.nan) for pick in (np.fmin, np.fmax)]
    return replace(plain, extremes=np.array(ends))
