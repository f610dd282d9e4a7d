"""One pass that keeps no scores: the tally of a table's alarms, and for `explain` its timeline."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass

from elemspark.monitoring.alarms import Monitor
from elemspark.monitoring.deviations import Deviations
from elemspark.monitoring.episodes import Tally
from elemspark.monitoring.judging import JudgedRows, Judging
from elemspark.monitoring.timeline import Timeline
from elemspark.summaries.aggregation import Statistic, either
from elemspark.summaries.temporal.steps import Steps
from elemspark.table.batch import Batch


@dataclass(frozen=True)
class Inspection:
    """The steps that are `held` wait for the rest of their block."""

    tally: Tally
    timeline: Timeline | None = None
    held: Steps | None = None


@dataclass(frozen=True, eq=False)
class Inspecting(Statistic[Inspection, Inspection]):
    """Starts from the `empty` tally. A timeline is kept if its bins have a least `width`.

    Only `with_values` does that have the actual and the expected values.
    """

    judging: Judging
    monitor: Monitor
    empty: Tally
    width: float | None = None
    with_values: bool = False

    def add(self, state: Inspection | None, batch: Batch) -> Inspection:
        state = state or Inspection(self.empty)
        parts, held = self.judging.advance(state.held, batch, batch.carried)
        return self._with(state, parts, held)

    def merge(self, first: Inspection, second: Inspection) -> Inspection:
        first, second = self.finish(first), self.finish(second)
        timeline = either(deepcopy(first.timeline), second.timeline, Timeline.merge)
        return Inspection(first.tally.merge([second.tally]), timeline)

    def finish(self, state: Inspection) -> Inspection:
        return self._with(state, self.judging.flush(state.held), None)

    def _with(self, state: Inspection, parts: Iterable[JudgedRows], held: Steps | None) -> Inspection:
        tallies, timeline, monitor = [], state.timeline, self.monitor
        for rows in parts:
            deviations = Deviations.from_judged(monitor.scorer, rows.judged) if self.width else None
            alarms = monitor.alarms(rows.judged, deviations)
            tallies.append(self.empty.of_rows(rows, alarms, monitor.scorer.names))
            if deviations and self.width:
                width = timeline.width if timeline else self.width
                timeline = either(
                    timeline,
                    Timeline.from_rows(rows, deviations, alarms, width, self.with_values),
                    Timeline.merge,
                )
        return Inspection(state.tally.merge(tallies) if tallies else state.tally, timeline, held)
