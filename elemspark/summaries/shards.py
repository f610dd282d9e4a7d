"""The rows kept in scratch files, for tables too wide for a p x p matrix.

A shard is one batch of rows. It has a file for each block of its columns, in Arrow's format with one column a
line, so that a tile reads only its own. Dense cells are float32 after the shard's own centring and scaling,
so no range or offset is lost to the narrow type. Sparse ones stay sparse. The files last as long as the run.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.summaries.aggregation import Statistic
from elemspark.summaries.kernel import level_margins, numeric_margins
from elemspark.summaries.margins import Margins, side_by_side
from elemspark.summaries.packing import as_bytes, from_bytes
from elemspark.summaries.row_block import level_tags
from elemspark.table.batch import Batch
from elemspark.util.arrays import Floats, Ints, Sparse, spans, starts

Read = Callable[[str], pa.Buffer]  # a scratch file's bytes, by its name

_BLOCK_BYTES = 2**24


@dataclass(frozen=True)
class Shard:
    """`n_bytes` are those of its numbers. Each of its files has up to `block` columns."""

    name: str
    n_rows: int
    n_bytes: int
    block: int
    is_sparse: bool
    is_weighted: bool

    def file_names(self, numeric: Ints, tagged: Ints) -> list[str]:
        """Of the files that hold these columns, and of the weights."""
        blocks = [
            f"{self.name}-{kind}{i}"
            for kind, columns in (("numbers", numeric), ("tags", tagged))
            for i in np.unique(columns // self.block)
        ]
        return blocks + [f"{self.name}-weights"] * self.is_weighted

    def numbers(self, read: Read, columns: Ints) -> Iterator[tuple[slice, Any, Floats, Floats]]:
        """Block by block: a span of the rising `columns`, its cells (span, rows), a centre and a scale.

        A value is centre + scale × cell. The cells are CSR if the shard is sparse.
        """
        for i, lines, block in self._blocks(read, "numbers", columns):
            if self.is_sparse:
                entries = block["cells"].values, block["rows"].values, block["rows"].offsets
                cells = sparse.csr_array(tuple(map(np.asarray, entries)), shape=(len(block), self.n_rows))
                yield i, cells[lines], np.zeros(len(lines)), np.ones(len(lines))
            else:
                cells = _matrix(block["cells"])
                cells = cells if len(lines) == len(cells) else cells[lines]
                yield i, cells, block["centre"].to_numpy()[lines], block["scale"].to_numpy()[lines]

    def tags(self, read: Read, columns: Ints) -> Ints:
        """(columns, rows) The `kept.tag` of each cell of these categories."""
        tags = np.empty((len(columns), self.n_rows), np.uint32)
        for i, lines, block in self._blocks(read, "tags", columns):
            tags[i] = _matrix(block["cells"])[lines]
        return tags

    def weights(self, read: Read) -> Floats:
        return np.asarray(from_bytes(read(f"{self.name}-weights"))[0])

    def _blocks(self, read: Read, kind: str, columns: Ints) -> Iterator[tuple[slice, Ints, pa.RecordBatch]]:
        blocks, counts = np.unique(columns // self.block, return_counts=True)
        for block, (begin, end) in zip(blocks, pairwise(starts(counts)), strict=True):
            yield (
                slice(begin, end),
                columns[begin:end] % self.block,
                from_bytes(read(f"{self.name}-{kind}{block}")),
            )


@dataclass(frozen=True)
class Shards:
    """Some rows: their margins, and the files that hold them."""

    margins: Margins
    files: tuple[Shard, ...]


@dataclass(frozen=True)
class Spill(Statistic[Shards, Shards]):
    """Writes each batch as a shard, or with no `write` only sums it.

    A retried task writes new files, and only those that it reports count.
    """

    write: Callable[[str, pa.Buffer], None] | None

    def add(self, state: Shards | None, batch: Batch) -> Shards:
        margins, shard, files = as_shard(batch)
        for name, content in files if self.write else ():
            self.write(name, content)  # type: ignore[misc]
        if batch.labels:
            margins = side_by_side([margins, level_margins(batch, state.margins if state else None)])
        written = Shards(margins, (shard,) if self.write else ())
        return self.merge(state, written) if state else written

    def merge(self, first: Shards, second: Shards) -> Shards:
        return Shards(first.margins.merge(second.margins), first.files + second.files)

    def finish(self, state: Shards) -> Shards:
        return state


def as_shard(batch: Batch) -> tuple[Margins, Shard, Iterator[tuple[str, pa.Buffer]]]:
    """The margins of the numbers, the shard, and its files by name, each made when it is asked for."""
    cells, p = batch.compressed() if batch.is_sparse else None, len(batch.numeric)
    margins = numeric_margins(batch, cells)
    margins.require_finite()
    n_bytes = 4 * p * batch.n_rows if cells is None else 12 * cells.nnz
    block = max(
        _BLOCK_BYTES * (p + len(batch.labels)) // (n_bytes + 4 * len(batch.labels) * batch.n_rows + 1), 1
    )
    shard = Shard(
        secrets.token_hex(8), batch.n_rows, n_bytes, block, cells is not None, batch.weights is not None
    )

    def files() -> Iterator[tuple[str, pa.Buffer]]:
        for i, span in enumerate(spans(p, block)):
            lines = _dense_lines(batch, span, margins) if cells is None else _sparse_lines(cells[:, span])
            yield f"{shard.name}-numbers{i}", as_bytes(pa.record_batch(lines))
        for i, span in enumerate(spans(len(batch.labels), block)):
            tags = np.array([level_tags(labels) for labels in batch.labels[span]])
            yield f"{shard.name}-tags{i}", as_bytes(pa.record_batch({"cells": _lists(tags)}))
        if batch.weights is not None:
            yield f"{shard.name}-weights", as_bytes(pa.record_batch({"weights": batch.weights}))

    return margins, shard, files()


def _dense_lines(batch: Batch, columns: slice, margins: Margins) -> dict[str, Any]:
    spread, centre = margins.powers[1, columns] * (batch.n_rows / margins.counts[0]), margins.centre[columns]
    scale, some = np.sqrt(np.where(spread > 0, spread, 1)), batch.only(columns)
    cells = np.empty((len(scale), batch.n_rows), np.float32)
    for rows in spans(batch.n_rows, max(2**18 // len(scale), 64)):
        some.fill(centred := np.empty((rows.stop - rows.start, len(scale)), order="F"), rows, centre)
        np.divide(centred.T, scale[:, None], out=cells[:, rows], casting="unsafe")
    return {"cells": _lists(cells), "centre": centre, "scale": scale}


def _sparse_lines(cells: Sparse) -> dict[str, Any]:
    lists = (pa.LargeListArray.from_arrays(cells.indptr, values) for values in (cells.indices, cells.data))
    return dict(zip(("rows", "cells"), lists, strict=True))


def _lists(matrix: Floats | Ints) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def _matrix(lists: pa.Array) -> Any:
    return lists.values.to_numpy().reshape(len(lists), -1)
