"""What is known of each column on its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.util.arrays import Floats, Ints, Sparse, gather
from elemspark.util.errors import InputError, NotFinite, listing

# A column with more distinct values is no longer counted. The rule is monotone under merging,
# so the outcome does not depend on how the rows were split.
MAX_DISTINCT = 50_000

# A set of rows: those where a column has a level, or (level None) where it is missing.
Indicator = tuple[str | None, str | None]
EVERY_ROW: Indicator = (None, None)


@dataclass(frozen=True, eq=False)
class Margins:
    """Per-column sums over some rows.

    `powers[k - 1]` is the sum of (x - centre)^k over observed cells, for k = 1, 2, 3. The centre is near
    the mean but need not equal it, so rounding it costs no accuracy. `indicators` begins with EVERY_ROW
    and lists only sets that hold a row; `counts` has their sizes.

    Under weights, a row counts by its weight in every sum, so `counts` are floats. `tally` (2, indicators)
    then has each set's rows, and the sum of their squared weights.
    """

    numeric: tuple[str, ...]
    centre: Floats
    powers: Floats
    categorical: tuple[str, ...]
    indicators: tuple[Indicator, ...]
    counts: Any
    overflowed: frozenset[str] = frozenset()
    tally: Floats | None = None

    @property
    def row_counts(self) -> Ints:
        return np.asarray(self.counts if self.tally is None else self.tally[0].astype(np.int64))

    @property
    def n_rows(self) -> int:
        return int(self.row_counts[0])

    @property
    def n_effective(self) -> int:
        """Kish's (Σw)²/Σw²: as many rows of one weight would give a mean the same variance."""
        return self.n_rows if self.tally is None else max(round(self.counts[0] ** 2 / self.tally[1, 0]), 1)

    @property
    def unit(self) -> float:
        """The weight of one effective row."""
        return 1 if self.tally is None else float(self.counts[0] / self.n_effective)

    @cached_property
    def position(self) -> dict[Indicator, int]:
        return {indicator: i for i, indicator in enumerate(self.indicators)}

    @cached_property
    def numeric_position(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.numeric)}

    @cached_property
    def n_observed(self) -> Ints:
        """Observed cells of each numeric column."""
        if len(self.indicators) == 1:
            return np.full(len(self.numeric), self.n_rows)
        return np.asarray(self.observed(self.numeric) @ self.row_counts)

    @cached_property
    def mass(self) -> Any:
        """The weight of those cells."""
        if self.tally is None:
            return self.n_observed
        return np.where(self.n_observed > 0, self.observed(self.numeric) @ self.counts, 0)

    @property
    def offset(self) -> Floats:
        """Each numeric column's mean, less its centre."""
        return np.asarray(self.powers[0] / np.where(self.mass, self.mass, 1))

    @property
    def variance(self) -> Floats:
        """With divisor n."""
        return np.asarray(np.maximum(self.powers[1] / np.where(self.mass, self.mass, 1) - self.offset**2, 0))

    @property
    def skewness(self) -> Floats:
        """Zero where it is undefined, or where cubes leave the range of float64."""
        with np.errstate(all="ignore"):
            third = shifted_powers(self.mass, self.powers, -self.offset)[2] / self.mass
            return np.asarray(np.nan_to_num(third / self.variance**1.5, posinf=0, neginf=0))

    def has_missing(self, names: Iterable[str]) -> bool:
        return len(self.indicators) > 1 and any((name, None) in self.position for name in names)

    def observed(self, names: Sequence[str]) -> Sparse:
        """The matrix (names x indicators) that writes "is observed" as "every row, less the missing"."""
        gaps = np.array([self.position.get((name, None), 0) for name in names], dtype=np.int64)
        rows = np.concatenate([np.arange(len(names)), np.flatnonzero(gaps)])
        columns = np.concatenate([np.zeros_like(gaps), gaps[gaps > 0]])
        return sparse.csr_array(
            (np.where(columns == 0, 1, -1), (rows, columns)), shape=(len(names), len(self.indicators))
        )

    def same_layout(self, other: Margins) -> bool:
        mine = (self.numeric, self.categorical, self.indicators, self.overflowed)
        return mine == (other.numeric, other.categorical, other.indicators, other.overflowed)

    def numeric_sources(self, target: Margins) -> Ints:
        """For each numeric column of `target`, its position here, or -1."""
        if self.numeric == target.numeric:
            return np.arange(len(self.numeric))
        where = {name: i for i, name in enumerate(self.numeric)}
        return np.array([where.get(name, -1) for name in target.numeric], dtype=np.int64)

    def indicator_sources(self, target: Margins) -> Ints:
        """For each indicator of `target`, its position here, or -1. An absent column is always missing."""
        known = {*self.numeric, *self.categorical}
        sources = [
            0 if level is None and name not in known else self.position.get((name, level), -1)
            for name, level in target.indicators
        ]
        return np.array(sources, dtype=np.int64)

    def merge(self, other: Margins) -> Margins:
        """The margins of both sets of rows. Each column keeps the centre that rests on more cells."""
        if self.same_layout(other):
            a, b = self, other
        else:
            layout = _joint_layout(self, other)
            a, b = self.laid_out(layout), other.laid_out(layout)
        centre = np.where(a.n_observed >= b.n_observed, a.centre, b.centre)
        powers = [shifted_powers(part.mass, part.powers, part.centre - centre) for part in (a, b)]
        tally = None if a.tally is None or b.tally is None else a.tally + b.tally
        return replace(
            a, centre=centre, powers=powers[0] + powers[1], counts=a.counts + b.counts, tally=tally
        )

    def in_rows(self) -> Margins:
        """With weights whose mean is 1, so that they merge with those under other weights, or none."""
        if self.tally is None:
            return replace(self, tally=np.tile(self.counts.astype(float), (2, 1)))
        scale = self.n_rows / self.counts[0]
        return replace(
            self, powers=self.powers * scale, counts=self.counts * scale, tally=self.tally * [[1], [scale**2]]
        )

    def select(self, names: Collection[str]) -> Margins:
        """Only these columns."""
        numeric = [i for i, name in enumerate(self.numeric) if name in names]
        kept = [i for i, (name, _) in enumerate(self.indicators) if name is None or name in names]
        return Margins(
            tuple(self.numeric[i] for i in numeric),
            self.centre[numeric],
            self.powers[:, numeric],
            tuple(name for name in self.categorical if name in names),
            tuple(self.indicators[i] for i in kept),
            self.counts[kept],
            frozenset(name for name in self.overflowed if name in names),
            None if self.tally is None else self.tally[:, kept],
        )

    def relabelled(self, joins: Mapping[Indicator, Indicator]) -> tuple[Margins, Sparse]:
        """With each of these sets as part of another; and the matrix (old x new sets) that joins them."""
        keys = [joins.get(key, key) for key in self.indicators]
        indicators = in_order(set(keys), self.numeric + self.categorical)
        where = {key: i for i, key in enumerate(indicators)}
        places = np.arange(len(keys)), [where[key] for key in keys]
        joining = sparse.csr_array((np.ones(len(keys), np.int64), places))
        tally = None if self.tally is None else self.tally @ joining
        return replace(self, indicators=indicators, counts=self.counts @ joining, tally=tally), joining

    def require_finite(self) -> None:
        """Refuse numbers that float64 sums of squares cannot hold."""
        huge = ~np.isfinite(self.powers[:2]).all(axis=0)
        tiny = (self.centre != 0) & (np.abs(self.centre) < 1e-140) & (self.powers[1] < 1e-280)
        for bad, cause in (
            (huge, "infinite values, or values so large that their squares overflow"),
            (tiny, "values so small that their squares underflow"),
        ):
            if bad.any():
                names = [self.numeric[i] for i in np.flatnonzero(bad)]
                raise NotFinite(
                    f"Column {listing(names)} holds {cause}. Rescale it, filter those rows with --where, "
                    "or leave it out with --exclude.",
                    names,
                )

    def laid_out(self, layout: Margins) -> Margins:
        """These sums, with the columns and indicators of `layout`."""
        columns, sets = self.numeric_sources(layout), self.indicator_sources(layout)
        return replace(
            layout,
            centre=gather(self.centre, columns, 0),
            powers=gather(self.powers, columns, 1),
            counts=gather(self.counts, sets, 0),
            tally=None if self.tally is None else gather(self.tally, sets, 1),
        )

    def kinds(self) -> dict[str, list[str]]:
        """The names of each kind that have values, since an empty column merges with either kind."""
        empty = self.empty_columns()
        return {
            "numeric": [name for name in self.numeric if name not in empty],
            "categorical": [name for name in self.categorical if name not in empty],
        }

    def empty_columns(self) -> set[str]:
        return {
            name
            for name in self.numeric + self.categorical
            if self.n_rows == 0 or self.row_counts[self.position.get((name, None), 0)] == self.n_rows
            if self.n_rows == 0 or (name, None) in self.position
        }


