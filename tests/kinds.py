"""Tables as lakes have them: a planted tree, with any mix of the things that a plan must see."""

import numpy as np
import pyarrow as pa
import scipy.signal

# Of each family, a table has at most one kind.
FAMILIES = {
    "rows": ("walk", "daily cycle", "shuffled series", "no time column", "drift"),
    "entity": ("entities",),
    "factor": ("factor",),
    "scale": ("log scale", "skewed", "mistyped", "shares"),
    "code": ("missing code",),
}
KINDS = [kind for kinds in FAMILIES.values() for kind in kinds]
_CARRY = {"walk": 1, "daily cycle": 0.5, "shuffled series": 0.95, "no time column": 0.8}


def draw(kinds, n_rows, n_columns=20, seed=0):
    """The table, its true edges, and the flags that someone who knew its kinds would give."""
    rng, flags, keys = np.random.default_rng(seed), {}, {}
    carry = next((_CARRY[kind] for kind in kinds if kind in _CARRY), None)
    n_series = (5 if n_rows < 2000 else 20) if carry and "entities" in kinds else 1
    x = rng.standard_normal((n_columns, n_rows))
    if "factor" in kinds:
        x, flags["factors"] = np.vstack([x, rng.standard_normal(n_rows)]), 1
    if carry:
        x = scipy.signal.lfilter([1], [1, -carry], x.reshape(len(x), -1, n_series), axis=1).reshape(
            len(x), -1
        )
        steps = np.arange(n_rows) // n_series
        flags["time"] = "(row)" if "no time column" in kinds else "ts"
        if "no time column" not in kinds:
            keys["ts"] = np.datetime64("2020-01-06T00:00:00") + steps * (3600 if n_rows < 10**5 else 60)

    truth = set()
    for j in range(1, n_columns):
        parent = rng.integers(max(0, j - 8), j)
        x[j] = rng.choice([-0.5, 0.5]) * x[parent] + np.sqrt(0.75) * x[j]
        truth.add(tuple(sorted((f"v{parent}", f"v{j}"))))
    if "factor" in kinds:
        x = x[:-1] + np.outer(rng.uniform(0.5, 1.2, n_columns), x[-1])
    if "daily cycle" in kinds:
        x += np.outer(
            rng.uniform(1, 3, n_columns), np.sin(2 * np.pi * (keys["ts"].view(np.int64) / 86_400 % 1))
        )
    if "drift" in kinds:
        days = np.arange(n_rows) * 25 // n_rows
        x += rng.standard_normal((n_columns, 25))[:, days]
        keys["day"], flags["entity"] = np.datetime64("2026-01-01") + days, "day"
    if "entities" in kinds:
        owners = np.arange(n_rows) % n_series if carry else rng.integers(min(n_rows // 20, 5000), size=n_rows)
        x += 2 * x.std() * rng.standard_normal((n_columns, owners.max() + 1))[:, owners]
        keys["account"], flags["entity"] = 7 * owners + 1000, "account"

    x /= x.std()
    if "log scale" in kinds:
        x, flags["transform"] = np.exp(2 * x), "rank"
    if "skewed" in kinds:
        x, flags["transform"] = np.sinh(1.5 * x + 1), "rank"
    if "mistyped" in kinds:
        x, flags["transform"] = np.where(rng.random(x.shape) < 0.002, 100 * x, x), "rank"
    if "shares" in kinds:
        x, flags["transform"] = np.exp(x) / np.exp(x).sum(axis=0), "clr"
    if "missing code" in kinds:
        x[: n_columns // 3, rng.random(n_rows) < 0.02], flags["missing_codes"] = -999, "-999"

    table = pa.table({f"v{j}": values for j, values in enumerate(x)} | keys)
    return table.take(rng.permutation(n_rows)) if "shuffled series" in kinds else table, truth, flags


def crossed(count, seed):
    """Kinds of so many different families, at random. A table has one entity, which may be its day."""
    rng = np.random.default_rng(seed)
    while True:
        kinds = [str(kind) for kind in rng.choice(KINDS, count, replace=False)]
        if all(len(set(kinds) & set(family)) < 2 for family in FAMILIES.values()) and not {
            "drift",
            "entities",
        } <= {*kinds}:
            return sorted(kinds, key=KINDS.index)
