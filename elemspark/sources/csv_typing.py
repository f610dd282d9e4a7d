"""Which columns of text cells are numbers, and how each writes them, as a sample shows."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from unicodedata import normalize

import pyarrow as pa

from elemspark.plan.transforms import code_words
from elemspark.table.text import (
    FEW_VALUES,
    FULL_WIDTH,
    NUMBER_LIKE,
    POINTED_CURRENCIES,
    QUANTITY,
    SCALES,
    Notation,
    StrayWords,
    number_pattern,
    parse_numbers,
    unit_of,
    without_missing,
)
from elemspark.util.errors import InputError
from elemspark.util.notices import Notice, notice_on

DATE_LIKE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2})([T ]\d\d?[:.]\d\d.*)?|\d\d?:\d\d:\d\d"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ](\d\d){1,2}|[A-Z][a-z]{2,8}\.? \d\d?,? \d{4}"
)
_BARE = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")  # which most cells are, and which is the quickest to tell
_FITS = {mark: re.compile(number_pattern(mark)).match for mark in ".,"}
_MOST_VOTES = 25  # for a column's decimal mark


@dataclass(frozen=True)
class Typing:
    """How cells become values. Columns not in `numeric` stay text. `codes` mean missing in one column."""

    numeric: Mapping[str, Notation]
    whole: frozenset[str]
    dates: frozenset[str]
    codes: Mapping[str, Collection[str]]
    notices: tuple[Notice, ...]
    total_is_a_level: bool = True  # of the first column. Otherwise a row that starts so is refused

    def schema(self, names: Sequence[str]) -> pa.Schema:
        """Of the values. Dates are held as they were written."""
        return pa.schema({name: pa.float64() if name in self.numeric else pa.string() for name in names})

    def planned_schema(self, names: Sequence[str]) -> pa.Schema:
        kinds = dict.fromkeys(self.numeric, pa.float64()) | dict.fromkeys(self.whole, pa.int64())
        kinds |= dict.fromkeys(self.dates, pa.date32())
        return pa.schema({name: kinds.get(name, pa.string()) for name in names})

    def values(self, columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """The words among all these columns' numbers are refused together."""
        values, words = dict(columns), dict[str, Collection[str]]()
        for name in filter(self.numeric.__contains__, columns):
            cells = without_missing(columns[name], self.codes[name]) if name in self.codes else columns[name]
            try:
                values[name] = parse_numbers(cells, name, self.numeric[name])
            except StrayWords as error:
                words |= error.words
        if words:
            raise StrayWords(words)
        return values


def is_value(cell: str) -> bool:
    """Whether it is a number or a date, and so no word."""
    return bool(NUMBER_LIKE.fullmatch(cell) or DATE_LIKE.fullmatch(cell))


def infer_types(
    samples: Mapping[str, Sequence[str]],
    missing: Collection[str],
    codes: Mapping[str, Collection[str]],
    as_text: Collection[str] = (),
    decimal: str | None = None,
    delimiter: str = ",",
) -> Typing:
    """From sample cells by column. A column is numeric where most of its cells look like numbers."""
    numeric: dict[str, tuple[list[str], str]] = {}
    dates, notices, with_na = set(), [], []
    for name, cells in samples.items():
        values = Counter(cells)
        for word in (*missing, *codes.get(name, ())):
            del values[word]
        if values and all(map(DATE_LIKE.fullmatch, values)):
            dates.add(name)
        if name in dates or name in as_text:
            continue
        numbers, unit = _numbers_among(values)
        mostly = 2 * sum(map(values.__getitem__, numbers)) >= values.total()
        if len(numbers) == len(values) or (mostly and len(numbers) > FEW_VALUES):
            numeric[name] = list(numbers.values()), unit
        elif mostly:
            notices.append(Notice("numbers_and_words", [name], {"word": min(values.keys() - numbers)}))
        elif "NA" in cells and "NA" in missing:
            with_na.append(name)
    notices += notice_on("na_as_missing", with_na[:1])
    whole = (name for name, (digits, unit) in numeric.items() if not unit and all(map(str.isdigit, digits)))
    # Among cells with a unit, a bare -999 is a word too.
    words = {
        name: set(codes[name] if unit else code_words(codes[name])).difference(missing)
        for name, (_, unit) in numeric.items()
        if name in codes
    }
    return Typing(
        _notations(numeric, delimiter, decimal),
        frozenset(whole),
        frozenset(dates),
        {name: own for name, own in words.items() if own},
        tuple(notices),
    )


def _numbers_among(values: Collection[str]) -> tuple[dict[str, str], str]:
    """The values that are numbers, each with its digits; and their commonest unit.

    Letters after the digits count only as a scale or as one unit, and not in cells like 12B, a seat.
    """
    numbers = {value: value for value in values if _BARE.fullmatch(value)}
    if len(numbers) == len(values):
        return numbers, ""
    numbers |= {value: normalize("NFKC", value) for value in values if re.match(FULL_WIDTH, value)}
    others = [match for value in values if value not in numbers and (match := QUANTITY.fullmatch(value))]
    lettered = [match for match in others if not NUMBER_LIKE.fullmatch(match[0])]
    is_measure = any(re.search(r"[.,\sK°]", match[0]) for match in lettered)
    is_scale = all(match["unit"] in SCALES for match in lettered)
    if not (
        is_measure and (is_scale or len(lettered) > FEW_VALUES) and len(set(map(unit_of, lettered))) == 1
    ):
        others = [match for match in others if NUMBER_LIKE.fullmatch(match[0])]
    units = Counter(filter(None, map(unit_of, others)))
    digits = {match[0]: match["sign"].strip("(") + match["digits"] for match in others}
    return numbers | digits, max(sorted(units), key=units.__getitem__, default="")


def _notations(
    numeric: Mapping[str, tuple[list[str], str]], delimiter: str, given: str | None
) -> dict[str, Notation]:
    """A column whose cells leave its decimal mark open takes that of the others."""
    if given not in (None, ".", ","):
        raise InputError(
            f"The decimal mark cannot be {given!r}. Use --option decimal=, or --option decimal=."
        )
    own = {name: given or _decimal_mark(digits) for name, (digits, _) in numeric.items()}
    shown, notations = Counter(filter(None, own.values())), {}
    for name, (digits, unit) in numeric.items():
        mark = own[name] or (
            next(iter(shown)) if len(shown) == 1 else "." if unit in POINTED_CURRENCIES else None
        )
        doubtful = "." if delimiter == ";" or shown else ","
        if not mark and (marked := [one for one in digits if "," in one or doubtful in one]):
            raise InputError(
                f"Column {name!r} holds {min(marked)!r}, where the mark may be a decimal point or may group "
                "thousands. Settle it with --option decimal=, or --option decimal=."
            )
        notations[name] = Notation(mark or ".", bool(mark), unit if digits else None)
    return notations


def _decimal_mark(digits: Iterable[str]) -> str | None:
    fitting = ([mark for mark in ".," if _FITS[mark](one)] for one in digits if "," in one or "." in one)
    votes = Counter(islice((marks[0] for marks in fitting if len(marks) == 1), _MOST_VOTES))
    return votes.most_common(1)[0][0] if votes else None
