"""How the parts of a slice depart from their shares of its sums, as a sample shows: equation 42.

A part has more rows than paired cells, so its products give no row away. docs/privacy.md has the rules.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from elemspark.estimation.folds.cells import FoldCells
from elemspark.estimation.folds.concealing import set_aside
from elemspark.summaries.folds import Folds, Parts
from elemspark.summaries.row_block import MISSING
from elemspark.util.arrays import Bools, Floats, Ints
from elemspark.util.redaction import LEAST_ROWS

_MOST_PARTS, _LEAST_PART_ROWS = 32, 16
_RUNS_A_PART = 8
_SLOW = 3  # a cell is slow where its parts' means vary this many times as much as those of their runs explain


@dataclass(frozen=True)
class Sampled:
    """The sampled rows of one segment, at the positions `rows`. Each of the `wild` stands for itself alone.

    values   (cells, all sampled rows)  less their centres
    """

    cells: FoldCells
    values: Floats
    rows: Ints
    wild: Bools
    whole: Folds

    def divided(self, most_parts: int, keys: dict[str, Ints], may_drift: bool) -> Folds:
        """Cut the folds into stretches of these rows, and into groups by each of the `keys`."""
        least = max(self.cells.n_paired + 1, _LEAST_PART_ROWS)
        count = min(int((~self.wild).sum()) // least, most_parts, _MOST_PARTS)
        if count < 2:
            return self.whole
        in_order = np.maximum(np.cumsum(~self.wild) - 1, 0) * count // (~self.wild).sum()
        by_key = {name: _groups_of(key[self.rows], count, least) for name, key in keys.items()}
        by_key = {name: owners for name, owners in by_key.items() if owners.any()}
        is_aside, is_thin = set_aside(self.cells, self.rows, partitions := [in_order, *by_key.values()])
        if any(np.bincount(owners, ~is_aside).min() < least for owners in partitions):
            return self.divided(count * 3 // 4, keys, may_drift)
        rest = replace(self, rows=self.rows[~is_aside], wild=self.wild[~is_aside])
        return replace(
            self.whole,
            stretches=rest._parts(in_order[~is_aside], is_thin, may_drift),
            groups={name: rest._parts(owners[~is_aside], is_thin) for name, owners in by_key.items()},
            thin=is_thin * self.whole.stretches.mass[0],
            n_sampled=len(rest.rows),
        )

    @cached_property
    def _unsampled(self) -> float:
        return max((self.whole.n_rows - int(self.wild.sum())) / int((~self.wild).sum()), 1)

    def _parts(self, owners: Ints, is_thin: Bools, may_drift: bool = False) -> Parts:
        assert self.cells.rows is not None
        order, kept, n_paired = np.argsort(owners, kind="stable"), self.cells.rows.kept, self.cells.n_paired
        rows, first = self.rows[order], np.searchsorted(owners[order], np.arange(owners.max() + 1))
        weights = np.ones(len(rows)) if kept.weights is None else kept.weights[rows]
        masses = weights * np.where(self.wild[order], 1, self._unsampled)
        weights = weights * np.where(self.wild[order], 1, np.sqrt(self._unsampled))
        values = self.values.take(rows, 1)
        values[is_thin] = 0
        roots = np.split(values[:n_paired] * np.sqrt(weights), first[1:], axis=1)
        weight, shares = np.add.reduceat(weights, first), np.add.reduceat(masses, first) / masses.sum()
        sums, products = (
            _less_shares(np.array(by_part), weight)
            for by_part in (
                np.add.reduceat(values * weights, first, axis=1).T,
                [part @ part.T for part in roots],
            )
        )
        exact = self.whole.stretches.changed(lambda total: np.multiply.outer(shares, total[0]))
        if may_drift and self._unsampled > 1:  # a mean that lasts is that of the unsampled rows too
            means, more = sums / weight[:, None] * _are_slow(values, len(first)), exact.mass - weight
            lasting = more[:, None, None] * means[:, :n_paired, None] * means[:, None, :n_paired]
            sums = sums + _less_shares(more[:, None] * means, exact.mass)
            products += _less_shares(lasting, exact.mass)
        seen = exact.seen
        for variable in np.flatnonzero(self.cells.rows.shapes.has_missing).tolist():
            if (by_part := np.add.reduceat(masses * self.cells.rows.seen(variable)[rows], first)).any():
                own = self.cells.owners == variable
                seen[:, own] = np.outer(by_part / by_part.sum(), seen[:, own].sum(axis=0))
        return Parts(exact.mass, seen, exact.sums + sums, exact.products + products)


def sampled_values(cells: FoldCells) -> Floats:
    """(cells, rows)"""
    assert cells.rows is not None
    features = cells.rows.cells(np.arange(len(cells.rows.shapes.widths)), kind=np.float64)
    return np.asarray(sparse.csr_array(cells.loading) @ features)


def _less_shares(by_part: Floats, sizes: Floats) -> Floats:
    return np.asarray(by_part - np.multiply.outer(sizes / sizes.sum(), by_part.sum(axis=0)))


def _are_slow(values: Floats, n_parts: int) -> Bools:
    length = values.shape[1] // (n_parts * _RUNS_A_PART)
    runs = values[:, : n_parts * _RUNS_A_PART * length].reshape(len(values), n_parts, -1, length).mean(axis=3)
    between, within = runs.mean(axis=2).var(axis=1, ddof=1), runs.var(axis=2, ddof=1).mean(axis=1)
    return np.asarray(between * _RUNS_A_PART > _SLOW * within)


def _groups_of(keys: Ints, most: int, least_rows: int) -> Ints:
    """(rows,) Number a power of two of groups, of which each has enough rows and several keys.

    Saved folds depend on the hash, so it is part of the format. A row with no key is alone.
    """
    bits = np.where(keys == MISSING, ~np.arange(len(keys)), keys.astype(np.int64)).astype(np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(factor)
    hashes, count = (bits >> np.uint64(32)).astype(np.int64), 2 ** (most.bit_length() - 1)
    distinct = np.unique(hashes)
    while count > 1 and (
        np.bincount(hashes % count, minlength=count).min() < least_rows
        or np.bincount(distinct % count, minlength=count).min() < LEAST_ROWS
    ):
        count //= 2
    return np.asarray(hashes % count)
