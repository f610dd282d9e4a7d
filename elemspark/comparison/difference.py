"""Which dependencies differ between two tables: a test of each difference, not a difference of two tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import special

from elemspark.comparison.behaviour import (
    Change,
    change_of_constant,
    changes_in_rows,
    changes_in_series,
    standing_out,
)
from elemspark.comparison.directness import with_directness
from elemspark.comparison.leads import changed_leads
from elemspark.comparison.measures import Graph, Measure, are_one_mapping, measured, neighbours_in
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import in_columns, in_rows, in_series, in_sums
from elemspark.estimation.method import Method
from elemspark.estimation.residuals import residual_covariances, with_planned_factors
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.estimation.temporal.tables import period_of
from elemspark.inference.corrections import least_weight
from elemspark.inference.significance import q_values
from elemspark.model import schemas
from elemspark.model.model import Model
from elemspark.model.tables import Naming, levels_table, nodes_table
from elemspark.model.terms import with_missing_as_level
from elemspark.model.variables import USED, Variable, describe, in_part, variables_of
from elemspark.summaries.identifiers import MOST_LEVELS
from elemspark.summaries.margins import Margins
from elemspark.summaries.summary import Summary
from elemspark.util.errors import InputError
from elemspark.util.notices import notice_on


def difference(before: Summary, after: Summary, method: Method) -> Model:
    """Every edge of either side is tested, given the neighbours that its ends have on either side.

    The tests are judged among all p(p − 1)/2 pairs, which also pays for picking the pairs from the same rows.
    """
    sides = _comparable(before, after)
    joint = replace(
        sides[1],
        counted=sides[0].margins.in_rows().merge(sides[1].margins.in_rows()),
        left_out={**before.left_out, **after.left_out},
        identifiers=before.identifiers | after.identifiers,
        orders={**before.orders, **after.orders},
    )
    variables = _shared(variables_of(joint, method.max_levels), [side.margins for side in sides])
    _require_two(variables)
    variables, covariances = residual_covariances(sides, variables, method)
    _require_two(variables)
    plan, covariances = with_planned_factors(joint.plan, covariances, method)
    criteria = covariances[0].criteria(method.criteria)
    graphs = [Graph.from_fit(side, side.confirmed(criteria)) for side in covariances]
    edges, n_effective = _changed_edges(covariances, graphs, variables, criteria)
    var_fits = [covariance.var_fit for covariance in covariances if covariance.var_fit]
    of_constants = _of_constants(variables, sides)
    if plan.time:
        changes = changes_in_series(var_fits) | of_constants
    else:
        changes = (
            changes_in_rows(covariances, [before.plan, after.plan], neighbours_in(graphs)) | of_constants
        )
    changes.pop(plan.segment or "", None)
    nodes = nodes_table(variables, edges, change={name: change.size for name, change in changes.items()})
    tables = {"edges": edges, "nodes": nodes, "levels": levels_table(variables)}
    notices = [
        *notice_on("changed_most", standing_out(changes)),
        *notice_on("constant_on_one_side", of_constants),
        *in_columns.notices([variable for variable in variables if variable.name not in of_constants]),
    ]
    for side, covariance in zip(sides, covariances, strict=True):
        notices += (
            in_rows.still_true(side, covariance)
            + in_sums.unconfirmed(covariance)
            + in_series.notices(covariance)
        )
    if plan.lags:
        tables["leads"] = changed_leads(var_fits)
    tables = with_directness(tables, covariances, criteria)
    model = Model.from_plan(plan, "diff", joint.margins.n_rows)
    return model.updated(tables, notices, n_effective=n_effective, **period_of(sides))


def _comparable(before: Summary, after: Summary) -> list[Summary]:
    """Give both sides the same columns, and the same roles for those. The earlier side's --missing counts."""
    steps = before.plan.step, after.plan.step
    if steps[0] and steps[1] and steps[0].length != steps[1].length:
        raise InputError(f"The sides have the steps {steps[0]} and {steps[1]}. Give both one --every.")
    covariates = before.plan.covariates | after.plan.covariates
    plan = replace(before.plan.merge(after.plan), missing=before.plan.missing, covariates=covariates)
    after = after.like(before)
    return [
        with_missing_as_level(replace(side, plan=replace(plan, step=side.plan.step)))
        for side in (before.like(after), after)
    ]


