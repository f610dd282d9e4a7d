"""How much each variable's behaviour changed between two tables, and which changes stand out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elemspark.comparison.measures import Neighbours
from elemspark.comparison.shifts import mean_shift, rescaling_by_knots, unforeseen_shift
from elemspark.covariance.dense import DenseCovariances
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.temporal.leads import VarFit
from elemspark.estimation.temporal.regressions import Regression, pseudo_inverse, regressed, residual_recipes
from elemspark.inference.fold_variance import FoldVariance
from elemspark.inference.inflation import VarianceEstimator
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.shapes import EXACT, Shapes
from elemspark.model.variables import Variable
from elemspark.plan.plan import Plan
from elemspark.plan.transforms import FLAT_GAUGE
from elemspark.util.arrays import Bools, Floats, Sparse, times_dense

_NOTABLE, _CHANCE = 0.05, 12  # a change stands out from so many nats a row, and so many for each parameter
_STRETCHES, _JUDGED_ROWS = 8, 2**14
# A swing beyond so many standard errors raises the bar by this power of it.
_SWING_ERRORS, _SWING_POWER = 2, 8
_MOST_BAR = 10  # times the square of the swing
_LEAST_EVENTS = 10  # rows that differ from a constant, or its change may be chance


@dataclass(frozen=True)
class Change:
    """In nats a row: equation 29 of docs/inference.md."""

    size: float
    stands_out: bool


@dataclass(frozen=True)
class _Side:
    """The standardised features of one table, each variable's regression among them, and their rows."""

    correlation: Floats
    regressions: Sequence[Regression]
    variance_estimator: VarianceEstimator | None
    n_rows: Floats


def changes_in_series(var_fits: Sequence[VarFit]) -> dict[str, Change]:
    """Given the past. Both sides must have the same regressors."""
    before, after = (var_fit.stack for var_fit in var_fits)
    sides = [
        _Side(
            one.source.correlation.matrix,
            one.regressions,
            one.variance_estimator,
            np.array([one.least_rows(regression) for regression in one.regressions]),
        )
        for one in var_fits
    ]
    floors = [
        FLAT_GAUGE * column.mean / column.std / scale if column.name in before.summary.plan.flat_gauges else 0
        for column, scale in zip(before.columns.variables, before.scale, strict=True)
    ]
    mapping, shift = sparse.diags(after.stacked_scale / before.stacked_scale), unforeseen_shift(before, after)
    changes = _changes(
        sides[0], sides[1], sparse.csr_array(mapping), shift / before.stacked_scale, np.square(floors)
    )
    return dict(zip(before.features.names.to_pylist(), changes, strict=True))


def changes_in_rows(
    covariances: Sequence[ResidualCovariance], plans: Sequence[Plan], neighbours: Neighbours
) -> dict[str, Change]:
    """Given the neighbours that a variable has on either side."""
    before, after = (covariance.features for covariance in covariances)
    names, sides = before.names.to_pylist(), []
    if names != after.names.to_pylist() or before.coding.shape != after.coding.shape:
        return {}
    position = {name: i for i, name in enumerate(names)}
    lists = [
        np.array([position[one] for one in (name, *sorted(neighbours[name])) if one in position])
        for name in names
    ]
    for covariance in covariances:
        source = covariance.source
        assert isinstance(source, DenseCovariances)
        matrix, n_rows = source.correlation.matrix, _rows_of(covariance.features.variables, source.shapes)
        sides.append(
            _Side(matrix, regressed(matrix, source.shapes, lists), covariance.variance_estimator, n_rows)
        )
    offsets, factors = rescaling_by_knots(after, *plans)
    mapping = sparse.csr_array(before.coding.T @ sparse.diags(factors) @ after.loading)
    has_means = not (plans[0].is_centred or plans[0].accounted)
    shift = before.coding.T @ mean_shift(before, after, offsets, factors) * has_means
    return dict(zip(names, _changes(sides[0], sides[1], mapping, shift, np.zeros(len(names))), strict=True))


def change_of_constant(before: Variable, after: Variable) -> Change:
    """Of a column's own distribution. A constant counts as varying by a hundredth of the column's size."""
    if before.kind != "numeric":
        old, new = (dict(zip(side.levels, side.shares, strict=True)) for side in (before, after))
        least = 1 / ((before.n_observed or 0) + 1)
        size = sum(share * np.log(share / old.get(level, least)) for level, share in new.items())
        moved = max(abs(old.get(level, 0) - new.get(level, 0)) for level in {*old, *new})
        return Change(
            max(size, 0), moved * min(before.n_observed or 0, after.n_observed or 0) >= _LEAST_EVENTS
        )
    least = FLAT_GAUGE * max(abs(before.mean), abs(after.mean), before.std, after.std)
    old_std, new_std = max(before.std, least), max(after.std, least)
    size = ((new_std**2 + (after.mean - before.mean) ** 2) / old_std**2 - 1) / 2 - np.log(new_std / old_std)
    n_events = min(before.n_observed or 0, after.n_observed or 0) / (
        max(before.skewness**2, after.skewness**2) + 1
    )
    return Change(float(size), bool(size > 1 and n_events >= _LEAST_EVENTS))


