"""Make a slice's folds, from its exact sums and from the sample that its scan kept in memory."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elemspark.estimation.adjust.covariates import segment_of
from elemspark.estimation.folds.cells import FoldCells
from elemspark.estimation.folds.departures import Sampled, sampled_values
from elemspark.estimation.folds.noise import knot_noise, noise_of, repeated_shares
from elemspark.inference.groups import repeats
from elemspark.model.sampled import SampledRows
from elemspark.model.terms import with_missing_as_level, with_terms
from elemspark.model.variables import Variable, variables_so_far
from elemspark.summaries.folds import MOST_PAIRED, SHUFFLED, FoldCell, Folds, Parts, most_stretches
from elemspark.summaries.margins import Margins
from elemspark.summaries.row_block import MISSING, TAG_PRIME, RowBlock
from elemspark.summaries.sample import Sample
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.stacked import ENTITY, TICK
from elemspark.util.arrays import Bools, Ints
from elemspark.util.names import IDENTIFIER_NAME

SAMPLED_ROWS = 2**16  # are enough to tell the parts apart
_MOST_GROUPINGS, _LEAST_KEYS = 3, 12
_LOOKED_AT, _DISTINCT = 10_000, 0.8  # whole numbers that differ in this share of so many rows may be keys
_TICKS_TOGETHER = 16  # of a panel, in one stretch, since an entity's centred steps mirror each other
_COPIES = "\x00copies"  # the name of the grouping of equal rows


def with_folds(summary: Summary, sample: Sample | None, max_levels: int) -> Summary:
    """`summary` has the sums as they will be saved. With no `sample`, each segment is one part."""
    if not summary.segments.parts:
        return summary
    sample, is_wild = _with_wild_rows(sample) if sample else (None, np.zeros(0, bool))
    table = with_missing_as_level(replace(summary, sample=sample))
    plan, segments, variables = (
        table.plan,
        table.segments,
        with_terms(variables_so_far(table, max_levels), table),
    )
    if (
        cells := (FoldCells.from_series if plan.is_series else FoldCells.from_table)(table, variables)
    ) is None:
        return summary
    folds = {
        level: _undivided(cells, sums.margins, cells.whole(sums)) for level, sums in segments.parts.items()
    }
    if cells.rows is not None:
        values, order, keys = sampled_values(cells), _in_time(cells.rows.kept), _keys(cells.rows, table)
        is_rounded, wild_variance = noise_of(cells, values)
        wild_variance += knot_noise(cells, plan, table.margins.n_rows)
        repeated = repeated_shares(cells)
        owners = segment_of(cells.rows.kept, segments)[order] if segments.column else 0 * order
        for i, (level, whole) in enumerate(list(folds.items())):
            rows, mass = order[owners == i], whole.stretches.seen[0]
            whole = replace(
                whole, rounded=mass * is_rounded, repeated=mass * repeated, wild=mass * wild_variance
            )
            sampled = Sampled(cells, values, rows, is_wild[rows], whole)
            folds[level] = sampled.divided(most_stretches(len(folds)), keys, may_drift=not plan.is_series)
    constants = {} if plan.is_series else _constants(variables)
    return replace(summary, folds={level: _with_constants(own, constants) for level, own in folds.items()})


def _undivided(cells: FoldCells, margins: Margins, whole: Parts) -> Folds:
    squares = margins.n_rows if margins.tally is None else float(margins.tally[1, 0])
    none, n_rows = np.zeros(len(cells.names)), margins.n_rows
    return Folds(tuple(cells.names), cells.centre, none, none, none, none, whole, {}, n_rows, n_rows, squares)


def _with_wild_rows(sample: Sample) -> tuple[Sample, Bools]:
    """Put the outliers among the sample's rows, and mark them."""
    if len(sample.outliers):
        tame = sample.rows.take(~np.isin(sample.rows.places, sample.outliers.places))
        sample = replace(sample, rows=RowBlock.joined([tame, sample.outliers]).in_order())
    return sample, np.isin(sample.rows.places, sample.outliers.places)


def _in_time(rows: RowBlock) -> Ints:
    """Order the rows for the stretches. A panel's sample comes entity by entity."""
    if TICK not in rows.tagged or ENTITY not in rows.tagged:
        return np.arange(len(rows))
    ticks = rows.tags[rows.tagged.index(TICK)]
    return np.argsort((ticks - ticks.min()) // _TICKS_TOGETHER, kind="stable")


def _keys(rows: SampledRows, summary: Summary) -> dict[str, Ints]:
    """Choose the columns whose rows may belong together. A customer may come once in each slice."""
    plan, tags = summary.plan, dict(zip(rows.kept.tagged, rows.kept.tags, strict=True))
    if plan.is_series:
        return {ENTITY: tags[ENTITY]} if ENTITY in tags else {}
    held = {variable.name for variable in rows.features.variables if not variable.pooled_level}
    n_distinct = {
        name: len(np.unique(key)) for name, key in tags.items() if name not in held | plan.accounted
    }
    names = sorted(
        (name for name, count in n_distinct.items() if count >= _LEAST_KEYS),
        key=lambda name: (name != plan.cluster, not IDENTIFIER_NAME.fullmatch(name), n_distinct[name], name),
    )
    keys = {name.lower(): tags[name] for name in names[:_MOST_GROUPINGS]}
    for name, values in zip(rows.kept.numeric, rows.kept.numbers, strict=True) if not keys else ():
        first = values[:_LOOKED_AT]
        if (first % 1 == 0).all() and len(np.unique(first)) >= _DISTINCT * len(first):
            keys[name.lower()] = np.nan_to_num(values.astype(float) % TAG_PRIME + 1).astype(np.int64)
            break
    if rows.shapes.discrete.sum() > 1:
        keys[SHUFFLED] = np.full(len(rows), MISSING)
    return keys if (copies := repeats(rows)) is None else keys | {_COPIES: copies}


def _constants(variables: list[Variable]) -> dict[FoldCell, float]:
    """A column that is fixed in each slice, such as the day's weather, rests on the slices alone."""
    constants = [variable for variable in variables if variable.status == "constant"]
    return {
        (variable.name, variable.levels[0] if variable.levels else None, 0): 1
        if variable.levels
        else variable.mean
        for variable in constants
    }


def _with_constants(folds: Folds, constants: dict[FoldCell, float]) -> Folds:
    if not constants:
        return folds
    n_paired, count = folds.n_paired, len(constants)
    are_paired = n_paired + count <= MOST_PAIRED
    folds = folds.in_cells(
        [*folds.cells[:n_paired], *constants, *folds.cells[n_paired:]], n_paired + count * are_paired
    )
    added = slice(n_paired, n_paired + count)
    folds.centre[added] = list(constants.values())
    for parts in (folds.stretches, *folds.groups.values()):
        parts.seen[:, added] = parts.mass[:, None]
    return folds
