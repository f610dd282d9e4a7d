"""Segments, weights, telling gaps and curves in series that do follow their past."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import elemspark
from elemspark.estimation.temporal.totals import Totals
from elemspark.lake.slices import Slice, Slices
from elemspark.model.features import Features
from elemspark.model.variables import describe
from elemspark.util.errors import InputError
from elemspark.util.files import locate
from tests.metrics import hosts
from tests.samples import flags, slow, summary_of, weights, write
from tests.series.tables import assert_same_series, carried, crossing, leads, planted_series, timed

STRICT = {"fdr": 0.001}


def keyed_series(n_entities, n=6000):
    frame, series = planted_series(6, n, n_entities=n_entities)
    keys = {"time": "t"} | ({"entity": "host"} if n_entities > 1 else {})
    return frame, keys, (set(series.model.edges), crossing(series.leads))


def links(network):
    return set(weights(network)), crossing(leads(network))


def in_slices(folder, frame, **settings):
    for day, times in enumerate(np.array_split(np.unique(frame.t), 4), 1):
        elemspark.summarize(frame[frame.t.isin(times)], folder, as_of=f"2026-03-0{day}", **settings)
    return elemspark.fit(stats=folder, **STRICT)


def shifted_by(frame, segment):
    numbers = frame.filter(like="x")
    return frame.assign(g=segment, **numbers.add(4.0 * (segment == segment[0]), axis=0))


@pytest.mark.parametrize("n_entities", [1, 30])
@pytest.mark.parametrize("spell", [25, *slow(1)])
def test_a_series_that_passes_through_segments_keeps_its_past(tmp_path, n_entities, spell):
    frame, keys, truth = keyed_series(n_entities)
    frame = shifted_by(frame, np.repeat(np.random.default_rng(0).choice(list("abc"), 6000 // spell), spell))
    network = elemspark.fit(frame, by="g", **keys, **STRICT)
    assert links(network) == truth and not network.notices and not network.fitted_plan.segment_in_key
    assert links(elemspark.fit(frame.drop(columns="g"), **keys, **STRICT)) != truth
    assert {
        level: set(zip(own.source, own.target, strict=True))
        for level, own in network.segments.groupby("segment")
    } == dict.fromkeys("abc", truth[0])
    assert network.score(frame).score.mean() == pytest.approx(3, rel=0.05)
    assert links(in_slices(tmp_path, frame, by="g", **keys)) == truth


@pytest.mark.parametrize("jitter", [0, 1200])
def test_segments_with_series_of_their_own_need_no_entity(jitter):
    rng, stores = np.random.default_rng(0), []
    for i, slope in enumerate([0, 0, 0.6]):
        values = carried(rng, 3000, 4, 0.7) + 5 * i
        values[:, 1] += slope * values[:, 0]
        values[1:, 3] += 0.5 * values[:-1, 2]
        store = timed(values).assign(store=f"s{i}")
        stores.append(store.assign(t=store.t + pd.Timedelta(seconds=jitter * i * i // 3)))
    network = elemspark.fit(frame := pd.concat(stores), time="t", by="store", **STRICT)
    assert (
        network.fitted_plan.segment_in_key
        and network.run["step"] == "1h"
        and ("m2", "m3", 1) in leads(network)
    )
    assert network.segments[["segment", "source", "target"]].to_numpy().tolist() == [["s2", "m0", "m1"]]
    assert network.differing_edges.select(["source", "target"]).to_pylist() == [
        {"source": "m0", "target": "m1"}
    ]
    assert network.score(frame).score.notna().all()


def test_slices_merge_whether_or_not_an_entity_changed_its_segment_in_them(tmp_path):
    frame, keys, truth = keyed_series(30)
    host, hour = frame.host.str[1:].astype(int).to_numpy(), (frame.t - frame.t.min()) // pd.Timedelta("1h")
    frame = shifted_by(frame, np.where((host % 2 == 0) ^ ((hour > 170) & (host < 8)), "old", "new"))
    assert links(in_slices(tmp_path, frame, by="g", keep_sample=True, **keys)) == truth
    store = Slices(*locate(str(tmp_path)))
    plans = [Slice.from_record(store, record).plan for record in store.records()]
    assert [plan.segment_in_key for plan in plans] == [True, True, True, False]


def test_weighted_sums_within_entities_equal_a_naive_formula():
    rng = np.random.default_rng(0)
    for size in (5, 200):  # short entities are centred as they pass, and long ones by a pass for their means
        host, w = np.arange(2000) // size, rng.gamma(1, size=2000)
        frame = pd.DataFrame(rng.normal(size=(2000, 3)) + host[:, None], columns=list("xyz"))
        summary = summary_of(frame.assign(host=host, w=w), entity="host", weights="w")
        features = Features.from_margins(describe(summary.margins, 50), summary.margins)
        masses = np.bincount(host, w)
        left = (
            frame.to_numpy() - (frame.mul(w, axis=0).groupby(host).sum().to_numpy() / masses[:, None])[host]
        )
        expected = left.T * w @ left / (w.sum() - (np.bincount(host, w**2) / masses).sum())
        actual = Totals.from_sums(summary.sums, summary, features).covariance()
        np.testing.assert_allclose(actual * np.outer(features.std, features.std), expected, atol=1e-9)


def test_weights_choose_whose_lead_counts_and_their_scale_changes_nothing(tmp_path):
    rng, hosts = np.random.default_rng(0), []
    for host in range(80):
        values = carried(rng, 60, 4)
        values[1:, 1 if host < 8 else 3] += 0.5 * values[:-1, 0]
        values[:, 2] += 0.5 * values[:, 0]
        hosts.append(timed(values).assign(host=host, w=1e3 if host < 8 else 1.0))
    frame, keys = pd.concat(hosts), {"time": "t", "entity": "host"}
    plain, network = elemspark.fit(frame, exclude="w", **keys), elemspark.fit(frame, weights="w", **keys)
    assert ("m0", "m3", 1) in leads(plain) and ("m0", "m3", 1) not in leads(network)
    assert leads(network, "theta")["m0", "m1", 1] == pytest.approx(0.5, abs=0.1)
    assert_same_series(elemspark.fit(frame.assign(w=frame.w * 1e-6), weights="w", **keys), network, 1e-5)


def test_a_row_of_no_weight_is_left_out_in_any_order():
    frame, keys, _ = keyed_series(5, 2000)
    frame = frame.assign(w=np.random.default_rng(0).integers(0, 8, 2000))
    shuffled = elemspark.fit(frame.sample(frac=1, random_state=0), weights="w", **keys)
    assert_same_series(shuffled, elemspark.fit(frame[frame.w > 0], weights="w", **keys), 1e-6)


def test_a_gap_can_lead_and_be_led(tmp_path):
    values = carried(np.random.default_rng(0), 6000, 4)
    is_down = np.append(False, values[:-1, 0] > 1)
    values[1:, 2] += 1.5 * is_down[:-1]
    frame = timed(values).assign(m1=np.where(is_down, np.nan, values[:, 1]))
    network = elemspark.fit(frame, time="t", missing="level", **STRICT)
    assert links(network) == (set(), {("m0", "m1", 1), ("m1", "m2", 1)})
    assert not crossing(leads(elemspark.fit(frame, time="t", **STRICT))) & links(network)[1]
    assert links(in_slices(tmp_path, frame, time="t", missing="level")) == links(network)
    with pytest.raises(InputError, match="made with --missing level"):
        elemspark.fit(stats=tmp_path, missing="pairwise")


def test_curves_find_bent_leads_and_join_no_two_effects_of_one_past():
    values = carried(np.random.default_rng(0), 8000, 5, 0.6)
    effects = 1.5 * np.column_stack([np.cos(1.5 * values[:-1, 0]), np.abs(values[:-1, 0])])
    values[1:, 1:3] += lfilter([1], [1, -0.6], effects, axis=0)
    values[:, 4] += values[:, 3] ** 2
    network = elemspark.fit(timed(values), time="t", transform="curves", **STRICT)
    assert set(weights(network)) == {("m3", "m4")} and {("m0", "m1", 1), ("m0", "m2", 1)} <= set(
        leads(network)
    )
    assert ("m0", "m1", 1) not in leads(elemspark.fit(timed(values), time="t", transform="rank", **STRICT))


def test_curves_make_no_edge_of_a_shared_cycle():
    frame, keys, truth = keyed_series(30, 12_000)
    numbers = frame.filter(like="x").add(2 * np.sin(frame.t.dt.hour * np.pi / 12), axis=0)
    assert links(elemspark.fit(frame.assign(**numbers), transform="curves", **keys, **STRICT))[0] == truth[0]


OPTIONS = {
    "by": {"by": "g", "weights": "w", "missing": "level"},
    "curves": {"transform": "curves", "weights": "w"},
}


@pytest.mark.parametrize("options", OPTIONS)
def test_both_engines_and_every_command_take_the_options(spark, cli, tmp_path, options):
    (frame, keys, _), rng = keyed_series(10, 2000), np.random.default_rng(0)
    frame = frame.assign(
        g=rng.choice(list("ab"), 2000), w=rng.gamma(3, size=2000), x0=frame.x0.mask(rng.random(2000) < 0.05)
    )
    path = write(frame, tmp_path / "rows.parquet", row_group_size=300, coerce_timestamps="us")
    settings, lake = OPTIONS[options] | keys | {"columns": "x*"}, tmp_path / "lake"
    cli("fit", path, "--out", lake, "--engine", "spark", *flags(settings))
    here = elemspark.fit(path, engine="local", **settings)
    assert_same_series(elemspark.load(lake), here, 1e-4)
    cli("score", path, "--model", lake, "--out", tmp_path / "scores", "--engine", "spark")
    scores = pd.read_parquet(tmp_path / "scores").score
    assert scores.sum() == pytest.approx(here.score(path, engine="local").score.sum(), rel=1e-3)
    cli("report", lake, "--out", tmp_path / "page.html")
    turned = elemspark.diff(frame, frame.assign(x5=-frame.x5), **settings)
    assert len(turned.edges) and (turned.edges.target == "x5").all()


def test_one_column_can_be_both_the_entity_and_the_segment():
    network = elemspark.fit(hosts(0, 2, 3), time="at", entity="host", by="host")
    assert network.run["n_segments"] == 3 and len(network.edges.query("weight > 0.3")) == 7
