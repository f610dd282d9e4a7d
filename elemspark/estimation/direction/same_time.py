"""The arrows of the direct edges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.estimation.direction.effects import arrows_between, slopes
from elemspark.estimation.direction.knowledge import Knowledge, notice_on_pairs
from elemspark.estimation.direction.links import Links
from elemspark.estimation.direction.misfit import POOR, is_ordered
from elemspark.estimation.direction.order_search import THOROUGH
from elemspark.estimation.direction.orientation import KNOWN, Arrow
from elemspark.estimation.direction.skeleton import cycles_of
from elemspark.estimation.direction.stable import stable_arrows
from elemspark.estimation.direction.structure import Structure
from elemspark.model import schemas
from elemspark.model.features import Features
from elemspark.plan.plan import Plan
from elemspark.util.arrays import Bools, Ints
from elemspark.util.notices import Notice, notice_on


def same_time_arrows(
    structure: Structure, features: Features, plan: Plan, knowledge: Knowledge
) -> tuple[pa.Table, list[Notice]]:
    """The data speak only in the connected components that an order fits. Knowledge speaks in all."""
    links, misfit = structure.direct, structure.misfit
    if not len(links):
        return schemas.table("arrows"), []
    ordered = np.zeros(len(features), bool)
    if misfit.degree >= POOR:
        notices = [Notice("arrows_misfit", values={"spread": round(misfit.spread, 1)})]
    else:
        links = _with_missed(links)
        ordered[links.variables] = is_ordered(links, links.dag, structure.links)
        unordered = links.variables[~ordered[links.variables]]
        notices = notice_on("arrows_cycles", features.names.take(unordered).to_pylist())

    is_wanted = ordered[links.variables]
    is_wanted[links.graph.head[_verdicts(links, features, knowledge) != 0]] = True
    is_wanted = np.isin(links.graph.components, links.graph.components[is_wanted])
    if not is_wanted.any():
        return schemas.table("arrows"), notices
    links = links if is_wanted.all() else links.among(is_wanted)
    table, opposed = _drawn(links, ordered[links.variables], structure.copied, features, plan, knowledge)
    return table, (notices or ([] if len(table) else [Notice("arrows_open")])) + opposed


def _drawn(
    links: Links,
    ordered: Bools,
    copied: Collection[str],
    features: Features,
    plan: Plan,
    knowledge: Knowledge,
) -> tuple[pa.Table, list[Notice]]:
    graph, verdicts = links.graph, _verdicts(links, features, knowledge)
    names = features.names.take(links.variables).to_pylist()
    # A link that may not run one way runs the other.
    known = graph.pairs((verdicts > 0) | ((verdicts == 0) & (verdicts[graph.reverse] < 0)))
    stable, forbidden = stable_arrows(links, ordered, known), set(graph.pairs(verdicts < 0))
    # The rows cannot tell which of two copies acts, or is acted on.
    twins = {node for node, name in enumerate(names) if name in copied}
    arrows = {
        arrow: (basis, support)
        for arrow, (basis, support) in stable.arrows.items()
        if arrow not in forbidden and (basis == KNOWN or twins.isdisjoint(arrow))
    }
    for arrow in _in_cycles(arrows, graph.n_nodes) - set(graph.pairs(verdicts > 0)):
        del arrows[arrow]

    n_rows = dict(zip(graph.pairs(slice(None)), links.n_rows[graph.link].tolist(), strict=True))
    causes, effects = links.variables[np.array(list(arrows), np.int64).reshape(-1, 2).T]
    table = arrows_between(
        features,
        plan,
        causes,
        effects,
        slopes(links.source, _adjusted_for(links, ordered, arrows)),
        np.array([n_rows[arrow] for arrow in arrows]),
        basis=[basis for basis, _ in arrows.values()],
        support=[support for _, support in arrows.values()],
    )
    opposed = sorted(stable.unaided & (forbidden | {arrow[::-1] for arrow in known}))
    return table, notice_on_pairs(
        "known_opposed", ((names[cause], names[effect]) for cause, effect in opposed)
    )


def _verdicts(links: Links, features: Features, knowledge: Knowledge) -> Ints:
    """(arcs,) Those of `knowledge`, for the links that are edges."""
    graph, names = links.graph, features.names.take(links.variables)
    verdicts = knowledge.verdicts(names.take(graph.tail), names.take(graph.head))
    return np.where(links.rows[graph.link] < 0, 0, verdicts)


def _with_missed(links: Links) -> Links:
    """Add the links between numbers that an order needs, though they are no edges, if the graph is small.

    A link is missed where it is weak, or where a common effect of its ends cancels it. Unless a search may
    use it, that search turns other links to make up for it.
    """

    def is_large(some: Links) -> bool:
        return bool((some.graph.degrees**3.0).sum() > THOROUGH)

    if is_large(links):
        return links
    paths = links.graph.adjacency @ links.graph.adjacency
    pairs = links.variables[np.array(sparse.triu(paths - paths.multiply(links.graph.adjacency), 1).nonzero())]
    wider = links.with_unseen(*pairs[:, ~links.source.shapes.discrete[pairs].any(axis=0)])
    if len(wider) == len(links) or is_large(wider):
        return links
    return wider[(wider.rows >= 0) | wider.graph.by_link(wider.dag.parents).any(axis=0)]


def _in_cycles(arrows: Collection[Arrow], n_nodes: int) -> set[Arrow]:
    causes, effects = np.array(list(arrows), np.int64).reshape(-1, 2).T
    graph = sparse.csr_array((np.ones(len(causes)), (causes, effects)), shape=(n_nodes, n_nodes))
    cycles = cycles_of(graph)
    return {(cause, effect) for cause, effect in arrows if cycles[cause] == cycles[effect] >= 0}


def _adjusted_for(links: Links, ordered: Bools, arrows: Collection[Arrow]) -> list[Ints]:
    """Each target with its causes, and with the links of no direction that may be causes too; as variables.

    Those are its parents in the best DAG. Where no order fits, they are the neighbours that it shares with
    a cause.
    """
    causes, lists = defaultdict[int, list[int]](list), []
    for cause, effect in arrows:
        causes[effect].append(cause)
    for target, own in causes.items():
        possible = links.dag.parents_of(target, links.graph)
        if not ordered[target]:
            shared = np.concatenate([links.graph.neighbours(cause) for cause in own])
            possible = np.intersect1d(links.graph.neighbours(target), shared)
        others = [one for one in possible.tolist() if one not in own and (target, one) not in arrows]
        lists.append(links.variables[[target, *own, *others]])
    return lists
