"""`elemspark changes`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from elemspark.cli import printing
from elemspark.cli.command import TABLE, Command, add_format, add_report, report_place, shown
from elemspark.jobs.changes import changes
from elemspark.options.settings import CHANGES_SETTINGS, Settings

_MOST_SHOWN = 20


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT|STATS", help=f"a folder of statistics, or {TABLE}")
    add_report(parser)
    add_format(parser)


def run(arguments: Namespace, settings: Settings) -> None:
    page = report_place(arguments, settings)
    found = changes(arguments.input, settings)
    printing.notices(found.notices)
    table, scope = found.to_table(), f"{found.n_rows:,} rows, in {len(found.starts):,} periods"
    if arguments.format != "table":
        printing.result(table, arguments.format)
    elif len(table):
        axis = f"a time in {found.clock!r}" if found.clock else "a row's position, from 0"
        print(f"The breaks in {scope}, with the surest first. `at` is {axis}.", end="\n\n")
        print(printing.aligned(table[:_MOST_SHOWN], ".2g" if found.dated else ".6g"))
        if len(table) > _MOST_SHOWN:
            print(f"\nThere are {len(table) - _MOST_SHOWN:,} more. --format csv lists all.")
    else:
        print(f"No relation breaks in {scope}.")
    if page:
        from elemspark.report.breaks import write_changes

        write_changes(found, *page)
        print(f"Wrote {shown(arguments.report)}", file=sys.stderr)


COMMAND = Command(add_arguments, run, CHANGES_SETTINGS, ("input",))
