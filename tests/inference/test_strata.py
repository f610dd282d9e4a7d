"""Tests within strata, and the edges between categories that rest on them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import elemspark
from elemspark.inference.strata import Strata, StratifiedTest
from tests.samples import weights, with_missing

COUNTS = np.random.default_rng(0).integers(200, 600, (3, 3, 4)).astype(float)


def test_counts_equal_a_crosstab_of_the_complete_rows():
    a, b, c = np.random.default_rng(0).integers(0, 4, (3, 2000))  # 3 is a missing cell
    rows = pd.DataFrame({"c": c, "a": a, "b": b}).query("a < 3 and b < 3 and c < 3")
    expected = rows.value_counts().sort_index().to_numpy().reshape(3, 3, 3)
    np.testing.assert_array_equal(Strata.from_columns([(c, 3)], 2000).counts((a, 3), (b, 3)), expected)


def test_one_stratum_gives_pearsons_statistic():
    expected = stats.chi2_contingency(COUNTS[0])
    assert StratifiedTest(COUNTS[:1]).pooled == pytest.approx((expected.statistic, expected.dof), rel=0.01)


def test_two_by_two_tables_give_mantel_and_haenszels():
    tables = COUNTS[:, :2, :2]
    rows, columns, n = tables.sum(axis=2), tables.sum(axis=1), tables.sum(axis=(1, 2))
    hypergeometric = stats.hypergeom(n.astype(int), rows[:, 0].astype(int), columns[:, 0].astype(int))
    expected = (tables[:, 0, 0] - hypergeometric.mean()).sum() ** 2 / (hypergeometric.var().sum() + 0.5)
    assert StratifiedTest(tables).pooled == pytest.approx((expected, 1))


def test_the_summed_statistic_is_the_likelihood_ratio():
    tests = [stats.chi2_contingency(table, lambda_="log-likelihood") for table in COUNTS]
    assert StratifiedTest(COUNTS).summed == pytest.approx((sum(test.statistic for test in tests) / 1.15, 18))


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("kind", [bool, int, str])
def test_an_interaction_leaves_no_false_edge(kind, gaps):
    """a and b each follow both p and q at once, so only those two together tell them apart."""
    rng = np.random.default_rng(0)
    p, q = rng.random((2, 20_000)) < 0.5
    a, b = rng.random((2, 20_000)) < np.where(p & q, 0.85, 0.1)
    table = with_missing(pa.table({"a": a.astype(kind), "b": b.astype(kind), "p": p, "q": q}), gaps)
    assert ("a", "b") in weights(elemspark.fit(table, sample=0))
    assert set(weights(elemspark.fit(table))) - {("p", "q")} == {(x, y) for x in "ab" for y in "pq"}
