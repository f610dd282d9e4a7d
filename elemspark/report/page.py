"""The explorer: one HTML page that holds its data, its script and D3, and so needs no network."""

from __future__ import annotations

import json
from importlib.resources import files
from typing import Any

import jinja2

from elemspark.inference.inflation import FAR_FEWER
from elemspark.lake.runs import Lake
from elemspark.model.directness import direct_first
from elemspark.model.model import Model
from elemspark.model.plan_text import plan_lines
from elemspark.plan.decision import ROW_ORDER
from elemspark.report.contents import contents, packed
from elemspark.report.labels import lag_texts
from elemspark.report.links import MAX_LINKS
from elemspark.report.output import require_page, write_view
from elemspark.util.files import Files
from elemspark.util.spreadsheets import NEEDS_A_MARK

# A notebook keeps each output, so it gets the explorer up to so many variables and edges: a few MB.
_MOST_IN_A_NOTEBOOK = 25_000


def write_page(network: Model, where: Files, path: str, focus: str | None, lake: Lake | None) -> None:
    """The page opens at the variable `focus`, and has each edge's weight in the other fits of the `lake`."""
    require_page(where, path, "--out")
    if focus is not None:
        network.require_column(focus)
    write_view(where, path, page(network, focus, lake).encode())


def page(network: Model, focus: str | None = None, lake: Lake | None = None) -> str:
    run, nodes = network.run, network.tables["nodes"].select(["name", "status"]).to_pylist()
    return rendered(
        "page.html",
        run=run,
        settings=json.loads(run["settings"]),
        inputs=run["inputs"],
        periods=json.loads(network.run["periods"]) if run["kind"] == "diff" else [],
        covariates=[node["name"] for node in nodes if node["status"] == "adjusted"],
        time=network.fitted_plan.time,
        row_order=ROW_ORDER,
        step=run["step"] and lag_texts(network, 1)[0],
        plan=plan_lines(network.fitted_plan.decisions),
        n_leads=len(network.telling_leads),
        has_directions=network.has_directions,
        far_fewer=FAR_FEWER,
        max_links=MAX_LINKS,
        contents=packed(contents(network, focus, lake)),
    )


def for_a_notebook(network: Model) -> str:
    """The page in a frame, and a table for the viewers that run no scripts."""
    edges = network.tables["edges"]
    size = sum(len(network.tables[name]) for name in ("nodes", "edges", "leads", "segments"))
    return rendered(
        "notebook.html",
        title=repr(network)[1:-1],
        page=page(network) if size <= _MOST_IN_A_NOTEBOOK else None,
        strongest=direct_first(edges).slice(0, 10).to_pylist(),
        notices=network.notices,
    )


def rendered(template: str, **values: Any) -> str:
    """Names reach the HTML only through Jinja's escaping. `source` gives one of the page's own files."""
    folder = files("elemspark.report") / "web"
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)

    def source(name: str) -> str:
        return (folder / name).read_text("utf-8")

    return environment.from_string(source(template)).render(values, source=source, needs_a_mark=NEEDS_A_MARK)
