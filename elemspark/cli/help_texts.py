"""What `--help` says of each command, and the groups in which it lists the options."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Help:
    """`common` names the settings that are listed first, beside the command's own arguments."""

    summary: str
    usage: str
    details: str
    examples: tuple[str, ...]
    common: tuple[str, ...] = ()


# In this order the examples also run one after another, from a table `events`.
HELP = {
    "fit": Help(
        "find which columns depend directly on which",
        "INPUT --out LAKE",
        "Reads the table and adds one run to the lake, which is a folder of Parquet tables. It works out by "
        "itself whether the rows are a time series, whose they are and which values mean missing.",
        ("events --out lake", "events --out strict --exclude x0 --fdr 0.01"),
        ("columns", "exclude", "where", "fdr", "directions"),
    ),
    "report": Help(
        "write the explorer, one HTML page that works offline",
        "LAKE --out FILE.html",
        "The page shows the lake's current run. Open it in any browser, or send it to a colleague.",
        ("lake --out network.html", "lake --out network.html --focus x1"),
    ),
    "sql": Help(
        "query the result with SQL",
        'LAKE "QUERY"',
        "The tables edges, leads and nodes are those of the current run. all_edges and its like have every "
        "run.",
        ('lake "SELECT source, target, weight FROM edges WHERE direct"',),
    ),
    "export": Help(
        "write the edges as CSV, GraphML or GML",
        "LAKE --out FILE",
        "The file's extension chooses the format. A run that was fitted with --directions gives its arrows.",
        ("lake --out edges.csv",),
    ),
    "plan": Help(
        "show how a table would be read, without fitting it",
        "INPUT",
        "Reads a sample, and prints what a fit would decide: the time, the entity, the codes for missing "
        "values and the transforms.",
        ("events", "events --out plan.toml"),
        ("columns", "exclude", "where"),
    ),
    "update": Help(
        "fit a table that grows, and read only its new rows",
        "INPUT --out LAKE",
        "Run it each night. It also checks the new rows against the run before them. It is safe to repeat "
        "or to kill.",
        ("events --out nightly --keep 30",),
        ("window", "columns", "exclude", "where", "fdr"),
    ),
    "score": Help(
        "give each row an anomaly score and an alarm",
        "INPUT --model LAKE --out DIR",
        "A row scores high where its values do not fit each other, as the lake's current run knows them.",
        ("events --model lake --out scores --keep x0",),
        ("alarm_rate", "where"),
    ),
    "explain": Help(
        "rank what broke in the rows of an incident",
        "INPUT --model LAKE",
        "Compares the rows with a run that was fitted on normal ones, and lists the likeliest cause first.",
        ("events --model lake --report incident.html",),
        ("where",),
    ),
    "changes": Help(
        "find when the relations in a long table changed",
        "INPUT",
        "Needs no earlier fit. It lists the time of each break, and the column whose relations broke.",
        ("events --report changes.html",),
        ("columns", "exclude", "where", "fdr"),
    ),
    "summarize": Help(
        "save a table's sums, to fit them later without the rows",
        "INPUT --out STATS",
        "Each call adds one slice to the folder, such as one day. `fit --stats STATS` merges the slices.",
        ("events --as-of 2026-03-02 --out stats",),
        ("as_of", "by_day", "columns", "exclude", "where"),
    ),
    "diff": Help(
        "find the edges that differ between two tables",
        "--before A --after B --out LAKE",
        "Tests each edge for a change, and adds a run with those that changed. Each side is a table, or a "
        "folder from `summarize`.",
        ("--before stats --after events --out changed",),
        ("window", "columns", "exclude", "fdr"),
    ),
    "prune": Help(
        "remove old runs, and what killed jobs left behind",
        "LAKE --keep N",
        "It is safe beside jobs that read or write the lake.",
        ("lake --keep 30",),
    ),
    "simulate": Help(
        "write a table whose true edges are known, to try things on",
        "--out DIR",
        "The rows go to DIR/data, and the true edges to DIR/truth.csv.",
        ("--out demo --variables 60", "--out metrics --variables 10 --time ts --every 5min"),
    ),
}

# Each setting's group, and the word that stands for its value. A switch or a choice needs none.
GROUPS = {
    "choosing columns and rows": {
        "columns": "NAMES",
        "exclude": "NAMES",
        "where": "SQL",
        "categorical": "NAMES",
        "numeric": "NAMES",
        "max_levels": "N",
    },
    "reading the files": {
        "input_format": "FORMAT",
        "options": "KEY=VALUE",
        "long": "ROW,VARIABLE,VALUE",
        "transpose": "",
    },
    "overruling what is decided from the rows": {
        "time": "COLUMN",
        "entity": "COLUMN",
        "lags": "N",
        "every": "DURATION",
        "missing_codes": "CODES",
        "transform": "",
        "factors": "N|auto",
        "plan": "auto|off|FILE",
    },
    "groups, weights and gaps": {"by": "COLUMN", "adjust": "NAMES", "weights": "COLUMN", "missing": ""},
    "which edges to report": {
        "fdr": "SHARE",
        "min_weight": "WEIGHT",
        "directions": "",
        "known": "FILE.csv",
        "sample": "ROWS",
    },
    "alarms": {"alarm_rate": "SHARE", "name_entities": ""},
    "dates and saved statistics": {
        "as_of": "DATE",
        "window": "DAYS",
        "by_day": "COLUMN",
        "key": "TEXT",
        "keep_sample": "",
    },
    "Spark and memory": {
        "engine": "",
        "master": "URL",
        "conf": "KEY=VALUE",
        "reader": "",
        "solver": "",
        "memory": "GIB",
        "scratch": "DIR",
    },
    "the estimators of the original paper": {
        "method": "",
        "lam": "X",
        "nu": "X",
        "ridge": "X",
        "standardize": "",
        "rho": "X",
        "pseudocount": "X",
        "penalty": "",
        "group_norm": "X",
    },
}
