"""Rows as lakes really have them, from a planted graph. Each kind leaves the graph as it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elemspark.simulation.planted import Planted
from elemspark.util.arrays import Floats
from elemspark.util.errors import InputError

# Each kind's parameter: what it is, its default, and the open range that it must lie in.
_PARAMETERS = {
    "autoregressive": ("the share of a row that the next one carries", 0.9, 0, 1),
    "repeated": ("how often each row is written", 5, 0, np.inf),
    "clustered": ("the number of clusters", 200, 0, np.inf),
    "heavy-tailed": ("the degrees of freedom", 3, 0, np.inf),
    "scaled": ("the deviation of the log of a row's scale", 1, 0, 10),
    "volatile": ("the share of the log of a row's scale that the next one carries", 0.98, 0, 1),
}
ROW_KINDS = ("independent", "sorted", *_PARAMETERS, "random-walk")
_FOR_CATEGORIES = ("independent", "sorted", "repeated")
_VOLATILITY = 0.6  # the deviation of the log of a volatile row's scale


@dataclass(frozen=True)
class Process:
    """A table of `n_rows`, made in pieces of `piece_rows` that need not wait for each other."""

    model: Planted
    n_rows: int
    seed: int = 0
    kind: str = "independent"
    parameter: float | None = None
    piece_rows: int = 2**62

    def __post_init__(self) -> None:
        if self.model.categorical.any() and self.kind not in _FOR_CATEGORIES:
            raise InputError(f"Only numbers can be {self.kind}. Use --kind gaussian, or another --row-kind.")
        if self.parameter is None:
            return
        if self.kind not in _PARAMETERS:
            raise InputError(f"--row-kind {self.kind} has no parameter. Remove --row-parameter.")
        meaning, _, low, high = _PARAMETERS[self.kind]
        if not low < self.parameter < high:
            raise InputError(f"--row-parameter is {meaning}. Give a number above {low} and below {high}.")

    def sample(self, rows: slice | None = None) -> Floats:
        """(rows, variables) One piece, or all. A series that forgets its past starts anew in each piece."""
        rows = rows or slice(0, self.n_rows)
        rng, at = np.random.default_rng([self.seed, rows.start]), np.arange(rows.start, rows.stop)
        value = self.parameter or _PARAMETERS.get(self.kind, ("", 0))[1]
        if self.kind == "repeated":
            originals = at // int(np.ceil(value))
            distinct = self.model.sample(originals[-1] - originals[0] + 1, rng)
            return np.asarray(distinct[originals - originals[0]])
        x, column = self.model.sample(len(at), rng), (len(at), 1)
        kinds: dict[str, Callable[[], Floats]] = {
            "independent": lambda: x,
            "sorted": lambda: x[np.argsort(x[:, 0], kind="stable")],
            "autoregressive": lambda: _carried(x, value),
            "clustered": lambda: x + self._shared(count := int(np.ceil(value)))[at * count // self.n_rows],
            "heavy-tailed": lambda: x / np.sqrt(rng.chisquare(value, column) / value),
            "scaled": lambda: x * rng.lognormal(0, value, column),
            "volatile": lambda: x * np.exp(_VOLATILITY * _carried(rng.standard_normal(column), value)),
            "random-walk": lambda: self._walk(x, rows.start // self.piece_rows),
        }
        return kinds[self.kind]()

    def _shared(self, count: int) -> Floats:
        """Draws that are the same in every piece."""
        return self.model.sample(count, np.random.default_rng([self.seed, 0, 1]))

    def _walk(self, steps: Floats, piece: int) -> Floats:
        """Each piece's whole move is a shared draw, and its steps are conditioned on adding up to that."""
        moves = self._shared(-(-self.n_rows // self.piece_rows))
        steps = steps - steps.mean(axis=0) + moves[piece] / np.sqrt(len(steps))
        return np.asarray(np.sqrt(self.piece_rows) * moves[:piece].sum(axis=0) + steps.cumsum(axis=0))


def _carried(noise: Floats, carry: float) -> Floats:
    """xₜ = φxₜ₋₁ + √(1 − φ²) εₜ, which has the distribution of ε from its first row on."""
    from scipy.signal import lfilter  # which takes half a second to import

    shocks = np.vstack([noise[:1], np.sqrt(1 - carry**2) * noise[1:]])
    return np.asarray(lfilter([1], [1, -carry], shocks, axis=0))
