"""`elemspark export`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from elemspark.cli.command import LAKE, Command, add_choice_of_run, chosen_model, place_of, shown
from elemspark.network import Network
from elemspark.options.settings import Settings
from elemspark.report.export import exporter
from elemspark.report.output import write_view


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("lake", metavar="LAKE", help=LAKE)
    parser.add_argument(
        "--out", metavar="FILE", required=True, help="the file to write: .csv, .graphml or .gml"
    )
    parser.add_argument("--edges", action="store_true", help="write the edges of a run that has arrows")
    add_choice_of_run(parser)


def run(arguments: Namespace, settings: Settings) -> None:
    encode, model = exporter(arguments.out), chosen_model(arguments.lake, arguments, settings)
    directed = model.has_directions and not arguments.edges
    write_view(*place_of(arguments.out, settings), encode(Network.from_model(model), directed))
    print(f"Wrote {shown(arguments.out)}")


COMMAND = Command(add_arguments, run)
