"""The laws that the engines rely on: however rows are cut and states are merged, the result is the same."""

import inspect
import pickle
import pkgutil
from collections import defaultdict
from dataclasses import replace
from functools import reduce
from importlib import import_module

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import elemspark.summaries
from elemspark.engines.scratch import Folder
from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.plan.terms import CURVES, LOG
from elemspark.summaries.aggregation import Mergeable, fold
from elemspark.summaries.excerpt import Excerpting
from elemspark.summaries.identifiers import Screening
from elemspark.summaries.lines import CountingNames, SamplingByKey
from elemspark.summaries.moments import Moments
from elemspark.summaries.periods import RowsByPeriod, RowsByTime, Spanning, StepsByPeriod
from elemspark.summaries.quantiles import Quantiles
from elemspark.summaries.sample import Sampling
from elemspark.summaries.segmented import Segmented
from elemspark.summaries.shards import Spill
from elemspark.summaries.sums import Summing
from elemspark.summaries.temporal.calendar import SeasonalBasis
from elemspark.summaries.temporal.cells import Cells
from elemspark.summaries.temporal.centring import Averaging
from elemspark.summaries.temporal.embedding import LagEmbedding
from elemspark.summaries.temporal.ranking import StepQuantiles
from elemspark.summaries.temporal.steps import Stepping
from elemspark.summaries.temporal.stream import Cutting, InOrder
from elemspark.summaries.temporal.summing import StackedSumming
from elemspark.summaries.temporal.survey import CountingLevels, Surveying
from elemspark.summaries.temporal.weekends import Moves
from elemspark.summaries.terms import TermMoments
from elemspark.table.batch import Batch, Labels
from elemspark.table.dating import Dating
from elemspark.table.time_index import TimeIndex
from elemspark.util.files import locate
from tests.samples import assert_same_statistics, summary_of

N, HOSTS, DAY = 240, np.array([3, 5, 7, 9]) << 40, 86_400e6
DAILY = Step(DAY, True, closed=(5, 6))


def rows(seed, width):
    """Four hosts' working days. Seed 1 has no gaps, and seed 2 has weights."""
    rng = np.random.default_rng(seed)
    cells = np.where(rng.random((N, width)) < 0.02 * (seed != 1), np.nan, rng.gamma(2, size=(N, width)))
    days = np.busday_offset("2026-01-05", np.arange(N) % 60).astype("datetime64[us]").view(np.int64)
    return Batch(
        N,
        tuple(f"x{i}" for i in range(width)),
        [cells],
        ("side",),
        [Labels(rng.integers(0, 2, N), "ab")],
        places=np.arange(N),
        entities=np.repeat(HOSTS, 60),
        times=days.astype(float),
        periods=np.arange(N) % 60 // 20,
        weights=rng.gamma(2, size=N) if seed == 2 else None,
        carried=[pa.array(np.arange(N) % 50)],
    )


def cutting(batch, **decisions):
    plan = Plan(time="t", lags=1, step=DAILY, weights=None if batch.weights is None else "w")
    plan = replace(plan, **decisions)
    cells = Cells(batch.numeric[:3], {"side": {"a": 0, "b": 1}}, {"side": 2})
    return Cutting(Stepping(cells, plan, ("a", "b") if plan.segment else ()))


def in_order(batch, make, **decisions):
    cut = cutting(batch, **decisions)
    return InOrder(cut, make(cut))


def stacking(batch, **decisions):
    seasons = SeasonalBasis(DAILY, batch.times.min())

    def embedding(cut):
        summing = Segmented(StackedSumming(Moments(), cut, seasons), cut.stepping.plan.segment)
        return LagEmbedding(cut, Sampling(summing, N), seasons, batch.times.max(), averaged=HOSTS)

    return in_order(batch, embedding, **decisions)


def steps_by_period(batch):
    cut = cutting(batch, entity="host")
    cut = replace(cut, stepping=replace(cut.stepping, dating=Dating(TimeIndex("t"), np.zeros((3, 2)))))
    return InOrder(cut, StepsByPeriod(Moves(cut.stepping), 3, cut.stepping))


