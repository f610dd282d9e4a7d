"""Planted tables with more than a graph in them: factors, depth and batch, segments, bias or curves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.simulation.planted import Planted
from elemspark.util.arrays import Floats

Pairs = set[tuple[str, str]]

_LINKS: tuple[Callable[[Floats], Floats], ...] = (
    np.square,
    np.abs,
    lambda x: np.sin(2 * x),
    lambda x: np.cos(2 * x),
    lambda x: np.tanh(2 * x),
    lambda x: np.exp(-(x**2)),
)


def with_factors(model: Planted, n_rows: int, count: int, size: float, rng: np.random.Generator) -> pa.Table:
    """Each loading is normal, with `size` times its column's own deviation."""
    cells = model.sample(n_rows, rng)
    loadings = size * rng.standard_normal((count, cells.shape[1])) * cells.std(axis=0)
    return model.as_table(cells + rng.standard_normal((n_rows, count)) @ loadings)


def gene_counts(n_cells: int, n_genes: int, level: float, rng: np.random.Generator) -> pa.Table:
    """Independent Poisson counts of about `level`, whose rates share a cell's `depth` and its `batch`."""
    depth, batch = rng.lognormal(0, 0.5, n_cells), rng.integers(0, 4, n_cells)
    rates = level * rng.lognormal(0, 1, n_genes) * rng.lognormal(0, 0.4, (4, n_genes))
    counts = rng.poisson(depth[:, None] * rates[batch])
    genes = {f"g{i:03}": counts_of_gene for i, counts_of_gene in enumerate(counts.T)}
    return pa.table(genes | {"depth": 10_000 * depth, "batch": np.char.add("b", batch.astype(str))})


def in_segments(
    model: Planted, sizes: list[int], n_differences: int, rng: np.random.Generator
) -> tuple[pa.Table, Pairs]:
    """Each `segment` has means of its own. Each pair that differs is an edge that one segment lacks."""
    first, second = sparse.triu(model.coupling, 1).nonzero()
    changed, tables = rng.choice(len(first), n_differences, replace=False), []
    for i, n_rows in enumerate(sizes):
        coupling = sparse.lil_array(model.coupling)
        for edge in changed[i :: len(sizes)]:
            coupling[first[edge], second[edge]] = coupling[second[edge], first[edge]] = 0
        cells = replace(model, coupling=sparse.csr_array(coupling)).sample(n_rows, rng)
        table = model.as_table(cells + rng.normal(0, 2, cells.shape[1]) * ~model.categorical)
        tables.append(table.append_column("segment", pa.repeat(f"s{i}", n_rows)))
    whole = pa.concat_tables(tables)
    pairs = {(model.names[first[edge]], model.names[second[edge]]) for edge in changed}
    return whole.take(rng.permutation(len(whole))), pairs


def biased_sample(model: Planted, n_population: int, rng: np.random.Generator) -> pa.Table:
    """Rows answer more often where far-apart columns agree, which joins those. `weight` undoes that."""
    cells = model.sample(n_population, rng)
    scores, half = (cells - cells.mean(axis=0)) / cells.std(axis=0), cells.shape[1] // 2
    agreement = np.sign(scores[:, :half:4] * scores[:, half : 2 * half : 4])
    chance = 0.05 + 0.9 / (1 + np.exp(1 - 2 * agreement.sum(axis=1) / np.sqrt(agreement.shape[1])))
    kept = rng.random(n_population) < chance
    return model.as_table(cells[kept]).append_column("weight", pa.array(1 / chance[kept]))


def curved_tree(n_rows: int, n_links: int, rng: np.random.Generator) -> tuple[pa.Table, Pairs]:
    """Each column is a curve of an earlier one, with noise of half its variance."""
    names, columns, pairs = [f"x{i:03}" for i in range(n_links + 1)], [rng.standard_normal(n_rows)], set()
    for child in range(1, n_links + 1):
        parent = int(rng.integers(child))
        curve = _LINKS[rng.integers(len(_LINKS))](columns[parent])
        values = (curve - curve.mean()) / curve.std() + np.sqrt(0.5) * rng.standard_normal(n_rows)
        columns.append(values / values.std())
        pairs.add((names[parent], names[child]))
    return pa.table(columns, names), pairs
