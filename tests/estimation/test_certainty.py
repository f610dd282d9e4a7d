"""No weight near ±1 that is an artefact, no neighbour lost to a copy, and no sign that means nothing."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark.simulation.planted import plant
from tests.samples import drawn, noticed, public_table, weights

CHAIN = plant("chain", "gaussian", 6)


def chain(n_rows=5000, seed=0):
    return drawn(CHAIN, n_rows, seed).to_pandas()


@pytest.mark.parametrize("sample", [0, 200_000])
def test_columns_that_start_late_have_no_weight_near_one(sample):
    rng = np.random.default_rng(0)
    prices = rng.normal(size=(3000, 20)).cumsum(axis=0)
    prices[np.arange(3000)[:, None] < rng.integers(0, 2500, 20)] = np.nan
    assert not (elemspark.fit(prices, sample=sample).edges.weight.abs() > 0.97).any()


@pytest.mark.slow
def test_the_census_has_one_exact_edge():
    exact = {
        pair for pair, weight in weights(elemspark.fit(public_table("adult"))).items() if abs(weight) > 0.99
    }
    assert exact == {("education", "education_num")}


@pytest.mark.parametrize("solver", ["dense", "tiles"])
def test_a_renamed_column_keeps_its_neighbours_and_gets_no_edge_to_itself(solver):
    frame, early = chain(), np.arange(5000) < 2500
    network = elemspark.fit(frame.assign(x2=frame.x2.where(early), y=frame.x2.where(~early)), solver=solver)
    assert set(CHAIN.edges) | {("x1", "y"), ("x3", "y")} <= set(weights(network))
    assert ("x2", "y") not in weights(network) and noticed(network, "never_together", pairs=[["x2", "y"]])


EXTRAS = {
    "copy": lambda frame: (frame.x2 * 1.8 + 32).round(1),
    "coarse copy": lambda frame: (frame.x2 * 5).round(),
    "whole numbers": lambda frame: frame.x2.round(),
    "total": lambda frame: (frame.x0 + frame.x2 + frame.x4).round(1),
}


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_rounded_column_costs_no_neighbours_and_hides_no_change(extra):
    before, after = chain(), chain(seed=1)
    after[["x3", "x4", "x5"]] = chain(seed=2)[["x3", "x4", "x5"]]
    before, after = (frame.assign(y=EXTRAS[extra](frame)) for frame in (before, after))
    assert set(CHAIN.edges) <= set(weights(elemspark.fit(before)))
    assert ("x2", "x3") in weights(elemspark.diff(before, after))


def test_a_category_and_its_code_with_gaps_of_their_own_cost_no_neighbours():
    rng = np.random.default_rng(0)
    country = rng.integers(0, 5, 5000)
    data = pd.DataFrame({"country": country, "its_code": country + 10}).astype(str)
    data = data.mask(rng.random(data.shape) < 0.2)
    data[["a", "b"]] = (country[:, None] == [0, 1]) + rng.normal(size=(5000, 2))
    assert set(weights(elemspark.fit(data))) == {("country", "its_code"), ("a", "country"), ("b", "country")}


def test_a_number_that_a_category_fixes_leaves_the_category_its_edges():
    rng = np.random.default_rng(0)
    plan = rng.integers(0, 4, 5000)
    data = {
        "plan": plan.astype(str),
        "price": np.array([5, 9, 20, 35.0])[plan],
        "use": plan + rng.normal(size=5000),
    }
    network = elemspark.fit(data)
    assert set(weights(network)) == {("plan", "price"), ("plan", "use")} and noticed(
        network, "collinear", sources=[["price", ["plan"]]]
    )


@pytest.mark.parametrize("kind", [bool, int])
def test_a_strong_effect_between_rare_events_is_an_edge(kind):
    rng = np.random.default_rng(0)
    flag = rng.random(1_000_000) < 0.004
    outcome = rng.random(1_000_000) < np.where(flag, 0.016, 0.004)
    data = {"flag": flag, "outcome": outcome, "other": rng.random(1_000_000) < 0.004}
    found = weights(elemspark.fit({name: values.astype(kind) for name, values in data.items()}))
    assert found == pytest.approx({("flag", "outcome"): 0.012}, abs=0.004)


def test_only_an_order_gives_a_category_a_sign(tmp_path):
    frame = chain()[["x0", "x1"]]
    sizes = pd.cut(-frame.x0, [-9, -1, 0, 1, 9], labels=["small", "medium", "large", "huge"])
    frame.assign(x0=sizes).to_parquet(path := tmp_path / "t.parquet")
    elemspark.summarize(path, tmp_path / "stats")
    plain = elemspark.fit(frame.assign(x0=sizes.astype(str)))
    assert plain.edges.signed.tolist() == [False] and plain.edges.weight[0] > 0
    for network in (
        elemspark.fit(frame.assign(x0=sizes)),
        elemspark.fit(path),
        elemspark.fit(stats=tmp_path / "stats"),
    ):
        assert network.edges.signed[0] and network.edges.weight[0] == pytest.approx(-plain.edges.weight[0])
    bowl = elemspark.fit(frame.assign(x0=sizes, x1=frame.x0**2 + frame.x1 / 9))
    assert bowl.edges.signed.tolist() == [False]


def test_strength_sums_a_variables_absolute_weights():
    network = elemspark.fit(chain().assign(x1=lambda frame: -frame.x1))
    expected = [network.neighbours(name).weight.abs().sum() for name in network.nodes.name]
    np.testing.assert_allclose(network.nodes.strength, expected)
