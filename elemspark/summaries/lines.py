"""Passes over a tidy table's lines, whose columns a batch carries as they came."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.summaries.aggregation import Statistic
from elemspark.table.batch import Batch
from elemspark.table.time_index import hashes
from elemspark.table.types import portable, portable_type

_MOST_LINES = 2**20
_HASH = "\x00hash"


@dataclass(frozen=True)
class SamplingByKey(Statistic[pa.Table, pa.Table]):
    """All the lines of some values of the column `key`, so that the rows they make are whole."""

    names: tuple[str, ...]
    key: str
    n_lines: int = 2**16

    def add(self, state: pa.Table | None, batch: Batch) -> pa.Table:
        lines = carried_table(batch, self.names)
        lines = lines.append_column(_HASH, pa.array(hashes(batch.carried[self.names.index(self.key)])))
        return self.merge(lines[:0] if state is None else state, lines)

    def merge(self, first: pa.Table, second: pa.Table) -> pa.Table:
        lines = pa.concat_tables([first, second.cast(first.schema)])
        if len(lines) <= self.n_lines:
            return lines
        keys = lines[_HASH].to_numpy()
        return lines.take(
            np.flatnonzero(keys <= np.partition(keys, self.n_lines)[self.n_lines])[:_MOST_LINES]
        )

    def finish(self, state: pa.Table) -> pa.Table:
        return state.drop_columns(_HASH)


@dataclass(frozen=True)
class CountingNames(Statistic[Counter[str], Counter[str]]):
    """The lines of each value of the first carried column. It stops counting past the `most` values."""

    most: int

    def add(self, state: Counter[str] | None, batch: Batch) -> Counter[str]:
        names, counts = pc.value_counts(batch.carried[0].cast(pa.string()).drop_null()).flatten()
        return self.merge(
            state or Counter(), Counter(dict(zip(names.to_pylist(), counts.to_pylist(), strict=True)))
        )

    def merge(self, first: Counter[str], second: Counter[str]) -> Counter[str]:
        first.update(second if len(first) <= self.most else ())
        return first

    def finish(self, state: Counter[str]) -> Counter[str]:
        return state


def carried_table(batch: Batch, names: tuple[str, ...]) -> pa.Table:
    return pa.table([portable(array, portable_type(array.type)) for array in batch.carried], list(names))
