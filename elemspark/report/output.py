"""Writing a page or an export, which may replace an earlier one but never the rows that it describes."""

from __future__ import annotations

import os
from contextlib import suppress

from elemspark.errors import InputError
from elemspark.lake.files import Entry, Files, is_local, locate, split_uri, write_output
from elemspark.lake.runs import Run
from elemspark.sources.paths import matching


def write_view(network: Run, files: Files, path: str, content: bytes) -> None:
    with suppress(OSError):  # then the write tells what is wrong
        if files.stat(path) and (source := _input_with(network, files, path)):
            raise InputError(f"{path} is among the rows of this run, from {source}. Choose another --out.")
    write_output(files, path, content)


def _input_with(network: Run, files: Files, path: str) -> str | None:
    """The run's input that holds this file, if one does. Format 1 has its inputs only as they were typed."""
    store, target = split_uri(path)
    for source in network.run["locations"] or network.run["inputs"]:
        if is_local(path) and is_local(source):
            full = locate(source)[1]
        elif store and split_uri(source)[0].partition(":")[2] == store.partition(":")[2]:  # s3 is s3a
            full = store + split_uri(source)[1].rstrip("/")
        else:
            continue
        if any(_holds(root, store + target) for root in matching(files, full)):
            return str(source)
    return None


def _holds(root: Entry, path: str) -> bool:
    """Links count, and so does another letter case on a disk that ignores it."""
    if not is_local(path):
        return f"{path}/".startswith(f"{root.path}/")
    below = (os.path.join(top, name) for top, _, names in os.walk(root.path) for name in names)
    return any(os.path.exists(one) and os.path.samefile(one, path) for one in (root.path, *below))
