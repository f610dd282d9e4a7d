"""One table, saved as people's tools save it. Each writer takes the table and a path."""

import csv
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyreadstat

from tests.samples import planted

N = 300
NUMBERS = planted(p=5, n=N)[0].to_pandas().round(4)
LEVELS = ["low", "mid", "top"]
MIXED = NUMBERS.assign(
    g=np.array(LEVELS)[np.digitize(NUMBERS.x4 - NUMBERS.x4.mean() + np.sin(range(N)), [-0.5, 0.5])]
)
CODED = MIXED.assign(g=MIXED.g.map(LEVELS.index) + 1)
LABELS = {"g": dict(enumerate(LEVELS, 1))}


def sheets(path, **tables):
    """Each table is a list of rows."""
    with pd.ExcelWriter(path) as book:
        for name, rows in tables.items():
            pd.DataFrame(rows).to_excel(book, sheet_name=name, header=False, index=False)
    return path


def rows_of(frame):
    return [list(frame), *frame.to_numpy().tolist()]


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return path


def text_of(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def _compressed(path):
    with pa.output_stream(path) as stream:
        stream.write(text_of(MIXED).encode())


def _stream(path):
    with pa.ipc.new_stream(path, (table := pa.table(MIXED)).schema) as writer:
        writer.write_table(table)


def _tidy(path):
    MIXED.rename_axis("id").reset_index().melt(["id", "g"]).to_csv(path, index=False)


def _shown(path):
    cells = {
        "x0": MIXED.x0.map(lambda x: f"{100 * x:.2f}%"),
        "x1": MIXED.x1.map(lambda x: f"${x:,.4f}" if x >= 0 else f"(${-x:,.4f})"),
        "x2": MIXED.x2.map(lambda x: f"{x / 1000:.7f}K"),
    }
    MIXED.assign(**cells).to_csv(path, index=False)


def _framed(path):
    total = ["Total", *NUMBERS.sum().round(2), None]
    body = rows_of(MIXED.set_axis([f"r{i}" for i in range(N)]).reset_index(names="name"))
    top = [["Survey, second wave"], [], body[0], [None, "kg", "m", "s", "kg", "%", None]]
    sheets(
        path,
        Notes=[["Source", "a survey"], ["Made", "today"]],
        Data=[*top, *body[1:50], [], *body[50:], total],
    )


WRITERS = {
    "t.xlsx": lambda path: MIXED.to_excel(path, index=False),
    "t.ods": lambda path: MIXED.to_excel(path, index=False),
    "framed.xlsx": _framed,
    "t.sav": lambda path: pyreadstat.write_sav(CODED, path, variable_value_labels=LABELS),
    "t.zsav": lambda path: pyreadstat.write_sav(CODED, path, variable_value_labels=LABELS, compress=True),
    "t.dta": lambda path: CODED.to_stata(path, write_index=False, value_labels=LABELS),
    "t.xpt": lambda path: pyreadstat.write_xport(MIXED, path),
    "t.feather": lambda path: pyarrow.feather.write_feather(MIXED, path, "zstd"),
    "parquet.data": lambda path: MIXED.to_parquet(path),
    "t.arrows": _stream,
    "t.json": lambda path: MIXED.to_json(path, orient="records", indent=2),
    "keyed.json": lambda path: path.write_text(
        json.dumps({"n": N, "rows": MIXED.to_dict("records")}, indent=1)
    ),
    "aligned.dat": lambda path: path.write_text(MIXED.to_string(index=False)),
    "spaced.txt": lambda path: MIXED.to_csv(path, sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "t.zip": lambda path: zipped(
        path, **{"d/t.csv": text_of(MIXED), "README.txt": "A table.", "__MACOSX/._t.csv": "x"}
    ),
    "t.csv.bz2": _compressed,
    "t.csv.zst": _compressed,
    "t.csv.xz": lambda path: path.write_bytes(lzma.compress(text_of(MIXED).encode())),
    "shown.csv": _shown,
    "tidy.csv": _tidy,
    "transposed.csv": lambda path: MIXED.T.to_csv(path),
}
