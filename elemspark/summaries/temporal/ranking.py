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

    def add(self, state: Histograms | None, settled: Settled) -> Histograms:
        names, values = self.stepping.cells.numeric, self.stepping.finished(settled.steps[settled.own])
        return Quantiles().add(state, Batch(len(settled.own), names, list(values[: len(names)])))

    def merge(self, first: Histograms, second: Histograms) -> Histograms:
        return Quantiles().merge(first, second)

    def knots(self, state: Histograms | None) -> dict[str, Knots]:
        return Quantiles().finish(state or {})
