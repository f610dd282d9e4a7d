"""Facts about the process and its machine."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, cast

from threadpoolctl import ThreadpoolController

NO_JAVA = "Java was not found: install Java 17 or 21 (Debian: openjdk-17-jre-headless), or fix JAVA_HOME."


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def on_threads(function: Callable[[Any], Any], pieces: Iterable[Any]) -> list[Any]:
    """`function` of each piece, on all the cores if there are several pieces."""
    if len(pieces := list(pieces)) == 1:
        return [function(pieces[0])]
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, pieces))


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    return bool(shutil.which("java", path=os.path.join(home, "bin") if home else None))


def one_blas_thread() -> AbstractContextManager[object]:
    """For many small products. NumPy and SciPy each have a BLAS, and the threads of one stall the other's."""
    return cast(AbstractContextManager[object], _libraries().limit(limits=1, user_api="blas"))


def small_products(width: int) -> AbstractContextManager[object]:
    """`one_blas_thread`, unless matrices this wide are worth every core."""
    return one_blas_thread() if width <= 2000 else nullcontext()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
