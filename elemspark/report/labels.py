"""The short texts of a picture: names that stay distinct, and lags in units of time."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from elemspark.model.model import Model
from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.step import Step

_MOST_LETTERS, _FEWEST_LETTERS = 24, 10
_KEPT_AT_EACH_END = 5  # letters, where the middle of a name must be shown too
_WORD_BEGUN = re.compile(r"[^\W_]{0,6}$")
_WORD_ENDING = re.compile(r"[^\W_]{0,6}")


def short_names(names: Sequence[str], most: int = _MOST_LETTERS) -> list[str]:
    """Shorten distinct names to about `most` letters, and keep them distinct.

    A long name loses its middle. Names that would then look alike show the part in which they differ.
    """
    alike = defaultdict(list)
    for name in names:
        alike[name if len(name) <= most else f"{name[: (most - 1) // 2]}…{name[-(most // 2) :]}"].append(name)
    labels: dict[str, str] = {}
    for label, group in alike.items():
        labels.update(zip(group, _told_apart(group, most) if len(group) > 1 else [label], strict=True))
    counts = Counter(labels.values())  # a name may itself hold the mark of a cut
    return [labels[name] if counts[labels[name]] == 1 else name for name in names]


def _told_apart(names: Sequence[str], most: int) -> list[str]:
    head = _shared_start(names)
    tail = _shared_start([name[len(head) :][::-1] for name in names])[::-1]
    middles = [name[len(head) : len(name) - len(tail)] for name in names]
    # The word in which they differ is shown whole.
    [begun, *_], [ending, *_] = _WORD_BEGUN.findall(head), _WORD_ENDING.findall(tail)
    head, tail = head.removesuffix(begun), tail.removeprefix(ending)
    head = head if len(head) <= _KEPT_AT_EACH_END + 1 else f"{head[:_KEPT_AT_EACH_END]}…"
    tail = tail if len(tail) <= _KEPT_AT_EACH_END + 1 else f"…{tail[-_KEPT_AT_EACH_END:]}"
    room = max(most - len(head + begun + ending + tail), _FEWEST_LETTERS)
    return [head + begun + middle + ending + tail for middle in short_names(middles, room)]


def _shared_start(texts: Sequence[str]) -> str:
    first, last = min(texts), max(texts)
    return first[: next((i for i, letter in enumerate(first) if letter != last[i]), len(first))]


def lag_texts(network: Model, lag: int) -> tuple[str, str]:
    """Say how long a lag lasts: in words, such as "6 minutes", and for a picture, such as "6min"."""
    step, time = Step.parse(network.run["step"]), network.fitted_plan.time
    span = replace(step, length=lag * step.length, closed=())
    if not step.dated:
        plural = "" if span.length == 1 else "s"
        return f"{span} row{plural}" if time == ROW_ORDER else f"{span} unit{plural} of {time}", str(span)
    if step.closed:
        return f"{lag} working day{'' if lag == 1 else 's'}", f"{lag}d"
    return span.in_words(), str(span)
