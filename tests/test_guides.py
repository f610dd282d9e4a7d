"""Each guide's code runs on the public data, and what its text claims is so."""

import re

import pytest

from tests.dags import ends, public_arrows
from tests.samples import PUBLIC, ROOT, public


@pytest.fixture
def run(monkeypatch):
    def guide(name, data):
        public(data)
        monkeypatch.chdir(PUBLIC)
        found, text = {}, (ROOT / f"docs/guides/{name}.md").read_text()
        for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(
                re.sub('"(?=adult/|bn-|incidents-)', f'"{PUBLIC}/', block), found
            )  # a JVM keeps its own working folder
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
def test_incident(run):
    found = run("incident", "incidents-sockshop")
    services, metrics, breaks = found["services"], found["metrics"], found["breaks"][:4]
    assert found["alarms"][1:].all() and not found["alarms"].iloc[0] and found["nothing"].empty
    assert services.name[0] == "carts" and services.severity[0] > 10 * services.severity[1]
    assert (metrics.name[0], metrics.kind[0], len(services)) == ("carts_cpu", "level", 13)
    assert services.kind[1:].notna().any() and set(breaks.name) == {"m04", "m05"}
    assert sorted(set(breaks["at"])) == pytest.approx([6000, 7400], abs=150)


@pytest.mark.slow
def test_drivers(run):
    public("adult")
    found, truth = run("drivers", "bn-magic-irri"), public_arrows("bn-magic-irri")
    true_causes, causes = {cause for cause, effect in truth if effect == "YLD"}, found["causes"]
    assert set(found["linked"].neighbour) == found["drivers"] == true_causes > set(causes.index)
    assert (len(true_causes), len(causes)) == (11, 9) and found["graph"].has_edge("FT", "HT")
    height = found["height"]
    assert (round(causes.effect["HT"], 4), round(height.effect, 4), height.support) == (0.0158, 0.0181, 1)
    assert round((height.effect - causes.effect["HT"]) / height.std_error) == 6
    assert ends(found["blind"].query("support == 1")) - truth == {("G3136", "HT")}

    earning = found["earning"].query("direct").set_index("neighbour").signed
    assert {"capital_gain", "education_num", "occupation", "hours_per_week", "age"} <= set(earning.index)
    assert not earning["age"] and list(found["census"].arrows.basis) == ["known"] * 2
