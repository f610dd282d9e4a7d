"""Carry out a plan's chains on decoded cells: codes become gaps, and numbers log-ratios or normal scores."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from elemspark.plan.knots import Knots
from elemspark.plan.plan import Plan
from elemspark.plan.transforms import code_numbers
from elemspark.table.batch import Batch, Labels
from elemspark.util.arrays import Floats
from elemspark.util.errors import InputError, listing
from elemspark.util.names import folded, meaning

Codes = Mapping[str, frozenset[str]]  # by variable

NO_FLAG = "(none)"  # the level of a row in which no flag of a one-hot group is set
LEAST_PARTS = 4  # with fewer, log-ratios cannot tell which of them depend on each other


def without_codes(batch: Batch, codes: Codes) -> Batch:
    if not codes:
        return batch
    parts, at = [], 0
    for part in batch.parts:
        names = batch.numeric[at : (at := at + (1 if part.ndim == 1 else part.shape[1]))]
        parts.append(_blanked(part, [codes.get(name, frozenset()) for name in names]))
    labels = [
        _unlabelled(label, codes.get(name, frozenset()))
        for name, label in zip(batch.categorical, batch.labels, strict=True)
    ]
    return replace(batch, parts=parts, labels=labels)


def respelled(batch: Batch, spellings: Mapping[str, frozenset[str]]) -> Batch:
    """`spellings` has, for some categories, the levels that their other spellings become."""
    if not spellings:
        return batch
    labels = list(batch.labels)
    for i, name in enumerate(batch.categorical):
        if usual := {folded(level): level for level in spellings.get(name, ())}:
            levels = [usual.get(folded(level), level) for level in labels[i].levels]
            distinct = {level: code for code, level in enumerate(dict.fromkeys(levels))}
            renumbered = np.array([*map(distinct.__getitem__, levels), len(distinct)])
            labels[i] = Labels(renumbered[labels[i].codes], list(distinct))
    return replace(batch, labels=labels)


def from_flags(flags: Floats, levels: Sequence[str]) -> Labels:
    """The category whose one-hot form is `flags` (levels, rows). A row with several set is missing."""
    n_set = np.count_nonzero(is_set := flags == 1, axis=0)
    is_none = (flags == 0).all(axis=0)
    codes = np.where(n_set == 1, is_set.argmax(axis=0), np.where(is_none, len(levels), len(levels) + 1))
    return Labels(codes, [*levels, NO_FLAG])


def with_weights(batch: Batch, column: Batch) -> Batch:
    """`column` has the weights alone. A row of the weight 0 stands for nobody, and is left out."""
    weights = column.dense()[:, 0]
    for bad, cause in (
        (np.isnan(weights), "missing"),
        (weights < 0, "negative"),
        (np.isinf(weights), "infinite"),
    ):
        if bad.any():
            raise InputError(
                f"--weights names {column.numeric[0]!r}, which has {cause} values. Give each row a weight of "
                "0 or more, or leave those rows out with --where."
            )
    batch = replace(batch, weights=weights)
    return batch if weights.all() else batch.take(np.flatnonzero(weights))


def transformed(batch: Batch, plan: Plan) -> Batch:
    """Apply the links that map numbers to numbers. In a series they follow the averaging into steps."""
    if plan.parts_of_whole:
        batch = to_log_ratios(batch, plan.parts_of_whole)
    return to_normal_scores(to_logs(batch, plan.log_floors), plan.knots)


def untransformed(values: Floats, name: str, plan: Plan) -> Floats:
    """Take one column back from its normal scores or its log. A part of a whole stays a log-ratio."""
    if (knots := plan.knots.get(name)) and len(knots.values):
        values = knots.unmapped(values)
    if floor := plan.log_floors.get(name):
        with np.errstate(over="ignore"):
            values = floor * np.sinh(values - np.log(floor / 2))
    return values


def to_logs(batch: Batch, floors: Mapping[str, float]) -> Batch:
    if not floors:
        return batch
    cells = batch.dense()
    for name, values in zip(batch.numeric, cells.T, strict=True):
        if floor := floors.get(name):
            values /= floor
            np.arcsinh(values, out=values)
            values += np.log(floor / 2)
    return replace(batch, parts=[cells])


def to_log_ratios(batch: Batch, parts: Collection[str]) -> Batch:
    """log x less the row's mean of log x. A zero counts as half of the least positive cell in its row."""
    cells = batch.dense()
    if not (are_parts := np.array([name in parts for name in batch.numeric], bool)).all():
        alone = Batch(batch.n_rows, tuple(compress(batch.numeric, are_parts)), [cells[:, are_parts]])
        cells[:, are_parts] = to_log_ratios(alone, parts).parts[0]
        return replace(batch, parts=[cells])
    if len(negative := np.flatnonzero((cells < 0).any(axis=0))):
        raise InputError(
            f"--transform clr takes shares or counts, but {listing(batch.numeric[i] for i in negative)} "
            "has negative values. Leave it out with --exclude, or name a code in --missing-codes."
        )
    least = np.fmin.reduce(np.where(cells > 0, cells, np.nan), axis=1, keepdims=True)
    logs = np.log(np.where(cells == 0, least / 2, cells))  # a row of zeros has no shares, and is missing
    with np.errstate(invalid="ignore"):  # an infinite cell stays so, and is reported by name
        total = np.where(np.isfinite(logs), logs, 0).sum(axis=1, keepdims=True)
    return replace(batch, parts=[logs - total / np.maximum(np.isfinite(logs).sum(axis=1, keepdims=True), 1)])


