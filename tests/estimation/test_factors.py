import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import linalg

import elemspark
from elemspark import InputError
from elemspark.simulation.causes import with_factors
from elemspark.simulation.planted import plant
from tests.kinds import draw
from tests.report.runs import contents_of
from tests.samples import assert_same_network, noticed, planted, precision_and_f1, weights, with_missing


@pytest.mark.parametrize(
    ("graph", "count", "given"), [("random", 1, 1), ("grid", 3, "auto"), ("chain", 8, 8)]
)
def test_the_graph_is_found_beneath_the_factors(graph, count, given):
    model = plant(graph, "gaussian", 100)
    network = elemspark.fit(with_factors(model, 3000, count, 0.7, np.random.default_rng(0)), factors=given)
    assert precision_and_f1(network, set(model.edges))[1] >= 0.93
    assert network.run["n_factors"] == count and not network.notices


@pytest.mark.slow
def test_a_hub_that_cannot_be_told_from_the_factors_is_named():
    model = plant("hub", "gaussian", 100)
    table = with_factors(model, 5000, 8, 0.7, np.random.default_rng(2))
    assert noticed(elemspark.fit(table, factors=8), "hub_as_factor", "x00")
    others = elemspark.fit(table, factors=8, adjust="x00")
    assert not others.notices
    assert precision_and_f1(others, {pair for pair in model.edges if "x00" not in pair})[1] >= 0.93


def test_auto_finds_no_factor_in_a_plain_graph():
    table = planted("grid", p=49, n=2000)[0]
    network = elemspark.fit(table, factors="auto")
    assert network.run["n_factors"] == 0 and network.loadings.empty
    assert_same_network(network, elemspark.fit(table))


@pytest.fixture(scope="module")
def market():
    """Rows of a chain and two factors, the true loadings, and the true covariance."""
    model, rng = plant("chain", "gaussian", 60), np.random.default_rng(0)
    loadings = rng.normal(size=(60, 2))
    cells = model.sample(6000, rng) + rng.normal(size=(6000, 2)) @ loadings.T
    frame = pd.DataFrame(cells, columns=model.names)
    return frame, loadings, np.linalg.inv(model.precision.toarray()) + loadings @ loadings.T


def test_loadings_covariance_and_scores_are_those_of_the_model(market, tmp_path):
    frame, loadings, covariance = market
    elemspark.fit(frame, factors=2).save(tmp_path)
    network = elemspark.load(tmp_path)
    found = network.loadings.pivot(index="name", columns="factor", values="loading").to_numpy()
    assert linalg.subspace_angles(found, loadings).max() < 0.06
    assert np.linalg.norm(network.covariance() - covariance) < 0.05 * np.linalg.norm(covariance)

    precision = np.linalg.inv(covariance)
    expected = ((frame.to_numpy()[:300] @ precision) ** 2 / (2 * np.diagonal(precision))).sum(axis=1)
    np.testing.assert_allclose(network.score(frame[:300]).score, expected, rtol=0.08)
    crash = frame[:300] + 6 * loadings[:, 0]
    assert network.score(crash.mask(np.random.default_rng(0).random(crash.shape) < 0.2)).score.mean() < 30


@pytest.mark.slow
def test_statistics_alone_and_gaps_will_do(market, tmp_path):
    frame, truth = market[0], set(plant("chain", "gaussian", 60).edges)
    elemspark.summarize(frame, tmp_path)
    assert elemspark.fit(stats=tmp_path).run["n_factors"] == 2
    saved = elemspark.fit(stats=tmp_path, factors=2)
    assert_same_network(saved, elemspark.fit(frame, factors=2, sample=0), 1e-6)
    assert precision_and_f1(elemspark.fit(with_missing(pa.table(frame), 0.1), factors=2), truth)[1] >= 0.93


def test_a_factor_that_grows_is_no_changed_edge(market):
    frame, loadings, _ = market
    after = frame[3000:] + np.random.default_rng(1).normal(size=(3000, 2)) @ loadings.T * 2
    changes = elemspark.diff(frame[:3000], after, factors=2)
    assert changes.edges.empty and not changes.notices


