"""Each segment's own network, and a test of each pair for differing among them: equation 34."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from elemspark.comparison.measures import Graph, Measure, Named, are_one_mapping, measured, neighbours_in
from elemspark.estimation.adjust.covariates import segment_of
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.direction.structure import with_directness
from elemspark.estimation.fit import model_variables
from elemspark.estimation.method import Method
from elemspark.estimation.residuals import residual_covariances
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.inference.inflation import chi2_p_value
from elemspark.inference.significance import error_given_sign, excludes_zero, q_values
from elemspark.model import schemas
from elemspark.model.model import Model
from elemspark.model.shapes import EXACT
from elemspark.model.tables import with_degrees, with_values
from elemspark.model.terms import with_missing_as_level
from elemspark.model.variables import USED, Variable, in_part
from elemspark.summaries.sample import Sample
from elemspark.summaries.segmented import UNDIVIDED, Segments
from elemspark.summaries.summary import Summary
from elemspark.util.notices import Notice

LEAST_ROWS = 30  # with fewer, Fisher's z is far from normal once a few neighbours are given
_LEAST_SEARCHED = 100  # a smaller segment only tests the pooled edges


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

    def size(self) -> dict[str, float]:
        """The root mean square of its weights, and the error of that."""
        weight = np.sqrt(max(self.squares, 0) / self.precision)
        return {"weight": weight, "std_error": float(error_given_sign(weight, self.precision**-0.5))}

    def p_value(self, min_weight: float) -> float:
        """Cochran's Q for each pair of levels, joined by Bonferroni's rule. NaN for a single segment."""
        sums = np.array([cell_sums for cell_sums in self.sums.values() if cell_sums[0] > 1]).reshape(-1, 6)
        count, total, linear, square, low, high = sums.T
        p_values = chi2_p_value(
            np.maximum(square - linear**2 / total, 0), count - 1, np.full(len(sums), self.df)
        )
        p_values = np.where(np.tanh(high) - np.tanh(low) >= min_weight, p_values, 1)
        if are_one_mapping(self.telling):
            p_values[:] = 1
        return min(float(p_values.min()) * len(sums), 1) if len(sums) else np.nan


def with_segments(pooled_fit: Model, summary: Summary, method: Method) -> Model:
    """Add each segment's network to the pooled one, and `q_differs` to its edges.

    Each segment's covariance is needed twice. It is made again where all of them are too large to hold.
    """
    summary, criteria = with_missing_as_level(summary), method.criteria
    segments, variables = summary.segments, model_variables(summary, method)
    pooled, small = Graph.from_model(pooled_fit), _too_small(segments)

    def n_modelled(columns: Iterable[Variable]) -> int:
        return sum(column.status == USED and column.name not in summary.plan.covariates for column in columns)

    def sides() -> Iterator[tuple[str, ResidualCovariance]]:
        for level, part in _parts(summary, small):
            in_segment = variables if part.counted else in_part(variables, part.margins)
            if n_modelled(in_segment) > 1:
                yield from ((level, side) for side in residual_covariances([part], in_segment, method)[1])

    can_hold = sum(sums.n_bytes for sums in segments.parts.values()) < method.solver.memory_bytes / 8
    held = list(sides()) if can_hold else None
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
        label = {"segment": level, "n_rows": segments.parts[level].margins.n_rows}
        own = pa.Table.from_pylist(
            list(_edges(measures, pooled, graphs[level], criteria)), schemas.TABLES["edges"]
        )
        own = with_directness(schemas.strongest_first(own), side, pooled.redundant | graphs[level].redundant)
        rows += [label | row for row in own.to_pylist()]

    p_values = {
        pair: p for pair, spread in spreads.items() if not np.isnan(p := spread.p_value(criteria.min_weight))
    }
    n_pairs = math.comb(n_modelled(variables), 2)
    q_differs = dict(
        zip(p_values, q_values(np.array(list(p_values.values())), n_pairs).tolist(), strict=True)
    )
    rows = [row | {"q_differs": q_differs.get((row["source"], row["target"]))} for row in rows]
    edges = _with_differences(pooled_fit.tables["edges"], q_differs, spreads, criteria.fdr)
    tables = {
        "edges": edges,
        "nodes": with_degrees(pooled_fit.tables["nodes"], edges),
        "segments": schemas.strongest_first(pa.Table.from_pylist(rows, schemas.TABLES["segments"])).sort_by(
            "segment"
        ),
    }
    return pooled_fit.updated(tables, _notices(segments, small), n_segments=len(segments.parts))


def _with_differences(
    edges: pa.Table, q_differs: Mapping[Named, float], spreads: Mapping[Named, _Spread], fdr: float
) -> pa.Table:
    """Fill `q_differs`. A pair that differs is an edge, even where its segments' weights cancel."""
    pairs = list(zip(edges["source"].to_pylist(), edges["target"].to_pylist(), strict=True))
    edges, known = with_values(edges, q_differs=list(map(q_differs.get, pairs))), set(pairs)
    more = [
        {"source": pair[0], "target": pair[1], "q_value": q, "q_differs": q, "signed": False, "direct": True}
        | spreads[pair].size()
        for pair, q in q_differs.items()
        if q <= fdr and pair not in known
    ]
    return schemas.strongest_first(pa.concat_tables([edges, pa.Table.from_pylist(more, edges.schema)]))


