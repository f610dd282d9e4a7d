"""A table's sums in some dozens of parts. How the parts differ tells what the rows are worth, with no row.

The parts are stretches of the table's order, and beside those the groups of a hash of each identifier.
Stretches merge by following each other, and groups by adding up, so a customer has one group on all days.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from elemspark.plan.terms import split_term
from elemspark.util.arrays import Floats, Ints, gather

FoldCell = tuple[str, str | None, int]  # a number or its term with None, or a column and a level; and the lag
BY_CELL = ("centre", "thin", "rounded", "repeated", "wild")  # the fields of `Folds` with a number a cell
SHUFFLED = "\x00shuffled"  # names the grouping in which each row is alone
MOST_PAIRED = 200  # cells whose products a slice keeps for each part
_MOST_STRETCHES, _LEAST_STRETCHES, _STRETCHES_OF_ALL_SEGMENTS = 64, 4, 256


@dataclass(frozen=True, eq=False)
class Parts:
    """The sums of z in each of K parts, where z is a cell less its centre, and 0 where it is missing.

    mass       (K,)                  the rows, or their weight
    seen       (K, cells)            the mass that has each cell
    sums       (K, cells)
    products   (K, paired, paired)   of the first cells
    """

    mass: Floats
    seen: Floats
    sums: Floats
    products: Floats

    def __len__(self) -> int:
        return len(self.mass)

    def changed(self, change: Callable[[Floats], Floats]) -> Parts:
        """Make one change along the first axis of every array."""
        return Parts(change(self.mass), change(self.seen), change(self.sums), change(self.products))

    def beside(self, other: Parts, join: Callable[[Floats, Floats], Floats]) -> Parts:
        arrays = zip(vars(self).values(), vars(other).values(), strict=True)
        return Parts(*(join(mine, theirs) for mine, theirs in arrays))

    def shifted(self, shift: Floats) -> Parts:
        """Give the sums of z + `shift` (cells,). A part's gaps are taken to fall evenly among its rows."""
        if not shift.any():
            return self
        n_paired = self.products.shape[1]
        moves = shift * self.seen / np.where(self.mass > 0, self.mass, 1)[:, None]
        halfway = (self.sums + self.mass[:, None] * moves / 2)[:, :n_paired]
        across = halfway[:, :, None] * moves[:, None, :n_paired]
        products = self.products + across + across.swapaxes(1, 2)
        return replace(self, sums=self.sums + self.mass[:, None] * moves, products=products)

    def thinned(self, count: int) -> Parts:
        """Join neighbours until `count` are left, each of which says about as much as any other.

        So a wild day keeps more stretches than a calm one, and so do the few days that have a new column.
        """
        if len(self) <= count:
            return self
        squares = np.einsum("kii->ki", self.products) ** 2 / np.maximum(self.mass, 1e-300)[:, None]
        sway, presence = (sums / np.maximum(sums.sum(axis=0), 1e-300) for sums in (squares, self.seen))
        sizes = self.mass / self.mass.sum() + sway.sum(axis=1) / max(sway.shape[1], 1)
        sizes, first = list(sizes + presence.max(axis=1, initial=0)), list(range(len(self)))
        while len(first) > count:
            i = int(np.add(sizes[:-1], sizes[1:]).argmin())
            sizes[i] += sizes.pop(i + 1)
            del first[i + 1]
        return self.joined(np.searchsorted(first, np.arange(len(self)), "right") - 1)

    def joined(self, owners: Ints) -> Parts:
        """Add up the parts that have the same number in `owners` (K,)."""
        members = np.equal.outer(np.arange(owners.max() + 1), owners).astype(float)
        return self.changed(lambda sums: np.tensordot(members, sums, 1))

    def in_groups(self, count: int) -> Parts:
        """As a power of two of groups. A hash's group among fewer is its remainder.

        Rows that were kept in fewer groups are spread over all, with their departures as large as before.
        """
        if count <= len(self):
            return self if count == len(self) else self.joined(np.arange(len(self)) % count)
        times, shares = count // len(self), self.mass / self.mass.sum()

        def spread(sums: Floats) -> Floats:
            expected = np.multiply.outer(shares, sums.sum(axis=0))
            return np.concatenate([expected / times + (sums - expected) / np.sqrt(times)] * times)

        return replace(self.changed(spread), seen=np.tile(self.seen / times, (times, 1)))


