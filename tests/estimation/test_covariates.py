import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import elemspark
from elemspark import InputError
from elemspark.simulation.causes import gene_counts
from elemspark.simulation.planted import plant
from tests.samples import assert_same_network, noticed, precision_and_f1, weights, with_missing, write

MODEL = plant("chain", "gaussian", 20)


def confounded(n=3000, seed=0, model=MODEL):
    """The model's rows, those plus the effects of `age` and `site`, and the two covariates."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(1)
    clean, age, site = model.sample(n, rng), rng.normal(50, 10, n), rng.integers(0, 60, n)
    p = clean.shape[1]
    cells = clean + np.outer(age, effects.normal(0, 0.1, p)) + effects.normal(size=(60, p))[site]
    return pd.DataFrame(cells, columns=model.names).assign(age=age, site=[f"s{at}" for at in site])


def test_adjusting_equals_a_fit_of_least_squares_residuals(engine, tmp_path):
    frame = confounded()
    design = pd.get_dummies(frame[["age", "site"]]).to_numpy(float)
    residuals = frame[MODEL.names] - design @ np.linalg.lstsq(design, frame[MODEL.names], rcond=None)[0]
    network = elemspark.fit(write(frame, tmp_path / "t.parquet"), adjust="age,site", fdr=1e-4, engine=engine)
    assert_same_network(network, elemspark.fit(residuals, fdr=1e-4), 2e-3)
    assert set(weights(network)) == set(MODEL.edges) and not network.notices
    assert network.nodes.set_index("name").status[["age", "site"]].tolist() == ["adjusted"] * 2
    np.testing.assert_allclose(np.diagonal(network.covariance()), residuals.var(ddof=0), rtol=1e-6)


@pytest.mark.parametrize("level", [0.5, 20])
def test_independent_genes_that_share_depth_and_batch_have_no_edges(level):
    counts = gene_counts(2000, 100, level, np.random.default_rng(0))
    assert len(elemspark.fit(counts, exclude="depth,batch", plan="off").edges) > 100
    assert len(elemspark.fit(counts, transform="clr", adjust="depth,batch").edges) <= 5


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_saved_statistics_and_tiles_adjust_like_the_dense_scan(tmp_path, gaps):
    table = with_missing(pa.table(confounded(6000)), gaps)
    dense = elemspark.fit(table, adjust="age,site", fdr=1e-3)
    assert precision_and_f1(dense, set(MODEL.edges))[1] >= (0.9 if gaps else 1)
    for day in (0, 1):
        elemspark.summarize(
            table.slice(3000 * day, 3000), tmp_path, as_of=f"2026-01-0{day + 1}", keep_sample=True, plan="off"
        )
    assert_same_network(elemspark.fit(stats=tmp_path, adjust="age,site", fdr=1e-3), dense, 1e-6)
    tiles = elemspark.fit(table, adjust="age,site", fdr=1e-3, solver="tiles")
    if gaps:
        assert precision_and_f1(tiles, set(MODEL.edges))[1] >= 0.9
    else:
        assert_same_network(tiles, dense, 1e-4)


def test_sparse_tiles_take_a_categorical_covariate():
    counts = gene_counts(3000, 60, 0.2, np.random.default_rng(0)).to_pandas()
    rng = np.random.default_rng(0)
    genes = counts.filter(like="g").assign(g001=lambda frame: rng.poisson(frame.g000 + 0.05))

    class Annotated:
        X, var_names, obs = sparse.csr_matrix(genes.to_numpy()), genes.columns, counts[["depth", "batch"]]

    settings = {"adjust": "depth,batch", "min_weight": 0.1}
    dense, tiles = (
        elemspark.fit(Annotated, solver=solver, plan="off", **settings) for solver in ("dense", "tiles")
    )
    assert_same_network(tiles, dense, 1e-4)
    assert ("g000", "g001") in weights(elemspark.fit(Annotated, **settings))
    assert ("g000", "g001") in weights(dense)


def test_categories_are_compared_within_the_covariates_levels():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2, (2, 8000))
    flips = {name: np.where(rng.random(8000) < 0.15, 1 - (a ^ b), a ^ b).astype(str) for name in "xy"}
    frame = pd.DataFrame(flips | {"a": a.astype(str), "b": b.astype(str)})
    assert len(elemspark.fit(frame, adjust="a,b", sample=0).edges) == 1
    assert elemspark.fit(frame, adjust="a,b").edges.empty


def test_scores_and_differences_follow_the_covariates():
    frame = confounded()
    network = elemspark.fit(frame, adjust="age,site")
    new = confounded(500, seed=5)
    scores = network.score(new)
    assert scores.score.mean() == pytest.approx(20 / 2, rel=0.1)
    assert not {"age", "site"} & set(np.concatenate(scores.top_variables))
    assert network.score(new.assign(age=new.age + 40)).score.mean() > 50
    assert network.score(new.assign(site="never seen")).score.mean() < 20
    moved = confounded(seed=2).assign(
        **{name: lambda f, name=name: f[name] + f.age for name in MODEL.names[::2]}
    )
    assert elemspark.diff(frame, moved, adjust="age,site").edges.empty


def test_a_series_has_neither_edges_nor_leads_of_its_covariates():
    frame = confounded(1500).drop(columns="site").assign(t=np.arange(1500))
    frame["x00"] += 0.1 * frame.age.shift(fill_value=50)
    site = confounded(1500).site
    frame[MODEL.names] -= frame[MODEL.names].groupby(site).transform("mean")
    network = elemspark.fit(frame, time="t", adjust="age", fdr=0.001)
    assert set(weights(network)) == set(MODEL.edges) and network.leads.empty
    assert network.score(frame).score[1:].mean() == pytest.approx(10, rel=0.1)


def test_what_goes_wrong_with_a_covariate_is_named(tmp_path):
    frame = confounded()
    coded = frame.assign(site=frame.site.str[1:].astype(int) % 5, x00=frame.age * 2)
    coded[MODEL.names[1:]] += np.random.default_rng(0).normal(size=(5, 19))[coded.site]
    network = elemspark.fit(coded, adjust="age,site")
    assert network.fitted_plan.categories == {"site"} and noticed(network, "explained", "x00")
    with pytest.raises(InputError, match="Did you mean 'age'"):
        elemspark.fit(frame, adjust="agee")
    with pytest.raises(InputError, match=r"more than 1,000 levels.*--entity"):
        elemspark.fit(frame.assign(site=(np.arange(3000) // 2).astype(str)), adjust="site")
    elemspark.summarize(frame, tmp_path, exclude="site", plan="off")
    with pytest.raises(InputError, match="'site', which the statistics leave out"):
        elemspark.fit(stats=tmp_path, adjust="site")


@pytest.mark.parametrize("settings", [{"adjust": "age,site"}, {"adjust": "age", "by": "site"}])
def test_a_slice_is_worth_its_rows_unless_what_is_left_depends(tmp_path, settings):
    frame = confounded(9000).query("site < 's13'").sort_values(["site", "age"])
    frame[MODEL.names] += 20 * pd.factorize(frame.site)[0][:, None]
    elemspark.summarize(frame, tmp_path / "sorted", **settings)
    assert elemspark.fit(stats=tmp_path / "sorted").run["n_effective"] > 0.85 * len(frame)
    elemspark.summarize(frame.loc[frame.index.repeat(20)], tmp_path / "repeated", plan="off", **settings)
    assert elemspark.fit(stats=tmp_path / "repeated").run["n_effective"] == pytest.approx(len(frame), rel=0.4)
