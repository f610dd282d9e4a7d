"""The quantiles of the steps, which under --every or --long are not those of the rows."""

from __future__ import annotations

from dataclasses import dataclass

from elemspark.plan.knots import Knots
from elemspark.summaries.quantiles import Histogram, Quantiles
from elemspark.summaries.temporal.steps import Stepping
from elemspark.summaries.temporal.stream import OfSteps, Settled
from elemspark.table.batch import Batch

Histograms = dict[str, Histogram]


@dataclass(frozen=True)
class StepQuantiles(OfSteps[Histograms]):
    stepping: Stepping
    quantiles: Quantiles

    def add(self, state: Histograms | None, settled: Settled) -> Histograms:
        steps, names = settled.steps[settled.due], self.stepping.cells.numeric
        values, weights = self.stepping.finished(steps)[: len(names)], self.stepping.weights_of(steps)
        return self.quantiles.add(state, Batch(len(steps), names, list(values), weights=weights))

    def merge(self, first: Histograms, second: Histograms) -> Histograms:
        return self.quantiles.merge(first, second)

    def knots(self, state: Histograms | None) -> dict[str, Knots]:
        return self.quantiles.finish(state or {})
