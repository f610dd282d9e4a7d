"""What noise in a common neighbour gives a pair. Equation 41 of docs/inference.md.

A rating from 1 to 5 is a rough copy of the opinion behind it, and so is a column with a few mistyped cells.
Conditioning on such a copy leaves a little of the original in its neighbours, which then seem to be joined.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from elemspark.estimation.search.edges import Edges
from elemspark.inference.fold_variance import FoldVariance
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Search
from elemspark.model.sampled import SampledRows
from elemspark.util.arrays import Floats, Sparse

_LOOKED_AT = 1000  # rows
_LEAST_VALUES = 4  # fewer are as likely to be counts, which act as they are
_WIDEST = 4  # the deviation beyond which a step of 1 is too small to matter
_WILD = 4  # times the size that one cell in ten exceeds: 6.6 deviations of a normal column
_MOST_ROUNDING, _MOST_WILD = 0.5, 0.8  # of a residual's variance


@dataclass(frozen=True)
class Noise:
    """(variables,) The shares of each one's variance that `rounding` made, and that lone `wild` cells did."""

    rounding: Floats
    wild: Floats

    @classmethod
    def from_rows(cls, features: Features, rows: SampledRows, edges: Edges) -> Noise | None:
        """None where no variable has any."""
        narrow = np.flatnonzero(features.std < _WIDEST).tolist()
        rounded = [i for i in narrow if are_ratings(rows.scores(i))]
        return cls._from_shares(features, rounded, _wild(rows, edges.signed_weights(len(features))))

    @classmethod
    def from_folds(cls, features: Features, estimator: FoldVariance) -> Noise | None:
        cells, folds = estimator.leading[: features.n_numeric], estimator.folds
        seen = np.where(cells >= 0, np.maximum(folds.stretches.seen.sum(axis=0)[cells], 1e-300), np.inf)
        rounded = np.flatnonzero((folds.rounded[cells] > seen / 2) & (features.std < _WIDEST))
        wild = np.pad(folds.wild[cells] / seen / features.std**2, (0, len(features) - len(cells)))
        return cls._from_shares(features, rounded.tolist(), wild)

    @classmethod
    def _from_shares(cls, features: Features, rounded: list[int], wild: Floats) -> Noise | None:
        rounding = np.zeros(len(features))
        rounding[rounded] = 1 / 12 / features.std[rounded] ** 2
        return cls(rounding, wild) if rounded or wild.any() else None

    def cut(self, edges: Edges, searched: Search) -> Edges:
        """Take from each weight and its statistic what the noise of its ends' common neighbours explains."""
        left = np.ones(len(self.wild))
        for target in np.flatnonzero(self.rounding + self.wild).tolist():
            if target in searched.neighbourhoods:
                left[target] = max(searched.neighbourhoods[target].residual[0, 0], 1e-9)
        wild, weights = np.minimum(self.wild / left, _MOST_WILD), edges.signed_weights(len(left))
        leak = np.minimum(self.rounding / left, _MOST_ROUNDING) + wild / (1 - wild)
        through = weights[edges.first].multiply(weights[edges.second]) @ leak
        kept = np.clip(1 - through * edges.weight * edges.signed / np.maximum(edges.weight**2, 1e-24), 0, 1)
        return replace(edges, weight=edges.weight * kept, statistic=edges.statistic * kept**2)


def are_ratings(values: Floats) -> bool:
    """Whether they are whole numbers, of enough different ones."""
    if values[0] % 1 > 0 or ((some := values[:: len(values) // _LOOKED_AT + 1]) % 1 > 0).any():
        return False
    return len(np.unique(some[~np.isnan(some)])) >= _LEAST_VALUES


def wild_share(own: Floats, closest: Floats) -> float:
    """The share of a centred column's variance in wild cells that the `closest` does not follow."""
    usual = np.quantile(np.abs(own[:: len(own) // _LOOKED_AT + 1]), 0.9)
    if not (is_wild := np.abs(own) > _WILD * usual).any():
        return 0
    squares, products = (np.bincount(is_wild, own * other, 2) for other in (own, closest))
    if not products[0]:
        return 0
    following = np.clip(products[1] / squares[1] / (products[0] / squares[0]), 0, 1)
    return float(squares[1] / squares.sum() * (1 - following) ** 2)


def _wild(rows: SampledRows, weights: Sparse) -> Floats:
    """Wild cells are noise as far as the closest neighbour does not follow them. Only triangles need it."""
    shares, n_numeric = np.zeros(weights.shape[0]), rows.shapes.n_numeric
    sizes = sparse.csr_array(abs(weights[:n_numeric, :n_numeric]))
    for i in np.flatnonzero((sizes @ sizes).multiply(sizes).sum(axis=1)).tolist():
        if not rows.shapes.discrete[i]:
            own, closest = (rows.cells(np.array([end]))[0] for end in (i, sizes[[i]].argmax()))
            shares[i] = wild_share(own, closest)
    return shares
