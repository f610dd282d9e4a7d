import os
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import elemspark
from tests.integration.services import BIN, run
from tests.samples import ROOT, assert_same_network, planted, public


@pytest.mark.parametrize(
    ("source", "engines"),
    [
        ("git", ["local"]),
        *(pytest.param(source, ["local", "spark"], marks=pytest.mark.full) for source in ("git", "wheel")),
    ],
)
def test_an_installed_copy_runs_outside_the_checkout_with_and_without_the_extra(tmp_path, source, engines):
    requirement, tools = f"git+file://{ROOT}", tmp_path / "env/bin"
    if source == "wheel":
        run([BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT])
        requirement = next(tmp_path.glob("*.whl")).as_uri()
    run([BIN / "uv", "venv", "--python", sys.executable, tools.parent])
    install = [BIN / "uv", "pip", "install", "--python", tools / "python"]
    table = planted()[0]
    pq.write_table(table, tmp_path / "t.parquet")
    on_spark = [tools / "elemspark", "fit", "t.parquet", "--out", "spark", "--engine=spark"]

    run([*install, f"elemspark @ {requirement}"])
    assert not list(tools.parent.glob("lib/*/site-packages/pyspark*"))
    run([tools / "elemspark", "fit", "t.parquet", "--out", "local"], cwd=tmp_path)
    run([tools / "elemspark", "report", "local", "--out", "page.html"], cwd=tmp_path)
    refused = subprocess.run(on_spark, cwd=tmp_path, capture_output=True, text=True)
    assert (
        refused.returncode == 2 and refused.stderr.count("\n") == 1 and "elemspark[spark]" in refused.stderr
    )

    if "spark" in engines:
        run([*install, f"elemspark[spark] @ {requirement}"])
        run(on_spark, cwd=tmp_path)
    for engine in engines:
        network = elemspark.load(tmp_path / engine)
        assert_same_network(network, elemspark.fit(table))
        assert network.run["engine"] == engine


@pytest.fixture
def no_java(tmp_path):
    """An environment whose path has the shell's tools, and neither Java nor anything that could fetch it."""
    (tmp_path / "bin").mkdir()
    for tool in ("make", "grep", "rm", "echo"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    return {"PATH": str(tmp_path / "bin")}


def test_the_demo_finds_the_planted_edges_with_no_java_and_shows_the_same_fit_on_spark(no_java):
    printed = run(["make", "demo"], cwd=ROOT, env=no_java).stdout
    planted_edges, found, false_edges = map(int, printed.split("false_edges\n")[-1].split()[:3])
    assert found >= 0.95 * planted_edges and false_edges <= 0.1 * found
    here = elemspark.load(ROOT / ".cache/demo/lake")
    run(["sh", "-c", printed.splitlines()[-1]], cwd=ROOT)
    there = elemspark.load(ROOT / ".cache/demo/lake")
    assert (here.run["engine"], there.run["engine"]) == ("local", "spark")
    assert_same_network(there, here)


def test_the_tests_fetch_java_or_say_in_one_line_what_to_install(no_java, tmp_path):
    make = ["make", "-f", ROOT / "Makefile"]
    refused = subprocess.run([*make, "test"], cwd=tmp_path, env=no_java, capture_output=True, text=True)
    assert refused.returncode and "need Java 17" in refused.stderr
    assert (refused.stdout + refused.stderr).count("\n") == 1
    version = ["--eval", 'version: java; @"$$JAVA_HOME/bin/java" -version', "version"]
    fetched = run([*make, *version], cwd=tmp_path, env=os.environ | {"JAVA_HOME": str(tmp_path)})
    assert 'version "17' in fetched.stderr


@pytest.mark.full
def test_a_raw_census_file_gives_the_same_edges_with_no_java_and_under_spark_submit(no_java, tmp_path):
    path = public("adult/adult_raw.csv")
    run([BIN / "elemspark", "fit", path, "--out", tmp_path / "here"], env=no_java)
    submit = [BIN / "spark-submit", ROOT / "jobs/fit.py", path, "--out", tmp_path / "there"]
    run(submit, env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"})
    here, there = elemspark.load(tmp_path / "here"), elemspark.load(tmp_path / "there")
    assert (here.run["engine"], there.run["engine"]) == ("local", "spark")
    assert_same_network(there, here)
