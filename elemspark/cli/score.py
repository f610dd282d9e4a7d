"""`elemspark score`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from elemspark.cli.command import TABLE, Command, add_choice_of_run, chosen_model
from elemspark.jobs.score import write_scores
from elemspark.options.settings import SCORE_SETTINGS, Settings
from elemspark.options.values import split_names


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT", help=TABLE)
    parser.add_argument("--out", metavar="DIR", help="where to write")
    parser.add_argument("--model", metavar="LAKE", help="the lake whose run to score against")
    parser.add_argument(
        "--keep", action="extend", type=split_names, default=[], help="input columns to copy to the output"
    )
    add_choice_of_run(parser)


def run(arguments: Namespace, settings: Settings) -> None:
    network = chosen_model(arguments.model, arguments, settings)
    out = write_scores(network, arguments.input, arguments.keep, settings, arguments.out)
    print(f"Wrote the scores against run {network.run['run_id']} to {out}")


COMMAND = Command(
    "score", "give each row an anomaly score", add_arguments, run, SCORE_SETTINGS, ("input", "model", "out")
)
