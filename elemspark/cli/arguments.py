"""Parse a command line, and any settings file, into a command's arguments and its settings."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from elemspark.cli.commands import HELP, command_named
from elemspark.options.settings import (
    PLANNED_SETTINGS,
    Settings,
    flag,
    read_config,
)
from elemspark.options.values import split_names
from elemspark.util.errors import nearest


def parse(chosen: str, argv: Sequence[str]) -> tuple[argparse.Namespace, Settings]:
    """The command's own arguments, and its settings: those of --config, with the flags over them."""
    parser, command, words = parser_of(chosen), command_named(chosen), _with_codes_attached(argv)
    words.remove(chosen)
    arguments, unknown = parser.parse_known_args(words)
    names = command.settings
    flags = [option for action in parser._actions for option in action.option_strings]
    stray = [word.split("=")[0] for word in unknown if word.startswith("--")]
    mistakes = [f"`{chosen}` has no option {word}.{nearest(word, flags)}" for word in stray]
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
    absent = (place for place in command.required if not getattr(arguments, place))
    mistakes += [f"{'INPUT' if place == 'input' else flag(place)} is needed." for place in absent]
    return arguments, Settings.validated(values, (*mistakes, *command.mistakes(arguments, values)))


def _with_codes_attached(argv: Sequence[str]) -> list[str]:
    """argparse would take -999,99 for an option."""
    words: list[str] = []
    for word in argv:
        if words[-1:] == ["--missing-codes"] and not word.startswith("--"):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def parser_of(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"elemspark {name}", description=HELP[name], allow_abbrev=False)
    (command := command_named(name)).add_arguments(parser)
    for setting in command.settings:
        _add_setting(parser, setting, command.settings)
    if command.required:
        parser.add_argument("--config", metavar="FILE.toml", help="settings from a file; flags override it")
    parser.add_argument("--verbose", action="store_true", help="show Spark's log and whole tracebacks")
    return parser


def _add_setting(parser: argparse.ArgumentParser, name: str, siblings: Sequence[str]) -> None:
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
    elif field.default is not None and name not in PLANNED_SETTINGS:
        options["help"] += f" (default: {field.default})"
    if name in PLANNED_SETTINGS and "plan" in siblings:
        options["help"] += f" (default: planned; {0 if name == 'factors' else 'none'} turns it off)"
    if get_origin(field.annotation) is Literal:
        options["metavar"] = "|".join(get_args(field.annotation))
    parser.add_argument(flag(name), **options)
