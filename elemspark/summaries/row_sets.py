"""The indicators of a batch (its levels and its gaps), and the counts of their pairs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from elemspark.summaries.gram import add_gram
from elemspark.summaries.margins import EVERY_ROW, Indicator
from elemspark.table.batch import Labels
from elemspark.util.arrays import Floats, Ints, Sparse, mirrored, spans, starts

# Up to this many levels, a column's indicators are cheaper as dense BLAS input than as a sparse array.
_DENSE_LEVELS = 32
_MOST_TABLED = 2**25  # pairs of levels


@dataclass(frozen=True)
class RowSets:
    """A batch's indicators: each is a column of codes and the code that it stands for."""

    narrow: list[tuple[Ints, Ints]]
    broad: list[tuple[Ints, int]]
    narrow_keys: list[Indicator]
    broad_keys: list[Indicator]

    @classmethod
    def from_labels(cls, columns: dict[str, Labels]) -> RowSets:
        sets = cls([], [], [], [])
        for name, labels in columns.items():
            levels = [*labels.levels, None] if labels.codes.max() == len(labels.levels) else [*labels.levels]
            if len(levels) <= _DENSE_LEVELS:
                sets.narrow.append((labels.codes, np.arange(len(levels), dtype=labels.codes.dtype)[:, None]))
                sets.narrow_keys.extend((name, level) for level in levels)
            else:
                used = np.bincount(labels.codes, minlength=len(levels)) > 0
                sets.broad.append(((np.cumsum(used) - 1)[labels.codes], int(used.sum())))
                sets.broad_keys.extend((name, levels[i]) for i in np.flatnonzero(used))
        return sets

    @property
    def keys(self) -> list[Indicator]:
        return [EVERY_ROW, *self.narrow_keys, *self.broad_keys]

    def working_bytes(self, n_numeric: int) -> int:
        return len(self.keys) * (16 * n_numeric + 8 * len(self.narrow_keys))

    def with_missing(self, gaps: dict[str, Ints]) -> RowSets:
        """Also the missing cells of numeric columns, given as codes of 0 and 1."""
        one = np.ones((1, 1), np.int8)
        return replace(
            self,
            narrow=self.narrow + [(codes, one) for codes in gaps.values()],
            narrow_keys=self.narrow_keys + [(name, None) for name in gaps],
        )

    def fill_narrow(self, out: Floats, rows: slice) -> None:
        """Write the narrow indicators as the rows of `out`."""
        at = 0
        for codes, wanted in self.narrow:
            np.equal(codes[rows], wanted, out=out[at : at + len(wanted)], casting="unsafe")
            at += len(wanted)

    def restoring(self) -> Sparse:
        """Writes EVERY_ROW and the narrow sets as sums of EVERY_ROW and those with a code above 0."""
        entries, kept = [(1, 0, 0)], 1
        for first, (_, wanted) in zip(
            1 + starts(np.array([len(w) for _, w in self.narrow])), self.narrow, strict=False
        ):
            implied = int(wanted[0, 0] == 0)
            entries += [(1, first, 0)] * implied
            for i in range(implied, len(wanted)):
                entries += [(1, first + i, kept)] + [(-1, first, kept)] * implied
                kept += 1
        values, rows, columns = np.array(entries).T
        return sparse.csr_array((values, (rows, columns)))

    def broad_matrix(self, rows: slice) -> Sparse:
        """Broad indicators x rows."""
        n, k = rows.stop - rows.start, len(self.broad)
        first = np.cumsum([0] + [width for _, width in self.broad])
        indices = np.array([codes[rows] for codes, _ in self.broad], dtype=np.int64).reshape(k, n).T
        entries = (np.ones(n * k, np.float32), (indices + first[:-1]).ravel(), k * np.arange(n + 1))
        return sparse.csc_array(entries, shape=(first[-1], n))


