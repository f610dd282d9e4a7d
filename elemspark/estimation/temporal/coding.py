"""How the cells of a series' steps become the model's features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elemspark.model.features import Features
from elemspark.model.variables import Variable
from elemspark.plan.terms import MISSING_LEVEL, split_term
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.stacked import Cell
from elemspark.util.arrays import Floats, Ints, Sparse


@dataclass(frozen=True, eq=False)
class GapUnits:
    """The features that are missing together: first each variable's, and then each term for being missing.

    Such a term is known in every row, though its number is not. So is its variable, in that.

    of_feature    (features,)
    of_variable   (variables,)  the unit whose rows have any of the variable
    """

    of_feature: Ints
    of_variable: Ints

    @classmethod
    def from_features(cls, features: Features) -> GapUnits:
        shapes, count = features.shapes, len(features)
        of_feature, of_variable = np.repeat(np.arange(count), shapes.widths), np.arange(count)
        with_term = [
            i
            for i, column in enumerate(features.variables)
            if column.terms and MISSING_LEVEL in column.terms.names
        ]
        of_variable[with_term] = count + np.arange(len(with_term))
        of_feature[shapes.starts[1:] - 1] = of_variable
        return cls(of_feature, of_variable)

    def __len__(self) -> int:
        return int(self.of_variable.max()) + 1


@dataclass(frozen=True, eq=False)
class Coding:
    """The features are `matrix` (features, cells) of the cells less their `centre`.

    `units` has each cell's gap unit, or -1 where the cell is not in the model.
    """

    matrix: Sparse
    centre: Floats
    units: Ints

    @classmethod
    def from_cells(cls, cells: Sequence[Cell], summary: Summary, features: Features) -> Coding:
        where, gap_units = (
            {variable.name: i for i, variable in enumerate(features.variables)},
            GapUnits.from_features(features),
        )
        means, is_raw = features.numbers, not (summary.plan.is_centred or summary.removed)
        centre, units, entries = np.zeros(len(cells)), np.full(len(cells), -1), []
        for i, (column, level) in enumerate(cells):
            name, term = split_term(column)
            if (owner := where.get(name)) is None or (term and column not in means):
                continue
            units[i] = gap_units.of_variable[owner] if term == MISSING_LEVEL else owner
            centre[i] = means.get(column, 0) * is_raw
            if (within := _cell_within(features.variables[owner], term, level)) >= 0:
                entries.append((features.cell_starts[owner] + within, i))
        places = tuple(np.array(entries, np.int64).reshape(-1, 2).T)
        picking = sparse.csr_array((np.ones(len(entries)), places), (len(features.cell_owner), len(cells)))
        return cls(sparse.csr_array(features.coding.T @ picking), centre, units)


def _cell_within(variable: Variable, term: str | None, level: str | None) -> int:
    """Find a cell's position among those of its variable; -1 for a level that is not modelled."""
    if variable.kind == "numeric":
        return 1 + variable.terms.names.index(term) if variable.terms and term else 0
    if level in variable.levels:
        return variable.groups[variable.levels.index(level)]
    return len(variable.group_names) - 1 if variable.pooled_level else -1
