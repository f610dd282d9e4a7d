"""All that is taken out of a table before its graph is sought, in one order for every job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.evidence import Evidence, Whole
from elemspark.estimation.adjust.composition import of_amounts
from elemspark.estimation.adjust.covariates import adjusted, pooled
from elemspark.estimation.adjust.factors import without_factors
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.search.confirmation import EdgeCriteria
from elemspark.model.features import Features
from elemspark.model.terms import with_terms
from elemspark.model.variables import USED, Variable
from elemspark.plan.terms import is_term
from elemspark.summaries.terms import with_missing_levels, with_missing_terms


@dataclass(frozen=True)
class Accounting:
    criteria: EdgeCriteria
    transform: str = "none"
    covariates: frozenset[str] = frozenset()
    factors: int | Literal["auto"] = 0

    def covariance(self, evidence: Evidence, variables: Sequence[Variable]) -> ResidualCovariance:
        """`variables` describe the evidence's columns, and at least one of them is usable."""
        features = Features.from_margins(as_blocks(variables, evidence), evidence.margins)
        if isinstance(evidence, Whole) and evidence.segments:
            return self.of(pooled(evidence, evidence.segments, features))
        return self.of(ResidualCovariance.from_evidence(evidence, features))

    def of(self, covariance: ResidualCovariance) -> ResidualCovariance:
        covariance = adjusted(covariance, self.covariates)
        features = covariance.features
        if (
            self.transform == "clr"
            and features.n_numeric > 1
            and isinstance(covariance.source, DenseCovariances)
        ):
            covariance = replace(
                covariance, source=of_amounts(covariance.source, features, self.criteria.fdr)
            )
        if self.factors and len(features) > 2:
            covariance = without_factors(covariance, None if self.factors == "auto" else self.factors)
        return covariance

    def with_curves(self, variables: Sequence[Variable]) -> Accounting:
        """For a series, in which each curve of a covariate is a covariate."""
        curves = {one.name for one in variables if is_term(one.name)}
        return replace(self, covariates=self.covariates | curves)

    def with_statuses(
        self, variables: Sequence[Variable], sides: Sequence[ResidualCovariance]
    ) -> list[Variable]:
        """Of the covariates, and of the variables that those explain."""
        statuses = {name: "explained" for covariance in sides for name in covariance.explained}
        statuses |= dict.fromkeys(self.covariates, "adjusted")
        return [
            replace(one, status=statuses[one.name]) if one.status == USED and one.name in statuses else one
            for one in variables
        ]


def as_blocks(variables: Sequence[Variable], evidence: Evidence) -> list[Variable]:
    if isinstance(evidence, Whole) and evidence.has_terms:
        return with_terms(variables, evidence.statistics)
    return list(variables)


def with_gaps_as_levels(whole: Whole) -> Whole:
    """For --missing level. The statistics count missing cells anyway, so any will do, saved ones too."""
    margins = whole.margins
    numbers = [name for name in margins.numeric if margins.has_missing([name])]
    return whole.changed(with_missing_levels).changed(partial(with_missing_terms, numbers))
