"""Names of columns and levels: the patterns that pick them, and the ways in which one may be spelled."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from elemspark.util.errors import InputError, listing, nearest

IDENTIFIER_NAME = re.compile(r"(?i:(.*[_ .])?id)|.*[a-z](Id|ID)")


_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d:\d\d)(\.\d+)?(Z|[-+]\d\d:?\d\d)?)?", re.ASCII)


def first_spellings(tables: Iterable[Sequence[str]]) -> dict[str, str]:
    """For each column name that differs from an earlier one in letter case alone, that earlier name.

    Where one table has both spellings they are two columns, and stay so in all the tables.
    """
    first: dict[str, str] = {}
    spelled, distinct = dict[str, str](), set[str]()
    for names in tables:
        distinct |= {folded for folded, count in Counter(map(str.lower, names)).items() if count > 1}
        spelled |= {name: first.setdefault(name.lower(), name) for name in names}
    return {name: usual for name, usual in spelled.items() if name != usual and name.lower() not in distinct}


def quoted(entry: str) -> str:
    """As it stands in an option's comma-separated list."""
    return '"{}"'.format(entry.replace('"', '""')) if re.search('[,"]', entry) else entry


def joined_names(names: Sequence[str]) -> str:
    """The one name by which several columns go together: Date,Time."""
    return names[0] if len(names) == 1 else ",".join(map(quoted, names))


def names_within(name: str | None, columns: Collection[str]) -> list[str]:
    """Undo `joined_names`, unless one of a table's `columns` has that very name."""
    if not name or "," not in name or name.lower() in map(str.lower, columns):
        return [name] if name else []
    return next(csv.reader([name], skipinitialspace=True))


def numbered(names: Sequence[str]) -> list[str]:
    """Tell repeated names apart, as pandas and R do: x, x.1, x.2."""
    taken, repeats, distinct = set(names), Counter[str](), []
    for name in names:
        new = name
        while repeats[name] and (new := f"{name}.{repeats[name]}") in taken:
            repeats[name] += 1
        repeats[name] += 1
        distinct.append(new)
    return distinct


def meaning(level: str) -> object:
    """What a level stands for, so that true, True, 1 and 1.0 are one thing, as are a time's forms."""
    if level.lower() in ("true", "false"):
        return str(int(level.lower() == "true"))
    return instant_in(level) or re.sub(r"^(-?\d+)\.0+$", r"\1", level)


def instant_in(level: str | None) -> datetime | None:
    if not (parts := _TIME.fullmatch(level or "")):
        return None
    day, clock, fraction, zone = parts.groups()
    try:
        text = f"{day} {clock or '00:00:00'}{(fraction or '.0')[:7]}{zone or 'Z'}"
        return datetime.strptime(text, "%Y-%m-%d %H:%M:%S.%f%z")
    except ValueError:
        return None


def matches(patterns: Sequence[str], names: Sequence[str], option: str, required: bool = True) -> set[str]:
    """The names that the patterns pick. Only * and ? are wildcards, and an exact name wins over them."""
    known, picked = set(names), set()
    for pattern in patterns:
        if pattern in known:
            picked.add(pattern)
            continue
        outliers = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
        found = set(filter(re.compile(rf"{outliers}(\[\d+\])?", re.DOTALL).fullmatch, names))
        if required and not found:
            hint = nearest(pattern, names[:5000]) or f" The columns are {listing(names)}."
            raise InputError(f"{option} names {pattern!r}, but no column matches it.{hint}")
        picked |= found
    return picked


def folded(level: str) -> str:
    """A level without its letter case, its spaces and its Unicode form."""
    return "".join(unicodedata.normalize("NFKC", level).casefold().split())
