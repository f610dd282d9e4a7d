"""One task of the tile solver: two panels of variables multiplied, and thresholded while in the cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.covariance.integers import Tiles, integer_tiles
from elemspark.covariance.scratch_rows import Band, ScratchRows
from elemspark.covariance.screening import Entries, Leaders, block_sizes
from elemspark.summaries.shards import Read
from elemspark.util.arrays import Floats, Ints, Sparse, runs_within, starts

PANEL_BYTES = 2**28  # of one panel's cells in one band
_TILE = 1024  # features a side: 4 MB, which is still cached when it is compared
_FEW_PASS = 0.005
_SPARSE_ENTRIES = 2**22  # in one tile of sparse rows


@dataclass(frozen=True)
class Panel:
    """Some `variables`, which rise. Their features are sums of the scratch rows' features.

    widths    (variables,)
    recipes   (own features, all features)   the sums
    shared    (own features, k)              two features' correlation is their mean product less these's
    floors    (variables,)                   below which a correlation is of no interest
    """

    variables: Ints
    widths: Ints
    recipes: Sparse
    shared: Floats
    floors: Floats

    @cached_property
    def starts(self) -> Ints:
        return starts(self.widths)

    def sources(self, data: ScratchRows) -> Ints:
        """The variables that it is made of."""
        return data.shapes.variables_of(self.recipes.indices)

    def cells(self, data: ScratchRows, read: Read, band: Band) -> Any:
        """(features, rows) over √n. Residuals have many sources, which are read a panel's worth at a time."""
        sources, total = self.sources(data), None
        for span in runs_within(data.shapes.widths[sources], max(self.starts[-1], _TILE)):
            cells = data.filled(read, sources[span], band).astype(np.float32, copy=False)
            weights = self.recipes[:, data.shapes.features_of(sources[span])] * data.n_rows**-0.5
            weights = weights.astype(np.float32)
            if (
                not data.is_sparse
                and weights.shape[0] == len(cells) == weights.nnz
                and weights.diagonal().all()
            ):
                part = np.multiply(cells, weights.diagonal()[:, None], out=cells)
            else:
                part = weights @ cells
            total = part if total is None else total + part
        return total

    def features(self, variables: slice) -> slice:
        return slice(self.starts[variables.start], self.starts[variables.stop])


@dataclass(frozen=True)
class Sweep:
    """The `left` panel against each of `others`, or with none against itself, keeping `count` a variable.

    With `both_ways`, the others' variables keep theirs too. Unless `exact`, cells may be rounded to 8 bits.
    """

    left: Panel
    others: Sequence[Panel]
    count: int
    both_ways: bool
    exact: bool = False

    def sources(self, data: ScratchRows) -> Ints:
        return np.unique(np.concatenate([one.sources(data) for one in (self.left, *self.others)]))


def swept(data: ScratchRows, read: Read, sweep: Sweep) -> Entries:
    """The largest correlations as (value, variable, other); or `block_sizes`, where variables are blocks."""
    left, panels = sweep.left, sweep.others or [sweep.left]
    bands = list(data.bands(max(one.starts[-1] for one in (left, *panels)), PANEL_BYTES))
    held = left.cells(data, read, bands[0]) if len(bands) == 1 else None
    leaders, found = Leaders(left.floors, sweep.count), []

    def tiles(first: Any, second: Any) -> Tiles:
        rounded = None if sweep.exact or data.is_sparse else integer_tiles(first, second)
        return rounded or (lambda above, beside: first[above] @ second[beside].T)

    def operands(right: Panel) -> Iterator[tuple[Any, Any]]:
        for band in bands:
            cells = left.cells(data, read, band) if held is None else held
            yield cells, cells if right is left else right.cells(data, read, band)

    for right in panels:
        theirs = leaders if right is left else Leaders(right.floors, sweep.count) if sweep.both_ways else None
        if data.is_sparse and not data.shapes.levels:
            _sparse_tiles(left, right, operands(right), leaders, None if right is left else theirs)
        else:
            _dense_tiles(
                left, right, starmap(tiles, operands(right)), len(bands), leaders, theirs, data.shapes.n_rows
            )
        if theirs and theirs is not leaders:
            found.append(_named(theirs.entries(), right))
    values, owners, others = map(np.concatenate, zip(_named(leaders.entries(), left), *found, strict=True))
    return values, owners, others


