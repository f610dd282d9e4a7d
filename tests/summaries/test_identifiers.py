"""What counts as an identifier, and that setting one aside during the scan changes no result."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark.summaries.identifiers import Screening
from elemspark.summaries.moments import Moments
from elemspark.table.batch import Batch, Labels
from tests.samples import assert_same_network, assert_same_statistics, planted, statistics_of, weights, write


def status_of(values, name="c", **settings):
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(values)), name: values})
    return elemspark.fit(frame, **settings).nodes.set_index("name").status[name]


def levels(n_levels, n_each, form="k{}"):
    return [form.format(at) for at in range(n_levels)] * n_each


@pytest.mark.parametrize(
    ("values", "name", "settings", "status"),
    [
        (levels(51, 9), "c", {}, "identifier"),
        (levels(51, 10), "c", {}, "used"),
        (levels(50, 9), "c", {}, "used"),
        (levels(51, 9), "c", {"max_levels": 60}, "used"),
        (levels(51, 9), "c", {"categorical": "c"}, "used"),
        (levels(51, 9), "c", {"columns": "x,c"}, "used"),
        (levels(51, 9), "c", {"adjust": "c"}, "adjusted"),
        (["guest"] * 5000 + levels(60, 2), "c", {}, "identifier"),
        (levels(30, 1), "c", {}, "identifier"),
        (levels(51, 40), "customer_id", {}, "identifier"),
        (levels(5, 40), "store_id", {}, "used"),
        (levels(5, 40, "a.b{}@corp.example"), "c", {}, "identifier"),
        (levels(5, 40, "top@{}"), "c", {}, "used"),
        (levels(1200, 20), "c", {}, "identifier"),
    ],
)
def test_the_rule(values, name, settings, status):
    assert status_of(values, name, **settings) == status


def test_a_text_identifier_guards_against_returning_customers_as_a_number_does(way, tmp_path):
    rng, (table, truth) = np.random.default_rng(0), planted(p=12, n=8000)
    who = rng.integers(0, 1100, 8000)
    frame = table.to_pandas()
    frame += 2 * frame[:1100].values[who]
    network = elemspark.fit(write(frame.assign(who=[f"p{at}" for at in who]), tmp_path / "t.parquet"), **way)
    assert_same_network(network, elemspark.fit(frame.assign(customer_id=who)))
    assert len(set(weights(network)) - truth) <= 2 < 10 < len(set(weights(elemspark.fit(frame))) - truth)


def test_identifiers_add_no_sums(way, tmp_path):
    frame = planted(kind="mixed", n=6000)[0].to_pandas()
    keys = {f"k{at}": [f"{at}-{row // at}" for row in range(6000)] for at in (1, 2, 3)}
    statistics = statistics_of(write(frame.assign(**keys), tmp_path / "t.parquet"), **way)
    assert statistics.margins.overflowed == set(keys)
    assert_same_statistics(statistics, statistics_of(frame))


def test_a_category_that_looks_like_an_identifier_in_each_batch_is_counted_after_all(engine, tmp_path):
    rng = np.random.default_rng(0)
    city = rng.permutation(np.append(np.arange(160_000) % 14_000, np.zeros(40_000, int)))
    frame = pd.DataFrame({"city": city.astype(str), "x": (city == 0) + rng.normal(size=len(city))})
    path = write(frame, tmp_path / "t.parquet")
    assert_same_network(elemspark.fit(path, engine=engine), elemspark.fit(frame, categorical="city"))


def test_rows_that_were_not_tallied_leave_a_verdict_open():
    def batch(codes):
        return Batch(len(codes), (), [], ("c",), [Labels(codes, levels(codes.max() + 1, 1))])

    screening = Screening(Moments(), frozenset("c"))
    sparse, dense = (screening.add(None, batch(np.arange(n) % 1500)) for n in (3000, 15_000))
    assert (sparse.verdicts(1000), dense.verdicts(1000)) == ({"c": True}, {})
    assert screening.merge(sparse, dense).verdicts(1000) == {"c": False}
