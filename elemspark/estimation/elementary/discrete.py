"""Elem-DMRF: the tree-reweighted backward map of the pair counts, soft-thresholded by entry or by group."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import special

from elemspark.covariance.thresholds import dual_norm, group_threshold, soft_threshold
from elemspark.estimation.elementary.shrinkage import Shrinkage
from elemspark.model import schemas
from elemspark.model.tables import Naming, Tables
from elemspark.util.arrays import Floats, Ints, Sparse, spans
from elemspark.util.errors import InputError

Piece = tuple[slice, Sparse]  # some variables, and their cells' counts with every cell


def tree_reweighted(counts: Floats, rho: float, pseudocount: float) -> Floats:
    """ρ log[(N + a) / (E + a)] for a stack of contingency tables N, with E expected under independence."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(rho * np.log((counts + pseudocount) / (_expected(counts) + pseudocount)))


@dataclass(frozen=True)
class Discrete:
    """The estimator for one table. `alpha` is the group norm, or None to shrink each entry alone."""

    rho: float
    pseudocount: float
    alpha: float | None
    cell_starts: Ints
    naming: Naming

    def pieces(self, counts: Sparse) -> list[Piece]:
        starts, p = self.cell_starts, len(self.cell_starts) - 1
        groups = spans(p, 2**22 * p // int(starts[-1]) ** 2)
        return [(span, counts[starts[span.start] : starts[span.stop]]) for span in groups]

    def sizes(self, counts: Sparse) -> Floats:
        """For every pair, the λ at which its edge vanishes."""
        stacks = (stack for piece in self.pieces(counts) for stack in self._stacks(piece))
        return np.concatenate([self._size(backward) for *_, backward in stacks])

    def shrinkage(self, counts: Sparse, lam: float) -> Shrinkage:
        return Shrinkage(partial(self._shrink, lam), self.pieces(counts), ("edges", "potentials"))

    def _size(self, backward: Floats) -> Floats:
        flat = backward.reshape(len(backward), -1)
        return np.asarray(np.abs(flat).max(axis=1)) if self.alpha is None else dual_norm(flat, self.alpha)

    def _stacks(self, piece: Piece) -> Iterator[tuple[Ints, Ints, Floats, Floats]]:
        """The piece's pairs in stacks of one shape: both variables, the counts and the backward map."""
        span, rows = piece
        starts, dense = self.cell_starts, rows.toarray().astype(np.float64)
        n_levels = np.diff(starts)
        first, second = np.nonzero(np.arange(span.start, span.stop)[:, None] < np.arange(len(n_levels)))
        first += span.start
        shape_keys = n_levels[first] * (n_levels.max() + 1) + n_levels[second]
        for key in np.unique(shape_keys):
            s, t = first[shape_keys == key], second[shape_keys == key]
            down = (starts[s] - starts[span.start])[:, None] + np.arange(n_levels[s[0]])
            across = starts[t][:, None] + np.arange(n_levels[t[0]])
            counts = dense[down[:, :, None], across[:, None, :]]
            backward = tree_reweighted(counts, self.rho, self.pseudocount)
            if len(bad := np.flatnonzero(~np.isfinite(backward).all(axis=(1, 2)))):
                a, b = self.naming.names.take([s[bad[0]], t[bad[0]]]).to_pylist()
                raise InputError(
                    f"Some levels of {a!r} and {b!r} never occur together, so with no pseudocount their "
                    "parameter is infinite. Give --pseudocount a positive value, such as 1."
                )
            yield s, t, counts, backward

    def _shrink(self, lam: float, piece: Piece) -> Tables:
        edges, potentials = [schemas.table("edges")], [schemas.table("potentials")]
        for s, t, counts, backward in self._stacks(piece):
            alive = self._size(backward) > lam
            if not alive.any():
                continue
            s, t, counts, backward = s[alive], t[alive], counts[alive], backward[alive]
            flat = backward.reshape(len(backward), -1)
            theta = (
                soft_threshold(flat, lam) if self.alpha is None else group_threshold(flat, lam, self.alpha)
            )
            size, signed = np.linalg.norm(theta, axis=1), np.full(len(s), counts.shape[1:] == (2, 2))
            edges.append(self.naming.edges(s, t, weight=_weight(counts), theta=size, signed=signed))
            pair, j, k = np.nonzero(theta.reshape(backward.shape))
            cells = self.cell_starts[s[pair]] + j, self.cell_starts[t[pair]] + k
            potentials.append(self.naming.potentials(*cells, theta[theta != 0]))
        return {"edges": pa.concat_tables(edges), "potentials": pa.concat_tables(potentials)}


def _expected(counts: Floats) -> Floats:
    total = np.maximum(counts.sum(axis=(1, 2), keepdims=True), 1)
    return np.asarray(counts.sum(axis=2, keepdims=True) * counts.sum(axis=1, keepdims=True) / total)


def _weight(counts: Floats) -> Floats:
    """The correlation of two-level variables; otherwise √(1 − exp(−2I)) for the mutual information I."""
    expected = _expected(counts)
    if counts.shape[1:] == (2, 2):
        spread = np.sqrt(expected[:, 0, 0] * expected[:, 1, 1])
        return np.asarray((counts[:, 1, 1] - expected[:, 1, 1]) / np.maximum(spread, 1e-300))
    information = special.rel_entr(counts, expected).sum(axis=(1, 2)) / counts.sum(axis=(1, 2))
    return np.asarray(np.sqrt(-np.expm1(-2 * np.maximum(information, 0))))
