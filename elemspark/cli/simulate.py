"""`elemspark simulate`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from elemspark.cli.command import Command
from elemspark.jobs.launch import on_engine
from elemspark.jobs.simulate import Keyed, simulate
from elemspark.options.settings import ENGINE_SETTINGS, SERIES_SETTINGS, Settings
from elemspark.simulation.planted import GRAPHS, KINDS, plant
from elemspark.simulation.rows import ROW_KINDS, Process


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder to write")
    parser.add_argument("--graph", choices=GRAPHS, default="random", help="the shape of the true graph")
    parser.add_argument("--kind", choices=KINDS, default="gaussian", help="numbers, categories or both")
    parser.add_argument(
        "--row-kind",
        choices=ROW_KINDS,
        default="independent",
        metavar="KIND",
        help=f"how the rows relate to each other: {', '.join(ROW_KINDS)}",
    )
    parser.add_argument(
        "--row-parameter", type=float, metavar="X", help="how strongly the rows are of that kind"
    )
    parser.add_argument(
        "--entities", type=int, metavar="N", help="how many share the rows (default: 100 with --entity)"
    )
    for name, default, meaning in (
        ("rows", 10_000, "how many rows"),
        ("variables", 100, "how many columns"),
        ("levels", 2, "how many values a category has"),
        ("seed", 0, "another seed gives another table"),
    ):
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )


def mistakes(arguments: Namespace, values: Mapping[str, Any]) -> Iterator[str]:
    if arguments.seed < 0:
        yield "--seed must be at least 0."


def run(arguments: Namespace, settings: Settings) -> None:
    model = plant(arguments.graph, arguments.kind, arguments.variables, arguments.seed, arguments.levels)
    process = Process(model, arguments.rows, arguments.seed, arguments.row_kind, arguments.row_parameter)
    keyed = Keyed.from_settings(process, settings, arguments.entities)
    job = partial(simulate, process=process, out=arguments.out, keyed=keyed)
    root = on_engine(job, settings, arguments.out)
    print(f"Wrote {arguments.rows:,} rows of {arguments.variables:,} variables to {root}/data")
    print(f"Wrote their {len(model.edges):,} planted edges to {root}/truth.csv")
    if keyed and keyed.time:
        print(f"Wrote their {len(keyed.series.leads):,} planted leads to {root}/leads.csv")


COMMAND = Command(add_arguments, run, (*SERIES_SETTINGS, *ENGINE_SETTINGS), mistakes=mistakes)
