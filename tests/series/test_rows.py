"""Rows as they come: in any order, any files and any spelling of their times."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elemspark
from elemspark import InputError
from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.summaries.temporal.cells import Cells
from elemspark.summaries.temporal.steps import Stepping
from elemspark.summaries.temporal.stream import Cutting, InOrder, OfSteps, fingerprints
from elemspark.table.batch import Batch
from tests.samples import noticed, write
from tests.series.tables import assert_same_series, crossing, leads, planted_series

FRAME, SERIES = planted_series(lags=2)
PANEL, _ = planted_series(n=3600, lags=2, n_entities=3)


def fit(data, **settings):
    return elemspark.fit(data, **{"time": "t", "lags": 2, "engine": "local"} | settings)


class Windows(OfSteps):
    """Lists each settled step with its past and its piece's first time, so that nothing can hide in a sum."""

    def __init__(self, cutting):
        self.cutting = cutting

    def add(self, state, settled):
        steps, own = settled.steps, settled.due
        depths = np.minimum(steps.depths(self.cutting.stepping.step), self.cutting.lags)
        begins = self.cutting.pieces(steps.entities[own], steps.times[own])
        pieces = steps.times[own][begins][np.cumsum(begins) - 1]
        windows = (tuple(steps.values[0, at - depths[at] : at + 1].round(6)) for at in own)
        return (state or []) + list(zip(steps.entities[own], steps.times[own], pieces, windows, strict=True))

    def merge(self, first, second):
        return first + second


