"""Parse a command line, and any settings file, into a command's arguments and its settings."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from elemspark.cli.commands import command_named
from elemspark.cli.help_texts import GROUPS, HELP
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
    """Its help has the examples first, then the common options, and then the others by their subjects."""
    texts, command = HELP[name], command_named(name)
    about = textwrap.fill(f"{texts.summary[0].upper()}{texts.summary[1:]}. {texts.details}", 78)
    examples = "".join(f"\n  elemspark {name} {words}" for words in texts.examples)
    parser = argparse.ArgumentParser(
        f"elemspark {name}",
        usage=f"%(prog)s {texts.usage} [options]",
        description=f"{about}\n\nexample{'s' if texts.examples[1:] else ''}:{examples}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
        allow_abbrev=False,
    )
    parser._positionals.title, parser._optionals.title = "arguments", "common options"
    command.add_arguments(parser)
    for setting in texts.common:
        parser.add_argument(flag(setting), **_option_of(setting, command.settings))
    for title, settings in GROUPS.items():
        group = parser.add_argument_group(title)
        for setting in settings:
            if setting in command.settings and setting not in texts.common:
                group.add_argument(flag(setting), **_option_of(setting, command.settings))
    group = parser.add_argument_group("general")
    if command.required:
        group.add_argument(
            "--config", metavar="FILE.toml", help="read options from a file; flags win over it"
        )
    group.add_argument("--verbose", action="store_true", help="show Spark's log and whole tracebacks")
    group.add_argument("-h", "--help", action="help", help="show this text")
    return parser


def _option_of(name: str, siblings: Sequence[str]) -> dict[str, Any]:
    """Values stay text here, so that `Settings` reports all the mistakes together."""
    field = Settings.model_fields[name]
    options: dict[str, Any] = {"dest": name, "help": field.description}
    if field.annotation is bool:
        return options | {"action": argparse.BooleanOptionalAction}
    [options["metavar"]] = [group[name] for group in GROUPS.values() if name in group]
    if isinstance(field.default, dict):
        options["action"] = "append"
    elif isinstance(field.default, tuple):
        options |= {"action": "extend", "type": split_names}
    elif field.default is not None and name not in PLANNED_SETTINGS:
        options["help"] += f" (default: {field.default})"
    if name in PLANNED_SETTINGS and "plan" in siblings:
        options["help"] += (
            f" (default: decided from the rows; {0 if name == 'factors' else 'none'} turns it off)"
        )
    if get_origin(field.annotation) is Literal:
        options["metavar"] = "|".join(get_args(field.annotation))
    return options
