"""F1 beside the peers as shipped, the share of false edges, and anomaly detection. Nothing here is timed."""

import argparse

import numpy as np

import elemspark
from benchmarks import peers
from benchmarks.measure import chosen_parts, f1, header, pairs, row
from tests.samples import planted, public_table, public_truth, with_missing

# Cross-validating a graphical lasso on more columns than this takes hours.
CV_COLUMNS = 200


def bayesian(name, n_rows):
    return f"`{name}`, {n_rows:,} rows", public_table(name).slice(0, n_rows), public_truth(name)


def ours(table, truth):
    return [
        f"{f1(pairs(elemspark.fit(table, method=method).edges), truth):.2f}"
        for method in ("refit", "elementary")
    ]


def numeric():
    header("numeric", "refit", "elementary", "GraphicalLassoCV", "huge (mb, RIC)")
    shapes = [
        ("random", 1600, 800),
        ("random", 100, 1000),
        ("grid", 900, 500),
        ("hub", 122, 20_000),
        ("chain", 100, 100),
    ]
    cases = [(f"`{graph}`, {n:,} × {p:,}", *planted(graph, p=p, n=n)) for graph, p, n in shapes]
    cases += [bayesian(name, n) for name in ("bn-ecoli70", "bn-magic-irri") for n in (500, 20_000)]
    for name, table, truth in cases:
        frame = table.to_pandas().astype(float)
        lasso = (
            f"{f1(peers.graphical_lasso_cv(frame), truth):.2f}"
            if table.num_columns <= CV_COLUMNS
            else "not run"
        )
        huge = peers.named(
            peers.in_r("huge", ((frame - frame.mean()) / frame.std()).to_numpy()), frame.columns
        )
        row(name, *ours(table, truth), lasso, f"{f1(huge, truth):.2f}")


def categorical():
    header("categorical", "refit", "elementary", "node-wise logistic (glmnet, EBIC)")
    cases = [("Ising grid, 5,000 × 100", *planted("grid", "discrete", 100, 5000, levels=2))]
    for name, table, truth in cases + [
        bayesian(f"bn-{name}", 5000) for name in ("alarm", "hailfinder", "hepar2")
    ]:
        codes = table.to_pandas().apply(lambda column: column.factorize()[0]).to_numpy()
        row(
            name,
            *ours(table, truth),
            f"{f1(peers.named(peers.in_r('logistic', codes), table.column_names), truth):.2f}",
        )


def false_edges():
    header("share of false edges", "fdr 0.01", "fdr 0.05", "fdr 0.2", "F1 at 0.05")
    models = [
        ("random", "gaussian", 200, 1000),
        ("grid", "gaussian", 100, 500),
        ("grid", "discrete", 36, 5000),
        ("chain", "mixed", 20, 3000),
    ]
    cases = {
        f"{kind} `{graph}`, {n:,} × {p}, 20 seeds": [
            planted(graph, kind, p, n, seed, 2) for seed in range(20)
        ]
        for graph, kind, p, n in models
    }
    for name in ("bn-ecoli70", "bn-magic-irri", "bn-alarm", "bn-hailfinder", "bn-hepar2"):
        cases[f"`{name}`"] = [(public_table(name), public_truth(name))]
        cases[f"`{name}`, 20% missing"] = [(with_missing(public_table(name), 0.2), public_truth(name))]
    for name, samples in cases.items():
        # A q-value is the least --fdr that admits the edge, so one fit answers for all three.
        fits = [(elemspark.fit(table, fdr=0.2).edges, truth) for table, truth in samples]
        found = {
            q: [(pairs(edges[edges.q_value <= q]), truth) for edges, truth in fits] for q in (0.01, 0.05, 0.2)
        }
        shares = [np.mean([len(e - truth) / max(len(e), 1) for e, truth in some]) for some in found.values()]
        row(name, *(f"{share:.3f}" for share in shares), f"{np.mean([f1(*one) for one in found[0.05]]):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts, _ = chosen_parts(parser, false_edges, numeric, categorical)
    for part in parts:
        part()


if __name__ == "__main__":
    main()
