import subprocess
import sys

import pyarrow.parquet as pq

from tests.samples import planted


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "elemspark", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_the_list_of_commands_loads_no_library():
    modules = imported_by("--help")
    assert "elemspark.cli" in modules and not modules & {"numpy", "pyarrow", "pydantic"}


def test_a_local_fit_loads_only_what_it_uses(tmp_path):
    pq.write_table(planted(p=5, n=200)[0], tmp_path / "t.parquet")
    modules = imported_by("fit", tmp_path / "t.parquet", "--out", tmp_path / "lake")
    unused = {"duckdb", "matplotlib", "networkx", "onnxruntime", "pyspark", "scipy.ndimage", "sqlglot"}
    assert "elemspark.jobs.fit" in modules and not modules & unused
