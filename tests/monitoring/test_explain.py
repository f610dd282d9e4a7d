"""`explain` names a planted cause, says what happened to it and when, and is silent on normal rows."""

import io
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import elemspark
from benchmarks import incidents
from elemspark.jobs.judging import judgeable
from elemspark.jobs.launch import as_input, on_engine
from elemspark.monitoring.inspection import Inspecting
from elemspark.options.settings import Settings
from tests.metrics import broken, days, hosts
from tests.samples import flags, planted, write


@pytest.fixture(scope="module", params=["series", "plain"])
def network(request):
    return elemspark.fit(days(0, 14), time="at" if request.param == "series" else "none")


@pytest.mark.parametrize("kind", ["level", "spread", "relation", "stuck", "missing"])
def test_the_cause_its_kind_and_its_start(network, kind):
    rows = broken(days(20, 2), kind, since=200)
    found = network.explain(rows)
    assert list(found) == ["name", "severity", "kind", "since"] and found.severity.is_monotonic_decreasing
    assert (found.name[0], found.kind[0]) == ("v3", kind)
    assert abs(found.since[0] - rows["at"][200]) <= pd.Timedelta(
        minutes=5 * (24 if kind == "relation" else 4)
    )
    assert set(found.dropna().name) <= {"v2", "v3", "v4"}


def test_normal_rows_give_nothing(network):
    found = [network.explain(days(day)) for day in range(20, 30)]
    assert sum(one.empty for one in found) >= 8 and sum(one.kind.notna().any() for one in found) <= 1


def test_five_rows_and_one_row_are_enough(network):
    for n_rows in (5, 1):
        rows = days(20)[:n_rows]
        assert network.explain(rows.assign(v3=rows.v3 + 15)).loc[0, ["name", "kind"]].tolist() == [
            "v3",
            "level",
        ]
    assert network.explain(days(20)[:5].assign(errors=1.0)).name[0] == "errors"
    with pytest.raises(elemspark.InputError, match="no rows"):
        network.explain(days(20)[:0])


def test_a_brief_incident_in_a_long_table_is_found(network):
    rows = days(20, 40)
    rows.loc[7000:7005, "v6"] += 15
    found = network.explain(rows)
    assert found.dropna().name.iloc[0] == "v6"
    assert pd.Timedelta(0) <= rows["at"][7000] - found.dropna().since.iloc[0] < pd.Timedelta(hours=12)


def test_a_category_can_be_the_cause():
    rows = planted(kind="mixed", n=3000)[0].to_pandas()
    found = elemspark.fit(rows[:2500]).explain(
        rows[2500:].assign(x1=rows.x1[2500:].where(rows.index[2500:] < 2750, "new"))
    )
    assert found.name[0] == "x1" and abs(found.since[0] - 250) <= 4


def test_what_broke_first_stands_above_a_larger_follower(network):
    rows = broken(days(20), "level", "v1", since=60)
    found = network.explain(rows.assign(v6=rows.v6 + 14 * (rows.index >= 150)))
    assert list(found.name[:2]) == ["v1", "v6"]


def test_a_lead_puts_the_source_above_its_target():
    def driven(rows, push=0):
        source = rows.v0 + push
        return rows.assign(v0=source, v7=rows.v7 + 3 * source.shift(fill_value=0))

    network = elemspark.fit(driven(days(0, 14)), time="at")
    assert network.explain(driven(days(20), 6 * (np.arange(288) >= 100))).name[0] == "v0"


SERVICES = dict(
    zip(
        [f"v{j}" for j in range(8)],
        ["db_io", "db_cpu", "a", "b", "c", "d", "web_cpu", "web_lag"],
        strict=True,
    )
)


def test_groups_and_a_call_graph():
    network, rows = elemspark.fit(days(0, 14).rename(columns=SERVICES)), days(20).rename(columns=SERVICES)
    rows = rows.assign(db_io=rows.db_io + 6, web_lag=rows.web_lag + 9)
    for pattern in ("^[^_]+", "(.*)_"):
        found = network.explain(rows, pattern)
        assert list(found.name[:2]) == ["web", "db"] and found.name.is_unique and "a" in set(found.name)
    # The queue has no metrics, and a call graph may have cycles.
    for calls in (
        [("db", "web")],
        [("db", "queue"), ("queue", "web"), ("a", "b"), ("b", "a")],
        [("db_*", "web_*")],
    ):
        assert list(network.explain(rows, "^[^_]+", known=calls).name[:2]) == ["db", "web"]
    assert network.explain(rows, known=[("db_io", "web_lag")]).name[0] == "db_io"
    assert network.explain(rows, known=[("*", "web_lag"), ("db_*", "web_lag", True)]).name[0] == "web_lag"


