"""A series' sums as they may be saved. A slot of the week that few steps fell in holds those steps' values.

Such a slot gets the sum that a smooth curve through the slots gives it. The curve has a third as many
parameters as there are slots, and every sum against one of its functions stays exact. Of what the curve
leaves, only the part that the columns share is kept. A column that many rows lack gets a simpler curve.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from elemspark.estimation.temporal.baseline import ClockFunctions
from elemspark.estimation.temporal.stack import Stack
from elemspark.model.features import Features
from elemspark.model.variables import variables_of
from elemspark.summaries.disclosure import scarce_columns
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Sums
from elemspark.summaries.temporal.calendar import DEGREE, N_SMOOTH, N_WAVES, Calendar
from elemspark.summaries.temporal.stacked import seen_columns
from elemspark.util.arrays import Bools, Floats, Ints
from elemspark.util.redaction import LEAST_ROWS

_MOST_HARMONICS = 256
_ROWS_FOR_WAVES = 100  # from which the sums against the waves of the year stay exact too
_MOST_SHARED, _COLUMNS_A_SHARED = 2, 4  # principal components, and the numbers that there must be for each
_LEAST_SEEN = 2 / 3  # of the rows. A column with fewer gets half the parameters, or a quarter, and so on
_MOST_HIDDEN = 0.25  # of the slots. With more, all are hidden, which needs no inverse
_KEPT = 0.95  # the share of a wave that the smooth functions span, from which its sums count as whole
_SPANNED = 1e-8  # the variance below which a wave adds nothing to the trend


def concealed_calendar(sums: Sums, summary: Summary, cycles: Callable[[], Ints]) -> Calendar | None:
    """Of one segment's `sums`. `cycles` gives the harmonics that the whole slice shows."""
    if (calendar := sums.calendar) is None:
        return None
    owners = seen_columns(calendar, summary.cells, summary.plan.lags)
    products, seen = calendar.products.copy(), calendar.seen.copy()
    scarce = scarce_columns(sums.margins)
    products[:, scarce], seen[:, owners[scarce]] = 0, 0
    calendar = replace(calendar, products=products, seen=seen)
    thin, n_observed = _thin_slots(calendar)[:, owners], sums.margins.n_observed
    if not thin.any() and not ((n_observed > 0) & (n_observed < _ROWS_FOR_WAVES)).any():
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
    is_seen, masses = seen[N_SMOOTH:] > 0, seen[N_SMOOTH:].sum(axis=0)
    mean = sums[N_SMOOTH:].sum(axis=0) / np.where(masses > 0, masses, 1)
    centred, shares = sums - seen * mean, np.minimum(masses / mass, is_seen.mean(axis=0))
    halvings = np.ceil(np.log2(np.maximum(_LEAST_SEEN / np.maximum(shares, 1 / n_rows), 1))).astype(int)
    clock = ClockFunctions(calendar.in_units_of(mass / n_rows), n_rows, n_rows, summary.plan.is_centred)
    curves = {count: _Curve.from_clock(clock, cycles, n_rows, 2**count) for count in set(halvings.tolist())}
    rough = np.zeros(thin.shape)
    for count, curve in curves.items():
        rough[:, halvings == count] = curve.rough(centred[N_SMOOTH:, halvings == count])
    private, hidden = rough - _shared_part(rough, summary), (thin | ~is_seen) & thin.any(axis=0)
    for count, curve in curves.items():
        cells = halvings == count
        centred[:N_SMOOTH, cells] = curve.smooth_terms(centred[:, cells])
        centred[N_SMOOTH:, cells] -= curve.telling(private[:, cells], hidden[:, cells])
    products = np.zeros(calendar.products.shape)
    products[terms] = centred + seen * mean
    usual = curves[int(halvings[np.bincount(halvings, masses)[halvings].argmax()])]
    blurred = _lost_harmonics(clock, usual.functions) if thin.mean() > 1 - _KEPT else frozenset()
    return replace(calendar, products=products, blurred=blurred)


