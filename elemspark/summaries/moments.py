"""The moments and pair counts of a table, as a statistic that an engine can aggregate."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from elemspark.summaries.aggregation import Label, Statistic
from elemspark.summaries.kernel import added, too_many_levels
from elemspark.summaries.pairs import TILE_WIDTH, Statistics
from elemspark.table.batch import Batch


@dataclass(frozen=True)
class Moments(Statistic[Statistics, Statistics]):
    """Its parts are tiles. It is an InputError for the counts of levels to exceed `level_budget` bytes.

    With `single`, the products are made in float32.
    """

    level_budget: float = math.inf
    single: bool = field(default=False, kw_only=True)

    def add(self, state: Statistics | None, batch: Batch) -> Statistics:
        total = self.bounded(added(state, batch, self.level_budget, self.single))
        total.margins.require_finite()
        return total

    def merge(self, first: Statistics, second: Statistics) -> Statistics:
        return self.bounded(first.merge(second))

    def finish(self, state: Statistics) -> Statistics:
        return state

    def split(self, state: Statistics) -> Iterable[tuple[Label, Statistics]]:
        return (((row, column), tile) for row, column, tile in state.tiles())

    def join(self, parts: Mapping[Label, Statistics]) -> Statistics:
        return Statistics.from_tiles((row, column, tile) for (row, column), tile in parts.items())

    def n_parts(self, n_variables: int) -> int:
        side = math.ceil(n_variables / TILE_WIDTH)
        return side * (side + 1) // 2

    def bounded(self, statistics: Statistics) -> Statistics:
        if statistics.level_bytes > self.level_budget:
            sides = {*statistics.left.indicators[1:], *statistics.right.indicators[1:]}
            raise too_many_levels(Counter(name for name, _ in sides), self.level_budget)
        return statistics
