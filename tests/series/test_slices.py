"""Short slices of one series hold none of its steps, and together still show its cycle."""

import numpy as np
import pytest

import elemspark
from elemspark.summaries.temporal.calendar import N_SMOOTH
from tests.kinds import draw
from tests.lake.nights import cut
from tests.lake.nights import saved as save_days
from tests.samples import noticed, weights
from tests.series.tables import carried, crossing, leads, timed
from tests.test_privacy import saved

P = 12
CHAIN = {tuple(sorted((f"m{at}", f"m{at + 1}"))) for at in range(P - 1)}


def chained(n, freq, cycle):
    rng = np.random.default_rng(0)
    values = carried(rng, n, P)
    for at in range(1, P):
        values[:, at] += 0.4 * values[:, at - 1]
    frame = timed(values, freq)
    hours = (frame.t.dt.hour + frame.t.dt.minute / 60).to_numpy()
    frame.iloc[:, :P] += 3 * np.outer(cycle(hours), rng.uniform(0.5, 1.5, P))
    return frame


@pytest.mark.parametrize(("n", "freq"), [(12, "h"), (288, "5min"), (2016, "5min"), (600, None)])
def test_the_slots_of_one_short_series_are_not_its_steps(tmp_path, n, freq):
    frame = timed(np.random.default_rng(0).normal(size=(n, P)), freq)
    elemspark.summarize(frame, tmp_path, time="t")
    calendar = saved(tmp_path).summary().sums.calendar
    times = frame.t.to_numpy().astype("datetime64[us]").view(np.int64) if freq else frame.t.to_numpy()
    sums, steps = (
        calendar.products[N_SMOOTH + calendar.seasons.slots(times[1:]), :P],
        frame.iloc[1:, :P].to_numpy(),
    )
    assert np.abs(sums - steps).min() > 1e-7 and np.std(sums - steps) > 0.4
    np.testing.assert_allclose(sums.sum(axis=0), steps.sum(axis=0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cycle", "is_sharp"),
    [(lambda hours: np.sin(hours * np.pi / 12), False), (lambda hours: (hours >= 9) & (hours < 17), True)],
)
def test_a_daily_cycle_leaves_no_false_link_in_daily_slices(tmp_path, cycle, is_sharp):
    frame = chained(24 * 42, "h", cycle)
    for name, n_steps, keep_sample in (
        ("days", 24, False),
        ("weeks", 24 * 21 + 1, False),
        ("rows", 24, True),
    ):
        for start in range(0, len(frame) - n_steps + 1, n_steps):
            rows = frame[start : start + n_steps]
            elemspark.summarize(rows, tmp_path / name, time="t", as_of=rows.t[start], keep_sample=keep_sample)
        network = elemspark.fit(stats=tmp_path / name)
        assert set(weights(network)) >= CHAIN and len(network.edges) + len(crossing(leads(network))) <= P + 1
        assert noticed(network, "blurred_cycle") == (is_sharp and name == "days")


def calendar_sums(values, freq, folder):
    """Those of the first column, at lag 0."""
    frame = timed(np.column_stack([values, np.cos(np.arange(len(values)) ** 2)]), freq)
    elemspark.summarize(frame, folder, time="t", lags=0, plan="off")
    return saved(folder).summary().sums.calendar.products[:, 0]


@pytest.mark.parametrize(
    ("n", "freq", "rows"),
    [
        pytest.param(168, "h", np.arange(0, 168, 21), id="a sparse column"),
        pytest.param(140, "D", np.arange(0, 28, 7), id="four Mondays"),
        pytest.param(14 * 7, "D", np.arange(14), id="two weeks of a long slice"),
    ],
)
def test_the_saved_sums_do_not_determine_the_cells_of_a_column_with_few(tmp_path, n, freq, rows):
    values = np.full(n, np.nan)
    values[rows] = np.random.default_rng(0).normal(size=len(rows))
    first, *moved = (
        calendar_sums(values + (np.arange(n) == i), freq, tmp_path / str(i)) for i in [-1, *rows]
    )
    changes = np.array(moved) - first
    changes /= np.maximum(np.abs(changes).max(axis=0), 1)
    assert 0 < np.linalg.matrix_rank(changes, 1e-10) <= len(rows) / 2


def test_a_lone_thin_slot_cannot_be_worked_out_from_the_others(tmp_path):
    """Another table, with another value in that slot, has the very same sums by slot."""
    values = np.random.default_rng(0).normal(size=3 * 168)
    values[[10, 178]] = np.nan
    first, second = (
        calendar_sums(values + shift * (np.arange(len(values)) == 346), "h", tmp_path / str(shift))[N_SMOOTH:]
        for shift in (0, 1)
    )
    change = np.roll(second - first, -96)  # the slots begin on a Thursday
    twin = values + (np.arange(len(values)) == 346) - np.pad(change, (336, 0))
    assert abs(twin[346] - values[346]) > 0.3
    np.testing.assert_allclose(calendar_sums(twin, "h", tmp_path / "twin")[N_SMOOTH:], first, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("n_slices", [30, pytest.param(90, marks=pytest.mark.full)])
def test_gaps_in_a_daily_cycle_leave_no_false_link(tmp_path, n_slices):
    table, truth, _ = draw(["daily cycle", "missing code"], 18_000, 30, seed=201)
    network = elemspark.fit(stats=save_days(cut(table.to_pandas(), n_slices), tmp_path))
    assert truth <= set(weights(network)) and len(network.edges) + len(crossing(leads(network))) <= 31


def test_heavy_weights_do_not_make_a_thin_slot_look_full(tmp_path):
    frame = timed(np.random.default_rng(0).normal(size=(288, P)), "5min")
    elemspark.summarize(frame.assign(w=100.0), tmp_path, time="t", weights="w")
    calendar = saved(tmp_path).summary().sums.calendar
    slots = calendar.seasons.slots(frame.t.to_numpy().astype("datetime64[us]").view(np.int64)[1:])
    assert np.std(calendar.products[N_SMOOTH + slots, :P] / 100 - frame.iloc[1:, :P].to_numpy()) > 0.4
