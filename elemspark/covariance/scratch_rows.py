"""The rows of the scratch files, standardised, as the tile solver multiplies them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.arrays import Floats, Ints, stripes
from elemspark.statistics.kept import positions_of
from elemspark.statistics.shards import Scratch, Shard

_RESIDENT_BYTES = 1.5 * 2**30  # up to this, a task loads the data once and keeps it


@dataclass(frozen=True)
class Part:
    """Some rows: `cells` (features, rows), dense or CSR, and their `weights` in effective rows, if any."""

    cells: Any
    weights: Floats | None


@dataclass(frozen=True)
class Coded:
    """A category: its line among a shard's tags, its levels' `tags` and their `coding` (levels, features)."""

    line: int
    tags: Ints
    coding: Floats

    def cells(self, tags: Ints) -> Floats:
        coding = np.pad(self.coding, ((0, 1), (0, 0)), constant_values=np.nan).astype(np.float32)
        return np.asarray(coding[positions_of(tags[self.line], self.tags)].T)


@dataclass(frozen=True)
class ScratchRows:
    """The `used` numbers, as y = (x - centre) / std with unit variance and a small mean, `offset`.

    A variable is centred only where its mean is large, which a sparse one's never is. The features of the
    `coded` categories follow. `seen` is each feature's share of the rows, which are worth `n_rows` of the
    weight `unit`.
    """

    files: Scratch
    shards: Sequence[Shard]
    used: Ints
    mean: Floats
    std: Floats
    coded: Sequence[Coded]
    seen: Floats
    n_rows: int
    unit: float

    @cached_property
    def has_gaps(self) -> bool:
        return bool((self.seen < 1).any())

    @cached_property
    def centre(self) -> Floats:
        return np.where(np.abs(self.mean) > 2 * self.std, self.mean, 0)

    @cached_property
    def offset(self) -> Floats:
        return np.pad((self.mean - self.centre) / self.std, (0, len(self.seen) - len(self.used)))

    def only(self, kept: Ints) -> ScratchRows:
        """Some of the numbers."""
        some = {name: getattr(self, name)[kept] for name in ("used", "mean", "std", "seen")}
        return replace(self, coded=(), **some)

    def parts(self) -> Iterator[Part]:
        return map(self._load, self.shards)

    def reader(self, prepare: Callable[[Part], Any] = lambda part: part) -> Callable[[], Iterator[Any]]:
        """A function that yields `prepare` of every part of the data, as often as asked."""
        kinds = {shard.is_sparse for shard in self.shards}
        if len(kinds) > 1 or sum(shard.n_bytes for shard in self.shards) > _RESIDENT_BYTES:
            return lambda: map(prepare, self.parts())
        if kinds == {True}:
            parts = list(self.parts())
            whole = sparse.csr_array(sparse.hstack([part.cells for part in parts], format="csr"))
        else:
            whole = np.empty((len(self.seen), sum(shard.n_rows for shard in self.shards)), np.float32)
            at, parts = 0, []
            for part in self.parts():
                whole[:, at : (at := at + part.cells.shape[1])] = part.cells
                parts.append(Part(None, part.weights))
        weights = [part.weights for part in parts if part.weights is not None]
        ready = prepare(Part(whole, np.concatenate(weights) if weights else None))
        return lambda: iter([ready])

    def rooted(self, part: Part) -> Any:
        """The cells times the roots of their weights, and each missing one at its mean. In place."""
        cells = part.cells
        if self.has_gaps and isinstance(cells, np.ndarray):
            np.copyto(cells, self.offset[:, None], where=np.isnan(cells), casting="unsafe")
        elif self.has_gaps:
            np.copyto(cells.data, np.repeat(self.offset, np.diff(cells.indptr)), where=np.isnan(cells.data))
        if part.weights is not None and isinstance(cells, np.ndarray):
            cells *= np.sqrt(part.weights).astype(np.float32)
        elif part.weights is not None:
            cells.data *= np.sqrt(part.weights)[cells.indices]
        return cells

    def _load(self, shard: Shard) -> Part:
        arrays = np.load(pa.BufferReader(self.files.read(shard.path)), allow_pickle=False)
        cells = self._sparse(arrays, shard.n_rows) if shard.is_sparse else self._dense(arrays)
        if levels := [one.cells(arrays["tags"]) for one in self.coded]:
            stack = partial(sparse.vstack, format="csr") if shard.is_sparse else np.vstack
            cells = stack([cells, *levels])
        return Part(cells, arrays["weights"] / self.unit if "weights" in arrays else None)

    def _sparse(self, arrays: Mapping[str, Any], n_rows: int) -> Any:
        entries = arrays["data"], arrays["indices"], arrays["indptr"]
        cells = sparse.csr_array(entries, shape=(len(entries[2]) - 1, n_rows))[self.used]
        if self.centre.any():
            cells = cells - sparse.csr_array(self.centre[:, None]) @ sparse.csr_array(np.ones((1, n_rows)))
        cells.data /= np.repeat(self.std, np.diff(cells.indptr))
        return cells

    def _dense(self, arrays: Mapping[str, Any]) -> Any:
        values = arrays["values"]
        values = values if len(values) == len(self.used) else values[self.used]
        factor = (arrays["scale"][self.used] / self.std)[:, None]
        shift = ((arrays["centre"][self.used] - self.centre) / self.std)[:, None]
        for rows in stripes(*values.shape):
            values[rows] = values[rows] * factor[rows] + shift[rows]
        return values
