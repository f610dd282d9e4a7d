"""Runs the client's checks against a real server, whose executors have only the libraries that they need."""

import os
import subprocess

from tests.integration.services import (
    BIN,
    TOOLS,
    executor_python,
    free_port,
    is_listening,
    kill_tree,
    python_with,
    run,
    wait_for,
)
from tests.samples import ROOT


def test_a_thin_client_works_with_a_server_whose_folder_it_cannot_see(tmp_path):
    port, folders = free_port(), {name: tmp_path / name for name in ("server", "client")}
    for folder in folders.values():
        folder.mkdir()
    conf = ["connect.grpc.binding.address=127.0.0.1", f"connect.grpc.binding.port={port}", "ui.enabled=false"]
    command = [BIN / "spark-submit", "--master", "local[2]", "--conf=spark.sql.shuffle.partitions=2"]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [f"--conf=spark.{pair}" for pair in conf]
    env = os.environ | {
        "SPARK_HOME": run([BIN / "python", BIN / "find_spark_home.py"]).stdout.strip(),
        "PYSPARK_PYTHON": str(executor_python(tmp_path / "executor", ROOT / "elemspark")),
    }
    client = python_with(
        tmp_path / "thin",
        lambda name: not name.startswith(("pyspark", "py4j")),
        *(TOOLS / "client").iterdir(),
    )
    with (tmp_path / "server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=folders["server"], env=env, stdout=log, stderr=log)
    try:
        wait_for(lambda: is_listening(port))
        checks = [client, "-m", "pytest", "-q", "--tb=short", "--noconftest"]
        env = os.environ | {"SPARK_REMOTE": f"sc://127.0.0.1:{port}", "SERVER_FOLDER": str(folders["server"])}
        run([*checks, ROOT / "tests/integration/connect_checks.py"], cwd=folders["client"], env=env)
    finally:
        kill_tree(server)
