"""Each guide's code runs on the public data, and what its text claims is so."""

import re

import pytest

from tests.samples import PUBLIC, ROOT, public


@pytest.fixture
def run(monkeypatch):
    def guide(name, data):
        public(data)
        monkeypatch.chdir(PUBLIC)
        found, text = {}, (ROOT / f"docs/guides/{name}.md").read_text()
        for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(block.replace('"adult/', f'"{PUBLIC}/adult/'), found)  # a JVM keeps its own working folder
        return found

    return guide


@pytest.mark.slow
def test_stocks(run):
    found = run("stocks", "sp500")
    assert found["same_sector"].mean() > 0.9 and (found["network"].loadings.loading > 0).all()
    assert found["earned"].std() < 0.75 * found["future"].mean(axis=1).std()


@pytest.mark.slow
def test_genes(run):
    found = run("genes", "riboflavin")
    assert len(found["same_operon"]) > 50 and found["same_operon"][:50].mean() > 0.5


@pytest.mark.slow
def test_survey(run):
    found = run("survey", "bfi")
    assert found["same_trait"][:10].sum() == 9 and found["network"].run["n_effective"] < 2500
    assert found["by_gender"].isna().any(axis=1).sum() > 10 and len(found["differing"]) <= 2


@pytest.mark.slow
def test_drivers(run):
    signed = run("drivers", "adult")["drivers"].set_index("neighbour").signed
    assert {"capital_gain", "education_num", "occupation", "hours_per_week", "age"} <= set(signed.index)
    assert not signed["age"]
