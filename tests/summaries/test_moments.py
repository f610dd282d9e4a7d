from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from elemspark import InputError
from elemspark.covariance.correlation import correlation
from elemspark.lake import stored_sums
from elemspark.model.features import Features
from elemspark.model.variables import describe
from elemspark.summaries.gram import add_gram
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.quantiles import Histogram
from tests.samples import assert_same_statistics, statistics_of, with_missing


@st.composite
def parts(draw):
    """Three tables that differ in their columns, column order, levels, means and gaps."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    tables = []
    for _ in range(3):
        n = draw(st.integers(1, 60))
        columns = {name: rng.normal(rng.normal(0, 5), 1, n) for name in "xyz"}
        columns |= {
            "c": rng.choice(rng.choice(list("abcdef"), 3), n),
            "many": rng.integers(0, 90, n).astype(str),
        }
        names = draw(st.lists(st.sampled_from(list(columns)), min_size=1, unique=True))
        tables.append(with_missing(pa.table(columns).select(names), draw(st.sampled_from([0, 0.3]))))
    return tables


def correlations(statistics):
    features = Features(describe(statistics.margins, 50), statistics.margins.n_rows)
    return correlation(statistics, features).matrix


@given(parts())
def test_merging_equals_one_pass_in_any_order_and_grouping(tables):
    a, b, c = map(statistics_of, tables)
    whole = statistics_of(pa.concat_tables(tables, promote_options="default").combine_chunks())
    for merged in (a.merge(b).merge(c), a.merge(b.merge(c)), c.merge(a).merge(b)):
        assert_same_statistics(merged, whole)


@given(parts(), st.integers(1, 4))
def test_tiles_merge_apart_and_survive_storage(tables, width):
    table = pa.concat_tables(tables, promote_options="default").combine_chunks()
    halves = [statistics_of(half) for half in (table.slice(0, len(table) // 2), table.slice(len(table) // 2))]
    rows = [
        list(stored_sums.from_rows(stored_sums.to_row(*tile) for tile in half.tiles(width)))
        for half in halves
    ]
    merged = [(i, j, a.merge(b)) for (i, j, a), (_, _, b) in zip(*rows, strict=True)]
    assert_same_statistics(Statistics.from_tiles(merged), statistics_of(table))


def test_pair_counts_equal_a_crosstab():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "few": rng.choice(["", "null", "x", None], 9000),
            "many": rng.integers(0, 200, 9000).astype(str),
            "two": rng.choice(["a", "b"], 9000),
        }
    )
    statistics = statistics_of(frame)
    at, counts = statistics.margins.position, statistics.pair_counts.toarray()
    assert statistics.pair_counts.dtype == np.int64
    for a, b in (("few", "many"), ("few", "two"), ("two", "many")):
        for (j, k), count in frame.groupby([a, b], dropna=False).size().items():
            assert counts[at[a, None if pd.isna(j) else j], at[b, k]] == count


def test_pairwise_correlations_and_skewness_equal_pandas():
    rng = np.random.default_rng(0)
    table = with_missing(pa.table({name: rng.gamma(2, size=500) + 7 for name in "abc"}), 0.3)
    statistics = reduce(
        Statistics.merge, [statistics_of(table.slice(start, 100)) for start in range(0, 500, 100)]
    )
    np.testing.assert_allclose(correlations(statistics), table.to_pandas().corr(), atol=1e-12)
    np.testing.assert_allclose(statistics.margins.skewness, stats.skew(table.to_pandas(), nan_policy="omit"))


@pytest.mark.parametrize(("mean", "scale"), [(1e9, 1), (1e5, 1e-5), (0, 1e-7), (0, 1e120)])
def test_offset_and_scale_leave_correlations_alone(mean, scale):
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 5000)
    merged = reduce(Statistics.merge, [statistics_of(part * scale + mean) for part in np.array_split(x, 7)])
    np.testing.assert_allclose(correlations(merged), np.corrcoef(x.T), atol=1e-6)
    np.testing.assert_allclose(np.sqrt(merged.margins.variance), x.std(axis=0) * scale, rtol=1e-6)


def test_sparse_rows_give_the_dense_result_even_with_a_huge_mean():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 6)) * (rng.random((900, 6)) < 0.1)
    x[:, 0] += 1e9 + x[:, 1]
    np.testing.assert_allclose(correlations(statistics_of(sparse.csr_array(x))), np.corrcoef(x.T), atol=1e-7)


def test_a_column_of_two_kinds_is_refused_unless_one_side_is_empty():
    text = statistics_of(pa.table({"c": ["a", "b"]}))
    with pytest.raises(InputError, match="'c' is numeric in some"):
        text.merge(statistics_of(pa.table({"c": [1.0]})))
    merged = statistics_of(pa.table({"c": pa.nulls(3, pa.float64())})).merge(text)
    assert merged.margins.counts.tolist() == [5, 3, 1, 1]


@given(st.integers(0, 1000), st.sampled_from([64, 5000]))
def test_histograms_do_not_depend_on_the_split(seed, capacity):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy(900).round(3)
    first, second = (
        Histogram.from_values(part, capacity)
        for part in np.split(rng.permutation(values), [rng.integers(900)])
    )
    merged, whole = first.merge(second), Histogram.from_values(values, capacity)
    assert (merged.keys.tolist(), merged.counts.tolist()) == (whole.keys.tolist(), whole.counts.tolist())
    assert len(whole.keys) <= capacity


@pytest.mark.parametrize(("n", "tolerance"), [(700, 1e-12), (200_000, 0.01)])
def test_normal_scores_follow_mid_ranks(n, tolerance):
    values = np.random.default_rng(0).lognormal(size=n).round(2 if n < 1000 else 12) - 1
    knots = Histogram.from_values(values, 2**15).normal_scores()
    error = np.interp(values, knots.values, knots.scores) - stats.norm.ppf(stats.rankdata(values) / (n + 1))
    assert np.quantile(np.abs(error), 0.999) < tolerance


@pytest.mark.parametrize("form", ["cents", "mostly zero", "answers", "one flag", "five rows"])
def test_stored_knots_are_no_rows_own_value_and_give_nearly_the_same_scores(form):
    rng = np.random.default_rng(0)
    cents = rng.lognormal(10, 1, 2000).round(2)
    values = {
        "cents": cents,
        "mostly zero": cents * (rng.random(2000) < 0.3),
        "answers": rng.integers(1, 6, 2000) * 1.0,
        "one flag": 777.0 * (np.arange(2000) == 5),
        "five rows": cents[:5],
    }[form]
    exact = Histogram.from_values(values, 2**15).normal_scores()
    stored, (distinct, counts) = exact.concealed(), np.unique(values, return_counts=True)
    assert set(stored.values) & set(distinct) == set(distinct[counts >= 3])
    scores = [np.interp(values, knots.values, knots.scores) for knots in (exact, stored)]
    assert np.corrcoef(scores)[0, 1] > (0.9 if form == "five rows" else 0.9995)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(40, 7), (1, 5), (5, 1)])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_the_gram_product_equals_numpys(kind, shape, order):
    cells = np.random.default_rng(0).normal(size=shape).astype(kind, order=order)
    total = np.ones((shape[1], shape[1]), kind, order="F")
    add_gram(total, cells)
    np.testing.assert_allclose(total, 1 + np.triu(cells.T @ cells), atol=1e-4)
    with pytest.raises(ValueError, match="shapes agree"):
        add_gram(np.ones((9, 9), kind, order="F"), cells)
