"""`nodes.change` of plain tables and of constants, and which changes stand out."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from tests.metrics import broken, days
from tests.samples import codes_of, notice_of, planted, write


def change(network):
    return network.nodes.set_index("name").change


def test_a_plain_tables_change_is_the_divergence_of_the_true_regressions():
    """In the chain v3 has the residual variance (1 − r²)/(1 + r²), so a shift of 1 costs half its inverse."""
    after = days(30, 20)
    found = elemspark.diff(days(0, 20), after.assign(v3=after.v3 + 1))
    assert change(found)["v3"] == pytest.approx((1 + 0.36) / (1 - 0.36) / 2, rel=0.1)
    assert notice_of(found, "changed_most").columns[0] == "v3" and change(found)[["v0", "v6"]].max() < 0.01
    assert found.edges.empty


def test_a_skewed_column_that_each_side_ranks_by_itself_still_shows_its_move():
    before, after = (np.exp(days(first, 10).filter(like="v")) for first in (0, 20))
    found = elemspark.diff(before, after.assign(v3=4 * after.v3), transform="rank")
    assert change(found).idxmax() == "v3" and change(found)["v0"] < 0.05


def test_a_category_whose_shares_moved():
    before, after = (planted(kind="mixed", n=6000)[0].to_pandas()[half::2] for half in (0, 1))
    is_replaced = np.random.default_rng(0).random(len(after)) < 0.6
    assert (
        change(elemspark.diff(before, after.assign(x3=after.x3.mask(is_replaced, after.x3.iloc[0])))).idxmax()
        == "x3"
    )


@pytest.mark.parametrize("time", ["none", "at"])
def test_a_column_that_became_or_stopped_being_constant_is_kept(time):
    before, after = days(0, 5).assign(version=1.0, mode="a"), broken(days(9, 5), "stuck").assign(version=2.0)
    after = after.assign(errors=np.arange(len(after)) % 7, mode=np.where(after.v0 > 0, "a", "b"))
    found, names = elemspark.diff(before, after, time=time), {"errors", "v3", "version", "mode"}
    assert set(notice_of(found, "constant_on_one_side").columns) == names and "one_sided" not in codes_of(
        found
    )
    assert set(notice_of(found, "changed_most").columns) == names == set(change(found).nlargest(4).index)


def test_bursts_that_come_and_go_do_not_stand_out(cli, tmp_path):
    def bursty(first, size):
        rows = days(first, 7)
        return rows.assign(v3=rows.v3 * np.where((rows.index > 500) & (rows.index < 600), size, 1))

    paths = [write(bursty(*side), tmp_path / f"{side[0]}.parquet") for side in ((0, 3), (10, 30))]
    command = ["diff", "--before", paths[0], "--after", paths[1], "--out", tmp_path / "lake", "--plan", "off"]
    said = cli(*command, "--time", "at", "--engine", "local")
    assert "Nothing stands out" in said.out and "Look for a cause" not in said.err
    assert change(elemspark.load(tmp_path / "lake"))["v3"] > 5
    assert pd.isna(change(elemspark.load(tmp_path / "lake"))["errors"])
