import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark import InputError
from elemspark.simulation.causes import in_segments
from elemspark.simulation.planted import plant
from elemspark.summaries.moments import Moments
from elemspark.summaries.segmented import Segmented
from elemspark.summaries.sums import Summing
from tests.report.runs import contents_of
from tests.samples import assert_same_network, noticed, summary_of, unlinked, weights, write

MODEL = plant("grid", "gaussian", 25)


def differing(network):
    edges = network.edges.query("q_differs <= 0.05")
    return set(zip(edges.source, edges.target, strict=True))


def test_one_scan_gives_the_pooled_network_each_segments_and_their_differences(way, tmp_path):
    table, planted = in_segments(MODEL, [2000] * 6, 5, np.random.default_rng(0))
    network = elemspark.fit(write(table, tmp_path / "t.parquet", row_group_size=1000), by="segment", **way)
    assert 2 * len(differing(network) & planted) / (len(differing(network)) + 5) >= 0.9
    frame = table.to_pandas()
    centred = frame[MODEL.names] - frame.groupby("segment").transform("mean")
    assert_same_network(network, elemspark.fit(centred), 1e-6)
    assert network.run["n_segments"] == 6 and not network.notices

    own = network.segments.query("segment == 's3'")
    precision = np.linalg.inv(frame.query("segment == 's3'")[MODEL.names].cov())
    i, j = (own[end].str[1:].astype(int) for end in ("source", "target"))
    np.testing.assert_allclose(
        own.weight, -precision[i, j] / np.sqrt(precision[i, i] * precision[j, j]), atol=0.02
    )
    assert (
        set(own.n_rows) == {2000}
        and len(set(MODEL.edges) - set(zip(own.source, own.target, strict=True))) == 1
    )


def test_means_and_gaps_that_go_with_the_segment_make_no_edge():
    rng = np.random.default_rng(0)
    frame = in_segments(unlinked(12), [1500] * 4, 0, rng)[0].to_pandas()
    for at, name in enumerate(frame.columns[:8]):
        frame.loc[(frame.segment == f"s{at % 4}") & (rng.random(len(frame)) < 0.8 + at // 4), name] = np.nan
    frame.loc[frame.segment == "s0", "segment"] = None
    network = elemspark.fit(frame, by="segment")
    assert network.edges.empty and len(network.segments) <= 1
    assert network.score(frame).score.mean() == pytest.approx(
        frame.iloc[:, :12].notna().sum(axis=1).mean() / 2, rel=0.03
    )


def test_weights_that_cancel_between_segments_are_still_an_edge():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 4)), columns=list("abcd")).assign(side=[1, -1] * 2000)
    frame["b"] += 0.5 * frame.a * frame.side
    network = elemspark.fit(frame, by="side", fdr=0.001)
    [edge] = network.edges.itertuples()
    assert (edge.source, edge.target, edge.signed) == ("a", "b", False) and edge.q_differs < 1e-50
    assert edge.weight == pytest.approx(0.447, abs=0.03)
    assert network.segments.set_index("segment").weight.to_dict() == pytest.approx(
        {"1": 0.447, "-1": -0.447}, abs=0.04
    )
    assert np.linalg.eigvalsh(network.precision().toarray())[0] > 0


def test_a_small_segment_borrows_the_pooled_edges_and_a_tiny_one_is_named():
    frame = in_segments(MODEL, [4000, 120, 12], 0, np.random.default_rng(0))[0].to_pandas()
    network = elemspark.fit(frame, by="segment")
    own = network.segments.query("segment == 's1'")
    alone = elemspark.fit(frame.query("segment == 's1'"), exclude="segment")
    true = set(MODEL.edges)
    assert len(set(zip(own.source, own.target, strict=True)) & true) >= len(set(weights(alone)) & true) + 5
    assert noticed(network, "small_segments", levels=["s2"]) and "s2" not in set(network.segments.segment)
    assert not differing(network)


@pytest.mark.parametrize("value", ["north", None])
def test_a_single_segment_is_named_and_changes_no_edge(value, tmp_path):
    frame = in_segments(MODEL, [4000], 0, np.random.default_rng(0))[0].to_pandas()
    network = elemspark.fit(frame.assign(segment=pd.Series([value] * 4000, dtype="string")), by="segment")
    assert noticed(network, "one_segment", "segment")
    assert weights(network) == pytest.approx(weights(elemspark.fit(frame, exclude="segment")), abs=1e-3)
    network.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "no segments to compare" in page
    assert "The edges hold within" not in page and not contents_of(tmp_path / "page.html")["segments"]


def test_categories_may_lack_levels_in_a_segment():
    model = plant("chain", "mixed", 8, n_levels=3)
    table, planted = in_segments(model, [3000] * 3, 1, np.random.default_rng(0))
    frame = table.to_pandas().assign(region=lambda f: f.segment.str.upper())
    frame = frame[(frame.segment != "s2") | (frame.x7 != "v0")]
    network = elemspark.fit(frame, by="segment", fdr=0.01)
    assert set(weights(network)) == set(model.edges) and planted <= differing(network)
    assert noticed(network, "explained", "region")


