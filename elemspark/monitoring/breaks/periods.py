"""The correlations of a table's cells in each of its periods."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from elemspark.covariance.of_cells import cell_covariances
from elemspark.plan.plan import Plan
from elemspark.plan.terms import split_term
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.temporal.stacked import Cell, parts_of_name
from elemspark.util.arrays import Bools, Floats, Ints

LEAST_ROWS = 12  # that have a cell, for it to count in a period
_LEAST_LEVEL_ROWS = 6  # that have a level in the usual period, and that lack it
_ROUNDING = 1e-9  # of a cell's usual variance


@dataclass(frozen=True, eq=False)
class Periods:
    """T periods in order, and c cells. Each period has lost its own means and units.

    correlations   (T, c, c)  0 beside a cell that a period lacks, or has constant
    n_rows         (T, c)     that have each cell; 0 in those cases
    log_variances  (T, c)
    owners         (c,)       each cell's variable among the `names`
    is_past        (c,)       whether it is of an earlier step
    is_tested      (c,)       whether its relations are looked at, or it only explains others
    """

    correlations: Floats
    n_rows: Floats
    log_variances: Floats
    names: Sequence[str]
    owners: Ints
    is_past: Bools
    is_tested: Bools

    @classmethod
    def from_sums(
        cls, sums: Sequence[Statistics], plan: Plan, unused: Collection[str], max_levels: int
    ) -> Periods:
        cells = _cells(sums, plan, unused, max_levels)
        correlations, n_rows = (
            np.empty((len(sums), len(cells), len(cells)), np.float32),
            np.empty((len(sums), len(cells))),
        )
        variances = np.empty(n_rows.shape)
        for t, statistics in enumerate(sums):
            covariances, mass = cell_covariances(statistics, cells)
            n_rows[t], variances[t] = mass / statistics.margins.unit, np.diagonal(covariances)
            scale = np.sqrt(np.where(variances[t] > 0, variances[t], np.inf))
            np.clip(covariances / np.outer(scale, scale), -1, 1, out=correlations[t], casting="same_kind")
        is_seen = (n_rows >= LEAST_ROWS) & (
            variances > _ROUNDING * np.maximum(np.median(variances, axis=0), 0)
        )
        columns = [parts_of_name(name) if plan.is_series else (name, level, 0) for name, level in cells]
        is_level = np.array([level is not None for _, level, _ in columns], bool)
        is_seen &= ~is_level | (np.median(n_rows * variances, axis=0) >= _LEAST_LEVEL_ROWS)
        if not is_seen.all():
            correlations *= is_seen[:, :, None] & is_seen[:, None]
        correlations[:, np.arange(len(cells)), np.arange(len(cells))] = 1

        named = [split_term(column) for column, _, _ in columns]
        position = {name: i for i, name in enumerate(dict.fromkeys(name for name, _ in named))}
        is_past = np.array([lag > 0 for _, _, lag in columns], bool)
        is_tested = ~is_past & np.array(
            [not term and name not in plan.accounted for name, term in named], bool
        )
        owners = np.array([position[name] for name, _ in named], np.int64)
        return cls(
            correlations,
            n_rows * is_seen,
            np.log(np.where(is_seen, variances, 1)),
            list(position),
            owners,
            is_past,
            is_tested,
        )


def _cells(sums: Sequence[Statistics], plan: Plan, unused: Collection[str], max_levels: int) -> list[Cell]:
    """The numbers, and the commonest levels of each category. A series' levels are numbers by now."""
    numbers = dict.fromkeys(name for one in sums for name in one.margins.numeric)
    numbers = {
        name: None
        for name in numbers
        if split_term(parts_of_name(name)[0] if plan.is_series else name)[0] not in unused
    }
    counts, overflowed = Counter[Cell](), {name for one in sums for name in one.margins.overflowed}
    for margins in (one.margins for one in sums if not plan.is_series):
        sets = zip(margins.indicators, margins.row_counts.tolist(), strict=True)
        counts.update({(name, level): count for (name, level), count in sets if name and level is not None})
    levels, n_levels = [], Counter[str]()
    for (name, level), count in sorted(counts.items(), key=lambda item: (-item[1], str(item[0]))):
        is_common = count >= _LEAST_LEVEL_ROWS * len(sums) and n_levels[name] < max_levels
        if is_common and name not in unused and name not in overflowed:
            levels.append((name, level))
            n_levels[name] += 1
    return [*((name, None) for name in numbers), *levels]
