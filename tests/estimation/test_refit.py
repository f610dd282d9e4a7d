import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import elemspark
from elemspark.estimation.search.blockwise import select_blocks
from elemspark.estimation.search.stepwise import Admission
from elemspark.simulation.planted import plant
from tests.samples import (
    assert_same_network,
    covariances_of,
    noticed,
    planted,
    precision_and_f1,
    weights,
    with_missing,
)


def statuses(network):
    return dict(zip(network.nodes.name, network.nodes.status, strict=True))


def test_statistics_equal_least_squares_likelihood_ratios():
    table = planted("random", "mixed", p=8, n=20_000)[0]
    source, _ = covariances_of(table)
    one = select_blocks(source.problems([np.arange(8)])[0], source.shapes, Admission(1e-3, 0))
    frame = table.to_pandas()
    names = [*frame.columns[::2], *frame.columns[1::2]]

    def rss(members):
        design = np.column_stack(
            [np.ones(len(frame)), *(pd.get_dummies(frame[[names[m]]], drop_first=True) for m in members)]
        )
        return np.linalg.lstsq(design.astype(float), frame[names[0]], rcond=None)[1][0]

    chosen = set(one.candidates[one.selected])
    expected = [len(frame) * np.log(rss(chosen - {c}) / rss(chosen | {c})) for c in one.candidates]
    assert chosen
    np.testing.assert_allclose(one.statistic, expected, rtol=0.01)


def test_theta_and_weight_estimate_the_true_precision():
    model = plant("chain", "gaussian", 6)
    network = elemspark.fit(3 * model.sample(200_000, np.random.default_rng(0)))
    np.testing.assert_allclose(9 * network.precision().toarray(), model.precision.toarray(), atol=0.015)
    np.testing.assert_allclose(network.edges.weight, 0.4, atol=0.01)


def test_potentials_show_which_levels_go_together():
    network = elemspark.fit(planted("chain", "discrete", p=3, n=40_000)[0])
    block = network.potentials.query("source == 'x0' and target == 'x1'").pivot(
        index="source_level", columns="target_level", values="theta"
    )
    np.testing.assert_allclose(block, 0.4 * np.outer([-1, 0, 1], [-1, 0, 1]), atol=0.08)
    assert network.edges.set_index(["source", "target"]).theta["x0", "x1"] == pytest.approx(
        np.linalg.norm(block)
    )


def test_the_level_that_sorts_last_is_positive():
    x = np.random.default_rng(0).normal(size=500)
    network = elemspark.fit({"x": x, "answer": np.where(x > 0, "no", "yes")})
    assert network.nodes.positive_level.dropna().tolist() == ["yes"]
    assert network.edges.weight[0] == pytest.approx(np.corrcoef(x, x <= 0)[0, 1])


@pytest.mark.parametrize("transform", ["none", "rank"])
def test_order_batching_and_units_change_nothing(transform):
    frame = with_missing(planted("random", "mixed", p=16, n=3000)[0], 0.05).to_pandas()
    changed = (
        frame.sample(frac=1, random_state=0)
        .iloc[:, ::-1]
        .assign(x00=lambda f: f.x00 * 1e-7, x02=lambda f: f.x02 * 300 + 9)
    )
    assert_same_network(
        elemspark.fit(changed, transform=transform), elemspark.fit(frame, transform=transform)
    )


def test_rank_undoes_a_monotone_distortion():
    frame = planted(n=900)[0].to_pandas()
    assert_same_network(
        elemspark.fit(np.exp(3 * frame), transform="rank"), elemspark.fit(frame, transform="rank")
    )


def test_degenerate_columns_do_not_poison_the_others():
    frame = planted("grid", "mixed", p=9, n=4000)[0].to_pandas()
    dirty = frame.assign(
        constant=0.1,
        empty=np.nan,
        y_copy=-2 * frame.x0,
        y_relabelled=frame.x1 + "!",
        total=frame.x0 + frame.x4 + frame.x8,
        once=["a"] * 3999 + ["b"],
    )
    network = elemspark.fit(dirty)
    unusual = {name: status for name, status in statuses(network).items() if status != "used"}
    assert unusual == {
        "constant": "constant",
        "empty": "empty",
        "once": "rare",
        "y_copy": "duplicate",
        "y_relabelled": "duplicate",
        "total": "collinear",
    }
    exact = {
        ("x0", "y_copy"): -1,
        ("x1", "y_relabelled"): 1,
        ("total", "x0"): 1,
        ("total", "x4"): 1,
        ("total", "x8"): 1,
    }
    assert weights(network) == pytest.approx(weights(elemspark.fit(frame)) | exact, abs=1e-8)
    assert set(unusual) <= {name for notice in network.diagnostics for name in notice.columns}


def test_min_weight_stops_a_huge_table_from_linking_everything():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2_000_000, 4)) + 0.1 * rng.normal(size=(2_000_000, 1))
    assert (len(elemspark.fit(x).edges), len(elemspark.fit(x, min_weight=0).edges)) == (0, 6)


