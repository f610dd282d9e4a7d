"""All the notices that the statistics give, whether they come from a scan or from slices."""

from __future__ import annotations

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import levels, missing
from elemspark.summaries.summary import Summary
from elemspark.util.notices import Notice


def notices(summary: Summary, covariance: ResidualCovariance) -> list[Notice]:
    features = covariance.features
    notices = levels.missing_together(summary, features.variables) if summary.segments.parts else []
    notices += missing.never_together(summary, covariance)
    return notices + unconfirmed(covariance)


def unconfirmed(covariance: ResidualCovariance) -> list[Notice]:
    return [] if covariance.variance_estimator else [Notice("unconfirmed")]
