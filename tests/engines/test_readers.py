import datetime
import decimal
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from pyspark.ml.linalg import Vectors

import elemspark
from elemspark import InputError
from elemspark.engines.spark.readers.general import FrameRows
from elemspark.sources.listing import list_input
from elemspark.sources.opening import open_files
from elemspark.sources.source import Reading
from elemspark.summaries.moments import Moments
from elemspark.table.columns import Choice
from elemspark.table.decode import Decoder
from elemspark.table.layouts import chosen_layout
from elemspark.util.files import locate
from tests.samples import (
    PUBLIC,
    assert_same_network,
    assert_same_statistics,
    planted,
    public,
    statistics_of,
    summary_of,
    with_missing,
    write,
)


@pytest.fixture(scope="module")
def mixed():
    return with_missing(planted(kind="mixed", n=1200)[0], 0.05)


@pytest.mark.parametrize("few_tasks", [0, 4], ids=["on executors", "on the driver"])
def test_many_row_groups_and_tiles_give_the_statistics_of_one_batch(way, tmp_path, monkeypatch, few_tasks):
    monkeypatch.setattr("elemspark.engines.spark.rows._FEW_TASKS", few_tasks)
    table = planted(p=600, n=2000)[0].append_column("c", pa.array(["a", None, "b", "c"] * 500))
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=300)
    assert_same_statistics(statistics_of(tmp_path, **way), statistics_of(table))


def test_partitioning_changes_nothing_and_the_driver_gets_each_tile_once(spark, tmp_path, mixed):
    pq.write_table(mixed, tmp_path / "t.parquet")
    frame = spark.read.parquet(str(tmp_path))
    for spread in (
        frame.coalesce(1),
        frame.repartition(50),
        frame.repartition(8, "x1"),
    ):  # the last has empty ones
        assert_same_statistics(statistics_of(spread), statistics_of(mixed))
    rows = FrameRows(frame.repartition(7))
    assert (
        rows.finished_parts(Moments(), Decoder(chosen_layout(rows.schema, Choice(), rows.width_of))).count()
        == 1
    )
    assert_same_network(
        elemspark.fit(frame.repartition(5), transform="rank"), elemspark.fit(mixed, transform="rank")
    )


def test_merging_in_groups_first_gives_the_same_network(spark, tmp_path, monkeypatch, mixed):
    pq.write_table(mixed, tmp_path / "t.parquet", row_group_size=100)
    frame = spark.read.parquet(str(tmp_path)).repartition(7)
    monkeypatch.setattr("elemspark.engines.spark.rows.slots", lambda spark: 6)
    monkeypatch.setattr("elemspark.engines.spark.rows.MOST_CROWDED", 2)
    rows = FrameRows(frame)
    parts = rows.finished_parts(Moments(), Decoder(chosen_layout(rows.schema, Choice(), rows.width_of)))
    assert parts._jdf.queryExecution().optimizedPlan().toString().count("MapInArrow") == 3
    assert_same_network(elemspark.fit(frame), elemspark.fit(mixed))


def test_a_folder_that_evolved(way, tmp_path, mixed):
    table = mixed.append_column("n", pa.array(np.arange(1200) % 9))
    old = table.slice(0, 500).drop_columns(["x2", "n"]).append_column("n", table["n"][:500].cast("int8"))
    new = table.slice(500).select(table.column_names[::-1])
    for folder, part in (
        ("day=2026-01-01/site=a%2Fb/k=1", old),
        ("day=2026-01-02/site=__HIVE_DEFAULT_PARTITION__/k=20", new),
    ):
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(part, tmp_path / folder / "part.parquet")
    (tmp_path / "_temporary").mkdir()
    for stray in ("_SUCCESS", ".part.parquet.crc", "_temporary/half.parquet"):
        (tmp_path / stray).write_text("x")
    whole = pa.concat_tables([old, new], promote_options="permissive")
    whole = whole.append_column("site", [["a/b"] * 500 + [None] * 700]).append_column(
        "k", [[1] * 500 + [20] * 700]
    )
    assert_same_statistics(statistics_of(tmp_path, **way), statistics_of(whole))
    assert statistics_of(tmp_path / "day=*-02/*/*/*.parquet", **way).margins.n_rows == 700


