"""Each variable as a block of features with zero mean and unit covariance.

A numeric variable has one cell and one feature. A categorical one has a cell for each modelled level,
and one feature fewer: its level indicators, whitened. A number with terms has a cell more for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.model.shapes import Shapes, Whitening, block_diagonal, unit
from elemspark.model.variables import USED, Terms, Variable
from elemspark.plan.terms import term_column
from elemspark.summaries.margins import Margins
from elemspark.util.arrays import Floats, Ints, Sparse, starts


class Features:
    """The usable variables, with the maps between their cells and their features.

    Plain numbers come first, then numbers with terms, and then categories. `coding` and `loading` are
    cells x features: the first takes a centred value or an indicator to features, and the second goes back.
    The rows are worth `n_effective`, where weights make that fewer than their count.
    """

    def __init__(self, variables: Sequence[Variable], n_rows: int, n_effective: int | None = None) -> None:
        used = [variable for variable in variables if variable.status == USED]
        numeric = [variable for variable in used if variable.kind == "numeric" and not variable.terms]
        others = [variable for variable in used if variable.terms] + [
            variable for variable in used if variable.kind != "numeric"
        ]
        blocks = [_of_terms(other.terms) if other.terms else _of_levels(other) for other in others]
        self._hold(numeric + others, len(numeric))
        self.std = np.array([variable.std for variable in numeric])
        self.coding = block_diagonal(1 / self.std, [block.coding for block in blocks])
        self.loading = block_diagonal(self.std, [block.loading for block in blocks])
        self._blocks = {(True, i): block.coding for i, block in enumerate(blocks, len(numeric))}
        wide = {i: block for i, block in enumerate(blocks, len(numeric)) if block.coding.shape[1] > 1}
        rarest = [*map(_rare_skew, numeric), *(np.abs(block.skewness).max() for block in blocks)]
        self.shapes = Shapes(
            n_effective or n_rows,
            len(numeric),
            np.array([1] * len(numeric) + [block.coding.shape[1] for block in blocks], np.int64),
            np.array([number.skewness for number in numeric] + [block.skewness[-1] for block in blocks]),
            {i: (unit(block.loading), block.skewness) for i, block in wide.items()},
            {i: block.trend for i, block in wide.items() if block.trend is not None},
            np.array([number.is_flag for number in numeric] + [not other.terms for other in others], bool),
            np.array([(variable.n_observed or 0) < n_rows for variable in self.variables], bool),
            np.hypot(np.array(rarest) / 2, 1),
        )

    @classmethod
    def from_margins(cls, variables: Sequence[Variable], margins: Margins) -> Features:
        return cls(variables, margins.n_rows, margins.n_effective)

    def _hold(self, variables: list[Variable], n_numeric: int) -> None:
        self.variables, self.n_numeric = variables, n_numeric
        levels = [
            (None, *variable.terms.names) if variable.terms else variable.group_names
            for variable in variables[n_numeric:]
        ]
        n_cells = np.array([1] * n_numeric + [len(level) for level in levels], np.int64)
        self.cell_starts = starts(n_cells)
        self.cell_owner = np.repeat(np.arange(len(n_cells)), n_cells)
        self.names = pa.array([variable.name for variable in variables], pa.string())
        self.cell_levels = pa.array(
            [None] * n_numeric + [one for level in levels for one in level], pa.string()
        )

    def __len__(self) -> int:
        return len(self.variables)

    @property
    def name_rank(self) -> Ints:
        """Each variable's place among the sorted names. Code point order is UTF-8 byte order."""
        return np.argsort(np.asarray(pc.sort_indices(self.names)))

    @property
    def numbers(self) -> dict[str, float]:
        """The first cells, which are the numbers and their terms: each one's column, and its mean."""
        means: dict[str, float] = {}
        for variable in self.variables:
            if variable.terms:
                columns = (term_column(variable.name, term) for term in (None, *variable.terms.names))
                means |= dict(zip(columns, variable.terms.mean.tolist(), strict=True))
            elif variable.kind == "numeric":
                means[variable.name] = variable.mean
        return means

    def positions(self, names: pa.Array | pa.ChunkedArray) -> Ints:
        """Of variables with these names."""
        return np.asarray(pc.index_in(names, self.names).to_numpy(), np.int64)

    def cells_of(self, variables: Ints) -> Ints:
        """Of variables that rise."""
        return np.flatnonzero(np.isin(self.cell_owner, variables))

    def coding_of(self, variable: int) -> Floats:
        """One variable's block of `coding`."""
        if variable < self.n_numeric:
            return np.asarray(1 / self.std[None, variable : variable + 1])
        return self._block(variable, of_coding=True)

    def loading_of(self, variable: int) -> Floats:
        """One variable's block of `loading`."""
        if variable < self.n_numeric:
            return np.asarray(self.std[None, variable : variable + 1])
        return self._block(variable, of_coding=False)

    def _block(self, variable: int, of_coding: bool) -> Floats:
        if (of_coding, variable) not in self._blocks:
            cells, features = (
                slice(*ends[variable : variable + 2]) for ends in (self.cell_starts, self.shapes.starts)
            )
            self._blocks[of_coding, variable] = (self.coding if of_coding else self.loading)[
                cells, features
            ].toarray()
        return self._blocks[of_coding, variable]

    def only(self, kept: Ints) -> Features:
        """These variables, which rise."""
        if len(kept) == len(self):
            return self
        some, cells, features = copy(self), self.cells_of(kept), self.shapes.features_of(kept)
        some.shapes, some.std, some._blocks = (
            self.shapes.only(kept),
            self.std[kept[kept < self.n_numeric]],
            {},
        )
        some.coding, some.loading = self.coding[cells][:, features], self.loading[cells][:, features]
        some._hold([self.variables[i] for i in kept.tolist()], len(some.std))
        return some

    def of_residuals(self, whitening: Whitening, shapes: Shapes) -> Features:
        """For what is left of each variable. `shapes` are those of what is left, before it is whitened."""
        left = copy(self)
        left.std, left._blocks = self.std * whitening.scalars[: self.n_numeric], {}
        left.coding, left.loading = self.coding @ whitening.inverse, self.loading @ whitening.root
        left.shapes = shapes.whitened(whitening)
        return left

    def pooling(self, margins: Margins) -> Sparse:
        """Cells x the indicators of `margins`: which levels count as each cell. Numeric cells have none."""
        entries = [
            (self.cell_starts[i] + group, margins.position[variable.name, level])
            for i, variable in enumerate(self.variables)
            for level, group in zip(variable.levels, variable.groups, strict=True)
            if group >= 0 and (variable.name, level) in margins.position
        ]
        where = tuple(np.array(entries, dtype=np.int64).reshape(-1, 2).T)
        shape = (len(self.cell_owner), len(margins.indicators))
        return sparse.csr_array((np.ones(len(entries), np.int64), where), shape=shape)


