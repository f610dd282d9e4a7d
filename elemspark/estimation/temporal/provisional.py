"""When the baseline must be taken off the rows in another scan, and not just off their sums."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elemspark.estimation.temporal.stack import Stack
from elemspark.estimation.temporal.tables import cell_baseline
from elemspark.model.features import Features
from elemspark.model.terms import with_terms
from elemspark.model.variables import variables_so_far
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.calendar import N_SMOOTH, Baseline
from elemspark.summaries.temporal.centring import centred
from elemspark.util.arrays import Floats, Ints

MOST_SCANS = 3
_MATERIAL = 0.1  # of what is left. With gaps, each pair's rows see a different part of the baseline
_DROWNED = 1e-5  # a step's share of a column's variance, as in a counter, from which the sums may lose it


def provisional_baseline(summary: Summary, max_levels: int) -> Baseline | None:
    """Find all that should come off the numbers and their terms, or None where this scan will do."""
    if not (summary.plan.step and _is_blurred(summary)):
        return None
    variables = with_terms(variables_so_far(summary, max_levels), summary)
    columns = Features(variables, summary.margins.n_rows)
    if not (numbers := columns.numbers):
        return None
    stack = Stack.from_summary(summary, columns)
    explained, features = stack.explained, np.unique(columns.coding[: len(numbers)].indices)
    powers, left = explained.loadings[:, features] ** 2, stack.stacked_scale[features] ** 2
    if explained.forecast is None or (powers.sum(axis=0) < _MATERIAL * left).all():
        return None
    seasons, end, slopes = explained.forecast.seasons, explained.forecast.end, explained.forecast.slopes
    by_trend = powers[len(powers) - explained.degree :].sum(axis=0)
    if summary.sample and not summary.removed and (by_trend > left).any():
        slopes = np.zeros(slopes.shape)  # gaps in a strong trend look like cycles, so those wait for it
    stack = replace(stack, explained=replace(explained, forecast=Baseline(seasons, end, slopes)))
    baseline = cell_baseline(stack)
    assert baseline
    of_numbers = (
        baseline.slopes[:, : len(numbers)] + _trend_left(stack, features) @ columns.loading[: len(numbers)].T
    )
    of_numbers[N_SMOOTH:] += list(numbers.values())
    position = summary.margins_with_terms.numeric_position
    slopes = np.zeros((len(of_numbers), len(position)))
    slopes[:, [position[name] for name in numbers]] = of_numbers
    return Baseline(seasons, end, slopes)


def _is_blurred(summary: Summary) -> bool:
    statistics, k = summary.statistics, len(summary.margins.numeric)
    products, n_cells = statistics.products, len(summary.cells)
    if (has_missing := len(statistics.margins.indicators) > 1) or not summary.plan.lags:
        return has_missing
    squares = np.diagonal(products)
    both = squares[:k] * squares[n_cells : n_cells + k]
    return bool((np.diagonal(products, n_cells)[:k] ** 2 > (1 - _DROWNED) * both).any())


def _trend_left(stack: Stack, features: Ints) -> Floats:
    """(terms, features) What the sample adds to these `features`. The sums misjudge one that starts late."""
    forecast, sample, degree = stack.explained.forecast, stack.summary.sample, stack.explained.degree
    assert forecast
    seasons, left = forecast.seasons, np.zeros((forecast.seasons.n_terms, stack.columns.coding.shape[1]))
    if sample is None or not degree:
        return left
    filling = replace(stack.filling(), baseline=forecast, scale=np.ones(len(stack.totals.owner)))
    matrix, seen_units = filling(sample.rows)
    units = ((forecast.end - seasons.origin) / seasons.step.length) ** np.arange(1, degree + 1)
    powers = seasons.powers(filling.times(sample.rows))[:degree] / units[:, None]
    pieces = filling.pieces(sample.rows)
    for feature in features.tolist():
        if (seen := seen_units[stack.totals.owner[feature]]).any():
            design = np.nan_to_num(centred(np.where(seen, powers, np.nan), pieces))
            values = matrix[feature].astype(np.float64)
            slopes = np.linalg.lstsq(design @ design.T, design @ values, rcond=1e-10)[0]
            left[:degree, feature] = slopes / units
            left[N_SMOOTH:, feature] = (values - slopes @ powers)[seen].mean()
    return left
