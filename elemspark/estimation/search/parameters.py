"""The default method's parameters, from the regressions and free of any shrinkage."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
import pyarrow as pa

from elemspark.covariance.problems import Covariances
from elemspark.estimation.search.edges import Edges
from elemspark.model import schemas
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Neighbourhood, Search
from elemspark.model.tables import Naming, Tables, residual_shares
from elemspark.util.arrays import Floats

# Caps the potentials of levels that determine each other, whose true value is infinite.
_LEAST_VARIANCE = 1e-3


def parameters(features: Features, searched: Search, edges: Edges) -> tuple[Tables, Floats]:
    """`edges` and `potentials`, and the diagonal of the precision matrix for the numeric variables."""
    k, naming = features.n_numeric, Naming.from_features(features)
    diagonal = 1 / residual_shares(features, searched.neighbourhoods.values()) / features.std**2
    theta = np.empty(len(edges))
    numeric = (edges.first < k) & (edges.second < k)
    root, i, j = np.sqrt(diagonal), edges.first[numeric], edges.second[numeric]
    theta[numeric] = -edges.weight[numeric] * root[i] * root[j]

    @cache
    def inverse(target: int) -> Floats:
        values, vectors = np.linalg.eigh(_regression(searched, target).residual)
        return np.asarray((vectors / np.maximum(values, _LEAST_VARIANCE)) @ vectors.T)

    cells = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for at in np.flatnonzero(~numeric):
        first, second = int(edges.first[at]), int(edges.second[at])
        block = (
            features.coding_of(first)
            @ _interaction(features, searched, first, second, inverse)
            @ features.coding_of(second).T
        )
        theta[at] = np.linalg.norm(block)
        rows, columns = np.nonzero(block)
        cells.append(
            (rows + features.cell_starts[first], columns + features.cell_starts[second], block[rows, columns])
        )
    tables = {
        "edges": naming.edges(
            edges.first,
            edges.second,
            weight=edges.weight,
            theta=theta,
            q_value=edges.q_value,
            std_error=edges.error,
            signed=edges.signed,
        ),
        "potentials": naming.potentials(*map(np.concatenate, zip(*cells, strict=True))),
    }
    return tables, diagonal


def covariances_table(features: Features, source: Covariances, edges: Edges) -> pa.Table:
    """Of these pairs, each once. Only plain numbers have the matrices that are made from them."""
    if features.n_numeric < len(features):
        return schemas.table("covariances")
    pairs = np.sort([edges.first, edges.second], axis=0)
    i, j = pairs[:, np.unique(np.ravel_multi_index(pairs, (len(features),) * 2), return_index=True)[1]]
    covariance = source.entries(i, j) * features.std[i] * features.std[j]
    return Naming.from_features(features).pairs("covariances", i, j, covariance=covariance)


def _interaction(
    features: Features, searched: Search, first: int, second: int, inverse: Callable[[int], Floats]
) -> Floats:
    """The negative of the pair's precision block: (residual covariance)⁻¹ x slopes, from either end."""
    exact = [v for v, other in ((first, second), (second, first)) if _determined_by(searched, v, other)]
    estimates = []
    for target in exact or (first, second):
        slopes = _regression(searched, target).slopes_on(first + second - target, features.shapes)
        if slopes.size:
            block = inverse(target) @ slopes
            estimates.append(block if target == first else block.T)
    return np.asarray(sum(estimates) / len(estimates))


def _regression(searched: Search, target: int) -> Neighbourhood:
    return searched.redundant.get(target) or searched.neighbourhoods[target]


def _determined_by(searched: Search, variable: int, other: int) -> bool:
    one = searched.redundant.get(variable)
    return one is not None and other in one.candidates[one.selected]
