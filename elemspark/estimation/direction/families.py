"""The cost of each variable's regression on its parents, for many sets of parents at once: equation 46."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from elemspark.covariance.problems import Covariances, Problem
from elemspark.estimation.direction.skeleton import Skeleton
from elemspark.util.arrays import Floats, Ints, flipped, ranges, spans, starts

_MOST_PARENTS, _MOST_FEATURES = 64, 200  # among a variable's strongest neighbours, which bounds a hub's cost
_RIDGE = 1e-7  # keeps levels that determine each other finite, alike in every family
_LEAST_EIGENVALUE = 1e-4  # of correlations that gaps have made indefinite
_CELLS = 2**21  # in the matrices that are inverted together


@dataclass(frozen=True)
class Families:
    """Each node's correlations with the neighbours that may be its parents, and what each parent costs.

    cells     the nodes' matrices, flattened and end to end. A node's own features come first in its matrix
    offsets   (nodes,)  where each matrix begins. Nodes that share one are copies
    sizes     (nodes,)  the features in it
    widths    (nodes,)  the node's own features
    places    (arcs,)   where the tail's features begin in the head's matrix, or -1 if it has no room for them
    penalty   (arcs,)   what the tail must explain of the head to be its parent
    """

    graph: Skeleton
    cells: Floats
    offsets: Ints
    sizes: Ints
    widths: Ints
    places: Ints
    penalty: Floats

    @classmethod
    def from_source(cls, source: Covariances, variables: Ints, graph: Skeleton) -> Families:
        """The graph's nodes stand for these `variables`. No parent has a penalty yet."""
        widths, first_arcs = source.shapes.widths[variables], graph.starts[graph.head]
        before = starts(widths[graph.tail])
        taken, ranks = before[1:] - before[first_arcs], np.arange(len(graph.head)) - first_arcs
        has_room = (ranks == 0) | (
            (ranks < _MOST_PARENTS) & (taken <= min(_MOST_FEATURES, source.shapes.n_rows / 2))
        )
        places = np.where(has_room, widths[graph.head] + taken - widths[graph.tail], -1)
        bounds = starts(np.bincount(graph.head[has_room], minlength=graph.n_nodes))
        members = np.insert(variables[graph.tail[has_room]], bounds[:-1], variables)
        lists = [members[begin:end] for begin, end in pairwise((bounds + np.arange(len(bounds))).tolist())]
        by_variable = dict(source.solve(_matrices, lists))
        matrices = [by_variable[variable] for variable in variables.tolist()]
        sizes = np.array([len(matrix) for matrix in matrices])
        cells = np.concatenate([matrix.ravel() for matrix in matrices], dtype=np.float64)
        offsets, owners = starts(sizes**2)[:-1], np.repeat(np.arange(len(sizes)), sizes)
        cells[offsets[owners] + ranges(0 * sizes, sizes) * (sizes[owners] + 1)] += _RIDGE
        return cls(graph, cells, offsets, sizes, widths, places, np.zeros(len(places)))

    def repeated(self, count: int, changes: Floats | None = None) -> Families:
        """Copies side by side, which share the matrices, unless each has `changes` (count, cells) to them."""
        step = 0 if changes is None else len(self.cells)
        return replace(
            self,
            graph=self.graph.repeated(count),
            cells=self.cells if changes is None else (self.cells + changes).ravel(),
            offsets=np.add.outer(step * np.arange(count), self.offsets).ravel(),
            **{
                name: np.tile(getattr(self, name), count) for name in ("sizes", "widths", "places", "penalty")
            },
        )

    @property
    def work(self) -> float:
        """About in proportion to the time of one search."""
        return float((self.graph.degrees**2 * np.maximum(self.sizes, self.sizes**2 / 30)).sum())

    def matrix(self, node: int) -> Floats:
        size, offset = self.sizes[node], self.offsets[node]
        return self.cells[offset : offset + size * size].reshape(size, size)

    def gains(self) -> Floats:
        """(arcs,) What each explains of its head beside all the others; NaN where it has no room."""
        arcs, gains = np.flatnonzero(self.places >= 0), np.full(len(self.places), np.nan)
        gains[arcs] = self.regressed(np.arange(self.graph.n_nodes), arcs, self.graph.head[arcs])[1]
        return gains

    def regressed(self, nodes: Ints, arcs: Ints, owners: Ints) -> tuple[Floats, Floats]:
        """Each family's log det of the residual covariance, and how much that would rise without each arc.

        Family i is that of `nodes[i]`, with the `arcs` whose rising `owners` are i.
        """
        own, theirs = self.widths[nodes], self.widths[self.graph.tail[arcs]]
        sizes = own + np.bincount(owners, theirs, len(nodes)).astype(np.int64)
        begins, before = starts(sizes), starts(theirs)[:-1]
        within = own[owners] + before - starts(sizes - own)[owners]
        features = np.arange(begins[-1]) - np.repeat(begins[:-1], sizes)
        features[ranges(begins[owners] + within, theirs)] = ranges(self.places[arcs], theirs)

        residuals, gains, row = np.empty(len(nodes)), np.empty(len(arcs)), np.empty(len(nodes), np.int64)
        bounds = np.searchsorted(owners, np.arange(len(nodes) + 1))

        def regress(some: Ints) -> None:
            """Families of one shape."""
            size, a = int(sizes[some[0]]), int(own[some[0]])
            picked, heads = features[begins[some, None] + np.arange(size)], nodes[some, None]
            lines = self.offsets[heads] + picked * self.sizes[heads]
            precision = np.linalg.inv(self.cells.take(lines[:, :, None] + picked[:, None, :]))
            residuals[some], row[some] = -_log_det(precision[:, :a, :a]), np.arange(len(some))
            members = ranges(bounds[some], bounds[some + 1] - bounds[some])
            for group in _groups(theirs[members]):
                which = members[group]
                block = within[which, None] + np.arange(theirs[which[0]])
                without = _without(precision, row[owners[which]], a, block)
                gains[which] = -_log_det(without) - residuals[owners[which]]

        for alike in _groups(sizes * (own.max() + 1) + own):
            for span in spans(len(alike), _CELLS // int(sizes[alike[0]]) ** 2):
                regress(alike[span])
        return residuals, gains


def _matrices(problems: Sequence[Problem]) -> Iterator[tuple[int, Floats]]:
    for problem in problems:
        yield int(problem.members[0]), definite(problem)


def definite(problem: Problem) -> Floats:
    """Its correlations, mended where each pair's own rows have left them at odds."""
    if problem.local.overlap is None:
        return problem.local.matrix
    values, vectors = np.linalg.eigh(problem.local.matrix)
    return np.asarray((vectors * np.where(values < 0, _LEAST_EIGENVALUE - values, values)) @ vectors.T)


def _without(precision: Floats, rows: Ints, a: int, block: Ints) -> Floats:
    """(k, a, a) The first a features' precision in these `rows` of a stack, once each `block` is left out."""
    rows = rows[:, None, None]
    across = precision[rows, block[:, :, None], np.arange(a)]
    among = precision[rows, block[:, :, None], block[:, None, :]]
    lost = (
        flipped(across) * across / among
        if block.shape[1] == 1
        else flipped(across) @ np.linalg.solve(among, across)
    )
    return np.asarray(precision[rows[:, 0, 0], :a, :a] - lost)


def _log_det(matrices: Floats) -> Floats:
    if matrices.shape[-1] == 1:
        return np.asarray(np.log(np.maximum(np.abs(matrices[:, 0, 0]), 1e-300)))
    return np.asarray(np.linalg.slogdet(matrices)[1])


def _groups(keys: Ints) -> list[Ints]:
    """The positions of each key."""
    if not len(keys) or keys.min() == keys.max():
        return [np.arange(len(keys))] if len(keys) else []
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
