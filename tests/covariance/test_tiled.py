"""The tile solver's parts against NumPy on the whole matrix, with panels and bands that are far too small."""

import os
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import elemspark
from elemspark.covariance import integers, local_sums, passes, tiled, tiles
from elemspark.covariance.screening import Leaders
from elemspark.covariance.solvers import TileSolver
from elemspark.engines.scratch import Folder, SharedScratch
from elemspark.model.features import Features
from elemspark.model.variables import describe
from elemspark.plan.plan import Plan
from elemspark.simulation.planted import plant
from elemspark.summaries import shards
from elemspark.summaries.aggregation import fold
from elemspark.summaries.summary import Summary
from elemspark.table.batch import Batch
from elemspark.util.files import locate
from tests.samples import assert_same_network, planted, weights, with_missing


@pytest.fixture(params=["one band", "many bands"])
def cramped(request, monkeypatch):
    monkeypatch.setattr(shards, "_BLOCK_BYTES", 5000)
    monkeypatch.setattr(tiles, "_TILE", 7)
    monkeypatch.setattr(tiles, "_SPARSE_ENTRIES", 60)
    for name in ("_TALL_PANEL", "_WIDEST_PANEL", "_LEAST_PANEL"):
        monkeypatch.setattr(passes, name, 19)
    monkeypatch.setattr(tiled, "_TASK_CELLS", 20_000)
    if request.param == "many bands":
        for module, name in ((tiles, "PANEL_BYTES"), (passes, "PANEL_BYTES"), (local_sums, "_BAND_BYTES")):
            monkeypatch.setattr(module, name, 1)


class Counting(SharedScratch):
    """Lets a task read only what it asked for, and notes the files."""

    def run(self, function, pieces, needs):
        self.runner.asked += [needs(piece) for piece in pieces]
        return [
            function({name: self.folder.read(name) for name in needs(one)}.__getitem__, one) for one in pieces
        ]


def tiled_of(x, folder, is_sparse=False):
    names, (run := lambda: None).asked = tuple(f"x{at}" for at in range(x.shape[1])), []
    scratch = Counting(Folder(*locate(str(folder))), run, 2)
    parts = np.array_split(x, 3)
    batches = [Batch(len(one), names, [sparse.csr_array(one) if is_sparse else one]) for one in parts]
    spilled = fold(scratch.spill, batches)[()]
    features = Features.from_margins(describe(spilled.margins, 50), spilled.margins)
    return TileSolver(scratch, spilled.files).covariances(
        Summary(Plan(), counted=spilled.margins), features
    ), run.asked


