"""The Python entry points."""

from __future__ import annotations

import os
from datetime import date, datetime
from typing import Any

from elemspark.errors import InputError
from elemspark.lake.files import locate
from elemspark.lake.runs import Lake
from elemspark.network import Network, read_network
from elemspark.pipeline.fit import fit_here, fit_on_spark
from elemspark.settings import Settings, parse_time


def fit(data: Any, **settings: Any) -> Network:
    """Learn which columns of `data` depend directly on which.

    A Spark DataFrame is scanned on its session, and a path or `table:NAME` on the active or a new one.
    A pandas, Arrow, NumPy or SciPy sparse table is fitted in this process, with no JVM.

    The settings are the command line's options, as in `fdr=0.01` or `exclude=["id"]`; `--lambda` is `lam`.
    Raises InputError, with the cause and its remedy, for bad data or settings.
    """
    checked = Settings.of(settings)
    if checked.window:
        raise InputError(
            "`window` chooses among saved statistics. Use `elemspark fit --stats`, or remove it."
        )
    if isinstance(data, str | os.PathLike):
        from elemspark.spark.session import start

        return fit_on_spark(start(checked.master, checked.conf), os.fspath(data), checked)
    if hasattr(type(data), "sparkSession"):
        return fit_on_spark(data.sparkSession, data, checked)
    return fit_here(data, checked)


def load(
    lake: str | os.PathLike[str], *, run: str | None = None, as_of: str | date | datetime | None = None
) -> Network:
    """The lake's current network; or the run with this id, or the last at or before `as_of`."""
    store = Lake(*locate(os.fspath(lake)))
    return read_network(store, store.choose(run, parse_time(as_of)))
