"""`elemspark prune`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from elemspark.cli import printing
from elemspark.cli.command import Command, place_of
from elemspark.lake.runs import Lake
from elemspark.lake.slices import Slices
from elemspark.lake.store import is_misdated
from elemspark.options.settings import Settings
from elemspark.util.errors import InputError
from elemspark.util.notices import Notice


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("lake", metavar="LAKE", help="the lake, or a folder of statistics")
    parser.add_argument(
        "--keep", type=int, required=True, metavar="N", help="how many runs, or days of slices, to keep"
    )
    parser.add_argument(
        "--grace", type=float, default=24, metavar="HOURS", help="leave newer attempts alone (default: 24)"
    )


def mistakes(arguments: Namespace, values: Mapping[str, Any]) -> Iterator[str]:
    if arguments.keep < 1 or not arguments.grace >= 0:
        yield "--keep must be at least 1, and --grace at least 0."


def run(arguments: Namespace, settings: Settings) -> None:
    where, root = place_of(arguments.lake, settings)
    store = Slices(where, root) if Slices(where, root).exists() else Lake(where, root)
    if not store.records() and not where.stat(f"{root}/_staging"):
        raise InputError(f"{root} holds neither runs nor statistics. Check the path.")
    store.remove_empty_records()
    old, abandoned = store.beyond(arguments.keep), store.abandoned(arguments.grace * 3600)
    for key in old:
        store.remove(key)
    abandoned = list(filter(store.discard, abandoned))
    for record in filter(is_misdated, store.records()):
        key, day = record[store.key], f"{record['as_of']:%Y-%m-%d}"
        path = f"{root}/{store.record_folder}/{key}.parquet"
        printing.notices([Notice("misdated", values={"key": key, "day": day, "path": path})])
    print(f"Removed {len(old):,} {store.record_folder} and {len(abandoned):,} abandoned attempts from {root}")


COMMAND = Command(add_arguments, run, mistakes=mistakes)
