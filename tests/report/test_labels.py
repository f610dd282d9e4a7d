"""Short names, lags in words, and text in a spreadsheet."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elemspark
from elemspark.report.labels import lag_texts, short_names
from elemspark.util.spreadsheets import spreadsheet_csv
from tests.series.tables import carried

PARTS = st.sampled_from(["", "a", "b", "…", "_", "a" * 15, "sensor_reading_", "1", "10"])


@given(st.lists(st.lists(PARTS, max_size=7).map("".join), unique=True, max_size=30))
def test_short_names_stay_distinct_and_those_that_fit_stay_whole(names):
    labels = short_names(names)
    assert len(set(labels)) == len(names)
    assert all(label == name for label, name in zip(labels, names, strict=True) if len(name) <= 24)


def test_a_long_name_keeps_its_ends_or_else_the_word_that_sets_it_apart():
    names = [f"kubernetes_pod_memory_{part}_bytes_working_set" for part in ("front", "frost")]
    assert short_names(names[:1]) == ["kubernetes_…_working_set"]
    assert short_names(names) == ["kuber…front…g_set", "kuber…frost…g_set"]


@pytest.mark.parametrize(
    ("times", "said"),
    [
        (pd.date_range("2026-01-01", periods=200, freq="20min"), ("1 hour", "1h")),
        (pd.date_range("2026-01-01", periods=200, freq="30s"), ("90 seconds", "90s")),
        (pd.date_range("2000-01-01", periods=200, freq="MS"), ("3 months", "3mo")),
        (pd.bdate_range("2026-01-01", periods=200), ("3 working days", "3d")),
        (np.arange(200) * 5, ("15 units of t", "15")),
    ],
)
def test_three_steps_are_given_in_time(times, said):
    frame = pd.DataFrame(carried(np.random.default_rng(0), 200, 2), columns=["a", "b"]).assign(t=times)
    assert lag_texts(elemspark.fit(frame, time="t"), 3) == said


def test_text_is_marked_only_where_a_spreadsheet_would_change_it():
    changed = ["=1+1", " +x", "001", "1e5", "1.50", "1-5", "3/4", "50%", "$5", "SEPT2", "2-Mar", "9" * 16]
    kept = ["x1", "12", "0.5", "2026-03-01", "marital", "may", "7th-8th", "2nd", ">50K", "a=b"]
    lines = spreadsheet_csv(pa.table({"name": changed + kept})).splitlines()[1:]
    assert lines == [f"'{text}" for text in changed] + kept
