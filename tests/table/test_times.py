import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import elemspark
from elemspark import InputError
from elemspark.table.time_index import TimeIndex, in_either_order
from tests.samples import assert_same_network, notice_of
from tests.saving import NUMBERS, N

# Each row follows the one before.
SERIES = NUMBERS.ewm(alpha=0.3).mean()
HOURS = pd.date_range("2024-03-10", periods=N, freq="h")
MONTHS = pd.date_range("1990-01-01", periods=N, freq="MS")


def times_of(**columns):
    rows = pa.record_batch(list(map(pa.array, columns.values())), list(columns))
    index = TimeIndex(",".join(columns)).within(list(columns))
    return pd.to_datetime(in_either_order(lambda one: (one, one.times_of(rows)), index)[1], unit="us")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("texts", "time"),
    [
        (
            ["1990M01", "1990-M1", "Jan-90", "January 1990", "1990 Jan", "1990-01", "01/1990", "199001"],
            "1990-01-01",
        ),
        (["1950 Q2", "1950Q2", "1950-Q2", "Q2 1950", "Apr-50", "1 Apr 1950", "1.4.50"], "1950-04-01"),
        (["Jan 1 2000", "Jan. 1, 2000", "20000101", "31.12.1999 24:00", "01JAN2000"], "2000-01-01"),
        (["2026-W01", "2026W1"], "2025-12-29"),
        (["10.03.2004 18.00.00", "2004-03-10 6:00 PM", "2004-03-10 19:00 GMT+1"], "2004-03-10 18:00"),
        (["18.00.00", "18:00", "6:00 PM"], "1970-01-01 18:00"),
        (
            [
                "2020-07-01 14:00:00 CEST",
                "2020-07-01 8:00 AM EDT",
                "Wed Jul 1 13:00:00 CET 2020",
                "2020-07-01T12:00Z",
                "2020-07-01 06:00:00 -0600 CST",
            ],
            "2020-07-01 12:00",
        ),
    ],
)
def test_the_forms_of_a_time(texts, time):
    assert list(times_of(t=[*texts, "NA"])) == [*[pd.Timestamp(time)] * len(texts), pd.NaT]


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"Time": ["18.00.00"], "Date": ["13/03/2004"]}, "2004-03-13 18:00"),
        ({"d": [20040313], "t": ["10.11.12"]}, "2004-03-13 10:11:12"),
        (
            {"date": [pd.Timestamp("2004-03-13")], "time": [pd.Timestamp("1899-12-30 06:30")]},
            "2004-03-13 06:30",
        ),
        ({"date": ["2004-03-13"], "time": [1830]}, "2004-03-13 18:30"),
        ({"date": ["2004-03-13"], "period": [37]}, "2004-03-13 18:30"),
        ({"hour": [24], "day": [28], "month": ["Feb"], "year": [2004]}, "2004-02-29"),
        ({"a": [2004], "b": [3], "c": [13], "d": [18], "e": [5]}, "2004-03-13 18:05"),
        ({"Year": [2004], "Period": ["Q3"]}, "2004-07-01"),
        ({"year": [2004], "n": [11]}, "2004-11-01"),
        ({"year": [2021], "week": [1]}, "2021-01-04"),
        ({"year": [2004], "doy": [61]}, "2004-03-01"),
        ({"dayno": [3], "beepno": [5]}, "1970-01-04 05:00"),
    ],
)
def test_a_time_in_several_columns(columns, time):
    assert list(times_of(**{name: [*cells, None] for name, cells in columns.items()})) == [
        pd.Timestamp(time),
        pd.NaT,
    ]


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d/%m/%Y"])
def test_the_januaries_of_several_years_are_not_the_firsts_of_months(form):
    days = pd.DatetimeIndex([f"{year}-01-{day}" for year in (2020, 2021) for day in range(1, 32)])
    assert list(times_of(t=days.strftime(form))) == list(days)


def test_parts_that_make_no_date_are_refused():
    with pytest.raises(InputError, match="holds '2023 2 29'"):
        times_of(year=[2023], month=[2], day=[29])


KEYS = {
    "Date,Time": (HOURS, {"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%H.%M.%S")}),
    "year,month,day,hour": (HOURS, {name: getattr(HOURS, name) for name in ("year", "month", "day", "hour")}),
    "dteday,hr": (HOURS, {"dteday": HOURS.date, "hr": HOURS.hour}),
    "stamp": (HOURS, {"stamp": HOURS.strftime("%Y%m%d%H").astype(int)}),
    "zoned": (HOURS, {"zoned": HOURS.tz_localize("UTC").tz_convert("America/New_York").strftime("%F %T %Z")}),
    "Year,Month": (MONTHS, {"Year": MONTHS.year, "Month": MONTHS.strftime("%B")}),
    "yyyymm": (MONTHS, {"yyyymm": MONTHS.year * 100 + MONTHS.month}),
    "first": (MONTHS, {"first": MONTHS.strftime("%m/%d/%Y")}),
    "label": (MONTHS, {"label": MONTHS.strftime("%b-%y")}),
}


