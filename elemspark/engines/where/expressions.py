"""The operators and functions of Spark SQL that pyarrow evaluates alike. docs/input.md lists them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from sqlglot import exp

from elemspark.engines.where.casts import DAY, INSTANT, WALL_CLOCK, Casts, Unproven, as_decimal, require
from elemspark.table.predicate import OPERATIONS
from elemspark.table.types import is_number
from elemspark.util.errors import NeedsSpark

_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    exp.EQ: OPERATIONS["EqualTo"],
    exp.NEQ: lambda a, b: pc.invert(OPERATIONS["EqualTo"](a, b)),
    exp.GT: OPERATIONS["GreaterThan"],
    exp.GTE: OPERATIONS["GreaterThanOrEqual"],
    exp.LT: OPERATIONS["LessThan"],
    exp.LTE: OPERATIONS["LessThanOrEqual"],
    exp.NullSafeEQ: OPERATIONS["EqualNullSafe"],
    exp.NullSafeNEQ: lambda a, b: pc.invert(OPERATIONS["EqualNullSafe"](a, b)),
}
_ARITHMETIC = {exp.Add: pc.add_checked, exp.Sub: pc.subtract_checked, exp.Mul: pc.multiply_checked}
_PARTS = {exp.Year: pc.year, exp.Month: pc.month, exp.Day: pc.day, exp.Hour: pc.hour, exp.Minute: pc.minute}
_CASTS = {
    "DOUBLE": pa.float64(),
    "DATE": pa.date32(),
    "TIMESTAMP": INSTANT,
    "TIMESTAMPTZ": INSTANT,
    "TIMESTAMPNTZ": WALL_CLOCK,
}
# Text whose letters each have one other case, or none: most of Latin, Cyrillic, and East Asia's scripts.
_SIMPLY_CASED = r"[\x00-\xb4\xb6-\xde\xe0-\x{12f}\x{400}-\x{45f}\x{3000}-\x{9fff}\x{ac00}-\x{d7a3}]*"
# Java and RE2 read these alike, on text that is one line.
_REGEX = re.compile(
    r"(?:[^\\\[\](){}]|\\[dDwW.\\^$|?*+()\[\]{}-]|\((?!\?)|\)|\{\d+,?\d*\}|\[\^?[\w .,-]+\])*"
)
_ONE_LINE = r"[^\n\r\x85\x{2028}\x{2029}]*"


@dataclass(frozen=True)
class Evaluation:
    """Gives an expression's value in these `columns`: an array, or a scalar where it is a constant."""

    columns: Mapping[str, pa.Array]
    casts: Casts = field(default_factory=Casts)

    def __call__(self, node: Any) -> Any:
        try:
            return _NODES[type(node)][0](self, node)
        except (Unproven, pa.ArrowException) as error:
            part = node.sql("spark")[:60]
            raise NeedsSpark(
                f"--where has {part!r}, which only Spark evaluates for these types or values"
            ) from error

    def given(self, is_needed: Any) -> Evaluation:
        """For a part that Spark evaluates only in some rows."""
        return replace(self, casts=Casts(pc.and_(self.casts.needed, is_needed)))

    def truth(self, node: Any) -> Any:
        return self.casts.alike([self(node), pa.scalar(True)])[0]

    def text(self, node: Any, pattern: str | None = None) -> Any:
        value = self(node)
        require(value.type == pa.string())
        return self.casts.matching(value, pattern) if pattern else value

    def compared(self, kind: type, first: Any, second: Any) -> Any:
        return _COMPARISONS[kind](*self.casts.alike([first, second], from_text=True))


def require_known(tree: exp.Expr) -> None:
    """Also that no test is another's bare operand, as the parsers differ in which binds first."""
    for node in tree.walk():
        if isinstance(node, exp.Identifier) or (isinstance(node, exp.DataType) and node.this.name in _CASTS):
            continue
        arguments = {name for name, value in node.args.items() if value}
        is_chained = isinstance(node, _TESTS) and any(
            isinstance(iter_expression, (*_TESTS, exp.Not)) for iter_expression in node.iter_expressions()
        )
        if type(node) not in _NODES or not arguments <= {"this", *_NODES[type(node)][1]} or is_chained:
            raise NeedsSpark(f"--where has {node.sql('spark')[:60]!r}, which only Spark evaluates")


def _literal(_: Evaluation, node: exp.Literal) -> pa.Scalar:
    if node.is_string:
        return pa.scalar(node.name)
    if "e" in node.name.lower():
        require(abs(value := float(node.name)) < 1e300)
        return pa.scalar(value)
    if "." in node.name or int(node.name) >= 2**63:
        require(len(node.name) < 38)
        return pa.scalar(Decimal(node.name))
    return pa.scalar(int(node.name), pa.int32() if int(node.name) < 2**31 else pa.int64())


