"""The options that cannot work together, each pair with what to do instead."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_SERIES = ("--time", "--entity")

# An option, the others that it cannot go with, and the remedy beside removing one.
_CLASHES = (
    ("--by", _SERIES, "fit each segment with --where"),
    ("--by", ("--transform curves", "--method elementary", "--solver tiles"), "name its column in --adjust"),
    ("--by", ("--long",), "pivot the table first"),
    ("--weights", ("--long",), "pivot the table first"),
    ("--weights", _SERIES, "name what the weights are made of in --adjust"),
    (
        "--transform curves",
        (*_SERIES, "--method elementary", "--factors", "--sample 0"),
        "use --transform rank",
    ),
    ("--missing level", (*_SERIES, "--method elementary", "--solver tiles"), "fill the gaps first"),
    ("--missing level", ("--transform clr",), "use --missing pairwise"),
)


def clashes(settings: Mapping[str, Any]) -> list[str]:
    def is_given(option: str) -> bool:
        name, _, value = option.removeprefix("--").partition(" ")
        return str(settings[name]) == value if value else bool(settings[name])

    found = [
        f"{option} cannot go with {other}. Remove one, or {remedy}."
        for option, others, remedy in _CLASHES
        for other in others
        if is_given(option) and is_given(other)
    ]
    if all(map(is_given, ("--adjust", "--entity", "--transform clr"))):
        found.append("With --entity, --transform clr cannot go with --adjust. Remove one.")
    return found
