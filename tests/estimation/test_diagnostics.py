"""Each notice names its columns, and clean tables get neither a notice nor a plan."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark.estimation.search import neighbours
from elemspark.simulation.planted import plant
from tests.samples import drawn, noticed, planted, public_table, unlinked

N = 4000


def noise(rng, p=12):
    return pd.DataFrame(rng.normal(size=(N, p))).add_prefix("x")


def answers(rng):
    return pd.DataFrame(rng.integers(1, 6, (N, 6))).add_prefix("x")


def test_a_matrix_is_named_by_a_fit_and_by_its_slices(tmp_path):
    elemspark.summarize(matrix := noise(np.random.default_rng(0), 24).cov().reset_index(drop=True), tmp_path)
    for network in (elemspark.fit(matrix), elemspark.fit(stats=tmp_path)):
        assert noticed(network, "matrix_as_rows", width=24)


def test_a_search_that_hit_its_cap_names_the_variable(monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_FEATURES", 20)
    table = planted("hub", p=61, n=5000)[0]
    assert noticed(elemspark.fit(table), "search_capped", "x00")
    assert not noticed(elemspark.fit(table, min_weight=0.3), "search_capped")


CLEAN = {
    **{
        graph: lambda rng, graph=graph: planted(graph, p=64, n=N)[0]
        for graph in ("random", "grid", "hub", "chain")
    },
    "mixed": lambda rng: planted("random", "mixed", 16, N)[0],
    "sorted": lambda rng: drawn(plant("chain", "gaussian", 12), N, 0, "sorted"),
    "few rows": lambda rng: drawn(unlinked(30), 40),
    "answers": answers,
    "ages and percentiles": lambda rng: rng.integers(0, 100, (N, 5)),
    "counts": lambda rng: rng.poisson(rng.uniform(0.2, 90, 12), (N, 12)),
    "rates": lambda rng: rng.random((N, 8)),
    "rare flags": lambda rng: pd.DataFrame(rng.random((N, 20)) < 0.01).add_prefix("has_"),
    **{name: lambda rng, name=name: public_table(name) for name in ("bfi", "bn-ecoli70", "bn-magic-irri")},
}


@pytest.mark.sweep
@pytest.mark.parametrize("table", CLEAN)
def test_a_clean_table_gets_no_notice_and_no_plan(table):
    network = elemspark.fit(CLEAN[table](np.random.default_rng(0)))
    assert not network.notices and network.plan.empty
