"""`elemspark update`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from elemspark.cli import printing
from elemspark.cli.command import TABLE, Command, shown
from elemspark.jobs.update.job import update
from elemspark.options.settings import UPDATE_SETTINGS, Settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT", help=TABLE)
    parser.add_argument("--out", metavar="LAKE", help="where to write, and to keep the sums so far")


def run(arguments: Namespace, settings: Settings) -> None:
    updated = update(arguments.input, settings, arguments.out)
    if updated.is_new:
        print(f"Scanned {updated.n_scanned:,} rows.")
        printing.summary(updated.model, shown(arguments.out))
    else:
        print(f"Nothing is new since run {updated.model.run['run_id']} in {shown(arguments.out)}")


COMMAND = Command(
    "update",
    "scan what is new in a table, and publish the network of all its rows",
    add_arguments,
    run,
    UPDATE_SETTINGS,
    ("input", "out"),
)