def by_period(figures_of):
    return lambda results: [figure for period in range(3) for figure in figures_of(results[period])]


def of_margins(margins):
    """Centres differ between groupings, so these are the figures that do not depend on them."""
    return [
        margins.counts,
        margins.row_counts,
        margins.centre + margins.offset,
        margins.variance,
        margins.skewness,
    ]


def of_moments(statistics):
    about_zero = replace(statistics.margins, centre=0 * statistics.margins.centre)
    moved = statistics.aligned(about_zero, about_zero)
    return [*of_margins(statistics.margins), moved.products, moved.left_by_level, moved.pair_counts.toarray()]


def of_sums(sums):
    figures = of_moments(sums.statistics) + [part for part in (sums.lost, sums.spans) if part is not None]
    if calendar := sums.calendar:
        figures += [calendar.products, calendar.seen, calendar.totals, calendar.gram.diagonal(), calendar.end]
    return figures


def of_segments(segments):
    return [figure for level in sorted(segments.parts) for figure in of_sums(segments.parts[level])]


def of_sample(scanned):
    kept = scanned.sample().rows
    return [kept.places, kept.numbers.astype(np.float32), kept.tags]


def of_stacked(stacked):
    return [*of_margins(stacked.numbers), *of_segments(stacked.inner.sums), *of_sample(stacked.inner)]


def of_knots(knots):
    return [knots[name].scores for name in sorted(knots)]


def of_survey(survey):
    """A cut ends a spell, so the spells agree only in each entity's rows."""
    [spells] = survey.spells
    n_rows = np.bincount(np.searchsorted(HOSTS, spells["entity"]), spells["n_rows"])
    return [
        *of_margins(survey.levels),
        n_rows,
        survey.start,
        survey.end,
        sorted(survey.intervals.bins.values()),
        survey.by_weekday,
    ]


# Each statistic, from the rows and a scratch folder; and the arrays by which two of its results are compared.
STATISTICS = {
    "moments": (lambda *_: Moments(), of_moments),
    "terms": (lambda *_: TermMoments(terms={"x1": (LOG, *CURVES)}), of_moments),
    "undivided": (lambda *_: Segmented(Summing(Moments())), of_segments),
    "segments": (lambda *_: Segmented(Summing(Moments()), "side"), of_segments),
    "sample": (
        lambda *_: Sampling(Moments(), N, n_bands=2),
        lambda both: of_moments(both.sums) + of_sample(both),
    ),
    "excerpt": (
        lambda *_: Excerpting(100),
        lambda excerpt: [
            excerpt.n_rows,
            excerpt.rows.places,
            excerpt.rows.dense(),
            np.take(excerpt.rows.labels[0].levels, excerpt.rows.labels[0].codes) == "a",
        ],
    ),
    "screening": (
        lambda *_: Screening(Moments(), frozenset(["side"])),
        lambda both: [*of_moments(both.inner), both.n_rows],
    ),
    "lines by key": (lambda *_: SamplingByKey(("k",), "k", 60), lambda lines: [np.sort(lines["k"])]),
    "names": (lambda *_: CountingNames(99), lambda counts: [[counts[name] for name in sorted(counts)]]),
    "quantiles": (lambda *_: Quantiles(), of_knots),
    "shards": (
        lambda _, folder: Spill(Folder(*locate(str(folder))).write),
        lambda spilled: [*of_margins(spilled.margins), sum(shard.n_rows for shard in spilled.files)],
    ),
    "survey": (lambda *_: Surveying(dated=True), of_survey),
    "means": (
        lambda batch, _: Averaging(cutting(batch, entity="host").stepping, HOSTS),
        lambda means: [means.sums, means.masses, means.counts],
    ),
    "levels": (lambda *_: CountingLevels(), of_margins),
    "spans": (lambda *_: Spanning(), lambda spans: [spans]),
    "rows by period": (lambda *_: RowsByPeriod(Moments(), 3), by_period(of_moments)),
    "rows by time": (
        lambda batch, _: RowsByTime(Moments(), 3, batch.times[[0, 20, 40]]),
        by_period(of_moments),
    ),
    "steps by period": (lambda batch, _: steps_by_period(batch), by_period(lambda sums: [sums])),
    "moves": (lambda batch, _: in_order(batch, lambda cut: Moves(cut.stepping)), lambda sums: [sums]),
    "step quantiles": (
        lambda batch, _: in_order(batch, lambda cut: StepQuantiles(cut.stepping, Quantiles())),
        lambda histograms: of_knots(Quantiles().finish(histograms)),
    ),
    "series": (lambda batch, _: stacking(batch), of_stacked),
    "panel": (lambda batch, _: stacking(batch, entity="host", lags=2), of_stacked),
    "segments of a panel": (lambda batch, _: stacking(batch, entity="host", segment="side"), of_stacked),
}


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("seed", range(3))
def test_any_cut_and_any_order_of_merging_give_one_result(tmp_path, name, seed):
    whole, (make, figures_of) = rows(seed, 520 if seed else 3), STATISTICS[name]
    statistic = make(whole, tmp_path)
    batches = [whole.take(part) for part in (slice(0, 20), slice(20, 150), slice(150, N))]
    pickled = [pickle.dumps(statistic.add(None, batch)) for batch in batches]

    def merged(order):
        return reduce(statistic.merge, (pickle.loads(pickled[i]) for i in order))

    def figures(result):
        return figures_of(statistic.result(result)[0] if isinstance(statistic, InOrder) else result)

    by_label = defaultdict(list)
    for label, part in (part for i in (1, 2, 0) for part in statistic.split(merged([i]))):
        by_label[label].append(part)
    results = [
        statistic.finish(fold(statistic, batches)[()]),
        statistic.finish(merged([0, 1, 2])),
        statistic.finish(statistic.merge(merged([2]), merged([1, 0]))),
        statistic.join(
            {label: statistic.finish(reduce(statistic.merge, parts)) for label, parts in by_label.items()}
        ),
    ]
    expected = figures(statistic.finish(statistic.add(None, whole)))
    for result in results:
        for actual, wanted in zip(figures(result), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-7)


