"""From batches of rows to statistics, by BLAS-3."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.summaries.gram import SingleGram, add_gram
from elemspark.summaries.margins import EVERY_ROW, MAX_DISTINCT, Indicator, Margins, in_order
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.row_sets import RowSets, chunk_rows, pair_counts, pair_weights
from elemspark.table.batch import STRIP_CELLS, Batch, Labels
from elemspark.util.arrays import Floats, Ints, Sparse, mirrored, spans
from elemspark.util.errors import InputError, listing

_CENTRE_ROWS = 256


def added(
    state: Statistics | None, batch: Batch, level_budget: float = np.inf, single: bool = False
) -> Statistics:
    """The statistics with one more batch. They take over the products of `state`, if the centres can stay.

    With `single`, the products are made in float32. The margins are exact even so, and the squares that both
    hold then show what rounding has done.
    """
    earlier = state.margins if state else None
    columns = dict(zip(batch.categorical, batch.labels, strict=True))
    overflowed = _overflowed(batch, earlier)
    sets = RowSets.from_labels({name: labels for name, labels in columns.items() if name not in overflowed})
    if sets.working_bytes(len(batch.numeric)) > level_budget:
        raise too_many_levels(Counter(name for name, _ in sets.keys[1:]), level_budget)

    goes_on = False
    with np.errstate(over="ignore", invalid="ignore"):  # Margins.require_finite reports it by name
        cells = batch.compressed() if batch.is_sparse else None
        if cells is not None and not np.isnan(cells.data).any():
            sums = _sparse_sums(batch, cells, sets)
        else:
            centre = _centre(batch, earlier)
            goes_on = bool(state and centre is state.margins.centre and state.products.flags.c_contiguous)
            products = state.products if state and goes_on else np.zeros((len(centre), len(centre)))
            sums = _dense_sums(batch, centre, sets, products, single)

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
    part = Statistics.whole(margins, sums.products, by_level, pairs)
    return state.merge(part, has_products=goes_on) if state else part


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


def _dense_sums(batch: Batch, centre: Floats, sets: RowSets, products: Floats, single: bool) -> _Sums:
    """One sweep in chunks that stay in the cache. From the first NaN on, the gaps are indicators too."""
    p, n_narrow, powers = len(batch.numeric), len(sets.narrow_keys), np.zeros((3, len(batch.numeric)))
    by_level, gram = np.zeros((2, p, len(sets.keys) - 1)), SingleGram(products.T) if single else None
    by_rows = any(_lies_by_rows(part) and part.shape[1] > p / 2 for part in batch.parts)  # spares a transpose
    order: Any = "C" if by_rows else "F"
    n_rows = math.ceil(batch.n_rows / max(round(batch.n_rows / chunk_rows(p + n_narrow)), 1))
    strips = [(slice(0, p), batch)] if by_rows else batch.strips(n_rows)
    z, has_gaps = np.empty((0, p)), False

    def sweep(rows: slice) -> tuple[Floats, Floats | None]:
        """Fill z. Where float32 holds the chunk and no level needs it, one strip's room serves them all."""
        nonlocal z
        width = p if by_level.size or not gram else strips[0][0].stop
        if z.shape != (rows.stop - rows.start, width):
            z = np.empty((rows.stop - rows.start, width), order=order)
        if gram:
            gram.begin(len(z), order, powers[1].tobytes() + centre.tobytes())
        sums, roots = np.empty((3, p)), None
        for span, strip in strips:
            strip.fill(
                cells := z[:, span] if width == p else z[:, : span.stop - span.start], rows, centre[span]
            )
            if has_gaps:
                np.copyto(cells, 0, where=np.isnan(cells))
            sums[:, span] = _powers(cells, roots := _weigh(cells, batch, rows))
            if gram:
                gram.put(span, cells)
        return sums, roots

    for rows in spans(batch.n_rows if p else 0, n_rows):
        sums, roots = sweep(rows)
        if not has_gaps and np.isnan(sums[0]).any():
            sets, has_gaps = sets.with_missing(gaps := _gaps(batch)), True
            by_level = np.insert(by_level, [n_narrow] * len(gaps), 0, axis=2)
            sums, roots = sweep(rows)
        powers += sums
        if gram:
            gram.end()
        else:
            add_gram(products.T, z)
        if by_level.size:
            _add_by_level(by_level, sets, rows, z, roots)
    return _Sums(sets, centre, powers, mirrored(products.T), by_level)


def _add_by_level(by_level: Floats, sets: RowSets, rows: slice, z: Floats, roots: Floats | None) -> None:
    """Add each level's sums and sums of squares, of cells that were weighed with these `roots`."""
    n_narrow = len(sets.narrow_keys)
    sets.fill_narrow(narrow := np.empty((n_narrow, len(z))), rows)
    broad = sets.broad_matrix(rows)
    for power, values in enumerate((z if roots is None else z * roots[:, None], z * z)):
        by_level[power, :, :n_narrow] += (narrow @ values).T
        if sets.broad:
            by_level[power, :, n_narrow:] += (broad @ values).T


def _lies_by_rows(part: Any) -> bool:
    return bool(part.ndim == 2 and (sparse.issparse(part) or part.strides[0] > part.strides[1]))


def _weigh(z: Floats, batch: Batch, rows: slice) -> Floats | None:
    """Multiply each row by the root of its weight, in place, and return those roots."""
    if batch.weights is None:
        return None
    z *= (roots := np.sqrt(batch.weights[rows]))[:, None]
    return np.asarray(roots)


def _powers(z: Floats, roots: Floats | None) -> Floats:
    """(3, columns) The sums of the first three powers, of cells that were weighed with these `roots`."""
    powers, ones = np.empty((3, z.shape[1])), np.ones(len(z))
    if not z.flags.f_contiguous:
        weighed = z if roots is None else z / roots[:, None]
        sums = (ones if roots is None else roots) @ z
        return np.stack([sums, np.einsum("ij,ij->j", z, z), np.einsum("ij,ij,ij->j", z, z, weighed)])
    for span in spans(z.shape[1], STRIP_CELLS // len(z)):
        squares = np.square(lines := z[:, span].T)
        np.dot(lines, ones if roots is None else roots, out=powers[0, span])
        np.dot(squares, ones, out=powers[1, span])
        if roots is not None:  # which the cubes hold once too often
            squares /= roots
        # Dot products, which BLAS makes twice as fast as einsum.
        np.matmul(squares[:, None, :], lines[:, :, None], out=powers[2, span, None, None])
    return powers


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
    for span, strip in batch.strips(_CENTRE_ROWS):
        own = centre[span]
        for rows in spans(batch.n_rows, _CENTRE_ROWS):
            if not (unknown := np.isnan(own)).any():
                break
            own[unknown] = _typical(strip.dense(rows)[:, unknown])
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
            n_rows = min(2**22 // max(p, 1) if batch.is_sparse else batch.n_rows, chunk_rows(p))
            for span, strip in batch.strips(n_rows):
                for rows in spans(batch.n_rows if p else 0, n_rows):
                    z = np.empty((rows.stop - rows.start, span.stop - span.start), order="F")
                    strip.fill(z, rows, centre[span])
                    if np.isnan(weights[rows] @ z).any():
                        gaps[:, span] += terms[:, rows] @ (missing := np.isnan(z))
                        np.copyto(z, 0, where=missing)
                    powers[:, span] += _powers(z, _weigh(z, batch, rows))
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
