"""Each public function explains its parameters, and its example runs."""

import doctest
import inspect
import re

import pytest

import elemspark
from elemspark import Network, ml

FUNCTIONS = [getattr(elemspark, name) for name in ("fit", "update", "summarize", "diff", "load")]
METHODS = [method for name, method in vars(Network).items() if inspect.isfunction(method) and name[0] != "_"]


def run_example(documented, names):
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(documented), names, documented.__name__, None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example, clear_globs=False)
    assert attempted and not failed
    return example.globs


@pytest.mark.parametrize("function", FUNCTIONS + METHODS, ids=lambda function: function.__name__)
def test_a_function(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listed = re.findall(r"^\*{0,2}([a-z_, ]+)\n    ", inspect.getdoc(function), re.MULTILINE)
    assert set(inspect.signature(function).parameters) - {"self"} <= set(", ".join(listed).split(", "))
    run_example(function, run_example(Network, {}) if function in METHODS else {})


@pytest.mark.parametrize("stage", [ml.NetworkEstimator, ml.NetworkModel])
def test_a_stage(spark, stage):
    run_example(stage, vars(ml) | {"spark": spark})