def kinds_within(statistic):
    inner = (value for value in vars(statistic).values() if isinstance(value, Mergeable))
    return {type(statistic)}.union(*map(kinds_within, inner))


def test_no_statistic_escapes_the_laws(tmp_path):
    modules = pkgutil.walk_packages(elemspark.summaries.__path__, "elemspark.summaries.")
    classes = (
        kind
        for module in modules
        for _, kind in inspect.getmembers(import_module(module.name), inspect.isclass)
    )
    every = {kind for kind in classes if Mergeable in kind.__mro__ and not inspect.isabstract(kind)}
    assert every == set().union(
        *(kinds_within(make(rows(0, 3), tmp_path)) for make, _ in STATISTICS.values())
    )


@pytest.mark.parametrize(
    "settings", [{}, {"by": "g"}, {"time": "t"}, {"time": "t", "entity": "host", "by": "g", "weights": "w"}]
)
def test_summaries_with_other_columns_and_levels_merge_in_any_order(settings):
    """The hosts lie apart in time, so one scan of them all has no past that three scans lack."""
    rng, frames = np.random.default_rng(0), []
    for host, (numbers, levels) in enumerate([("xy", "ab"), ("yzx", "bc"), ("z", "cad")]):
        frame = pd.DataFrame(rng.normal(5, size=(80, len(numbers))), columns=list(numbers))
        keys = {
            "t": 100 * host + np.arange(80),
            "host": host,
            "w": rng.gamma(2, size=80),
            "g": rng.choice(list("uv"), 80),
        }
        frames.append(
            frame.assign(c=rng.choice(list(levels), 80), **{name: keys[name] for name in settings.values()})
        )
    a, b, c = (summary_of(frame, **settings, sample=0) for frame in frames)
    whole = summary_of(pd.concat(frames, ignore_index=True), **settings, sample=0)
    for merged in (a.merge(b).merge(c), a.merge(b.merge(c)), c.merge(a).merge(b)):
        assert merged.segments.parts.keys() == whole.segments.parts.keys()
        assert_same_statistics(merged.statistics, whole.statistics, count_rtol=1e-12)
