"""Which scanned parts are saved. The last rows wait for more, while saving them alone would lose much."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elemspark.jobs.slicing import concealed_slice, folded
from elemspark.lake.following.ledger import Ledger, Part
from elemspark.lake.following.state import State
from elemspark.options.settings import Settings
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats

AMPLE_ROWS = 256  # of a part
_LEAST_SAVED_ROWS = 16
_CHEAP_CELLS, _CHEAP_FILES = 2**22, 512  # that may be scanned again each night
_LOST_SHARE = 0.25  # of a part's rows, that its entities' means may use up
_MOST_NIGHTS = 8  # whose rows wait for the same entities to come back, however many they are


def saved_parts(
    state: State, settings: Settings, ledger: Ledger, cuts: Floats, scanned: dict[int, Summary], n_new: float
) -> tuple[Ledger, list[Summary]]:
    """`scanned` has the sums of the `cuts` that have rows, of which `n_new` came tonight.

    Returns the ledger with its new parts, and the summaries that got none and will be scanned again.
    """
    parts, unsaved, end = [], [], max((part.stop for part in ledger.parts), default=-np.inf)
    for i, (start, stop) in enumerate(cuts.tolist()):
        if (summary := scanned.get(i)) is None:
            parts.append(Part(start, stop, ""))
            continue
        saved = _concealed(summary, ledger, settings)
        is_last = i == max(scanned) and start >= end and len(ledger.files_in(cuts[[i]])) <= _CHEAP_FILES
        if saved is None or (is_last and _should_wait(saved, n_new)):
            names = {*summary.margins.numeric, *summary.margins.categorical} - ledger.identifiers
            unsaved.append(folded(summary.select(names), summary, settings))
        else:
            parts.append(Part(start, stop, state.save(folded(saved, summary, settings))))
    return ledger.with_parts(parts), unsaved


def _concealed(summary: Summary, ledger: Ledger, settings: Settings) -> Summary | None:
    """A few rows may make a category of the whole table look like an identifier, so those are named."""
    if not summary.segments.parts or summary.segments.margins.n_rows < _LEAST_SAVED_ROWS:
        return None
    named = replace(summary.plan, named=summary.plan.named | ledger.categories)
    return replace(concealed_slice(replace(summary, plan=named), settings), plan=summary.plan)


def _should_wait(saved: Summary, n_new: float) -> bool:
    sums, margins = saved.sums, saved.margins
    is_small = margins.n_rows * len(margins.numeric + margins.categorical) <= _CHEAP_CELLS
    if sums.lost is not None and sums.lost.max() > _LOST_SHARE * sums.margins.counts[0]:
        return is_small or margins.n_rows < _MOST_NIGHTS * n_new
    is_blurred = bool(sums.calendar and sums.calendar.blurred)
    lacks_values = any(notice.code == "rare_values_unsaved" for notice in saved.notices)
    return is_small and (sums.margins.n_rows < AMPLE_ROWS or is_blurred or lacks_values)
