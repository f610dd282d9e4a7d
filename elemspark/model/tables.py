"""An estimate as the lake's tables, in the data's own names and units."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark import schemas
from elemspark.arrays import Bools, Floats, Ints, Sparse
from elemspark.model.features import EXACT, Features
from elemspark.model.neighbourhood import Neighbourhood, coefficients
from elemspark.model.variables import Variable

Tables = dict[str, pa.Table]


@dataclass(frozen=True)
class Estimate:
    tables: Tables
    notices: list[str]
    chosen: dict[str, Any]  # columns of `runs`, such as nu and n_effective


@dataclass(frozen=True)
class Naming:
    """What turns positions into names; small enough to send to every executor."""

    names: pa.Array
    rank: Ints
    cell_owner: Ints
    cell_levels: pa.Array

    @classmethod
    def of(cls, features: Features) -> Naming:
        return cls(features.names, features.name_rank, features.cell_owner, features.cell_levels)

    def edges(self, first: Ints, second: Ints, **values: Floats | Bools) -> pa.Table:
        swap = self.rank[first] > self.rank[second]
        source, target = np.where(swap, second, first), np.where(swap, first, second)
        return schemas.table(
            "edges", {"source": self.names.take(source), "target": self.names.take(target), **values}
        )

    def potentials(self, first: Ints, second: Ints, theta: Floats) -> pa.Table:
        """For pairs of cells."""
        swap = self.rank[self.cell_owner[first]] > self.rank[self.cell_owner[second]]
        source, target = np.where(swap, second, first), np.where(swap, first, second)
        columns = self.cells("source", "source_level", source) | self.cells("target", "target_level", target)
        return schemas.table("potentials", columns | {"theta": theta})

    def cells(self, name: str, level: str, cells: Ints) -> dict[str, pa.Array]:
        return {name: self.names.take(self.cell_owner[cells]), level: self.cell_levels.take(cells)}


def regressions_table(features: Features, regressions: Iterable[Neighbourhood]) -> pa.Table:
    """Each cell's expected departure from its mean, as a sum over its neighbours' cells."""
    slopes: Sparse = sparse.coo_array(
        features.loading @ coefficients(regressions, features.shapes) @ features.coding.T
    )
    naming = Naming.of(features)
    columns = naming.cells("name", "level", slopes.row) | naming.cells(
        "neighbour", "neighbour_level", slopes.col
    )
    return schemas.table("regressions", columns | {"coefficient": slopes.data})


def residual_shares(features: Features, regressions: Iterable[Neighbourhood]) -> Floats:
    """The share of each numeric variable's variance that its regression leaves."""
    shares = np.ones(features.n_numeric)
    for one in regressions:
        if one.target < features.n_numeric:
            # With missing cells the estimate can fall below zero; then its size is the size of its error.
            shares[one.target] = max(abs(one.residual[0, 0]), EXACT)
    return shares


def nodes_table(variables: Sequence[Variable], edges: pa.Table, **by_name: Mapping[str, float]) -> pa.Table:
    """`by_name` has the columns that only some variables have a value in."""
    names = pa.array([variable.name for variable in variables], pa.string())
    ends = np.concatenate([pc.index_in(edges[end], names).to_numpy() for end in ("source", "target")])
    sizes = np.tile(np.abs(edges["weight"].to_numpy()), 2)
    plain = ("name", "kind", "status", "n_observed", "mean", "std", "pooled_level")
    return schemas.table(
        "nodes",
        {column: [getattr(variable, column) for variable in variables] for column in plain}
        | {column: [values.get(v.name) for v in variables] for column, values in by_name.items()}
        | {
            "degree": np.bincount(ends, minlength=len(names)),
            "strength": np.bincount(ends, sizes, len(names)),
            "positive_level": [v.group_names[1] if len(v.group_names) == 2 else None for v in variables],
        },
    )


def levels_table(variables: Sequence[Variable]) -> pa.Table:
    rows = [
        {
            "name": variable.name,
            "level": level,
            "count": count,
            "pooled": group >= 0 and variable.group_names[group] == variable.pooled_level,
            "theta": float(np.log(count / (variable.n_observed or 1))),
        }
        for variable in variables
        for level, count, group in zip(variable.levels, variable.counts, variable.groups, strict=True)
    ]
    return pa.Table.from_pylist(rows, schemas.TABLES["levels"])
