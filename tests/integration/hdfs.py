"""A real name node and data node on loopback."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pyspark

from tests.integration.services import TOOLS, free_port, kill_tree, run, wait_for

_JARS = Path(pyspark.__file__).parent / "jars"


@contextmanager
def hdfs(folder):
    """Gives its URI, and the port of WebHDFS."""
    uri, web_port = f"hdfs://127.0.0.1:{free_port()}", free_port()
    conf = {"fs.defaultFS": uri, "hadoop.tmp.dir": folder, "dfs.replication": 1}
    conf |= {"dfs.namenode.http-address": f"127.0.0.1:{web_port}", "dfs.datanode.hostname": "127.0.0.1"}
    conf |= {f"dfs.datanode.{port}address": "127.0.0.1:0" for port in ("", "http.", "ipc.")}
    java = ["java", "-Xmx400m", "-XX:TieredStopAtLevel=1", "-cp", f"{_JARS}/*:{TOOLS}/hadoop-jars/*"]

    def command(name, *arguments):
        return [*java, f"org.apache.hadoop.hdfs.{name}", *(f"-D{k}={v}" for k, v in conf.items()), *arguments]

    run(command("server.namenode.NameNode", "-format"))
    with (folder / "hdfs.log").open("w") as log:
        nodes = [
            subprocess.Popen(command(f"server.{name}"), stdout=log, stderr=log)
            for name in ("namenode.NameNode", "datanode.DataNode")
        ]
    try:
        report = command("tools.DFSAdmin", "-report")
        wait_for(lambda: b"Live datanodes (1)" in subprocess.run(report, capture_output=True).stdout, 60)
        yield uri, web_port
    finally:
        for node in nodes:
            kill_tree(node)
