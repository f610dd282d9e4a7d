"""Products in float32 are taken only where they leave the graph as float64 gives it."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.jobs import scan
from elemspark.profiling import precision
from elemspark.simulation.planted import plant
from elemspark.summaries.moments import Moments
from elemspark.table.batch import Batch

N, P = 20_000, 64


@pytest.fixture
def scans(monkeypatch):
    """The float type of each scan. Even a small table may take float32."""
    kinds, summed = [], scan._summed

    def noted(engine, feed, *others):
        kinds.append("float32" if getattr(feed, "single", False) else "float64")
        return summed(engine, feed, *others)

    monkeypatch.setattr(scan, "_summed", noted)
    monkeypatch.setattr(precision, "_LEAST_PRODUCTS", 1)
    return kinds


def grid(n=N):
    return plant("grid", "gaussian", P).table(n, np.random.default_rng(0)).to_pandas().to_numpy().T.copy()


def table_of(lines):
    return pa.table({f"x{i}": line for i, line in enumerate(lines)})


def assert_as_in_float64(data, monkeypatch, **settings):
    ours = elemspark.fit(data, **settings).edges
    with monkeypatch.context() as patch:
        patch.setattr(precision, "_LEAST_PRODUCTS", np.inf)
        exact = elemspark.fit(data, **settings).edges
    ours, exact = (edges.set_index(["source", "target"]).weight.sort_index() for edges in (ours, exact))
    assert len(exact) > P and list(ours.index) == list(exact.index)
    np.testing.assert_allclose(ours, exact, rtol=0, atol=1e-6)


def with_line(lines, line):
    return np.vstack([lines, line])


def noise(size=1.0):
    return size * np.random.default_rng(1).standard_normal(N)


KINDS = {
    "plain": (lambda x: x, "float32"),
    "large means": (lambda x: x + 10.0 ** (np.arange(P) % 10)[:, None], "float32"),
    "gaps": (lambda x: np.where((np.arange(P) < 3)[:, None] & (noise() > 1.5), np.nan, x), "float32"),
    "a constant": (lambda x: with_line(x, np.full(N, 0.1)), "float32"),
    "a copy": (lambda x: with_line(x, 1.8 * x[5] + 32), "float64"),
    "a near copy": (lambda x: with_line(x, x[5] + noise(0.02)), "float64"),
    "a total": (lambda x: with_line(x, x[::3].sum(axis=0)), "float64"),
    "a common factor": (lambda x: x + noise(10), "float64"),
    "few values": (lambda x: 0.1 * np.round(x) + 0.37, "float64"),
    "huge units": (lambda x: 1e25 * x, "float64"),
    "tiny units": (lambda x: 1e-25 * x, "float64"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_one_scan_gives_the_weights_of_float64(scans, monkeypatch, kind):
    change, wanted = KINDS[kind]
    assert_as_in_float64(table_of(change(grid())), monkeypatch, plan="off")
    assert scans == [wanted, "float64"]


@pytest.mark.parametrize("kind", [kind for kind, (_, wanted) in KINDS.items() if wanted == "float64"])
def test_what_the_glance_missed_is_scanned_again(scans, monkeypatch, kind):
    monkeypatch.setattr(precision, "looks_precise", lambda preview: True)
    assert_as_in_float64(table_of(KINDS[kind][0](grid())), monkeypatch, plan="off")
    assert scans == ["float32", "float64", "float64"]


def test_both_engines_take_float32_by_default(scans, monkeypatch, tmp_path, way):
    pq.write_table(table_of(grid()), tmp_path / "t.parquet", row_group_size=N // 4)
    assert_as_in_float64(tmp_path / "t.parquet", monkeypatch, **way)
    assert scans[0] == "float32" or way.get("reader") == "general"  # which does not know its rows beforehand


@pytest.mark.parametrize("settings", [{"method": "elementary"}, {"adjust": "x0"}, {"time": "(row)"}])
def test_the_papers_estimators_and_what_is_taken_out_keep_float64(scans, settings):
    elemspark.fit(table_of(grid(2000)), **settings)
    assert set(scans) == {"float64"}


@pytest.mark.parametrize("layout", ["columns", "rows"])
def test_float32_sums_are_near_the_plain_formula(layout):
    """Past one panel of columns, and over batches that add up in place."""
    rng = np.random.default_rng(0)
    cells, weights = 1e6 + rng.standard_normal((900, 1100)), rng.uniform(0.5, 2, 900)
    names, state = tuple(map(str, range(1100))), None
    for rows in np.split(np.arange(900), 3):
        parts = list(cells[rows].T) if layout == "columns" else [cells[rows]]
        state = Moments(single=True).add(state, Batch(300, names, parts, weights=weights[rows]))
    centred = cells - state.margins.centre
    assert 1e-9 < state.restore_squares() < 2e-6
    np.testing.assert_allclose(state.products, centred.T * weights @ centred, rtol=0, atol=1e-6 * 900)
    np.testing.assert_allclose(np.diagonal(state.products), weights @ centred**2, rtol=1e-12)
