import numpy as np
import pytest

from elemspark.summaries.temporal.lagged import lagged_statistics
from elemspark.table.batch import Batch

K, N = 12, 9000


def stacked(values, present, lags):
    blocks = [values[:, present - lag] for lag in range(lags + 1)]
    names = tuple(map(str, range(K * (lags + 1))))
    return Batch(len(present), names, [block.T for block in blocks]), np.vstack(blocks)


def walks(seed):
    return 1e7 + np.random.default_rng(seed).standard_normal((K, N)).cumsum(axis=1)


@pytest.mark.parametrize("lags", [1, 2, 7])
@pytest.mark.parametrize("n_breaks", [0, 1, 40])
def test_the_sums_are_those_of_the_stacked_rows(lags, n_breaks):
    """Some stretches are shorter than the lags, and some begin where a chunk does."""
    left_out = np.random.default_rng(lags).choice(N, n_breaks)
    present = np.setdiff1d(
        np.arange(lags, N), [*left_out, *left_out[:3] + 2, *[lags + 2048] * (n_breaks == 1)]
    )
    batch, cells = stacked(walks(lags), present, lags)
    statistics = lagged_statistics(batch)
    centred = cells - statistics.margins.centre[:, None]
    np.testing.assert_allclose(statistics.products, centred @ centred.T, rtol=1e-9)
    np.testing.assert_allclose(
        statistics.margins.powers, [(centred**k).sum(axis=1) for k in (1, 2, 3)], rtol=1e-8
    )


@pytest.mark.parametrize(("step", "cell"), [(0, np.nan), (500, np.nan), (N - 1, 1e15), (3, np.inf)])
def test_gaps_and_a_wild_last_row_are_left_to_the_plain_kernel(step, cell):
    values = walks(0)
    values[3, step] = cell
    assert lagged_statistics(stacked(values, np.arange(2, N), 2)[0]) is None


def test_rows_that_do_not_follow_each_other_are_left_to_the_plain_kernel():
    assert lagged_statistics(stacked(walks(0), np.random.default_rng(0).permutation(N - 2) + 2, 2)[0]) is None
