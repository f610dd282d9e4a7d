"""Read saved statistics back, as the evidence that a scan would have left."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from elemspark.covariance.evidence import Whole
from elemspark.inference.batch_means import LEAST_SLICES
from elemspark.jobs.record import Provenance
from elemspark.jobs.refusals import require_suitable
from elemspark.jobs.saved_series import saved_series
from elemspark.lake.merging import Merged, joined_sample, merged
from elemspark.lake.slices import Slices, day_of
from elemspark.lake.window import Chosen, chosen_slices
from elemspark.options.settings import Settings, flag
from elemspark.summaries.temporal.lagged import Series
from elemspark.summaries.terms import terms_of, without_terms
from elemspark.util.errors import InputError, listing
from elemspark.util.names import matches
from elemspark.util.notices import Notice, notice_on, notices_in

_SHAPING = ("missing", "transform", "long", "time", "entity", "lags", "every", "by", "weights")
_SCAN_ONLY = ("where", "input_format", "options", "categorical", "numeric", "missing_codes")


@dataclass(frozen=True)
class Saved:
    """`settings` has those that shaped the scans filled in. `unapplied` tells of any that came too late."""

    evidence: Whole | Series
    settings: Settings
    unapplied: list[Notice]


def read_saved(folders: Sequence[Slices], settings: Settings, about: Provenance) -> Saved:
    with about.stage("merge"):
        chosen = chosen_slices(folders, settings.as_of, settings.window, partial(_wanted, settings))
        whole = saved_series(chosen, settings.sample) if chosen.plan.is_series else merged(chosen)
    left_out = _note_sources(chosen, about)
    about.inputs += [folder.root for folder in folders]
    # One settings file may serve both commands, so what the latest scan already did is no mistake here.
    mine, scanned_with = json.loads(settings.recorded()), json.loads(chosen.slices[-1].record["settings"])
    new = {name for name, value in mine.items() if value and value != scanned_with.get(name)}

    margins = without_terms(whole.statistics.margins if isinstance(whole, Merged) else whole.margins)
    names = [*margins.numeric, *margins.categorical]
    kept = matches(settings.columns, names, "--columns", "columns" in new) if settings.columns else set(names)
    kept -= matches(settings.exclude, [*names, *left_out], "--exclude", "exclude" in new)
    scanned_for = matches(scanned_with.get("adjust", ()), names, "--adjust", required=False) - chosen.mixed
    _note_withheld(chosen, kept, about)
    covariates = _covariates(settings.adjust, names, left_out, chosen) if settings.adjust else scanned_for
    about.covariates |= covariates
    kept |= covariates
    if (
        chosen.plan.transform == "clr"
        and set(margins.numeric) & (kept - covariates) != set(margins.numeric) - scanned_for
    ):
        raise InputError(
            "Under --transform clr each saved column is a ratio to all the others, so none can be left out "
            "or adjusted for now. Remove --columns, --exclude and --adjust, or give them to `summarize`."
        )
    left_out |= dict.fromkeys(names, "excluded")
    about.left_out |= {name: status for name, status in left_out.items() if name not in kept}
    shaped_by = {name: scanned_with[name] for name in _SHAPING} | {"long": tuple(scanned_with["long"])}
    shaped_by["lags"] = chosen.plan.lags if chosen.plan.time else None
    if "missing" in settings.model_fields_set and {settings.missing, shaped_by["missing"]} <= {
        "pairwise",
        "level",
    }:
        del shaped_by["missing"]  # both save the same sums
    adjust = settings.adjust or tuple(scanned_with.get("adjust", ()))
    shaped = settings.model_copy(update={**shaped_by, "missing_codes": _codes(chosen), "adjust": adjust})
    about.plan = replace(
        chosen.plan, missing=shaped.missing, factors=shaped.factors, covariates=frozenset(covariates)
    )
    checked = shaped.model_copy(update={"sample": 1, "solver": "dense"})
    require_suitable(
        about.plan, kept.intersection(margins.numeric), kept.intersection(margins.categorical), checked
    )
    unapplied = _unapplied(settings, shaped_by, new)
    if isinstance(whole, Series):
        margins = whole.margins.select(kept | terms_of(covariates, whole.margins))
        return Saved(replace(whole, margins=margins), shaped, unapplied)
    with about.stage("merge"):
        with_terms = kept if shaped.transform == "curves" else covariates
        evidence = _evidence(whole, kept | terms_of(with_terms, whole.statistics.margins), settings)
    if evidence.sample or evidence.slices:
        about.notices[:] = [notice for notice in about.notices if notice.code != "dependent_rows"]
    return Saved(evidence, shaped, unapplied)


def _wanted(settings: Settings, names: Sequence[str]) -> set[str]:
    picked, excluded, adjusted = (
        matches(patterns, names, "", required=False)
        for patterns in (settings.columns or ["*"], settings.exclude, settings.adjust)
    )
    return picked - excluded | adjusted


def _evidence(whole: Merged, columns: Collection[str], settings: Settings) -> Whole:
    statistics, segments, slices = whole.statistics, whole.segments, whole.chosen.slices
    margins, long = without_terms(statistics.margins), bool(whole.chosen.plan.long)
    if len(columns) < len(statistics.margins.numeric + margins.categorical):
        statistics = statistics.select(columns)
        segments = segments and segments.changed(lambda part: part.select(columns))
    sample = joined_sample(slices, margins, settings.sample, long) if settings.sample else None
    are_many = settings.sample and len(slices) >= LEAST_SLICES and not (sample or segments)
    return Whole(statistics, settings.memory_bytes, sample, whole.parts if are_many else None, segments)


def _covariates(
    patterns: Sequence[str], names: Sequence[str], left_out: Collection[str], chosen: Chosen
) -> set[str]:
    """The segments are accounted for already."""
    picked = matches(patterns, [*names, *left_out, *filter(None, [chosen.plan.segment])], "--adjust")
    if unread := sorted(picked - {*names, chosen.plan.segment}):
        raise InputError(
            f"--adjust names {listing(unread)}, which the statistics leave out. Give it to `summarize` too."
        )
    return picked.intersection(names)


def _codes(chosen: Chosen) -> tuple[str, ...]:
    """Those of any slice, so that scoring knows them all."""
    scans = (json.loads(one.record["settings"]) for one in chosen.slices)
    return tuple(dict.fromkeys(code for scan in scans for code in scan.get("missing_codes", ())))


def _note_sources(chosen: Chosen, about: Provenance) -> dict[str, str]:
    """Record the slices in `about`, and return the columns that their scans left out."""
    left_out: dict[str, str] = {}
    for one in chosen.slices:
        record = one.record
        columns = json.loads(record["columns"])
        left_out |= columns["left_out"]
        about.asked += one.plan.named
        about.orders |= columns.get("orders", {})
        about.locations += record["locations"] or record["inputs"]
        about.slices.append(record["slice_id"])
        about.days += filter(None, [day_of(record)])
        about.notices += notices_in(record)
    about.notices += chosen.notices
    return left_out


def _note_withheld(chosen: Chosen, names: Collection[str], about: Provenance) -> None:
    """Of the columns that some slices store, and others took for identifiers. Most of the rows decide."""
    n_withheld = Counter[str]()
    for one in chosen.slices:
        left_out = json.loads(one.record["columns"])["left_out"]
        n_withheld.update({name: one.record["n_rows"] for name in left_out if left_out[name] == "identifier"})
    n_rows = sum(one.record["n_rows"] for one in chosen.slices)
    about.identifiers.update(name for name, n in n_withheld.items() if 2 * n > n_rows)
    partly = sorted((n_withheld.keys() - about.identifiers).intersection(names))
    about.notices += notice_on("partly_identifiers", partly)


def _unapplied(settings: Settings, shaped_by: Mapping[str, object], new: Collection[str]) -> list[Notice]:
    differing = [
        f"no {flag(name)}" if value is None else f"{flag(name)} {value}"
        for name, value in shaped_by.items()
        if name in settings.model_fields_set and getattr(settings, name) != value
    ]
    late = [flag(name) for name in _SCAN_ONLY if name in new]
    if settings.solver == "tiles":
        late.append("--solver tiles")
    return [
        *(Notice("setting_differs", values={"setting": setting}) for setting in differing),
        *(Notice("setting_needs_scan", values={"flag": name}) for name in late),
    ]
