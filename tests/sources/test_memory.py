"""What pandas users hold."""

import datetime
import enum

import numpy as np
import pandas as pd
import pytest

import elemspark
from tests.samples import (
    assert_same_network,
    assert_same_statistics,
    notice_of,
    planted,
    statistics_of,
    weights,
)

FRAME = planted(p=3, n=2000)[0].to_pandas().round(3)
GAPS = FRAME.index % 50 == 0
CODES = np.where(GAPS, -1, np.digitize(FRAME.x1, [-0.5, 0.5]))

CATEGORIES = {
    "intervals": pd.interval_range(0, 3),
    "periods": pd.period_range("2026-01", periods=3, freq="M"),
    "times": pd.date_range("2026-01-01", periods=3, tz="Europe/Paris"),
    "durations": pd.to_timedelta([1, 2, 3], unit="s"),
    "tuples": pd.Index([(1, 2), (1, 3), (2, 2)], tupleize_cols=False),
    "mixed": [1, "two", 3.5],
    "complex": [1j, 2j, 3j],
    "enum": list(enum.Enum("Grade", "a b c")),
}


@pytest.mark.parametrize("kind", CATEGORIES)
def test_categories_of_any_type_are_levels(kind):
    frame = FRAME.assign(x1=pd.Categorical.from_codes(CODES, CATEGORIES[kind]))
    network, twin = elemspark.fit(frame), FRAME.assign(x1=pd.Categorical.from_codes(CODES, list("abc")))
    assert_same_network(network, elemspark.fit(twin))
    np.testing.assert_allclose(network.score(frame).score, elemspark.fit(twin).score(twin).score)


def test_bins_are_named_as_pandas_prints_them():
    bins = pd.cut(FRAME.x1, [-9, 0, 9])
    for column in (bins, bins.astype("interval")):
        assert elemspark.fit(FRAME.assign(x1=column)).levels.level.tolist() == ["(-9, 0]", "(0, 9]"]


NUMBERS = {
    "text with blanks": lambda x: x.astype(str).mask(x.isna(), " "),
    "the string type": lambda x: x.astype("string"),
    "numbers among words for gaps": lambda x: x.astype(object).mask(x.isna(), "n/a"),
    "big-endian": lambda x: x.to_numpy().astype(">f8"),
    "long double": lambda x: x.astype(np.longdouble),
    "nullable": lambda x: x.astype("Float64"),
    "Arrow": lambda x: x.astype("double[pyarrow]"),
    "sparse in gaps": lambda x: x.astype(pd.SparseDtype(float)),
    "sparse in zeros": lambda x: x.astype(pd.SparseDtype(float, 0)),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers_may_be_held_in_any_form(kind):
    plain = pd.concat([FRAME.assign(x1=FRAME.x1.clip(0).mask(GAPS))] * 40, ignore_index=True)  # two batches
    assert_same_statistics(statistics_of(plain.assign(x1=NUMBERS[kind](plain.x1))), statistics_of(plain))


def test_sparse_dummies_and_big_endian_matrices():
    dummies = pd.concat([FRAME, pd.get_dummies(CODES, sparse=True)], axis=1)
    assert_same_statistics(
        statistics_of(dummies), statistics_of(pd.concat([FRAME, pd.get_dummies(CODES)], axis=1))
    )
    whole = (FRAME.to_numpy() * 100).astype(np.int32)
    assert_same_statistics(statistics_of(whole.astype(">i4")), statistics_of(whole))


def test_codes_stay_text_and_a_conversion_is_told():
    rounded = (FRAME.x1 * 5).round().abs().astype(int)
    frame = FRAME.assign(
        x1=FRAME.x1.astype(str), whole=rounded.astype(str), padded=rounded.map("{:04}.5".format)
    )
    network = elemspark.fit(frame)
    assert network.nodes.set_index("name").kind[["x1", "whole", "padded"]].tolist() == [
        "numeric",
        "categorical",
        "categorical",
    ]
    assert notice_of(network, "text_as_numbers").columns == ["x1"]
    assert "x1" in statistics_of(frame, categorical="x1").margins.categorical


@pytest.mark.parametrize(
    "values",
    [[1j] * 2000, [object()] * 2000, [1, "a"] * 1000, [2**70] * 2000, [datetime.date.min, "a"] * 1000],
)
def test_anything_else_is_refused_by_name_and_can_be_left_out(values):
    with pytest.raises(elemspark.InputError, match=r"'odd'.*`exclude`"):
        elemspark.fit(FRAME.assign(odd=values))
    assert weights(elemspark.fit(FRAME.assign(odd=values), exclude="odd")) == weights(elemspark.fit(FRAME))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.x0, "Cannot read a Series"),
        ({"a": [1, 2], "b": [1]}, "'a', 'b' differ in length"),
        ({"a": 1}, "'a'"),
        (7, "Cannot read a int"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(elemspark.InputError, match=message):
        elemspark.fit(data)
