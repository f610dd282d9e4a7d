"""The map from a column's values to normal scores."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from elemspark.util.arrays import Bools, Floats
from elemspark.util.redaction import LEAST_ROWS

_WITHIN_A_STEP = (3 - 5**0.5) / 2  # irrational, so that a knot is no value of a column in whole cents


@dataclass(frozen=True)
class Knots:
    """A rising, piecewise linear map from a column's values to normal scores.

    Those of a scan say which `values` are `tied`: so many rows have one that it is no row's own.
    Beyond the outer knots it goes on at the slope of its tail: `straight`, so that a value counts as far as
    it is, or else levelling off, so that one wild cell cannot outweigh a fit's other rows.
    """

    values: Floats
    scores: Floats
    tied: Bools | None = None
    straight: bool = False

    @property
    def at_zero(self) -> float:
        return float(np.interp(0, self.values, self.scores)) if len(self.values) else 0

    def keeping_zeros(self) -> Knots:
        """Moved so that a sparse column stays sparse. No correlation changes by that."""
        return replace(self, scores=self.scores - self.at_zero) if 0 in self.values else self

    def concealed(self) -> Knots:
        """Nearly the same map, with no row's own value as a knot. It may be stored.

        The tied values stay. Every third step between two others gets a knot inside it, and each tail goes on
        to its last score over a distance that is rounded to a power of two.
        """
        if self.tied is None or self.tied.all() or len(self.values) < 2:
            kept = np.ones(len(self.values), bool) if self.tied is None else self.tied
            return Knots(self.values[kept], self.scores[kept])
        steps = np.arange(LEAST_ROWS - 1, len(self.values) - LEAST_ROWS, LEAST_ROWS)
        steps = steps if len(steps) or self.tied.any() else np.array([len(self.values) // 2 - 1])
        steps = steps[~(self.tied[steps] | self.tied[steps + 1])]
        places = np.sort(np.append(np.flatnonzero(self.tied), steps + _WITHIN_A_STEP))
        values, scores = (
            np.interp(places, np.arange(len(points)), points) for points in (self.values, self.scores)
        )
        for end, sign in ((0, -1), (-1, 1)):
            beyond = sign * (self.values - values[end])
            if (beyond > 0).any():
                reach = sign * 2 ** np.round(np.log2(np.median(beyond[beyond > 0])))
                at = len(values) if end else 0
                values, scores = (
                    np.insert(values, at, values[end] + reach),
                    np.insert(scores, at, self.scores[end]),
                )
        return Knots(values, scores)

    def map(self, cells: Floats) -> None:
        """In place, and NaN stays. np.interp is several times as fast on values that are roughly in order."""
        with np.errstate(over="ignore"):
            coarse = (cells - self.values[len(self.values) // 2]).astype(np.float32).view(np.uint32) >> 16
        order = np.argsort(coarse.astype(np.uint16), kind="stable")
        order = order[~np.isnan(cells[order])] if len(self.values) == 1 else order
        tails = [
            (end, np.flatnonzero(sign * cells > sign * self.values[end])) for end, sign in ((0, -1), (-1, 1))
        ]
        rises = [(cells[rows] - self.values[end]) * self._tail_slope(end) for end, rows in tails]
        cells[order] = np.interp(cells[order], self.values, self.scores)
        for (_, rows), rise in zip(tails, rises, strict=True):
            cells[rows] += rise if self.straight else np.tanh(rise)

    def unmapped(self, scores: Floats) -> Floats:
        """The values that have these scores, where the tails go on straight."""
        below, above = np.minimum(scores - self.scores[0], 0), np.maximum(scores - self.scores[-1], 0)
        within = np.interp(scores, self.scores, self.values)
        return np.asarray(within + below / self._tail_slope(0) + above / self._tail_slope(-1))

    def _tail_slope(self, end: int) -> float:
        """Over the last unit of the scores, since the last few knots are too close to tell it."""
        inner = np.clip(self.scores[end] + (-1 if end else 1), self.scores[0], self.scores[-1])
        run = self.values[end] - np.interp(inner, self.scores, self.values)
        return float((self.scores[end] - inner) / run) if run else 1


def knots_in(table: pa.Table) -> dict[str, Knots]:
    """From the lake's table `quantiles`."""
    lists = table.group_by("name", use_threads=False).aggregate([("value", "list"), ("score", "list")])
    return {
        row["name"]: Knots(np.sort(row["value_list"]), np.sort(row["score_list"]))
        for row in lists.to_pylist()
    }