def test_missing_policies():
    table = with_missing(planted(n=2000)[0], 0.02)
    assert_same_network(elemspark.fit(table, missing="drop"), elemspark.fit(table.drop_null()))
    assert_same_network(elemspark.fit(table.to_pandas().to_dict("list")), elemspark.fit(table))  # NaN is null
    with pytest.raises(elemspark.InputError, match="'x0' has missing cells"):
        elemspark.fit(table, missing="error")


def test_a_pair_that_shares_few_rows_is_judged_on_those():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 4000))
    a[:1998], b[2002:] = np.nan, np.nan
    b[1998:2002] = a[1998:2002] + 0.01 * rng.normal(size=4)
    assert elemspark.fit(
        {"a": a, "b": b, "c": rng.normal(size=4000), "d": rng.normal(size=4000), "e": rng.normal(size=4000)},
        fdr=0.01,
    ).edges.empty


def test_a_constant_beside_a_counter_is_a_run_with_no_edges():
    network = elemspark.fit({"a": [1, 1, 1], "b": [1, 2, 3]})
    assert network.edges.empty and noticed(network, "constant", "a")


def test_a_wide_table_needs_no_inverse_to_find_its_graph(monkeypatch):
    model = plant("grid", "gaussian", 900)
    table = model.table(800, np.random.default_rng(0))
    inverted = elemspark.fit(table, sample=0)
    monkeypatch.setattr("elemspark.covariance.dense._CHEAP_INVERSE", 0)
    spared = elemspark.fit(table, sample=0)
    assert inverted.run["nu"] > 0 and spared.run["nu"] is None
    with_it, without = (precision_and_f1(one, set(model.edges))[1] for one in (inverted, spared))
    assert without > max(0.97, with_it - 0.005)


@pytest.mark.parametrize("method", ["refit", "elementary"])
@pytest.mark.parametrize("shape", [(30, 100), (10, 120), (2, 5)])
def test_more_columns_than_rows_is_fine(shape, method):
    network = elemspark.fit(np.random.default_rng(0).normal(size=shape), method=method)
    assert network.run["n_variables"] == shape[1] and len(network.edges) <= 1


@pytest.mark.parametrize("kind", [int, bool])
def test_a_column_with_two_ones_is_named_and_harmless(kind):
    table, truth = planted()
    network = elemspark.fit(table.append_column("flag", pa.array((np.arange(600) < 2).astype(kind))))
    assert set(weights(network)) >= truth and noticed(network, "nearly_constant", "flag")


def test_the_rarest_levels_are_pooled_and_identifiers_left_out():
    rng = np.random.default_rng(0)
    city = rng.zipf(1.5, 5000) % 300
    data = {
        "city": city.astype(str),
        "x": (city == 1) + rng.normal(size=5000),
        "key": [f"k{at}" for at in range(5000)],
        "n": np.arange(5000),
        "user_id": city,
    }
    assert statuses(elemspark.fit(data, max_levels=10))["city"] == "identifier"
    network = elemspark.fit(data, max_levels=10, categorical="city")
    assert statuses(network) == {
        "city": "used",
        "x": "used",
        "key": "identifier",
        "n": "identifier",
        "user_id": "identifier",
    }
    assert (~network.levels.pooled).sum() == 9 and "(other)" in set(network.potentials.source_level)
    assert statuses(elemspark.fit(data, numeric=["n"], categorical=["key"]))["n"] == "used"


def test_limits_are_refused_with_a_remedy():
    many = np.arange(120_000) % 60_000
    data = {"many": many.astype(str), "x": many % 7, "y": many % 14}
    assert statuses(elemspark.fit(data))["many"] == "too_many_levels"
    with pytest.raises(elemspark.InputError, match="more than 50,000 distinct"):
        elemspark.fit(data, categorical=["many"])
    with pytest.raises(elemspark.InputError, match=r"most levels are 'zip' \(9,000\).*--memory"):
        elemspark.fit({"zip": (many % 9000).astype(str), "x": many % 7}, categorical="zip", memory=1e-4)
    with pytest.raises(elemspark.InputError, match="dense solver cannot run"):
        elemspark.fit(np.ones((2, 5000)), memory=0.1, solver="dense")


def test_a_pandas_category_of_numbers_is_categorical():
    frame = planted(p=2)[0].to_pandas().round().astype({"x1": "category"})
    assert elemspark.fit(frame).nodes.kind.tolist() == ["numeric", "categorical"]


@pytest.mark.parametrize("p", [400, 1100])
def test_a_common_factor_does_not_make_the_order_matter(p):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, p)) + rng.normal(size=(1500, 1)) * rng.uniform(0.2, 1, p)
    shuffled = rng.permutation(x)
    first, second = (elemspark.fit(rows, sample=0, factors=0) for rows in (x, shuffled))
    assert first.run["ridge"] == second.run["ridge"]
    assert_same_network(second, first)
    if p == 400:  # one edge that the rows doubt by chance must not take others with it
        assert (
            precision_and_f1(elemspark.fit(x, factors=0), set(weights(elemspark.fit(shuffled, factors=0))))[1]
            >= 0.99
        )
