"""What some pairs' residuals u and v add up to in each part of the rows, and how much that varies."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elemspark.util.arrays import Floats

_TINY = 1e-150
_ONE_SIDED = 2  # where one direction's variance is this many times the other's, the table is sorted by an end
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True)
class PartSums:
    """All but the last are 0 in a part that does not count for a pair.

    products   (3, pairs, parts)  the sums of u², v² and uv
    sums       (2, pairs, parts)  of u and of v
    seen       (2, pairs, parts)  the mass that has each end
    mass       (1, pairs, parts)
    worth      (pairs,)           the variance of Σuv that the model gives residuals with the variance 1
    """

    products: Floats
    sums: Floats
    seen: Floats
    mass: Floats
    worth: Floats

    def in_stretches(self, count: int) -> PartSums:
        first = np.arange(count) * self.mass.shape[2] // count
        arrays = self.products, self.sums, self.seen, self.mass
        products, sums, seen, mass = (np.add.reduceat(by_part, first, axis=2) for by_part in arrays)
        return PartSums(products, sums, seen, mass, self.worth)

    @cached_property
    def ratio(self) -> Floats:
        """(pairs,) The spread of the scores u(v − βu) and v(u − β′v), over the model's: equation 18.

        Each part's is scaled up for its leverage, since β was fitted to it too.
        """
        squares, across = np.maximum(self.products[:2], 0), self.products[2]
        totals = np.maximum(squares.sum(axis=2, keepdims=True), _TINY)
        leverage, total = np.minimum(squares / totals, _MOST_LEVERAGE), across.sum(axis=1, keepdims=True)
        spreads = ((across - total * squares / totals) ** 2 / (1 - leverage)).sum(axis=2)
        unexplained = np.maximum(1 - (total**2 / totals[0] / totals[1])[:, 0], 1e-6)
        low, high = np.sort(
            spreads / np.maximum(self.variances.prod(axis=0) * unexplained * self.worth, _TINY), axis=0
        )
        return np.asarray(np.where(high > _ONE_SIDED * low, low, (low + high) / 2))

    @cached_property
    def variances(self) -> Floats:
        """(2, pairs) Of u and of v."""
        return np.asarray(
            np.maximum(self.products[:2], 0).sum(axis=2) / np.maximum(self.seen.sum(axis=2), _TINY)
        )

    @cached_property
    def _spreads(self) -> Floats:
        """(pairs, parts) What each part's own spread of u and v gives its score."""
        return np.asarray(np.maximum(self.products[:2], 0).prod(axis=0) / np.maximum(self.mass[0], _TINY))

    @cached_property
    def n_parts(self) -> Floats:
        """(pairs,) As many equal parts would give as steady a variance, by Satterthwaite's rule."""
        shares = self._spreads / np.maximum(self._spreads.sum(axis=1, keepdims=True), _TINY)
        return np.asarray(shares.sum(axis=1) / np.maximum((shares**2).sum(axis=1), _TINY))

    @property
    def df(self) -> Floats:
        return np.maximum(self.n_parts - 1, 1)

    @cached_property
    def unevenness(self) -> Floats:
        """(pairs,) The factor that comes of both residuals being larger in some parts than in others."""
        totals, mass = np.maximum(self.products[:2], 0).sum(axis=2), self.mass[0].sum(axis=1)
        return np.asarray(self._spreads.sum(axis=1) * mass / np.maximum(totals.prod(axis=0), _TINY))

    def correlations(self) -> tuple[Floats, Floats]:
        """Give each part's own correlation (pairs, parts), which is NaN where it does not count; and the
        share of the variance that lies between the parts' means, in the end that has less (pairs,).
        """
        mass = np.where(self.mass > 0, self.mass, np.nan)
        between = self.sums[[0, 1, 0]] * self.sums[[0, 1, 1]] / mass
        uu, vv, uv = self.products - between
        shares = np.nansum(between[:2], axis=2) / np.maximum(self.products[:2].sum(axis=2), _TINY)
        return uv / np.sqrt(np.maximum(uu * vv, _TINY)), shares.min(axis=0)
