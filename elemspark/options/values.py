"""The forms in which a setting's value may be written, on the command line, in TOML or in Python."""

from __future__ import annotations

import csv
import numbers
import os
from collections.abc import Mapping
from datetime import date, datetime, timedelta, timezone
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from elemspark.estimation.direction.knowledge import Rule
from elemspark.model.schemas import MOST_DAYS_AHEAD
from elemspark.options.known_file import known_rules
from elemspark.plan.step import Step
from elemspark.util.errors import InputError
from elemspark.util.names import joined_names

MAX_FACTORS = 50
NONE = "none"  # turns a decision off


def split_names(value: Any) -> Any:
    """Comma-separated names, where one that holds a comma stands in double quotes."""
    return next(csv.reader([value], skipinitialspace=True)) if isinstance(value, str) else value


def _codes(value: Any) -> Any:
    """From Python, a code may also be a number, and those of some columns a dict."""
    if isinstance(value, Mapping):
        return [
            f"{name}={code}"
            for name, codes in value.items()
            for code in (codes if isinstance(codes, list | tuple | set) else [codes])
        ]
    if isinstance(value, numbers.Real):
        return [str(value)]
    codes = [str(code) for code in value] if isinstance(value, list | tuple | set) else split_names(value)
    return [] if codes == [NONE] else codes


def _text_values(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {key: str(item).lower() if isinstance(item, bool) else str(item) for key, item in value.items()}


def parse_time(value: Any) -> Any:
    """An ISO date or time, in UTC unless it names a zone. A date alone means its midnight."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.replace("Z", "+00:00"))
        except ValueError:
            raise InputError(f"{value!r} is not a date; write 2026-01-31 or 2026-01-31T18:00") from None
    if isinstance(value, datetime):
        return value.astimezone(timezone.utc) if value.tzinfo else value.replace(tzinfo=timezone.utc)
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=timezone.utc)
    if value is not None:
        raise InputError(f"{value!r} is not a date; write 2026-01-31 or 2026-01-31T18:00")
    return value


def _not_far_ahead(time: datetime | None) -> datetime | None:
    if time and time > (now := datetime.now(timezone.utc)) + timedelta(days=MOST_DAYS_AHEAD):
        raise ValueError(
            f"{time:%Y-%m-%d} is more than {MOST_DAYS_AHEAD} days ahead of today, {now:%Y-%m-%d}; check its "
            "year and month"
        )
    return time


def _long_form(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) not in (0, 2, 3) or len(set(names)) < len(names):
        raise ValueError("give three different columns, ROW,VARIABLE,VALUE, or two for presence alone")
    return names


def _duration(value: Any) -> Any:
    """In one spelling. From Python it may also be a timedelta or a number."""
    return str(Step.parse(f"{value.total_seconds()}s" if isinstance(value, timedelta) else str(value)))


def _several(value: Any) -> Any:
    """From Python or TOML, several columns may be a list."""
    return joined_names(list(map(str, value))) if isinstance(value, list | tuple) and value else value


def _count(value: Any) -> Any:
    text = str(value).strip().lower()
    if text != "auto" and not (text.isdecimal() and int(text) <= MAX_FACTORS):
        raise ValueError(f"give a whole number from 0 to {MAX_FACTORS}, or auto")
    return text if text == "auto" else int(text)


Key = Annotated[str | None, BeforeValidator(lambda value: None if value == NONE else value)]
TimeKey = Annotated[Key, BeforeValidator(_several)]
Place = Annotated[
    str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)
]
Count = Annotated[int | Literal["auto"], BeforeValidator(_count)]
Duration = Annotated[str | None, BeforeValidator(_duration)]
Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]
Codes = Annotated[tuple[str, ...], BeforeValidator(_codes)]
Pairs = Annotated[dict[str, str], BeforeValidator(_text_values)]
Time = Annotated[datetime | None, BeforeValidator(parse_time), AfterValidator(_not_far_ahead)]
Rules = Annotated[
    tuple[Rule, ...] | None, BeforeValidator(lambda value: None if value is None else known_rules(value))
]
Long = Annotated[Names, AfterValidator(_long_form)]
