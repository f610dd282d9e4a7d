"""Each entity's fitted means, as the table `entities`. It names no entity, and has none with few rows."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from elemspark.model import schemas
from elemspark.summaries.temporal.stacked import Cell
from elemspark.util.arrays import Floats, Ints

LEAST_ENTITY_ROWS = 10  # behind a stored mean


def new_salt() -> str:
    return secrets.token_hex(16)


def salted(entities: Ints, salt: str) -> Ints:
    """Keyed hashes, which differ from run to run."""
    key, cells = salt.encode(), entities.astype("<i8").tobytes()
    digests = (
        hashlib.blake2b(cells[at : at + 8], digest_size=8, key=key).digest() for at in range(0, len(cells), 8)
    )
    return np.frombuffer(b"".join(digests), "<i8")


def entities_table(
    entities: Ints, cells: Collection[Cell], means: Floats, counts: Floats, salt: str
) -> pa.Table:
    """`means` and `counts` are (cells, entities). The order of the rows tells nothing."""
    keys = salted(entities, salt)
    order = np.argsort(keys)
    owners, lines = np.nonzero(counts[:, order].T >= LEAST_ENTITY_ROWS)
    names, levels = (pa.array([cell[part] for cell in cells], pa.string()).take(lines) for part in (0, 1))
    return schemas.table(
        "entities",
        {"key": keys[order][owners], "name": names, "level": levels, "mean": means[lines, order[owners]]},
    )


@dataclass(frozen=True, eq=False)
class FittedMeans:
    """`means` is (cells, keys + 1), with NaN where none is stored. The last stands for a new entity."""

    keys: Ints
    means: Floats
    salt: str

    @classmethod
    def from_table(cls, table: pa.Table, position: Mapping[Cell, int], salt: str) -> FittedMeans:
        keys, owners = np.unique(table["key"].to_numpy(), return_inverse=True)
        named = zip(table["name"].to_pylist(), table["level"].to_pylist(), strict=True)
        means = np.full((len(position) + 1, len(keys) + 1), np.nan)  # the last line takes what has no cell
        means[[position.get(cell, -1) for cell in named], owners] = table["mean"].to_numpy()
        for (name, level), line in position.items():  # a category's last cell is for new levels
            if level is None and line and np.isnan(means[line]).all() and list(position)[line - 1][0] == name:
                means[line] = 0 * means[line - 1]
        return cls(keys, means[:-1], salt)

    def for_rows(self, entities: Ints) -> Floats:
        """(cells, rows)"""
        distinct, back = np.unique(entities, return_inverse=True)
        keys = salted(distinct, self.salt)
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.asarray(self.means.take(np.where(self.keys[at] == keys, at, -1)[back], 1))
