"""How much of the columns' variance lies between groups of rows, such as customers or days."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.profiling.columnwise import group_sums, residuals, standardised
from elemspark.profiling.preview import Preview
from elemspark.profiling.thresholds import CHANCE_ERRORS
from elemspark.util.arrays import Floats, Ints

_FIXED = 0.999  # the share from which a column never varies within a group
_GROUPS_A_SLOPE = 5


@dataclass(frozen=True)
class GroupEffect:
    """`shares` has the intraclass correlation of each probe that varies within the groups.

    They are those of what the `n_fixed` other probes leave, since those are in the network. `smoothness` is
    the covariance of neighbouring groups' means: as large as the shares for an age, and 0 for an identifier.
    """

    shares: Floats
    n_fixed: int
    error: float
    smoothness: float

    @property
    def mean(self) -> float:
        """Less what chance could give."""
        return float(self.shares.mean() - CHANCE_ERRORS * self.error) if len(self.shares) else 0


def group_effect(
    preview: Preview, groups: Ints, name: str, given: Floats | None = None, of_numbers: bool = False
) -> GroupEffect:
    """Of the column `name`, whose rows have these `groups` or -1. The `given` columns are taken out first."""
    names, probes = preview.probes
    sizes = np.bincount(groups + 1)
    rows = np.flatnonzero((groups >= 0) & (sizes[groups + 1] > 1))
    groups = np.unique(groups[rows], return_inverse=True)[1]
    others = [
        i for i, probe in enumerate(names) if probe != name and (probe in preview.numbers or not of_numbers)
    ]
    if not others or (n_groups := groups.max(initial=0) + 1) < 2:
        return GroupEffect(np.zeros(0), 0, 1, 0)
    cells = standardised(probes[others][:, rows])
    cells = cells[cells.any(axis=1)]
    is_fixed = _shares(cells, groups) > _FIXED
    design = cells[is_fixed][: n_groups // _GROUPS_A_SLOPE]
    design = design if given is None else np.vstack([design, given[:, rows]])
    cells = standardised(residuals(cells[~is_fixed], design)) if len(design) else cells[~is_fixed]
    means = group_sums(cells, groups) / np.bincount(groups)
    smoothness = float((means[:, 1:] * means[:, :-1]).mean()) if len(cells) else 0
    error = np.sqrt(2 * n_groups / len(rows) / (len(rows) - n_groups) / np.sqrt(max(len(cells), 1)))
    return GroupEffect(_shares(cells, groups), int(is_fixed.sum()), float(error), smoothness)


def _shares(cells: Floats, groups: Ints) -> Floats:
    """Of standardised cells: 1 less the variance within the groups."""
    sizes = np.bincount(groups)
    between = (group_sums(cells, groups) ** 2 / sizes).sum(axis=1)
    return np.asarray(1 - (len(groups) - between) / (len(groups) - len(sizes)))
