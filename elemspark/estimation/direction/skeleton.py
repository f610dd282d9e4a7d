"""An undirected graph as arrays, in which each link is two arcs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from elemspark.util.arrays import Bools, Floats, Ints, Sparse, ranges, starts


@dataclass(frozen=True)
class Skeleton:
    """The arcs are sorted by their `head`, and then by falling strength. An arc runs from `tail` to `head`.

    link      (arcs,)  the position of its link among those that the graph was made from
    reverse   (arcs,)  the other arc of that link
    """

    n_nodes: int
    head: Ints
    tail: Ints
    link: Ints
    reverse: Ints

    @classmethod
    def from_links(cls, n_nodes: int, first: Ints, second: Ints, strength: Floats) -> Skeleton:
        head, tail = np.concatenate([[first, second], [second, first]], axis=1).astype(np.int64)
        order = np.lexsort((tail, -np.tile(strength, 2), head))
        reverse = np.argsort(order)[(order + len(first)) % max(len(order), 1)]
        return cls(n_nodes, head[order], tail[order], order % max(len(first), 1), reverse)

    @cached_property
    def degrees(self) -> Ints:
        return np.bincount(self.head, minlength=self.n_nodes)

    @cached_property
    def starts(self) -> Ints:
        return starts(self.degrees)

    @cached_property
    def adjacency(self) -> Sparse:
        return self.matrix(np.ones(len(self.head), bool))

    @cached_property
    def in_triangle(self) -> Bools:
        """(arcs,) Whether the two ends have a common neighbour."""
        shared = self.adjacency[self.head].multiply(self.adjacency[self.tail])
        return np.asarray(np.diff(sparse.csr_array(shared).indptr) > 0)

    @cached_property
    def components(self) -> Ints:
        """(nodes,) The number of each one's connected component."""
        return np.asarray(csgraph.connected_components(self.adjacency, directed=False)[1])

    def pairs(self, arcs: Bools | slice) -> list[tuple[int, int]]:
        """The tail and the head of each."""
        return list(zip(self.tail[arcs].tolist(), self.head[arcs].tolist(), strict=True))

    def matrix(self, arcs: Bools) -> Sparse:
        """(heads, tails) 1 for each of these arcs."""
        where = self.head[arcs], self.tail[arcs]
        return sparse.csr_array((np.ones(len(where[0])), where), shape=(self.n_nodes,) * 2)

    def neighbours(self, node: int) -> Ints:
        """Strongest first."""
        return self.tail[self.starts[node] : self.starts[node + 1]]

    def arcs_into(self, nodes: Ints) -> tuple[Ints, Ints]:
        """The arcs into each of these nodes in turn, and beside each arc its node's position among them."""
        degrees = self.degrees[nodes]
        return ranges(self.starts[nodes], degrees), np.repeat(np.arange(len(nodes)), degrees)

    def by_link(self, of_arcs: Floats | Ints | Bools) -> Any:
        """(2, links) The values of each link's two arcs."""
        return np.asarray(of_arcs[np.argsort(self.link, kind="stable")].reshape(-1, 2).T)

    def repeated(self, count: int) -> Skeleton:
        """So many copies side by side."""

        def shifted(values: Ints, step: int) -> Ints:
            return np.add.outer(step * np.arange(count), values).ravel()

        return Skeleton(
            count * self.n_nodes,
            shifted(self.head, self.n_nodes),
            shifted(self.tail, self.n_nodes),
            shifted(self.link, len(self.link) // 2),
            shifted(self.reverse, len(self.link)),
        )


def cycles_of(directed: Sparse) -> Ints:
    """(nodes,) One number for all the nodes that can reach each other, and -1 for a node on no cycle."""
    labels = csgraph.connected_components(directed, connection="strong")[1]
    return np.where(np.bincount(labels)[labels] > 1, labels, -1)
