"""The rows of the scratch files, standardised, as the tile solver multiplies them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from elemspark.model.shapes import Shapes
from elemspark.summaries.row_block import positions_of
from elemspark.summaries.shards import Read, Shard
from elemspark.util.arrays import Floats, Ints, Sparse, starts

Band = Sequence[Shard]  # rows that are held together


class Scratch(Protocol):
    """Where the files are, and how tasks get at them."""

    @property
    def slots(self) -> int:
        """Tasks that run at once."""

    def run(
        self, function: Callable[[Read, Any], Any], pieces: Sequence[Any], needs: Callable[[Any], list[str]]
    ) -> list[Any]:
        """`function` of each piece, as one task each. A task may read the files that its piece `needs`."""


@dataclass(frozen=True)
class Part:
    """Some rows: `cells` (features, rows), dense or CSR, and their `weights` in effective rows, if any."""

    cells: Any
    weights: Floats | None


@dataclass(frozen=True)
class Coded:
    """A category: its levels' `tags`, and their `coding` (levels, features)."""

    tags: Ints
    coding: Floats

    def cells(self, tags: Ints) -> Floats:
        coding = np.vstack([self.coding, np.full(self.coding.shape[1], np.nan)], dtype=np.float32)
        return np.asarray(coding.T.take(positions_of(tags, self.tags), axis=1))


@dataclass(frozen=True)
class ScratchRows:
    """The variables of `shapes`. `columns` has each one's position among a shard's numbers, or its tags.

    A number is y = (x − centre) / std, with unit variance and the mean `offset`. The features of the `coded`
    categories follow. `seen` is each feature's share of the rows, which are worth `n_rows` of the weight
    `unit`.
    """

    shards: Sequence[Shard]
    shapes: Shapes
    columns: Ints
    mean: Floats
    std: Floats
    coded: Sequence[Coded]
    seen: Floats
    n_rows: int
    unit: float
    is_sparse: bool

    @cached_property
    def centre(self) -> Floats:
        """Sparse cells are centred only where their mean is large, and then few of them are zeros."""
        return np.where(np.abs(self.mean) > 2 * self.std, self.mean, 0) if self.is_sparse else self.mean

    @cached_property
    def offset(self) -> Floats:
        return np.pad((self.mean - self.centre) / self.std, (0, len(self.seen) - len(self.mean)))

    @cached_property
    def cell_bytes(self) -> float:
        """What a cell takes in memory, on average."""
        if not self.is_sparse:
            return 4
        n_rows, k = sum(shard.n_rows for shard in self.shards), len(self.mean)
        n_bytes = sum(shard.n_bytes for shard in self.shards) + 12 * n_rows * (len(self.seen) - k)
        return n_bytes / n_rows / len(self.seen)

    @property
    def feature_bytes(self) -> float:
        """And one feature, in all the rows."""
        return self.cell_bytes * sum(shard.n_rows for shard in self.shards)

    def only(self, kept: Ints) -> ScratchRows:
        """These variables, which rise."""
        numbers, categories = self._by_kind(kept)
        return replace(
            self,
            shapes=self.shapes.only(kept),
            columns=self.columns[kept],
            mean=self.mean[numbers],
            std=self.std[numbers],
            coded=[self.coded[i - len(self.mean)] for i in categories.tolist()],
            seen=self.seen[self.shapes.features_of(kept)],
        )

    def file_names(self, variables: Ints) -> list[str]:
        numeric, tagged = (self.columns[some] for some in self._by_kind(variables))
        return [name for shard in self.shards for name in shard.file_names(numeric, tagged)]

    def bands(self, n_features: int, most_bytes: float) -> Iterator[Band]:
        """Runs of shards in which so many features fit. One shard is never cut."""
        band, room = list[Shard](), most_bytes / max(n_features * self.cell_bytes, 1e-9)
        for shard in self.shards:
            if band and sum(one.n_rows for one in band) + shard.n_rows > room:
                yield band
                band = []
            band.append(shard)
        yield band

    def part(self, read: Read, variables: Ints, band: Band) -> Part:
        """Of variables that rise, with NaN for a missing cell."""
        numbers, categories = self._by_kind(variables)
        cells = (self._sparse if self.is_sparse else self._dense)(read, numbers, band)
        if len(categories):
            tags = np.hstack([shard.tags(read, self.columns[categories]) for shard in band])
            levels = [
                self.coded[i].cells(tag) for i, tag in zip(categories - len(self.mean), tags, strict=True)
            ]
            stack = partial(sparse.vstack, format="csr") if self.is_sparse else np.vstack
            cells = stack([cells, *levels])
        if not band[0].is_weighted:
            return Part(cells, None)
        return Part(cells, np.concatenate([shard.weights(read) for shard in band]) / self.unit)

    def filled(self, read: Read, variables: Ints, band: Band) -> Any:
        """The cells of `part`, with each missing one at its mean, times the roots of their weights."""
        part, features = self.part(read, variables, band), self.shapes.features_of(variables)
        cells = part.cells
        if (self.seen[features] < 1).any():
            means = np.repeat(self.offset[features], np.diff(cells.indptr)) if self.is_sparse else 0
            values = cells.data if self.is_sparse else cells
            np.copyto(values, means, where=np.isnan(values))
        if part.weights is not None and self.is_sparse:
            cells.data *= np.sqrt(part.weights)[cells.indices]
        elif part.weights is not None:
            cells *= np.sqrt(part.weights).astype(np.float32)
        return cells

    def _by_kind(self, variables: Ints) -> list[Ints]:
        return np.split(variables, [np.searchsorted(variables, len(self.mean))])

    def _dense(self, read: Read, numbers: Ints, band: Band) -> Floats:
        ends = starts(np.array([shard.n_rows for shard in band]))
        out = np.empty((len(numbers), ends[-1]), np.float32)
        for shard, begin, end in zip(band, ends, ends[1:], strict=False):
            for i, cells, centre, scale in shard.numbers(read, self.columns[numbers]):
                std, shift = self.std[numbers[i], None], (centre - self.mean[numbers[i]])[:, None]
                if shard.is_sparse:
                    out[i, begin:end] = (cells.toarray() + shift) / std
                else:
                    cells = cells * (scale[:, None] / std).astype(np.float32)
                    np.add(cells, (shift / std).astype(np.float32), out=out[i, begin:end])
        return out

    def _sparse(self, read: Read, numbers: Ints, band: Band) -> Sparse:
        def lines_of(shard: Shard) -> Sparse:
            blocks = [sparse.csr_array((0, shard.n_rows))]
            for _, cells, centre, scale in shard.numbers(read, self.columns[numbers]):
                blocks.append(
                    cells if shard.is_sparse else sparse.csr_array(centre[:, None] + scale[:, None] * cells)
                )
            return sparse.vstack(blocks, format="csr")

        cells = sparse.csr_array(sparse.hstack([lines_of(shard) for shard in band], format="csr"))
        if (centre := self.centre[numbers]).any():
            cells = cells - sparse.csr_array(centre[:, None]) @ sparse.csr_array(np.ones((1, cells.shape[1])))
        cells.data /= np.repeat(self.std[numbers], np.diff(cells.indptr))
        return cells


def are_sparse(shards: Sequence[Shard], n_numeric: int) -> bool:
    """Below a byte a cell, one cell in twelve. Above that, BLAS on all cells beats a product of the few."""
    return sum(shard.n_bytes for shard in shards) < n_numeric * sum(shard.n_rows for shard in shards)
