"""`elemspark report`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from elemspark.cli.command import LAKE, Command, add_choice_of_run, place_of, shown
from elemspark.lake.runs import Lake
from elemspark.options.settings import Settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("lake", metavar="LAKE", help=LAKE)
    parser.add_argument("--out", metavar="FILE.html", required=True, help="the page to write")
    parser.add_argument("--focus", metavar="NAME", help="open the page at this variable")
    add_choice_of_run(parser)


def run(arguments: Namespace, settings: Settings) -> None:
    from elemspark.report.page import write_page

    lake = Lake(*place_of(arguments.lake, settings))
    model = lake.load(arguments.run, arguments.run_as_of)
    write_page(model, *place_of(arguments.out, settings), arguments.focus, lake)
    print(f"Wrote {shown(arguments.out)}")


COMMAND = Command(add_arguments, run)
