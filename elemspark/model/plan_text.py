"""What the rows decided of a plan, in a few plain lines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from elemspark.plan.decision import FLAG, INFINITIES, ROW_ORDER, Decision
from elemspark.plan.transforms import LOG_ABOVE
from elemspark.util.errors import listing

_MOST_NAMED, _MOST_LINES = 4, 12
# By the decision, or by the decision and its value.
_TEXTS = {
    "role time": "The time is {names}",
    "role entity": "Each value of {names} has its own means",
    "role cluster": "Rows that share {names} are not counted as independent",
    "role key": "The segments of {names} are apart",
    "tidy name": "The variables are the values of {names}",
    "lags": "Leads reach back {value} step{s}",
    "every": "The rows are averaged into steps of {value}",
    "zone": "Days follow the clock of {value}",
    "period": "Its values are grouped into periods of {value}",
    "factors": "Hidden factors taken out: {value}",
    "missing_code": "{value!r} means missing in {names}",
    "spelling": "Other spellings of {value!r} are the same level in {names}",
    "kind": "Taken as categories: {names}",
    "one_hot": "One category, {value!r}, is made of {names}",
    "transform log": "Logs are taken of {names}",
    "transform normal_scores": "Ranks (normal scores) are taken of {names}",
    "transform log_ratio": "Shares of one whole, taken as log-ratios: {names}",
    "gauge": "Small moves weigh less in the scores of {names}",
    "terms": "Curves are allowed for in {names}",
    "skipped": "Not applied: the {value} that the rows suggest",
}


def plan_lines(decisions: Iterable[Decision]) -> list[str]:
    """One line for each kind of decision that no flag made. The table `plan` has every column."""
    alike = defaultdict(list)
    for made in decisions:
        is_plain = made.decision == "step" or (made.decision == "tidy" and made.value != "name")
        if made.origin != FLAG and not is_plain and made.value not in INFINITIES:  # those have a notice
            alike[made.decision, "log" if made.value.startswith(LOG_ABOVE) else made.value].append(made)
    lines = [_line(decision, value, made) for (decision, value), made in alike.items()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [
            f"And {len(lines) - _MOST_LINES + 1:,} more, which the table `plan` lists."
        ]
    return lines


def _line(decision: str, value: str, made: list[Decision]) -> str:
    names, reason = [one.name for one in made], made[0].reason
    if len({one.reason for one in made}) > 1:
        reason = f"for {names[0]!r}, {reason}"
    text = _TEXTS.get(f"{decision} {value}") or _TEXTS[decision]
    shown = "the rows' order" if names == [ROW_ORDER] else listing(names, _MOST_NAMED)
    if decision == "role" and value == "entity" and names == [ROW_ORDER]:
        text = "Each stretch of {names} has its own means"
    return f"{text.format(names=shown, value=value, s='s' * (value != '1'))} ({reason})."
