"""Score rows on executors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as t
from pyspark.sql.pandas.types import from_arrow_schema

from elemspark.analysis.scores import SCORES, Scorer
from elemspark.errors import InputError, listing
from elemspark.spark.long import LongSource, long_batches
from elemspark.spark.source import FrameSource, Reader, Source
from elemspark.spark.task import Batches, guarded
from elemspark.table.columns import plan_for


def scored(source: Source, scorer: Scorer, keep: Sequence[str]) -> DataFrame:
    """The `keep` columns, `score` and `top_variables`. For a long table, `keep` is its ROW column."""
    if clash := [name for name in keep if name.lower() in SCORES.names]:
        raise InputError(
            f"The output has its own column {listing(clash)}. Rename that one in the input, or do not keep "
            "it."
        )
    read: Reader
    if isinstance(source, LongSource):
        frame, read = source.rows(), partial(long_batches, names=scorer.numeric)
        kept = frame.schema.fields[:1]
    else:
        assert isinstance(source, FrameSource)
        frame, read = source.batches(plan_for(source.schema, scorer.kinds, source.width_of), keep)
        kept = frame.schema.fields[len(frame.columns) - len(keep) :]
    fields = [t.StructField(f"k{at}", field.dataType) for at, field in enumerate(kept)]
    schema = t.StructType(fields + from_arrow_schema(SCORES).fields)
    positional = schema.names

    def run(batches: Batches) -> Batches:
        return (pa.record_batch([*extra, *scorer.score(batch)], positional) for batch, extra in read(batches))

    return frame.mapInArrow(guarded(run), schema).toDF(*keep, *SCORES.names)
