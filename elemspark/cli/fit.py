"""`elemspark fit`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from elemspark.cli import printing
from elemspark.cli.command import OUT_LAKE, TABLE, Command, shown
from elemspark.jobs.fit import fit_rows, fit_saved
from elemspark.options.settings import FIT_SETTINGS, Settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT", help=TABLE)
    parser.add_argument("--out", metavar="LAKE", help=OUT_LAKE)
    parser.add_argument(
        "--stats", action="append", help="fit a folder from `summarize` in place of INPUT; may be repeated"
    )


def mistakes(arguments: Namespace, values: Mapping[str, Any]) -> Iterator[str]:
    if bool(arguments.input) == bool(arguments.stats):
        yield "Give either INPUT or --stats."
    if values.get("window") and not arguments.stats:
        yield "--window chooses among saved statistics. Add --stats, or remove it."


def run(arguments: Namespace, settings: Settings) -> None:
    if arguments.stats:
        model = fit_saved(arguments.stats, settings, arguments.out)
    else:
        model = fit_rows(arguments.input, settings, arguments.out)
    printing.summary(model, shown(arguments.out))


COMMAND = Command(add_arguments, run, FIT_SETTINGS, ("out",), mistakes=mistakes)
