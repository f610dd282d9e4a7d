"""When the baseline must be taken off the rows in a second scan, and not just off their sums."""

from __future__ import annotations

import numpy as np

from elemspark.analysis.time.stack import Stack
from elemspark.analysis.time.tables import cell_baseline
from elemspark.arrays import Floats
from elemspark.model.features import Features
from elemspark.model.variables import Variable
from elemspark.series.calendar import DEGREE, Baseline
from elemspark.series.centring import centred
from elemspark.series.lagged import Series

_MATERIAL = 0.02  # of a column's variance. With gaps, each pair's rows see a different part of the baseline
_DROWNED = 1e-7  # a step's share of a column's variance, as in a counter, below which the sums lose it
_MOST_ROWS = 50_000


def provisional_baseline(series: Series, variables: list[Variable]) -> Baseline | None:
    """For the numeric columns of `series.margins`, or None where one scan is enough."""
    [part], columns, k = (
        series.parts(),
        Features(variables, series.margins.n_rows),
        len(series.margins.numeric),
    )
    products, n_cells = part.statistics.products, len(part.summary.cells)
    has_gaps, is_drowned = len(part.statistics.margins.indicators) > 1, False
    if series.lags:
        squares = np.diagonal(products)
        both = squares[:k] * squares[n_cells : n_cells + k]
        is_drowned = bool((np.diagonal(products, n_cells)[:k] ** 2 > (1 - 100 * _DROWNED) * both).any())
    if not (series.step and columns.n_numeric and (has_gaps or is_drowned)):
        return None
    stack, n = Stack.of(series, columns), columns.n_numeric
    explained = (stack.explained.loadings[:, :n] ** 2).sum(axis=0)
    if (baseline := cell_baseline(stack)) is None or (explained < _MATERIAL * stack.scale[:n] ** 2).all():
        return None
    own = baseline.slopes[:, :n] + _trend_left(stack)
    own[DEGREE:] += [variable.mean for variable in columns.variables[:n]]
    slopes = np.zeros((len(own), k))
    slopes[:, [series.margins.numeric.index(variable.name) for variable in columns.variables[:n]]] = own
    return Baseline(baseline.dial, baseline.end, slopes)


def _trend_left(stack: Stack) -> Floats:
    """(terms, numeric) What each column's own sampled rows add, as the sums misjudge one that starts late."""
    baseline, rows, degree = stack.explained.baseline, stack.rows(), stack.explained.degree
    assert baseline
    left = np.zeros((baseline.dial.n_terms, stack.columns.n_numeric))
    if rows is None or not degree:
        return left
    filling, (matrix, seen) = stack.filling(), rows.filled
    span = (baseline.end - baseline.dial.origin) / baseline.dial.step.length
    units = span ** np.arange(1, degree + 1)
    powers = baseline.dial.powers(filling.times(rows.kept))[:degree] / units[:, None]
    sizes = filling.piece_sizes(rows.kept) if stack.series.by_entity else np.array([len(rows)])
    for at in np.flatnonzero(stack.shapes.has_gaps[: left.shape[1]] & seen[: left.shape[1]].any(axis=1)):
        design = np.nan_to_num(centred(np.where(seen[at], powers, np.nan), sizes))
        slopes = (
            np.linalg.lstsq(design @ design.T, design @ matrix[at], rcond=1e-10)[0] * stack.features.std[at]
        )
        left[:degree, at] = slopes / units
        left[DEGREE:, at] = matrix[at, seen[at]].mean() * stack.features.std[at] - slopes @ powers[
            :, seen[at]
        ].mean(axis=1)
    return left
