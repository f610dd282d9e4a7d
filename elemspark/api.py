"""The Python entry points."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from elemspark.jobs import changes as breaking
from elemspark.jobs import diff as comparing
from elemspark.jobs import summarize as saving
from elemspark.jobs.fit import fit_rows, fit_saved
from elemspark.jobs.launch import as_input, located
from elemspark.jobs.update import job as following
from elemspark.lake.runs import Lake
from elemspark.network import Network, page_place
from elemspark.options.settings import (
    CHANGES_SETTINGS,
    DIFF_SETTINGS,
    FIT_SETTINGS,
    SUMMARIZE_SETTINGS,
    UPDATE_SETTINGS,
    Settings,
)
from elemspark.options.values import parse_time
from elemspark.util.errors import InputError
from elemspark.util.notices import Notice

if TYPE_CHECKING:
    import pandas

Place = str | os.PathLike[str]
Names = Iterable[object] | None


def fit(
    data: Any = None, *, stats: Place | Sequence[Place] | None = None, names: Names = None, **settings: Any
) -> Network:
    """Learn which columns of a table depend directly on which.

    Parameters
    ----------
    data
        A path, glob or URI; `table:NAME`; a Spark DataFrame; or a table in pandas, Arrow, AnnData, NumPy or
        SciPy sparse.
    stats
        In place of `data`: one or more folders that `summarize` wrote.
    names
        The names of a matrix's columns.
    **settings
        The options of `elemspark fit`, with `_` for `-`; `--lambda` is `lam`. The most used are `fdr`, the
        share of false edges to allow, `columns`, `exclude`, `where`, `time` and `entity`.

    Returns
    -------
    Network
        Its `edges` has a row for each pair of columns that depend on each other given all the rest.

    Raises
    ------
    InputError
        If the data or a setting must change. The message gives the cause and the remedy.

    Examples
    --------
    Rain wets the street, and a wet street makes people slip. Rain and slips get no edge.

    >>> import elemspark, numpy
    >>> rain, wet, slips = numpy.random.default_rng(0).normal(size=(3, 1000)).cumsum(axis=0)
    >>> network = elemspark.fit({"rain": rain, "wet": wet, "slips": slips})
    >>> sorted(zip(network.edges.source, network.edges.target))
    [('rain', 'wet'), ('slips', 'wet')]
    """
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
    """Scan a table once, and save its statistics as one slice of a folder.

    `fit(stats=...)` later merges the folder's slices, and reads no rows.

    Parameters
    ----------
    data
        A table, in any form that `fit` takes.
    out
        The folder of statistics. It is made if need be.
    names
        The names of a matrix's columns.
    **settings
        The options of `elemspark summarize`. `as_of` dates the slice, and it replaces any of that date.
        `by_day` names a column of dates, and saves a slice for each day.

    Returns
    -------
    str
        The id of the slice, or of the last day's.

    Examples
    --------
    >>> import elemspark, numpy
    >>> days = numpy.random.default_rng(0).normal(size=(2, 500, 3)).cumsum(axis=2)
    >>> for rows, day in zip(days, ["2026-03-01", "2026-03-02"]):
    ...     slice_id = elemspark.summarize(rows, "stats", names=["a", "b", "c"], as_of=day)
    >>> elemspark.fit(stats="stats")
    <Network: 3 variables, 2 edges, from 1,000 rows>
    """
    checked = Settings.validated(settings, only=SUMMARIZE_SETTINGS)
    return str(
        saving.summarize(as_input(data, names), checked, os.fspath(out), _warn).records[-1]["slice_id"]
    )


def update(data: Place, lake: Place, **settings: Any) -> Network:
    """Scan what is new in a table since the last call, and publish the network of all its rows.

    Each row counts once, however often this is called or stopped. With nothing new, nothing is published.

    Parameters
    ----------
    data
        A folder or a glob of files, the path of a Delta or an Iceberg table, or `table:NAME`.
    lake
        The folder of the runs. It also keeps the sums of the rows that were scanned.
    **settings
        The options of `elemspark update`, which are nearly those of `fit`. `window` uses only the last days.

    Returns
    -------
    Network
        The run that has the table's present rows.

    Examples
    --------
    >>> import elemspark, numpy, os, pandas
    >>> os.mkdir("events")
    >>> for day, rows in enumerate(numpy.random.default_rng(0).normal(size=(2, 500, 3)).cumsum(axis=2)):
    ...     pandas.DataFrame(rows, columns=["a", "b", "c"]).to_parquet(f"events/{day}.parquet")
    ...     elemspark.update("events", "lake")
    <Network: 3 variables, 2 edges, from 500 rows>
    <Network: 3 variables, 2 edges, from 1,000 rows>
    """
    checked = Settings.validated(settings, only=UPDATE_SETTINGS)
    if not isinstance(data, str | os.PathLike):
        raise InputError("`update` follows a table by its files. Give a path or table:NAME, or use `fit`.")
    updated = following.update(os.fspath(data), checked, os.fspath(lake))
    return Network.from_model(updated.model, updated.lake)


def diff(before: Any, after: Any, *, names: Names = None, **settings: Any) -> Network:
    """Find the dependencies that changed between two tables.

    Parameters
    ----------
    before, after
        Each is a table in any form that `fit` takes, or one or more folders that `summarize` wrote.
    names
        The names of a matrix's columns.
    **settings
        The options of `elemspark diff`, such as `fdr`, `columns` and `time`.

    Returns
    -------
    Network
        Its `edges` are the pairs that changed, with `weight_before` and `weight_after`.

    Examples
    --------
    >>> import elemspark, numpy
    >>> a, b, c = numpy.random.default_rng(0).normal(size=(3, 1000))
    >>> changes = elemspark.diff({"a": a, "b": a + b, "c": c}, {"a": a, "b": b, "c": c})
    >>> changes.edges[["source", "target", "weight_before"]].round(1).to_dict("records")
    [{'source': 'a', 'target': 'b', 'weight_before': 0.7}]
    """
    checked = Settings.validated(settings, only=DIFF_SETTINGS)
    return Network.from_model(comparing.diff(as_input(before, names), as_input(after, names), checked))


def changes(
    data: Any, *, report: Place | None = None, names: Names = None, **settings: Any
) -> pandas.DataFrame:
    """Find when the relations of a long table changed, and whose.

    Parameters
    ----------
    data
        A table in any form that `fit` takes, or one or more folders that `summarize` wrote.
    report
        A file to write a page to. Its name must end in .html.
    names
        The names of a matrix's columns.
    **settings
        The options of `elemspark changes`, such as `fdr`, `columns` and `time`.

    Returns
    -------
    pandas.DataFrame
        A row for each break and variable, with the surest first: `at`, `name` and `q_value`.

    Examples
    --------
    From row 2,000 on, b no longer follows a.

    >>> import elemspark, numpy
    >>> a, b, c = numpy.random.default_rng(0).normal(size=(3, 4000))
    >>> found = elemspark.changes({"a": a, "b": b + 2 * a * (numpy.arange(4000) < 2000), "c": c})
    >>> sorted(found.name), found["at"].round(-2).tolist()
    (['a', 'b'], [2000, 2000])
    """
    from elemspark.report.breaks import write_changes

    checked, page = Settings.validated(settings, only=CHANGES_SETTINGS), page_place(report)
    found = breaking.changes(as_input(data, names), checked)
    if page:
        write_changes(found, *page)
    return found.to_table().to_pandas()


def load(lake: Place, *, run: str | None = None, as_of: str | date | datetime | None = None) -> Network:
    """Open a network that was published in a lake. By default it is the current one.

    Parameters
    ----------
    lake
        The folder that a command's `--out` or `Network.save` wrote to.
    run
        The id of one run.
    as_of
        A date or a time. The last run at or before it is opened.

    Returns
    -------
    Network

    Examples
    --------
    >>> import elemspark, numpy
    >>> rows = numpy.random.default_rng(0).normal(size=(1000, 3)).cumsum(axis=1)
    >>> run_id = elemspark.fit(rows, names=["a", "b", "c"]).save("lake")
    >>> elemspark.load("lake").run["run_id"] == run_id
    True
    """
    opened = Lake(*located(lake))
    return Network.from_model(opened.load(run, parse_time(as_of)), opened.root)


def _warn(notice: Notice) -> None:
    warnings.warn(str(notice), stacklevel=2)
