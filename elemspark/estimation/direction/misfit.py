"""How well a graph fits the rows, by the tests of pairs that it takes to be independent: equation 48."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special

from elemspark.covariance.problems import Problem
from elemspark.estimation.direction.links import Links
from elemspark.estimation.direction.order_search import Dag
from elemspark.inference.pair import pair_tests
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Bools, Floats, Ints, Sparse

POOR = 0.5  # the degree of misfit from which the data tell no direction

_MOST_PAIRS = 300
_MOST_GIVEN = 200  # features, of the strongest neighbours
_LEAST_SHARED = 10  # rows
# The spread is a low quantile, since some of the pairs are true links that were too weak to find.
_QUANTILE = 0.4
_HELD_Z = 2.5  # so that no one such link makes the pairs' χ² significant
# Misfit counts from the first figure, and in full from the second. `benchmarks.directions` prints the
# spreads: those of published networks stay under 1.5.
_SPREADS, _SPREADS_AT_WORTH, _ERRORS = (1.3, 1.8), (1.15, 1.35), (2, 3)
# A remainder reaches this share of its ends' strongest weights, and at most so many times the spread of the
# partial correlations. So the faint misfit of a vast table does no harm.
_OF_STRONGEST, _OF_SPREAD = 0.4, 10
_LARGEST_Z = 4
_LEAST_OWN_PAIRS = 10  # with which a connected component is judged by itself
_MOST_LEFT = 0.4  # of the dependence between two parents, that an order may leave
_BY_CHANCE = 5  # and so much χ² more, which one pair in a small graph may have
# Of the links that an order explains, this share and so many more may lie over a standard error from zero.
# Chance gives 32%, and an order that is forced on an undirected graph 90%.
_MOST_FAR, _FAR_BY_CHANCE = 0.55, 3


@dataclass(frozen=True)
class Misfit:
    """`spread` is how many times as far from zero as by chance such pairs are. `degree` runs from 0 to 1."""

    spread: float = 1
    degree: float = 0
    n_rows: int = 1

    @classmethod
    def of_links(cls, links: Links) -> Misfit:
        """Of the undirected graph, in which a variable is independent of the rest given its neighbours."""
        pairs, degrees = _sampled_pairs(links.graph.adjacency, links.graph.adjacency), links.graph.degrees
        pairs = links.variables[np.where(np.diff(degrees[pairs]) < 0, pairs[:, ::-1], pairs)]
        return cls._of(links, [np.append(pair, links.neighbours(pair[0])) for pair in pairs])

    @classmethod
    def of_dag(cls, links: Links, dag: Dag) -> Misfit:
        parents = links.graph.matrix(dag.parents)
        return cls._of(links, _given_parents(links, dag, _sampled_pairs(*[parents + parents.T] * 2)))

    @classmethod
    def _of(cls, links: Links, lists: Sequence[Ints]) -> Misfit:
        scores = z_scores(links, lists)
        scores = scores[~np.isnan(scores)]
        if not len(scores):
            return cls()
        at_worth = np.quantile(scores, _QUANTILE) / special.ndtri((1 + _QUANTILE) / 2)
        spread, held = at_worth / links.worth**0.5, np.minimum(scores, _HELD_Z)
        errors = -special.ndtri(special.chdtrc(len(held), held @ held))
        ramps = zip((spread, at_worth, errors), (_SPREADS, _SPREADS_AT_WORTH, _ERRORS), strict=True)
        degree = min(np.interp(value, ends, (0, 1)) for value, ends in ramps)
        return cls(float(spread), float(degree), links.source.shapes.n_rows)

    def least_gain(self, strongest: Floats, others_strongest: Floats) -> Floats:
        """What a link must explain to be more than a remainder, given the strongest weight at either end."""
        weight = _OF_STRONGEST * np.sqrt(strongest * others_strongest)
        weight = self.degree * np.minimum(weight, _OF_SPREAD * self.spread / self.n_rows**0.5)
        return np.asarray(-np.log1p(-(weight**2)))


def is_ordered(links: Links, dag: Dag, everything: Links) -> Bools:
    """(nodes,) Whether the order explains a node's component better than the undirected `everything`.

    The two differ on the parents of one child. An order makes them independent given the later one's own
    parents, and an undirected graph given all the rest.
    """
    graph, parents = links.graph, links.graph.matrix(dag.parents)
    lists = _given_parents(links, dag, _sampled_pairs(sparse.csr_array(parents.T), parents + parents.T))
    undirected = [
        np.append(pair, np.setdiff1d(everything.neighbours(pair[0]), pair, True))
        for pair in (members[:2] for members in lists)
    ]
    scores = np.nan_to_num(z_scores(links, lists + undirected), nan=1).reshape(2, -1)
    left, whole = np.minimum(scores, _LARGEST_Z) ** 2 - 1
    components = graph.components
    owners = components[links.nodes[[members[0] for members in lists]]]
    counts = np.bincount(owners, minlength=components.max() + 1)
    groups = np.where(counts >= _LEAST_OWN_PAIRS, np.arange(len(counts)), len(counts))
    excess = np.bincount(groups[owners], left - _MOST_LEFT * whole, len(counts) + 1)
    is_link = np.array([members[1] in everything.neighbours(members[0]) for members in lists], bool)
    n_links, n_far = (
        np.bincount(groups[owners], which, len(counts) + 1) for which in (is_link, is_link & (scores[0] > 1))
    )
    return np.asarray(((excess <= _BY_CHANCE) & ~_is_forced(n_far, n_links))[groups[components]])


def n_explained(links: Links, dag: Dag, is_dropped: Bools) -> int:
    """How many of the links that a `dag` drops are near zero in it; or 0 if that order is forced on them."""
    pairs = links.nodes[np.column_stack([links.first, links.second])[is_dropped]]
    n_far = np.count_nonzero(z_scores(links, _given_parents(links, dag, pairs)) > 1)
    return 0 if _is_forced(n_far, len(pairs)) else len(pairs) - int(n_far)


def _is_forced(n_far: Any, n_links: Any) -> Any:
    """With few rows, some order makes any weak link look small. But such links are then not near zero."""
    return n_far > _MOST_FAR * n_links + _FAR_BY_CHANCE


def _sampled_pairs(steps: Sparse, linked: Sparse) -> Ints:
    """(pairs, 2) Some nodes that are not `linked`, and from which `steps` lead to a common node."""
    rng = np.random.default_rng(0)
    some = rng.permutation(np.flatnonzero(np.diff(steps.indptr)))[: 4 * _MOST_PAIRS]
    paths = steps[some] @ steps.T
    rows, second = (paths - paths.multiply(linked[some])).nonzero()
    low, high = np.sort([some[rows], second], axis=0)
    keys = rng.permutation(np.unique((low * steps.shape[0] + high)[low < high]))[:_MOST_PAIRS]
    return np.column_stack(np.divmod(keys, steps.shape[0]))


def _given_parents(links: Links, dag: Dag, pairs: Ints) -> list[Ints]:
    """Each pair with its later node first, and then that one's parents; as variables."""
    graph, depths = links.graph, dag.depths(links.graph)
    pairs = np.where(np.diff(depths[pairs]) > 0, pairs[:, ::-1], pairs)
    return [links.variables[np.append(pair, dag.parents_of(pair[0], graph))] for pair in pairs]