def _connected(evaluate: Evaluation, node: exp.And | exp.Or) -> Any:
    left, is_and = evaluate.truth(node.this), isinstance(node, exp.And)
    right = evaluate.given(pc.fill_null(pc.equal(left, is_and), True)).truth(node.expression)
    return (pc.and_kleene if is_and else pc.or_kleene)(left, right)


def _compared(evaluate: Evaluation, node: Any) -> Any:
    return evaluate.compared(type(node), evaluate(node.this), evaluate(node.expression))


def _between(evaluate: Evaluation, node: exp.Between) -> Any:
    value, low, high = (evaluate(node.args[name]) for name in ("this", "low", "high"))
    return pc.and_kleene(evaluate.compared(exp.GTE, value, low), evaluate.compared(exp.LTE, value, high))


def _among(evaluate: Evaluation, node: exp.In) -> Any:
    """Spark may compare a list of mixed types as text, which agrees only for dates."""
    value, members = evaluate(node.this), list(map(evaluate, node.expressions))
    require(members)
    if value.type == pa.date32() and all(member.type == pa.string() for member in members):
        members = [
            evaluate.casts.matching(member, DAY).cast(WALL_CLOCK).cast(pa.date32()) for member in members
        ]
    value, *members = evaluate.casts.alike([value, *members])
    if all(isinstance(member, pa.Scalar) for member in members):
        return OPERATIONS["In"](value, pa.array(members, value.type))
    return reduce(pc.or_kleene, (OPERATIONS["EqualTo"](value, member) for member in members))


def _is(evaluate: Evaluation, node: exp.Is) -> Any:
    if isinstance(node.expression, exp.Null):
        return pc.is_null(evaluate(node.this))
    require(isinstance(node.expression, exp.Boolean))
    return pc.fill_null(pc.equal(evaluate.truth(node.this), node.expression.this), False)


def _calculated(evaluate: Evaluation, node: Any) -> Any:
    given = [evaluate(node.this), evaluate(node.expression)]
    first, second = evaluate.casts.alike(given, from_text=True)
    kind = first.type
    require(is_number(kind))
    if isinstance(node, exp.Div | exp.Mod):
        require(types.is_integer(kind) or (types.is_floating(kind) and isinstance(node, exp.Div)))
        second = evaluate.casts.where_proven(second, pc.not_equal(second, pa.scalar(0).cast(kind)))
        if isinstance(node, exp.Mod):
            return pc.subtract(first, pc.multiply(pc.divide_checked(first, second), second))
        return pc.divide(*(one.cast(pa.float64(), safe=False) for one in (first, second)))
    require(kind != pa.float32())  # in which Spark calculates only with ANSI mode off
    if types.is_decimal(kind):  # Arrow refuses just the digits that Spark would round
        first, second = (one.cast(kind if types.is_null(one.type) else as_decimal(one.type)) for one in given)
    return _ARITHMETIC[type(node)](first, second)


def _signed(evaluate: Evaluation, node: exp.Neg | exp.Abs) -> Any:
    require(is_number((value := evaluate(node.this)).type))
    return (pc.negate_checked if isinstance(node, exp.Neg) else pc.abs_checked)(value)


def _rounded(evaluate: Evaluation, node: exp.Floor | exp.Ceil) -> Any:
    """To a BIGINT, in which NaN is 0."""
    value = evaluate(node.this)
    require(types.is_floating(value.type) or types.is_integer(value.type))
    value = value.cast(pa.float64(), safe=False)
    value = pc.if_else(pc.is_nan(value), 0.0, value)
    value = evaluate.casts.where_proven(value, pc.less(pc.abs(value), 2.0**53))
    return (pc.floor if isinstance(node, exp.Floor) else pc.ceil)(value).cast(pa.int64())


def _is_nan(evaluate: Evaluation, node: exp.IsNan) -> Any:
    require(is_number((value := evaluate(node.this)).type))
    return OPERATIONS["IsNaN"](value)


def _coalesced(evaluate: Evaluation, node: exp.Coalesce) -> Any:
    return pc.coalesce(*evaluate.casts.alike([evaluate(one) for one in (node.this, *node.expressions)]))


def _chosen(evaluate: Evaluation, node: exp.Case | exp.If) -> Any:
    is_case = isinstance(node, exp.Case)
    key = evaluate(node.this) if is_case and node.this else None
    rest, tests, values = evaluate, [], []
    for branch in node.args["ifs"] if is_case else [node]:
        test = rest.truth(branch.this) if key is None else rest.compared(exp.EQ, key, rest(branch.this))
        tests.append(test := pc.fill_null(test, False))
        values.append(rest.given(test)(branch.args["true"]))
        rest = rest.given(pc.invert(test))
    *values, chosen = evaluate.casts.alike(
        [*values, rest(node.args.get("default" if is_case else "false") or exp.Null())]
    )
    for test, value in zip(reversed(tests), reversed(values), strict=True):
        chosen = pc.if_else(test, value, chosen)
    return chosen


