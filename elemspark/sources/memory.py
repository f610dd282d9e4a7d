"""Tables that are already in this process: pandas, Arrow, NumPy, SciPy and AnnData."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from scipy import sparse

from elemspark.plan.transforms import code_words
from elemspark.sources.source import Reading, Request, Source
from elemspark.table.columns import require_distinct
from elemspark.table.drift import conformed
from elemspark.table.parts import annotation, named_array
from elemspark.table.text import are_numbers, parse_numbers
from elemspark.util.errors import InputError, listing
from elemspark.util.notices import notice_on

_CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)


@dataclass(frozen=True)
class MemoryFile:
    """Implements `source.File`. The `sparse` columns of pandas are filled out a batch at a time."""

    table: pa.Table
    sparse: Mapping[str, Any]

    @property
    def chunk_rows(self) -> Sequence[float]:
        return [self.table.num_rows]

    @property
    def partitions(self) -> Mapping[str, pa.Scalar]:
        return {}

    def read(self, chunks: range, request: Request) -> Iterator[pa.RecordBatch]:
        start, thin = 0, self.sparse.keys() & set(request.schema.names)
        for rows in self.table.select(request.schema.names).to_batches(request.batch_rows):
            if thin:
                span = slice(start, start := start + rows.num_rows)
                columns = dict(zip(rows.schema.names, rows.columns, strict=True))
                columns |= {
                    name: pa.array(self.sparse[name][span].to_dense(), from_pandas=True) for name in thin
                }
                rows = conformed(columns, rows.num_rows, request.schema)
            yield rows


def is_pandas_frame(data: Any) -> bool:
    """Told without importing pandas, and by the type: a DataFrame of Spark Connect has any attribute."""
    return hasattr(type(data), "iloc") and hasattr(data, "columns")


@dataclass(frozen=True)
class Named:
    """A matrix, and the names of its columns."""

    matrix: Any
    names: list[str]

    @classmethod
    def wrap(cls, data: Any, names: Iterable[object] | None) -> Any:
        """`data` itself, where there are no `names`."""
        if names is None:
            return data
        if not (sparse.issparse(data) or isinstance(data, np.ndarray)):
            raise InputError("`names` is for a NumPy or SciPy matrix, as a table has its own. Remove it.")
        texts = [names] if isinstance(names, str) else [str(name) for name in names]
        if data.shape[1:] != (len(texts),):
            raise InputError(
                f"There are {len(texts):,} `names` for a matrix of the shape {data.shape}. Give one a column."
            )
        require_distinct(texts, "`names`")
        return cls(data, texts)


def open_memory(data: Any, reading: Reading) -> Source:
    """A matrix with no names becomes one array column `x`, so its variables are x[0], x[1] and so on."""
    if hasattr(data, "var_names") and hasattr(data, "obs"):
        return _of_annotated(data)
    if isinstance(data, Named):
        if sparse.issparse(data.matrix):
            return _of_table(_as_arrays(data.matrix, data.names))
        columns = data.matrix.T if np.ma.isMaskedArray(data.matrix) else np.asarray(data.matrix).T
        return _of_columns(dict(zip(data.names, columns, strict=True)), reading)
    if sparse.issparse(data):
        return _of_table(_as_arrays(data))
    if isinstance(data, np.ndarray):
        if data.ndim != 2 or not data.size:
            raise InputError(f"An array must be rows x variables, but its shape is {data.shape}. Reshape it.")
        if data.dtype.kind in "fiu" and not np.ma.isMaskedArray(data):
            return _of_table(_as_arrays(data))
        return _of_columns({f"x[{i}]": values for i, values in enumerate(data.T)}, reading)
    if isinstance(data, dict) or is_pandas_frame(data):
        require_distinct([str(name) for name in data])
        return _of_columns({str(name): values for name, values in data.items()}, reading)
    if hasattr(data, "__arrow_c_stream__"):
        with suppress(*_CONVERSION_ERRORS):  # a single column has the same interface
            return _of_table(pa.table(data))
    raise InputError(
        f"Cannot read a {type(data).__name__}. Give a Spark, pandas or Arrow table, or an array."
    )


def _as_arrays(matrix: Any, names: Sequence[str] = ()) -> pa.Table:
    """A table of one column, which holds each row as an array or as a sparse vector."""
    if sparse.issparse(matrix):
        rows = sparse.csr_array(matrix, dtype=np.float64)
        lists = [pa.LargeListArray.from_arrays(rows.indptr, cells) for cells in (rows.indices, rows.data)]
        fields = [np.zeros(rows.shape[0], np.int8), np.full(rows.shape[0], rows.shape[1], np.int64), *lists]
        array = pa.StructArray.from_arrays(fields, ["type", "size", "indices", "values"])
    else:
        array = pa.FixedSizeListArray.from_arrays(_native(np.asarray(matrix)).ravel(), matrix.shape[1])
    field = named_array(array.type, names) if names else pa.field("x", array.type)
    return pa.table([array], schema=pa.schema([field]))


def _of_annotated(data: Any) -> Source:
    """AnnData: its matrix X, and beside it the columns of `obs`, which are read only where they are named."""
    if data.X is None or 0 in data.X.shape:
        raise InputError("The AnnData has no cells in X. Put the layer that you want there.")
    table = _as_arrays(data.X if sparse.issparse(data.X) else data.X[:], list(map(str, data.var_names)))
    for name, values in data.obs.items():
        with suppress(*_CONVERSION_ERRORS):
            array = _column(values, as_text=True)
            table = table.append_column(annotation(str(name), array.type), array)
    return _of_table(table)


def _of_table(table: pa.Table) -> Source:
    return Source(table.schema, [MemoryFile(table, {})], reader="memory", counted=True)


def _of_columns(columns: Mapping[str, Any], reading: Reading) -> Source:
    as_text, unused = reading.as_text(list(columns)), reading.unused(list(columns))
    codes = reading.codes(list(columns))
    arrays, thin, parsed, kept_as_is = {}, {}, [], as_text | unused
    for name, values in columns.items():
        try:
            if hasattr(getattr(values, "dtype", None), "fill_value") and values.dtype.subtype.kind in "biuf":
                thin[name], arrays[name] = getattr(values, "array", values), pa.nulls(len(values))
                continue
            array = _column(values, name in as_text)
        except _CONVERSION_ERRORS as error:
            if name not in unused:
                raise InputError(
                    f"Column {name!r} is neither numbers, text nor categories ({str(error)[:200]}). "
                    "Convert it, or leave it out with `exclude`."
                ) from error
            continue
        if name not in kept_as_is and str(array.type) in ("string", "large_string"):
            words = pa.array([*reading.missing_words, *code_words(codes.get(name, ()))], array.type)
            if are_numbers(text := pc.if_else(pc.is_in(array, words), "", array) if len(words) else array):
                array = parse_numbers(text.cast(pa.string()), name)
                parsed.append(name)
        arrays[name] = array
    lengths = {len(array): name for name, array in arrays.items()}
    if len(lengths) > 1:
        raise InputError(
            f"The columns {listing(lengths.values(), 2)} differ in length. Give each one value a row."
        )
    n_rows = next(iter(lengths), 0)
    table = pa.table({name: arrays[name] if name in arrays else pa.nulls(n_rows) for name in columns})
    kinds = {name: pa.array(values[:0].to_dense()).type for name, values in thin.items()}
    schema = pa.schema([(field.name, kinds.get(field.name, field.type)) for field in table.schema])
    return Source(
        schema, [MemoryFile(table, thin)], notice_on("text_as_numbers", parsed), "memory", counted=True
    )


def _column(values: Any, as_text: bool) -> pa.Array:
    import pandas

    kind = getattr(values, "dtype", None)
    if isinstance(kind, pandas.CategoricalDtype | pandas.IntervalDtype):
        return _categories(pandas.Categorical(values))
    if isinstance(kind, pandas.PeriodDtype):
        values = pandas.PeriodIndex(values).to_timestamp()
    elif isinstance(kind, pandas.SparseDtype):
        values = np.asarray(values)
    elif isinstance(kind, np.dtype):
        values = _native(values)
    try:
        return pa.array(values, from_pandas=True)
    except _CONVERSION_ERRORS:
        mixed = pandas.Series(values, dtype=object)
        text = pa.array(mixed.map(str), pa.string(), mask=mixed.isna().to_numpy())
        if as_text or are_numbers(
            text
        ):  # as where a spreadsheet's column of numbers has a few words for gaps
            return text
        raise


def _categories(values: Any) -> pa.Array:
    """Categories that Arrow has no plain type for, such as intervals and tuples, become their text."""
    levels = None
    with suppress(*_CONVERSION_ERRORS):
        levels = pa.array(values.categories)
    if levels is None or types.is_nested(levels.type) or isinstance(levels.type, pa.BaseExtensionType):
        levels = pa.array([str(level) for level in values.categories], pa.string())
    return pa.DictionaryArray.from_arrays(
        pa.array(values.codes, mask=values.codes < 0), levels, ordered=bool(values.ordered)
    )


def _native(values: Any) -> Any:
    """In this machine's byte order, and no wider than float64, as Arrow needs."""
    kind = np.dtype(np.float64) if values.dtype.kind == "f" and values.dtype.itemsize > 8 else values.dtype
    return values if kind.isnative and kind == values.dtype else values.astype(kind.newbyteorder("="))
