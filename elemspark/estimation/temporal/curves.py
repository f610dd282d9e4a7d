"""A covariate's curves in a series. Each is a covariate of its own there, with its own past and baseline.

The lake has them as it does for a plain table: as terms of their column, in the place of a level.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.model import schemas
from elemspark.model.tables import Tables
from elemspark.model.variables import Variable
from elemspark.monitoring.score_terms import TERM_VARIANCE
from elemspark.plan.terms import split_term, term_column
from elemspark.summaries.temporal.steps import Cell

_CELLS = {
    "regressions": (("name", "level"), ("neighbour", "neighbour_level")),
    "baselines": (("name", "level"),),
}


def as_terms(tables: Tables, curves: Sequence[Variable]) -> Tables:
    """The tables that name these `curves` as variables, changed to name them as terms."""
    terms: dict[Cell, Cell] = {(one.name, None): split_term(one.name) for one in curves}
    means = [
        {"name": name, "level": term, "coefficient": one.mean}
        for one, (name, term) in zip(curves, terms.values(), strict=True)
    ]
    renamed = _renamed(tables, terms)
    rows = pa.Table.from_pylist(means, schemas.TABLES["regressions"])
    return renamed | {"regressions": pa.concat_tables([renamed["regressions"], rows])}


def as_variables(tables: Mapping[str, pa.Table]) -> Tables:
    """The inverse of `as_terms`, with a row of `nodes` for each curve."""
    regressions, has_neighbour = tables["regressions"], pc.field("neighbour").is_valid()
    means = {(row["name"], row["level"]): row for row in regressions.filter(~has_neighbour).to_pylist()}
    nodes = [
        {"name": term_column(*cell), "kind": "numeric", "status": "adjusted", "mean": row["coefficient"]}
        | dict.fromkeys(("std", "innovation_std"), TERM_VARIANCE**0.5)
        for cell, row in means.items()
    ]
    changed = {
        "regressions": regressions.filter(has_neighbour),
        "nodes": pa.concat_tables([tables["nodes"], pa.Table.from_pylist(nodes, schemas.TABLES["nodes"])]),
    }
    return _renamed({**tables, **changed}, {cell: (term_column(*cell), None) for cell in means})


def _renamed(tables: Tables, names: Mapping[Cell, Cell]) -> Tables:
    renamed = dict(tables)
    for table, keys in _CELLS.items() if names else ():
        rows = tables[table].to_pylist()
        for row in rows:
            for name, level in keys:
                row[name], row[level] = names.get((row[name], row[level]), (row[name], row[level]))
        renamed[table] = pa.Table.from_pylist(rows, schemas.TABLES[table])
    return renamed
