"""The direct reader and the local --where give exactly Spark's rows, or hand the input to Spark."""

from contextlib import ExitStack
from itertools import chain

import pyarrow as pa
import pytest
from pyarrow import orc
from pyspark.sql.types import StringType, StructField, StructType

import elemspark
from elemspark.engines.local import LocalEngine
from elemspark.engines.spark.compat import collect
from elemspark.engines.spark.engine import SparkEngine
from elemspark.engines.spark.readers.direct import DirectRows
from elemspark.engines.spark.session import configured
from elemspark.engines.where.condition import Condition
from elemspark.jobs.opening import opened
from elemspark.options.settings import Settings
from elemspark.plan.plan import Plan
from elemspark.util.errors import NeedsSpark
from tests.engines.awkward import VALUES, awkward_table, conditions
from tests.samples import planted, statistics_of, write

ZONE, ANSI = "spark.sql.session.timeZone", "spark.sql.ansi.enabled"

# On which DuckDB's SQL and Spark's are known to differ.
TRAPS = [
    "to_timestamp(zoned) = TIMESTAMP '2026-03-08 04:30:00'",
    "CAST(zoned AS TIMESTAMP_NTZ) > '2026-03-08 10:00:00'",
    "CAST(ts AS DOUBLE) > 1772944200",
    "CAST(big AS TIMESTAMP) > '2026-01-01'",
    "dec > '1.545'",
    "huge = big",
    "big = '9007199254740993'",
    "trim(odd) = 'ab'",
    "upper(odd) = 'STRASSE'",
    "lower(odd) LIKE '%ς' OR length(lower(odd)) = 2",
    "odd RLIKE 'b$'",
    r"odd RLIKE '\\bab'",
    "odd RLIKE '(?i)éab'",
    r"word RLIKE 'a\.b' OR word = '\u0061'",
    "n <> 0 AND 6 / n > 2",
    "narrow = 16777217 OR narrow * 3 = 0.3",
    "flag = n > 1",
]
OF_TIMES = [
    "ts >= '2026-03-08 02:00:00'",
    "wall < TIMESTAMP '2026-03-08 07:30:00'",
    "old <> '0001-01-01'",
    "far < '0001-01-02 12:00:00' OR far > '9999-01-01'",
    "d = '2026-03-08' OR n > 2",
]


@pytest.fixture(autouse=True)
def reads_old_dates(spark):
    """Spark 3.5 otherwise raises on an old date in a file that it did not write."""
    keys = (f"spark.sql.parquet.{kind}RebaseModeInRead" for kind in ("datetime", "int96"))
    with configured(spark, dict.fromkeys(keys, "CORRECTED")):
        yield


def kept_by_spark(frame, wheres):
    """Each condition's rows, or None where Spark raises. One query serves all that it takes."""
    try:
        table = collect(frame.selectExpr("row", *(f"({where}) AS c{at}" for at, where in enumerate(wheres))))
    except Exception:
        half = len(wheres) // 2
        return kept_by_spark(frame, wheres[:half]) + kept_by_spark(frame, wheres[half:]) if half else [None]
    return [sorted(table["row"].filter(column).to_pylist()) for column in table.columns[1:]]


def kept_locally(table, where):
    try:
        batches = Condition.parse(where, table.schema).filtered(table.to_batches())
        return [row for rows in batches for row in rows["row"].to_pylist()]
    except NeedsSpark:
        return None


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_a_local_condition_keeps_sparks_rows_or_is_left_to_it(spark, tmp_path, ansi):
    table, count = awkward_table(), 300
    frame = spark.read.parquet(str(write(table, tmp_path / "t.parquet")))
    kept = {where: kept_locally(table, where) for where in TRAPS + conditions(len(ansi), count)}
    kept = {where: rows for where, rows in kept.items() if rows is not None}
    with configured(spark, {ZONE: "UTC", ANSI: ansi, "spark.sql.codegen.factoryMode": "NO_CODEGEN"}):
        expected = dict(zip(kept, kept_by_spark(frame, list(kept)), strict=True))
    assert [where for where in kept if kept[where] != expected[where]] == []
    assert sum(0 < len(rows) < len(table) for rows in kept.values()) > count / 4


