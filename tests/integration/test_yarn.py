"""The commands of docs/operations.md for YARN, whose nodes have Python and none of the libraries."""

import os
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest

import elemspark
from tests.integration.services import BIN, run
from tests.integration.yarn import yarn
from tests.samples import ROOT, assert_same_network, planted

ROWS = planted(p=30, n=80_000)[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the rows, and an environment that is packed and then removed."""
    folder = tmp_path_factory.mktemp("yarn")
    run([sys.executable, "-m", "venv", "--without-pip", "env"], cwd=folder)
    run([BIN / "uv", "pip", "install", "--link-mode=copy", "-p", "env", ROOT], cwd=folder)
    run(["tar", "cf", "env.tar", "-C", "env", "."], cwd=folder)
    run(["rm", "-r", "env"], cwd=folder)
    (folder / "data").mkdir()
    for part in range(4):
        pq.write_table(ROWS.slice(20_000 * part, 20_000), folder / f"data/{part}.parquet")
    with yarn(folder):
        yield folder


@pytest.mark.parametrize(("mode", "solver"), [("client", "dense"), ("cluster", "tiles")])
def test_a_packed_environment_fits_a_table(folder, mode, solver):
    home, lake = Path(pyspark.__file__).parent, folder / f"lake-{mode}"
    conf = {
        "spark.pyspark.python": "./env/bin/python",
        "spark.yarn.jars": f"local:{home}/jars/*",
        "spark.yarn.stagingDir": (folder / "staging").as_uri(),
        "spark.executor.instances": 2,
    } | ({"spark.pyspark.driver.python": sys.executable} if mode == "client" else {})
    command = [BIN / "spark-submit", "--master", "yarn", "--deploy-mode", mode, "--archives", "env.tar#env"]
    command += [f"--conf={key}={value}" for key, value in conf.items()]
    command += [ROOT / "jobs/fit.py", folder / "data", "--out", lake, "--solver", solver]
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK")}
    run(command, cwd=folder, env=env | {"HADOOP_CONF_DIR": str(folder / "conf"), "SPARK_HOME": str(home)})
    network = elemspark.load(lake)
    assert (network.run["engine"], network.run["reader"]) == ("spark", "direct")
    assert_same_network(network, elemspark.fit(ROWS), 1e-5)
    application = max((folder / "logs").iterdir())
    assert sum("Finished task" in log.read_text() for log in application.glob("*/stderr")) >= 2
