"""`direct`, `reason` and `via` of the edges."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import elemspark
from tests.dags import direct, ends, f1, linear, public_arrows, random_dag, undirected, verdicts
from tests.samples import planted, public_table, slow, with_missing, write

STREET = {("rain", "wet"): 0.8, ("hose", "wet"): 0.6, ("wet", "slips"): 0.7}
MARRIED = {("hose", "rain"): ("both act on", ["wet"])}


def test_two_causes_of_one_effect_keep_their_edge_but_are_not_direct(engine, tmp_path):
    edges = elemspark.fit(write(linear(STREET), tmp_path / "t.parquet"), engine=engine).edges
    assert verdicts(edges) == MARRIED and direct(edges) == undirected(STREET)
    assert edges[edges.direct][["reason", "via"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "settings",
    [{"solver": "tiles"}, {"method": "elementary", "lam": 0.05}, {"transform": "curves"}, {"sample": 0}],
)
def test_every_way_to_fit_tells_them(settings):
    assert verdicts(elemspark.fit(linear(STREET), **settings).edges) == MARRIED


def test_saved_statistics_tell_them(tmp_path):
    for day in (1, 2):
        elemspark.summarize(linear(STREET, seed=day), tmp_path, as_of=f"2026-03-0{day}")
    network = elemspark.fit(stats=tmp_path, directions=True)
    assert verdicts(network.edges) == MARRIED and ends(network.arrows) == set(STREET)


@pytest.mark.parametrize("settings", [{"adjust": "cloud"}, {"factors": 1, "exclude": "cloud"}])
def test_they_are_told_once_a_common_cause_is_out(settings):
    others = {(f"a{i}", f"b{i}"): 0.5 for i in range(6)}
    rows, cloud = linear(STREET | others), np.random.default_rng(1).normal(size=4000)
    edges = elemspark.fit(rows.add(1.5 * cloud, axis=0).assign(cloud=cloud), **settings).edges
    assert MARRIED.items() <= verdicts(edges).items() and direct(edges) >= undirected(STREET | others)


@pytest.mark.parametrize("as_levels", [["wet"], ["rain", "hose"], ["rain", "hose", "wet", "slips"]])
def test_categories_and_mixed_tables(as_levels):
    rng, rows = np.random.default_rng(2), {}
    for name in ("rain", "hose", "wet", "slips"):
        values = rng.normal(size=6000) + sum(
            w * rows[cause] for (cause, end), w in STREET.items() if end == name
        )
        rows[name] = np.digitize(values, [-0.6, 0.6]) - 1 if name in as_levels else values
    network = elemspark.fit(pd.DataFrame(rows), categorical=as_levels, fdr=0.001, directions=True)
    assert MARRIED.items() <= verdicts(network.edges).items() and direct(network.edges) == undirected(STREET)
    assert ends(network.arrows) == set(STREET)


def test_an_outcome_of_many_causes_is_a_star():
    slopes = {(f"x{i}", "y"): 0.6 for i in range(20)}
    edges = elemspark.fit(linear(slopes)).edges
    assert len(edges) > 200 and direct(edges) == undirected(slopes)


@pytest.mark.parametrize("p", [40, *slow(400)])
def test_a_planted_dag_whatever_the_order_of_the_columns(p):
    rows, truth = random_dag(p, 5000)
    edges = elemspark.fit(rows, plan="off", fdr=0.01).edges
    assert f1(direct(edges), undirected(truth)) > 0.96 > f1(ends(edges), undirected(truth)) + 0.1
    assert verdicts(elemspark.fit(rows[rows.columns[::-1]], plan="off", fdr=0.01).edges) == verdicts(edges)
    effects = {
        (end, effect)
        for pair, (reason, via) in verdicts(edges).items()
        for end in pair
        for effect in via
        if reason == "both act on"
    }
    assert len(effects & truth) > 0.9 * len(effects)


def test_no_common_effect_is_named_where_the_rows_tell_no_direction():
    """Nothing acts on a person's age, so it is nobody's common effect."""
    network = elemspark.fit(public_table("adult"), directions=True)
    assert "arrows_misfit" in [notice.code for notice in network.diagnostics]
    assert {reason for reason, _ in verdicts(network.edges).values()} == {"explained by"}


def test_gaps_and_repeated_rows_are_no_misfit():
    rows, truth = random_dag(25, 3000, seed=1)
    for table in (with_missing(pa.table(rows), 0.2), rows.loc[rows.index.repeat(4)]):
        edges = elemspark.fit(table, time="none").edges
        assert len(direct(edges) & undirected(truth)) >= len(ends(edges) & undirected(truth)) - 1


@pytest.mark.parametrize(
    ("graph", "kind"), [("grid", "gaussian"), ("random", "gaussian"), ("grid", "discrete")]
)
def test_an_undirected_graph_with_cycles_stays_direct_and_gets_no_arrows(graph, kind):
    table, truth = planted(graph, kind, p=49, n=2000)
    network = elemspark.fit(table, directions=True)
    assert direct(network.edges) >= ends(network.edges) & truth and not len(network.arrows)
    assert [notice.code for notice in network.diagnostics] == ["arrows_cycles"]


def test_a_collider_is_told_beside_an_undirected_graph():
    rows = planted("random", p=40, n=4000)[0].to_pandas().join(linear(STREET, seed=1))
    network = elemspark.fit(rows, fdr=0.001, directions=True)
    assert verdicts(network.edges) == MARRIED and ends(network.arrows) == set(STREET)


def test_noisy_gauges_along_a_river_leave_remainders_that_are_explained():
    river = {(f"g{i:02}", f"g{i + 1:02}"): 0.9 for i in range(15)}
    rows = linear(river, 20_000)
    network = elemspark.fit(rows + 0.6 * np.random.default_rng(1).normal(size=rows.shape), directions=True)
    assert direct(network.edges) == set(river) and len(network.edges) > 25
    assert verdicts(network.edges)["g03", "g05"] == ("explained by", ["g04"]) and not len(network.arrows)


def test_a_weak_link_that_nothing_explains_is_direct():
    slopes = STREET | {("a", "b"): 2, ("b", "c"): 2}
    rows = linear(slopes, 20_000).assign(slips=lambda rows: rows.slips + 0.05 * rows.c)
    edges = elemspark.fit(rows).edges
    assert ("c", "slips") in direct(edges)


def test_each_segment_has_its_own_verdicts():
    linked = {("rain", "hose"): -0.8} | STREET
    rows = pd.concat([linear(STREET).assign(town="a"), linear(linked, seed=1).assign(town="b")])
    network = elemspark.fit(rows, by="town")
    by_town = {town: verdicts(edges) for town, edges in network.segments.groupby("segment")}
    assert by_town == {"a": MARRIED, "b": {}} and network.edges.direct.notna().all()


def test_a_diff_says_which_changed_edges_are_direct():
    edges = elemspark.diff(linear(STREET), linear(STREET | {("hose", "wet"): 0}, seed=1)).edges
    assert verdicts(edges) == MARRIED and ("hose", "wet") in direct(edges)


@pytest.mark.slow
def test_published_networks():
    for name in ("bn-ecoli70", "bn-magic-irri", "bn-alarm"):
        network, truth = elemspark.fit(public_table(name), directions=True), public_arrows(name)
        arrows, compelled = ends(network.arrows), public_arrows(name, compelled=True)
        assert f1(direct(network.edges), undirected(truth)) >= 0.97, name
        assert len(arrows & truth) >= 0.9 * len(arrows) and len(arrows & compelled) >= 0.75 * len(compelled)


@pytest.mark.slow
def test_real_systems():
    scores = []
    for name in ("danube-daily", "petshop-latency", "it-web"):
        network, truth = elemspark.fit(public_table(name), directions=True), public_arrows(name)
        scores.append(f1(direct(network.edges, network.leads), undirected(truth)))
        assert len(ends(network.arrows) & truth) >= 0.7 * len(ends(network.arrows)), name
    assert np.mean(scores) >= 0.62
