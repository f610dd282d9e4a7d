"""What a job has to tell, as data. Its text is made last, and nothing reads that."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from elemspark.util.errors import MOST_LISTED, listing
from elemspark.util.notice_texts import TEXTS

_MOST_STORED = 100  # entries of a list. `nodes` has every column that was left out


@dataclass(frozen=True)
class Notice:
    """A `code` from TEXTS, the `columns` that it is about, and any other `values` that its text names.

    A stored notice keeps the `text` that it was printed with.
    """

    code: str
    columns: Sequence[str] = ()
    values: Mapping[str, Any] = field(default_factory=dict)
    text: str | None = None

    def __str__(self) -> str:
        if self.text is not None:
            return self.text
        values = {"columns": self.columns, **self.values}
        return TEXTS[self.code].format_map({name: _printable(value) for name, value in values.items()})


def notice_on(code: str, columns: Iterable[str], **values: Any) -> list[Notice]:
    """Make one notice about these columns, or none if there are no columns."""
    columns = list(columns)
    return [Notice(code, columns, values)] if columns else []


def notices_to_record(notices: Iterable[Notice]) -> dict[str, Any]:
    """Make a record's columns `notices` and `diagnostics`, which list each notice once and in one order."""
    by_text = {str(notice): notice for notice in notices}
    entries = [
        {
            "code": notice.code,
            "columns": _shortened(notice.columns),
            "values": {name: _shortened(value) for name, value in notice.values.items()},
        }
        for notice in by_text.values()
    ]
    return {"notices": list(by_text), "diagnostics": json.dumps(entries)}


def notices_in(record: Mapping[str, Any]) -> list[Notice]:
    """Read back what `notices_to_record` wrote."""
    entries = json.loads(record["diagnostics"])
    return [Notice(**entry, text=text) for entry, text in zip(entries, record["notices"], strict=True)]


@dataclass(frozen=True)
class _Listing:
    """A list in a text. `{names:3}` shows three, and `{pairs:3|%r and %r}` shows three by that pattern."""

    entries: Sequence[Any]

    def __format__(self, spec: str) -> str:
        count, _, pattern = spec.partition("|")
        most = int(count or MOST_LISTED)
        if not pattern:
            return listing(self.entries, most)
        shown = [pattern % tuple(map(_printable, entry)) for entry in self.entries[:most]]
        if len(self.entries) > most:
            shown.append(f"and {len(self.entries) - most:,} more")
        return "; ".join(shown)

    def __str__(self) -> str:
        return format(self, "4")


def _printable(value: Any) -> Any:
    return _Listing(value) if isinstance(value, list | tuple) else value


def _shortened(value: Any) -> Any:
    return value[:_MOST_STORED] if isinstance(value, list | tuple) else value
