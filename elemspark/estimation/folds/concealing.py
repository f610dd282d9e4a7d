"""Keep a part of a slice from singling out a row, as it would the only row of a level that lies in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from elemspark.estimation.folds.cells import FoldCells
from elemspark.util.arrays import Bools, Floats, Ints
from elemspark.util.redaction import LEAST_ROWS

_MOST_FOR_ONE, _MOST_IN_ALL = (
    0.05,
    0.4,
)  # the shares of the rows that are set aside for a variable, and for all
_LOOKED_AT = 2 * LEAST_ROWS - 1  # rows of a part, whose median is its usual value if it has few others


def set_aside(cells: FoldCells, rows: Ints, partitions: Sequence[Ints]) -> tuple[Bools, Bools]:
    """Choose the rows that go into no part (rows,), and the cells that are thin (cells,).

    Each of the `partitions` numbers the parts of the sampled `rows`. A variable for which too many rows
    would have to go is thin instead: its sums are shared out evenly.
    """
    assert cells.rows is not None
    lines, is_kept = defaultdict[int, list[Floats]](list), np.ones(len(rows), bool)
    glimpse = np.concatenate([_looked_at(owners, is_kept) for owners in partitions])
    for cell, variable in enumerate(cells.owners.tolist()):
        values = np.sort(np.nan_to_num(cells.raw(cell)[rows[glimpse]], nan=np.inf))
        if (values[:, LEAST_ROWS - 1 :] == values[:, :LEAST_ROWS]).any():
            lines[variable].append(np.nan_to_num(cells.raw(cell)[rows], nan=np.inf).astype(np.float32))
    for variable in np.flatnonzero(cells.rows.shapes.has_missing).tolist():
        if variable in lines:
            lines[variable].append(cells.rows.seen(variable)[rows].astype(np.float32))
    thin, n_kept = [], -1
    while n_kept != (n_kept := int(is_kept.sum())):
        glimpses = [_looked_at(owners, is_kept) for owners in partitions]
        for variable, own in list(lines.items()):
            going = np.any([_singled_out(line, is_kept, partitions, glimpses) for line in own], axis=0)
            if going.mean() > _MOST_FOR_ONE or (going.any() and (going | ~is_kept).mean() > _MOST_IN_ALL):
                thin.append(variable)
                del lines[variable]
            else:
                is_kept &= ~going
    return ~is_kept, np.isin(cells.owners, thin)


def _looked_at(owners: Ints, is_kept: Bools) -> Ints:
    """(parts, _LOOKED_AT) Evenly spaced rows of each part."""
    kept = np.flatnonzero(is_kept)
    order, sizes = (
        kept[np.argsort(owners[kept], kind="stable")],
        np.bincount(owners[kept], minlength=owners.max() + 1),
    )
    places = (np.cumsum(sizes) - sizes)[:, None] + sizes[:, None] * np.arange(_LOOKED_AT) // _LOOKED_AT
    return np.asarray(order[np.minimum(places, len(order) - 1)])


def _singled_out(
    values: Floats, is_kept: Bools, partitions: Sequence[Ints], glimpses: Sequence[Ints]
) -> Bools:
    """Mark the few rows that differ from the rest of their part; and more, where those set aside are few."""
    going = np.zeros(len(values), bool)
    for owners, glimpse in zip(partitions, glimpses, strict=True):
        differs = (values != np.sort(values[glimpse])[owners, LEAST_ROWS - 1]) & is_kept
        going |= differs & (np.bincount(owners, differs) < LEAST_ROWS)[owners]
    is_unusual = values != np.sort(values[glimpses[0]], axis=None)[glimpses[0].size // 2]
    for is_in_set in (is_unusual, ~is_unusual):
        if 0 < np.count_nonzero(is_in_set & ~is_kept) < LEAST_ROWS:
            going[np.flatnonzero(is_in_set & is_kept)[:LEAST_ROWS]] = True
    return going
