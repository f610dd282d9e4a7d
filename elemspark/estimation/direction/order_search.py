"""The order of the variables whose regressions on their earlier neighbours cost least.

The move is that of BOSS (Andrews et al., 2023): one variable goes to another place among its neighbours.
Variables that are not neighbours move at once, so a round is a few array operations for the whole graph.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from elemspark.estimation.direction.families import Families
from elemspark.estimation.direction.selection import Selection
from elemspark.estimation.direction.skeleton import Skeleton, cycles_of
from elemspark.util.arrays import Bools, Floats, Ints, ranges, starts
from elemspark.util.machine import one_blas_thread

GLANCE, THOROUGH = 3e4, 2e6  # efforts, in the unit of `Families.work`: about 0.05 s and 2 s

_TIE = 1e-7  # costs that differ by less are equal
# A search ends once so many rounds together have bettered at most this share of the variables.
_QUIET_ROUNDS, _FEW = 10, 0.02
# A variable's chance to move falls by this factor with each move in vain, until a neighbour gains. So many
# variables are taken regardless, which in a small graph is all.
_CALMING, _RESTLESS = 0.3, 500
_MOST_STARTS, _MOST_ROUNDS = 16, 150
_ROUNDS_AT_THOROUGH, _LEAST_ROUNDS = 50, 16  # where one search alone takes that effort, and far more


@dataclass(frozen=True, eq=False)
class Dag:
    """`parents` (arcs,) marks the arcs that it keeps, and `costs` (nodes,) are those of their families."""

    parents: Bools
    costs: Floats
    n_starts: int = 1

    def parents_of(self, node: int, graph: Skeleton) -> Ints:
        arcs = slice(*graph.starts[node : node + 2])
        return graph.tail[arcs][self.parents[arcs]]

    def parent_lists(self, graph: Skeleton) -> list[list[int]]:
        """`parents_of` every node."""
        tails = graph.tail[self.parents].tolist()
        bounds = starts(np.bincount(graph.head[self.parents], minlength=graph.n_nodes)).tolist()
        return [tails[begin:end] for begin, end in pairwise(bounds)]

    def depths(self, graph: Skeleton) -> Ints:
        """(nodes,) The length of each one's longest line of ancestors. Sorting by it gives an order."""
        depths, heads = np.zeros(graph.n_nodes, np.int64), graph.head[self.parents]
        tails = graph.tail[self.parents]
        n_waiting, children = (
            np.bincount(heads, minlength=graph.n_nodes),
            heads[np.argsort(tails, kind="stable")],
        )
        counts = np.bincount(tails, minlength=graph.n_nodes)
        begins, ready, depth = starts(counts), np.flatnonzero(n_waiting == 0), 0
        while len(ready):
            depths[ready], reached = depth, children[ranges(begins[ready], counts[ready])]
            np.subtract.at(n_waiting, reached, 1)
            ready, depth = np.unique(reached[n_waiting[reached] == 0]), depth + 1
        return depths

    def repeated(self, count: int) -> Dag:
        return Dag(np.tile(self.parents, count), np.tile(self.costs, count))

    def split(self, count: int) -> list[Dag]:
        """Of a graph that was repeated so many times."""
        return list(map(Dag, np.split(self.parents, count), np.split(self.costs, count)))


def best_dag(families: Families, effort: float, so_far: Dag | None = None) -> Dag:
    """Search from as many random orders as the `effort` pays for, and join the best parts of them."""
    n_starts = min(int(effort / families.work), _MOST_STARTS - (so_far.n_starts if so_far else 0))
    if so_far and n_starts < 2:
        return so_far
    n_starts = max(n_starts, 1)
    best, *others = local_optimum(families.repeated(n_starts), seed=int(so_far is not None)).split(n_starts)
    for other in [*others, *filter(None, [so_far])]:
        best = _crossed(families.graph, best, other)
    return replace(best, n_starts=n_starts)


def bettered(families: Families, dag: Dag, seed: int) -> Dag:
    """The best parts of two searches: one from the order of a `dag`, and one from a random order."""
    return _crossed(families.graph, local_optimum(families, seed, dag), local_optimum(families, seed))


def local_optimum(
    families: Families, seed: int, start: Dag | None = None, most_rounds: int = _MOST_ROUNDS
) -> Dag:
    """Move until nothing gains any more. Moves among equal places go on meanwhile, and may open the way."""
    search, gains = _Search(families, seed, start), list[int]()
    most_rounds = min(most_rounds, max(_LEAST_ROUNDS, int(_ROUNDS_AT_THOROUGH * THOROUGH / families.work)))
    with one_blas_thread():
        while len(gains) < most_rounds:
            gains.append(search.move())
            if len(gains) >= _QUIET_ROUNDS and sum(gains[-_QUIET_ROUNDS:]) <= _FEW * families.graph.n_nodes:
                break
    return Dag(*search.selection.parents(search.is_earlier))


def _crossed(graph: Skeleton, one: Dag, other: Dag) -> Dag:
    """Where the two differ, each connected region takes the cheaper's parents, unless that makes a cycle."""
    regions = csgraph.connected_components(graph.matrix(one.parents != other.parents), connection="weak")[1]
    savings = np.bincount(regions, one.costs - other.costs)
    if savings.sum() > 0:
        one, other, savings = other, one, -savings
    is_taken = savings > _TIE
    while True:
        parents = np.where(is_taken[regions[graph.head]], other.parents, one.parents)
        in_cycle = cycles_of(graph.matrix(parents)) >= 0
        if not in_cycle.any():
            return Dag(parents, np.where(is_taken[regions], other.costs, one.costs))
        is_taken[regions[in_cycle]] = False


