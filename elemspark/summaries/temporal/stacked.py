"""The columns of stacked rows: each cell of a step, at each lag."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from elemspark.summaries.row_block import TAG_PRIME, UNSUMMED, RowBlock
from elemspark.summaries.sums import Sums
from elemspark.summaries.temporal.calendar import Calendar, SeasonalBasis
from elemspark.util.arrays import Floats, Ints, gather

Cell = tuple[str, str | None]  # a numeric column with None, or a column and a level; None for all its others

TICK, ENTITY = "\x00tick", "\x00entity"  # the identifiers that a sample of stacked rows has


def stacked_name(cell: Cell, lag: int) -> str:
    return json.dumps([*cell, lag])


def parts_of_name(name: str) -> tuple[str, str | None, int]:
    """The inverse of `stacked_name`: the column, the level and the lag."""
    column, level, lag = json.loads(name)
    return column, level, lag


def stacked_names(cells: Sequence[Cell], lags: int) -> tuple[str, ...]:
    return tuple(stacked_name(cell, lag) for lag in range(lags + 1) for cell in cells)


def cells_in(names: Sequence[str]) -> dict[Cell, list[int]]:
    """From `stacked_names` in any order: each cell, and where it is at each lag."""
    places = {parts_of_name(name): i for i, name in enumerate(names) if not name.startswith(UNSUMMED)}
    lags = range(max(lag for _, _, lag in places) + 1)
    return {(name, level): [places[name, level, k] for k in lags] for name, level, lag in places if lag == 0}


def owners_of(cells: Sequence[Cell]) -> Ints:
    """(cells,) Number the columns that the cells belong to. `lost` and `Calendar.seen` are in this order."""
    begins = [i == 0 or cells[i - 1][0] != name for i, (name, _) in enumerate(cells)]
    return np.asarray(np.cumsum(begins) - 1)


def seen_columns(calendar: Calendar, cells: Sequence[Cell], lags: int) -> Ints:
    """(stacked cells,) Each one's column of `calendar.seen`, which has only one while there is no gap."""
    return np.asarray(np.tile(owners_of(cells), lags + 1) * (calendar.seen.shape[1] > 1))


def times_of(rows: RowBlock, seasons: SeasonalBasis) -> Floats:
    """(rows,) The times of a sample of stacked rows, to the nearest step."""
    first, tags = round(seasons.origin / seasons.step.length), rows.tags[rows.tagged.index(TICK)]
    return np.asarray((first + (tags.astype(np.int64) - 1 - first) % TAG_PRIME) * seasons.step.length)


def joint_cells(first: Sequence[Cell], second: Sequence[Cell]) -> list[Cell]:
    """List the cells of both, with each column's side by side."""
    rank = {name: i for i, name in enumerate(dict.fromkeys(name for name, _ in (*first, *second)))}
    return sorted(dict.fromkeys([*first, *second]), key=lambda cell: rank[cell[0]])


def in_cells(sums: Sums, sums_cells: Sequence[Cell], cells: Sequence[Cell], segment: str | None) -> Sums:
    """Lay out sums, whose cells are spelled `sums_cells`, in these `cells`.

    A level that the rows never had is 0, and a column that they lack is missing. The `segment` has no cells
    where it never changed within a series; centred, those would have been 0.
    """
    names = stacked_names(cells, len(sums.margins.numeric) // len(sums_cells) - 1)
    if names == sums.margins.numeric:
        return sums
    position = {cell: i for i, cell in enumerate(sums_cells)}
    sibling = {segment: 0} | {name: i for i, (name, _) in enumerate(sums_cells)}
    sources = np.array([position.get(cell, sibling.get(cell[0], -1)) for cell in cells])
    lags = np.arange(len(names) // len(cells))[:, None]
    stacked = np.where(sources >= 0, sources + lags * len(sums_cells), -1).ravel()
    factors = np.tile([float(cell in position) for cell in cells], len(lags))
    own_columns, first_cells = owners_of(sums_cells), np.unique(owners_of(cells), return_index=True)[1]
    columns = np.where(sources >= 0, own_columns[sources], -1)[first_cells]

    def by_column(values: Floats, axis: int) -> Floats:
        """One line stands for all columns while there is no gap."""
        return gather(values, columns if values.shape[axis] > 1 else np.minimum(columns, 0), axis)

    calendar = sums.calendar and replace(
        sums.calendar,
        products=gather(sums.calendar.products, stacked, 1) * factors,
        seen=by_column(sums.calendar.seen, 1),
        slot_rows=None,
    )
    lost = None if sums.lost is None else by_column(by_column(sums.lost, 0), 1)
    return Sums(sums.statistics.of_multiples(names, stacked, factors), calendar, lost, sums.spans)
