"""What a run under --time or --entity has to tell, and why one may be left with no rows."""

from __future__ import annotations

from itertools import compress

import numpy as np

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.temporal.stack import BLURRED_WEIGHT
from elemspark.plan.plan import Plan
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal import frequency
from elemspark.summaries.temporal.survey import Survey
from elemspark.util.errors import InputError, listing
from elemspark.util.notices import Notice, notice_on


def of_keys(survey: Survey, plan: Plan) -> list[Notice]:
    keys = filter(None, (plan.time, plan.entity))
    notices = notice_on("missing_keys", keys, n_rows=survey.n_unkeyed) if survey.n_unkeyed else []
    return notices + (frequency.notices(survey, plan.step, plan.time) if plan.step and plan.time else [])


def of_slice(summary: Summary) -> list[Notice]:
    """A slice's first steps have no past, and its entities' means are its own."""
    if not summary.segments.parts:
        return []
    sums = summary.sums
    lost = 0 if sums.lost is None else sums.lost.max() * sums.margins.n_rows / sums.margins.counts[0]
    return [] if sums.margins.n_rows - lost >= summary.margins.n_rows / 2 else [Notice("short_slice")]


def notices(covariance: ResidualCovariance) -> list[Notice]:
    """Of a baseline that saved sums could not take out in full."""
    if covariance.var_fit is None:
        return []
    stack, notices = covariance.var_fit.stack, []
    by_clock = (stack.explained.loadings**2).sum(axis=0)[stack.features.shapes.starts[:-1]]
    is_number = np.array([variable.kind == "numeric" for variable in stack.columns.variables])
    is_rough = is_number & stack.features.shapes.has_missing & (by_clock > stack.scale**2)
    if not stack.summary.removed:
        notices += notice_on("rough_baseline", compress(stack.columns.names.to_pylist(), is_rough))
    if stack.has_blurred_cycle:
        notices.append(Notice("blurred_cycle", values={"weight": BLURRED_WEIGHT}))
    return notices


def no_keys(time: str | None, entity: str | None) -> InputError:
    return InputError(f"Every row lacks a value in {_keys(time, entity)}. Name another column, or fill it.")


def too_short(plan: Plan) -> InputError:
    lags = plan.lags
    whole = " with no missing cell" * (plan.missing == "drop")
    if plan.step is None:
        return InputError(
            f"No entity has two rows{whole}, so nothing varies within one. Name a column whose values repeat "
            "in --entity, or remove it."
        )
    return InputError(
        f"No column is seen in {lags + 1 + plan.is_centred} steps of {plan.step} in a row{whole}, which "
        f"--lags {lags} needs. Lower --lags, give a longer period, or fill the gaps by a longer --every."
    )


def _keys(time: str | None, entity: str | None) -> str:
    return " or in ".join(listing([name]) for name in (time, entity) if name)
