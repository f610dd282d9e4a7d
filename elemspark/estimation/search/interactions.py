"""The edges that sums cannot tell from an interaction or a curve that the model lacks: equation 44.

Where two categories act together on two others, a linear model joins those others. Rows can show that the
edge is false, and saved sums cannot, so they leave it out.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elemspark.estimation.search.edges import Edges
from elemspark.util.arrays import Bools

_REACH = 2  # set on the published discrete networks of `benchmarks.nightly real`


def may_be_misfits(edges: Edges, discrete: Bools, curved: Bools) -> Bools:
    """(edges,) `discrete` and `curved` (variables,) say which have levels, and which have curves."""
    sizes = abs(replace(edges, signed=np.ones(len(edges), bool)).signed_weights(len(discrete)))
    among_levels = sizes @ ~discrete == 0
    through, bounds = sizes[edges.first].multiply(sizes[edges.second]).tocsr(), np.zeros(len(edges))
    for i in np.flatnonzero(np.diff(through.indptr)).tolist():
        paths = through.data[through.indptr[i] : through.indptr[i + 1]]
        middles = through.indices[through.indptr[i] : through.indptr[i + 1]]
        bounds[i] = paths[curved[middles]].max(initial=0)
        ends = [edges.first[i], edges.second[i]]
        if discrete[ends].all() and among_levels[ends].any() and len(two := np.sort(paths)[-2:]) == 2:
            bounds[i] = max(bounds[i], min(_REACH * two.prod() ** 0.5, two.prod() ** 0.25))
    return np.asarray(np.abs(edges.weight) < bounds)
