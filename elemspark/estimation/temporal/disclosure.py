"""A series' sums as they may be saved. A slot of the week that few steps fell in holds those steps' values.

Such a slot gets the sum that a smooth curve through all the slots gives it. The curve has a third as many
parameters as there are slots, and every sum against one of its functions stays exact. Of what the curve
leaves, only the part that the columns share is kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from elemspark.estimation.temporal.baseline import ClockFunctions
from elemspark.estimation.temporal.stack import Stack
from elemspark.model.features import Features
from elemspark.model.variables import Variable
from elemspark.summaries.disclosure import concealed, concealed_margins, scarce_columns
from elemspark.summaries.temporal.calendar import DEGREE, Calendar
from elemspark.summaries.temporal.lagged import Lagged, Series
from elemspark.util.arrays import Bools, Floats, Ints
from elemspark.util.redaction import LEAST_ROWS

_MOST_HARMONICS = 256
_MOST_SHARED, _COLUMNS_A_SHARED = 2, 4  # principal components, and the numbers that there must be for each
_KEPT = 0.95  # the share of a wave that the smooth functions span, from which its sums count as whole
_SPANNED = 1e-8  # the variance below which a wave adds nothing to the trend


def concealed_series(series: Series, variables: Sequence[Variable]) -> Lagged:
    """Of one scan, whose columns the `variables` describe."""
    [part] = series.parts()
    beside, calendar, cells = part.summary.beside, part.summary.beside.calendar, part.summary.cells
    if calendar:
        owners = np.cumsum([at == 0 or cells[at - 1][0] != name for at, (name, _) in enumerate(cells)]) - 1
        owners = np.tile(owners, series.lags + 1) * (calendar.seen.shape[1] > 1)
        products, seen = calendar.products.copy(), calendar.seen.copy()
        scarce = scarce_columns(part.statistics.margins)
        products[:, scarce], seen[:, owners[scarce]] = 0, 0
        calendar = replace(calendar, products=products, seen=seen)
        if (thin := _thin_slots(calendar)[:, owners]).any():
            calendar = _smoothed(calendar, owners, thin, series, _cycles(series, variables))
    beside = replace(beside, numbers=concealed_margins(beside.numbers), calendar=calendar)
    return Lagged(replace(part.summary, beside=beside), concealed(part.statistics))


def _thin_slots(calendar: Calendar) -> Bools:
    """(used slots, variables) Steps that follow each other count once, as the lags' sums tell them apart."""
    n_steps = max(calendar.seasons.slot_length / calendar.seasons.step.length, 1)
    counts = calendar.seen[calendar.terms[DEGREE:]]
    return np.asarray((counts > 0) & (counts < LEAST_ROWS * n_steps))


def _cycles(series: Series, variables: Sequence[Variable]) -> Ints:
    """The harmonics that the slice shows by itself."""
    columns = Features(variables, series.margins.n_rows)
    return Stack.from_series(series, columns).explained.harmonics if len(columns) else np.zeros(0, np.int64)


def _smoothed(calendar: Calendar, owners: Ints, thin: Bools, series: Series, cycles: Ints) -> Calendar:
    terms, n_rows = calendar.terms, calendar.totals[DEGREE:].sum()
    seen, sums = calendar.seen[terms][:, owners], calendar.products[terms]
    shares = seen[DEGREE:] / np.maximum(seen[DEGREE:].sum(axis=0), 1)
    mean = sums[DEGREE:].sum(axis=0) / np.maximum(seen[DEGREE:].sum(axis=0), 1)
    centred = sums - seen * mean
    clock = ClockFunctions(calendar, n_rows, n_rows, series.by_entity)
    functions, degree = _smooth_functions(clock, cycles, int(n_rows))
    smooth = clock.between(functions) @ (functions.T @ centred)
    rough = (centred - smooth)[DEGREE:]
    slots = centred[DEGREE:] - thin * (rough - _shared_part(rough, series))
    slots -= shares * slots.sum(axis=0)  # or the total would give back a single thin slot
    powers = centred[:DEGREE] if degree == DEGREE else smooth[:DEGREE]
    products = np.zeros(calendar.products.shape)
    products[terms] = np.vstack([powers, slots]) + seen * mean
    blurred = _lost_harmonics(clock, functions) if thin.mean() > 1 - _KEPT else frozenset()
    return replace(calendar, products=products, blurred=blurred)


def _smooth_functions(clock: ClockFunctions, cycles: Ints, n_rows: int) -> tuple[Floats, int]:
    """(terms, K) Orthonormal; and the degree of their trend.

    A day's harmonics come first, since the days together may show a cycle that none does alone.
    """
    n_used, k = int(clock.seen.sum()), np.arange(1, clock.n_slots // 2 + 1)
    room = n_rows // LEAST_ROWS - 1
    degree = DEGREE if room >= 3 * DEGREE else min(max(room, 0), 1)
    n_harmonics = int(np.clip(min(room - degree, n_used // LEAST_ROWS) // 2, 0, _MOST_HARMONICS))
    is_daily, is_seen = (k % 7 == 0) & clock.calendar.seasons.is_weekly, np.isin(k, cycles)
    is_first = is_daily & (is_seen | (k <= 7 * -(-n_harmonics // 2)))
    spans_days = 7 * n_used > 2 * clock.n_slots or not clock.calendar.seasons.is_weekly
    order = np.lexsort([k, ~is_daily, ~(is_seen & spans_days), ~is_first])
    chosen = np.isin(np.arange(len(k) + 1), k[order[:n_harmonics]])
    trend, waves = clock.trend(np.zeros((len(clock.mean), 0)))[:, :degree], clock.cycle(chosen)
    waves -= trend @ (trend.T @ clock.between(waves))
    values, vectors = np.linalg.eigh(waves.T @ clock.between(waves))
    adds = values > _SPANNED
    return np.hstack([trend, waves @ (vectors[:, adds] / np.sqrt(values[adds]))]), degree


def _shared_part(rough: Floats, series: Series) -> Floats:
    """(slots, stacked cells) Its regression on the scores of the numbers' first principal components.

    A sharp cycle makes false links only where columns share it, and then it lies along those.
    """
    numbers = np.stack(np.split(rough, series.lags + 1, axis=1))[..., : len(series.margins.numeric)]
    scale = np.linalg.norm(numbers[0], axis=0)
    if not (count := min(_MOST_SHARED, np.count_nonzero(scale) // _COLUMNS_A_SHARED)):
        return np.zeros(rough.shape)
    numbers /= np.where(scale > 0, scale, 1)
    components = np.linalg.svd(numbers[0], full_matrices=False)[2][:count]
    scores = np.hstack(list(numbers[:2] @ components.T))
    return np.asarray(scores @ np.linalg.lstsq(scores, rough, rcond=None)[0])


def _lost_harmonics(clock: ClockFunctions, functions: Floats) -> frozenset[int]:
    """Those whose waves the functions do not span."""
    covariances = np.zeros((clock.n_slots, functions.shape[1]))
    covariances[clock.seen] = clock.between(functions)[DEGREE:]
    spanned = (np.abs(np.fft.rfft(covariances, axis=0)) ** 2).sum(axis=1)
    variance = 1 - np.abs(np.fft.rfft(clock.calendar.totals[DEGREE:] / clock.n_rows)) ** 2
    return frozenset(np.flatnonzero(spanned < _KEPT * variance - _SPANNED).tolist())
