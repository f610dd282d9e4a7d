"""Runs of each kind, with known answers. Each function takes an empty folder, and may put a `lake` there."""

import base64
import json
import re
import zlib

import numpy as np
import pandas as pd

import elemspark
from tests.dags import linear
from tests.samples import planted, public
from tests.series.tables import carried, timed

LONG = "a_very_long_name_" * 8
HOSTILE = [
    "</script><b>x",
    "=1+1",
    "<img src=x onerror=alert(1)>",
    'Été, "q" & #a=b%20',
    "__proto__",
    r"$\x$",
    LONG,
]


def contents_of(page):
    """What the script of a page is given."""
    packed = re.search(r'<script id="contents"[^>]*>(.*?)</script>', page.read_text("utf-8"))[1]
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def with_edges(network, column, values):
    edges = network.tables["edges"]
    edges = edges.set_column(edges.column_names.index(column), column, [list(values)])
    return elemspark.Network(network.tables | {"edges": edges}, network.run)


def _public(name):
    return lambda _: elemspark.fit(public(f"{name}/data.parquet"), engine="local")


riboflavin, sp500, adult, tep = map(_public, ("riboflavin", "sp500", "adult", "tep"))


def hostile(_):
    frame = planted("random", p=14, n=3000)[0].to_pandas()
    frame.columns = [*HOSTILE, *frame.columns[len(HOSTILE) :]]
    level = np.array(["<b>low", "=mid", LONG])[np.digitize(frame[HOSTILE[0]] + frame.x13, [-0.5, 0.5])]
    return elemspark.fit(frame.assign(level=level, flat=1, code=[f"c{at}" for at in range(3000)]))


def empty(_):
    return elemspark.fit(np.random.default_rng(0).normal(size=(200, 4)), fdr=0.001)


def hub(_):
    rng = np.random.default_rng(0)
    spokes = pd.DataFrame(rng.normal(size=(30_000, 230))).add_prefix("s")
    centre = rng.normal(size=len(spokes))
    return elemspark.fit(spokes.add(0.1 * centre, axis=0).assign(hub=centre), fdr=0.001, sample=0)


def pairs(weights, n, seed):
    """Each name has two columns, NAME_a and NAME_b, with this correlation."""
    rng, columns = np.random.default_rng(seed), {}
    for name, weight in weights.items():
        first, noise = rng.normal(size=(2, n))
        columns |= {f"{name}_a": first, f"{name}_b": weight * first + np.sqrt(1 - weight**2) * noise}
    return pd.DataFrame(columns)


CHANGES = {
    "appeared": (0, -0.4),
    "vanished": (-0.6, 0),
    "stronger": (-0.2, -0.6),
    "weaker": (0.7, 0.3),
    "reversed": (0.6, -0.6),
}


def diff(folder):
    for at, (side, days) in enumerate((("march", ("03-01", "03-31")), ("april", ("04-01", "04-02")))):
        for seed, day in enumerate(days):
            rows = pairs({kind: both[at] for kind, both in CHANGES.items()} | {"same": 0.5}, 2000, [at, seed])
            elemspark.summarize(rows, folder / side, as_of=f"2026-{day}", engine="local")
    return elemspark.diff(folder / "march", folder / "april", fdr=0.001, engine="local")


def reshaped(_):
    """The same rows, but two levels have changed names, so the weight moves by nothing."""
    before = planted("chain", "discrete", 2, 3000)[0].to_pandas()
    first, second = sorted(set(before.x0))[:2]
    network = elemspark.diff(before, before.assign(x0=before.x0.replace({first: second, second: first})))
    return with_edges(network, "weight_after", network.edges.weight_before)  # not even by rounding


NIGHTS = (0.6, 0.4, 0, -0.3)


def nightly(folder):
    fits = [
        elemspark.fit(pairs({"x": weight, "y": 0.5}, 2000, day), as_of=f"2026-03-0{day}", fdr=0.001)
        for day, weight in enumerate(NIGHTS, 1)
    ]
    for network in fits[:-1]:
        network.save(folder / "lake")
    return fits[-1]


def broken(folder):
    """Three nights. `x` breaks in the last, which also lacks the columns of `dropped`."""
    nights = [
        {"x": 0.6, "y": 0.5, "dropped": 0.3, "early": 0.8, "late": 0},
        {"x": 0.6, "y": 0.5, "dropped": 0.3, "early": 0, "late": 0},
        {"x": 0, "y": 0.5, "early": 0, "late": 0.4},
    ]
    fits = [
        elemspark.fit(pairs(weights, 2000, day), as_of=f"2026-03-0{day}", fdr=0.001)
        for day, weights in enumerate(nights, 1)
    ]
    for network in fits[:-1]:
        network.save(folder / "lake")
    return fits[-1]


def series(_):
    """m0 leads m1 by two steps, and m2 and m3 move together."""
    values = carried(np.random.default_rng(0), 3000, 4)
    values[2:, 1] -= 0.5 * values[:-2, 0]
    values[:, 3] += values[:, 2]
    return elemspark.fit(timed(values), time="t", lags=2, fdr=1e-4)


def two_delays(_):
    values = carried(np.random.default_rng(0), 3000, 4)
    values[2:, 1] -= 0.5 * values[:-2, 0]
    values[1:, 3] += 0.5 * values[:-1, 2]
    return elemspark.fit(timed(values), time="t", lags=2, fdr=1e-4)


SHOPS = {"north": 0.6, "south": -0.3, "east": 0, "west": 0.6, "tiny": 0.6}


def segments(_):
    parts = [
        pairs({"x": weight, "y": 0.4}, 20 if shop == "tiny" else 3000 - 100 * at, at).assign(shop=shop)
        for at, (shop, weight) in enumerate(SHOPS.items())
    ]
    return elemspark.fit(pd.concat(parts, ignore_index=True), by="shop", fdr=0.001)


def many_segments(_):
    """Only the two smallest differ."""
    odd = {8: {"y": 0}, 9: {"x": -0.5}}
    parts = [
        pairs({"x": 0.5, "y": 0.5} | odd.get(i, {}), 1500 - 100 * i, i).assign(shop=f"s{i}")
        for i in range(10)
    ]
    return elemspark.fit(pd.concat(parts, ignore_index=True), by="shop", fdr=0.001)


LOADINGS = np.linspace(0.3, 0.8, 60)


def factors(_):
    """The columns have very different units, which their loadings must not show."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(8000, 1)) * LOADINGS + rng.normal(size=(8000, 60)) * np.sqrt(1 - LOADINGS**2)
    return elemspark.fit(pd.DataFrame(values * np.arange(60, 0, -1)).add_prefix("f"), factors=1)


def directed(_):
    slopes = {("<b>rain", "wet"): 1.5, ("hose", "wet"): 1.5, ("wet", "slips"): 0.7, ("hose", "bill"): 0.2}
    return elemspark.fit(linear(slopes), directions=True, fdr=0.001)
