"""Which files a folder or a glob stands for: Hadoop's patterns, less what a table's own log rules out."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from elemspark.util.errors import InputError, listing
from elemspark.util.files import Entry, Files, split_uri

# A folder with one of these holds files that are no longer, or not yet, part of the table.
LOGS = {"_delta_log": "delta", ".hoodie": "hudi", "_spark_metadata": "streaming"}

Table = tuple[str, str]  # one with a log: its format, and its root

_OUTLYING = re.compile(r"[*?\[{\\]")
TRANSACTION = re.compile(r"-tid-(\d+)-")  # in the name of a file that Databricks wrote


def fixed_part(pattern: str) -> str:
    """The deepest folder that a pattern spells out."""
    return _OUTLYING.split(pattern)[0].rsplit("/", 1)[0]


def literal(path: str) -> str:
    """A path in which Hadoop will see no wildcard."""
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", path)


def matching(files: Files, path: str) -> list[Entry]:
    """What has that name, or else matches it as a pattern."""
    return [entry] if (entry := files.stat(path)) else glob(files, path, {})


def glob(files: Files, pattern: str, tables: dict[str, str]) -> list[Entry]:
    """`tables` gains the format of each one with a log that the pattern passes through, by its root."""
    return _matches(files, pattern, tables) if _OUTLYING.search(pattern) else []


def _matches(files: Files, pattern: str, tables: dict[str, str]) -> list[Entry]:
    if choice := re.search(r"(?<!\\)\{([^{}]*)\}", pattern):
        options = (
            pattern[: choice.start()] + option + pattern[choice.end() :] for option in choice[1].split(",")
        )
        return list(
            {entry.path: entry for option in options for entry in _matches(files, option, tables)}.values()
        )
    base = fixed_part(pattern)
    tables.update({root: form for form, root in enclosing_tables(files, base)})
    found = [Entry(base, True, 0, 0)]
    for part in map(_for_fnmatch, pattern[len(base) + 1 :].split("/")):
        folders, found = [entry.path for entry in found if entry.is_folder], []
        for folder in folders:
            entries = files.list(folder)
            if form := _format_among(files, entries):
                tables[folder] = form
            found += [entry for entry in _committed(files, entries) if fnmatchcase(entry.name, part)]
    return found


def data_files(files: Files, folder: Entry) -> list[Entry]:
    """Of a folder and its partitions."""
    everything = files.list(folder.path)
    entries = _committed(files, everything)
    odd = [entry.name for entry in entries if entry.is_folder and "=" not in entry.name]
    if form := _format_among(files, everything):
        raise InputError(f"{folder.path} is a {form} table of its own. Give its path alone.")
    if odd:
        raise InputError(
            f"{folder.path} holds folders that are not partitions (NAME=VALUE): {listing(odd, 3)}. Give the "
            "folder of one table, or a glob of the files to read."
        )
    return [
        found for entry in entries for found in (data_files(files, entry) if entry.is_folder else [entry])
    ]


def enclosing_tables(files: Files, folder: str) -> Iterator[Table]:
    """Those at a folder or above it. A log lies at the root alone, and a partition may have any name."""
    store, path = split_uri(folder)
    while True:
        with suppress(OSError):  # a user may see a folder, and not those above it
            marks = (files.stat(f"{store}{path}/{name}") for name in (*LOGS, "metadata"))
            if form := _format_among(files, filter(None, marks)):
                yield form, store + path
        if not path:
            return
        path = path.rpartition("/")[0]


def _format_among(files: Files, entries: Iterable[Entry]) -> str | None:
    for entry in entries:
        if entry.name in LOGS:
            return LOGS[entry.name]
        if entry.name == "metadata" and entry.is_folder:
            names = (one.name.removesuffix(".gz") for one in files.list(entry.path))
            if any(name.endswith(".metadata.json") for name in names):
                return "iceberg"
    return None


def _committed(files: Files, entries: list[Entry]) -> list[Entry]:
    """The visible entries of one folder.

    Databricks writes `_started_ID` before a job's files. `_committed_ID` then lists those that count as
    `added`, and those of earlier jobs that it `removed`. The others stay until a vacuum.
    """
    jobs, added, removed = set[str](), set[str](), set[str]()
    for entry in entries:
        if mark := re.fullmatch(r"_(started|committed)_(\w+)", entry.name):
            jobs.add(mark[2])
            if mark[1] == "committed":
                try:
                    changes = json.loads(files.read(entry.path).to_pybytes())
                except ValueError as error:
                    raise InputError(
                        f"{entry.path} is cut short, so the rows that count are not known. Wait for the job "
                        "that writes it, or run that again."
                    ) from error
                added.update(changes.get("added", ()))
                removed.update(changes.get("removed", ()))

    def counts(name: str) -> bool:
        job = TRANSACTION.search(name)
        return name not in removed and (name in added or not job or job[1] not in jobs)

    # Hadoop's copies in progress, and what stands for a folder on an object store.
    folders = {entry.path for entry in entries if entry.is_folder}
    return [
        entry
        for entry in entries
        if not (entry.is_hidden or entry.name.endswith(("._COPYING_", "_$folder$")))
        and (entry.is_folder or (counts(entry.name) and entry.path not in folders))
    ]


def _for_fnmatch(part: str) -> str:
    """Hadoop also negates a set with ^, and escapes with a backslash."""

    def translated(token: re.Match[str]) -> str:
        if token[1]:
            return f"[{token[1]}]" if token[1] in "*?[" else token[1]
        return re.sub(r"^\[\^", "[!", token[0])

    return re.sub(r"\\(.)|\[[^]]+\]", translated, part)
