"""The commands and their flags. Flags that are settings come from the fields of `Settings`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from elemspark import __version__
from elemspark.options.settings import (
    DIFF_SETTINGS,
    ENGINE_SETTINGS,
    FIT_SETTINGS,
    SCORE_SETTINGS,
    SERIES_SETTINGS,
    SUMMARIZE_SETTINGS,
    Settings,
    flag,
    read_config,
)
from elemspark.options.values import parse_time, split_names
from elemspark.simulation.planted import GRAPHS, KINDS
from elemspark.simulation.rows import ROW_KINDS
from elemspark.util.errors import InputError, nearest

_SETTINGS = {
    "fit": FIT_SETTINGS,
    "summarize": SUMMARIZE_SETTINGS,
    "diff": DIFF_SETTINGS,
    "score": SCORE_SETTINGS,
    "simulate": (*SERIES_SETTINGS, *ENGINE_SETTINGS),
}
_INPUT = "a path, glob or URI, or table:NAME"
_REQUIRED = {
    "fit": ("out",),
    "summarize": ("input", "out"),
    "diff": ("before", "after", "out"),
    "score": ("input", "model", "out"),
}


def parse(argv: Sequence[str]) -> tuple[argparse.Namespace, Settings]:
    """The command's own arguments, and its settings: those of --config, with the flags over them."""
    parser, commands = _parser()
    arguments, unknown = parser.parse_known_args(_with_codes_attached(argv))
    names = _SETTINGS.get(arguments.command, ("conf",))
    flags = [option for action in commands[arguments.command]._actions for option in action.option_strings]
    stray = [word.split("=")[0] for word in unknown if word.startswith("--")]
    mistakes = [f"`{arguments.command}` has no option {word}.{nearest(word, flags)}" for word in stray]
    if unknown and not stray:
        mistakes.append(f"{unknown[0]!r} was not expected. Quote a glob, so that the shell leaves it whole.")

    values = read_config(arguments.config) if getattr(arguments, "config", None) else {}
    # Either replaces the file's source.
    if getattr(arguments, "input", None) or getattr(arguments, "stats", None):
        values = {key: value for key, value in values.items() if key not in ("input", "stats")}
    for place in ("input", "out", "stats", "before", "after", "model"):
        value = values.pop(place, None)
        if value is not None and getattr(arguments, place, True) is None:
            paths = value if place == "stats" and isinstance(value, list) else [value]
            if not all(isinstance(path, str) for path in paths):
                mistakes.append(f"`{place}` in {arguments.config} must be a path in quotes.")
            setattr(arguments, place, paths if place == "stats" else value)
    # One file may serve several commands, so a setting of another command is passed over.
    values = {key: value for key, value in values.items() if key in names or key not in Settings.model_fields}
    for name in names:
        value = getattr(arguments, name)
        if value is not None and name in ("options", "conf"):
            mistakes += [f"{flag(name)} takes KEY=VALUE." for pair in value if "=" not in pair]
            earlier = values[name] if isinstance(values.get(name), dict) else {}
            values[name] = earlier | dict(pair.split("=", 1) for pair in value if "=" in pair)
        elif value is not None:
            values[name] = value
    return arguments, Settings.validated(values, (*mistakes, *_lacking(arguments, values)))


def _with_codes_attached(argv: Sequence[str]) -> list[str]:
    """argparse would take -999,99 for an option."""
    words: list[str] = []
    for word in argv:
        if words[-1:] == ["--missing-codes"] and not word.startswith("--"):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _lacking(arguments: argparse.Namespace, values: dict[str, Any]) -> list[str]:
    absent = [name for name in _REQUIRED.get(arguments.command, ()) if not getattr(arguments, name)]
    found = [f"{'INPUT' if name == 'input' else flag(name)} is needed." for name in absent]
    if arguments.command == "fit" and bool(arguments.input) == bool(arguments.stats):
        found.append("Give either INPUT or --stats.")
    if arguments.command == "fit" and values.get("window") and not arguments.stats:
        found.append("--window chooses among saved statistics. Add --stats, or remove it.")
    if arguments.command == "sql" and bool(arguments.query) == bool(arguments.views):
        found.append("Give either a QUERY or --views.")
    if arguments.command == "prune" and (arguments.keep < 1 or not arguments.grace >= 0):
        found.append("--keep must be at least 1, and --grace at least 0.")
    if arguments.command == "simulate" and arguments.seed < 0:
        found.append("--seed must be at least 0.")
    return found


