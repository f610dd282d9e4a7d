"""Rows in the form that the kernels take, whichever reader they came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.util.arrays import Floats, Ints, Sparse, spans, starts
from elemspark.util.errors import InputError

Key = tuple[str | None, ...]  # a row's levels in the columns that are aggregated by
STRIP_CELLS = 2**18  # are worked on in one call. With fewer, threads wait for Python's lock


@dataclass(frozen=True)
class Labels:
    """A categorical column. A code is a position in `levels`; `len(levels)` marks a missing cell."""

    codes: Ints
    levels: Sequence[str]

    def to_arrow(self) -> pa.Array:
        return pa.array([*self.levels, None], pa.string()).take(self.codes)


@dataclass(frozen=True)
class Batch:
    """Some rows of a table.

    `parts` side by side hold the `numeric` columns, with NaN for a missing cell. A part is one column
    (1-d), several (2-d) or a CSR array, of any number type, so that readers need not copy their buffers.

    A sample also needs each row's place in the table's order, the whole numbers in columns of `identifiers`,
    and the number of the `task` that read them, where the tasks may be many.
    Under --time or --entity, rows have the keys `entities` and `times`. `weights` are above 0.
    Where a scan keeps sums by period, each row has its number in `periods`.
    The levels of the `uncounted` columns get no sums. Nor do the `unsummed` numbers, which a sample keeps.
    The `carried` columns are as they came.
    """

    n_rows: int
    numeric: tuple[str, ...]
    parts: Sequence[Any]
    categorical: tuple[str, ...] = ()
    labels: Sequence[Labels] = ()
    keys: Sequence[Labels] = ()
    places: Ints | None = None
    identifiers: Mapping[str, Ints] = field(default_factory=dict)
    task: int = 0
    entities: Ints | None = None
    times: Floats | None = None
    weights: Floats | None = None
    uncounted: frozenset[str] = frozenset()
    unsummed: Mapping[str, Floats] = field(default_factory=dict)
    periods: Ints | None = None
    carried: Sequence[pa.Array] = ()

    @cached_property
    def is_sparse(self) -> bool:
        return any(not isinstance(part, np.ndarray) for part in self.parts)

    def fill(self, out: Floats, rows: slice, centre: Floats) -> None:
        """Write the numeric cells of `rows`, less `centre`, to `out`."""
        if self.parts and out.flags.f_contiguous and len(self.parts) == self._n_lone:
            # One call and not one a column, as threads pay each time that they hand over Python's lock.
            np.concatenate([part[rows] for part in self.parts], out=out.T.reshape(-1))
            if centre.any():
                out -= centre
            return
        at = 0
        for part in self.parts:
            if part.ndim == 1:
                np.subtract(part[rows], centre[at], out=out[:, at], dtype=np.float64)
                at += 1
            else:
                cells = part[rows] if isinstance(part, np.ndarray) else part[rows].toarray()
                here = slice(at, at + part.shape[1])
                np.subtract(cells, centre[here], out=out[:, here], dtype=np.float64)
                at = here.stop

    def dense(self, rows: slice | None = None) -> Floats:
        """A new column-major float64 matrix of the numeric cells."""
        rows = rows or slice(0, self.n_rows)
        out = np.empty((rows.stop - rows.start, len(self.numeric)), order="F")
        self.fill(out, rows, np.zeros(len(self.numeric)))
        return out

    def columns(self, positions: Ints) -> list[Any]:
        """Some numeric columns of a dense batch, each contiguous."""
        first = self._first_columns
        owners, columns = np.searchsorted(first, positions, "right") - 1, []
        for owner in np.unique(owners).tolist():
            part = self.parts[owner]
            within = positions[owners == owner] - first[owner]
            if part.ndim == 1:
                columns.append(part)
            else:
                columns += [part[:, i] for i in within] if part.flags.f_contiguous else list(part.T[within])
        return columns

    def only(self, numeric: slice) -> Batch:
        """These numeric columns of a dense batch, with no copy."""
        if self._n_lone == len(self.parts):
            return Batch(self.n_rows, self.numeric[numeric], self.parts[numeric])
        first = self._first_columns
        within = range(
            np.searchsorted(first, numeric.start, "right") - 1, np.searchsorted(first, numeric.stop)
        )
        parts = [
            part if part.ndim == 1 else part[:, max(numeric.start - first[i], 0) : numeric.stop - first[i]]
            for i in within
            for part in [self.parts[i]]
        ]
        return Batch(self.n_rows, self.numeric[numeric], parts)

    def strips(self, n_rows: int) -> list[tuple[slice, Batch]]:
        """The numeric columns, a few at a time, so that so many rows of a strip stay in the cache."""
        p, width = len(self.numeric), STRIP_CELLS // max(n_rows, 1)
        if self.is_sparse or p <= width:
            return [(slice(0, p), self)]
        return [(span, self.only(span)) for span in spans(p, width)]

    @cached_property
    def _n_lone(self) -> int:
        """The parts that are one column."""
        return sum(part.ndim == 1 for part in self.parts)

    @cached_property
    def _first_columns(self) -> Ints:
        return starts(np.array([1 if part.ndim == 1 else part.shape[1] for part in self.parts]))

    def compressed(self) -> Sparse:
        """A new float64 CSC array of the numeric cells."""
        blocks = [sparse.csc_array(part[:, None] if part.ndim == 1 else part) for part in self.parts]
        return sparse.csc_array(sparse.hstack(blocks, format="csc", dtype=np.float64))

    def take(self, rows: Ints | slice) -> Batch:
        labels, keys = (
            [Labels(one.codes[rows], one.levels) for one in some] for some in (self.labels, self.keys)
        )
        return replace(
            self,
            n_rows=rows.stop - rows.start if isinstance(rows, slice) else len(rows),
            parts=[_taken(part, rows) for part in self.parts],
            labels=labels,
            keys=keys,
            places=None if self.places is None else self.places[rows],
            identifiers={name: values[rows] for name, values in self.identifiers.items()},
            entities=None if self.entities is None else self.entities[rows],
            times=None if self.times is None else self.times[rows],
            weights=None if self.weights is None else self.weights[rows],
            periods=None if self.periods is None else self.periods[rows],
            carried=[array[rows] if isinstance(rows, slice) else array.take(rows) for array in self.carried],
            unsummed={name: values[rows] for name, values in self.unsummed.items()},
        )

    def in_order_of(self, rows: Ints) -> Batch:
        """`take`, with dense numbers as one part, which is far cheaper to slice again and again."""
        if self.is_sparse or len(self.parts) < 2:
            return self.take(rows)
        cells = np.empty((len(self.numeric), len(rows)))
        for line, values in zip(cells, self.columns(np.arange(len(cells))), strict=True):
            np.take(values.astype(np.float64, copy=False), rows, out=line, mode="clip")
        return replace(replace(self, parts=[]).take(rows), parts=[cells.T])

    def groups(self) -> Iterator[tuple[Key, Batch]]:
        """The rows of each key that has any, in their order. With no `keys`, all rows have the key ()."""
        if not self.n_rows:
            return
        if not self.keys:
            yield (), self
            return
        codes = np.array([key.codes for key in self.keys])
        order, levels = np.lexsort(codes), [[*key.levels, None] for key in self.keys]
        for rows in np.split(order, 1 + np.flatnonzero(np.diff(codes[:, order]).any(axis=0))):
            yield (
                tuple(level[code] for level, code in zip(levels, codes[:, rows[0]], strict=True)),
                self.take(rows),
            )

    def under_policy(self, missing: str) -> Batch:
        """These rows under a `--missing` policy."""
        if missing in ("pairwise", "level"):
            return self
        gaps = [_gaps(part) for part in self.parts]
        gaps += [(column.codes == len(column.levels))[:, None] for column in self.labels]
        if missing == "drop":
            return self.take(np.flatnonzero(sum(np.ravel(gap.sum(axis=1)) for gap in gaps) == 0))
        per_column = np.concatenate([np.ravel(gap.sum(axis=0)) for gap in gaps])
        if per_column.any():
            name = (self.numeric + self.categorical)[int(np.flatnonzero(per_column)[0])]
            raise InputError(
                f"Column {name!r} has missing cells, and --missing is 'error'. "
                "Fill them, or use --missing pairwise or drop."
            )
        return self


def _taken(part: Any, rows: Ints | slice) -> Any:
    return part[rows] if isinstance(rows, slice) or part.ndim > 1 else part.take(rows)  # which is faster


def _gaps(part: Any) -> Any:
    if isinstance(part, np.ndarray):
        return np.isnan(part[:, None] if part.ndim == 1 else part)
    return sparse.csr_array((np.isnan(part.data), part.indices, part.indptr), shape=part.shape)
