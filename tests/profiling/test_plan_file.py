"""`elemspark plan`, the file that it writes, and where else a plan is shown."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark.summaries.moments import Moments
from tests.profiling.test_planning import TABLE
from tests.samples import assert_same_network, write

ODD = 'a "b"\\ [c]\n<i>#'


@pytest.fixture
def path(tmp_path):
    rng = np.random.default_rng(0)
    frame = (
        TABLE.to_pandas()
        .rename(columns={"v1": ODD})
        .assign(side=rng.choice(["East", "east", "west"], len(TABLE)))
    )
    return write(
        frame.join(pd.get_dummies(pd.Series(rng.integers(3, size=len(frame))), "hue")), tmp_path / "t.parquet"
    )


@pytest.mark.slow
def test_the_file_gives_the_fit_that_planning_does(cli, path, tmp_path):
    printed = cli("plan", path, "--out", file := tmp_path / "plan.toml", "--engine", "local").out
    auto, followed = elemspark.fit(path, engine="local"), elemspark.fit(path, plan=file, engine="local")
    assert_same_network(followed, auto, 1e-3)
    assert set(followed.fitted_plan.decisions) == set(auto.fitted_plan.decisions)
    assert set(followed.plan.origin) == {"inherited", "profile"}

    fitted = cli("fit", path, "--out", tmp_path / "lake", "--engine", "local").out
    cli("report", tmp_path / "lake", "--out", page := tmp_path / "page.html")
    for text in (printed, fitted, page.read_text().replace("&#39;", "'")):
        assert "The time is 'ts'" in text and "'-999' means missing" in text and "Hidden factors" in text
    assert "<i>" not in page.read_text()
    count = cli("sql", tmp_path / "lake", "SELECT count(*) FROM plan", "--format", "csv").out
    assert int(count.split()[-1]) == len(auto.plan)


def test_a_long_table_is_not_scanned(cli, tmp_path, monkeypatch):
    path, summed = (
        write(
            {name: np.random.default_rng(0).lognormal(size=200_000) for name in "ab"}, tmp_path / "t.parquet"
        ),
        [],
    )
    add = Moments.add
    monkeypatch.setattr(
        Moments, "add", lambda self, state, batch: summed.append(batch.n_rows) or add(self, state, batch)
    )
    assert "'a', 'b'" in cli("plan", path, "--engine", "local").out and sum(summed) <= 10_000


def test_an_edited_file_is_followed_and_a_flag_wins_over_it(path, tmp_path):
    (file := tmp_path / "plan.toml").write_text(
        'time = "TS"\nentity = "account"\nlags = 3\n'
        '[columns.v0]\nmissing_codes = [-999]\ntransform = "normal_scores"\n',
        "utf-8-sig",
    )
    plan = elemspark.fit(path, plan=file, columns="v0,v1?").fitted_plan
    assert (plan.time, plan.lags, plan.factors, plan.codes, plan.bent) == (
        "ts",
        3,
        0,
        {"v0": {"-999"}},
        {"v0"},
    )
    plan = elemspark.fit(path, plan=file, time="none", transform="none").fitted_plan
    assert (plan.time, plan.lags, plan.entity, plan.bent) == (None, 0, "account", set())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tme = 'ts'", "tme"),
        ("lags = -1", "lags"),
        ("time = 'ts'\nzone = 'Mars/Olympus'", "such as Europe/Paris"),
        ("period = '1d'", "no `entity`"),
        ("[columns.v0]\ntransform = 'sqrt'", "normal_scores"),
        ("[columns.v0]\ntransform = 'normal_scores'\nknots = [[2, 0], [1, 1]]", "both rise"),
        ("[columns.v00]\nkind = 'categorical'", "Did you mean 'v0'"),
        ("[columns.side]\ntransform = 'normal_scores'", "no number"),
        ("time = ", "Cannot read the plan"),
    ],
)
def test_a_mistake_in_the_file_is_named(path, tmp_path, text, words):
    (file := tmp_path / "plan.toml").write_text(text)
    with pytest.raises(elemspark.InputError, match=words):
        elemspark.fit(path, plan=file)
