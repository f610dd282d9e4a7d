"""The links that a few neighbours explain away, whatever the order of the variables."""

from __future__ import annotations

import numpy as np

from elemspark.estimation.direction.families import Families
from elemspark.util.arrays import Bools, Floats, Ints

MOST_GIVEN = 3


def separating_sets(families: Families, is_kept: Bools, least: Floats) -> dict[int, list[int]]:
    """For each kept link that explains less than its `least` given some nodes, those nodes.

    They are kept neighbours of one end, and are added greedily.
    """
    graph, found = families.graph, dict[int, list[int]]()
    is_usable = is_kept[graph.link] & (families.places >= 0)
    tried = np.flatnonzero(is_usable & (least[graph.link] > 0))[:, None]  # a tested arc, and then those given
    owners: Ints = np.arange(len(tried))
    while len(tried) and (size := tried.shape[1]) <= MOST_GIVEN + 1:
        members = tried.ravel(), np.repeat(np.arange(len(tried)), size)
        gains = families.regressed(graph.head[tried[:, 0]], *members)[1][::size]
        order = np.lexsort((gains, owners))
        best = order[np.unique(owners[order], return_index=True)[1]]
        sets, links = tried[best], graph.link[tried[best, 0]]
        is_separated = gains[best] < least[links]
        found |= zip(links[is_separated].tolist(), graph.tail[sets[is_separated, 1:]].tolist(), strict=True)
        sets = sets[~np.isin(links, links[is_separated])]
        arcs, owners = graph.arcs_into(graph.head[sets[:, 0]])
        is_new = is_usable[arcs] & (arcs[:, None] != sets[owners]).all(axis=1)
        tried, owners = np.column_stack([sets[owners], arcs])[is_new], owners[is_new]
    return found
