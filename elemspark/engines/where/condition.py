"""A condition in Spark SQL, as a filter of Arrow batches. One that is not proven raises NeedsSpark."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import pyarrow as pa
import sqlglot
from sqlglot import exp

from elemspark.engines.where.expressions import Evaluation, require_known
from elemspark.sources.source import File
from elemspark.table.types import portable, portable_type
from elemspark.util.errors import InputError, NeedsSpark, nearest
from elemspark.util.names import first_spellings


@dataclass(frozen=True)
class Condition:
    """`tree` spells the columns as `schema` does."""

    tree: exp.Expr
    schema: pa.Schema

    @classmethod
    def parse(cls, where: str, table: pa.Schema) -> Condition:
        if re.search(r"\\|\$\{", re.sub(r"""\\[\\'"]""", "", where)):
            raise NeedsSpark("--where has an escape or a variable, which only Spark reads")
        try:
            tree = cast(exp.Expr, sqlglot.parse_one(where, dialect="spark", into=exp.Condition))
        except sqlglot.errors.SqlglotError as error:
            raise NeedsSpark(
                "--where is not a valid condition, or is one that only Spark can parse"
            ) from error
        require_known(tree)
        kinds = {}
        for column in tree.find_all(exp.Column):
            name = _column_named(column.name, table.names)
            kinds[name] = portable_type(table.field(name).type)
            column.this.set("this", name)
        condition = cls(tree, pa.schema(kinds))
        if condition._evaluate(pa.RecordBatch.from_pylist([], condition.schema)).type != pa.bool_():
            raise InputError(
                f"--where is not a valid condition: {where!r} is neither true nor false. "
                "Compare it with a value."
            )
        return condition

    @property
    def names(self) -> list[str]:
        return list(self.schema.names)

    def filtered(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (kept for rows in batches if (kept := rows.filter(self._evaluate(rows))).num_rows)

    def pruned(self, files: Sequence[File]) -> frozenset[int]:
        """The positions of the files that a term on partition columns alone rules out."""
        partitions = [file.partitions for file in files]
        known = [field for field in self.schema if all(field.name in partition for partition in partitions)]
        names, whole = {field.name for field in known}, self.tree.unnest()
        terms = whole.flatten() if isinstance(whole, exp.And) else [whole]
        decided = [term for term in terms if all(one.name in names for one in term.find_all(exp.Column))]
        if not (files and known and decided):
            return frozenset()
        rows = pa.record_batch(
            {name: pa.array([partition[name] for partition in partitions]) for name in names}
        )
        passes = replace(self, tree=exp.and_(*decided), schema=pa.schema(known))._evaluate(rows)
        return frozenset(i for i, passed in enumerate(passes.to_pylist()) if not passed)

    def _evaluate(self, rows: Any) -> pa.Array:
        columns = {field.name: portable(rows[field.name], field.type) for field in self.schema}
        value = Evaluation(columns)(self.tree)
        return pa.repeat(value, rows.num_rows) if isinstance(value, pa.Scalar) else value


def _column_named(name: str, names: Sequence[str]) -> str:
    name = first_spellings([names, [name]]).get(name, name)
    if name not in names:
        raise InputError(
            f"--where is not a valid condition: there is no column {name!r}.{nearest(name, names[:5000])} "
            "Write Spark SQL, with odd names in backticks."
        )
    return name
