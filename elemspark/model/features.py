"""Each variable as a block of features with zero mean and unit covariance.

A numeric variable has one cell and one feature. A categorical one has a cell for each modelled level,
and one feature fewer: its level indicators, whitened.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.arrays import Bools, Floats, Ints, Sparse, starts
from elemspark.model.variables import USED, Variable
from elemspark.statistics.margins import Margins

# A residual variance below this, as a share of the whole, means an exact linear relation.
EXACT = 1e-9


@dataclass(frozen=True)
class Shapes:
    """All that a regression needs to know of the variables; small enough to send to every executor.

    The first `n_numeric` are numeric. `skewness` is that of each one-feature variable. `levels` has, for
    each wider one, the unit direction of every level's indicator among its features, and its skewness.
    `trends` has, for those of them whose levels have an order, the unit direction of the levels' positions.
    `discrete` marks categories and flags. `rarity` is 1/(2√(q(1 − q))) for the rarest level's share q.
    """

    n_rows: int
    n_numeric: int
    widths: Ints
    skewness: Floats
    levels: dict[int, tuple[Floats, Floats]]
    trends: dict[int, Floats]
    discrete: Bools
    has_gaps: Bools
    rarity: Floats

    @cached_property
    def starts(self) -> Ints:
        return starts(self.widths)

    def features_of(self, variables: Ints) -> Ints:
        if not self.levels:
            return variables
        widths = self.widths[variables]
        return np.asarray(
            np.repeat(self.starts[variables] - starts(widths)[:-1], widths) + np.arange(widths.sum())
        )

    def cells_of(self, variable: int) -> tuple[Floats, Floats]:
        """Directions (cells x features) and skewnesses (cells). One cell stands for both of two levels."""
        return self.levels.get(variable) or (np.ones((1, 1)), self.skewness[variable : variable + 1])

    def trend_of(self, variable: int) -> Floats | None:
        return np.ones(1) if self.widths[variable] == 1 else self.trends.get(variable)


class Features:
    """The usable variables, numeric ones first, with the maps between their cells and their features."""

    def __init__(self, variables: Sequence[Variable], n_rows: int) -> None:
        self.variables = [variable for variable in variables if variable.status == USED]
        self.n_numeric = sum(variable.kind == "numeric" for variable in self.variables)
        numeric, categorical = self.variables[: self.n_numeric], self.variables[self.n_numeric :]
        self.std = np.array([variable.std for variable in numeric])
        shares = [np.divide(v.group_counts, sum(v.group_counts)) for v in categorical]
        self._codings = codings = [_whitening(share) for share in shares]

        n_cells = np.array([1] * len(numeric) + [len(share) for share in shares], dtype=np.int64)
        self.cell_starts = starts(n_cells)
        self.cell_owner = np.repeat(np.arange(len(n_cells)), n_cells)
        self.names = pa.array([variable.name for variable in self.variables], pa.string())
        levels = [level for variable in categorical for level in variable.group_names]
        self.cell_levels = pa.array([None] * len(numeric) + levels, pa.string())

        # Cells x features. `coding` takes a centred value or an indicator to features; `loading` goes back.
        self.coding = _block_diagonal(1 / self.std, codings)
        self.loading = _block_diagonal(
            self.std, [s[:, None] * c for s, c in zip(shares, codings, strict=True)]
        )

        skews = [(1 - 2 * share) / np.sqrt(share * (1 - share)) for share in shares]
        self.shapes = Shapes(
            n_rows,
            len(numeric),
            n_cells - (np.arange(len(n_cells)) >= len(numeric)),
            np.array([variable.skewness for variable in numeric] + [skew[-1] for skew in skews]),
            {
                len(numeric) + at: (coding * np.sqrt(share / (1 - share))[:, None], skew)
                for at, (share, coding, skew) in enumerate(zip(shares, codings, skews, strict=True))
                if len(share) > 2
            },
            {
                len(numeric) + at: _unit((shares[at] * np.arange(len(shares[at]))) @ codings[at])
                for at, variable in enumerate(categorical)
                if variable.ordered and not variable.pooled_level
            },
            np.array([variable.is_flag for variable in numeric] + [True] * len(categorical), bool),
            np.array([(variable.n_observed or 0) < n_rows for variable in self.variables], bool),
            np.hypot(np.array([*map(_rare_skew, numeric), *(np.abs(skew).max() for skew in skews)]) / 2, 1),
        )

    def __len__(self) -> int:
        return len(self.variables)

    @cached_property
    def name_rank(self) -> Ints:
        """Each variable's place among the sorted names. Code point order is UTF-8 byte order."""
        return np.argsort(sorted(range(len(self)), key=lambda at: self.variables[at].name))

    def coding_of(self, variable: int) -> Floats:
        """One variable's block of `coding`."""
        if variable < self.n_numeric:
            return np.asarray(1 / self.std[None, variable : variable + 1])
        return self._codings[variable - self.n_numeric]

    def loading_of(self, variable: int) -> Floats:
        """One variable's block of `loading`."""
        if variable < self.n_numeric:
            return np.asarray(self.std[None, variable : variable + 1])
        cells, own = (
            slice(*bounds[variable : variable + 2]) for bounds in (self.cell_starts, self.shapes.starts)
        )
        return np.asarray(self.loading[cells, own].toarray())

    def of_residuals(
        self, roots: Sequence[Floats], inverse_roots: Sequence[Floats], shapes: Shapes
    ) -> Features:
        """For what is left of each variable, given V^½ and V^-½ of its covariance V in these features."""
        k, left = self.n_numeric, copy(self)
        left.std = self.std * np.array([root[0, 0] for root in roots[:k]])
        left._codings = [coding @ root for coding, root in zip(self._codings, inverse_roots[k:], strict=True)]
        left.coding = _block_diagonal(1 / left.std, left._codings)
        left.loading = self.loading @ _block_diagonal(left.std / self.std, roots[k:])
        left.shapes = replace(
            shapes,
            levels={at: (_unit(cells @ roots[at]), skews) for at, (cells, skews) in shapes.levels.items()},
            trends={at: _unit(trend @ roots[at]) for at, trend in shapes.trends.items()},
        )
        return left

    def pooling(self, margins: Margins) -> Sparse:
        """Cells x the indicators of `margins`: which levels count as each cell. Numeric cells have none."""
        entries = [
            (self.cell_starts[at] + group, margins.position[variable.name, level])
            for at, variable in enumerate(self.variables)
            for level, group in zip(variable.levels, variable.groups, strict=True)
            if group >= 0 and (variable.name, level) in margins.position
        ]
        where = tuple(np.array(entries, dtype=np.int64).reshape(-1, 2).T)
        shape = (len(self.cell_owner), len(margins.indicators))
        return sparse.csr_array((np.ones(len(entries), np.int64), where), shape=shape)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300))


def _rare_skew(variable: Variable) -> float:
    """A number is a rare event as far as both its skewness and its deviation over its mean say so."""
    skew = abs(variable.skewness)
    return skew if variable.is_flag or not variable.mean else min(skew, variable.std / abs(variable.mean))


def _whitening(share: Floats) -> Floats:
    """Levels x features: weighted Helmert contrasts, each a level against all those before it."""
    before, upto = np.cumsum(share)[:-1], np.cumsum(share)[1:]
    coding = np.triu(np.ones((len(share), len(share) - 1))) * -np.sqrt(share[1:] / (before * upto))
    coding[np.arange(1, len(share)), np.arange(len(share) - 1)] = np.sqrt(before / (share[1:] * upto))
    return np.asarray(coding)


def _block_diagonal(diagonal: Floats, blocks: Sequence[Floats]) -> Sparse:
    at = np.arange(len(diagonal))
    first = sparse.csr_array((diagonal, (at, at)), shape=(len(at), len(at)))
    return sparse.csr_array(sparse.block_diag([first, *blocks])) if blocks else first
