"""--where on the local engine: sqlglot translates the Spark SQL, and DuckDB evaluates it.

Only what is known to mean the same in both is translated. Any other condition is left to Spark.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import duckdb
import pyarrow as pa
import sqlglot
from pyarrow import types
from sqlglot import exp

from elemspark.engines.embedded import connect
from elemspark.errors import InputError, NeedsSpark, nearest
from elemspark.sources.source import File
from elemspark.statistics.spelling import first_spellings
from elemspark.table.types import is_number, is_text, portable, portable_type

_COMPARISONS = (
    exp.EQ,
    exp.NEQ,
    exp.GT,
    exp.GTE,
    exp.LT,
    exp.LTE,
    exp.NullSafeEQ,
    exp.NullSafeNEQ,
    exp.In,
    exp.Between,
)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs, exp.Floor, exp.Ceil)
_PATTERNS = (exp.Like, exp.ILike, exp.RegexpLike, exp.StartsWith, exp.Contains)
_ALIKE = {
    *_COMPARISONS,
    *_ARITHMETIC,
    *_PATTERNS,
    *(exp.Column, exp.Identifier, exp.Literal, exp.Null, exp.Boolean, exp.Paren, exp.And, exp.Or, exp.Not),
    *(exp.Is, exp.IsNan, exp.Coalesce, exp.Case, exp.If, exp.Lower, exp.Upper, exp.Length, exp.Trim),
    *(exp.Year, exp.Month, exp.Day, exp.Hour, exp.Minute, exp.TsOrDsToDate, exp.TsOrDsToTimestamp),
    *(exp.Cast, exp.TryCast, exp.DataType),
}
# A cast to a whole number rounds in DuckDB and truncates in Spark, and each prints numbers its own way.
_ALIKE_CASTS = ("double", "date", "timestamp", "timestamptz", "timestampntz")


@dataclass(frozen=True)
class Condition:
    """`tree` calls the columns of `schema` c0, c1 and so on, so that no name needs quoting."""

    tree: exp.Expr
    schema: pa.Schema

    @classmethod
    def of(cls, where: str, table: pa.Schema) -> Condition:
        try:
            tree = cast(exp.Expr, sqlglot.parse_one(where, dialect="spark", into=exp.Condition))
        except sqlglot.errors.SqlglotError as error:
            raise NeedsSpark(
                "--where is not a valid condition, or is one that only Spark can parse"
            ) from error
        for node in tree.walk():
            if not _is_alike(node):
                raise NeedsSpark(f"--where has {node.sql('spark')[:60]!r}, which only Spark evaluates")
        kinds: dict[str, pa.DataType] = {}
        for column in list(tree.find_all(exp.Column)):
            name = _column_named(column.name, table.names)
            kinds[name] = _compared_as(table.field(name).type)
            column.set("this", exp.to_identifier(f"c{list(kinds).index(name)}"))
            column.meta["kind"] = kinds[name]
        condition = cls(_as_spark_means(exp.paren(tree, copy=False)), pa.schema(kinds))
        with connect(threads=1) as connection:
            if condition._evaluate(connection, condition.schema.empty_table()).type != pa.bool_():
                raise InputError(
                    f"--where is not a valid condition: {where!r} is neither true nor false. "
                    "Compare it with a value."
                )
        return condition

    @property
    def names(self) -> list[str]:
        return list(self.schema.names)

    def filtered(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with connect(threads=1) as connection:
            for rows in batches:
                if (kept := rows.filter(self._evaluate(connection, rows))).num_rows:
                    yield kept

    def pruned(self, files: Sequence[File]) -> frozenset[int]:
        """The positions of the files that a term on partition columns alone rules out."""
        partitions = [file.partitions for file in files]
        known = {f"c{at}" for at, name in enumerate(self.names) if all(name in own for own in partitions)}
        whole = self.tree.unnest()
        terms = whole.flatten() if isinstance(whole, exp.And) else [whole]
        decided = [
            term for term in terms if all(column.name in known for column in term.find_all(exp.Column))
        ]
        if not (known and decided):
            return frozenset()
        columns = {
            name: pa.array([own[name] for own in partitions]) if f"c{at}" in known else pa.nulls(len(files))
            for at, name in enumerate(self.names)
        }
        with connect(threads=1) as connection:
            passes = replace(self, tree=exp.and_(*decided))._evaluate(connection, pa.record_batch(columns))
        return frozenset(at for at, passed in enumerate(passes.to_pylist()) if not passed)

    def _evaluate(self, connection: duckdb.DuckDBPyConnection, rows: Any) -> pa.Array:
        columns = {f"c{at}": portable(rows[field.name], field.type) for at, field in enumerate(self.schema)}
        try:
            table = connection.from_arrow(pa.table(columns or {"none": pa.nulls(rows.num_rows, pa.int8())}))
            return pa.table(table.select(self.tree.sql("duckdb")))[0].combine_chunks()
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].rstrip(".")[:200]
            raise NeedsSpark(f"--where could not be evaluated here ({cause})") from error


def _is_alike(node: Any) -> bool:
    if isinstance(node, exp.DataType):
        return node.is_type(*_ALIKE_CASTS)
    if isinstance(node, exp.Column):
        return not node.table
    if isinstance(node, exp.Like | exp.ILike):  # only in Spark is the backslash an escape
        return node.expression.is_string and "\\" not in node.expression.name
    if isinstance(node, exp.RegexpLike):  # Java's expressions differ from RE2's in these
        return node.expression.is_string and not re.search(r"\[.*(\[|&&)", node.expression.name)
    return type(node) in _ALIKE and not node.args.get("format")


def _column_named(name: str, names: Sequence[str]) -> str:
    name = first_spellings([names, [name]]).get(name, name)
    if name not in names:
        raise InputError(
            f"--where is not a valid condition: there is no column {name!r}.{nearest(name, names[:5000])} "
            "Write Spark SQL, with odd names in backticks."
        )
    return name


def _compared_as(kind: pa.DataType) -> pa.DataType:
    """Spark widens a narrow float to meet a literal, where DuckDB would round the literal."""
    kind = portable_type(kind)
    return pa.float64() if types.is_floating(kind) else kind


def _as_spark_means(tree: exp.Expr) -> exp.Expr:
    """Spell out the casts that Spark makes by itself, and that a null is not NaN."""
    for column in list(tree.find_all(exp.Column)):
        parent, is_words = column.parent, is_text(column.meta["kind"])
        if isinstance(parent, _PATTERNS) and types.is_date(column.meta["kind"]):
            wanted: exp.DataType | str | None = "text"
        elif is_words and isinstance(parent, _ARITHMETIC):
            wanted = "double"
        elif is_words and isinstance(parent, _COMPARISONS):
            wanted = next(filter(None, map(_type_other_than_text, parent.iter_expressions())), None)
        else:
            continue
        if wanted:
            column.replace(exp.cast(column, wanted))
    for test in list(tree.find_all(exp.IsNan)):
        test.replace(exp.Coalesce(this=test.copy(), expressions=[exp.false()]))
    return tree


def _type_other_than_text(node: Any) -> exp.DataType | str | None:
    node = node.unnest()
    if isinstance(node, exp.Cast):
        return node.to
    number = is_number(node.meta["kind"]) if isinstance(node, exp.Column) else node.is_number
    return "double" if number or isinstance(node, _ARITHMETIC) else None
