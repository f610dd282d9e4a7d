"""Numbers written as text."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.util.errors import InputError

MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "\\N", "?")

_PLAIN_NUMBER = r"^[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"
FEW_VALUES = 12  # a column with no more distinct numbers than this may as well hold codes


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark. Its digits may be grouped in threes by the other mark or a space."""
    point, group = (r"\.", "[, '\u00a0\u202f]") if decimal == "." else (",", "[. '\u00a0\u202f]")
    digits = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    finite = rf"(?:{digits}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"^[-+\u2212]?(?:{finite}|[iI]nf(?:inity)?)$"


def without_missing(cells: pa.Array, words: Collection[str] = MISSING_WORDS) -> pa.Array:
    """The cells trimmed, with null for each word that means "missing"."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(list(words), pa.string())), None, cells)


def parse_numbers(cells: pa.Array, name: str, decimal: str = ".", grouped: bool = False) -> pa.Array:
    """Float64 from text. A cell that is not a number is an error, never a silent null.

    True and false count as 1 and 0, as a boolean column does.
    """
    if decimal == ".":
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            cells = without_missing(cells)
    truths = pc.index_in(pc.ascii_lower(cells), pa.array(["false", "true"]))
    cells = pc.coalesce(truths.cast(pa.string()), cells)
    valid = pc.match_substring_regex(cells, number_pattern(decimal))
    other_mark = "," if decimal == "." else "."
    if not grouped:  # 1,234 could be either, so groups are read only where the file showed them clearly
        valid = pc.and_(valid, pc.invert(pc.match_substring(cells, other_mark)))
    if len(stray := cells.filter(pc.invert(valid))):
        raise not_a_number(name, stray[0].as_py())
    plain = pc.replace_substring_regex(cells, f"[{other_mark} '\u00a0\u202f]", "")
    return pc.replace_substring(pc.replace_substring(plain, decimal, "."), "\u2212", "-").cast(pa.float64())


def could_be_numbers(cells: pa.Array) -> bool:
    """Whether each cell of this text is a plain number or means "missing". A leading zero marks a code."""
    return all(
        pc.all(pc.match_substring_regex(without_missing(some), _PLAIN_NUMBER), min_count=0).as_py()
        for some in (cells.slice(0, 100), cells)  # most text gives itself away at once
    )


def are_numbers(cells: pa.Array) -> bool:
    """Whether text is numbers that a reader left unparsed: varied, and with fractions or words for a gap.

    Whole numbers alone are as likely to be postcodes.
    """
    if not could_be_numbers(cells):
        return False
    values = without_missing(cells)
    unparsed = values.null_count > cells.null_count or pc.any(pc.match_substring(values, ".")).as_py()
    return bool(unparsed) and pc.count_distinct(values).as_py() > FEW_VALUES


def not_a_number(name: str, value: str) -> InputError:
    return InputError(
        f"Column {name!r} is read as numbers, but holds {value[:60]!r}. Correct that cell; or use "
        "--missing-codes WORD if it means missing, --categorical if the column holds categories, or "
        "--exclude."
    )
