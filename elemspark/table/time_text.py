"""Dates and times written as text, in the forms of loggers, spreadsheets and statistical agencies."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.plan.step import DAY, HOUR
from elemspark.table.text import without_missing
from elemspark.util.arrays import Floats
from elemspark.util.errors import AmbiguousDates, InputError, UnknownZone

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
CLOCK = r"^\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?(?: ?[A-Z]{1,5}| ?[-+]\d\d:?\d\d)?$"
DOTTED_CLOCK = r"^([01]?\d|2[0-4])\.([0-5]\d)\.([0-5]\d)$"

_MONTH, _YEAR = rf"(?P<name>(?:{'|'.join(MONTHS)})[a-z]{{0,6}})\.?", r"(?P<year>[12]\d{3})"
_PERIODS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_YEAR}(?:[- :]?M|[-/])(?P<month>0?[1-9]|1[0-2])",
        rf"{_YEAR}(?P<month>0[1-9]|1[0-2])",
        rf"(?P<month>0?[1-9]|1[0-2])[-/]{_YEAR}",
        rf"{_YEAR}[- :/]?Q(?P<quarter>[1-4])",
        r"Q(?P<quarter>[1-4])[- /]'?(?P<year>(?:[12]\d)?\d\d)",
        rf"{_MONTH}[- /]?'?(?P<year>(?:[12]\d)?\d\d)",
        rf"{_YEAR}[- /]{_MONTH}",
        rf"{_YEAR}[- ]?W(?P<week>[0-5]?\d)",
    )
]
_LONGEST_PERIOD = 15  # characters
_FIRST_SHORT_YEAR = 1940  # of those that two digits stand for
_DAYS_END = "(^|[ T])24:00(:00)?$"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(\D|$)"
_DOTTED = r"^\d\d?\.\d\d?\.\d\d"  # always with the day first

# Hours east of Greenwich. CST, IST and AST are absent, as each stands for zones that lie far apart.
_BY_OFFSET = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3: "BRT",
    0: "Z UT UTC GMT WET",
    1: "WEST BST CET MEZ WAT",
    2: "CEST MESZ EET CAT SAST",
    3: "EEST MSK EAT",
    5: "PKT",
    7: "WIB",
    8: "HKT SGT AWST",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_ZONES = {zone: hours for hours, zones in _BY_OFFSET.items() for zone in zones.split()}
_ZONED = r"(?P<before>\d|[AaPp][Mm]) ?(?P<zone>[A-Z]{1,5})(?P<year> \d{4}|)$"


def parse_times(text: pa.Array, name: str, day_first: bool | None, are_clocks: bool = False) -> Floats:
    """Microseconds since 1970, and for a time of day since midnight. A time that names no zone is in UTC.

    With `are_clocks`, 10.11.12 is a time of day, where it could otherwise be a date.
    """
    text = without_missing(text.cast(pa.string()))
    if (times := _from_iso(text)) is not None:
        return times
    distinct = text.dictionary_encode()
    written, offsets = _in_utc(_with_colons(distinct.dictionary, are_clocks), name)
    at_midnight = pc.match_substring_regex(written, _DAYS_END)
    offsets -= DAY * np.asarray(at_midnight)
    written = pc.replace_substring_regex(written, _DAYS_END, r"\100:00")
    written = pc.replace_substring_regex(written, CLOCK, r"1970-01-01 \0")
    written = _with_year_first(_periods_as_dates(written), name, day_first)
    times = _from_iso(written)
    times = _from_any(written) if times is None else times
    if len(strays := distinct.dictionary.filter(pa.array(np.isnan(times)))):
        raise not_a_time(name, strays[0].as_py())
    return np.asarray(np.append(times - offsets, np.nan)[distinct.indices.fill_null(len(times))])


def not_a_time(name: str, value: object) -> InputError:
    return InputError(
        f"Column {name!r} is the --time, but holds {str(value)[:60]!r}, which is not a date or a time. "
        "Correct that cell, or leave its row out with --where."
    )


def full_years(years: Floats) -> Floats:
    """Of years that may have two digits."""
    return np.where(years < 100, _FIRST_SHORT_YEAR + (years - _FIRST_SHORT_YEAR) % 100, years)


def period_start(label: str) -> date | None:
    """The first day of a month, a quarter or an ISO week, as in 1990M01, Jan-90, 1950 Q1 and 2026-W05."""
    if not (match := next(filter(None, (form.fullmatch(label) for form in _PERIODS)), None)):
        return None
    parts = match.groupdict()
    year = int(full_years(np.array(float(parts["year"]))))
    if "week" in parts:
        with suppress(ValueError):
            return date.fromisocalendar(year, int(parts["week"]), 1)
        return None
    if "name" in parts:
        return date(year, MONTHS.index(parts["name"][:3].lower()) + 1, 1)
    return date(year, int(parts["month"]) if "month" in parts else 3 * int(parts["quarter"]) - 2, 1)


def without_zones(text: pa.Array) -> pa.Array:
    return pc.if_else(_zones(text).is_valid(), pc.replace_substring_regex(text, _ZONED, r"\1\3"), text)


def _from_iso(text: pa.Array) -> Floats | None:
    """pyarrow takes ISO times at a hundred times the speed of pandas."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return _microseconds(text.cast(pa.timestamp("us", zone)))
    return None


