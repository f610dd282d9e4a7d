"""The conditional test against least squares, and each of its corrections against simulated tables.

Each simulation draws many tables from a known model. Without its correction, the figure misses its bounds.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

from elemspark.estimation.search.blockwise import select_blocks
from elemspark.estimation.search.stepwise import Admission
from elemspark.estimation.search.sweep import select_scalars
from elemspark.inference.pair import pair_test
from tests.samples import covariances_of, planted, with_missing


def pair(columns):
    """The test of the columns a and b, given all the others."""
    source, names = covariances_of(pa.table({k: pa.array(v, from_pandas=True) for k, v in columns.items()}))
    members = [names.index(name) for name in ("a", "b", *sorted(set(names) - {"a", "b"}))]
    return pair_test(source.problems([np.array(members)])[0], source.shapes)


def simulated(draw, count):
    rng = np.random.default_rng(0)
    return [pair(draw(rng)) for _ in range(count)]


def holes(values, share, rng):
    return (
        pd.Series(values)
        .astype(object if values.dtype == bool else None)
        .mask(rng.random(len(values)) < share)
    )


def test_effect_error_and_tail_equal_those_of_least_squares():
    x = np.random.default_rng(0).multivariate_normal(np.zeros(6), 0.3 + 0.7 * np.eye(6), 30)
    design = np.column_stack([np.ones(30), x[:, 2:]])
    r = np.corrcoef((x[:, :2] - design @ np.linalg.lstsq(design, x[:, :2], rcond=None)[0]).T)[0, 1]
    test = pair(dict(zip("abcdef", x.T, strict=True)))
    assert (test.effect, test.fisher_z.item()) == pytest.approx((r, np.arctanh(r)))
    assert test.p_value == pytest.approx(2 * stats.t.sf(abs(r) * np.sqrt(24 / (1 - r**2)), 24), rel=0.02)
    assert test.std_error((False, False)).item() == pytest.approx((30 - 4 - 3) ** -0.5, rel=0.02)


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("kind", ["gaussian", "mixed"])
def test_both_searches_reach_the_test_that_is_computed_from_scratch(kind, share):
    table = with_missing(planted("random", kind, p=12, n=3000)[0], share)
    if kind == "gaussian":
        table = pa.table(np.exp(table.to_pandas() / 3))  # skewed, so that tempering takes part
    source, _ = covariances_of(table)
    for target in (0, 11):
        [problem] = source.problems([np.roll(np.arange(12), -target)])
        searches = [select_blocks(problem, source.shapes, Admission(1e-3, 0))]
        if kind == "gaussian":
            searches += select_scalars([problem], source.shapes, Admission(1e-3, 0))
        for one in searches:
            chosen = set(one.candidates[one.selected].tolist())
            lists = [np.array([target, other, *(chosen - {other})]) for other in one.candidates]
            tests = [pair_test(each, source.shapes) for each in source.problems(lists)]
            assert chosen and one.df.tolist() == [test.df for test in tests]
            np.testing.assert_allclose(one.statistic, [test.statistic for test in tests], rtol=1e-6)
            np.testing.assert_allclose(one.slopes, np.hstack([test.slopes for test in tests]), atol=1e-9)


def few_shared_rows(rng):
    a, b = rng.normal(size=(2, 1000))
    a[:450], b[550:] = np.nan, np.nan
    return {"a": a, "b": b}


def a_common_cause_with_gaps(rng):
    c = rng.normal(size=1000)
    return {
        "a": c + 0.7 * rng.normal(size=1000),
        "b": c + 0.7 * rng.normal(size=1000),
        "c": holes(c, 0.5, rng),
    }


def a_rare_common_cause_with_gaps(rng):
    c = rng.random(4000) < 0.02
    return {"a": c ^ (rng.random(4000) < 0.005), "b": c ^ (rng.random(4000) < 0.005), "c": holes(c, 0.5, rng)}


def many_given_in_few_rows(rng):
    return dict(zip("abcdefghijkl", rng.normal(size=(12, 24)), strict=True))


def rare_events(rng):
    return {name: rng.permutation(2000) < 8 for name in "ab"}


def rare_levels(rng):
    return {name: np.array(list("xyz"))[np.digitize(rng.permutation(2000), [8, 1000])] for name in "ab"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw",
    [few_shared_rows, a_common_cause_with_gaps, a_rare_common_cause_with_gaps, many_given_in_few_rows],
)
def test_an_independent_pair_is_rejected_no_more_often_than_the_level(draw):
    assert np.mean([test.p_value < 0.05 for test in simulated(draw, 300)]) <= 0.075


@pytest.mark.parametrize("draw", [rare_events, rare_levels])
def test_one_coincidence_of_rare_events_is_not_called_certain(draw):
    """It happens by chance in 3% of the tables. The normal tail would put it below one in 10,000."""
    assert 0.002 < min(test.p_value for test in simulated(draw, 150)) < 0.2


def skewed_numbers(rng):
    shared = rng.gamma(0.3, size=2000)
    return {name: shared + rng.gamma(1.2, size=2000) for name in "ab"}


def close_categories(rng):
    a = rng.random(1000) < 0.5
    return {"a": a, "b": a ^ (rng.random(1000) < 0.1)}


def a_number_and_a_rare_category(rng):
    b = rng.random(8000) < 0.005
    return {"a": 2.5 * b + rng.normal(size=8000), "b": b}


def levels_that_a_third_nearly_determines(rng):
    c, both = rng.random(4000) < 0.5, rng.random(4000) < 0.01
    return {"c": c} | {name: c ^ both ^ (rng.random(4000) < 0.02) for name in "ab"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("draw", "categorical", "least"),
    [
        (few_shared_rows, (False, False), 0.85),
        (a_common_cause_with_gaps, (False, False), 0.5),
        (a_rare_common_cause_with_gaps, (True, True), 0.1),
        (many_given_in_few_rows, (False, False), 0.85),
        (skewed_numbers, (False, False), 0.85),
        (close_categories, (True, True), 0.85),
        (a_number_and_a_rare_category, (False, True), 0.7),
        (levels_that_a_third_nearly_determines, (True, True), 0.7),
    ],
)
def test_the_standard_error_of_a_diff_covers_the_spread_between_tables(draw, categorical, least):
    tests = simulated(draw, 300)
    spread = np.std([test.fisher_z.item() for test in tests])
    assert least <= spread / np.median([test.std_error(categorical).item() for test in tests]) <= 1.15