@pytest.mark.parametrize("time", KEYS)
def test_the_plan_finds_each_and_reads_it_as_the_timestamp(tmp_path, time):
    stamps, keys = KEYS[time]
    expected = elemspark.fit(twin := SERIES.assign(t=stamps))
    SERIES.assign(**keys).sample(frac=1, random_state=0).to_csv(path := tmp_path / "t.csv", index=False)
    network = elemspark.fit(path, engine="local")
    assert network.fitted_plan.time == time and network.run["step"] == expected.run["step"]
    assert network.run["first_time"] == expected.run["first_time"]
    assert_same_network(network, expected)
    scores = np.sort(network.score(path, engine="local").score)
    np.testing.assert_allclose(scores, np.sort(expected.score(twin).score), rtol=1e-6)


def test_several_columns_through_every_job(way, tmp_path):
    frame = SERIES.assign(**KEYS["Date,Time"][1])
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    expected = elemspark.fit(SERIES.assign(t=HOURS), time="t")
    assert_same_network(elemspark.fit(path, time=["date", "time"], **way), expected)
    if way["engine"] == "local":
        elemspark.summarize(
            path, tmp_path / "stats", time="Date,Time", by_day="Date,Time", keep_sample=True, **way
        )
        assert len(list((tmp_path / "stats/slices").iterdir())) == 13
        assert not len(elemspark.diff(path, frame, time="Date,Time", **way).edges)
        assert not len(elemspark.changes(path, time="Date,Time", **way))
        (tmp_path / "t").mkdir()
        for i, rows in enumerate([frame[:200], frame[200:]]):
            rows.to_parquet(tmp_path / f"t/{i}.parquet")
            updated = elemspark.update(tmp_path / "t", tmp_path / "lake", time="Date,Time", **way)
        assert (updated.run["n_rows"], updated.run["step"]) == (N, "1h")


def test_days_and_beeps_have_no_lag_across_the_night():
    at = np.arange(N)
    diary = SERIES.assign(person=at // 100, day=at // 10 % 10 + 1, beep=at % 10 + 1)
    network = elemspark.fit(diary, entity="person")
    assert network.fitted_plan.time == "day,beep"
    stamps = pd.to_datetime(24 * diary.day + diary.beep, unit="h")
    assert_same_network(network, elemspark.fit(SERIES.assign(person=diary.person, t=stamps), entity="person"))


def test_a_few_half_hours_are_scored_in_the_models_steps():
    frame = SERIES.assign(day=np.arange(N) // 48, slot=np.arange(N) % 48)
    network = elemspark.fit(frame, time="day,slot")
    assert network.run["step"] == "30min"
    np.testing.assert_allclose(network.score(frame[:20]).score, network.score(frame).score[:20])


def test_a_counter_that_only_begins_like_a_date_stays_a_number():
    assert elemspark.fit(SERIES.assign(t=200_001 + np.arange(N) + 2), time="t").run["step"] == "1"


def test_numbers_that_were_fitted_as_they_are_stay_so(tmp_path):
    frame = SERIES.assign(**KEYS["yyyymm"][1])
    network = elemspark.fit(counted := frame.assign(yyyymm=frame.yyyymm + 50), time="yyyymm")
    assert network.run["step"] == "1" and network.score(frame).score.notna().all()
    for day, rows in enumerate([counted[:150], frame[150:]], 1):
        elemspark.summarize(rows, tmp_path, time="yyyymm", as_of=f"2026-01-0{day}")
    assert elemspark.fit(stats=tmp_path).run["step"] == "1"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{}, {"time": "t"}])
def test_a_zone_with_several_meanings_is_refused_by_name(settings):
    with pytest.raises(InputError, match="the zone IST"):
        elemspark.fit(SERIES.assign(t=HOURS.strftime("%F %T IST")), **settings)


def test_an_entry_that_was_sent_twice_counts_once(engine):
    """The times are uneven, so steps of one length would give another result."""
    jitter = pd.to_timedelta(np.arange(N) * 7 % 10 - 5, "min")
    diary = SERIES.assign(person=np.arange(N) // 50, t=HOURS + jitter)
    settings, twice = {"time": "t", "entity": "person"}, pd.concat([diary, diary.iloc[[70, 99]]])
    network = elemspark.fit(twice, engine=engine, **settings)
    assert_same_network(network, elemspark.fit(diary, **settings))
    assert notice_of(network, "repeated_times").values == {"n_rows": 2}
    assert len(network.score(twice)) == N + 2