def standing_out(changes: Mapping[str, Change]) -> list[str]:
    """The largest first."""
    return sorted(
        (name for name in changes if changes[name].stands_out), key=lambda name: -changes[name].size
    )


def _rows_of(variables: Sequence[Variable], shapes: Shapes) -> Floats:
    return np.array([min(variable.n_observed or 1, shapes.n_rows) for variable in variables], float)


def _changes(before: _Side, after: _Side, mapping: Sparse, shift: Floats, floors: Floats) -> list[Change]:
    """How much worse the earlier regressions predict the later rows than their own do.

    `mapping` and `shift` take the later features to the earlier ones. `floors` are least residual variances.
    """
    recipes = residual_recipes(before.regressions, len(before.correlation))
    offsets, later, changes = recipes @ shift, sparse.csr_array(recipes @ mapping), []
    products, widths = times_dense(later, after.correlation), [len(one.slopes) for one in before.regressions]
    is_lasting = _last(before, after, recipes, later, offsets, np.repeat(floors, widths), widths)
    for i, (old, new, stop) in enumerate(
        zip(before.regressions, after.regressions, np.cumsum(widths), strict=True)
    ):
        own = slice(stop - widths[i], stop)
        floor, to_earlier = floors[i] * np.eye(widths[i]), mapping[own, own].toarray()
        errors = later[own] @ products[own].T + np.outer(offsets[own], offsets[own]) + floor
        weighing = pseudo_inverse(old.residual + floor)
        ratios = np.linalg.eigvals(weighing @ (to_earlier @ new.residual @ to_earlier.T + floor)).real
        ratios = np.maximum(ratios[np.abs(ratios) > EXACT**2], EXACT)
        size = max(np.trace(weighing @ errors) - len(ratios) - np.log(ratios).sum(), 0) / 2
        chance = widths[i] * (len(old.features) + 1) * (1 / before.n_rows[i] + 1 / after.n_rows[i])
        changes.append(Change(float(size), bool(size > _NOTABLE + _CHANCE / 2 * chance and is_lasting[i])))
    return changes


def _last(
    before: _Side,
    after: _Side,
    recipes: Sparse,
    later: Sparse,
    offsets: Floats,
    floors: Floats,
    widths: Sequence[int],
) -> Bools:
    """(variables,) Whether most later stretches are predicted far worse than any earlier one.

    Real errors come in bursts, and their size varies from day to day. Without rows or folds, none can tell.
    """
    old, new = _errors_by_stretch(before, recipes), _errors_by_stretch(after, later)
    if old is None or new is None:
        return np.ones(len(widths), bool)
    first = np.cumsum(widths) - widths
    old, new = (
        np.add.reduceat(errors + floors[:, None], first) for errors in (old, new + offsets[:, None] ** 2)
    )
    usual = np.maximum(old.mean(axis=1), EXACT)
    swing = np.maximum(old.max(axis=1) / usual, usual / np.maximum(np.median(old, axis=1), EXACT))
    by_chance = 1 + _SWING_ERRORS * np.sqrt(2 * _STRETCHES / np.minimum(before.n_rows, _JUDGED_ROWS))
    bar = swing * np.maximum(swing / by_chance, 1) ** _SWING_POWER
    return np.asarray(np.median(new, axis=1) / usual > np.minimum(bar, swing**2 * _MOST_BAR))


def _errors_by_stretch(side: _Side, recipes: Sparse) -> Floats | None:
    """(recipes, stretches) Their mean squares."""
    estimator = side.variance_estimator
    if isinstance(estimator, SandwichVariance) and (n_rows := len(estimator.rows)) >= 4 * _STRETCHES:
        length, variables = (
            min(n_rows, _JUDGED_ROWS) // _STRETCHES,
            np.arange(len(estimator.rows.shapes.widths)),
        )
        firsts = np.linspace(0, n_rows - length, _STRETCHES).astype(int).tolist()
        stretches = (estimator.rows.cells(variables, slice(first, first + length)) for first in firsts)
        return np.array([np.square(recipes @ cells).mean(axis=1) for cells in stretches]).T
    if isinstance(estimator, FoldVariance):
        parts, coded = estimator.folds.stretches.thinned(_STRETCHES), recipes @ estimator.coding
        return np.asarray(np.einsum("ji,kji->jk", coded, coded @ parts.products) / parts.mass)
    return None
