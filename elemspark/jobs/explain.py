"""Explain an incident's rows by a run."""

from __future__ import annotations

from typing import Any

from elemspark.engines.base import Engine
from elemspark.jobs.judging import inspected, judgeable
from elemspark.jobs.launch import on_engine
from elemspark.jobs.opening import no_rows
from elemspark.model.model import Model
from elemspark.monitoring.causes import Grouping, ranked_causes
from elemspark.monitoring.explanation import Explanation
from elemspark.monitoring.suspects import Suspects
from elemspark.options.settings import Settings


def explained(
    model: Model, data: Any, group: str | None, settings: Settings, for_a_page: bool
) -> Explanation:
    def job(engine: Engine) -> Explanation:
        rows = judgeable(engine, model, data, (), settings, timed=True)
        monitor, names = rows.monitor, rows.monitor.scorer.names
        grouping = Grouping.from_pattern(names, group, settings.known or ())
        found = inspected(engine, rows, with_timeline=True, with_values=for_a_page)
        if found.timeline is None:
            raise no_rows(rows.decoder.plan, bool(settings.where))
        causes = ranked_causes(
            Suspects.from_timeline(found.timeline, monitor, found.tally), grouping, model, names
        )
        return Explanation(model, monitor, causes, found.tally, found.timeline, rows.clock, rows.dated)

    return on_engine(job, settings, data)
