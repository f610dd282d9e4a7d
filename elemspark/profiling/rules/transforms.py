"""A monotone transform for each column with a long tail, unless its relations are straight as they are.

A log is exact and goes on beyond the sample, so it is taken where it makes a column normal. Any other column
gets normal scores, whose knots are frozen here.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components

from elemspark.plan.decision import Decision
from elemspark.plan.terms import CURVES
from elemspark.plan.transforms import Logarithm
from elemspark.profiling import thresholds
from elemspark.profiling.columnwise import normal_scores, residuals, shape_of, standardised
from elemspark.profiling.preview import Preview
from elemspark.profiling.ratios import move_by_ratios
from elemspark.profiling.series import indicators, innovations
from elemspark.profiling.straightness import exact_relations, is_straight
from elemspark.summaries.quantiles import frozen_knots
from elemspark.table.text import FEW_VALUES
from elemspark.util.arrays import Bools, Floats

_MOST_JUDGED = 512  # columns
_RELATED = 0.25  # the correlation that puts two columns in one system, which is transformed or not as a whole
_MOST_LEVELS, _ROWS_A_LEVEL = 100, 20  # that are taken out before a tail is judged
_WILD_DEVIATIONS = 10
_FLOOR_BELOW_LEAST = 8


def decide(preview: Preview) -> list[Decision]:
    names = [
        name for name in preview.numeric if name not in preview.plan.parts_of_whole | preview.plan.flat_gauges
    ]
    values = preview.matrix(names)
    skewness, kurtosis = shape_of(values)
    is_wild = np.array([name in preview.findings.skewed for name in names], bool)
    chosen = _have_long_tails(preview, values, skewness, kurtosis) | is_wild
    by_ratios = move_by_ratios(preview, values)
    if not (chosen | by_ratios).any():
        return []

    is_logged = _are_lognormal(preview, values) & ~is_wild
    by_ratios &= is_logged
    judged = np.sort(np.argsort(~(chosen | by_ratios), kind="stable")[:_MOST_JUDGED])
    raw = innovations(preview, values[judged])
    bent = [np.log(values[i]) if is_logged[i] else normal_scores(values[i]) for i in judged]
    raw, scores = standardised(raw), standardised(innovations(preview, np.array(bent)))
    correlation = np.abs(scores @ scores.T) / scores.shape[1]
    chosen[judged] |= (correlation[chosen[judged]] > thresholds.TWIN_CORRELATION).any(axis=0)
    chosen |= by_ratios

    are_related = correlation > max(_RELATED, 4 / np.sqrt(scores.shape[1]))
    systems = connected_components(are_related, directed=False)[1]
    for system in np.unique(systems[chosen[judged]]):
        members = np.flatnonzero(systems == system)
        after = np.where(chosen[judged[members], None], scores[members], raw[members])
        if len(members) > 1 and is_straight(raw[members], after):
            chosen[judged[members]] &= _are_drowned(standardised(values[judged[members]]))
    chosen |= is_wild
    for relation in exact_relations(values[judged]):  # a total stays one only as it is, and a copy as scores
        chosen[judged[relation]] = len(relation) == 2 and chosen[judged[relation]].any()
        is_logged[judged[relation]] = False

    decisions = []
    for i in np.flatnonzero(chosen):
        name = names[i]
        reason = "a few of its cells are wild" if is_wild[i] else _reason(skewness[i], kurtosis[i])
        if is_logged[i]:
            reason = "its steps grow with its level" if by_ratios[i] else reason
            decisions.append(Decision(name, "transform", str(logarithm_of(values[i])), reason))
        else:
            decisions.append(
                Decision(name, "transform", "normal_scores", reason, knots=frozen_knots(values[i]))
            )
    covariates = [name for name in names if name in preview.plan.covariates] if decisions else []
    return _with_curved_covariates(preview, decisions, covariates)


def logarithm_of(values: Floats) -> Logarithm:
    """Of values above 0. Its floor lies well below them all."""
    return Logarithm(float(10 ** np.floor(np.log10(np.nanmin(values) / _FLOOR_BELOW_LEAST))))


def _have_long_tails(preview: Preview, values: Floats, skewness: Floats, kurtosis: Floats) -> Bools:
    """Both as they are, and once the categories, the past and the entity are taken out."""
    chosen = _exceed(skewness, kurtosis, len(preview), 0.5 if preview.plan.is_series else 1)
    if chosen.any():
        left = innovations(preview, _within_categories(preview, values[chosen]))
        chosen[chosen] = _exceed(*shape_of(left), left.shape[1], 1)
    for i in np.flatnonzero(chosen):
        n_values = len(np.unique(seen := values[i][~np.isnan(values[i])]))
        is_wild = np.abs(standardised(seen[None])).max() > _WILD_DEVIATIONS
        chosen[i] = np.isfinite(seen).all() and (
            n_values > FEW_VALUES or (n_values > 3 and is_wild and _is_apart(seen))
        )
    return chosen


def _within_categories(preview: Preview, values: Floats) -> Floats:
    flags = [
        name
        for name in preview.whole_numbered
        if name in preview.numbers
        and name not in preview.spare
        and np.nanmax(preview.numbers[name], initial=1) == 1
        and not (preview.numbers[name] < 0).any()
    ]
    names = dict.fromkeys(
        [
            *filter(None, [preview.plan.segment]),
            *preview.categorical,
            *sorted(preview.plan.categories),
            *flags,
        ]
    )
    design = indicators(
        preview, [name for name in names if name in preview.labels or name in preview.numbers][:_MOST_LEVELS]
    )
    if not len(design := design[: min(_MOST_LEVELS, len(preview) // _ROWS_A_LEVEL)]):
        return values
    return np.where(np.isnan(values), np.nan, residuals(standardised(values), design))


def _are_drowned(cells: Floats) -> Bools:
    """Whether a few cells hold nearly all of a column's variance. No line can be judged on those."""
    squares, few = np.sort(cells**2, axis=1), int(np.ceil(thresholds.WILD_CELLS_SHARE * cells.shape[1]))
    return np.asarray(squares[:, -few:].sum(axis=1) > thresholds.WILD_VARIANCE_SHARE * squares.sum(axis=1))


