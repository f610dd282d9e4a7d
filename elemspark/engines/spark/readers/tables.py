"""The live files of a table or a DataFrame, from Spark's plan for reading it. All else raises NeedsSpark."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from elemspark.engines.spark.compat import context
from elemspark.engines.spark.readers.agreement import holds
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
from elemspark.sources.columnar import ColumnarFile, doubts_among, read_footers
from elemspark.sources.opening import COLUMNAR
from elemspark.sources.source import Source
from elemspark.table.predicate import Term
from elemspark.table.types import plain
from elemspark.util.errors import InputError, NeedsSpark
from elemspark.util.files import Entry, Openable

_FORMATS = {"ParquetFileFormat": "parquet", "DeltaParquetFileFormat": "parquet", "OrcFileFormat": "orc"}
_SCANS = ("FileSourceScanExec", "BatchScanExec", "HiveTableScanExec")
_LAST_OWN_ID = 2**31 - 201  # Iceberg's ids beyond it are for columns that no file holds

Path = tuple[str, ...]  # a column, or a field within it


@dataclass(frozen=True)
class LiveFiles:
    """Each with its `partitions`. Their rows count where the `conditions` hold.

    Iceberg knows a column by its number in `ids`, whatever name a file gives it. It takes the columns
    `from_manifests` from those where a file lacks them. `options` are the reader's, in lower case.
    """

    format: str
    entries: Sequence[Entry]
    partitions: Sequence[Mapping[str, pa.Scalar]]
    conditions: tuple[Term, ...] = ()
    ids: Mapping[Path, int] = field(default_factory=dict)
    from_manifests: frozenset[int] = frozenset()
    options: Mapping[str, str] = field(default_factory=dict)


def live_files(frame: DataFrame) -> LiveFiles:
    with plan_of(frame) as plan:
        spell = spelling_of(frame)
        if "__delta_internal" in plan.collectLeaves().head().schema().json():
            raise NeedsSpark("the Delta table has deletion vectors; REORG TABLE … APPLY (PURGE) removes them")
        leaf, conditions = under_filters(plan)
        kind = class_of(leaf)
        if not plan.subqueriesAll().isEmpty():
            raise NeedsSpark("the condition has a subquery")
        if kind == "FileSourceScanExec":
            live = _of_spark(frame, leaf, spell)
        elif kind == "BatchScanExec" and leaf.scan().getClass().getName().startswith("org.apache.iceberg."):
            live = _of_iceberg(frame, leaf)
        else:
            raise NeedsSpark(f"the rows do not come straight from files, but from {leaf.nodeName()[:60]}")
        order = sorted(range(len(live.entries)), key=lambda i: live.entries[i].path)
        return replace(
            live,
            entries=[live.entries[i] for i in order],
            partitions=[live.partitions[i] for i in order],
            conditions=as_terms(conditions, spell),
        )


def reads_files(frame: DataFrame) -> bool:
    """Whether any lie beneath it. A plan that is not shown may have some."""
    try:
        with plan_of(frame) as plan:
            return any(class_of(leaf) in _SCANS for leaf in items(plan.collectLeaves()))
    except NeedsSpark:
        return True


def source_of(live: LiveFiles, files: Openable, schema: pa.Schema, any_case: bool) -> Source:
    """The files as a table of Spark's `schema`. With `any_case`, a file may spell a name in another."""
    format, conditions = COLUMNAR[live.format], live.conditions
    fields = {one.name: one for term in conditions for one in term.fields} | {one.name: one for one in schema}
    usual = {name.lower(): name for name in fields} if any_case else {}
    try:
        footers = read_footers(files, format, [entry.path for entry in live.entries])
    except InputError as error:
        raise NeedsSpark(getattr(error, "reason", "pyarrow cannot read every file's footer")) from error
    checked: dict[bytes, tuple[list[str], dict[str, str]]] = {}
    readable = []
    for (path, (file_schema, chunk_rows, _)), partitions in zip(
        footers.items(), live.partitions, strict=True
    ):
        if (key := file_schema.serialize().to_pybytes()) not in checked:
            spelled = {
                name: usual[name.lower()]
                for name in file_schema.names
                if name not in fields and name.lower() in usual
            }
            _require_alike(
                file_schema, spelled, {k: v for k, v in fields.items() if k not in partitions}, live
            )
            checked[key] = file_schema.names, spelled
        names, spelled = checked[key]
        readable.append(ColumnarFile(files, path, format, names, chunk_rows, partitions, spelled))
    return Source(
        schema,
        readable,
        held_as=pa.schema(fields.values()),
        counted=format.counted,
        conditions=conditions,
        doubts=doubts_among(footers.values(), list(fields)),
    )


