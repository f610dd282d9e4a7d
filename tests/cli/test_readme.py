import re
import shlex

import pytest

from tests.samples import ROOT


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


@pytest.mark.slow
def test_every_example_runs_and_the_result_shown_is_real(cli, tmp_path, monkeypatch):
    """The install and `make` lines are run by tests/integration/test_install.py and by CI."""
    monkeypatch.chdir(tmp_path)
    lines = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("elemspark ")]
    printed = [cli(*shlex.split(line, comments=True)[1:]).out for line in lines]
    shown = blocks("text")[0].splitlines()
    assert printed[1].startswith(shown[0].split(" (")[0]) and set(shown[2:6]) <= set(printed[1].splitlines())
    names = {}
    for block in blocks("python"):
        exec(block.replace('"demo/', f'"{tmp_path}/demo/'), names)  # a JVM keeps its own working folder
    assert len(names["network"].edges) and len(names["scored"]) == 10_000
