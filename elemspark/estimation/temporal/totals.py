"""From the sums of stacked cells, in one scan or many, to the covariance of the stacked features.

With F features of V variables, the stacked feature f at lag k has the position kF + f.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import apart
from elemspark.model.features import Features
from elemspark.summaries.temporal.calendar import Calendar
from elemspark.summaries.temporal.embedding import stacked_names
from elemspark.summaries.temporal.lagged import Lagged, Series
from elemspark.summaries.temporal.steps import Cell
from elemspark.util.arrays import Floats, Ints, Sparse
from elemspark.util.names import first_spellings


@dataclass(frozen=True, eq=False)
class Totals:
    """Of the stacked features z, which are 0 where their variable is missing.

    products   (stacked, stacked)      Σ z zᵀ
    sums       (stacked, variables)    Σ z over the rows that have each variable; 0 within entities
    pairs      (variables, variables)  the rows that have both
    lost       (variables, variables)  those of them that the entities' means used up
    owner      (stacked,)              each feature's variable
    """

    n_rows: int
    products: Floats
    sums: Floats
    pairs: Floats
    lost: Floats
    owner: Ints
    spans: Floats | None
    calendar: Calendar | None

    @classmethod
    def from_series(cls, series: Series, features: Features) -> Totals:
        return reduce(Totals._merged, cls.each(series, features))

    @classmethod
    def each(cls, series: Series, features: Features) -> Iterator[Totals]:
        return (_of_part(part, series, features) for part in series.parts())

    @cached_property
    def freedom(self) -> Floats:
        """(variables, variables) The rows that each covariance rests on: D of equation 25."""
        return np.maximum(self.pairs - self.lost, 0)

    @property
    def n_free(self) -> float:
        """The same for a variable that is never missing."""
        most = np.diagonal(self.pairs).argmax()
        return float(self.n_rows * self.freedom[most, most] / max(self.pairs[most, most], 1))

    @property
    def has_missing(self) -> bool:
        return bool(self.pairs.min() < self.n_rows)

    @cached_property
    def mean(self) -> Floats:
        """(stacked,)"""
        counts = np.maximum(np.diagonal(self.pairs), 1)[self.owner]
        return np.asarray(self.sums[np.arange(len(self.owner)), self.owner] / counts)

    def covariance(self) -> Floats:
        """(stacked, stacked) Each pair over the rows that have both."""
        if not self.has_missing:
            return self.products / max(self.n_free, 1) - np.outer(self.mean, self.mean)
        means = (self.sums / np.maximum(self.pairs, 1)[self.owner])[:, self.owner]
        rows = np.where(self.overlap() > 0, self.freedom, np.inf)[np.ix_(self.owner, self.owner)]
        return np.asarray(self.products / rows - means * means.T * np.isfinite(rows))

    def overlap(self) -> Floats:
        """(variables, variables) As `Correlation.overlap`."""
        own, shared = np.maximum(np.diagonal(self.freedom), 1), self.freedom
        return np.asarray((shared >= 1) * ~apart(shared) * shared * self.n_free / np.outer(own, own))

    def _merged(self, other: Totals) -> Totals:
        spans, calendar = self.spans, self.calendar
        return Totals(
            self.n_rows + other.n_rows,
            self.products + other.products,
            self.sums + other.sums,
            self.pairs + other.pairs,
            self.lost + other.lost,
            self.owner,
            None if spans is None or other.spans is None else spans + other.spans,
            calendar and other.calendar and calendar.merge(other.calendar),
        )


@dataclass(frozen=True)
class Coding:
    """How one scan's cells become features: `matrix` (features, cells) of the cells less their `centre`.

    `owners` has each cell's variable, or -1 where it is not in the model.
    """

    matrix: Sparse
    centre: Floats
    owners: Ints

    @classmethod
    def from_cells(cls, cells: Sequence[Cell], series: Series, features: Features) -> Coding:
        where = {variable.name: at for at, variable in enumerate(features.variables)}
        spelled = first_spellings([list(where), list({name: None for name, _ in cells})])
        owners = np.array([where.get(spelled.get(name, name), -1) for name, _ in cells], np.int64)
        is_raw, centre, entries = not series.by_entity and not series.removed, np.zeros(len(cells)), []
        for at in np.flatnonzero(owners >= 0).tolist():
            variable, group = features.variables[owners[at]], 0
            if variable.kind == "numeric":
                centre[at] = variable.mean * is_raw
            else:
                pool = len(variable.group_names) - 1 if variable.pooled_level else -1
                group = dict[str | None, int](zip(variable.levels, variable.groups, strict=True)).get(
                    cells[at][1], pool
                )
            entries += [(features.cell_starts[owners[at]] + group, at)] * (group >= 0)
        places = tuple(np.array(entries, np.int64).reshape(-1, 2).T)
        picking = sparse.csr_array((np.ones(len(entries)), places), (len(features.cell_owner), len(cells)))
        return cls(sparse.csr_array(features.coding.T @ picking), centre, owners)


def _of_part(part: Lagged, series: Series, features: Features) -> Totals:
    cells, beside, n_lags = part.summary.cells, part.summary.beside, series.lags + 1
    coding, names = Coding.from_cells(cells, series, features), stacked_names(cells, series.lags)
    stacked, centre = sparse.block_diag([coding.matrix] * n_lags, "csr"), np.tile(coding.centre, n_lags)
    margins = replace(part.statistics.margins, centre=centre)
    statistics = part.statistics.aligned(margins, margins)

    # The scan's own variables, in which `lost` and `seen` are given, and each one's first cell.
    first = np.flatnonzero([at == 0 or cells[at - 1][0] != name for at, (name, _) in enumerate(cells)])
    used = np.flatnonzero(coding.owners[first] >= 0)
    picking = sparse.csr_array(
        (np.ones(len(used)), (coding.owners[first[used]], used)), shape=(len(features), len(first))
    )
    observed = picking @ margins.observed([names[at] for at in first])
    lost = np.broadcast_to(0.0 if beside.lost is None else beside.lost, (len(first), len(first)))
    if calendar := beside.calendar:
        seen = np.broadcast_to(calendar.seen, (len(calendar.seen), len(first)))
        by_cell = np.tile(np.repeat(np.arange(len(first)), np.diff(first, append=len(cells))), n_lags)
        terms = calendar.terms
        products, by_variable = (np.zeros((len(seen), n)) for n in (stacked.shape[0], len(features)))
        products[terms] = (calendar.products[terms] - seen[terms][:, by_cell] * centre) @ stacked.T
        by_variable[terms] = seen[terms] @ picking.T
        calendar = replace(calendar, products=products, seen=by_variable)
    return Totals(
        margins.n_rows,
        stacked @ (stacked @ statistics.products).T,
        stacked @ (statistics.left_by_level[0] @ observed.T) * (not series.by_entity),
        (observed @ statistics.pair_counts @ observed.T).toarray(),
        picking @ (picking @ lost).T,
        np.tile(np.repeat(np.arange(len(features)), features.shapes.widths), n_lags),
        beside.spans,
        calendar,
    )
