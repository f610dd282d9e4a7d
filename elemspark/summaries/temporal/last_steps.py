"""The last steps of a lone series, which a slice may keep as the past of the next one's first steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elemspark.summaries.temporal.stacked import Cell
from elemspark.summaries.temporal.steps import Stepping, Steps
from elemspark.table.time_index import NOBODY
from elemspark.util.arrays import Floats


@dataclass(frozen=True, eq=False)
class LastSteps:
    """`values` (cells, steps) are as they came, before any transform."""

    cells: Sequence[Cell]
    times: Floats
    values: Floats

    @classmethod
    def from_steps(cls, steps: Steps, stepping: Stepping) -> LastSteps:
        return cls(stepping.cells.named, steps.times, steps.values[: len(stepping.cells)])

    def levels_of(self, name: str) -> list[str]:
        cells = zip(self.cells, self.values, strict=True)
        return [level for (column, level), values in cells if column == name and level and (values > 0).any()]

    def as_steps(self, like: Steps, stepping: Stepping) -> Steps:
        """Lay them out as the steps `like`. A column that they lack is missing, and a level 0."""
        own, values = (
            dict(zip(self.cells, self.values, strict=True)),
            np.zeros((len(like.values), len(self.times))),
        )
        absent = {name: 0 * line for (name, _), line in own.items()}
        for i, cell in enumerate(stepping.cells.named):
            values[i] = own.get(cell, absent.get(cell[0], np.nan))
        counts = None if like.counts is None else (~np.isnan(values)).astype(like.counts.dtype)
        return Steps(np.full(len(self.times), NOBODY), self.times, values, counts)
