"""A progress bar for one stage of the work."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from elemspark.util.background import alongside


def progress_bar(label: str, share_done: Callable[[], float]) -> AbstractContextManager[None]:
    """On standard error: live on a terminal, and now and then in a log. A quick stage shows nothing."""
    live = sys.stderr.isatty()
    interval = 0.5 if live else 10

    def follow(done: threading.Event) -> None:
        if done.wait(interval / 2):
            return
        from tqdm import tqdm

        began = time.monotonic() - interval / 2
        while not done.is_set():
            shape = "{desc}: {percentage:3.0f}% |{bar:20}| {elapsed}"
            line = tqdm.format_meter(
                min(share_done(), 1), 1, time.monotonic() - began, prefix=label, bar_format=shape, ascii=True
            )
            print(line, end="\r" if live else "\n", file=sys.stderr, flush=True)
            done.wait(interval)
        if live:
            print("\x1b[K", end="", file=sys.stderr, flush=True)

    return alongside(follow)
