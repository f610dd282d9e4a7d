"""Spark's own expressions as terms that pyarrow evaluates. Spark has settled every type and constant."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from elemspark.engines.spark.compat import Py4JError, context
from elemspark.engines.spark.session import minds_case
from elemspark.table.predicate import OPERATIONS, Term
from elemspark.util.errors import NeedsSpark

_WIDENING = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()]
_TYPES = dict(zip(("tinyint", "smallint", "int", "bigint", "float", "double"), _WIDENING, strict=True))
_TYPES |= {"boolean": pa.bool_(), "string": pa.string(), "date": pa.date32()}
_TYPES |= {"timestamp": pa.timestamp("us", "UTC"), "timestamp_ntz": pa.timestamp("us")}
_ON_TEXT = ("StartsWith", "EndsWith", "Contains")

Spelling = Callable[[str], str]


def spelling_of(frame: DataFrame) -> Spelling:
    """One name for each column, the frame's own or else the first met, since a plan keeps what was typed."""
    if minds_case(frame.sparkSession):
        return str
    usual = {name.lower(): name for name in frame.columns}
    if len(usual) < len(frame.columns):
        raise NeedsSpark("some columns' names differ in letter case alone")
    return lambda name: usual.setdefault(name.lower(), name)


@contextmanager
def plan_of(frame: DataFrame) -> Iterator[Any]:
    """The physical plan. Its classes are not public, so a surprise in the block leaves the work to Spark."""
    if not context(frame.sparkSession):
        raise NeedsSpark("Spark Connect does not show its plans")
    try:
        yield frame.select("*")._jdf.queryExecution().sparkPlan()
    except Py4JError as error:
        raise NeedsSpark("this Spark's plan for it could not be read") from error


def class_of(thing: Any) -> str:
    return str(thing.getClass().getSimpleName())


def items(collection: Any) -> list[Any]:
    """Of a Scala collection."""
    each = collection.iterator()
    return [each.next() for _ in range(collection.size())]


def under_filters(plan: Any) -> tuple[Any, list[Any]]:
    """The first node that does more than pick rows and columns, and the conditions above it."""
    node, conditions = plan, []
    while (kind := class_of(node)) in ("ProjectExec", "FilterExec"):
        if not (node.outputSet().subsetOf(node.child().outputSet()) or _adds_only_metadata(node, plan)):
            raise NeedsSpark("some of the columns are computed or renamed")
        conditions += [node.condition()] if kind == "FilterExec" else []
        node = node.child()
    return node, conditions


def _adds_only_metadata(node: Any, plan: Any) -> bool:
    """As Delta does where it has deletion vectors. The plan's own columns must not be among them."""
    known = node.child().outputSet()
    added = [one for one in items(node.output()) if not known.contains(one)]
    return all(one.name() == "_metadata" and not plan.outputSet().contains(one) for one in added)


def as_terms(conditions: list[Any], spell: Spelling) -> tuple[Term, ...]:
    """That must all hold."""
    return tuple(term for condition in conditions for term in _conjuncts(condition, spell))


def _conjuncts(node: Any, spell: Spelling) -> list[Term]:
    if class_of(node) == "And":
        return [*_conjuncts(node.left(), spell), *_conjuncts(node.right(), spell)]
    term = _term(node, spell)
    return [term if isinstance(term, Term) else Term("EqualTo", (term, pa.scalar(True)))]


def constants(values: list[Any], kind: Any) -> pa.Array:
    """From the values that Spark holds for this type: a date as its days, and a time as its microseconds."""
    arrow_type = _type(kind)
    if pa.types.is_decimal(arrow_type):
        return pa.array([None if value is None else Decimal(str(value)) for value in values], arrow_type)
    return pa.array(
        [value if value is None or arrow_type != pa.string() else value.toString() for value in values],
        arrow_type,
    )


def _type(kind: Any) -> pa.DataType:
    """A text with a collation has another name, and is not among them."""
    name = kind.catalogString()
    if name.startswith("decimal("):
        return pa.decimal128(kind.precision(), kind.scale())
    if name not in _TYPES:
        raise NeedsSpark(f"a condition or a partition has the type {name[:40]}")
    return _TYPES[name]


def _term(node: Any, spell: Spelling) -> Any:
    name, children = class_of(node), items(node.children())
    if name == "AttributeReference":
        return pa.field(spell(node.name()), _type(node.dataType()))
    if name == "Literal":
        return constants([node.value()], node.dataType())[0]
    are_constant = all(class_of(one) == "Literal" for one in children[1:])
    if name in ("In", "InSet") and are_constant:
        values = items(node.hset()) if name == "InSet" else [one.value() for one in children[1:]]
        return Term("In", (_term(children[0], spell), constants(values, children[0].dataType())))
    if name in _ON_TEXT and are_constant:
        return Term(name, (_term(children[0], spell), _term(children[1], spell).as_py()))
    if name == "Cast":
        before, after = _type(children[0].dataType()), _type(node.dataType())
        if before in _WIDENING and after in _WIDENING[_WIDENING.index(before) :]:
            return Term(name, (_term(children[0], spell), after))
    elif name in OPERATIONS.keys() - {"In", *_ON_TEXT}:
        return Term(name, tuple(_term(child, spell) for child in children))
    raise NeedsSpark(f"the condition has {node.prettyName()}, which only Spark evaluates")
