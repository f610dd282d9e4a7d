"""Hidden factors, where they really simplify the graph. They change no sum, so this waits for the scan."""

from __future__ import annotations

import numpy as np

from elemspark.estimation.adjust.factors import without_factors
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.estimation.search.edges import Edges
from elemspark.model.shapes import Shapes
from elemspark.plan.decision import Decision
from elemspark.profiling.thresholds import FACTOR_EDGES, FACTOR_GAP, FACTOR_SHARE, LEAST_ROWS
from elemspark.util.arrays import Floats

_LEAST_LOADED, _MOST_LOADED, _MOST_FACTORS = 10, 200, 8
_FEW_VARIABLES = 64  # for which it is quick to fit several counts, and take the likeliest
_COLUMNS_A_ROW = 10  # beyond which the count of edges says more of the search than of the graph


def decide(
    covariance: ResidualCovariance, criteria: EdgeCriteria
) -> tuple[list[Decision], ResidualCovariance]:
    """Also returns what the factors leave. They must take away more edges than their loadings cost.

    A loading costs half an edge where the factors stand out, and a whole one where edges only hint at them.
    """
    p, edges = len(covariance.features), covariance.confirmed(criteria).edges
    if (
        covariance.source.shapes.n_rows < max(LEAST_ROWS, p / _COLUMNS_A_ROW)
        or len(edges) <= p
        or p < _LEAST_LOADED
    ):
        return [], covariance
    count = _common_directions(covariance)
    # Among shares a factor also misleads the search for their amounts, so its edges have any signs.
    is_hinted = len(edges) > FACTOR_EDGES * p and (
        covariance.composition or _look_like_a_factor(edges, covariance.source.shapes)
    )
    if not (count or is_hinted):
        return [], covariance
    cost = p / 2 if count else p
    is_compared = p <= _FEW_VARIABLES and not covariance.composition
    left = without_factors(covariance, None if is_compared else max(count, 1))
    if left.loadings is None and is_compared and count:  # with many rows, a dense graph can be the likelier
        left = without_factors(covariance, count)
    if left.loadings is None:
        return [], covariance
    count, after = left.loadings.shape[1], len(left.confirmed(criteria).edges)
    if after + count * cost >= len(edges):
        return [], covariance
    return [
        Decision(None, "factors", str(count), f"they take the graph from {len(edges):,} edges to {after:,}")
    ], left


def _look_like_a_factor(edges: Edges, shapes: Shapes) -> bool:
    """A factor joins two columns with the sign of their loadings, so its triangles' signs agree.

    Among few columns many triangles have a true edge too, so a majority is enough.
    """
    p = len(shapes.widths)
    if 2 * shapes.n_numeric < p:
        return False
    signs = edges.signed_weights(p).sign()
    agreeing, every = ((one @ one).multiply(one).sum() / 6 for one in (signs, abs(signs)))
    return bool(every >= p and agreeing > (every / 3 if p > _FEW_VARIABLES else 0))


def _common_directions(covariance: ResidualCovariance) -> int:
    """Count the few directions that hold much of the variance, unless columns stand for them."""
    shapes = covariance.source.shapes
    columns = np.flatnonzero(shapes.widths == 1)
    if len(columns) < max(_LEAST_LOADED, len(shapes.widths) / 2):
        return 0
    columns = columns[np.argsort(covariance.features.name_rank[columns])][:: -(-len(columns) // _MOST_LOADED)]
    [matrix] = covariance.source.solve(lambda problems: [one.local.matrix for one in problems], [columns])
    values = _spectrum(matrix)[0]
    if not (
        counts := [k for k in range(1, min(_MOST_FACTORS, len(columns) // 5) + 1) if _stand_out(values, k)]
    ):
        return 0
    for _ in range(k := counts[0]):  # a hub is a factor that is in the table, and the graph accounts for it
        hub = np.abs(_spectrum(matrix)[1][:, 0]).argmax()
        matrix = matrix - np.outer(matrix[hub], matrix[hub]) / max(matrix[hub, hub], 1e-9)
    left = _spectrum(matrix)[0]
    are_hidden = (
        _stand_out(left, k, FACTOR_SHARE / 3, FACTOR_GAP / 2) or left[:k].sum() > values[:k].sum() / 3
    )
    return counts[-1] if are_hidden else 0


def _spectrum(covariance: Floats) -> tuple[Floats, Floats]:
    """Of the correlations, largest first."""
    variance = np.diagonal(covariance)
    scale = np.where(variance > 1e-9 * variance.max(), variance, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(covariance * np.outer(scale, scale))
    return values[::-1], vectors[:, ::-1]


def _stand_out(values: Floats, k: int, share: float = FACTOR_SHARE, gap: float = FACTOR_GAP) -> bool:
    return bool(values[k - 1] > gap * values[k] and values[:k].sum() > share * len(values))
