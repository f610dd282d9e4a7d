"""The page of `explain`."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from elemspark.model.directness import is_direct
from elemspark.monitoring.causes import Cause
from elemspark.monitoring.explanation import Explanation
from elemspark.report.timelines import MOST_CHARTS, Chart, chart, network, time_text, write_timelines
from elemspark.table.cells import untransformed
from elemspark.util.files import Files

_WORDS = {
    "level": "moved to another level",
    "spread": "varies far more than it did",
    "relation": "no longer fits its neighbours",
    "stuck": "is stuck at one value",
    "missing": "has stopped arriving",
}


def write_explanation(found: Explanation, files: Files, path: str) -> None:
    causes, tally, names = found.standing_out, found.tally, found.monitor.scorer.names
    is_dated = ~np.isnan(found.bin_times)
    n_rows, n_alarms, scores = found.timeline.rows[:, is_dated]
    table = pa.table(
        {
            "Name": [cause.name for cause in causes],
            "Severity": [cause.severity for cause in causes],
            "What happened": [_WORDS[cause.kind or ""] for cause in causes],
            "Since": [_since(found, cause) for cause in causes],
            "Follows": [cause.follows or "" for cause in causes],
        }
    )
    sentence = f"Nothing stands out in these {tally.n_rows:,} rows."
    if causes:
        sentence = f"The likeliest cause is {causes[0].name}. It {_story(found, causes[0])}."
    caption = f"{tally.n_alarms:,} of {tally.n_rows:,} rows raise the alarm. Their episodes are shaded."
    edges, broken = found.model.tables["edges"], [names[cause.variable] for cause in causes]
    links = [
        (link["source"], link["target"])
        for links in (edges, found.model.telling_leads)
        for link in links.filter(is_direct(links)).select(["source", "target"]).to_pylist()
    ]
    write_timelines(
        files,
        path,
        table.drop_columns([] if any(cause.follows for cause in causes) else ["Follows"]),
        title="What broke",
        sentence=sentence,
        number_format=",.1f",
        notices=[],
        marked="stands out",
        contents={
            "times": found.bin_times[is_dated].tolist(),
            "dated": found.dated,
            "axis": found.clock or "row",
            "shading": (n_alarms / n_rows).tolist(),
            "overview": chart("The score over time", caption, {"score": scores / n_rows}) | {"log": True},
            "charts": [_of_suspect(found, cause) for cause in causes[:MOST_CHARTS]],
            "network": network(links, broken, {link for link in links if broken and broken[0] in link}),
        },
    )


def _since(found: Explanation, cause: Cause) -> str:
    time = found.bin_times[cause.onset]
    return "" if np.isnan(time) else time_text(time, found.clock, found.dated)


def _story(found: Explanation, cause: Cause) -> str:
    return _WORDS[cause.kind or ""] + (f", since {since}" if (since := _since(found, cause)) else "")


def _of_suspect(found: Explanation, cause: Cause) -> Chart:
    """Each point is the mean of a bin, on the scale on which the model takes the column."""
    timeline, scorer, is_dated = found.timeline, found.monitor.scorer, ~np.isnan(found.bin_times)
    name, counts = scorer.names[cause.variable], timeline.line("n_seen")[cause.variable, is_dated]

    def means(line: str) -> np.ndarray:
        return np.asarray(
            timeline.line(line)[cause.variable, is_dated] / np.where(counts > 0, counts, np.nan)
        )

    if name in scorer.cells.groups:
        lines = {"surprise at its levels": means("marginal") / 2}
    else:
        lines = {"actual": means("value"), "expected from its neighbours": means("expected")}
        if not scorer.is_constant[cause.variable]:
            lines = {
                label: untransformed(line, name, found.model.fitted_plan) for label, line in lines.items()
            }
    onset = found.bin_times[cause.onset]
    return chart(name, f"It {_story(found, cause)}.", lines, [] if np.isnan(onset) else [float(onset)])
