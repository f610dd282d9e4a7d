import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import elemspark
from elemspark import InputError
from elemspark.covariance import selection
from elemspark.simulation.causes import with_factors
from elemspark.simulation.planted import plant
from tests.samples import drawn, planted, with_missing


def test_the_precision_is_the_most_likely_one_on_the_graph():
    frame = planted("random", p=40, n=800)[0].to_pandas() * np.geomspace(1e-6, 1e6, 40)
    network = elemspark.fit(frame)
    on_graph, scale = (network.adjacency() + sparse.identity(40)).toarray() != 0, frame.std(ddof=0).to_numpy()
    assert ((network.precision().toarray() != 0) == on_graph).all()
    fitted = network.covariance() / np.outer(scale, scale)
    np.testing.assert_allclose(fitted[on_graph], frame.corr().to_numpy()[on_graph], atol=1e-5)


def test_the_covariance_keeps_the_pairs_that_the_rows_leave_unconfirmed():
    frame = drawn(plant("chain", "gaussian", 12), 2000, kind="heavy-tailed").to_pandas()
    network, unconfirmed = (elemspark.fit(frame, transform="none", **own) for own in ({}, {"sample": 0}))
    assert network.precision().nnz == 12 + 2 * len(network.edges) < unconfirmed.precision().nnz
    np.testing.assert_allclose(
        network.covariance(), np.linalg.inv(unconfirmed.precision().toarray()), atol=1e-5
    )


def under_a_factor():
    return with_factors(plant("chain", "gaussian", 120), 150, 1, 3, np.random.default_rng(0))


def with_copies():
    frame = planted(p=10)[0].to_pandas()
    return frame.assign(copy=-2 * frame.x0, total=frame.x3 + frame.x4 + frame.x8)


TABLES = {
    "a factor and few rows": under_a_factor,
    "many gaps": lambda: with_missing(under_a_factor(), 0.4),
    "copies and totals": with_copies,
    "no edge": lambda: np.random.default_rng(0).normal(size=(50, 3)),
}


@pytest.mark.parametrize("name", TABLES)
def test_it_is_definite_where_the_edges_own_estimates_are_not(name, tmp_path):
    elemspark.fit(TABLES[name]()).save(tmp_path)
    network = elemspark.load(tmp_path)
    precision = network.precision().toarray()
    assert np.linalg.eigvalsh(precision)[0] > 0
    assert ((precision - np.diag(np.diagonal(precision)) != 0) == (network.adjacency().toarray() != 0)).all()
    np.testing.assert_allclose(np.diagonal(network.covariance()), network.nodes["std"] ** 2, rtol=1e-4)


def test_a_component_that_is_too_large_is_shrunk_until_it_is_definite(monkeypatch):
    monkeypatch.setattr(selection, "MOST_SELECTED", 50)
    estimate = sparse.csr_array(sparse.diags([0.6, 1, 0.6], [-1, 0, 1], shape=(300, 300)))
    precision = selection.selected(estimate, estimate).toarray()
    assert np.linalg.eigvalsh(precision)[0] == pytest.approx(0.01) and np.count_nonzero(precision) == 898


def test_only_plain_numbers_have_one():
    network = elemspark.fit(pa.table(planted(kind="mixed")[0]))
    with pytest.raises(InputError, match="plain numeric columns"):
        network.covariance()
