"""Direct leads, and the arrows that time gives."""

import networkx
import numpy as np
import pandas as pd
import pytest

import elemspark
from tests.dags import ends, f1, public_arrows, verdicts
from tests.samples import noticed, public_table


def series(lagged, same_time=(), n_steps=5000, seed=0, carry=0.4):
    """`lagged` has slopes by (cause, effect, lag), and `same_time` by (cause, effect), with causes first."""
    names = sorted({name for link in (*lagged, *same_time) for name in link[:2]})
    cells = np.random.default_rng(seed).standard_normal((n_steps, len(names)))
    for step in range(3, n_steps):
        cells[step] += carry * cells[step - 1]
        for (cause, effect, *lag), slope in (lagged | dict(same_time)).items():
            cells[step, names.index(effect)] += slope * cells[step - sum(lag), names.index(cause)]
    return pd.DataFrame(cells, columns=names).assign(t=range(n_steps))


def test_a_lead_that_passes_through_a_neighbour_at_the_same_step_is_not_direct():
    rows = series({("load", "queue", 1): 0.6}, {("queue", "wait"): 0.9})
    network = elemspark.fit(rows, time="t", directions=True)
    assert verdicts(network.leads) == {
        ("load", "wait"): ("explained by", ["queue"]),
        ("queue", "wait"): ("explained by", ["queue"]),
    }
    [arrow] = network.arrows.itertuples()
    assert (arrow.source, arrow.target, arrow.lag, arrow.basis) == ("load", "queue", 1, "time")
    assert abs(arrow.effect - 0.6) < 3 * arrow.std_error < 0.05


def test_a_lead_beside_an_edge_stays_direct_at_its_own_lag():
    rows = series({("a", "b", 3): 0.4, ("c", "b", 1): 0.15}, {("a", "b"): 0.7})
    leads = elemspark.fit(rows, time="t", lags=3).leads.query("source != target")
    assert {(row.source, row.lag): row.direct for row in leads.itertuples()} == {
        ("a", 3): True,
        ("c", 1): True,
        ("a", 1): False,
    }


def test_the_leads_of_a_lasting_hidden_factor_are_explained_by_it():
    truth = {(f"s{i:02}", f"s{i + 6:02}", 1): 0.4 for i in range(6)}
    rows, factor = series(truth, carry=0), series({("f", "f", 1): 0.4}, seed=1).f
    rows = rows.drop(columns="t").add(factor, axis=0).assign(t=rows.t)
    leads = elemspark.fit(rows, time="t", factors=1).leads
    assert ends(leads[leads.direct]) >= {link[:2] for link in truth}
    assert len(ends(leads[leads.direct])) < 12 < 60 < len(ends(leads))
    assert np.mean(["factor 1" in via for via in leads.via.dropna()]) > 0.8


def test_feedback_is_two_arrows_and_no_cycle():
    rows = series({("price", "sales", 1): -0.4, ("sales", "price", 2): 0.3})
    graph = elemspark.fit(rows, time="t", lags=2, directions=True).to_networkx()
    assert set(graph.edges) == {("price[t-1]", "sales"), ("sales[t-2]", "price")}
    assert networkx.is_directed_acyclic_graph(graph)
    network = elemspark.fit(rows, time="t", lags=2, known=[("*", "price", True), ("price", "sales")])
    assert ends(network.arrows) == {("price", "sales")} and not noticed(network, "known_unlinked")
    assert noticed(network, "known_forbidden_lead", pairs=[["sales", "price"]])


def test_a_covariate_and_a_changed_lead():
    links, same_time = {("load", "queue", 1): 0.6, ("heat", "wait", 1): 0.5}, {("queue", "wait"): 0.9}
    before, after = series(links, same_time), series(links | {("load", "queue", 1): 0}, same_time, seed=1)
    leads = elemspark.diff(before, after, time="t", adjust="heat").leads
    assert ends(leads[leads.direct]) == {("load", "queue")}
    assert verdicts(leads)["load", "wait"] == ("explained by", ["queue"])


@pytest.mark.slow
def test_returns_under_hidden_factors():
    network = elemspark.fit(public_table("finance"), directions=True)
    truth, leads = {(a, b) for a, b in public_arrows("finance") if a != b}, network.leads
    assert f1(ends(leads[leads.direct]), truth) > 0.6 > f1(ends(leads), truth)
    assert len(ends(network.arrows) & truth) > 0.7 * len(ends(network.arrows)) > 20
