"""What a page says of its examples. Each function has a page's name, and takes the variables of its code."""

import re

import networkx
import numpy as np
import pandas as pd
import pytest

import elemspark
from tests.dags import ends, public_arrows
from tests.samples import ROOT, notice_of


def readme(found):
    """Its first screen shows rows of the census, and edges of their fit."""
    rows = re.findall(r"^\| (.*?) \|$", (ROOT / "README.md").read_text(), re.MULTILINE)
    [header, _, *people], edges = ([row.split(" | ") for row in part] for part in (rows[:4], rows[6:9]))
    census = pd.read_csv("census.csv", skipinitialspace=True, dtype=str)[header[:-1]].values.tolist()
    assert all(person[:-1] in census for person in people)
    fitted = found["network"].edges.itertuples()
    fitted = [[edge.source, edge.target, f"{edge.weight:.2f}", str(edge.direct).lower()] for edge in fitted]
    assert len(edges) == 3 and all(edge in fitted for edge in edges)


def tutorial(_):
    assert elemspark.load("nightly").run["n_rows"] == 32_561


def directions(found):
    assert networkx.is_directed_acyclic_graph(found["graph"]) and found["graph"].has_edge("rain", "wet")


def scores(found):
    assert found["strangest"].alarm.all()
    changed = elemspark.load("changes").edges
    assert (changed[["source", "target"]] == "hours_per_week").any(axis=1).mean() > 0.7


def python(found):
    assert found["covariance"] == pytest.approx(np.cov(found["rows"].T), abs=0.15) and found["n_alarms"] < 60


def plant(found):
    strongest = found["strongest"]
    assert strongest[["source", "target", "lag"]].values.tolist() == [
        ["xmeas_11", "xmeas_18", 1],
        ["xmv_09", "xmeas_19", 1],
        ["xmeas_22", "xmeas_11", 1],
    ]
    assert list(strongest.weight.round(2)) == [0.70, 0.66, 0.63]
    assert found["alarms"][160:].mean() > 0.95 > 0.1 > found["alarms"][:160].mean()
    assert list(found["suspects"].name) == ["xmv_10", "xmeas_09"] and found["changed"].leads.empty
    assert notice_of(found["changed"], "changed_most").columns[0] == "xmv_10"
    assert list(found["early"].name[:2]) == ["xmv_03", "xmeas_01"]
    assert found["late"].name[0] not in ("xmv_03", "xmeas_01")


def stocks(found):
    assert found["same_sector"].mean() > 0.9 and (found["network"].loadings.loading > 0).all()
    assert found["earned"].std() < 0.75 * found["future"].mean(axis=1).std()


def genes(found):
    assert len(found["same_operon"]) > 50 and found["same_operon"][:50].mean() > 0.5
    assert found["of_counts"].edges.empty


def survey(found):
    assert found["same_trait"][:10].sum() == 9 and found["network"].run["n_effective"] < 2500
    assert found["by_gender"].isna().any(axis=1).sum() > 10 and len(found["differing"]) <= 2


def incident(found):
    services, metrics, breaks = found["services"], found["metrics"], found["breaks"][:4]
    assert found["alarms"][1:].all() and not found["alarms"].iloc[0] and found["nothing"].empty
    assert services.name[0] == "carts" and services.severity[0] > 10 * services.severity[1]
    assert (metrics.name[0], metrics.kind[0], len(services)) == ("carts_cpu", "level", 13)
    assert services.kind[1:].notna().any() and set(breaks.name) == {"m04", "m05"}
    assert sorted(set(breaks["at"])) == pytest.approx([6000, 7400], abs=150)


def drivers(found):
    truth = public_arrows("bn-magic-irri")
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
