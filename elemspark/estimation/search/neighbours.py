"""Find every variable's neighbours: screen, regress, look in the residuals for more, and repeat."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse, special

from elemspark.covariance.problems import Covariances, Problem, Solver, chunks
from elemspark.estimation.search.blockwise import select_blocks
from elemspark.estimation.search.edges import Pair, neighbours_of
from elemspark.estimation.search.redundancy import narrowed_to_parent, set_aside
from elemspark.estimation.search.stepwise import Admission, has_room
from elemspark.estimation.search.sweep import select_scalars
from elemspark.model.neighbourhood import Neighbourhood, Search
from elemspark.model.sampled import SampledRows
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Bools, Ints, Sparse

MAX_FEATURES = 1500  # in one regression; bounds its memory and time, and so a hub's degree
_MAX_ROUNDS = 8
_COSTLY = 32  # selected features


def search(
    source: Covariances, min_weight: float, name_rank: Ints, rows: SampledRows | None = None
) -> Search:
    shapes, p = source.shapes, len(source.shapes.widths)
    admission = Admission.among(p, shapes.n_rows, min_weight)
    # About three chance candidates a variable: well below anything that could become an edge.
    cutoff = max(-special.ndtri(min(1.5 / p, 0.25)) / np.sqrt(shapes.n_rows), min_weight / 4)
    strength = _symmetric(source.screen())
    state = Search({}, {})
    pending, rounds = np.arange(p), 0
    while len(pending):
        alive = np.ones(p, bool)
        alive[list(state.redundant)] = False
        lists = [_list(strength, target, alive, shapes, state) for target in pending.tolist()]
        changed = []
        for new in source.solve(_selecting(shapes, admission, state), lists):
            if _differs(new, state.neighbourhoods.get(new.target)):
                changed.append(new)
            state.neighbourhoods[new.target] = new

        rounds += 1
        grown = np.zeros(p, bool)
        changed = [new for new in changed if new.selected.any() or rounds == 1]
        if rounds == _MAX_ROUNDS:
            state.capped.update(new.target for new in changed)
        if changed and rounds < _MAX_ROUNDS and strength.nnz < p * (p - 1):
            wider = strength.maximum(_symmetric(source.residual_screen(changed, cutoff)))
            grown, strength = np.diff(wider.indptr) > np.diff(strength.indptr), wider
        if set_aside(state, shapes, name_rank, rows):
            alive[list(state.redundant)] = False
            for kept in state.neighbourhoods.values():
                grown[kept.target] |= not alive[kept.candidates[kept.selected]].all()
        pending = np.flatnonzero(grown & alive)
    state.capped.update(
        regression.target for regression in state.neighbourhoods.values() if _is_full(regression, shapes)
    )
    return state


def refitted(
    source: Covariances, searched: Search, old: Collection[Pair], new: Collection[Pair], min_weight: float
) -> Search:
    """With each variable whose edges differ between two graphs regressed again, among its new neighbours."""
    neighbours, shapes = neighbours_of(new), source.shapes
    lists = []
    for target in sorted({end for pair in set(old) ^ set(new) for end in pair}):
        before, adjacent = searched.neighbourhoods[target], np.array(sorted(neighbours[target]), np.int32)
        adjacent = adjacent[
            np.argsort(~np.isin(adjacent, before.members), kind="stable")
        ]  # if not all fit, the selected do
        lists.append(np.append(target, np.sort(adjacent[np.cumsum(shapes.widths[adjacent]) <= MAX_FEATURES])))
    admission = Admission.among(len(shapes.widths), shapes.n_rows, min_weight)
    solved = source.solve(_selecting(shapes, admission, searched), lists)
    return replace(
        searched,
        neighbourhoods=searched.neighbourhoods | {regression.target: regression for regression in solved},
    )


def _is_full(one: Neighbourhood, shapes: Shapes) -> bool:
    """Whether the regression has no room for another neighbour."""
    widths = (
        shapes.widths[one.members].tolist() if shapes.levels else [1] * (1 + np.count_nonzero(one.selected))
    )
    size = sum(widths[1:])
    return size + max(widths) > MAX_FEATURES or not has_room(size, shapes.n_rows)


def _selecting(shapes: Shapes, admission: Admission, before: Search) -> Solver[Neighbourhood]:
    """A costly regression on blocks goes on from where it was. The others start afresh."""
    fits = before.neighbourhoods.values() if shapes.levels else ()
    chosen = ((fit.target, fit.candidates[fit.selected]) for fit in fits)
    starts = {
        target: selected.tolist() for target, selected in chosen if shapes.widths[selected].sum() > _COSTLY
    }
    return partial(select_all, shapes, admission, starts=starts)


def select_all(
    shapes: Shapes,
    admission: Admission,
    problems: Sequence[Problem],
    starts: Mapping[int, Sequence[int]] | None = None,
) -> Iterator[Neighbourhood]:
    """Problems of one-feature variables are solved in stacks that fit the cache, and the others singly."""
    scalar = []
    for whole in problems:
        problem = narrowed_to_parent(whole, shapes)
        if len(problem.local.matrix) == len(problem.members):
            scalar.append(problem)
        else:
            yield select_blocks(problem, shapes, admission, (starts or {}).get(int(problem.members[0]), ()))
    done = 0
    for stack in chunks([problem.members for problem in scalar], shapes, 2**18):
        yield from select_scalars(scalar[done : done + len(stack)], shapes, admission)
        done += len(stack)


def _symmetric(strength: Sparse) -> Sparse:
    return sparse.csr_array(strength.maximum(strength.T))


def _list(strength: Sparse, target: int, alive: Bools, shapes: Shapes, state: Search) -> Ints:
    row = slice(strength.indptr[target], strength.indptr[target + 1])
    candidates, scores = strength.indices[row], strength.data[row]
    if state.redundant:
        candidates, scores = candidates[alive[candidates]], scores[alive[candidates]]
    if (shapes.widths[candidates].sum() if shapes.levels else len(candidates)) > MAX_FEATURES:
        if before := state.neighbourhoods.get(target):
            scores = np.where(np.isin(candidates, before.candidates[before.selected]), np.inf, scores)
        ranked = candidates[np.argsort(-scores, kind="stable")]
        candidates = np.sort(ranked[np.cumsum(shapes.widths[ranked]) <= MAX_FEATURES])
    return np.concatenate([[target], candidates], dtype=np.int32)


def _differs(new: Neighbourhood, old: Neighbourhood | None) -> bool:
    return old is None or new.candidates[new.selected].tolist() != old.candidates[old.selected].tolist()
