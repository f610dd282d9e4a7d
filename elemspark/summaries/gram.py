"""The product that a scan spends its time in, made so that other threads can run beside it.

`scipy.linalg.blas` holds Python's lock through the call, and NumPy's matmul cannot add to a triangle. So
the same routine is called by its address, which SciPy publishes for compiled code.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas

from elemspark.util.arrays import Floats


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
    one = np.ones(1, cells.dtype)
    size, depth, step = (ctypes.byref(ctypes.c_int(value)) for value in (p, n, stride))
    routine = _routine({"float32": "ssyrk", "float64": "dsyrk"}[cells.dtype.name])
    routine(b"U", transpose, size, depth, one.ctypes, cells.ctypes, step, one.ctypes, total.ctypes, size)


@cache
def _routine(name: str) -> Any:
    capsule, api = cython_blas.__pyx_capi__[name], ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address_of(capsule, name_of(capsule)))
