"""Which engine a job gets. Each runs in a new process, where no session is active."""

import os
import subprocess
import sys

import pandas as pd
import pytest

import elemspark
from elemspark.jobs import launch
from elemspark.options.settings import Settings
from tests.samples import assert_same_network, planted, write

EVERY_COMMAND = """
import sys
from elemspark.cli import main
for line in [
    "simulate --out demo --variables 8 --rows 500",
    "fit demo/data --out lake --where x0>-1",
    "fit demo/data --out lake --solver tiles",
    "summarize demo/data --out stats --keep-sample",
    "fit --stats stats --out lake",
    "score demo/data --model lake --out scores",
    "diff --before stats --after demo/data --out lake",
    "fit demo/truth.csv --long a,b --out lake",
]:
    assert main(line.split()) == 0, line
assert "pyspark" not in sys.modules
"""


def python(folder, *arguments, java=True):
    ignored = (*launch._SPARK_CONFIGURATION, "PYSPARK_GATEWAY_PORT")
    env = {name: value for name, value in os.environ.items() if name not in ignored}
    env |= {} if java else {"JAVA_HOME": str(folder), "PATH": str(folder)}
    return subprocess.run([sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.slow
def test_every_command_works_with_no_java(tmp_path):
    done = python(tmp_path, "-c", EVERY_COMMAND, java=False)
    assert done.returncode == 0, done.stderr
    assert elemspark.load(tmp_path / "lake").run["engine"] == "local"


WITHOUT_PYSPARK = """
import importlib.util, sys
find_spec = importlib.util.find_spec
importlib.util.find_spec = lambda name, *more: None if name == "pyspark" else find_spec(name, *more)
from elemspark.cli import main
for more in ["--where hash(x0)>0", "--engine spark", "--master local[1]", "--reader general", ""]:
    print(main(f"fit t.parquet --out lake {more}".split()), file=sys.stderr)
print(main("fit table:events --out lake".split()), file=sys.stderr)
assert "pyspark" not in sys.modules
import elemspark.ml
"""


def test_without_pyspark_what_needs_it_says_in_one_line_how_to_install_it(tmp_path):
    write(planted()[0], tmp_path / "t.parquet")
    lines = python(tmp_path, "-c", WITHOUT_PYSPARK).stderr.splitlines()
    assert [line if line.isdigit() else "elemspark[spark]" in line for line in lines[:11]] == [
        *[True, "2"] * 4,
        "0",
        True,
        "2",
    ]
    assert lines[-1].startswith("ModuleNotFoundError") and "elemspark[spark]" in lines[-1]


@pytest.mark.slow
def test_local_files_that_need_spark_say_so_in_one_line(tmp_path):
    table = planted()[0]
    write(table, tmp_path / "t.parquet")
    fit = ("-m", "elemspark", "fit", "t.parquet", "--out", "lake", "--where", "hash(x0) IS NOT NULL")
    for more in ((), ("--engine", "spark")):
        refused = python(tmp_path, *fit, *more, java=False)
        assert (
            refused.returncode == 2
            and "install Java 17" in refused.stderr
            and refused.stderr.count("\n") == 1
        )
    assert not (tmp_path / "lake").exists()
    assert python(tmp_path, *fit).stderr.startswith(
        "Starting Spark, as --where has 'HASH(x0)', which only Spark evaluates.\n"
    )
    network = elemspark.load(tmp_path / "lake")
    assert network.run["engine"] == "spark"
    assert_same_network(network, elemspark.fit(table))


@pytest.mark.parametrize(
    ("data", "settings", "variable", "on_spark"),
    [
        (".", {}, None, False),
        (".", {"master": "local[1]"}, None, True),
        (".", {"conf": {"a": "b"}}, None, True),
        (".", {"conf": {"a": "b"}, "engine": "local"}, None, False),
        (".", {}, "PYSPARK_GATEWAY_PORT", True),
        (".", {}, "SPARK_REMOTE", True),
        (".", {}, "SPARK_HOME", False),
        ("/only/on/hdfs", {}, "HADOOP_CONF_DIR", True),
        ("s3a://bucket/t", {}, None, False),
        ("s3a://bucket/t", {}, "SPARK_CONF_DIR", True),
        ("hdfs://namenode/t", {}, None, True),
        ({"x": [1]}, {"master": "local[1]"}, "PYSPARK_GATEWAY_PORT", False),
    ],
)
def test_auto_follows_the_documented_rule(monkeypatch, data, settings, variable, on_spark):
    monkeypatch.setattr(launch, "_has_session", lambda: False)
    monkeypatch.setattr(os, "environ", {variable: "set"} if variable else {})
    assert launch._starts_on_spark(Settings.validated(settings), data, []) == on_spark


def test_an_active_session_serves_files_and_tables_in_memory_only_when_asked(spark, tmp_path):
    table = planted()[0]
    path = write(table, tmp_path / "t.parquet")
    networks = [elemspark.fit(path), elemspark.fit(table), elemspark.fit(table, engine="spark")]
    assert [network.run["engine"] for network in networks] == ["spark", "local", "spark"]
    assert_same_network(networks[2], networks[1])
    for data, settings in ((spark.range(9), {}), (path, {"reader": "general"}), ("table:t", {})):
        with pytest.raises(elemspark.InputError, match=r"needs Spark|use --engine spark"):
            elemspark.fit(data, engine="local", **settings)


def test_both_engines_simulate_the_same_rows(spark, cli, tmp_path):
    for engine in ("local", "spark"):
        cli("simulate", "--out", tmp_path / engine, "--kind", "mixed", "--variables", 6, "--engine", engine)
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(tmp_path / engine / "data") for engine in ("local", "spark"))
    )


def test_a_locale_that_cannot_spell_a_name_does_not_fail_a_published_run(tmp_path, monkeypatch):
    write(planted(p=2)[0].rename_columns(["é", "ü"]), tmp_path / "t.parquet")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = python(tmp_path, "-m", "elemspark", "fit", "t.parquet", "--out", "lake")
    assert done.returncode == 0 and r"\xe9" in done.stdout
