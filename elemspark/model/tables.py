"""An estimate as the lake's tables, in the data's own names and units."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from elemspark.model import schemas
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Neighbourhood, coefficients
from elemspark.model.shapes import EXACT
from elemspark.model.variables import Variable
from elemspark.util.arrays import Bools, Floats, Ints, Sparse
from elemspark.util.redaction import LEAST_ROWS

Tables = dict[str, pa.Table]


@dataclass(frozen=True)
class Naming:
    """What turns positions into names; small enough to send to every executor."""

    names: pa.Array
    rank: Ints
    cell_owner: Ints
    cell_levels: pa.Array

    @classmethod
    def from_features(cls, features: Features) -> Naming:
        return cls(features.names, features.name_rank, features.cell_owner, features.cell_levels)

    def edges(self, first: Ints, second: Ints, **values: Floats | Bools) -> pa.Table:
        return self.pairs("edges", first, second, **values)

    def pairs(self, table: str, first: Ints, second: Ints, **values: Floats | Bools) -> pa.Table:
        swap = self.rank[first] > self.rank[second]
        source, target = np.where(swap, second, first), np.where(swap, first, second)
        return schemas.table(
            table, {"source": self.names.take(source), "target": self.names.take(target), **values}
        )

    def potentials(self, first: Ints, second: Ints, theta: Floats) -> pa.Table:
        """For pairs of cells."""
        swap = self.rank[self.cell_owner[first]] > self.rank[self.cell_owner[second]]
        source, target = np.where(swap, second, first), np.where(swap, first, second)
        columns = self.cells("source", "source_level", source) | self.cells("target", "target_level", target)
        return schemas.table("potentials", columns | {"theta": theta})

    def cells(self, name: str, level: str, cells: Ints) -> dict[str, pa.Array]:
        return {name: self.names.take(self.cell_owner[cells]), level: self.cell_levels.take(cells)}


@dataclass(frozen=True)
class CovariateEffects:
    """The covariates' cells, by `names` and `levels`, and each cell's `slopes` on them (cells, theirs)."""

    names: pa.Array
    levels: pa.Array
    slopes: Floats

    def __add__(self, other: CovariateEffects) -> CovariateEffects:
        names, levels = (
            pa.concat_arrays([self.names, other.names]),
            pa.concat_arrays([self.levels, other.levels]),
        )
        return CovariateEffects(names, levels, np.hstack([self.slopes, other.slopes]))

    def concealed(self, variables: Iterable[Variable]) -> CovariateEffects:
        """The slopes of a level with few rows would be those rows. Such levels get the mean of their slopes.

        Where even together they have too few, that mean takes in the commonest level.
        """
        slopes = self.slopes.copy()
        where = {
            cell: i
            for i, cell in enumerate(zip(self.names.to_pylist(), self.levels.to_pylist(), strict=True))
        }
        for variable in variables:
            cells = np.array(
                [where.get((variable.name, level), -1) for level in variable.group_names], np.int64
            )
            if not (cells >= 0).any():
                continue
            counts = np.array(variable.group_counts)
            joined = counts < LEAST_ROWS
            joined[counts.argmax()] |= 0 < counts[joined].sum() < LEAST_ROWS
            if joined.any():
                shares = variable.group_shares[joined]
                slopes[:, cells[joined]] = slopes[:, cells[joined]] @ shares[:, None] / shares.sum()
        return CovariateEffects(self.names, self.levels, slopes)


def regressions_table(
    features: Features, regressions: Iterable[Neighbourhood], given: CovariateEffects | None = None
) -> pa.Table:
    """Each cell's expected departure from its mean, as a sum over its neighbours' and covariates' cells.

    With x = Bz + e for the covariates z, the neighbours' slopes β apply to e. So z has the slopes B − βB.
    """
    slopes: Sparse = features.loading @ coefficients(regressions, features.shapes) @ features.coding.T
    naming = Naming.from_features(features)
    names, levels = naming.names.take(naming.cell_owner), naming.cell_levels
    if given:
        slopes = sparse.hstack([slopes, given.slopes - slopes @ given.slopes])
        names, levels = pa.concat_arrays([names, given.names]), pa.concat_arrays([levels, given.levels])
    slopes = sparse.coo_array(slopes)
    columns = {"neighbour": names.take(slopes.col), "neighbour_level": levels.take(slopes.col)}
    return schemas.table(
        "regressions", naming.cells("name", "level", slopes.row) | columns | {"coefficient": slopes.data}
    )


def term_means(variables: Iterable[Variable]) -> pa.Table:
    """As the rows of `regressions` that have no neighbour."""
    rows = [
        {"name": variable.name, "level": term, "coefficient": mean}
        for variable in variables
        if variable.terms
        for term, mean in zip(variable.terms.names, variable.terms.mean[1:].tolist(), strict=True)
    ]
    return pa.Table.from_pylist(rows, schemas.TABLES["regressions"])


def loadings_table(features: Features, loadings: Floats) -> pa.Table:
    factor, cells = np.indices(loadings.T.shape).reshape(2, -1)
    columns = {"factor": factor + 1, "loading": loadings[cells, factor]}
    return schemas.table("loadings", Naming.from_features(features).cells("name", "level", cells) | columns)


def deviations(features: Features, regressions: Iterable[Neighbourhood]) -> dict[str, float]:
    """Of what its regression leaves of each number."""
    k, fits = features.n_numeric, {regression.target: regression for regression in regressions}
    plain = np.sqrt(residual_shares(features, fits.values())) * features.std
    left = dict(zip((variable.name for variable in features.variables), plain.tolist(), strict=False))
    for i, variable in enumerate(features.variables[k:], k):
        if variable.terms:
            value = features.loading_of(i)[0]
            left[variable.name] = abs(value @ fits[i].residual @ value if i in fits else value @ value) ** 0.5
    return left


def residual_shares(features: Features, regressions: Iterable[Neighbourhood]) -> Floats:
    """The share of each numeric variable's variance that its regression leaves."""
    shares = np.ones(features.n_numeric)
    for regression in regressions:
        if regression.target < features.n_numeric:
            # With missing cells the estimate can fall below zero; then its size is the size of its error.
            shares[regression.target] = max(abs(regression.residual[0, 0]), EXACT)
    return shares


