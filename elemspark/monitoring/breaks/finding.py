"""From the periods of a table to its breaks, and the variables that each belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from elemspark.inference.significance import q_values
from elemspark.monitoring.breaks.periods import Periods
from elemspark.monitoring.breaks.relations import Neighbourhoods, Relations
from elemspark.monitoring.breaks.splitting import Splitter
from elemspark.table.time_index import times_as_given
from elemspark.util.arrays import Floats
from elemspark.util.notices import Notice

LEAST_PERIODS = 6
_NEAR_SHARE = 1 / 40  # of the periods, within which two variables' breaks are one


@dataclass(frozen=True)
class Break:
    """The relations of a `variable` differ from the period `at` on; most clearly those of this `cell`.

    `line` is the one among its `relations` that changed most clearly.
    """

    at: int
    variable: int
    q_value: float
    cell: int
    relations: Relations
    line: int


@dataclass(frozen=True)
class Changes:
    """The surest break first. `starts` (T,) are `dated`, or numbers of the column `clock`, or positions."""

    breaks: Sequence[Break]
    neighbourhoods: Neighbourhoods
    starts: Floats
    clock: str | None
    dated: bool
    n_rows: int
    notices: Sequence[Notice] = ()

    def to_table(self) -> pa.Table:
        names = self.neighbourhoods.periods.names
        return pa.table(
            {
                "at": times_as_given(self.starts[[one.at for one in self.breaks]], self.dated),
                "name": pa.array([names[one.variable] for one in self.breaks], pa.string()),
                "q_value": pa.array([one.q_value for one in self.breaks], pa.float64()),
            }
        )


def breaks_in(neighbourhoods: Neighbourhoods, fdr: float, min_weight: float) -> list[Break]:
    """A neighbour of a broken variable seems broken too. It is left out if it is calm without that one."""
    periods = neighbourhoods.periods
    tested, near = np.flatnonzero(periods.is_tested).tolist(), max(_NEAR_SHARE * len(periods.n_rows), 1)

    def of_cell(cell: int, most_p_value: float, without: int = -1) -> list[Break]:
        relations = neighbourhoods.relations(cell, without)
        splits = Splitter.from_series(
            relations.values, relations.weights, relations.log_variances, min_weight
        ).splits(most_p_value)
        return [
            Break(one.at, int(periods.owners[cell]), one.p_value, cell, relations, one.line) for one in splits
        ]

    # Each break that is found opens another test, so the family grows with them.
    found = [one for cell in tested for one in of_cell(cell, fdr)]
    q = q_values(np.array([one.q_value for one in found]), len(tested) + len(found))
    breaks, most_p_value = (
        list[Break](),
        max((one.q_value for one, level in zip(found, q, strict=True) if level <= fdr), default=0),
    )
    for one, level in sorted(zip(found, q.tolist(), strict=True), key=lambda pair: pair[0].q_value):
        if level <= fdr and not any(
            other.variable == one.variable and abs(other.at - one.at) <= near for other in breaks
        ):
            breaks.append(replace(one, q_value=level))

    partners, is_own = [_partner(one, breaks, periods, near) for one in breaks], []
    for one, partner in zip(breaks, partners, strict=True):
        again = [one] if partner is None else of_cell(one.cell, most_p_value, breaks[partner].variable)
        is_own.append(any(abs(other.at - one.at) <= near for other in again))
    kept = [
        one
        for one, partner, own in zip(breaks, partners, is_own, strict=True)
        if own or not is_own[partner or 0]
    ]
    return _at_shared_times(kept, near)


def _partner(one: Break, breaks: Sequence[Break], periods: Periods, near: float) -> int | None:
    """The position of the surest break at the same time among its neighbours."""
    neighbours = set(periods.owners[one.relations.neighbours].tolist()) - {one.variable}
    return next(
        (
            i
            for i, other in enumerate(breaks)
            if other.variable in neighbours and abs(other.at - one.at) <= near
        ),
        None,
    )


def _at_shared_times(breaks: Sequence[Break], near: float) -> list[Break]:
    """Breaks that lie near a surer one get its time."""
    placed = list[Break]()
    for one in breaks:
        at = next((surer.at for surer in placed if abs(surer.at - one.at) <= near), one.at)
        if not any((other.at, other.variable) == (at, one.variable) for other in placed):
            placed.append(replace(one, at=at))
    return placed
