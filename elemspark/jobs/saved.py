"""Read saved statistics back, as the summary that a scan would have left."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from elemspark.jobs.planning import heritage
from elemspark.jobs.record import RunLog
from elemspark.jobs.refusals import require_suitable
from elemspark.lake.merging import merged
from elemspark.lake.slices import Slices
from elemspark.lake.window import Chosen, chosen_slices
from elemspark.model.variables import USED, variables_so_far
from elemspark.options.plan_file import read_plan_file
from elemspark.options.settings import Settings, flag
from elemspark.plan.applying import with_decisions
from elemspark.plan.plan import Plan
from elemspark.profiling.rules import drift
from elemspark.summaries.summary import Summary
from elemspark.util.errors import InputError, listing
from elemspark.util.names import matches
from elemspark.util.notices import Notice, notice_on

_SHAPING = ("missing", "transform", "long", "time", "entity", "lags", "every", "by", "weights")
_SCAN_ONLY = ("where", "input_format", "options", "categorical", "numeric", "missing_codes", "transpose")


@dataclass(frozen=True)
class Saved:
    """`settings` has those that shaped the scans filled in. `unapplied` tells of any that came too late."""

    summary: Summary
    settings: Settings
    unapplied: list[Notice]


def read_saved(folders: Sequence[Slices], settings: Settings, log: RunLog) -> Saved:
    with log.stage("merge"):
        chosen = chosen_slices(folders, settings.as_of, settings.window, partial(wanted_columns, settings))
        centring = (
            drift.decide_between_slices
            if settings.leaves_open("entity") and chosen.slices[-1].record["entity_is_open"]
            else None
        )
        summary = merged(chosen, settings.sample, settings.max_levels, centring)
    log.note_slices(folders, chosen.slices)
    # One settings file may serve both commands, so what the latest scan already did is no mistake here.
    scanned_with = json.loads(chosen.slices[-1].record["settings"])
    new = {
        name
        for name, value in json.loads(settings.recorded()).items()
        if value and value != scanned_with.get(name)
    }

    shaping = {name: scanned_with[name] for name in _SHAPING}
    plan = summary.plan
    shaping |= {"long": plan.long, "lags": plan.lags if plan.time else None}
    shaping |= {role: getattr(plan, role) for role in ("time", "entity") if plan.has_decided("role", role)}
    _require_plan_wanted(plan, settings)
    is_free = not summary.plan.is_series and {settings.missing, shaping["missing"]} <= {"pairwise", "level"}
    if is_free and "missing" in settings.model_fields_set:  # a plain table's sums serve both
        del shaping["missing"]
    codes = (
        code for stored in chosen.slices for code in json.loads(stored.record["settings"])["missing_codes"]
    )
    earlier = {
        "missing_codes": tuple(dict.fromkeys(codes)),
        "adjust": settings.adjust or tuple(scanned_with["adjust"]),
    }
    shaped = settings.model_copy(update=shaping | earlier)

    plan = replace(plan, missing=shaped.missing, factors=shaped.factors)
    if settings.plan_file and not settings.overrules("factors", "factors"):
        plan = with_decisions(
            plan, (made for made in read_plan_file(settings.plan_file) if made.topic == "factors")
        )
    summary = replace(summary, plan=plan)
    summary = _with_withheld(_with_chosen_columns(summary, chosen, settings, new), chosen)
    categories = [
        column.name
        for column in variables_so_far(summary, settings.max_levels)
        if column.levels and column.status == USED
    ]
    # A notice tells where no rows were kept, and the solver is among the unapplied.
    checked = shaped.model_copy(update={"sample": 1, "solver": "dense"})
    require_suitable(summary.plan, summary.margins.numeric, categories, checked)
    return Saved(summary, shaped, _unapplied(settings, shaping, new))


def _require_plan_wanted(plan: Plan, settings: Settings) -> None:
    if heritage(plan) and not settings.is_planned:
        raise InputError(
            "These statistics follow a plan, so they are not of the values as they are. Summarise them "
            "again with --plan off, into a new folder; or remove --plan off and --method elementary."
        )


def wanted_columns(settings: Settings, names: Sequence[str]) -> set[str]:
    picked = matches(settings.columns or ["*"], names, "", required=False)
    excluded = matches(settings.exclude, names, "", required=False)
    return picked - excluded | matches(settings.adjust, names, "", required=False)


def _with_chosen_columns(
    summary: Summary, chosen: Chosen, settings: Settings, new: Collection[str]
) -> Summary:
    """Apply --columns, --exclude and --adjust. By default the covariates are those of the latest scan."""
    plan, margins, left_out = summary.plan, summary.margins, summary.left_out
    names = [name for name in margins.numeric + margins.categorical if name != plan.segment]
    kept = matches(settings.columns, names, "--columns", "columns" in new) if settings.columns else set(names)
    kept -= matches(settings.exclude, [*names, *left_out], "--exclude", "exclude" in new)
    covariates = set(plan.covariates).intersection(names) - chosen.mixed
    if settings.adjust:
        covariates = matches(settings.adjust, [*names, *left_out, *plan.accounted], "--adjust") - {
            plan.segment,
            plan.entity,
        }
    if unread := sorted(covariates.difference(names)):
        raise InputError(
            f"--adjust names {listing(unread)}, which the statistics leave out. Give it to `summarize` too."
        )
    if not plan.parts_of_whole.intersection(margins.numeric) <= kept - covariates:
        raise InputError(
            "Each saved share of a whole is a ratio to all the others, so none can be left out "
            "or adjusted for now. Remove --columns, --exclude and --adjust, or give them to `summarize`."
        )
    kept |= covariates
    left_out = {
        name: why
        for name, why in {**left_out, **dict.fromkeys(names, "excluded")}.items()
        if name not in kept
    }
    return replace(summary, plan=plan.for_columns(kept, covariates), left_out=left_out).select(kept)


def _with_withheld(summary: Summary, chosen: Chosen) -> Summary:
    """Some slices may store a column that others took for an identifier. Most of the rows decide."""
    n_withheld = Counter[str]()
    for record in (stored.record for stored in chosen.slices):
        left_out = json.loads(record["columns"])["left_out"]
        n_withheld.update({name: record["n_rows"] for name, why in left_out.items() if why == "identifier"})
    n_rows = sum(stored.record["n_rows"] for stored in chosen.slices)
    identifiers = frozenset(name for name, count in n_withheld.items() if 2 * count > n_rows)
    partly = (n_withheld.keys() - identifiers).intersection(
        summary.margins.numeric + summary.margins.categorical
    )
    return replace(summary, identifiers=identifiers).with_notices(
        notice_on("partly_identifiers", sorted(partly))
    )


def _unapplied(settings: Settings, shaping: Mapping[str, object], new: Collection[str]) -> list[Notice]:
    differing = [
        f"no {flag(name)}" if value is None else f"{flag(name)} {value}"
        for name, value in shaping.items()
        if name in settings.model_fields_set and getattr(settings, name) != value
    ]
    late = [flag(name) for name in _SCAN_ONLY if name in new]
    if settings.solver == "tiles":
        late.append("--solver tiles")
    return [
        *(Notice("setting_differs", values={"setting": setting}) for setting in differing),
        *(Notice("setting_needs_scan", values={"flag": name}) for name in late),
    ]
