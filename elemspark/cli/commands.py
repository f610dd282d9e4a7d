"""One function a command: open what it names, call the job, and print."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from elemspark.cli import printing
from elemspark.errors import InputError
from elemspark.lake import files, views
from elemspark.lake.runs import Lake
from elemspark.lake.slices import Slices
from elemspark.network import Network, read_network
from elemspark.pipeline import saved
from elemspark.pipeline.fit import fit_on_spark
from elemspark.settings import Settings, is_submitted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def fit(arguments: Namespace, settings: Settings) -> None:
    if arguments.stats:
        lake = Lake(*_locate(arguments.out, arguments, settings))
        folders = [Slices(*_locate(path, arguments, settings)) for path in arguments.stats]
        network = saved.fit_saved(folders, settings, lake)
    else:
        spark = _spark(arguments, settings)
        lake = Lake(*_locate(arguments.out, arguments, settings, spark))
        network = fit_on_spark(spark, arguments.input, settings, lake)
    printing.summary(network, lake)


def summarize(arguments: Namespace, settings: Settings) -> None:
    spark = _spark(arguments, settings)
    slices = Slices(*_locate(arguments.out, arguments, settings, spark))
    record = saved.summarize(spark, arguments.input, settings, slices)
    printing.notices(
        record["notices"] + [f"This replaces the slice {key}." for key in [record["replaces"]] if key]
    )
    day = f" for {record['as_of']:%Y-%m-%d}" if record["as_of"] else ""
    print(
        f"Saved the statistics of {record['n_rows']:,} rows{day} as slice {record['slice_id']} in "
        f"{slices.root}"
    )


def diff(arguments: Namespace, settings: Settings) -> None:
    before, after = (
        Slices(*_locate(path, arguments, settings)) for path in (arguments.before, arguments.after)
    )
    lake = Lake(*_locate(arguments.out, arguments, settings))
    printing.summary(saved.diff_saved(before, after, settings, lake), lake)


def sql(arguments: Namespace, settings: Settings) -> None:
    lake = Lake(*_locate(arguments.lake, arguments, settings))
    run = lake.choose(arguments.run, arguments.run_as_of)
    if arguments.views:
        print(
            "".join(f"{statement};\n" for statement in views.statements(lake.root, arguments.views)), end=""
        )
    else:
        printing.result(views.query(lake, run, arguments.query), arguments.format)


def report(arguments: Namespace, settings: Settings) -> None:
    from elemspark.report.page import page

    if not arguments.out.lower().endswith((".html", ".htm")):
        raise InputError(f"A report is a web page, so --out must end in .html, unlike {arguments.out}.")
    _write(page(_network(arguments.lake, arguments, settings)).encode(), arguments, settings)


def export(arguments: Namespace, settings: Settings) -> None:
    from elemspark.report.export import exporter

    _write(exporter(arguments.out)(_network(arguments.lake, arguments, settings)), arguments, settings)


def score(arguments: Namespace, settings: Settings) -> None:
    from elemspark.pipeline.score import write_scores

    network = _network(arguments.model, arguments, settings)
    out = write_scores(
        _spark(arguments, settings), arguments.input, network, settings, arguments.keep, arguments.out
    )
    print(f"Wrote the scores against run {network.run['run_id']} to {out}")


def simulate(arguments: Namespace, settings: Settings) -> None:
    from elemspark.simulation.planted import plant
    from elemspark.spark.simulate import simulate as sample

    model = plant(arguments.graph, arguments.kind, arguments.variables, arguments.seed, arguments.levels)
    root = sample(_spark(arguments, settings), model, arguments.rows, arguments.seed, arguments.out)
    print(f"Wrote {arguments.rows:,} rows of {arguments.variables:,} variables to {root}/data")
    print(f"Wrote their {len(model.edges):,} planted edges to {root}/truth.csv")


def prune(arguments: Namespace, settings: Settings) -> None:
    where, root = _locate(arguments.lake, arguments, settings)
    store = Slices(where, root) if where.stat(f"{root}/{Slices.record_folder}") else Lake(where, root)
    if not store.records() and not where.stat(f"{root}/_staging"):
        raise InputError(f"{root} holds neither runs nor statistics. Check the path.")
    old, abandoned = store.beyond(arguments.keep), store.abandoned(arguments.grace * 3600)
    for key in old + abandoned:
        store.remove(key)
    print(f"Removed {len(old):,} {store.record_folder} and {len(abandoned):,} abandoned attempts from {root}")


def _spark(arguments: Namespace, settings: Settings) -> SparkSession:
    from elemspark.spark.session import start
    from elemspark.spark.task import plain_errors

    with plain_errors():
        return start(settings.master, settings.conf, arguments.verbose)


def _locate(
    path: str, arguments: Namespace, settings: Settings, spark: SparkSession | None = None
) -> tuple[files.Files, str]:
    """A command that reads no rows starts Spark only where Hadoop's settings say how to reach the path."""
    if spark is None and not is_submitted() and (files.is_local(path) or not settings.conf):
        return files.locate(path)
    from elemspark.spark import hadoop
    from elemspark.spark.task import plain_errors

    with plain_errors():
        return hadoop.locate(spark or _spark(arguments, settings), path)


def _network(path: str, arguments: Namespace, settings: Settings) -> Network:
    lake = Lake(*_locate(path, arguments, settings))
    return read_network(lake, lake.choose(arguments.run, arguments.run_as_of))


def _write(content: bytes, arguments: Namespace, settings: Settings) -> None:
    where, path = _locate(arguments.out, arguments, settings)
    try:
        where.write(path, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}. Choose another --out.") from error
    print(f"Wrote {path}")
