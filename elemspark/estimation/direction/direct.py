"""Which edges are direct links, and what explains each of the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.sparse import csgraph

from elemspark.estimation.direction.explanations import Explanation, Paths
from elemspark.estimation.direction.links import Links
from elemspark.estimation.direction.misfit import POOR, Misfit, is_ordered, n_explained
from elemspark.estimation.direction.order_search import GLANCE, THOROUGH, Dag, best_dag, local_optimum
from elemspark.estimation.direction.separation import separating_sets
from elemspark.model.schemas import BOTH_ACT_ON, EXPLAINED_BY
from elemspark.util.arrays import Bools, Floats, with_int32_indices

_STRONG = 2  # times the weight of a remainder. A stronger link is left to the order search
# A large graph is searched only if a trial on so many variables explains this share of the links in
# their triangles.
_TRIED, _TRIED_ROUNDS, _LEAST_EXPLAINED = 150, 15, 0.03


@dataclass(frozen=True)
class Separated:
    """The `explanations` are those of the links that are not direct, by their rows in the table of edges."""

    misfit: Misfit
    explanations: dict[int, Explanation]


def separated(links: Links, strongest: Floats) -> Separated:
    """`strongest` (variables,) is the largest weight that each has, among edges and leads."""
    if not len(links):
        return Separated(Misfit(), {})
    misfit = Misfit.of_links(links)
    searched = links if misfit.degree else _near_triangles(links)
    if not len(searched) or not (misfit.degree or _is_promising(searched)):
        return Separated(misfit, {})
    dag = best_dag(searched.families, GLANCE)
    ordered = cache(lambda dag: is_ordered(searched, dag, links))
    if not (misfit.degree or ordered(dag).any()):
        return Separated(misfit, {})
    dag, least = best_dag(searched.families, THOROUGH, dag), searched.least_gains
    if misfit.degree:
        misfit = min(misfit, Misfit.of_dag(searched, dag), key=lambda one: one.degree)
    if misfit.degree:
        least = np.maximum(least, misfit.least_gain(strongest[searched.first], strongest[searched.second]))
        dag = best_dag(replace(searched.families, penalty=least[searched.graph.link]), THOROUGH)
    sets = _separating(searched, dag, least, misfit)
    if misfit.degree < POOR:
        stands = ordered(dag)[searched.nodes[searched.first]]
        sets = {link: given for link, given in sets.items() if stands[link]}
    return Separated(misfit, _explanations(links, searched, sets, misfit))


def _separating(links: Links, dag: Dag, least: Floats, misfit: Misfit) -> dict[int, list[int]]:
    """For each link that is not direct, the nodes given which it explains less than its `least`.

    One order must serve all links, which asks too much of a model that is only roughly right. For categories
    it always is, as two causes of one seldom simply add up. So such links are also tried on other sets.
    """
    graph, discrete, is_dropped = links.graph, links.source.shapes.discrete, _dropped(links, dag)
    is_rough = discrete[links.first] | discrete[links.second]
    if misfit.degree >= POOR:
        is_rough |= links.strength**2 < _STRONG**2 * least
    sets = separating_sets(links.families, ~is_dropped, least * is_rough)
    first, second = links.nodes[links.first], links.nodes[links.second]
    later = np.where(np.diff(dag.depths(graph)[[second, first]], axis=0)[0] > 0, first, second)
    parents = dag.parent_lists(graph)
    return sets | {link: parents[later[link]] for link in np.flatnonzero(is_dropped).tolist()}


def _near_triangles(links: Links) -> Links:
    """Two causes of one effect make a triangle with it, so only the links near a triangle matter."""
    graph, is_near = links.graph, np.zeros(links.graph.n_nodes, bool)
    is_near[graph.head[graph.in_triangle]] = True
    for _ in range(2):
        is_near[graph.head[is_near[graph.tail]]] = True
    return links.among(is_near)


def _is_promising(links: Links) -> bool:
    graph = links.graph
    if graph.n_nodes <= 2 * _TRIED:
        return True
    corners = np.random.default_rng(0).permutation(graph.head[graph.in_triangle])[: _TRIED // 50]
    adjacency = with_int32_indices(graph.adjacency)
    distances = csgraph.dijkstra(adjacency, indices=corners, unweighted=True, min_only=True)
    tried = links.among(np.argsort(np.argsort(distances, kind="stable")) < _TRIED)
    dag = local_optimum(tried.families, 0, most_rounds=_TRIED_ROUNDS)
    return bool(
        n_explained(tried, dag, _dropped(tried, dag)) >= _LEAST_EXPLAINED * tried.graph.in_triangle.sum() / 2
    )


def _dropped(links: Links, dag: Dag) -> Bools:
    """(links,) A link stays if the end that may be its child had no room to weigh it."""
    graph, depths = links.graph, dag.depths(links.graph)
    is_unweighed = (links.families.places < 0) & (depths[graph.head] >= depths[graph.tail])
    return np.asarray(~graph.by_link(dag.parents | is_unweighed).any(axis=0))


def _explanations(
    links: Links, searched: Links, sets: Mapping[int, Sequence[int]], misfit: Misfit
) -> dict[int, Explanation]:
    """Strongest first. A link that no short path of direct ones could explain is direct after all.

    To name a common effect is to draw two arrows, so none is named where the rows tell no direction.
    """
    paths, explanations = Paths(links[~np.isin(links.rows, searched.rows[list(sets)])]), {}
    variables = searched.variables.tolist()
    firsts, seconds, rows, signs = (
        one.tolist() for one in (searched.first, searched.second, searched.rows, searched.sign)
    )
    for link in sorted(sets):
        first, second, row = firsts[link], seconds[link], rows[link]
        given = {variables[node] for node in sets[link]}
        effects = [one for one in paths.common(first, second) if one not in given]
        # A common effect joins its causes with the opposite of the sign that a path through it would have.
        effects = [one for one in effects if paths.sign(first, one, second) * signs[link] <= 0]
        if effects and misfit.degree < POOR:
            explanations[row] = Explanation(BOTH_ACT_ON, effects)
        elif between := paths.between(first, second):
            explanations[row] = Explanation(EXPLAINED_BY, between)
        else:
            paths.add(first, second, float(searched.strength[link]), signs[link])
    return explanations
