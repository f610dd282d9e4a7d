"""Tables that are drawn from directed graphs, and the ways to judge what a fit says of them."""

import numpy as np
import pandas as pd

from tests.samples import public_rows


def linear(slopes, n_rows=4000, seed=0):
    """Each column is its causes times their `slopes`, and unit noise. Causes must be listed first."""
    rng, columns = np.random.default_rng(seed), {}
    for (cause, effect), slope in slopes.items():
        for name in (cause, effect):
            if name not in columns:
                columns[name] = rng.standard_normal(n_rows)
        columns[effect] += slope * columns[cause]
    return pd.DataFrame(columns)


def random_dag(p, n_rows, seed=0, n_causes=1.5, curve=lambda x: x, blur=0):
    """A table and its arrows. A cause acts through a `curve`, and gauges add `blur` deviations of noise."""
    rng, arrows = np.random.default_rng(seed), set()
    cells, names = rng.standard_normal((p, n_rows)), [f"x{i}" for i in rng.permutation(p)]
    for effect in range(1, p):
        for cause in rng.choice(effect, min(effect, rng.poisson(n_causes)), replace=False):
            slope = rng.choice([-1, 1]) * rng.uniform(0.2, 1)
            cells[effect] += slope * curve(cells[cause] / cells[cause].std())
            arrows.add((names[cause], names[effect]))
    if blur:
        cells += blur * cells.std(axis=1, keepdims=True) * rng.standard_normal(cells.shape)
    return pd.DataFrame(cells.T, columns=names), arrows


def public_arrows(name, compelled=False):
    return {tuple(row[:2]) for row in public_rows(f"{name}/arcs.csv") if not compelled or row[2] == "True"}


def ends(table):
    """Each row's source and target, where those differ."""
    return {(a, b) for a, b in zip(table["source"], table["target"], strict=True) if a != b}


def undirected(arrows):
    return {tuple(sorted(pair)) for pair in arrows if pair[0] != pair[1]}


def direct(*tables):
    return undirected(pair for table in tables for pair in ends(table[table.direct]))


def f1(found, truth):
    return 2 * len(found & truth) / (len(found) + len(truth))


def verdicts(table):
    """For each link that is not direct, its reason and the variables."""
    rest = table[~table.direct]
    return {(row.source, row.target): (row.reason, list(row.via)) for row in rest.itertuples()}