def test_every_letter_that_is_cased_locally_is_cased_as_spark_does(spark, tmp_path):
    letters = [chr(code) for code in chain(range(0x3000), range(0x3000, 0xD800, 101))]
    table = pa.table(
        {"s": letters, "upper": [s.upper() for s in letters], "lower": [s.lower() for s in letters]}
    )
    table, where = table.append_column("row", [range(len(letters))]), "upper(s) = upper AND lower(s) = lower"
    proven = [
        *range(0xB5),
        *range(0xB6, 0xDF),
        *range(0xE0, 0x130),
        *range(0x400, 0x460),
        *range(0x3000, 0x3100),
    ]
    frame = spark.read.parquet(str(write(table.take(proven), tmp_path / "t.parquet")))
    assert kept_locally(table.take(proven), where) == kept_by_spark(frame, [where])[0] == proven
    assert all(kept_locally(table.slice(ord(letter), 1), where) is None for letter in "µßİΣǅ")


def spark_writes(format, **settings):
    def writer(spark, table, path):
        plain = spark.read.parquet(str(write(table, path.with_suffix(".plain"))))
        with configured(
            spark, {f"spark.sql.parquet.{key}": value for key, value in (CORRECTED | settings).items()}
        ):
            plain.coalesce(1).write.save(str(path), format)

    return writer


def pyarrow_writes_orc(spark, table, path):
    """Spark 3.5 cannot open a file with ORC's own type for instants."""
    walls = [
        field.with_type(pa.timestamp("us")) if pa.types.is_timestamp(field.type) else field
        for field in table.schema
    ]
    path.mkdir()
    orc.write_table(table.cast(pa.schema(walls)) if spark.version < "4" else table, path / "t.orc")


CORRECTED = {"datetimeRebaseModeInWrite": "CORRECTED", "int96RebaseModeInWrite": "CORRECTED"}
# How each form is written, the columns that it leaves out, and whether its times must be read directly.
FORMS = {
    "parquet by pyarrow": (lambda spark, table, path: write(table, path / "t.parquet"), [], True),
    "parquet with INT96": (spark_writes("parquet"), [], True),
    "parquet in microseconds": (spark_writes("parquet", outputTimestampType="TIMESTAMP_MICROS"), [], True),
    "parquet in the legacy calendar": (
        spark_writes("parquet", **dict.fromkeys(CORRECTED, "LEGACY")),
        [],
        False,
    ),
    "orc by spark": (spark_writes("orc"), ["wall"], False),
    "orc with a wall clock": (spark_writes("orc"), [], False),
    "orc by pyarrow": (
        pyarrow_writes_orc,
        [],
        False,
    ),
}


@pytest.fixture
def jvm_zone(spark):
    """Sets the zone that ORC is written and read in."""
    zones = spark._jvm.java.util.TimeZone
    usual = zones.getDefault()
    yield lambda name: zones.setDefault(zones.getTimeZone(name))
    zones.setDefault(usual)


def read_by_pyarrow(engine, data, where):
    """The rows that a job would get without Spark's reader, or None where it is handed the input."""
    try:
        rows = opened(
            engine, data, Settings(where=where), Plan(), lambda names: set(), set, lambda names: set()
        )
        if engine.name == "spark" and not isinstance(rows, DirectRows):
            return None
        condition = getattr(rows, "condition", None)
        batches = rows.source.batches(rows.source.request(["row", *(condition.names if condition else ())]))
        kept = condition.filtered(batches) if condition else batches
        return sorted(row for one in kept for row in one["row"].to_pylist())
    except NeedsSpark:
        assert engine.name == "local"
        return None


@pytest.mark.parametrize("form", FORMS)
def test_each_reader_gives_sparks_rows_in_each_format_and_zone(spark, jvm_zone, tmp_path, form):
    (writer, left_out, is_direct), path = FORMS[form], tmp_path / "t"
    table = awkward_table()
    with configured(spark, {ZONE: "Asia/Tokyo"}):
        jvm_zone("Asia/Tokyo")
        writer(spark, table.drop_columns(left_out), path)
        jvm_zone("UTC")
        frame, seed = spark.read.load(str(path), form.split()[0]), list(FORMS).index(form)
        drawn = [where for where in conditions(seed, 40) if kept_locally(table, where) is not None]
        wheres = [
            where for where in [*OF_TIMES, "n > 2", *drawn[:8]] if not any(name in where for name in left_out)
        ]
        with ExitStack() as closing, configured(spark, {ZONE: "UTC"}):
            for where, expected in zip(wheres, kept_by_spark(frame, wheres), strict=True):
                assert read_by_pyarrow(LocalEngine(closing), str(path), where) in (expected, None), where
        with configured(spark, {ZONE: "America/New_York"}):
            n_direct = 0
            for at, (where, expected) in enumerate(zip(wheres, kept_by_spark(frame, wheres), strict=True)):
                rows = read_by_pyarrow(SparkEngine(spark), frame if at % 2 else str(path), where)
                assert rows in (expected, None), where
                n_direct += rows is not None and where in OF_TIMES
            assert n_direct >= is_direct * (len(OF_TIMES) - 1)
            for where in OF_TIMES[:1] + OF_TIMES[2:3]:
                n_rows = statistics_of(path, where=where, columns="row,n", engine="spark").margins.n_rows
                assert n_rows == frame.where(where).count()


