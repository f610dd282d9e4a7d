"""One cell's relations in each period: its partial correlations with a few neighbours, and their strength."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.monitoring.breaks.periods import Periods
from elemspark.util.arrays import Bools, Floats, Ints

_ERAS = 6  # in each of which a neighbour may show, since a relation that turns its sign has no overall one
_MOST_NEIGHBOURS = 6
_RIDGE = 1e-4  # so that a copy or a total leaves a partial correlation that stays put
_LEAST_DEGREES = 4


@dataclass(frozen=True)
class Relations:
    """Fisher's z of the partial correlation with each of the `neighbours`, and last of the multiple one.

    `values` and `weights` are (neighbours + 1, T). A weight is the inverse variance for independent rows.
    `log_variances` (T,) are those of the residuals, in the units of the cell.
    """

    neighbours: Ints
    values: Floats
    weights: Floats
    log_variances: Floats


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """`eras` (E, c, c) are the mean correlations of long stretches of the periods, with `n_rows` (E, c)."""

    periods: Periods
    eras: Floats
    n_rows: Floats

    @classmethod
    def from_periods(cls, periods: Periods) -> Neighbourhoods:
        stretches = [
            slice(some[0], some[-1] + 1) for some in np.array_split(np.arange(len(periods.n_rows)), _ERAS)
        ]
        eras = np.array([periods.correlations[some].mean(axis=0, dtype=float) for some in stretches])
        return cls(periods, eras, np.array([periods.n_rows[some].sum(axis=0) for some in stretches]))

    def relations(self, cell: int, without: int = -1) -> Relations:
        """With no cell of the variable `without`."""
        periods = self.periods
        is_allowed = (periods.owners != without) & (
            (periods.owners != periods.owners[cell]) | periods.is_past
        )
        neighbours = self._chosen(cell, is_allowed)
        members = np.append(cell, neighbours)
        local = periods.correlations[:, members[:, None], members].astype(float)
        inverse = _inverse(local)
        diagonal = np.einsum("tii->ti", inverse)
        partial = -inverse[:, 0, 1:] / np.sqrt(diagonal[:, :1] * diagonal[:, 1:])
        own_past = np.flatnonzero(periods.owners[members] == periods.owners[cell])
        left = _inverse(local[:, own_past[:, None], own_past])[:, 0, 0] / diagonal[:, 0]
        multiple = np.sqrt(np.maximum(1 - left, 0))

        # A period that lacks one neighbour measures other partial correlations, and so counts for nothing.
        degrees = periods.n_rows[:, members].min(axis=1) - len(members) - 1
        weights = np.where(degrees >= _LEAST_DEGREES, degrees, 0)
        values = np.arctanh(np.clip([*partial.T, multiple], -1 + _RIDGE / 10, 1 - _RIDGE / 10))
        is_own = np.append(periods.owners[neighbours] == periods.owners[cell], len(own_past) == len(members))
        log_variances = periods.log_variances[:, cell] - np.log(diagonal[:, 0])
        return Relations(neighbours, values, weights * ~is_own[:, None], log_variances)

    def _chosen(self, cell: int, is_allowed: Bools) -> Ints:
        """Forward selection by the likelihood summed over the eras, while it beats chance among all pairs."""
        eras, n_cells = self.eras, self.eras.shape[1]
        is_usual = (self.periods.n_rows[:, cell] > 0) @ (self.periods.n_rows > 0).astype(np.float32)
        is_allowed = is_allowed & (is_usual >= 0.75 * is_usual[cell])
        n_rows, least = np.minimum(self.n_rows, self.n_rows[:, [cell]]), len(eras) + 6 * np.log(n_cells) + 10
        covariances, variances, axes, chosen = (
            eras[:, cell].copy(),
            np.ones(n_rows.shape),
            list[Floats](),
            list[int](),
        )
        while len(chosen) < _MOST_NEIGHBOURS:
            squares = covariances**2 / (
                np.maximum(variances, 10 * _RIDGE) * np.maximum(variances[:, [cell]], 10 * _RIDGE)
            )
            gains = (n_rows * np.minimum(squares, 1)).sum(axis=0) * is_allowed
            if gains[best := int(gains.argmax())] < least:
                break
            axis = eras[:, best] - sum(earlier * earlier[:, [best]] for earlier in axes)
            axes.append(axis := axis / np.sqrt(np.maximum(variances[:, [best]], 10 * _RIDGE)))
            covariances, variances = covariances - axis * axis[:, [cell]], variances - axis**2
            chosen.append(best)
            is_allowed[best] = False
        return np.array(chosen, np.int64)


def _inverse(correlations: Floats) -> Floats:
    """Of each in (T, k, k). Pairs over different rows may leave one indefinite."""
    sizes, axes = np.linalg.eigh(correlations)
    return np.asarray((axes / (np.maximum(sizes, 0) + _RIDGE)[:, None]) @ axes.swapaxes(1, 2))
