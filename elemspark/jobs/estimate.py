"""From statistics to the tables of a network, by either method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from elemspark.comparison.segments import by_segment, segment_variable, with_differences
from elemspark.covariance.evidence import Evidence, Whole
from elemspark.estimation.adjust.accounting import Accounting, as_blocks, with_gaps_as_levels
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import in_columns, in_rows, in_search, in_series, in_sums, levels
from elemspark.estimation.elementary.shrinkage import Stage, run_here
from elemspark.estimation.temporal.curves import as_terms
from elemspark.estimation.temporal.innovations import innovations
from elemspark.estimation.temporal.leads import VarFit
from elemspark.estimation.temporal.stack import usable_stacks
from elemspark.estimation.temporal.tables import (
    as_theta,
    baselines_table,
    lagged_regressions,
    leads_table,
    period_of,
    slopes_in_units,
    without,
)
from elemspark.jobs.methods import Found, graph_of
from elemspark.jobs.record import Provenance
from elemspark.model import schemas
from elemspark.model.tables import (
    Estimate,
    deviations,
    levels_table,
    loadings_table,
    nodes_table,
    regressions_table,
    term_means,
)
from elemspark.model.variables import USED, Variable
from elemspark.options.settings import Settings
from elemspark.plan.terms import is_term
from elemspark.summaries.temporal.lagged import Series
from elemspark.util.errors import InputError
from elemspark.util.machine import small_products
from elemspark.util.notices import Notice


def estimate(
    evidence: Evidence | Series, settings: Settings, about: Provenance, stage: Stage = run_here
) -> Estimate:
    if settings.missing == "level" and isinstance(evidence, Whole):
        evidence = with_gaps_as_levels(evidence)
    variables, accounting = about.variables(evidence.margins, settings.max_levels), about.accounting(settings)
    if settings.method == "refit":
        variables = [one if one.name in about.covariates else one.without_singletons() for one in variables]
    if isinstance(evidence, Series):
        with small_products(len(variables) * (evidence.lags + 1)):
            return _of_series(evidence, settings, accounting.with_curves(variables), variables, about.unread)
    plain, variables = variables, as_blocks(variables, evidence)
    segments = evidence.segments if isinstance(evidence, Whole) else None
    others = about.unread + ([segment_variable(segments)] if segments else [])
    _require_usable(accounting.with_statuses([*variables, *others], ()))
    covariance = accounting.covariance(evidence, variables)
    variables = accounting.with_statuses(variables, [covariance])
    _require_usable([*variables, *others])
    graph = graph_of(covariance, settings, accounting.criteria, stage, evidence)
    if segments and isinstance(evidence, Whole):
        found = by_segment(evidence, segments, plain, graph.pooled, accounting)
        edges = with_differences(graph.tables.get("edges", schemas.table("edges")), found, settings.fdr)
        graph = replace(
            graph,
            tables=graph.tables | {"edges": edges, "segments": found.table},
            chosen=graph.chosen | {"n_segments": len(segments.parts)},
            notices=[*graph.notices, *found.notices],
        )
    told = in_sums.notices(evidence, covariance.features) + levels.spellings(others)
    if covariance.given or settings.factors:
        about.notices[:] = in_rows.without_shared_causes(about.notices)
        told += in_rows.shared_causes(covariance)
    return _assembled(
        graph,
        covariance,
        [*variables, *others],
        told,
        covariance if covariance.given or settings.factors else None,
    )


def _of_series(
    series: Series,
    settings: Settings,
    accounting: Accounting,
    variables: list[Variable],
    left_out: Sequence[Variable],
) -> Estimate:
    """The leads first, and then the usual graph of what they leave."""
    variables, stacks = usable_stacks([series], variables)
    _require_usable(accounting.with_statuses([*variables, *left_out], ()))
    accounting = replace(accounting, criteria=stacks[0].criteria(accounting.criteria))
    var_fit = VarFit.from_stack(stacks[0], accounting.criteria)
    whole, leads = innovations(var_fit), var_fit.leads
    covariance = accounting.of(whole)
    if covariance.explained:
        return _of_series(series, settings, accounting, _without(variables, covariance.explained), left_out)
    graph = graph_of(covariance, settings, accounting.criteria, run_here)
    curves = [one for one in variables if is_term(one.name) and one.status == USED]
    variables = accounting.with_statuses([one for one in variables if not is_term(one.name)], ())
    found = _assembled(
        graph, covariance, [*variables, *left_out], in_series.of_fit(var_fit, whole), whole, covariance
    )
    values = {"weight": leads.weight, "std_error": leads.error, "q_value": leads.q_value}
    table = leads_table(leads, whole.features, theta=as_theta(slopes_in_units(var_fit, leads)), **values)
    tables = {
        "leads": without(table, accounting.covariates),
        "regressions": pa.concat_tables([found.tables["regressions"], lagged_regressions(var_fit)]),
        "baselines": baselines_table(var_fit.stack),
    }
    return replace(
        found, tables=as_terms(found.tables | tables, curves), chosen=found.chosen | period_of(stacks)
    )


def _without(variables: Sequence[Variable], explained: Sequence[str]) -> list[Variable]:
    return [replace(one, status="explained") if one.name in explained else one for one in variables]


def _require_usable(variables: Sequence[Variable]) -> None:
    if not any(variable.status == USED for variable in variables):
        found = in_columns.notices(variables)
        raise InputError(
            " ".join(["No column is usable.", *map(str, found), "A network needs columns that vary."])
        )


def _assembled(
    graph: Found,
    covariance: ResidualCovariance,
    variables: list[Variable],
    told: list[Notice],
    *left: ResidualCovariance | None,
) -> Estimate:
    """`left` are the sides whose numbers are residuals, with the most that was taken out last."""
    found, features = [*in_columns.notices(variables), *told, *graph.notices], covariance.features
    variables = [
        replace(v, status=graph.statuses[v.name]) if v.name in graph.statuses else v for v in variables
    ]
    by_name = {"residual_std": deviations(features, graph.regressions)}
    by_name["innovation_std"] = {
        name: std for one in left if one for name, std in deviations(one.features, ()).items()
    }
    if graph.diagonal is not None:
        by_name["theta"] = dict(zip(features.names.to_pylist(), graph.diagonal.tolist(), strict=False))
    regressions = regressions_table(
        features, graph.regressions, covariance.given and covariance.given.concealed(variables)
    )
    tables = {name: schemas.table(name) for name in schemas.TABLES} | graph.tables
    tables |= {
        "edges": schemas.strongest_first(tables["edges"]),
        "nodes": nodes_table(variables, tables["edges"], **by_name),
        "levels": levels_table(variables),
        "regressions": pa.concat_tables([regressions, term_means(variables)]),
    }
    if covariance.loadings is not None:
        tables["loadings"] = loadings_table(features, covariance.loadings)
        found += in_search.hubs_among_factors(tables["edges"], features)
    return Estimate(tables, found, graph.chosen)
