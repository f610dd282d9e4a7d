"""The rows above a table's data: titles, one or more rows of names, and units."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from elemspark.plan.step import FIRST_YEAR, LAST_YEAR
from elemspark.sources.csv_typing import DATE_LIKE, is_value
from elemspark.table.text import NUMBER_LIKE
from elemspark.util.errors import InputError, listing
from elemspark.util.names import numbered
from elemspark.util.notices import Notice, notice_on

Row = Sequence[str]

_MOST_HEADER_ROWS = 4  # loggers write up to three more under the names
_SURELY_DATA = 3  # words of the first row that recur in their own columns; one or two could be chance
_MOSTLY = 0.8
_LEAST_YEARS, _LEAST_EVEN = 3, 5  # numbers in a row that make it names: rising years, or any in even steps


@dataclass(frozen=True)
class Header:
    """The data begin after `n_rows` rows."""

    names: Sequence[str]
    n_rows: int
    notices: Sequence[Notice]


def find_header(
    rows: Sequence[Row], width: int, missing: Collection[str], path: str, options: Mapping[str, str]
) -> Header:
    """Of a file's first rows that are not empty. It is refused where they do not settle which are data."""
    file = {"files": [path.rsplit("/", 1)[-1]]}
    at = int(options["skiprows"]) if options.get("skiprows", "").isdigit() else _past_titles(rows, width)
    first, stated = rows[at] if at < len(rows) else [], _stated_rows(options)
    body = _Body([row for row in rows[at + 1 : at + 501] if len(row) == width and row != first], missing)
    if stated == 0 or not (stated or options.get("header") or _holds_names(first, body, path)):
        notices = [Notice("no_header", values=file)] * (stated is None)
        return Header([f"_c{position}" for position in range(width)], at, notices)

    top = _fitted(first, rows[at + 1 :], width, path)
    under = rows[at + 1 : at + stated] if stated else body.header_rows(top, path)
    stack = [top, *(_padded(row, width) for row in under)]
    names, n_used = _names(stack, body)
    if at and _repeats(names) and "skiprows" not in options:  # a row of few groups looks like a title
        grouped = _joined([_padded(rows[at - 1], width), names])
        names = names if _repeats(grouped) else grouped
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    distinct = numbered(names)
    notices = notice_on(
        "repeated_names", (new for new, old in zip(distinct, names, strict=True) if new != old)
    )
    notices += [Notice("units_row", values=file)] * (n_used < len(stack) and not stated)
    return Header(distinct, at + len(stack), notices)


class _Body:
    """The rows under the first one, of which the top few may still belong to the header."""

    def __init__(self, rows: Sequence[Row], missing: Collection[str]) -> None:
        self.rows, self.missing = rows, set(missing)
        self.values = [set(cells) - self.missing for cells in zip(*rows[_MOST_HEADER_ROWS:], strict=True)]
        some = [set(cells) - self.missing for cells in zip(*rows[_MOST_HEADER_ROWS:50], strict=True)]
        self.numeric = {
            i
            for i, cells in enumerate(some)
            if cells and sum(map(bool, map(NUMBER_LIKE.fullmatch, cells))) >= _MOSTLY * len(cells)
        }

    def has_gaps_in(self, names: Row) -> bool:
        """Whether a column that has values lacks a name. The first may, as it often has the rows' names."""
        return any(cells and not name for name, cells in list(zip(names, self.values, strict=False))[1:])

    def is_named_by(self, names: Row) -> bool:
        return not (self.has_gaps_in(names) or _repeats(names))

    def header_rows(self, names: Row, path: str) -> Sequence[Row]:
        """Those at the top that have no number where the others have, and nothing else that data have."""
        for count, row in enumerate(self.rows[:_MOST_HEADER_ROWS] if self.values else ()):
            filled = {i: cell for i, cell in enumerate(row) if cell not in self.missing}
            cells = [cell for i, cell in filled.items() if i in self.numeric]
            n_words = sum(not NUMBER_LIKE.fullmatch(cell) for cell in cells)
            if len(cells) > 1 and all(map(_is_year, cells)) and not self.is_named_by(names):
                continue
            labels_values = all(map(is_value, self.values[0])) and not is_value(row[0])
            if labels_values and row[0].endswith(":"):
                continue
            if any(cell in self.values[i] or DATE_LIKE.fullmatch(cell) for i, cell in filled.items()):
                return self.rows[:count]
            if n_words == len(cells) and (n_words > 1 or len(filled) == n_words > 0):
                continue
            if _is_index_name(row) and (count or (labels_values and not names[0])):
                return self.rows[: count + 1]
            if 2 * n_words <= len(cells) or len(cells) < 2:
                return self.rows[:count]
            raise InputError(
                f"In {path}, the row under the names has words where the others have numbers: "
                f"{listing(row, 3)}. Add --option headerRows={2 + count} if it holds units or notes, or "
                f"headerRows={1 + count} if it is data."
            )
        return []


