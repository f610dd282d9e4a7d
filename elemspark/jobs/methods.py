"""The graph of one side, by either method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from elemspark.comparison.measures import Graph
from elemspark.covariance.backward import Wanted
from elemspark.covariance.evidence import Evidence
from elemspark.covariance.inverse import default_nu
from elemspark.covariance.screening import top_entries
from elemspark.covariance.thresholds import keeping
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.diagnostics import in_search
from elemspark.estimation.elementary import gaussian
from elemspark.estimation.elementary.discrete import Discrete
from elemspark.estimation.elementary.shrinkage import Stage
from elemspark.estimation.search.confirmation import EdgeCriteria
from elemspark.estimation.search.least_squares import regress_all
from elemspark.estimation.search.neighbours import MAX_FEATURES
from elemspark.estimation.search.parameters import covariances_table, parameters
from elemspark.jobs.refusals import require_one_kind
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.model.tables import Naming, Tables
from elemspark.options.settings import Settings
from elemspark.util.arrays import Floats, Ints
from elemspark.util.notices import Notice


@dataclass(frozen=True)
class Found:
    tables: Tables = field(default_factory=dict)
    diagonal: Floats | None = None
    regressions: Sequence[Neighbourhood] = ()
    chosen: dict[str, Any] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)
    notices: Sequence[Notice] = ()
    pooled: Graph = field(default_factory=Graph)


def graph_of(
    covariance: ResidualCovariance,
    settings: Settings,
    criteria: EdgeCriteria,
    stage: Stage,
    evidence: Evidence | None = None,
) -> Found:
    features = covariance.features
    if len(features) == 1:
        return Found(diagonal=1 / features.std**2, notices=[Notice("one_column")])
    require_one_kind(features, settings)
    graph = (
        _refit(covariance, settings, criteria)
        if settings.method == "refit"
        else _elementary(covariance, settings, criteria, stage, evidence)
    )
    count = 0 if covariance.loadings is None else covariance.loadings.shape[1]
    return replace(graph, chosen=graph.chosen | {"n_factors": count if settings.factors else None})


def _refit(covariance: ResidualCovariance, settings: Settings, criteria: EdgeCriteria) -> Found:
    result = covariance.confirmed(criteria)
    searched, features = result.searched, covariance.features
    tables, diagonal = parameters(features, searched, result.edges)
    tables["covariances"] = covariances_table(features, covariance.source, result.edges + result.proposed)
    regressions = [*searched.neighbourhoods.values(), *searched.redundant.values()]
    chosen = {"nu": covariance.source.nu, "ridge": covariance.source.ridge, "n_effective": result.n_effective}
    statuses, told = in_search.statuses(searched, features), in_search.notices(searched, features)
    told += in_search.heavy_tails(result.outliers, features) if settings.transform == "none" else []
    pooled = Graph.from_fit(covariance, result) if settings.by else Graph()
    return Found(tables, diagonal, regressions, chosen, statuses, told, pooled)


def _elementary(
    covariance: ResidualCovariance,
    settings: Settings,
    criteria: EdgeCriteria,
    stage: Stage,
    evidence: Evidence | None,
) -> Found:
    """Only categories need the `evidence`, for their counts."""
    features = covariance.features
    source, naming, lam = covariance.source, Naming.from_features(features), settings.lam
    count, n_effective = 0, None
    if lam is None:  # keep as many edges as the default method finds
        result = covariance.confirmed(criteria)
        count, n_effective = len(result.edges), result.n_effective
    if features.n_numeric or evidence is None:
        scale = np.ones(len(features)) if settings.standardize else features.std
        usual_nu = default_nu(source.shapes.n_rows, len(features)) * float(np.median(scale**2))
        backward = source.backward_map(scale, settings.nu, settings.ridge, usual_nu, Wanted(lam, count))
        lam = keeping(np.abs(backward.entries[0]), count) if lam is None else lam
        units = features.std / scale
        tables = stage(gaussian.shrinkage(backward, lam, units, naming))
        graph = Found(
            tables, backward.diagonal / units**2, chosen={"nu": backward.nu, "ridge": backward.ridge}
        )
    else:
        alpha = settings.group_norm if settings.penalty == "group" else None
        estimator = Discrete(settings.rho, settings.pseudocount, alpha, features.cell_starts, naming)
        counts = evidence.cell_counts(features)
        lam = keeping(estimator.sizes(counts), count) if lam is None else lam
        graph = Found(stage(estimator.shrinkage(counts, lam)))
    regressions = list(
        source.solve(partial(regress_all, source.shapes), _neighbour_lists(graph.tables, features))
    )
    return replace(
        graph, regressions=regressions, chosen=graph.chosen | {"lam": lam, "n_effective": n_effective}
    )


def _neighbour_lists(tables: Tables, features: Features) -> list[Ints]:
    """Each variable with its strongest neighbours, no more of them than its regression can bear."""
    edges, shapes = tables["edges"], features.shapes
    first, second = (pc.index_in(edges[end], features.names).to_numpy() for end in ("source", "target"))
    most = max(1, int(min(shapes.n_rows // 3, MAX_FEATURES // 4) // shapes.widths.max()))
    both = np.concatenate([first, second]), np.concatenate([second, first])
    _, targets, neighbours = top_entries(np.tile(edges["weight"].to_numpy(), 2), *both, most)
    groups = np.split(neighbours, np.searchsorted(targets, np.arange(1, len(features))))
    return [np.concatenate([[target], group]) for target, group in enumerate(groups) if len(group)]
