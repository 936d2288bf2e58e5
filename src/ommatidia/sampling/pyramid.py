"""Reduced levels of a frame, and where on the sphere each of their pixels looks.

Every level halves the one below with a tent filter. Its pixels are grouped in blocks, and each
block lies over four of the level below, so the levels are also a tree for finding the pixels near
a direction. That search needs no projection, whatever the lens, and knows no seam or pole.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.camera.rig import Camera
from ommatidia.errors import InputError
from ommatidia.geometry import Floats, unit
from ommatidia.sampling.blend import Feather
from ommatidia.sampling.decode import light_unit
from ommatidia.sampling.frames import is_still
from ommatidia.sampling.resolution import pixel_geometry, shows_only_scene
from ommatidia.sampling.scene import Scene
from ommatidia.sampling.shrink import shrink

BLOCK_WIDTH, BLOCK_HEIGHT = 8, 4
BLOCK = BLOCK_WIDTH * BLOCK_HEIGHT
MAX_PIXELS = 8192 * 4400
_BAND_PIXELS = 200_000

PLANES = 5
"""Per pixel: x, y and z of its direction from the eye; its solid angle; the part that is scene."""


class Pyramid:
    """One camera's levels, from `base` (0 is the frame itself) up to a single block."""

    def __init__(self, camera: Camera, base: int, scene: Scene, rivals: Sequence[Camera]) -> None:
        self.camera, self.base, self._scene = camera, base, scene
        lens = camera.lens
        if (lens.width >> base) * (lens.height >> base) > MAX_PIXELS:
            raise InputError(
                f"receptors this narrow would read a {lens.width >> base}x{lens.height >> base} "
                f"level of the frame, past the limit of {MAX_PIXELS // 10**6} million pixels"
            )
        self._feathers = [(each, Feather(each)) for each in (camera, *rivals)] if rivals else []
        self._scratch = threading.local()
        self.levels, self.blur = self._lay_out()
        self.mask = self._scene_mask()
        *_, first_pixel, first_block = self.levels[-1]
        self.size = first_pixel + BLOCK
        """The pixels of all levels, each padded to whole blocks."""
        self.planes = np.zeros((first_block + 1, PLANES, BLOCK), np.float32)
        self.blocks = np.zeros((first_block + 1, 6), np.float32)
        """Per block: the centre and radius of a ball around its directions; then its pixels'
        root-mean-square side and longer side, which are zero for a block without scene."""
        self.tree = np.zeros((first_block + 1, 5), np.uint32)
        """Per block: the four below it, and its first run of pixels. Block 0 stands for none."""
        self._map_levels()

    def light(self, frame: Any) -> NDArray[np.float32]:
        """Flat RGB linear light of every level; black where the frame does not show the scene.

        The thread's next call overwrites it: fresh memory would cost more than the work does.
        For the same still as in the call before, it is left as it is.
        """
        if not hasattr(self._scratch, "light"):
            self._scratch.light = np.zeros(self.size * 3 + 8, np.float32)
        light: NDArray[np.float32] = self._scratch.light
        last, self._scratch.still = getattr(self._scratch, "still", None), None
        if last is not None and last.__array_interface__ == frame.__array_interface__:
            self._scratch.still = last
            return light
        wraps, mask = self.camera.lens.wraps, self.mask
        source, width, factor = frame, frame.shape[1] // 3, 1 << self.base
        for next_width, height, across, _, first, _ in self.levels.tolist():
            level = light[3 * first :][: height * 3 * BLOCK_WIDTH * across].reshape(height, -1)
            shrink(source, light_unit(source), width, mask, factor, wraps, level)
            level.flags.writeable = False
            source, width, mask, factor = level, next_width, mask[:0], 2
        self._scratch.still = frame if is_still(frame) else None
        return light

    def _lay_out(self) -> tuple[NDArray[np.int64], Floats]:
        """Per level: width, height, blocks across and down, first pixel and first block.

        And the variance, in the level's own pixels, that its filters have already added.
        """
        lens, factor = self.camera.lens, 1 << self.base
        width, height = -(-lens.width // factor), -(-lens.height // factor)
        levels, blur = [], [(1 / 6 + 1 / 12 / factor**2) * (factor > 1)]
        pixel, block = 0, 1
        while True:
            across, down = -(-width // BLOCK_WIDTH), -(-height // BLOCK_HEIGHT)
            levels.append((width, height, across, down, pixel, block))
            if across == down == 1:
                return np.array(levels), np.array(blur)
            pixel += across * down * BLOCK
            block += across * down
            width, height = -(-width // 2), -(-height // 2)
            blur.append((blur[-1] + 0.75) / 4)

    def _scene_mask(self) -> NDArray[np.uint8]:
        """(H, 3 W) 1 for the values that show the scene, or an empty array if all do."""
        camera = self.camera
        if shows_only_scene(camera):
            return np.zeros((0, 0), np.uint8)
        x, y = np.arange(camera.lens.width), np.arange(camera.lens.height)
        sees = _in_bands(lambda grid: camera.unproject(grid)[1], x, y)
        return sees.repeat(3, axis=1).view(np.uint8)

    def _map_levels(self) -> None:
        lens = self.camera.lens
        white = np.full((lens.height, 3 * lens.width) if self.mask.size else (1, 3), 255, np.uint8)
        white.flags.writeable = False
        scene_share = self.light(white)[::3] if self.mask.size else np.ones(self.size, np.float32)
        balls: Any = None
        numbers: Any = None
        for level, (width, height, across, down, first, first_block) in enumerate(self.levels):
            factor = 1 << (self.base + level)
            # The last pixel of a row or column may hang over the frame's edge.
            x, y = (
                np.minimum(np.arange(count + 1) * factor, side)
                for count, side in ((width, lens.width), (height, lens.height))
            )
            maps = _in_bands(self._look, (x[1:] + x[:-1] - 1) / 2, (y[1:] + y[:-1] - 1) / 2)
            maps = np.pad(maps, ((0, -height % BLOCK_HEIGHT), (0, across * 8 - width), (0, 0)))
            maps[:height, :width, 3] *= np.outer(np.diff(y), np.diff(x))
            members = _in_blocks(maps, BLOCK_HEIGHT, BLOCK_WIDTH)
            shares = scene_share[first:][: across * down * BLOCK].reshape(len(maps), -1, 1)
            scene = members[..., 3:4] * _in_blocks(shares, BLOCK_HEIGHT, BLOCK_WIDTH)
            own = slice(first_block, first_block + across * down)
            planes = self.planes[own].reshape(down, across, PLANES, BLOCK).mT
            planes[..., :4], planes[..., 4:] = members[..., :4], scene
            rows, columns = np.indices((down, across)).reshape(2, -1)
            self.tree[own, 4] = first // BLOCK_WIDTH + rows * BLOCK_HEIGHT * across + columns
            # Each pixel that shows some scene becomes a ball of no radius.
            members[..., 3], members[..., 4:] = 0, members[..., 4:] * (factor * (scene > 0))
            if level:
                self.tree[own, :4] = _in_blocks(numbers, 2, 2).reshape(-1, 4)
                below = _in_blocks(balls * np.array([1, 1, 1, 1, 2, 2], np.float32), 2, 2)
                members = np.concatenate([members, below], axis=2)
            balls = _enclose(members)
            self.blocks[own] = balls.reshape(-1, 6)
            numbers = np.arange(own.start, own.stop).reshape(down, across, 1)

    def _look(self, pixels: Floats) -> NDArray[np.float32]:
        """At (..., 2) positions: a source pixel's direction, blended solid angle and two sizes."""
        scene, pose = self._scene, self.camera.rig_from_camera
        rays, across, down = (v @ pose[:3, :3].T for v in pixel_geometry(self.camera.lens, pixels))
        has_ray = rays.any(axis=-1)
        rays[~has_ray] = pose[:3, 2]
        points, met = scene.meet(pose[:3, 3], rays)
        directions = unit(scene.from_eye_centre(points))
        if not scene.far:
            beside = (scene.meet(pose[:3, 3], rays + step / 100)[0] for step in (across, down))
            across, down = ((unit(scene.from_eye_centre(p)) - directions) * 100 for p in beside)
        area = np.linalg.norm(np.cross(across, down), axis=-1) * (met & has_ray)
        squares = np.einsum("k...i,k...i->k...", *[np.array([across, down])] * 2)
        sides = np.sqrt([squares.mean(axis=0), squares.max(axis=0)])
        if self._feathers:
            own = self._feathers[0][1](pixels.reshape(-1, 2))
            total = own.copy()
            for rival, feather in self._feathers[1:]:
                seen_at, valid = scene.project(rival, points.reshape(-1, 3))
                valid &= rival.lens.in_frame(seen_at)
                total[valid] += feather(seen_at[valid])
            area *= (own / total).reshape(area.shape)
        return np.dstack([directions, area, *sides]).astype(np.float32)


def _in_bands(compute: Callable[[Floats], NDArray[Any]], x: Any, y: Any) -> NDArray[Any]:
    """`compute` over the grid of these columns and rows, a few rows at a time."""
    bands = np.array_split(y, min(len(y), len(x) * len(y) // _BAND_PIXELS + 1))
    return np.concatenate([compute(np.dstack(np.meshgrid(x, band))) for band in bands])


def _in_blocks(grid: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """(H, W, F) as (blocks down, blocks across, members, F), padded with zeros."""
    rows, columns, fields = grid.shape
    grid = np.pad(grid, ((0, -rows % height), (0, -columns % width), (0, 0)))
    split = grid.reshape(len(grid) // height, height, -1, width, fields).swapaxes(1, 2)
    return split.reshape(*split.shape[:2], -1, fields)


def _enclose(members: NDArray[np.float32]) -> NDArray[np.float32]:
    """(..., members, 6) balls, as `Pyramid.blocks` holds them, to one ball around each group."""
    present = members[..., 5] > 0
    shares = present / np.maximum(present.sum(axis=-1, keepdims=True), 1).astype(np.float32)
    balls = (shares[..., None, :] @ members)[..., 0, :]
    offsets = members[..., :3] - balls[..., None, :3]
    reach = np.sqrt(np.einsum("...i,...i", offsets, offsets)) + members[..., 3]
    balls[..., 3] = (reach * present).max(axis=-1)
    return balls
