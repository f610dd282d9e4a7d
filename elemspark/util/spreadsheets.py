"""CSV whose text a spreadsheet neither runs nor rewrites."""

from __future__ import annotations

import csv
import io
import re
from typing import Any

import pyarrow as pa

_FORMULA = r"\s*[=+\-@]|[\t\r]"
_SHOWN_AS_WRITTEN = r"(0|[1-9]\d{0,10})(\.\d{0,3}[1-9])?$|\d{4}-\d\d-\d\d([ T][\d:.]+)?$"
_NUMBER_OR_DATE = r"\s*[$€£(]?[.,]?\d[\d\s.,:/%()$€£-]*(e[-+]?\d+|[ap]m)?\s*$"
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?)"
)
_WITH_A_MONTH = rf"{_MONTH}[-/ ]?\d[\d, /-]*$|\d+[-/ ]?{_MONTH}[\d, /-]*$"

# How such text begins, in any letter case. The explorer's downloads take this pattern too.
NEEDS_A_MARK = f"^({_FORMULA}|(?!{_SHOWN_AS_WRITTEN}){_NUMBER_OR_DATE}|{_WITH_A_MONTH})"
_NEEDS_A_MARK = re.compile(NEEDS_A_MARK, re.IGNORECASE)


def spreadsheet_csv(table: pa.Table, line_end: str = "\r\n") -> str:
    """Write a table as CSV, with an apostrophe before text such as =1+1, 001 or SEPT2 to keep it text."""

    def marked(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _NEEDS_A_MARK.match(value) else value

    out = io.StringIO()
    rows = [table.column_names, *zip(*(column.to_pylist() for column in table.columns), strict=True)]
    csv.writer(out, lineterminator=line_end).writerows([marked(value) for value in row] for row in rows)
    return out.getvalue()
