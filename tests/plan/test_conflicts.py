"""Each combination in the table is refused before the scan, and each of its options works alone."""

import runpy

import numpy as np
import pytest

import elemspark
from elemspark.plan.conflicts import CONFLICTS, ON_CATEGORIES, PLAN_FILE, SAME_COLUMN, TILES, WITHOUT_VALUE
from elemspark.summaries.moments import Moments
from elemspark.util.errors import InputError
from tests.samples import ROOT, planted

AT = np.arange(600)
FRAME = np.exp(planted(p=6)[0].to_pandas()).assign(t=AT, host=AT // 100, g=AT % 3, w=1.0 + AT % 2, k=AT % 6)
LINES = FRAME.melt(["t", "host", "g", "w"], [f"x{i}" for i in range(6)], "name")
SETTINGS = {
    "--by": {"by": "g"},
    "--time": {"time": "t"},
    "--entity": {"entity": "host"},
    "--weights": {"weights": "w"},
    "--factors": {"factors": 1},
    "--adjust": {"adjust": "w"},
    "--categorical": {"categorical": "x0", "where": "t < 40"},
    "--long": {"long": "t,name,value"},
    "--transpose": {"transpose": True},
    "--keep-sample": {"keep_sample": True},
    "--master": {"master": "local[1]"},
    ON_CATEGORIES: {"method": "elementary", "categorical": "g,k", "columns": "g,k"},
    WITHOUT_VALUE: {"long": "t,name", "where": "value > 1"},
    SAME_COLUMN: {"entity": "t"},
}
PAIRS = [(conflict.option, other) for conflict in CONFLICTS for other in conflict.others]


def run(folder, *options):
    settings = {"columns": "x*", "engine": "auto" if "--master" in options else "local"}
    for option in options:
        settings |= SETTINGS.get(option) or dict([option.removeprefix("--").split()])
    data = LINES if "long" in settings else FRAME.T if "transpose" in settings else FRAME
    if "keep_sample" in settings:
        return elemspark.summarize(data, folder, **settings)
    return elemspark.fit(data, **settings)


@pytest.mark.parametrize("pair", PAIRS, ids=" ".join)
def test_a_pair_is_refused_before_any_sum_is_taken(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(Moments, "add", lambda *_: pytest.fail("The scan began."))
    with pytest.raises(InputError, match=" cannot go with ".join(pair)):
        run(tmp_path, *pair)


@pytest.mark.parametrize(
    "option",
    sorted(
        {option for pair in PAIRS for option in pair}
        - {SAME_COLUMN, "--master", "--reader general", PLAN_FILE}
    ),
)
def test_each_option_works_alone(option, tmp_path):
    assert run(tmp_path, option)


def test_a_table_that_only_tiles_can_hold_is_refused_by_the_same_rule():
    with pytest.raises(InputError, match=f"--memory allows .* {TILES} cannot go with --by"):
        elemspark.fit(FRAME, by="g", memory=1e-7)


@pytest.mark.parametrize(
    ("data", "settings", "needed"),
    [
        (FRAME, {"lags": 2}, {"time": "t"}),
        (FRAME, {"every": 2}, {"time": "t"}),
        (LINES, {"long": "t,name,value", "entity": "host"}, {"time": "t"}),
        (FRAME, {"nu": 0.3}, {"method": "elementary"}),
        (FRAME, {"lam": 0}, {"method": "elementary"}),
    ],
)
def test_an_option_that_needs_another_works_with_it(data, settings, needed):
    with pytest.raises(InputError, match=f"needs --{min(needed)}"):
        elemspark.fit(data, columns="x*", **settings)
    assert len(elemspark.fit(data, columns="x*", **settings, **needed).edges)


def test_the_docs_list_the_table_as_it_is():
    script = runpy.run_path(ROOT / "docs/conflicts.py")
    page = script["PAGE"].read_text()
    assert script["rewritten"](page) == page, "Run docs/conflicts.py."
