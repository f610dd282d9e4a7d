"""The covariances of a table's numbers and levels as they were summed, with no model of its columns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from elemspark.summaries.pairs import Statistics
from elemspark.summaries.temporal.stacked import Cell
from elemspark.util.arrays import Floats, gather


def cell_covariances(statistics: Statistics, cells: Sequence[Cell]) -> tuple[Floats, Floats]:
    """(cells, cells) Each pair's over the rows that have both; and (cells,) the weight that has each cell.

    A cell is a number with None, or a column and a level. The numbers come first.
    """
    margins = statistics.margins
    numbers = np.array(
        [margins.numeric_position.get(name, -1) for name, level in cells if level is None], np.int64
    )
    products = gather(gather(statistics.products, numbers, 0), numbers, 1)
    sums = gather(statistics.left_by_level[0], numbers, 0)  # (numbers, indicators)
    if len(margins.indicators) == 1 and len(numbers) == len(cells):
        mass = margins.counts[0]
        return products / mass - np.outer(sums, sums) / mass**2, mass * (numbers >= 0)

    levels = np.array([margins.position.get(cell, -1) for cell in cells[len(numbers) :]], np.int64)
    pairs, present = statistics.pair_counts.toarray(), {*margins.numeric, *margins.categorical}
    names = [name for name, _ in cells]
    seen = sparse.diags(np.array([name in present for name in names], float)) @ margins.observed(names)
    sums = np.vstack([sums, gather(pairs, levels, 0)])
    with_levels = gather(sums, levels, 1)
    products = np.hstack([np.vstack([products, with_levels[: len(numbers)].T]), with_levels])
    mass = seen @ (seen @ pairs).T
    divisor = np.where(mass > 1e-9 * margins.counts[0], mass, np.inf)
    means = (seen @ sums.T) / divisor
    return products / divisor - means * means.T, np.diagonal(mass)