def _too_small(segments: Segments) -> list[str]:
    return [level for level, part in segments.parts.items() if part.margins.n_effective < LEAST_ROWS]


def _notices(segments: Segments, small: Sequence[str]) -> list[Notice]:
    assert segments.column is not None
    if len(segments.parts) == 1:
        return [Notice("one_segment", [segments.column], {"level": min(segments.parts)})]
    if small:
        return [Notice("small_segments", [segments.column], {"levels": small, "n_rows": LEAST_ROWS})]
    return []


def _parts(summary: Summary, small: Sequence[str]) -> Iterator[tuple[str, Summary]]:
    sample, segments = summary.sample, summary.segments
    owners = [segment_of(rows, segments) for rows in (sample.rows, sample.outliers)] if sample else []
    for i, (level, part) in enumerate(segments.parts.items()):
        if level in small:
            continue
        in_segment: Sample | None = None
        if sample and len(rows := np.flatnonzero(owners[0] == i)) >= LEAST_ROWS:
            kept, outliers = sample.rows.take(rows), sample.outliers.take(owners[1] == i)
            in_segment = replace(
                sample, n_rows=part.margins.n_rows, rows=kept, lots=sample.lots[rows], outliers=outliers
            )
        folds = {UNDIVIDED: summary.folds[level]} if level in summary.folds else {}
        yield (
            level,
            replace(summary, segments=Segments(None, {UNDIVIDED: part}), sample=in_segment, folds=folds),
        )


def _edges(
    measures: Mapping[Named, Measure], pooled: Graph, graph: Graph, criteria: EdgeCriteria
) -> Iterator[dict[str, Any]]:
    """The pooled edges are tested among themselves alone, which is the strength that a segment borrows."""
    borrowed = [pair for pair in pooled.q_values if pair in measures]
    p_values = np.array([measures[pair].p_value for pair in borrowed])
    q = dict(zip(borrowed, q_values(p_values, len(borrowed)).tolist(), strict=True))
    for pair, measure in measures.items():
        is_own = pair in graph.q_values and (pair in q or measure.p_value <= criteria.fdr)
        is_borrowed = q.get(pair, 1) <= criteria.fdr and measure.weight >= criteria.min_weight
        # The segment's own search has judged its edges at the rows' real worth, perhaps by a second test.
        error = measure.error / np.sqrt(measure.factor) if is_own else measure.error
        if (is_own or is_borrowed) and excludes_zero(measure.weight, error):
            yield {
                "source": pair[0],
                "target": pair[1],
                "weight": measure.weight * (measure.sign or 1),
                "theta": None if np.isnan(measure.theta) else measure.theta,
                "q_value": min(q.get(pair, 1), graph.q_values.get(pair, 1)),
                "std_error": float(error_given_sign(measure.weight, measure.error)),
                "signed": measure.sign != 0,
            }
