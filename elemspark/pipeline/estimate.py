"""From statistics to the tables of a network, by either method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark import schemas
from elemspark.analysis.causes import in_search, in_series, in_sums
from elemspark.analysis.side import Side
from elemspark.analysis.time.innovations import innovations
from elemspark.analysis.time.leads import Past
from elemspark.analysis.time.stack import usable_stacks
from elemspark.analysis.time.tables import (
    as_theta,
    baselines_table,
    lagged_regressions,
    leads_table,
    period_of,
    slopes_in_units,
)
from elemspark.arrays import Floats, Ints
from elemspark.covariance.backward import Wanted
from elemspark.covariance.evidence import Evidence
from elemspark.covariance.inverse import default_nu
from elemspark.covariance.screening import top_entries
from elemspark.covariance.thresholds import keeping
from elemspark.elementary import gaussian
from elemspark.elementary.discrete import Discrete
from elemspark.elementary.shrinkage import Stage, run_here
from elemspark.errors import InputError, listing
from elemspark.machine import small_products
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.model.tables import (
    Estimate,
    Naming,
    Tables,
    levels_table,
    nodes_table,
    regressions_table,
    residual_shares,
)
from elemspark.model.variables import Variable, notices
from elemspark.refit.confirmation import Standard
from elemspark.refit.least_squares import regress_all
from elemspark.refit.parameters import parameters
from elemspark.refit.search import MAX_FEATURES
from elemspark.series.lagged import Series
from elemspark.settings import Settings


@dataclass(frozen=True)
class _Graph:
    tables: Tables = field(default_factory=dict)
    diagonal: Floats | None = None
    regressions: Sequence[Neighbourhood] = ()
    chosen: dict[str, Any] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)
    notices: Sequence[str] = ()


def estimate(
    evidence: Evidence | Series,
    settings: Settings,
    variables: list[Variable],
    left_out: Sequence[Variable] = (),
    stage: Stage = run_here,
) -> Estimate:
    """`variables` describes the columns that were scanned, and `left_out` the others."""
    if settings.method == "refit":
        variables = [variable.without_singletons() for variable in variables]
    if isinstance(evidence, Series):
        with small_products(len(variables) * (evidence.lags + 1)):
            return _of_series(evidence, settings, variables, left_out)
    features = Features(variables, evidence.margins.n_rows)
    _require_usable(len(features), [*variables, *left_out])
    if len(features) == 1:
        graph = _lone(features)
    else:
        _require_one_kind(features, settings)
        side = Side.of(evidence, features, settings.transform, settings.fdr)
        graph = (
            _refit(side, settings)
            if settings.method == "refit"
            else _elementary(side, settings, stage, evidence)
        )
    return _assembled(graph, features, [*variables, *left_out], in_sums.notices(evidence, features))


def _of_series(
    series: Series, settings: Settings, variables: list[Variable], left_out: Sequence[Variable]
) -> Estimate:
    """The leads first, and then the usual graph of what they leave."""
    variables, stacks = usable_stacks([series], variables)
    _require_usable(len(stacks), [*variables, *left_out])
    past = Past.of(stacks[0], Standard(settings.fdr, settings.min_weight))
    side = innovations(past).under(settings.transform, settings.fdr)
    features, leads = side.features, past.leads
    if settings.method == "elementary" and features.n_numeric < len(features):
        raise InputError(
            "With --time or --entity, --method elementary takes numeric columns only. Use the default method."
        )
    _require_one_kind(features, settings)
    if len(features) == 1:
        graph = _lone(features)
    else:
        graph = (
            _refit(side, settings) if settings.method == "refit" else _elementary(side, settings, run_here)
        )
    told = in_series.of_fit(past, side)
    whole = _assembled(graph, features, [*variables, *left_out], told, innovation_std=features.std)
    values = {"weight": leads.weight, "std_error": leads.error, "q_value": leads.q_value}
    tables = {
        "leads": leads_table(leads, features, theta=as_theta(slopes_in_units(past, leads)), **values),
        "regressions": pa.concat_tables([whole.tables["regressions"], lagged_regressions(past)]),
        "baselines": baselines_table(past.stack),
    }
    return replace(whole, tables=whole.tables | tables, chosen=whole.chosen | period_of(stacks))


def _require_usable(n_usable: int, variables: Sequence[Variable]) -> None:
    if not n_usable:
        found = notices(variables)
        raise InputError(" ".join(["No column is usable.", *found, "A network needs columns that vary."]))


def _lone(features: Features) -> _Graph:
    return _Graph(diagonal=1 / features.std**2, notices=["Only one column is usable, so there are no edges."])


def _assembled(
    graph: _Graph, features: Features, variables: list[Variable], told: list[str], **by_number: Floats
) -> Estimate:
    """`by_number` has further columns of `nodes`, with a value for each numeric variable."""
    found = [*notices(variables), *told, *graph.notices]
    variables = [
        replace(v, status=graph.statuses[v.name]) if v.name in graph.statuses else v for v in variables
    ]
    numeric = [variable.name for variable in features.variables[: features.n_numeric]]
    by_number["residual_std"] = np.sqrt(residual_shares(features, graph.regressions)) * features.std
    by_number |= {} if graph.diagonal is None else {"theta": graph.diagonal}
    by_name = {column: dict(zip(numeric, own.tolist(), strict=True)) for column, own in by_number.items()}
    tables = {name: schemas.table(name) for name in schemas.TABLES} | graph.tables
    tables |= {
        "edges": schemas.strongest_first(tables["edges"]),
        "nodes": nodes_table(variables, tables["edges"], **by_name),
        "levels": levels_table(variables),
        "regressions": regressions_table(features, graph.regressions),
    }
    return Estimate(tables, found, graph.chosen)


def _refit(side: Side, settings: Settings) -> _Graph:
    result = side.confirmed(Standard(settings.fdr, settings.min_weight))
    searched, features = result.searched, side.features
    tables, diagonal = parameters(features, searched, result.edges)
    regressions = [*searched.neighbourhoods.values(), *searched.redundant.values()]
    chosen = {"nu": side.source.nu, "ridge": side.source.ridge, "n_effective": result.n_effective}
    statuses, told = in_search.statuses(searched, features), in_search.notices(searched, features)
    told += in_search.wild_tails(result.wild, features) if settings.transform == "none" else []
    return _Graph(tables, diagonal, regressions, chosen, statuses, told)


def _elementary(side: Side, settings: Settings, stage: Stage, evidence: Evidence | None = None) -> _Graph:
    """Only categories need the `evidence`, for their counts."""
    features = side.features
    source, naming, lam = side.source, Naming.of(features), settings.lam
    count, n_effective = 0, None
    if lam is None:  # keep as many edges as the default method finds
        result = side.confirmed(Standard(settings.fdr, settings.min_weight))
        count, n_effective = len(result.edges), result.n_effective
    if features.n_numeric or evidence is None:
        scale = np.ones(len(features)) if settings.standardize else features.std
        usual_nu = default_nu(source.shapes.n_rows, len(features)) * float(np.median(scale**2))
        backward = source.backward_map(scale, settings.nu, settings.ridge, usual_nu, Wanted(lam, count))
        lam = keeping(np.abs(backward.entries[0]), count) if lam is None else lam
        units = features.std / scale
        tables = stage(gaussian.shrinkage(backward, lam, units, naming))
        graph = _Graph(
            tables, backward.diagonal / units**2, chosen={"nu": backward.nu, "ridge": backward.ridge}
        )
    else:
        alpha = settings.group_norm if settings.penalty == "group" else None
        estimator = Discrete(settings.rho, settings.pseudocount, alpha, features.cell_starts, naming)
        counts = evidence.cell_counts(features)
        lam = keeping(estimator.sizes(counts), count) if lam is None else lam
        graph = _Graph(stage(estimator.shrinkage(counts, lam)))
    regressions = list(
        source.solve(partial(regress_all, source.shapes), _neighbour_lists(graph.tables, features))
    )
    return replace(
        graph, regressions=regressions, chosen=graph.chosen | {"lam": lam, "n_effective": n_effective}
    )


def _require_one_kind(features: Features, settings: Settings) -> None:
    if settings.method == "refit":
        return
    names = [variable.name for variable in features.variables]
    k = features.n_numeric
    if 0 < k < len(names):
        raise InputError(
            f"--method elementary takes one kind of column, but these are numeric: {listing(names[:k], 4)}; "
            f"and these categorical: {listing(names[k:], 4)}. Use the default method, or --exclude or "
            "--categorical."
        )
    others = ("rho", "pseudocount", "penalty", "group_norm") if k else ("nu", "ridge", "standardize")
    if unused := [name for name in others if getattr(settings, name) != Settings.model_fields[name].default]:
        kind = "numeric" if k else "categorical"
        raise InputError(f"The setting {listing(unused)} does not apply to {kind} columns. Remove it.")


def _neighbour_lists(tables: Tables, features: Features) -> list[Ints]:
    """Each variable with its strongest neighbours, no more of them than its regression can bear."""
    edges, shapes = tables["edges"], features.shapes
    first, second = (pc.index_in(edges[end], features.names).to_numpy() for end in ("source", "target"))
    most = max(1, int(min(shapes.n_rows // 3, MAX_FEATURES // 4) // shapes.widths.max()))
    both = np.concatenate([first, second]), np.concatenate([second, first])
    _, targets, neighbours = top_entries(np.tile(edges["weight"].to_numpy(), 2), *both, most)
    groups = np.split(neighbours, np.searchsorted(targets, np.arange(1, len(features))))
    return [np.concatenate([[target], group]) for target, group in enumerate(groups) if len(group)]
