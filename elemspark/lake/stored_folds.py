"""Folds as they lie in a slice: the rows of the table `folds`.

docs/storage.md describes the cells; changing them needs a new format version.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.lake.stored_arrays import Arrays, arrays_from_table, arrays_to_table
from elemspark.summaries.folds import BY_CELL, Folds, Parts
from elemspark.util.arrays import Floats

_COUNTS = ("n_rows", "n_sampled", "squares")


def folds_to_table(by_segment: Mapping[str, Folds]) -> pa.Table:
    return arrays_to_table({level: _arrays(folds) for level, folds in by_segment.items()})


def folds_from_table(table: pa.Table) -> dict[str, Folds]:
    return {level or "": _folds(arrays) for level, arrays in arrays_from_table(table).items()}


def _arrays(folds: Folds) -> Arrays:
    """Products are stored along the principal axes, where float32 keeps even the faintest direction."""
    total, upper = folds.stretches.products.sum(axis=0), np.triu_indices(folds.n_paired)
    scale = np.sqrt(np.where(np.diagonal(total) > 0, np.diagonal(total), 1))
    axes = np.linalg.eigh(total / np.outer(scale, scale))[1]
    counts = {name: getattr(folds, name) for name in _COUNTS}
    arrays: dict[str, Any] = {"about": {"cells": folds.cells, "groups": list(folds.groups)} | counts}
    arrays |= {name: getattr(folds, name) for name in BY_CELL} | {"axes": axes * scale[:, None]}
    onto = axes / scale[:, None]
    for i, parts in enumerate((folds.stretches, *folds.groups.values())):
        gaps = parts.mass[:, None] - parts.seen
        arrays |= {
            f"mass {i}": parts.mass,
            f"gaps {i}": gaps.astype(np.float32) if gaps.max(initial=0) > 1e-9 * parts.mass.max() else None,
            f"sums {i}": parts.sums,
            f"products {i}": (onto.T @ parts.products @ onto)[:, upper[0], upper[1]].astype(np.float32),
        }
    return arrays


def _folds(arrays: Arrays) -> Folds:
    about, axes = arrays["about"], arrays["axes"]
    rows, columns = np.triu_indices(len(axes))

    def parts(i: int) -> Parts:
        mass, sums = arrays[f"mass {i}"], arrays[f"sums {i}"]
        products: Floats = np.empty((len(mass), len(axes), len(axes)))
        products[:, rows, columns] = products[:, columns, rows] = arrays[f"products {i}"]
        seen = mass[:, None] - arrays.get(f"gaps {i}", np.zeros(sums.shape))
        return Parts(mass, np.where(seen > 1e-6 * mass[:, None], seen, 0), sums, axes @ products @ axes.T)

    groups = {name: parts(i) for i, name in enumerate(about["groups"], 1)}
    fields = {name: arrays[name] for name in BY_CELL} | {name: about[name] for name in _COUNTS}
    return Folds(tuple(map(tuple, about["cells"])), stretches=parts(0), groups=groups, **fields)
