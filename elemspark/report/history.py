"""The weights that a run's links had in the lake's other fits."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.errors import InputError
from elemspark.lake.runs import Lake, Run
from elemspark.lake.store import Pruned, Record
from elemspark.report.links import Z95, numbers

_MOST_RUNS = 60
_MOST_WEIGHTS = 600_000  # of all runs together, which adds about 2 MB to the page
_KEYS = ["source", "target", "lag"]


def history(network: Run, lake: Lake, links: pa.Table) -> dict[str, Any]:
    """The `runs` that are nearest to this one, in order; `n_fits` in all; and the `faults` in reading them.

    Each run has a `weight` and its 95% `margin` for each link, or nulls where it lacks the link.
    A run that is damaged, or a lake that has gone, is no reason to refuse the page of a run that is whole.
    """
    shown, runs, faults = network.run, [], []
    try:
        fits = _fits(lake.runs(), shown)
    except InputError as error:
        fits, faults = [], [str(error)]
    n_runs = min(max(_MOST_WEIGHTS // max(len(links), 1), 2), _MOST_RUNS)
    nearest = sorted(fits, key=lambda run: abs(run["as_of"] - shown["as_of"]))[:n_runs]
    numbered = links.select(_KEYS).append_column("link", pa.array(np.arange(len(links))))
    for run in sorted(nearest, key=lambda run: run["as_of"]) if len(fits) > 1 else ():
        try:
            about = {"as_of": run["as_of"].isoformat(), "is_shown": run["run_id"] == shown["run_id"]}
            runs.append(about | _weights(lake, run, numbered))
        except Pruned:
            continue
        except InputError as error:
            faults.append(str(error))
    return {"runs": runs, "n_fits": len(fits), "faults": faults}


def _fits(runs: list[Record], shown: Any) -> list[Record]:
    """One for each `as_of`: the run that is shown, or else the newest, as a rerun replaces its day."""
    fits = sorted(
        (run for run in runs if run["kind"] == "fit"), key=lambda run: run["run_id"] == shown["run_id"]
    )
    return list({run["as_of"]: run for run in fits}.values())


def _weights(lake: Lake, run: Record, numbered: pa.Table) -> dict[str, pa.Array]:
    edges, columns = lake.table("edges", run), [*_KEYS, "weight", "std_error"]
    tables = [edges.append_column("lag", pa.repeat(0, len(edges))), lake.table("leads", run)]
    own = pa.concat_tables(table.select(columns) for table in tables)
    own = numbered.join(own, _KEYS, join_type="left outer").sort_by("link")
    values = {"weight": numbers(own, "weight"), "margin": Z95 * numbers(own, "std_error")}
    return {name: pa.array(column.round(3), from_pandas=True) for name, column in values.items()}
