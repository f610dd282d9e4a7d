"""The tests' JVMs see little data and end soon, so most of their time would go on starting.

`python -m tests.jvm` archives the classes that Spark loads, which halves that time.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ARCHIVE = Path(__file__).parent.parent / ".cache/tools/spark.jsa"
JAVA_OPTIONS = [
    "-XX:TieredStopAtLevel=1",
    "-XX:ReservedCodeCacheSize=240m",
    "-XX:MetaspaceSize=256m",
    "-XX:+UseSerialGC",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-Xlog:disable",  # a JVM with other jars passes over the archive, and need not say so
]
if ARCHIVE.exists():
    JAVA_OPTIONS.append(f"-XX:SharedArchiveFile={ARCHIVE}")


def archived_class_path():
    """A JVM uses the archive only if its class path begins with this."""
    import pyspark

    home = Path(pyspark.__file__).parent
    return f"{home}/conf/:{home}/jars/*"


if __name__ == "__main__":
    tools = Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as folder:
        options = [option for option in JAVA_OPTIONS if "Archive" not in option]
        env = os.environ | {
            "PATH": f"{tools}:{os.environ['PATH']}",
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_SUBMIT_OPTS": " ".join([*options, "-XX:ArchiveClassesAtExit=spark.jsa"]),
        }
        for command in (
            ["elemspark", "simulate", "--out", ".", "--variables", "4"],
            [
                "spark-submit",
                ARCHIVE.parents[2] / "jobs/fit.py",
                "data",
                "--out",
                "lake",
                "--reader",
                "general",
            ],
        ):
            subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
        ARCHIVE.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(f"{folder}/spark.jsa", ARCHIVE)