def _stated_rows(options: Mapping[str, str]) -> int | None:
    has_none = options.get("header", "").lower() == "false"
    if "headerrows" not in options:
        return 0 if has_none else None
    if not options["headerrows"].isdecimal() or (has_none and int(options["headerrows"])):
        raise InputError("--option headerRows takes a whole number, and no header=false. Change it.")
    return int(options["headerrows"])


def _past_titles(rows: Sequence[Row], width: int) -> int:
    """Title rows fill no more than half the cells of the rows below."""
    filled = [sum(map(bool, row)) for row in rows[:100]]
    at = next(i for i, count in enumerate(filled) if count > min(width, max(filled)) / 2)
    # A logger's line about itself has a length of its own.
    has_own_length = len(rows[at]) not in (width, width - 1) and at + 1 < len(rows)
    return at + (has_own_length and not any(not cell or is_value(cell) for cell in rows[at + 1]))


def _holds_names(first: Row, body: _Body, path: str) -> bool:
    numbers = [cell for cell in first if NUMBER_LIKE.fullmatch(cell)]
    if _is_scale(first) and not any(map(_is_scale, body.rows[:1])):
        return True
    n_words = sum(
        cell not in body.missing and cell in cells and not NUMBER_LIKE.fullmatch(cell)
        for cell, cells in zip(first, zip(*body.rows, strict=True), strict=False)
        if len(first) == len(body.rows[0])
    )
    if not len(numbers) + n_words >= len(first) / 2 > 0:
        return True
    if n_words >= _SURELY_DATA and len(numbers) + n_words >= _MOSTLY * len(first):
        return False
    raise InputError(
        f"The first row of {path} looks like data, not column names. Add --option header=false if it is "
        "data, or --option header=true if it holds the names."
    )


def _is_scale(row: Row) -> bool:
    """Whether its numbers are rising or falling years, or a longer run in even steps, as wavelengths are."""
    numbers = [cell for cell in row if NUMBER_LIKE.fullmatch(cell)]
    if not all(map(str.isdecimal, numbers)):
        return False
    steps = {int(later) - int(earlier) for earlier, later in pairwise(numbers)}
    if not steps or min(steps) * max(steps) <= 0:
        return False
    if all(map(_is_year, numbers)):
        return len(numbers) >= _LEAST_YEARS
    return len(steps) == 1 and len(numbers) >= _LEAST_EVEN


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and FIRST_YEAR <= int(cell) <= LAST_YEAR


def _fitted(names: Row, below: Sequence[Row], width: int, path: str) -> Row:
    """With a cell for each column."""
    if len(names) == width - 1 and not any(row[-1] for row in below):
        return [*names, ""]
    if len(names) == width - 1 and len({row[0] for row in below}) == len(below):
        return ["", *names]  # R's write.table gives its row names no header cell
    if len(names) != width:
        raise InputError(
            f"The header of {path} has {len(names)} cells, but most rows have {width}. Correct the file, or "
            "name its form with --option sep=CHARACTER or --option skipRows=N."
        )
    return names


def _names(stack: Sequence[Row], body: _Body) -> tuple[Row, int]:
    """Join as many rows as tell the columns apart, and say how many that took."""
    if len(stack) > 1 + bool(stack[0][0]) and _is_index_name(stack[-1]):
        names, _ = _names(stack[:-1], body)
        return [stack[-1][0], *names[1:]], len(stack)
    for count, row in enumerate(stack, 1):
        if body.is_named_by(row) and all(map(body.has_gaps_in, stack[: count - 1])):
            return row, count
        if body.is_named_by(names := _joined(stack[:count])):
            return names, count
    return (_joined(stack), len(stack)) if body.has_gaps_in(stack[0]) else (stack[0], 1)


def _is_index_name(row: Row) -> bool:
    """Under several rows of names, pandas gives the first column's name a row of its own."""
    return bool(row[0]) and not (any(row[1:]) or NUMBER_LIKE.fullmatch(row[0]))


def _joined(stack: Sequence[Row]) -> Row:
    """A group's name, as that of a merged cell, also stands over the empty cells to its right."""
    names = stack[-1]
    for row in reversed(stack[:-1]):
        group, groups = "", []
        for cell in row:
            groups.append(group := cell or group)
        names = [
            "_".join(dict.fromkeys(filter(None, [group, name]))) if name else cell
            for cell, group, name in zip(row, groups, names, strict=True)
        ]
    return names


def _padded(row: Row, width: int) -> Row:
    return [*row, *[""] * width][:width]


def _repeats(names: Row) -> bool:
    given = list(filter(None, names))
    return len(set(given)) < len(given)
