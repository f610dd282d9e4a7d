"""Numbers written as text: plain, or with the units, signs and groups that a spreadsheet shows."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.util.errors import InputError, listing
from elemspark.util.names import quoted

ERROR_WORDS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "\\N", "?", *ERROR_WORDS)
FEW_VALUES = 12  # a column with no more distinct numbers than this may as well hold codes

SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9, "T": 1e12}
POINTED_CURRENCIES = ("$", "£")  # in whose amounts a comma groups thousands
_CURRENCY = "(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪])"
_SPACES = " \u00a0\u202f"
_SPACE, _SIGN = f"[{_SPACES}]?", "[-+\u2212]"
_INFINITY = "[iI]nf(?:inity)?"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_SHOWS_POINT = r",[0-9]{3}[.,]|\.([0-9]{1,2}|[0-9]{4,})$"  # so that a comma can only group digits
_MOST_WORDS = 30  # in one message


def _written(digits: str, units: str) -> str:
    """A number with all that may stand around its `digits`. Python and Arrow both take the pattern."""
    return (
        rf"^(?P<opening>\(?{_SIGN}?){_SPACE}(?P<currency>{_CURRENCY}?){_SPACE}(?P<sign>\(?{_SIGN}?)"
        rf"(?P<digits>{digits}|{_INFINITY}){_SPACE}(?P<unit>(?:{units})?)(?P<closing>[-)]?)$"
    )


_DIGITS = rf"[.,]?[0-9](?:[0-9.,'{_SPACES}]*[0-9])?[.,]?{_EXPONENT}"
NUMBER_LIKE = re.compile(_written(_DIGITS, f"%|{_CURRENCY}"))
QUANTITY = re.compile(_written(_DIGITS, f"%|{_CURRENCY}|[A-Za-zµ°][A-Za-z/²³]{{0,7}}"))  # 162.58K, or 12 kg

FULL_WIDTH = "^[\uff05-\uff19]+$"  # digits and signs as East Asian keyboards type them

_UNPADDED = rf"(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}"  # a leading zero marks a code
PLAIN_NUMBER = rf"^[-+]?{_UNPADDED}$"
_SHOWN_NUMBER = _written(
    rf"{_UNPADDED}|[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+(?:\.[0-9]+)?", "|".join(["%", _CURRENCY, *SCALES])
)


@dataclass(frozen=True)
class Notation:
    """How a column writes its numbers. With `grouped`, the other mark is known to group digits.

    Its `unit` is a currency, % or a word. Where that is None, the cells at hand settle it.
    """

    decimal: str = "."
    grouped: bool = False
    unit: str | None = None


class StrayWords(InputError):
    """Columns of numbers hold these `words`."""

    def __init__(self, words: Mapping[str, Collection[str]]) -> None:
        self.words = words
        distinct = sorted({word[:60] for of_column in words.values() for word in of_column})
        codes = ",".join(map(_as_code, distinct[:_MOST_WORDS]))
        super().__init__(
            f"Column {listing(words)} is read as numbers, but holds {listing(distinct, _MOST_WORDS)}. If "
            f"that means missing, add --missing-codes {shlex.quote(codes)} to the command. Otherwise correct "
            "the cells, or name the column in --categorical or --exclude."
        )


def _as_code(word: str) -> str:
    """As --missing-codes takes it."""
    return quoted(f"*={word}" if "=" in word or word == "none" or word.startswith("--") else word)


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark. Its digits may be grouped in threes by the other mark or a space."""
    point, group = (r"\.", f"[,'{_SPACES}]") if decimal == "." else (",", f"[.'{_SPACES}]")
    digits = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return f"^{_SIGN}?(?:(?:{digits}(?:{point}[0-9]*)?|{point}[0-9]+){_EXPONENT}|{_INFINITY})$"


def unit_of(number: re.Match[str]) -> str:
    """Of a match of QUANTITY. A scale is no unit."""
    return number["currency"] + number["unit"] * (number["unit"] not in SCALES)


