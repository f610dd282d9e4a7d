"""The cells of a slice's folds, which are named so that other slices and later fits know them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import centred_moments
from elemspark.estimation.temporal.stack import usable_stacks
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.model.variables import Variable
from elemspark.plan.terms import term_column
from elemspark.summaries.folds import MOST_PAIRED, FoldCell, Parts
from elemspark.summaries.row_block import tag
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Sums
from elemspark.summaries.temporal.stacked import cells_in, stacked_name
from elemspark.util.arrays import Floats, Ints, Sparse


@dataclass(frozen=True)
class FoldCells:
    """The first `n_paired` get products. A series' variables and features are the stacked ones.

    owners    (cells,)           each cell's variable
    centre    (cells,)
    loading   (cells, features)
    columns   (cells,)           a column of the sums that is missing wherever the cell is
    moments   gives the exact sums of the features, and the products of those of some variables
    raw       gives a cell's values in the sampled `rows`, with its zeros and its gaps as they came
    """

    names: list[FoldCell]
    n_paired: int
    owners: Ints
    centre: Floats
    loading: Sparse
    columns: list[str]
    moments: Callable[[Sums, Ints], tuple[Floats, Floats]]
    rows: SampledRows | None
    raw: Callable[[int], Floats]

    @classmethod
    def from_table(cls, summary: Summary, variables: list[Variable]) -> FoldCells | None:
        if not len(features := Features.from_margins(variables, summary.margins)):
            return None
        names, order, owners, n_paired = _arranged(features, 1)
        shares = [variable.group_shares for variable in features.variables if variable.levels]
        rows = SampledRows(summary.sample, features) if summary.sample else None

        def moments(sums: Sums, paired: Ints) -> tuple[Floats, Floats]:
            return centred_moments(sums.statistics, summary.statistics.margins, features, paired)

        def raw(cell: int) -> Floats:
            assert rows is not None
            if (level := names[cell][1]) is None:
                return rows.scores(owners[cell])
            group = features.variables[owners[cell]].group_names.index(level)
            return np.asarray(rows.levels(owners[cell]) == group, float)

        centre = np.concatenate([list(features.numbers.values()), *shares])[order]
        loading, columns = sparse.csr_array(features.loading)[order], [name[0] for name in names]
        return cls(names, n_paired, owners, centre, loading, columns, moments, rows, raw)

    @classmethod
    def from_series(cls, summary: Summary, variables: list[Variable]) -> FoldCells | None:
        if not (stacks := usable_stacks([summary], variables)[1]):
            return None
        [stack], n_lags = stacks, summary.plan.lags + 1
        names, order, owners, n_paired = _arranged(stack.columns, n_lags)
        lines = cells_in(rows.kept.numeric) if (rows := stack.rows()) else {}

        def moments(sums: Sums, paired: Ints) -> tuple[Floats, Floats]:
            (totals, products), features = stack.moments(sums), stack.shapes.features_of(paired)
            return totals, products[np.ix_(features, features)]

        def raw(cell: int) -> Floats:
            assert rows is not None
            column, level, lag = names[cell]
            places = lines.get((column, level)) or lines.get((column, None))  # or else it is the pool
            return np.asarray(rows.kept.numbers[places[lag]]) if places else np.zeros(len(rows))

        loading = sparse.block_diag([stack.columns.loading] * n_lags) @ sparse.diags(stack.stacked_scale)
        stacked = {cell[0]: stacked_name(cell, 0) for cell in summary.cells}
        centre, columns = np.zeros(len(names)), [stacked[name[0]] for name in names]
        return cls(
            names, n_paired, owners, centre, sparse.csr_array(loading)[order], columns, moments, rows, raw
        )

    def whole(self, sums: Sums) -> Parts:
        """Give a segment's exact sums as one part."""
        margins, pairing = sums.margins, self.loading[: self.n_paired]
        totals, products = self.moments(sums, np.unique(self.owners[: self.n_paired]))
        pairing = pairing[:, np.unique(pairing.indices)]
        return Parts(
            np.array(margins.counts[:1], float),
            np.array([margins.observed(self.columns) @ margins.counts], float),
            np.array([self.loading @ totals]),
            np.array([pairing @ (pairing @ products).T]),
        )


def _arranged(features: Features, n_lags: int) -> tuple[list[FoldCell], Ints, Ints, int]:
    """List the stacked cells, with the paired ones first: their names, positions and variables; and count
    the paired ones. Those are chosen by a hash of their names, so that all slices choose alike.
    """
    sizes = np.diff(features.cell_starts) * n_lags
    by_hash = np.lexsort(
        [np.array([tag(name.lower()) for name in features.names.to_pylist()]), sizes > n_lags]
    )
    is_paired = np.tile(
        np.isin(features.cell_owner, by_hash[np.cumsum(sizes[by_hash]) <= MOST_PAIRED]), n_lags
    )
    named = [
        (variable.name, level) if variable.levels else (term_column(variable.name, level), None)
        for owner, level in zip(features.cell_owner.tolist(), features.cell_levels.to_pylist(), strict=True)
        for variable in [features.variables[owner]]
    ]
    order = np.argsort(~is_paired, kind="stable")
    lags, cells = np.divmod(order, len(named))
    names = [(*named[cell], lag) for cell, lag in zip(cells.tolist(), lags.tolist(), strict=True)]
    return names, order, features.cell_owner[cells] + lags * len(features), int(is_paired.sum())
