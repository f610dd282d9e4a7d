"""Find every variable's neighbours: screen, regress, look in the residuals for more, and repeat."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse, special

from elemspark.arrays import Bools, Floats, Ints, Sparse
from elemspark.covariance.problems import Covariances, Problem, chunks
from elemspark.model.features import EXACT, Shapes
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.refit.blockwise import select_blocks
from elemspark.refit.stepwise import Admission, first_best
from elemspark.refit.sweep import select_scalars

MAX_FEATURES = 1500  # in one regression; bounds its memory and time, and so a hub's degree
_MAX_ROUNDS = 8


@dataclass(frozen=True)
class Search:
    """`redundant` has the variables set aside as exact functions of others, with those regressions."""

    neighbourhoods: dict[int, Neighbourhood]
    redundant: dict[int, Neighbourhood]


def search(source: Covariances, min_weight: float, name_rank: Ints) -> Search:
    shapes, p = source.shapes, len(source.shapes.widths)
    admission = Admission(0.1 / p, min_weight / 2)
    # About three chance candidates a variable: well below anything that could become an edge.
    cutoff = max(-special.ndtri(min(1.5 / p, 0.25)) / np.sqrt(shapes.n_rows), min_weight / 4)
    strength = _symmetric(source.screen())
    state = Search({}, {})
    pending, rounds = np.arange(p), 0
    while len(pending):
        alive = np.ones(p, bool)
        alive[list(state.redundant)] = False
        lists = [_list(strength, target, alive, shapes, state) for target in pending.tolist()]
        solved = list(source.solve(partial(_select_all, shapes, admission), lists))
        changed = [new for new in solved if _differs(new, state.neighbourhoods.get(new.target))]
        state.neighbourhoods.update((new.target, new) for new in solved)

        rounds += 1
        grown = np.zeros(p, bool)
        changed = [new for new in changed if new.selected.any() or rounds == 1]
        if changed and rounds < _MAX_ROUNDS and strength.nnz < p * (p - 1):
            wider = strength.maximum(_symmetric(source.residual_screen(changed, cutoff)))
            grown, strength = np.diff(wider.indptr) > np.diff(strength.indptr), wider
        if _set_aside(state, shapes, name_rank):
            alive[list(state.redundant)] = False
            for kept in state.neighbourhoods.values():
                grown[kept.target] |= not alive[kept.candidates[kept.selected]].all()
        pending = np.flatnonzero(grown & alive)
    return state


def _select_all(shapes: Shapes, admission: Admission, problems: Sequence[Problem]) -> Iterator[Neighbourhood]:
    """Problems of one-feature variables are solved in stacks that fit the cache, and the others singly."""
    scalar = []
    for problem in problems:
        if len(problem.local.matrix) == len(problem.members):
            scalar.append(problem)
        else:
            yield select_blocks(problem, shapes, admission)
    done = 0
    for stack in chunks([problem.members for problem in scalar], shapes, 2**17):
        yield from select_scalars(scalar[done : done + len(stack)], shapes, admission)
        done += len(stack)


def _symmetric(strength: Sparse) -> Sparse:
    entries = strength.tocoo()
    off = entries.row != entries.col
    strength = sparse.csr_array((entries.data[off], (entries.row[off], entries.col[off])), strength.shape)
    return sparse.csr_array(strength.maximum(strength.T))


def _list(strength: Sparse, target: int, alive: Bools, shapes: Shapes, state: Search) -> Ints:
    row = slice(strength.indptr[target], strength.indptr[target + 1])
    candidates, scores = strength.indices[row], strength.data[row]
    if state.redundant:
        candidates, scores = candidates[alive[candidates]], scores[alive[candidates]]
    if shapes.widths[candidates].sum() > MAX_FEATURES:
        if before := state.neighbourhoods.get(target):
            scores = np.where(np.isin(candidates, before.candidates[before.selected]), np.inf, scores)
        ranked = candidates[np.argsort(-scores, kind="stable")]
        candidates = np.sort(ranked[np.cumsum(shapes.widths[ranked]) <= MAX_FEATURES])
    return np.concatenate([[target], candidates]).astype(np.int32)


def _differs(new: Neighbourhood, old: Neighbourhood | None) -> bool:
    return old is None or not np.array_equal(new.candidates[new.selected], old.candidates[old.selected])


def _set_aside(state: Search, shapes: Shapes, name_rank: Ints) -> bool:
    """Take one variable out of each exact relation in which every member determines the others.

    Left in, the members would explain each other fully and hide their true neighbours. The one to go is the
    total and not its parts, which is the one with the largest standardised coefficient; of copies, the last.
    """
    before = len(state.redundant)
    exact = [one for one in state.neighbourhoods.values() if np.abs(one.residual).max() <= EXACT]
    for one in sorted(exact, key=lambda one: -name_rank[one.target]):
        members = np.append(one.candidates[one.selected], one.target)
        widths = shapes.widths[members]
        scalars, copies = (widths == 1).all(), len(members) == 2 and widths[0] == widths[1]
        if len(members) < 2 or not (scalars or copies) or any(m in state.redundant for m in members.tolist()):
            continue
        slopes = np.append(one.slopes[0, np.repeat(one.selected, shapes.widths[one.candidates])], -1)
        order = np.argsort(-name_rank[members])
        leaving = order[first_best(np.abs(slopes[order]).round(5))] if scalars else order[0]
        if members[leaving] != one.target:
            one = (
                _solved_for(int(leaving), members, one, slopes)
                if scalars
                else state.neighbourhoods[members[0]]
            )
        state.redundant[one.target] = one
        del state.neighbourhoods[one.target]
    return len(state.redundant) > before


def _solved_for(leaving: int, members: Ints, one: Neighbourhood, slopes: Floats) -> Neighbourhood:
    """The exact relation Σ slope · member = 0, as a regression of one member on the rest."""
    rest = np.flatnonzero(np.arange(len(members)) != leaving)
    ones = np.ones(len(rest), np.int16)
    solved = -slopes[None, rest] / slopes[leaving]
    return Neighbourhood(
        int(members[leaving]), members[rest], ones > 0, ones * np.inf, ones, solved, one.residual
    )
