"""All the notices that the statistics give, whether they come from a scan or from slices."""

from __future__ import annotations

from elemspark.covariance.evidence import Evidence, Whole
from elemspark.estimation.diagnostics import levels, missing
from elemspark.inference.batch_means import LEAST_SLICES
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.util.notices import Notice

UNCONFIRMED = Notice("unconfirmed", values={"n_slices": LEAST_SLICES})


def notices(evidence: Evidence, features: Features) -> list[Notice]:
    found = levels.spellings(features.variables)
    if isinstance(evidence, Whole):
        found += levels.shared_level(evidence.statistics, features.variables)
        found += missing.never_together(evidence.statistics, features)
    elif evidence.sample and features.shapes.has_missing.any():
        found += missing.never_together_in(
            SampledRows(evidence.sample, Features.from_margins(features.variables, evidence.margins))
        )
    if not evidence.sample and any(variable.is_curved for variable in features.variables):
        found.append(Notice("unconfirmed_curves"))
    return found + unconfirmed(evidence, has_categories=features.shapes.discrete.sum() > 2)


def unconfirmed(evidence: Evidence, has_categories: bool = False) -> list[Notice]:
    if evidence.sample:
        return []
    if not (isinstance(evidence, Whole) and evidence.slices):
        return [UNCONFIRMED]
    return [Notice("unconfirmed_categories")] if has_categories else []
