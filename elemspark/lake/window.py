"""Which slices a fit merges: those of its days, each set of rows once, and only if they belong together."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone
from itertools import combinations, pairwise

from elemspark.lake.slices import Slice, Slices, day_of, in_order
from elemspark.model.schemas import Record
from elemspark.plan.plan import DIFFERENT_PLANS, Plan, unlike_plans
from elemspark.summaries.likeness import are_same, chance_of_likeness
from elemspark.summaries.margins import mixed_kinds
from elemspark.util.errors import InputError, listing
from elemspark.util.names import first_spellings
from elemspark.util.notices import Notice

_LEAST_REPEATED = 20  # rows
_FALSE_ALARMS = 1e-3  # the share of fits of different rows that may be told of an overlap


@dataclass(frozen=True)
class Chosen:
    """Slices that can be merged.

    The columns `mixed` are numbers in some slices, and the fit will leave them out.
    """

    slices: list[Slice]
    notices: list[Notice]
    mixed: frozenset[str]


def chosen_slices(
    folders: Sequence[Slices],
    as_of: datetime | None,
    window: int | None,
    wanted: Callable[[Sequence[str]], set[str]],
) -> Chosen:
    """The slices up to the day of `as_of`, and only those of the last `window` days if that is given.

    Of some columns, `wanted` picks those that the fit would use.
    """
    slices, notices = _of_days(folders, as_of, window)
    slices, outgrown = _without_outgrown(slices)
    mixed = mixed_columns([stored.record for stored in slices])
    if obstacle := merging_obstacle([stored.plan for stored in slices], wanted(mixed)):
        raise InputError(obstacle)
    slices, repeats = _without_repeats(slices)
    return Chosen(slices, notices + outgrown + repeats + _overlaps(slices), frozenset(mixed))


def merging_obstacle(
    plans: Sequence[Plan],
    mixed: Collection[str] = (),
    unlike: Callable[[Sequence[Plan]], str | None] = unlike_plans,
) -> str | None:
    """Say why slices with these plans, and with these columns of `mixed` kinds, cannot be merged."""
    if difference := unlike(plans):
        return f"The slices were made with {difference}. Summarise them alike."
    if len(steps := {str(replace(plan.step, closed=())) for plan in plans if plan.step}) > 1:
        return f"The slices have different steps: {listing(sorted(steps))}. Summarise them with one --every."
    return mixed_kinds(*sorted(mixed)) if mixed else None


def mixed_columns(records: Sequence[Record]) -> list[str]:
    """The columns that are numbers in some slices and categories in others, spelled as the first are."""
    columns = [json.loads(record["columns"]) for record in records]
    numbers, categories = ([column[kind] for column in columns] for kind in ("numeric", "categorical"))
    spelled = first_spellings(
        [*numbers, *(number + more for number, more in zip(numbers, categories, strict=True))]
    )
    numeric, categorical = (
        {spelled.get(name, name) for names in kind for name in names} for kind in (numbers, categories)
    )
    return sorted(numeric & categorical)


def _of_days(
    folders: Sequence[Slices], as_of: datetime | None, n_days: int | None
) -> tuple[list[Slice], list[Notice]]:
    end = (as_of or datetime.now(timezone.utc)).date()
    window = [end - timedelta(days=back) for back in range(min(n_days or 0, 36_500))]
    chosen, notices = {}, []
    for folder in folders:
        current = folder.current().values()
        if not (days := set(map(day_of, current))):
            raise InputError(
                f"{folder.root} holds no statistics. Check the path, or run `elemspark summarize` first."
            )
        for record in current:
            day = day_of(record)
            if record["n_rows"] and (day in window if window else not (day and as_of) or day <= end):
                chosen[record["slice_id"]] = Slice.from_record(folder, record)  # a folder may be named twice
        if window and None in days:
            notices.append(Notice("undated_slice", values={"folder": folder.root}))
        if absent := [day.isoformat() for day in reversed(window) if day not in days]:
            counts = {"n_absent": len(absent), "n_days": len(window)}
            notices.append(Notice("absent_days", values={"folder": folder.root, "days": absent} | counts))
    if not chosen:
        span = f"the {len(window)} days " if window else ""
        raise InputError(
            f"No slice with rows lies in {span}up to {end}. Change --as-of or --window, or summarise those "
            "days."
        )
    return sorted(chosen.values(), key=lambda one: in_order(one.record)), notices


def _without_outgrown(slices: list[Slice]) -> tuple[list[Slice], list[Notice]]:
    """A young folder may have been planned afresh. Its first rows go, if they do not merge with the rest."""
    newest = {stored.folder.root: stored for stored in sorted(slices, key=lambda one: one.record["slice_id"])}
    outgrown = [
        stored
        for stored in slices
        if stored.record["slice_id"] < ((last := newest[stored.folder.root]).record["planned_in"] or "")
        and unlike_plans([stored.plan, last.plan]) == DIFFERENT_PLANS
    ]
    if not outgrown:
        return slices, []
    values = {"slices": list(map(str, outgrown)), "n_rows": sum(one.record["n_rows"] for one in outgrown)}
    return [one for one in slices if one not in outgrown], [Notice("outgrown_slices", values=values)]


def _same_day_pairs(slices: Sequence[Slice]) -> list[tuple[Slice, Slice]]:
    by_day = defaultdict[date | None, list[Slice]](list)
    for stored in slices:
        by_day[day_of(stored.record)].append(stored)
    return [pair for same_day_slices in by_day.values() for pair in combinations(same_day_slices, 2)]


def _without_repeats(slices: list[Slice]) -> tuple[list[Slice], list[Notice]]:
    """Of slices with the same sums, whatever their dates, the latest stays."""
    by_size = defaultdict[int, list[tuple[float, int]]](list)
    for i, stored in enumerate(slices):
        by_size[stored.record["n_rows"]].append((sum(estimate for estimate, _ in stored.profile.values()), i))
    repeats = [
        (slices[min(i, j)], slices[max(i, j)])
        for same_size in by_size.values()
        for (first, i), (second, j) in pairwise(
            sorted(same_size, key=lambda one: (float(f"{one[0]:.9g}"), one[1]))
        )
        if math.isclose(first, second, rel_tol=1e-7, abs_tol=1e-12) and _hold_same_rows(slices[i], slices[j])
    ]
    older = {first for first, _ in repeats}
    return [stored for stored in slices if stored not in older], _notice_on_pairs("repeated_slices", repeats)


def _hold_same_rows(first: Slice, second: Slice) -> bool:
    """On two days a few rows may be the same by chance, and a series may do the same at other times."""
    if day_of(first.record) != day_of(second.record) and first.record["n_rows"] < _LEAST_REPEATED:
        return False
    one, other = first.summary().sums, second.summary().sums
    starts = {sums.calendar and sums.calendar.start for sums in (one, other)}
    return len(starts) == 1 and are_same(one.statistics, other.statistics)


def _overlaps(slices: list[Slice]) -> list[Notice]:
    """Among one day's slices, and between each slice and the next in its folder."""
    by_folder = defaultdict[str, list[Slice]](list)
    for stored in slices:
        by_folder[stored.folder.root].append(stored)
    same_day = _same_day_pairs(slices)
    pairs = same_day + [pair for in_folder in by_folder.values() for pair in pairwise(in_folder)]
    alike = [
        (a, b) for a, b in pairs if chance_of_likeness(a.profile, b.profile) * len(pairs) < _FALSE_ALARMS
    ]
    from_one = [(a, b) for a, b in same_day if a.origin and a.origin == b.origin and (a, b) not in alike]
    return _notice_on_pairs("alike_slices", alike) + _notice_on_pairs("slices_of_one_input", from_one)


def _notice_on_pairs(code: str, pairs: Sequence[tuple[Slice, Slice]]) -> list[Notice]:
    named = [(str(first), str(second)) for first, second in pairs]
    return [Notice(code, values={"pairs": named})] if pairs else []
