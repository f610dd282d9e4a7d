"""The order of the rules. Each sees the rows as the decisions before it have left them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.profiling.preview import Preview
from elemspark.profiling.rules import (
    coded_categories,
    drift,
    entity,
    flat_gauges,
    held_values,
    lags,
    missing_codes,
    one_hot,
    shared_level,
    shares,
    spellings,
    summer_time,
    time,
    transforms,
)
from elemspark.profiling.thresholds import LEAST_ROWS
from elemspark.util.arrays import is_symmetric

Rule = Callable[[Preview], list[Decision]]
OF_CELLS = ("spelling", "missing_codes")  # the topics that only clean cells, and change no column's meaning
TOPICS = (*OF_CELLS, "one_hot", "kind", "transform", "time", "entity", "lags", "zone")


def decisions_from(preview: Preview, topics: Collection[str]) -> list[Decision]:
    """Decide the `topics` that are open."""
    decisions: list[Decision] = []
    if len(preview) < LEAST_ROWS or _is_matrix(preview):
        return decisions

    def rules() -> Iterator[tuple[str, Rule]]:
        yield "spelling", spellings.decide
        yield "missing_codes", missing_codes.decide
        yield "missing_codes", shared_level.decide
        yield "one_hot", one_hot.decide
        yield "transform", shares.decide
        if preview.plan.time and not preview.plan.entity:
            yield "entity", time.decide_entity
        yield "time", lambda rows: time.decide(rows, "entity" in topics)
        if not preview.plan.is_series:
            yield "entity", entity.decide
        if not preview.plan.time:
            yield "time", lambda rows: time.decide_row_order(rows, "entity" in topics)
        if not (preview.plan.is_series or preview.plan.cluster):
            yield "entity", drift.decide
        yield "kind", coded_categories.decide
        yield "transform", flat_gauges.decide
        yield "transform", transforms.decide
        if preview.plan.time:
            yield "time", held_values.decide
            yield "lags", lags.decide
            yield "zone", summer_time.decide

    with np.errstate(all="ignore"):  # the scan reports an infinite cell, by its column
        for topic, rule in rules():
            if topic in topics:
                made = rule(preview)
                decisions, preview = decisions + made, preview.under(made)
    return decisions


def _is_matrix(preview: Preview) -> bool:
    """Such a table has no rows to plan for, as the scan will say."""
    return len(preview.numeric) == len(preview) and is_symmetric(preview.matrix(preview.numeric))
