"""Categories that only their gaps join, under --missing level."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from elemspark.model.variables import Variable
from elemspark.plan.terms import MISSING_LEVEL
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats
from elemspark.util.notices import Notice, notice_on

_SAME_ROWS, _LEAST_ROWS = 0.99, 20


def missing_together(summary: Summary, variables: Sequence[Variable]) -> list[Notice]:
    cells = set(summary.cells) if summary.plan.is_series else None
    names = [
        variable.name
        for variable in variables
        if len(variable.levels) > 2
        and dict(zip(variable.levels, variable.counts, strict=True)).get(MISSING_LEVEL, 0) >= _LEAST_ROWS
        and (cells is None or (variable.name, MISSING_LEVEL) in cells)
    ]
    if len(names) < 2:
        return []
    both = _together(summary, [(name, MISSING_LEVEL) for name in names])
    alone = np.diagonal(both)
    same = (both >= _SAME_ROWS * np.maximum.outer(alone, alone)) & (both > 0)
    return notice_on("missing_together", compress(names, same.sum(axis=1) > 1))


def _together(summary: Summary, levels: Sequence[tuple[str, str]]) -> Floats:
    """(levels, levels) The rows that have both. A series has their covariance, which tells the same."""
    if summary.plan.is_series:
        return summary.covariance_of(levels)
    sets = np.array([summary.statistics.margins.position[level] for level in levels])
    return np.asarray(summary.statistics.pair_counts[sets][:, sets].toarray())
