"""The files of SPSS, Stata and SAS, whose numbers may have labels."""

from __future__ import annotations

import io
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.sources.bounded.limit import Allowance
from elemspark.sources.formats import extension_of
from elemspark.sources.source import Reading
from elemspark.util.errors import InputError
from elemspark.util.names import meaning

_READERS = {
    "spss": "read_sav",
    "por": "read_por",
    "stata": "read_dta",
    "sas": "read_sas7bdat",
    "xpt": "read_xport",
}


def labelled_table(
    content: bytes, path: str, format: str, encoding: str | None, reading: Reading, allowance: Allowance
) -> pa.Table:
    """Declared missing values are null. A column is of levels where most of its values have labels."""
    try:
        import pyreadstat
    except ImportError as error:
        raise InputError(
            f"Files of SPSS, Stata and SAS, such as {path}, need the extra elemspark[stats]. Install it, or "
            "run `pip install pyreadstat`."
        ) from error
    read = getattr(pyreadstat, _READERS.get(extension_of(path), _READERS[format]))
    options = {"encoding": encoding} if encoding and extension_of(path) != "por" else {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _, about = read(io.BytesIO(content), metadataonly=True, **options)
            allowance.require(8 * (about.number_rows or 0) * about.number_columns, path)
            frame, about = read(io.BytesIO(content), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Save it again; or, if its text is not UTF-8, add --option "
            "encoding=ISO-8859-1."
        ) from error
    names = list(frame.columns)
    as_text, as_numbers, codes = reading.as_text(names), reading.as_numbers(names), reading.codes(names)
    columns = {name: _plain(pa.array(frame[name], from_pandas=True)) for name in names}
    for name, labels in about.variable_value_labels.items():
        values = [value for value in columns[name].unique().to_pylist() if value is not None]
        if name in as_text or (
            name not in as_numbers and 2 * sum(map(labels.__contains__, values)) > len(values)
        ):
            is_ordered = about.variable_measure.get(name) == "ordinal"
            columns[name] = _levels(columns[name], values, labels, codes.get(name, ()), is_ordered)
    return pa.table(columns)


def _plain(array: pa.Array) -> pa.Array:
    """These formats have no null for text, and SPSS and SAS no type for whole numbers."""
    if pa.types.is_string(array.type):
        return pc.if_else(pc.equal(array, ""), None, array)
    is_whole = pa.types.is_floating(array.type) and pc.all(pc.equal(array, pc.floor(array))).as_py()
    return array.cast(pa.int64()) if is_whole and pc.max(pc.abs(array)).as_py() < 2**53 else array


def _levels(
    array: pa.Array, values: list[Any], labels: Mapping[Any, str], codes: Collection[str], is_ordered: bool
) -> pa.Array:
    """A value with no label stands for itself, and one among the missing `codes` for nothing."""
    missing = set(map(meaning, codes))
    values = sorted(value for value in values if meaning(str(value)) not in missing)
    levels = pa.array([labels.get(value) or str(value) for value in values], pa.string()).dictionary_encode()
    indices = levels.indices.take(pc.index_in(array, pa.array(values, array.type)))
    return pa.DictionaryArray.from_arrays(indices, levels.dictionary, ordered=is_ordered)
