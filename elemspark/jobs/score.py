"""Score a table against a run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from elemspark.engines.base import Engine, Output, is_spark_frame
from elemspark.jobs.blocking import ROW, Judgeable
from elemspark.jobs.judging import judgeable, scoring_plan
from elemspark.jobs.launch import on_engine
from elemspark.lake.folder import new_folder
from elemspark.model.model import Model
from elemspark.monitoring.episodes import Tally
from elemspark.monitoring.scores import SCORES, TALLY, Scoring
from elemspark.options.settings import Settings
from elemspark.sources.memory import is_pandas_frame
from elemspark.util import progress

if TYPE_CHECKING:
    from elemspark.engines.spark.output import SparkOutput


def scored(model: Model, data: Any, keep: Sequence[str] | None, settings: Settings) -> Any:
    """A DataFrame for Spark's, and otherwise pandas. `keep` has names or globs, or is None for all."""
    plan = scoring_plan(model, settings)

    def job(engine: Engine) -> Any:
        rows = judgeable(engine, model, data, keep, settings)
        if is_spark_frame(data):
            return cast("SparkOutput", _in_order(_scores(rows), rows)).beside(data)
        with progress.stage("Scoring", 1, rows.rows.likely_rows):
            table = _scores(rows).collect()
        if ROW in table.column_names:
            table = table.sort_by(ROW).drop_columns(ROW)
        elif plan.time and (plan.long or plan.every):  # whole steps, whose keys come first
            table = table.sort_by([(name, "ascending") for name in table.column_names[: -len(SCORES)]])
        frame = table.to_pandas()
        if not is_pandas_frame(data) or rows.is_reshaped or settings.where or plan.long or plan.every:
            return frame
        # The rows are pandas's own, one for one, so they keep their index and their columns' types.
        labels = {str(name): name for name in data.columns}
        kept = data[[labels[name] for name in frame.columns[: -len(SCORES)] if name in labels]]
        return kept.assign(**{name: frame[name].to_numpy() for name in SCORES.names})

    return on_engine(job, settings, data)


def write_scores(
    model: Model, data: str, keep: Sequence[str], settings: Settings, out: str
) -> tuple[str, Tally]:
    """`out` must be new or empty. The scores appear there whole, and only those of one job."""

    def job(engine: Engine) -> tuple[str, Tally]:
        files, root = engine.locate(out)
        with new_folder(files, root) as folder:
            rows = judgeable(engine, model, data, keep, settings)
            with progress.stage("Scoring", 1, rows.rows.likely_rows):
                notes = _in_order(_scores(rows, rows.empty), rows).write_all_but(TALLY.name, folder)
        return root, rows.empty.merge(map(rows.empty.from_json, notes))

    return on_engine(job, settings, data, [out])


def _scores(table: Judgeable, empty: Tally | None = None) -> Output:
    schema = pa.schema([*table.adds, *SCORES, *([TALLY] if empty else [])])
    output = table.rows.stream(
        Scoring(table.judging, table.monitor, empty), schema, table.decoder, table.keep
    )
    return reduce(lambda rest, name: rest.without(name), table.hidden, output)


def _in_order(scores: Output, table: Judgeable) -> Output:
    return scores.in_order_of(ROW).without(ROW) if ROW in table.keep else scores
