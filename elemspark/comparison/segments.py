"""Each segment's own network, and a test of each pair for differing among them: equation 34."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.comparison.measures import Graph, Measure, Named, are_one_mapping, measured, neighbours_in
from elemspark.covariance.evidence import Whole
from elemspark.estimation.adjust.accounting import Accounting
from elemspark.estimation.adjust.covariates import segment_of
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.inference.inflation import chi2_p_value
from elemspark.inference.significance import q_values
from elemspark.model import schemas
from elemspark.model.shapes import EXACT
from elemspark.model.variables import USED, Variable, describe, in_part
from elemspark.summaries.sample import Sample
from elemspark.summaries.segmented import MAX_SEGMENTS, Segments
from elemspark.util.notices import Notice

LEAST_ROWS = 30  # with fewer, Fisher's z is far from normal once a few neighbours are given
_LEAST_SEARCHED = 100  # a smaller segment only tests the pooled edges


@dataclass(frozen=True)
class BySegment:
    """`q_differs` has every pair that was compared, and `sizes` the root mean square of its weights."""

    table: pa.Table
    q_differs: Mapping[Named, float]
    sizes: Mapping[Named, tuple[float, float]]
    notices: list[Notice]


@dataclass
class _Spread:
    """One pair's measures so far: for each pair of levels, the sums of 1, w, wz and wz², and z's range."""

    sums: dict[Any, list[float]] = field(
        default_factory=lambda: defaultdict(lambda: [0, 0, 0, 0, np.inf, -np.inf])
    )
    squares: float = 0
    precision: float = 0
    df: float = np.inf
    telling: list[Measure] = field(default_factory=list)  # up to the first that is not determined

    def add(self, measure: Measure) -> None:
        for levels, (z, error) in measure.cells.items():
            if error < 1:
                w, (count, total, linear, square, low, high) = error**-2, self.sums[levels]
                self.sums[levels] = [
                    count + 1,
                    total + w,
                    linear + w * z,
                    square + w * z * z,
                    min(low, z),
                    max(high, z),
                ]
        precision = max(measure.error, EXACT) ** -2
        self.squares, self.precision = (
            self.squares + measure.weight**2 * precision - 1,
            self.precision + precision,
        )
        self.df = min(self.df, measure.df)
        if not self.telling or self.telling[-1].determined:
            self.telling.append(measure)

    def p_value(self, min_weight: float) -> float:
        """Cochran's Q for each pair of levels, joined by Bonferroni's rule. NaN for a single segment."""
        sums = np.array([own for own in self.sums.values() if own[0] > 1]).reshape(-1, 6)
        count, total, linear, square, low, high = sums.T
        p_values = chi2_p_value(
            np.maximum(square - linear**2 / total, 0), count - 1, np.full(len(sums), self.df)
        )
        p_values = np.where(np.tanh(high) - np.tanh(low) >= min_weight, p_values, 1)
        if are_one_mapping(self.telling):
            p_values[:] = 1
        return min(float(p_values.min()) * len(sums), 1) if len(sums) else np.nan


def by_segment(
    whole: Whole, segments: Segments, variables: Sequence[Variable], pooled: Graph, accounting: Accounting
) -> BySegment:
    """Each segment's side is needed twice. It is made again where all of them are too large to hold."""
    criteria, small = accounting.criteria, _too_small(segments)

    def sides() -> Iterator[tuple[str, ResidualCovariance]]:
        for level, part in _parts(whole, segments, small):
            own = in_part(variables, part.margins)
            if sum(one.status == USED and one.name not in accounting.covariates for one in own) > 1:
                yield level, accounting.covariance(part, own)

    held = (
        list(sides())
        if len(segments.parts) * whole.statistics.products.nbytes < whole.memory_bytes / 8
        else None
    )
    graphs = {
        level: Graph.from_fit(side, side.confirmed(criteria))
        if len(side.features) > 1 and side.source.shapes.n_rows >= _LEAST_SEARCHED
        else Graph()
        for level, side in held or sides()
    }
    pairs = sorted({pair for graph in (pooled, *graphs.values()) for pair in graph.q_values})
    spreads, rows = defaultdict[Named, _Spread](_Spread), list[dict[str, Any]]()
    for level, side in held or sides():
        [measures] = measured([side], pairs, neighbours_in([pooled, graphs[level]]))
        for pair, measure in measures.items():
            spreads[pair].add(measure)
        about = {"segment": level, "n_rows": segments.parts[level].margins.n_rows}
        rows += [about | row for row in _edges(measures, pooled, graphs[level], accounting)]

    p_values = {
        pair: p for pair, one in spreads.items() if not np.isnan(p := one.p_value(criteria.min_weight))
    }
    p = sum(one.status == USED and one.name not in accounting.covariates for one in variables)
    q = dict(
        zip(p_values, q_values(np.array(list(p_values.values())), p * (p - 1) / 2).tolist(), strict=True)
    )
    rows = [row | {"q_differs": q.get((row["source"], row["target"]))} for row in rows]
    table = pa.Table.from_pylist(rows, schemas.TABLES["segments"])
    sizes = {
        pair: (np.sqrt(max(one.squares, 0) / one.precision), one.precision**-0.5)
        for pair, one in spreads.items()
    }
    return BySegment(schemas.strongest_first(table).sort_by("segment"), q, sizes, _notices(segments, small))


