"""`elemspark plan`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from elemspark.cli import printing
from elemspark.cli.command import TABLE, Command
from elemspark.jobs.plan import planned_decisions
from elemspark.options.plan_file import HEADING, plan_file_text
from elemspark.options.settings import PLAN_SETTINGS, Settings
from elemspark.util.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT", help=TABLE)
    parser.add_argument(
        "--out",
        dest="file",
        metavar="FILE.toml",
        help="also write the plan, to edit it and give it to --plan",
    )


def run(arguments: Namespace, settings: Settings) -> None:
    path = arguments.file and Path(arguments.file)
    if path and path.exists() and not (path.is_file() and path.read_bytes().startswith(HEADING.encode())):
        raise InputError(f"{path} exists, and is no plan. Remove it, or choose another --out.")
    decisions = planned_decisions(arguments.input, settings)
    if not printing.plan(decisions):
        print("Plan: the columns are taken as they are.")
    if path:
        try:
            path.write_text(plan_file_text(decisions), encoding="utf-8")
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another --out on this machine."
            ) from error
        print(f"Wrote the plan to {path}")


COMMAND = Command(add_arguments, run, PLAN_SETTINGS, ("input",))
