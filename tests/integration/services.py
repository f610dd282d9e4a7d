"""The services of docker-compose.yml, run natively: their own commands and health checks, on loopback."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.jvm import JAVA_OPTIONS, archived_class_path
from tests.samples import ROOT

TOOLS = ROOT / ".cache/tools"
BIN = Path(sys.executable).parent


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return found


def kill_tree(process):
    """A process that a test started, and all below it."""
    with suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGKILL)
    process.wait()


def run(command, **options):
    done = subprocess.run(
        [str(part) for part in command], capture_output=True, text=True, timeout=400, **options
    )
    assert done.returncode == 0, re.sub(r"\n.*\sat [\w.$/]+\(.*", "", done.stdout + done.stderr)[-9000:]
    return done


def table_formats(folder):
    """Settings for Delta Lake in the session's own catalog, and for Iceberg in the catalog `ice`."""
    iceberg = "org.apache.iceberg.spark"
    return {
        "spark.sql.extensions": (
            f"io.delta.sql.DeltaSparkSessionExtension,{iceberg}.extensions.IcebergSparkSessionExtensions"
        ),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalog.ice": f"{iceberg}.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": str(folder / "ice"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.databricks.delta.snapshotPartitions": "2",
    }


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((host, port)) == 0


def python_with(folder, picks, *more):
    """A Python with the libraries here that `picks` takes by name, and the folders `more`."""
    run([sys.executable, "-m", "venv", "--without-pip", folder])
    [packages] = folder.glob("lib/*/site-packages")
    for library in [
        *(one for one in Path(sysconfig.get_path("purelib")).iterdir() if picks(one.name)),
        *more,
    ]:
        (packages / library.name).symlink_to(library)
    return folder / "bin/python"


def executor_python(folder, *more):
    """With only what docs/operations.md asks of executors, what pandas needs, and Spark Connect's own."""
    names = "numpy|scipy|pyarrow|pandas|dateutil|pytz|six|tzdata|grpc|google|zstandard|typing_extensions"
    return python_with(folder, re.compile(names).match, *more)


class Compose:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        # An address of its own in the loopback range for each service, as each container has.
        block = f"127.{random.randrange(1, 250)}.{random.randrange(250)}"
        self.hosts = {
            name: f"{block}.{at}"
            for at, name in enumerate(["master", "worker-1", "worker-2", "s3", "airflow"], 1)
        }
        variables = {f"{name.upper().replace('-', '_')}_HOST": host for name, host in self.hosts.items()}
        variables |= {
            "S3_DIR": str(folder / "s3"),
            "ELEMSPARK_HOME": str(ROOT),
            "AIRFLOW_BIN": str(TOOLS / "airflow/bin"),
        }
        command = [
            TOOLS / "conda/bin/docker-compose",
            "--profile",
            "airflow",
            "config",
            "--format",
            "json",
        ]
        self.services = json.loads(run(command, cwd=ROOT, env=os.environ | variables).stdout)["services"]
        self.master = self.services["demo"]["environment"]["SPARK_MASTER_URL"]
        self.bare_python = executor_python(folder / "bare")
        quick = {
            "spark.driver.extraClassPath": archived_class_path(),
            "spark.executor.extraClassPath": archived_class_path(),
            "spark.executor.extraJavaOptions": " ".join(JAVA_OPTIONS),
            "spark.cores.max": 1,  # a test that needs both workers asks for them
        }
        settings = (ROOT / "conf/compose/spark-defaults.conf").read_text()
        (folder / "conf").mkdir()
        (folder / "conf/spark-defaults.conf").write_text(
            settings + "".join(f"{key} {value}\n" for key, value in quick.items())
        )

    def environment(self, name):
        """A service's own, over what the image would set."""
        image = {
            "PATH": f"{BIN}:{TOOLS / 'conda/bin'}:{os.environ['PATH']}",
            "SPARK_CONF_DIR": str(self.folder / "conf"),
            "SPARK_DIST_CLASSPATH": f"{TOOLS}/s3-jars/*",
            "SPARK_LOCAL_IP": self.hosts.get(name, "127.0.0.1"),
            "PYSPARK_PYTHON": sys.executable,
            "AIRFLOW_HOME": str(self.folder / "airflow"),
        }
        return os.environ | image | self.services[name].get("environment", {})

    def up(self, *names):
        for name in names:
            (self.folder / name).mkdir(exist_ok=True)
            command = ["weed"] * (name == "s3") + self.services[name]["command"]
            with open(self.folder / f"{name}.log", "a") as log:
                self.processes[name] = subprocess.Popen(
                    command, cwd=self.folder / name, env=self.environment(name), stdout=log, stderr=log
                )
        for name in names:
            check = self.services[name]["healthcheck"]["test"][1:]
            wait_for(lambda check=check: subprocess.run(check, capture_output=True).returncode == 0)

    def down(self, *names):
        for name in names or list(self.processes):
            kill_tree(self.processes.pop(name))

    def shipping(self):
        """The environment of a submit whose executors have no elemspark until --py-files brings it."""
        return self.environment("demo") | {
            "PYSPARK_PYTHON": str(self.bare_python),
            "PYSPARK_DRIVER_PYTHON": sys.executable,
        }

    def submit(self, script, *arguments, n_cores=1):
        return [
            BIN / "spark-submit",
            "--master",
            self.master,
            f"--conf=spark.cores.max={n_cores}",
            "--py-files",
            ROOT / "dist/elemspark.zip",
            script,
            *map(str, arguments),
        ]
