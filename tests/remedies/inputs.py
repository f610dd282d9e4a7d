"""Small files, each with one fault, by the name that a command gives them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from elemspark.simulation.planted import plant
from tests.estimation.test_diagnostics import noise
from tests.estimation.test_factors import with_factors
from tests.samples import planted
from tests.saving import rows_of, sheets, zipped
from tests.series.test_parity import not_applicable

N = 600
ROWS = planted(p=6, n=N)[0].to_pandas()
AT = np.arange(N)
KEYED = ROWS.assign(t=pd.date_range("2026-01-05", periods=N, freq="h"), g=AT % 3, w=1.0 + AT % 2)
TEXT = ROWS.round(3).to_csv(index=False)
HEAD, BODY = TEXT.split("\n", 1)
LONG = ROWS.assign(r=AT).melt("r", var_name="k", value_name="v")


def rng():
    return np.random.default_rng(0)


def levels(*names, n=3):
    return {
        name: np.char.add("v", own.astype(str))
        for name, own in zip(names, rng().integers(n, size=(len(names), N)), strict=True)
    }


def with_cell(frame, name, value, rows=(7,)):
    return frame.assign(**{name: frame[name].mask(frame.index.isin(rows), value)})


TABLES = {
    "plain": lambda: ROWS,
    "other": lambda: planted(p=6, n=N, seed=1)[0],
    "keyed": lambda: KEYED,
    "positive": lambda: KEYED.assign(**np.exp(ROWS), host=AT // 100),
    "skewed": lambda: np.sinh(2 * (ROWS - ROWS.mean())),
    "mixed": lambda: ROWS.assign(**levels("a", "b")),
    "moods": lambda: ROWS.assign(t=AT, **levels("a")),
    "many": lambda: ROWS.assign(**levels("a", "b", n=60)),
    "walks": lambda: noise(rng()).cumsum().assign(t=range(4000)),
    "shares": lambda: pd.DataFrame(rng().dirichlet(np.ones(6), 4000)).add_prefix("x"),
    "hub": lambda: with_factors(plant("hub", "gaussian", 100), 5000, 8, 0.7, np.random.default_rng(2)),
    "apart": lambda: ROWS.assign(x0=ROWS.x0.where(AT < 300), x1=ROWS.x1.where(AT >= 300), late=AT >= 300),
    "ids": lambda: ROWS.assign(id=[f"{at:05}a" for at in AT]),
    "days": lambda: ROWS.assign(day=pd.Timestamp("2026-01-01") + pd.to_timedelta(AT % 4, "D")),
    "onlydays": lambda: pd.DataFrame(
        {name: pd.to_datetime(AT % n, unit="D") for name, n in {"a": 3, "b": 4}.items()}
    ),
    "outlier": lambda: with_cell(ROWS, "x0", 1234.5),
    "words": lambda: ROWS.assign(n=[str(at % 40) if at % 9 else "many" for at in AT]),
    "copy": lambda: ROWS.assign(y=ROWS.x0),
    "total": lambda: ROWS.assign(y=ROWS.x0 + ROWS.x3),
    "skipped": lambda: not_applicable(rng()).replace("no line", None),
    "one": lambda: KEYED.assign(g=1, h=AT % 2),
    "gaps": lambda: ROWS.assign(x0=ROWS.x0.where(AT % 2 == 0), x1=ROWS.x1.where(AT % 2 == 1)),
    "sporadic": lambda: KEYED.assign(x0=ROWS.x0.where(AT % 2 == 0)),
    "unkeyed": lambda: with_cell(KEYED, "t", pd.NaT),
    "short": lambda: KEYED[:40],
    "counted": lambda: ROWS.assign(t=AT),
    "uneven": lambda: KEYED.assign(t=KEYED.t + pd.to_timedelta(rng().integers(50, size=N), "min")),
    "holes": lambda: KEYED[rng().random(N) < 0.45],
    "panel": lambda: KEYED.assign(t=KEYED.t[AT // 3].to_numpy()),
    "slow": lambda: KEYED.assign(t=pd.date_range("2026-01-05", periods=N, freq="2h")),
    "dates": lambda: with_cell(KEYED.astype({"t": str}), "t", "soon"),
    "infinite": lambda: with_cell(ROWS, "x0", np.inf),
    "endless": lambda: with_cell(ROWS, "x0", np.inf, range(99)),
    "huge": lambda: with_cell(ROWS, "x0", 1e200),
    "zoned": lambda: KEYED.assign(t=KEYED.t.dt.strftime("%F %T CST")),
    "diary": lambda: ROWS.assign(who=AT // 100, day=AT // 5 % 20, beep=AT % 5),
    "readings": lambda: LONG.set_axis(["t", "metric", "value"], axis=1).assign(
        t=LONG.r * 10 + LONG.index // N
    ),
    "genes": lambda: (
        ROWS[:8]
        .T.add_prefix("sample")
        .iloc[np.arange(30) % 6]
        .assign(n=AT[:30])
        .set_axis([f"g{i}" for i in range(30)])
        .reset_index(names="gene")
    ),
    "names": lambda: pd.DataFrame(
        {
            "t": np.arange(100_100) % 2,
            "metric": (np.arange(100_100) // 2).astype(str),
            "value": np.sin(range(100_100)),
        }
    ),
    "twice": lambda: pd.concat([ROWS[:40].T.add_prefix("s").reset_index().assign(day=day) for day in (1, 2)]),
    "negative": lambda: with_cell(np.exp(ROWS), "x0", -9.0),
    "debts": lambda: with_cell(KEYED, "w", -1.0),
    "weightless": lambda: ROWS.assign(w=0.0, u=1.0),
    "ragged": lambda: ROWS.assign(a=[[1.0, 2.0] + [3.0] * int(at == N - 1) for at in AT]),
    "bytes": lambda: pa.table(ROWS).append_column("b", pa.array([b"\xff", b"a"] * 300).view(pa.string())),
    "typo": lambda: with_cell(ROWS.round(1).astype({"x0": str}), "x0", "unknown"),
    "kinds": lambda: ROWS.assign(n=AT % 3),
    "kinds2": lambda: planted(p=6, n=N, seed=1)[0].to_pandas().assign(n=(AT % 3).astype(str)),
    "never": lambda: pd.DataFrame({"a": list("xy") * 300, "b": list("pqpr") * 150}),
    "long": lambda: LONG,
    "longtwice": lambda: pd.concat([LONG[LONG.v > 0]] * 2),
    "longgap": lambda: with_cell(LONG, "k", None),
    "thousands": lambda: pd.DataFrame(rng().integers(900, size=(20_000, 4))).add_prefix("c"),
    "serial": lambda: noise(rng(), 3).assign(g=[f"g{at % 1100}" for at in range(4000)]),
    "spaced": lambda: ROWS.rename(columns={"x0": "a b"}),
    "wide": lambda: pd.DataFrame(rng().normal(size=(60, 300))).add_prefix("x"),
    "daily": lambda: ROWS.assign(t=pd.date_range("2024-01-01", periods=N)),
    "longdays": lambda: LONG.assign(r=pd.to_datetime(LONG.r, unit="h")),
    "years": lambda: (
        noise(rng(), 3)
        .loc[np.arange(13_000) % 4000]
        .assign(t=pd.to_datetime(np.arange(13_000) // 3, unit="D"))
    ),
    "twodates": lambda: ROWS.assign(**dict.fromkeys("ab", KEYED.t)),
    "broad": lambda: pd.DataFrame(rng().normal(size=(200, 150))).add_prefix("x"),
    "twodays": lambda: ROWS.assign(
        **{name: pd.Timestamp("2026-01-01") + pd.to_timedelta(AT % 4, "D") for name in "ab"}
    ),
}
TEXTS = {
    "headless.csv": pd.DataFrame(levels(*"abcd")).add(list("abcd")).to_csv(index=False, header=False),
    "years.csv": "1,3,4,7,8,9\n" + BODY,
    "units.csv": f"{HEAD}\nkg,m,s,kg,m,1\n{BODY}",
    "words.csv": f"{HEAD}\nkg,m,s,kg,m,s\n{BODY}",
    "mixed.csv": f"{TEXT}5%,1,1,1,1,1\n",
    "text.xls": TEXT,
    "unknown.csv": f"{TEXT}unknown,1,1,1,1,1\n",
    "na.csv": ROWS.assign(land=np.array(["NA", "EU", "AS"])[AT % 3]).to_csv(index=False),
    "marks.csv": "a;b\n"
    + "".join(f"{1 + at % 7},{100 + at % 13};{1 + at % 5},{200 + at % 11}\n" for at in AT),
    "total.csv": "name,a,b\n" + "".join(f"n{at % 3},{at},{at % 7}\n" for at in AT) + "Total,5,3\n",
    "latin.csv": ROWS.assign(town=np.array(["Nîmes", "Sète"])[AT % 2]).to_csv(index=False).encode("latin-1"),
    "title.csv": "a,b,c,d\n" + BODY,
    "pretty.json": ROWS.to_json(orient="records").replace("},{", "},\n{").replace("[", "/* rows */ ["),
    "texts.jsonl": ROWS.assign(n=(AT % 17 / 2).astype(str)).to_json(orient="records", lines=True),
    "escaped.csv": "a,b,c\n" + f"1,2,{'x' * 500}\n3,1,y\n" * 2200 + '2,5,"say \\"a,b\\", c"\n',
    "first.csv": "cause,effect\nx0,x1\n",
    "calls.csv": "cause,effect\n0,1\n",
    "cycle.csv": "cause,effect\nx0,x1\nx1,x0\n",
    "both.csv": "cause,effect,forbidden\nx0,x1,false\nx0,x1,true\n",
    "rows.out": TEXT,
}


def write_input(path):
    """If its name is that of one."""
    if path.suffix == ".parquet" and path.stem in TABLES:
        table = TABLES[path.stem]()
        pq.write_table(
            table if isinstance(table, pa.Table) else pa.Table.from_pandas(table, preserve_index=False), path
        )
    elif path.name == "book.xlsx":
        sheets(path, a=rows_of(ROWS[:60]), b=rows_of(ROWS[60:99]))
    elif path.name == "parts.zip":
        zipped(path, **{"a.csv": TEXT, "b.csv": TEXT, "c.json": "{}"})
    elif path.name == "latin.dta":
        ROWS.assign(town=np.array(["Nîmes", "Sète"])[AT % 2]).to_stata(path, write_index=False, version=118)
        path.write_bytes(path.read_bytes().replace("î".encode(), b"\xee\xee"))
    elif text := TEXTS.get(path.name):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
