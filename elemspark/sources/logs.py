"""The log of a Delta or an Iceberg table, where the extra that reads it is installed."""

from __future__ import annotations

from typing import Protocol

from elemspark.sources.listing import Listing
from elemspark.sources.live import LiveFiles
from elemspark.util.errors import NeedsSpark


class Log(Protocol):
    @property
    def version(self) -> int:
        """The current one, when the log was opened."""

    def files(self, version: int) -> LiveFiles: ...

    def compactions(self, since: int) -> list[tuple[int, int]]:
        """List the versions before and after each later commit that only moved rows between files."""


def log_of(listed: Listing) -> Log:
    """Raises NeedsSpark where this process cannot read it."""
    if listed.format not in ("delta", "iceberg") or listed.files.for_tasks() is None:
        raise NeedsSpark(f"{listed.base} is a {listed.format} table that only its own reader can list")
    try:
        if listed.format == "delta":
            from elemspark.sources.delta import DeltaLog

            return DeltaLog(listed)
        from elemspark.sources.iceberg import IcebergLog

        return IcebergLog(listed)
    except ImportError as error:
        raise NeedsSpark(
            f"{listed.base} is a {listed.format} table, and the extra elemspark[{listed.format}] is not "
            "installed"
        ) from error
