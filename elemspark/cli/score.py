"""`elemspark score`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from elemspark.cli.alarms import add_exit_option, exit_status, print_tally
from elemspark.cli.command import TABLE, Command, add_choice_of_run, chosen_model
from elemspark.jobs.score import write_scores
from elemspark.options.settings import SCORE_SETTINGS, Settings
from elemspark.options.values import split_names


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT", help=TABLE)
    parser.add_argument("--out", metavar="DIR", help="a new or empty folder for the scores")
    parser.add_argument("--model", metavar="LAKE", help="the lake whose run tells what is normal")
    parser.add_argument(
        "--keep",
        action="extend",
        type=split_names,
        default=[],
        metavar="NAMES",
        help="input columns to copy to the output",
    )
    add_exit_option(parser)
    add_choice_of_run(parser)


def run(arguments: Namespace, settings: Settings) -> int:
    network = chosen_model(arguments.model, arguments, settings)
    out, tally = write_scores(network, arguments.input, arguments.keep, settings, arguments.out)
    print_tally(tally)
    print(f"Wrote the scores against run {network.run['run_id']} to {out}")
    return exit_status(arguments, tally.stands_out)


COMMAND = Command(add_arguments, run, SCORE_SETTINGS, ("input", "model", "out"))
