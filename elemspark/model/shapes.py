"""The widths and skews of the variables' blocks of features, and how a block is whitened again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from elemspark.util.arrays import Bools, Floats, Ints, Sparse, ranges, starts

# A residual variance below this, as a share of the whole, means an exact linear relation.
EXACT = 1e-9
_ONE_CELL = np.broadcast_to(1.0, (1, 1))


@dataclass(frozen=True)
class Shapes:
    """All that a regression needs to know of the variables; small enough to send to every executor.

    The first `n_numeric` are plain numbers. `skewness` is that of each one-feature variable. `levels` has,
    for each wider one, the unit direction of every cell among its features, and its skewness.
    `trends` has the unit direction of a number's value, or of the positions of levels that have an order.
    `discrete` marks categories and flags. `rarity` is 1/(2√(q(1 − q))) for the rarest level's share q.
    """

    n_rows: int
    n_numeric: int
    widths: Ints
    skewness: Floats
    levels: dict[int, tuple[Floats, Floats]]
    trends: dict[int, Floats]
    discrete: Bools
    has_missing: Bools
    rarity: Floats

    @cached_property
    def starts(self) -> Ints:
        return starts(self.widths)

    def features_of(self, variables: Ints) -> Ints:
        if not self.levels:
            return variables
        return ranges(self.starts[variables], self.widths[variables])

    def n_features(self, lists: Sequence[Ints]) -> Ints:
        """(lists,) Of each list of variables."""
        return np.array([self.widths[one].sum() for one in lists] if self.levels else [*map(len, lists)], int)

    def variables_of(self, features: Ints) -> Ints:
        """Those that own any of these features, rising."""
        return np.unique(np.searchsorted(self.starts, features, "right") - 1)

    def cells_of(self, variable: int) -> tuple[Floats, Floats]:
        """Directions (cells x features) and skewnesses (cells). One cell stands for both of two levels."""
        return self.levels.get(variable) or (_ONE_CELL, self.skewness[variable : variable + 1])

    def trend_of(self, variable: int) -> Floats | None:
        return _ONE_CELL[0] if self.widths[variable] == 1 else self.trends.get(variable)

    def kappa(self, variables: Ints) -> Floats:
        """(features,) κ of equation 5 in docs/inference.md: the fourth root of 1 + the squared skewness."""
        squares = self.skewness[variables] ** 2
        for i in np.flatnonzero(self.widths[variables] > 1):
            squares[i] = np.mean(self.levels[variables[i]][1] ** 2)
        return np.asarray(np.repeat(squares + 1, self.widths[variables]) ** 0.25)

    def only(self, kept: Ints) -> Shapes:
        """These variables, which rise."""
        places = {old: new for new, old in enumerate(kept.tolist())} if self.levels else {}
        return Shapes(
            self.n_rows,
            int(np.searchsorted(kept, self.n_numeric)),
            self.widths[kept],
            self.skewness[kept],
            {places[i]: level_cells for i, level_cells in self.levels.items() if i in places},
            {places[i]: level_cells for i, level_cells in self.trends.items() if i in places},
            self.discrete[kept],
            self.has_missing[kept],
            self.rarity[kept],
        )

    def partial_out(self, n_directions: int, with_missing: bool = False) -> Shapes:
        """Once so many directions are regressed out, whose gaps are then everyone's."""
        return replace(
            self, n_rows=max(self.n_rows - n_directions, 1), has_missing=self.has_missing | with_missing
        )

    def whitened(self, whitening: Whitening) -> Shapes:
        roots = whitening.roots
        return replace(
            self,
            levels={i: (unit(cells @ roots[i]), skews) for i, (cells, skews) in self.levels.items()},
            trends={i: unit(trend @ roots[i]) for i, trend in self.trends.items()},
        )


@dataclass(frozen=True)
class Whitening:
    """Of what is left of each variable, whose features then have the covariance V.

    scalars   (variables,)          √V, for those of one feature
    roots                           V^½ of each wider one
    root      (features, features)  V^½ of all
    inverse   (features, features)  V^-½ of all, on the directions that vary
    """

    scalars: Floats
    roots: Mapping[int, Floats]
    root: Sparse
    inverse: Sparse

    @classmethod
    def from_variances(
        cls, shapes: Shapes, diagonal: Floats, blocks: Mapping[int, Floats], least: float = EXACT
    ) -> Whitening:
        """From each feature's variance, and each wider variable's V. Below `least`, nothing varies.

        Gaps allow a negative variance, whose size is its error.
        """
        variances, single = diagonal[shapes.starts[:-1]], shapes.starts[:-1][shapes.widths == 1]
        scalars, roots = np.sqrt(np.maximum(np.abs(variances), least)), {}
        inverses = np.where(variances > least, 1 / scalars, 0)
        entries = [(scalars[shapes.widths == 1], inverses[shapes.widths == 1], single, single)]
        for i, variance in blocks.items():
            values, vectors = np.linalg.eigh(variance)
            sizes = np.sqrt(np.maximum(np.abs(values), least))
            roots[i] = (vectors * sizes) @ vectors.T
            inverse = (vectors / np.where(values > least, sizes, np.inf)) @ vectors.T
            rows, columns = shapes.starts[i] + np.indices(variance.shape).reshape(2, -1)
            entries.append((roots[i].ravel(), inverse.ravel(), rows, columns))
        *both, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        size = len(diagonal)
        return cls(
            scalars, roots, *(sparse.csr_array((data, (rows, columns)), (size, size)) for data in both)
        )

    @classmethod
    def of_blocks(cls, shapes: Shapes, blocks: Sequence[Floats], least: float = EXACT) -> Whitening:
        diagonal = np.concatenate([np.diagonal(block) for block in blocks])
        return cls.from_variances(shapes, diagonal, {i: blocks[i] for i in shapes.levels}, least)


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300))


def block_diagonal(diagonal: Floats, blocks: Sequence[Floats]) -> Sparse:
    at = np.arange(len(diagonal))
    first = sparse.csr_array((diagonal, (at, at)), shape=(len(at), len(at)))
    return sparse.csr_array(sparse.block_diag([first, *blocks])) if blocks else first
