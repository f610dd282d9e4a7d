"""Compare two tables, either of which may be saved statistics."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from typing import Any

from elemspark.analysis.causes import in_sums
from elemspark.analysis.difference import difference
from elemspark.covariance.evidence import Whole
from elemspark.engines.base import Engine
from elemspark.errors import InputError
from elemspark.lake.runs import Run
from elemspark.lake.slices import Slices, comparable
from elemspark.pipeline.launch import on_engine
from elemspark.pipeline.record import Provenance, published, publishing
from elemspark.pipeline.rows import whole_of
from elemspark.pipeline.saved import read_saved
from elemspark.refit.confirmation import Standard
from elemspark.settings import Settings
from elemspark.statistics import saved_sample
from elemspark.statistics.pairs import Statistics


def diff(before: Any, after: Any, settings: Settings, out: str | None = None) -> Run:
    """`as_of` dates the run. A folder of statistics, or a list of them, stands for all its slices."""
    undated = settings.model_copy(update={"as_of": None})

    def job(engine: Engine) -> Run:
        about = Provenance(engine=engine.name)
        with publishing(engine, out) as attempt:
            (first, shaped), (second, other) = (
                _side(engine, side, undated, about) for side in (before, after)
            )
            if shaped.transform != other.transform or bool(shaped.long) != bool(other.long):
                raise InputError("The two sides differ in --transform or --long. Summarise them alike.")
            with about.stage("estimate"):
                sums = comparable(first.statistics, second.statistics, bool(shaped.long))
                first, second = map(partial(_with_sums, bool(shaped.long)), (first, second), sums)
                joint = first.margins.merge(second.margins)
                variables = about.variables(joint, settings.max_levels)
                read = {variable.name for variable in variables}
                variables += [variable for variable in about.unread if variable.name not in read]
                standard = Standard(settings.fdr, settings.min_weight)
                changes = difference(first, second, variables, standard, shaped.transform)
                about.notices += in_sums.unconfirmed(first) + in_sums.unconfirmed(second)
            dated = shaped.model_copy(update={"as_of": settings.as_of})
            return published(about.run(changes, joint.n_rows, dated, "diff"), attempt)

    return on_engine(job, settings, None, [*_paths(before), *_paths(after), out])


def _side(engine: Engine, side: Any, settings: Settings, about: Provenance) -> tuple[Whole, Settings]:
    """The statistics, and the settings that shaped them. A table is scanned on the engine that suits it."""
    folders = (
        [] if settings.input_format == "jdbc" else [Slices(*engine.locate(path)) for path in _paths(side)]
    )
    if folders and (not isinstance(side, str) or folders[0].exists()):
        saved = read_saved(folders, settings, about)
        about.notices += saved.unapplied
        return saved.evidence, saved.settings
    return on_engine(lambda own: whole_of(own, side, settings, about), settings, side), settings


def _with_sums(long: bool, side: Whole, sums: Statistics) -> Whole:
    """With its sample and its slices in the same columns as `sums`."""
    sample, slices = side.sample, side.slices
    return replace(
        side,
        statistics=sums,
        sample=sample and saved_sample.in_columns_of(sample, sums.margins, long),
        slices=slices and (lambda: (comparable(sums, part, long)[1] for part in slices())),
    )


def _paths(side: Any) -> list[str]:
    if isinstance(side, list | tuple) and all(isinstance(path, str | os.PathLike) for path in side):
        return [os.fspath(path) for path in side]
    return [side] if isinstance(side, str) and not side.startswith("table:") else []
