"""One variable's regression on its candidates, and all the regressions as one matrix."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Bools, Floats, Ints, Sparse, spans

_TOGETHER = 2**14  # regressions whose arrays are joined in one step


@dataclass(frozen=True, slots=True)
class Neighbourhood:
    """The outcome of a stepwise regression.

    Each candidate is tested given the other selected ones. Its `statistic` is χ² with `df` degrees of
    freedom, or NaN where it could not be tested. `effect` and `error` are its weight and that weight's
    standard error. `slopes` (target features x candidate features) has the coefficients that a candidate has,
    or would have if it were added.
    """

    target: int
    candidates: Ints
    selected: Bools
    statistic: Floats
    df: Ints
    effect: Floats
    error: Floats
    slopes: Floats
    residual: Floats

    @classmethod
    def untested(cls, target: int, neighbours: Ints, slopes: Floats, residual: Floats) -> Neighbourhood:
        ones, unknown = np.ones(len(neighbours), np.int16), np.full(len(neighbours), np.nan)
        return cls(target, neighbours, ones > 0, unknown, ones, unknown, unknown, slopes, residual)

    def __reduce__(self) -> tuple[Any, ...]:
        """As one buffer. A million come back from tasks, and eight pickled arrays take 5 KB and 100 µs."""
        reals = (self.statistic, self.effect, self.error, self.slopes.ravel(), self.residual.ravel())
        parts = (
            np.concatenate(reals),
            np.concatenate((self.candidates, self.df), dtype=np.int32),
            self.selected,
        )
        content = b"".join([part.tobytes() for part in parts])
        return _from_buffer, (self.target, len(self.candidates), *self.slopes.shape, content)

    @property
    def members(self) -> Ints:
        """The target, and then the selected candidates."""
        return np.append(self.target, self.candidates[self.selected])

    def selecting(self, selected: Bools) -> Neighbourhood:
        return replace(self, selected=selected)

    def slopes_on(self, candidate: int, shapes: Shapes) -> Floats:
        """The block of slopes on one candidate, which is empty for any other variable."""
        return self.slopes.compress((self.candidates == candidate).repeat(shapes.widths[self.candidates]), 1)


def _from_buffer(target: int, m: int, height: int, width: int, content: bytes) -> Neighbourhood:
    def at(offset: int, shape: Any, kind: type = np.float64) -> Any:
        return np.ndarray(shape, kind, content, offset)

    whole = 8 * (3 * m + height * (width + height))
    return Neighbourhood(
        target,
        at(whole, m, np.int32),
        at(whole + 8 * m, m, np.bool_),
        at(0, m),
        at(whole + 4 * m, m, np.int32),
        at(8 * m, m),
        at(16 * m, m),
        at(24 * m, (height, width)),
        at(24 * m + 8 * height * width, (height, height)),
    )


@dataclass(frozen=True)
class Search:
    """Each variable's regression. `redundant` has those set aside as functions of others, with theirs.

    `capped` has the variables whose search was stopped by a limit.
    """

    neighbourhoods: dict[int, Neighbourhood]
    redundant: dict[int, Neighbourhood]
    capped: set[int] = field(default_factory=set)

    @property
    def n_pairs(self) -> float:
        return len(self.neighbourhoods) * (len(self.neighbourhoods) - 1) / 2


def side_by_side(fits: list[Neighbourhood], *names: str) -> Iterator[tuple[list[Neighbourhood], list[Any]]]:
    """Some regressions at a time: those, and for all their candidates the target and these arrays."""
    for span in spans(len(fits), _TOGETHER):
        some = fits[span]
        targets = np.repeat([one.target for one in some], [len(one.candidates) for one in some])
        yield some, [targets, *(np.concatenate([getattr(one, name) for one in some]) for name in names)]


def as_matrix(entries: Iterable[tuple[Floats, Ints, Ints]], size: int) -> Sparse:
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape=(size, size))


def coefficients(regressions: Iterable[Neighbourhood], shapes: Shapes) -> Sparse:
    """Features x features: each target's slopes on its selected neighbours."""
    fits = list(regressions)
    entries: list[tuple[Floats, Ints, Ints]] = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
    single = [one for one in fits if len(one.slopes) == 1]
    for some, (targets, candidates, selected) in side_by_side(single, "candidates", "selected"):
        slopes, widths = np.concatenate([one.slopes for one in some], axis=1)[0], shapes.widths[candidates]
        rows, columns = (
            np.repeat(shapes.starts[targets[selected]], widths[selected]),
            shapes.features_of(candidates[selected]),
        )
        entries.append((slopes[np.repeat(selected, widths)], rows, columns))
    for one in (one for one in fits if len(one.slopes) > 1):
        columns = shapes.features_of(one.candidates[one.selected])
        rows = np.arange(shapes.starts[one.target], shapes.starts[one.target + 1])
        slopes = one.slopes[:, np.repeat(one.selected, shapes.widths[one.candidates])]
        entries.append((slopes.ravel(), np.repeat(rows, len(columns)), np.tile(columns, len(rows))))
    return as_matrix(entries, int(shapes.starts[-1]))
