"""The trend and the cycles that the columns share, chosen from the sums against the clock.

Each is tested on what the columns' own pasts leave, pooled over the columns. That sees a shared cycle long
before it could make an edge, and taking out one too many costs only its degrees of freedom.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from elemspark.estimation.temporal.regressions import own_pasts, regressed, residual_recipes, sandwiched
from elemspark.estimation.temporal.totals import Totals
from elemspark.model.shapes import EXACT, Shapes
from elemspark.plan.step import MONTH
from elemspark.summaries.temporal.calendar import DEGREE, MOST_SLOTS, N_SMOOTH, N_WAVES, Baseline, Calendar
from elemspark.util.arrays import Bools, Floats, Ints

_LEVEL = 1e-6  # of each pooled test
_ROUNDS = 8
_DEGREES = (1, 2, 3, DEGREE)
_WAVES, _LEAST_YEARS = (2, 4, 8, N_WAVES), 1.5
_REPEATS, _STRIKING = (
    3,
    4,
)  # seen fewer times, a period must have this many times noise's power in most columns
_UNEXPECTED = 5  # repeats of a period that is no day or week, for each that counts
_SEEN_WHOLE = 0.95  # of a day or a week, for a forecast to repeat it
_COLOURED = 1.3  # times the power of noise, for the first band that is taken
_MATERIAL = 0.25  # standard errors of the correlation that a band would give two columns
_LEAKAGE = 0.05  # of the strongest power. Anything weaker waits for the next round, as it may be its echo
_MOST_SHARE = 1 / 3  # of the rows, in directions
_SLOW, _SLOW_NULL = (
    150,
    5,
)  # a column whose steps vary by less than 150/n of it fits any trend 5 times too well
_DRIFTING = 0.97  # a line's share of two columns. One random walk in a thousand has as much
_SPANNED = 1e-4  # the singular value below which the slots that were seen do not tell harmonics apart
_FORETOLD = 0.2  # and the one below which they are not carried on to other slots


@dataclass(frozen=True, eq=False)
class Explained:
    """`loadings` (K, stacked) are the features' covariances with K orthonormal functions of the clock.

    Their `baseline` may hold waves longer than the series, which fit its rows but say nothing of later ones.
    The `forecast` does without them, and has a trend of this `degree`. The waves are the dial's `harmonics`.
    """

    loadings: Floats
    baseline: Baseline | None = None
    forecast: Baseline | None = None
    degree: int = 0
    harmonics: Ints = field(default_factory=lambda: np.zeros(0, np.int64))


def explained_by_clock(totals: Totals, covariance: Floats, shapes: Shapes, lags: int) -> Explained:
    """`covariance` and `shapes` are those of the stacked features."""
    if totals.calendar is None:
        return Explained(np.zeros((0, len(covariance))))
    clock = _Clock(totals, totals.calendar, covariance, shapes, lags)
    chosen = np.zeros(len(clock.repeats), bool)
    for _ in range(_ROUNDS):
        basis, degree = clock.basis(chosen)
        if not (more := clock.frequencies(basis, chosen)).any():
            break
        chosen |= more
    else:
        basis, degree = clock.basis(chosen)
    baseline = forecast = clock.baseline(basis, chosen)
    if not np.array_equal(repeated := chosen & (clock.repeats >= _SEEN_WHOLE), chosen):
        forecast = clock.baseline((simpler := clock.basis(repeated))[0], repeated)
        degree = simpler[1]
    return Explained(basis.T @ clock.against, baseline, forecast, degree, np.flatnonzero(chosen))


class ClockFunctions:
    """Functions of the clock, as columns of weights on the terms that any row has.

    `n_free` of the `n_rows` are left once any entities' means are taken out.
    """

    def __init__(self, calendar: Calendar, n_rows: float, n_free: float, by_entity: bool) -> None:
        terms = calendar.terms
        self.calendar, self.n_rows, self.n_slots = calendar, max(n_free, 1), calendar.seasons.n_slots
        self.seen = calendar.totals[N_SMOOTH:] > 0
        self.gram = calendar.gram[terms][:, terms]
        self.mean = calendar.totals[terms] / n_rows * (not by_entity)

    def waves(self, slots: Bools, chosen: Bools) -> Floats:
        angles = 2 * np.pi / self.n_slots * np.outer(np.flatnonzero(slots), np.flatnonzero(chosen))
        return np.hstack([np.cos(angles), np.sin(angles)])

    def between(self, functions: Floats) -> Floats:
        """(terms, K) The covariance of each term with each function."""
        return np.asarray(self.gram @ functions / self.n_rows - np.outer(self.mean, self.mean @ functions))

    def cycle(self, chosen: Bools) -> Floats:
        """An orthonormal basis of the chosen harmonics of the dial."""
        waves, sizes, _ = np.linalg.svd(self.waves(self.seen, chosen), full_matrices=False)
        waves = waves[:, sizes > _SPANNED * sizes.max(initial=0)]
        functions = np.pad(waves, ((N_SMOOTH, 0), (0, 0)))
        values, vectors = np.linalg.eigh(functions.T @ self.between(functions))
        varies = values > EXACT / self.seen.sum()
        return np.asarray(functions @ (vectors[:, varies] / np.sqrt(values[varies])))

    def trend(self, cycle: Floats) -> Floats:
        """(terms, DEGREE) The powers, each made orthonormal to the cycle and to the lower ones, or else 0."""
        return self._orthonormal(np.eye(len(self.mean), DEGREE), cycle)

    def _orthonormal(self, powers: Floats, cycle: Floats) -> Floats:
        sizes = (powers * self.between(powers)).sum(axis=0)
        powers -= cycle @ (cycle.T @ self.between(powers))
        for k in range(powers.shape[1]):
            powers[:, [k]] -= powers[:, :k] @ (powers[:, :k].T @ self.between(powers[:, [k]]))
            variance = (powers[:, k] @ self.between(powers[:, [k]]))[0]
            powers[:, k] *= variance**-0.5 if variance > EXACT * sizes[k] > 0 else 0
        return powers


class _Clock(ClockFunctions):
    """Chooses among them."""

    def __init__(
        self, totals: Totals, calendar: Calendar, covariance: Floats, shapes: Shapes, lags: int
    ) -> None:
        super().__init__(calendar, totals.n_rows, totals.n_free, totals.spans is not None)
        self.covariance, self.shapes, terms = covariance, shapes, calendar.terms
        self.own_pasts = own_pasts(len(shapes.widths) // (lags + 1), lags)
        self.rows = np.maximum(np.diagonal(totals.freedom), 1)[totals.owner]
        sums = calendar.seen[terms][:, totals.owner] if totals.has_missing else calendar.totals[terms, None]
        self.against = (
            (calendar.products[terms] - sums * totals.mean) / self.rows * (np.diagonal(covariance) > 0)
        )
        span = (calendar.end - calendar.start) / calendar.seasons.slot_length
        k = np.arange(self.n_slots // 2 + 1)
        # How often each harmonic was seen, in days or weeks. Any other period may be a passing swell.
        self.repeats = span * np.gcd(k, self.n_slots) / self.n_slots / _UNEXPECTED
        if calendar.seasons.is_weekly:
            self.repeats = np.maximum(self.repeats, span / self.n_slots * np.where(k % 7, 1, 7))
        self.shares = calendar.totals[terms] / totals.n_rows

    def basis(self, chosen: Bools) -> tuple[Floats, int]:
        """Orthonormal, for the chosen harmonics and the trend that they leave; and that trend's degree."""
        cycle = self.cycle(chosen)
        trend = self.trend(cycle := np.hstack([cycle, self.season(cycle)]))
        return np.hstack([cycle, trend[:, : (degree := self.degree(cycle, trend))]]), degree

    def baseline(self, basis: Floats, chosen: Bools) -> Baseline | None:
        """It averages 0, and goes on along the harmonics through the slots that were never seen."""
        if not basis.any():
            return None
        fitted, seasons = basis @ (basis.T @ self.against), self.calendar.seasons
        slopes = np.zeros((seasons.n_terms, fitted.shape[1]))
        if chosen.any() and not self.seen.all():
            amplitudes = np.linalg.lstsq(self.waves(self.seen, chosen), fitted[N_SMOOTH:], rcond=_FORETOLD)[0]
            slopes[N_SMOOTH:][~self.seen] = self.waves(~self.seen, chosen) @ amplitudes
        slopes[self.calendar.terms] = fitted
        slopes[N_SMOOTH:] -= self.shares @ fitted
        return Baseline(seasons, self.calendar.end, slopes)

    def season(self, cycle: Floats) -> Floats:
        """The year's waves, up to the last that explains more than the own pasts and a trend do."""
        calendar = self.calendar
        if not (
            calendar.has_waves
            and calendar.end - calendar.start >= _LEAST_YEARS * 12 * MONTH
            and calendar.totals[DEGREE:N_SMOOTH].any()
        ):
            return cycle[:, :0]
        waves, given = np.eye(len(self.mean), N_WAVES, -DEGREE), np.hstack([cycle, self.trend(cycle)[:, :2]])
        passing = self._passing(given, self._orthonormal(waves.copy(), given), _WAVES)
        count = np.array(_WAVES)[passing & (np.array(_WAVES) < _MOST_SHARE * self.n_rows)].max(initial=0)
        return self._orthonormal(waves[:, :count], cycle)

    def _passing(self, given: Floats, functions: Floats, counts: tuple[int, ...]) -> Bools:
        """For each of the `counts` of functions, whether its last ones explain more than the pasts do."""
        loadings = np.hstack([given, functions]).T @ self.against
        variances, rest = [], self.covariance
        for first, last in zip((-given.shape[1], 0, *counts), (0, *counts), strict=False):
            some = loadings[given.shape[1] + first : given.shape[1] + last]
            rest = rest - some.T @ some
            fits = regressed(rest, self.shapes, self.own_pasts)
            variances.append(np.concatenate([np.diagonal(fit.residual) for fit in fits]))
        n_features = len(variances[0])
        logs = np.log(np.maximum(variances, EXACT * np.diagonal(self.covariance)[:n_features] + 1e-300))
        is_slow = variances[-1] * self.n_rows < _SLOW * np.diagonal(rest)[:n_features]
        gains = -np.diff(logs, axis=0) * self.rows[:n_features] / np.where(is_slow, _SLOW_NULL, 1)
        df = np.diff([0, *counts]) * self._whitened(rest)[1]
        return np.asarray(special.chdtrc(df, gains.mean(axis=1) / np.diff([0, *counts]) * df) < _LEVEL)

    def degree(self, cycle: Floats, trend: Floats) -> int:
        """The highest whose powers still lower the variance that the own pasts leave."""
        passing, n_features = self._passing(cycle, trend, _DEGREES), self.shapes.starts[len(self.own_pasts)]
        # A walk with a drift, such as a counter, leaves the same with the line as without.
        drifts = (trend[:, 0] @ self.against)[:n_features] ** 2 / np.maximum(
            np.diagonal(self.covariance)[:n_features], 1e-300
        )
        passing[0] |= np.sort(drifts)[-2:].min() > _DRIFTING or drifts.max() > 1 - EXACT**0.5
        return int(
            np.array(_DEGREES)[passing & (np.array(_DEGREES) < _MOST_SHARE * self.n_rows)].max(initial=0)
        )

    def frequencies(self, basis: Floats, chosen: Bools) -> Bools:
        """The harmonics that stand out once the basis is taken off: singly, or with their whole octave."""
        loadings, k = basis.T @ self.against, np.arange(len(chosen))
        recipes, n_independent = self._whitened(self.covariance - loadings.T @ loadings)
        left = np.zeros((recipes.shape[0], self.n_slots), np.float32)
        left[:, self.seen] = (
            recipes @ self.against[N_SMOOTH:].T - recipes @ loadings.T @ self.between(basis)[N_SMOOTH:].T
        )
        powers = np.abs(np.fft.rfft(left)) ** 2 * self.rows[: len(left), None].astype(np.float32)
        power, is_striking = powers.mean(axis=0), (powers > _STRIKING).mean(axis=0) > 0.5
        repeats = self.repeats
        free = np.flatnonzero(~chosen & (k > 0))
        octaves = 2 * np.log2(free).astype(int) + (free % 7 == 0)  # a day's harmonics are apart from a week's
        strength = np.zeros(len(k))
        for bands in (np.arange(len(free)), np.unique(octaves, return_inverse=True)[1]):
            sizes = np.bincount(bands)
            mean, least = np.bincount(bands, power[free]) / sizes, np.full(len(sizes), np.inf)
            np.minimum.at(least, bands, repeats[free])
            df = n_independent * np.maximum(2 * sizes * self.seen.mean(), 1)
            passing = (special.chdtrc(df, mean * df) < _LEVEL) & (
                (least >= _REPEATS) | (np.bincount(bands, is_striking[free]) > sizes / 2)
            )
            # Others' pasts colour the residuals a little, which a long series would show in any octave.
            passing &= (mean - 1) * df / n_independent > _MATERIAL * np.sqrt(self.n_rows) * (mean < _STRIKING)
            passing &= (mean > _COLOURED) | chosen.any()
            strength[free] = np.maximum(strength[free], (mean * passing)[bands])
        is_leading = strength > _LEAKAGE * strength.max()
        if (is_leading & (repeats >= _REPEATS)).any():  # a period that was seen repeating goes first
            is_leading &= repeats >= _REPEATS
        # Of equals, as where few slots were seen, a day's harmonics and the slow ones come first.
        order = np.lexsort([k, k % 7 > 0, -strength.round(3)])
        room = int(min(_MOST_SHARE * self.n_rows - DEGREE, MOST_SLOTS)) // 2 - chosen.sum()
        return np.isin(k, order[is_leading[order]][: max(room, 0)])

    def _whitened(self, covariance: Floats) -> tuple[Floats, float]:
        """Recipes for the own pasts' residuals at unit variance, and how many independent ones those make."""
        recipes = residual_recipes(regressed(covariance, self.shapes, self.own_pasts), len(covariance))
        matrix = sandwiched(recipes, covariance)
        varies = np.diagonal(matrix) > EXACT * np.diagonal(self.covariance)[: len(matrix)]
        scale = np.where(varies, np.diagonal(matrix), np.inf) ** -0.5
        squares = np.minimum((matrix * np.outer(scale, scale)) ** 2, 1).sum()
        by_chance = varies.sum() * (varies.sum() - 1) / self.rows.mean()
        return recipes.multiply(scale[:, None]).tocsr(), max(
            varies.sum() ** 2 / max(squares - by_chance, varies.sum(), 1), 1
        )
