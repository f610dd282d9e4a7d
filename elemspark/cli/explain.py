"""`elemspark explain`."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from elemspark.cli import printing
from elemspark.cli.command import (
    TABLE,
    Command,
    add_choice_of_run,
    add_format,
    add_report,
    chosen_model,
    report_place,
    shown,
)
from elemspark.jobs.explain import explained
from elemspark.options.settings import EXPLAIN_SETTINGS, Settings

_MOST_SHOWN, _FURTHEST = 10, 3


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT", help=f"the incident's rows: {TABLE}")
    parser.add_argument("--model", metavar="LAKE", help="the lake whose run tells what is normal")
    parser.add_argument(
        "--group",
        metavar="PATTERN",
        help="rank services or hosts, which this regular expression finds in the names, as in '^[^_]+'",
    )
    add_report(parser)
    add_format(parser)
    add_choice_of_run(parser)


def run(arguments: Namespace, settings: Settings) -> None:
    model, page = chosen_model(arguments.model, arguments, settings), report_place(arguments, settings)
    found = explained(model, arguments.input, arguments.group, settings, bool(page))
    table, n_rows = found.to_table(), found.tally.n_rows
    suspects = table.filter(table["kind"].is_valid())
    if arguments.format != "table":
        printing.result(table, arguments.format)
    elif len(suspects):
        print(f"What stands out in {n_rows:,} rows, with the likeliest cause first:", end="\n\n")
        unused = ["follows"] * (suspects["follows"].null_count == len(suspects))
        print(printing.aligned(suspects[:_MOST_SHOWN].drop_columns(unused), ".3g"))
        if len(suspects) > _MOST_SHOWN:
            print(f"\n{len(suspects) - _MOST_SHOWN:,} more stand out. --format csv lists all.")
    else:
        print(f"Nothing stands out in these {n_rows:,} rows.")
        if len(table):
            print("Normal rows often depart as far as the furthest of them do:", end="\n\n")
            print(printing.aligned(table[:_FURTHEST].select(["name", "severity"]), ".3g"))
    if page:
        from elemspark.report.incident import write_explanation

        write_explanation(found, *page)
        print(f"Wrote {shown(arguments.report)}", file=sys.stderr)


COMMAND = Command(add_arguments, run, EXPLAIN_SETTINGS, ("input", "model"))
