import numpy as np
import pandas as pd
import pytest
from scipy import interpolate

import elemspark
from elemspark import InputError
from elemspark.inference.splines import splines
from elemspark.plan.terms import ranks_of
from elemspark.simulation.causes import curved_tree
from tests.samples import (
    assert_same_network,
    planted,
    precision_and_f1,
    weights,
    with_missing,
    write,
)


@pytest.mark.parametrize(("n", "gaps"), [(2000, 0), (20_000, 0), (6000, 0.1)])
def test_a_tree_of_curves_is_found(n, gaps):
    table, truth = curved_tree(n, 20, np.random.default_rng(0))
    table = with_missing(table, gaps)
    assert precision_and_f1(elemspark.fit(table, transform="curves"), truth)[1] >= 0.95
    assert precision_and_f1(elemspark.fit(table), truth)[1] < 0.8


def test_weak_straight_edges_are_kept_with_their_signs():
    table, truth = planted("hub", p=25, n=700)
    plain, curved = elemspark.fit(table), elemspark.fit(table, transform="curves")
    assert precision_and_f1(curved, truth)[1] >= precision_and_f1(plain, truth)[1] - 0.05
    assert curved.edges.signed.mean() > 0.8


def test_the_splines_equal_scipys():
    scores = np.random.default_rng(0).normal(size=500)
    expected = interpolate.BSpline.design_matrix(ranks_of(scores), np.arange(-3, 9) * 0.4 - 1, 3).toarray()
    np.testing.assert_allclose(splines(scores, 5)[:-1].T / 3, expected, atol=1e-5)


def customers(n=6000, seed=0):
    """Five drivers of churn: one straight, two curved, and two that lie in what is missing."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        rng.normal(size=(n, 6)), columns=["price", "age", "usage", "income", "noise", "tenure"]
    )
    frame["plan"] = rng.choice(["a", "b"], n)
    frame["bill"] = frame.tenure**2 + 0.3 * rng.normal(size=n)
    silent, unsure = rng.random((2, n)) < 0.25
    risk = 0.6 * frame.price + 0.5 * frame.age**2 - np.cos(2 * frame.usage) + silent + unsure - 1.5
    frame["churn"] = rng.random(n) < 1 / (1 + np.exp(-risk))
    return frame.assign(income=frame.income.mask(silent), plan=frame.plan.mask(unsure))


def test_drivers_that_are_curved_or_lie_in_the_gaps_are_found(engine, tmp_path):
    path = write(customers(), tmp_path / "t.parquet", row_group_size=1000)
    network = elemspark.fit(path, transform="curves", missing="level", fdr=0.01, engine=engine)
    drivers = network.neighbours("churn").set_index("neighbour").signed.to_dict()
    assert drivers == {"price": True, "age": False, "usage": False, "income": False, "plan": False}
    assert set(elemspark.fit(customers(), fdr=0.01).neighbours("churn").neighbour) == {"price"}
    assert "(missing)" in set(network.levels.query("name == 'plan'").level)


def test_scores_follow_the_curves_and_the_gaps(tmp_path):
    elemspark.fit(customers(), transform="curves", missing="level").save(tmp_path)
    network, new = elemspark.load(tmp_path), customers(1000, seed=1)
    usual = network.score(new).score
    off_curve = network.score(new.assign(tenure=2.0, bill=0.1))
    assert (off_curve.score > usual.quantile(0.9)).mean() > 0.95
    assert network.score(new.assign(tenure=-2.0, bill=4.0)).score.mean() < usual.mean() + 2.5
    leavers = new.assign(churn=True)
    for name, value in (("income", 0.0), ("plan", "a")):
        known, unknown = (network.score(leavers.assign(**{name: own})) for own in (value, None))
        assert unknown.score.mean() < known.score.mean() + (name == "plan") * np.log(0.375 / 0.25) - 0.1


def test_gaps_at_random_add_no_edge_as_a_level(tmp_path):
    for kind in ("gaussian", "discrete"):
        table, truth = planted(kind=kind, p=10, n=30_000)
        assert set(weights(elemspark.fit(with_missing(table, 0.3), missing="level", fdr=0.001))) == truth


def test_any_saved_statistics_know_the_gaps(tmp_path):
    frame = customers().assign(coupon=lambda f: np.where(f.churn & (f.noise > 0), 1.0, np.nan))
    elemspark.summarize(frame, tmp_path, keep_sample=True)
    saved = elemspark.fit(stats=tmp_path, missing="level")
    assert_same_network(saved, elemspark.fit(frame, missing="level"), 1e-6)
    assert {"income", "plan", "coupon"} <= set(saved.neighbours("churn").neighbour)
    assert np.isfinite(saved.score(frame).score).all()


def test_slices_of_curves_merge_and_a_changed_curve_shows(tmp_path):
    frame = customers(3000)[["tenure", "bill", "noise", "price"]]
    for day in (1, 2, 3):
        elemspark.summarize(frame[day - 1 :: 3], tmp_path, transform="curves", as_of=f"2026-03-0{day}")
    saved = elemspark.fit(stats=tmp_path, exclude="price", fdr=0.001)
    assert set(weights(saved)) == {("bill", "tenure")} and saved.run["n_rows"] == 3000
    after = customers(3000, seed=1)[frame.columns].assign(noise=lambda f: f.noise + f.price.abs())
    assert set(weights(elemspark.diff(frame, after, transform="curves"))) == {("noise", "price")}


@pytest.mark.parametrize(
    "settings",
    [
        {"transform": "curves", "factors": 1},
        {"transform": "curves", "sample": 0},
        {"missing": "level", "solver": "tiles"},
        {"by": "x0", "method": "elementary"},
    ],
)
def test_options_that_clash_are_refused_before_the_input_is_opened(settings):
    with pytest.raises(InputError, match=r"cannot go with .* Remove one, or"):
        elemspark.fit("no such table", engine="local", **settings)
