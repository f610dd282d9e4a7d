"""`elemspark update`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from elemspark.cli import printing
from elemspark.cli.alarms import add_exit_option, exit_status, print_tally
from elemspark.cli.command import TABLE, Command, shown
from elemspark.jobs.update.job import update
from elemspark.options.settings import UPDATE_SETTINGS, Settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT", help=TABLE)
    parser.add_argument("--out", metavar="LAKE", help="the folder for the results and the sums so far")
    parser.add_argument("--keep", type=int, metavar="N", help="then remove all but the last N runs")
    add_exit_option(parser)


def mistakes(arguments: Namespace, values: Mapping[str, Any]) -> Iterator[str]:
    if arguments.keep is not None and arguments.keep < 1:
        yield "--keep must be at least 1."


def run(arguments: Namespace, settings: Settings) -> int:
    updated = update(arguments.input, settings, arguments.out, arguments.keep)
    if updated.is_new:
        print(f"Scanned {updated.n_scanned:,} rows.")
        if updated.tally:
            print_tally(updated.tally, "new rows")
        printing.summary(updated.model, shown(arguments.out))
    else:
        print(f"Nothing is new since run {updated.model.run['run_id']} in {shown(arguments.out)}")
    return exit_status(arguments, bool(updated.tally and updated.tally.stands_out))


COMMAND = Command(add_arguments, run, UPDATE_SETTINGS, ("input", "out"), mistakes=mistakes)
