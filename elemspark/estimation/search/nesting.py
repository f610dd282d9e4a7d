"""A category that another one fixes, as a country fixes its continent, where pooled levels hide that."""

from __future__ import annotations

import numpy as np

from elemspark.estimation.search.edges import Edges
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.summaries.row_block import MISSING
from elemspark.util.arrays import Bools, Ints

_MISFITS = 0.02  # of those that a guess at the commonest level would have


def are_nested(edges: Edges, features: Features, rows: SampledRows | None) -> Bools:
    """(edges,) Whether a pooled end's own levels tell the other end's level, in the sample."""
    nested = np.zeros(len(edges), bool)
    if rows is None or not any(variable.pooled_level for variable in features.variables):
        return nested
    tags = dict(zip(rows.kept.tagged, rows.kept.tags, strict=True))
    for i, pair in enumerate(edges.pairs):
        ends = [features.variables[end] for end in pair]
        if all(end.name in tags for end in ends):
            nested[i] = any(
                fine.pooled_level and _fixes(tags[fine.name], tags[coarse.name])
                for fine, coarse in (ends, ends[::-1])
            )
    return nested


def _fixes(fine: Ints, coarse: Ints) -> bool:
    both = (fine != MISSING) & (coarse != MISSING)
    fine, coarse = (np.unique(tags[both], return_inverse=True)[1] for tags in (fine, coarse))
    if len(fine) < 2 * (fine.max(initial=0) + 1):
        return False
    cells, counts = np.unique(fine * (coarse.max() + 1) + coarse, return_counts=True)
    commonest = np.zeros(fine.max() + 1, np.int64)
    np.maximum.at(commonest, cells // (coarse.max() + 1), counts)
    return bool(len(fine) - commonest.sum() <= _MISFITS * (len(fine) - np.bincount(coarse).max()))
