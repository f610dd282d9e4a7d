"""Edges over time, also those that have vanished."""

import numpy as np
import pytest

import elemspark
from tests.report.runs import NIGHTS, pairs


def test_an_edge_has_its_weight_over_time(visitor, made):
    visitor.open(made("nightly")[1], view="variable", name="x_a")
    visitor.choose("#neighbours .number a")
    assert "Found in 3 of the lake's 4 fits" in visitor.text("#history")
    heights = visitor.each(".history circle", "-one.cy.baseVal.value")
    assert np.corrcoef(heights, NIGHTS)[0, 1] > 0.99 and visitor.count(".history .absent") == 1
    visitor.choose("#history summary")
    days, weights = zip(*visitor.rows("#history"), strict=True)
    assert days == tuple(f"2026-03-0{day}" for day in range(1, 5)) and weights[2] == "not found"
    assert float(weights[0].split()[0]) == pytest.approx(NIGHTS[0], abs=0.05)


def test_an_edge_that_vanished_is_listed_and_keeps_its_history(visitor, made):
    visitor.open(made("broken")[1])
    assert "Since the fit of 2026-03-02, 2 edges have vanished" in visitor.text("#sentence")
    listed = visitor.rows("#gone")
    assert [(row[0], row[2]) for row in listed] == [
        ("x_a and x_b", "2026-03-02"),
        ("dropped_a and dropped_b", "2026-03-02"),
        ("early_a and early_b", "2026-03-01"),
    ]
    assert [float(row[1]) for row in listed] == pytest.approx([0.6, 0.3, 0.8], abs=0.06)

    visitor.choose("#gone .name", "x_b")
    assert "the edge between x_a and x_b has vanished" in visitor.text("#sentence")
    visitor.choose("#gone .number a")
    assert "has vanished. It was last found on 2026-03-02" in visitor.text("#sentence")
    assert "Found in 2 of the lake's 3 fits" in visitor.text("#history")
    assert visitor.each(".history .run", "one.classList.contains('absent')") == [False, False, True]

    visitor.open(made("broken")[1], view="edge", source="dropped_b", target="dropped_a")
    assert "dropped_a is not in this network" in visitor.text("#sentence") and visitor.count(".history")
    visitor.open(made("broken")[1], view="variable", name="dropped_a")
    assert len(visitor.rows("#gone")) == 1


def test_an_edge_that_came_later_has_not_vanished(visitor, made, tmp_path):
    elemspark.load(made("broken")[1].parent / "lake", as_of="2026-03-01").report(tmp_path / "page.html")
    visitor.open(tmp_path / "page.html")
    assert not visitor.count("#gone")
    visitor.open(tmp_path / "page.html", view="edge", source="late_a", target="late_b")
    assert "first found later, on 2026-03-03" in visitor.text("#sentence")


def test_runs_of_one_minute_are_told_apart(visitor, tmp_path):
    times = ["2026-01-01T00:00:00", "2026-03-01T10:00:05", "2026-03-01T10:00:40"]
    for seed, time in enumerate(times):
        elemspark.fit(pairs({"x": 0.5}, 500, seed), as_of=time).save(tmp_path / "lake")
    elemspark.load(tmp_path / "lake").report(tmp_path / "page.html")
    visitor.open(tmp_path / "page.html", view="edge", source="x_a", target="x_b")
    assert [row[0] for row in visitor.rows("#history")] == [time.replace("T", " ") for time in times]
    assert np.diff(visitor.each(".history circle", "one.cx.baseVal.value")).min() > 30
    assert "as of 2026-03-01 10:00:40 UTC" in visitor.text("#summary")
