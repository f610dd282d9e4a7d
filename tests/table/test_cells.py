"""--missing-codes and --transform clr."""

import numpy as np
import pytest

import elemspark
from elemspark.simulation.planted import plant
from tests.samples import (
    assert_same_network,
    drawn,
    flags,
    planted,
    precision_and_f1,
    slow,
    unlinked,
    weights,
)


@pytest.fixture
def gaps():
    frame = planted("chain", "mixed", 6, 3000)[0].to_pandas()
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)


def test_codes_are_gaps_in_a_csv(cutter, cli, gaps, tmp_path):
    gaps.fillna({"x0": -999, "x1": "refused", "x2": 99.9}).to_csv(
        path := tmp_path / "t.csv", index=False, na_rep="??"
    )
    codes = ("--missing-codes", "-999,refused,??", "--missing-codes", "x2=99.9")
    cli("fit", path, "--out", tmp_path / "lake", *codes, *flags(cutter))
    assert_same_network(elemspark.load(tmp_path / "lake"), elemspark.fit(gaps))


def test_a_code_for_some_columns_spares_the_others_and_scores_know_it(gaps):
    gaps.loc[:20, "x2"] = 9.0
    network, plain = (
        elemspark.fit(coded := gaps.fillna({"x0": 9}), missing_codes={"?0": 9}),
        elemspark.fit(gaps),
    )
    assert_same_network(network, plain)
    np.testing.assert_allclose(network.score(coded).score, plain.score(gaps).score)
    np.testing.assert_allclose(
        plain.score(gaps.fillna({"x4": -1}), missing_codes=-1).score, plain.score(gaps).score
    )


@pytest.mark.parametrize("series", [{}, *slow({"time": "r"})])
def test_a_word_is_a_gap_among_a_long_tables_values(engine, gaps, series, tmp_path):
    lines = gaps[["x0", "x2", "x4"]].reset_index(names="r").melt("r", var_name="k", value_name="v")
    texts = lines.v.astype(str).where(lines.v.notna(), "unknown")
    lines.assign(v=texts).to_parquet(worded := tmp_path / "t.parquet")
    settings = {"long": "r,k,v", "engine": engine, **series}
    with pytest.raises(elemspark.InputError, match="--missing-codes unknown"):
        elemspark.fit(worded, **settings)
    network = elemspark.fit(worded, missing_codes="unknown", **settings)
    assert_same_network(network, plain := elemspark.fit(lines, **settings))
    scores = network.score(worded, engine="local").score
    np.testing.assert_allclose(scores, plain.score(lines, engine="local").score)


def test_a_word_among_the_weights_is_a_missing_weight(gaps):
    table = gaps.assign(w=["unknown"] + ["2"] * (len(gaps) - 1))
    with pytest.raises(elemspark.InputError, match=r"'w', which has missing values.*--where"):
        elemspark.fit(table, weights="w", missing_codes="unknown")
    network = elemspark.fit(table, weights="w", missing_codes="2", where="w <> 'unknown'")
    assert network.run["n_rows"] == len(gaps) - 1


def shares(model, n_rows=3000, depth=None, seed=0):
    amounts = np.exp(drawn(model, n_rows, seed).to_pandas())
    parts = amounts.div(amounts.sum(axis=1), axis=0)
    if depth:
        parts[:] = np.random.default_rng(seed).poisson(parts * depth) / depth
    return parts


@pytest.mark.parametrize("p", [6, 30])
def test_shares_of_independent_amounts_have_no_edges(p):
    assert len(elemspark.fit(parts := shares(unlinked(p)), plan="off").edges) >= p - 1
    assert len(elemspark.fit(parts, transform="clr").edges) <= 1


@pytest.mark.parametrize("depth", [None, 300])
def test_shares_give_the_graph_of_their_amounts_with_zeros_too(depth):
    model = plant("chain", "gaussian", 30)
    network = elemspark.fit(parts := shares(model, depth=depth), transform="clr")
    assert (parts == 0).any(axis=None) == bool(depth) and not network.notices
    assert precision_and_f1(network, set(model.edges))[1] >= 0.9


def test_log_ratios_ignore_each_rows_total_in_fits_slices_scores_and_diffs(tmp_path):
    model = plant("chain", "gaussian", 12)
    parts = shares(model)
    counts, network = parts.mul(np.arange(1, 3001), axis=0), elemspark.fit(parts, transform="clr")
    elemspark.summarize(counts, tmp_path, transform="clr", keep_sample=True)
    assert weights(elemspark.fit(stats=tmp_path)) == pytest.approx(weights(network))
    np.testing.assert_allclose(network.score(counts).score, network.score(parts).score)
    assert elemspark.diff(tmp_path, shares(model, seed=1), transform="clr").edges.empty
    with pytest.raises(elemspark.InputError, match="none can be left out"):
        elemspark.fit(stats=tmp_path, exclude="x00")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transform": "clr"}, "negative values"),
        ({"transform": "clr", "columns": "x0,x1"}, "at least 4"),
        ({"transform": "clr", "solver": "tiles"}, "dense solver"),
        ({"missing_codes": "y=9"}, "no column matches"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(elemspark.InputError, match=message):
        elemspark.fit(planted()[0], **settings)
