"""All the notices that the statistics give, whether they come from a scan or from slices."""

from __future__ import annotations

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import levels, missing
from elemspark.inference.batch_means import LEAST_SLICES
from elemspark.summaries.summary import Summary
from elemspark.util.notices import Notice


def notices(summary: Summary, covariance: ResidualCovariance) -> list[Notice]:
    features = covariance.features
    notices = levels.missing_together(summary, features.variables) if summary.segments.parts else []
    notices += missing.never_together(summary, covariance)
    if not summary.sample and any(variable.is_curved for variable in features.variables):
        notices.append(Notice("unconfirmed_curves"))
    return notices + unconfirmed(summary, has_categories=features.shapes.discrete.sum() > 2)


def unconfirmed(summary: Summary, has_categories: bool = False) -> list[Notice]:
    if summary.sample:
        return []
    if not summary.slices:
        return [Notice("unconfirmed", values={"n_slices": LEAST_SLICES})]
    return [Notice("unconfirmed_categories")] if has_categories else []
