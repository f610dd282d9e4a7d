"""Whether a series stands still on its closed days, as a market does, or moves on unseen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.summaries.temporal.frequency import REACH
from elemspark.summaries.temporal.steps import Stepping
from elemspark.summaries.temporal.stream import OfSteps, Settled
from elemspark.util.arrays import Floats

_LONGER, _ERRORS = 1.1, 2  # how much more the cells must move over a weekend, and by how many errors


@dataclass(frozen=True)
class Moves(OfSteps[Floats]):
    """(2, 2, cells) The count and the sum of |xₜ − xₜ₋₁|, from one day to the next and over closed days."""

    stepping: Stepping

    def add(self, state: Floats | None, settled: Settled) -> Floats:
        steps, step = settled.steps, self.stepping.step
        assert step
        with_past, values = settled.due[steps.depths(step)[settled.due] > 0], self.stepping.finished(steps)
        is_over = steps.times[with_past] - steps.times[with_past - 1] >= REACH * step.length
        with np.errstate(invalid="ignore"):  # the scan refuses an infinite cell by name
            moves = np.abs(values[:, with_past] - values[:, with_past - 1])
        sides = [moves[:, rows] for rows in (~is_over, is_over)]
        sums = np.array([[np.isfinite(side).sum(axis=1), np.nansum(side, axis=1)] for side in sides])
        return sums if state is None else self.merge(state, sums)

    def merge(self, first: Floats, second: Floats) -> Floats:
        return first + second


def moves_on(sums: Floats) -> bool:
    """Then Monday does not follow Friday: taken as one step, three would make false leads and edges."""
    counts, totals = sums[:, :, (sums > 0).all(axis=(0, 1)) & np.isfinite(sums).all(axis=(0, 1))].swapaxes(
        0, 1
    )
    if not counts.size:
        return False
    logs, error = (
        np.diff(np.log(totals / counts), axis=0),
        np.sqrt((1 / counts).sum(axis=0).mean() / len(counts[0])),
    )
    return bool(logs.mean() > max(np.log(_LONGER), _ERRORS * error))
