"""Work out from a table's width, before the scan, which solver can take it."""

from dataclasses import replace

from elemspark.covariance.solvers import DENSE_COPIES
from elemspark.jobs.refusals import options_for
from elemspark.options.settings import Settings
from elemspark.plan.conflicts import TILES, require_compatible
from elemspark.plan.plan import Plan
from elemspark.table.columns import Layout, numeric_layout
from elemspark.util.errors import InputError


def dense_obstacle(layout: Layout, memory_bytes: float, local_tasks: int, result_limit: float) -> str | None:
    """Why the whole matrix cannot be held, if it cannot. `local_tasks` share the driver's machine."""
    # A categorical column has at least two levels, and a count takes 12 bytes.
    matrix = (
        8 * len(layout.numeric) ** 2
        + 32 * len(layout.numeric) * len(layout.categorical)
        + 48 * len(layout.categorical) ** 2
    )
    needed = matrix * max(DENSE_COPIES + 1, 3 * local_tasks)
    if needed > memory_bytes:
        return (
            f"{layout.width:,} variables need {needed / 2**30:.3g} GiB for their p x p matrices, and "
            f"--memory allows {memory_bytes / 2**30:.3g}"
        )
    if 0.55 * matrix > result_limit:  # the upper triangle, in whole tiles
        return f"the statistics of {layout.width:,} variables exceed spark.driver.maxResultSize"
    return None


def with_room_for_terms(layout: Layout, plan: Plan) -> Layout:
    """With as many more numbers as the terms make."""
    extra = sum(map(len, plan.terms.values())) if plan.transform == "curves" else 0
    return replace(layout, columns=layout.columns + numeric_layout([""] * extra).columns) if extra else layout


def choose_solver(layout: Layout, plan: Plan, settings: Settings, obstacle: str | None) -> str:
    if settings.solver != "tiles" and obstacle is None:
        return "dense"
    if settings.solver == "dense":
        raise InputError(f"The dense solver cannot run: {obstacle}. Raise that limit, or use --solver auto.")
    options = options_for(settings, plan, len(set(layout.categorical) - set(layout.covariates)))
    require_compatible(options | {TILES}, f"This table needs the tile solver, as {obstacle}. ")
    return "tiles"


def level_budget(memory_bytes: float, local_tasks: int) -> float:
    """The bytes that one task's counts of levels may take; merging holds about three such at once."""
    return memory_bytes / (3 * max(local_tasks, 1))
