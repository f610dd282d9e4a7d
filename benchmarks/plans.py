"""What planning gives and costs: F1 with no flags beside the right flags, and time."""

import argparse
import statistics

import numpy as np

import elemspark
from benchmarks.measure import chosen_parts, f1, header, pairs, row
from benchmarks.scaling import tenfold
from benchmarks.scan import table_of
from tests.kinds import crossed, draw

SIZES = {500: 60, 5000: 60, 2_000_000: 12}  # rows, and tables


def judged(table, truth, **flags):
    """F1, the false edges and all edges."""
    found = pairs(elemspark.fit(table, **flags).edges)
    return f1(found, truth), len(found - truth), len(found)


def kinds(arguments):
    header(
        "rows",
        "tables",
        "F1, no flags",
        "right flags",
        "`--plan off`",
        "false share, no flags",
        "right flags",
    )
    for n_rows in arguments.rows:
        results = []
        for seed in range(arguments.seed, arguments.seed + SIZES[n_rows]):
            table, truth, flags = draw(mix := crossed(2 + seed % 2, seed), n_rows, 30, seed)
            results.append(
                [judged(table, truth, **given) for given in ({}, flags | {"plan": "off"}, {"plan": "off"})]
            )
            if arguments.verbose:
                print(seed, mix, *(f"{one[0]:.2f} ({one[1]})" for one in results[-1]), flush=True)
        means = np.mean(results, axis=0)
        shares = means[:2, 1] / means[:2, 2]
        row(f"{n_rows:,}", len(results), *(f"{value:.3f}" for value in (*means[:, 0], *shares)))


def cost(arguments):
    header("table", "engine", "planning, s", "the rest of the fit, s", "share")
    tables = {
        "tall": table_of("tall"),
        "medium": table_of("medium"),
        "tall, ten times": tenfold(table_of("tall")),
    }
    for engine in ("local", "spark"):
        for name, folder in tables.items():
            runs = [dict(elemspark.fit(str(folder), engine=engine).run["seconds"]) for _ in range(6)][1:]
            planning = statistics.median(run.pop("plan") for run in runs)
            rest = statistics.median(sum(run.values()) for run in runs)
            row(name, engine, f"{planning:.2f}", f"{rest:.2f}", f"{planning / rest:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="*", type=int, default=list(SIZES), choices=list(SIZES))
    parser.add_argument("--seed", type=int, default=0, help="the first table's")
    parser.add_argument("--verbose", action="store_true", help="print each table's figures")
    parts, arguments = chosen_parts(parser, kinds, cost)
    for part in parts:
        part(arguments)


if __name__ == "__main__":
    main()
