"""What the rows say of two variables that are not linked, and of their common neighbour.

A weak link that was missed makes a collider out of nothing. So an arrow rests only on a triple in which one
test shows independence, and the other one clear dependence.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.estimation.direction.links import Links
from elemspark.estimation.direction.misfit import z_scores
from elemspark.estimation.direction.orientation import Triple
from elemspark.util.arrays import Bools, Floats

# A pair is independent below the first of these standard errors, or below the second if its other test is so
# many times as large.
_INDEPENDENT, _NEARLY, _DWARFED = 2, 3.5, 4
_FOR_A_COLLIDER, _FOR_A_PASSAGE = 9, 64  # the χ² by which the other test must be larger
_DOUBTFUL = 2.5  # standard errors
_MOST_PAIRED = 24  # of a node's strongest neighbours, with which each of its others is tested
# Where the model holds, 5% of the independences fail. Curves or noisy gauges make that about 25%.
_MOST_FAILING, _LEAST_FAILING = 0.1, 5


@dataclass(frozen=True)
class Triples:
    """Each triple has its middle node second, and is there in both orders.

    colliders   those whose ends are independent, unless the middle is given
    passages    those whose ends are independent only if the middle is given
    doubtful    those whose ends may depend on each other though the middle is given
    is_rough    whether many triples of numbers contradict the DAG
    """

    colliders: set[Triple]
    passages: set[Triple]
    doubtful: set[Triple]
    is_rough: bool

    @classmethod
    def from_links(cls, links: Links) -> Triples:
        """Each pair is tested given the later one's parents, with the middle and without it.

        A pair that is joined by an unseen link fails both tests.
        """
        graph, depths = links.graph, links.dag.depths(links.graph).tolist()
        seen = links.rows[graph.link] >= 0
        near = [graph.tail[arcs][seen[arcs]].tolist() for arcs in map(slice, graph.starts, graph.starts[1:])]
        linked, parents = list(map(set, near)), links.dag.parent_lists(graph)
        triples = [
            (one, middle, other) if depths[one] >= depths[other] else (other, middle, one)
            for middle, around in enumerate(near)
            for i, one in enumerate(around[:_MOST_PAIRED])
            for other in around[i + 1 :]
            if other not in linked[one]
        ]
        lists = [
            links.variables[
                [later, earlier, *given, *(one for one in parents[later] if one not in (middle, earlier))]
            ]
            for later, middle, earlier in triples
            for given in ([], [middle])
        ]
        scores = z_scores(links, lists).reshape(-1, 2)
        scores[np.array([earlier in graph.neighbours(later) for later, _, earlier in triples], bool)] = (
            2 * _INDEPENDENT
        )
        without, given = scores.T
        are_doubtful = given > _DOUBTFUL
        colliders, passages, doubtful = (
            {way for i in np.flatnonzero(which).tolist() for way in (triples[i], triples[i][::-1])}
            for which in (
                _tells(without, given, _FOR_A_COLLIDER),
                _tells(given, without, _FOR_A_PASSAGE) & ~are_doubtful,
                are_doubtful,
            )
        )
        of_numbers = ~links.source.shapes.discrete[
            links.variables[np.array(triples, int).reshape(-1, 3)]
        ].any(axis=1)
        n_failing = np.count_nonzero(np.minimum(without, given)[of_numbers] > _INDEPENDENT)
        return cls(
            colliders,
            passages,
            doubtful,
            bool(n_failing > max(_MOST_FAILING * of_numbers.sum(), _LEAST_FAILING)),
        )


def _tells(small: Floats, large: Floats, margin: float) -> Bools:
    """Whether one test shows independence, and the other one clear dependence."""
    return np.asarray(
        (small < np.clip(large / _DWARFED, _INDEPENDENT, _NEARLY)) & (large**2 - small**2 > margin)
    )
