"""`elemspark sql`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from elemspark.cli import printing
from elemspark.cli.command import LAKE, Command, add_choice_of_run, add_format, place_of
from elemspark.lake import views
from elemspark.lake.runs import Lake
from elemspark.lake.store import despite_pruning
from elemspark.options.settings import Settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("lake", metavar="LAKE", help=LAKE)
    parser.add_argument(
        "query",
        nargs="?",
        metavar="QUERY",
        help="DuckDB SQL over edges, nodes, runs and the lake's other tables",
    )
    add_format(parser)
    parser.add_argument(
        "--views", choices=("duckdb", "spark"), help="print the statements that create the tables and views"
    )
    add_choice_of_run(parser)


def mistakes(arguments: Namespace, values: Mapping[str, Any]) -> Iterator[str]:
    if bool(arguments.query) == bool(arguments.views):
        yield "Give either a QUERY or --views."


def run(arguments: Namespace, settings: Settings) -> None:
    lake = Lake(*place_of(arguments.lake, settings))
    chosen = partial(lake.choose, arguments.run, arguments.run_as_of)
    if arguments.views:
        chosen()
        print("".join(f"{statement};\n" for statement in views.statements(lake, arguments.views)), end="")
    else:
        table = despite_pruning(lambda: views.query(lake, chosen(), arguments.query))
        printing.result(table, arguments.format)


COMMAND = Command(add_arguments, run, mistakes=mistakes)