def without_missing(cells: pa.Array, words: Collection[str] = MISSING_WORDS) -> pa.Array:
    """The cells trimmed, with null for each word that means "missing"."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(list(words), pa.string())), None, cells)


def parse_numbers(cells: pa.Array, name: str, notation: Notation = Notation()) -> pa.Array:
    """Float64 from text. A cell that is not a number is an error, never a silent null.

    True and false count as 1 and 0, as a boolean column does.
    """
    if notation.decimal == ".":
        try:
            if not notation.unit:
                return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            cells = without_missing(cells)
    truths = pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"]))
    cells = pc.coalesce(truths.cast(pa.string()), cells)
    if notation.unit or len(_unlike(cells, notation)):
        return _quantities(cells, name, notation)
    return _floats(cells, notation.decimal)


def _unlike(digits: pa.Array, notation: Notation) -> pa.Array:
    """The positions of the cells that are no bare numbers. 1,234 is none until groups have shown clearly."""
    valid = pc.match_substring_regex(digits, number_pattern(notation.decimal))
    if not (notation.grouped or pc.any(pc.match_substring_regex(digits, _SHOWS_POINT)).as_py()):
        valid = pc.and_not(valid, pc.match_substring(digits, "," if notation.decimal == "." else "."))
    return pc.indices_nonzero(pc.invert(valid))


def _floats(digits: pa.Array, decimal: str) -> pa.Array:
    plain = pc.replace_substring_regex(digits, f"[{',' if decimal == '.' else '.'}'{_SPACES}]", "")
    return pc.replace_substring(pc.replace_substring(plain, decimal, "."), "\u2212", "-").cast(pa.float64())


def _quantities(cells: pa.Array, name: str, notation: Notation) -> pa.Array:
    """Of cells that agree on their unit and on how they write a negative number. 7% is 0.07."""
    cells = pc.if_else(pc.match_substring_regex(cells, FULL_WIDTH), pc.utf8_normalize(cells, "NFKC"), cells)
    parts = pc.extract_regex(cells, QUANTITY.pattern)
    opening, currency, sign, digits, unit, closing = parts.flatten()
    signs = pc.binary_join_element_wise(opening, sign, closing, "")
    has_signs = pc.is_in(signs, pa.array(["", "+", "-", "\u2212", "()"]))
    has_scales = pc.any(
        pc.match_substring_regex(cells, "[.,][0-9]+ ?[A-Za-z]|[kK]")
    ).as_py()  # 12B alone is a code
    is_scale = pc.is_in(unit, pa.array(list(SCALES) if has_scales else [], pa.string()))
    units = pc.binary_join_element_wise(currency, pc.if_else(is_scale, "", unit), "")
    usual = _commonest(units) if notation.unit is None else notation.unit
    is_word = pc.and_(pc.match_substring_regex(units, "^[A-Za-z]+$"), pc.not_equal(units, usual))
    is_stray = pc.or_kleene(pc.and_not(cells.is_valid(), has_signs), is_word)
    if len(words := cells.filter(is_stray).unique()):
        raise StrayWords({name: words.to_pylist()})
    if len(
        odd := _unlike(digits, replace(notation, grouped=notation.grouped or usual in POINTED_CURRENCIES))
    ):
        raise StrayWords({name: cells.take(odd).unique().to_pylist()})

    values = _floats(digits, notation.decimal)
    may_be_bare = pc.or_(pc.equal(values, 0), bool(re.fullmatch(_CURRENCY, usual)))
    agrees = pc.or_(pc.equal(units, usual), pc.and_(pc.equal(units, ""), may_be_bare))
    is_minus, in_brackets = pc.match_substring_regex(signs, "[-\u2212]"), pc.equal(signs, "()")
    if not pc.all(agrees, min_count=0).as_py():
        raise _mixed(name, cells.filter(pc.invert(agrees)), f"the unit {usual!r}" if usual else "no unit")
    if pc.any(is_minus).as_py() and pc.any(in_brackets).as_py():
        raise _mixed(name, cells.filter(in_brackets), "a minus sign")
    scales = pa.array(list(SCALES.values())).take(pc.index_in(unit, pa.array(list(SCALES))))
    values = pc.divide(pc.multiply(values, scales.fill_null(1)), 100.0 if usual == "%" else 1.0)
    return pc.if_else(pc.or_(is_minus, in_brackets), pc.negate(values), values)


def _commonest(units: pa.Array) -> str:
    """Of the symbols, or else of all."""
    symbols = units.filter(pc.match_substring_regex(units, f"%|{_CURRENCY}"))
    counts = pc.value_counts(symbols if len(symbols) else units.drop_null()).to_pylist()
    return str(max(counts, key=lambda one: one["counts"])["values"]) if counts else ""


def _mixed(name: str, odd: pa.Array, usual: str) -> InputError:
    return InputError(
        f"Column {name!r} writes its numbers in more than one way: it holds {odd[0].as_py()!r}, where others "
        f"have {usual}. Write them alike, or leave the column out with --exclude."
    )


def could_be_numbers(cells: pa.Array, pattern: str = _SHOWN_NUMBER) -> bool:
    """Whether each cell of this text is a number with a decimal point, or means "missing"."""
    return all(
        pc.all(pc.match_substring_regex(without_missing(some), pattern), min_count=0).as_py()
        for some in (cells.slice(0, 100), cells)  # most text gives itself away at once
    )


def _are_measured(cells: pa.Array) -> bool:
    """Whether most cells are fractions that no other cell has, and the rest a few words."""
    values = without_missing(cells).drop_null().unique()
    is_number = pc.match_substring_regex(values, _SHOWN_NUMBER)
    n_fractions = len(values.filter(pc.and_(is_number, pc.match_substring(values, "."))))
    return n_fractions > max(len(cells) / 2, FEW_VALUES) and is_number.false_count <= _MOST_WORDS


def are_numbers(cells: pa.Array) -> bool:
    """Whether text is numbers that a reader left unparsed: varied, and with fractions, symbols or gaps.

    Whole numbers alone are as likely to be postcodes. Measurements may have a few status words among them.
    """
    if not could_be_numbers(cells):
        return all(map(_are_measured, (cells.slice(0, 1000), cells)))
    values = without_missing(cells)
    has_marks = pc.any(pc.match_substring_regex(values, f"[.%]|{_CURRENCY}")).as_py()
    has_gaps = values.null_count > cells.null_count and could_be_numbers(values, PLAIN_NUMBER)
    return bool(has_marks or has_gaps) and pc.count_distinct(values).as_py() > FEW_VALUES
