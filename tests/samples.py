"""Tables and comparisons that several tests share."""

import csv
import os
import re
import string
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from elemspark.covariance.solvers import DenseSolver
from elemspark.jobs import scan
from elemspark.jobs.launch import as_input, on_engine
from elemspark.jobs.record import RunLog
from elemspark.model.features import Features
from elemspark.model.variables import describe
from elemspark.options.settings import Settings
from elemspark.simulation.planted import Planted, plant
from elemspark.simulation.rows import Process
from elemspark.util.notice_texts import TEXTS

ROOT = Path(__file__).parent.parent
PUBLIC = Path(os.environ.get("ELEMSPARK_DATA", ROOT.parent / "shared/data"))


def public(path):
    """An outsider may lack the data. Where ELEMSPARK_DATA names its folder, as in CI, it must be there."""
    if not (PUBLIC / path).exists():
        (pytest.fail if "ELEMSPARK_DATA" in os.environ else pytest.skip)(f"the public data lacks {path}")
    return PUBLIC / path


def public_table(name):
    return pq.read_table(public(f"{name}/data.parquet"))


def public_rows(path):
    return list(csv.reader(public(path).read_text().splitlines()))[1:]


def public_truth(name):
    return {tuple(sorted(row)) for row in public_rows(f"{name}/truth.csv")}


def planted(graph="chain", kind="gaussian", p=8, n=600, seed=0, levels=3):
    model = plant(graph, kind, p, seed, levels)
    return model.table(n, np.random.default_rng(seed)), set(model.edges)


def unlinked(p):
    return Planted(sparse.csr_array((p, p)), np.ones(p), np.zeros(p, bool))


def true_weights(model):
    """The partial correlation of each edge of a Gaussian model."""
    weight, at = (
        model.coupling.toarray() / np.sqrt(np.outer(model.diagonal, model.diagonal)),
        model.names.index,
    )
    return {(a, b): weight[at(a), at(b)] for a, b in model.edges}


def with_missing(table, share, seed=0):
    rng = np.random.default_rng(seed)
    return pa.table(
        {
            name: pa.array(table[name].to_numpy(), mask=rng.random(len(table)) < share)
            for name in table.column_names
        }
    )


def summary_of(data, **settings):
    checked, data = Settings.validated({"plan": "off"} | settings), as_input(data)
    return on_engine(lambda engine: scan.summary_of(engine, data, checked, RunLog()), checked, data)


def statistics_of(data, **settings):
    return summary_of(data, **settings).statistics


def flags(settings):
    return [word for name, value in settings.items() for word in (f"--{name}", value)]


def write(table, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def covariances_of(table):
    """The correlations as the refit sees them, and the variables' names in their order there."""
    summary = summary_of(table)
    features = Features(describe(summary.margins, 50), len(table))
    return DenseSolver().covariances(summary, features), features.names.to_pylist()


def weights(network):
    edges = network.edges
    return dict(zip(zip(edges.source, edges.target, strict=True), edges.weight, strict=True))


def precision_and_f1(network, truth):
    found = set(weights(network))
    return len(found & truth) / max(len(found), 1), 2 * len(found & truth) / (len(found) + len(truth))


def assert_same_network(actual, expected, tolerance=1e-8):
    assert len(expected.edges)
    assert weights(actual) == pytest.approx(weights(expected), abs=tolerance)


def assert_same_statistics(actual, expected, count_rtol=0):
    """Counts are exact, unless they are sums of weights."""
    assert set(actual.margins.numeric) == set(expected.margins.numeric)
    assert set(actual.margins.indicators) == set(expected.margins.indicators)
    margins = actual.margins.laid_out(expected.margins)
    np.testing.assert_allclose(margins.counts, expected.margins.counts, rtol=count_rtol)
    close = {"rtol": 1e-9, "atol": 1e-8}
    np.testing.assert_allclose(
        margins.centre + margins.offset, expected.margins.centre + expected.margins.offset, **close
    )
    np.testing.assert_allclose(margins.variance, expected.margins.variance, **close)
    moved = actual.aligned(expected.margins, expected.margins)
    np.testing.assert_allclose(moved.products, expected.products, **close)
    np.testing.assert_allclose(moved.left_by_level, expected.left_by_level, **close)
    np.testing.assert_allclose(moved.pair_counts.toarray(), expected.pair_counts.toarray(), rtol=count_rtol)


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def drawn(model, n_rows, seed=0, kind="independent", parameter=None):
    return model.as_table(Process(model, n_rows, seed, kind, parameter).sample())


def slow(*cases):
    """Further cases of one parameter, which the quick tests leave out."""
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def noticed(network, code, *columns, **values):
    """Whether a notice with this code is about all these columns, and has these values."""
    assert code in TEXTS
    return any(
        notice.code == code
        and set(columns) <= set(notice.columns)
        and values.items() <= notice.values.items()
        for notice in network.diagnostics
    )


def notice_of(network, code):
    [notice] = [notice for notice in network.diagnostics if notice.code == code]
    return notice


def codes_of(network):
    return [notice.code for notice in network.diagnostics]


def printed(code, output):
    """Whether a command's output has this notice, however that is worded."""
    words = [re.escape(" ".join(text.split())) for text, *_ in string.Formatter().parse(TEXTS[code])]
    return bool(re.search(".*".join(words), " ".join(output.split())))
