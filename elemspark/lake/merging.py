"""The chosen slices as one table's summary."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from elemspark.estimation.folds.making import with_folds
from elemspark.lake.slices import Slice
from elemspark.lake.window import Chosen
from elemspark.plan.decision import Decision
from elemspark.plan.plan import Plan, columns_in_other_units
from elemspark.summaries.joined_samples import joined_samples
from elemspark.summaries.margins import Margins
from elemspark.summaries.rescaling import merged_across_units, with_means_of
from elemspark.summaries.sample import Sample, sample_size
from elemspark.summaries.summary import Summary
from elemspark.summaries.terms import without_terms

Centring = Callable[[Summary, Sequence[Margins], Sequence[Plan]], list[Decision]]


def merged(chosen: Chosen, sample_rows: int, max_levels: int, centring: Centring | None) -> Summary:
    """Merge them one at a time, so that memory does not grow with the window.

    Edges are confirmed on `sample_rows` where all slices kept theirs, and else on the folds. Where the rule
    `centring` finds that the levels drift from slice to slice, each slice loses its own means.
    """
    slices, margins = chosen.slices, list[Margins]()
    names = {name for stored in slices for name in stored.plan.bent}
    revised = {name for one in slices for name in columns_in_other_units(one.plan, slices[-1].plan, names)}
    has_rows = bool(sample_rows) and not revised and all(stored.record["sample_rows"] for stored in slices)

    def summaries(needs_folds: bool) -> Iterator[Summary]:
        for stored in slices:
            summary = _without_mixed(stored.summary(), chosen.mixed)
            margins.append(summary.margins)
            if not needs_folds:
                yield replace(summary, folds={})
            else:  # a slice of an older format is one part
                yield summary if summary.folds else with_folds(summary, None, max_levels)

    whole = merged_in_turn(summaries(bool(sample_rows) and not has_rows)).with_notices(chosen.notices)
    if centring and (decisions := centring(whole, margins, [stored.plan for stored in slices])):
        centred = (with_means_of(summary, whole.margins) for summary in summaries(bool(sample_rows)))
        return replace(merged_in_turn(centred).with_notices(chosen.notices), centring=tuple(decisions))
    return replace(whole, sample=_joined_sample(slices, whole, sample_rows)) if has_rows else whole


def merged_in_turn(summaries: Iterable[Summary]) -> Summary:
    """Those that follow each other in one set of units are merged first, as a few rows tell no scale."""

    def runs() -> Iterator[Summary]:
        run = None
        for summary in summaries:
            if run and columns_in_other_units(run.plan, summary.plan, run.margins.numeric):
                yield run
                run = None
            run = run.merge(summary) if run else summary
        assert run
        yield run

    return reduce(merged_across_units, runs())


def _joined_sample(slices: Sequence[Slice], whole: Summary, asked: int) -> Sample:
    """Take an equal share of each slice's rows."""
    sizes = [stored.n_summed for stored in slices]
    margins = without_terms(whole.segments.margins)
    size = sample_size(asked, len(margins.numeric), len(margins.categorical))
    kept = (stored.record["sample_rows"] / n_rows for stored, n_rows in zip(slices, sizes, strict=True))
    share, absent_is_zero = (
        min(size / margins.n_rows, *kept),
        bool(whole.plan.long) and not whole.plan.is_series,
    )
    return joined_samples(map(Slice.sample, slices, sizes), margins, share, absent_is_zero)


def _without_mixed(summary: Summary, mixed: Collection[str]) -> Summary:
    """Leave out the columns that other slices have as numbers, where this one has them as categories."""
    margins, folded = summary.margins, {name.lower() for name in mixed}
    return summary.select(
        {*margins.numeric, *(name for name in margins.categorical if name.lower() not in folded)}
    )