def _is_apart(values: Floats) -> bool:
    """Whether one end lies far beyond the other values, as a mistyped rating does and a count does not."""
    steps = np.diff(np.unique(values))
    return bool(steps.max() > _WILD_DEVIATIONS * np.median(steps))


def _exceed(skewness: Floats, kurtosis: Floats, n_rows: int, part: float) -> Bools:
    errors = thresholds.CHANCE_ERRORS + 1  # as both figures have long tails of their own
    is_skewed = np.abs(skewness) > max(part * thresholds.SKEWNESS, errors * np.sqrt(6 / n_rows))
    return np.asarray(
        is_skewed | (kurtosis > max(part * thresholds.EXCESS_KURTOSIS, 2 * errors * np.sqrt(24 / n_rows)))
    )


def _are_lognormal(preview: Preview, values: Floats) -> Bools:
    is_logged = np.asarray(~(values <= 0).any(axis=1))
    if is_logged.any():
        left = innovations(preview, np.log(values[is_logged]))
        skewness, kurtosis = shape_of(left)
        chance = thresholds.CHANCE_ERRORS * np.sqrt(6 / left.shape[1])
        is_logged[is_logged] = (np.abs(skewness) < max(thresholds.LOG_SKEWNESS, chance)) & (
            kurtosis < max(thresholds.LOG_EXCESS_KURTOSIS, 2 * chance)
        )
    return np.asarray(is_logged)


def _reason(skewness: float, kurtosis: float) -> str:
    if abs(skewness) > thresholds.SKEWNESS / 2:
        return f"its skewness is {skewness:.1f}"
    if kurtosis > thresholds.EXCESS_KURTOSIS / 2:
        return f"its excess kurtosis is {kurtosis:.1f}"
    return "it moves closely with a column that has a long tail"


def _with_curved_covariates(
    preview: Preview, decisions: list[Decision], covariates: list[str]
) -> list[Decision]:
    """A transform bends each column in its own way, so a covariate's effect is then no straight line."""
    decisions, reason = (
        [made for made in decisions if made.name not in covariates],
        "it acts on transformed columns",
    )
    for name in covariates:
        decisions += [
            Decision(name, "transform", "normal_scores", reason, knots=frozen_knots(preview.numbers[name])),
            Decision(name, "terms", ",".join(CURVES), reason),
        ]
    return decisions
