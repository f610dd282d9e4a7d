"""What surrounds every function that runs in a Spark task, and how its failures come back."""

from __future__ import annotations

import gc
import json
import re
import sys
import zipimport
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import pyarrow as pa

from elemspark.util.errors import (
    AmbiguousDates,
    CountTooHigh,
    InputError,
    NotFinite,
    RepeatedTimes,
    UnknownZone,
)
from elemspark.util.redaction import redact

Batches = Iterable[pa.RecordBatch]

_MARK = "elemspark-input-error"
_KINDS = {
    kind.__name__: kind for kind in (AmbiguousDates, CountTooHigh, NotFinite, RepeatedTimes, UnknownZone)
}

# What Spark's messages say when the input or a setting is at fault, and the remedy for each.
_REMEDIES = {
    r"No module named 'elemspark'": "Ship the code to the executors with --py-files, or install it there.",
    r"ClassNotFoundException|DATA_SOURCE_NOT_FOUND|No FileSystem for scheme": (
        "Check the name, or add the connector with --conf spark.jars.packages=GROUP:ARTIFACT:VERSION."
    ),
    r"No suitable driver": "Add the database's driver with --conf spark.jars=FILE.",
    r"No keys available|ParquetCryptoRuntimeException": (
        "The file is encrypted. Give Spark its keys, with --conf spark.hadoop.parquet.crypto.factory.class "
        "and spark.hadoop.parquet.encryption.kms.client.class."
    ),
    r"PARQUET_TYPE_|Illegal Parquet type|PARQUET_COLUMN_DATA|Parquet column cannot be converted": (
        "Give the files' own path with --reader direct, or rewrite them with the table's types."
    ),
    r"TABLE_OR_VIEW_NOT_FOUND": "Check the table's name, and that the session has its catalog.",
    r"PATH_NOT_FOUND|UNABLE_TO_INFER_SCHEMA": "Check the path and --input-format.",
    r"FAILED_READ_FILE|READ_FILE_FOOTER|while reading file|MALFORMED_RECORD|Malformed ORC|not a Parquet": (
        "Repair or remove that file, or check --input-format; sound Parquet may need --reader direct."
    ),
    r"COLUMN_ALREADY_EXISTS": "Rename one, or add --conf spark.sql.caseSensitive=true.",
    r"CANNOT_MERGE_SCHEMAS|CANNOT_MERGE_INCOMPATIBLE": "Rewrite the files with one type for each column.",
    r"CAST_INVALID_INPUT|DIVIDE_BY_ZERO|ARITHMETIC_OVERFLOW": "Change --where, or the table's query.",
    r"spark.driver.maxResultSize": "Raise spark.driver.maxResultSize, or use --solver tiles.",
    r"Could not parse Master URL": "Give --master as local[4], spark://HOST:PORT or sc://HOST:PORT.",
    r"INVALID_CONF_VALUE": "Correct that --conf.",
}


def guarded(function: Callable[[Batches], Batches]) -> Callable[[Batches], Iterator[pa.RecordBatch]]:
    """`function`, with any InputError marked so that the driver can find it in Spark's traceback."""

    def run(batches: Batches) -> Iterator[pa.RecordBatch]:
        try:
            yield from function(batches)
        except InputError as error:
            raise RuntimeError(f"{_MARK} {type(error).__name__} {json.dumps(str(error))}") from None
        _forget_zip_importers()
        _freeze_imports()

    return run


def _forget_zip_importers() -> None:
    """Spark invalidates the import caches before each task, and up to Python 3.12 every cached importer then
    reads its archive's index again: a fifth of a second for PySpark's own. Python remakes them on demand.
    """
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]


@cache
def _freeze_imports() -> None:
    """A worker collects its garbage after each task, and would look through all that its libraries made."""
    gc.collect()
    gc.freeze()


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a Spark failure that the user can mend into an InputError with no Java or Python trace."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        text = str(error)
        if marked := re.search(rf'{_MARK} (\w+) (".*")', text):
            raise _KINDS.get(marked[1], InputError)(json.loads(marked[2])) from error
        for pattern, remedy in _REMEDIES.items():
            if line := re.search(rf"^.*(?:{pattern}).*$", text, re.MULTILINE):
                raise InputError(f"{redact(headline(line[0]))} {remedy}") from error
        raise


def headline(message: object) -> str:
    """The first line of a JVM message, without class names and codes."""
    line = re.split(r"(?:[\w$]+\.)+\w*(?:Exception|Error): ", str(message).strip().split("\n")[0])[-1]
    return re.sub(r"^\[[A-Z_.]+\] | ?SQLSTATE.*", "", line)[:500].strip().rstrip(".;") + "."
