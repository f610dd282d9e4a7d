"""The leads: each past in a variable's regression, tested given the others and confirmed on the rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import Correlation
from elemspark.covariance.dense import DenseCovariances
from elemspark.estimation.search.candidates import Candidates, EdgeCriteria
from elemspark.estimation.search.curves import are_plausible
from elemspark.estimation.search.edges import Edges, among
from elemspark.estimation.search.neighbours import select_all
from elemspark.estimation.search.stepwise import EVERYONE
from elemspark.estimation.temporal.identities import lists_with_identities, relations_in
from elemspark.estimation.temporal.nickell_bias import unbiased
from elemspark.estimation.temporal.regressions import (
    Regression,
    own_pasts,
    pseudo_inverse,
    regressed,
    residual_recipes,
)
from elemspark.estimation.temporal.rows import DerivedRows, PanelVariance
from elemspark.estimation.temporal.search import searched_pasts
from elemspark.estimation.temporal.stack import Stack
from elemspark.inference.inflation import Pairs, VarianceEstimator, VarianceInflation
from elemspark.inference.significance import excludes_zero, q_values
from elemspark.model.neighbourhood import Neighbourhood, Search
from elemspark.model.shapes import EXACT, Shapes
from elemspark.util.arrays import Floats, Ints, starts

_SEARCHES = 3  # within entities, each on the covariance as the last one's regressions correct it
# Chance leads come in bunches, as targets share their innovations and lags their source. So they get a
# third of --fdr, and then few runs exceed it.
_BUNCHING = 3
# Planted panels of 3 to 12 steps set these: with less damping chance leads come, and with more true ones go.
_LEAST_DAMPING, _AMPLIFIED = 0.3, 1.5
_WANDERING, _WANDERS, _LEVEL_SHARE = 1.5, 40, 3  # equation 24


@dataclass(frozen=True, eq=False)
class VarFit:
    """What the past explains. A lead's `first` is its target, and its `second` a stacked variable."""

    stack: Stack
    source: DenseCovariances
    rows: DerivedRows | None
    lists: list[Ints]
    leads: Edges
    criteria: EdgeCriteria

    @classmethod
    def from_stack(cls, stack: Stack, criteria: EdgeCriteria) -> VarFit:
        shapes, lags, correlation = stack.shapes, stack.summary.plan.lags, stack.correlation
        lists = searched_pasts(correlation, shapes, lags, criteria.min_weight)
        for last in range(_SEARCHES)[::-1] if stack.distances is not None else ():
            correlation = _unbiased(stack, correlation, lists)
            lists = searched_pasts(correlation, shapes, lags, criteria.min_weight) if last else lists
        source = DenseCovariances(correlation, shapes)
        var_fit = cls(stack, source, stack.rows(), lists, Edges.none(), criteria)
        if not lags:
            return var_fit
        var_fit = _LeadCandidates(var_fit).result()
        if var_fit._amplification.max() < _AMPLIFIED:
            return var_fit
        source = DenseCovariances(
            _unbiased(stack, correlation, var_fit.lists), shapes
        )  # less the chance leads
        return _LeadCandidates(replace(var_fit, source=source)).result()

    @property
    def variance_estimator(self) -> VarianceEstimator | None:
        if self.rows:
            return PanelVariance(self.rows, self.stack.totals.n_free / self.stack.totals.n_rows, leads=True)
        if (by_folds := self.stack.fold_variance(self.source.correlation)) is None:
            return None
        return replace(
            by_folds, probes=residual_recipes(self.regressions, len(self.source.correlation.matrix))
        )

    @cached_property
    def regressions(self) -> list[Regression]:
        return regressed(self.source.correlation.matrix, self.stack.shapes, self.lists)

    @cached_property
    def forecasts(self) -> list[Regression]:
        """The regressions that leave the innovations. Only identities make them differ from the leads'."""
        stack = self.stack
        if not stack.summary.plan.lags:
            return self.regressions
        lists = lists_with_identities(stack.correlation.matrix, stack.shapes, self.regressions)
        return regressed(self.source.correlation.matrix, stack.shapes, lists) if lists else self.regressions

    def least_rows(self, fit: Regression) -> float:
        """Those that have all a regression's variables, if gaps fall at random."""
        stack = self.stack
        shares = (
            np.diagonal(stack.totals.pairs)[np.unique(fit.members % len(stack.scale))] / stack.totals.n_rows
        )
        return float(max(stack.shapes.n_rows * shares.prod(), 1))

    def tests(self) -> tuple[Edges, Search]:
        """Of every past in the regressions, given the others."""
        shapes, none = self.stack.shapes, np.zeros(0, np.int64)
        solved = self.source.solve(partial(select_all, shapes, EVERYONE), self.lists)
        fits = {regression.target: regression for regression in solved}
        for source in np.unique(np.concatenate([members[1:] for members in self.lists])).tolist():
            width = shapes.widths[source]
            fits[source] = Neighbourhood.untested(source, none, np.zeros((width, 0)), np.eye(width))
        searched = Search(fits, {})
        pairs = [(int(members[0]), source) for members in self.lists for source in members[1:].tolist()]
        return among(searched, shapes, pairs), searched

    def inflation(self, leads: Edges) -> VarianceInflation:
        if not len(leads):
            return VarianceInflation.full(0)
        variance_estimator, shapes = self.variance_estimator, self.stack.shapes
        inflation = (
            variance_estimator.inflation(_pairs(self.regressions, leads, shapes))
            if variance_estimator
            else VarianceInflation.full(len(leads))
        )
        amplified = self._amplification[[leads.first, leads.second % len(self.lists)]].max(axis=0)
        return replace(inflation, design_effect=inflation.design_effect * self._wandering(leads) * amplified)

    @cached_property
    def _amplification(self) -> Floats:
        """(variables,) Equation 45. The correction of Nickell's bias feeds on its own errors."""
        if self.stack.distances is None:
            return np.ones(len(self.lists))
        plain = regressed(self.stack.correlation.matrix, self.stack.shapes, self.lists)
        before, after = (
            np.array([np.trace(fit.residual) for fit in fits]) for fits in (plain, self.regressions)
        )
        feedback = 2 * (1 - before / np.maximum(after, EXACT)) * (after > EXACT)
        return np.asarray(np.clip(1 - feedback, _LEAST_DAMPING, 1) ** -2.0)

    def _wandering(self, leads: Edges) -> Floats:
        """(leads,) Equation 24. By chance alone, a random walk seems drawn to any other's level."""
        matrix, shapes, p = self.source.correlation.matrix, self.stack.shapes, len(self.lists)
        alone = regressed(matrix, shapes, own_pasts(p, self.stack.summary.plan.lags))
        shares = np.array([np.abs(np.trace(one.residual)) / len(one.residual) for one in alone])
        blocks, sources = blocks_of(self.regressions, leads, shapes), leads.second % p
        precisions = np.array(
            [np.diagonal(fit.precision)[source_features].mean() for fit, source_features in blocks]
        )
        is_level = (_LEVEL_SHARE * shares[sources] * precisions < 1) & (sources != leads.first)
        slowness = 1 / (1 + (shares * shapes.n_rows / _WANDERS) ** 2)
        return np.asarray(1 + _WANDERING * is_level * np.sqrt(slowness[leads.first] * slowness[sources]))


