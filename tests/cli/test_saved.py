import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import elemspark
from tests.samples import assert_same_network, noticed, planted, printed, weights, write


@pytest.fixture
def save(engine, cli, tmp_path):
    def summarize(table, day, *flags, out="stats"):
        path = tmp_path / f"{out}-{day}.parquet"
        pq.write_table(table, path)
        return cli(
            "summarize",
            path,
            "--out",
            tmp_path / out,
            *(["--as-of", f"2026-03-{day:02}"] if day else []),
            *flags,
            "--engine",
            engine,
        )

    return summarize


@pytest.fixture
def fit(cli, tmp_path):
    def fit_saved(*flags, expect=0):
        outcome = cli("fit", "--stats", tmp_path / "stats", "--out", tmp_path / "lake", *flags, expect=expect)
        return outcome.err if expect else elemspark.load(tmp_path / "lake", run=outcome.out.split()[-3])

    return fit_saved


@pytest.mark.parametrize("kind", ["gaussian", "discrete", "mixed"])
def test_seven_days_equal_one_fit(save, fit, kind):
    table = planted("grid", kind, p=9, n=3500, levels=5)[0].sort_by("x1")  # so that days see different levels
    days = [table.slice(500 * day, 500) for day in range(7)]
    days[2], days[5] = days[2].select(table.column_names[::-1]), days[5].drop_columns("x4")
    for day, rows in enumerate(days, 1):
        save(rows, day, "--plan", "off")
    network, whole = fit("--max-levels", 4), pa.concat_tables(days, promote_options="default")
    assert_same_network(network, elemspark.fit(whole.combine_chunks(), max_levels=4, plan="off"))
    assert len(network.run["slices"]) == 7


def test_a_day_is_replaced_never_counted_twice_and_gaps_are_reported(save, fit, cli, tmp_path):
    table = planted(n=900)[0]
    save(table, 1)
    save(table, 3)
    assert printed("replaces_slice", save(table.slice(0, 300), 3).err)
    save(table.slice(300, 200), 5)
    save(table, 6)
    network = fit("--window", 4, "--as-of", "2026-03-05", "--stats", tmp_path / "stats", "--exclude", "x7")
    assert_same_network(network, elemspark.fit(table.slice(0, 500), exclude="x7"))
    assert noticed(network, "absent_days", days=["2026-03-02", "2026-03-04"])
    assert "No slice with rows lies" in fit("--window", 1, "--as-of", "2026-03-04", expect=2)
    assert "Removed 2 slices" in cli("prune", tmp_path / "stats", "--keep", 3).out
    assert fit().run["n_rows"] == 300 + 200 + 900


def test_rank_statistics_fit_alone_and_merge(save, fit):
    table, edges = planted()
    save(table, 1, "--transform", "rank")
    network = fit()
    assert_same_network(network, elemspark.fit(table, transform="rank"))
    assert len(network.tables["quantiles"]) and json.loads(network.run["settings"])["transform"] == "rank"
    save(more := planted(seed=1)[0], 2, "--transform", "rank")
    whole = weights(elemspark.fit(pa.concat_tables([table, more]), transform="rank"))
    assert weights(fit()) == pytest.approx({edge: whole[edge] for edge in edges}, abs=0.02)


def test_statistics_that_do_not_belong_together_are_refused(save, fit):
    table = planted()[0].append_column("grade", [[1, 2, 3] * 200])
    save(table, 1)
    assert "shapes a scan" in fit("--where", "x0 > 0", expect=2)
    save(table, 2, "--categorical", "grade")
    assert "'grade' is numeric in some" in fit(expect=2)
    save(table, 2, "--missing", "drop")
    assert "different --missing" in fit(expect=2)


def test_a_diff_is_published_beside_the_current_fit(save, fit, cli, tmp_path):
    table = planted(n=4000)[0]
    save(table, 0)
    save(table.set_column(0, "x0", planted(n=4000, seed=1)[0]["x0"]), 0, out="later")
    current = fit()
    printed = cli(
        "diff", "--before", tmp_path / "stats", "--after", tmp_path / "later", "--out", tmp_path / "lake"
    ).out
    changed = elemspark.load(tmp_path / "lake", run=printed.split()[-3])
    assert next(iter(weights(changed))) == ("x0", "x1")
    assert changed.edges[["weight_before", "weight_after"]].iloc[0].tolist() == pytest.approx(
        [0.4, 0], abs=0.05
    )
    assert elemspark.load(tmp_path / "lake").run["run_id"] == current.run["run_id"]


def test_one_settings_file_serves_both_commands(save, fit, tmp_path):
    table, config = planted()[0], tmp_path / "run.toml"
    config.write_text('input = "elsewhere"\nwhere = "x0 > -1"\nexclude = ["x7"]\nfdr = 0.01\nwindow = 7\n')
    save(table.slice(0, 300), 1, "--where", "x0 > -1")  # from before x7 was excluded
    save(table.slice(300), 2, "--config", config)
    expected = elemspark.fit(table.to_pandas().query("x0 > -1"), exclude="x7", fdr=0.01)
    assert_same_network(fit("--config", config, "--as-of", "2026-03-02"), expected)


def test_summarize_says_at_once_that_its_slices_will_not_merge(cli, tmp_path):
    frame = planted()[0].to_pandas().assign(w=1.0, code=np.arange(600) % 3)
    path = write(frame, tmp_path / "t.parquet")

    def warns(folder, day, *flags):
        said = cli("summarize", path, "--as-of", f"2026-01-0{day}", "--out", tmp_path / folder, *flags)
        return printed("will_not_merge", said.err)

    assert not warns("ranked", 1, "--transform", "rank") and warns("ranked", 2)
    assert not (warns("s", 1) or warns("s", 2) or warns("s", 2, "--missing", "level"))
    assert warns("s", 3, "--weights", "w") and warns("s", 3, "--categorical", "code")
    assert not warns("s", 3)
