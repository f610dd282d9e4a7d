"""Rows that belong together wherever they lie: exact repeats, and those that share an identifier."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from elemspark.model.sampled import SampledRows
from elemspark.summaries.row_block import MISSING
from elemspark.util.arrays import Bools, Floats, Ints

_HASHED = 64  # columns, spread over the table
_LEAST_DISTINCT = 50  # rows, below which nothing can be said of chance
_IDENTIFIES = 0.99  # the share of the distinct rows that each half of the columns must tell apart
_LEAST_PARTNERS = 0.05  # other rows in the mean row's group, below which no variance would move
# A group this many times the usual size, with this share of the rows, is a default value and not an entity.
_OUTSIZE, _OUTSIZE_SHARE = 10, 0.01


@dataclass(frozen=True)
class Grouping:
    """`order` lists the sample's rows group by group, and `first` says where each group starts in it.

    n_groups   as many groups of one size would give as steady a variance: (Σn²)²/Σn⁴
    reach      how many times more partners a row has in the table than in the sample
    variable   the one whose levels the groups are, or -1
    """

    order: Ints
    first: Ints
    n_groups: float
    reach: float
    variable: int


def groupings(rows: SampledRows, accounted: Collection[str] = ()) -> Iterator[Grouping]:
    """By repeats, and by each column whose levels are too many for the model to hold them all."""
    variables = rows.features.variables
    held = {variable.name for variable in variables if variable.levels and not variable.pooled_level}
    position = {variable.name: i for i, variable in enumerate(variables)}
    keys = [(repeats(rows), -1)] + [
        (tags, position.get(name, -1))
        for name, tags in zip(rows.kept.tagged, rows.kept.tags, strict=True)
        if name not in held and name not in accounted
    ]
    for key, variable in keys:
        if key is not None and (grouping := grouping_by(key, rows, variable)):
            yield grouping


def repeats(rows: SampledRows) -> Ints | None:
    """A hash of each row, if some rows are equal and that cannot be chance.

    Where rows agree in all columns by chance, still more agree in half of them. So repeats count as copies
    only where either half of the columns tells apart the same rows as the whole.
    """
    variables = np.arange(len(rows.features))
    variables = variables[:: -(-len(variables) // _HASHED)]
    halves = np.zeros((2, len(rows)), np.uint64)
    # Even a few continuous columns show that there is no repeat, and most tables end there.
    for some in (variables[:4], variables[4:]):
        for variable in some.tolist():
            half = halves[np.searchsorted(variables, variable) % 2]
            half *= np.uint64(0x9E3779B97F4A7C15)
            half += (
                rows.cells(np.array([variable]))[0].view(np.uint32)
                if rows.features.variables[variable].kind == "numeric"
                else rows.levels(variable).astype(np.uint64)
            )
        whole = halves[0] * np.uint64(0xC2B2AE3D27D4EB4F) + halves[1] | np.uint64(1)
        if (distinct := _n_distinct(whole)) == len(rows):
            return None
    is_copied = distinct >= _LEAST_DISTINCT and min(map(_n_distinct, halves)) >= _IDENTIFIES * distinct
    return np.asarray(whole) if is_copied else None


def _n_distinct(values: Ints) -> int:
    return int(np.count_nonzero(np.diff(np.sort(values)))) + 1


def grouping_by(key: Ints, rows: SampledRows, variable: int = -1) -> Grouping | None:
    order = np.argsort(key, kind="stable")
    key, lots = key[order], rows.sample.lots[order]
    begins = np.concatenate([[True], key[1:] != key[:-1]]) | (key == MISSING)
    sizes = _sizes(begins)
    outsize = (sizes > _OUTSIZE * np.median(sizes)) & (sizes > _OUTSIZE_SHARE * len(key))
    begins |= np.repeat(outsize, sizes.astype(int))
    sizes = _sizes(begins)
    if (partners := sizes @ sizes - len(key)) < _LEAST_PARTNERS * len(key):
        return None
    # Partners in a row's own run were all sampled with it. Of the others, the sample has only its share.
    in_runs = _sizes(begins | np.concatenate([[True], lots[1:] != lots[:-1]]))
    elsewhere = 1 - (in_runs @ in_runs - len(key)) / partners
    reach = 1 + (rows.sample.n_rows / len(key) - 1) * elsewhere
    return Grouping(
        order, np.flatnonzero(begins), (sizes @ sizes) ** 2 / (sizes**4).sum(), float(reach), variable
    )


def _sizes(begins: Bools) -> Floats:
    return np.diff(np.flatnonzero(begins), append=len(begins)).astype(float)
