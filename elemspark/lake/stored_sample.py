"""A sample as it lies in a slice, and several slices' samples as one.

docs/lake.md describes the cells; changing them needs a new format version.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.summaries.margins import Margins
from elemspark.summaries.outliers import most_outliers, outlier_deviations
from elemspark.summaries.row_block import MISSING, RowBlock
from elemspark.summaries.sample import Sample
from elemspark.util.names import first_spellings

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
        (role, name, *(np.asarray(own, _TYPES[role]).tobytes() for own in cells))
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
        for at in (at for at, name in enumerate(rows.tagged) if name in names):
            bits = tags[at].astype(np.uint64)
            for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
                bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(factor)
            tags[at] = np.maximum(bits >> np.uint64(32), tags[at] != MISSING)
        return replace(rows, tags=tags)

    return replace(sample, rows=mixed(sample.rows), outliers=mixed(sample.outliers))


def joined(samples: Iterable[Sample], margins: Margins, share: float, long: bool) -> Sample:
    """One after another, each thinned to this `share` of its table, in the columns of their sums' `margins`.

    The samples are read one at a time, so memory does not grow with their number.
    """
    parts, lots, outliers, offset, due = list[RowBlock](), list[Any](), list[RowBlock](), 0, 0.0
    for one in samples:
        columns = margins.numeric, parts[0].tagged if parts else _tagged(one.rows, margins)
        due += share * one.n_rows
        chosen = np.sort(np.argsort(one.lots, kind="stable")[: round(due)])
        due -= len(chosen)
        places = np.union1d(one.rows.places, one.outliers.places)
        rows, outlying = (
            _in_columns(replace(own, places=offset + np.searchsorted(places, own.places)), *columns, long)
            for own in (one.rows.take(chosen), one.outliers)
        )
        # A slice that was kept whole lists no wild rows, and thinning must not lose them.
        if len(chosen) < len(one.rows) == one.n_rows:
            outlying = _in_columns(replace(one.rows, places=offset + np.arange(one.n_rows)), *columns, long)
        parts.append(rows)
        lots.append(one.lots[chosen] + len(lots))
        outliers, offset = [_outlying(RowBlock.joined([*outliers, outlying]), margins)], offset + len(places)
    extremes = np.full((2, len(margins.numeric)), np.nan)
    return Sample(margins.n_rows, RowBlock.joined(parts), np.concatenate(lots), outliers[0], extremes)


def in_columns_of(sample: Sample, margins: Margins, long: bool) -> Sample:
    columns = margins.numeric, _tagged(sample.rows, margins)
    rows, outliers = (_in_columns(own, *columns, long) for own in (sample.rows, sample.outliers))
    return replace(sample, rows=rows, outliers=outliers)


def _tagged(rows: RowBlock, margins: Margins) -> tuple[str, ...]:
    """The categorical columns, and then the identifiers that these rows have."""
    known = {name.lower() for name in margins.numeric + margins.categorical}
    return (*margins.categorical, *(name for name in rows.tagged if name.lower() not in known))


def _in_columns(rows: RowBlock, numeric: tuple[str, ...], tagged: tuple[str, ...], long: bool) -> RowBlock:
    spelled = {} if long else first_spellings([numeric + tagged, rows.numeric + rows.tagged])
    own, own_tagged = (
        tuple(spelled.get(name, name) for name in names) for names in (rows.numeric, rows.tagged)
    )
    return replace(rows, numeric=own, tagged=own_tagged).with_columns(numeric, tagged, 0 if long else np.nan)


def _outlying(rows: RowBlock, margins: Margins) -> RowBlock:
    deviation = np.sqrt(np.where(margins.variance > 0, margins.variance, np.inf))
    sizes = np.abs(rows.numbers - (margins.centre + margins.offset)[:, None]) / deviation[:, None]
    largest = np.fmax.reduce(sizes, axis=0, initial=0)
    order = np.argsort(-largest, kind="stable")[: most_outliers(len(margins.numeric))]
    return rows.take(np.sort(order[largest[order] > outlier_deviations(margins.n_rows)]))
