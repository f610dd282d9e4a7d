"""Under Spark Connect, the files that the server sees. The client learns of them only through queries."""

from __future__ import annotations

import builtins
import re
from collections import defaultdict
from typing import Any, NoReturn
from urllib.parse import unquote

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from elemspark.engines.spark.compat import collect
from elemspark.sources.paths import LOGS, TRANSACTION, fixed_part, literal
from elemspark.util.errors import InputError
from elemspark.util.files import Entry, split_uri

_ABSENT = "_elemspark_absent"


class ServerFiles:
    """Implements the reading half of `files.Files`. Of the hidden names, it lists only tables' logs."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._folders: dict[str, list[Entry]] = {}
        self._maybe_marked: dict[str, str] = {}  # a pattern for each such folder and its likes

    def full(self, location: str) -> str:
        """As the server spells it, which it tells only of a path that it cannot find."""
        base = fixed_part(f"{location.rstrip('/')}/")
        base = base if location.startswith(f"{base}/") or base == location.rstrip("/") else ""
        is_bare = not base and not location.startswith("/")  # a pattern in the working folder
        try:
            self._files(f"{'.' if is_bare else base}/{_ABSENT}").schema  # noqa: B018 - which asks the server
        except AnalysisException as error:
            if absence := re.search(rf"does not exist: (.*)/{_ABSENT}", str(error)):
                return (absence[1] + "/" * is_bare + location[len(base) :]).rstrip("/")
        return location

    def stat(self, path: str) -> Entry | None:
        if (rows := self._found(literal(path), 1)) is None:
            return None
        if rows and _same(rows[0]["path"], path):
            return Entry(path, False, rows[0]["length"], 0)
        return Entry(path, True, 0, 0)

    def list(self, folder: str) -> list[Entry]:
        if folder not in self._folders:
            self._list_below(folder)
        if level := self._maybe_marked.get(folder):
            self._require_listed_truly(level)
            self._maybe_marked = {
                one: marked_level for one, marked_level in self._maybe_marked.items() if marked_level != level
            }
        return self._folders[folder]

    def read(self, path: str, most: int | None = None) -> pa.Buffer:
        if not most:
            if not (rows := self._found(literal(path), 1, "content")):
                raise FileNotFoundError(f"{path} is not on the server")
            return pa.py_buffer(rows[0]["content"])
        # As lines, which Spark unpacks and leaves undecoded, so that a large file is not read whole.
        lines, n_lines = self._spark.read.text(literal(path), lineSep="\n").selectExpr("binary(value)"), 100
        while True:
            head = collect(lines.limit(n_lines))[0].to_pylist()
            if len(text := b"\n".join([*head, b""])) >= most or len(head) < n_lines:
                return pa.py_buffer(text[:most])
            n_lines *= 2 * most // len(text)

    def _refuse(self, *_: object) -> NoReturn:
        raise OSError("under Spark Connect the client writes, and only the server reaches that store")

    write = move = replace = rename_folder = share_access = sync = delete = remove_if_empty = _refuse

    def can_rename_to(self, folder: str) -> bool:
        return False

    def for_tasks(self, *, writing: bool = False) -> None:
        return None

    def _files(self, pattern: str) -> DataFrame:
        return self._spark.read.format("binaryFile").option("recursiveFileLookup", True).load(pattern)

    def _found(self, pattern: str, most: int, *more: str) -> builtins.list[dict[str, Any]] | None:
        try:
            return builtins.list(
                collect(self._files(pattern).select("path", "length", *more).limit(most)).to_pylist()
            )
        except AnalysisException as error:
            if "PATH_NOT_FOUND" not in str(error):
                raise
            return None

    def _list_below(self, top: str) -> None:
        """Spark lists a whole tree at once. Files of no bytes are in its plan, but not in its rows."""
        inside = defaultdict[str, dict[str, Entry]](dict, {top: {}})
        if (rows := self._found(literal(top), 2**31 - 1)) is not None:
            sizes = {split_uri(unquote(uri))[1]: 0 for uri in self._files(literal(top)).inputFiles()}
            for within, size in (sizes | {split_uri(row["path"])[1]: row["length"] for row in rows}).items():
                entry = Entry(split_uri(top)[0] + within, False, size, 0)
                while entry.path.startswith(f"{top}/"):
                    inside[folder := entry.path.rsplit("/", 1)[0]][entry.path] = entry
                    entry = Entry(folder, True, 0, 0)
        for depth in {folder[len(top) :].count("/") for folder in inside}:
            level = literal(top) + "/*" * depth
            folders = [one for one in inside if one[len(top) :].count("/") == depth]
            if self._found(f"{level}/{{{','.join(LOGS)}}}", 0) is not None:
                for folder in folders:
                    logs = (self.stat(f"{folder}/{name}") for name in LOGS)
                    inside[folder] |= {log.path: log for log in logs if log}
            self._maybe_marked |= {
                folder: level for folder in folders if any(map(TRANSACTION.search, inside[folder]))
            }
        self._folders |= {
            folder: [children[path] for path in sorted(children)] for folder, children in inside.items()
        }

    def _require_listed_truly(self, level: str) -> None:
        """Databricks, which alone has this function, lists only the files that are committed."""
        is_marked = self._found(f"{level}/_{{started,committed}}_*", 0) is not None
        if is_marked and not self._spark.catalog.functionExists("current_version"):
            raise InputError(
                f"{level} has the commit marks of Databricks, which Spark Connect cannot read, so the "
                "rows that count are not known. Run this under spark-submit."
            )


def _same(first: str, second: str) -> bool:
    return split_uri(first)[1] == split_uri(second)[1]
