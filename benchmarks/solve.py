"""The fit from statistics beside glassoFast, with the paper's Figure 1; and pandas beside scikit-learn."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse

import elemspark
from benchmarks import peers
from benchmarks.measure import PeakMemory, f1, header, median_seconds, pairs, row, timed
from elemspark.jobs.fit import estimated
from elemspark.jobs.record import RunLog
from elemspark.options.settings import Settings
from elemspark.simulation.planted import plant
from elemspark.summaries.summary import Summary
from tests.samples import summary_of

# Rows, variables, whether glassoFast starts warm, and its penalties in units of sqrt(log p / n).
SIZES = [(800, 1600, 1, np.geomspace(8, 0.7, 10)), (5000, 10_000, 0, np.array([3.0, 2.2, 1.6]))]


def fit(summary: Summary, **settings):
    return elemspark.Network.from_model(estimated(summary, Settings(**settings), RunLog()))


def error(precision, model):
    """The Frobenius error off the diagonal, over that of an empty graph."""
    return np.linalg.norm(sparse.triu(precision - model.precision, 1).data) / np.linalg.norm(
        sparse.triu(model.precision, 1).data
    )


def rates(hits, n_true, p):
    return np.cumsum(~hits) / (p * (p - 1) / 2 - n_true), np.cumsum(hits) / n_true


def compare(n, p, warm, penalties, axes):
    model = plant("random", "gaussian", p)
    table, truth, shape = model.table(n, np.random.default_rng(0)), set(model.edges), f"{n:,} × {p:,}"
    summary = summary_of(table, sample=0)
    del table
    for method in ("refit", "elementary"):
        with PeakMemory() as memory:
            runs = sorted(
                (timed(lambda m=method: fit(summary, method=m)) for _ in range(3 if p < 5000 else 1)),
                key=lambda run: run[0],
            )
        seconds, network = runs[len(runs) // 2]
        score = f1(pairs(network.edges), truth)
        row(
            shape,
            method,
            f"{seconds:.2f}",
            f"{score:.3f}",
            f"{error(network.precision(), model):.2f}",
            f"{memory.gb['driver']:.1f}",
        )
        if method == "refit":
            ranked = fit(summary, fdr=0.999, min_weight=0).edges.sort_values("q_value", kind="stable")
        else:
            ranked = fit(summary, method=method, lam=network.run["lam"] / 2).edges
        hits = np.array([pair in truth for pair in zip(ranked.source, ranked.target, strict=True)])
        axes.plot(*rates(hits, len(truth), p), label=f"{method}: {seconds:.1f} s, F1 {score:.3f} untuned")

    std = np.sqrt(summary.margins.variance)
    centred = summary.statistics.products / n - np.outer(summary.margins.offset, summary.margins.offset)
    summary = None  # glassoFast needs the room
    path = peers.in_r("glasso", centred / np.outer(std, std), warm, *penalties * np.sqrt(np.log(p) / n))
    steps = [(step, peers.named(step, model.names)) for _, step in path.groupby("step")]
    best, found = max(steps, key=lambda step: f1(step[1], truth))
    precision = sparse.csr_array((best.value / std[best.i] / std[best.j], (best.i, best.j)), shape=(p, p))
    total, one = sum(step.seconds.iloc[0] for step, _ in steps), best.seconds.iloc[0]
    name = f"glassoFast, best λ = {penalties[best.step.iloc[0] - 1]:.2g}u"
    row(
        shape,
        name,
        f"{one:.2f} (all {len(steps)}: {total:.1f})",
        f"{f1(found, truth):.3f}",
        f"{error(precision, model):.2f}",
        "",
    )
    points = np.array(
        [(len(e - truth) / (p * (p - 1) / 2 - len(truth)), len(e & truth) / len(truth)) for _, e in steps]
    )
    axes.plot(
        *points.T, "o--", label=f"glassoFast, {len(steps)} λ: {total:.0f} s, best F1 {f1(found, truth):.3f}"
    )
    axes.set(
        title=f"n × p = {shape}",
        xlabel="false positive rate",
        ylabel="true positive rate",
        xlim=(0, 5 / p),
        ylim=(0.5, 1.01),
    )
    axes.legend(loc="lower right")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", default="docs/roc.png")
    picture = parser.parse_args().picture

    frame = plant("random", "gaussian", 50).table(1000, np.random.default_rng(0)).to_pandas()
    ours, theirs = (
        median_seconds(lambda f=f: f(frame), 5) for f in (elemspark.fit, peers.graphical_lasso_cv)
    )
    header("pandas 1,000 × 50: elemspark s", "GraphicalLassoCV s", "ratio")
    row(f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.0f}")

    header("n × p", "method", "seconds", "F1", "error", "peak GB")
    figure, panels = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    for size, axes in zip(SIZES, panels, strict=True):
        compare(*size, axes)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main()