@dataclass(frozen=True, eq=False)
class Folds:
    """The first `cells` have products. A series' cells have lost their slice's own mean and baseline.

    centre      (cells,)
    thin        (cells,)   the mass in which a cell was too rare to be told apart by part
    rounded     (cells,)   the mass in which it was a whole number, as a rating is
    repeated    (cells,)   the mass in which it equalled the row before
    wild        (cells,)   its sum of squares over the lone wild values, and over the errors of its knots
    groups      the parts by each identifier's hash
    n_rows      of the table, of which `n_sampled` told the parts apart
    squares     the sum of the rows' squared weights
    """

    cells: tuple[FoldCell, ...]
    centre: Floats
    thin: Floats
    rounded: Floats
    repeated: Floats
    wild: Floats
    stretches: Parts
    groups: Mapping[str, Parts]
    n_rows: int
    n_sampled: int
    squares: float

    @property
    def n_paired(self) -> int:
        return int(self.stretches.products.shape[1])

    def changed(self, change: Callable[[Parts], Parts]) -> Folds:
        groups = {name: change(parts) for name, parts in self.groups.items()}
        return replace(self, stretches=change(self.stretches), groups=groups)

    def about(self, centre: Floats) -> Folds:
        return replace(self.changed(lambda parts: parts.shifted(self.centre - centre)), centre=centre)

    def without_means(self) -> Folds:
        """Give the folds of the cells' departures from their means."""
        seen = self.stretches.seen.sum(axis=0)
        means = self.centre + self.stretches.sums.sum(axis=0) / np.where(seen > 0, seen, 1)
        return replace(self.about(means), centre=np.zeros(len(means)))

    def respelled(self, spelled: Mapping[str, str]) -> Folds:
        def column_of(column: str) -> str:
            name = split_term(column)[0]
            return spelled.get(name, name) + column[len(name) :]

        return replace(self, cells=tuple((column_of(column), *rest) for column, *rest in self.cells))  # type: ignore[misc]

    def merge(self, later: Folds, most_stretches: int = _MOST_STRETCHES) -> Folds:
        """The rows of `later` follow these. A cell has products if it has them wherever it occurs."""
        unpaired = {*self.cells[self.n_paired :], *later.cells[later.n_paired :]}
        cells = sorted(dict.fromkeys(self.cells + later.cells), key=unpaired.__contains__)
        n_paired = min(len(cells) - len(unpaired), 2 * MOST_PAIRED)
        first, second = self.in_cells(cells, n_paired), later.in_cells(cells, n_paired)
        is_known = first.stretches.seen.any(axis=0)
        first = replace(first, centre=np.where(is_known, first.centre, second.centre))
        second = second.about(first.centre)
        stretches = first.stretches.beside(second.stretches, lambda *both: np.concatenate(both))
        return Folds(
            first.cells,
            first.centre,
            first.thin + second.thin,
            first.rounded + second.rounded,
            first.repeated + second.repeated,
            first.wild + second.wild,
            stretches.thinned(most_stretches),
            {
                name: _added(first._groups_by(name), second._groups_by(name))
                for name in sorted({*first.groups, *second.groups})
            },
            self.n_rows + later.n_rows,
            self.n_sampled + later.n_sampled,
            self.squares + later.squares,
        )

    def _groups_by(self, name: str) -> Parts:
        return self.groups.get(name) or self.stretches.joined(np.zeros(len(self.stretches), np.int64))

    def in_cells(self, cells: Sequence[FoldCell], n_paired: int) -> Folds:
        """A level that the rows lack is 0, and a column that they lack is missing."""
        if (self.cells, self.n_paired) == (tuple(cells), n_paired):
            return self
        position = {cell: i for i, cell in enumerate(self.cells)}
        sibling = {(column, lag): i for i, (column, _, lag) in enumerate(self.cells)}
        sources = np.array([position.get(cell, -1) for cell in cells], np.int64)
        siblings = np.array([sibling.get((column, lag), -1) for column, _, lag in cells], np.int64)

        def laid_out(parts: Parts) -> Parts:
            products = gather(gather(parts.products, sources[:n_paired], 1), sources[:n_paired], 2)
            return Parts(
                parts.mass, gather(parts.seen, siblings, 1), gather(parts.sums, sources, 1), products
            )

        by_cell = {name: gather(getattr(self, name), sources, 0) for name in BY_CELL}
        return replace(self.changed(laid_out), cells=tuple(cells), **by_cell)  # type: ignore[arg-type]


def most_stretches(n_segments: int) -> int:
    """For each segment, so that many segments take little more room than few."""
    return int(np.clip(_STRETCHES_OF_ALL_SEGMENTS // n_segments, _LEAST_STRETCHES, _MOST_STRETCHES))


def merged_folds(earlier: Mapping[str, Folds], later: Mapping[str, Folds]) -> dict[str, Folds]:
    """Merge the folds of each segment."""
    both = {**earlier, **later}
    return both | {
        level: folds.merge(later[level], most_stretches(len(both)))
        for level, folds in earlier.items()
        if level in later
    }


def pooled_folds(by_segment: Mapping[str, Folds]) -> Folds:
    """Give the folds of all rows, each less the means of its segment."""
    return reduce(Folds.merge, (folds.without_means() for folds in by_segment.values()))


def _added(first: Parts, second: Parts) -> Parts:
    """In as many groups as most of the rows have."""
    count = len(max(first, second, key=lambda parts: parts.mass.sum() * len(parts)))
    return first.in_groups(count).beside(second.in_groups(count), np.add)
