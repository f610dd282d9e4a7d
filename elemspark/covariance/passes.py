"""Passes over the scratch rows: the variables are cut into panels, and pairs of those become tasks."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from elemspark.covariance.removed import Removed
from elemspark.covariance.scratch_rows import Scratch, ScratchRows
from elemspark.covariance.screening import SCREENED, Leaders
from elemspark.covariance.tiles import PANEL_BYTES, Panel, Sweep, swept
from elemspark.model.neighbourhood import as_matrix
from elemspark.util import progress
from elemspark.util.arrays import Floats, Ints, Sparse, runs_within, spans

# A panel's features. Tall ones take the first, since the sums of two such are 256 MiB. Below the third, a
# panel is not cut for the sake of idle cores.
_TALL_PANEL, _WIDEST_PANEL, _LEAST_PANEL = 2**13, 2**15, 2**10
_TRIANGLE_SHARE = 0.5  # of the time left, for the progress bar


@dataclass(frozen=True)
class Passes:
    """Each gives a matrix of variables x variables."""

    data: ScratchRows
    removed: Removed
    scratch: Scratch

    @progress.stage("", _TRIANGLE_SHARE)
    def triangle(self, count: int, cutoff: float, exact: bool = False) -> tuple[Sparse, Floats]:
        """Each variable's `count` largest correlations beyond `cutoff`, and a bound on its others.

        Each pair of panels is multiplied once: panel i with i + d, around the circle. The distances d come in
        waves that double, and each starts from the floors of those before. So a wave brings back about
        `count` entries a variable, however many panels there are.
        """
        leaders, n, first = self._leaders(count, cutoff), len(self._panels), 0
        n_left = n * n
        while first <= n // 2:
            panels = [replace(panel, floors=leaders.floors[panel.variables]) for panel in self._panels]
            sweeps = [
                Sweep(panels[i], [panels[(i + distance) % n]] if distance else [], count, True, exact)
                for distance in range(first, min(2 * first or 1, n // 2 + 1))
                for i in range(n // 2 if 2 * distance == n else n)
            ]
            n_products = len(sweeps) * (2 if first else 1)  # a panel against itself is half the work
            with progress.stage("", n_products / n_left):
                self._sweep(sweeps, leaders)
            entries, first, n_left = leaders.entries(), 2 * first or 1, n_left - n_products
        return as_matrix([entries], len(leaders.floors)), leaders.floors

    def residuals(self, recipes: Sparse, cutoff: float, targets: Ints) -> Sparse:
        """The sizes of the largest correlations of these targets' `recipes` (features, features) with all."""
        leaders, widths, panels = (
            self._leaders(SCREENED, cutoff),
            self.data.shapes.widths[targets],
            self._panels,
        )
        residual_rows = [
            replace(self._panel(targets[span], recipes), floors=leaders.floors[targets[span]])
            for span in runs_within(widths, self._width)
        ]
        # Enough tasks for every slot, and none that is much longer than one of the triangle's.
        most = math.ceil(
            min(len(residual_rows) * len(panels) / self.scratch.slots, self._width / max(widths.sum(), 1))
        )
        sweeps = [
            Sweep(one, panels[span], SCREENED, False)
            for one in residual_rows
            for span in spans(len(panels), most)
        ]
        with progress.stage("", max(0.5 * len(targets) / len(leaders.floors), 0.02)):
            self._sweep(sweeps, leaders)
        return abs(as_matrix([leaders.entries()], len(leaders.floors)))

    def _leaders(self, count: int, cutoff: float) -> Leaders:
        return Leaders(np.full(len(self.data.columns), cutoff, np.float32), count)

    def _sweep(self, sweeps: list[Sweep], leaders: Leaders) -> None:
        data = self.data
        for entries in (
            self.scratch.run(partial(swept, data), sweeps, lambda one: data.file_names(one.sources(data)))
            if sweeps
            else ()
        ):
            leaders.add(entries)

    @cached_property
    def _width(self) -> float:
        """Of a panel. Their number is a multiple of twice the slots, so that no wave leaves one idle."""
        data, pairs = self.data, 2 * self.scratch.slots
        fits, n_features = PANEL_BYTES / data.feature_bytes, len(data.seen)
        widest = max(fits if data.is_sparse else min(fits, _WIDEST_PANEL), _TALL_PANEL)
        n_panels = pairs * math.ceil(n_features / widest / pairs)
        return max(math.ceil(n_features / n_panels), _LEAST_PANEL) + int(data.shapes.widths.max()) - 1

    @cached_property
    def _panels(self) -> list[Panel]:
        everyone = np.arange(len(self.data.columns))
        return [self._panel(everyone[span]) for span in runs_within(self.data.shapes.widths, self._width)]

    def _panel(self, variables: Ints, recipes: Sparse | None = None) -> Panel:
        data, whitening = self.data, self.removed.whitening
        features = data.shapes.features_of(variables)
        recipes = sparse.csr_array(whitening[features] if recipes is None else recipes[features] @ whitening)
        shared = self.removed.loadings * data.seen[:, None]
        shared = recipes @ (np.column_stack([data.offset, shared]) if data.is_sparse else shared)
        floors = np.full(len(variables), np.inf, np.float32)
        return Panel(variables, data.shapes.widths[variables], recipes, shared.astype(np.float32), floors)
