"""A sample as it lies in a slice.

docs/storage.md describes the cells; changing them needs a new format version.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.summaries.row_block import MISSING, RowBlock
from elemspark.summaries.sample import Sample

SAMPLE = pa.schema({"role": pa.string(), "name": pa.string(), "rows": pa.binary(), "wild": pa.binary()})
_TYPES = {"place": "<i8", "lot": "<f8", "number": "<f8", "tag": "<u4", "weight": "<f8"}


def to_table(sample: Sample | None) -> pa.Table:
    if sample is None:
        return SAMPLE.empty_table()
    rows, outliers = sample.rows, sample.outliers
    lines: list[tuple[str, str | None, Any, Any]] = [
        ("place", None, rows.places, outliers.places),
        ("lot", None, sample.lots, []),
    ]
    lines += [("number", *line) for line in zip(rows.numeric, rows.numbers, outliers.numbers, strict=True)]
    lines += [("tag", *line) for line in zip(rows.tagged, rows.tags, outliers.tags, strict=True)]
    lines += [("weight", None, rows.weights, outliers.weights)] * (rows.weights is not None)
    packed = [
        (role, name, *(np.asarray(cell, _TYPES[role]).tobytes() for cell in cells))
        for role, name, *cells in lines
    ]
    return pa.table(list(zip(*packed, strict=True)), schema=SAMPLE)


def from_table(table: pa.Table, n_rows: int) -> Sample:
    stored = table.to_pylist()
    lines = {role: [line for line in stored if line["role"] == role] for role in _TYPES}

    def cells(role: str, part: str) -> Any:
        joined = np.frombuffer(b"".join(line[part] for line in lines[role]), _TYPES[role])
        return joined.reshape(len(lines[role]), len(lines["place"][0][part]) // 8)

    numeric, tagged = (tuple(line["name"] for line in lines[role]) for role in ("number", "tag"))

    def kept(part: str) -> RowBlock:
        weights = cells("weight", part)[0] if lines["weight"] else None
        return RowBlock(
            numeric, tagged, cells("place", part)[0], cells("number", part), cells("tag", part), weights
        )

    rows, outliers = kept("rows"), kept("wild")
    return Sample(n_rows, rows, cells("lot", "rows")[0], outliers, np.full((2, len(numeric)), np.nan))


def hashed(sample: Sample, names: Collection[str]) -> Sample:
    """With a hash for each tag of these columns of whole numbers, which are otherwise their own tags."""

    def mixed(rows: RowBlock) -> RowBlock:
        tags = rows.tags.copy()
        for i in (i for i, name in enumerate(rows.tagged) if name in names):
            bits = tags[i].astype(np.uint64)
            for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
                bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(factor)
            tags[i] = np.maximum(bits >> np.uint64(32), tags[i] != MISSING)
        return replace(rows, tags=tags)

    return sample.changed(mixed)
