"""The sufficient statistics: sums over rows for every pair of columns."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from elemspark.summaries.margins import EVERY_ROW, Indicator, Margins, shifted_powers, side_by_side
from elemspark.util.arrays import Floats, Ints, Sparse, gather, spans, stripes

TILE_WIDTH = 512


@dataclass(frozen=True, eq=False)
class Statistics:
    """Sums that pair the columns of `left` with those of `right`.

    For a whole table the two are one object; otherwise this is a tile of it. With z = x - centre where
    a cell is observed and 0 where it is not:

    products        sum of z_i z_j                          left numeric x right numeric
    left_by_level   sums of z_i and z_i^2 in each set       2 x left numeric x right indicators
    right_by_level  likewise                                2 x right numeric x left indicators
    pair_counts     rows in both sets, or their weight      left indicators x right indicators

    A missing cell is just another indicator, so a table that has none pays nothing for them.
    """

    left: Margins
    right: Margins
    products: Floats
    left_by_level: Floats
    right_by_level: Floats
    pair_counts: Sparse

    @classmethod
    def whole(cls, margins: Margins, products: Floats, by_level: Floats, pair_counts: Sparse) -> Statistics:
        return cls(margins, margins, products, by_level, by_level, pair_counts)

    @property
    def margins(self) -> Margins:
        return self.left

    @property
    def level_bytes(self) -> int:
        """The memory that grows with the number of levels."""
        return int(self.left_by_level.nbytes + 12 * self.pair_counts.nnz)

    def merge(self, other: Statistics, has_products: bool = False) -> Statistics:
        """The statistics of both sets of rows. A column that one side lacks is missing in its rows.

        With `has_products`, those of `other` are of both already, about the same centres.
        """
        left = self.left.merge(other.left)
        right = left if self.left is self.right else self.right.merge(other.right)
        a, b = self.aligned(left, right), other.aligned(left, right)
        left_by_level = a.left_by_level + b.left_by_level
        right_by_level = left_by_level if left is right else a.right_by_level + b.right_by_level
        with np.errstate(over="ignore", invalid="ignore"):  # Margins.require_finite reports it by name
            copies = [
                new.products for new, old in ((a, self), (b, other)) if new.products is not old.products
            ]
            products = b.products if has_products else np.add(a.products, b.products, *copies[:1])
        return Statistics(left, right, products, left_by_level, right_by_level, a.pair_counts + b.pair_counts)

    def restore_squares(self) -> float:
        """Give a whole table's products the squares of its margins. Returns their largest relative error."""
        exact = self.margins.powers[1]
        with np.errstate(all="ignore"):
            errors = np.abs(np.diagonal(self.products) - exact) / np.where(exact > 0, exact, 1)
        np.fill_diagonal(self.products, exact)
        return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max(initial=0))

    def about_means(self, whole: Margins) -> Statistics:
        """The same rows' sums, in the layout and about the means of a table that has them."""
        centred = replace(whole, centre=whole.centre + whole.offset)
        return self.aligned(centred, centred)

    def aligned(self, left: Margins, right: Margins) -> Statistics:
        """The same rows' sums, in the layout and about the centres of `left` and `right`."""
        moved = self
        if not (self.left.same_layout(left) and self.right.same_layout(right)):
            moved = self._rearranged(left, right)
        left_shift, right_shift = (
            np.where(sources >= 0, gather(old.centre, sources, 0) - new.centre, 0)
            for old, new in ((self.left, left), (self.right, right))
            for sources in [old.numeric_sources(new)]
        )
        moved = replace(moved, left=left, right=right)
        return moved._shifted(left_shift, right_shift) if left_shift.any() or right_shift.any() else moved

    def select(self, names: Collection[str]) -> Statistics:
        """Only these columns of a whole table."""
        margins = self.margins.select(set(names))
        return self._rearranged(margins, margins)

    def with_zero_columns(self, names: Sequence[str]) -> Statistics:
        """A whole table in which those of `names` that it lacks are numeric columns of zeros."""
        numeric = tuple(dict.fromkeys([*self.margins.numeric, *names]))
        pad = (0, len(numeric) - len(self.margins.numeric))
        centre, powers = np.pad(self.margins.centre, pad), np.pad(self.margins.powers, ((0, 0), pad))
        margins = replace(self.margins, numeric=numeric, centre=centre, powers=powers)
        return self._rearranged(margins, margins)

    def of_multiples(self, names: Sequence[str], sources: Ints, factors: Floats) -> Statistics:
        """Make a whole table of numbers, each of which is one of these columns times its factor.

        A number is missing where its source is, and throughout where that is -1.
        """
        old = self.margins
        gaps = [old.position.get((old.numeric[i], None), -1) if i >= 0 else 0 for i in sources.tolist()]
        sets = np.array([0, *(gap for gap in gaps if gap >= 0)])
        margins = Margins(
            tuple(names),
            gather(old.centre, sources, 0) * factors,
            gather(old.powers, sources, 1) * factors ** np.arange(1, 4)[:, None],
            (),
            (EVERY_ROW, *((name, None) for name, gap in zip(names, gaps, strict=True) if gap >= 0)),
            old.counts[sets],
            tally=None if old.tally is None else old.tally[:, sets],
        )
        products = gather(gather(self.products, sources, 0), sources, 1) * np.outer(factors, factors)
        by_level = (
            gather(self.left_by_level, sources, 1)[:, :, sets] * np.stack([factors, factors**2])[..., None]
        )
        return Statistics.whole(margins, products, by_level, self.pair_counts[sets][:, sets])

    def relabelled(self, joins: Mapping[Indicator, Indicator]) -> Statistics:
        """A whole table in which each of these sets of a category is part of another."""
        if not joins:
            return self
        margins, joining = self.margins.relabelled(joins)
        by_level = np.stack([sums @ joining for sums in self.left_by_level])
        counts = sparse.csr_array(joining.T @ self.pair_counts @ joining)
        return Statistics.whole(margins, self.products, by_level, counts)

    def tiles(self, width: int = TILE_WIDTH) -> Iterator[tuple[int, int, Statistics]]:
        """The upper triangle of a whole table in tiles of `width` columns, each with its position."""
        names = self.margins.numeric + self.margins.categorical
        blocks = [self.margins.select(set(names[span])) for span in spans(len(names), width)]
        places = [_place(block, self.margins) for block in blocks]
        by_level = self.left_by_level
        for row, (left, (left_numeric, left_sets)) in enumerate(zip(blocks, places, strict=True)):
            counts = self.pair_counts[left_sets]
            for column in range(row, len(blocks)):
                right_numeric, right_sets = places[column]
                tile = Statistics(
                    left,
                    blocks[column],
                    self.products[left_numeric, right_numeric],
                    by_level[:, left_numeric][:, :, right_sets],
                    by_level[:, right_numeric][:, :, left_sets],
                    counts[:, right_sets],
                )
                yield row, column, tile

    @classmethod
    def from_tiles(cls, tiles: Iterable[tuple[int, int, Statistics]]) -> Statistics:
        """The whole table back from its tiles."""
        placed = {(row, column): tile for row, column, tile in tiles}
        blocks = [placed[at, at].left for at in range(max(placed)[0] + 1)]
        margins = side_by_side(blocks)
        places = [_place(block, margins) for block in blocks]
        p, n_sets = len(margins.numeric), len(margins.indicators)
        products, by_level, cells = np.empty((p, p)), np.empty((2, p, n_sets)), []
        for (row, column), loose in placed.items():
            tile = loose.aligned(blocks[row], blocks[column])
            (left_numeric, left_sets), (right_numeric, right_sets) = places[row], places[column]
            products[left_numeric, right_numeric] = tile.products
            products[right_numeric, left_numeric] = tile.products.T
            by_level[:, left_numeric, right_sets] = tile.left_by_level
            by_level[:, right_numeric, left_sets] = tile.right_by_level
            # Every tile repeats the row and column of EVERY_ROW, so those are added once, below.
            inner = tile.pair_counts[1:, 1:].tocoo()
            i, j = left_sets[1:][inner.row], right_sets[1:][inner.col]
            cells += [(inner.data, i, j)] if row == column else [(inner.data, i, j), (inner.data, j, i)]
        every = np.arange(n_sets)
        cells += [(margins.counts, 0 * every, every), (margins.counts[1:], every[1:], 0 * every[1:])]
        data, i, j = map(np.concatenate, zip(*cells, strict=True))
        return cls.whole(margins, products, by_level, sparse.csr_array((data, (i, j)), (n_sets, n_sets)))

    def _rearranged(self, left: Margins, right: Margins) -> Statistics:
        left_numeric, right_numeric = self.left.numeric_sources(left), self.right.numeric_sources(right)
        left_sets, right_sets = self.left.indicator_sources(left), self.right.indicator_sources(right)
        left_by_level = gather(gather(self.left_by_level, left_numeric, 1), right_sets, 2)
        right_by_level = left_by_level
        if left is not right:
            right_by_level = gather(gather(self.right_by_level, right_numeric, 1), left_sets, 2)
        height, width = self.pair_counts.shape
        return Statistics(
            left,
            right,
            gather(gather(self.products, left_numeric, 0), right_numeric, 1),
            left_by_level,
            right_by_level,
            sparse.csr_array(_picker(left_sets, height) @ self.pair_counts @ _picker(right_sets, width).T),
        )

    def _shifted(self, left_shift: Floats, right_shift: Floats) -> Statistics:
        """The sums of z + shift, over observed cells."""
        counts = self.pair_counts
        left_seen, right_seen = _seen(self.left), _seen(self.right)
        left_counts, right_counts = (left_seen @ counts).toarray(), (right_seen @ counts.T).toarray()
        shape = self.products.shape
        both_seen = np.broadcast_to(left_counts @ right_seen.T, shape)
        left_sums = np.broadcast_to(self.left_by_level[0] @ right_seen.T, shape)
        right_sums = np.broadcast_to(left_seen @ self.right_by_level[0].T, shape)
        products = np.empty(shape)
        with np.errstate(over="ignore", invalid="ignore"):
            if left_seen.shape[0] == right_seen.shape[0] == 1 and products.size:  # an update of rank 2
                moved_sums = left_sums[:, 0] + left_shift * both_seen[0, 0]
                np.matmul(np.column_stack([moved_sums, left_shift]), [right_shift, right_sums[0]], products)
                products += self.products
            else:
                for rows in stripes(*shape):
                    shift = left_shift[rows, None]
                    moved = (left_sums[rows] + shift * both_seen[rows]) * right_shift
                    products[rows] = self.products[rows] + moved + shift * right_sums[rows]
        return replace(
            self,
            products=products,
            left_by_level=shifted_powers(left_counts, self.left_by_level, left_shift[:, None]),
            right_by_level=shifted_powers(right_counts, self.right_by_level, right_shift[:, None]),
        )


def _seen(margins: Margins) -> Sparse:
    """`Margins.observed` for the numeric columns; where none has a gap, one row stands for them all."""
    return margins.observed(margins.numeric if margins.has_missing(margins.numeric) else margins.numeric[:1])


def _picker(sources: Ints, n_old: int) -> Sparse:
    found = np.flatnonzero(sources >= 0)
    return sparse.csr_array((np.ones(len(found), np.int64), (found, sources[found])), (len(sources), n_old))


def _place(block: Margins, whole: Margins) -> tuple[slice, Ints]:
    """Where a run of consecutive columns lies in the whole: its numeric span and its indicators."""
    start = whole.numeric.index(block.numeric[0]) if block.numeric else 0
    return slice(start, start + len(block.numeric)), np.array([whole.position[k] for k in block.indicators])
