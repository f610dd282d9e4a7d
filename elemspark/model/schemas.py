"""The lake's tables, in types that Spark, DuckDB and Trino all read. docs/lake.md explains each column."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

Record = dict[str, Any]  # a row of RUNS or of SLICES

FORMAT_VERSION = 3
MOST_DAYS_AHEAD = 2  # of an `as_of`. Time zones and a slow clock explain no more, so a later one is mistyped

MODELLED = ("used", "duplicate", "collinear")  # the statuses of the columns that are in the model
COVARIATES = ("adjusted", "segment")  # and of those that are only accounted for

BOTH_ACT_ON, EXPLAINED_BY = "both act on", "explained by"  # the reasons why a link is not direct

_TEXT, _REAL, _COUNT, _TIME = pa.string(), pa.float64(), pa.int64(), pa.timestamp("us", "UTC")

_DIRECT = {"direct": pa.bool_(), "reason": _TEXT, "via": pa.list_(_TEXT)}
_EDGES = (
    {"source": _TEXT, "target": _TEXT}
    | dict.fromkeys(("weight", "theta", "q_value", "weight_before", "weight_after"), _REAL)
    | {"std_error": _REAL, "signed": pa.bool_(), "q_differs": _REAL}
    | _DIRECT
)

TABLES = {
    "edges": pa.schema(_EDGES),
    "covariances": pa.schema({"source": _TEXT, "target": _TEXT, "covariance": _REAL}),
    "segments": pa.schema({"segment": _TEXT, "n_rows": _COUNT} | _EDGES),
    "loadings": pa.schema({"name": _TEXT, "factor": _COUNT, "loading": _REAL, "level": _TEXT}),
    "leads": pa.schema(
        {"source": _TEXT, "target": _TEXT, "lag": _COUNT}
        | dict.fromkeys(("weight", "theta", "std_error", "q_value", "weight_before", "weight_after"), _REAL)
        | _DIRECT
    ),
    "arrows": pa.schema(
        {"source": _TEXT, "target": _TEXT}
        | dict.fromkeys(("effect", "std_error", "support"), _REAL)
        | {"basis": _TEXT, "lag": _COUNT}
    ),
    "nodes": pa.schema(
        {"name": _TEXT, "kind": _TEXT, "status": _TEXT, "n_observed": _COUNT}
        | {"mean": _REAL, "std": _REAL, "theta": _REAL, "degree": _COUNT}
        | {"positive_level": _TEXT, "pooled_level": _TEXT, "residual_std": _REAL, "strength": _REAL}
        | {"innovation_std": _REAL, "change": _REAL}
    ),
    "levels": pa.schema(
        {"name": _TEXT, "level": _TEXT, "count": _COUNT, "pooled": pa.bool_(), "theta": _REAL}
    ),
    "potentials": pa.schema(
        dict.fromkeys(("source", "source_level", "target", "target_level"), _TEXT) | {"theta": _REAL}
    ),
    "regressions": pa.schema(
        dict.fromkeys(("name", "level", "neighbour", "neighbour_level"), _TEXT)
        | {"coefficient": _REAL, "lag": _COUNT}
    ),
    "baselines": pa.schema({"name": _TEXT, "level": _TEXT, "term": _COUNT, "coefficient": _REAL}),
    "entities": pa.schema({"key": _COUNT, "name": _TEXT, "level": _TEXT, "mean": _REAL}),
    "calibration": pa.schema(
        {"name": _TEXT, "measure": _TEXT} | dict.fromkeys(("scale", "tail", "dispersion", "drift"), _REAL)
    ),
    "thresholds": pa.schema(dict.fromkeys(("rate", "score", "evidence"), _REAL)),
    "episodes": pa.schema(
        {"entity": _TEXT, "first_time": _TIME, "last_time": _TIME, "first_step": _REAL, "last_step": _REAL}
        | {"n_alarms": _COUNT, "p_value": _REAL, "stands_out": pa.bool_(), "variables": pa.list_(_TEXT)}
    ),
    "quantiles": pa.schema({"name": _TEXT, "value": _REAL, "score": _REAL}),
    "plan": pa.schema(dict.fromkeys(("name", "decision", "value", "origin", "reason"), _TEXT)),
}

RUNS = pa.schema(
    {"run_id": _TEXT, "kind": _TEXT, "as_of": _TIME, "finished_at": _TIME, "format_version": pa.int32()}
    | {"method": _TEXT, "reader": _TEXT, "solver": _TEXT}
    | {"inputs": pa.list_(_TEXT), "slices": pa.list_(_TEXT)}
    | dict.fromkeys(("n_rows", "n_variables", "n_edges"), _COUNT)
    | dict.fromkeys(("nu", "ridge", "lam"), _REAL)
    | {"settings": _TEXT, "notices": pa.list_(_TEXT), "seconds": pa.map_(_TEXT, _REAL)}
    | {"engine": _TEXT, "n_effective": _REAL}
    | {"step": _TEXT, "first_time": _REAL, "last_time": _REAL, "n_leads": _COUNT}
    | {"n_factors": _COUNT, "n_segments": _COUNT, "locations": pa.list_(_TEXT), "checksums": _TEXT}
    | {"periods": _TEXT, "diagnostics": _TEXT, "salt": _TEXT, "n_scored": _COUNT, "n_alarms": _COUNT}
)

SLICES = pa.schema(
    {"slice_id": _TEXT, "as_of": _TIME, "finished_at": _TIME, "format_version": pa.int32()}
    | {"inputs": pa.list_(_TEXT), "reader": _TEXT, "n_rows": _COUNT}
    | {"settings": _TEXT, "columns": _TEXT, "notices": pa.list_(_TEXT), "engine": _TEXT}
    | {
        "sample_rows": _COUNT,
        "step": _TEXT,
        "profile": _TEXT,
        "planned_in": _TEXT,
        "entity_is_open": pa.bool_(),
    }
    | {"locations": pa.list_(_TEXT), "checksums": _TEXT, "diagnostics": _TEXT}
)
ARRAYS = pa.schema({"part": _TEXT, "shape": pa.list_(_COUNT), "cells": pa.binary(), "segment": _TEXT})


def table(name: str, columns: Mapping[str, Any] | None = None) -> pa.Table:
    """One of TABLES from the given columns. NaN becomes null, and so does a column that is not given."""
    schema = TABLES[name]
    if not columns:
        return schema.empty_table()
    length = len(next(iter(columns.values())))
    arrays = [
        pa.array(columns[f.name], f.type, from_pandas=True) if f.name in columns else pa.nulls(length, f.type)
        for f in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def strongest_first(edges: pa.Table) -> pa.Table:
    keys = [("size", "descending"), ("source", "ascending"), ("target", "ascending")]
    keys += [("lag", "ascending")] * ("lag" in edges.column_names)
    return edges.append_column("size", pc.abs(edges["weight"])).sort_by(keys).drop_columns("size")