def z_scores(links: Links, lists: Sequence[Ints]) -> Floats:
    """Test each list's first two variables given the others. Returns sizes of normal deviates, or NaN."""
    shapes = links.source.shapes
    lists = [
        members[: 2 + np.count_nonzero(shapes.widths[members[2:]].cumsum() <= _MOST_GIVEN)]
        for members in lists
    ]
    scores = dict(links.source.solve(partial(_tested, shapes, links.worth), lists)) if lists else {}
    return np.array([scores[tuple(members.tolist())] for members in lists])


def _tested(
    shapes: Shapes, worth: float, problems: Sequence[Problem]
) -> Iterator[tuple[tuple[int, ...], float]]:
    alike = defaultdict(list)
    for problem in problems:
        ends = (shapes.cells_of(end)[0].shape for end in problem.members[:2].tolist())
        alike[(len(problem.local.matrix), problem.local.overlap is None, *ends)].append(problem)
    for group in alike.values():
        test = pair_tests(group, shapes)
        tail = np.maximum(special.chdtrc(test.df, test.statistic * worth), 1e-300)
        scores = np.where(test.n_rows >= _LEAST_SHARED, -special.ndtri(tail / 2), np.nan)
        yield from zip((tuple(problem.members.tolist()) for problem in group), scores.tolist(), strict=True)
