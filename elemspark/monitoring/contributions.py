"""Each cell's contribution to its row's score: its negative log-likelihood, given all the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from elemspark.model.entities import FittedMeans
from elemspark.model.model import Model
from elemspark.model.schemas import COVARIATES
from elemspark.monitoring.cells import ModelCells, needed_columns
from elemspark.monitoring.factors import Factors
from elemspark.plan.terms import is_term
from elemspark.plan.transforms import FLAT_GAUGE
from elemspark.summaries.temporal.calendar import Baseline
from elemspark.summaries.temporal.cells import Cells
from elemspark.summaries.temporal.centring import centred, piece_numbers
from elemspark.summaries.temporal.steps import changes
from elemspark.util.arrays import Bools, Floats, Ints, Sparse

_LEAST_PROBABILITY = 0.01  # of a level's overall share: a linear prediction can fall below zero
_FAR = 12.5  # what five deviations cost
_USUAL_RANGE = 3  # deviations
_CLOCK_POINTS, _GOLDEN = 512, (5**0.5 - 1) / 2  # times that fall evenly on any cycle
_SAME = 2e-7  # float32's rounding, as the scored table may store a constant otherwise


@dataclass(frozen=True)
class Surroundings:
    """Where n steps stand in their series. The rows of a plain table have none of this.

    depths   (n,) how many steps in a row come before each
    pieces   (n,) numbers the steps that share an entity's mean
    means    (cells, n) takes the place of `pieces`, where a pass has found each entity's mean
    fitted   (cells, n) takes the place of both, where the model has the entity's mean; NaN elsewhere
    ages     (n,) like `depths`, but a short gap does not end the count

    `times` are None where they are not on the model's clock.
    """

    times: Floats | None = None
    depths: Ints | None = None
    pieces: Ints | None = None
    means: Floats | None = None
    fitted: Floats | None = None
    ages: Ints | None = None

    @cached_property
    def is_fitted(self) -> Bools:
        return np.zeros(1, bool) if self.fitted is None else ~np.isnan(self.fitted)


@dataclass(frozen=True)
class Judged:
    """What a model makes of n rows. The numbers are the first of the names.

    values          (cells, n)    as the model reads them
    contributions   (names, n)    NaN where a cell is missing or not scored, and infinity where it is infinite
    departures      (cells, n)    from the fitted mean and the clock
    centred         (cells, n)    the same, less the mean of its own rows for an entity with no fitted mean
    residuals       (numbers, n)  from what the past and the neighbours predict too
    depths          (n,)          how many steps come before each, since the last long gap
    """

    values: Floats
    contributions: Floats
    departures: Floats
    centred: Floats
    residuals: Floats
    depths: Ints


@dataclass(frozen=True, eq=False)
class Scorer:
    """A model's regressions as matrices over its cells. `names` has the numbers, and then the categories.

    slopes, pasts   (cells, cells) on the present, and on each step back
    unscored        (names,) covariates, and numbers that vary only by being missing
    is_constant     (names,) those that were constant in the fit, which count only where they move
    unseen          (names,) what a level or a constant's value costs that the fit never saw
    constants       the value of each number that was constant, by its position
    is_flat         (numbers,) the gauges that mostly stood still
    """

    known: ModelCells
    names: tuple[str, ...]
    slopes: Sparse
    pasts: Sequence[Sparse]
    baseline: Baseline | None
    factors: Factors | None
    unscored: Bools
    is_constant: Bools
    unseen: Floats
    constants: Mapping[int, float]
    segment: str | None
    entity_means: FittedMeans | None
    is_series: bool
    is_timed: bool
    is_centred: bool
    is_flat: Bools

    @classmethod
    def from_model(cls, model: Model, constants: Mapping[str, str]) -> Scorer:
        """`constants` has the kinds of the constant columns that the table holds.

        An unseen level costs log(n + 1). A constant that moves also costs an ordinary row's whole score, p/2,
        or it would drown in the sum over p variables.
        """
        known, plan = ModelCells.from_model(model, {**needed_columns(model), **constants}), model.fitted_plan
        names = tuple(name for name in known.cells.variables if not is_term(name))
        by_name = {node["name"]: node for node in model.tables["nodes"].to_pylist()}
        nodes, is_constant = (
            [by_name[name] for name in names],
            np.array([name in constants for name in names]),
        )
        slopes, *pasts = (known.slopes(model.tables["regressions"], lag) for lag in range(plan.lags + 1))
        terms = {line for line, _, _ in known.cells.terms}
        loaded = {cell: line for cell, line in known.position.items() if line not in terms}
        return cls(
            known,
            names,
            slopes,
            pasts,
            known.baseline(model),
            Factors.from_table(
                model.tables["loadings"], loaded, slopes, np.where(known.residual > 0, known.residual, 1)
            ),
            np.array([node["status"] in COVARIATES or node["std"] == 0 for node in nodes]) & ~is_constant,
            is_constant,
            np.log([node["n_observed"] + 1.0 for node in nodes]) + is_constant * model.run["n_variables"] / 2,
            {
                i: plan.knots[name].values[0] if name in plan.knots else by_name[name]["mean"]
                for i, name in enumerate(names)
                if constants.get(name) == "numeric"
            },
            plan.segment if plan.segment in known.cells.groups else None,
            FittedMeans.from_table(entities, known.position, model.run["salt"])
            if len(entities := model.tables["entities"])
            else None,
            plan.is_series,
            bool(plan.time),
            plan.is_centred,
            np.array(
                [name in plan.flat_gauges for name in names[: len(names) - len(known.cells.groups)]], bool
            ),
        )

    @property
    def cells(self) -> Cells:
        return self.known.cells

    @property
    def persistence(self) -> dict[str, float]:
        """At most each number's correlation with its step before."""
        known, numbers = self.known, self.names[: len(self.names) - len(self.cells.groups)]
        explained = 1 - known.unexplained / np.where(known.variance > 0, known.variance, np.inf)
        slopes = sum(slopes.diagonal() for slopes in self.pasts)
        return dict(zip(numbers, np.clip(np.minimum(explained, slopes), 0, 1).tolist(), strict=False))

    def judged(self, values: Floats, surroundings: Surroundings) -> Judged:
        """`values` is (cells, n). A neighbour that is unknown counts as expected, with its variance added."""
        known, k = self.known, len(self.names) - len(self.cells.groups)
        departures = self._departures(values, surroundings)
        within = self._within_entities(departures, surroundings)
        innovations, past_variance, unknown = self._innovations(within, values, surroundings)
        variance = known.residual[:k, None] + past_variance
        if self.baseline and surroundings.times is None:
            variance = variance + self._clock_variance[:k, None]
        if unknown.any():
            residuals = innovations - self.slopes @ np.where(unknown, 0, innovations)
            variance = variance + self.slopes[:k].power(2) @ (unknown * known.unexplained[:, None])
        else:
            residuals = innovations - self.slopes @ innovations
        if self.factors:
            residuals -= self.factors.expected(residuals, unknown)
            variance = variance - self.factors.fitted[:k, None]
        contributions = np.empty((len(self.names), values.shape[1]))
        with np.errstate(over="ignore"):
            np.divide(residuals[:k] ** 2, 2 * variance, out=contributions[:k])
            if self.is_series:
                contributions[:k] = self._with_levels(
                    self._tempered(contributions[:k], variance), departures[:k]
                )
        contributions[:k][np.isinf(values[:k])] = np.inf
        if self.cells.groups:
            contributions[k:] = self._of_categories(values, residuals)
        contributions[self.is_constant] = np.nan
        self._add_unseen(contributions, values)
        contributions[self.unscored] = np.nan
        depths = np.zeros(values.shape[1], np.int64) if surroundings.ages is None else surroundings.ages
        return Judged(values, contributions, departures, within, residuals[:k], depths)

    @cached_property
    def _level_starts(self) -> Ints:
        """(categories + 1,) Where each category's cells begin. The last of its cells is for new levels."""
        return self.cells.starts[len(self.cells.numeric) :]

    @cached_property
    def _clock_variance(self) -> Floats:
        """(cells,) What the trend and the cycles add to each residual, where a row's time is unknown."""
        assert self.baseline
        seasons = self.baseline.seasons
        times = seasons.origin + (self.baseline.end - seasons.origin) * (
            np.arange(_CLOCK_POINTS) * _GOLDEN % 1
        )
        left = self.baseline.at(times)
        for lag, slopes in enumerate(self.pasts, 1):
            left -= slopes @ self.baseline.at(times - lag * seasons.step.length)
        return np.asarray(((left - self.slopes @ left) ** 2).mean(axis=1))

    def _departures(self, values: Floats, surroundings: Surroundings) -> Floats:
        """(cells, n) From the fitted means and the clock. A cell that is infinite or a new level has NaN."""
        centre, fitted = self.known.centre[:, None], surroundings.fitted
        departures: Floats = values - (
            centre if fitted is None else np.where(np.isnan(fitted), centre, fitted)
        )
        departures[np.isinf(departures)] = np.nan
        if (is_new := values[self._level_starts[1:] - 1] > 0).any():
            departures[self._level_starts[0] :][np.repeat(is_new, np.diff(self._level_starts), axis=0)] = (
                np.nan
            )
        if self.baseline and surroundings.times is not None and surroundings.depths is not None:
            departures -= self.baseline.at(surroundings.times)
            if (further := self.baseline.further_trend(surroundings.times)).any():
                departures -= further * _goes_on(departures, further, surroundings.depths)
        return departures

    def _within_entities(self, departures: Floats, surroundings: Surroundings) -> Floats:
        is_fitted = surroundings.is_fitted
        if surroundings.means is not None:
            return np.where(
                is_fitted, departures, departures + self.known.centre[:, None] - surroundings.means
            )
        if surroundings.pieces is not None and not is_fitted.all():
            return np.where(is_fitted, departures, centred(departures, surroundings.pieces))
        return departures

    def _innovations(
        self, departures: Floats, values: Floats, surroundings: Surroundings
    ) -> tuple[Floats, Floats | float, Bools]:
        """(cells, n) What the past leaves.

        Also the variance that an unknown past adds to each number, and where a cell is unknown or drowned.
        """
        known, pieces, depths = self.known, surroundings.pieces, surroundings.depths
        is_fitted = surroundings.is_fitted
        if depths is None:
            return departures, 0, np.isnan(departures)

        innovations, past_variance = departures.copy(), np.zeros(departures.shape)
        if len(flat := np.flatnonzero(self.is_flat)):
            departures = departures.copy()  # a flat gauge that has left its range foretells nothing
            departures[flat] = np.where(
                departures[flat] ** 2 > 2 * _FAR * known.variance[flat, None], np.nan, departures[flat]
            )
        for lag, slopes in enumerate(self.pasts, 1):
            past = np.where(depths >= lag, np.roll(departures, lag, axis=1), np.nan)
            innovations -= slopes @ np.nan_to_num(past)
            past_variance += slopes.power(2) @ (np.isnan(past) * known.variance[:, None])
        if len(self.pasts) > 1:  # their slopes may cancel, but no past explains more than the whole variance
            past_variance = np.where(
                depths == 0, np.minimum(past_variance, known.variance[:, None]), past_variance
            )
        unknown = np.isnan(departures) | (past_variance > known.unexplained[:, None])
        if pieces is not None and not is_fitted.all():
            again = _centred_again(innovations, unknown, self._within_segments(pieces, values))
            innovations = np.where(is_fitted, innovations, again)
        return innovations, past_variance[: len(self.names) - len(self.cells.groups)], unknown

    def _with_levels(self, contributions: Floats, departures: Floats) -> Floats:
        """(numbers, n) A lasting shift is soon foretold by its own past, or taken for a new entity's mean.

        So a number also costs what it lies beyond its usual range. Where nothing else is known of it, as in
        the lone row of a new entity, all of its departure counts.
        """
        variance = self.known.variance[: len(departures), None]
        level = departures**2 / (2 * np.where(variance > 0, variance, np.inf))
        level = self._tempered(level, variance)
        beyond: Floats = np.maximum(contributions, level - _USUAL_RANGE**2 / 2)
        return np.where(np.isnan(contributions), level, beyond)

    def _tempered(self, contributions: Floats, variance: Floats) -> Floats:
        """A gauge such as a memory size can stand still for long, and then move by a million deviations.

        Such a move is still an alarm, but grows like a log until it is a real part of the gauge's size.
        """
        if not len(flat := np.flatnonzero(self.is_flat)):
            return contributions
        whole, least = contributions[flat], (FLAT_GAUGE * self.known.mean[flat, None]) ** 2
        slow = np.minimum(whole, _FAR * (1 + np.log(np.maximum(whole / _FAR, 1))))
        contributions[flat] = np.maximum(slow, whole * variance[flat] / np.maximum(least, variance[flat]))
        return contributions

    def _within_segments(self, pieces: Ints, values: Floats) -> Ints:
        if self.segment is None:
            return pieces
        category = list(self.cells.groups).index(self.segment)
        levels = np.nan_to_num(values[slice(*self._level_starts[category : category + 2])])
        return piece_numbers(changes(pieces), levels.argmax(axis=0))

    def _of_categories(self, values: Floats, residuals: Floats) -> Floats:
        """(categories, n) −log of the chance of each one's level, or its mean over a step's levels."""
        levels, first = slice(self._level_starts[0], None), self._level_starts[:-1] - self._level_starts[0]
        shares = self.known.mean[levels, None]
        chances = np.maximum(values[levels] - residuals[levels], _LEAST_PROBABILITY * shares)
        new = self._level_starts[1:] - self._level_starts[0] - 1
        chances[new] = 0
        totals = np.add.reduceat(chances, first)
        chances[new] = 1
        return np.asarray(np.log(totals) - np.add.reduceat(values[levels] * np.log(chances), first))

    def _add_unseen(self, contributions: Floats, values: Floats) -> None:
        k, new_shares = len(self.names) - len(self.cells.groups), values[self._level_starts[1:] - 1]
        contributions[k:] = np.where(new_shares > 0, new_shares * self.unseen[k:, None], contributions[k:])
        for i, usual in self.constants.items():
            has_moved = ~np.isclose(values[i], usual, rtol=_SAME, atol=0) & ~np.isnan(values[i])
            contributions[i, has_moved] = self.unseen[i]


def _goes_on(departures: Floats, further: Floats, depths: Ints) -> Bools:
    """(cells, n) Whether each stretch of steps lies nearer to the trend carried on than to its last level."""
    first = np.flatnonzero(depths == 0)
    gain = np.add.reduceat(np.nan_to_num(further * (2 * departures - further)), first, axis=1)
    return np.repeat(gain > 0, np.diff(first, append=len(depths)), axis=1)


def _centred_again(innovations: Floats, unknown: Bools, pieces: Ints) -> Floats:
    """A slow series leaves its mean unsure, and the innovations know it better."""
    numbers = np.unique(pieces, return_inverse=True)[1]
    members = sparse.csr_array((np.ones(len(pieces)), (np.arange(len(pieces)), numbers)))
    counts = (~unknown @ members).take(numbers, 1)
    again = centred(np.where(unknown, np.nan, innovations), pieces)
    return np.where(np.isnan(again), innovations, again / np.sqrt(1 - 1 / np.maximum(counts, 2)))