def _matched(evaluate: Evaluation, node: Any) -> Any:
    require(node.expression.is_string)
    value, pattern = evaluate(node.this), node.expression.name
    value = value.cast(pa.string()) if value.type == pa.date32() else value
    require(value.type == pa.string())
    if isinstance(node, exp.RegexpLike):
        require(_REGEX.fullmatch(pattern))
        return pc.match_substring_regex(evaluate.casts.matching(value, _ONE_LINE), pattern)
    if isinstance(node, exp.StartsWith | exp.Contains):
        return (pc.starts_with if isinstance(node, exp.StartsWith) else pc.match_substring)(value, pattern)
    require("\\" not in pattern)
    if isinstance(node, exp.ILike):
        value = pc.utf8_lower(evaluate.casts.matching(value, _SIMPLY_CASED))
        pattern = pc.utf8_lower(evaluate.text(node.expression, _SIMPLY_CASED)).as_py() or ""
    found = pc.match_like(value, pattern)
    return pc.invert(found) if node.args.get("negate") else found


def _trimmed(evaluate: Evaluation, node: exp.Trim) -> Any:
    sides = {"LEADING": pc.utf8_ltrim, "TRAILING": pc.utf8_rtrim}
    return sides.get(node.args.get("position") or "", pc.utf8_trim)(evaluate.text(node.this), " ")


def _part(evaluate: Evaluation, node: Any) -> Any:
    time = evaluate.casts.cast(evaluate(node.this), INSTANT)
    return _PARTS[type(node)](time.cast(WALL_CLOCK)).cast(pa.int32())


def _cast(evaluate: Evaluation, node: Any) -> Any:
    kind = _CASTS[node.to.this.name] if isinstance(node, exp.Cast) else pa.date32()
    return evaluate.casts.cast(evaluate(node.this), kind)


_TESTS = (*_COMPARISONS, exp.Between, exp.In, exp.Is, exp.Like, exp.ILike, exp.RegexpLike)

# Each kind of node: how it is evaluated, and the arguments that it may have beside `this`.
_NODES: dict[type, tuple[Callable[[Evaluation, Any], Any], tuple[str, ...]]] = {
    exp.Column: (lambda evaluate, node: evaluate.columns[node.name], ()),
    exp.Literal: (_literal, ("is_string",)),
    exp.Null: (lambda evaluate, node: pa.scalar(None), ()),
    exp.Boolean: (lambda evaluate, node: pa.scalar(node.this), ()),
    exp.Paren: (lambda evaluate, node: evaluate(node.this), ()),
    exp.Not: (lambda evaluate, node: pc.invert(evaluate.truth(node.this)), ()),
    **dict.fromkeys((exp.And, exp.Or), (_connected, ("expression",))),
    **dict.fromkeys(_COMPARISONS, (_compared, ("expression",))),
    exp.Between: (_between, ("low", "high")),
    exp.In: (_among, ("expressions",)),
    exp.Is: (_is, ("expression",)),
    **dict.fromkeys((*_ARITHMETIC, exp.Div, exp.Mod), (_calculated, ("expression", "safe"))),
    **dict.fromkeys((exp.Neg, exp.Abs), (_signed, ())),
    **dict.fromkeys((exp.Floor, exp.Ceil), (_rounded, ())),
    exp.IsNan: (_is_nan, ()),
    exp.Coalesce: (_coalesced, ("expressions", "is_nvl")),
    exp.Case: (_chosen, ("ifs", "default")),
    exp.If: (_chosen, ("true", "false")),
    **dict.fromkeys((exp.Like, exp.ILike), (_matched, ("expression", "negate"))),
    **dict.fromkeys((exp.RegexpLike, exp.StartsWith, exp.Contains), (_matched, ("expression",))),
    exp.Lower: (lambda evaluate, node: pc.utf8_lower(evaluate.text(node.this, _SIMPLY_CASED)), ()),
    exp.Upper: (lambda evaluate, node: pc.utf8_upper(evaluate.text(node.this, _SIMPLY_CASED)), ()),
    exp.Length: (lambda evaluate, node: pc.utf8_length(evaluate.text(node.this)), ()),
    exp.Trim: (_trimmed, ("position",)),
    **dict.fromkeys(_PARTS, (_part, ())),
    **dict.fromkeys((exp.Cast, exp.TryCast), (_cast, ("to",))),
    exp.TsOrDsToDate: (_cast, ("safe",)),
}
