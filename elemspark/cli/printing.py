"""What the commands print."""

from __future__ import annotations

import io
import json
import math
import shlex
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.inference.inflation import FAR_FEWER
from elemspark.model.directness import direct_first, explanations, is_direct
from elemspark.model.model import Model
from elemspark.model.plan_text import plan_lines
from elemspark.plan.decision import Decision
from elemspark.report.labels import lag_texts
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
    changed = "changed " if run["kind"] == "diff" else ""
    how = [run["method"]]
    if run["reader"]:
        how += [f"{run['engine']} engine", f"{run['reader']} reader"]
    if run["solver"] == "tiles":
        how.append("tiles")
    leads = f", {len(network.telling_leads):,} {changed}leads" if run["step"] else ""
    print(
        f"{run['n_rows']:,} rows, {run['n_variables']:,} variables, {run['n_edges']:,} {changed}edges{leads} "
        f"({', '.join(how)}; {sum(run['seconds'].values()):.1f} s)"
    )
    if run["kind"] == "diff" and not any(notice.code == "changed_most" for notice in network.diagnostics):
        print("Nothing stands out in any one column's behaviour.")
    if run["step"]:
        print(f"The step is {run['step']}. Edges move together within a step, and leads predict a later one.")
    if run["n_factors"] is not None and not network.fitted_plan.has_decided("factors"):
        print(f"Hidden factors taken out: {run['n_factors']}. The table `loadings` has them.")
    if (run["n_segments"] or 0) > 1:
        print(
            f"The edges hold within {run['n_segments']:,} segments, and {len(network.differing_edges):,} "
            "of the edges differ among them. The table `segments` has each one's network."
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
    for text in _tables(network):
        print(f"\n{text}")
    chosen = f" --run {run['run_id']}" if run["kind"] == "diff" else ""
    print(f"\nTo explore it: elemspark report {shlex.quote(lake)}{chosen} --out network.html")
    print(f"Wrote run {run['run_id']} to {lake}")


def _tables(network: Model) -> Iterator[str]:
    """The strongest edges and leads, and then the surest arrows, each under a line that says what it is."""
    is_diff = network.run["kind"] == "diff"
    if not len(network.tables["edges"]):
        yield (
            "No edge changed by more than chance would give."
            if is_diff
            else "No two columns go together clearly enough for an edge. More rows may show weaker ones."
        )
    for noun, links in (("edges", network.tables["edges"]), ("leads", network.telling_leads)):
        if len(links):
            yield _changes(network, noun, links) if is_diff else _strongest(network, noun, links)
    if network.has_directions:
        arrows = network.tables["arrows"].drop_columns([] if network.run["step"] else ["lag"])
        heading = f"Arrows: {len(arrows):,}. They assume that no hidden cause acts on both ends."
        yield f"{heading}\n{aligned(arrows[:_MOST_SHOWN], '.3g')}" if len(arrows) else heading


def _changes(network: Model, noun: str, links: pa.Table) -> str:
    shown = _listed(network, links[:_MOST_SHOWN], ["weight_before", "weight_after"])
    return f"The {noun} that changed most:\n{shown}"


def _strongest(network: Model, noun: str, links: pa.Table) -> str:
    """The direct ones, and then a few of the others with their reasons."""
    n_direct, links = pc.sum(is_direct(links)).as_py(), direct_first(links)
    heading = f"The strongest {noun}, with weights from -1 to 1"
    if n_direct < len(links):
        heading += f". {n_direct:,} of the {len(links):,} are direct"
    shown = pa.concat_tables([links[: min(n_direct, _MOST_SHOWN)], links[n_direct:][: _MOST_SHOWN // 2]])
    return f"{heading}:\n{_listed(network, shown, ['weight'])}"


def _listed(network: Model, links: pa.Table, weights: list[str]) -> str:
    table = links.select(["source", "target", *weights])
    if "lag" in links.column_names:
        delays = [lag_texts(network, lag)[0] for lag in links["lag"].to_pylist()]
        table = table.add_column(2, "delay", pa.array(delays))
    if not is_direct(links).to_numpy().all():
        table = table.append_column("not direct", explanations(links))
    return aligned(table, ".3f")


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