def _blanked(part: Any, codes: Sequence[frozenset[str]]) -> Any:
    """`codes` has each column's."""
    for code in set(codes):
        if not (numbers := code_numbers(code)):
            continue
        applies = np.array([theirs == code for theirs in codes])
        if sparse.issparse(part) and 0 not in numbers:
            data = np.where(np.isin(part.data, numbers) & applies[part.indices], np.nan, part.data)
            part = sparse.csr_array((data, part.indices, part.indptr), shape=part.shape)
        else:
            part = part.toarray() if sparse.issparse(part) else part
            if (hits := np.isin(part, numbers) & applies).any():
                part = np.where(hits, np.nan, part)
    return part


def _unlabelled(labels: Labels, codes: frozenset[str]) -> Labels:
    meanings = {meaning(code) for code in codes}
    stays = np.array([*(meaning(level) not in meanings for level in labels.levels), False]) if codes else None
    if stays is None or stays[:-1].all():
        return labels
    renumbered = np.where(stays, np.cumsum(stays) - 1, stays.sum())
    return Labels(
        renumbered[labels.codes], [level for level, keep in zip(labels.levels, stays, strict=False) if keep]
    )


def to_normal_scores(batch: Batch, knots: Mapping[str, Knots]) -> Batch:
    """The batch with its numeric cells mapped."""
    if not knots:
        return batch
    zeros = np.array(
        [knots[name].at_zero if name in knots else 0 for name in batch.numeric * batch.is_sparse]
    )
    stays_sparse = 2 * np.count_nonzero(zeros) < len(zeros)
    cells: Any = batch.compressed() if stays_sparse else batch.dense()
    columns = np.split(cells.data, cells.indptr[1:-1]) if stays_sparse else cells.T
    for name, values in zip(batch.numeric, columns, strict=True):
        if name in knots and len(knots[name].values):
            knots[name].map(values)
    if stays_sparse:
        cells.data -= np.repeat(zeros, np.diff(cells.indptr))
        cells = sparse.csr_array(
            cells + sparse.csc_array(np.ones((batch.n_rows, 1))) @ sparse.csc_array(zeros[None])
        )
    return replace(batch, parts=[cells])
