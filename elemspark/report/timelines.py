"""What the pages of `explain` and `changes` share: charts over time, and a network with its broken part."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timezone
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.report.labels import short_names
from elemspark.report.output import write_view
from elemspark.report.page import rendered
from elemspark.table.time_index import times_as_given
from elemspark.util.arrays import Floats
from elemspark.util.files import Files

MOST_CHARTS = 8
_MOST_NODES, _MOST_LISTED = 60, 30

Chart = dict[str, Any]
Link = tuple[str, str]


def chart(title: str, caption: str, lines: dict[str, Floats], marks: Iterable[float] = ()) -> Chart:
    """Up to two lines by their labels, with a value for each time. `marks` are times to point out."""
    values = [[value if np.isfinite(value) else None for value in line.tolist()] for line in lines.values()]
    return {"title": title, "caption": caption, "labels": list(lines), "values": values, "marks": list(marks)}


def network(links: Sequence[Link], broken: Sequence[str], changed: Collection[Link] = ()) -> dict[str, Any]:
    """The `broken` variables, gravest first, and as many of the nearest others as can be read."""
    shown = dict.fromkeys(broken[: _MOST_NODES // 2] or [name for link in links[:1] for name in link])
    for _ in range(2):
        near = [name for link in links if not shown.keys().isdisjoint(link) for name in link]
        shown = dict.fromkeys([*shown, *near])
    names = list(shown | dict.fromkeys(name for link in links for name in link))
    position, marked = {name: i for i, name in enumerate(names[:_MOST_NODES])}, set(broken)
    return {
        "nodes": [
            {"name": name, "short": short, "broken": name in marked}
            for name, short in zip(position, short_names(list(position)), strict=True)
        ],
        "links": [
            {"source": position[first], "target": position[second], "broken": (first, second) in changed}
            for first, second in dict.fromkeys(links)
            if first in position and second in position and first != second
        ],
        "n_hidden": len(names) - len(position),
    }


def time_text(time: float, clock: str | None, dated: bool) -> str:
    value = times_as_given(np.array([time]), dated)[0].as_py()
    return f"{value:%Y-%m-%d %H:%M:%S} UTC" if dated else f"{clock or 'row'} {value:.12g}"


def write_timelines(
    files: Files, path: str, table: pa.Table, contents: dict[str, Any], **values: Any
) -> None:
    """Write the page, with the first rows of the `table`. `timelines.html` says which values it takes."""
    rows = table[:_MOST_LISTED].to_pylist()
    page = rendered(
        "timelines.html",
        rows=rows,
        n_more=len(table) - len(rows),
        today=datetime.now(timezone.utc),
        contents=contents | {"table": [table.column_names, *(list(row.values()) for row in rows)]},
        **values,
    )
    write_view(files, path, page.encode())
