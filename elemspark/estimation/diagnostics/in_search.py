"""What the search for neighbours has to tell."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

import pyarrow as pa

from elemspark.estimation.search.edges import Pair
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Neighbourhood, Search
from elemspark.util.errors import listing

_MOST_NAMED = 8


def statuses(searched: Search, features: Features) -> dict[str, str]:
    """Of the variables that were set aside."""
    return {
        features.variables[at].name: _status(one, features) for at, one in sorted(searched.redundant.items())
    }


def notices(searched: Search, features: Features) -> list[str]:
    names, found = [variable.name for variable in features.variables], []
    for status, text in (("duplicate", "a copy of another"), ("collinear", "a function of others")):
        own = [one for _, one in sorted(searched.redundant.items()) if _status(one, features) == status]
        told = [
            f"{names[one.target]!r} (of {listing((names[at] for at in one.members[1:]), 4)})"
            for one in own[:_MOST_NAMED]
        ]
        if own:
            more = f" and {len(own) - len(told):,} more" * (len(own) > len(told))
            found.append(
                f"Joined only to what determines it, as it is {text}, exactly or but for rounding: "
                f"{', '.join(told)}{more}. To have it take their edges instead, --exclude one of those."
            )
    if capped := sorted(searched.capped - searched.redundant.keys()):
        found.append(
            f"The search for neighbours hit its cap for {listing(names[at] for at in capped)}, so their "
            "edges may be incomplete, and some not direct. Lower --max-levels, raise --min-weight, or fit "
            "more rows."
        )
    return found


def heavy_tails(pairs: Collection[Pair], features: Features) -> list[str]:
    ends = Counter(end for pair in sorted(pairs) for end in pair if end < features.n_numeric)
    names = [features.variables[at].name for at, _ in ends.most_common()]
    return [
        f"A few wild rows of {listing(names)} outweigh all the others, which leaves {len(pairs):,} of their "
        "pairs with no edge. To let the other rows count, add --transform rank."
    ] * bool(names)


def hubs_among_factors(edges: pa.Table, features: Features) -> list[str]:
    """A hub trades edges for loadings at no cost in likelihood. Only the columns it misses can stop that."""
    degrees = Counter(edges["source"].to_pylist() + edges["target"].to_pylist())
    hubs = [name for name, degree in degrees.most_common() if 2 * degree > len(features)]
    return [
        f"The edges of {listing(hubs)} reach most columns, so they cannot be told from a factor, and the "
        "weaker ones may be wrong. For the graph of the others, name such a column in --adjust."
    ] * bool(hubs)


def _status(one: Neighbourhood, features: Features) -> str:
    widths = features.shapes.widths[one.members]
    return "duplicate" if len(widths) == 2 and widths[0] == widths[1] else "collinear"
