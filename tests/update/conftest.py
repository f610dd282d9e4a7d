import pytest

from elemspark.jobs.update import catching_up, job


@pytest.fixture
def totals(monkeypatch):
    """The summaries that updates have fitted."""
    seen, estimated = [], job.estimated
    monkeypatch.setattr(
        job, "estimated", lambda summary, *rest: seen.append(summary) or estimated(summary, *rest)
    )
    return seen


@pytest.fixture
def small_parts(monkeypatch):
    """Small tables are then cut and saved as large ones are, and not planned again."""
    monkeypatch.setattr("elemspark.jobs.update.lots._LEAST_PART_CELLS", 2000)
    monkeypatch.setattr(catching_up, "_REPLANNED_CELLS", 0)
