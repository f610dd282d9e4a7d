"""All the notices that need rows. They are made with the scan, so that a slice can store them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from elemspark.analysis.causes import codes, levels, numbers
from elemspark.inference.on_rows import RowWitness
from elemspark.inference.worth import FAR_FEWER, Pairs
from elemspark.model.sampled import SampledRows
from elemspark.statistics.quantiles import Knots

_PROBED = 64  # pairs
NEED_CONFIRMING = (
    "A slice's rows depend on each other or have heavy tails, so they are worth far fewer than their count, "
    "and its sums alone give false edges. Summarise with --keep-sample."
)


def notices(rows: SampledRows, transform: str, knots: Mapping[str, Knots]) -> list[str]:
    """Where one cause explains the others' signs, it alone is named."""
    if not len(rows.features):
        return []
    if matrix := numbers.matrix_as_rows(rows):
        return matrix
    glance = numbers.Glance.of(rows)
    sentinels = [] if transform == "clr" else codes.sentinels(rows.sample, set(glance.names), knots)
    trends, shares = numbers.trends(glance), numbers.shares(glance) if transform == "none" else []
    factor = [] if sentinels or trends or shares else numbers.common_factor(glance)
    return [*sentinels, *trends, *shares, *factor, *levels.one_hot(rows)]


def need_confirming(rows: SampledRows) -> list[str]:
    """For a slice that keeps no rows: whether they are worth their count, judged on a few pairs."""
    shapes = rows.shapes
    ends = np.arange(len(rows.features))[:: len(rows.features) // _PROBED + 1]
    if len(ends) < 2:
        return []
    identity = sparse.csr_array(sparse.identity(shapes.starts[-1]))
    u, v = (identity[shapes.starts[side]] for side in (ends[:-1], ends[1:]))
    worth = RowWitness(rows).worth(Pairs(ends[:-1], ends[1:], identity, u, v))
    return [NEED_CONFIRMING] if np.median(worth.factor) >= FAR_FEWER else []
