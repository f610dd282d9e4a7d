"""Whether float32 products will do for a fit: foreseen from a glance, and then checked on the fit itself.

A weight moves by about the products' error times the largest inflation: a column's squares over what its
neighbours leave of them. docs/methods.md has the rule.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import linalg, special

from elemspark.model.model import Model
from elemspark.plan.plan import Plan
from elemspark.profiling.columnwise import standardised
from elemspark.profiling.preview import Preview
from elemspark.summaries.row_sets import chunk_rows
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats, spans
from elemspark.util.machine import on_threads, one_blas_thread

MOST_WEIGHT_ERROR = 1e-6
_LEAST_COLUMNS, _LEAST_PRODUCTS = 64, 10**10  # below which float32 saves less than this judgement costs
_MARGIN = 1.5  # on planted grids with close pairs or a factor, weights moved by up to 0.85 of the bound
_CHANCE_ROUNDING = 6e-5  # over the root of the rows: twice that of the worst of 1,000 normal columns
_SAFE_SIZES = 1e-12, 1e12  # of a deviation, so that float32 holds its squares with room to spare
_PAIR_ROWS, _SPARE_ROWS, _STRIPE = 96, 48, 256


def may_gain(plan: Plan, n_numeric: int, n_rows: float) -> bool:
    """What is taken out of a series, of segments, of shares or for covariates can cancel unseen."""
    is_plain = not (plan.is_series or plan.accounted or plan.terms or plan.parts_of_whole or plan.long)
    return is_plain and n_numeric >= _LEAST_COLUMNS and _LEAST_PRODUCTS <= n_rows * n_numeric**2 < np.inf


def looks_precise(preview: Preview) -> bool:
    """Whether the glance shows no copy, total or size that would have the table scanned again."""
    cells = preview.matrix(preview.numeric)
    with np.errstate(invalid="ignore"):
        ranges = np.fmax.reduce(cells, axis=1, initial=np.nan) - np.fmin.reduce(cells, axis=1, initial=np.nan)
    ranges = ranges[ranges > 0]
    if len(preview) < 2 * _PAIR_ROWS or ((ranges < _SAFE_SIZES[0]) | (ranges > _SAFE_SIZES[1])).any():
        return False
    with one_blas_thread():
        runs = on_threads(partial(_of_run, cells), spans(len(cells), len(preview) - _SPARE_ROWS))
        rounding, inflation = np.max(runs, axis=0)
        # Where values repeat, all the rows of a chunk round alike, and only whole chunks cancel each other.
        is_biased = rounding * len(preview) ** 0.5 > _CHANCE_ROUNDING
        rounding *= (
            min((chunk_rows(len(cells)) if is_biased else len(preview)) / preview.table_rows, 1) ** 0.5
        )
        return _is_harmless(rounding, inflation) and _is_harmless(rounding, _inflation_by_pairs(cells))


def is_precise(summary: Summary, model: Model) -> bool:
    """Whether the rounding of the summary's products has left the model's weights as they should be."""
    if not summary.rounding:
        return True
    statistics, margins = summary.statistics, summary.statistics.margins
    nodes = model.tables["nodes"]
    left = dict(zip(nodes["name"].to_pylist(), nodes["residual_std"].to_pylist(), strict=True))
    residuals = np.array([left.get(name) for name in margins.numeric], float) ** 2
    # With gaps, a pair rests on the rows that have both, where a column may vary far less.
    seen = margins.observed([name or "" for name, level in margins.indicators if level is None])
    counts = (margins.observed(margins.numeric) @ statistics.pair_counts @ seen.T).toarray()
    with np.errstate(all="ignore"):
        means, squares = (sums @ seen.T / counts for sums in statistics.left_by_level)
        offsets = np.fmax.reduce(np.where(counts > _SPARE_ROWS, squares / (squares - means**2), 1), axis=1)
        inflation = np.fmax.reduce(offsets * margins.variance / residuals, initial=1)
    return _is_harmless(summary.rounding, inflation)


def _is_harmless(rounding: float, inflation: float) -> bool:
    return bool(_MARGIN * rounding * max(inflation, 1) <= MOST_WEIGHT_ERROR)


def _inflation_by_pairs(cells: Floats) -> float:
    """By any one other column. Few rows show a correlation that is near 1."""
    few = _unit_lines(cells[:, :: cells.shape[1] // _PAIR_ROWS][:, :_PAIR_ROWS])

    def closest(span: slice) -> float:
        correlations = few[span] @ few[span.start :].T
        np.fill_diagonal(correlations, 0)
        return float(max(correlations.max(), -correlations.min()))

    return 1 / max(1 - max(on_threads(closest, spans(len(few), _STRIPE))) ** 2, 1e-12)


def _of_run(cells: Floats, run: slice) -> tuple[float, float]:
    """The rounding of some columns' squares, and a lower bound on their inflation by each other."""
    lines, n_rows = _unit_lines(cells[run]), cells.shape[1]
    correlations = lines @ lines.T
    squares = np.diagonal(correlations)
    rounding = float(np.abs(squares[squares > 0] - 1).max(initial=0))
    np.fill_diagonal(correlations, 1)
    factor, failed = linalg.lapack.spotrf(correlations.T, overwrite_a=1)
    if failed:
        return rounding, np.inf
    inverse = linalg.lapack.strtri(factor, overwrite_c=1)[0]
    least_share = special.chdtri(n_rows - len(lines), 1 - 1 / len(cells)) / n_rows
    return rounding, float(np.einsum("ij,ij->i", inverse, inverse).max() * least_share)


def _unit_lines(cells: Floats) -> Floats:
    lines = standardised(cells)
    lines /= np.sqrt(np.maximum(np.einsum("ij,ij->i", lines, lines), 1))[:, None]
    return lines.astype(np.float32)
