"""The stacked features as the tests take them: within entities, and with the clock's part taken out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from elemspark.covariance.correlation import Correlation
from elemspark.estimation.folds.reading import fold_variance
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.estimation.temporal.baseline import Explained, explained_by_clock
from elemspark.estimation.temporal.nickell_bias import pairs_at_distance
from elemspark.estimation.temporal.regressions import own_pasts, regressed, stacked_shapes
from elemspark.estimation.temporal.rows import DerivedRows, Filling
from elemspark.estimation.temporal.totals import Totals
from elemspark.inference.fold_variance import FoldVariance
from elemspark.model.features import Features
from elemspark.model.shapes import EXACT, Shapes, Whitening
from elemspark.model.variables import Variable
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Sums
from elemspark.util.arrays import Floats

_ROUNDING = 1e-22  # of a column's variance: what float64 leaves of one that is constant within entities
_FAINT = 1e-6  # the variance of noise that the correction of Nickell's bias can pass over
_LEAST_ROWS = 5
BLURRED_WEIGHT = 0.1  # planted steps and spikes of up to six deviations left false edges of up to 0.08


@dataclass(frozen=True, eq=False)
class Stack:
    """`columns` are the features of the steps as they came, in which `totals` and `explained` are given.

    `scale` (variables,) is what is left of each one's deviation. Divided by it they are `features`, whose
    stacked form has the `shapes` and the `correlation`.
    """

    summary: Summary
    columns: Features
    totals: Totals
    explained: Explained
    scale: Floats
    features: Features
    shapes: Shapes
    correlation: Correlation
    statuses: dict[str, str]  # of the variables that leave nothing to model

    @classmethod
    def from_summary(cls, summary: Summary, columns: Features) -> Stack:
        totals = Totals.from_sums(summary.sums, summary, columns)
        lags, widths = summary.plan.lags, columns.shapes.widths
        covariance, seen = totals.covariance(), np.diagonal(totals.pairs)[: len(widths)]
        shapes = replace(
            columns.shapes, has_missing=seen < totals.n_rows, discrete=np.zeros(len(widths), bool)
        )
        stacked = stacked_shapes(shapes, lags)
        explained = explained_by_clock(totals, covariance, stacked, lags)
        n_rows = max(totals.n_free - len(explained.loadings), 1)
        matrix = (covariance - explained.loadings.T @ explained.loadings) * (max(totals.n_free, 1) / n_rows)

        whole, rest = (
            np.add.reduceat(np.diagonal(one), stacked.starts[:-1])[: len(widths)]
            for one in (covariance, matrix)
        )
        residual_variances = np.array(
            [np.trace(one.residual) for one in regressed(matrix, stacked, own_pasts(len(widths), lags))]
        )
        statuses = np.select(
            [
                seen < min(_LEAST_ROWS + lags, totals.n_rows),
                np.abs(residual_variances) <= np.maximum(EXACT * whole, _ROUNDING),
            ],
            ["sporadic" if lags else "explained", "explained"],
            "",
        )
        for segment in np.flatnonzero((statuses != "") & (np.array(columns.names) == summary.plan.segment)):
            _as_noise(slice(*stacked.starts[segment : segment + 2]), matrix, covariance)
            statuses[segment], rest[segment] = "", widths[segment]
        scale = np.sqrt(np.maximum(np.abs(rest) / widths, _ROUNDING**2))
        outer = np.outer(*[np.repeat(np.tile(scale, lags + 1), stacked.widths)] * 2)
        correlation = Correlation(matrix / outer)
        if totals.has_missing:
            overlap = totals.overlap()[np.ix_(totals.owner, totals.owner)]
            kappa = np.tile(shapes.kappa(np.arange(len(widths))), lags + 1)
            excess = Correlation(covariance / outer, overlap).missing_excess(kappa)
            correlation = Correlation(correlation.matrix, overlap, excess)
        shapes = replace(shapes, n_rows=round(n_rows))
        variances = [np.eye(width) * size**2 for width, size in zip(widths, scale, strict=True)]
        return cls(
            summary,
            columns,
            totals,
            explained,
            scale,
            columns.of_residuals(Whitening.of_blocks(shapes, variances, least=0), shapes),
            stacked_shapes(shapes, lags),
            correlation,
            {
                variable.name: str(status)
                for variable, status in zip(columns.variables, statuses, strict=True)
                if status
            },
        )

    @property
    def stacked_scale(self) -> Floats:
        """(stacked,) The `scale` of each feature's variable."""
        return np.repeat(np.tile(self.scale, self.summary.plan.lags + 1), self.shapes.widths)

    @property
    def distances(self) -> Floats | None:
        """What `centring_bias` needs, where there is such a bias."""
        spans = self.totals.spans
        return (
            None
            if spans is None or not self.summary.plan.lags
            else pairs_at_distance(spans, self.totals.n_free)
        )

    @property
    def has_blurred_cycle(self) -> bool:
        """Whether its cycle is sharper than its slices saved, so that a part of it stays in the sums."""
        calendar = self.totals.calendar
        return bool(calendar and not calendar.blurred.isdisjoint(self.explained.harmonics.tolist()))

    def criteria(self, asked: EdgeCriteria) -> EdgeCriteria:
        """With a least weight that the links which a blurred cycle leaves do not reach."""
        return replace(asked, min_weight=max(asked.min_weight, BLURRED_WEIGHT * self.has_blurred_cycle))

    def level(self) -> Floats:
        """(stacked,) The features' means, with whatever the scan took off put back."""
        if not self.summary.removed:
            return self.totals.mean
        margins, numbers = self.summary.margins_with_terms, self.columns.numbers
        lines = [margins.numeric_position[name] for name in numbers]
        departures = (margins.centre + margins.offset)[lines] - list(numbers.values())
        coding, mean = self.columns.coding[: len(numbers)], self.totals.mean.copy()
        features = np.unique(coding.indices)
        mean.reshape(self.summary.plan.lags + 1, -1)[:, features] = (departures @ coding)[features]
        return mean

    def filling(self) -> Filling:
        return Filling(
            self.summary, self.columns, self.totals.mean, self.explained.baseline, self.stacked_scale
        )

    def rows(self) -> DerivedRows | None:
        sample = self.summary.sample
        if sample is None:
            return None
        filling = self.filling()
        return DerivedRows(sample, self.shapes, filling, filling)

    def moments(self, sums: Sums) -> tuple[Floats, Floats]:
        """Sum what the mean and the baseline leave of a segment's features, and their products."""
        baseline, mean, scale = self.explained.baseline, self.totals.mean, self.stacked_scale
        part = (
            self.totals if sums is self.summary.sums else Totals.from_sums(sums, self.summary, self.columns)
        )
        pairs, by_unit = part.pairs[np.ix_(part.owner, part.owner)], part.sums[:, part.owner]
        totals = np.diagonal(by_unit) - mean * np.diagonal(pairs)
        products = part.products - by_unit * mean - (by_unit * mean).T + np.outer(mean, mean) * pairs
        if baseline and part.calendar:
            calendar = part.calendar.counted_from(baseline.seasons.origin)
            seen, share = calendar.seen[:, part.owner], pairs / part.n_rows
            totals -= (baseline.slopes * seen).sum(axis=0) * (not self.summary.plan.is_centred)
            across = baseline.slopes.T @ (calendar.products - seen * mean)
            across *= share / np.maximum(np.diagonal(share), 1e-300)
            products += baseline.slopes.T @ (calendar.gram @ baseline.slopes) * share - across - across.T
        unit = self.summary.statistics.margins.unit
        return totals / scale * unit, products / np.outer(scale, scale) * unit

    def fold_variance(self, correlation: Correlation) -> FoldVariance | None:
        free = self.totals.n_free / self.totals.n_rows
        return fold_variance(self.summary, self.columns, correlation, self.shapes, self.stacked_scale, free)


def usable_stacks(sides: Sequence[Summary], variables: list[Variable]) -> tuple[list[Variable], list[Stack]]:
    """A stack of each side, in the variables that leave something to model on all of them; or none."""
    n_rows = sum(side.margins.n_rows for side in sides)
    while len(columns := Features(variables, n_rows)):
        stacks = [Stack.from_summary(side, columns) for side in sides]
        if not any(stack.statuses for stack in stacks):
            return variables, stacks
        for i, variable in enumerate(variables := list(variables)):
            if side_statuses := [
                stack.statuses[variable.name] for stack in stacks if variable.name in stack.statuses
            ]:
                variables[i] = replace(
                    variable, status=side_statuses[0] if len(side_statuses) == len(sides) else "one_sided"
                )
    return variables, []


def _as_noise(present: slice, *matrices: Floats) -> None:
    """Make a segment's present stand as faint noise that nothing depends on, in place.

    It may be fixed, as it is within a segment, while its past still tells what the columns' pasts hold of it.
    """
    for matrix in matrices:
        matrix[present], matrix[:, present] = 0, 0
        matrix[present, present] = _FAINT * np.eye(present.stop - present.start)