def shifted_powers(count: Ints | Floats, powers: Floats, shift: Floats) -> Floats:
    """Sums of (z + shift)^k from the sums of z^k, by the binomial theorem.

    For k = 2 this is the pairwise update of Chan, Golub and LeVeque.
    """
    if not shift.any():
        return powers
    with np.errstate(over="ignore", invalid="ignore"):  # require_finite reports it by name
        moved = [powers[0] + shift * count, powers[1] + shift * (2 * powers[0] + shift * count)]
        if len(powers) == 3:
            moved.append(powers[2] + shift * (3 * powers[1] + shift * (3 * powers[0] + shift * count)))
    return np.stack(moved)


def in_order(indicators: Iterable[Indicator], columns: Sequence[str]) -> tuple[Indicator, ...]:
    """EVERY_ROW, then by column, and within a column the missing cells and then the levels, sorted."""
    rank: dict[str | None, int] = {None: -1, **{name: i for i, name in enumerate(columns)}}
    return tuple(sorted(indicators, key=lambda key: (rank[key[0]], key[1] is not None, key[1] or "")))


def side_by_side(blocks: Sequence[Margins]) -> Margins:
    """Different columns of the same rows."""
    tallies = [block.tally for block in blocks if block.tally is not None]
    return Margins(
        tuple(name for block in blocks for name in block.numeric),
        np.concatenate([block.centre for block in blocks]),
        np.concatenate([block.powers for block in blocks], axis=1),
        tuple(name for block in blocks for name in block.categorical),
        (blocks[0].indicators[0], *(key for block in blocks for key in block.indicators[1:])),
        np.concatenate([blocks[0].counts[:1], *(block.counts[1:] for block in blocks)]),
        frozenset(name for block in blocks for name in block.overflowed),
        np.hstack([tallies[0][:, :1], *(tally[:, 1:] for tally in tallies)]) if tallies else None,
    )


