"""On independent rows, a fit with --time or --entity gives the plain fit's edges and notices."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from tests.samples import codes_of, planted, slow, weights

N = 6000
KEYS = {"time": {"time": "t"}, "entity": {"entity": "host"}, "panel": {"time": "t", "entity": "host"}}
STRICT = {"fdr": 0.001, "min_weight": 0.08}  # so that no pair lies near the bar


def chain(kind="gaussian", p=8):
    return planted("chain", kind, p, N)[0].to_pandas()


def segmented(rng):
    frame, shop = chain(), rng.choice(list("abc"), N)
    frame = frame + 2.0 * (shop == "a")[:, None]
    return frame.assign(x7=frame.x7 + 0.5 * frame.x0 * (shop == "b"), shop=shop)


def weighted(rng):
    frame, heavy = chain(), rng.random(N) < 0.3
    return frame.assign(x7=frame.x7 + 0.6 * frame.x0 * heavy, w=1.0 + 7 * heavy)


def telling_gaps(rng):
    frame, colour = chain(), pd.Series(rng.choice(list("uvw"), N))
    is_high = (frame - frame.mean()) / frame.std() + rng.normal(size=frame.shape) > 1
    gaps = {"x3": frame.x3.mask(rng.random(N) < 0.2), "x5": frame.x5.mask(is_high.x7)}
    return frame.assign(colour=colour.mask(is_high.x0), **gaps)


def bent(rng):
    x = rng.normal(size=(N, 7))
    x[:, [1, 2, 4]] += np.column_stack([x[:, 0] ** 2, 1.5 * np.sin(2 * x[:, 0]), 1.5 * np.abs(x[:, 3])])
    return pd.DataFrame(x).add_prefix("x").assign(x5=x[:, 5] + 0.6 * x[:, 4])


def faulty(rng):
    frame, shares = chain(p=6), pd.DataFrame(rng.dirichlet(np.ones(4), N)).add_prefix("share")
    hues = pd.get_dummies(pd.Series(rng.choice(["red", "tan", "blue"], N)), "hue")
    return frame.assign(x0=frame.x0.mask(rng.random(N) < 0.01, -999)).join(shares).join(hues)


def not_applicable(rng):
    return pd.DataFrame(
        np.where(rng.random((N, 1)) < 0.2, "no line", rng.choice(["yes", "no"], (N, 3)))
    ).add_prefix("x")


# Each table, its options, and the notices that it must get.
CASES = {
    "numbers": (lambda rng: chain(), {}, []),
    "mixed": (lambda rng: chain("mixed"), {}, []),
    "by": (segmented, {"by": "shop"}, []),
    "weights": (weighted, {"weights": "w"}, []),
    "missing level": (telling_gaps, {"missing": "level"}, []),
    "curves": (bent, {"transform": "curves"}, []),
    "rank": (lambda rng: np.exp(chain()), {"transform": "rank"}, []),
    "adjust": (segmented, {"adjust": "shop", "exclude": "x7"}, []),
    "three at once": (
        lambda rng: telling_gaps(rng).assign(w=rng.gamma(3, size=N), shop=rng.choice(list("ab"), N)),
        {"missing": "level", "weights": "w", "by": "shop"},
        [],
    ),
    "weighted curves with gaps": (
        lambda rng: bent(rng).assign(w=rng.gamma(3, size=N), x6=lambda frame: frame.x6.mask(frame.x3 > 1)),
        {"transform": "curves", "weights": "w", "missing": "level"},
        [],
    ),
    "a code, shares and a one-hot group": (faulty, {}, []),
    "a shared level": (not_applicable, {}, []),
    "a factor": (
        lambda rng: pd.DataFrame(rng.normal(size=(N, 12)) + rng.normal(size=(N, 1))),
        {"min_weight": 0},
        [],
    ),
}
TIED = ("a shared level", "a factor")  # which leave no edge


def of_columns(network):
    return {
        made
        for made in network.fitted_plan.decisions
        if made.topic not in ("time", "entity") and made.value != "key"
    }


@pytest.mark.parametrize("keys", ["panel", *slow("time", "entity")])
@pytest.mark.parametrize("case", CASES)
def test_independent_rows_give_the_plain_fit(case, keys):
    make, settings, codes = CASES[case]
    frame, settings = make(np.random.default_rng(0)).rename(columns=str), STRICT | settings
    columns = {"t": pd.date_range("2026-01-05", periods=N, freq="h"), "host": np.arange(N) // 100}
    keyed = frame.assign(**{name: columns[name] for name in KEYS[keys].values()})
    plain, series = elemspark.fit(frame, **settings), elemspark.fit(keyed, **settings, **KEYS[keys])

    assert codes_of(plain) == codes
    assert codes_of(series) == codes
    assert of_columns(series) == of_columns(plain)
    if case in TIED:
        return
    assert [notice.columns for notice in series.diagnostics] == [
        notice.columns for notice in plain.diagnostics
    ]
    assert len(plain.edges) and series.leads.empty
    assert weights(series) == pytest.approx(weights(plain), abs=0.03)
    assert series.differing_edges.select(["source", "target"]).sort_by(
        "source"
    ) == plain.differing_edges.select(["source", "target"]).sort_by("source")
    assert series.score(keyed).score.mean() == pytest.approx(plain.score(frame).score.mean(), rel=0.04)