def test_odd_names_levels_and_every_type(spark, way, tmp_path):
    n = np.arange(60) * 7 % 11
    numbers = {
        kind: pa.array(n).cast(kind)
        for kind in ("int8", "int16", "int32", "uint8", "uint32", "uint64", "float32")
    }
    numbers["decimal"] = pa.array([decimal.Decimal(int(v)) / 4 for v in n], pa.decimal128(9, 2))
    numbers |= {
        name: n * at
        for at, name in enumerate(["a.b", "a", "A", "two words", "back`tick", 'say "x"', "x,y", "温度"], 1)
    }
    levels = pa.array(["", "null", None, 'é,"`', "É", "e"] * 10)
    others = {
        "text": levels,
        "coded": levels.dictionary_encode(),
        "flag": n > 4,
        "list": [[1.0 * v, 2.0] for v in n],
    }
    unused = {
        "when": [datetime.date(2026, 1, 1)] * 60,
        "nest": [{"b": 1}] * 60,
        "ragged": [[1] * v for v in n],
    }
    pq.write_table(pa.table(numbers | others | unused), tmp_path / "t [1].parquet")
    margins = statistics_of(tmp_path / "t [1].parquet", **way).margins
    means = dict(zip(margins.numeric, margins.centre + margins.offset, strict=True))
    expected = {name: np.mean(np.array(values, float)) for name, values in numbers.items()}
    assert means == pytest.approx(expected | {"list[0]": n.mean(), "list[1]": 2})
    for name in ("text", "coded"):
        assert [level for column, level in margins.indicators if column == name] == [
            None,
            "",
            "e",
            "null",
            "É",
            'é,"`',
        ]
    assert ("flag", "true") in margins.indicators and spark.conf.get("spark.sql.caseSensitive") == "false"


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name", sorted(path.stem for path in PUBLIC.glob("parquet-testing/*.parquet")) or ["any file"]
)
def test_the_formats_own_files_read_alike_and_each_that_fits_also_scores(spark, name):
    path = public(f"parquet-testing/{name}.parquet")
    try:
        expected = statistics_of(path, engine="local")
    except InputError as error:
        assert "No column is usable" in str(error)
        return
    assert_same_statistics(statistics_of(path, reader="direct"), expected)
    try:
        assert_same_statistics(statistics_of(path, reader="general"), expected)
    except InputError as error:  # an encoding that this Spark lacks
        assert "--reader direct" in str(error)
    try:
        network = elemspark.fit(path, engine="local")
    except InputError as error:
        assert "No column is usable" in str(error)
        return
    here, there = (network.score(path, keep="*", engine=engine).score for engine in ("local", "spark"))
    assert len(here) == network.run["n_rows"] and np.isfinite(here.dropna()).all()
    assert here.count() >= network.nodes.n_observed[network.nodes.status == "used"].max()
    np.testing.assert_allclose(there, here)


def test_formats_and_filters(way, tmp_path, mixed):
    frame, expected = mixed.to_pandas(), elemspark.fit(mixed)
    pyarrow.orc.write_table(mixed, tmp_path / "t.orc")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True, double_precision=15)
    (tmp_path / "t.tsv.gz").write_bytes(gzip.compress(frame.to_csv(sep="\t", index=False).encode()))
    frame.to_csv(tmp_path / "t.dat", sep="^", index=False)
    for data in (tmp_path / "t.orc", tmp_path / "t.jsonl", tmp_path / "t.tsv.gz"):
        assert_same_network(elemspark.fit(data, **way), expected)
    assert_same_network(
        elemspark.fit(tmp_path / "t.dat", input_format="csv", options={"sep": "^"}, **way), expected
    )
    part = elemspark.fit(frame[frame.x0 > -1][["x0", "x1", "x2", "x3", "x4", "x5", "x6"]])
    for data in (tmp_path / "t.orc", tmp_path / "t.jsonl", tmp_path / "t.tsv.gz"):
        assert_same_network(elemspark.fit(data, where="x0 > -1", columns="x*", exclude=["x7"], **way), part)


def test_a_catalog_table_and_what_spark_itself_writes(spark, tmp_path, mixed):
    frame, expected = spark.read.parquet(str(write(mixed, tmp_path / "t.parquet"))), statistics_of(mixed)
    frame.write.saveAsTable("mixed")
    assert_same_statistics(statistics_of("table:mixed"), expected)
    assert statistics_of("table:mixed", where="x1 = 'v0'").margins.n_rows == mixed["x1"].to_pylist().count(
        "v0"
    )
    for form in ("parquet", "orc", "json", "csv"):
        frame.write.partitionBy("x1").options(header=True).format(form).save(str(tmp_path / form))
        assert_same_statistics(statistics_of(tmp_path / form, engine="local"), expected)


def test_dense_and_sparse_vectors_are_numbered_variables(spark, way, tmp_path):
    x = planted(p=5, n=300)[0].to_pandas().to_numpy()
    x = np.where(np.abs(x) > 0.7, x, 0)
    rows = [
        (Vectors.dense(row) if at % 3 == 0 else Vectors.sparse(5, {j: v for j, v in enumerate(row) if v}),)
        for at, row in enumerate(x.tolist())
    ]
    spark.createDataFrame(rows, ["x"]).write.parquet(str(tmp_path / "t"))
    assert_same_network(elemspark.fit(tmp_path / "t", **way, exclude=["x[4]"]), elemspark.fit(x[:, :4]))


def test_a_table_with_a_log_is_never_read_as_plain_files(spark, tmp_path, mixed):
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "k=1").mkdir()
    pq.write_table(mixed, tmp_path / "k=1/stale.parquet")
    with pytest.raises(InputError, match="delta"):
        elemspark.fit(tmp_path)
    with pytest.raises(InputError, match="inside the delta table"):
        elemspark.fit(tmp_path / "k=1")


def test_one_large_row_group_is_shared_by_tasks_and_gives_the_same_sample(engine, tmp_path):
    table = planted(p=120, n=10_001)[0]
    source = open_files(
        list_input(*locate(str(write(table, tmp_path / "one/t.parquet"))), None), Reading(), None, 1
    )
    assert [stretch.n_rows for [stretch] in source.shares(8, 120)] == [5001, 5000]
    write(table, tmp_path / "many/t.parquet", row_group_size=700)
    for where in (None, "x001 > 0"):
        one, many = (
            summary_of(tmp_path / name, sample=900, where=where, engine=engine) for name in ("one", "many")
        )
        assert_same_statistics(one.statistics, many.statistics)
        np.testing.assert_array_equal(one.sample.rows.numbers, many.sample.rows.numbers)


def test_columns_of_many_levels_are_counted_and_one_of_unique_text_is_left_out(way, tmp_path):
    rng = np.random.default_rng(0)
    sizes = {"a": 40, "b": 45, "c": 3, "wide": 9000}
    frame = pd.DataFrame({name: rng.integers(0, size, 60_000).astype(str) for name, size in sizes.items()})
    frame = frame.assign(key=[f"row {at}" for at in range(60_000)]).mask(rng.random((60_000, 5)) < 0.01)
    write(frame, tmp_path / "t.parquet")
    for columns in ("a,b,c,key", "a,wide,key"):
        excluded, other = [one for one in frame if one not in columns.split(",")], columns.split(",")[1]
        statistics = statistics_of(tmp_path, exclude=excluded, categorical=other, **way)
        margins = statistics.margins
        expected = frame.groupby(["a", other]).size()
        first, second = (
            [margins.position[name, level] for level in expected.index.get_level_values(name)]
            for name in ("a", other)
        )
        assert margins.overflowed == {"key"}
        np.testing.assert_array_equal(np.ravel(statistics.pair_counts[second, first]), expected)
