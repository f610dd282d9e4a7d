"""Runs of rows from all over a table, with their values and levels as they came."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from elemspark.summaries.aggregation import Statistic
from elemspark.table.batch import Batch, Labels
from elemspark.util.arrays import Ints

_RUN_ROWS = 256
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, whose multiples spread evenly


@dataclass(frozen=True)
class Excerpt:
    """Some `rows` of `n_rows`."""

    rows: Batch
    n_rows: int


@dataclass(frozen=True)
class Excerpting(Statistic[Excerpt, Excerpt]):
    """Keeps `size` rows, of the runs with the lowest lots. A run's lot follows from its place alone."""

    size: int

    def add(self, state: Excerpt | None, batch: Batch) -> Excerpt:
        lots, is_full = _lots(batch), state is not None and state.rows.n_rows == self.size
        ceiling = _lots(state.rows).max() if state and is_full else lots.max()
        rows = self._lowest(batch.take(np.flatnonzero(lots <= ceiling)))
        if state and not rows.n_rows:
            return Excerpt(state.rows, state.n_rows + batch.n_rows)
        part = Excerpt(joined([rows]), batch.n_rows)
        return self.merge(state, part) if state else part

    def merge(self, first: Excerpt, second: Excerpt) -> Excerpt:
        return Excerpt(self._lowest(joined([first.rows, second.rows])), first.n_rows + second.n_rows)

    def finish(self, state: Excerpt) -> Excerpt:
        return state

    def _lowest(self, batch: Batch) -> Batch:
        return batch.take(np.sort(np.argsort(_lots(batch), kind="stable")[: self.size]))


def _lots(batch: Batch) -> Ints:
    assert batch.places is not None
    return np.asarray((batch.places // _RUN_ROWS).astype(np.uint64) * _GOLDEN)


def joined(batches: Sequence[Batch]) -> Batch:
    """Make one dense batch in the table's order, which lists only the levels that its rows have."""
    places = np.concatenate(
        [np.zeros(0, np.int64) if batch.places is None else batch.places for batch in batches]
    )
    order = np.argsort(places, kind="stable") if (np.diff(places) < 0).any() else slice(None)
    blocks = [batch.dense().T for batch in batches]
    numbers = (blocks[0] if len(blocks) == 1 else np.hstack(blocks))[:, order]
    labels = [
        _joined_labels(parts, order) for parts in zip(*(batch.labels for batch in batches), strict=True)
    ]
    first = batches[0]
    return Batch(len(places), first.numeric, [numbers.T], first.categorical, labels, places=places[order])


def _joined_labels(parts: Sequence[Labels], order: slice | np.ndarray) -> Labels:
    cells = pa.concat_arrays(
        [
            pa.array(part.levels, pa.string()).take(pa.array(part.codes, mask=part.codes == len(part.levels)))
            for part in parts
        ]
    )
    encoded = (cells if isinstance(order, slice) else cells.take(order)).dictionary_encode()
    levels = encoded.dictionary.to_pylist()
    return Labels(encoded.indices.fill_null(len(levels)).to_numpy(), levels)
