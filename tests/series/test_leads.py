"""The leads and the same-time edges, against planted series and naive regressions."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import elemspark
from tests.samples import noticed, precision_and_f1, weights
from tests.series.tables import carried, crossing, f1, leads, planted_series, timed


@pytest.mark.parametrize(("p", "n", "lags", "hosts"), [(50, 2000, 3, 1), (20, 40_000, 2, 2000)])
def test_planted_leads_and_edges_are_found(p, n, lags, hosts):
    frame, series = planted_series(p, n, lags, hosts)
    network = elemspark.fit(frame, time="t", lags=lags, entity="host" if hosts > 1 else None)
    assert f1(crossing(leads(network)), crossing(series.leads)) >= 0.95
    assert f1(leads(network), series.leads) >= 0.95
    assert precision_and_f1(network, set(series.model.edges))[1] >= 0.95
    assert (network.notices, network.run["step"], network.run["n_rows"]) == ([], "1h", n)
    assert list(network.leads)[:7] == ["source", "target", "lag", "weight", "theta", "std_error", "q_value"]
    assert network.nodes.set_index("name").status["t"] == "time"


def test_a_lead_is_a_least_squares_slope_and_a_partial_correlation():
    frame, _ = planted_series(lags=2)
    frame["x1"] = 40 * frame.x1 + 1e6
    network = elemspark.fit(frame, time="t", lags=2)
    [(source, target, lag)] = [lead for lead in crossing(leads(network)) if lead[1] == "x1"]
    rows = np.column_stack([frame.x1, frame[source].shift(lag), frame.x1.shift(1), frame.x1.shift(2)])[2:]
    precision = np.linalg.inv(np.cov(rows.T))
    assert leads(network, "theta")[source, target, lag] == pytest.approx(-precision[0, 1] / precision[0, 0])
    assert leads(network)[source, target, lag] == pytest.approx(
        -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
    )
    assert network.nodes.set_index("name")["mean"]["x1"] == pytest.approx(frame.x1.mean(), rel=1e-12)


def test_centring_few_steps_does_not_shrink_the_slopes():
    frame, series = planted_series(6, 48_000, 1, 8000)
    found, at = leads(elemspark.fit(frame, time="t", entity="host"), "theta"), series.model.names.index
    assert found == pytest.approx(
        {(a, b, 1): series.slopes[at(b), at(a)] for a, b, _ in series.leads}, abs=0.03
    )


HOURS = np.arange(1500)[:, None]
SHARED = {
    "daily": 3 * np.sin(2 * np.pi * HOURS / 24),
    "office": 3.0 * ((HOURS % 24 > 8) & (HOURS % 24 < 18) & (HOURS // 24 % 7 < 5)),
    "growth": np.exp(HOURS / 400),
}


@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize("shape", SHARED)
def test_what_the_clock_explains_makes_no_edge_and_hides_none(shape, gaps):
    rng = np.random.default_rng(0)
    values = carried(rng, len(HOURS), 20)
    values[1:, 1] += 0.5 * values[:-1, 0]
    values += SHARED[shape] * rng.uniform(0.5, 2, 20)
    values[rng.random(values.shape) < gaps] = np.nan
    values[:700, 15:] = np.nan if gaps else values[:700, 15:]
    network = elemspark.fit(timed(values), time="t")
    assert ("m0", "m1", 1) in leads(network)
    assert len(crossing(leads(network))) + len(network.edges) <= 3


@pytest.mark.parametrize("drift", [0, 0.2, 1000])
def test_random_walks_are_unrelated(drift):
    steps = np.random.default_rng(1).standard_normal((2000, 50)) + drift
    network = elemspark.fit(timed(steps.cumsum(axis=0), None), time="t")
    assert len(network.variables) == 50
    assert len(crossing(leads(network))) + len(network.edges) <= 1


def test_a_column_may_answer_to_a_walks_change():
    steps = np.random.default_rng(0).standard_normal((2000, 5))
    values = np.column_stack([steps[:, :4].cumsum(axis=0), steps[:, 4] + 0.3 * np.roll(steps[:, 0], 1)])
    found = leads(elemspark.fit(timed(values), time="t", lags=2), "theta")
    assert {lead: found[lead] for lead in crossing(found)} == pytest.approx(
        {("m0", "m4", 1): 0.3, ("m0", "m4", 2): -0.3}, abs=0.06
    )


@pytest.mark.parametrize("hosts", [1, 200])
def test_categories_and_gaps_lead_and_follow(hosts):
    rng, n = np.random.default_rng(0), 8000
    noise = rng.standard_normal((n, 3))
    states = np.zeros((n, 4), int)
    for t in range(1, n):  # each stays as it was, or else is drawn anew
        states[t] = np.where(rng.random(4) < 0.6, states[t - 1], rng.integers(0, 3, 4))
    load = lfilter([1], [1, -0.5], noise[:, 0] + np.roll(states[:, 0] == 1, 1))
    frame = pd.DataFrame(np.array(list("abc"))[states]).add_prefix("state")
    frame = frame.assign(load=load, alarm=np.roll(load, 1) + noise[:, 1] > 1, twin=noise[:, 0] + noise[:, 2])
    frame = frame.astype({"alarm": "boolean"}).mask(rng.random(frame.shape) < 0.05)
    frame = frame.assign(t=np.arange(n) % (n // hosts), host=np.arange(n) // (n // hosts))
    network = elemspark.fit(frame, time="t", **({"entity": "host"} if hosts > 1 else {"exclude": "host"}))
    assert crossing(leads(network)) == {("state0", "load", 1), ("load", "alarm", 1)}
    assert set(weights(network)) == {("load", "twin")}
    assert np.isfinite(network.score(frame).score).all()


@pytest.mark.parametrize(("n_entities", "gaps"), [(4, 0), (3000, 0), (3000, 0.25)])
def test_entities_alone_give_the_network_within_them(n_entities, gaps):
    frame, series = planted_series(9, 9000, 0, n_entities)
    cells = frame.drop(columns=["t", "host"])
    cells = cells.mask(np.random.default_rng(0).random(cells.shape) < gaps)
    frame = cells.assign(host=frame.host, age=frame.host.str.len() + frame.host.str[-1].astype(int))
    network = elemspark.fit(frame.sort_values("x0"), entity="host")
    within = elemspark.fit(
        frame.drop(columns=["host", "age"]) - cells.groupby(frame.host).transform("mean"), sample=0
    )
    assert precision_and_f1(network, set(series.model.edges))[1] >= 0.95
    assert noticed(network, "explained", "age") and network.leads.empty
    strong = {pair: weights(network)[pair] for pair in series.model.edges}
    if gaps:  # where centring by hand would shrink them
        assert np.mean(list(strong.values())) == pytest.approx(0.24, abs=0.015)
    else:
        assert strong == pytest.approx({pair: weights(within)[pair] for pair in strong}, abs=0.005)


def test_the_other_methods_and_transforms_take_a_series():
    frame, series = planted_series(n=3000)
    cells = frame.drop(columns="t")
    ranked = elemspark.fit(np.exp(2 * cells).assign(t=frame.t), time="t", transform="rank")
    assert crossing(leads(ranked)) == crossing(series.leads)
    assert (
        precision_and_f1(elemspark.fit(frame, time="t", method="elementary"), set(series.model.edges))[1]
        > 0.9
    )
    assert elemspark.fit(frame, time="t", lags=0, sample=0).leads.empty
    assert set(leads(elemspark.fit(frame[["x0", "t"]], time="t"))) == {("x0", "x0", 1)}
