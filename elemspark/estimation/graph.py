"""The graph of a residual covariance, by either method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from elemspark.covariance.backward import Wanted
from elemspark.covariance.inverse import default_nu
from elemspark.covariance.screening import top_entries
from elemspark.covariance.thresholds import keeping
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import in_search
from elemspark.estimation.elementary import gaussian
from elemspark.estimation.elementary.discrete import Discrete
from elemspark.estimation.method import Elementary, Method
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.estimation.search.least_squares import regress_all
from elemspark.estimation.search.neighbours import MAX_FEATURES
from elemspark.estimation.search.parameters import covariances_table, parameters
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.model.tables import Naming, Tables
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats, Ints
from elemspark.util.errors import InputError, listing
from elemspark.util.notices import Notice


@dataclass(frozen=True)
class SameTimeGraph:
    tables: Tables = field(default_factory=dict)
    diagonal: Floats | None = None
    regressions: Sequence[Neighbourhood] = ()
    chosen: dict[str, Any] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)
    notices: Sequence[Notice] = ()


def graph_of(covariance: ResidualCovariance, summary: Summary, method: Method) -> SameTimeGraph:
    features, plan = covariance.features, summary.plan
    if len(features) == 1:
        return SameTimeGraph(diagonal=1 / features.std**2, notices=[Notice("one_column")])
    if method.elementary:
        _require_one_kind(features, method.elementary)
        graph = _elementary(covariance, summary, method, method.elementary)
    else:
        graph = _refit(covariance, method.criteria)
    count = 0 if covariance.loadings is None else covariance.loadings.shape[1]
    return replace(graph, chosen=graph.chosen | {"n_factors": count if plan.factors else None})


def _refit(covariance: ResidualCovariance, criteria: EdgeCriteria) -> SameTimeGraph:
    result = covariance.confirmed(criteria)
    searched, features = result.searched, covariance.features
    tables, diagonal = parameters(features, searched, result.edges)
    tables["covariances"] = covariances_table(features, covariance.source, result.edges + result.proposed)
    regressions = [*searched.neighbourhoods.values(), *searched.redundant.values()]
    chosen = {"nu": covariance.source.nu, "ridge": covariance.source.ridge, "n_effective": result.n_effective}
    statuses, notices = in_search.statuses(searched, features), in_search.notices(searched, features)
    return SameTimeGraph(tables, diagonal, regressions, chosen, statuses, notices)


def _elementary(
    covariance: ResidualCovariance, summary: Summary, method: Method, options: Elementary
) -> SameTimeGraph:
    """Only categories need the `summary`, for their counts."""
    features = covariance.features
    source, naming, lam = covariance.source, Naming.from_features(features), options.lam
    count, n_effective = 0, None
    if lam is None:  # keep as many edges as the default method finds
        result = covariance.confirmed(method.criteria)
        count, n_effective = len(result.edges), result.n_effective
    if features.n_numeric:
        scale = np.ones(len(features)) if options.standardize else features.std
        usual_nu = default_nu(source.shapes.n_rows, len(features)) * float(np.median(scale**2))
        backward = source.backward_map(scale, options.nu, options.ridge, usual_nu, Wanted(lam, count))
        lam = keeping(np.abs(backward.entries[0]), count) if lam is None else lam
        units = features.std / scale
        tables = method.stage(gaussian.shrinkage(backward, lam, units, naming))
        graph = SameTimeGraph(
            tables, backward.diagonal / units**2, chosen={"nu": backward.nu, "ridge": backward.ridge}
        )
    else:
        alpha = options.group_norm if options.penalty == "group" else None
        estimator = Discrete(options.rho, options.pseudocount, alpha, features.cell_starts, naming)
        statistics = summary.statistics
        pooling = features.pooling(statistics.margins)
        counts = (pooling @ statistics.pair_counts @ pooling.T).tocsr() / statistics.margins.unit
        lam = keeping(estimator.sizes(counts), count) if lam is None else lam
        graph = SameTimeGraph(method.stage(estimator.shrinkage(counts, lam)))
    regressions = list(
        source.solve(partial(regress_all, source.shapes), _neighbour_lists(graph.tables, features))
    )
    return replace(
        graph, regressions=regressions, chosen=graph.chosen | {"lam": lam, "n_effective": n_effective}
    )


def _neighbour_lists(tables: Tables, features: Features) -> list[Ints]:
    """Each variable with its strongest neighbours, no more of them than its regression can bear."""
    edges, shapes = tables["edges"], features.shapes
    first, second = (features.positions(edges[end]) for end in ("source", "target"))
    most = max(1, int(min(shapes.n_rows // 3, MAX_FEATURES // 4) // shapes.widths.max()))
    both = np.concatenate([first, second]), np.concatenate([second, first])
    _, targets, neighbours = top_entries(np.tile(edges["weight"].to_numpy(), 2), *both, most)
    groups = np.split(neighbours, np.searchsorted(targets, np.arange(1, len(features))))
    return [np.concatenate([[target], group]) for target, group in enumerate(groups) if len(group)]


def _require_one_kind(features: Features, options: Elementary) -> None:
    names = [variable.name for variable in features.variables]
    k = features.n_numeric
    if 0 < k < len(names):
        raise InputError(
            f"--method elementary takes one kind of column, but these are numeric: {listing(names[:k], 4)}; "
            f"and these categorical: {listing(names[k:], 4)}. Use the default method, or --exclude or "
            "--categorical."
        )
    others = ("rho", "pseudocount", "penalty", "group_norm") if k else ("nu", "ridge", "standardize")
    if unused := [name for name in others if name in options.given]:
        kind = "numeric" if k else "categorical"
        raise InputError(f"The setting {listing(unused)} does not apply to {kind} columns. Remove it.")
