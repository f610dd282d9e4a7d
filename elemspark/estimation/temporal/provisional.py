"""When the baseline must be taken off the rows in another scan, and not just off their sums."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elemspark.estimation.temporal.stack import Stack
from elemspark.estimation.temporal.tables import cell_baseline
from elemspark.model.features import Features
from elemspark.model.variables import Variable
from elemspark.summaries.temporal.calendar import DEGREE, Baseline
from elemspark.summaries.temporal.centring import centred
from elemspark.summaries.temporal.lagged import Series
from elemspark.util.arrays import Floats

MOST_SCANS = 3
_MATERIAL = 0.1  # of what is left. With gaps, each pair's rows see a different part of the baseline
_DROWNED = 1e-5  # a step's share of a column's variance, as in a counter, from which the sums may lose it


def provisional_baseline(series: Series, variables: list[Variable]) -> Baseline | None:
    """All that should come off the numeric columns of `series.margins`, or None where this scan will do."""
    columns, numeric = Features(variables, series.margins.n_rows), series.margins.numeric
    if not (series.step and (n := columns.n_numeric) and _is_blurred(series)):
        return None
    stack = Stack.from_series(series, columns)
    explained, left = stack.explained, stack.scale[:n] ** 2
    if explained.forecast is None or ((explained.loadings[:, :n] ** 2).sum(axis=0) < _MATERIAL * left).all():
        return None
    seasons, end, slopes = explained.forecast.seasons, explained.forecast.end, explained.forecast.slopes
    by_trend = (explained.loadings[len(explained.loadings) - explained.degree :, :n] ** 2).sum(axis=0)
    if series.sample and not series.removed and (by_trend > left).any():
        slopes = np.zeros(slopes.shape)  # gaps in a strong trend look like cycles, so those wait for it
    stack = replace(stack, explained=replace(explained, forecast=Baseline(seasons, end, slopes)))
    baseline = cell_baseline(stack)
    assert baseline
    own = baseline.slopes[:, :n] + _trend_left(stack)
    own[DEGREE:] += [variable.mean for variable in columns.variables[:n]]
    slopes = np.zeros((len(own), len(numeric)))
    slopes[:, [numeric.index(variable.name) for variable in columns.variables[:n]]] = own
    return Baseline(seasons, end, slopes)


def _is_blurred(series: Series) -> bool:
    [part], k = series.parts(), len(series.margins.numeric)
    products, n_cells = part.statistics.products, len(part.summary.cells)
    if (has_missing := len(part.statistics.margins.indicators) > 1) or not series.lags:
        return has_missing
    squares = np.diagonal(products)
    both = squares[:k] * squares[n_cells : n_cells + k]
    return bool((np.diagonal(products, n_cells)[:k] ** 2 > (1 - _DROWNED) * both).any())


def _trend_left(stack: Stack) -> Floats:
    """(terms, numeric) What each column's own sampled rows add, as the sums misjudge one that starts late."""
    forecast, sample, degree = stack.explained.forecast, stack.series.sample, stack.explained.degree
    assert forecast
    seasons, left = forecast.seasons, np.zeros((forecast.seasons.n_terms, stack.columns.n_numeric))
    if sample is None or not degree:
        return left
    filling = replace(stack.filling(), baseline=forecast, scale=np.ones(len(stack.totals.owner)))
    matrix, seen = filling(sample.rows)
    units = ((forecast.end - seasons.origin) / seasons.step.length) ** np.arange(1, degree + 1)
    powers = seasons.powers(filling.times(sample.rows))[:degree] / units[:, None]
    sizes = filling.piece_sizes(sample.rows) if stack.series.by_entity else np.array([len(sample.rows)])
    for at in np.flatnonzero(seen[: left.shape[1]].any(axis=1)):
        design = np.nan_to_num(centred(np.where(seen[at], powers, np.nan), sizes))
        values = matrix[at].astype(np.float64) * stack.columns.std[at]
        slopes = np.linalg.lstsq(design @ design.T, design @ values, rcond=1e-10)[0]
        left[:degree, at] = slopes / units
        left[DEGREE:, at] = (values - slopes @ powers)[seen[at]].mean()
    return left
