"""Louvain's communities, in sparse products: networkx takes minutes for a network of the tile solver."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from elemspark.util.arrays import Ints, Sparse

_SWEEPS = 30  # enough for the modularity that networkx reaches, to within 0.01


def communities(sizes: Sparse) -> Ints:
    """(p,) Each node's community, from 0 for the largest, or −1 where it stands alone. Each is connected.

    sizes   (p, p)  the links' weights: positive, symmetric and with no diagonal
    """
    rng, pooled, member = np.random.default_rng(0), sizes, np.arange(sizes.shape[0])
    while sizes.nnz and (labels := _moved(pooled, rng)).max() + 1 < len(labels):
        member, pool = labels[member], _one_hot(labels)
        pooled = sparse.csr_array(pool.T @ pooled @ pool)
    counts = np.bincount(member)
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return np.where(counts[member] > 1, rank[member], -1)


def _moved(sizes: Sparse, rng: np.random.Generator) -> Ints:
    """One level's communities. Node i joins the c with the most k_ic − k_i Σ_c / Σ, the gain in modularity.

    k_ic is the weight of its links into c, k_i that of all its links, and Σ_c the sum of k over c without i.
    A random half move in each sweep, since two neighbours that move at once only change places.
    """
    n, strength = sizes.shape[0], sizes.sum(axis=1)
    # With a trace of a link to itself, each node has its own community among its choices, and wins ties.
    links = sparse.csr_array(sizes + sparse.diags(1e-12 - sizes.diagonal()) + 1e-12 * sparse.identity(n))
    labels = np.arange(n)
    for _ in range(_SWEEPS):
        into = links @ _one_hot(labels)
        node = np.repeat(np.arange(n), np.diff(into.indptr))
        others = np.bincount(labels, strength)[into.indices] - strength[node] * (into.indices == labels[node])
        gain = into.data - strength[node] * others / strength.sum()
        is_best = gain == np.maximum.reduceat(gain, into.indptr[:-1])[node]
        best = labels.copy()
        best[node[is_best]] = into.indices[is_best]
        if np.array_equal(best, labels):
            break
        labels = np.where(rng.random(n) < 0.5, best, labels)
    first, second = links.nonzero()
    inner = labels[first] == labels[second]
    within = sparse.coo_array((np.ones(inner.sum()), (first[inner], second[inner])), shape=(n, n))
    return np.asarray(csgraph.connected_components(within, directed=False)[1])


def _one_hot(labels: Ints) -> Sparse:
    return sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))
