"""Saved slices confirm edges with no stored row. In each table, sums alone would give many false ones."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import elemspark
from elemspark.lake.slices import Slice, Slices
from elemspark.util.files import locate
from tests.lake.nights import P, chained, cut, day, errors, saved
from tests.samples import weights


def heavy(rng, n_rows, n_columns=P):
    return chained(rng.standard_normal((n_rows, n_columns)) / np.sqrt(rng.chisquare(5, (n_rows, 1)) / 5))


def lasting(rng, n_rows, n_columns=P):
    return chained(lfilter([1], [1, -0.95], rng.standard_normal((n_rows, n_columns)), axis=0))


def customers(rng, who):
    noise = rng.standard_normal((who.max() + 1, P))[who] + 0.4 * rng.standard_normal((len(who), P))
    return chained(noise).assign(customer_id=[f"c{one}" for one in who])


def wild_day(rng):
    return [
        rows * (5 if i == 4 else 1) for i, rows in enumerate(cut(chained(rng.standard_normal((6000, P))), 10))
    ]


def late_columns(rng):
    days = cut(lasting(rng, 10_000), 10)
    return [rows if i >= 7 else rows.iloc[:, : P // 2] for i, rows in enumerate(days)]


DAYS = {
    "one slice of a series": lambda rng: [lasting(rng, 8000)],
    "a week of a series": lambda rng: cut(lasting(rng, 7000), 7),
    "heavy tails after a backfill": lambda rng: [heavy(rng, n_rows) for n_rows in [5000] + [200] * 8],
    "a wild day": wild_day,
    "customers who come back": lambda rng: cut(customers(rng, rng.integers(500, size=8000)), 10),
    "a snapshot of all customers": lambda rng: cut(customers(rng, np.arange(8000) % 1000), 8),
    "columns that came lately": late_columns,
    "more columns than have products": lambda rng: cut(lasting(rng, 12_000, 230), 3),
}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.slow] * kind.startswith("more")) for kind in DAYS]
)
def test_few_false_edges_are_confirmed(tmp_path, kind):
    folder = saved(DAYS[kind](np.random.default_rng(1)), tmp_path, plan="off")
    network, unconfirmed = elemspark.fit(stats=folder), elemspark.fit(stats=folder, sample=0)
    n_missed, n_false = errors(network)
    assert n_missed <= 0.1 * len(network.nodes) and n_false <= 0.15 * len(network.nodes)
    assert errors(unconfirmed)[1] >= n_false + 8


@pytest.mark.parametrize("option", [{"by": "region"}, {"weights": "w"}, {"adjust": "region"}])
def test_segments_weights_and_covariates_are_confirmed_too(tmp_path, option):
    rng = np.random.default_rng(2)
    rows = lasting(rng, 12_000).assign(region=np.arange(12_000) // 500 % 2, w=rng.uniform(0.5, 2, 12_000))
    rows = rows.astype({"region": str}).drop(columns=list({"region", "w"} - {*option.values()}))
    folder = saved(cut(rows, 6), tmp_path, plan="off", **option)
    n_missed, n_false = errors(elemspark.fit(stats=folder))
    assert n_missed <= 1 and n_false <= 3 and errors(elemspark.fit(stats=folder, sample=0))[1] > 20


def test_independent_rows_lose_no_weak_edge(tmp_path):
    x = np.random.default_rng(3).standard_normal((14_000, P))
    x[:, 1::2] += 0.05 * x[:, ::2]
    rows = pd.DataFrame(x).add_prefix("x")
    merged, once = weights(elemspark.fit(stats=saved(cut(rows, 7), tmp_path))), weights(elemspark.fit(rows))
    assert len(once) >= 10 and len(once.keys() ^ merged.keys()) <= 1


def test_a_diff_of_two_weeks_finds_the_change_and_no_other(tmp_path):
    rng = np.random.default_rng(4)
    days = cut(lasting(rng, 28_000), 14)
    for rows in days[7:]:
        rows["x23"] = lasting(rng, len(rows)).x00.to_numpy()
    folder = saved(days, tmp_path, plan="off")
    changed = elemspark.diff(folder, folder, window=7, as_of=day(13))
    assert next(iter(weights(changed))) == ("x22", "x23") and len(changed.edges) <= 2
    assert not len(elemspark.diff(folder, folder, window=3, as_of=day(6)).edges)


def test_the_parts_of_a_slice_are_its_stretches_and_its_size_is_fixed(tmp_path):
    sizes = []
    for n_rows in (200_000, 6400):
        rows = chained(np.random.default_rng(5).standard_normal((n_rows, P)))
        store = Slices(*locate(str(saved([rows], tmp_path / str(n_rows)))))
        sizes.append(sum(path.stat().st_size for path in (tmp_path / str(n_rows)).rglob("*.parquet")))
    [folds] = Slice(store, store.records()[-1]).summary().folds.values()
    stretches = rows[[cell[0] for cell in folds.cells]].to_numpy().reshape(32, 200, P) - folds.centre
    np.testing.assert_allclose(folds.stretches.sums, stretches.sum(axis=1), atol=1e-2)
    np.testing.assert_allclose(folds.stretches.products, stretches.swapaxes(1, 2) @ stretches, atol=1e-2)
    assert sizes[0] == pytest.approx(sizes[1], rel=0.05)
