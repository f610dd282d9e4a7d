"""The default method against known graphs, with no setting changed."""

import numpy as np
import pyarrow as pa
import pytest

import elemspark
from tests.samples import (
    planted,
    precision_and_f1,
    public_rows,
    public_table,
    public_truth,
    weights,
    with_missing,
)


@pytest.mark.parametrize(
    ("model", "least"),
    [
        (("random", "gaussian", 1600, 800), 0.91),
        (("grid", "gaussian", 900, 500), 0.98),
        (("grid", "discrete", 100, 5000, 0, 2), 0.97),
        (("random", "mixed", 60, 20_000), 0.90),
        (("hub", "gaussian", 244, 20_000), 0.90),
    ],
)
def test_planted_graphs_are_recovered(model, least):
    table, truth = planted(*model)
    assert precision_and_f1(elemspark.fit(table), truth)[1] >= least


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("ecoli70", 0.96),
        ("alarm", 0.92),
        pytest.param("hailfinder", 0.8, marks=pytest.mark.slow),
        pytest.param("hepar2", 0.83, marks=pytest.mark.slow),
    ],
)
def test_bayesian_networks_are_recovered(name, least):
    assert precision_and_f1(elemspark.fit(public_table(f"bn-{name}")), public_truth(f"bn-{name}"))[1] >= least


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("bn-ecoli70", (0.85, 0.85)),
        ("bn-magic-irri", (0.93, 0.66)),
        ("bn-alarm", (0.95, 0.85)),
        ("bn-hepar2", (0.95, 0.66)),
    ],
)
def test_a_fifth_of_the_cells_may_be_missing(name, least):
    precision, f1 = precision_and_f1(elemspark.fit(with_missing(public_table(name), 0.2)), public_truth(name))
    assert precision >= least[0] and f1 >= least[1]


@pytest.mark.slow
def test_the_share_of_false_edges_follows_fdr():
    samples, found = [planted("random", p=100, n=500, seed=seed) for seed in range(20)], []
    for fdr in (0.01, 0.05, 0.2):
        edges = [(set(weights(elemspark.fit(table, fdr=fdr))), truth) for table, truth in samples]
        assert np.mean([len(ours - truth) / len(ours) for ours, truth in edges]) <= 1.5 * fdr
        found.append(sum(len(ours & truth) for ours, truth in edges))
    assert found[0] < found[1] < found[2]


NOISE = {
    "numeric": lambda rng: rng.normal(size=(500, 40)),
    "categorical": lambda rng: rng.choice(list("abcd"), (500, 12), p=[0.6, 0.3, 0.09, 0.01]),
    "rare booleans": lambda rng: rng.random((10_000, 40)) < 0.001,
    "rare 0 and 1": lambda rng: (rng.random((10_000, 40)) < 0.001).astype(int),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", NOISE)
def test_noise_gives_no_edge(kind):
    assert (
        sum(elemspark.fit(NOISE[kind](np.random.default_rng(seed))).edges.empty for seed in range(100)) >= 90
    )


def groups_of(name):
    """Each variable's party, trait or operon. The genes of an operon share their first three letters."""
    if name == "riboflavin":
        return {gene: gene[:3] for gene in public_table(name).column_names}
    return dict(public_rows(f"{name}/labels.csv"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "strongest", "least"), [("senate109", 100, 0.9), ("bfi", 25, 0.75), ("riboflavin", 200, 0.6)]
)
def test_strong_edges_of_real_tables_stay_within_known_groups(name, strongest, least):
    group, edges = groups_of(name), list(weights(elemspark.fit(public_table(name))))[:strongest]
    assert sum(group[a] == group[b] for a, b in edges) >= least * strongest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "known"),
    [
        (
            "adult",
            {("education", "education_num"), ("marital_status", "relationship"), ("relationship", "sex")},
        ),
        ("mushroom", {("class", "odor")}),
        ("tep", {("xmeas_01", "xmv_03"), ("xmeas_12", "xmv_07"), ("xmeas_15", "xmv_08")}),  # control loops
    ],
)
def test_real_tables_fit(name, known):
    network = elemspark.fit(public_table(name))
    assert known <= set(weights(network))
    assert network.edges.weight.between(-1, 1).all() and np.isfinite(network.edges.theta).all()


@pytest.mark.parametrize("name", ["senate109", "bfi", "adult", "mushroom", "tep"])
def test_real_columns_that_are_shuffled_apart_have_no_small_q_value(name):
    """They keep their skew, gaps and rare levels, and lose all dependence."""
    table, rng = public_table(name), np.random.default_rng(0)
    apart = pa.table([column.take(rng.permutation(len(table))) for column in table], table.column_names)
    assert len(elemspark.fit(apart, min_weight=0).edges) <= 1


@pytest.mark.slow
def test_strong_stock_edges_stay_within_a_sector():
    sector = dict(public_rows("sp500/labels.csv"))
    strongest = list(weights(elemspark.fit(public_table("sp500"), transform="rank")))[:900]
    assert sum(sector[a] == sector[b] for a, b in strongest) >= 0.75 * 900


@pytest.mark.slow
@pytest.mark.full
def test_strong_protein_edges_are_contacts():
    table = public_table("pf00014")
    site = {name: at for at, name in enumerate(table.column_names)}
    distant = [(a, b) for a, b in weights(elemspark.fit(table)) if abs(site[a] - site[b]) > 4][:53]
    assert len(set(distant) & public_truth("pf00014")) >= 0.75 * 53