class _Search:
    def __init__(self, families: Families, seed: int, start: Dag | None) -> None:
        self.selection, self.graph, self.rng = (
            Selection(families),
            families.graph,
            np.random.default_rng(seed),
        )
        # Causes tend to have more neighbours than their effects, so such a start is nearer.
        ranks = start.depths(self.graph) if start else -np.log(self.graph.degrees + 1)
        self._place(ranks + self.rng.random(self.graph.n_nodes))
        self.unrest = np.ones(self.graph.n_nodes)

    def move(self) -> int:
        """Move some variables to their best places. Returns how many of them gained."""
        graph, movers, position = self.graph, self._movers(), self.position
        arcs, owners = graph.arcs_into(movers)
        arcs = arcs[np.argsort(owners * graph.n_nodes + position[graph.tail[arcs]])]

        # A mover has one slot more than it has neighbours. In slot j, its first j neighbours precede it.
        bounds = starts(graph.degrees[movers] + 1)
        slot_owner, after = (
            np.repeat(np.arange(len(movers)), np.diff(bounds)),
            np.arange(len(arcs)) + owners + 1,
        )
        lower, upper = np.full(bounds[-1], -1.0), np.full(bounds[-1], float(graph.n_nodes))
        lower[after] = upper[after - 1] = position[graph.tail[arcs]]

        def summed(of_arcs: Any) -> Any:
            """(slots,) Over the neighbours that precede each slot."""
            totals = np.zeros(bounds[-1], of_arcs.dtype)
            totals[after] = of_arcs
            totals = np.cumsum(totals)
            return totals - totals[bounds[:-1]][slot_owner]

        keys = self.selection.node_codes[movers][slot_owner] + summed(self.selection.codes[arcs])
        own, of_passing = self._costs(movers[slot_owner], keys, upper, graph.reverse[arcs])
        costs = own + summed(of_passing)
        chosen = np.lexsort((costs - _TIE * self.rng.gumbel(size=len(costs)), slot_owner))[bounds[:-1]]
        current = bounds[:-1] + np.bincount(owners[self.is_earlier[arcs]], minlength=len(movers))
        position[movers] = self.rng.uniform(lower[chosen] + 0.01, upper[chosen] - 0.01)
        self._place(position)
        gainers = movers[costs[current] - costs[chosen] > 100 * _TIE]
        self.unrest[movers] *= _CALMING
        self.unrest[gainers] = self.unrest[graph.tail[graph.arcs_into(gainers)[0]]] = 1
        return len(gainers)

    def _place(self, position: Floats) -> None:
        self.position = np.empty(len(position))
        self.position[np.argsort(position)] = np.arange(len(position))
        self.is_earlier = self.position[self.graph.tail] < self.position[self.graph.head]

    def _movers(self) -> Ints:
        """No two are neighbours. A variable with many neighbours is favoured, or it would seldom move."""
        graph = self.graph
        lots = self.rng.random(graph.n_nodes) ** (1 / np.sqrt(graph.degrees + 1))
        is_mover = np.zeros(graph.n_nodes, bool)
        is_free = self.rng.random(graph.n_nodes) < self.unrest + _RESTLESS / graph.n_nodes
        for _ in range(2):
            wins = is_free.copy()
            wins[graph.head[is_free[graph.tail] & (lots[graph.tail] > lots[graph.head])]] = False
            is_mover |= wins
            is_free[graph.head[wins[graph.tail]]] = is_free[wins] = False
        return np.flatnonzero(is_mover)

    def _costs(self, nodes: Ints, keys: Ints, limits: Floats, passed: Ints) -> tuple[Floats, Floats]:
        """Of each node with the neighbours below its limit; and what each head loses with an arc `passed`."""
        graph, selection, n_own = self.graph, self.selection, len(nodes)
        heads, was_earlier = graph.head[passed], self.is_earlier[passed]
        totals = np.append(np.uint64(0), np.cumsum(selection.codes * self.is_earlier))
        now = selection.node_codes[heads] + totals[graph.starts[heads + 1]] - totals[graph.starts[heads]]
        toggled = np.where(was_earlier, now - selection.codes[passed], now + selection.codes[passed])
        keys = np.concatenate([keys, now, toggled])
        costs = selection.remembered(keys)
        if len(missing := np.flatnonzero(np.isnan(costs))):
            _, first, back = np.unique(keys[missing], return_index=True, return_inverse=True)
            new = missing[first]
            nodes = np.concatenate([nodes, heads, heads])[new]
            limits = np.concatenate([limits, *[self.position[heads]] * 2])[new]
            toggles = np.append(np.full(n_own + len(heads), -1), passed)[new]
            arcs, owners = graph.arcs_into(nodes)
            allowed = (self.position[graph.tail[arcs]] < limits[owners]) ^ (arcs == toggles[owners])
            costs[missing] = selection.costs(nodes, arcs[allowed], owners[allowed], keys[new])[back]
        before, after = costs[n_own:].reshape(2, -1)
        return costs[:n_own], np.where(was_earlier, after - before, before - after)
