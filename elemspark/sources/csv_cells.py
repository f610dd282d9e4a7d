"""Rows of CSV cells, whichever reader cut them: which are data, and their values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.sources.csv_dialect import Dialect, row_key
from elemspark.sources.csv_typing import Typing
from elemspark.table.drift import conformed
from elemspark.util.arrays import Bools
from elemspark.util.errors import InputError
from elemspark.util.redaction import glimpse

TOTAL = r"(?i)^(grand |sub-?)?totals?:?$|^sum:?$"


@dataclass(frozen=True)
class Cells:
    """Rows of one file as trimmed text, in one array that holds each column in turn."""

    flat: pa.Array
    dialect: Dialect

    @classmethod
    def from_columns(cls, columns: pa.Array, dialect: Dialect) -> Cells:
        return cls(pc.utf8_trim_whitespace(columns), dialect)

    @property
    def n_rows(self) -> int:
        return len(self.flat) // len(self.dialect.names)

    @cached_property
    def leading(self) -> pa.Array:
        return pc.utf8_ltrim(self.flat.slice(0, self.n_rows), "\ufeff")

    @cached_property
    def is_data(self) -> Bools:
        """For each row: it is not empty, nor of the frame, whose rows recur where files were joined."""
        n, width, frame = self.n_rows, len(self.dialect.names), self.dialect.frame
        filled = np.asarray(np.asarray(pc.binary_length(self.flat)).reshape(width, n).any(axis=0))
        suspects = np.asarray(pc.is_in(self.leading, pa.array([key[0] for key in frame], pa.string())))
        keys = {row_key(key[:width]) for key in frame}
        at = np.flatnonzero(suspects & filled)
        rest = self.flat.take((at[:, None] + n * np.arange(1, width)).ravel()).to_numpy(zero_copy_only=False)
        for row, first, others in zip(
            at, self.leading.take(at).to_pylist(), rest.reshape(len(at), width - 1), strict=True
        ):
            filled[row] = row_key([first, *others]) not in keys
        return filled

    def typed(
        self, typing: Typing, names: Sequence[str], partitions: Mapping[str, pa.Scalar]
    ) -> pa.RecordBatch:
        """The data rows in these columns."""
        totals = self.is_data & np.asarray(pc.match_substring_regex(self.leading, TOTAL))
        if totals.any() and not typing.total_is_a_level:
            raise InputError(
                f"The row that starts with {self.leading[totals.argmax()].as_py()!r} looks like a sum of "
                f"the others. Remove it; or, if it is data, name {self.dialect.names[0]!r} in --categorical "
                "or --exclude."
            )
        flat = pc.if_else(pc.is_in(self.flat, pa.array(self.dialect.missing)), None, self.flat)
        n_data, wanted = int(self.is_data.sum()), set(names)
        if n_data < self.n_rows:
            flat = flat.filter(pa.array(np.tile(self.is_data, len(self.dialect.names))))
        columns = {
            name: flat.slice(i * n_data, n_data)
            for i, name in enumerate(self.dialect.names)
            if name in wanted
        }
        return conformed({**partitions, **typing.values(columns)}, n_data, typing.schema(names))


def ragged_row(path: str, line: str, dialect: Dialect) -> InputError:
    return InputError(
        f"A row of {path} does not have the header's {len(dialect.names)} cells: {glimpse(line)}. "
        "Correct it; or add --option multiLine=true if quoted cells hold line breaks, "
        'or escape=\\ if they hold \\".'
    )
