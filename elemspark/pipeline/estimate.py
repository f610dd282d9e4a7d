"""From statistics to the tables of a network, by either method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from elemspark import schemas
from elemspark.analysis.causes import in_search, in_sums
from elemspark.analysis.side import Side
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
from elemspark.settings import Settings


@dataclass(frozen=True)
class _Graph:
    tables: Tables = field(default_factory=dict)
    diagonal: Floats | None = None
    regressions: Sequence[Neighbourhood] = ()
    chosen: dict[str, float | None] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)
    notices: Sequence[str] = ()


def estimate(
    evidence: Evidence,
    settings: Settings,
    variables: list[Variable],
    left_out: Sequence[Variable] = (),
    stage: Stage = run_here,
) -> Estimate:
    """`variables` describes the columns that were scanned, and `left_out` the others."""
    if settings.method == "refit":
        variables = [variable.without_singletons() for variable in variables]
    features = Features(variables, evidence.margins.n_rows)
    variables = [*variables, *left_out]
    found = notices(variables)
    if not len(features):
        raise InputError(" ".join(["No column is usable.", *found, "A network needs columns that vary."]))
    if len(features) == 1:
        graph = _Graph(diagonal=1 / features.std**2)
        found.append("Only one column is usable, so there are no edges.")
    elif settings.method == "refit":
        graph = _refit(Side.of(evidence, features, settings.transform, settings.fdr), settings)
    else:
        graph = _elementary(evidence, features, settings, stage)

    found += [*in_sums.notices(evidence, features), *graph.notices]
    variables = [
        replace(v, status=graph.statuses[v.name]) if v.name in graph.statuses else v for v in variables
    ]
    numeric = [variable.name for variable in features.variables[: features.n_numeric]]
    theta = {} if graph.diagonal is None else dict(zip(numeric, graph.diagonal.tolist(), strict=True))
    residual_std = np.sqrt(residual_shares(features, graph.regressions)) * features.std
    tables = {name: schemas.table(name) for name in schemas.TABLES} | graph.tables
    tables |= {
        "edges": schemas.strongest_first(tables["edges"]),
        "nodes": nodes_table(
            variables, tables["edges"], theta, dict(zip(numeric, residual_std.tolist(), strict=True))
        ),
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


def _elementary(evidence: Evidence, features: Features, settings: Settings, stage: Stage) -> _Graph:
    numeric = features.n_numeric > 0
    _require_one_kind(features, settings)
    side = Side.of(evidence, features, settings.transform, settings.fdr)
    source, naming, lam = side.source, Naming.of(features), settings.lam
    count, n_effective = 0, None
    if lam is None:  # keep as many edges as the default method finds
        result = side.confirmed(Standard(settings.fdr, settings.min_weight))
        count, n_effective = len(result.edges), result.n_effective
    if numeric:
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
