"""What a run says about itself."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from typing import Any

from elemspark.engines.base import Engine
from elemspark.estimation.adjust.accounting import Accounting
from elemspark.estimation.search.confirmation import EdgeCriteria
from elemspark.jobs.screening import Screen
from elemspark.lake.runs import Lake, Run
from elemspark.lake.store import Attempt
from elemspark.model import schemas
from elemspark.model.schemas import MODELLED
from elemspark.model.stored_plan import plan_to_tables
from elemspark.model.tables import Estimate
from elemspark.model.variables import Variable, describe
from elemspark.options.settings import Settings
from elemspark.plan.plan import Plan
from elemspark.summaries.margins import Margins
from elemspark.table.columns import Layout
from elemspark.util.notices import Notice, notices_to_record
from elemspark.util.redaction import safe_location


@dataclass
class Provenance:
    """Filled in as a job goes along."""

    inputs: list[str] = field(default_factory=list)
    locations: list[str] = field(default_factory=list)  # those in full, and those of any slices
    slices: list[str] = field(default_factory=list)
    days: list[date] = field(default_factory=list)  # of those slices that have one
    engine: str | None = None
    reader: str | None = None
    solver: str = "dense"
    asked: list[str] = field(default_factory=list)
    covariates: set[str] = field(default_factory=set)
    left_out: dict[str, str] = field(default_factory=dict)
    identifiers: set[str] = field(default_factory=set)  # that were read, and whose sums may be lacking
    weakened: list[str] = field(default_factory=list)  # the columns that a slice keeps too little of
    orders: dict[str, Sequence[str]] = field(default_factory=dict)
    plan: Plan = field(default_factory=Plan)
    notices: list[Notice] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - began

    @property
    def unread(self) -> list[Variable]:
        return [Variable(name, None, status) for name, status in self.left_out.items()]

    @property
    def origins(self) -> dict[str, list[str]]:
        """As a record has them."""
        return {
            "inputs": [safe_location(name) for name in self.inputs],
            "locations": [safe_location(name) for name in dict.fromkeys(self.locations)],
        }

    def variables(self, margins: Margins, max_levels: int) -> list[Variable]:
        named = {*self.asked, *self.covariates}
        identifiers = self.identifiers - named
        return [
            Variable(one.name, one.kind, "identifier") if one.name in identifiers else one
            for one in describe(margins, max_levels, named, self.orders, self.covariates)
        ]

    def note_identifiers(self, margins: Margins, max_levels: int) -> None:
        """Add those that these counts show. A named column with too many levels is not refused yet."""
        categories = describe(
            margins.select(margins.categorical), max_levels, set(self.asked) - margins.overflowed
        )
        self.identifiers.update(one.name for one in categories if one.status == "identifier")

    def screen(self, layout: Layout, settings: Settings) -> Screen:
        """For the categories that the user did not name. In a long table, the only one has the variables."""
        candidates = frozenset(() if settings.long else layout.categorical).difference(self.asked)
        return Screen(candidates, settings.max_levels, self.identifiers)

    def accounting(self, settings: Settings) -> Accounting:
        criteria = EdgeCriteria(settings.fdr, settings.min_weight)
        return Accounting(criteria, settings.transform, frozenset(self.covariates), settings.factors)

    def run(self, estimate: Estimate, n_rows: int, settings: Settings, kind: str = "fit") -> Run:
        run: dict[str, Any] = dict.fromkeys(schemas.RUNS.names) | estimate.chosen
        run |= {
            "kind": kind,
            "as_of": settings.as_of or datetime.now(timezone.utc),
            "method": settings.method,
            "engine": self.engine,
            "reader": self.reader,
            "solver": self.solver,
            **self.origins,
            "slices": self.slices,
            "n_rows": n_rows,
            "n_variables": sum(
                status in MODELLED for status in estimate.tables["nodes"]["status"].to_pylist()
            ),
            "n_edges": len(estimate.tables["edges"]),
            "n_leads": len(estimate.tables["leads"]) if settings.time else None,
            "settings": settings.recorded(),
            **notices_to_record(self.notices + estimate.notices),
            "seconds": self.seconds,
        }
        return Run(estimate.tables | plan_to_tables(self.plan), run)


@contextmanager
def publishing(engine: Engine, out: str | None) -> Iterator[Attempt | None]:
    """An attempt on the lake `out`, if there is one. It shows before the scan that it can be written."""
    with Lake(*engine.locate(out)).attempt() if out else nullcontext() as attempt:
        yield attempt


def published(run: Run, attempt: Attempt | None) -> Run:
    return Run(run.tables, attempt.commit(run.tables, dict(run.run))) if attempt else run
