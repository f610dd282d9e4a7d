"""What the pages of `explain` and `changes` are given. tests/browser has what they make of that."""

import json
import re

import numpy as np
import pytest

import elemspark
from tests.metrics import broken, days
from tests.samples import write


def contents_of(path):
    return json.loads(re.search(r'id="contents" type="application/json">(.*?)</script>', path.read_text())[1])


@pytest.mark.parametrize("transform", ["none", "rank"])
def test_a_suspects_actual_values_are_in_its_own_units(transform, tmp_path):
    network, rows = (
        elemspark.fit(days(0, 14), transform=transform),
        broken(days(20)[:200], "level", since=120),
    )
    network.explain(rows, report=tmp_path / "page.html")
    contents = contents_of(tmp_path / "page.html")
    actual, expected = np.array(contents["charts"][0]["values"])
    np.testing.assert_allclose(actual, rows.v3, atol=1e-6)
    assert (
        abs((actual - expected)[120:].mean() - 5) < 0.5
        and np.corrcoef(actual[:120], expected[:120])[0, 1] > 0.6
    )
    assert contents["charts"][0]["marks"] == [pytest.approx(rows["at"][120].timestamp() * 1e6, abs=300e6)]
    assert contents["shading"] == network.score(rows).alarm.astype(float).tolist()
    marked = [node["name"] for node in contents["network"]["nodes"] if node["broken"]]
    assert marked[0] == "v3" and "v0" not in marked


def test_a_page_replaces_only_a_page_and_is_refused_before_the_scan(cli, tmp_path):
    rows = write(broken(days(0, 10), "relation", since=1500), tmp_path / "rows.parquet")
    for _ in range(2):
        cli("changes", rows, "--report", tmp_path / "page.html", "--engine", "local")
    values = np.array(contents_of(tmp_path / "page.html")["charts"][0]["values"][0])
    assert abs(values[:50].mean()) > abs(values[-50:].mean()) + 0.3
    (tmp_path / "mine.html").write_text("<p>mine</p>")
    assert "exists" in cli("changes", tmp_path / "absent", "--report", tmp_path / "mine.html", expect=2).err
    assert (tmp_path / "mine.html").read_text() == "<p>mine</p>"