def _parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser("elemspark", description="Find which columns depend directly on which.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in {
            "fit": "learn the network and publish one run",
            "summarize": "save one slice of statistics, for later fits",
            "sql": "query a lake's tables",
            "report": "write the explorer, one HTML page that works offline",
            "export": "write GraphML or an edge CSV",
            "score": "give each row an anomaly score",
            "diff": "publish the dependencies that changed between two tables",
            "simulate": "write a table drawn from a planted graph",
            "prune": "remove old runs or slices, and abandoned attempts",
        }.items()
    }
    add = {name: command.add_argument for name, command in commands.items()}
    for name in ("fit", "summarize", "score"):
        add[name]("input", nargs="?", metavar="INPUT", help=_INPUT)
    for name in ("sql", "report", "export", "prune"):
        add[name]("lake", metavar="LAKE", help="the lake" + ", or a folder of statistics" * (name == "prune"))
    for name, what in {
        "fit": "LAKE",
        "summarize": "STATS",
        "diff": "LAKE",
        "score": "DIR",
        "simulate": "DIR",
        "report": "FILE.html",
        "export": "FILE",
    }.items():
        add[name]("--out", metavar=what, required=name not in _REQUIRED, help="where to write")
    add["fit"]("--stats", action="append", help="fit saved statistics, not rows; may be repeated")
    add["diff"]("--before", metavar="STATS|INPUT", help="the earlier statistics or table")
    add["diff"]("--after", metavar="STATS|INPUT", help="the later statistics or table")
    add["report"]("--focus", metavar="NAME", help="open the page at this variable")
    add["score"]("--model", metavar="LAKE", help="the lake whose run to score against")
    add["score"](
        "--keep", action="extend", type=split_names, default=[], help="input columns to copy to the output"
    )
    add["sql"](
        "query",
        nargs="?",
        metavar="QUERY",
        help="DuckDB SQL over edges, nodes, runs and the lake's other tables",
    )
    add["sql"]("--format", choices=("table", "csv", "json"), default="table")
    add["sql"](
        "--views", choices=("duckdb", "spark"), help="print the statements that create the tables and views"
    )
    add["prune"](
        "--keep", type=int, required=True, metavar="N", help="how many runs, or days of slices, to keep"
    )
    add["prune"](
        "--grace", type=float, default=24, metavar="HOURS", help="leave newer attempts alone (default: 24)"
    )
    add["simulate"]("--graph", choices=GRAPHS, default="random")
    add["simulate"]("--kind", choices=KINDS, default="gaussian")
    add["simulate"]("--row-kind", choices=ROW_KINDS, default="independent")
    add["simulate"]("--row-parameter", type=float, metavar="X", help="how strongly the rows are of that kind")
    add["simulate"](
        "--entities", type=int, metavar="N", help="how many share the rows (default: 100 with --entity)"
    )
    for name, default in {"rows": 10_000, "variables": 100, "levels": 2, "seed": 0}.items():
        add["simulate"](f"--{name}", type=int, default=default, metavar="N", help=f"default: {default}")
    for name in ("sql", "report", "export", "score"):
        which = commands[name].add_mutually_exclusive_group().add_argument
        which("--run", metavar="ID", help="use this run, not the current one")
        which(
            "--as-of",
            dest="run_as_of",
            type=_time,
            metavar="DATE",
            help="use the last run at or before this time",
        )
    for name, command in commands.items():
        for setting in _SETTINGS.get(name, ("conf",)):
            _add_setting(command, setting)
        if name in _REQUIRED:
            add[name]("--config", metavar="FILE.toml", help="settings from a file; flags override it")
        add[name]("--verbose", action="store_true", help="show Spark's log and whole tracebacks")
    return parser, commands


def _time(text: str) -> Any:
    try:
        return parse_time(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _add_setting(parser: argparse.ArgumentParser, name: str) -> None:
    """Values stay text here, so that `Settings` reports all the mistakes together."""
    field = Settings.model_fields[name]
    options: dict[str, Any] = {"dest": name, "help": field.description, "metavar": flag(name)[2:].upper()}
    if field.annotation is bool:
        options = {"dest": name, "help": field.description, "action": argparse.BooleanOptionalAction}
    elif isinstance(field.default, dict):
        options |= {"action": "append", "metavar": "KEY=VALUE"}
    elif isinstance(field.default, tuple):
        options |= {
            "action": "extend",
            "type": split_names,
            "metavar": "CODES" if "codes" in name else "NAMES",
        }
    elif field.default is not None:
        options["help"] += f" (default: {field.default})"
    if get_origin(field.annotation) is Literal:
        options["metavar"] = "|".join(get_args(field.annotation))
    parser.add_argument(flag(name), **options)
