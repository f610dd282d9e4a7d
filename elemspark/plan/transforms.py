"""The links of a column's chain. Each says what is done to the cells; `table/cells.py` does it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

import numpy as np

from elemspark.plan.knots import Knots

FLAT_GAUGE = 0.01  # of its mean. A series that moves by less says little of how far it can move
LOG_ABOVE = "log above "


@dataclass(frozen=True)
class MissingCodes:
    """A cell that holds one of these `codes` is missing."""

    codes: frozenset[str]


@dataclass(frozen=True)
class Spellings:
    """A level that differs from one of these `levels` only in case, spaces or Unicode form becomes it."""

    levels: frozenset[str]


@dataclass(frozen=True)
class LogRatio:
    """A part of a whole becomes its log, less the mean log of its row's parts."""


@dataclass(frozen=True)
class Logarithm:
    """A number becomes log((x + √(x² + floor²))/2). That is log x well above the `floor`, and takes 0 too."""

    floor: float

    def __str__(self) -> str:
        return f"{LOG_ABOVE}{self.floor:g}"


@dataclass(frozen=True, eq=False)
class NormalScores:
    """A number becomes the normal score of its rank. The `knots` are None until a pass has fitted them."""

    knots: Knots | None = None


@dataclass(frozen=True)
class AddedTerms:
    """A number gets more columns beside it: its curves or its log."""

    terms: tuple[str, ...]


Transform = Spellings | MissingCodes | LogRatio | Logarithm | NormalScores | AddedTerms
Chain = tuple[Transform, ...]  # in the order above, and each kind at most once


def with_link(chain: Chain, link: Transform) -> Chain:
    """Add a link in its place. Codes and spellings join those that the chain has, and any other replaces."""
    for known in chain:
        if isinstance(known, MissingCodes) and isinstance(link, MissingCodes):
            link = MissingCodes(known.codes | link.codes)
        elif isinstance(known, Spellings) and isinstance(link, Spellings):
            link = Spellings(known.levels | link.levels)
    by_kind = {type(one): one for one in (*chain, link)}
    return tuple(by_kind[kind] for kind in get_args(Transform) if kind in by_kind)


def code_words(codes: Iterable[str]) -> list[str]:
    """Those that a reader of text must know. Numbers wait for the decoder, so that a condition sees them."""
    return [code for code in codes if not code_numbers(frozenset([code]))]


def code_numbers(codes: frozenset[str]) -> list[float]:
    """Each also as float32 holds it, since readers differ in when they widen a column."""
    numbers = []
    for code in codes:
        with suppress(ValueError), np.errstate(over="ignore"):
            numbers += [float(code), float(np.float32(code))]
    return numbers
