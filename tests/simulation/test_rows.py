import numpy as np
import pandas as pd
import pytest
from scipy import stats

from elemspark.simulation.planted import plant
from elemspark.simulation.rows import Process

CHAIN = plant("chain", "gaussian", 4)


def lagged(x):
    return np.corrcoef(x[1:], x[:-1])[0, 1]


SIGNS = {
    "independent": (lagged, 0),
    "sorted": (lambda x: np.mean(np.diff(x) >= 0), 1),
    "autoregressive": (lagged, 0.9),
    "repeated": (lambda x: len(set(x)) / len(x), 0.2),
    "clustered": (lambda x: np.var(x.reshape(200, -1).mean(axis=1)) / np.var(x), 0.5),
    "heavy-tailed": (lambda x: 3 / stats.t.fit(x[:5000], floc=0)[0], 1),
    "scaled": (lambda x: np.var(np.log(np.abs(x))) - np.pi**2 / 8, 1),
    "volatile": (lambda x: lagged(np.log(np.abs(x))), 0.98 * 0.36 / (0.36 + np.pi**2 / 8)),
    "random-walk": (lambda x: lagged(x) + lagged(np.diff(x)), 1),
}


@pytest.mark.parametrize("kind", SIGNS)
def test_each_kind_of_rows_is_what_its_name_says(kind):
    measure, expected = SIGNS[kind]
    assert measure(Process(CHAIN, 50_000, 0, kind).sample()[:, 0]) == pytest.approx(expected, abs=0.07)


def test_a_walk_made_in_pieces_does_not_jump():
    process = Process(CHAIN, 3000, 0, "random-walk", piece_rows=1000)
    walk = np.vstack([process.sample(slice(at, at + 1000)) for at in (0, 1000, 2000)])
    assert np.abs(np.diff(walk, axis=0)).max() < 7


def test_the_command_takes_a_kind_and_its_parameter(cli, tmp_path):
    simulate = ("simulate", "--out", tmp_path / "t", "--variables", 4, "--engine", "local", "--row-kind")
    assert "below 1" in cli(*simulate, "autoregressive", "--row-parameter", 1, expect=2).err
    assert "Only numbers" in cli(*simulate, "scaled", "--kind", "mixed", expect=2).err
    cli(*simulate, "autoregressive", "--row-parameter", 0.5)
    assert lagged(pd.read_parquet(tmp_path / "t/data").x0.to_numpy()) == pytest.approx(0.5, abs=0.03)
