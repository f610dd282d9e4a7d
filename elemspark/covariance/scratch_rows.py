"""The rows of the scratch files, standardised, as the tile solver multiplies them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.arrays import Floats, Ints, stripes
from elemspark.statistics.shards import Scratch, Shard

_RESIDENT_BYTES = 1.5 * 2**30  # up to this, a task loads the data once and keeps it


@dataclass(frozen=True)
class ScratchRows:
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
