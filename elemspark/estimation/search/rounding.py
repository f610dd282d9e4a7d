"""What rounding alone gives a pair. Equation 41 of docs/inference.md.

A rating from 1 to 5 is a rough copy of the opinion behind it. Conditioning on it leaves a little of that
opinion in its neighbours, which then seem to be joined.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from elemspark.estimation.search.edges import Edges
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Search
from elemspark.model.sampled import SampledRows
from elemspark.util.arrays import Floats

_LOOKED_AT = 1000  # rows
_LEAST_VALUES = 4  # fewer are as likely to be counts, which act as they are
_WIDEST = 4  # the deviation beyond which a step of 1 is too small to matter


def rounding_variances(features: Features, rows: SampledRows | None) -> Floats | None:
    """(variables,) The share of each one's variance that rounding made. None if all are 0."""
    shares = np.zeros(len(features))
    for i in np.flatnonzero(features.std < _WIDEST).tolist() if rows is not None else ():
        assert rows is not None
        values = rows.scores(i)
        if not values[0] % 1 > 0 and not ((some := values[:: len(values) // _LOOKED_AT + 1]) % 1 > 0).any():
            shares[i] = (len(np.unique(some[~np.isnan(some)])) >= _LEAST_VALUES) / 12 / features.std[i] ** 2
    return shares if shares.any() else None


def beyond_rounding(edges: Edges, searched: Search, rounding: Floats) -> Edges:
    """Cut each weight and its statistic by what the rounding of its ends' common neighbours explains."""
    left = np.ones(len(rounding))
    for target in np.flatnonzero(rounding).tolist():
        if target in searched.neighbourhoods:
            left[target] = searched.neighbourhoods[target].residual[0, 0]
    signed = edges.weight * edges.signed
    half = sparse.csr_array((signed, (edges.first, edges.second)), shape=(len(rounding),) * 2)
    weights = half + half.T
    through = weights[edges.first].multiply(weights[edges.second]) @ np.minimum(
        rounding / np.maximum(left, 1e-9), 0.5
    )
    kept = np.clip(1 - through * np.sign(signed) / np.maximum(np.abs(edges.weight), 1e-12), 0, 1)
    return replace(edges, weight=edges.weight * kept, statistic=edges.statistic * kept**2)
