"""The links of a column's chain. Each says what is done to the cells; `table/cells.py` does it."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from elemspark.plan.knots import Knots


@dataclass(frozen=True)
class MissingCodes:
    """A cell that holds one of these `codes` is missing."""

    codes: frozenset[str]


@dataclass(frozen=True)
class LogRatio:
    """A part of a whole becomes its log, less the mean log of its row's parts."""


@dataclass(frozen=True, eq=False)
class NormalScores:
    """A number becomes the normal score of its rank. The `knots` are None until a pass has fitted them."""

    knots: Knots | None = None


@dataclass(frozen=True)
class AddedTerms:
    """A number gets more columns beside it: its curves or its log."""

    terms: tuple[str, ...]


Transform = MissingCodes | LogRatio | NormalScores | AddedTerms
Chain = tuple[Transform, ...]  # in the order above, and each kind at most once


def with_codes(chain: Chain, codes: Iterable[str]) -> Chain:
    """Add missing codes to a chain."""
    known = [code for link in chain if isinstance(link, MissingCodes) for code in link.codes]
    rest = tuple(link for link in chain if not isinstance(link, MissingCodes))
    every_code = frozenset([*known, *codes])
    return (MissingCodes(every_code), *rest) if every_code else rest


def code_numbers(codes: frozenset[str]) -> list[float]:
    """Each also as float32 holds it, since readers differ in when they widen a column."""
    numbers = []
    for code in codes:
        with suppress(ValueError), np.errstate(over="ignore"):
            numbers += [float(code), float(np.float32(code))]
    return numbers
