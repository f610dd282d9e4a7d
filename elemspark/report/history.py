"""The weights that a run's links had in the lake's other fits."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.lake.runs import Lake
from elemspark.lake.store import Pruned
from elemspark.model.model import Model
from elemspark.model.schemas import Record
from elemspark.report.links import Z95, numbers, with_leads, with_link
from elemspark.util.errors import InputError

_MOST_RUNS = 60
_MOST_WEIGHTS = 600_000  # of all runs together, which adds about 2 MB to the page


def history(network: Model, lake: Lake, links: pa.Table) -> dict[str, Any]:
    """The `runs` that are nearest to this one, in order; `n_fits` in all; and the `faults` in reading them.

    Each run has a `weight` and its 95% `margin` for each link, or NaN where it lacks the link.
    A run that is damaged, or a lake that has gone, is no reason to refuse the page of a run that is whole.
    """
    shown, runs, faults = network.run, [], []
    try:
        fits = _fits(lake.runs(), shown)
    except InputError as error:
        fits, faults = [], [str(error)]
    n_runs = min(max(_MOST_WEIGHTS // max(len(links), 1), 2), _MOST_RUNS)
    nearest = sorted(fits, key=lambda run: abs(run["as_of"] - shown["as_of"]))[:n_runs]
    for run in sorted(nearest, key=lambda run: run["as_of"]) if len(fits) > 1 else ():
        try:
            run_columns = {"as_of": run["as_of"].isoformat(), "is_shown": run["run_id"] == shown["run_id"]}
            runs.append(run_columns | _weights(lake, run, links))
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


def _weights(lake: Lake, run: Record, links: pa.Table) -> dict[str, pa.Array]:
    links_then = with_leads(lake.read("edges", run), lake.read("leads", run))
    links_then = with_link(links_then.select(["source", "target", "lag", "weight", "std_error"]), links)
    values = np.full((2, len(links)), np.nan)
    values[:, np.array(links_then["link"])] = (
        numbers(links_then, "weight"),
        Z95 * numbers(links_then, "std_error"),
    )
    return {"weight": pa.array(values[0].round(3)), "margin": pa.array(values[1].round(3))}