@dataclass(frozen=True)
class _Curve:
    """The smooth functions that a column of `n_rows` may keep its sums against.

    functions  (terms, K)  orthonormal: a trend of this `degree`, and then the waves
    basis      (slots, J)  orthonormal: a constant and their means in each slot, times its `roots`
    roots      (slots, 1)  of the rows in each slot
    """

    clock: ClockFunctions
    n_rows: int
    degree: int
    functions: Floats
    basis: Floats
    roots: Floats

    @classmethod
    def from_clock(cls, clock: ClockFunctions, cycles: Ints, n_rows: int, sparsity: int) -> _Curve:
        """For a column that one row in `sparsity` has.

        A day's harmonics come first, since the days together may show a cycle that none does alone.
        """
        n_rows, n_used, k = n_rows // sparsity, int(clock.seen.sum()), np.arange(1, clock.n_slots // 2 + 1)
        room = n_rows // LEAST_ROWS - 1
        degree = DEGREE if room >= 3 * DEGREE else min(max(room, 0), 1)
        most = min(room - degree, n_used // sparsity // LEAST_ROWS)
        n_harmonics = int(np.clip(most // 2, 0, _MOST_HARMONICS))
        is_daily, is_seen = (k % 7 == 0) & clock.calendar.seasons.is_weekly, np.isin(k, cycles)
        is_first = is_daily & (is_seen | (k <= 7 * -(-n_harmonics // 2)))
        spans_days = 7 * n_used > 2 * clock.n_slots or not clock.calendar.seasons.is_weekly
        order = np.lexsort([k, ~is_daily, ~(is_seen & spans_days), ~is_first])
        chosen = np.isin(np.arange(len(k) + 1), k[order[:n_harmonics]])
        trend, waves = clock.trend(np.zeros((len(clock.mean), 0)))[:, :degree], clock.cycle(chosen)
        rows = clock.calendar.totals[N_SMOOTH:][clock.seen, None]
        by_slot = [
            np.ones(rows.shape),
            clock.between(trend)[N_SMOOTH:] * clock.n_rows / rows,
            waves[N_SMOOTH:],
        ]
        basis = linalg.orth(np.sqrt(rows) * np.hstack(by_slot), _SPANNED**0.5)
        waves -= trend @ (trend.T @ clock.between(waves))
        values, vectors = np.linalg.eigh(waves.T @ clock.between(waves))
        adds = values > _SPANNED
        functions = np.hstack([trend, waves @ (vectors[:, adds] / np.sqrt(values[adds]))])
        return cls(clock, n_rows, degree, functions, basis, np.sqrt(rows))

    def rough(self, sums: Floats) -> Floats:
        """(slots, cells) What the curve leaves of these sums."""
        return np.asarray(sums - self.roots * (self.basis @ (self.basis.T @ (sums / self.roots))))

    def smooth_terms(self, sums: Floats) -> Floats:
        """(N_SMOOTH, cells) from (terms, cells). With enough rows, these sums stay exact."""
        smooth = self.clock.between(self.functions)[:N_SMOOTH] @ (self.functions.T @ sums)
        is_exact = np.repeat([self.degree == DEGREE, self.n_rows >= _ROWS_FOR_WAVES], [DEGREE, N_WAVES])
        return np.where(is_exact[:, None], sums[:N_SMOOTH], smooth)

    def telling(self, sums: Floats, hidden: Bools) -> Floats:
        """(slots, cells) The part of the sums that the `hidden` slots add to a curve through the others.

        It is a projection, so nothing that is saved can undo it; and no sum against the curve changes by it.
        """
        telling = self.rough(sums)
        alike = defaultdict[bytes, list[int]](list)
        for cell in np.flatnonzero(hidden.mean(axis=0) < _MOST_HIDDEN).tolist():
            alike[hidden[:, cell].tobytes()].append(cell)
        for cells in alike.values():
            slots, excess = np.flatnonzero(hidden[:, cells[0]]), np.zeros((len(hidden), len(cells)))
            basis, roots = self.basis[slots], self.roots[slots]
            if len(slots):
                inverse = linalg.pinvh(np.eye(len(slots)) - basis @ basis.T, atol=_SPANNED)
                excess[slots] = roots * (inverse @ (telling[:, cells][slots] / roots))
            telling[:, cells] = self.rough(excess)
        return telling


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
