"""What the search for neighbours has to tell."""

from __future__ import annotations

from collections import Counter

import pyarrow as pa

from elemspark.model.features import Features
from elemspark.model.neighbourhood import Neighbourhood, Search
from elemspark.util.notices import Notice, notice_on


def statuses(searched: Search, features: Features) -> dict[str, str]:
    """Of the variables that were set aside."""
    return {
        features.variables[i].name: _status(one, features) for i, one in sorted(searched.redundant.items())
    }


def notices(searched: Search, features: Features) -> list[Notice]:
    names, notices = features.names.to_pylist(), []
    for status in ("duplicate", "collinear"):
        sources = [
            (names[target], [names[member] for member in regression.members[1:]])
            for target, regression in sorted(searched.redundant.items())
            if _status(regression, features) == status
        ]
        notices += notice_on(status, (name for name, _ in sources), sources=sources)
    capped = sorted(searched.capped - searched.redundant.keys())
    return notices + notice_on("search_capped", (names[i] for i in capped))


def hubs_among_factors(edges: pa.Table, features: Features) -> list[Notice]:
    """A hub trades edges for loadings at no cost in likelihood. Only the columns it misses can stop that."""
    degrees = Counter(edges["source"].to_pylist() + edges["target"].to_pylist())
    hubs = [name for name, degree in degrees.most_common() if 2 * degree > len(features)]
    return notice_on("hub_as_factor", hubs)


def _status(one: Neighbourhood, features: Features) -> str:
    widths = features.shapes.widths[one.members]
    return "duplicate" if len(widths) == 2 and widths[0] == widths[1] else "collinear"
