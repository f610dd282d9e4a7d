"""False edges, F1, intervals and false changes on rows that are not independent. Nothing here is timed."""

import argparse

import numpy as np

import elemspark
from benchmarks.measure import f1, header, pairs, row
from elemspark.simulation.planted import plant
from tests.samples import drawn, true_weights, unlinked

SHORT = [
    ("independent", None),
    ("sorted", None),
    ("autoregressive", 0.9),
    ("repeated", 5),
    ("clustered", 200),
    ("heavy-tailed", 3),
    ("scaled", 1),
    ("volatile", 0.98),
    ("autoregressive", 0.99),
    ("random-walk", None),
]
LONG = [
    ("independent", None),
    ("autoregressive", 0.9),
    ("autoregressive", 0.999),
    ("repeated", 5),
    ("clustered", 200),
    ("heavy-tailed", 3),
    ("scaled", 1.5),
    ("volatile", 0.98),
]
CLEAR = 4  # an edge is clear where its true weight is this many standard errors


def judged(model, table):
    """The share of false edges, F1, and whether each clear true edge's interval holds its true weight."""
    edges, truth = elemspark.fit(table).edges, true_weights(model)
    found, true = (
        pairs(edges),
        np.array([truth.get(pair, 0) for pair in zip(edges.source, edges.target, strict=True)]),
    )
    covered = (np.abs(edges.weight - true) <= 1.96 * edges.std_error)[np.abs(true) >= CLEAR * edges.std_error]
    return len(found - set(truth)) / max(len(found), 1), f1(found, set(truth)), covered.to_numpy()


def compare(kinds, n_rows, seeds):
    header(
        f"{n_rows:,} rows, {seeds} seed{'s' * (seeds > 1)}",
        "among 50 unlinked: the sums alone",
        "by default",
        "false share on `grid`, `random`",
        "F1",
        "interval covers",
        "false changes",
    )
    for kind in kinds:
        counts, results, changes = [], {"grid": [], "random": []}, []
        for seed in range(seeds):
            table = drawn(unlinked(50), n_rows, seed, *kind)
            counts.append(
                [len(elemspark.fit(table, **more).edges) for more in ({"sample": 0, "plan": "off"}, {})]
            )
            for graph, p in (("grid", 49), ("random", 50)):
                model = plant(graph, "gaussian", p, seed)
                results[graph].append(judged(model, table := drawn(model, n_rows, seed, *kind)))
            changes.append(len(elemspark.diff(table, drawn(model, n_rows, seed + seeds, *kind)).edges))
        covered = np.concatenate([one[2] for own in results.values() for one in own])
        row(
            ", ".join(str(part) for part in kind if part),
            *(f"{count:.1f}" for count in np.mean(counts, axis=0)),
            ", ".join(f"{np.mean([one[0] for one in own]):.3f}" for own in results.values()),
            ", ".join(f"{np.mean([one[1] for one in own]):.2f}" for own in results.values()),
            f"{covered.mean():.1%}" if len(covered) else "",
            f"{np.mean(changes):.2f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", type=int, default=20, help="seeds at 10,000 rows")
    parser.add_argument("--long", type=int, default=3, help="seeds at 2,000,000 rows")
    arguments = parser.parse_args()
    for kinds, n_rows, seeds in ((SHORT, 10_000, arguments.short), (LONG, 2_000_000, arguments.long)):
        if seeds:
            compare(kinds, n_rows, seeds)


if __name__ == "__main__":
    main()
