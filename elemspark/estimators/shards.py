"""The rows kept in scratch files, one variable a line, for tables too wide for a p x p matrix.

A dense shard is float32 after its own centring and scaling, so no range or offset is lost to the narrow
type. A sparse one stays sparse. These files live only as long as the run.
"""

from __future__ import annotations

import io
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.arrays import Floats, Ints, spans, stripes
from elemspark.statistics.batch import Batch
from elemspark.statistics.kernel import numeric_margins
from elemspark.statistics.margins import Margins

_RESIDENT_BYTES = 1.5 * 2**30  # up to this, a task loads the data once and keeps it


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


@dataclass(frozen=True)
class Data:
    """The used variables, as y = (x - centre) / std with unit variance and a small mean, `offset`.

    A variable is centred only where its mean is large, which a sparse one's never is.
    """

    files: Scratch
    shards: Sequence[Shard]
    used: Ints
    mean: Floats
    std: Floats
    has_gaps: bool

    @property
    def n_rows(self) -> int:
        return sum(shard.n_rows for shard in self.shards)

    @cached_property
    def centre(self) -> Floats:
        return np.where(np.abs(self.mean) > 2 * self.std, self.mean, 0)

    @cached_property
    def offset(self) -> Floats:
        return np.asarray((self.mean - self.centre) / self.std)

    def reader(self, prepare: Callable[[Any], Any] = lambda cells: cells) -> Callable[[], Iterator[Any]]:
        """A function that yields `prepare` of every part of the data (variables x rows), as often as
        asked.
        """
        kinds = {shard.is_sparse for shard in self.shards}
        if len(kinds) > 1 or sum(shard.n_bytes for shard in self.shards) > _RESIDENT_BYTES:
            return lambda: (prepare(self._load(shard)) for shard in self.shards)
        if kinds == {True}:
            whole = sparse.csr_array(
                sparse.hstack([self._load(shard) for shard in self.shards], format="csr")
            )
        else:
            whole, at = np.empty((len(self.used), self.n_rows), np.float32), 0
            for shard in self.shards:
                whole[:, at : (at := at + shard.n_rows)] = self._load(shard)
        ready = prepare(whole)
        return lambda: iter([ready])

    def imputed(self, cells: Any) -> Any:
        """With each missing cell at its variable's mean, in place."""
        if self.has_gaps and isinstance(cells, np.ndarray):
            np.copyto(cells, self.offset[:, None], where=np.isnan(cells), casting="unsafe")
        elif self.has_gaps:
            np.copyto(cells.data, np.repeat(self.offset, np.diff(cells.indptr)), where=np.isnan(cells.data))
        return cells

    def _load(self, shard: Shard) -> Any:
        arrays = np.load(pa.BufferReader(self.files.read(shard.path)), allow_pickle=False)
        if shard.is_sparse:
            entries = arrays["data"], arrays["indices"], arrays["indptr"]
            cells = sparse.csr_array(entries, shape=(len(entries[2]) - 1, shard.n_rows))[self.used]
            if self.centre.any():
                cells = cells - sparse.csr_array(self.centre[:, None]) @ sparse.csr_array(
                    np.ones((1, shard.n_rows))
                )
            cells.data /= np.repeat(self.std, np.diff(cells.indptr))
            return cells
        values = arrays["values"]
        values = values if len(values) == len(self.used) else values[self.used]
        factor = (arrays["scale"][self.used] / self.std)[:, None]
        shift = ((arrays["centre"][self.used] - self.centre) / self.std)[:, None]
        for rows in stripes(*values.shape):
            values[rows] = values[rows] * factor[rows] + shift[rows]
        return values
