"""The explorer's overview, or one variable's neighbourhood, as a static figure."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from typing import Any

import networkx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.transforms import Bbox

from elemspark.model.model import Model
from elemspark.report.labels import lag_texts, short_names
from elemspark.report.pictures import Graph, Picture

Places = dict[int, tuple[float, float]]
Link = Mapping[str, Any]

# Each kind of link: its colour, its dashes and its words in the legend.
_KINDS: dict[str, tuple[str, Any, str]] = {
    "positive": ("tab:blue", "-", "rise together"),
    "negative": ("tab:red", "-", "one rises, one falls"),
    "unsigned": ("tab:gray", "-", "no single direction"),
    "appeared": ("tab:green", "-", "appeared"),
    "vanished": ("tab:red", ":", "vanished"),
    "stronger": ("tab:blue", "-", "stronger"),
    "weaker": ("tab:orange", "--", "weaker"),
    "reversed": ("tab:purple", "-", "reversed"),
    "reshaped": ("tab:gray", "-", "reshaped"),
}
_NOT_DIRECT = (0, (1, 3))
_MOST_EXPLAINED = 6
_MOST_NAMES = 100


class _ShownFigure(Figure):
    """A notebook shows it without pyplot, which would keep every figure and want a display."""

    def _repr_png_(self) -> bytes:
        self.savefig(out := io.BytesIO(), format="png")
        return out.getvalue()


def figure(network: Model, focus: str | None) -> Figure:
    graph, names = Graph.from_fit(network), network.tables["nodes"]["name"].to_pylist()
    if focus is None:
        picture, centre = graph.overview(), []
    else:
        network.require_column(focus)
        centre = [names.index(focus)]
        picture = graph.picture(np.union1d(centre, graph.sizes[centre].indices))
    shown = _ShownFigure(figsize=(10, 8))
    FigureCanvasAgg(shown)
    axes = shown.add_axes((0.02, 0.06, 0.96, 0.88))
    axes.set_axis_off()
    axes.margins(0.08)
    axes.set_title(_title(network, picture), loc="left", fontsize=11)
    if not picture.nodes:
        return shown

    links = graph.links.take(np.array(picture.links, int)).to_pylist()
    community = np.full(len(names), -1) if network.run["kind"] == "diff" else graph.community
    places, strength = _layout(picture.nodes, links, community), graph.sizes.sum(axis=1)
    _draw_links(axes, links, places, network)
    palette = colormaps["tab10"]
    axes.scatter(
        [x for x, _ in places.values()],
        [y for _, y in places.values()],
        s=min(8000 / len(places), 50) * (1 + 1.5 * strength[list(places)] / (strength.max() or 1)),
        c=[
            palette(community[node] % palette.N) if community[node] >= 0 else (0.6, 0.6, 0.6, 1)
            for node in places
        ],
        edgecolors="white",
        linewidths=0.5,
        zorder=3,
    )
    by_claim = sorted(places, key=lambda node: (node not in centre, -strength[node]))
    short = dict(zip(names, short_names(names), strict=True))
    _draw_names(axes, {short[names[node]]: places[node] for node in by_claim})
    indirect = [link for link in links if link["reason"] and {link["first"], link["second"]} >= {*centre}]
    _explain(axes, indirect, short)
    return shown


def _title(network: Model, picture: Picture) -> str:
    noun = "edges and leads" if network.run["step"] else "edges"
    noun = f"changed {noun}" if network.run["kind"] == "diff" else noun
    if not picture.links:
        return f"No {noun} were found"
    counts = {"variables": (len(picture.nodes), picture.n_nodes), noun: (len(picture.links), picture.n_links)}
    return " and ".join(
        f"{drawn:,} of {total:,} {what}" if drawn < total else f"{total:,} {what}"
        for what, (drawn, total) in counts.items()
    )


def _draw_links(axes: Axes, links: list[Link], places: Places, network: Model) -> None:
    """A lead is a bent arrow with its lag. A change in how a column follows its own past is a ring."""
    most = max((abs(link["weight"]) for link in links), default=0) or 1
    faintest = 0.2 if len(links) > 100 else 0.5
    for link in reversed(links):
        (colour, dashes, _), grade = _KINDS[link["kind"]], abs(link["weight"]) / most
        start, end = np.array(places[link["first"]]), np.array(places[link["second"]])
        width = 1.2 if link["kind"] == "vanished" else 0.4 + 2.6 * grade
        style = {
            "color": colour,
            "linestyle": dashes,
            "linewidth": width,
            "alpha": faintest + (0.95 - faintest) * grade,
        }
        if link["reason"]:
            style |= {"linestyle": _NOT_DIRECT, "linewidth": min(width, 1), "alpha": 0.45}
        if link["points"] and not link["lag"]:
            ends = [tuple(start), tuple(end)][:: link["points"]]
            axes.add_patch(FancyArrowPatch(*ends, shrinkB=6, arrowstyle="-|>", mutation_scale=14, **style))
        elif not link["lag"]:
            axes.plot(*zip(start, end, strict=True), **style)
        elif link["first"] == link["second"]:
            axes.plot(*start, marker="o", markersize=18, fillstyle="none", **style)
        else:
            bend = 0.15 * math.sqrt(link["lag"])
            style |= {"arrowstyle": "-|>", "connectionstyle": f"arc3,rad={bend}", "mutation_scale": 10}
            axes.add_patch(FancyArrowPatch(tuple(start), tuple(end), shrinkB=6, **style))
            x, y = (start + end) / 2 + bend / 2 * (end - start)[::-1] * (1, -1)
            axes.text(
                x, y, lag_texts(network, link["lag"])[1], color=colour, fontsize=7, ha="center", va="center"
            )
    kinds = {link["kind"] for link in links}
    keys = [
        Line2D([], [], color=c, linestyle=d, label=words)
        for kind, (c, d, words) in _KINDS.items()
        if kind in kinds
    ]
    if any(link["lag"] for link in links):
        keys.append(Line2D([], [], color="tab:gray", marker=">", label="a lead, with its delay"))
    if any(link["points"] and not link["lag"] for link in links):
        keys.append(Line2D([], [], color="tab:gray", marker=">", label="a straight arrow: acts on"))
    if any(link["reason"] for link in links):
        keys.append(Line2D([], [], color="tab:gray", linestyle=_NOT_DIRECT, linewidth=1, label="not direct"))
    axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(0, 0), ncols=4, frameon=False, fontsize=8)


def _explain(axes: Axes, links: list[Link], short: Mapping[str, str]) -> None:
    """Say why the strongest of these links are not direct, in a corner."""
    lines = []
    for link in links:
        via = [short.get(name, name) for name in link["via"][:2]] + (["…"] if link["via"][2:] else [])
        ends = f"{short[link['source']]} {'→' if link['lag'] else 'and'} {short[link['target']]}"
        lines.append(f"{ends}: {link['reason']} {', '.join(via)}")
    if lines := list(dict.fromkeys(lines)):
        more = [f"and {len(lines) - _MOST_EXPLAINED:,} more"] if len(lines) > _MOST_EXPLAINED else []
        text = "\n".join(["Not direct:", *lines[:_MOST_EXPLAINED], *more])
        axes.figure.text(
            0.98, 0.99, text, ha="right", va="top", fontsize=7, color="0.35", parse_math=False, usetex=False
        )


def _draw_names(axes: Axes, places: Mapping[str, tuple[float, float]]) -> None:
    """In order, each above or below its dot, if it covers no other there."""
    axes.autoscale_view()
    taken = list[Bbox]()
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.6, "pad": 0.5}
    plain: dict[str, Any] = {
        "parse_math": False,
        "usetex": False,
        "ha": "center",
        "fontsize": 8,
        "bbox": backing,
    }
    for name, place in list(places.items())[:_MOST_NAMES]:
        for rise in (8, -14):
            label = axes.annotate(name, place, (0, rise), textcoords="offset points", zorder=4, **plain)
            if not (box := label.get_window_extent()).count_overlaps(taken):
                taken.append(box)
                break
            label.remove()


def _layout(nodes: list[int], links: list[Link], community: Any) -> Places:
    """Each component on its own, in rows from the largest: one layout would fling the small ones away."""
    graph = networkx.empty_graph(nodes)
    for link in reversed(links):
        first, second = link["first"], link["second"]
        apart = 1 if community[first] == community[second] else 1.5
        graph.add_edge(first, second, length=apart * (1.5 - abs(link["weight"])))
    parts = sorted(networkx.connected_components(graph), key=len, reverse=True)
    sides = [len(part) ** 0.7 + 1 for part in parts]
    width = 1.3 * math.hypot(*sides)
    places: Places = {}
    x = y = row_height = 0.0
    for part, side in zip(parts, sides, strict=True):
        if x + side > width:
            x, y, row_height = 0.0, y - row_height, 0.0
        centre = (x + side / 2, y - side / 2)
        spread = networkx.kamada_kawai_layout(
            graph.subgraph(part), weight="length", scale=(side - 1) / 2, center=centre
        )
        places |= {node: (float(i[0]), float(i[1])) for node, i in spread.items()}
        x, row_height = x + side, max(row_height, side)
    return places
