"""No edge is reported while its 95% interval holds 0."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from tests.samples import precision_and_f1, public_table, public_truth, weights, with_missing


def holding_zero(table):
    return table[table.weight.abs() <= 1.96 * table.std_error]


def near_copies(seed, n_rows=70, n_groups=40):
    """Ten noisy copies of each hidden value, so that one end's neighbours often explain a pair away."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(n_rows, n_groups)).repeat(10, axis=1)
    return pd.DataFrame(hidden + rng.uniform(0.1, 0.7, 10 * n_groups) * rng.normal(size=hidden.shape))


@pytest.mark.parametrize("fdr", [0.05, 0.3])
def test_a_pair_that_one_end_explains_away_is_no_edge(fdr):
    edges = elemspark.fit(near_copies(0), fdr=fdr, plan="off").edges
    assert len(edges) > 300 and holding_zero(edges).empty


def test_nor_is_it_one_within_a_segment():
    rows = pd.concat([near_copies(seed, 150, 8).assign(shop=f"s{seed}") for seed in range(3)])
    network = elemspark.fit(rows.rename(columns=str), by="shop", plan="off")
    assert len(network.segments) > 100
    assert holding_zero(network.segments).empty and holding_zero(network.edges).empty


def test_an_edge_of_a_sure_sign_and_a_wild_size_stays_with_a_wide_interval():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(240, 8))).add_prefix("v")
    frame["v1"] = frame.v0 * np.repeat([0.7, 12, 0.7, 0.7], 60) + frame.v1 / 2
    frame.loc[70, ["v0", "v1"]] = 15, -20
    network = elemspark.fit(frame, plan="off")
    assert ("v0", "v1") in weights(network) and holding_zero(network.edges).empty
    edge = network.edges.query("source == 'v0' and target == 'v1'").iloc[0]
    assert edge.std_error > edge.weight / 3


@pytest.mark.slow
def test_edges_among_categories_with_gaps_are_judged_by_their_last_intervals():
    """The first, large regressions give them wide intervals."""
    network = elemspark.fit(with_missing(public_table("bn-alarm"), 0.2))
    assert precision_and_f1(network, public_truth("bn-alarm"))[1] > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("name", ["riboflavin", "mushroom", "senate109"])
def test_in_public_tables(name):
    edges = elemspark.fit(public_table(name)).edges
    assert len(edges) > 40 and holding_zero(edges).empty
