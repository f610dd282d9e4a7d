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


def early_clashes(given: Mapping[str, Any]) -> list[str]:
    """Among the values as they were typed, so that these are told along with any other mistake."""
    problems = []
    if given.get("solver") == "tiles" and given.get("transform") in ("curves", "clr"):
        problems.append(
            f"--transform {given['transform']} needs the dense solver. Remove it, or --solver tiles."
        )
    if given.get("keep_sample") is True and given.get("sample") in (0, "0"):
        problems.append("--keep-sample has nothing to keep with --sample 0. Remove one of them.")
    if given.get("engine") == "local" and (given.get("master") or given.get("reader") == "general"):
        problems.append("--master and --reader general need Spark. Remove them, or --engine local.")
    if given.get("solver") == "tiles" and (given.get("time") or given.get("entity")):
        problems.append("--time and --entity need the dense solver. Remove them, or --solver tiles.")
    return problems


def scan_clashes(settings: Mapping[str, Any]) -> list[str]:
    """Where rows are to be read."""
    time, entity, long = settings["time"], settings["entity"], settings["long"]
    problems = [
        (not time and (settings["lags"] or settings["every"]), "--lags and --every need --time. Add it."),
        (time and time == entity, "--time and --entity name one column. Change one."),
        (long and entity and not time, "--long with --entity needs --time. Add it."),
        (time and len(long) == 2, "--long with --time needs values. Give TIME,VARIABLE,VALUE."),
        (long and settings["categorical"], "A --long table is numeric. Remove --categorical."),
        (time and settings["transform"] == "clr", "Under clr each share would lead all. Use amounts."),
    ]
    return [problem for applies, problem in problems if applies] + clashes(settings)


def clashes(settings: Mapping[str, Any]) -> list[str]:
    """Of rows and saved statistics alike."""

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
