"""Facts about the process and its machine. Executors import this, and lack psutil and threadpoolctl."""

import importlib.util
import math
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

NO_PYSPARK = "pyspark is not installed: run pip install 'elemspark[spark]'."
NO_JAVA = "Java was not found: install Java 17 or 21 (Debian: openjdk-17-jre-headless), or fix JAVA_HOME."


def cores() -> int:
    """The cores that this process may use, within its container's quota."""
    n_cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return math.ceil(min(n_cores, _limits()[0]))


def memory_bytes() -> int:
    """The machine's memory, or its container's limit."""
    import psutil

    return int(min(psutil.virtual_memory().total, _limits()[1]))


def container_limits(membership: Path, mount: Path) -> tuple[float, float]:
    """The least cores and bytes that a process's control groups allow, in version 1 or 2; else infinity.

    A container may see its own group at the mount's root, so every folder up to that is looked at.
    """

    def words(folder: Path, *names: str) -> list[str]:
        return [
            word
            for name in names
            if (folder / name).is_file()
            for word in (folder / name).read_text().split()
        ]

    n_cores = n_bytes = math.inf
    for line in membership.read_text().splitlines() if membership.is_file() else ():
        _, controllers, group = line.split(":", 2)
        group_path = Path(group.lstrip("/"))
        for folder in (mount / controllers / part for part in (group_path, *group_path.parents)):
            with suppress(OSError, ValueError):  # which no limit at all gives too
                quota, period = map(int, words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
                n_cores = min(n_cores, quota / period) if quota > 0 else n_cores
            with suppress(OSError, ValueError):
                [limit] = map(int, words(folder, "memory.max", "memory.limit_in_bytes"))
                n_bytes = min(n_bytes, limit)
    return n_cores, n_bytes


def on_threads(function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
    """`function` of each piece, on all the cores if there are several pieces."""
    if len(pieces := list(pieces)) == 1:
        return [function(pieces[0])]
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, pieces))


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def has_pyspark() -> bool:
    """Installed, or put on the path by spark-submit. Asking does not import it."""
    return importlib.util.find_spec("pyspark") is not None


def has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    return bool(shutil.which("java", path=os.path.join(home, "bin") if home else None))


def one_blas_thread() -> AbstractContextManager[object]:
    """For many small products. NumPy and SciPy each have a BLAS, and the threads of one stall the other's."""
    return cast(AbstractContextManager[object], _libraries().limit(limits=1, user_api="blas"))


def blas_within_quota() -> AbstractContextManager[object]:
    """BLAS counts the host's cores, and threads past a container's quota only wait for each other."""
    threads = [library["num_threads"] for library in _libraries().select(user_api="blas").info()]
    if max(threads, default=0) <= cores():
        return nullcontext()
    return cast(AbstractContextManager[object], _libraries().limit(limits=cores(), user_api="blas"))


@cache
def _limits() -> tuple[float, float]:
    return container_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 - a controller knows the libraries that were loaded before it
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