def numbers(kind, n=900, p=150):
    rng = np.random.default_rng(0)
    if kind == "sparse":
        x = (rng.random((n, p)) < 0.02) * rng.gamma(3, size=(n, p))
        x[:, 1::2] += x[:, ::2] * (rng.random((n, p // 2)) < 0.5)
        x[:, 140] = rng.random(n) < 0.5
        x[:, 3] = (x[:, 140] == 0) * rng.gamma(3, size=n)  # these two never share a row
        return x
    x = planted("random", p=p, n=n)[0].to_pandas().to_numpy()
    return 1e6 + x + 3 * rng.normal(size=(n, 1)) * rng.random(p) * (kind == "factor")


@pytest.mark.parametrize("kind", ["plain", "factor", "sparse"])
def test_one_triangle_gives_each_variables_largest_correlations(cramped, tmp_path, kind):
    x = numbers(kind)
    source, _ = tiled_of(x, tmp_path, kind == "sparse")
    assert source.data.is_sparse == (kind == "sparse")
    exact = np.corrcoef(x.T) - np.eye(150)
    kept, floors = source.passes.triangle(6, 0.08)
    sixth = np.sort(np.abs(exact), axis=1)[:, -6]
    expected = exact * (np.abs(exact) >= np.maximum(sixth, 0.08)[:, None])
    np.testing.assert_allclose(kept.toarray(), expected, atol=1e-5)
    np.testing.assert_allclose(floors, np.maximum(sixth, 0.08), atol=1e-5)
    assert kind != "sparse" or kept[3, 140] < -0.5

    lists = [np.append(at, np.flatnonzero(expected[at])) for at in range(150)]
    for problem in source.solve(list, lists):
        wanted = (exact + np.eye(150))[np.ix_(problem.members, problem.members)]
        np.testing.assert_allclose(problem.local.matrix, wanted, atol=1e-6)


def test_a_tile_reads_only_its_own_columns(cramped, tmp_path):
    source, asked = tiled_of(numbers("plain"), tmp_path)
    source.screen()
    assert len(asked) == 8 * 9 / 2 and max(map(len, asked)) < len(list(tmp_path.iterdir())) / 2.5


@pytest.fixture
def multiplied_again(monkeypatch):
    """The variables of each second pass, with the solver as thrifty as at a million."""
    for name, value in {"_CHEAP": 0, "_KEPT_IN_ALL": 0, "_LEAST_TRIED": 200}.items():
        monkeypatch.setattr(tiled, name, value)
    targets, residuals = [], passes.Passes.residuals
    monkeypatch.setattr(
        passes.Passes, "residuals", lambda *given: targets.append(given[-1]) or residuals(*given)
    )
    return targets


def test_the_second_pass_takes_a_residual_that_can_hide_a_neighbour_and_spares_the_rest(multiplied_again):
    """Column 0 is nearly column 1, and owes the rest to column 900, which correlates with neither."""
    x = planted("chain", p=2000, n=1000)[0].to_pandas().to_numpy()
    x[:, 0] = x[:, 1] + 0.04 * x[:, 900] + 0.06 * np.random.default_rng(1).normal(size=1000)
    x[:, 1] -= 0.04 * x[:, 900]
    assert ("x[0]", "x[900]") in weights(elemspark.fit(x, solver="tiles", sample=0))
    assert 0 in multiplied_again[0] and sum(map(len, multiplied_again)) < 700


@pytest.mark.slow
def test_the_second_pass_takes_all_where_its_trial_finds_hidden_neighbours(multiplied_again):
    table = planted("random", p=2000, n=500)[0]
    tiles, dense = (weights(elemspark.fit(table, solver=one, sample=0)) for one in ("tiles", "dense"))
    assert sum(map(len, multiplied_again[:2])) > 1700 and len(tiles) > 0.97 * len(dense)


@pytest.mark.parametrize("seed", range(5))
def test_leaders_are_the_largest_in_any_order_and_ties_do_not_exceed_the_count(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(-9, 10, (20, 300)).astype(np.float32)
    leaders = Leaders(np.full(20, 2.5, np.float32), 4)
    for columns in np.array_split(rng.permutation(300), 7):
        tile = scores[:, columns].T if seed % 2 else scores[:, columns]
        leaders.look(tile, np.abs(tile), 0, columns, axis=seed % 2)
    values, rows, columns = leaders.entries()
    assert (values == scores[rows, columns]).all()
    for row in range(20):
        assert sorted(np.abs(values[rows == row])) == sorted(np.abs(scores[row]))[-4:]


@pytest.mark.parametrize(
    ("kind", "gaps", "settings"),
    [
        ("discrete", 0, {}),
        ("mixed", 0.05, {}),
        ("mixed", 0, {"adjust": "x01,x02"}),
        ("mixed", 0, {"transform": "rank", "weights": "w"}),
        ("gaussian", 0.05, {"transform": "rank"}),
    ],
)
def test_categories_and_ranks_in_tiles_give_the_dense_network(cramped, kind, gaps, settings):
    table = with_missing(planted("chain", kind, p=24, n=4000)[0], gaps)
    table = table.append_column("w", pa.array(np.random.default_rng(1).gamma(8, size=4000)))
    table = table.append_column("once", pa.array(["a", "b", "c"] * 1333 + ["d"]))
    assert_same_network(
        elemspark.fit(table, solver="tiles", **settings), elemspark.fit(table, **settings), 1e-5
    )


def test_a_factor_behind_categories_is_taken_out_in_tiles():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 18)) + 0.6 * rng.normal(size=(4000, 1))
    x[:, 1] += x[:, 0]
    table = pa.table({f"x{at}": np.digitize(own, [-0.5, 0.5]).astype(str) for at, own in enumerate(x.T)})
    assert_same_network(
        elemspark.fit(table, solver="tiles", factors=1), elemspark.fit(table, factors=1), 1e-3
    )


@pytest.mark.parametrize("solver", ["dense", "tiles"])
@pytest.mark.parametrize("settings", [{"transform": "rank"}, {"missing_codes": "7"}])
def test_sparse_cells_give_the_network_and_the_scores_of_their_dense_twin(solver, settings):
    x = numbers("sparse", n=12_000)
    x[::400, :8] = 7
    network, twin = (
        elemspark.fit(sparse.csr_array(x), solver=solver, **settings),
        elemspark.fit(x, **settings),
    )
    shared = weights(network).keys() & weights(twin).keys()
    assert len(shared) >= 0.97 * max(len(twin.edges), len(network.edges), 30)
    assert np.median([abs(weights(network)[pair] - weights(twin)[pair]) for pair in shared]) < 1e-6
    assert np.corrcoef(network.score(x).score, twin.score(x).score)[0, 1] > 0.99


@pytest.fixture
def in_integers(monkeypatch):
    """Counts the pairs of panels that 8-bit cells serve, however small they are and whatever they gain."""
    monkeypatch.setattr(integers, "_LEAST_PRODUCTS", 0)
    monkeypatch.setattr(integers, "_LEAST_GAIN", 0)
    monkeypatch.setattr(integers, "_fast_session", cache(integers._fast_session.__wrapped__))
    if integers._fast_session() is None:
        pytest.skip("this processor's 8-bit products overflow")
    served, rounded = [], integers._rounded
    monkeypatch.setattr(integers, "_rounded", lambda cells: served.append(len(cells)) or rounded(cells))
    return served


def test_rounded_tiles_are_near_the_products(in_integers):
    rng = np.random.default_rng(0)
    cells = np.vstack([rng.standard_normal((50, 900)), rng.standard_t(2, (50, 900)), np.eye(2, 900)])
    cells = np.vstack([cells / np.linalg.norm(cells, axis=1)[:, None], np.zeros(900)]).astype(np.float32)
    tile = integers.integer_tiles(cells, cells[::-1].copy())(slice(10, 103), slice(0, 70))
    np.testing.assert_allclose(tile, cells[10:] @ cells[::-1][:70].T, atol=0.01)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_cells_that_rounding_would_drown_stay_in_float32(in_integers):
    """As when a factor that explains nearly everything is yet to be taken out."""
    cells = 100 * np.random.default_rng(0).standard_normal((20, 900), np.float32) / 30
    assert integers.integer_tiles(cells, cells) is None


@pytest.mark.parametrize("method", ["refit", "elementary"])
def test_rounded_tiles_give_the_same_network(cramped, in_integers, monkeypatch, method):
    table = plant("grid", "gaussian", 64).table(1500, np.random.default_rng(0))
    rounded = elemspark.fit(table, solver="tiles", method=method)
    assert in_integers
    monkeypatch.setattr(integers, "find_spec", lambda name: None)
    integers._fast_session.cache_clear()
    in_integers.clear()
    assert_same_network(rounded, elemspark.fit(table, solver="tiles", method=method))
    assert not in_integers
