"""Score a table against a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from elemspark.engines.base import Engine, Output, is_spark_frame
from elemspark.jobs.launch import on_engine
from elemspark.jobs.opening import Table, opened
from elemspark.jobs.ordering import key_columns
from elemspark.jobs.previews import glance_at
from elemspark.jobs.score_series import ROW, series_scores
from elemspark.lake.folder import new_folder
from elemspark.model.model import Model
from elemspark.monitoring.cells import constant_columns, needed_columns
from elemspark.monitoring.contributions import Scorer
from elemspark.monitoring.scores import SCORES, row_scores
from elemspark.options.settings import Settings, flag, options_in
from elemspark.plan.conflicts import require_compatible
from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.flags import codes_by_column, words_among
from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.profiling.series import follows_as_fitted
from elemspark.sources.memory import is_pandas_frame
from elemspark.table.columns import numeric_layout
from elemspark.table.decode import Decoder
from elemspark.table.layouts import columns_for, layout_for, with_flags
from elemspark.table.long import long_columns, long_layout
from elemspark.util.errors import InputError, listing
from elemspark.util.names import matches

if TYPE_CHECKING:
    from elemspark.engines.spark.output import SparkOutput


def scored(model: Model, data: Any, keep: Sequence[str] | None, settings: Settings) -> Any:
    """A DataFrame for Spark's, and otherwise pandas. `keep` has names or globs, or is None for all."""
    plan = _scoring_plan(model, settings)

    def job(engine: Engine) -> Any:
        output = _scores(engine, model, plan, data, keep, settings, numbered=not is_spark_frame(data))
        if is_spark_frame(data):
            return cast("SparkOutput", output).beside(data)
        with engine.progress("Scoring"):
            table = output.collect()
        if ROW in table.column_names:
            table = table.sort_by(ROW).drop_columns(ROW)
        elif plan.time and (plan.long or plan.every):  # whole steps, whose keys come first
            table = table.sort_by([(name, "ascending") for name in table.column_names[: -len(SCORES)]])
        frame = table.to_pandas()
        if not is_pandas_frame(data) or settings.where or plan.long or plan.every:
            return frame
        # The rows are pandas's own, one for one, so they keep their index and their columns' types.
        labels = {str(name): name for name in data.columns}
        kept = data[[labels[name] for name in frame.columns[: -len(SCORES)] if name in labels]]
        return kept.assign(**{name: frame[name].to_numpy() for name in SCORES.names})

    return on_engine(job, settings, data)


def write_scores(model: Model, data: str, keep: Sequence[str], settings: Settings, out: str) -> str:
    """`out` must be new or empty. The scores appear there whole, and only those of one job."""

    def job(engine: Engine) -> str:
        files, root = engine.locate(out)
        with new_folder(files, root) as folder, engine.progress("Scoring"):
            _scores(engine, model, _scoring_plan(model, settings), data, keep, settings).write(folder)
        return root

    return on_engine(job, settings, data, [out])


