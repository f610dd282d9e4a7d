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
    parser.add_argument("--out", metavar="STATS", help="the folder of statistics; earlier slices are kept")


def run(arguments: Namespace, settings: Settings) -> None:
    saved = summarize(arguments.input, settings, arguments.out, lambda notice: printing.notices([notice]))
    notices = {str(notice): notice for record in saved.records for notice in notices_in(record)}
    printing.notices([*notices.values(), *notice_on("identifiers_unsaved", saved.withheld)])
    printing.plan(saved.decisions)
    if saved.replaced:
        printing.notices([Notice("replaces_slice", values={"slices": saved.replaced})])
    first, last = saved.records[0], saved.records[-1]
    days = f" for {time_text(first['as_of'])}" if first["as_of"] else ""
    days += f" to {time_text(last['as_of'])}" if last is not first else ""
    days += f", in steps of {first['step']}," if first["step"] else ""
    slices = f"slice {first['slice_id']}" if last is first else f"{len(saved.records):,} slices"
    n_rows = sum(record["n_rows"] for record in saved.records)
    print(f"Saved the statistics of {n_rows:,} rows{days} as {slices} in {shown(arguments.out)}")


COMMAND = Command(add_arguments, run, SUMMARIZE_SETTINGS, ("input", "out"))
