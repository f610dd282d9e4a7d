"""An update scores its new rows against the run from before them."""

import json
import re

import pandas as pd
import pytest

import elemspark
from tests.metrics import STEPS, broken, days, hosts
from tests.samples import ROOT, noticed, slow
from tests.update.growing import FORMS, Folder


def test_the_episodes_of_each_night_are_kept_for_sql(engine, cli, tmp_path):
    table, lake = Folder(tmp_path / "table"), tmp_path / "lake"
    command = ["update", table.path, "--out", lake, "--time", "at", "--engine", engine, "--fail-on-alarm"]
    table.append(days(0, 7))
    assert "alarm" not in cli(*command).out
    first = elemspark.load(lake)
    table.append(night := broken(days(7), "stuck", since=100))
    assert "v3" in cli(*command, expect=3).out
    second = elemspark.load(lake)
    assert (second.run["n_scored"], second.run["n_alarms"]) == (STEPS, first.score(night).alarm.sum())
    assert second.tables["thresholds"].equals(first.tables["thresholds"])
    cli(*command)

    [query] = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/incidents.md").read_text(), re.DOTALL)
    [episode] = json.loads(cli("sql", lake, query, "--format", "json").out)
    assert (pd.Timestamp(episode["first_time"]), pd.Timestamp(episode["last_time"])) == tuple(
        night["at"][[103, 287]]
    )
    assert episode["variables"][0] == "v3"


def test_a_calm_night_passes_and_a_plain_table_has_one_episode(tmp_path):
    table = Folder(tmp_path / "table")
    for rows, n_episodes in ((days(0, 7), 0), (days(7), 0), (days(8).assign(errors=3.0), 1)):
        table.append(rows)
        assert len((network := elemspark.update(table.path, tmp_path / "lake")).episodes) == n_episodes
    assert network.episodes.n_alarms[0] == STEPS and list(network.episodes.variables[0]) == ["errors"]


@pytest.mark.parametrize("named", [False, True])
def test_an_entity_is_named_only_when_asked(named, tmp_path):
    table, night = Folder(tmp_path / "table"), hosts(3)
    night.loc[night.host == "web-1", "v4"] += 20
    for rows in (hosts(0, 3), night):
        table.append(rows)
        network = elemspark.update(
            table.path, tmp_path / "lake", time="at", entity="host", name_entities=named
        )
    assert network.episodes.query("stands_out").entity.fillna("").tolist() == ["web-1" * named]


@pytest.mark.parametrize("form", slow("delta", "iceberg"))
def test_rows_that_were_compacted_before_the_update_are_scored_once(form, tmp_path):
    table = FORMS[form](tmp_path / "table")
    table.append(days(0, 7).drop(columns="at"))
    elemspark.update(table.path, tmp_path / "lake")
    table.append(days(7).drop(columns="at"))
    table.compact()
    assert elemspark.update(table.path, tmp_path / "lake").run["n_scored"] == STEPS


def test_rows_that_cannot_be_scored_or_are_not_to_be_still_count(tmp_path):
    table, lake = Folder(tmp_path / "table"), tmp_path / "lake"
    table.append(days(0, 7))
    elemspark.update(table.path, lake)
    table.append(days(7))
    assert elemspark.update(table.path, lake, alarm_rate=0).run["n_scored"] is None
    table.append(days(8).drop(columns="v3"))
    network = elemspark.update(table.path, lake)
    assert network.run["n_rows"] == 9 * STEPS and noticed(network, "not_scored")
