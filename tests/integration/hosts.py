"""A standalone cluster whose workers have network namespaces and cores of their own, behind slow links.

It needs root and iproute2. Call `isolate` first, so that nothing listens on the machine's own addresses.
"""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.integration.services import BIN, is_listening, kill_tree, run, wait_for

DRIVER = "10.77.0.1"
MASTER = f"spark://{DRIVER}:7077"
_MARK = "ELEMSPARK_ISOLATED"


def isolate():
    """Start this program again in a network of its own, which ends with it."""
    if not os.environ.get(_MARK):
        os.execvpe("unshare", ["unshare", "--net", "--mount", *sys.orig_argv], os.environ | {_MARK: "1"})
    # Java looks up its own host's name, and would wait for a name server.
    hosts = Path(os.environ.get("TMPDIR", "/tmp")) / f"elemspark-hosts-{os.getpid()}"
    hosts.write_text("127.0.0.1 localhost\n" + "".join(f"10.77.0.{i} host-{i}\n" for i in range(1, 10)))
    run(["mount", "--bind", hosts, "/etc/hosts"])
    hosts.unlink()
    for words in (
        "link set lo up",
        "link add hub type bridge",
        f"addr add {DRIVER}/24 dev hub",
        "link set hub up",
    ):
        run(["ip", *words.split()])
    os.environ |= {"SPARK_LOCAL_IP": DRIVER, "PYSPARK_PYTHON": sys.executable}


def link_bytes():
    """What the driver's host has received, and what it has sent."""
    [line] = [line for line in Path("/proc/self/net/dev").read_text().splitlines() if "hub:" in line]
    counts = line.split(":")[1].split()
    return int(counts[0]), int(counts[8])


@contextmanager
def cluster(folder, rate):
    """A worker for each core. `rate` is that of each link in each direction, as in 100mbit."""
    spark_class = [BIN / "spark-class"]
    with ExitStack() as closing, (folder / "cluster.log").open("w") as log:

        def start(command, **variables):
            env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"} | variables
            process = subprocess.Popen(list(map(str, command)), env=env, cwd=folder, stdout=log, stderr=log)
            closing.callback(kill_tree, process)
            return process

        start([*spark_class, "org.apache.spark.deploy.master.Master", "--host", DRIVER])
        wait_for(lambda: is_listening(7077, DRIVER))
        cores = sorted(os.sched_getaffinity(0))[:2]
        for i, core in enumerate(cores, 2):
            pid, address = start(["unshare", "--net", "sleep", "infinity"]).pid, f"10.77.0.{i}"
            wait_for(lambda pid=pid: os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net"))
            inside, shaped = (
                ["nsenter", f"--net=/proc/{pid}/ns/net"],
                f"root tbf rate {rate} burst 256k latency 50ms",
            )
            for prefix, words in (
                ([], f"ip link add to{i} type veth peer name link netns {pid}"),
                ([], f"ip link set to{i} master hub up"),
                ([], f"tc qdisc add dev to{i} {shaped}"),
                (inside, f"ip addr add {address}/24 dev link"),
                (inside, "ip link set dev link up"),
                (inside, "ip link set lo up"),
                (inside, f"tc qdisc add dev link {shaped}"),
            ):
                run([*prefix, *words.split()])
            worker = (
                f"org.apache.spark.deploy.worker.Worker {MASTER} --cores 1 --memory 4g --work-dir work{i}"
            )
            start([*inside, "taskset", "-c", core, *spark_class, *worker.split()], SPARK_LOCAL_IP=address)
        wait_for(lambda: (folder / "cluster.log").read_text().count("Successfully registered") == len(cores))
        yield
