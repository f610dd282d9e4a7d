"""Each notice names its columns and its remedy, and clean tables get none."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark.estimation.search import neighbours
from elemspark.simulation.planted import plant
from tests.samples import drawn, noticed, planted, public_table, unlinked, weights

N = 4000


def noise(rng, p=12):
    return pd.DataFrame(rng.normal(size=(N, p))).add_prefix("x")


def answers(rng):
    return pd.DataFrame(rng.integers(1, 6, (N, 6))).add_prefix("x")


def coded(frame, code, n_rows):
    frame.loc[1001 : 1000 + n_rows, ["x0", "x1"]] = code
    return frame


def one_hot(rng):
    return noise(rng, 2).join(
        pd.get_dummies(pd.Series(rng.choice(["red", "tan", "blue"], N)), "hue", drop_first=True)
    )


def add_ons(rng):
    return pd.DataFrame(
        np.where(rng.random((N, 1)) < 0.2, "no line", rng.choice(["yes", "no"], (N, 3)))
    ).add_prefix("x")


def spelled(*levels):
    return lambda rng: noise(rng, 1).assign(c=rng.choice(levels, N))


def percentages(rng):
    return pd.DataFrame(100 * rng.dirichlet(np.ones(5), N)).round().join(noise(rng, 2))


CODED = ["missing_code", "x0", "x1"]
CAUSES = {
    "one row of a code": (lambda rng: coded(noise(rng), -999, 1), CODED, {"value": "-999"}),
    "mostly a code": (lambda rng: coded(noise(rng), -9999, 2900), CODED, {"value": "-9999"}),
    "refusals": (lambda rng: coded(answers(rng), 99, 200), CODED, {"value": "99"}),
    "walks": (lambda rng: noise(rng).cumsum(), ["trends", "x0"], {}),
    "trends": (lambda rng: noise(rng).add(np.arange(N) / 1000, axis=0), ["trends", "x0"], {}),
    "a factor": (lambda rng: noise(rng, 30) + rng.normal(size=(N, 1)), ["common_factor"], {}),
    "shares": (lambda rng: rng.dirichlet(np.ones(6), N), ["shares", "x[5]"], {"whole": 1}),
    "rounded percentages": (percentages, ["shares", *"01234"], {"whole": 100}),
    "one-hot": (one_hot, ["one_hot", "hue_red", "hue_tan"], {}),
    "not applicable": (add_ons, ["shared_level", "x0", "x1", "x2"], {"level": "no line"}),
    "case": (spelled("Paris", "paris", "Rome"), ["level_spellings", "c"], {}),
    "spaces": (spelled("a", "a ", "b"), ["level_spellings"], {"examples": [["c", "a", "a "]]}),
    "Unicode": (spelled("\xe9", "e\u0301", "e"), ["level_spellings", "c"], {}),
    "a matrix": (lambda rng: noise(rng).cov().reset_index(drop=True), ["matrix_as_rows"], {"width": 12}),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_cause_is_named_by_a_fit_and_by_its_slices(cause, tmp_path):
    make, code_and_columns, values = CAUSES[cause]
    elemspark.summarize(data := make(np.random.default_rng(0)), tmp_path)
    for network in (elemspark.fit(data), elemspark.fit(stats=tmp_path)):
        assert noticed(network, *code_and_columns, **values)


@pytest.mark.parametrize("settings", [{"sample": 256}, {"transform": "rank"}, {"solver": "tiles"}])
def test_a_code_is_found_outside_the_sample_behind_ranks_and_in_tiles(settings):
    assert noticed(
        elemspark.fit(coded(noise(np.random.default_rng(0)), -999, 2), **settings),
        "missing_code",
        value="-999",
    )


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


@pytest.mark.parametrize("table", CLEAN)
def test_a_clean_table_gets_no_notice(table):
    assert not elemspark.fit(CLEAN[table](np.random.default_rng(0))).notices


def test_the_remedy_for_a_shared_level_works():
    data = add_ons(np.random.default_rng(0))
    assert weights(elemspark.fit(data)) and not weights(elemspark.fit(data, missing_codes=["no line"]))
