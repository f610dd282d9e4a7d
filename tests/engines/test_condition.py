"""--where on the local engine, against Spark's own answer."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import elemspark
from tests.samples import statistics_of, write

CONDITIONS = [
    "n > 2 AND NOT (x <= 0 OR flag)",
    "narrow > 0.1",
    "narrow = 0.5 OR half = 0.25",
    "x > 1e9",
    "NOT isnan(x)",
    "x IS NULL OR word <=> NULL",
    "n / 2 = 1.5 OR -n % 3 = -1",
    "abs(floor(x)) + ceil(narrow) * 2 > 2 AND NOT isnan(x)",
    "n NOT IN (1, 2) AND N BETWEEN 0 AND 4",
    'word = "it\'s" OR `odd name` == 1',
    "word != 'a' AND word <> 'it\\'s'",
    "word > 'Z'",
    "word LIKE '_b%' OR word ILIKE 'A'",
    "word NOT LIKE 'a%'",
    "word RLIKE '^a\\\\w'",
    "upper(trim(word)) = 'AB' OR length(word) = 4",
    "startswith(word, 'a') AND contains(lower(word), 'b')",
    "coalesce(word, 'a') = 'a'",
    "CASE WHEN flag THEN n ELSE 0 END > if(x > 0, 1, 2)",
    "code > 9 AND code + 1 < 50",
    "code = 7",
    "n = '3'",
    "day >= '2026-01-02' AND horizon = '7d'",
    "day = DATE '2026-01-01' OR n = 1",
    "day LIKE '%-02'",
    "written > DATE '2026-01-03'",
    "year(at) = 2026 AND month(day) = 1 AND day(at) < 3 AND hour(at) > 3 AND minute(at) = 0",
    "at < '2026-01-02 12:00:00' AND at >= TIMESTAMP '2026-01-01 07:00:00'",
    "to_date(at) = '2026-01-02' OR CAST(zoned AS DATE) = '2026-01-03'",
    "zoned > '2026-01-02 09:00:00+09:00'",
    "wait > 90",
    "city = 'é'",
]


def folder_of(root, hard_types):
    """With `hard_types`, Spark gets the rows through pyarrow, and otherwise from its own reader."""
    rng, n = np.random.default_rng(0), 60
    for at, place in enumerate(["day=2026-01-01/horizon=1d/city=%C3%A9", "day=2026-01-02/horizon=7d/city=e"]):
        times = pd.date_range("2026-01-01", periods=n, freq="h", unit="ns" if hard_types else "us")
        columns = {
            "row": at * n + np.arange(n),
            "n": rng.integers(0, 6, n),
            "x": pa.array(
                np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)), mask=rng.random(n) < 0.2
            ),
            "narrow": rng.choice([0.1, 0.5, 0], n).astype(np.float32),
            "half": rng.choice([0.25, 1], n).astype(np.float16 if hard_types else np.float32),
            "flag": pa.array(rng.choice([True, False, None], n)),
            "word": pa.array(rng.choice(["a", "ab", " ab", "it's", "B", None], n)),
            "code": rng.choice(["07", "10", "100"], n),
            "odd name": rng.integers(0, 3, n),
            "written": [str(datetime.date(2026, 1, 1 + row % 5)) for row in range(n)],
            "at": times,
            "zoned": times.tz_localize("UTC").tz_convert("Asia/Tokyo"),
            "wait": pd.to_timedelta(rng.integers(0, 180, n), unit="s"),
        }
        write(columns, root / place / "part.parquet")
    return root


@pytest.mark.slow
@pytest.mark.parametrize("hard_types", [pytest.param(False, marks=pytest.mark.full), True])
def test_a_condition_keeps_the_rows_that_spark_keeps(spark, tmp_path, hard_types):
    folder = folder_of(tmp_path, hard_types)
    network = elemspark.fit(folder, columns="n,narrow", engine="local")
    for where in CONDITIONS[-8:] if hard_types else CONDITIONS:
        here, there = (
            sorted(network.score(folder, keep="row", where=where, engine=engine).row)
            for engine in ("local", "spark")
        )
        assert here == there and 0 < len(here) < 120, where


@pytest.mark.parametrize(
    "where",
    [
        "CAST(x AS INT) = 1",
        "hash(n) > 0",
        r"word LIKE 'a\_'",
        "s.a = 1",
        "concat(word, 'x') = 'ax'",
        "n > 1; SELECT 1",
        "n IN (SELECT 1)",
    ],
)
def test_what_may_differ_is_left_to_spark(tmp_path, where):
    with pytest.raises(elemspark.InputError, match="needs Spark, as --where"):
        elemspark.fit(folder_of(tmp_path, False), where=where, engine="local")


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_partition_that_is_ruled_out_is_not_read(engine, tmp_path, form):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    for k in (1, 2):
        (tmp_path / f"k={k}").mkdir()
        getattr(frame, f"to_{form}")(tmp_path / f"k={k}/t.{form}", index=False)
    if form == "parquet":  # the footer stays sound, and the rows do not
        with (tmp_path / "k=2/t.parquet").open("r+b") as file:
            file.write(b"PAR1" + bytes(400))
    assert statistics_of(tmp_path, where="k = 1 AND a < 99", engine=engine).margins.n_rows == 50
