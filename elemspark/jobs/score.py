"""Score a table against a run."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, cast

from elemspark.engines.base import Engine, Output, is_spark_frame
from elemspark.estimation.temporal.curves import as_variables
from elemspark.jobs.launch import on_engine
from elemspark.jobs.opening import opened
from elemspark.jobs.score_series import ROW, series_scores
from elemspark.lake.folder import new_folder
from elemspark.lake.runs import Run
from elemspark.monitoring.scores import SCORES, Scorer
from elemspark.options.settings import Settings, flag
from elemspark.sources.memory import is_pandas_frame
from elemspark.table.cells import codes_by_variable, words_among
from elemspark.table.columns import numeric_layout
from elemspark.table.decode import Decoder
from elemspark.table.layouts import columns_for, plan_for
from elemspark.table.long import long_columns, long_layout
from elemspark.table.terms import is_term
from elemspark.util.errors import InputError, listing
from elemspark.util.names import matches

if TYPE_CHECKING:
    from elemspark.engines.spark.output import SparkOutput


def scored(model: Run, data: Any, keep: Sequence[str] | None, settings: Settings) -> Any:
    """A DataFrame for Spark's, and otherwise pandas. `keep` has names or globs, or is None for all."""
    settings = _as_fitted(model, settings)

    def job(engine: Engine) -> Any:
        output = _scores(engine, model, data, keep, settings, numbered=not is_spark_frame(data))
        if is_spark_frame(data):
            return cast("SparkOutput", output).beside(data)
        with engine.progress("Scoring"):
            table = output.collect()
        if ROW in table.column_names:
            table = table.sort_by(ROW).drop_columns(ROW)
        elif settings.time:  # whole steps, whose keys come first
            table = table.sort_by([(name, "ascending") for name in table.column_names[: -len(SCORES)]])
        frame = table.to_pandas()
        if not is_pandas_frame(data) or settings.where or settings.long or settings.every:
            return frame
        # The rows are pandas's own, one for one, so they keep their index and their columns' types.
        own = {str(name): name for name in data.columns}
        kept = data[[own[name] for name in frame.columns[: -len(SCORES)] if name in own]]
        return kept.assign(**{name: frame[name].to_numpy() for name in SCORES.names})

    return on_engine(job, settings, data)


def write_scores(model: Run, data: str, keep: Sequence[str], settings: Settings, out: str) -> str:
    """`out` must be new or empty. The scores appear there whole, and only those of one job."""

    def job(engine: Engine) -> str:
        files, root = engine.locate(out)
        with new_folder(files, root) as folder, engine.progress("Scoring"):
            _scores(engine, model, data, keep, _as_fitted(model, settings)).write(folder)
        return root

    return on_engine(job, settings, data, [out])


def _scores(
    engine: Engine,
    model: Run,
    data: Any,
    keep: Sequence[str] | None,
    settings: Settings,
    numbered: bool = False,
) -> Output:
    """Where scoring puts the rows in another order, `numbered` ones have their first place as ROW."""
    gaps_are_levels = json.loads(model.run["settings"])["missing"] == "level"
    model = Run(as_variables(model.tables), model.run) if settings.is_series else model
    scorer, long = Scorer.from_tables(model.tables, model.variables, gaps_are_levels), settings.long
    if long and (scorer.categorical or (set(keep or ()) - {long[0]} and not settings.time)):
        raise InputError(
            "Scores of a --long table keep its ROW column alone, and need a numeric model. Remove --keep."
        )
    constants = scorer.constants
    kinds = {name: kind for name, kind in scorer.kinds.items() if not is_term(name)}
    as_text = partial(columns_for, [*scorer.categorical, *constants.levels])
    used = partial(columns_for, [*kinds, *constants.kinds])

    def named(names: Sequence[str]) -> set[str]:
        return used(names) | matches(["*"] if keep is None else keep, names, "", required=False)

    rows = opened(engine, data, settings, as_text, used, named)
    names, by_step = rows.schema.names, settings.time and (long or settings.every)
    picked = matches(keep or (), names, "--keep") if keep is not None or by_step else set(names)
    kept = [name for name in names if name in picked]
    if not long:
        layout = plan_for(rows.schema, kinds, rows.width_of, constants.kinds)
    elif settings.time:
        layout = numeric_layout((*scorer.numeric, *constants.numbers))
    else:
        columns = long_columns(long, names)
        layout = long_layout(columns, (*scorer.numeric, *constants.numbers))
        rows, kept = rows.gathered(columns).rows, columns[:1]
    if clash := [name for name in kept if name.lower() in SCORES.names]:
        raise InputError(
            f"The output has its own column {listing(clash)}. Rename the input's, or do not keep it."
        )
    if settings.is_series:
        return series_scores(engine, model, scorer, rows, layout, kept + [ROW] * numbered, settings)
    layout = replace(layout, covariates=tuple(compress(scorer.kinds, scorer.unscored)))
    codes = codes_by_variable(settings.missing_codes, layout, required=False)
    words, log_ratios = words_among(settings.missing_codes), settings.transform == "clr"
    decoder = Decoder(layout, codes=codes, log_ratios=log_ratios, words=words)
    return rows.map(scorer.score, SCORES, decoder, kept)


def _as_fitted(model: Run, settings: Settings) -> Settings:
    """A table is read as the model's was, but its keys may have other names. Format 1 lacks some settings."""
    if model.run["kind"] != "fit":
        raise InputError("That run is a diff, which has no model to score with. Choose a fit.")
    fitted = json.loads(model.run["settings"])
    if stray := [flag(key) for key in ("time", "entity") if getattr(settings, key) and not fitted.get(key)]:
        raise InputError(f"That run was fitted without {' and '.join(stray)}. Remove it, or fit with it.")
    shaped = {key: getattr(settings, key) or fitted.get(key) for key in ("time", "entity", "every")}
    shaped |= {"long": settings.long or tuple(fitted["long"]), "transform": fitted["transform"]}
    codes = (*fitted.get("missing_codes", ()), *settings.missing_codes)
    settings = settings.model_copy(update=shaped | {"missing_codes": codes})
    settings.require_compatible()
    return settings
