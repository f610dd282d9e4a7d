"""The rows under a table's data: totals, means and notes."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa

from elemspark.sources.csv_typing import infer_types, is_value
from elemspark.table.text import without_missing
from elemspark.util.errors import InputError

Row = Sequence[str]

_SUM = re.compile(r"(?i).*total.*|(sum|summe|all|overall|(ins)?gesamt|totaal|итого|合計|总计):?")
_MEAN = re.compile(r"(?i)(mean|average|avg):?")
_NOTE = re.compile(r"(?i)(sources?|notes?)\b.*:.*|[*©`].*|(\S+\s+){5}.*", re.DOTALL)
_MOST_ROWS = 30
_ROUNDING = 0.005  # by which a sum of rounded cells may be off
_FAR_ABOVE = 5  # times the largest cell, from which a value is a sum of more rows than were read


def footer_rows(
    data: Sequence[Row], last: Sequence[Row], is_whole: bool, missing: Collection[str]
) -> list[Row]:
    """Pick those of a file's `last` rows that surely are no data. `data` has its first full rows, or all."""
    width, labels = len(data[0]), [row[0] for row in data[:50]]
    are_plain = 2 * sum(map(is_value, labels)) > len(labels)

    def is_note(row: Row) -> bool:
        """A line that was cut short in its first cell is none."""
        if width == 1 or any(row[1:]) or row[0] in missing or is_value(row[0]):
            return False
        is_misfit = are_plain or (len(row) == 1 and " " in row[0])
        return bool(_NOTE.fullmatch(row[0]) or (is_misfit and re.search(r"[^\W\d]{2}", row[0])))

    def may_sum(row: Row) -> bool:
        is_odd = (all(labels[:-1]) and not row[0]) or (are_plain and not is_value(row[0]))
        return len(row) == width and (is_odd or bool(_SUM.fullmatch(row[0]) or _MEAN.fullmatch(row[0])))

    ending = list(takewhile(lambda row: is_note(row) or may_sum(row), last[: -_MOST_ROWS - 1 : -1]))
    footer = []
    for i, row in enumerate(ending):
        # A row above this one may be data after all, or a sum as well.
        bodies = ([one for one in data if one not in ending[:count]] for count in range(len(ending), i, -1))
        if not (is_note(row) or any(_sums_up(row, body, is_whole, missing) for body in bodies)):
            break
        footer.append(row)
    return footer


def _sums_up(row: Row, body: Sequence[Row], is_whole: bool, missing: Collection[str]) -> bool:
    """A row that says so needs a third of its numbers to agree, as rates are not summed. Any other, most."""
    if len(body) < 3 or (row[0] and any(other[0] == row[0] for other in body)):
        return False
    columns = {str(i): cells for i, cells in enumerate(zip(*body, row, strict=True)) if i}
    try:
        typing = infer_types(columns, missing, {})
        numbers = typing.values(
            {name: without_missing(pa.array(columns[name]), missing) for name in typing.numeric}
        )
    except InputError:
        return False
    agree = []
    for values in (array.to_numpy(zero_copy_only=False) for array in numbers.values()):
        cells, value = values[:-1][np.isfinite(values[:-1])], values[-1]
        if np.count_nonzero(cells) < 3 or np.isnan(value):
            continue
        expected = cells.mean() if _MEAN.fullmatch(row[0]) else cells.sum()
        is_near = abs(value - expected) <= _ROUNDING * abs(expected)
        agree.append(is_near if is_whole else abs(value) > _FAR_ABOVE * np.abs(cells).max())
    if _SUM.fullmatch(row[0]) or _MEAN.fullmatch(row[0]):
        return 3 * sum(agree) >= len(agree) > 0
    return is_whole and sum(agree) > max(len(agree) / 2, 1)
