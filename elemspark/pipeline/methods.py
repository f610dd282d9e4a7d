"""The graph of one side, by either method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from elemspark.analysis.causes import in_search
from elemspark.analysis.measures import Graph
from elemspark.analysis.side import Side
from elemspark.arrays import Floats, Ints
from elemspark.covariance.backward import Wanted
from elemspark.covariance.evidence import Evidence
from elemspark.covariance.inverse import default_nu
from elemspark.covariance.screening import top_entries
from elemspark.covariance.thresholds import keeping
from elemspark.elementary import gaussian
from elemspark.elementary.discrete import Discrete
from elemspark.elementary.shrinkage import Stage
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.model.tables import Naming, Tables
from elemspark.pipeline.refusals import require_one_kind
from elemspark.refit.confirmation import Standard
from elemspark.refit.least_squares import regress_all
from elemspark.refit.parameters import covariances_table, parameters
from elemspark.refit.search import MAX_FEATURES
from elemspark.settings import Settings


@dataclass(frozen=True)
class Found:
    tables: Tables = field(default_factory=dict)
    diagonal: Floats | None = None
    regressions: Sequence[Neighbourhood] = ()
    chosen: dict[str, Any] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)
    notices: Sequence[str] = ()
    pooled: Graph = field(default_factory=Graph)


def graph_of(
    side: Side, settings: Settings, standard: Standard, stage: Stage, evidence: Evidence | None = None
) -> Found:
    features = side.features
    if len(features) == 1:
        return Found(
            diagonal=1 / features.std**2, notices=["Only one column is usable, so there are no edges."]
        )
    require_one_kind(features, settings)
    graph = (
        _refit(side, settings, standard)
        if settings.method == "refit"
        else _elementary(side, settings, standard, stage, evidence)
    )
    count = 0 if side.loadings is None else side.loadings.shape[1]
    return replace(graph, chosen=graph.chosen | {"n_factors": count if settings.factors else None})


def _refit(side: Side, settings: Settings, standard: Standard) -> Found:
    result = side.confirmed(standard)
    searched, features = result.searched, side.features
    tables, diagonal = parameters(features, searched, result.edges)
    tables["covariances"] = covariances_table(features, side.source, result.edges + result.proposed)
    regressions = [*searched.neighbourhoods.values(), *searched.redundant.values()]
    chosen = {"nu": side.source.nu, "ridge": side.source.ridge, "n_effective": result.n_effective}
    statuses, told = in_search.statuses(searched, features), in_search.notices(searched, features)
    told += in_search.wild_tails(result.wild, features) if settings.transform == "none" else []
    pooled = Graph.of(side, result) if settings.by else Graph()
    return Found(tables, diagonal, regressions, chosen, statuses, told, pooled)


def _elementary(
    side: Side, settings: Settings, standard: Standard, stage: Stage, evidence: Evidence | None
) -> Found:
    """Only categories need the `evidence`, for their counts."""
    features = side.features
    source, naming, lam = side.source, Naming.of(features), settings.lam
    count, n_effective = 0, None
    if lam is None:  # keep as many edges as the default method finds
        result = side.confirmed(standard)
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
