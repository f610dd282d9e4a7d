"""The rows kept in scratch files, one variable a line, for tables too wide for a p x p matrix.

A dense shard is float32 after its own centring and scaling, so no range or offset is lost to the narrow
type. A sparse one stays sparse. These files live only as long as the run.
"""

from __future__ import annotations

import io
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from elemspark.arrays import spans
from elemspark.statistics.batch import Batch
from elemspark.statistics.kernel import numeric_margins
from elemspark.statistics.margins import Margins


class Scratch(Protocol):
    def read(self, path: str) -> pa.Buffer: ...

    def write(self, path: str, data: Any) -> None: ...


@dataclass(frozen=True)
class Shard:
    path: str
    n_rows: int
    n_bytes: int
    is_sparse: bool


def spill(batches: Iterable[Batch], files: Scratch, folder: str) -> tuple[Margins, list[Shard]] | None:
    """Write each batch as a shard. A retried task writes new files, and only those that it reports count."""
    total, shards = None, []
    for batch in batches:
        if not batch.n_rows:
            continue
        cells = batch.compressed() if batch.is_sparse else None
        margins = numeric_margins(batch, cells)
        margins.require_finite()
        if cells is not None:
            arrays = {"data": cells.data, "indices": cells.indices, "indptr": cells.indptr}
        else:
            scale = np.sqrt(np.where(margins.powers[1] > 0, margins.powers[1], 1))
            values = np.empty((len(scale), batch.n_rows), np.float32)
            for rows in spans(batch.n_rows, 2**22 // len(scale)):
                values[:, rows] = ((batch.dense(rows) - margins.centre) / scale).T
            arrays = {"values": values, "centre": margins.centre, "scale": scale}
        packed, path = io.BytesIO(), f"{folder}/{secrets.token_hex(8)}.npz"
        np.savez(packed, **arrays)
        files.write(path, packed.getbuffer())
        shards.append(Shard(path, batch.n_rows, packed.tell(), cells is not None))
        total = total.merge(margins) if total else margins
    return (total, shards) if total else None
