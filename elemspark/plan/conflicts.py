"""Every combination of options that is refused. docs/reference.md lists them from this table."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from elemspark.util.errors import InputError

ON_CATEGORIES = "--method elementary on categories"
WITHOUT_VALUE = "--long without VALUE"
SAME_COLUMN = "--entity of the same column"
TILES = "--solver tiles"
PLAN_FILE = "--plan FILE"


@dataclass(frozen=True)
class Conflict:
    """An `option` that goes with none of the `others`, and what the user can do besides removing one."""

    option: str
    others: tuple[str, ...]
    remedy: str


CONFLICTS = (
    Conflict("--by", ("--transform curves", "--method elementary"), "name its column in --adjust"),
    Conflict("--long", ("--by", "--weights", "--categorical", "--transpose"), "pivot the table first"),
    Conflict(
        "--transform curves", ("--method elementary", "--factors", "--sample 0"), "use --transform rank"
    ),
    Conflict("--missing level", ("--method elementary", "--transform clr"), "use --missing pairwise"),
    Conflict(
        TILES,
        (
            "--by",
            "--time",
            "--entity",
            "--transform curves",
            "--transform clr",
            "--missing level",
            ON_CATEGORIES,
        ),
        "give the dense solver room with --memory",
    ),
    Conflict(ON_CATEGORIES, ("--adjust", "--factors", "--time", "--entity"), "use --method refit"),
    Conflict("--time", (WITHOUT_VALUE,), "give --long TIME,VARIABLE,VALUE"),
    Conflict("--time", (SAME_COLUMN,), "name another column"),
    Conflict(PLAN_FILE, ("--method elementary", "--long"), "give its decisions as flags"),
    Conflict("--keep-sample", ("--sample 0",), "give --sample some rows to keep"),
    Conflict("--engine local", ("--master", "--reader general"), "use --engine spark"),
)

# Each option, and the options or combinations that mean nothing without it.
NEEDED_BY = {
    "--time": ("--lags", "--every", "--long with --entity"),
    "--method elementary": (
        "--lambda",
        "--nu",
        "--ridge",
        "--standardize",
        "--rho",
        "--pseudocount",
        "--penalty",
        "--group-norm",
    ),
}


def refusals(given: Collection[str], may_follow: Collection[str] = ()) -> list[str]:
    """Make a message for each refused combination among the `given` options, spelled as in the tables.

    An option that `may_follow`, as from saved statistics, is not missed yet.
    """
    messages = [
        f"{conflict.option} cannot go with {other}. Remove one, or {conflict.remedy}."
        for conflict in CONFLICTS
        for other in conflict.others
        if conflict.option in given and other in given
    ]
    return messages + [
        f"{option} needs {needed}. Add that, or remove it."
        for needed, options in NEEDED_BY.items()
        for option in options
        if needed not in (*given, *may_follow) and all(part in given for part in option.split(" with "))
    ]


def require_compatible(given: Collection[str], preface: str = "", may_follow: Collection[str] = ()) -> None:
    if messages := refusals(given, may_follow):
        raise InputError(preface + " ".join(messages))
