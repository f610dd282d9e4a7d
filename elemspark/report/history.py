"""The weights that a run's links had in the lake's other fits, and the links that only those fits found."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, time
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.lake.runs import Lake
from elemspark.lake.store import Pruned
from elemspark.model.model import Model
from elemspark.model.schemas import Record
from elemspark.report.links import KEYS, Z95, numbers, with_leads, with_link
from elemspark.util.errors import InputError

_MOST_RUNS = 60
_MOST_WEIGHTS = 600_000  # of all runs together, which adds about 2 MB to the page; as many for absent links


def history(network: Model, lake: Lake | None, links: pa.Table) -> dict[str, Any]:
    """Gather the `runs` that are nearest to this one, in order, and the links that are `absent` from this.

    Each run has a `weight` and its 95% `margin` for each of the `links` and then for each absent one, or NaN
    where it lacks that link. `n_fits` counts the lake's fits, and `faults` says which could not be read.
    A run that is damaged, or a lake that has gone, is no reason to refuse the page of a run that is whole.
    """
    shown, faults, found = network.run, list[str](), list[tuple[Record, pa.Table]]()
    try:
        fits = _fits(lake.runs(), shown) if lake else []
    except InputError as error:
        fits, faults = [], [str(error)]
    for run in _nearest(fits, shown, len(links)):
        assert lake is not None
        try:
            found.append((run, _links_then(lake, run, shown)))
        except Pruned:
            continue
        except InputError as error:
            faults.append(str(error))
    absent = _absent(network, found)
    held = absent.slice(0, _MOST_WEIGHTS // max(len(found), 1))
    followed = pa.concat_tables([links.select(KEYS), held])
    runs = [
        {"as_of": text, "is_shown": run["run_id"] == shown["run_id"]}
        | {"is_earlier": run["as_of"] < shown["as_of"]}
        | _weights(links_then, followed)
        for (run, links_then), text in zip(
            found, _told_apart([run["as_of"] for run, _ in found]), strict=True
        )
    ]
    return {
        "runs": runs,
        "absent": {key: held[key] for key in KEYS},
        "is_cut": len(held) < len(absent),
        "n_fits": len(fits),
        "faults": faults,
    }


def _fits(runs: list[Record], shown: Any) -> list[Record]:
    """One for each `as_of`: the run that is shown, or else the newest, as a rerun replaces its day."""
    fits = sorted(
        (run for run in runs if run["kind"] == "fit"), key=lambda run: run["run_id"] == shown["run_id"]
    )
    return list({run["as_of"]: run for run in fits}.values())


def _nearest(fits: list[Record], shown: Any, n_links: int) -> list[Record]:
    """Choose as many as the page has room for, in the order of time. One alone is no history."""
    if len(fits) < 2:
        return []
    fits = sorted(fits, key=lambda run: abs(run["as_of"] - shown["as_of"]))
    n_links = max(n_links, fits[1]["n_edges"], 1)
    return sorted(fits[: min(max(_MOST_WEIGHTS // n_links, 2), _MOST_RUNS)], key=lambda run: run["as_of"])


def _links_then(lake: Lake, run: Record, shown: Any) -> pa.Table:
    """A lag of another step is another length of time, so such leads are left out."""
    leads = lake.read("leads", run)
    leads = leads if run["step"] == shown["step"] else leads.slice(0, 0)
    return with_leads(lake.read("edges", run), leads).select([*KEYS, "weight", "std_error"])


def _absent(network: Model, found: Sequence[tuple[Record, pa.Table]]) -> pa.Table:
    """List the other fits' links that this fit lacks: the last to vanish first, and then the strongest."""
    own = with_leads(network.tables["edges"], network.tables["leads"]).select(KEYS)
    if not found or network.run["kind"] == "diff":
        return own.slice(0, 0)
    parts = []
    for i, (run, links_then) in enumerate(found):
        part = links_then.join(own, KEYS, join_type="left anti")
        # The weight breaks ties within a run, as it is at most 1.
        rank = (2 * i if run["as_of"] < network.run["as_of"] else -2) + np.abs(numbers(part, "weight"))
        parts.append(part.select(KEYS).append_column("rank", pa.array(rank)))
    ranked = pa.concat_tables(parts).group_by(KEYS).aggregate([("rank", "max")])
    return ranked.sort_by([("rank_max", "descending"), *((key, "ascending") for key in KEYS)]).select(KEYS)


def _weights(links_then: pa.Table, followed: pa.Table) -> dict[str, pa.Array]:
    links_then, values = with_link(links_then, followed), np.full((2, len(followed)), np.nan)
    values[:, np.array(links_then["link"])] = (
        numbers(links_then, "weight"),
        Z95 * numbers(links_then, "std_error"),
    )
    return {"weight": pa.array(values[0].round(3)), "margin": pa.array(values[1].round(3))}


def _told_apart(times: Sequence[datetime]) -> list[str]:
    """Write distinct times as coarsely as keeps them distinct."""
    if all(one.time() == time() for one in times):
        return [f"{one:%Y-%m-%d}" for one in times]
    forms = (
        [one.replace(tzinfo=None).isoformat(" ", unit) for one in times]
        for unit in ("minutes", "seconds", "milliseconds", "microseconds")
    )
    return next(texts for texts in forms if len(set(texts)) == len(texts))
