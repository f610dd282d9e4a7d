"""From the sums of stacked cells to the covariance of the stacked features.

With F features of V variables, the stacked feature f at lag k has the position kF + f.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from elemspark.covariance.correlation import apart
from elemspark.estimation.temporal.coding import Coding, GapUnits
from elemspark.model.features import Features
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Sums
from elemspark.summaries.temporal.calendar import Calendar
from elemspark.summaries.temporal.stacked import owners_of
from elemspark.util.arrays import Floats, Ints, stripes

_ROUNDING = 1e-11  # of its squared mean: the variance that sums leave a feature that is constant in a segment


@dataclass(frozen=True, eq=False)
class Totals:
    """Of the stacked features z, which are 0 where they are missing. Weights are in effective rows.

    products   (stacked, stacked)  Σ z zᵀ
    sums       (stacked, units)    Σ z over the rows that have each gap unit; 0 within entities
    pairs      (units, units)      the rows that have both
    lost       (units, units)      those of them that the entities' means used up
    owner      (stacked,)          each feature's gap unit. The first units are the variables
    """

    n_rows: float
    products: Floats
    sums: Floats
    pairs: Floats
    lost: Floats
    owner: Ints
    spans: Floats | None
    calendar: Calendar | None

    @classmethod
    def from_sums(cls, sums: Sums, summary: Summary, features: Features) -> Totals:
        """`sums` are the summary's own, or those of one of its slices."""
        cells, n_lags, unit = summary.cells, summary.plan.lags + 1, summary.statistics.margins.unit
        coding, gap_units = Coding.from_cells(cells, summary, features), GapUnits.from_features(features)
        stacked, centre = sparse.block_diag([coding.matrix] * n_lags, "csr"), np.tile(coding.centre, n_lags)
        margins = replace(sums.margins, centre=centre)
        statistics = sums.statistics.aligned(margins, margins)

        # The scan gives `lost` and `seen` by its own columns. Each unit takes the column of its first cell.
        column_of_cell = owners_of(cells)
        first_cells = np.unique(column_of_cell, return_index=True)[1]
        used = np.flatnonzero(coding.units >= 0)
        units, first_used = np.unique(coding.units[used], return_index=True)
        places, n_columns = (units, column_of_cell[used[first_used]]), len(first_cells)
        picking = sparse.csr_array((np.ones(len(units)), places), shape=(len(gap_units), n_columns))
        observed = picking @ margins.observed([margins.numeric[i] for i in first_cells])
        lost = np.broadcast_to(0.0 if sums.lost is None else sums.lost, (n_columns, n_columns))
        if calendar := sums.calendar:
            terms = calendar.terms
            seen = np.broadcast_to(calendar.seen[terms], (len(terms), n_columns))
            products = np.zeros((len(calendar.seen), stacked.shape[0]))
            for span in stripes(len(terms), len(centre)):
                means = seen[span][:, np.tile(column_of_cell, n_lags)] * centre
                products[terms[span]] = (calendar.products[terms[span]] - means) @ stacked.T
            by_unit = np.zeros((len(calendar.seen), len(gap_units)))
            by_unit[terms] = seen @ picking.T
            calendar = replace(calendar, products=products, seen=by_unit)
        return cls(
            statistics.pair_counts[0, 0] / unit,
            stacked @ (stacked @ statistics.products).T / unit,
            stacked @ (statistics.left_by_level[0] @ observed.T) * (not summary.plan.is_centred) / unit,
            (observed @ statistics.pair_counts @ observed.T).toarray() / unit,
            picking @ (picking @ lost).T / unit,
            np.tile(gap_units.of_feature, n_lags),
            None if sums.spans is None else sums.spans / unit,
            calendar.in_units_of(unit) if calendar and unit != 1 else calendar,
        )

    @cached_property
    def freedom(self) -> Floats:
        """(units, units) The rows that each covariance rests on: D of equation 25."""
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
        """(stacked, stacked) Each pair over the rows that have both, and 0 for a constant feature."""
        if self.has_missing:
            means = (self.sums / np.maximum(self.pairs, 1)[self.owner])[:, self.owner]
            rows = np.where(self.overlap() > 0, self.freedom, np.inf)[np.ix_(self.owner, self.owner)]
            covariance = self.products / rows - means * means.T * np.isfinite(rows)
        else:
            covariance = self.products / max(self.n_free, 1) - np.outer(self.mean, self.mean)
        is_constant = np.diagonal(covariance) <= _ROUNDING * self.mean**2
        covariance[is_constant], covariance[:, is_constant] = 0, 0
        return np.asarray(covariance)

    def overlap(self) -> Floats:
        """(units, units) As `Correlation.overlap`."""
        n_observed, shared = np.maximum(np.diagonal(self.freedom), 1), self.freedom
        return np.asarray(
            (shared >= 1) * ~apart(shared) * shared * self.n_free / np.outer(n_observed, n_observed)
        )
