"""Edges on rows that depend on each other or have heavy tails."""

from datetime import date, timedelta
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import elemspark
from elemspark.simulation.planted import plant
from tests.samples import (
    assert_same_network,
    drawn,
    noticed,
    precision_and_f1,
    true_weights,
    unlinked,
    weights,
    with_missing,
    write,
)

# A plan would take most of these kinds out. Here the confirmation must hold by itself.
fit, diff = (partial(job, plan="off") for job in (elemspark.fit, elemspark.diff))
KINDS = ["autoregressive", "repeated", "clustered", "heavy-tailed", "scaled", "volatile"]
GRID, NOISE = plant("grid", "gaussian", 25), unlinked(25)


def false_edges(table, **settings):
    """With `--sample 0` and with these settings, where every edge is false."""
    return [len(fit(table, **own).edges) for own in ({**settings, "sample": 0}, settings)]


@pytest.mark.sweep
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_rows_keeps_its_graph_and_no_more(kind):
    before, after = false_edges(drawn(NOISE, 10_000, 0, kind))
    assert before > 40 and after <= 1
    network = fit(table := drawn(GRID, 10_000, 0, kind))
    precision, f1 = precision_and_f1(network, set(GRID.edges))
    assert precision >= 0.9 and f1 >= 0.85 and network.run["n_effective"] < 5000
    assert len(diff(table, drawn(GRID, 10_000, 1, kind)).edges) <= 1


@pytest.mark.parametrize("kind", ["independent", "sorted"])
def test_independent_rows_count_in_full(kind):
    network = fit(table := drawn(GRID, 5000, 0, kind))
    assert_same_network(network, fit(table, sample=0))
    assert network.run["n_effective"] == 5000 and not network.notices


@pytest.mark.parametrize(("kind", "inflation"), [("repeated", 1 / 5), ("autoregressive", 0.19 / 1.81)])
def test_the_rows_worth_is_that_of_theory(kind, inflation):
    network = fit(drawn(GRID, 20_000, 0, kind))
    assert network.run["n_effective"] == pytest.approx(20_000 * inflation, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["independent", "autoregressive", "clustered"])
def test_the_interval_covers_the_true_weight(kind):
    truth, covered = true_weights(GRID), []
    for seed in range(20):
        edges = fit(drawn(GRID, 10_000, seed, kind)).edges
        covered += [
            abs(edge.weight - truth[edge.source, edge.target]) <= 1.96 * edge.std_error
            for edge in edges.itertuples()
            if (edge.source, edge.target) in truth
        ]
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("kind", "parameter"),
    [("autoregressive", 0.99), ("clustered", 200), ("heavy-tailed", 3), ("scaled", 1.5)],
)
def test_a_tenth_of_the_rows_speaks_for_all(kind, parameter):
    before, after = false_edges(drawn(NOISE, 200_000, 0, kind, parameter), sample=20_000)
    assert before > 20 and after <= 1


def shuffled(table):
    return table.take(np.random.default_rng(0).permutation(len(table)))


def customers():
    return drawn(NOISE, 10_000, 0, "clustered").append_column(
        "customer_id", pa.array(np.arange(10_000) // 50)
    )


HARDER = {
    "shuffled repeats": lambda: (shuffled(drawn(NOISE, 10_000, 0, "repeated")), {}),
    "shuffled customers with an identifier": lambda: (shuffled(customers()), {}),
    "gaps": lambda: (with_missing(drawn(NOISE, 10_000, 0, "autoregressive"), 0.2), {}),
    "flags": lambda: (drawn(NOISE, 10_000, 0, "autoregressive").to_pandas() > 0, {}),
    "ranks": lambda: (drawn(NOISE, 10_000, 0, "autoregressive"), {"transform": "rank"}),
    "tiles": lambda: (drawn(NOISE, 10_000, 0, "autoregressive"), {"solver": "tiles"}),
    "the elementary method": lambda: (drawn(NOISE, 10_000, 0, "repeated"), {"method": "elementary"}),
}


@pytest.mark.parametrize("case", HARDER)
def test_dependence_is_seen_through(case):
    table, settings = HARDER[case]()
    before, after = false_edges(table, **settings)
    assert before > 40 and after <= 1


@pytest.mark.parametrize("n_rows", [12, 20, 40])
def test_few_rows_keep_the_rate(n_rows):
    assert sum(len(fit(drawn(NOISE, n_rows, seed)).edges) > 0 for seed in range(40)) <= 5


def test_the_summary_and_the_report_say_what_the_rows_are_worth(cli, tmp_path):
    for kind, is_said in (("repeated", True), ("independent", False)):
        path = write(drawn(GRID, 5000, 0, kind), tmp_path / f"{kind}.parquet")
        summary = cli("fit", path, "--out", tmp_path / kind, "--engine", "local", "--plan", "off").out
        cli("report", tmp_path / kind, "--out", page := tmp_path / f"{kind}.html")
        assert ["worth about" in text for text in (summary, page.read_text())] == [is_said] * 2


def summarized(table, folder, n_slices, **settings):
    size = len(table) // n_slices
    for at in range(n_slices):
        elemspark.summarize(
            table.slice(at * size, size),
            folder,
            as_of=date(2026, 1, 1) + timedelta(at),
            plan="off",
            **settings,
        )
    return fit(stats=folder)


@pytest.mark.slow
def test_with_no_sample_slices_equal_an_unconfirmed_fit_and_say_so(tmp_path):
    summarized(table := drawn(GRID, 6000, 0, "autoregressive"), tmp_path, 3)
    assert_same_network(network := elemspark.fit(stats=tmp_path, sample=0), fit(table, sample=0))
    assert network.run["n_effective"] is None and noticed(network, "unconfirmed")


def test_slices_that_keep_their_rows_equal_one_fit(tmp_path):
    network = summarized(table := drawn(GRID, 6000, 0, "autoregressive"), tmp_path, 3, keep_sample=True)
    assert_same_network(network, fit(table), 1e-6)
    assert not noticed(network, "unconfirmed")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["clustered", "scaled"])
@pytest.mark.parametrize(("n_slices", "keep_sample"), [(20, False), (4, True)])
def test_many_slices_or_thinned_samples_confirm_edges(tmp_path, kind, n_slices, keep_sample):
    for side in (0, 1):
        table = drawn(GRID, 40_000, side, kind)
        network = summarized(table, tmp_path / str(side), n_slices, keep_sample=keep_sample, sample=2500)
    precision, f1 = precision_and_f1(network, set(GRID.edges))
    assert precision >= 0.88 and f1 >= 0.85 and not noticed(network, "unconfirmed")
    assert len(diff(tmp_path / "0", tmp_path / "1").edges) <= 1


def test_a_strong_edge_between_skewed_columns_stays():
    rng = np.random.default_rng(0)
    level = rng.lognormal(0, 1.5, (5000, 1))
    assert len(fit(level * rng.lognormal(0, 0.2, (5000, 2))).edges) == 1


def test_pairs_that_wild_rows_would_drown_are_all_found_by_default():
    assert set(weights(elemspark.fit(drawn(GRID, 5000, 0, "scaled", 2)))) >= set(true_weights(GRID))


def test_random_walks_do_not_confirm_each_other():
    first, second = (drawn(unlinked(50), 10_000, seed, "random-walk") for seed in range(2))
    assert len(fit(first).edges) <= 10 and len(diff(first, second).edges) <= 1
