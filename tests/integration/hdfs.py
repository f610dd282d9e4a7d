"""A real name node and data node on loopback."""

import json
import subprocess
from contextlib import contextmanager
from urllib.request import urlopen

from tests.integration.services import TOOLS, free_port, kill_tree, run, wait_for
from tests.jvm import JAVA_OPTIONS, archived_class_path


def _has_data_node(web_port):
    state = f"http://127.0.0.1:{web_port}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState"
    try:
        with urlopen(state, timeout=10) as answer:
            return any(bean.get("NumLiveDataNodes") for bean in json.load(answer)["beans"])
    except OSError:  # the name node is still starting
        return False


@contextmanager
def hdfs(folder):
    """Gives its URI, and the port of WebHDFS."""
    uri, web_port = f"hdfs://127.0.0.1:{free_port()}", free_port()
    conf = {"fs.defaultFS": uri, "hadoop.tmp.dir": folder, "dfs.replication": 1}
    conf |= {"dfs.namenode.http-address": f"127.0.0.1:{web_port}", "dfs.datanode.hostname": "127.0.0.1"}
    conf |= {f"dfs.datanode.{port}address": "127.0.0.1:0" for port in ("", "http.", "ipc.")}
    java = ["java", "-Xmx400m", *JAVA_OPTIONS, "-cp", f"{archived_class_path()}:{TOOLS}/hadoop-jars/*"]

    def command(name, *arguments):
        return [*java, f"org.apache.hadoop.hdfs.{name}", *(f"-D{k}={v}" for k, v in conf.items()), *arguments]

    run(command("server.namenode.NameNode", "-format"))
    with (folder / "hdfs.log").open("w") as log:
        nodes = [
            subprocess.Popen(command(f"server.{name}"), stdout=log, stderr=log)
            for name in ("namenode.NameNode", "datanode.DataNode")
        ]
    try:
        wait_for(lambda: _has_data_node(web_port), 60)
        yield uri, web_port
    finally:
        for node in nodes:
            kill_tree(node)