def nodes_table(variables: Sequence[Variable], edges: pa.Table, **by_name: Mapping[str, float]) -> pa.Table:
    """`by_name` has the columns that only some variables have a value in."""
    plain = ("name", "kind", "status", "n_observed", "mean", "std", "pooled_level")
    columns = {column: [getattr(variable, column) for variable in variables] for column in plain}
    columns |= {column: [values.get(v.name) for v in variables] for column, values in by_name.items()}
    columns["positive_level"] = [v.group_names[1] if len(v.group_names) == 2 else None for v in variables]
    return with_degrees(schemas.table("nodes", columns), edges)


def with_degrees(nodes: pa.Table, edges: pa.Table) -> pa.Table:
    names = nodes["name"].combine_chunks()
    ends = np.concatenate([pc.index_in(edges[end], names).to_numpy() for end in ("source", "target")])
    sizes = np.tile(np.abs(edges["weight"].to_numpy()), 2)
    return with_values(
        nodes, degree=np.bincount(ends, minlength=len(names)), strength=np.bincount(ends, sizes, len(names))
    )


def with_values(table: pa.Table, **columns: Any) -> pa.Table:
    """Replace the values of some columns, which keep their types."""
    for name, values in columns.items():
        table = table.set_column(
            table.schema.get_field_index(name), name, pa.array(values, table.schema.field(name).type)
        )
    return table


def levels_table(variables: Sequence[Variable]) -> pa.Table:
    rows = [
        {
            "name": variable.name,
            "level": level,
            "count": count,
            "pooled": group >= 0 and variable.group_names[group] == variable.pooled_level,
            "theta": float(np.log(share)),
        }
        for variable in variables
        if variable.status != "rare"
        and (variable.n_observed or 0) >= LEAST_ROWS  # or each may be a row's own
        for level, count, share, group in zip(
            variable.levels, variable.counts, variable.shares, variable.groups, strict=True
        )
    ]
    return pa.Table.from_pylist(rows, schemas.TABLES["levels"])
