"""A run's plan says how its table was read, and comes back whole from the lake."""

import json

import numpy as np
import pytest

import elemspark
from elemspark.model.stored_plan import plan_to_tables
from tests.samples import ROOT, planted

AT = np.arange(600)
FRAME = np.exp(planted(p=6)[0].to_pandas()).assign(t=AT, host=AT // 100, g=AT % 3, w=1.0 + AT % 2)


def decisions(network):
    return {tuple(row.values())[:4] for row in network.tables["plan"].to_pylist()}


def test_a_plain_fit_decides_nothing():
    assert not decisions(elemspark.fit(planted(p=6)[0]))


def test_the_table_has_each_flags_decision(tmp_path):
    settings = {"time": "T", "adjust": "x0", "transform": "rank", "missing_codes": "x1=-9,gone"}
    elemspark.fit(FRAME[["t", "x0", "x1"]], **settings).save(tmp_path)
    assert decisions(elemspark.load(tmp_path)) == {
        (None, "lags", "1", "flag"),
        (None, "step", "1", "profile"),
        (None, "transform", "rank", "flag"),
        (None, "missing_code", "gone", "flag"),
        ("t", "role", "time", "flag"),
        ("x0", "role", "covariate", "flag"),
        ("x0", "missing_code", "gone", "flag"),
        ("x0", "transform", "normal_scores", "flag"),
        ("x0", "terms", "curve 2,curve 3,curve 4", "flag"),
        ("x1", "missing_code", "-9", "flag"),
        ("x1", "missing_code", "gone", "flag"),
        ("x1", "transform", "normal_scores", "flag"),
    }


@pytest.mark.parametrize(
    "settings",
    [
        {"by": "g", "weights": "w", "missing": "level", "categorical": "host"},
        {"time": "t", "entity": "host", "every": 2, "lags": 2, "factors": "auto"},
        {"columns": "x*", "transform": "clr", "adjust": "w", "missing_codes": "x2=7"},
        {"transform": "curves"},
        {},
    ],
)
def test_a_plan_that_is_read_back_writes_the_same_tables(settings):
    network = elemspark.fit(FRAME, **settings)
    for name, table in plan_to_tables(network.fitted_plan).items():
        assert table == network.tables[name]


def test_slices_give_the_codes_of_them_all(tmp_path):
    for day, code in ((1, "x0=-9"), (2, "x0=-8,x1=0")):
        elemspark.summarize(
            FRAME[day::2].filter(like="x"), tmp_path, as_of=f"2026-01-0{day}", missing_codes=code
        )
    assert elemspark.fit(stats=tmp_path).fitted_plan.codes == {"x0": {"-9", "-8"}, "x1": {"0"}}


def test_an_older_run_gets_the_plan_of_its_settings():
    lake = ROOT / "tests/format2/lake"
    runs = json.loads((lake.parent / "expected.json").read_text())
    series, ranked = (
        elemspark.load(lake, run=runs[name]["run"]).fitted_plan for name in ("series", "ranked")
    )
    assert (series.time, series.entity, series.lags) == ("t", "host", 1) and series.step
    assert ranked.knots.keys() == {"x0", "x2", "x4"}
