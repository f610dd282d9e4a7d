"""The explorer of a very wide network: its size, and the times to write it, open it and search it.

    make test-browser && python -m benchmarks.report [--variables 100000] [--edges 200000]

The runs are drawn, not fitted: their graph is random, and every digit of their numbers is noise. It exits
with 1 where a page is over 15 MB, or a variable is not found with all its neighbours.
"""

import argparse
import statistics
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np

import elemspark
from benchmarks.measure import header, row, timed
from elemspark.model import schemas
from tests.browser.browsers import NAMES, launch, resize
from tests.browser.visitor import Visitor
from tests.samples import planted

MOST_MB, N_SOUGHT = 15, 30

# Until the frame after the first picture is drawn; the clock starts when the browser is given the address.
_WHEN_OPEN = """() => new MutationObserver((_, observer) => {
  if (!document.querySelector(".label")) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => (document.body.dataset.opened = performance.now() / 1000)));
}).observe(document, {childList: true, subtree: true})"""
# From one keystroke's text until the frame that shows its matches.
_SEARCH = """
const [text, done] = arguments, input = document.getElementById("search"), began = performance.now();
input.value = text;
input.dispatchEvent(new Event("input"));
requestAnimationFrame(() => setTimeout(() => done((performance.now() - began) / 1000)));
"""


def drawn_run(p, n_edges, kind, day=0):
    """`kind` is numbers, levels (three for each variable) or diff. Each `day` has other weights."""
    rng, table = np.random.default_rng(0), planted()[0]
    names = np.sort([f"service_{code:012x}_latency" for code in rng.integers(0, 2**48, p)])
    pairs = np.unique(np.sort(rng.integers(0, p, (2 * n_edges, 2))), axis=0)
    pairs = rng.permutation(pairs[pairs[:, 0] < pairs[:, 1]])[:n_edges]
    rng, ends = np.random.default_rng(day), {"source": names[pairs[:, 0]], "target": names[pairs[:, 1]]}
    before, after = rng.uniform(0 if kind == "levels" else -0.5, 0.5, (2, n_edges))
    edges = ends | {"weight": after, "std_error": rng.uniform(0.01, 0.03, n_edges)}
    edges |= {"q_value": 10 ** -rng.uniform(2, 80, n_edges), "signed": np.full(n_edges, kind != "levels")}
    if kind == "diff":
        edges |= {"weight": after - before, "weight_before": before, "weight_after": after}
    nodes = {"name": names, "kind": ["categorical" if kind == "levels" else "numeric"] * p}
    nodes |= {"status": ["used"] * p, "n_observed": rng.integers(900, 1000, p)}
    tables = {"edges": edges, "nodes": nodes | {"degree": np.bincount(pairs.ravel(), minlength=p)}}
    if kind == "levels":
        levels, shares = np.array(["low", "middle", "high"]), rng.dirichlet([5] * 3, p).ravel()
        tables["levels"] = {"name": names.repeat(3), "level": np.tile(levels, p), "theta": np.log(shares)}
        tables["levels"] |= {"count": (1000 * shares + 2).astype(int), "pooled": np.zeros(3 * p, bool)}
        cells = {
            "source_level": np.tile(levels.repeat(3), n_edges),
            "target_level": np.tile(levels, 3 * n_edges),
        }
        cells |= {end: own.repeat(9) for end, own in ends.items()}
        tables["potentials"] = cells | {"theta": rng.normal(0, 0.5, 9 * n_edges)}
    run = (elemspark.diff(table, table) if kind == "diff" else elemspark.fit(table, as_of="2026-03-01")).run
    run = run | {"n_variables": p, "n_edges": n_edges, "as_of": run["as_of"] + timedelta(days=day)}
    return elemspark.Network({name: schemas.table(name, tables.get(name)) for name in schemas.TABLES}, run)


def visit(name, page, network):
    """The median seconds to open, the median and the longest to search, and how many variables were whole."""
    sought = np.random.default_rng(0).choice(network.variables, N_SOUGHT).tolist()
    with launch(name, page.parent) as driver:
        resize(driver, 1400, 900)
        driver.script.add_preload_script(function_declaration=_WHEN_OPEN)
        visitor, opening = Visitor(driver, page.parent, False), []
        for _ in range(3):
            visitor.open(page)
            opening.append(float(visitor.wait(lambda: visitor.each("body", "one.dataset.opened")[0])))
        typed = [one[:length] for one in sought[:10] for length in (1, 8, 11, len(one))]
        searching, n_whole = [driver.execute_async_script(_SEARCH, text) for text in typed], 0
        for one in sought:
            visitor.find(one, one)
            listed = visitor.neighbours()
            n_whole += visitor.each("#title") == [one] and listed == list(network.neighbours(one).neighbour)
    return statistics.median(opening), statistics.median(searching), max(searching), n_whole


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variables", type=int, default=100_000)
    parser.add_argument("--edges", type=int, default=200_000)
    arguments, failed = parser.parse_args(), False
    header("run", "page", "to write", "browser", "to open", "to search", "at the longest", "found whole")
    cases = {
        "numbers": ("numbers", 1),
        "three levels, in a lake of 5 fits": ("levels", 5),
        "a diff": ("diff", 1),
    }
    for title, (kind, n_runs) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            for day in range(n_runs):
                drawn_run(arguments.variables, arguments.edges, kind, day).save(f"{folder}/lake")
            network, page = elemspark.load(f"{folder}/lake"), Path(folder, "page.html")
            seconds = timed(lambda network=network, page=page: network.report(page))[0]
            size = page.stat().st_size / 1e6
            for name in NAMES:
                opening, usual, longest, n_whole = visit(name, page, network)
                times = f"{opening:.1f} s", f"{usual:.3f} s", f"{longest:.3f} s"
                row(title, f"{size:.1f} MB", f"{seconds:.0f} s", name, *times, f"{n_whole} of {N_SOUGHT}")
                failed |= size >= MOST_MB or n_whole < N_SOUGHT
    sys.exit(failed)


if __name__ == "__main__":
    main()
