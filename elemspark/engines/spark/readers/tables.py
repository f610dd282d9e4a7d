"""The live files of a table or a DataFrame, from Spark's plan for reading it. All else raises NeedsSpark."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from elemspark.engines.spark import hadoop
from elemspark.engines.spark.compat import context
from elemspark.engines.spark.readers.catalyst import (
    Spelling,
    as_terms,
    class_of,
    constants,
    items,
    plan_of,
    spelling_of,
    under_filters,
)
from elemspark.engines.spark.readers.general import arrow_schema, filtered
from elemspark.engines.spark.readers.survivors import survivors
from elemspark.sources.live import LiveFile, LiveFiles, delta_names, iceberg_ids
from elemspark.util.errors import NeedsSpark
from elemspark.util.files import Entry

_FORMATS = {"ParquetFileFormat": "parquet", "DeltaParquetFileFormat": "parquet", "OrcFileFormat": "orc"}
_SCANS = ("FileSourceScanExec", "BatchScanExec", "HiveTableScanExec")
_DELETED = "__delta_internal_is_row_deleted"
_VECTOR = "row_index_filter_id_encoded"  # the key under which Delta gives a file's deletion vector


def live_files(frame: DataFrame, where: str | None = None) -> LiveFiles:
    """List the files of the rows that meet a condition, with that condition as terms."""
    with plan_of(kept := filtered(frame, where)) as plan:
        spell, (leaf, conditions) = spelling_of(frame), under_filters(plan)
        kind, terms = class_of(leaf), as_terms(conditions, spell)
        if not plan.subqueriesAll().isEmpty():
            raise NeedsSpark("the condition has a subquery")
        is_iceberg = kind == "BatchScanExec" and leaf.scan().getClass().getName().startswith(
            "org.apache.iceberg."
        )
        if not (is_iceberg or kind == "FileSourceScanExec"):
            raise NeedsSpark(f"the rows do not come straight from files, but from {leaf.nodeName()[:60]}")
        files, about = _of_iceberg(frame, leaf) if is_iceberg else _of_spark(leaf, spell)
    files.sort(key=lambda file: file.entry.path)
    store, paths = hadoop.locate_files(frame.sparkSession, [file.entry.path for file in files] or ["file:/"])
    return LiveFiles(
        store,
        schema=arrow_schema(frame),
        files=[
            replace(file, entry=replace(file.entry, path=path))
            for file, path in zip(files, paths, strict=False)
        ],
        kept=partial(survivors, kept, is_iceberg, lambda: live_files(frame, where).files),
        conditions=tuple(term for term in terms if [one.name for one in term.fields] != [_DELETED]),
        **about,
    )


def reads_files(frame: DataFrame) -> bool:
    """Whether any lie beneath it. A plan that is not shown may have some."""
    try:
        with plan_of(frame) as plan:
            return any(class_of(leaf) in _SCANS for leaf in items(plan.collectLeaves()))
    except NeedsSpark:
        return True


def _of_spark(scan: Any, spell: Spelling) -> tuple[list[LiveFile], dict[str, Any]]:
    """Plain files, a catalog's table or Delta's. Spark has left out those that a condition rules out."""
    relation = scan.relation()
    format = class_of(relation.fileFormat())
    if format not in _FORMATS:
        raise NeedsSpark(f"the files are read by Spark's {format}")
    is_delta, stored_as = format.startswith("Delta"), {}
    if is_delta and relation.fileFormat().columnMappingMode().name() != "none":
        stored_as = delta_names(json.loads(relation.fileFormat().metadata().schemaString()))
    if '"EXISTS_DEFAULT"' in (columns := relation.dataSchema().json()):
        raise NeedsSpark("a column has a default value")
    if '"parquet.field.id"' in columns and not stored_as:
        raise NeedsSpark("the columns are known by numbers")
    keys = [(spell(one.name()), one.dataType()) for one in relation.partitionSchema().fields()]
    folders = items(relation.location().listFiles(scan.partitionFilters(), scan.dataFilters()))
    values = {
        name: constants([folder.values().get(i, kind) for folder in folders], kind)
        for i, (name, kind) in enumerate(keys)
    }
    files, has_vectors = [], _DELETED in columns
    for i, folder in enumerate(folders):
        for file in items(folder.files()):
            modified = 0 if is_delta else file.getModificationTime() / 1000
            vector = file.metadata().get(_VECTOR) if has_vectors else None
            files.append(
                LiveFile(
                    Entry(file.getPath().toString(), False, file.getLen(), modified),
                    {name: column[i] for name, column in values.items()},
                    vector.get() if vector and vector.isDefined() else "",
                )
            )
    if "__delta_internal" in columns and not any(file.deletes for file in files):
        # Some releases of Delta keep the vectors elsewhere, so any file may have one.
        files = [replace(file, deletes=f"version {relation.location().version()}") for file in files]
    options = {pair._1().lower(): pair._2() for pair in items(relation.options())}
    return files, {"format": _FORMATS[format], "options": options, "stored_as": stored_as}


def _of_iceberg(frame: DataFrame, scan: Any) -> tuple[list[LiveFile], dict[str, Any]]:
    """Its files hold their partition columns too, unless they were imported."""
    if class_of(scan.scan()) != "SparkBatchQueryScan":
        raise NeedsSpark("the rows are not those of one Iceberg snapshot")
    files, specs, groups, ids = {}, {}, items(scan.inputPartitions()), {}
    for task in (task for group in groups for task in group.taskGroup().tasks().toArray()):
        if task.file().format().name() != "PARQUET":
            raise NeedsSpark("the Iceberg table has files that are not Parquet")
        entry = Entry(task.file().path(), False, task.file().fileSizeInBytes(), 0)
        files[entry.path] = LiveFile(
            entry, deletes=" ".join(sorted(one.path() for one in task.deletes().toArray()))
        )
        specs[task.file().specId()] = task
    if groups:
        parser = context(frame.sparkSession)._jvm.org.apache.iceberg.SchemaParser
        read = groups[0].projection() if "projection" in dir(groups[0]) else groups[0].expectedSchema()
        ids = dict(iceberg_ids(json.loads(parser.toJson(read))))
    identities = frozenset(
        one for task in specs.values() for one in task.spec().identitySourceIds().toArray()
    )
    return list(files.values()), {"format": "parquet", "ids": ids, "from_manifests": identities}