def test_times_that_are_not_used_keep_a_file_from_spark(spark, jvm_zone, tmp_path):
    for at, form in enumerate(("parquet in the legacy calendar", "orc by spark")):
        FORMS[form][0](spark, awkward_table().select(["n", "big", "far", "old"]), path := tmp_path / str(at))
        for engine in ("local", "spark"):
            assert elemspark.fit(path, engine=engine, where="n > 0").run["reader"] == "direct"
        network = elemspark.fit(path, engine="local")
        for use in ({"time": "far"}, {"categorical": "old"}, {"by": "old"}, {"columns": "n,far"}):
            with pytest.raises(elemspark.InputError, match="needs Spark"):
                elemspark.fit(path, engine="local", **use)
        with pytest.raises(elemspark.InputError, match="needs Spark"):
            network.score(path, keep="far", engine="local")


def test_a_wall_clock_beside_instants_is_in_utc_for_every_reader(spark, tmp_path):
    table = awkward_table()
    for name in ("ts", "wall"):
        write({"n": table["n"], "at": table[name]}, tmp_path / f"{name}.parquet")
    with configured(spark, {ZONE: "America/New_York"}):
        direct, general = (
            statistics_of(tmp_path, where="at >= '2026-03-08 00:00:00'", reader=reader).margins.n_rows
            for reader in ("direct", "general")
        )
    late = VALUES["ts"][0][2]
    times = [
        time.replace(tzinfo=None) for name in ("ts", "wall") for time in table[name].drop_null().to_pylist()
    ]
    assert direct == general == sum(time >= late for time in times)


def test_a_type_that_only_spark_knows_is_left_to_it(spark, tmp_path):
    spark.sql("SELECT INTERVAL 90 SECONDS * id AS c FROM range(9)").write.parquet(str(tmp_path / "interval"))
    padded = StructField("c", StringType(), metadata={"__CHAR_VARCHAR_TYPE_STRING": "char(3)"})
    about = {"org.apache.spark.sql.parquet.row.metadata": StructType([padded]).json()}
    write(pa.table({"c": ["a  ", "b  "]}, metadata=about), tmp_path / "char" / "t.parquet")
    for name in ("interval", "char"):
        with pytest.raises(elemspark.InputError, match="only Spark knows"):
            elemspark.fit(tmp_path / name, engine="local")


@pytest.mark.parametrize(
    ("declared", "stored", "is_direct"),
    [
        ("BIGINT", pa.float64(), False),
        ("FLOAT", pa.float64(), False),
        ("DECIMAL(9, 0)", pa.decimal128(9, 2), False),
        ("SMALLINT", pa.int32(), False),
        ("DOUBLE", pa.float64(), True),
        ("BIGINT", pa.int32(), True),
    ],
)
def test_a_tables_type_never_cuts_a_files_values(spark, tmp_path, declared, stored, is_direct):
    rows = planted(p=2)[0]
    write({"x0": rows["x0"].cast(stored, safe=False), "x1": rows["x1"]}, tmp_path / "t.parquet")
    frame = spark.read.schema(f"x0 {declared}, x1 DOUBLE").parquet(str(tmp_path))
    assert (reader_of(spark, frame) is DirectRows) == is_direct


def reader_of(spark, data):
    return type(opened(SparkEngine(spark), data, Settings(), Plan(), lambda names: set(), set, set))


@pytest.mark.parametrize("given", ["setting", "option"])
@pytest.mark.parametrize(
    ("format", "option", "setting", "value"),
    [
        ("orc", "orc.force.positional.evolution", "orc.force.positional.evolution", "true"),
        ("parquet", "datetimeRebaseMode", "spark.sql.parquet.datetimeRebaseModeInRead", "LEGACY"),
    ],
)
def test_a_setting_that_changes_what_is_read_leaves_it_to_spark(
    spark, tmp_path, format, option, setting, value, given
):
    table = awkward_table().select(["n", "d"] if format == "parquet" else ["n"])
    FORMS[f"{format} by pyarrow"][0](spark, table, path := tmp_path / "t")
    assert reader_of(spark, spark.read.load(str(path), format)) is DirectRows
    with configured(spark, {setting: value} if given == "setting" else {}):
        frame = spark.read.options(**{option: value} if given == "option" else {}).load(str(path), format)
        for data in [frame, str(path)] if given == "setting" else [frame]:
            assert reader_of(spark, data) is not DirectRows
