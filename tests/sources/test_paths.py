"""Which files a path stands for."""

import json

import pyarrow as pa
import pytest

import elemspark
from elemspark.sources.listing import list_input
from elemspark.util.files import locate
from tests.samples import assert_same_network, notice_of, planted, write

ROWS = planted()[0]


@pytest.mark.parametrize(
    ("log", "partition"),
    [
        (".hoodie/hoodie.properties", "2026/03/02"),
        (".hoodie/hoodie.properties", "americas/day=1"),
        ("_delta_log/00000000000000000000.json", "Xy"),
        ("metadata/v1.metadata.json", "data/0101/1100/day=1"),
        ("metadata/00001-a.metadata.json.gz", "data"),
        ("_spark_metadata/0", "part"),
    ],
)
def test_a_part_of_a_table_with_a_log_is_refused(tmp_path, engine, log, partition):
    table = tmp_path / "db/t"
    write(ROWS, table / partition / "a.parquet")
    (table / log).parent.mkdir()
    (table / log).touch()
    outliers = "/".join("*" * len(partition.split("/")))
    for path in (
        f"t/{partition}",
        f"t/{partition}/a.parquet",
        f"t/{outliers}",
        f"*/{partition}/*.parquet",
        "{t,u}/" + outliers,
    ):
        with pytest.raises(elemspark.InputError, match=f"inside the .* table {table},"):
            elemspark.fit(f"{tmp_path}/db/{path}", engine=engine)
    with pytest.raises(elemspark.InputError, match=f"{table} is a .* table of its own"):
        elemspark.fit(f"{tmp_path}/db/*", engine=engine)


def test_text_in_a_delta_tables_folder_is_no_part_of_it(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    ROWS.to_pandas().to_csv(tmp_path / "notes.csv", index=False)
    assert elemspark.fit(tmp_path / "notes.csv", engine="local").run["n_rows"] == len(ROWS)


def test_only_what_databricks_committed_is_read(tmp_path, way):
    folder, dead = tmp_path / "day=1", planted(seed=1)[0]
    name = "part-00000-tid-{}-5f2c-{}-c000.snappy.parquet".format
    # Job 2 overwrote job 1 and had a task twice, job 3 died, and a vacuum took the marks of job 4.
    for job, task, rows in ((1, 0, dead), (2, 0, ROWS[:400]), (2, 1, dead), (3, 0, dead), (4, 0, ROWS[400:])):
        write(rows, folder / name(job, task))
    for job in (1, 2, 3):
        (folder / f"_started_{job}").touch()
    for job, removed in ((1, []), (2, [name(1, 0)])):
        (folder / f"_committed_{job}").write_text(json.dumps({"added": [name(job, 0)], "removed": removed}))
    for path in (tmp_path, folder / "*.parquet"):
        assert_same_network(elemspark.fit(path, **way), elemspark.fit(ROWS))
    (folder / "_committed_3").touch()
    with pytest.raises(elemspark.InputError, match="_committed_3 is cut short"):
        elemspark.fit(tmp_path, **way)


def test_a_file_of_no_bytes_is_named(tmp_path, way):
    write(ROWS, tmp_path / "p/a.parquet")
    (tmp_path / "p/b.parquet").touch()
    for path in ("p", "p/*", "p/b.parquet"):
        with pytest.raises(elemspark.InputError, match=r"b\.parquet"):
            elemspark.fit(tmp_path / path, **way)
    (tmp_path / "c").mkdir()
    ROWS.to_pandas().to_csv(tmp_path / "c/a.csv", index=False)
    (tmp_path / "c/b.csv").touch()
    [empty] = notice_of(elemspark.fit(tmp_path / "c", **way), "empty_files").values["files"]
    assert empty.endswith("b.csv")


def test_a_glob_means_what_it_does_to_hadoop(spark, tmp_path):
    for name in ("a1", "a2", "a3", "a^", "a!", "a*", "a[", "ab", "b1"):
        write(pa.table({"x": [1]}), tmp_path / f"{name}.parquet")
    path_of = spark._jvm.org.apache.hadoop.fs.Path
    system = path_of(str(tmp_path)).getFileSystem(spark._jsc.hadoopConfiguration())
    for stem in ("a[^1]", "a[!1]", "a[^1-2b]", "a[1^]", r"a\*", r"a\[", "{a[^12],b?}", "[ab]1", "?[2-3]"):
        pattern = f"{tmp_path}/{stem}.parquet"
        expected = {one.getPath().getName() for one in system.globStatus(path_of(pattern))}
        assert {one.name for one in list_input(*locate(pattern), None).entries} == expected, stem
