"""How much may be read into memory."""

from __future__ import annotations

from dataclasses import dataclass

from elemspark.util.errors import InputError

MOST_BYTES = 2**30


@dataclass
class Allowance:
    """Counts the bytes of one input's files, as they are once unpacked."""

    spent: float = 0

    @property
    def left(self) -> int:
        return int(MOST_BYTES - self.spent)

    def require(self, n_bytes: float, path: str) -> None:
        if n_bytes > self.left:
            raise InputError(
                f"With {path}, the input unpacks to more than {MOST_BYTES / 2**30:g} GiB, the limit for "
                "files that are read whole. Save it as Parquet, CSV or JSON Lines, which have no limit; CSV "
                "may be gzipped."
            )

    def spend(self, n_bytes: float, path: str) -> None:
        self.require(n_bytes, path)
        self.spent += n_bytes
