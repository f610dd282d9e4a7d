"""Timing, peak memory and accuracy, shared by the benchmarks."""

import os
import statistics
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import psutil

CACHE = Path(os.environ.get("ELEMSPARK_BENCHMARK_CACHE", Path(__file__).parent.parent / ".cache/benchmarks"))
CACHE.mkdir(parents=True, exist_ok=True)


def timed(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


@contextmanager
def timed_calls(owner, name):
    """A list that gets the seconds and the result of each call of this function of a class or a module."""
    calls, original = [], getattr(owner, name)

    def spy(*arguments):
        calls.append(call := timed(lambda: original(*arguments)))
        return call[1]

    with patch.object(owner, name, spy):
        yield calls


def median_seconds(function, repeats):
    return statistics.median(timed(function)[0] for _ in range(repeats))


class PeakMemory:
    """Peak resident GB of this process, of the JVM and of any Python worker, sampled in a thread."""

    def __init__(self):
        self.gb = {"driver": 0.0, "jvm": 0.0, "worker": 0.0}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def __str__(self):
        return ", ".join(f"{role} {gb:.1f} GB" for role, gb in self.gb.items() if gb)

    def _watch(self):
        me, ticks = psutil.Process(), 0
        while not self._done.wait(0.05):
            if ticks % 20 == 0:
                family = [me, *me.children(recursive=True)]
            ticks += 1
            for process in family:
                try:
                    role = "driver" if process == me else "jvm" if process.name() == "java" else "worker"
                    self.gb[role] = max(self.gb[role], process.memory_info().rss / 1e9)
                except psutil.NoSuchProcess:
                    pass


def pairs(edges):
    return set(zip(edges["source"], edges["target"], strict=True))


def f1(found, truth):
    return 2 * len(found & truth) / (len(found) + len(truth))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def chosen_parts(parser, *parts):
    """Parse the command line, which may name some of these functions. Returns those, and the arguments."""
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("parts", nargs="*", default=list(by_name), help=", ".join(by_name))
    arguments = parser.parse_args()
    return [by_name[name] for name in arguments.parts], arguments
