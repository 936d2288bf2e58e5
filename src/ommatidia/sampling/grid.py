"""Gaussian receptors that move through a scene, as weights on one grid of squares around the eye.

Neighbouring receptors overlap, so they share a tenth as many squares as their own patches have. The
grid turns and moves with the eye. Its weights never change, and only its footprints are found anew.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ommatidia.camera.rig import Camera
from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats, level_axes, unit
from ommatidia.kernels.compiled import compiled
from ommatidia.kernels.lanes import load, store, zeros
from ommatidia.sampling.boxes import BoxOptics
from ommatidia.sampling.decode import light_unit
from ommatidia.sampling.footprints import Cells
from ommatidia.sampling.frames import kept_with
from ommatidia.sampling.gaussians import FWHM_IN_SIGMAS
from ommatidia.sampling.optics import Readout, Sampled, receptor_coverage
from ommatidia.sampling.patches import GAUSSIAN_REACH, GAUSSIAN_SQUARES
from ommatidia.sampling.resolution import shows_only_scene
from ommatidia.sampling.scene import Scene
from ommatidia.sampling.shrink import shrink
from ommatidia.sampling.tiles import sort_into_tiles

_SIDE = 8
"""The grid is made of flat tiles of this many squares each way."""
_WIDEST_DEG = 30
_MOST_WEIGHTS = 10_000_000
_LEAST_PIXELS = 1.5
"""A footprint that spans fewer of a reduced copy's pixels reads the frame itself."""


class Grid(NamedTuple):
    """M squares, and the sparse (N, M) weights by which they make N receptors."""

    cells: Cells
    weights: Any


class GridOptics(BoxOptics):
    """Each receptor is the weighted mean of the squares that are seen.

    A receptor is many squares wide, so they can read a reduced copy of the frame. A still keeps it.
    """

    def __init__(self, grid: Grid, scene: Scene, cameras: Sequence[Camera]) -> None:
        super().__init__(grid.cells, scene, cameras)
        self._weights = grid.weights.indptr, grid.weights.indices, grid.weights.data

    def __call__(self, frames: Sequence[Any], rig_from_eye: Floats, threads: int) -> Sampled:
        light, shown, _ = super().__call__(frames, rig_from_eye, threads)
        sums = _weighed(*self._weights, np.concatenate([light, shown[..., None]], axis=3))
        valid, coverage = receptor_coverage(sums[:, 3])
        pixels = sums[:, :3] * (valid / np.maximum(sums[:, 3], 1e-6))[:, None]
        return pixels[:, None, None], valid[:, None, None], coverage

    def _plan(self, rig_from_eye: Floats) -> Readout:
        found, valid, coverage = self.footprints(rig_from_eye)
        readings = []
        for camera, ((box, pixel, share), lens) in zip(self._cameras, found, strict=True):
            sides, factor = np.minimum(box[:, 2] - box[:, 0], box[:, 3] - box[:, 1]), 1
            if len(sides) and shows_only_scene(camera):
                factor <<= max(0, int(np.log2(np.median(sides[::16]) / 2)))
            factors = np.where(sides >= _LEAST_PIXELS * factor, factor, 1)
            size = lens.width, lens.height
            tiles = {
                each: sort_into_tiles(box / each, pixel, share * (factors == each), *size)
                for each in {1, factor}
            }
            readings.append((tiles, lens.wraps))
        return Readout(readings, valid, coverage)

    def _add(self, frame: Any, reading: Any, pixels: NDArray[np.float32]) -> None:
        tiles, wraps = reading
        for factor, each in tiles.items():
            super()._add(_reduced(frame, factor, wraps) if factor > 1 else frame, each, pixels)


