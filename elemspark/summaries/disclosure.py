"""Sums from which no row can be read back, for saving.

A sum over one row is that row, and the sum and the sum of squares of two give both. So no set of fewer than
LEAST_ROWS rows keeps sums of its own. docs/privacy.md says what that costs, and what it does not cover.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import sparse

from elemspark.plan.terms import MISSING_LEVEL
from elemspark.summaries.margins import Indicator, Margins, shifted_powers
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.segmented import Segments
from elemspark.util.arrays import Ints
from elemspark.util.redaction import LEAST_ROWS

_COPIES = 0.999  # the correlation from which one column's cell is known from the other's anyway
_NOTABLE = 0.05  # the share of a category's rows that may change their level in silence


def concealed(statistics: Statistics) -> Statistics:
    """Of a whole table."""
    statistics = statistics.relabelled(rare_levels(statistics.margins))
    margins = concealed_margins(statistics.margins)
    statistics = statistics.select(_kept_columns(statistics.margins)).aligned(margins, margins)
    return _with_small_gaps_averaged(_without_lone_cells(statistics))


def concealed_margins(margins: Margins) -> Margins:
    """A number that hardly any row has is missing throughout. Each centre, maybe a cell, is the mean."""
    margins = margins.select(_kept_columns(margins)).laid_out(margins)
    centre = margins.centre + margins.offset
    return replace(
        margins, centre=centre, powers=shifted_powers(margins.mass, margins.powers, margins.centre - centre)
    )


def with_small_segments_joined(segments: Segments) -> Segments:
    """Segments that are too small are joined by the rule for levels."""
    if segments.column is None:
        return segments
    joins = rare_levels(segments.own_margins)
    joined = Segments(segments.column, {})
    for level, part in segments.parts.items():
        key = joins.get((segments.column, level), (segments.column, level))
        joined = joined.merge(Segments(segments.column, {key[1] or MISSING_LEVEL: part}))
    return joined


def rare_levels(margins: Margins) -> dict[Indicator, Indicator]:
    """What each set of a category that is too small becomes.

    Rare levels become missing. Where the missing cells would still be too few, all join the commonest level.
    """
    sizes = defaultdict[str | None, dict[Indicator, int]](dict)
    for key, n_rows in zip(margins.indicators, margins.row_counts.tolist(), strict=True):
        sizes[key[0]][key] = n_rows
    joins: dict[Indicator, Indicator] = {}
    for name in margins.categorical:
        set_sizes, missing = sizes[name], (name, None)
        small = [key for key, n_rows in set_sizes.items() if n_rows < LEAST_ROWS or key == missing]
        are_enough = sum(set_sizes[key] for key in small) >= LEAST_ROWS
        target = missing if are_enough or not set_sizes else max(set_sizes, key=set_sizes.__getitem__)
        joins |= {key: target for key in small if key != target}
    return joins


def scarce_columns(margins: Margins) -> Ints:
    """The positions of the numbers that too few rows have."""
    return np.flatnonzero((margins.n_observed > 0) & (margins.n_observed < LEAST_ROWS))


def weakened_columns(margins: Margins) -> list[str]:
    """Those that lose much, or all, of what they could show."""
    names = [margins.numeric[i] for i in np.union1d(scarce_columns(margins), _lone_columns(margins))]
    joins, moved, n_kept = (
        rare_levels(margins),
        defaultdict[str | None, int](int),
        defaultdict[str | None, int](int),
    )
    for key, n_rows in zip(margins.indicators, margins.row_counts.tolist(), strict=True):
        if key[1] is not None:
            moved[key[0]] += n_rows * (key in joins)
            n_kept[key[0]] += key not in joins
    return names + [
        name
        for name in margins.categorical
        if moved[name] > (_NOTABLE * margins.n_rows if n_kept[name] > 1 else 0)
    ]


def _kept_columns(margins: Margins) -> Collection[str]:
    return {*margins.numeric, *margins.categorical} - {margins.numeric[i] for i in scarce_columns(margins)}


def _lone_columns(margins: Margins) -> Ints:
    """The numbers that are constant but for one row. They alone have the greatest possible skewness."""
    n = np.maximum(margins.n_observed, LEAST_ROWS)
    return np.flatnonzero(np.abs(margins.skewness) >= (1 - 1e-9) * (n - 2) / np.sqrt(n - 1))


def _without_lone_cells(statistics: Statistics) -> Statistics:
    """Such a column's products with the others are its one row. They become those of no dependence."""
    margins = statistics.margins
    if not len(lone := _lone_columns(margins)):
        return statistics
    products, by_level = statistics.products.copy(), statistics.left_by_level.copy()
    products[lone], products[:, lone] = 0, 0
    products[lone, lone] = margins.powers[1, lone]
    observed = margins.observed([margins.numeric[i] for i in lone]) @ statistics.pair_counts
    by_level[0, lone], by_level[1, lone] = 0, margins.variance[lone, None] * observed.toarray()
    return Statistics.whole(margins, products, by_level, statistics.pair_counts)


def _with_small_gaps_averaged(statistics: Statistics) -> Statistics:
    """In the few rows that lack a number, the others have their mean and variance, and their commonest level.

    The centres must be the means.
    """
    margins, counts = statistics.margins, statistics.pair_counts
    owners = np.flatnonzero(
        (margins.n_rows - margins.n_observed < LEAST_ROWS) & (margins.n_observed < margins.n_rows)
    )
    if not len(owners):
        return statistics
    gaps = np.array([margins.position[margins.numeric[i], None] for i in owners])
    observed = (margins.observed(margins.numeric) @ counts[:, gaps]).toarray()
    by_level, squares = statistics.left_by_level.copy(), np.diagonal(statistics.products)
    averages = np.stack([0 * observed, margins.variance[:, None] * observed])
    overlaps = (squares[:, None] - by_level[1][:, gaps]) * squares[owners]
    are_copies = (statistics.products[:, owners] ** 2 > _COPIES**2 * overlaps) & (overlaps > 0)
    by_level[:, :, gaps] = np.where(are_copies, by_level[:, :, gaps], averages)

    sets = defaultdict[str | None, list[int]](list)
    for i, (name, _) in enumerate(margins.indicators):
        sets[name].append(i)
    categories = [sets[name] for name in margins.categorical if sets[name]]
    is_gap, is_level, is_commonest = np.zeros((3, len(margins.indicators)), counts.dtype)
    is_gap[gaps], is_level[[i for category in categories for i in category]] = 1, 1
    is_commonest[[category[margins.counts[category].argmax()] for category in categories]] = 1
    true = sparse.diags(is_gap, dtype=None) @ counts @ sparse.diags(is_level, dtype=None)
    usual = sparse.csr_array((is_gap * margins.counts)[:, None]) @ sparse.csr_array(is_commonest[None])
    counts = sparse.csr_array(counts - true - true.T + usual + usual.T, dtype=counts.dtype)
    return Statistics.whole(margins, statistics.products, by_level, counts)
