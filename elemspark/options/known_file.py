"""The rules of `--known`, from a CSV file or from Python."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from elemspark.estimation.direction.knowledge import Rule
from elemspark.util.errors import nearest

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1", "x", "forbidden"), True)
_TRUTH |= dict.fromkeys(("false", "f", "no", "n", "0", "", "none", "nan"), False)


def known_rules(value: Any) -> Any:
    """From a file's path, a pandas table with the file's columns, or (cause, effect[, forbidden]) tuples."""
    if isinstance(value, str | os.PathLike):
        return _from_table(_read(os.fspath(value)))
    if hasattr(value, "itertuples"):
        return _from_table([list(map(str, value.columns)), *value.itertuples(index=False)])
    rows = list(value) if isinstance(value, Iterable) else [value]
    if not all(isinstance(row, list | tuple) for row in rows):
        raise ValueError("give a CSV file, or a list of (cause, effect) pairs")
    return _from_table([["cause", "effect", "forbidden"], *rows])


def _read(path: str) -> list[list[str]]:
    try:
        text = Path(path).read_text("utf-8-sig").strip()
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        return list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)) or [[]]
    except (OSError, UnicodeError, csv.Error) as error:
        raise ValueError(f"cannot read {path}: {error}. Give a UTF-8 CSV file on this machine") from error


def _from_table(rows: Sequence[Sequence[Any]]) -> list[Rule]:
    header, rules = [name.strip().lower() for name in rows[0]], []
    if not {"cause", "effect"} <= set(header):
        raise ValueError("the first line must name the columns. Begin with the line cause,effect")
    for name in header:
        if name != "forbidden" and (hint := nearest(name, ["forbidden"])):
            raise ValueError(f"the column {name!r} means nothing here.{hint} Rename it")
    for row in rows[1:]:
        cells = [str(cell).strip() for cell in row]
        named = dict(zip(header, cells, strict=False))
        if not any(cells):
            continue
        if not (named.get("cause") and named.get("effect")) or any(cells[len(header) :]):
            raise ValueError(f"the line {','.join(cells)!r} does not fit the columns {','.join(header)}")
        if (forbidden := _TRUTH.get(named.get("forbidden", "").lower())) is None:
            raise ValueError(f"`forbidden` cannot be {named['forbidden']!r}. Write true or false")
        rules.append((named["cause"], named["effect"], forbidden))
    return rules
