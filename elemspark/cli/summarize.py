"""`elemspark summarize`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from elemspark.cli import printing
from elemspark.cli.command import TABLE, Command, shown
from elemspark.jobs.summarize import summarize
from elemspark.lake.slices import time_text
from elemspark.options.settings import SUMMARIZE_SETTINGS, Settings
from elemspark.util.notices import Notice, notice_on, notices_in


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT", help=TABLE)
    parser.add_argument("--out", metavar="STATS", help="where to write")


def run(arguments: Namespace, settings: Settings) -> None:
    record = summarize(arguments.input, settings, arguments.out, lambda notice: printing.notices([notice]))
    printing.notices(notices_in(record) + notice_on("identifiers_unsaved", record["withheld"]))
    printing.plan(record["decisions"])
    if record["replaces"]:
        printing.notices([Notice("replaces_slice", values={"slice_id": record["replaces"]})])
    day = f" for {time_text(record['as_of'])}" if record["as_of"] else ""
    day += f", in steps of {record['step']}," if record["step"] else ""
    print(
        f"Saved the statistics of {record['n_rows']:,} rows{day} as slice {record['slice_id']} in "
        f"{shown(arguments.out)}"
    )


COMMAND = Command(
    "summarize",
    "save one slice of statistics, for later fits",
    add_arguments,
    run,
    SUMMARIZE_SETTINGS,
    ("input", "out"),
)
