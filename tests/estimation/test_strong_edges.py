"""Edges that nobody doubts survive confirmation, and weak ones are not made strong. No plan helps here."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import elemspark
from tests.profiling.test_rules import carried, chain, is_chain, plain
from tests.samples import weights

fit = partial(elemspark.fit, plan="off")
LINKS = {(f"v{j}", f"v{j + 1}") for j in range(5)}


@pytest.mark.parametrize("seed", range(3))
def test_under_skew(seed):
    frame = np.exp(1.5 * chain(np.random.default_rng(seed).normal(size=(1000, 6)), 0.8))
    assert set(weights(fit(frame))) >= (proposed := set(weights(fit(frame, sample=0))) & LINKS)
    assert len(proposed) >= 4


@pytest.mark.parametrize("settings", [{}, {"time": "t"}, {"adjust": "t"}])
def test_where_gaps_come_in_stretches(settings):
    rng = np.random.default_rng(0)
    frame = chain(lfilter([1], [1, -0.9], rng.normal(size=(9000, 6)), axis=0), 0.98)
    gappy = frame.mask((rng.random((90, 6)) < 0.1).repeat(100, axis=0))
    network, whole = (fit(rows.assign(t=range(9000)), fdr=0.001, **settings) for rows in (gappy, frame))
    assert is_chain(network) and weights(network) == pytest.approx(weights(whole), abs=0.07)


def test_where_the_size_varies_from_block_to_block():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(240, 8))).add_prefix("v")
    frame["v1"] = frame.v0 * np.repeat([0.7, 12, 0.7, 0.7], 60) + frame.v1 / 2
    assert list(weights(fit(frame, fdr=0.001))) == [("v0", "v1")]


def test_but_not_where_customers_or_trends_are_the_same_in_every_block():
    rng = np.random.default_rng(0)
    who = rng.integers(40, size=6000)
    frame = pd.DataFrame(rng.normal(size=(6000, 12)) + 2 * rng.normal(size=(40, 12))[who]).assign(user_id=who)
    assert len(fit(frame).edges) <= 3
    assert len(fit(carried(rng, 6000, 2, 1).assign(v1=rng.normal(size=6000).cumsum())).edges) == 0


def test_growing_series_are_no_formulas_but_their_total_is():
    growth = 0.012 + lfilter([1], [1, -0.9], 0.001 * np.random.default_rng(0).normal(size=(120, 8)), axis=0)
    frame = pd.DataFrame(100 * np.exp(growth.cumsum(axis=0))).add_prefix("v")
    assert set(fit(frame.round(1)).nodes.status) == {"used"}
    assert (
        fit(frame[["v0", "v1"]].assign(total=frame.v0 + frame.v1).round(1)).nodes.status.iloc[-1]
        == "collinear"
    )


def test_a_shared_level_weighs_as_much_as_its_rows_tell():
    rng, found = np.random.default_rng(0), []
    for n_shared in (50, 250, 2500):
        frame = pd.DataFrame({"a": rng.choice(list("abcd"), 5000), "b": rng.choice(list("wxyz"), 5000)})
        frame[:n_shared] = ["isle", "islandic"]
        found.append(weights(fit(frame.sample(frac=1, random_state=0)))["a", "b"])
    information = -(0.01 * np.log(0.01) + 0.99 * np.log(0.99))
    assert (
        found[0] == pytest.approx(np.sqrt(1 - np.exp(-2 * information)), abs=0.03)
        and found[0] < found[1] < 0.99 < found[2]
    )


def test_a_pooled_category_keeps_the_one_that_it_fixes_and_gains_no_other():
    rng, country = np.random.default_rng(0), np.arange(200).repeat(12)
    frame = plain(rng, 2400, 2).assign(country=[f"land {one}" for one in country])
    frame = frame.assign(continent=rng.choice(list("abcde"), 200)[country], coin=rng.choice(list("xy"), 2400))
    assert weights(fit(frame, fdr=0.01)) == {
        ("continent", "country"): 1,
        ("v0", "v1"): pytest.approx(0.6, abs=0.05),
    }


def test_rounded_ratings_join_no_neighbours_of_neighbours():
    ratings = (1.1 * plain(np.random.default_rng(0), 100_000) + 3).round().clip(1, 5)
    assert is_chain(fit(ratings)) and not is_chain(fit(ratings, sample=0))


def test_a_column_with_mistyped_cells_does_not_join_its_neighbours():
    rng = np.random.default_rng(0)
    frame = chain(rng.normal(size=(20_000, 6)), 0.6)
    frame.loc[::400, "v2"] += rng.choice([-12, 12], 50) * frame.v2.std()
    assert ("v1", "v3") in weights(fit(frame, sample=0))
    assert set(weights(fit(frame))) == LINKS


def test_wild_cells_that_the_neighbours_follow_cost_a_triangle_no_edge():
    rng = np.random.default_rng(0)
    frame = chain(rng.normal(size=(20_000, 6)), 0.6)
    frame["v3"] += 0.15 * frame.v1
    frame.loc[::400] *= 10
    assert set(weights(fit(frame))) >= {("v1", "v2"), ("v2", "v3"), ("v1", "v3")}
