"""The sampler as sparse matrices. It is linear in the light, so any library can apply them."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ommatidia.camera.lenses.base import Lens
from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import compiled, inlined
from ommatidia.sampling.boxes import BoxOptics
from ommatidia.sampling.footprints import Footprints
from ommatidia.sampling.optics import Optics, Readout
from ommatidia.sampling.pyramid import BLOCK_WIDTH, Pyramid
from ommatidia.sampling.tiles import level_for


class CameraMatrix(NamedTuple):
    """One camera's part of P pixels.

    Attributes:
        weights: (P, h w) CSR, over the frame once it is reduced.
        frame_shape: Its H and W before that.
        factor: By how much `tent` first reduces the frame along each axis; 1 for not at all.
        wraps: Whether the tent goes around the frame's width.
        mask: (H, W) what shows the scene, to apply before reducing; `None` if there is no need.
    """

    weights: Any
    frame_shape: tuple[int, int]
    factor: int = 1
    wraps: bool = False
    mask: NDArray[np.bool_] | None = None


def camera_matrices(optics: Optics, rig_from_eye: Floats) -> Readout:
    """With a `CameraMatrix` for each camera: the weights that the optics' kernel would apply."""
    if isinstance(optics, BoxOptics):
        readings, valid, coverage = optics.footprints(rig_from_eye)
        matrices = [_of_boxes(footprints, lens, valid.size) for footprints, lens in readings]
    else:
        readings, valid, coverage = optics.readout(rig_from_eye)
        matrices = [_of_gaussians(pyramid, weights, gain) for pyramid, weights, gain in readings]
    return Readout(matrices, valid, coverage)


def tent(length: int, factor: int, wraps: bool) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The filter of `shrink` along one axis: each result's 2 × factor pixels, and the taps."""
    places = np.arange((-(-length // factor) + 1) * factor) - factor // 2
    taps: Any = (factor - abs(np.arange(2 * factor, dtype=np.float32) + 0.5 - factor)) / factor**2
    places = places % length if wraps else places.clip(0, length - 1)
    return np.lib.stride_tricks.sliding_window_view(places, len(taps))[::factor].copy(), taps


def _of_gaussians(pyramid: Pyramid, weighed: Any, gain: Any) -> CameraMatrix:
    """The upper levels are folded into the base, where a receptor is a few hundred pixels."""
    ends, runs, weights = weighed
    pixels = (BLOCK_WIDTH * runs[:, None] + np.arange(BLOCK_WIDTH, dtype=np.int32)).ravel()
    counts = BLOCK_WIDTH * np.diff(ends, prepend=0)
    shape = len(ends), pyramid.size
    values = weights * gain[:, 0].repeat(counts)
    whole = sparse.csr_array((values, pixels, np.r_[0, counts.cumsum()]), shape)
    whole.eliminate_zeros()
    lens, highest, matrix = pyramid.camera.lens, whole.indices.max(initial=0), None
    for width, height, across, _, first, _ in pyramid.levels[::-1].tolist():
        if first <= highest:
            stored = first + BLOCK_WIDTH * across * np.arange(height)[:, None] + np.arange(width)
            own = whole[:, stored.ravel()]
            matrix = own if matrix is None else own + matrix @ _halving(width, height, lens.wraps)
    assert matrix is not None
    mask = pyramid.mask[:, ::3].astype(bool) if pyramid.mask.size else None
    if mask is not None and not pyramid.base:
        matrix.data *= mask.ravel()[matrix.indices]
        matrix.eliminate_zeros()
        mask = None
    return CameraMatrix(matrix, (lens.height, lens.width), 1 << pyramid.base, lens.wraps, mask)


@lru_cache(maxsize=8)
def _halving(width: int, height: int, wraps: bool) -> Any:
    """From a level of this size to the next."""

    def along(length: int, wraps: bool) -> Any:
        windows, taps = tent(length, 2, wraps)
        entries = np.tile(taps, len(windows)), (np.arange(windows.size) // 4, windows.ravel())
        return sparse.csr_array(entries, (len(windows), length))

    return sparse.kron(along(height, False), along(width, wraps), "csr")


def _of_boxes(footprints: Footprints, lens: Lens, count: int) -> CameraMatrix:
    kept = np.flatnonzero(footprints.share)
    kept = kept[footprints.pixel[kept].argsort(kind="stable")]
    box, pixel, weight = (each[kept] for each in footprints)
    starts, columns, values = _spread(box, weight, lens.width, lens.height)
    rows = starts[np.searchsorted(pixel, np.arange(count + 1))]
    shape = count, lens.width * lens.height
    return CameraMatrix(sparse.csr_array((values, columns, rows), shape), (lens.height, lens.width))


@compiled
def _spread(boxes: Any, weights: Any, width: int, height: int) -> Any:
    """Where each box's entries start, and their pixels and weights."""
    starts = np.zeros(len(boxes) + 1, np.int64)
    for i in range(len(boxes)):
        _, left, right = _blocks(boxes[i, 0], boxes[i, 2], width)
        _, top, bottom = _blocks(boxes[i, 1], boxes[i, 3], height)
        starts[i + 1] = starts[i] + (right - left) * (bottom - top)
    columns, values = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.float32)
    across, down, at = np.empty(width), np.empty(height), 0
    for i in range(len(boxes)):
        left, right = _shares(boxes[i, 0], boxes[i, 2], across)
        top, bottom = _shares(boxes[i, 1], boxes[i, 3], down)
        for row in range(top, bottom):
            for column in range(left, right):
                columns[at] = row * width + column
                values[at] = weights[i] * down[row] * across[column]
                at += 1
    return starts, columns, values


@inlined
def _blocks(start: float, stop: float, length: int) -> Any:
    """The side of the blocks that `add_boxes` averages first, and the pixels that they span."""
    side = 1 << level_for(stop - start)
    return side, int(start / side) * side, min(int(np.ceil(stop / side)) * side, length)


@inlined
def _shares(start: float, stop: float, shares: Any) -> Any:
    """Write each pixel's share of an interval, and return the pixels that have one."""
    side, first, last = _blocks(start, stop, len(shares))
    for pixel in range(first, last):
        edge = pixel // side * side
        inside = min(np.float64(stop), edge + side) - max(np.float64(start), edge)
        shares[pixel] = inside / (stop - start) / min(side, len(shares) - edge)
    return first, last
