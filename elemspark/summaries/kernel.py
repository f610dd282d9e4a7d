"""From batches of rows to statistics, by BLAS-3."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from elemspark.summaries.gram import add_gram
from elemspark.summaries.margins import EVERY_ROW, MAX_DISTINCT, Indicator, Margins, in_order
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.row_sets import RowSets, chunk_rows, pair_counts, pair_weights
from elemspark.table.batch import Batch, Labels
from elemspark.util.arrays import Floats, Ints, Sparse, mirrored, spans
from elemspark.util.errors import InputError, listing

_STRIP_CELLS = 2**16  # are copied, centred and summed while they lie in the core's own cache


def from_batch(batch: Batch, earlier: Margins | None = None, level_budget: float = np.inf) -> Statistics:
    """The statistics of one batch. Sharing the centres of `earlier` makes merging with it a plain sum."""
    columns = dict(zip(batch.categorical, batch.labels, strict=True))
    overflowed = _overflowed(batch, earlier)
    sets = RowSets.from_labels({name: labels for name, labels in columns.items() if name not in overflowed})
    if sets.working_bytes(len(batch.numeric)) > level_budget:
        raise too_many_levels(Counter(name for name, _ in sets.keys[1:]), level_budget)

    with np.errstate(over="ignore", invalid="ignore"):  # Margins.require_finite reports it by name
        cells = batch.compressed() if batch.is_sparse else None
        if cells is not None and not np.isnan(cells.data).any():
            sums = _sparse_sums(batch, cells, sets)
        else:
            sums = _dense_sums(batch, _centre(batch, earlier), sets)

    keys, pairs, tally = sums.sets.keys, *_pairs(sums.sets, batch)
    counts = pairs[[0]].toarray().ravel()
    where = {key: i for i, key in enumerate(keys) if counts[i]}
    indicators = in_order(where, batch.numeric + batch.categorical)
    order = np.array([where[key] for key in indicators])
    margins = Margins(
        batch.numeric,
        sums.centre,
        sums.powers,
        batch.categorical,
        indicators,
        counts[order],
        overflowed,
        None if tally is None else tally[:, order],
    )
    by_level = np.concatenate([sums.powers[:2, :, None], sums.by_level], axis=2)[:, :, order]
    if not np.array_equal(order, np.arange(len(keys))):  # a segment's batch is small, and indexing is slow
        pairs = pairs[order][:, order]
    return Statistics.whole(margins, sums.products, by_level, pairs)


def _pairs(sets: RowSets, batch: Batch) -> tuple[Sparse, Floats | None]:
    return (
        (pair_counts(sets, batch.n_rows), None)
        if batch.weights is None
        else pair_weights(sets, batch.weights)
    )


@dataclass(frozen=True)
class _Sums:
    sets: RowSets
    centre: Floats
    powers: Floats
    products: Floats
    by_level: Floats


def _dense_sums(batch: Batch, centre: Floats, sets: RowSets, missing_known: bool = False) -> _Sums:
    """One sweep in chunks that stay in the cache. The first NaN restarts it with the gaps as indicators."""
    p, n_narrow = len(batch.numeric), len(sets.narrow_keys)
    products, powers = np.zeros((p, p), order="F"), np.zeros((3, p))
    by_level = np.zeros((2, p, len(sets.keys) - 1))
    by_rows = any(_lies_by_rows(part) and part.shape[1] > p / 2 for part in batch.parts)  # spares a transpose
    z, narrow, n_rows = np.empty((0, p)), np.empty((n_narrow, 0)), min(chunk_rows(p + n_narrow), batch.n_rows)
    strips = [(slice(None), batch)]
    if not (by_rows or batch.is_sparse) and n_rows * p > _STRIP_CELLS:
        strips = [(span, batch.only(span)) for span in spans(p, _STRIP_CELLS // n_rows)]
    for rows in spans(batch.n_rows if p else 0, n_rows):
        if len(z) != rows.stop - rows.start:
            z = np.empty((rows.stop - rows.start, p), order="C" if by_rows else "F")
            narrow, ones = np.empty((n_narrow, len(z))), np.ones(len(z))
        for span, strip in strips:
            strip.fill(strip_cells := z[:, span], rows, centre[span])
            if missing_known:
                np.copyto(strip_cells, 0, where=np.isnan(strip_cells))
            roots = _weigh(strip_cells, batch, rows)
            cells, trans = (strip_cells.T, 0) if by_rows else (strip_cells, 1)
            powers[0, span] += blas.dgemv(1.0, cells, ones if roots is None else roots, trans=trans)
            powers[2, span] += _sums_of_cubes(strip_cells, roots)
        if not missing_known and np.isnan(powers[0]).any():
            return _dense_sums(batch, centre, sets.with_missing(_gaps(batch)), missing_known=True)
        add_gram(products, z)
        if by_level.size:
            sets.fill_narrow(narrow, rows)
            broad = sets.broad_matrix(rows)
            for power, values in enumerate((z if roots is None else z * roots[:, None], z * z)):
                by_level[power, :, :n_narrow] += (narrow @ values).T
                if sets.broad:
                    by_level[power, :, n_narrow:] += (broad @ values).T
    powers[1] = np.diagonal(products)
    return _Sums(sets, centre, powers, mirrored(products), by_level)


def _lies_by_rows(part: Any) -> bool:
    return bool(part.ndim == 2 and (sparse.issparse(part) or part.strides[0] > part.strides[1]))


def _weigh(z: Floats, batch: Batch, rows: slice) -> Floats | None:
    """Multiply each row by the root of its weight, in place, and return those roots."""
    if batch.weights is None:
        return None
    z *= (roots := np.sqrt(batch.weights[rows]))[:, None]
    return np.asarray(roots)


def _sums_of_cubes(z: Floats, roots: Floats | None) -> Floats:
    """Of cells that were weighed with these `roots`, which their cubes hold once too often."""
    if roots is not None:
        sums, inverse = np.empty(z.shape[1]), 1 / roots
        for span in spans(z.shape[1], 2**15 // len(z)) if z.flags.f_contiguous else [slice(None)]:
            cubes = np.square(some := z[:, span])
            sums[span] = inverse @ np.multiply(cubes, some, out=cubes)
        return sums
    if z.flags.c_contiguous:
        return np.asarray(np.einsum("ij,ij,ij->j", z, z, z))
    # Each is a dot product of a column with its squares, which BLAS makes twice as fast as einsum.
    dots = np.empty((z.shape[1], 1, 1))
    for span in spans(z.shape[1], _STRIP_CELLS // len(z)):
        some = z[:, span].T
        np.matmul(np.square(some)[:, None, :], some[:, :, None], out=dots[span])
    return dots.ravel()


def centred_sparse(cells: Sparse) -> tuple[Sparse, Floats]:
    """A CSC array less a centre, which is zero for each column that is at least half zeros.

    Such a column's mean is no larger than its deviation, so its raw sums lose nothing. A fuller one is
    centred, which at most doubles its entries.
    """
    n, p = cells.shape
    full = np.flatnonzero(np.diff(cells.indptr) > n / 2)
    centre = np.zeros(p)
    if len(full):
        centre[full] = _typical(cells[:, full].toarray())
        cells = cells - sparse.csc_array(np.ones((n, 1))) @ sparse.csc_array(centre[None, :])
    return sparse.csc_array(cells), centre


def _sparse_sums(batch: Batch, cells: Sparse, sets: RowSets) -> _Sums:
    z, centre = centred_sparse(cells)
    powers = _sparse_powers(z, batch.weights)
    rows = slice(0, batch.n_rows)
    narrow = [sparse.csr_array(codes == wanted, dtype=float) for codes, wanted in sets.narrow]
    members = sparse.vstack([*narrow, sets.broad_matrix(rows)], format="csr")
    weighted = z if batch.weights is None else sparse.csc_array(sparse.diags(batch.weights) @ z)
    by_level = np.stack([(members @ values).toarray().T for values in (weighted, weighted * z)])
    return _Sums(sets, centre, powers, (z.T @ weighted).toarray(), by_level)


def _centre(batch: Batch, earlier: Margins | None) -> Floats:
    if earlier is not None and earlier.n_observed.all():
        return earlier.centre
    centre = np.full(len(batch.numeric), np.nan)
    for rows in spans(batch.n_rows, 256):
        unknown = np.isnan(centre)
        if not unknown.any():
            break
        centre[unknown] = _typical(batch.dense(rows)[:, unknown])
    centre = np.nan_to_num(centre, posinf=0, neginf=0)
    return centre if earlier is None else np.where(earlier.n_observed > 0, earlier.centre, centre)


def _typical(values: Floats) -> Floats:
    """Each column's mean, found so that a constant column gives exactly its value; NaN where empty."""
    anchor = np.fmax.reduce(values, axis=0)
    seen = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return np.asarray(anchor + np.nansum(values - anchor, axis=0) / seen)


