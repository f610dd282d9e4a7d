"""The order search and its parts, against plain formulas and an exhaustive search."""

from dataclasses import replace
from itertools import combinations, permutations

import networkx
import numpy as np
import pytest

from elemspark.estimation.direction import families as families_module
from elemspark.estimation.direction.families import Families
from elemspark.estimation.direction.order_search import THOROUGH, best_dag
from elemspark.estimation.direction.orientation import Pattern
from elemspark.estimation.direction.skeleton import Skeleton
from tests.dags import random_dag
from tests.samples import covariances_of, planted


def complete(table, penalty=0.01):
    source, names = covariances_of(table)
    first, second = np.array(list(combinations(range(len(names)), 2))).T
    graph = Skeleton.from_links(len(names), first, second, np.ones(len(first)))
    families = Families.from_source(source, np.arange(len(names)), graph)
    return source, replace(families, penalty=np.full(2 * len(first), penalty))


def log_det(source, target, given):
    own, theirs = (source.shapes.features_of(np.array(some, int)) for some in ([target], given))
    matrix = source.correlation.matrix
    across = matrix[np.ix_(theirs, own)]
    explained = across.T @ np.linalg.solve(matrix[np.ix_(theirs, theirs)], across)
    return np.linalg.slogdet(matrix[np.ix_(own, own)] - explained)[1]


def test_a_familys_cost_and_gains_are_those_of_its_regressions():
    source, families = complete(planted("random", "mixed", p=7, levels=4)[0])
    graph, rng = families.graph, np.random.default_rng(0)
    nodes = rng.integers(7, size=40)
    arcs, owners = graph.arcs_into(nodes)
    arcs, owners = np.array([arcs, owners])[:, rng.random(len(arcs)) < 0.5]
    residuals, gains = families.regressed(nodes, arcs, owners)
    for i, node in enumerate(nodes):
        given = graph.tail[arcs[owners == i]].tolist()
        assert residuals[i] == pytest.approx(whole := log_det(source, node, given), abs=1e-5)
        without = [log_det(source, node, [other for other in given if other != one]) for one in given]
        assert gains[owners == i] == pytest.approx(np.array(without) - whole, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_of_all_dags(seed):
    source, families = complete(random_dag(5, 2000, seed)[0])
    costs = {
        (node, frozenset(given)): log_det(source, node, given) + 0.01 * size
        for node in range(5)
        for size in range(5)
        for given in combinations(set(range(5)) - {node}, size)
    }
    best = min(
        sum(
            min(cost for (own, given), cost in costs.items() if own == node and given <= set(order[:at]))
            for at, node in enumerate(order)
        )
        for order in permutations(range(5))
    )
    dag, graph = best_dag(families, THOROUGH), families.graph
    found = [costs[node, frozenset(dag.parents_of(node, graph).tolist())] for node in range(5)]
    assert sum(found) == pytest.approx(best) and dag.costs == pytest.approx(found, abs=1e-5)
    assert networkx.is_directed_acyclic_graph(networkx.DiGraph(graph.pairs(dag.parents)))


def test_a_hub_weighs_only_its_strongest_neighbours(monkeypatch):
    monkeypatch.setattr(families_module, "_MOST_PARENTS", 3)
    families = complete(random_dag(8, 500)[0])[1]
    assert families.sizes.tolist() == [4] * 8
    assert (families.places[best_dag(families, 0).parents] >= 0).all()


def independences(dag):
    """The skeleton and the colliders, which two DAGs share if no table can tell them apart."""
    colliders = {
        (one, child, other)
        for child in dag
        for one, other in permutations(dag.pred[child], 2)
        if not dag.to_undirected().has_edge(one, other)
    }
    return {frozenset(arc) for arc in dag.edges}, colliders


@pytest.mark.parametrize("seed", range(12))
def test_the_arrows_are_those_that_all_equivalent_dags_share(seed):
    rng = np.random.default_rng(seed)
    arcs = [pair for pair in combinations(range(5), 2) if rng.random() < 0.65]
    links, colliders = independences(networkx.DiGraph(arcs))
    known = arcs[: seed % 2]
    orders = {
        frozenset(tuple(sorted(arc, key=order.index)) for arc in arcs) for order in permutations(range(5))
    }
    alike = [
        one
        for one in orders
        if independences(networkx.DiGraph(list(one)))[1] == colliders and one >= {*known}
    ]
    unshielded = {
        (a, b, c)
        for a, b, c in permutations(range(5), 3)
        if {a, b} in links and {b, c} in links and {a, c} not in links
    }
    pattern = Pattern(arcs)
    pattern.draw(known, "known")
    pattern.draw_colliders(arcs, colliders)
    pattern.propagate(arcs + [arc[::-1] for arc in arcs], unshielded - colliders)
    assert set(pattern.bases) == frozenset.intersection(*alike)
