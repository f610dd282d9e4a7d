"""All that is known of the older formats. What leaves this module has the current one."""

from __future__ import annotations

from typing import Any

from elemspark.util.notices import Notice, notices_to_record

# Up to format 2 a notice was text alone. A later fit withdraws these three where it has mended their cause.
_CODES_BY_WORDS = {
    "trend, wander or shift slowly along the rows": "trends",
    "A strong common factor that is not in the table": "common_factor",
    "so they are worth far fewer than their count": "dependent_rows",
}


def with_diagnostics(record: dict[str, Any]) -> dict[str, Any]:
    if record["diagnostics"] is not None:
        return record
    return record | notices_to_record(Notice(_code_of(text), text=text) for text in record["notices"])


def _code_of(text: str) -> str:
    return next((code for words, code in _CODES_BY_WORDS.items() if words in text), "text")