def pair_counts(sets: RowSets, n_rows: int) -> Sparse:
    """Rows in each pair of sets. A chunk's counts are below 2^24, so float32 BLAS gets them exactly."""
    # A categorical column's first set is every row less its other sets, so BLAS is spared it.
    fewer = replace(sets, narrow=[(codes, wanted[wanted[:, 0] > 0]) for codes, wanted in sets.narrow])
    n_dense = 1 + sum(len(wanted) for _, wanted in fewer.narrow)
    if len(sets.keys) == 1:
        return sparse.csr_array(np.array([[n_rows]], dtype=np.int64))
    dense = np.zeros((n_dense, n_dense), np.float32, order="F")
    mixed = np.zeros((len(sets.broad_keys), n_dense), np.float32)
    members = np.empty((n_dense, 0), np.float32)
    for rows in spans(n_rows, chunk_rows(n_dense // 2)):
        if members.shape[1] != rows.stop - rows.start:
            members = np.ones((n_dense, rows.stop - rows.start), np.float32)
        fewer.fill_narrow(members[1:], rows)
        add_gram(dense, members.T)
        if sets.broad:
            mixed += sets.broad_matrix(rows) @ members.T
    restore = sets.restoring()
    counts = restore @ (restore @ mirrored(dense).astype(np.int64)).T
    if sets.broad:
        counts = _with_broad(counts, mixed.astype(np.int64) @ restore.T, sets, n_rows)
    return sparse.csr_array(counts, dtype=np.int64)


def _with_broad(narrow: Ints, across: Ints, sets: RowSets, n_rows: int) -> Sparse:
    """Where the rows fill the pairs of levels, counting each pair of columns beats a sparse product."""
    ends = len(narrow) + starts(np.array([width for _, width in sets.broad]))
    if ends[-1] ** 2 > min(n_rows * len(sets.broad) ** 2, _MOST_TABLED):
        broad, corner, side = sets.broad_matrix(slice(0, n_rows)), *map(sparse.csr_array, (narrow, across))
        return sparse.bmat([[corner, side.T], [side, broad @ broad.T]], format="csr")
    table, cells = np.empty((ends[-1], ends[-1]), np.int64, order="F"), np.empty(n_rows, np.intp)
    table[: len(narrow)] = np.hstack([narrow, across.T])
    for i, (codes, height) in enumerate(sets.broad):
        for other, (theirs, width) in enumerate(sets.broad[i:], i):
            np.add(np.multiply(codes, width, out=cells), theirs, out=cells)
            counts = np.bincount(cells, minlength=height * width).reshape(height, width)
            table[ends[i] : ends[i + 1], ends[other] : ends[other + 1]] = counts
    filled = (table := mirrored(table)) != 0
    columns = np.broadcast_to(np.arange(len(table), dtype=np.int32), table.shape)[filled]
    return sparse.csr_array(
        (table[filled], columns, starts(filled.sum(axis=1)).astype(np.int32)), shape=table.shape
    )


def pair_weights(sets: RowSets, weights: Floats) -> tuple[Sparse, Floats]:
    """`pair_counts` under weights, and `Margins.tally`. No set is a difference, so an empty one stays 0."""
    n_dense, roots = 1 + len(sets.narrow_keys), np.sqrt(weights)
    dense, mixed = np.zeros((n_dense, n_dense), order="F"), np.zeros((len(sets.broad_keys), n_dense))
    tally = np.zeros((2, len(sets.keys)))
    for rows in spans(len(weights), chunk_rows(n_dense)):
        members = np.ones((n_dense, rows.stop - rows.start))
        terms = np.stack([members[0], weights[rows] ** 2])
        sets.fill_narrow(members[1:], rows)
        tally[:, :n_dense] += terms @ members.T
        members *= roots[rows]
        add_gram(dense, members.T)
        if sets.broad:
            broad = sets.broad_matrix(rows)
            tally[:, n_dense:] += (broad @ terms.T).T
            mixed += broad @ (members * roots[rows]).T
    counts = sparse.csr_array(mirrored(dense))
    if sets.broad:
        broad, across = sets.broad_matrix(slice(0, len(weights))), sparse.csr_array(mixed)
        counts = sparse.bmat([[counts, across.T], [across, broad @ sparse.diags(weights) @ broad.T]])
    return sparse.csr_array(counts), tally


def chunk_rows(width: int) -> int:
    return int(np.clip(2**20 // max(width, 1), 2048, 8192))
