"""The products that a scan spends its time in, made so that other threads can run beside them.

`scipy.linalg.blas` holds Python's lock through the call, and NumPy's matmul cannot add to a triangle. So
the same routines are called by their addresses, which SciPy publishes for compiled code.
"""

import ctypes
import zlib
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas

from elemspark.util.arrays import Floats, spans

_PANEL = 1024  # columns whose float32 products are held at once
_STRIPE = 128  # columns of a triangle that are added in one call


def add_gram(total: Floats, cells: Floats) -> None:
    """total += cellsᵀ cells, in the upper triangle alone.

    `cells` is rows x p and contiguous either way. `total` is p x p, column-major and of the same float type.
    """
    n, p = cells.shape
    if (
        total.shape != (p, p)
        or total.dtype != cells.dtype
        or not (total.flags.f_contiguous and cells.flags.forc)
    ):
        raise ValueError("add_gram needs contiguous arrays of one type, whose shapes agree")
    transpose, stride = (b"T", n) if cells.flags.f_contiguous else (b"N", p)
    _call("syrk", total.dtype, b"U", transpose, p, n, 1.0, cells, stride, 1.0, total, p)


class SingleGram:
    """`add_gram` for a float64 `total`, with the products of each chunk of rows made in float32.

    A column of few values would round the same way in every chunk. So each chunk is stretched by a factor of
    its own, which the product takes out again, and the chunks' errors cancel as those of any other column do.
    """

    def __init__(self, total: Floats) -> None:
        self._total, self._panel = total, np.zeros((len(total), min(len(total), _PANEL)), "f4", order="F")
        self._cells, self._factor = np.empty((0, len(total)), np.float32), 1.0

    def begin(self, n_rows: int, order: Any, seed: bytes) -> None:
        """Start a chunk, whose factor follows from the `seed`."""
        self._factor = float(np.float32(1 + zlib.crc32(seed) / 2**32))
        if len(self._cells) != n_rows:
            self._cells = np.empty((n_rows, len(self._total)), np.float32, order=order)

    def put(self, columns: slice, cells: Floats) -> None:
        np.multiply(cells, self._factor**-0.5, out=self._cells[:, columns], casting="same_kind")

    def end(self) -> None:
        cells, factor, panel, (n, p) = self._cells, self._factor, self._panel, self._cells.shape
        turns, stride = ((b"T", b"N"), n) if cells.flags.f_contiguous else ((b"N", b"T"), p)
        for span in spans(p, _PANEL):
            first, width, own = span.start, span.stop - span.start, cells[:, span]
            _call("syrk", cells.dtype, b"U", turns[0], width, n, factor, own, stride, 0.0, panel[first:], p)
            if first:
                sizes = first, width, n
                _call("gemm", cells.dtype, *turns, *sizes, factor, cells, stride, own, stride, 0.0, panel, p)
            for part in spans(width, _STRIPE):
                end = first + part.stop
                self._total[:end, first + part.start : end] += panel[:end, part]


def _call(name: str, dtype: np.dtype[Any], *arguments: bytes | int | float | Floats) -> None:
    """A routine of BLAS for this type. Fortran takes every argument by its address."""
    held = [
        np.array(value, np.intc if isinstance(value, int) else dtype)
        if isinstance(value, int | float)
        else value
        for value in arguments
    ]
    routine = _routine({"f": "s", "d": "d"}[dtype.char] + name, len(held))
    routine(*(value if isinstance(value, bytes) else value.ctypes.data for value in held))


@cache
def _routine(name: str, n_arguments: int) -> Any:
    capsule, api = cython_blas.__pyx_capi__[name], ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address_of(capsule, name_of(capsule)))