def test_a_segment_that_is_spelled_in_two_ways_is_one():
    frame = in_segments(unlinked(3), [400] * 2, 0, np.random.default_rng(0))[0].to_pandas()
    frame["segment"] = frame.segment.where(frame.index % 2 == 0, frame.segment.str.upper())
    assert elemspark.fit(frame, by="segment").run["n_segments"] == 2


def test_slices_keep_their_segments_and_the_commands_show_them(cli, tmp_path):
    table, _ = in_segments(MODEL, [1500] * 3, 2, np.random.default_rng(0))
    frame = table.to_pandas().assign(age=np.random.default_rng(0).normal(size=4500)).sort_values("segment")
    for day, part in enumerate((frame[:2000], frame[2000:]), 1):
        path = write(part.reset_index(drop=True), tmp_path / f"{day}.parquet")
        cli(
            "summarize",
            path,
            "--by",
            "segment",
            "--keep-sample",
            "--as-of",
            f"2026-01-0{day}",
            "--out",
            tmp_path / "s",
        )
    printed = cli("fit", "--stats", tmp_path / "s", "--adjust", "age", "--out", tmp_path / "lake").out
    saved, whole = elemspark.load(tmp_path / "lake"), elemspark.fit(frame, by="segment", adjust="age")
    pd.testing.assert_frame_equal(saved.segments, whole.segments, atol=1e-6)
    assert "3 segments" in printed and "2 of the edges differ" in printed
    count = "SELECT count(DISTINCT segment) FROM segments"
    assert cli("sql", tmp_path / "lake", count, "--format", "csv").out.split()[-1] == "3"
    cli("report", tmp_path / "lake", "--out", tmp_path / "page.html")
    page = contents_of(tmp_path / "page.html")
    names = page["nodes"]["name"]
    assert {
        (segment["name"], names[first], names[second]): weight
        for segment in page["segments"]
        for first, second, weight in zip(
            *map(segment["edges"].get, ("first", "second", "weight")), strict=True
        )
    } == saved.segments.set_index(["segment", "source", "target"]).weight.to_dict()
    assert sum(q is not None and q <= page["fdr"] for q in page["links"]["q_differs"]) == 2
    moved = frame.assign(**{name: frame[name] + 3 * (frame.segment == "s0") for name in MODEL.names})
    assert elemspark.diff(tmp_path / "s", moved, by="segment").edges.empty


@pytest.mark.slow
def test_over_a_thousand_segments_are_refused(engine, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3003, 2))).add_prefix("x")
    path = write(frame.assign(shop=np.arange(3003) // 3), tmp_path / "t.parquet")
    with pytest.raises(InputError, match="'shop', which has more than 1,000 values"):
        elemspark.fit(path, by="shop", engine=engine)
    if engine == "local":
        network = elemspark.fit(path, by="shop", where="shop < 1000", engine=engine)
        assert (
            network.run["n_segments"] == 1000
            and len(network.notices) == 1
            and noticed(network, "small_segments")
        )


def test_segments_that_fit_in_each_task_but_not_together_are_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 50))).add_prefix("x")
    halves = [
        summary_of(frame.assign(shop=np.arange(400) % 4 + first), by="shop").segments for first in (0, 4)
    ]
    statistic = Segmented(Summing(Moments()), "shop", budget=6 * 8 * 50**2)
    assert len(statistic.merge(halves[0], halves[0]).parts) == 4
    with pytest.raises(InputError, match=r"each value of 'shop'.*--memory"):
        statistic.merge(*halves)


@pytest.mark.parametrize("copy", [{"a": "A", "b": "B", "c": "C"}, {"a": 1, "b": 2, "c": 7}])
def test_copies_differ_only_where_their_mapping_does(copy):
    rng = np.random.default_rng(0)
    shares = {"north": [0.7, 0.2, 0.1], "south": [0.1, 0.3, 0.6]}
    north, south = (
        pd.DataFrame({"plan": rng.choice(list("abc"), 3000, p=own)})
        .assign(copy=lambda rows: rows.plan.map(copy))
        .assign(region=region)
        for region, own in shares.items()
    )

    def differs(other):
        by_region = elemspark.fit(pd.concat([north, other]), by="region").edges.query("q_differs <= 0.05")
        changes = elemspark.diff(north, other, exclude="region").edges
        return [edges[["source", "target"]].values.tolist() for edges in (by_region, changes)]

    assert differs(south) == [[], []]
    assert (
        differs(south.assign(copy=south["copy"].sample(frac=1, random_state=0).values))
        == [[["copy", "plan"]]] * 2
    )
    if copy["a"] == "A":
        swapped = south.plan.map({"a": "B", "b": "A", "c": "C"})
        assert differs(south.assign(copy=swapped)) == [[["copy", "plan"]]] * 2