def segment_variable(segments: Segments) -> Variable:
    [variable] = describe(segments.own_margins, MAX_SEGMENTS, [segments.column])
    return replace(variable, status="segment")


def with_differences(edges: pa.Table, found: BySegment, fdr: float) -> pa.Table:
    """With `q_differs`. A pair that differs is an edge, even where its segments' weights cancel."""
    pairs = list(zip(edges["source"].to_pylist(), edges["target"].to_pylist(), strict=True))
    column = pa.array(map(found.q_differs.get, pairs), pa.float64())
    edges, known = (
        edges.set_column(edges.schema.get_field_index("q_differs"), "q_differs", column),
        set(pairs),
    )
    more = [
        {"source": pair[0], "target": pair[1], "q_value": q, "q_differs": q, "signed": False}
        | dict(zip(("weight", "std_error"), found.sizes[pair], strict=True))
        for pair, q in found.q_differs.items()
        if q <= fdr and pair not in known
    ]
    return pa.concat_tables([edges, pa.Table.from_pylist(more, edges.schema)])


def _too_small(segments: Segments) -> list[str]:
    return [level for level, part in segments.parts.items() if part.margins.n_effective < LEAST_ROWS]


def _notices(segments: Segments, small: Sequence[str]) -> list[Notice]:
    if len(segments.parts) == 1:
        return [Notice("one_segment", [segments.column], {"level": min(segments.parts)})]
    if small:
        return [Notice("small_segments", [segments.column], {"levels": small, "n_rows": LEAST_ROWS})]
    return []


def _parts(whole: Whole, segments: Segments, small: Sequence[str]) -> Iterator[tuple[str, Whole]]:
    sample = whole.sample
    owners = [segment_of(rows, segments) for rows in (sample.rows, sample.outliers)] if sample else []
    for at, (level, part) in enumerate(segments.parts.items()):
        if level in small:
            continue
        own: Sample | None = None
        if sample and len(rows := np.flatnonzero(owners[0] == at)) >= LEAST_ROWS:
            kept, outliers = sample.rows.take(rows), sample.outliers.take(owners[1] == at)
            own = replace(
                sample, n_rows=part.margins.n_rows, rows=kept, lots=sample.lots[rows], outliers=outliers
            )
        yield level, Whole(part, whole.memory_bytes, own)


def _edges(
    measures: Mapping[Named, Measure], pooled: Graph, own: Graph, accounting: Accounting
) -> Iterator[dict[str, Any]]:
    """The pooled edges are tested among themselves alone, which is the strength that a segment borrows."""
    criteria, borrowed = accounting.criteria, [pair for pair in pooled.q_values if pair in measures]
    p_values = np.array([measures[pair].p_value for pair in borrowed])
    q = dict(zip(borrowed, q_values(p_values, len(borrowed)).tolist(), strict=True))
    for pair, measure in measures.items():
        is_own = pair in own.q_values and (pair in q or measure.p_value <= criteria.fdr)
        if is_own or (q.get(pair, 1) <= criteria.fdr and measure.weight >= criteria.min_weight):
            yield {
                "source": pair[0],
                "target": pair[1],
                "weight": measure.weight * (measure.sign or 1),
                "theta": None if np.isnan(measure.theta) else measure.theta,
                "q_value": min(q.get(pair, 1), own.q_values.get(pair, 1)),
                "std_error": measure.error,
                "signed": measure.sign != 0,
            }