def _named(entries: Entries, panel: Panel) -> Entries:
    return entries[0], panel.variables[entries[1]].astype(np.int32), entries[2]


def _dense_tiles(
    left: Panel,
    right: Panel,
    by_band: Iterator[Tiles],
    n_bands: int,
    leaders: Leaders,
    theirs: Leaders | None,
    n_rows: int,
) -> None:
    """A tile is finished with the last band. Of a panel against itself, only one triangle is made."""
    places = [
        (rows, columns)
        for rows in runs_within(left.widths, _TILE)
        for columns in runs_within(right.widths, _TILE)
        if right is not left or rows.start <= columns.start
    ]
    sums: dict[int, Floats] = {}
    for band, tiles in enumerate(by_band, 1):
        for i, (rows, columns) in enumerate(places):
            above, beside = left.features(rows), right.features(columns)
            tile: Any = tiles(above, beside)
            tile = tile if isinstance(tile, np.ndarray) else tile.toarray()
            if band > 1:
                tile += sums.pop(i)
            if band < n_bands:
                sums[i] = tile
                continue
            if left.shared.size:
                tile -= np.dot(left.shared[above], right.shared[beside].T)
            if tile.shape != (rows.stop - rows.start, columns.stop - columns.start):
                tile = block_sizes(tile, left.widths[rows], right.widths[columns], n_rows)
            ours, others = left.variables[rows], right.variables[columns]
            if ours[0] <= others[-1] and others[0] <= ours[-1]:
                tile[np.intersect1d(ours, others, assume_unique=True, return_indices=True)[1:]] = 0
            sides = [(leaders, rows, others)]
            if theirs and (right is not left or rows != columns):
                sides.append((theirs, columns, ours))
            _offer(tile, sides)


def _offer(tile: Floats, sides: Sequence[tuple[Leaders, slice, Ints]]) -> None:
    """To the leaders of each axis. Where few entries pass the lowest floor, one search serves both."""
    sizes = np.abs(tile)
    passing = sizes > min(leaders.floors[span].min() for leaders, span, _ in sides)
    where = None
    if np.count_nonzero(passing) <= _FEW_PASS * tile.size:
        where = np.divmod(np.flatnonzero(passing), tile.shape[1])
    for axis, (leaders, span, others) in enumerate(sides):
        if where is None:
            leaders.look(tile, sizes, span.start, others, axis)
        else:
            leaders.add((tile[where], span.start + where[axis], others[where[1 - axis]]))


def _sparse_tiles(
    left: Panel, right: Panel, operands: Iterator[tuple[Any, Any]], leaders: Leaders, theirs: Leaders | None
) -> None:
    """Visits only the pairs that share a row, and those whose `shared` parts alone could pass a floor."""
    norms = np.linalg.norm(right.shared, axis=1)
    order, least = np.argsort(-norms), min(left.floors.min(), right.floors.min())
    n_near = np.searchsorted(-norms[order], -least / np.maximum(np.linalg.norm(left.shared, axis=1), 1e-30))
    first, second = next(operands)
    second = sparse.csr_array(second.T)
    n_entries = np.minimum((first != 0) @ np.diff(second.indptr) + n_near, len(norms))
    stripes = list(runs_within(n_entries + 1, _SPARSE_ENTRIES))
    tiles: Any = (first[rows] @ second for rows in stripes)
    for more, others in operands:
        others = sparse.csr_array(others.T)
        tiles = [tile + more[rows] @ others for tile, rows in zip(tiles, stripes, strict=True)]
    for rows, tile in zip(stripes, tiles, strict=True):
        if (ends := starts(n_near[rows]))[-1]:
            near = order[np.arange(ends[-1]) - np.repeat(ends[:-1], n_near[rows])]
            tile = tile + sparse.csr_array((np.full(len(near), 1e-30, np.float32), near, ends), tile.shape)
        i, j = np.repeat(np.arange(rows.start, rows.stop), np.diff(tile.indptr)), tile.indices
        values = tile.data - np.einsum("ij,ij->i", left.shared.take(i, 0), right.shared.take(j, 0))
        passing = np.flatnonzero(np.abs(values) > least)
        passing = passing[left.variables[i[passing]] != right.variables[j[passing]]]
        values, i, j = values[passing], i[passing], j[passing]
        leaders.add((values, i, right.variables[j]))
        if theirs:
            theirs.add((values, j, left.variables[i]))
