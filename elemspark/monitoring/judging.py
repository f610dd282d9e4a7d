"""How a task's batches become judged rows. The scores, the episodes and `explain` all start from those."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from elemspark.monitoring.contributions import Judged, Scorer, Surroundings
from elemspark.summaries.temporal.steps import Steps
from elemspark.table.batch import Batch
from elemspark.util.arrays import Floats, Ints, spans

JUDGED_CELLS = 2**19  # at once, so that the many copies of them lie in the processor's cache


@dataclass(frozen=True)
class JudgedRows:
    """n rows, of which those at the positions `own` count. The others are there as their past.

    `kept` are the columns that go to the output. `labels` name the `entities`, where that was asked for.
    """

    judged: Judged
    kept: Sequence[pa.Array]
    own: Ints | slice
    times: Floats | None = None
    entities: Ints | None = None
    labels: pa.Array | None = None


class Judging(ABC):
    """A task passes its batches to `advance`, each with what the last one left `held`, and then flushes."""

    @abstractmethod
    def advance(
        self, held: Steps | None, batch: Batch, kept: Sequence[pa.Array]
    ) -> tuple[list[JudgedRows], Steps | None]: ...

    def flush(self, held: Steps | None) -> list[JudgedRows]:
        return []


@dataclass(frozen=True, eq=False)
class RowJudging(Judging):
    """For rows that are each judged by themselves."""

    scorer: Scorer

    def advance(
        self, held: Steps | None, batch: Batch, kept: Sequence[pa.Array]
    ) -> tuple[list[JudgedRows], None]:
        scorer, parts = self.scorer, []
        for rows in spans(batch.n_rows, JUDGED_CELLS // len(scorer.cells) + 1):
            some = batch.take(rows)
            scorer.cells.fill_terms(values := scorer.cells.values_of(some))
            alone = np.arange(values.shape[1])
            surroundings = (
                Surroundings(None, 0 * alone, alone if scorer.is_centred else None)
                if scorer.is_series
                else Surroundings()
            )
            judged = scorer.judged(values, surroundings)
            parts.append(JudgedRows(judged, [array[rows] for array in kept], slice(None), some.times))
        return parts, None
