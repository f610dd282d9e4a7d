"""Work out from a table's width, before the scan, which solver can take it."""

from elemspark.covariance.evidence import DENSE_COPIES
from elemspark.errors import InputError, listing
from elemspark.settings import Settings
from elemspark.table.columns import Layout


def dense_obstacle(layout: Layout, settings: Settings, local_tasks: int, result_limit: float) -> str | None:
    """Why the whole matrix cannot be held, if it cannot. `local_tasks` share the driver's machine."""
    # A categorical column has at least two levels, and a count takes 12 bytes.
    matrix = (
        8 * len(layout.numeric) ** 2
        + 32 * len(layout.numeric) * len(layout.categorical)
        + 48 * len(layout.categorical) ** 2
    )
    needed = matrix * max(DENSE_COPIES + 1, 3 * local_tasks)
    if needed > settings.memory_bytes:
        return (
            f"{layout.width:,} variables need {needed / 2**30:.3g} GiB for their p x p matrices, and "
            f"--memory allows {settings.memory_bytes / 2**30:.3g}"
        )
    if 0.55 * matrix > result_limit:  # the upper triangle, in whole tiles
        return f"the statistics of {layout.width:,} variables exceed spark.driver.maxResultSize"
    return None


def choose_solver(layout: Layout, settings: Settings, obstacle: str | None) -> str:
    if settings.solver != "tiles" and obstacle is None:
        return "dense"
    if settings.solver == "dense":
        raise InputError(f"The dense solver cannot run: {obstacle}. Raise that limit, or use --solver auto.")
    cause = f"The dense solver cannot run: {obstacle}. " if obstacle else ""
    if layout.categorical:
        raise InputError(
            f"{cause}The tile solver takes numeric variables only, not {listing(layout.categorical, 3)}. "
            "Leave those out with --exclude, name booleans in --numeric, or give the dense solver room."
        )
    if settings.transform == "rank":
        raise InputError(
            f"{cause}The tile solver has no rank transform. Remove it, or give the dense solver room."
        )
    return "tiles"


def level_budget(settings: Settings, local_tasks: int) -> float:
    """The bytes that one task's counts of levels may take; merging holds about three such at once."""
    return settings.memory_bytes / (3 * max(local_tasks, 1))
