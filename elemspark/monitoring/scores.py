"""How strange a row is: the sum of its cells' contributions, the largest of them, and its alarm."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from elemspark.monitoring.alarms import Monitor
from elemspark.monitoring.episodes import Tally
from elemspark.monitoring.judging import JudgedRows, Judging
from elemspark.table.batch import Batch
from elemspark.util.arrays import Floats, starts

SCORES = pa.schema(
    {"score": pa.float64(), "top_variables": pa.list_(pa.string()), "top_shares": pa.list_(pa.float64())}
    | {"alarm": pa.bool_()}
)
TALLY = pa.field("\x00tally", pa.string())  # of some rows, in JSON. The first of them has it

_TOP = 3
_NOTED_EPISODES = 32  # of one block's tally


@dataclass(frozen=True, eq=False)
class Scoring:
    """Turns a task's batches into their kept columns and SCORES; and with an `empty` tally, TALLY too."""

    judging: Judging
    monitor: Monitor
    empty: Tally | None = None

    def __call__(self, batches: Iterator[tuple[Batch, list[pa.Array]]]) -> Iterator[list[pa.Array]]:
        held = None
        for batch, kept in batches:
            parts, held = self.judging.advance(held, batch, kept)
            yield from map(self._columns, parts)
        yield from map(self._columns, self.judging.flush(held))

    def _columns(self, rows: JudgedRows) -> list[pa.Array]:
        names, alarms, own = self.monitor.scorer.names, self.monitor.alarms(rows.judged), rows.own
        kept = [array[own] if isinstance(own, slice) else array.take(own) for array in rows.kept]
        scores = scores_from(rows.judged.contributions[:, own], names)
        columns = [*kept, *scores, pa.array(alarms.is_raised[own])]
        if self.empty:
            tally, n_rows = (
                self.empty.merge([self.empty.of_rows(rows, alarms, names)], _NOTED_EPISODES),
                len(scores[0]),
            )
            notes = [pa.array([tally.to_json()]), pa.nulls(max(n_rows - 1, 0), pa.string())]
            columns.append(pa.concat_arrays(notes)[:n_rows])
        return columns


def scores_from(contributions: Floats, names: Sequence[str]) -> list[pa.Array]:
    """Make all of SCORES but `alarm` from `contributions` (names, rows). A row with none has no score."""
    by_row = contributions.T
    score, ranked = np.nansum(by_row, axis=1), np.where(np.isnan(by_row), -1, by_row)
    top = np.argpartition(-ranked, min(_TOP, len(names)) - 1, axis=1)[:, :_TOP]
    top = np.take_along_axis(top, np.argsort(-np.take_along_axis(ranked, top, 1), axis=1), 1)
    largest = np.take_along_axis(ranked, top, 1)
    seen = largest > -1
    with np.errstate(invalid="ignore", divide="ignore"):
        infinite = np.isinf(largest) / np.isinf(by_row).sum(axis=1, keepdims=True)
        shares = np.nan_to_num(np.where(np.isinf(score[:, None]), infinite, largest / score[:, None]))
    offsets = starts(seen.sum(axis=1)).astype(np.int32)
    return [
        pa.array(score, mask=~seen[:, 0]),
        pa.ListArray.from_arrays(offsets, pa.array(names, pa.string()).take(top[seen])),
        pa.ListArray.from_arrays(offsets, shares[seen]),
    ]
