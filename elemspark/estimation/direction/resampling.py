"""Order searches on correlations that other rows of the same kind might have given: equation 49."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from elemspark.estimation.direction.families import Families
from elemspark.estimation.direction.links import Links
from elemspark.estimation.direction.order_search import Dag, bettered
from elemspark.util.arrays import Floats, Ints, flipped, ranges, spans, starts

N_RESAMPLES = 20
_N_DRAWN = 64  # rows whose products stand for the sampling error
_CELLS = 2**23  # in the matrices of the resamples that are searched side by side


def resampled_dags(links: Links) -> Iterator[Dag]:
    """Each resample is searched from the order of the links' own DAG, and from a random one."""
    families, dag, rng = links.families, links.dag, np.random.default_rng(0)
    features = _features(families)
    scale = np.sqrt(2 * _N_DRAWN * np.median(links.n_rows))
    most = _CELLS // max(len(families.cells), _N_DRAWN * int(families.widths.sum()))
    for seed, span in enumerate(spans(N_RESAMPLES, most)):
        count = span.stop - span.start
        rows = _drawn(families, features, dag, 2 * count * _N_DRAWN, rng).reshape(-1, 2, count, _N_DRAWN)
        changes = np.empty((count, len(families.cells)))
        for offset, members in zip(families.offsets.tolist(), features, strict=True):
            one, other = rows[members].transpose(1, 2, 0, 3)
            products = one @ flipped(other) / scale
            changes[:, offset : offset + len(members) ** 2] = (products + flipped(products)).reshape(
                count, -1
            )
        yield from bettered(families.repeated(count, changes), dag.repeated(count), seed).split(count)


def _features(families: Families) -> list[Ints]:
    """For each node, the features of its matrix, numbered through all the nodes."""
    graph, has_room = families.graph, families.places >= 0
    members = np.insert(
        graph.tail[has_room], starts(np.bincount(graph.head[has_room]))[:-1], np.arange(graph.n_nodes)
    )
    features = ranges(starts(families.widths)[members], families.widths[members])
    return np.split(features, starts(families.sizes)[1:-1])


def _drawn(
    families: Families, features: list[Ints], dag: Dag, n_rows: int, rng: np.random.Generator
) -> Floats:
    """(features, rows) Normal rows, in which each variable follows its regression on its parents."""
    graph = families.graph
    rows = rng.standard_normal((families.widths.sum(), n_rows), np.float32)
    for node in np.argsort(dag.depths(graph)).tolist():
        arcs = graph.starts[node] + np.flatnonzero(dag.parents[slice(*graph.starts[node : node + 2])])
        given, a = ranges(families.places[arcs], families.widths[graph.tail[arcs]]), families.widths[node]
        matrix, members = families.matrix(node), features[node]
        slopes = np.linalg.solve(matrix[np.ix_(given, given)], matrix[given, :a]).T
        values, vectors = np.linalg.eigh(matrix[:a, :a] - slopes @ matrix[given, :a])
        rows[members[:a]] = (
            slopes @ rows[members[given]] + vectors * np.sqrt(np.abs(values)) @ rows[members[:a]]
        )
    return rows
