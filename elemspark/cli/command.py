"""What each command declares, and the few things that several of them share."""

from __future__ import annotations

import argparse
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from elemspark.jobs.launch import on_engine
from elemspark.lake.runs import Lake
from elemspark.model.model import Model
from elemspark.options.settings import Settings
from elemspark.options.values import parse_time
from elemspark.report.output import require_page
from elemspark.util.errors import InputError
from elemspark.util.files import Files, is_local, locate
from elemspark.util.redaction import redact

TABLE = "a file, a folder, a glob or a URI; or table:NAME in Spark's catalog"
OUT_LAKE = "the folder for the result; earlier runs in it are kept"
LAKE = "the folder that `fit` or `update` wrote to"


@dataclass(frozen=True)
class Command:
    """`add_arguments` declares all but the `settings`, whose flags are made from the fields of `Settings`.

    A command with `required` places takes --config, and those places may then stand in that file.
    `mistakes` finds what is wrong with the arguments and the settings' values, before anything runs.
    `run` may return an exit status.
    """

    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace, Settings], int | None]
    settings: tuple[str, ...] = ("conf",)
    required: tuple[str, ...] = ()
    mistakes: Callable[[Namespace, Mapping[str, Any]], Iterable[str]] = lambda arguments, values: ()


def add_choice_of_run(parser: ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--run", metavar="ID", help="use this run, not the current one")
    choice.add_argument(
        "--as-of",
        dest="run_as_of",
        type=_time,
        metavar="DATE",
        help="use the last run at or before this time",
    )


def add_format(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=("table", "csv", "json"), default="table", help="how to print the result"
    )


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="also write a page that shows it")


def report_place(arguments: Namespace, settings: Settings) -> tuple[Files, str] | None:
    return require_page(*place_of(arguments.report, settings)) if arguments.report else None


def place_of(path: str, settings: Settings) -> tuple[Files, str]:
    return on_engine(lambda engine: engine.locate(path), settings, None, [path])


def chosen_model(lake: str, arguments: Namespace, settings: Settings) -> Model:
    return Lake(*place_of(lake, settings)).load(arguments.run, arguments.run_as_of)


def shown(path: str) -> str:
    return locate(path)[1] if is_local(path) else redact(path.rstrip("/"))


def _time(text: str) -> Any:
    try:
        return parse_time(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
