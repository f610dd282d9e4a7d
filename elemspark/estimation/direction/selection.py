"""Each family's best parents among some candidates, by backward elimination, with the costs remembered."""

from __future__ import annotations

import numpy as np

from elemspark.estimation.direction.families import Families
from elemspark.util.arrays import Bools, Floats, Ints, ranges, starts

_CACHED_AN_ARC, _MOST_CACHED = 32, 2**24


class Selection:
    """A set of candidates has a key, which is its node's code plus those of its arcs, modulo 2⁶⁴.

    A batch is given as `nodes`, `arcs` and their rising `owners`: family i has the arcs whose owner is i.
    """

    def __init__(self, families: Families) -> None:
        self.families, self.node_codes = families, _scrambled(families.offsets)
        self.codes = _scrambled(families.offsets[families.graph.head] + families.places)
        self.codes[families.places < 0] = 0
        size = min(_CACHED_AN_ARC * len(self.codes) + 2**14, _MOST_CACHED)
        self._keys, self._costs = np.zeros(size, np.uint64), np.zeros(size)

    def remembered(self, keys: Ints) -> Floats:
        """The costs of these sets, or NaN."""
        slots = keys % np.uint64(len(self._keys))
        return np.where(self._keys[slots] == keys, self._costs[slots], np.nan)

    def costs(self, nodes: Ints, arcs: Ints, owners: Ints, keys: Ints) -> Floats:
        """Work them out. A set costs what it does without its failing arcs, which is often known."""
        costs, arcs, owners, leaving = self._step(nodes, arcs, owners)
        if leaving.any():
            shrunk = keys.copy()
            np.subtract.at(shrunk, owners[leaving], self.codes[arcs[leaving]])
            failing = np.unique(owners[leaving])
            costs[failing] = self.remembered(shrunk[failing])
            if (is_new := np.isnan(costs)).any():
                stays = is_new[owners] & ~leaving
                rest = arcs[stays], (np.cumsum(is_new) - 1)[owners[stays]]
                costs[is_new] = self.costs(nodes[is_new], *rest, shrunk[is_new])
        slots = keys % np.uint64(len(self._keys))
        self._keys[slots], self._costs[slots] = keys, costs
        return costs

    def parents(self, candidates: Bools) -> tuple[Bools, Floats]:
        """Which of these arcs stay, and what each node's family then costs."""
        graph = self.families.graph
        arcs: Ints = np.flatnonzero(candidates)
        parents, costs = np.zeros(len(candidates), bool), np.zeros(graph.n_nodes)
        nodes = np.arange(graph.n_nodes)
        while len(nodes):
            costs[nodes], arcs, owners, leaving = self._step(
                nodes, arcs, np.searchsorted(nodes, graph.head[arcs])
            )
            goes_on = np.bincount(owners[leaving], minlength=len(nodes)) > 0
            parents[arcs[~goes_on[owners]]] = True
            nodes, arcs = nodes[goes_on], arcs[goes_on[owners] & ~leaving]
        return parents, costs

    def _step(self, nodes: Ints, arcs: Ints, owners: Ints) -> tuple[Floats, Ints, Ints, Bools]:
        """The costs with all the arcs that have room; those arcs and their owners; and which of them leave.

        The worst third of the failing ones leave together, so that a large family takes few steps.
        """
        has_room = self.families.places[arcs] >= 0
        arcs, owners = arcs[has_room], owners[has_room]
        residuals, gains = self.families.regressed(nodes, arcs, owners)
        penalty, leaving = self.families.penalty[arcs], np.zeros(len(arcs), bool)
        failing = np.flatnonzero(gains < penalty)
        failing = failing[np.lexsort(((gains - penalty)[failing], owners[failing]))]
        counts = np.bincount(owners[failing], minlength=len(nodes))
        leaving[failing[ranges(starts(counts)[:-1], (counts + 2) // 3)]] = True
        return residuals + np.bincount(owners, penalty, len(nodes)), arcs, owners, leaving


def _scrambled(numbers: Ints) -> Ints:
    """Codes of 64 bits that look random, by SplitMix64's finaliser."""
    codes = (numbers + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        codes = (codes ^ (codes >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(codes ^ (codes >> np.uint64(31)))
