"""Communities, the choice of what to draw, and the static figure."""

import io

import networkx
import numpy as np
import pyarrow as pa
import pytest
from matplotlib.patches import FancyArrowPatch
from scipy import sparse

import elemspark
from elemspark.report.communities import communities
from elemspark.report.pictures import Graph
from tests.report import runs

GRAPHS = {
    "random": lambda: networkx.gnm_random_graph(1500, 2000, seed=0),
    "chain": lambda: networkx.path_graph(900),
    "grid": lambda: networkx.convert_node_labels_to_integers(networkx.grid_2d_graph(30, 30)),
    "star": lambda: networkx.star_graph(800),
    "dense": lambda: networkx.complete_graph(70),
}


def weighted(name):
    graph, rng = GRAPHS[name](), np.random.default_rng(0)
    networkx.set_edge_attributes(graph, {edge: rng.uniform(0.05, 0.6) for edge in graph.edges}, "weight")
    return graph


def labels_of(graph):
    return communities(sparse.csr_array(networkx.to_scipy_sparse_array(graph, sorted(graph), float)))


@pytest.mark.parametrize("name", GRAPHS)
def test_communities_are_connected_and_as_good_as_those_of_networkx(name):
    labels = labels_of(graph := weighted(name))
    groups = [set(np.flatnonzero(labels == label)) for label in range(labels.max() + 1)]
    assert set(np.flatnonzero(labels < 0)) == set(networkx.isolates(graph))
    assert all(networkx.is_connected(graph.subgraph(group)) for group in groups)
    assert sorted(groups, key=len, reverse=True) == groups
    graph.remove_nodes_from(list(networkx.isolates(graph)))
    theirs = networkx.community.louvain_communities(graph, seed=0)
    assert networkx.community.modularity(graph, groups) > networkx.community.modularity(graph, theirs) - 0.01


def test_planted_communities_are_found():
    labels = labels_of(networkx.planted_partition_graph(6, 30, 0.4, 0.01, seed=0)).reshape(6, 30)
    assert (labels == labels[:, :1]).all() and len(set(labels[:, 0])) == 6


def overview_of(graph):
    """The picture, and its links as a graph."""
    first, second, size = map(
        np.array, zip(*sorted(graph.edges(data="weight"), key=lambda e: -e[2]), strict=True)
    )
    picture = Graph(len(graph), pa.table({}), np.arange(len(size)), first, second, size).overview()
    return picture, networkx.Graph(zip(first[picture.links], second[picture.links], strict=True))


@pytest.mark.parametrize("name", GRAPHS)
def test_a_picture_is_small_and_connected_whatever_the_graph(name):
    picture, drawn = overview_of(graph := weighted(name))
    assert (
        set(drawn) == set(picture.nodes)
        and len(drawn) <= min(len(graph), 400)
        and len(max(networkx.connected_components(drawn), key=len)) >= min(len(graph), 200)
    )
    strength = graph.degree(weight="weight")
    assert set(sorted(graph, key=lambda node: (-graph.degree[node], -strength[node]))[:6]) <= set(drawn)
    assert len(picture.links) <= 4 * len(drawn) and picture.n_links == len(graph.edges)


def test_a_dense_picture_keeps_its_strongest_links_and_its_weakest_member():
    graph = weighted("dense")
    graph.add_edge(0, 70, weight=0.01)
    picture, drawn = overview_of(graph)
    assert picture.links[:200] == list(range(200)) and drawn.has_edge(0, 70)


def test_strong_pairs_do_not_crowd_out_the_connected_part():
    graph = networkx.path_graph(150)
    networkx.set_edge_attributes(graph, 0.1, "weight")
    graph.add_edges_from(((at, at + 1) for at in range(150, 2150, 2)), weight=0.9)
    drawn = overview_of(graph)[1]
    assert set(range(150)) < set(drawn) and networkx.number_connected_components(drawn) == 12


def texts(figure):
    figure.savefig(io.BytesIO(), format="svg")
    return [text.get_text() for text in figure.axes[0].texts]


def test_a_plot_draws_every_edge_and_keeps_names_as_text():
    network = runs.hostile(None)
    figure = network.plot()
    assert len(figure.axes[0].lines) == len(network.edges) and figure._repr_png_().startswith(b"\x89PNG")
    assert (
        sum(line.get_color() == "tab:red" for line in figure.axes[0].lines)
        == (network.edges.weight < 0).sum()
    )
    name = runs.HOSTILE[5]  # which Matplotlib cannot parse as a formula
    near = network.plot(focus=name)
    assert texts(near)[0] == name and len(near.axes[0].collections[0].get_offsets()) == 1 + len(
        network.neighbours(name)
    )
    assert texts(network.plot(focus="flat")) == ["flat"]
    with pytest.raises(elemspark.InputError, match="no column 'nobody'"):
        network.plot(focus="nobody")


def test_a_plot_shows_leads_changes_and_that_there_is_nothing(tmp_path):
    figure = runs.series(None).plot()
    assert sum(isinstance(patch, FancyArrowPatch) for patch in figure.axes[0].patches) == 1 and "2h" in texts(
        figure
    )
    axes = runs.diff(tmp_path).plot().axes[0]
    assert [text.get_text() for text in axes.get_legend().texts] == list(runs.CHANGES)
    assert runs.empty(None).plot().axes[0].get_title("left") == "No edges were found"