def _unbiased(stack: Stack, so_far: Correlation, lists: list[Ints]) -> Correlation:
    """Correct Nickell's bias, as the regressions on these `lists` give it."""
    assert stack.distances is not None
    plain, shapes = stack.correlation.matrix, stack.shapes
    correction = unbiased(plain, shapes, lists, stack.distances) - plain
    if (null := relations_in(plain, shapes, regressed(so_far.matrix, shapes, lists))).size:
        within = np.kron(np.eye(len(plain) // len(null)), np.eye(len(null)) - null @ np.linalg.pinv(null))
        correction = within @ correction @ within  # so that a total stays one
    return replace(so_far, matrix=plain + correction)


class _LeadCandidates(Candidates):
    """Leads between columns are judged among themselves, or the own lags would lower their bar."""

    def __init__(self, var_fit: VarFit) -> None:
        super().__init__(var_fit.source, var_fit.rows, var_fit.criteria)
        self.n_variables, self.lags = len(var_fit.lists), var_fit.stack.summary.plan.lags
        self.n_tests = _BUNCHING * self.n_variables * (self.n_variables - 1) * self.lags
        self._hold(var_fit)

    def result(self) -> VarFit:
        kept, fdr = self.confirmed(self.n_tests)[1], self.criteria.fdr
        own_lags = self._on_rows(self.own_lags[self.own_lags.p_value <= fdr])
        n_tests = _BUNCHING * self.n_variables**2 * self.lags
        q = q_values(np.append(own_lags.p_value, kept.p_value), n_tests)[: len(own_lags)]
        leads = kept + replace(own_lags, q_value=q)[q <= fdr]
        return replace(self.var_fit, leads=leads[excludes_zero(leads.weight, leads.error)])

    def judged(self, is_last: bool) -> Edges:
        """The rows can only lower a lead's standing, so they are not asked while the sums drop some."""
        by_sums = self.crossing.benjamini_hochberg(self.crossing.p_value, self.n_tests, self.criteria.fdr)
        return (
            self._on_rows(self.crossing) if is_last or len(by_sums) == len(self.crossing) else self.crossing
        )

    def narrow(self, judged: Edges, kept: Edges) -> None:
        lists = [
            np.append(old[: self.lags + 1], kept.second[kept.first == old[0]]) for old in self.var_fit.lists
        ]
        self._hold(replace(self.var_fit, lists=lists))

    def _hold(self, var_fit: VarFit) -> None:
        self.var_fit, (tested, self.searched) = var_fit, var_fit.tests()
        is_own_lag = tested.second % self.n_variables == tested.first
        self.own_lags, self.crossing = tested[is_own_lag], tested[~is_own_lag]

    def _on_rows(self, leads: Edges) -> Edges:
        if not len(leads):
            return leads
        inflation = self.var_fit.inflation(leads)
        leads = self.at_real_worth(leads, self.searched, inflation)
        leads, stack = replace(leads, error=inflation.error(leads.error)), self.var_fit.stack
        curved = np.tile([variable.is_curved for variable in stack.features.variables], self.lags + 1)
        if not curved.any():
            return leads
        plausible = are_plausible(leads, self.searched, stack.shapes, curved, self.criteria.min_weight)
        return replace(leads, p_value=np.where(plausible, leads.p_value, 1))


def with_shared_regressors(var_fits: Sequence[VarFit]) -> Sequence[VarFit]:
    """Give each side's regressions the leads of every side, so that all leave the same innovations."""
    if len(var_fits) == 1:
        return var_fits
    n_own = var_fits[0].stack.summary.plan.lags + 1
    lists = [
        np.append(of_sides[0][:n_own], np.unique(np.concatenate([members[n_own:] for members in of_sides])))
        for of_sides in zip(*(var_fit.lists for var_fit in var_fits), strict=True)
    ]
    return [replace(var_fit, lists=lists) for var_fit in var_fits]


def blocks_of(fits: Sequence[Regression], leads: Edges, shapes: Shapes) -> Iterator[tuple[Regression, slice]]:
    """For each lead, its target's regression and where its source lies among the features given there."""
    for target, source in zip(leads.first.tolist(), leads.second.tolist(), strict=True):
        fit = fits[target]
        first = int(np.flatnonzero(fit.given == shapes.starts[source])[0])
        yield fit, slice(first, first + int(shapes.widths[source]))


def _pairs(fits: Sequence[Regression], leads: Edges, shapes: Shapes) -> Pairs:
    """v is the source given the regression's other members, and u the target given the same."""
    sides: list[list[Floats]] = [[], []]
    for fit, source_features in blocks_of(fits, leads, shapes):
        slopes, rows = fit.slopes[:, source_features], fit.precision[source_features]
        source = (
            pseudo_inverse(rows[:, source_features]) @ rows
            if slopes.size > 1
            else rows / max(rows[0, source_features.start], 1e-300)
        )
        left, _, right = np.linalg.svd(slopes) if slopes.size > 1 else np.ones((3, 1, 1))
        sides[0].append(np.append(left[:, 0], left[:, 0] @ (slopes @ source - fit.slopes)))
        sides[1].append(np.append(np.zeros(len(slopes)), right[0] @ source))
    columns = [fits[target].features for target in leads.first.tolist()]
    places, size = (
        (np.concatenate(columns), starts(np.array(list(map(len, columns))))),
        int(shapes.starts[-1]),
    )
    u, v = (sparse.csr_array((np.concatenate(side), *places), shape=(len(leads), size)) for side in sides)
    return Pairs(leads.first, leads.second, sparse.csr_array(sparse.identity(size)), u, v)