@pytest.mark.parametrize("settings", [{}, {"adjust": "side"}, {"by": "side"}])
def test_a_difference_takes_the_same_factors_out_of_both_sides(market, settings):
    frame = market[0].assign(side=["buy", "sell"] * 3000)
    changes = elemspark.diff(frame[:3000], frame[3000:], **settings)
    assert changes.fitted_plan.factors == 2 and len(changes.edges) <= 1


@pytest.mark.slow
def test_the_report_lists_the_columns_that_each_factor_moves_most(market, tmp_path):
    frame, loadings, _ = market
    frame = frame - np.outer(frame @ np.linalg.pinv(loadings)[1], loadings[:, 1])
    elemspark.fit(frame, factors=1).report(tmp_path / "page.html")
    shown = contents_of(tmp_path / "page.html")["loadings"]
    common = frame.corrwith(frame @ np.linalg.pinv(loadings)[0]).abs()
    listed = frame.columns[np.array(shown["node"])[np.argsort(-np.abs(shown["factors"][0]))[:15]]]
    assert len(listed) == 15 and set(listed) < set(common.nlargest(20).index)


def test_a_series_and_categories_have_factors_too(market):
    frame = market[0][:2000].assign(t=np.arange(2000))
    network = elemspark.fit(frame, time="t", factors=2)
    assert precision_and_f1(network, set(plant("chain", "gaussian", 60).edges))[1] >= 0.93
    assert network.score(frame).score[1:].mean() == pytest.approx(30, rel=0.05)

    rng = np.random.default_rng(0)
    votes = pd.DataFrame(rng.normal(size=(3000, 30)) + 0.7 * rng.normal(size=(3000, 1)) > 0).add_prefix("v")
    network = elemspark.fit(votes, factors=1)
    assert len(weights(network)) <= 3 < len(elemspark.fit(votes, factors=0).edges) / 10
    assert set(network.loadings.level) == {"true", "false"}
    assert network.score(votes).score.mean() < 30 * np.log(2) - 2


@pytest.mark.parametrize(
    ("count", "words"), [(3, "three columns for each"), (-1, "0 to 50"), ("some", "auto")]
)
def test_a_count_that_cannot_be_is_refused(count, words):
    with pytest.raises(InputError, match=words):
        elemspark.fit(planted()[0], factors=count)


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "seed"), [(5000, 41), (18_000, 5)])
def test_a_factor_among_shares_is_found_with_their_amounts(n_rows, seed):
    table, truth, _ = draw(["factor", "shares"], n_rows, 30, seed)
    network = elemspark.fit(table)
    assert network.run["n_factors"] == 1
    assert precision_and_f1(network, truth)[1] > 0.95


def test_the_plan_does_not_take_several_factors_for_hubs():
    model = plant("grid", "gaussian", 100)
    network = elemspark.fit(with_factors(model, 5000, 3, 0.7, np.random.default_rng(2)))
    assert network.run["n_factors"] == 3 and precision_and_f1(network, set(model.edges))[1] > 0.95


@pytest.mark.parametrize("seed", [0, 3])
def test_a_factor_that_is_weaker_than_the_graphs_own_directions_is_found(seed):
    table, truth, _ = draw([], 5000, 20, seed)
    rng = np.random.default_rng(seed + 999)
    loadings = rng.uniform(-0.35, 0.35, 20)
    frame = table.to_pandas() + np.outer(rng.standard_normal(5000), loadings)
    assert np.linalg.eigvalsh(table.to_pandas().cov())[-1] > 2 * loadings @ loadings
    network = elemspark.fit(frame)
    found = set(weights(network))
    assert network.run["n_factors"] == 1 and truth <= found and len(found - truth) <= 2
    fitted = network.loadings.set_index("name")["loading"][frame.columns]
    assert abs(np.corrcoef(fitted, loadings)[0, 1]) > 0.95


@pytest.mark.slow
def test_a_factor_that_stands_out_is_taken_though_a_dense_graph_is_likelier():
    """Slightly bent columns and many rows give every pair a little to explain."""
    table, truth, _ = draw(["factor"], 200_000, 12, seed=1)
    bent = np.sinh(0.6 * table.to_pandas() + np.linspace(-1, 1, 12))
    network, dense = (elemspark.fit(bent, transform="none", **flags) for flags in ({}, {"factors": "auto"}))
    assert (network.run["n_factors"], dense.run["n_factors"]) == (1, 0)
    assert truth <= set(weights(network)) and len(network.edges) < len(dense.edges) - 6