def _gaps(batch: Batch) -> dict[str, Ints]:
    missing = np.empty((len(batch.numeric), batch.n_rows), np.int8)
    for rows in spans(batch.n_rows, chunk_rows(len(missing))):
        missing[:, rows] = np.isnan(batch.dense(rows)).T
    return {name: codes for name, codes in zip(batch.numeric, missing, strict=True) if codes.any()}


def _overflowed(batch: Batch, earlier: Margins | None) -> frozenset[str]:
    known = batch.uncounted | (earlier.overflowed if earlier else frozenset())
    columns = zip(batch.categorical, batch.labels, strict=True)
    return known | {
        name for name, labels in columns if name not in known and _distinct(labels) > MAX_DISTINCT
    }


def _distinct(labels: Labels) -> int:
    """An upper bound that is exact where it matters: a dictionary may list levels that no row has."""
    if len(labels.levels) <= MAX_DISTINCT:
        return len(labels.levels)
    return int(np.count_nonzero(np.bincount(labels.codes)[: len(labels.levels)]))


def too_many_levels(levels: Counter[str | None], budget: float) -> InputError:
    worst = ", ".join(f"{listing([name])} ({count:,})" for name, count in levels.most_common(5))
    return InputError(
        f"Counting pairs of levels needs more than the {budget / 2**30:.2g} GiB set aside for it. The "
        f"columns with the most levels are {worst}. Leave some out with --exclude, or raise --memory."
    )


