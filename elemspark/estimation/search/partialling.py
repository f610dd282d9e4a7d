"""A regression on blocks of features, kept as a factor, so that a step does not touch every pair of them.

Levels often determine each other exactly (every city lies in one state), so each block enters with only
the directions that are still unexplained, and the degrees of freedom count only those.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from elemspark.model.shapes import EXACT
from elemspark.util.arrays import Floats, Ints, flipped

_SOUND = 1e-6  # a pivot above which blocks are independent enough to enter together
_NO_PRECISION = 1e-4  # a direction of a selected block has the precision 0, or else about 1 or more


@dataclass(frozen=True)
class Residuals:
    """The target (a features) and each of g blocks (b features), with the other selected ones regressed out.

    covariance                       (g, a, b)
    target_variance, target_excess   (g or 1, a, a)
    own_variance, own_excess         (g, b, b)
    """

    covariance: Floats
    target_variance: Floats
    own_variance: Floats
    target_excess: Floats | None = None
    own_excess: Floats | None = None


class Partialling:
    """Of the correlations R, whose first block is the target, with the excess E where there are gaps.

    The selected blocks span `rank` directions of unit variance, which are the sums of features in the
    columns of D. With X = RD, what they leave of R is R − XXᵀ. `ranks` has each one's share of them.
    """

    def __init__(self, matrix: Floats, excess: Floats | None, edges: Ints) -> None:
        self.matrix, self.excess, self.edges, self.target = matrix, excess, edges, slice(0, edges[1])
        self.ranks: dict[int, int] = {}
        self._room = np.empty((2, len(matrix), len(matrix)))
        self._resize(0)

    @property
    def rank(self) -> int:
        return int(self._x.shape[1])

    @property
    def unexplained(self) -> Floats:
        """(a, a) Of the target."""
        target_block = self._x[self.target]
        return np.asarray(self.matrix[self.target, self.target] - target_block @ target_block.T)

    def add(self, members: Sequence[int]) -> None:
        positions = np.concatenate([np.arange(*self.edges[member : member + 2]) for member in members])
        left = self.matrix[positions] - self._x[positions] @ self._x.T
        factor, failed = lapack.dpotrf(left[:, positions], clean=1)
        if not failed and np.diagonal(factor).min() ** 2 > _SOUND:
            whitening = lapack.dtrtri(factor)[0]
            self.ranks |= {member: int(self.edges[member + 1] - self.edges[member]) for member in members}
        elif len(members) > 1:
            for member in members:
                self.add([member])
            return
        else:
            values, vectors = np.linalg.eigh(left[:, positions])
            whitening = vectors[:, values > EXACT] / np.sqrt(values[values > EXACT])
            self.ranks |= {members[0]: whitening.shape[1]} if whitening.size else {}
        directions = self._d @ -(self._x[positions].T @ whitening)
        directions[positions] += whitening
        self._resize((before := self.rank) + whitening.shape[1])
        self._d[:, before:], self._x[:, before:] = directions, left.T @ whitening

    def remove(self, leaving: int) -> None:
        """The directions are turned so that the last few alone use its features, and those go.

        Where a block came in with only some directions, it may now have more, so the fit starts again.
        """
        is_whole = all(rank == self.edges[i + 1] - self.edges[i] for i, rank in self.ranks.items())
        span_left, width = slice(*self.edges[leaving : leaving + 2]), self.ranks.pop(leaving)
        if not is_whole or not self.ranks:
            others, self.ranks = list(self.ranks), {}
            self._resize(0)
            if others:
                self.add(others)
            return
        reflectors, sizes = lapack.dgeqrf(self._d[span_left].T[::-1])[:2]
        for part in (self._d, self._x):
            part[:, ::-1] = lapack.dormqr("R", "N", reflectors, sizes, part[:, ::-1], len(part))[0]
        self._resize(self.rank - width)
        self._d[span_left] = 0

    def _resize(self, rank: int) -> None:
        self._d, self._x = flipped(self._room[:, :rank])

    def outside(self, features: Ints) -> Residuals:
        """For blocks that are not selected, whose `features` are (g, b)."""
        target, x, within = self.target, self._x[features], (features[:, :, None], features[:, None, :])
        covariance = flipped(self.matrix[:, target][features] - x @ self._x[target].T)
        variances = self.unexplained[None], self.matrix[within] - x @ flipped(x)
        if self.excess is None:
            return Residuals(covariance, *variances)
        across, among = self._excesses()
        half = across[features] - x @ among / 2
        inner = self.excess[within] - x @ flipped(half) - half @ flipped(x)
        return Residuals(covariance, *variances, self._target_excess(across, among)[None], inner)

    def inside(self, features: Ints) -> Residuals:
        """For selected blocks. Each one's own variance is the inverse of its block of the precision DDᵀ."""
        d, x = self._d[features], self._x[self.target]
        values, vectors = np.linalg.eigh(d @ flipped(d))
        variance = vectors / np.where(values > _NO_PRECISION, values, np.inf)[:, None, :] @ flipped(vectors)
        slopes = d @ x.T
        covariance = flipped(slopes) @ variance
        variances = self.unexplained + covariance @ slopes, variance
        if self.excess is None:
            return Residuals(covariance, *variances)
        across, among = self._excesses()
        residual = variance @ d  # each block's, as sums of the directions
        of_residual = residual @ among @ flipped(residual)
        cross = flipped(slopes) @ residual @ (across[self.target] - x @ among).T
        target = (
            self._target_excess(across, among)
            + cross
            + flipped(cross)
            + flipped(slopes) @ of_residual @ slopes
        )
        return Residuals(covariance, *variances, target, of_residual)

    def _excesses(self) -> tuple[Floats, Floats]:
        """ED and DᵀED."""
        assert self.excess is not None
        used = np.flatnonzero(self._d.any(axis=1))
        across = self.excess[used].T @ self._d[used]
        return across, self._d[used].T @ across[used]

    def _target_excess(self, across: Floats, among: Floats) -> Floats:
        assert self.excess is not None
        x = self._x[self.target]
        half = across[self.target] - x @ among / 2
        return np.asarray(self.excess[self.target, self.target] - x @ half.T - half @ x.T)
