"""What the commands print."""

from __future__ import annotations

import io
import json
import math
import sys
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.inference.inflation import FAR_FEWER
from elemspark.model.directness import direct_first, explanations, is_direct
from elemspark.model.model import Model
from elemspark.model.plan_text import plan_lines
from elemspark.plan.decision import Decision
from elemspark.util.notices import Notice
from elemspark.util.spreadsheets import spreadsheet_csv

_MOST_SHOWN = 10


def notices(notices: Iterable[Notice]) -> None:
    for notice in notices:
        print(f"notice: {notice}", file=sys.stderr)


def plan(decisions: Iterable[Decision]) -> bool:
    """Returns whether there was anything to print."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # the work is done, whatever the locale can spell
        sys.stdout.reconfigure(errors="backslashreplace")
    if lines := plan_lines(decisions):
        print("Plan:", *lines, sep="\n  ")
    return bool(lines)


def summary(network: Model, lake: str) -> None:
    run = network.run
    notices(network.diagnostics)
    plan(network.fitted_plan.decisions)
    edges = "changed edges" if run["kind"] == "diff" else "edges"
    how = [
        run["method"],
        *([f"{run['engine']} engine", f"{run['reader']} reader"] if run["reader"] else []),
        *["tiles"] * (run["solver"] == "tiles"),
    ]
    leads = f", {run['n_leads']:,} {edges.replace('edges', 'leads')}" if run["step"] else ""
    print(
        f"{run['n_rows']:,} rows, {run['n_variables']:,} variables, {run['n_edges']:,} {edges}{leads} "
        f"({', '.join(how)}; {sum(run['seconds'].values()):.1f} s)"
    )
    if run["kind"] == "diff" and not any(notice.code == "changed_most" for notice in network.diagnostics):
        print("Nothing stands out in any one column's behaviour.")
    if run["step"]:
        print(f"The step is {run['step']}. Edges join what the past does not explain.")
    if run["n_factors"] is not None and not network.fitted_plan.has_decided("factors"):
        print(f"Hidden factors that are accounted for: {run['n_factors']}. `loadings` has them.")
    if (run["n_segments"] or 0) > 1:
        print(
            f"The edges hold within {run['n_segments']:,} segments, and {len(network.differing_edges):,} "
            "of the edges differ among them. `segments` has each one's network."
        )
    if run["n_effective"] and run["n_effective"] * FAR_FEWER <= run["n_rows"]:
        print(
            f"The rows are worth about {float(format(run['n_effective'], '.2g')):,.0f} independent ones, as "
            "they depend on each other, have heavy tails or are weighted. The tests allow for that."
        )
    if run["method"] == "elementary":
        print(
            ", ".join(
                f"{label} = {run[key]:.4g}"
                for key, label in (("nu", "nu"), ("ridge", "ridge"), ("lam", "lambda"))
                if run[key] is not None
            )
        )
    _links(network)
    print(f"Wrote run {run['run_id']} to {lake}")


def _links(network: Model) -> None:
    """The strongest direct ones, then a few of the others with their reasons, and then the surest arrows."""
    is_diff, texts, counts = network.run["kind"] == "diff", [], []
    for name, links in (("edges", network.tables["edges"]), ("leads", network.telling_leads)):
        columns = ["source", "target", *(["lag"] if name == "leads" else [])]
        columns += ["weight_before", "weight_after"] if is_diff else ["weight"]
        n_direct = pc.sum(is_direct(links)).as_py() or 0
        shown = links.slice(0, _MOST_SHOWN)
        if n_direct < len(links) and not is_diff:
            counts.append(f"{n_direct:,} of the {name}")
            links = direct_first(links)
            shown = pa.concat_tables(
                [links[: min(n_direct, _MOST_SHOWN)], links[n_direct:][: _MOST_SHOWN // 2]]
            )
        if is_direct(shown).to_numpy().all():
            texts += [aligned(shown.select(columns), ".3f")] if len(shown) else []
        else:
            texts.append(
                aligned(shown.select(columns).append_column("not direct", explanations(shown)), ".3f")
            )
    if counts:
        print(f"Direct: {' and '.join(counts)}. The column `via` says what explains each of the others.")
    if network.has_directions:
        arrows = network.tables["arrows"].drop_columns([] if network.run["step"] else ["lag"])
        print(f"Arrows: {len(arrows):,}. They assume that no hidden cause acts on both ends.")
        texts += [aligned(arrows.slice(0, _MOST_SHOWN), ".3g")] if len(arrows) else []
    if texts:
        print("", *(f"{text}\n" for text in texts), sep="\n")


def result(table: pa.Table, form: str) -> None:
    if form == "json":
        rows = [{key: _finite(value) for key, value in row.items()} for row in table.to_pylist()]
        print(json.dumps(rows, default=str, ensure_ascii=False, indent=1))
    elif form == "csv":
        print(spreadsheet_csv(table, "\n"), end="")
    else:
        print(aligned(table))


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def aligned(table: pa.Table, float_format: str = ".6g") -> str:
    def text(value: Any) -> str:
        plain = (
            "" if value is None else format(value, float_format) if isinstance(value, float) else str(value)
        )
        return plain if plain.isprintable() else repr(plain)  # a name must not move the terminal's cursor

    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        cells = [text(value) for value in [name, *column.to_pylist()]]
        pad = (
            str.rjust if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) else str.ljust
        )
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
