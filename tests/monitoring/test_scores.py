import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.monitoring.contributions import Scorer, Surroundings
from elemspark.simulation.planted import plant
from tests.samples import planted, public, public_table


def scores(network, data):
    scored = network.score(data)
    return scored.score.to_numpy(), [list(names) for names in scored.top_variables]


@pytest.fixture(scope="module")
def chain():
    model, rng = plant("chain", "gaussian", 100), np.random.default_rng(0)
    network, rows = elemspark.fit(model.sample(20_000, rng)), model.sample(5000, rng)
    return model, network, rows


def test_the_score_is_the_sum_of_true_conditional_surprises(chain):
    model, network, rows = chain
    np.testing.assert_allclose(
        scores(network, rows)[0], ((rows @ model.precision) ** 2).sum(axis=1) / 2, rtol=0.03
    )


def test_ordinary_values_with_broken_dependence_are_flagged(chain):
    _, network, rows = chain
    alarm = np.quantile(scores(network, rows)[0], 0.99)
    assert np.mean(scores(network, np.random.default_rng(1).permuted(rows, axis=0))[0] > alarm) >= 0.9


def test_a_disturbed_variable_leads_the_explanation(chain):
    _, network, rows = chain
    disturbed = rows + 4 * rows.std(axis=0) * (np.arange(100) == 17)
    assert np.mean([top[0] == "x[17]" for top in scores(network, disturbed)[1]]) >= 0.8


@pytest.mark.parametrize("fault", [1, 2, 4, 6, 7, 14])
def test_plant_faults_are_flagged(fault):
    network = elemspark.fit(public_table("tep"))
    normal, faulty = (
        scores(network, pq.read_table(public(f"tep/d{at:02}_te.parquet")))[0] for at in (0, fault)
    )
    assert np.mean(faulty[160:] > np.quantile(normal, 0.99)) >= 0.95


@pytest.mark.parametrize("method", ["refit", "elementary"])
def test_levels_are_scored_by_their_conditional_frequency(method):
    frame = planted("chain", "discrete", p=2, n=5000)[0].to_pandas()
    network = elemspark.fit(frame, method=method)
    rows = pd.DataFrame({"x0": ["v0", "v0", "new", None], "x1": ["v2", None, "v2", None]})
    counts = pd.crosstab(frame.x0, frame.x1)
    joint, first, second = counts.v2.v0, counts.loc["v0"].sum(), counts.v2.sum()
    expected = -np.log([joint / first * joint / second, first / 5000, second / 5000 / 5001, np.nan])
    score, top = scores(network, rows)
    np.testing.assert_allclose(score, expected, atol=1e-9)
    assert top[1:] == [["x0"], ["x0", "x1"], []]


def test_scores_use_the_fits_own_transform():
    frame = planted(kind="mixed", n=900)[0].to_pandas()
    skewed = frame.assign(x0=np.exp(3 * frame.x0))
    plain, distorted = (
        scores(elemspark.fit(data, transform="rank"), data.head(50))[0] for data in (frame, skewed)
    )
    np.testing.assert_allclose(distorted, plain, rtol=0.01)  # the stored knots lie between the values


SPELLINGS = {
    "boolean": bool,
    "text": str,
    "whole": int,
    "float": float,
    "float text": lambda x: str(float(x)),
}


@pytest.mark.parametrize("fitted", ["boolean", "text", "whole"])
@pytest.mark.parametrize("given", SPELLINGS)
def test_a_boolean_scores_alike_however_it_is_spelt(fitted, given):
    truths = planted(p=3)[0].to_pandas() > 0
    frames = {
        name: truths.apply(lambda column, spell=SPELLINGS[name]: column.map(spell))
        for name in (fitted, given)
    }
    network = elemspark.fit(frames[fitted])
    np.testing.assert_allclose(scores(network, frames[given])[0], scores(network, frames[fitted])[0])


@pytest.mark.parametrize("transform", ["none", "rank"])
def test_a_constant_that_moves_leads_the_score(transform):
    frame = planted(p=40)[0].to_pandas().assign(valve=0.1, mode="auto")
    network, rows = elemspark.fit(frame, transform=transform), frame.astype({"valve": "float32"})
    rows.loc[0, "valve"], rows.loc[1, "mode"], rows.loc[2, "valve"] = 0.5, "manual", None
    score, top = scores(network, rows)
    assert [top[0][0], top[1][0]] == ["valve", "mode"] and score[:2].min() > np.quantile(score, 0.98)
    for without in (frame.drop(columns=["valve", "mode"]), frame.assign(valve="shut")):
        np.testing.assert_allclose(scores(network, without)[0][2:], score[2:])


def test_a_constant_element_of_an_array_is_watched_too():
    cells = np.random.default_rng(0).normal(size=(500, 4)) * [0, 1, 1, 1]
    assert scores(elemspark.fit(cells), np.array([[1, 0, 0, 0], [0, 0, 0, 3.0]]))[1][0][0] == "x[0]"
    assert scores(elemspark.fit(cells), np.array([[0, 0, 0, 3.0]]))[1][0][0] == "x[3]"


def test_shares_are_each_variables_part_of_the_score():
    cells = np.random.default_rng(0).normal(size=(5000, 4))
    rows = np.array([[1, -4, 2, 3], [np.inf, 1, np.nan, np.nan], [np.nan] * 4])
    scored = elemspark.fit((cells - cells.mean(axis=0)) / cells.std(axis=0)).score(rows)
    np.testing.assert_allclose(scored.top_shares[0], np.array([16, 9, 4]) / 30)
    assert [list(shares) for shares in scored.top_shares[1:]] == [[1, 0], []] and np.isnan(scored.score[2])


def test_a_gap_is_no_level_that_happens_to_be_called_missing():
    table = planted(kind="discrete", p=4, n=3000)[0].to_pandas().astype(object)
    name, renamed = table.columns[0], table.replace(table.iloc[0, 0], "(missing)")
    gappy = [frame.assign(**{name: frame[name].mask(frame.index % 5 == 0)}) for frame in (table, renamed)]
    scores = [elemspark.fit(frame).score(frame).score for frame in gappy]
    np.testing.assert_allclose(*scores)


def test_each_cells_contribution_is_its_squared_residual_on_its_neighbours():
    frame = planted(p=5, n=3000)[0].to_pandas()
    network = elemspark.fit(frame, fdr=0.001)
    scorer = Scorer.from_model(network, {})
    contributions = scorer.judged(frame[list(scorer.names)].to_numpy().T, Surroundings()).contributions
    for name, actual in zip(scorer.names, contributions, strict=True):
        given = np.column_stack([np.ones(3000), frame[network.neighbours(name).neighbour]])
        residuals = frame[name] - given @ np.linalg.lstsq(given, frame[name], rcond=None)[0]
        np.testing.assert_allclose(actual, residuals**2 / (2 * residuals.var(ddof=0)), atol=1e-6)
    np.testing.assert_allclose(contributions.sum(axis=0), network.score(frame).score)


@pytest.mark.parametrize("keys", [{}, {"time": "t"}])
def test_a_constant_counts_only_where_it_moves_under_ranks_too(keys):
    frame = planted(p=4, n=600)[0].to_pandas().assign(t=range(600), errors=7.0)
    network = elemspark.fit(frame, columns="x*,errors", transform="rank", **keys)
    scores = network.score(frame.assign(errors=np.where(frame.t == 50, 8.0, 7.0)))
    assert np.flatnonzero(["errors" in names for names in scores.top_variables]).tolist() == [50]
