"""What the search takes: the features' covariances, and an estimator of their variance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.problems import Covariances
from elemspark.covariance.solvers import Solver
from elemspark.estimation.adjust.composition import Composition
from elemspark.estimation.folds.reading import fold_variance
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.estimation.search.confirmation import Confirmed, confirmed
from elemspark.estimation.search.curves import confirmed_curves
from elemspark.estimation.temporal.leads import VarFit
from elemspark.inference.fold_variance import FoldVariance
from elemspark.inference.inflation import VarianceEstimator
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.features import Features
from elemspark.model.residual_rows import Nuisance, ResidualRows
from elemspark.model.sampled import SampledRows
from elemspark.model.tables import CovariateEffects
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats, Ints


@dataclass(frozen=True)
class ResidualCovariance:
    """The features may be what is left of the variables. Then these say what was taken out of them.

    given       the covariates' and segments' part of each cell
    loadings    (cells, factors) in the data's units
    explained   the variables of which nothing was left
    var_fit     in a series, what the clock and the past explain. `innovations` are the features that it left
    composition the log-ratios that the `source` was made of, where some columns are shares
    is_filled   whether the covariances are those of the sample with its gaps filled in
    """

    features: Features
    source: Covariances
    variance_estimator: VarianceEstimator | None
    given: CovariateEffects | None = None
    loadings: Floats | None = None
    explained: tuple[str, ...] = ()
    var_fit: VarFit | None = None
    innovations: Features | None = None
    composition: Composition | None = None
    is_filled: bool = False

    @classmethod
    def from_summary(cls, summary: Summary, features: Features, solver: Solver) -> ResidualCovariance:
        """With nothing taken out but the means."""
        source = solver.covariances(summary, features)
        return cls(features, source, variance_estimator_of(summary, features, source))

    def criteria(self, asked: EdgeCriteria) -> EdgeCriteria:
        """A series may raise the least weight, for its edges as it did for its leads."""
        return self.var_fit.criteria if self.var_fit else asked

    @property
    def rows(self) -> SampledRows | None:
        return self.variance_estimator.rows if isinstance(self.variance_estimator, SandwichVariance) else None

    def partial_out(
        self,
        kept: Ints,
        loadings: Floats,
        nuisance: Nuisance,
        inputs: Callable[[Floats], Floats],
        slack: float = 0,
    ) -> ResidualCovariance:
        """The variables `kept`, less a `nuisance`, which explains the part `loadings` x its transpose.

        `inputs` makes the nuisance's inputs (k, …) of all the features (features, …).
        """
        source, whitening = self.source.partial_out(kept, loadings, slack)
        features = self.features.only(kept)
        features = features.of_residuals(whitening, features.shapes)
        features.shapes, kept_features, variance_estimator = (
            source.shapes,
            self.source.shapes.features_of(kept),
            self.variance_estimator,
        )
        if isinstance(variance_estimator, SandwichVariance):
            rows = ResidualRows(variance_estimator.rows, kept, nuisance, whitening.inverse, source.shapes)
            variance_estimator = variance_estimator.of_residuals(rows)
        elif isinstance(variance_estimator, FoldVariance) and isinstance(source, DenseCovariances):
            variance_estimator = variance_estimator.through(
                lambda x: np.asarray(whitening.inverse @ (x[kept_features] - nuisance.slopes @ inputs(x))),
                kept,
                source.correlation,
                source.shapes,
            )
        return replace(self, features=features, source=source, variance_estimator=variance_estimator)

    def confirmed(self, criteria: EdgeCriteria) -> Confirmed:
        if criteria not in self._graphs:
            self._graphs[criteria] = self._confirm(criteria)
        return self._graphs[criteria]

    @cached_property
    def _graphs(self) -> dict[EdgeCriteria, Confirmed]:
        """Those that were found already, as the rule for factors finds the one that a fit then keeps."""
        return {}

    def _confirm(self, criteria: EdgeCriteria) -> Confirmed:
        criteria = self.criteria(criteria)
        curved = np.array([variable.is_curved for variable in self.features.variables])
        if curved.any():
            return confirmed_curves(self.source, self.features, criteria, self.variance_estimator, curved)
        return confirmed(self.source, self.features, criteria, self.variance_estimator)


def variance_estimator_of(
    summary: Summary, features: Features, source: Covariances
) -> VarianceEstimator | None:
    """For a plain table: from its sample, or else from its folds."""
    if summary.sample:
        return SandwichVariance(
            SampledRows(summary.sample, features), [*filter(None, [summary.segments.column])]
        )
    if not isinstance(source, DenseCovariances):
        return None
    return fold_variance(summary, features, source.correlation, source.shapes)
