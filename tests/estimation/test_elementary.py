import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import elemspark
from elemspark.covariance.thresholds import group_threshold
from elemspark.simulation.planted import plant
from tests.samples import planted, precision_and_f1, public_table


def soft(x, t):
    return np.sign(x) * np.maximum(np.abs(x) - t, 0)


def off_diagonal(matrix, function):
    return np.where(np.eye(len(matrix), dtype=bool), matrix, function(matrix))


def naive_backward(covariance, nu, ridge):
    return np.linalg.inv(off_diagonal(covariance, lambda s: soft(s, nu)) + ridge * np.eye(len(covariance)))


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("ridge", [None, 0.3])
def test_gaussian_equals_its_formula(standardize, ridge):
    x = planted("random", p=30, n=400)[0].to_pandas() * np.linspace(0.5, 2, 30) + 5
    network = elemspark.fit(x, method="elementary", nu=0.05, lam=0.04, ridge=ridge, standardize=standardize)
    covariance = np.corrcoef(x.T) if standardize else np.cov(x.T, ddof=0)
    theta = off_diagonal(naive_backward(covariance, 0.05, ridge or 0.05), lambda b: soft(b, 0.04))
    units = x.std(ddof=0).to_numpy() if standardize else np.ones(30)
    np.testing.assert_allclose(network.precision().toarray(), theta / np.outer(units, units), atol=1e-8)
    partial = np.eye(30) - theta / np.sqrt(np.outer(np.diag(theta), np.diag(theta)))
    np.testing.assert_allclose(network.adjacency().toarray(), partial, atol=1e-8)
    assert 30 < len(network.edges) == np.count_nonzero(np.triu(theta, 1)) < 435


@pytest.mark.parametrize(("penalty", "rho", "a"), [("entry", 1, 1), ("group", 0.5, 2), ("entry", 0.7, 0)])
def test_discrete_equals_its_formula(penalty, rho, a):
    x = planted("chain", "discrete", p=6, n=3000, levels=4)[0].to_pandas()
    x["x0"] = x["x0"].replace({"v3": "v2", "v1": "v0"})
    x["x3"] = x["x3"].replace({"v3": "v2"})
    network = elemspark.fit(x, method="elementary", lam=0.15, penalty=penalty, rho=rho, pseudocount=a)
    expected = {}
    for s, t in itertools.combinations(x.columns, 2):
        counts = pd.crosstab(x[s], x[t])
        backward = rho * np.log((counts + a) / (np.outer(counts.sum(axis=1), counts.sum()) / len(x) + a))
        theta = (
            soft(backward, 0.15)
            if penalty == "entry"
            else backward * max(0, 1 - 0.15 / np.linalg.norm(backward))
        )
        expected |= {(s, j, t, k): value for (j, k), value in theta.stack().items() if value}
    assert expected
    assert {tuple(row[:4]): row[4] for row in network.potentials.to_numpy()} == pytest.approx(
        expected, abs=1e-8
    )
    assert len(network.edges) == len({key[::2] for key in expected})
    shares = network.levels.set_index(["name", "level"]).theta["x1"]
    np.testing.assert_allclose(np.exp(shares), x["x1"].value_counts(normalize=True).sort_index())


@pytest.mark.parametrize("alpha", [2, 3, np.inf])
@pytest.mark.parametrize("seed", range(4))
def test_group_estimator_agrees_with_a_general_optimiser(alpha, seed):
    b, lam, dual = np.random.default_rng(seed).normal(size=6), 0.9, 1 / (1 - 1 / alpha)
    size = np.abs(b)
    # By symmetry, solve for sizes; the last variable bounds the norm, which keeps the infinite case smooth.
    below = (lambda v: v[-1] - v[:-1]) if np.isinf(alpha) else lambda v: v[-1] - np.linalg.norm(v[:-1], alpha)
    near = lambda v: lam**dual - (np.abs(size - v[:-1]) ** dual).sum()  # noqa: E731
    best = optimize.minimize(
        lambda v: v[-1],
        [*0.9 * size, 9],
        method="SLSQP",
        bounds=[*((0, s) for s in size), (0, None)],
        constraints=[{"type": "ineq", "fun": below}, {"type": "ineq", "fun": near}],
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    ours = group_threshold(np.array([b, b / 100]), lam, alpha)
    np.testing.assert_allclose(ours[0], np.sign(b) * best.x[:-1], atol=1e-4)
    assert not ours[1].any()


@given(st.integers(0, 1000), st.floats(1.001, 2), st.sampled_from(["chain", "grid", "random"]))
@pytest.mark.slow
def test_theorem_1_bounds_hold(seed, slack, graph):
    model = plant(graph, "gaussian", 12, seed)
    x, off = model.sample(3000, np.random.default_rng(seed)), ~np.eye(12, dtype=bool)
    truth = model.precision.toarray()[off]
    lam = slack * np.abs(truth - naive_backward(np.cov(x.T, ddof=0), 0.01, 0.01)[off]).max()
    theta = (
        elemspark.fit(x, method="elementary", nu=0.01, lam=lam, standardize=False).precision().toarray()[off]
    )
    error, k = np.abs(theta - truth), np.count_nonzero(truth)
    assert error.max() <= 2 * lam
    assert np.linalg.norm(error) <= 4 * lam * np.sqrt(k)
    assert error.sum() <= 8 * lam * k
    assert not theta[truth == 0].any()


@pytest.mark.slow
def test_defaults_recover_the_random_graph_with_as_many_edges_as_the_refit():
    table, truth = planted("random", p=1600, n=800)
    network = elemspark.fit(table, method="elementary")
    assert precision_and_f1(network, truth)[1] >= 0.80
    assert len(network.edges) == len(elemspark.fit(table).edges)
    again = elemspark.fit(
        table, method="elementary", **{key: network.run[key] for key in ("nu", "ridge", "lam")}
    )
    pd.testing.assert_frame_equal(again.edges, network.edges)


@pytest.mark.slow
def test_an_indefinite_matrix_is_refused_with_values_that_work():
    table = public_table("sp500")
    with pytest.raises(elemspark.InputError, match="not positive definite") as refusal:
        elemspark.fit(table, method="elementary", nu=0.15, ridge=0)
    nu, ridge = re.search(r"--nu (\S+) --ridge (\S+) works", str(refusal.value)).groups()
    assert len(elemspark.fit(table, method="elementary", nu=nu, ridge=ridge).edges)


def test_mixed_tables_and_empty_cells_without_a_pseudocount_are_refused():
    with pytest.raises(elemspark.InputError, match="one kind of column"):
        elemspark.fit(planted(kind="mixed")[0], method="elementary")
    with pytest.raises(elemspark.InputError, match="--pseudocount"):
        elemspark.fit({"a": list("xxyy"), "b": list("uuvv")}, method="elementary", pseudocount=0, lam=0.1)
