"""Columns that are parts of one whole. Their fixed total alone would join them all."""

from __future__ import annotations

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.profiling.preview import Preview
from elemspark.profiling.thresholds import LEAST_ROWS, ROUNDED_TOTAL_VARIATION, TOTAL_VARIATION
from elemspark.table.cells import LEAST_PARTS
from elemspark.util.arrays import Floats, Ints

_MOST_SOLVED = 300  # columns
_CONSTANT = 0.1  # the deviation of a sum, over what it would be if its parts were independent


def decide(preview: Preview) -> list[Decision]:
    numbers, covariates = preview.numbers, preview.plan.covariates
    names = [name for name in preview.numeric if name not in covariates and not (numbers[name] < 0).any()]
    values = preview.matrix(names)
    is_flag = ~((values > 0) & (values != 1)).any(axis=1)
    is_constant = ~(np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1))
    possible = ~is_flag & ~is_constant & ~np.isinf(values).any(axis=1)
    for which in (possible, possible & ~(values > 100).any(axis=1), possible & ~(values > 1).any(axis=1)):
        for parts in (np.flatnonzero(which), _constant_sum(values, np.flatnonzero(which))):
            if len(parts) >= LEAST_PARTS and (total := _total(values[parts])):
                return [
                    Decision(names[i], "transform", "log_ratio", f"they add up to {total:.3g}") for i in parts
                ]
    return []


def _constant_sum(values: Floats, columns: Ints) -> Ints:
    """Those that take part in the least-squares solution of Σ wx = 1 with its largest w."""
    if not LEAST_PARTS < len(columns) <= _MOST_SOLVED:
        return columns[:0]
    cells = _complete(values[columns])
    if cells.shape[1] < 2 * len(columns):
        return columns[:0]
    scale = np.maximum(cells.max(axis=1), 1e-300)
    cells = cells / scale[:, None]
    weights = np.linalg.lstsq(cells @ cells.T, cells.sum(axis=1), rcond=None)[0] / scale
    return np.asarray(columns[weights > 0.9 * weights.max()])


def _total(parts: Floats) -> float:
    """0 where the rows' totals differ."""
    sums = (parts := _complete(parts)).sum(axis=0)
    if len(sums) < LEAST_ROWS or sums.std() > _CONSTANT * np.sqrt(parts.var(axis=1).sum()):
        return 0
    is_round = any(abs(sums.mean() / whole - 1) < ROUNDED_TOTAL_VARIATION for whole in (1, 100))
    allowed = ROUNDED_TOTAL_VARIATION if is_round else TOTAL_VARIATION
    return float(sums.mean()) if sums.std() <= allowed * sums.mean() else 0


def _complete(cells: Floats) -> Floats:
    return np.asarray(cells[:, cells.sum(axis=0) > 0])