@given(st.integers(0, 3), st.booleans(), st.integers(0, 999))
def test_any_cutting_among_tasks_settles_each_step_once_with_its_whole_past(lags, by_entity, seed):
    rng = np.random.default_rng(seed)
    entities = np.sort(rng.integers(0, 1 + 3 * by_entity, 80))
    times, values = 990 + np.cumsum(rng.choice([0.0, 1, 1, 1, 3], 80)), rng.standard_normal(80)
    batch = Batch(80, ("x",), [values], entities=entities, times=times)
    cuts = np.unique([0, *rng.integers(0, 80, 6), 80])
    files = [slice(*ends) for ends in pairwise(cuts)]
    ends = np.append(cuts[:-1], cuts[1:] - 1)
    stepping = Stepping(
        Cells(("x",)), Plan("t", "host" if by_entity else None, lags, Step(1, False), Step(1, False))
    )
    cutting = Cutting(stepping, fingerprints(entities[ends], times[ends]))
    in_order, states = InOrder(cutting, Windows(cutting)), [None, None]
    for at in rng.permutation(len(files)):  # as Spark packs files into tasks
        task = rng.integers(2)
        for first in range(files[at].start, files[at].stop, size := rng.integers(1, 12)):
            states[task] = in_order.add(
                states[task], batch.take(slice(first, min(first + size, files[at].stop)))
            )
    states = [in_order.finish(state) for state in states if state]
    settled = in_order.result(in_order.merge(*states) if len(states) > 1 else states[0])[0]

    means, expected = pd.Series(values).groupby([entities, times]).mean().round(6), []
    for entity, time in means.index:
        depth = next(k for k in range(lags + 1) if k == lags or (entity, time - k - 1) not in means.index)
        piece = min(t for t in means[entity].index if t // 1024 == time // 1024) if by_entity else time
        expected.append((entity, time, piece, tuple(means[entity, time - k] for k in range(depth, -1, -1))))
    assert sorted(settled) == expected


@pytest.mark.parametrize("layout", ["in order", "shuffled"])
def test_the_engine_the_files_and_the_order_change_nothing(way, layout, tmp_path, monkeypatch):
    monkeypatch.setattr("elemspark.sources.source._SMALL_CELLS", 0)
    frame, keys = (
        (PANEL.sample(frac=1, random_state=0), {"entity": "host"}) if layout == "shuffled" else (FRAME, {})
    )
    expected = fit(PANEL if keys else FRAME, **keys, sample=900)
    if not keys:
        for engine in ("elemspark.engines.local.LocalEngine", "elemspark.engines.spark.engine.SparkEngine"):
            monkeypatch.setattr(f"{engine}.sorted", None)
    for at, rows in zip((2, 0, 3, 1), np.split(np.arange(len(frame)), [200, 201, 700]), strict=True):
        write(frame.iloc[rows].reset_index(drop=True), tmp_path / f"{at}.parquet", coerce_timestamps="us")
    network = fit(tmp_path, **keys, sample=900, **way)
    assert_same_series(network, expected)
    assert leads(network, "std_error") == pytest.approx(leads(expected, "std_error"), rel=1e-4)


@pytest.mark.slow
def test_a_long_shuffled_panel_is_the_wide_one_with_gaps(engine, tmp_path):
    long = PANEL.melt(["t", "host"]).sample(frac=0.97, random_state=0)
    wide = long.pivot(index=["host", "t"], columns="variable", values="value").reset_index()
    long.to_csv(tmp_path / "long.csv", index=False, date_format="%d/%m/%Y %H:%M")
    network = fit(tmp_path / "long.csv", long="t,variable,value", entity="host", engine=engine)
    assert_same_series(network, expected := fit(wide, entity="host"))
    scores = network.score(tmp_path / "long.csv", engine=engine)
    assert list(scores)[:2] == ["host", "t"]
    scores = scores.assign(t=pd.to_datetime(scores.t, dayfirst=True)).sort_values(["host", "t"])
    np.testing.assert_allclose(scores.score, expected.score(wide).score, rtol=1e-6)


BERLIN = FRAME.t.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin") + pd.Timedelta(days=70)
SPELLINGS = {
    "a zone, over the change to summer time": BERLIN,
    "offsets": BERLIN.map(pd.Timestamp.isoformat),
    "day first": FRAME.t.dt.strftime("%d/%m/%Y %H:%M"),
    "month first": FRAME.t.dt.strftime("%-m/%-d/%y %I:%M %p"),
    "dotted": FRAME.t.dt.strftime("%d.%m.%Y %H:%M:%S"),
    "words": FRAME.t.dt.strftime("%d %b %Y %H:%M"),
    "milliseconds": FRAME.t.astype("int64") // 10**6,
    "jitter": FRAME.t + pd.to_timedelta(np.random.default_rng(0).integers(0, 90, len(FRAME)), "s"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_may_be_written_in_many_ways(spelling, tmp_path):
    frame = FRAME.assign(t=SPELLINGS[spelling])[::-1]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    network = fit(frame if "zone" in spelling else tmp_path / "rows.csv")
    assert_same_series(network, fit(FRAME))
    assert (network.run["step"], network.notices) == ("1h", [])


@pytest.mark.parametrize(
    ("freq", "step"), [("B", "1d without Sat,Sun"), (pd.offsets.MonthEnd(), "1mo"), ("250ms", "250ms")]
)
def test_the_step_is_found(freq, step):
    network = fit(FRAME.assign(t=pd.date_range("1950-01-02", periods=len(FRAME), freq=freq)))
    assert_same_series(network, fit(FRAME))
    assert (network.run["step"], network.notices) == (step, [])


def test_a_weekend_in_which_the_series_moved_on_is_a_gap():
    daily = FRAME.assign(t=pd.date_range("2020-01-06", periods=len(FRAME)))
    weekdays = daily[daily.t.dt.dayofweek < 5]
    network = fit(weekdays)
    assert network.run["step"] == "1d"
    assert_same_series(network, fit(weekdays.assign(t=weekdays.index)))


def test_the_keys_may_be_in_the_index_of_pandas():
    indexed = PANEL.set_index(["host", "t"])
    network = fit(indexed, entity="host")
    assert_same_series(network, fit(PANEL, entity="host"))
    assert network.score(indexed).index.equals(indexed.index)


def test_a_gap_starts_a_new_series_and_a_null_time_is_left_out():
    gone = np.random.default_rng(0).random(len(FRAME)) < 0.1
    network = fit(FRAME.assign(t=FRAME.t.mask(gone)))
    assert noticed(network, "missing_keys", "t", n_rows=gone.sum())
    assert_same_series(network, fit(FRAME.drop(columns="t").mask(np.tile(gone, (6, 1)).T).assign(t=FRAME.t)))
    assert crossing(leads(network)) == crossing(SERIES.leads)


def test_every_averages_uneven_rows():
    rng = np.random.default_rng(0)
    events = FRAME.sample(frac=5, replace=True, random_state=0).reset_index(drop=True)
    events["t"] += pd.to_timedelta(rng.uniform(0, 3599, len(events)), "s")
    events["x0"] += rng.standard_normal(len(events))
    by_hand = events.set_index("t").resample("1h").mean().dropna().reset_index()
    network = fit(events, every="60 minutes")
    assert_same_series(network, expected := fit(by_hand))
    scores = network.score(events)
    assert scores.t.dt.tz_localize(None).tolist() == by_hand.t.tolist()
    np.testing.assert_allclose(scores.score, expected.score(by_hand).score, rtol=1e-6)
    assert noticed(fit(events), "uneven_times", "t")


@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        (PANEL, {"entity": "none"}, "2026-01-05 00:00:00 UTC.*--entity.*--every"),
        (pd.concat([FRAME, FRAME[7:99]]), {}, "2026-01-05 07:00:00.*--entity.*--every"),
        (pd.concat([FRAME, FRAME[7:8]]).melt("t"), {"long": "t,variable,value"}, "for 'x0'.*--every"),
        (FRAME[:99].assign(t=FRAME.t.dt.strftime("%d/%m/%Y %H:%M")), {}, "day or the month"),
        (FRAME.assign(t="soon"), {}, "'soon', which is not a date"),
        (FRAME.assign(t=None), {}, "Every row lacks"),
        (FRAME, {"time": "tt"}, "Did you mean 't'"),
        (FRAME, {"time": "none"}, "needs --time"),
        (FRAME, {"every": "5"}, "has no unit"),
        (FRAME, {"every": "1M"}, "not a duration"),
        (FRAME.assign(t=range(1200)), {"every": "1h"}, "plain numbers"),
        (FRAME[:2], {}, "3 steps of 1h in a row"),
        (FRAME[:0], {}, "no rows"),
        (FRAME.assign(host=range(1200)), {"entity": "host"}, "two different times"),
        (FRAME, {"time": None, "lags": None, "entity": "t"}, "No entity has two rows"),
        (FRAME, {"lags": 200, "memory": 0.01}, "Lower --lags"),
        (FRAME, {"solver": "tiles"}, "dense solver"),
        (FRAME, {"transform": "clr"}, "has negative values"),
        (FRAME.assign(x0=np.inf), {}, "'x0' are infinite"),
    ],
)
def test_what_cannot_work_is_refused_with_its_remedy(data, settings, words):
    with pytest.raises(InputError, match=words):
        fit(data, **settings)
