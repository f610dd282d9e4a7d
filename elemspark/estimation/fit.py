"""From a summary to its network: the order of the steps."""

from __future__ import annotations

from dataclasses import replace

import pyarrow as pa

from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import in_columns, in_rows, in_search, in_series, in_sums
from elemspark.estimation.direction.arrows import arrows_table
from elemspark.estimation.direction.knowledge import Knowledge
from elemspark.estimation.direction.structure import Structure
from elemspark.estimation.graph import SameTimeGraph, graph_of
from elemspark.estimation.method import Method
from elemspark.estimation.residuals import residual_covariances, with_planned_factors
from elemspark.estimation.temporal.tables import entity_means_table, past_tables, period_of
from elemspark.model import schemas
from elemspark.model.entities import new_salt
from elemspark.model.model import Model
from elemspark.model.tables import (
    Tables,
    deviations,
    levels_table,
    loadings_table,
    nodes_table,
    regressions_table,
    term_means,
)
from elemspark.model.terms import with_missing_as_level
from elemspark.model.variables import USED, Variable, variables_of
from elemspark.plan.applying import with_decisions
from elemspark.plan.plan import Plan
from elemspark.summaries.summary import Summary
from elemspark.util.errors import InputError


def fit_summary(summary: Summary, method: Method) -> Model:
    summary = with_missing_as_level(summary)
    variables, covariances = residual_covariances([summary], model_variables(summary, method), method)
    if not any(variable.status == USED for variable in variables):
        causes = map(str, in_columns.notices(variables))
        raise InputError(" ".join(["No column is usable.", *causes, "A network needs columns that vary."]))
    plan, [covariance] = with_planned_factors(summary.plan, covariances, method)
    summary = summary if plan is summary.plan else replace(summary, plan=plan)
    graph = graph_of(covariance, summary, method)
    plan = with_decisions(plan, summary.centring)  # so that scored rows lose the means of their periods too
    tables = _tables(graph, covariance, variables, plan)
    structure = Structure.from_tables(
        tables["edges"], tables["leads"], covariance, graph.chosen.get("n_effective"), graph.statuses
    )
    tables |= structure.tables
    notices = [
        *in_rows.still_true(summary, covariance),
        *in_columns.notices(variables),
        *in_sums.notices(summary, covariance),
        *in_series.notices(covariance),
        *graph.notices,
    ]
    if covariance.loadings is not None:
        notices += in_search.hubs_among_factors(tables["edges"], covariance.features)
    if method.known is not None:
        knowledge = Knowledge.from_rules(method.known, [variable.name for variable in variables])
        tables["arrows"], of_arrows = arrows_table(structure, covariance, plan, knowledge)
        notices += of_arrows
    model = Model.from_plan(plan, "fit", summary.margins.n_rows)
    if summary.entity_means and covariance.var_fit:
        model = model.updated(
            {"entities": entity_means_table(covariance.var_fit.stack, salt := new_salt())}, salt=salt
        )
    return model.updated(tables, notices, **graph.chosen, **period_of([summary]))


def model_variables(summary: Summary, method: Method) -> list[Variable]:
    """The default method does not model a level that was seen once, unless it is a covariate's."""
    return [
        column if method.elementary or column.name in summary.plan.covariates else column.without_singletons()
        for column in variables_of(summary, method.max_levels)
    ]


def _tables(
    graph: SameTimeGraph, covariance: ResidualCovariance, variables: list[Variable], plan: Plan
) -> Tables:
    features, statuses = covariance.features, graph.statuses
    variables = [
        replace(column, status=statuses[column.name]) if column.name in statuses else column
        for column in variables
    ]
    tables = {name: schemas.table(name) for name in ("edges", "leads", "regressions")} | graph.tables
    if covariance.var_fit:
        tables |= past_tables(covariance.var_fit)
    if covariance.loadings is not None:
        tables["loadings"] = loadings_table(features, covariance.loadings)

    by_name = {"residual_std": deviations(features, graph.regressions), "innovation_std": {}}
    if covariance.innovations:
        by_name["innovation_std"] |= deviations(covariance.innovations, ())
    if covariance.given or plan.factors or covariance.is_filled or (plan.entity and not covariance.var_fit):
        by_name["innovation_std"] |= deviations(features, ())
    if graph.diagonal is not None:
        by_name["theta"] = dict(zip(features.names.to_pylist(), graph.diagonal.tolist(), strict=False))
    same_time = regressions_table(
        features, graph.regressions, covariance.given and covariance.given.concealed(variables)
    )
    return tables | {
        "edges": schemas.strongest_first(tables["edges"]),
        "nodes": nodes_table(variables, tables["edges"], **by_name),
        "levels": levels_table(variables),
        "regressions": pa.concat_tables([same_time, term_means(variables), tables["regressions"]]),
    }