def margins_of_levels(
    names: tuple[str, ...],
    sizes: Mapping[Indicator, Sequence[float]],
    weighted: bool,
    overflowed: Iterable[str] = (),
) -> Margins:
    """Make the margins of categories. `sizes` has each set's rows, its squared weights and its weights."""
    indicators, none = in_order(sizes, names), np.zeros((3, 0))
    table = np.array([sizes[key] for key in indicators], float).T
    counts, tally = (table[2], table[:2]) if weighted else (table[0].astype(np.int64), None)
    return Margins((), none[0], none, names, indicators, counts, frozenset(overflowed), tally)


def mixed_kinds(*names: str) -> str:
    return (
        f"Column {listing(names)} is numeric in some statistics and categorical in others. Summarise "
        "those days again with --numeric or --categorical, or leave it out with --exclude."
    )


def _joint_layout(a: Margins, b: Margins) -> Margins:
    """The columns and indicators of both, with no sums."""
    numeric, categorical = dict.fromkeys(a.numeric + b.numeric), dict.fromkeys(a.categorical + b.categorical)
    for name in numeric.keys() & categorical.keys():
        as_number, as_text = (a, b) if name in a.numeric else (b, a)
        if name in as_number.empty_columns():
            del numeric[name]
        elif name in as_text.empty_columns():
            del categorical[name]
        else:
            raise InputError(mixed_kinds(name))
    columns = (*numeric, *categorical)
    indicators = {*a.indicators, *b.indicators}
    for part in (a, b):
        if part.n_rows:
            indicators |= {(name, None) for name in set(columns) - {*part.numeric, *part.categorical}}
    distinct = Counter(name for name, level in indicators if level is not None)
    overflowed = a.overflowed | b.overflowed | {str(c) for c, n in distinct.items() if n > MAX_DISTINCT}
    kept = in_order((key for key in indicators if key[0] not in overflowed), columns)
    nothing = np.zeros((3, len(numeric)))
    return Margins(
        tuple(numeric), nothing[0], nothing, tuple(categorical), kept, np.zeros(len(kept), int), overflowed
    )