def _from_any(text: pa.Array) -> Floats:
    import pandas

    times = pandas.to_datetime(text.to_pandas(), format="mixed", utc=True, errors="coerce")
    return _microseconds(pa.array(times).cast(pa.timestamp("us"), safe=False))


def _microseconds(times: pa.Array) -> Floats:
    return np.array(times.view(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _with_colons(text: pa.Array, are_clocks: bool) -> pa.Array:
    """18.00.00 is a time after a date, and by itself where some such cell has no month in its middle."""
    text = pc.replace_substring_regex(text, r"(\d[ T]\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3")
    if are_clocks or pc.any(pc.match_substring_regex(text, r"^\d\d?\.(00|1[3-9]|[2-5]\d)\.\d\d$")).as_py():
        return pc.replace_substring_regex(text, DOTTED_CLOCK, r"\1:\2:\3")
    return text


def _zones(text: pa.Array) -> pa.Array:
    """Each cell's abbreviation, or null."""
    words = pc.struct_field(pc.extract_regex(text, _ZONED), "zone")
    is_other = pc.match_substring_regex(words, f"(?i)^([AP]M$|{'|'.join(MONTHS)})")
    return pc.if_else(is_other, None, words)


def _in_utc(text: pa.Array, name: str) -> tuple[pa.Array, Floats]:
    """Take the zones' names out, and give their offsets. Beside an offset in figures, a name adds nothing."""
    if not pc.any(pc.match_substring_regex(text, "[A-Z)]( [0-9]{4})?$|GMT|UTC")).as_py():
        return text, np.zeros(len(text))
    text = pc.replace_substring_regex(text, r"(?:GMT|UTC)([-+]\d)", r"\1")
    text = pc.replace_substring_regex(text, r"(:\d\d(?:\.\d+)? ?[-+]\d\d:?\d\d) \(?[A-Za-z ]+\)?$", r"\1")
    zones = _zones(text)
    if unknown := sorted(set(zones.drop_null().unique().to_pylist()) - _ZONES.keys()):
        raise UnknownZone(
            f"Column {name!r} has times in the zone {unknown[0]}, which has no one meaning. Write its offset "
            "in its place, as in -06:00. For one series in order, --time '(row)' does without the column."
        )
    hours = pa.array(list(_ZONES.values()), pa.float64()).take(pc.index_in(zones, pa.array(list(_ZONES))))
    return without_zones(text), np.asarray(hours.fill_null(0)) * HOUR


def _periods_as_dates(text: pa.Array) -> pa.Array:
    is_short = pc.less_equal(pc.utf8_length(text), _LONGEST_PERIOD)
    dates = [str(period_start(label) or label) for label in text.filter(is_short).to_pylist()]
    return pc.replace_with_mask(text, is_short, pa.array(dates, pa.string()))


def _order_of_first_days(dates: pa.Array) -> bool | None:
    """Over several years, the number that is always 1 is the day: the rows are months, quarters or years."""
    parts = pc.extract_regex(dates, r"^0?(?P<first>\d+)\D0?(?P<second>\d+)\D(?P<year>\d+)").flatten()
    first, second, years = (set(part.unique().to_pylist()) for part in parts)
    are_months = len(years) > 1 and {"1"} in (first, second) and max(map(int, first | second)) <= 12
    return first == {"1"} if are_months else None


def _with_year_first(text: pa.Array, name: str, day_first: bool | None) -> pa.Array:
    year_last, dotted = (pc.match_substring_regex(text, form) for form in (_YEAR_LAST, _DOTTED))
    doubtful = text.filter(pc.and_not(year_last, dotted))
    if day_first is None and len(doubtful) and (day_first := _order_of_first_days(doubtful)) is None:
        raise AmbiguousDates(
            f"Column {name!r} holds dates such as {doubtful[0].as_py()[:60]!r}, and none shows whether the "
            "day or the month comes first. Write them as 2026-01-31."
        )
    forms = [pc.replace_substring_regex(text, _YEAR_LAST, new) for new in (r"\3-\2-\1\4", r"\3-\1-\2\4")]
    turned = forms[0] if day_first else pc.if_else(dotted, *forms)
    for century, decades in (("19", f"[{_FIRST_SHORT_YEAR // 10 % 10}-9]"), ("20", r"\d")):
        turned = pc.replace_substring_regex(turned, rf"^({decades}\d)-", rf"{century}\1-")
    return pc.if_else(year_last, turned, text)
