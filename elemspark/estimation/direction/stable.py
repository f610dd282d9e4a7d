"""The arrows among a step's own columns that nearly every resample draws."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elemspark.estimation.direction.links import Links
from elemspark.estimation.direction.order_search import Dag
from elemspark.estimation.direction.orientation import COLLIDER, KNOWN, MEEK, Arrow, Pattern
from elemspark.estimation.direction.resampling import N_RESAMPLES, resampled_dags
from elemspark.estimation.direction.triples import Triples
from elemspark.util.arrays import Bools, Floats

LEAST_SUPPORT = 0.8
_LEAST_Z = 4  # of a link's weight, for it to bear an arrow
_OF_STRONGEST = 0.3  # of its ends' strongest weights, that it needs too where the model is rough


@dataclass(frozen=True)
class Stable:
    """Arrows between nodes, each with its basis and its support. `unaided` are those of the data alone."""

    arrows: dict[Arrow, tuple[str, float]]
    unaided: set[Arrow]


def is_firm(strength: Floats, n_rows: Floats, of_strongest: Floats, is_rough: Bools | bool) -> Bools:
    """Whether links can bear an arrow. `of_strongest` is the product of their ends' strongest weights."""
    least = np.maximum(_LEAST_Z / np.sqrt(n_rows), is_rough * _OF_STRONGEST * np.sqrt(of_strongest))
    return np.asarray(strength > least)


def stable_arrows(links: Links, is_ordered: Bools, known: Sequence[Arrow]) -> Stable:
    """The data speak only where an order fits. The support of a `known` arrow is that of its link."""
    graph, triples = links.graph, Triples.from_links(links)
    strength = links.strength[graph.link]
    strongest = strength[graph.starts[:-1]]
    # A category's levels never follow a number in a straight line, so the model is rough around it.
    discrete = links.source.shapes.discrete[links.variables]
    is_bent = discrete & (np.bincount(graph.head, ~discrete[graph.tail]) > 0)
    is_rough = triples.is_rough | is_bent[graph.head] | is_bent[graph.tail]
    can_bear = is_ordered[graph.head] & is_firm(
        strength, links.n_rows[graph.link], strongest[graph.head] * strongest[graph.tail], is_rough
    )

    def oriented(resample: Dag, given: Sequence[Arrow]) -> dict[Arrow, str]:
        pattern, firm = Pattern(graph.pairs(resample.parents)), graph.pairs(resample.parents & can_bear)
        pattern.draw(given, KNOWN)
        pattern.draw_colliders(firm, triples.colliders)
        # Knowledge picks among DAGs that fit alike, so what follows from it may run against this one.
        pattern.propagate(firm + [arrow[::-1] for arrow in firm if given], triples.passages, triples.doubtful)
        return pattern.bases

    votes, unaided = Counter[tuple[Arrow, str]](), Counter[Arrow]()
    for resample in resampled_dags(links):
        bases = oriented(resample, ())
        unaided.update(bases.keys())
        votes.update((oriented(resample, known) if known else bases).items())
    arrows = {arrow: (KNOWN, votes[arrow, KNOWN] / N_RESAMPLES) for arrow in known}
    for arrow, _ in votes:
        support = (votes[arrow, COLLIDER] + votes[arrow, MEEK]) / N_RESAMPLES
        if support >= LEAST_SUPPORT:
            arrows[arrow] = COLLIDER if votes[arrow, COLLIDER] >= votes[arrow, MEEK] else MEEK, support
    return Stable(arrows, {arrow for arrow, count in unaided.items() if count >= LEAST_SUPPORT * N_RESAMPLES})
