"""Which variables and links a picture holds: few enough to read, and as connected as the network is."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse import csgraph

from elemspark.model.model import Model
from elemspark.report.communities import communities
from elemspark.report.links import links_of, numbers
from elemspark.util.arrays import Floats, Ints, Sparse, with_int32_indices

_WHOLE, _CORE = 500, 200  # so many variables are all drawn; of more, a core of so many
_CORE_PARTS = 12  # a core has at most so many components, as a field of pairs shows nothing
_LINKS_EACH, _LEAST_LINKS = 3, 200
N_LISTED = 6  # rows with which each list beside the opening picture starts. The picture has all those
_HUB_LINKS = 6  # a hub comes into a core with so many of its strongest links
_LONGEST_PATH = 8  # links by which a listed variable is joined to the core; further off, it stands apart


@dataclass(frozen=True)
class Picture:
    """Rows of `nodes` and of the links, and how many there were to choose from."""

    nodes: list[int]
    links: list[int]
    n_nodes: int
    n_links: int


@dataclass(frozen=True)
class Graph:
    """`rows` are the `links` that can be drawn, and the other arrays have an entry for each of those.

    Nearly every column of a series follows its own past, so only a diff draws that.
    `listed` has the positions in those arrays of the links that the overview's lists start with.
    """

    n_nodes: int
    links: pa.Table
    rows: Ints
    first: Ints
    second: Ints
    size: Floats
    listed: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def from_fit(cls, network: Model) -> Graph:
        links = links_of(network)
        first, second = np.array(links["first"]), np.array(links["second"])
        rows = np.flatnonzero((first != second) | (network.run["kind"] == "diff"))
        size = np.abs(numbers(links, "weight")) + 1e-9  # a sparse matrix has no link of the size 0
        if network.run["kind"] == "diff":
            lists = [np.array(pc.equal(links["kind"], kind)) for kind in pc.unique(links["kind"])]
        else:
            is_lead = np.array(links["lag"]) > 0
            lists = [~is_lead, is_lead, np.array(links["points"].is_valid())]
        listed = np.array([i for is_in in lists for i in np.flatnonzero(is_in[rows])[:N_LISTED]], np.int64)
        return cls(len(network.tables["nodes"]), links, rows, first[rows], second[rows], size[rows], listed)

    @cached_property
    def sizes(self) -> Sparse:
        """(p, p) The sum of each pair's absolute weights."""
        apart = self.first != self.second
        ends = (self.first[apart], self.second[apart])
        half = sparse.csr_array((self.size[apart], ends), shape=(self.n_nodes,) * 2)
        return half + half.T

    @cached_property
    def community(self) -> Ints:
        """By the squares of the weights, as the information that two columns share is about w²/2."""
        return communities(self.sizes.power(2))

    def overview(self) -> Picture:
        return self.picture(np.union1d(self.first, self.second))

    def picture(self, members: Ints) -> Picture:
        """Choose among these variables. The hubs and the listed links are always drawn.

        Where the links are many, it also has the first of them, and those that hold the picture together.
        """
        among = self._among(members)
        shown = np.union1d(np.intersect1d(self.listed, among), self._of_hubs(among))
        nodes = members
        if len(members) > _WHOLE:
            sizes = self.sizes[members][:, members]
            wanted = np.searchsorted(members, np.union1d(self.first[shown], self.second[shown]))
            nodes = members[_with_paths(sizes, _core(sizes), wanted)]
        inner = self._among(nodes)
        most = max(_LINKS_EACH * len(nodes), _LEAST_LINKS)
        kept = np.unique([*inner[:most], *shown, *self._spanning(inner)]) if len(inner) > most else inner
        return Picture(nodes.tolist(), self.rows[kept].tolist(), len(members), len(among))

    @cached_property
    def _rank(self) -> Ints:
        """(p,) Each variable's place by its number of links, and among equals by the sum of their sizes."""
        apart = self.first != self.second
        ends, sizes = np.append(self.first, self.second[apart]), np.append(self.size, self.size[apart])
        counts, sums = (np.bincount(ends, weights, self.n_nodes) for weights in (None, sizes))
        return np.argsort(np.lexsort((-sums, -counts)))

    def _of_hubs(self, links: Ints) -> Ints:
        """Pick the first few of these links at each of the best connected variables."""
        first, second = self.first[links], self.second[links]
        ends = np.union1d(first, second)
        hubs = ends[np.argsort(self._rank[ends])[:N_LISTED]]
        picked = [i for hub in hubs for i in links[(first == hub) | (second == hub)][:_HUB_LINKS]]
        return np.array(picked, np.int64)

    def _among(self, nodes: Ints) -> Ints:
        is_in = np.zeros(self.n_nodes, bool)
        is_in[nodes] = True
        return np.flatnonzero(is_in[self.first] & is_in[self.second])

    def _spanning(self, links: Ints) -> Ints:
        """The strongest forest that joins all that these do. They are ranked, so a row is a cost."""
        ends = np.array([self.first[links], self.second[links]], np.int32)
        ends, once = np.unique(ends, axis=1, return_index=True)
        costs = sparse.csr_array((links[once] + 1.0, tuple(ends)), shape=(self.n_nodes,) * 2)
        return np.asarray(csgraph.minimum_spanning_tree(costs).data.astype(int) - 1)


def _core(sizes: Sparse) -> list[int]:
    """From the hub of the largest component, take in turn the neighbour that is most tied to those taken.

    A tie counts for more where the neighbour has many links itself, so that the core leads from hub to hub.
    """
    strength, part = sizes.sum(axis=1), csgraph.connected_components(sizes, directed=False)[1]
    by_size = np.lexsort((-np.bincount(part, strength), -np.bincount(part)))
    core, tie, is_free = list[int](), np.zeros(len(part)), np.ones(len(part), bool)
    for label in by_size[:_CORE_PARTS]:
        members = np.flatnonzero(part == label)
        node = int(members[strength[members].argmax()])
        for _ in range(min(len(members), _CORE - len(core))):
            core.append(node)
            entries = slice(*sizes.indptr[node : node + 2])
            tie[sizes.indices[entries]] += sizes.data[entries]
            is_free[node] = False
            node = int((np.sqrt(tie) * strength * is_free).argmax())
    return core


def _with_paths(sizes: Sparse, core: list[int], wanted: Ints) -> list[int]:
    """Add the `wanted` variables to the core, each with its shortest path to it if that is short."""
    graph = with_int32_indices(sizes)
    _, nearer, _ = csgraph.dijkstra(
        graph, indices=core, unweighted=True, limit=_LONGEST_PATH, min_only=True, return_predecessors=True
    )
    nodes = dict.fromkeys(core)
    for node in wanted.tolist():
        while node >= 0 and node not in nodes:
            nodes[node], node = None, int(nearer[node])
    return list(nodes)
