"""Tiles from 8-bit cells, where the extra `fast` is installed and this processor multiplies those faster.

They only propose candidates, whose correlations each regression then makes again in float64.
"""

from __future__ import annotations

import os
import threading
import timeit
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from elemspark.util.arrays import Floats, spans

Tiles = Callable[[slice, slice], Floats]  # the products of some lines of one matrix with some of another

_LEAST_PRODUCTS = 10**10  # of two panels, below which loading the library takes longer than it saves
_MOST_ROWS = 2**16  # whose products a 32-bit sum can hold
_MOST_NOISE = 0.05  # the variance that rounding may add to a feature, whose own is 1
_LEAST_GAIN = 1.5
_TRIAL = 512  # lines and rows of the product that is timed
_LOADING = threading.Lock()


def integer_tiles(first: Floats, second: Floats) -> Tiles | None:
    """For cells (features, rows) whose squares add up to at most 1. None where float32 is the better way."""
    if first.size * len(second) < _LEAST_PRODUCTS or first.shape[1] > _MOST_ROWS:
        return None
    with _LOADING:
        session = _fast_session()
    if session is None:
        return None
    left = _rounded(first)
    right = left if second is first else _rounded(second)
    noise = max(left[1].max(), right[1].max()) ** 2 * first.shape[1] / 12
    return _tiles(session, left, right) if noise <= _MOST_NOISE else None


def _rounded(cells: Floats) -> tuple[Any, Floats]:
    """Whole numbers from −127 to 127, and each line's step."""
    whole, steps = np.empty(cells.shape, np.int8), np.empty(len(cells), np.float32)
    for span in spans(len(cells), 2**17 // cells.shape[1]):
        steps[span] = np.maximum(np.abs(cells[span]).max(axis=1), 1e-30) / 127
        whole[span] = np.rint(cells[span] / steps[span, None])
    return whole, steps


def _tiles(session: Any, left: tuple[Any, Floats], right: tuple[Any, Floats]) -> Tiles:
    """The fast kernels take unsigned cells on the left, and those on the right by rows."""
    unsigned, fixed = left[0].view(np.uint8) ^ 128, {"one": np.array(1, "f4"), "zero": np.array(128, "u1")}
    turned = cache(lambda start, stop: np.ascontiguousarray(right[0][start:stop].T))

    def tile(above: slice, beside: slice) -> Floats:
        cells = {
            "left": unsigned[above],
            "right": turned(beside.start, beside.stop),
            "steps": right[1][beside],
        }
        [products] = session.run(None, cells | fixed)
        products *= left[1][above, None]
        return np.asarray(products)

    return tile


@cache
def _fast_session() -> Any:
    """None unless a trial is right and clearly faster. Some processors' sums of two products overflow."""
    if not find_spec("onnxruntime"):
        return None
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or the library reports to its maker
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for the builds that pass over that variable
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(_model(), options, providers=["CPUExecutionProvider"])
    first, second = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (2, _TRIAL, _TRIAL))
    whole = slice(0, _TRIAL)
    ways = partial(_tiles(session, _rounded(first), _rounded(second)), whole, whole), lambda: first @ second.T
    ours, usual = (min(timeit.repeat(way, number=1, repeat=7)) for way in ways)
    return session if _LEAST_GAIN * ours < usual and np.allclose(ways[0](), ways[1](), atol=0.01) else None


def _model() -> bytes:
    """An ONNX graph of one operator, in Protocol Buffers. Its fields have the numbers of onnx.proto."""

    def field(number: int, value: int | str | bytes) -> bytes:
        if isinstance(value, int):
            return bytes([number << 3, value])
        content = value.encode() if isinstance(value, str) else value
        return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content

    def tensor(number: int, name: str, kind: int) -> bytes:
        return field(number, field(1, name) + field(2, field(1, field(1, kind))))

    kinds = {"left": 2, "right": 3, "one": 1, "steps": 1, "zero": 2}  # 1 is float32, 2 uint8 and 3 int8
    node = b"".join(field(1, name) for name in kinds) + field(2, "products")
    node += field(4, "MatMulIntegerToFloat") + field(7, "com.microsoft")
    inputs = b"".join(tensor(11, name, kind) for name, kind in kinds.items())
    graph = field(1, node) + field(2, "tile") + inputs + tensor(12, "products", 1)
    return (
        field(1, 7)
        + field(8, field(2, 13))
        + field(8, field(1, "com.microsoft") + field(2, 1))
        + field(7, graph)
    )
