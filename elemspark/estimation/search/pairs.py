"""From regressions to the two residuals of each pair, which is what a witness of the rows is asked about."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from elemspark.inference.inflation import Pairs
from elemspark.model.neighbourhood import Neighbourhood, coefficients
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Floats, Ints, Sparse, starts


def residual_pairs(
    regressions: Mapping[int, Neighbourhood], first: Ints, second: Ints, shapes: Shapes
) -> Pairs:
    """u = aᵀ(e_s + B_st e_t) and v = bᵀ(e_t + B_ts e_s): equation 15 of docs/inference.md.

    e is each variable's own residual. For blocks, a and b are the directions of the strongest dependence.
    """
    slopes, ends = coefficients(regressions.values(), shapes), (first, second)
    bounds = [starts(shapes.widths[end]) for end in ends]
    directions = [np.ones(bound[-1]) for bound in bounds]
    for i in np.flatnonzero((shapes.widths[first] > 1) | (shapes.widths[second] > 1)):
        for side_block, bound, direction in zip(
            directions, bounds, _strongest(regressions, first[i], second[i], shapes), strict=True
        ):
            side_block[bound[i] : bound[i + 1]] = direction

    def in_blocks(side: int, values: Floats) -> Sparse:
        entries = values, shapes.features_of(ends[side]), bounds[side]
        return sparse.csr_array(entries, shape=(len(first), slopes.shape[0]))

    u, v = (
        sparse.csr_array(
            side_block + (side_block @ slopes).multiply(in_blocks(1 - side, np.ones(bounds[1 - side][-1])))
        )
        for side in (0, 1)
        for side_block in [in_blocks(side, directions[side])]
    )
    return Pairs(first, second, sparse.csr_array(sparse.identity(slopes.shape[0]) - slopes), u, v)


def _strongest(
    regressions: Mapping[int, Neighbourhood], s: int, t: int, shapes: Shapes
) -> tuple[Floats, Floats]:
    blocks = regressions[s].slopes_on(t, shapes), regressions[t].slopes_on(s, shapes).T
    left, _, right = np.linalg.svd(
        sum((block for block in blocks if block.size), np.zeros(shapes.widths[[s, t]]))
    )
    return left[:, 0], right[0]
