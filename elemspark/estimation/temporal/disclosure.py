"""A series' sums as they may be saved. A slot of the week that few steps fell in holds those steps' values.

Such a slot gets the sum that a smooth curve through all the slots gives it. The curve has a third as many
parameters as there are slots, and every sum against one of its functions stays exact. Of what the curve
leaves, only the part that the columns share is kept.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from elemspark.estimation.temporal.baseline import ClockFunctions
from elemspark.estimation.temporal.stack import Stack
from elemspark.model.features import Features
from elemspark.model.variables import variables_of
from elemspark.summaries.disclosure import scarce_columns
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Sums
from elemspark.summaries.temporal.calendar import DEGREE, N_SMOOTH, Calendar
from elemspark.summaries.temporal.stacked import owners_of
from elemspark.util.arrays import Bools, Floats, Ints
from elemspark.util.redaction import LEAST_ROWS

_MOST_HARMONICS = 256
_ROWS_FOR_WAVES = 100  # from which the sums against the waves of the year stay exact too
_MOST_SHARED, _COLUMNS_A_SHARED = 2, 4  # principal components, and the numbers that there must be for each
_KEPT = 0.95  # the share of a wave that the smooth functions span, from which its sums count as whole
_SPANNED = 1e-8  # the variance below which a wave adds nothing to the trend


def concealed_calendar(sums: Sums, summary: Summary, cycles: Callable[[], Ints]) -> Calendar | None:
    """Of one segment's `sums`. `cycles` gives the harmonics that the whole slice shows."""
    if (calendar := sums.calendar) is None:
        return None
    owners = np.tile(owners_of(summary.cells), summary.plan.lags + 1) * (calendar.seen.shape[1] > 1)
    products, seen = calendar.products.copy(), calendar.seen.copy()
    scarce = scarce_columns(sums.margins)
    products[:, scarce], seen[:, owners[scarce]] = 0, 0
    calendar = replace(calendar, products=products, seen=seen)
    if not (thin := _thin_slots(calendar)[:, owners]).any():
        return calendar
    return _smoothed(calendar, owners, thin, summary, cycles(), sums.margins.n_rows)


def _thin_slots(calendar: Calendar) -> Bools:
    """(used slots, variables) Steps that follow each other count once, as the lags' sums tell them apart."""
    n_steps = max(calendar.seasons.slot_length / calendar.seasons.step.length, 1)
    used = calendar.terms[N_SMOOTH:]
    counts = calendar.seen[used] if calendar.slot_rows is None else calendar.slot_rows[used - N_SMOOTH]
    return np.asarray((calendar.seen[used] > 0) & (counts < LEAST_ROWS * n_steps))


def cycles_of(summary: Summary, max_levels: int) -> Ints:
    """Find the harmonics that a slice shows by itself."""
    variables = variables_of(summary, max_levels)
    columns = Features(variables, summary.margins.n_rows)
    return Stack.from_summary(summary, columns).explained.harmonics if len(columns) else np.zeros(0, np.int64)


def _smoothed(
    calendar: Calendar, owners: Ints, thin: Bools, summary: Summary, cycles: Ints, n_rows: int
) -> Calendar:
    terms, mass = calendar.terms, calendar.totals[N_SMOOTH:].sum()
    seen, sums = calendar.seen[terms][:, owners], calendar.products[terms]
    masses = np.where(seen[N_SMOOTH:].any(axis=0), seen[N_SMOOTH:].sum(axis=0), 1)
    shares = seen[N_SMOOTH:] / masses
    mean = sums[N_SMOOTH:].sum(axis=0) / masses
    centred = sums - seen * mean
    clock = ClockFunctions(calendar.in_units_of(mass / n_rows), n_rows, n_rows, summary.plan.is_centred)
    functions, degree = _smooth_functions(clock, cycles, n_rows)
    smooth = clock.between(functions) @ (functions.T @ centred)
    rough = (centred - smooth)[N_SMOOTH:]
    slots = centred[N_SMOOTH:] - thin * (rough - _shared_part(rough, summary))
    slots -= shares * slots.sum(axis=0)  # or the total would give back a single thin slot
    powers = centred[:DEGREE] if degree == DEGREE else smooth[:DEGREE]
    waves = (centred if n_rows >= _ROWS_FOR_WAVES else smooth)[DEGREE:N_SMOOTH]
    products = np.zeros(calendar.products.shape)
    products[terms] = np.vstack([powers, waves, slots]) + seen * mean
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


def _shared_part(rough: Floats, summary: Summary) -> Floats:
    """(slots, stacked cells) Its regression on the scores of the numbers' first principal components.

    A sharp cycle makes false links only where columns share it, and then it lies along those.
    """
    numbers = np.stack(np.split(rough, summary.plan.lags + 1, axis=1))[..., : len(summary.margins.numeric)]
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
    covariances[clock.seen] = clock.between(functions)[N_SMOOTH:]
    spanned = (np.abs(np.fft.rfft(covariances, axis=0)) ** 2).sum(axis=1)
    variance = 1 - np.abs(np.fft.rfft(clock.calendar.totals[N_SMOOTH:] / clock.n_rows)) ** 2
    return frozenset(np.flatnonzero(spanned < _KEPT * variance - _SPANNED).tolist())
