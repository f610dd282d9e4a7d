"""What float32 products do to the weights, where they are forced on a table, and what a fit then chooses."""

from unittest.mock import patch

import numpy as np
import pyarrow as pa

import elemspark
from benchmarks.measure import header, row
from elemspark.jobs import fit, scan
from elemspark.profiling import precision
from elemspark.simulation.planted import plant

N, P = 100_000, 400


def paired(x, correlation):
    """With each second column that close to the one before it."""
    x = x / x.std(axis=1, keepdims=True)
    x[1::2] = correlation * x[::2] + np.sqrt(1 - correlation**2) * x[1::2]
    return x


KINDS = {
    "a grid": lambda x, noise: x,
    "means of a billion": lambda x, noise: x + 1e9,
    "lognormal": lambda x, noise: np.exp(x),
    "flags of 0 or 0.7": lambda x, noise: 0.7 * (x > 1),
    "mostly zeros": lambda x, noise: np.maximum(x - 1.5, 0),
    "pairs at 0.9": lambda x, noise: paired(x, 0.9),
    "pairs at 0.99": lambda x, noise: paired(x, 0.99),
    "a common factor": lambda x, noise: x + 3 * noise,
    "a copy in other units": lambda x, noise: np.vstack([x, 1.8 * x[5] + 32]),
    "a total of 20 columns": lambda x, noise: np.vstack([x, x[::20].sum(axis=0)]),
}


def weights(table):
    """Also the float type of each scan."""
    with patch.object(scan, "_summed", wraps=scan._summed) as summed:
        edges = elemspark.fit(table, plan="off").edges
    kinds = ["float32" if call.args[1].single else "float64" for call in summed.call_args_list]
    return edges.set_index(["source", "target"]).weight, kinds


def departure(ours, exact):
    return f"{(ours - exact).abs().max():.0e}", len(ours.index.symmetric_difference(exact.index))


def main():
    rng = np.random.default_rng(0)
    grid = plant("grid", "gaussian", P).table(N, rng).to_pandas().to_numpy().T
    header(
        f"{N:,} × {P}", "a fit takes", "weights move by", "edges change", "float32, forced: weights", "edges"
    )
    for name, change in KINDS.items():
        table = pa.table({f"x{i}": line for i, line in enumerate(change(grid, rng.standard_normal(N)))})
        chosen, kinds = weights(table)
        with patch.object(precision, "may_gain", lambda *_: False):
            exact, _ = weights(table)
        with (
            patch.object(precision, "looks_precise", lambda _: True),
            patch.object(fit, "is_precise", lambda *_: True),
            patch.object(scan, "MOST_WEIGHT_ERROR", np.inf),
        ):
            forced, _ = weights(table)
        row(name, ", then ".join(kinds), *departure(chosen, exact), *departure(forced, exact))


if __name__ == "__main__":
    main()
