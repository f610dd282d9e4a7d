"""The list of commands. Each is imported only when it is asked for, so that `--help` loads no library."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from elemspark import __version__

if TYPE_CHECKING:
    from elemspark.cli.command import Command

HELP = {
    "fit": "learn the network and publish one run",
    "update": "scan what is new in a table, and publish the network of all its rows",
    "plan": "show how a table would be read, with no scan",
    "summarize": "save one slice of statistics, for later fits",
    "sql": "query a lake's tables",
    "report": "write the explorer, one HTML page that works offline",
    "export": "write the edges or the arrows as GraphML, GML or CSV",
    "score": "give each row an anomaly score and an alarm",
    "explain": "rank what broke in an incident's rows",
    "changes": "find when the relations of a long table changed",
    "diff": "publish the dependencies that changed between two tables",
    "simulate": "write a table drawn from a planted graph",
    "prune": "remove old runs or slices, and abandoned attempts",
}


def chosen(argv: Sequence[str]) -> str:
    """The name of the command. For --help, --version or a name that is none, it prints and exits."""
    parser = argparse.ArgumentParser("elemspark", description="Find which columns depend directly on which.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, text in HELP.items():
        subparsers.add_parser(name, help=text, add_help=False)
    return str(parser.parse_known_args(argv)[0].command)


def command_named(name: str) -> Command:
    command: Command = import_module(f"elemspark.cli.{name}").COMMAND
    return command
