"""Every engine and reader sees the same table in the same files, in a fit, under --where and in scores."""

import datetime
import decimal
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import elemspark
from tests.conftest import WAYS
from tests.samples import assert_same_statistics, noticed, planted, slow, statistics_of, write

# From small whole numbers k: a column as it is stored, and the values that a fit must see in it.
NUMBERS = {
    "int8": lambda k: (pa.array(k, pa.int8()), k),
    "uint64": lambda k: (pa.array(k.astype(np.uint64) << np.uint64(2)), 4 * k),
    "half": lambda k: (pa.array((k / 4).astype(np.float16)), k / 4),
    "float": lambda k: (pa.array(k / 8, pa.float32()), k / 8),
    "decimal": lambda k: (pa.array([decimal.Decimal(int(v)) / 4 for v in k], pa.decimal128(9, 2)), k / 4),
    "wait_ns": lambda k: (pa.array(k * 1_500_000_001, pa.duration("ns")), k * 1.500000001),
    "wait_s": lambda k: (pa.array(k, pa.duration("s")), k),
    "at_ns": lambda k: (pa.array(k * 10**9, pa.timestamp("ns")), k),
    "at_zoned": lambda k: (pa.array(k * 500, pa.timestamp("ms", "Asia/Tokyo")), k / 2),
    "clock": lambda k: (pa.array(k * 10**6, pa.time64("us")), k),
}
LEVELS = {
    "text": lambda k: (words(k), words(k)),
    "large": lambda k: (words(k).cast(pa.large_string()), words(k)),
    "coded": lambda k: (words(k).dictionary_encode(), words(k)),
    "flag": lambda k: (pa.array(k > 3), np.where(k > 3, "true", "false")),
    "half_level": lambda k: (pa.array((k % 2 / 2).astype(np.float16)), np.where(k % 2, "0.5", "0")),
    "hour": lambda k: (
        pa.array(k * 3600 * 10**9, pa.timestamp("ns", "UTC")),
        [f"1970-01-01 0{v}:00:00.000000" for v in k],
    ),
}
PARTITIONS = {
    "horizon": (["1d", "7d", "30d"], None),
    "day": (["2026-01-01", "2026-01-02", "2026-02-01"], None),
    "unset": (["0000-00-00", "2026-01-02", "2026-01-02"], None),
    "cité": (["é", "a/b c", "100%"], None),
    "shard": (["01", "2", "-3"], [1.0, 2.0, -3.0]),
}


def words(k):
    return pa.array(["a", "", "é"]).take(k % 3)


def random_folder(folder, rng):
    """Three files that drift in every way at once, and the plain table that they stand for."""
    kinds = list(rng.choice([*NUMBERS, *LEVELS], 5, replace=False))
    keys, plain = list(rng.choice(list(PARTITIONS), 2, replace=False)), []
    for at in range(3):
        n = int(rng.integers(20, 60))
        stored, seen = {}, {}
        stored["x"] = seen["x"] = pa.array(rng.normal(size=n))
        for name in rng.permutation(kinds):
            column, values = (NUMBERS | LEVELS)[name](rng.integers(0, 8, n))
            values = pa.array(values, pa.float64() if name in NUMBERS else pa.string())
            drift = rng.choice(["none", "gaps", "case", "null", "mistyped null", "absent"]) if at else "gaps"
            gone = rng.random(n) < {"none": 0, "case": 0, "gaps": 0.2}.get(drift, 1)
            rows = pa.array(np.arange(n), mask=gone)
            column, seen[name] = column.take(rows), values.take(rows)
            if drift.endswith("null"):
                column = pa.nulls(
                    n, None if drift == "null" else pa.string() if name in NUMBERS else pa.float64()
                )
            if drift != "absent":
                stored[name.upper() if drift == "case" else name] = column
        for key in keys:
            written, numbers = PARTITIONS[key]
            seen[key] = pa.array([(numbers or written)[at]] * n)
        place = "/".join(f"{quote(key)}={quote(PARTITIONS[key][0][at], safe='')}" for key in keys)
        write(stored, folder / f"order={at}" / place / "part.parquet", row_group_size=25)
        plain.append(pa.table(seen).select(["x", *kinds, *keys]))
    chosen = {
        "numeric": [name for name in kinds if name in NUMBERS],
        "categorical": [name for name in kinds + keys if name not in NUMBERS and name != "shard"],
    }
    return pa.concat_tables(plain), chosen | {"exclude": ["order"]}


@pytest.mark.parametrize("seed", [*range(3), *slow(*range(3, 10))])
def test_random_schemas_give_the_statistics_and_scores_of_the_plain_table(way, tmp_path, seed):
    plain, chosen = random_folder(tmp_path, np.random.default_rng(seed))
    assert_same_statistics(statistics_of(tmp_path, **chosen, **way), statistics_of(plain))
    kept = plain.filter(pc.field("x") > -0.5)
    assert_same_statistics(statistics_of(tmp_path, where="X > -0.5", **chosen, **way), statistics_of(kept))
    network = elemspark.fit(plain)
    scores = network.score(tmp_path, keep="*", **way).sort_values("x")
    np.testing.assert_allclose(scores.score, network.score(plain, keep="x").sort_values("x").score, rtol=1e-6)


@pytest.mark.parametrize("seed", [*range(10, 25), *slow(*range(25, 60))])
def test_many_more_random_schemas_on_the_local_engine(tmp_path, seed):
    test_random_schemas_give_the_statistics_and_scores_of_the_plain_table(WAYS["local"], tmp_path, seed)


def test_types_may_widen_between_files_but_not_change_their_nature(way, tmp_path):
    times = [datetime.datetime(1970, 1, 1, 0, 0, second) for second in (1, 2)]
    parts = [
        {
            "n": pa.array([1, 2**24 + 1], pa.int32()),
            "wait": pa.array([1, 2], pa.duration("s")),
            "at": [datetime.date(1970, 1, 2)] * 2,
        },
        {"n": pa.array([0.5, 4], pa.float32()), "wait": pa.array([500, 250], pa.duration("ms")), "at": times},
    ]
    for at, part in enumerate(parts):
        write(part, tmp_path / f"{at}.parquet")
    plain = {"n": [1, 2**24 + 1, 0.5, 4], "wait": [1, 2, 0.5, 0.25], "at": [86_400, 86_400, 1, 2]}
    assert_same_statistics(statistics_of(tmp_path, numeric="at", **way), statistics_of(plain))
    write({"n": ["one", None]}, tmp_path / "2.parquet")
    with pytest.raises(elemspark.InputError, match=r"'n' is float in .*1.parquet, but string in .*2.parquet"):
        statistics_of(tmp_path, **way)


def test_a_changed_letter_case_is_told_and_days_merge_like_their_folder(tmp_path):
    table = planted(kind="mixed", p=4)[0]
    days = [table.slice(0, 300), table.slice(300).rename_columns(["X0", "X1", "x2", "x3"])]
    for day, rows in enumerate(days, 1):
        elemspark.summarize(
            write(rows, tmp_path / f"rows/{day}.parquet"),
            tmp_path / "stats",
            as_of=f"2026-03-0{day}",
            engine="local",
        )
    whole, merged = elemspark.fit(tmp_path / "rows", engine="local"), elemspark.fit(stats=tmp_path / "stats")
    assert noticed(whole, "names_in_two_cases", spellings=[["X0", "x0"], ["X1", "x1"]])
    pd.testing.assert_frame_equal(merged.edges, whole.edges)
    assert elemspark.diff(*days).run["n_variables"] == 4