def _scores(
    engine: Engine,
    model: Model,
    plan: Plan,
    data: Any,
    keep: Sequence[str] | None,
    settings: Settings,
    numbered: bool = False,
) -> Output:
    """In the rows' order. A series' scores may instead be `numbered`, with each row's place as ROW."""
    needed, constants, long = needed_columns(model), constant_columns(model), plan.long
    categorical = [name for name, kind in (needed | constants).items() if kind != "numeric"]
    if long and (needed.keys() & categorical or (set(keep or ()) - {long[0]} and not plan.time)):
        raise InputError(
            "Scores of a --long table keep its ROW column alone, and need a numeric model. Remove --keep."
        )
    flags = [name for name, category in plan.one_hot.items() if category in needed]
    as_text = partial(columns_for, [*(set(categorical) - plan.categories), *filter(None, [plan.segment])])
    used = partial(columns_for, [*needed, *constants, *flags, *plan.accounted])

    def named(names: Sequence[str]) -> set[str]:
        return used(names) | matches(["*"] if keep is None else keep, names, "", required=False)

    rows = opened(engine, data, settings, plan, as_text, used, named)
    names, by_step = rows.schema.names, plan.time and (long or plan.every)
    picked = matches(keep or (), names, "--keep") if keep is not None or by_step else set(names)
    kept = [name for name in names if name in picked]
    numbers = [name for name in needed | constants if name not in categorical]
    if not long:
        columns_needed = {name: kind for name, kind in needed.items() if name not in plan.one_hot.values()}
        layout = with_flags(
            layout_for(rows.schema, columns_needed, rows.width_of, constants), rows.schema, plan, needed
        )
    elif plan.time:
        layout = numeric_layout(numbers)
    else:
        columns = long_columns(long, names)
        layout = long_layout(columns, numbers)
        rows, kept = rows.gathered(columns).rows, columns[:1]
    if clash := [name for name in kept if name.lower() in SCORES.names]:
        raise InputError(
            f"The output has its own column {listing(clash)}. Rename the input's, or do not keep it."
        )
    held = {name: constants[name] for name in layout.numeric + layout.categorical if name in constants}
    scorer = Scorer.from_model(model, held)
    # A constant is compared with its value as it came.
    knots = {
        name: replace(knots, straight=True) for name, knots in plan.knots.items() if name not in constants
    }
    plan = _with_present_keys(Table(rows, layout, plan.with_knots(knots)), scorer, settings)
    if plan.is_series:
        scores = series_scores(engine, scorer, rows, layout, [*kept, ROW], plan)
        return scores if numbered or by_step else scores.in_order_of(ROW).without(ROW)
    return rows.map(partial(row_scores, scorer), SCORES, Decoder(layout, plan), kept)


def _with_present_keys(table: Table, scorer: Scorer, settings: Settings) -> Plan:
    """Where the table lacks the time, its order stands in if the rows follow it. Else they have no past."""
    plan, names = table.plan, {name.lower() for name in table.rows.schema.names}
    if plan.long or plan.every:
        return plan
    if (
        plan.entity
        and not settings.entity
        and plan.has_decided("role", "entity")
        and plan.entity.lower() not in {*names, ROW_ORDER}
    ):
        return replace(plan, entity=None, period=None, time=None, step=None, lags=0)
    if not plan.time or settings.time or plan.time.lower() in names:
        return plan
    _, entity = key_columns(None, plan.entity, table.rows.schema)
    in_order = replace(plan, time=ROW_ORDER, entity=entity, step=Step(1, False), zone=None)
    layout = replace(table.layout, left_out={entity: "entity"} if entity else {})
    preview = glance_at(Table(table.rows, layout, in_order), (), settings.max_levels) if plan.lags else None
    return (
        in_order
        if preview and follows_as_fitted(preview, scorer.persistence)
        else replace(plan, time=None, step=None, lags=0)
    )


def _scoring_plan(model: Model, settings: Settings) -> Plan:
    """A table is read as the model's was, but its keys may have other names, and it may have more codes."""
    if model.run["kind"] != "fit":
        raise InputError("That run is a diff, which has no model to score with. Choose a fit.")
    fitted = model.fitted_plan
    if stray := [
        flag(key) for key in ("time", "entity") if getattr(settings, key) and not getattr(fitted, key)
    ]:
        raise InputError(f"That run was fitted without {' and '.join(stray)}. Remove it, or fit with it.")
    keys: dict[str, Any] = {
        key: getattr(settings, key) or getattr(fitted, key) for key in ("time", "entity", "long")
    }
    require_compatible(options_in(keys))
    codes = codes_by_column(settings.missing_codes, model.tables["nodes"]["name"].to_pylist())
    plan = replace(fitted, missing="pairwise", weights=None, **keys)
    if plan.has_decided("every"):  # the rows were averaged for the fit alone
        plan = replace(plan, every=None)
    return plan.with_missing_codes(codes, words_among(settings.missing_codes))
