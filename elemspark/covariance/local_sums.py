"""The small correlation matrices of the regressions, in float64, from the scratch rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import Correlation, normalised
from elemspark.covariance.problems import Lists, Problem
from elemspark.covariance.scratch_rows import Part, ScratchRows
from elemspark.summaries.shards import Read
from elemspark.util.arrays import Floats, Ints, flipped, spans, starts

_BAND_BYTES = 2**30
_CACHED_CELLS = 2**16  # of the lists whose products are made in one call


def problems_of(data: ScratchRows, read: Read, lists: Lists) -> Iterator[Problem]:
    """The scratch rows are read once for all these lists, which come back in groups of one size."""
    shapes, variables = data.shapes, np.unique(np.concatenate(lists))
    needed = shapes.features_of(variables)
    line = np.zeros(len(data.seen), np.int32)
    line[needed] = np.arange(len(needed))
    has_missing, alike = data.seen[shapes.starts[:-1]] < 1, defaultdict(list)
    for members in lists:
        features = shapes.features_of(members)
        alike[len(features), bool(has_missing[members].any())].append((members, features))
    groups = [
        (gaps, [members for members, _ in positions], np.array([features for _, features in positions]))
        for (_, gaps), positions in alike.items()
    ]
    totals = [
        np.zeros((len(positions), 4 if gaps else 1, *features.shape[1:] * 2))
        for gaps, positions, features in groups
    ]
    for band in data.bands(len(needed), _BAND_BYTES):
        part = data.part(read, variables, band)
        for total, (gaps, _, features) in zip(totals, groups, strict=True):
            (_add_sparse if data.is_sparse else _add_dense)(total, part, line[features], gaps)
        del part
    for gaps, positions, features in groups:
        sums, n = totals.pop(0), data.n_rows
        if gaps or shapes.levels:
            for members, total, offset in zip(positions, sums, data.offset[features], strict=True):
                yield Problem(members, _of_blocks(total, offset, shapes.widths[members], n))
            continue
        matrices, offset = sums[:, 0], data.offset[features]
        matrices -= n * offset[:, :, None] * offset[:, None, :]
        scale = np.maximum(np.einsum("bii->bi", matrices), 1e-300) ** -0.5
        matrices *= scale[:, :, None] * scale[:, None, :]
        yield from map(Problem, positions, map(Correlation, matrices))


def _of_blocks(sums: Floats, offset: Floats, widths: Ints, n_rows: int) -> Correlation:
    if len(sums) == 1:
        squares = np.diagonal(sums[0])[:, None].copy()
        return normalised(sums[0], n_rows * offset[:, None], squares, np.array([[n_rows]]), widths, n_rows)
    first = starts(widths)[:-1]
    return normalised(
        sums[0], sums[1][:, first], sums[2][:, first], sums[3][np.ix_(first, first)], widths, n_rows
    )


def _add_dense(total: Floats, part: Part, lines: Ints, gaps: bool) -> None:
    for rows in spans(part.cells.shape[1], max(_CACHED_CELLS // lines.shape[1], 1024)):
        cells, weights = part.cells[:, rows], None if part.weights is None else part.weights[rows]
        for some in spans(len(lines), _CACHED_CELLS // (lines.shape[1] * cells.shape[1])):
            total[some] += _sums(cells[lines[some]].astype(np.float64), weights, gaps)


def _add_sparse(total: Floats, part: Part, lines: Ints, gaps: bool) -> None:
    """Each list's rows are renumbered to those that hold any of its cells, so the others cost nothing."""
    n_rows = part.cells.shape[1]
    slot, weights = np.empty(n_rows, np.int32), np.ones(n_rows) if part.weights is None else part.weights
    all_rows = weights.sum()
    for line, sums in zip(lines, total, strict=True):
        cells = part.cells[line]
        slot[cells.indices] = at = np.arange(cells.nnz, dtype=np.int32)
        rows, own_weights = slot[cells.indices], weights[cells.indices]
        if gaps:
            is_first = rows == at
            entries = cells.data, (np.cumsum(is_first) - 1)[rows], cells.indptr
            dense = sparse.csr_array(entries, shape=(len(line), is_first.sum())).toarray()
            sums += _sums(dense, own_weights[is_first], gaps)
            sums[3] += all_rows - own_weights[is_first].sum()
        else:
            rooted = sparse.csr_array(
                (cells.data * np.sqrt(own_weights), rows, cells.indptr), (len(line), len(at))
            )
            sums[0] += (rooted @ rooted.T).toarray()


def _sums(y: Floats, weights: Floats | None, gaps: bool) -> Any:
    """From (…, m, rows) to (…, 1, m, m), the products; or with gaps to the four that `normalised` takes."""
    if not gaps:
        return ((y if weights is None else y * weights) @ flipped(y))[..., None, :, :]
    missing = np.isnan(y)
    seen = (~missing).astype(np.float64)
    np.copyto(y, 0, where=missing)
    weighted, counted = (y, seen) if weights is None else (y * weights, seen * weights)
    pairs = (weighted, y), (weighted, seen), (weighted * y, seen), (counted, seen)
    return np.stack([left @ flipped(right) for left, right in pairs], axis=-3)