def test_every_engine_gives_one_answer(way, cli, tmp_path):
    network = elemspark.fit(hosts(0, 3), time="at", entity="host")
    network.save(tmp_path / "lake")
    rows = hosts(5, 5)
    rows.loc[(rows.host == "web-2") & (rows["at"] >= "2026-01-12"), "v5"] += 6
    for part in range(2):
        write(rows[part::2], tmp_path / f"rows/{part}.parquet", coerce_timestamps="us")
    said = cli("explain", tmp_path / "rows", "--model", tmp_path / "lake", "--format", "csv", *flags(way)).out
    found, expected = pd.read_csv(io.StringIO(said)), network.explain(rows)
    assert list(found.name) == list(expected.name) and found.name[0] == "v5"
    assert pd.Timestamp(found.since[0]) == pd.Timestamp("2026-01-12", tz="UTC")
    np.testing.assert_allclose(found.severity, expected.severity, rtol=1e-4)


def test_a_spark_frame_of_plain_rows(spark):
    network, rows = elemspark.fit(days(0, 14).drop(columns="at")), broken(days(20), "level", since=200)
    found = network.explain(spark.createDataFrame(rows.drop(columns="at")))
    assert found.name[0] == "v3" and abs(found.since[0] - 200) <= 2


def test_the_command_says_when_nothing_stands_out(cli, tmp_path):
    elemspark.fit(days(0, 14)).save(tmp_path / "lake")
    for name, rows in (("calm", days(20)), ("broken", broken(days(20), "level"))):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        said = cli("explain", tmp_path / f"{name}.csv", "--model", tmp_path / "lake", "--engine", "local").out
        assert ("Nothing stands out" in said, "level" in said) == (name == "calm", name != "calm")
    assert "2026-01-25 00:00" in said


def test_a_long_list_is_cut_unless_it_is_csv(cli, tmp_path):
    elemspark.fit(days(0, 4, width=30)).save(tmp_path / "lake")
    rows = write(days(9, width=30).filter(like="v") * 9, tmp_path / "rows.parquet")
    command = ["explain", rows, "--model", tmp_path / "lake", "--engine", "local"]
    assert (
        "20 more stand out" in cli(*command).out
        and cli(*command, "--format", "csv").out.count("spread") == 30
    )


@pytest.mark.slow
def test_sock_shops_causes():
    firsts = [
        elemspark.fit(system.normal).explain(rows, system.group).name[0] in truth
        for system in incidents.sockshop()[::3]
        for rows, truth in system.later
    ]
    assert sum(firsts) >= 9


def test_any_cut_and_any_order_of_merging_give_one_timeline():
    model, rows, settings = elemspark.fit(days(0, 7)), broken(days(20, 3), "level", since=500), Settings()

    def job(engine):
        table = judgeable(engine, model, as_input(rows), (), settings, timed=True)
        whole = table.decoder(pa.RecordBatch.from_pandas(rows))
        statistic = Inspecting(table.judging, table.monitor, table.empty, 1, with_values=True)
        parts = [statistic.add(None, whole.take(slice(*ends))) for ends in ((700, 864), (0, 10), (10, 700))]
        return statistic.add(None, whole), reduce(statistic.merge, parts)

    once, merged = on_engine(job, settings, rows)
    assert once.tally == merged.tally and once.timeline.width == merged.timeline.width
    np.testing.assert_allclose(merged.timeline.sums, once.timeline.sums, rtol=1e-4, atol=1e-4)
    by_bin = rows.v3.groupby(rows["at"].astype("int64") // 1000 // once.timeline.width).sum()
    np.testing.assert_allclose(merged.timeline.line("value")[model.variables.index("v3")], by_bin)
