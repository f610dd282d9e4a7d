"""The list of commands. Each is imported only when it is asked for, so that `--help` loads no library."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from elemspark import __version__
from elemspark.cli.help_texts import HELP

if TYPE_CHECKING:
    from elemspark.cli.command import Command

_FIRST_STEPS = """to begin:
  elemspark fit events.csv --out lake
  elemspark report lake --out network.html

`elemspark COMMAND --help` has that command's options, and examples."""


def chosen(argv: Sequence[str]) -> str:
    """The name of the command. For --help, --version or a name that is none, it prints and exits."""
    listed = "\n".join(f"  {name:<11}{texts.summary}" for name, texts in HELP.items())
    parser = argparse.ArgumentParser(
        "elemspark",
        usage="elemspark COMMAND ...",
        description=f"Find which columns of a table depend directly on which.\n\ncommands:\n{listed}",
        epilog=_FIRST_STEPS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", help=argparse.SUPPRESS
    )
    for name in HELP:
        subparsers.add_parser(name, add_help=False)
    return str(parser.parse_known_args(argv)[0].command)


def command_named(name: str) -> Command:
    command: Command = import_module(f"elemspark.cli.{name}").COMMAND
    return command
