"""Score a table against a run, and write the scores as Parquet."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from elemspark.analysis.scores import Scorer
from elemspark.errors import InputError
from elemspark.lake.files import is_local
from elemspark.lake.store import new_id
from elemspark.network import Network
from elemspark.settings import Settings
from elemspark.table.columns import matches

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def scores(
    spark: SparkSession, data: Any, network: Network, settings: Settings, keep: Sequence[str] | None
) -> DataFrame:
    """`keep` has names or globs, or is None for all columns. A model of a long table reads a long table."""
    from elemspark.spark.inputs import open_input
    from elemspark.spark.score import scored

    if network.run["kind"] != "fit":
        raise InputError("That run is a diff, which has no model to score with. Choose a fit.")
    scorer = Scorer.of(network.tables, network.variables)
    long = settings.long or tuple(json.loads(network.run["settings"])["long"])
    if long and (scorer.categorical or set(keep or ()) - {long[0]}):
        raise InputError(
            "Scores of a --long table keep its ROW column alone, and need a numeric model. Remove --keep."
        )
    source = open_input(
        spark, data, settings.model_copy(update={"long": long}), as_frame=True, kinds=scorer.kinds
    )
    names = source.schema.names
    picked = set(long[:1]) or (set(names) if keep is None else matches(keep, names, "--keep"))
    return scored(source, scorer, [name for name in names if name in picked])


def write_scores(
    spark: SparkSession, data: str, network: Network, settings: Settings, keep: Sequence[str], out: str
) -> str:
    """`out` must be new or empty. Files appear there only once all rows are scored."""
    from elemspark.spark import hadoop
    from elemspark.spark.inputs import case_setting
    from elemspark.spark.progress import progress
    from elemspark.spark.session import configured
    from elemspark.spark.task import plain_errors

    files, root = hadoop.locate(spark, out)
    staging, existing = f"{root}/_staging-{new_id()}", files.stat(root)
    if existing and (not existing.is_folder or any(not entry.is_hidden for entry in files.list(root))):
        raise InputError(
            f"{root} is not empty, and nothing is overwritten. Remove it, or choose another --out."
        )
    batch = {
        "spark.sql.execution.arrow.maxRecordsPerBatch": min(
            max(2**21 // network.run["n_variables"], 16), 2**14
        )
    }
    with plain_errors(), case_setting(spark), configured(spark, batch), progress(spark, "Scoring"):
        frame = scores(spark, data, network, settings, keep)
        try:
            files.write(f"{staging}/_started", b"")
        except OSError as error:
            raise InputError(
                f"Cannot write to {root}: {error}. Choose a folder that you may write."
            ) from error
        try:
            frame.write.parquet(f"{'file:' * is_local(staging)}{staging}/scores")
            parts = [entry for entry in files.list(f"{staging}/scores") if not entry.name.startswith(".")]
            for entry in sorted(parts, key=lambda entry: entry.is_hidden):  # _SUCCESS last
                files.move(entry.path, f"{root}/{entry.name}")
        finally:
            files.delete(staging)
            if not existing:
                files.remove_if_empty(root)
    return root
