"""A sheet of an Excel or OpenDocument workbook, as rows of text that CSV's rules then read."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

import python_calamine as calamine

from elemspark.sources.formats import extension_of
from elemspark.util.errors import InputError, NoRows, listing

_TABLE_ROWS = 10  # with two cells or more. Notes have fewer
_FIRST_ROWS = 1000
_LIKE_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")
# The last release for Python 3.10 takes neither option, and gives an error cell as an empty one.
_HAS_OPTIONS = hasattr(calamine, "CellError")


def sheet_rows(content: bytes, path: str, wanted: str | None) -> Iterator[list[str]]:
    """Of the sheet that is `wanted`, or else of the only visible one with a table."""
    is_open_document = extension_of(path) == "ods" or b"opendocument" in content[:100]
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheet = _chosen_sheet(book, path, wanted, has_merges=not is_open_document)
    except calamine.PasswordError as error:
        raise InputError(f"{path} has a password. Save a copy without one.") from error
    except calamine.CalamineError as error:
        raise InputError(
            f"Cannot read {path} as a workbook: {error}. Save its table again in a new one; or, if it is "
            "text, add --input-format csv."
        ) from error
    options: dict[str, Any] = {"preserve_errors": True} if _HAS_OPTIONS else {}
    rows: list[list[Any]] = sheet.to_python(**options)
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in _merged_ranges(sheet) if rows else ():
        if first >= top and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return (list(map(_text, row)) for row in rows)


def _chosen_sheet(book: Any, path: str, wanted: str | None, has_merges: bool) -> Any:
    def loaded(name: str) -> Any:
        return book.get_sheet_by_name(name, **({"load_merged_cells": has_merges} if _HAS_OPTIONS else {}))

    sheets = [about for about in book.sheets_metadata if about.typ == calamine.SheetTypeEnum.WorkSheet]
    if wanted is not None:
        names = [about.name for about in sheets]
        if not (found := [name for name in names if name.strip().lower() == wanted.strip().lower()]):
            raise InputError(f"{path} has no sheet {wanted!r}. Give --option sheet= one of {listing(names)}.")
        return loaded(found[0])
    shown = [loaded(about.name) for about in sheets if about.visible == calamine.SheetVisibleEnum.Visible]
    sizes = list(map(_n_table_rows, shown))
    least = _TABLE_ROWS if max(sizes, default=0) >= _TABLE_ROWS else 1
    if not (tables := [sheet for sheet, size in zip(shown, sizes, strict=True) if size >= least]):
        raise NoRows(f"{path} has no rows on any sheet. Check the path, or the job that wrote it.")
    if len(tables) > 1:
        raise InputError(
            f"{path} has a table on each of the sheets {listing((sheet.name for sheet in tables), 30)}. "
            "Choose one with --option sheet=NAME."
        )
    return tables[0]


def _n_table_rows(sheet: Any) -> int:
    rows = islice(sheet.iter_rows(), _FIRST_ROWS) if sheet.start else ()
    return sum(sum(cell != "" for cell in row) > 1 for row in rows)


def _merged_ranges(sheet: Any) -> Any:
    """The library lists none for OpenDocument."""
    try:
        return sheet.merged_cell_ranges or ()
    except calamine.CalamineError:
        return ()


def _text(cell: Any) -> str:
    """A duration is its seconds. 1.234 gets a further 0, so that its point cannot seem to group thousands."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text
    if isinstance(cell, bool):
        return str(cell).lower()
    return _text(cell.total_seconds()) if isinstance(cell, timedelta) else str(getattr(cell, "value", cell))
