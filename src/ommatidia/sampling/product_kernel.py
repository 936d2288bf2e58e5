"""The compiled pass that decodes a batch of small frames and applies a sparse matrix to them."""

from typing import Any

import numpy as np

from ommatidia.kernels.compiled import compiled, inlined
from ommatidia.kernels.lanes import load, store, zeros
from ommatidia.kernels.traced import Memory, Value, least, loop, picked, traced
from ommatidia.sampling.decode import CURVE, KNEE, SLOPE

LANES = 32
"""This many planes share each vector, so that a weight is fetched once for all of them."""
SIDE = 16
"""Planes are transposed in squares of this side."""
MOST_VALUES = 200_000
"""In a plane. The fresh memory of a larger table would cost more than the kernel gains."""
_ZIP = np.arange(2 * SIDE).reshape(2, SIDE).T.reshape(2, SIDE).tolist()
_CURVE = tuple(map(np.float32, CURVE[::-1]))


@compiled
def decode(values: Any, scale: float, light: Any) -> None:
    """Flat sRGB values, in which `scale` makes white 1, to linear light."""
    _decode(values, scale, light)


@compiled
def multiply(values: Any, scale: float, is_linear: bool, matrix: Any, out: Any) -> None:
    """Decode frames, and write to (B, P, C) `out` those rows of a CSR matrix that have weights.

    `values` is (B C, pixels, 1) or, with the channels last, (B, pixels, C). It has from `SIDE`
    pixels to `MOST_VALUES`.
    """
    (starts, pixels, weights), (count, area, depth) = matrix, values.shape
    channels, flat = out.shape[2], out.reshape(-1)
    sums, places = np.empty(LANES, np.float32), np.empty(LANES, np.uintp)
    table = np.zeros(_offset(area * depth) + 16, np.float32)
    table = table[-np.intp(table.ctypes.data) % 64 // 4 :]  # It starts with a line of the cache.
    offsets = np.empty((depth, len(pixels)), np.uint32)
    for layer in range(depth):
        for at in range(len(pixels)):
            offsets[layer, at] = _offset(pixels[at] * depth + layer)
    for first in range(0, count, LANES):
        _transpose(values[first:], count - first, area * depth, scale, table)
        if not is_linear:
            _decode(table, np.float32(1), table)
        for layer in range(depth):
            for lane in range(LANES):
                item, channel = divmod(min(first + lane, count - 1) * depth + layer, channels)
                places[lane] = item * out[0].size + channel
            for row in range(out.shape[1]):
                if starts[row] == starts[row + 1]:
                    continue
                start, stop = np.intp(starts[row]), np.intp(starts[row + 1])
                store(sums, 0, _row(table, offsets[layer], weights, start, stop))
                for lane in range(LANES):
                    flat[places[lane] + np.uintp(row * channels)] = sums[lane]


@inlined
def _offset(place: Any) -> Any:
    """Without the gaps, the rows of a frame 64 wide would compete for one part of the cache."""
    return (place + (place >> 3)) * LANES


@inlined
def _row(table: Any, offsets: Any, weights: Any, start: int, stop: int) -> Any:
    """Two sums take turns, so that neither waits for its last addition."""

    def term(at: int) -> Any:
        return load(table, offsets[np.uintp(at)], LANES) * weights[np.uintp(at)]

    even, odd = zeros(LANES), term(start) if (stop - start) % 2 else zeros(LANES)
    for at in range(start + (stop - start) % 2, stop, 2):
        even, odd = even + term(at), odd + term(at + 1)
    return even + odd


@traced
def _transpose(planes: Memory, count: Value, length: Value, scale: Value, table: Memory) -> None:
    """The last plane fills any lanes that are left."""
    for first in loop(0, LANES, SIDE):
        lines = [planes + least(first + lane, count - 1) * length for lane in range(SIDE)]
        for step in loop(0, length, SIDE):
            at = least(step, length - SIDE)
            square = [line.load(at, SIDE) for line in lines]
            for _ in range(4):
                pairs = zip(square[: SIDE // 2], square[SIDE // 2 :], strict=True)
                square = [picked(*pair, lanes) for pair in pairs for lanes in _ZIP]
            for place, vector in enumerate(square):
                table[_offset.py_func(at + place) + first] = vector.to(np.float32) * scale


@inlined
def _decode(values: Any, scale: float, light: Any) -> None:
    """The two arrays may be one."""
    knee, slope, white = np.float32(KNEE), np.float32(SLOPE), np.float32(1.000001)
    past_white = np.int32(0)
    for i in range(len(values)):
        value = np.float32(values[i]) * scale
        excess, curve = max(value - knee, np.float32(0)), np.float32(0)
        for factor in _CURVE:
            curve = (curve + factor) * excess
        light[i] = value if value > white else value * slope + curve
        past_white = np.int32(past_white | (value > white))
    for i in range(len(values) if past_white else 0):  # The polynomial holds only up to white.
        if light[i] > white:
            light[i] = ((light[i] + 0.055) / 1.055) ** 2.4