def _require_alike(
    file_schema: pa.Schema, spelled: Mapping[str, str], fields: Mapping[str, pa.Field], live: LiveFiles
) -> None:
    """That a file holds the table's columns under their names and as their types, or not at all."""
    if ids := live.ids:
        held, wanted = dict(_ids_in(file_schema)), set(ids.values())
        if not live.from_manifests & wanted <= set(held.values()) or any(
            number is None or ((path in ids or number in wanted) and ids.get(path) != number)
            for path, number in held.items()
        ):
            raise NeedsSpark(
                "the Iceberg table has renamed columns or imported files; rewriting its files mends that"
            )
    names = [spelled.get(name, name) for name in file_schema.names]
    if len(set(names)) < len(names) or (file_schema.names and all(name.startswith("_col") for name in names)):
        raise NeedsSpark("the files do not name their columns as the table does")
    for name, stored in zip(names, file_schema.types, strict=True):
        if name in fields and not holds(fields[name].type, stored):
            raise NeedsSpark(f"the table's column {name!r} is {plain(stored)} in some file")


def _ids_in(fields: Any, above: Path = ()) -> Iterator[tuple[Path, int | None]]:
    for one in fields:
        number = (one.metadata or {}).get(b"PARQUET:field_id")
        yield (path := (*above, one.name)), number and int(number)
        if pa.types.is_struct(one.type):
            yield from _ids_in(one.type, path)


def _of_spark(frame: DataFrame, scan: Any, spell: Spelling) -> LiveFiles:
    """Plain files, a catalog's table or Delta's. Spark has left out those that a condition rules out."""
    relation = scan.relation()
    format = class_of(relation.fileFormat())
    if format not in _FORMATS:
        raise NeedsSpark(f"the files are read by Spark's {format}")
    if format.startswith("Delta") and relation.fileFormat().columnMappingMode().name() != "none":
        raise NeedsSpark("the Delta table has column mapping")
    if '"EXISTS_DEFAULT"' in (columns := relation.dataSchema().json()):
        raise NeedsSpark("a column has a default value")
    if '"parquet.field.id"' in columns:
        raise NeedsSpark("the columns are known by numbers")
    keys = [(spell(one.name()), one.dataType()) for one in relation.partitionSchema().fields()]
    folders = items(relation.location().listFiles(scan.partitionFilters(), scan.dataFilters()))
    values = {
        name: constants([folder.values().get(i, kind) for folder in folders], kind)
        for i, (name, kind) in enumerate(keys)
    }
    entries, partitions = [], []
    for i, folder in enumerate(folders):
        for file in items(folder.files()):
            entries.append(Entry(file.getPath().toString(), False, file.getLen(), 0))
            partitions.append({name: column[i] for name, column in values.items()})
    options = {pair._1().lower(): pair._2() for pair in items(relation.options())}
    return LiveFiles(_FORMATS[format], entries, partitions, options=options)


def _of_iceberg(frame: DataFrame, scan: Any) -> LiveFiles:
    """Its files hold their partition columns too, unless they were imported."""
    if class_of(scan.scan()) != "SparkBatchQueryScan":
        raise NeedsSpark("the rows are not those of one Iceberg snapshot")
    sizes, specs, groups, ids = {}, {}, items(scan.inputPartitions()), {}
    for task in (task for group in groups for task in group.taskGroup().tasks().toArray()):
        if task.file().format().name() != "PARQUET":
            raise NeedsSpark("the Iceberg table has files that are not Parquet")
        if not task.deletes().isEmpty():
            raise NeedsSpark(
                "the Iceberg table has delete files; its procedure rewrite_data_files applies them"
            )
        sizes[task.file().path()] = task.file().fileSizeInBytes()
        specs[task.file().specId()] = task
    if groups:
        parser = context(frame.sparkSession)._jvm.org.apache.iceberg.SchemaParser
        read = groups[0].projection() if "projection" in dir(groups[0]) else groups[0].expectedSchema()
        ids = dict(_ids_of(json.loads(parser.toJson(read))))
    entries = [Entry(path, False, size, 0) for path, size in sizes.items()]
    identities = frozenset(
        one for task in specs.values() for one in task.spec().identitySourceIds().toArray()
    )
    return LiveFiles("parquet", entries, [{}] * len(sizes), ids=ids, from_manifests=identities)


def _ids_of(struct: Any, above: Path = ()) -> Iterator[tuple[Path, int]]:
    for one in struct.get("fields", ()) if isinstance(struct, dict) else ():
        if one["id"] > _LAST_OWN_ID or "initial-default" in one:
            raise NeedsSpark(f"the column {one['name']!r} is not all in the files")
        yield (path := (*above, one["name"])), one["id"]
        yield from _ids_of(one["type"], path)
