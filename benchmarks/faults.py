"""What flipped bits, kills and a prune beside readers do to what is stored."""

import argparse
import io
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import elemspark
from benchmarks.measure import header, row, timed
from elemspark.cli import main as command
from elemspark.cli import prune
from elemspark.lake.runs import Lake
from elemspark.lake.slices import Slices
from elemspark.lake.store import Pruned
from elemspark.options.settings import Settings
from elemspark.simulation.planted import plant
from elemspark.util.files import ArrowFiles, locate
from tests.integration.services import kill_tree

FIXTURES = Path(__file__).parent.parent / "tests/format2"  # which have rows in every stored table
N_ROWS = 3000
LATENCY = 0.01  # seconds a file, as on an object store. From a local disk, a prune seldom overtakes a reader.

# A commit takes milliseconds, so no timer lands in it. This dies at a given change to a file, and leaves a
# write half done. If it lives, its last line is the number of its changes.
DYING = """
import os, signal, sys
from elemspark.cli import main
from elemspark.util.files import ArrowFiles
made = []
def mortal(change):
    def changed(self, path, *rest):
        if len(made) == int(sys.argv[1]):
            if change.__name__ == "write":
                change(self, path, rest[0][: len(rest[0]) // 2])
            os.killpg(0, signal.SIGKILL)
        made.append(path)
        return change(self, path, *rest)
    return changed
for name in ("write", "move", "delete"):
    setattr(ArrowFiles, name, mortal(getattr(ArrowFiles, name)))
assert main(sys.argv[2:]) == 0
print(len(made))
"""

WRITERS = {
    "fit": "fit t.parquet --out lake",
    "fit, elementary": "fit t.parquet --out lake --method elementary",
    "fit, tiles": "fit t.parquet --out lake --solver tiles",
    "summarize": "summarize t.parquet --out stats --as-of 2026-03-01 --keep-sample",
    "diff": "diff --before stats --after t.parquet --out lake",
    "score": "score t.parquet --model lake --out scores",
    "simulate": "simulate --out made --variables 8 --rows 1000",
}
ON_NO_ENGINE = {
    "prune a lake": "prune lake --keep 1 --grace 0",
    "prune statistics": "prune stats --keep 1 --grace 0",
    "report": "report lake --out page.html",
    "export": "export lake --out edges.csv",
}


def quietly(line):
    with redirect_stdout(io.StringIO()) as printed:
        assert command(line.split() if isinstance(line, str) else line) == 0
    return printed.getvalue()


def planted_rows(seed=0, p=8):
    return plant("chain", "gaussian", p, 0).table(N_ROWS, np.random.default_rng(seed))


def contents(store):
    """Each committed record with all its tables, by its id."""
    return {
        record[store.key]: repr([record, *(store.read(name, record).to_pydict() for name in store.schemas)])
        for record in store.records()
    }


def flips(n_flips, rng):
    from elemspark.engines.spark.session import start
    from elemspark.ml import NetworkModel

    def run_of(network):
        return repr([network.run, *(table.to_pydict() for table in network.tables.values())])

    readers = {
        "lake": lambda at: [run_of(elemspark.load(at, run=one.stem)) for one in sorted(at.glob("runs/*"))],
        "stats/*": lambda at: elemspark.fit(stats=at).edges.to_csv(),
        "ml/*": lambda at: run_of(NetworkModel.load(str(at)).network),
    }
    spark, kinds = start(), ("refused", "same result", "other error", "changed in silence")
    header("stored", "files", "flips", *kinds)
    for (pattern, read), share in zip(readers.items(), (0.45, 0.45, 0.1), strict=True):
        roots, outcomes = sorted(shutil.copytree(FIXTURES, Path.cwd() / pattern[:2]).glob(pattern)), Counter()
        expected = {root: read(root) for root in roots}
        files = [(root, path) for root in roots for path in sorted(root.rglob("*.parquet"))]
        for (root, path), _ in zip(cycle(files), range(round(share * n_flips))):
            damaged = bytearray(whole := path.read_bytes())
            damaged[rng.integers(len(whole))] ^= 1 << int(rng.integers(8))
            path.write_bytes(damaged)
            try:
                outcomes["same result" if read(root) == expected[root] else "changed in silence"] += 1
            except Exception as error:
                outcomes["refused" if isinstance(error, elemspark.InputError) else "other error"] += 1
            path.write_bytes(whole)
        row(pattern.split("/")[0], len(files), outcomes.total(), *(outcomes[kind] for kind in kinds))
    spark.stop()


