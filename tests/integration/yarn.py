"""A real resource manager and node manager on loopback, with no HDFS."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from urllib.request import urlopen
from xml.sax.saxutils import escape

from tests.integration.services import TOOLS, free_port, kill_tree, wait_for
from tests.jvm import JAVA_OPTIONS, archived_class_path

_OF_THE_MANAGER = ("", "scheduler.", "resource-tracker.", "admin.", "webapp.")
_OF_THE_NODE = ("", "localizer.", "webapp.", "collector-service.")


def _write(path, settings):
    entries = (
        f"<property><name>{key}</name><value>{escape(str(value))}</value></property>"
        for key, value in settings.items()
    )
    path.write_text(f"<configuration>{''.join(entries)}</configuration>")


@contextmanager
def yarn(folder):
    """Gives the folder of its configuration. Containers log under `folder`/logs."""
    (conf := folder / "conf").mkdir()
    site = {f"yarn.resourcemanager.{part}address": f"127.0.0.1:{free_port()}" for part in _OF_THE_MANAGER}
    site |= {f"yarn.nodemanager.{part}address": f"127.0.0.1:{free_port()}" for part in _OF_THE_NODE}
    of_the_node = {
        "hostname": "127.0.0.1",
        "local-dirs": folder / "local",
        "log-dirs": folder / "logs",
        "resource.memory-mb": 8192,
        "pmem-check-enabled": "false",
        "vmem-check-enabled": "false",
        "disk-health-checker.enable": "false",
        "env-whitelist": "JAVA_HOME,SPARK_LOCAL_IP,LANG",
    }
    _write(
        conf / "yarn-site.xml",
        site | {f"yarn.nodemanager.{key}": value for key, value in of_the_node.items()},
    )
    _write(conf / "core-site.xml", {"hadoop.tmp.dir": folder / "tmp"})
    queue = {"root.queues": "default", "root.default.capacity": 100, "maximum-am-resource-percent": 1}
    _write(
        conf / "capacity-scheduler.xml",
        {f"yarn.scheduler.capacity.{key}": value for key, value in queue.items()},
    )

    path = f"{archived_class_path()}:{TOOLS}/hadoop-jars/*:{TOOLS}/yarn-jars/*:{conf}"
    java = ["java", "-Xmx500m", *JAVA_OPTIONS, "--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp", path]
    home = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("java"))))
    env = {"JAVA_HOME": home} | os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
    with (log := folder / "yarn.log").open("w") as stream:
        daemons = [
            subprocess.Popen(
                [*java, f"org.apache.hadoop.yarn.server.{name}"], env=env, stdout=stream, stderr=stream
            )
            for name in ("resourcemanager.ResourceManager", "nodemanager.NodeManager")
        ]
    try:
        wait_for(
            lambda: (
                _has_node(site["yarn.resourcemanager.webapp.address"]) or any(one.poll() for one in daemons)
            ),
            90,
        )
        assert not any(one.poll() for one in daemons), log.read_text()[-4000:]
        yield conf
    finally:
        for daemon in daemons:
            kill_tree(daemon)


def _has_node(address):
    try:
        with urlopen(
            f"http://{address}/jmx?qry=Hadoop:service=ResourceManager,name=ClusterMetrics", timeout=10
        ) as answer:
            return any(bean.get("NumActiveNMs") for bean in json.load(answer)["beans"])
    except OSError:  # the manager is still starting
        return False
