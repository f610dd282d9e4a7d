"""The rows kept in scratch files, one variable a line, for tables too wide for a p x p matrix.

A dense shard is float32 after its own centring and scaling, so no range or offset is lost to the narrow
type. A sparse one stays sparse. These files live only as long as the run.
"""

from __future__ import annotations

import io
import secrets
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from elemspark.arrays import spans
from elemspark.statistics.aggregation import Statistic
from elemspark.statistics.batch import Batch
from elemspark.statistics.kept import level_tags
from elemspark.statistics.kernel import from_batch, numeric_margins
from elemspark.statistics.margins import Margins, side_by_side


class Scratch(Protocol):
    def read(self, path: str) -> pa.Buffer: ...

    def write(self, path: str, data: Any) -> None: ...


@dataclass(frozen=True)
class Shard:
    path: str
    n_rows: int
    n_bytes: int
    is_sparse: bool


@dataclass(frozen=True)
class Shards:
    """Some rows: their margins, and the files that hold them."""

    margins: Margins
    files: tuple[Shard, ...]


@dataclass(frozen=True)
class Spill(Statistic[Shards, Shards]):
    """Writes each batch as a shard. A retried task writes new files, and only those that it reports count."""

    scratch: Scratch
    folder: str

    def add(self, state: Shards | None, batch: Batch) -> Shards:
        cells = batch.compressed() if batch.is_sparse else None
        margins = numeric_margins(batch, cells)
        margins.require_finite()
        if cells is not None:
            arrays = {"data": cells.data, "indices": cells.indices, "indptr": cells.indptr}
        else:
            spread = margins.powers[1] * (batch.n_rows / margins.counts[0])
            scale = np.sqrt(np.where(spread > 0, spread, 1))
            values = np.empty((len(scale), batch.n_rows), np.float32)
            for rows in spans(batch.n_rows, 2**22 // len(scale)):
                values[:, rows] = ((batch.dense(rows) - margins.centre) / scale).T
            arrays = {"values": values, "centre": margins.centre, "scale": scale}
        if batch.labels:  # of covariates
            margins = side_by_side([margins, from_batch(replace(batch, numeric=(), parts=[])).margins])
            arrays["tags"] = np.array([level_tags(labels) for labels in batch.labels])
        if batch.weights is not None:
            arrays["weights"] = batch.weights
        packed, path = io.BytesIO(), f"{self.folder}/{secrets.token_hex(8)}.npz"
        np.savez(packed, **arrays)
        self.scratch.write(path, packed.getbuffer())
        written = Shards(margins, (Shard(path, batch.n_rows, packed.tell(), cells is not None),))
        return self.merge(state, written) if state else written

    def merge(self, first: Shards, second: Shards) -> Shards:
        return Shards(first.margins.merge(second.margins), first.files + second.files)

    def finish(self, state: Shards) -> Shards:
        return state