def killed(line, at_change, after_seconds):
    """Whether it died before its end. A kill takes its JVM and its workers too."""
    process = subprocess.Popen(
        [sys.executable, "-c", DYING, str(at_change), *line.split()],
        start_new_session=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    with suppress(subprocess.TimeoutExpired):
        process.wait(after_seconds)
    kill_tree(process)
    return process.returncode == -signal.SIGKILL


def restored():
    """Every kill meets the same two runs, two slices, page and export."""
    for name in ("lake", "stats", "scores", "made"):
        shutil.rmtree(name, ignore_errors=True)
    shutil.copytree("before", ".", dirs_exist_ok=True)


def is_unharmed(line):
    """All that is committed reads whole. What was there is the same, unless it was to be pruned."""
    for store, name in ((Lake, "lake"), (Slices, "stats")):
        before, after = (contents(store(*locate(folder))) for folder in (f"before/{name}", name))
        kept = {max(before)} if line.startswith(f"prune {name}") else before.keys()
        if any(after.get(key) != before[key] for key in kept | after.keys() & before.keys()):
            return False
    same = all(
        Path(one).read_bytes() == Path("before", one).read_bytes() for one in ("page.html", "edges.csv")
    )
    return same and (not Path("scores").exists() or len(pd.read_parquet("scores")) == N_ROWS)


def kills(n_kills, rng):
    pq.write_table(planted_rows(), "t.parquet")
    for day in (1, 2):
        elemspark.fit(planted_rows(day)).save("before/lake")
        elemspark.summarize(planted_rows(day), "before/stats", as_of=f"2026-03-0{day}")
    quietly("report before/lake --out before/page.html")
    quietly("export before/lake --out before/edges.csv")
    lines = {
        (name, on): f"{line} --engine {on}" for name, line in WRITERS.items() for on in ("local", "spark")
    }
    lines |= {(name, ""): line for name, line in ON_NO_ENGINE.items()}
    header("command", "engine", "kills", "at a change to a file", "harmed")
    for at, ((name, engine), line) in enumerate(lines.items()):
        restored()
        whole = [sys.executable, "-c", DYING, "-1", *line.split()]
        seconds, printed = timed(
            lambda whole=whole: subprocess.check_output(whole, stderr=subprocess.DEVNULL)
        )
        n_changes, tally = int(printed.split()[-1]), Counter()
        while tally["kills"] < len(range(at, n_kills, len(lines))):
            restored()
            is_timed = tally["kills"] % 2
            when = (-1, rng.uniform(0.3, 1) * seconds) if is_timed else (rng.integers(n_changes), 300)
            if killed(line, *when):
                tally.update(kills=1, changes=int(not is_timed), harmed=1)
                with suppress(elemspark.InputError):
                    tally["harmed"] -= is_unharmed(line)
        row(name, engine, tally["kills"], tally["changes"], tally["harmed"])


def churn(folder, name, done, n_rounds):
    """Replace the run or a slice, and prune at once: to parse a command would give a reader time to end."""
    os.chdir(folder)
    pauses = np.random.default_rng(0)
    networks, days = cycle([elemspark.fit(planted_rows(p=p)) for p in (6, 8)]), cycle((1, 2, 3))
    while not done.is_set():
        if name == "nightly":
            next(networks).save(name)
        else:
            elemspark.summarize(planted_rows(day := next(days)), name, as_of=f"2026-03-0{day}")
        with redirect_stdout(io.StringIO()):
            prune.run(argparse.Namespace(lake=name, keep=1 if name == "nightly" else 3, grace=24), Settings())
        n_rounds.value += 1
        time.sleep(pauses.exponential(0.3))


@contextmanager
def churned(name):
    """Yields the count of another process's rounds, once that is under way."""
    spawn = multiprocessing.get_context("spawn")
    done, n_rounds = spawn.Event(), spawn.Value("i", 0)
    (writer := spawn.Process(target=churn, args=(Path.cwd(), name, done, n_rounds))).start()
    while n_rounds.value < 3 and writer.is_alive():
        time.sleep(0.1)
    yield n_rounds
    done.set()
    writer.join()
    assert writer.exitcode == 0


def reads(n_reads, _):
    wholes = [elemspark.fit(planted_rows(p=p)) for p in (6, 8)]
    for day in (1, 2, 3):
        elemspark.summarize(planted_rows(day), "days", as_of=f"2026-03-0{day}")
    window = elemspark.fit(stats="days")

    def loaded():
        network = elemspark.load("nightly")
        return any(network.edges.equals(one.edges) and network.nodes.equals(one.nodes) for one in wholes)

    def queried():
        sql = "SELECT n_edges, (SELECT count(*) FROM edges), (SELECT count(*) FROM nodes) FROM runs"
        counts = quietly(["sql", "nightly", sql, "--format", "csv"]).split()[-1]
        return counts in [f"{len(one.edges)},{len(one.edges)},{len(one.nodes)}" for one in wholes]

    def merged():
        network = elemspark.fit(stats="days")
        return network.run["n_rows"] == 3 * N_ROWS and np.allclose(network.edges.weight, window.edges.weight)

    def slowly(files, path, read=ArrowFiles.read):
        time.sleep(LATENCY)
        return read(files, path)

    readers = {"load": (loaded, "nightly"), "sql": (queried, "nightly"), "fit --stats": (merged, "days")}
    header("reader", "reads", "prunes beside them", "starts overtaken by one", "failed or not whole")
    for at, (name, (read, store)) in enumerate(readers.items()):
        with (
            churned(store) as n_rounds,
            patch.object(ArrowFiles, "read", slowly),
            patch.object(Pruned, "__init__", return_value=None) as overtaken,
        ):
            began, n, n_whole = n_rounds.value, len(range(at, n_reads, len(readers))), 0
            for _ in range(n):
                with suppress(Exception):
                    n_whole += read()
            row(name, n, n_rounds.value - began, overtaken.call_count, n - n_whole)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {reads: 500, kills: 300, flips: 1000}
    for part, default in parts.items():
        parser.add_argument(f"--{part.__name__}", type=int, default=default, metavar="N")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in parts:
        if n := getattr(arguments, part.__name__):
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                part(n, np.random.default_rng(0))
                os.chdir(FIXTURES)


if __name__ == "__main__":
    main()
