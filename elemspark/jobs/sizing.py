"""Work out from a table's width, before the scan, which solver can take it."""

from dataclasses import replace

from elemspark.covariance.evidence import DENSE_COPIES, NO_COUNTS
from elemspark.options.settings import Settings
from elemspark.table.columns import Layout, numeric_layout
from elemspark.table.terms import CURVES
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


def with_room_for_terms(layout: Layout, settings: Settings) -> Layout:
    """With as many more numbers as the curves make."""
    extra = len(CURVES) * len(layout.numeric) * (settings.transform == "curves")
    return replace(layout, columns=layout.columns + numeric_layout([""] * extra).columns) if extra else layout


def choose_solver(layout: Layout, settings: Settings, obstacle: str | None) -> str:
    solver, transform = settings.solver, settings.transform
    if solver != "tiles" and obstacle is None:
        return "dense"
    if solver == "dense":
        raise InputError(f"The dense solver cannot run: {obstacle}. Raise that limit, or use --solver auto.")
    cause = f"The dense solver cannot run: {obstacle}. " if obstacle else ""
    if settings.by or settings.missing == "level":
        option = "--by" if settings.by else "--missing level"
        raise InputError(f"{cause}The tile solver has no {option}. Remove it, or give the dense solver room.")
    if settings.method == "elementary" and set(layout.categorical) - set(layout.covariates):
        raise InputError(f"{cause}{NO_COUNTS}")
    if transform not in ("none", "rank"):
        raise InputError(
            f"{cause}The tile solver has no {transform} transform. Remove it, or give the dense solver room."
        )
    return "tiles"


def level_budget(memory_bytes: float, local_tasks: int) -> float:
    """The bytes that one task's counts of levels may take; merging holds about three such at once."""
    return memory_bytes / (3 * max(local_tasks, 1))
