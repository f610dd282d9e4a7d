"""Whatever happens to a table and to its updates, the last one has the sums of one scan."""

import shutil
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark.util.files import ArrowFiles
from tests.samples import assert_same_statistics, slow, summary_of
from tests.update.growing import FORMS


class Killed(BaseException):
    pass


@contextmanager
def at_change(count, happen):
    """Let something `happen` before one of the changes that elemspark makes to files, and all later ones."""
    changes = []

    def counted(change):
        def changed(*arguments):
            changes.append(change)
            if len(changes) > count:
                happen(len(changes) == count + 1)
            return change(*arguments)

        return changed

    with pytest.MonkeyPatch.context() as patch:
        for name in ("write", "move", "delete"):
            patch.setattr(ArrowFiles, name, counted(getattr(ArrowFiles, name)))
        yield


def die(is_first):
    raise Killed


def all_rows(rng, n_rows, is_series):
    x = rng.standard_normal((n_rows, 4)).cumsum(axis=1)
    frame = pd.DataFrame(x, columns=list("abcd")).assign(row_id=np.arange(n_rows))
    return (
        frame.assign(t=np.arange(n_rows) * 10)
        if is_series
        else frame.assign(kind=rng.choice(list("xy"), n_rows))
    )


@pytest.mark.parametrize("seed", [0, *slow(1, 2, 3)])
@pytest.mark.parametrize("is_series", [False, *slow(True)], ids=["plain", "series"])
@pytest.mark.parametrize("form", FORMS)
def test_each_row_counts_once(tmp_path, totals, small_parts, form, is_series, seed):
    rng, table, lake = np.random.default_rng(seed), FORMS[form](tmp_path / "table"), tmp_path / "lake"
    rows, flags = all_rows(rng, 6000, is_series), {"time": "t", "lags": 2} if is_series else {}
    is_late = rng.random(len(rows)) < 0.01
    late, rows = [rows[is_late][i::4] for i in range(4)], rows[~is_late]

    def update():
        return elemspark.update(table.path, lake, **flags)

    table.append(rows[: (n_sent := 1200)])
    events = ["append", "trickle", "late", "compact", "delete", "append", "compact", "trickle", "append"]
    for event in ["append", *rng.permutation(events)]:
        if event in ("append", "trickle"):
            table.append(
                rows[n_sent : (n_sent := n_sent + (rng.integers(300, 900) if event == "append" else 1))]
            )
        elif event == "late":
            table.append((some := late.pop())[some.row_id < n_sent])
        elif event == "delete":
            table.delete(first := rng.integers(n_sent - 500), first + rng.integers(400))
        else:
            table.compact()
        count = rng.integers(90)
        match rng.choice(["skipped", "killed", "twice", "once"]):
            case "skipped":
                continue
            case "killed":
                with at_change(count, die), suppress(Killed):
                    update()
                if rng.random() < 0.5:
                    continue
            case "twice":
                with at_change(count, lambda is_first: is_first and update()):
                    update()
        assert update().run["n_rows"] == elemspark.load(lake).run["n_rows"] == len(table.rows)
    network, once = update(), summary_of(table.rows, **flags)
    assert network.run["n_rows"] == len(table.rows)
    assert_same_statistics(totals[-1].statistics, once.statistics)
    np.testing.assert_allclose(
        network.nodes.set_index("name")["mean"][list("abcd")], table.rows[list("abcd")].mean()
    )
    assert update().run["run_id"] == network.run["run_id"] == elemspark.load(lake).run["run_id"]


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.full)])
@pytest.mark.slow
def test_a_kill_at_any_change_leaves_the_last_run_and_loses_no_row(tmp_path, step):
    rows, table = (
        all_rows(np.random.default_rng(0), 2400, is_series=False),
        FORMS["folder"](tmp_path / "table"),
    )
    table.append(rows[:1000])
    table.append(rows[1000:2000])
    elemspark.update(table.path, tmp_path / "first")
    table.append(rows[2000:])
    for count in range(0, 1000, step):
        lake, has_ended = shutil.copytree(tmp_path / "first", tmp_path / str(count)), False
        with at_change(count, die), suppress(Killed):
            has_ended = bool(elemspark.update(table.path, lake))
        assert elemspark.load(lake).run["n_rows"] in (2000, 2400)
        assert elemspark.update(table.path, lake).run["n_rows"] == 2400
        assert len(list((lake / "runs").iterdir())) == 2
        if has_ended:
            break
    assert has_ended and count > 50
