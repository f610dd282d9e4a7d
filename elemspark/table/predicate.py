"""A condition on rows that pyarrow evaluates as Spark does, so that tasks need no SQL engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.table.types import portable


def _equal(a: Any, b: Any) -> Any:
    """In Spark, NaN equals itself."""
    same = pc.equal(a, b)
    return pc.or_(same, pc.and_(pc.is_nan(a), pc.is_nan(b))) if pa.types.is_floating(a.type) else same


def _greater(a: Any, b: Any) -> Any:
    """In Spark, NaN exceeds every number."""
    above = pc.greater(a, b)
    return pc.or_(above, pc.and_not(pc.is_nan(a), pc.is_nan(b))) if pa.types.is_floating(a.type) else above


def _among(a: Any, values: pa.Array) -> Any:
    """A value that is not among them is null if one of them is. Adding 0 makes −0 the same as 0."""
    if pa.types.is_floating(a.type):
        a, values = (pc.add(side, pa.scalar(0, side.type)) for side in (a, values))
    found = pc.or_kleene(pc.is_in(a, values), pa.scalar(None if values.null_count else False, pa.bool_()))
    return pc.if_else(pc.is_valid(a), found, None)


# By the names of Spark's own expressions. From Cast on, the second argument is a type, an array or a text.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "And": pc.and_kleene,
    "Or": pc.or_kleene,
    "Not": pc.invert,
    "IsNull": pc.is_null,
    "IsNotNull": pc.is_valid,
    "IsNaN": lambda a: pc.fill_null(pc.is_nan(a), False),
    "EqualTo": _equal,
    "EqualNullSafe": lambda a, b: pc.coalesce(_equal(a, b), pc.and_(pc.is_null(a), pc.is_null(b))),
    "GreaterThan": _greater,
    "LessThan": lambda a, b: _greater(b, a),
    "GreaterThanOrEqual": lambda a, b: pc.invert(_greater(b, a)),
    "LessThanOrEqual": lambda a, b: pc.invert(_greater(a, b)),
    "Cast": lambda a, kind: a.cast(kind, safe=False),
    "In": _among,
    "StartsWith": pc.starts_with,
    "EndsWith": pc.ends_with,
    "Contains": pc.match_substring,
}


@dataclass(frozen=True)
class Term:
    """One of the OPERATIONS on its `arguments`: other terms, columns as Arrow fields, and constants."""

    operation: str
    arguments: tuple[Any, ...]

    @property
    def fields(self) -> list[pa.Field]:
        """The columns that it reads."""
        direct_fields = [argument for argument in self.arguments if isinstance(argument, pa.Field)]
        return direct_fields + [
            field for argument in self.arguments if isinstance(argument, Term) for field in argument.fields
        ]

    def __call__(self, rows: pa.RecordBatch) -> pa.Array:
        def value(argument: Any) -> Any:
            if isinstance(argument, pa.Field):
                return portable(rows[argument.name], argument.type)
            return argument(rows) if isinstance(argument, Term) else argument

        return OPERATIONS[self.operation](*map(value, self.arguments))


def passing(terms: Sequence[Term], rows: pa.RecordBatch) -> pa.Array:
    """For each row, whether all of them are true."""
    return pc.fill_null(reduce(pc.and_kleene, (term(rows) for term in terms)), False)
