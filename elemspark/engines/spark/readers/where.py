"""--where for the direct reader, on files that were listed without Spark."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from elemspark.engines.spark.compat import collect
from elemspark.engines.spark.jobs import map_pieces
from elemspark.engines.spark.readers.catalyst import (
    as_terms,
    class_of,
    items,
    plan_of,
    spelling_of,
    under_filters,
)
from elemspark.engines.spark.readers.general import filtered
from elemspark.engines.spark.session import mind_case
from elemspark.sources.source import Source
from elemspark.table.predicate import passing
from elemspark.table.types import portable, portable_type
from elemspark.util.errors import NeedsSpark


def with_condition(spark: SparkSession, source: Source, where: str) -> Source:
    """Without the files that it rules out. Its meaning is that of Spark's plan for an empty table."""
    mind_case(spark, source.schema.names)
    named = [one for one in source.held if one.name.lower().replace("`", "``") in where.lower()]
    schema = pa.schema([(one.name, portable_type(one.type)) for one in named or source.held])
    partitions = _partitions(source, schema)
    spell = spelling_of(frame := filtered(map_pieces(spark, list, [], schema), where))
    with plan_of(frame) as plan:
        node, conditions = under_filters(plan)
        if "MapInArrow" not in class_of(node) or not plan.subqueriesAll().isEmpty():
            raise NeedsSpark("--where is more than a test of each row")
        try:
            terms = as_terms(conditions, spell)
        except NeedsSpark:
            names = {
                spell(column.name())
                for condition in conditions
                for column in items(condition.references().toSeq())
            }
            if not (
                names
                and names <= {*partitions.schema.names}
                and all(condition.deterministic() for condition in conditions)
            ):
                raise
            return replace(source, pruned=_ruled_out_by_spark(spark, partitions, where))
    passes, others = np.ones(len(source.files), bool), []
    for term in terms:
        if {field.name for field in term.fields} <= {*partitions.schema.names}:
            passes &= np.asarray(passing([term], partitions))
        else:
            others.append(term)
    return replace(source, pruned=frozenset(np.flatnonzero(~passes).tolist()), conditions=tuple(others))


def _partitions(source: Source, schema: pa.Schema) -> pa.RecordBatch:
    """A row for each file, with those of these columns that all the files have as partitions."""
    per_file = [file.partitions for file in source.files]
    return pa.record_batch(
        {
            one.name: portable(pa.array([values[one.name] for values in per_file]), one.type)
            for one in schema
            if all(one.name in values for values in per_file)
        }
    )


def _ruled_out_by_spark(spark: SparkSession, partitions: pa.RecordBatch, where: str) -> frozenset[int]:
    numbered = partitions.append_column("\x00file", pa.array(np.arange(len(partitions))))
    frame = map_pieces(spark, lambda rows: [rows], [numbered], numbered.schema)
    return frozenset(range(len(partitions))) - set(collect(frame.where(where))["\x00file"].to_pylist())
