"""A nightly job commits and prunes at each step of a reader in turn."""

import itertools

import pytest

import elemspark
from elemspark.lake.runs import Lake
from elemspark.util.files import ArrowFiles, locate
from tests.lake.test_lake import query
from tests.samples import assert_same_network, planted


def interrupted(monkeypatch, read, interrupt):
    """What `read` gives with `interrupt` before its first use of a file, before its second, and so on."""
    for step in itertools.count():
        counter = itertools.count()

        def wrapped(method, step=step, counter=counter):
            def call(*arguments):
                if next(counter) == step:
                    interrupt()
                return method(*arguments)

            return call

        with monkeypatch.context() as patch:
            for name in ("read", "list"):
                patch.setattr(ArrowFiles, name, wrapped(getattr(ArrowFiles, name)))
            outcome = read()
        if next(counter) <= step:
            assert step > 3
            return
        yield outcome


@pytest.mark.slow
def test_a_reader_of_a_lake_gets_one_whole_run(cli, monkeypatch, tmp_path):
    networks = itertools.cycle([elemspark.fit(planted(p=p)[0], as_of="2026-03-01") for p in (4, 6)])

    def night():
        next(networks).save(tmp_path)
        cli("prune", tmp_path, "--keep", 1)

    night()
    for network in interrupted(monkeypatch, lambda: elemspark.load(tmp_path), night):
        assert (len(network.nodes), len(network.edges)) == (
            network.run["n_variables"],
            network.run["n_edges"],
        )
    sql = "SELECT (SELECT count(*) FROM all_nodes) - (SELECT n_variables FROM runs) AS off"
    for rows in interrupted(monkeypatch, lambda: query(cli, tmp_path, sql), night):
        assert rows == [{"off": 0}]


@pytest.mark.slow
def test_a_fit_and_a_diff_get_a_whole_window(cli, monkeypatch, tmp_path):
    table = planted(p=4)[0]

    def night(day=2):
        rows = table.slice(300 * (day - 1), 300)
        elemspark.summarize(rows, tmp_path, as_of=f"2026-03-0{day}", keep_sample=True)
        cli("prune", tmp_path, "--keep", 2)

    night(1)
    night(2)
    for network in interrupted(monkeypatch, lambda: elemspark.fit(stats=tmp_path), night):
        assert_same_network(network, elemspark.fit(table))
        assert len(network.run["slices"]) == 2
    for changes in interrupted(monkeypatch, lambda: elemspark.diff(str(tmp_path), table), night):
        assert (changes.run["n_rows"], changes.run["n_edges"]) == (1200, 0)


def test_an_attempt_that_commits_after_prune_judged_it_dead_is_kept(cli, monkeypatch, tmp_path):
    network, abandoned = elemspark.fit(planted()[0]), Lake.abandoned
    with Lake(*locate(str(tmp_path))).attempt() as attempt:

        def late(*arguments):
            keys = abandoned(*arguments)
            attempt.commit(network.tables, dict(network.run))
            return keys

        monkeypatch.setattr(Lake, "abandoned", late)
        assert "0 abandoned" in cli("prune", tmp_path, "--keep", 1, "--grace", 0).out
    assert_same_network(elemspark.load(tmp_path), network)
