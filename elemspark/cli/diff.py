"""`elemspark diff`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from elemspark.cli import printing
from elemspark.cli.command import OUT_LAKE, Command, shown
from elemspark.jobs.diff import diff
from elemspark.options.settings import DIFF_SETTINGS, Settings


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="LAKE", help=OUT_LAKE)
    parser.add_argument("--before", metavar="STATS|INPUT", help="the earlier statistics or table")
    parser.add_argument("--after", metavar="STATS|INPUT", help="the later statistics or table")


def run(arguments: Namespace, settings: Settings) -> None:
    model = diff(arguments.before, arguments.after, settings, arguments.out)
    printing.summary(model, shown(arguments.out))


COMMAND = Command(add_arguments, run, DIFF_SETTINGS, ("before", "after", "out"))