def _rare_skew(variable: Variable) -> float:
    """A number is a rare event as far as both its skewness and its deviation over its mean say so."""
    skew = abs(variable.skewness)
    return skew if variable.is_flag or not variable.mean else min(skew, variable.std / abs(variable.mean))


@dataclass(frozen=True)
class _Block:
    coding: Floats
    loading: Floats
    skewness: Floats
    trend: Floats | None


def _of_levels(variable: Variable) -> _Block:
    share = variable.group_shares
    coding, has_order = _contrasts(share), variable.ordered and not variable.pooled_level
    trend = unit((share * np.arange(len(share))) @ coding) if has_order else None
    return _Block(coding, share[:, None] * coding, (1 - 2 * share) / np.sqrt(share * (1 - share)), trend)


def _of_terms(terms: Terms) -> _Block:
    """Each feature is what a cell adds to those before it, so the first is the value itself."""
    varies = np.flatnonzero(np.diagonal(terms.covariance) > 0)
    coding = np.zeros((len(terms.mean), len(varies)))
    coding[varies] = np.triu(np.linalg.inv(np.linalg.cholesky(terms.covariance[np.ix_(varies, varies)])).T)
    loading = terms.covariance @ coding
    return _Block(coding, loading, terms.skewness, unit(loading[0]))


def _contrasts(share: Floats) -> Floats:
    """Levels x features: weighted Helmert contrasts, each a level against all those before it."""
    before, upto = np.cumsum(share)[:-1], np.cumsum(share)[1:]
    coding = np.triu(np.ones((len(share), len(share) - 1))) * -np.sqrt(share[1:] / (before * upto))
    coding[np.arange(1, len(share)), np.arange(len(share) - 1)] = np.sqrt(before / (share[1:] * upto))
    return np.asarray(coding)
