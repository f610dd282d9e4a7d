"""Each variable's standardised deviations: from its own level, and from what its neighbours predict."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elemspark.monitoring.contributions import Judged, Scorer
from elemspark.monitoring.runs import repeats
from elemspark.plan.transforms import FLAT_GAUGE
from elemspark.util.arrays import Bools, Floats, Ints

FARTHEST = 1e6  # deviations, at which an infinite cell counts too
_LEAST_MOVE = 3  # deviations, that a constant gets for moving at all
_LEAST_SCALE = 0.5  # of the deviation that the model expects
_NEW_ENTITY_RANGE = 4  # deviations of the whole table, within which a new entity's level is its own affair


@dataclass(frozen=True)
class Deviations:
    """All but `depths` are (names, n). Neither deviation uses the past, so an odd row leaves no echo.

    marginal      in the variable's own deviations; for a category, √(2 · its contribution); 0 where missing
    conditional   given the neighbours, in residual deviations
    is_missing    of the variables that are scored
    is_repeat     whether a number equals its step or its row before
    has_moved     whether a constant has another value, or a number is infinite
    unexpected    (numbers, n) the conditional deviation in the cells' own units
    """

    marginal: Floats
    conditional: Floats
    contributions: Floats
    is_missing: Bools
    is_repeat: Bools
    has_moved: Bools
    depths: Ints
    unexpected: Floats | float = 0

    @classmethod
    def from_judged(cls, scorer: Scorer, judged: Judged) -> Deviations:
        k, shape, contributions = len(judged.residuals), judged.contributions.shape, judged.contributions
        marginal, conditional = np.empty((2, *shape), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            left = _fill_numbers(scorer, judged, marginal[:k], conditional[:k])
            marginal[k:] = conditional[k:] = np.sqrt(2 * np.maximum(contributions[k:], 0))
            has_moved = find_moved(scorer, judged)
            for i, usual in scorer.constants.items():
                moves = (judged.values[i] - usual) / (FLAT_GAUGE * (abs(usual) or 1))
                marginal[i] = conditional[i] = np.where(has_moved[i], moves + _LEAST_MOVE * np.sign(moves), 0)
        for lines in (marginal, conditional):
            if has_moved.any():
                lines[np.isinf(contributions)] = FARTHEST
            lines[scorer.unscored] = 0
            np.clip(lines, -FARTHEST, FARTHEST, out=lines)
            if np.isnan(lines.sum()):
                np.copyto(lines, 0, where=np.isnan(lines))
        is_missing, is_repeat = find_missing(scorer, judged), repeats(scorer, judged)
        return cls(
            marginal, conditional, contributions, is_missing, is_repeat, has_moved, judged.depths, left
        )

    @cached_property
    def held(self) -> tuple[Floats, Floats]:
        """Both deviations, where a missing cell keeps the last value of its stretch."""
        if not self.is_missing.any():
            return self.marginal, self.conditional
        positions = np.where(
            self.is_missing & (self.depths > 0), 0, np.arange(len(self.depths), dtype=np.int32)
        )
        last = np.maximum.accumulate(positions, axis=1)
        return np.take_along_axis(self.marginal, last, 1), np.take_along_axis(self.conditional, last, 1)

    def earlier(self, lines: Floats, lag: int) -> Floats:
        """So many steps back, and 0 before a stretch begins."""
        shifted = np.empty_like(lines)
        shifted[:, lag:] = lines[:, :-lag]
        shifted[:, self.depths < lag] = 0
        return shifted


def find_missing(scorer: Scorer, judged: Judged) -> Bools:
    """(names, n)"""
    cells, n_numbers = scorer.cells, len(judged.residuals)
    first_cells = np.append(np.arange(n_numbers), cells.starts[len(cells.numeric) : -1])
    is_missing: Bools = np.isnan(judged.values)[first_cells]
    is_missing[scorer.unscored] = False
    return is_missing


def find_moved(scorer: Scorer, judged: Judged) -> Bools:
    """(names, n)"""
    has_moved: Bools = np.isinf(judged.contributions)
    has_moved[scorer.is_constant] = judged.contributions[scorer.is_constant] > 0
    return has_moved


def unit_variances(scorer: Scorer) -> Floats:
    """(2, numbers) Of both deviations. A flat gauge's unit is at least a hundredth of its size."""
    known, k = scorer.known, len(scorer.is_flat)
    least = np.maximum((FLAT_GAUGE * known.mean[:k] * scorer.is_flat) ** 2, np.finfo(float).tiny)
    return np.asarray(np.maximum([known.variance[:k], known.residual[:k]], least))


def least_scales(scorer: Scorer) -> Floats:
    """(2, names) Of both deviations, however still the fitted rows were. Rounding must not look large."""
    k, least = len(scorer.is_flat), np.full((2, len(scorer.names)), _LEAST_SCALE)
    least[0, :k] *= np.sqrt(
        np.maximum(scorer.known.unexplained, scorer.known.residual)[:k] / unit_variances(scorer)[0]
    )
    least[:, scorer.is_constant] = least[:, np.flatnonzero(scorer.is_flat)] = 1
    return np.asarray(np.minimum(least, 1))


def _fill_numbers(scorer: Scorer, judged: Judged, marginal: Floats, conditional: Floats) -> Floats:
    """(numbers, n) each. Also returns the conditional deviations in the cells' own units."""
    known, k, within = scorer.known, len(judged.residuals), judged.centred
    total, variance = unit_variances(scorer)[..., None]
    std, unknown = np.sqrt(total), np.isnan(within)
    if has_unknown := unknown.any():
        variance = variance + scorer.slopes[:k].power(2) @ (unknown * known.variance[:, None])
    left = judged.residuals
    if scorer.is_series:
        left = within - scorer.slopes @ (np.where(unknown, 0, within) if has_unknown else within)
        # The factors of a timed series describe its innovations, and not its levels.
        if scorer.factors and not scorer.is_timed:
            left -= scorer.factors.expected(left, unknown)
    np.multiply(within[:k], 1 / std, out=marginal, casting="same_kind")
    np.multiply(left[:k], variance**-0.5, out=conditional, casting="same_kind")
    if within is not judged.departures:
        level = (judged.departures[:k] - np.nan_to_num(within[:k])) / std
        marginal[:] = np.nan_to_num(marginal) + level - np.clip(level, -_NEW_ENTITY_RANGE, _NEW_ENTITY_RANGE)
    return left[:k]