def numeric_margins(batch: Batch, cells: Sparse | None = None) -> Margins:
    """The margins of the numeric columns alone, with no p x p product. `cells` is a sparse batch's CSC
    array.
    """
    p, weights = len(batch.numeric), np.ones(batch.n_rows) if batch.weights is None else batch.weights
    terms = np.stack([np.ones(batch.n_rows), weights**2, weights])
    gaps = np.zeros((3, p))
    with np.errstate(over="ignore", invalid="ignore"):
        if cells is not None and not np.isnan(cells.data).any():
            z, centre = centred_sparse(cells)
            powers = _sparse_powers(z, batch.weights)
        else:
            centre, powers = _centre(batch, None), np.zeros((3, p))
            for rows in spans(batch.n_rows if p else 0, min(2**22 // max(p, 1), chunk_rows(p))):
                batch.fill(z := np.empty((rows.stop - rows.start, p), order="F"), rows, centre)
                if np.isnan(totals := weights[rows] @ z).any():
                    gaps += terms[:, rows] @ (missing := np.isnan(z))
                    np.copyto(z, 0, where=missing)
                    totals = weights[rows] @ z
                roots = _weigh(z, batch, rows)
                powers += [totals, (z.T[:, None, :] @ z.T[:, :, None]).ravel(), _sums_of_cubes(z, roots)]
    indicators = (EVERY_ROW, *((batch.numeric[i], None) for i in np.flatnonzero(gaps[0])))
    sizes = np.column_stack([terms.sum(axis=1), gaps[:, gaps[0] > 0]])
    if batch.weights is None:
        return Margins(batch.numeric, centre, powers, (), indicators, sizes[0].astype(np.int64))
    return Margins(batch.numeric, centre, powers, (), indicators, sizes[2], tally=sizes[:2])


def level_margins(batch: Batch, earlier: Margins | None = None) -> Margins:
    """The margins of the categorical columns alone, with no counts of pairs."""
    overflowed, weights = _overflowed(batch, earlier), batch.weights
    terms = [None] if weights is None else [None, weights**2, weights]
    sizes: dict[Indicator, Any] = {
        EVERY_ROW: [batch.n_rows if term is None else term.sum() for term in terms]
    }
    for name, labels in zip(batch.categorical, batch.labels, strict=True):
        if name not in overflowed:
            sums, levels = (
                np.array([np.bincount(labels.codes, term) for term in terms]),
                [*labels.levels, None],
            )
            sizes |= {(name, levels[i]): sums[:, i] for i in np.flatnonzero(sums[0]).tolist()}
    indicators, nothing = in_order(sizes, batch.categorical), np.zeros((3, 0))
    table = np.array([sizes[key] for key in indicators]).T
    tally = None if weights is None else table[:2]
    return Margins((), nothing[0], nothing, batch.categorical, indicators, table[-1], overflowed, tally)


def _sparse_powers(z: Sparse, weights: Floats | None) -> Floats:
    weights = np.ones(z.shape[0]) if weights is None else weights
    return np.stack([weights @ z.power(k) for k in (1, 2, 3)])