def _of_constants(variables: Sequence[Variable], sides: Sequence[Summary]) -> dict[str, Change]:
    """The changes of the columns that both sides have, and that are constant on one or both."""
    if not (names := {variable.name for variable in variables if variable.status == "one_sided"}):
        return {}
    before, after = (
        {one.name: one for one in describe(side.margins.select(names), MOST_LEVELS, names)} for side in sides
    )
    pairs = {name: (before[name], after[name]) for name in before if name in after}
    return {
        name: change_of_constant(*pair)
        for name, pair in pairs.items()
        if all(one.n_observed for one in pair) and any(one.status == "constant" for one in pair)
    }


def _require_two(variables: Sequence[Variable]) -> None:
    if sum(variable.status == USED for variable in variables) < 2:
        raise InputError(
            "Fewer than two columns vary on both sides. Check that both are statistics of one table."
        )


def _changed_edges(
    sides: Sequence[ResidualCovariance],
    graphs: Sequence[Graph],
    variables: Sequence[Variable],
    criteria: EdgeCriteria,
) -> tuple[pa.Table, float | None]:
    """Make the table of the edges that changed, and say how many independent rows both sides are worth."""
    features, p = sides[0].features, sum(variable.status == USED for variable in variables)
    before, after = measured(sides, sorted({*graphs[0].q_values, *graphs[1].q_values}), neighbours_in(graphs))
    changes = [_change(measure, after[pair]) for pair, measure in before.items()]
    old, new, error, signed, p_values = np.array(changes).reshape(-1, 5).T
    place = {variable.name: i for i, variable in enumerate(features.variables)}
    first, second = (np.array([place[pair[end]] for pair in before], np.int64) for end in (0, 1))
    q, shapes = q_values(p_values, p * (p - 1) / 2), features.shapes
    # Levels can change partners at the same strength, so only a single correlation must move enough.
    single = (shapes.widths[first] == 1) & (shapes.widths[second] == 1)
    floor = least_weight(criteria.min_weight, shapes.rarity[first] * shapes.rarity[second])
    kept = (q <= criteria.fdr) & (~single | (np.abs(new - old) >= floor))
    values = {"weight": np.clip(new - old, -1, 1), "q_value": q, "weight_before": old, "weight_after": new}
    values |= {"std_error": error, "signed": signed > 0}
    table = Naming.from_features(features).edges(
        first[kept], second[kept], **{name: column[kept] for name, column in values.items()}
    )
    n_effective = None
    if all(side.variance_estimator for side in sides):
        factors = [np.median([one.factor for one in measures.values()] or 1) for measures in (before, after)]
        n_effective = float(sum(np.divide([side.features.shapes.n_rows for side in sides], factors)))
    return schemas.strongest_first(table), n_effective


def _change(before: Measure, after: Measure) -> tuple[float, ...]:
    """The weight before and after, the error of their difference, whether they are signed, and a p-value.

    Each pair of cells has (z₁ − z₀) / √(s₀² + s₁²), and Bonferroni's rule joins them: equation 14 of
    docs/inference.md.
    """
    cells = [
        (*earlier, *after.cells[levels]) for levels, earlier in before.cells.items() if levels in after.cells
    ]
    if are_one_mapping([before, after]):
        cells = []
    ratio = max((abs(new - old) / np.hypot(first, second) for old, first, new, second in cells), default=0)
    p_value = 2 * special.stdtr(min(before.df, after.df), -ratio) * max(len(cells), 1)
    sign = max(before, after, key=lambda one: one.weight).sign
    old, new = (one.weight * ((one.sign or sign) if sign else 1) for one in (before, after))
    return old, new, float(np.hypot(before.error, after.error)), abs(sign), min(1.0, float(p_value))


def _shared(variables: Sequence[Variable], sides: Sequence[Margins]) -> list[Variable]:
    """Keep only the levels that both sides have, and the variables that vary on both."""
    joint = list(variables)
    for i, variable in enumerate(joint):
        if variable.status == USED and variable.levels:
            counts = [variable.in_rows_of(side).group_counts for side in sides]
            joint[i] = variable.keeping((np.min(counts, axis=0) > 1).tolist())
    on_sides = [in_part(joint, side) for side in sides]
    for i, variable in enumerate(variables):
        if variable.status == USED and any(side[i].status != USED for side in on_sides):
            joint[i] = replace(joint[i], status="one_sided")
    return joint
