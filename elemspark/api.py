"""The Python entry points.

Their settings are the command line's options, as in `fdr=0.01` or `exclude=["id"]`; `--lambda` is `lam`.
A table is a path, `table:NAME`, a Spark DataFrame, or pandas, Arrow, AnnData, NumPy or SciPy sparse.
`names` are those of a matrix's columns. Bad data or settings raise InputError, with the cause and its remedy.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import Any

from elemspark.jobs import diff as comparing
from elemspark.jobs import summarize as saving
from elemspark.jobs.fit import fit_rows, fit_saved
from elemspark.jobs.launch import as_input, located
from elemspark.lake.runs import Lake
from elemspark.network import Network
from elemspark.options.settings import DIFF_SETTINGS, FIT_SETTINGS, SUMMARIZE_SETTINGS, Settings
from elemspark.options.values import parse_time
from elemspark.util.errors import InputError
from elemspark.util.notices import Notice

Place = str | os.PathLike[str]
Names = Iterable[object] | None


def fit(
    data: Any = None, *, stats: Place | Sequence[Place] | None = None, names: Names = None, **settings: Any
) -> Network:
    """Learn which columns depend directly on which, from a table or from one or more folders of `stats`."""
    checked = Settings.validated(settings, only=FIT_SETTINGS)
    folders = [stats] if isinstance(stats, str | os.PathLike) else list(stats or ())
    if (data is None) == (not folders):
        raise InputError("Give either a table or `stats`.")
    if folders:
        return Network.from_model(fit_saved([os.fspath(folder) for folder in folders], checked))
    if checked.window:
        raise InputError("`window` chooses among saved statistics. Give `stats`, or remove it.")
    return Network.from_model(fit_rows(as_input(data, names), checked))


def summarize(data: Any, out: Place, *, names: Names = None, **settings: Any) -> str:
    """Save a table's statistics as one slice of the folder `out`, and return the slice's id."""
    checked = Settings.validated(settings, only=SUMMARIZE_SETTINGS)
    record = saving.summarize(as_input(data, names), checked, os.fspath(out), _warn)
    return str(record["slice_id"])


def diff(before: Any, after: Any, *, names: Names = None, **settings: Any) -> Network:
    """The dependencies that changed. Each side is a table, or a folder of statistics."""
    checked = Settings.validated(settings, only=DIFF_SETTINGS)
    return Network.from_model(comparing.diff(as_input(before, names), as_input(after, names), checked))


def load(lake: Place, *, run: str | None = None, as_of: str | date | datetime | None = None) -> Network:
    """The lake's current network; or the run with this id, or the last at or before `as_of`."""
    opened = Lake(*located(lake))
    return Network.from_model(opened.load(run, parse_time(as_of)), opened.root)


def _warn(notice: Notice) -> None:
    warnings.warn(str(notice), stacklevel=2)
