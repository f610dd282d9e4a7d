"""Judge rows in any order. Each series is cut into blocks, which bring a copy of their past with them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from elemspark.monitoring.contributions import Scorer, Surroundings
from elemspark.monitoring.judging import JUDGED_CELLS, JudgedRows, Judging
from elemspark.monitoring.runs import BRIDGED_STEPS, MEMORY
from elemspark.plan.decision import ROW_ORDER
from elemspark.summaries.temporal.centring import Means, piece_numbers
from elemspark.summaries.temporal.frequency import REACH
from elemspark.summaries.temporal.steps import Stepping, Steps, changes, parts_of
from elemspark.summaries.temporal.survey import LONG_SPELL
from elemspark.table.batch import Batch
from elemspark.util.arrays import MIXING, Floats, Ints

Batches = Iterator[tuple[Batch, list[pa.Array]]]


@dataclass(frozen=True, eq=False)
class BlockJudging(Judging):
    """For times from `start` to `end`. Without --time an entity is one block, unless it has `means`.

    `start_type`, if given, adds a column with each step's time.
    The kept column at `labelled` names the entity.
    """

    scorer: Scorer
    stepping: Stepping
    start: float
    end: float
    means: Means | None = None
    start_type: pa.DataType | None = None
    labelled: int | None = None

    def blocked(self, batches: Batches) -> Iterator[list[pa.Array]]:
        """The kept columns, and each row's block, time, place and entity. A block's end comes twice."""
        n_past = max(len(self.scorer.pasts), MEMORY)
        for batch, kept in batches:
            assert batch.entities is not None and batch.times is not None and batch.places is not None
            rows, keyed = np.arange(batch.n_rows), ~np.isnan(batch.times)
            blocks = self._blocks(np.where(keyed, batch.times, self.start))
            if self.stepping.step:
                later = self._blocks(np.where(keyed, batch.times, self.start), REACH * n_past)
                again = np.flatnonzero(keyed & (later > blocks))
                rows, blocks = np.append(rows, again), np.append(blocks, later[again])
                blocks = (batch.entities[rows] << 1) + blocks * MIXING  # which keeps a block's parity
            else:
                blocks = batch.entities
            blocks = np.where(keyed[rows], blocks, batch.places[rows] // LONG_SPELL)
            keys = (
                blocks,
                pa.array(batch.times[rows], from_pandas=True),
                batch.places[rows],
                batch.entities[rows],
            )
            yield [*(array.take(rows) for array in kept), *map(pa.array, keys)]

    def advance(
        self, held: Steps | None, batch: Batch, kept: Sequence[pa.Array]
    ) -> tuple[list[JudgedRows], Steps | None]:
        """For the rows of `blocked`, in the order of their blocks and times. Their entity is kept last."""
        assert batch.times is not None
        parts = []
        if len(unkeyed := np.flatnonzero(np.isnan(batch.times))):
            if not (self.stepping.averaged or self.stepping.long):
                parts.append(self._without_keys(batch.take(unkeyed), [array.take(unkeyed) for array in kept]))
            keyed = np.flatnonzero(~np.isnan(batch.times))
            batch, kept = batch.take(keyed), [array.take(keyed) for array in kept]
        for rows in parts_of(batch, self.stepping, JUDGED_CELLS // len(self.stepping.cells) + 1):
            steps = self.stepping.steps(batch.take(rows), [array[rows] for array in kept])
            if self.means and (known := np.isin(steps.entities, self.means.entities)).any():
                parts.append(self._of(steps[np.flatnonzero(known)], self.means))
                steps = steps[np.flatnonzero(~known)]
            steps = self.stepping.pooled(Steps.joined([held, steps])) if held else steps
            if last := int(np.flatnonzero(changes(steps.entities)).max(initial=0)):
                parts.append(self._of(steps[:last]))
            held = steps[last:]
        return parts, held

    def flush(self, held: Steps | None) -> list[JudgedRows]:
        return [self._of(held)] if held else []

    def _without_keys(self, batch: Batch, kept: Sequence[pa.Array]) -> JudgedRows:
        """A row with no time or no entity is judged by itself."""
        steps = replace(self.stepping, keeps_rows=True).steps(batch)
        alone = np.arange(len(steps)) if self.stepping.plan.is_centred else None
        surroundings = Surroundings(None, np.zeros(len(steps), np.int64), alone)
        judged = self.scorer.judged(self.stepping.finished(steps), surroundings)
        return JudgedRows(judged, kept, slice(None), steps.times)

    def _blocks(self, times: Floats, ahead: float = 0) -> Ints:
        """They are of one length, so that the last is not too short to give an entity's mean."""
        if (step := self.stepping.step) is None:
            return np.zeros(len(times), np.int64)
        first, last = step.ticks(np.array([self.start, self.end]))
        length = max((last - first + 1) / math.ceil((last - first + 1) / LONG_SPELL), LONG_SPELL / 2)
        return np.asarray((step.ticks(times) - first + ahead) // length, np.int64)

    def _of(self, steps: Steps, means: Means | None = None) -> JudgedRows:
        """Of whole blocks."""
        step, values = self.stepping.step, self.stepping.finished(steps)
        pieces = (
            piece_numbers(changes(steps.entities), None)
            if self.stepping.plan.is_centred and not means
            else None
        )
        depths = steps.depths(step) if step else np.zeros(len(steps), np.int64)
        stored, entities = self.scorer.entity_means, steps.kept[-1].to_numpy()
        surroundings = Surroundings(
            None if self.stepping.plan.time in (None, ROW_ORDER) else steps.times,
            depths,
            pieces,
            means.for_rows(steps.entities) if means else None,
            stored.for_rows(entities) if stored else None,
            steps.depths(step, BRIDGED_STEPS + len(self.scorer.pasts)) if step else None,
        )
        in_block = (self._blocks(steps.times) - steps.entities) % 2 == 0
        return JudgedRows(
            self.scorer.judged(values, surroundings),
            [*steps.kept, *self._starts(steps.times)],
            np.flatnonzero(in_block) if step else slice(None),
            steps.times,
            entities,
            None if self.labelled is None else steps.kept[self.labelled],
        )

    def _starts(self, times: Floats) -> list[pa.Array]:
        if self.start_type is None:
            return []
        return [
            pa.array(
                times if pa.types.is_floating(self.start_type) else times.astype(np.int64), self.start_type
            )
        ]
