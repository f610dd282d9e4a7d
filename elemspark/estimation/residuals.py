"""All that is taken out of a table before its graph is sought, in one order for every job:

segments, or a series' entities, clock and past ► covariates ► the whole of any shares ► factors
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from elemspark.covariance.dense import DenseCovariances
from elemspark.estimation.adjust.composition import Composition
from elemspark.estimation.adjust.covariates import adjusted, within_segments
from elemspark.estimation.adjust.factors import without_factors
from elemspark.estimation.adjust.gaps import with_gaps_filled
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.method import Method
from elemspark.estimation.temporal.innovations import innovations
from elemspark.estimation.temporal.leads import VarFit, with_shared_regressors
from elemspark.estimation.temporal.stack import usable_stacks
from elemspark.model.features import Features
from elemspark.model.terms import with_terms
from elemspark.model.variables import USED, Variable, in_part
from elemspark.plan.applying import with_decisions
from elemspark.plan.plan import Plan
from elemspark.summaries.summary import Summary


def residual_covariances(
    sides: Sequence[Summary], variables: Sequence[Variable], method: Method
) -> tuple[list[Variable], list[ResidualCovariance]]:
    """Take all that out of one table, or of several that are to be compared.

    Returns the variables with their new statuses, and a covariance for each side; or none if nothing is left.
    """
    plan = sides[0].plan
    take_out_first = _innovations if plan.is_series else _within_segments
    variables, covariances = take_out_first(sides, variables, method)
    covariances = [_without_shared_causes(covariance, plan, method) for covariance in covariances]
    explained = {name for covariance in covariances for name in covariance.explained}
    variables = _with_status(variables, explained, "explained")
    if explained and plan.is_series:  # whose regressions on the past have those too
        return residual_covariances(sides, variables, method)
    return _with_status(variables, plan.covariates, "adjusted"), covariances


def with_planned_factors(
    plan: Plan, covariances: Sequence[ResidualCovariance], method: Method
) -> tuple[Plan, list[ResidualCovariance]]:
    """Where the number of factors is open, the first side decides it for all."""
    if method.factor_rule is None or plan.factors:
        return plan, list(covariances)
    decisions, first = method.factor_rule(covariances[0], method.criteria)
    plan = with_decisions(plan, decisions)
    return plan, [first, *(_without_factors(covariance, plan) for covariance in covariances[1:])]


def _within_segments(
    sides: Sequence[Summary], variables: Sequence[Variable], method: Method
) -> tuple[list[Variable], list[ResidualCovariance]]:
    """Each of several sides has the variables with its own means and counts."""
    covariances = []
    for side in sides:
        blocks = with_terms(variables if len(sides) == 1 else in_part(variables, side.margins), side)
        features = Features.from_margins(blocks, side.margins)
        if not _has_modelled(features.variables, side.plan):
            return list(variables), []
        if side.segments.column is None:
            covariances.append(ResidualCovariance.from_summary(side, features, method.solver))
        else:
            covariances.append(within_segments(side, features, method.solver.memory_bytes))
    return blocks if len(sides) == 1 else list(variables), covariances


def _innovations(
    sides: Sequence[Summary], variables: Sequence[Variable], method: Method
) -> tuple[list[Variable], list[ResidualCovariance]]:
    """A segment that changes within a series is a covariate, since the past holds the mean of its own."""
    plan = sides[0].plan
    if sides[0].has_terms:
        variables = with_terms(variables, reduce(Summary.merge, sides))
    changing = () if plan.segment_in_key else [plan.segment]
    as_covariate = [
        replace(column, status=USED) if column.name in changing and len(column.group_names) > 1 else column
        for column in variables
    ]
    variables, stacks = usable_stacks(sides, as_covariate)
    variables = _with_status(variables, changing, "segment")
    if not _has_modelled(variables, plan):
        return variables, []
    criteria = method.criteria
    for stack in stacks:
        criteria = stack.criteria(criteria)
    var_fits = [VarFit.from_stack(stack, criteria) for stack in stacks]
    return variables, [innovations(var_fit) for var_fit in with_shared_regressors(var_fits)]


def _without_shared_causes(covariance: ResidualCovariance, plan: Plan, method: Method) -> ResidualCovariance:
    covariance = adjusted(covariance if method.elementary else with_gaps_filled(covariance), plan.accounted)
    features, source = covariance.features, covariance.source
    parts = np.flatnonzero(
        [name in plan.parts_of_whole for name in features.names.to_pylist()[: features.n_numeric]]
    )
    if len(parts) > 1 and isinstance(source, DenseCovariances):
        whole = Composition(source, parts, features.std[parts], features.name_rank, method.criteria.fdr)
        amounts = whole.of_amounts(np.zeros((source.shapes.starts[-1], 0)))[0]
        covariance = replace(covariance, source=amounts, composition=whole)
    return _without_factors(covariance, plan)


def _without_factors(covariance: ResidualCovariance, plan: Plan) -> ResidualCovariance:
    if plan.factors and len(covariance.features) > 2:
        return without_factors(covariance, None if plan.factors == "auto" else plan.factors)
    return covariance


def _has_modelled(variables: Iterable[Variable], plan: Plan) -> bool:
    return any(column.status == USED and column.name not in plan.accounted for column in variables)


def _with_status(variables: Iterable[Variable], names: Collection[str | None], status: str) -> list[Variable]:
    return [
        replace(column, status=status) if column.status == USED and column.name in names else column
        for column in variables
    ]
