"""Each cell's contribution to its row's score: its negative log-likelihood, given all the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from elemspark.model.model import Model
from elemspark.model.schemas import COVARIATES
from elemspark.monitoring.cells import ModelCells, needed_columns
from elemspark.monitoring.factors import Factors
from elemspark.plan.terms import is_term
from elemspark.summaries.temporal.calendar import Baseline
from elemspark.summaries.temporal.cells import Cells
from elemspark.summaries.temporal.centring import centred, piece_numbers
from elemspark.summaries.temporal.steps import changes
from elemspark.util.arrays import Bools, Floats, Ints, Sparse

_LEAST_PROBABILITY = 0.01  # of a level's overall share: a linear prediction can fall below zero
_SAME = 2e-7  # float32's rounding, as the scored table may store a constant otherwise


@dataclass(frozen=True)
class Surroundings:
    """Where n steps stand in their series. The rows of a plain table have none of this.

    depths   (n,) how many steps in a row come before each
    pieces   (n,) numbers the steps that share an entity's mean
    means    (cells, n) takes the place of `pieces`, where a pass has found each entity's mean
    """

    times: Floats | None = None
    depths: Ints | None = None
    pieces: Ints | None = None
    means: Floats | None = None


@dataclass(frozen=True, eq=False)
class Scorer:
    """A model's regressions as matrices over its cells. `names` has the numbers, and then the categories.

    slopes, pasts   (cells, cells) on the present, and on each step back
    unscored        (names,) covariates, and numbers that vary only by being missing
    is_constant     (names,) those that were constant in the fit, which count only where they move
    unseen          (names,) what a level or a constant's value costs that the fit never saw
    constants       the value of each number that was constant, by its position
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

    @classmethod
    def from_model(cls, model: Model, constants: Mapping[str, str]) -> Scorer:
        """`constants` has the kinds of the constant columns that the table holds.

        An unseen level costs log(n + 1). A constant that moves also costs an ordinary row's whole score, p/2,
        or it would drown in the sum over p variables.
        """
        known, plan = ModelCells.from_model(model, {**needed_columns(model), **constants}), model.plan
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
        )

    @property
    def cells(self) -> Cells:
        return self.known.cells

    def contributions(self, values: Floats, surroundings: Surroundings) -> Floats:
        """(names, n) from the cells' `values` (cells, n).

        A cell that is missing or not scored has NaN, and one that is infinite has infinity. A neighbour that
        is unknown counts as expected, with its variance added.
        """
        known, k = self.known, len(self.names) - len(self.cells.groups)
        innovations, past_variance, unknown = self._innovations(values, surroundings)
        variance = known.residual[:k, None] + past_variance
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
        contributions[:k][np.isinf(values[:k])] = np.inf
        if self.cells.groups:
            contributions[k:] = self._of_categories(values, residuals)
        contributions[self.is_constant] = np.nan
        self._add_unseen(contributions, values)
        contributions[self.unscored] = np.nan
        return contributions

    @cached_property
    def _level_starts(self) -> Ints:
        """(categories + 1,) Where each category's cells begin. The last of its cells is for new levels."""
        return self.cells.starts[len(self.cells.numeric) :]

    def _innovations(
        self, values: Floats, surroundings: Surroundings
    ) -> tuple[Floats, Floats | float, Bools]:
        """(cells, n) What the means, the clock and the past leave.

        Also the variance that an unknown past adds to each number, and where a cell is unknown or drowned.
        """
        known, pieces = self.known, surroundings.pieces
        departures: Floats = values - (
            known.centre[:, None] if surroundings.means is None else surroundings.means
        )
        departures[np.isinf(departures)] = np.nan
        if (is_new := values[self._level_starts[1:] - 1] > 0).any():
            departures[self._level_starts[0] :][np.repeat(is_new, np.diff(self._level_starts), axis=0)] = (
                np.nan
            )
        if self.baseline and surroundings.times is not None:
            departures -= self.baseline.at(surroundings.times)
        departures = departures if pieces is None else centred(departures, pieces)
        if surroundings.depths is None:
            return departures, 0, np.isnan(departures)
        innovations, past_variance = departures.copy(), np.zeros(departures.shape)
        for lag, slopes in enumerate(self.pasts, 1):
            past = np.where(surroundings.depths >= lag, np.roll(departures, lag, axis=1), np.nan)
            innovations -= slopes @ np.nan_to_num(past)
            past_variance += slopes.power(2) @ (np.isnan(past) * known.variance[:, None])
        unknown = np.isnan(innovations) | (past_variance > known.unexplained[:, None])
        if pieces is not None:
            innovations = _centred_again(innovations, unknown, self._within_segments(pieces, values))
        return innovations, past_variance[: len(self.names) - len(self.cells.groups)], unknown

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


def _centred_again(innovations: Floats, unknown: Bools, pieces: Ints) -> Floats:
    """A slow series leaves its mean unsure, and the innovations know it better."""
    numbers = np.unique(pieces, return_inverse=True)[1]
    members = sparse.csr_array((np.ones(len(pieces)), (np.arange(len(pieces)), numbers)))
    counts = (~unknown @ members).take(numbers, 1)
    again = centred(np.where(unknown, np.nan, innovations), pieces)
    return np.where(np.isnan(again), innovations, again / np.sqrt(1 - 1 / np.maximum(counts, 2)))