def _reduced(frame: Any, factor: int, wraps: bool) -> Any:
    """(H, 3 W) values as fewer, in linear light."""
    kept, key = kept_with(frame), (frame.ctypes.data, frame.shape, factor, wraps)
    if key not in kept:
        width = frame.shape[1] // 3
        # `shrink` writes a little past the end.
        light = np.empty((-(-len(frame) // factor) + 3, 3 * -(-width // factor)), np.float32)[:-3]
        shrink(frame, light_unit(frame), width, np.zeros((0, 0), np.uint8), factor, wraps, light)
        light.flags.writeable = False
        kept[key] = light
    return kept[key]


@compiled
def _weighed(starts: Any, squares: Any, weights: Any, values: Any) -> Any:
    """A sparse matrix times four columns, in a quarter of SciPy's time."""
    sums = np.empty((len(starts) - 1, 4), np.float32)
    for row in range(len(sums)):
        total = zeros(4)
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            total = total + load(values, 4 * squares[at], 4) * weights[at]
        store(sums, 4 * row, total)
    return sums


@lru_cache(maxsize=2)
def shared_grid(eye: Eye) -> Grid | None:
    """The grid of an eye whose receptors look from one point, if it is smaller than their patches.

    Its squares are as fine as those of the narrowest receptor's patch.
    """
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    sigmas = np.radians(eye.pitches_deg) / FWHM_IN_SIGMAS
    step = 2 * GAUSSIAN_REACH / GAUSSIAN_SQUARES * sigmas.min()
    across, most = int(np.ceil(np.pi / 2 / (_SIDE * step))), len(eye) * GAUSSIAN_SQUARES**2
    reaches = 1.13 * GAUSSIAN_REACH * sigmas  # A circle of the area of a patch.
    if (
        np.ptp(eye.origins, axis=0).any()
        or eye.pitches_deg.max() > _WIDEST_DEG
        or 6 * (_SIDE * across) ** 2 > most
        or np.pi * np.square(reaches / step).sum() > _MOST_WEIGHTS
    ):
        return None
    bases = _cube_tiles(across)
    y, x = np.indices((_SIDE, _SIDE)).reshape(2, -1) - (_SIDE - 1) / 2
    rays = np.stack([x, y, np.ones_like(x)], axis=1) @ bases
    areas = abs(np.linalg.det(bases))[:, None] / np.linalg.norm(rays, axis=2) ** 3
    rays, areas = unit(rays).reshape(-1, 3), areas.ravel()

    near = KDTree(rays).query_ball_point(eye.directions, reaches)
    receptors, squares = np.arange(len(eye)).repeat([*map(len, near)]), np.concatenate(near)
    chords = np.linalg.norm(rays[squares] - eye.directions[receptors], axis=1)
    variances = sigmas[receptors] ** 2 - areas[squares] / 12  # The squares add that variance.
    weights = areas[squares] * np.exp(-2 * np.arcsin(chords / 2) ** 2 / variances)
    weights /= np.bincount(receptors, weights)[receptors]

    is_used = np.bincount(squares // _SIDE**2, minlength=len(bases)) > 0
    squares -= _SIDE**2 * np.cumsum(~is_used)[squares // _SIDE**2]
    pixel = np.arange(is_used.sum() * _SIDE**2, dtype=np.int32).reshape(-1, _SIDE, _SIDE)
    origins = eye.origins[:1].repeat(len(pixel), 0).astype(np.float32)
    places = receptors.astype(np.int32), squares.astype(np.int32)
    matrix = csr_array((weights.astype(np.float32), places), (len(eye), pixel.size))
    return Grid(Cells(origins, bases[is_used].astype(np.float32), pixel), matrix)


def _cube_tiles(across: int) -> Floats:
    """(6 across², 3, 3) the bases of `Cells` that cover a cube, each tile of about one angle."""
    edges = np.tan(np.linspace(-np.pi / 4, np.pi / 4, across + 1))
    steps, middles = np.diff(edges) / _SIDE, (edges[1:] + edges[:-1]) / 2
    tiles = np.zeros((across, across, 3, 3))
    tiles[..., 0, 0], tiles[..., 1, 1] = steps, steps[:, None]
    tiles[..., 2, 0], tiles[..., 2, 1], tiles[..., 2, 2] = middles, middles[:, None], 1
    faces = np.vstack([np.eye(3), -np.eye(3)])
    frames = np.stack([*level_axes(faces), faces], axis=1)
    bases: Floats = (tiles.reshape(-1, 1, 3, 3) @ frames).swapaxes(0, 1).reshape(-1, 3, 3)
    return bases
