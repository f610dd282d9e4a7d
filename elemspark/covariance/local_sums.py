"""The small correlation matrices of the regressions, in float64, from the scratch rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import Correlation, normalised
from elemspark.covariance.problems import Lists, Problem
from elemspark.covariance.scratch_rows import Part, ScratchRows
from elemspark.summaries.shards import Read
from elemspark.util.arrays import Floats, Ints, flipped, spans, starts

_BAND_BYTES = 2**30
_GROUP_CELLS = 2**19  # in the matrices of the problems that come back together
_CACHED_CELLS = 2**17  # of the lists whose products are made in one call


def problems_of(data: ScratchRows, read: Read, lists: Lists) -> Iterator[list[Problem]]:
    """The scratch rows are read once for all these lists. They come back a few at a time, smallest first."""
    shapes, variables = data.shapes, np.flatnonzero(np.bincount(np.concatenate(lists)))
    needed = shapes.features_of(variables)
    line = np.zeros(len(data.seen), np.int32)
    line[needed] = np.arange(len(needed))
    has_missing, alike = data.seen[shapes.starts[:-1]] < 1, defaultdict(list)
    has_any = has_missing.any()
    for members in lists:
        features = shapes.features_of(members)
        alike[len(features), bool(has_any and has_missing[members].any())].append((members, features))
    groups = [
        (gaps, [members for members, _ in same[span]], np.array([features for _, features in same[span]]))
        for (size, gaps), same in sorted(alike.items(), key=lambda item: item[0])
        for span in spans(len(same), _GROUP_CELLS // size**2)
    ]
    bands, totals = list(data.bands(len(needed), _BAND_BYTES)), dict[int, Floats]()
    for band in bands:
        part = data.part(read, variables, band)
        for i, (gaps, some, features) in enumerate(groups):
            if band is bands[0]:
                totals[i] = np.zeros((len(some), 4 if gaps else 1, *features.shape[1:] * 2))
            (_add_sparse if data.is_sparse else _add_dense)(totals[i], part, line[features], gaps)
            if band is bands[-1]:
                yield _problems(data, some, totals.pop(i), data.offset[features])
        del part


def holds_sums(data: ScratchRows) -> bool:
    """Whether a task may need several bands of rows, and so keep the sums of all its lists between them."""
    return len(list(data.bands(len(data.seen), _BAND_BYTES))) > 1


def _problems(data: ScratchRows, lists: Lists, sums: Floats, offsets: Floats) -> list[Problem]:
    if sums.shape[1] > 1 or data.shapes.levels:
        return [
            Problem(members, _of_blocks(total, offset, data.shapes.widths[members], data.n_rows))
            for members, total, offset in zip(lists, sums, offsets, strict=True)
        ]
    matrices = sums[:, 0]
    if offsets.any():
        matrices -= data.n_rows * offsets[:, :, None] * offsets[:, None, :]
    scale = np.maximum(np.einsum("bii->bi", matrices), 1e-300) ** -0.5
    matrices *= scale[:, :, None] * scale[:, None, :]
    return list(map(Problem, lists, map(Correlation, matrices)))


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
        picked = partial(cells.take, axis=0) if cells.flags.c_contiguous else cells.__getitem__  # far faster
        for some in spans(len(lines), _CACHED_CELLS // (lines.shape[1] * cells.shape[1])):
            total[some] += _sums(picked(lines[some]).astype(np.float64), weights, gaps)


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
