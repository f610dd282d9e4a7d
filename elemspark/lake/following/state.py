"""The folder `_update` of a lake: the last ledger, and the slices that it names."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from elemspark.lake.following.ledger import Ledger
from elemspark.lake.following.stored_ledger import Ledgers, ledger_contents
from elemspark.lake.runs import Lake
from elemspark.lake.slices import Slice, Slices, slice_contents
from elemspark.lake.store import Pruned
from elemspark.summaries.summary import Summary

_GRACE_SECONDS = 3600  # after which an attempt that has written nothing is dead


class State:
    """For one update, which `began` under that id. `ledger` is the last one then, less its lost slices."""

    def __init__(self, lake: Lake, began: str) -> None:
        self._slices = Slices(lake.files, f"{lake.root}/_update/sums")
        self._ledgers = Ledgers(lake.files, f"{lake.root}/_update/progress")
        self._own: set[str] = set()
        self._began, record = began, self._ledgers.latest()
        self._parent = record and record["ledger_id"]
        self._last: tuple[str, Summary] | None = None
        self.ledger = (
            self._ledgers.load(record).with_slices(set(self._slices.committed())) if record else None
        )

    def save(self, summary: Summary) -> str:
        """Commit a slice. It counts once a ledger names it."""
        tables, record = slice_contents(summary)
        with self._slices.attempt() as attempt:
            attempt.commit(tables, record)
        self._own.add(attempt.id)
        self._last = attempt.id, summary
        return attempt.id

    def load(self, slice_id: str) -> Summary:
        if self._last and self._last[0] == slice_id:
            return self._last[1]
        return Slice(self._slices, self._slices.record(slice_id)).summary()

    def n_new(self, ids: Sequence[str]) -> int:
        """Count the last of these slices that this update has saved."""
        return len(list(takewhile(self._own.__contains__, reversed(ids))))

    def commit(self, ledger: Ledger) -> None:
        """Then remove what it replaces, since the sums of deleted rows must not linger."""
        if max(self._ledgers.committed(), default=None) != self._parent:
            raise Pruned("Other updates keep overtaking this one. Run it again.")
        with self._ledgers.attempt() as attempt:
            attempt.commit(*ledger_contents(ledger))
        with suppress(OSError):  # what cannot be removed now is left for the next update
            for key in self._ledgers.committed():
                if key < attempt.id:
                    self._ledgers.remove(key)
            for key in set(self._slices.committed()) - ledger.slice_ids:
                if key < self._began or key in self._own:
                    self._slices.remove(key)
            for store in (self._slices, self._ledgers):
                for key in store.abandoned(_GRACE_SECONDS):
                    store.discard(key)
