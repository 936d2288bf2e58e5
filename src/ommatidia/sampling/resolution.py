"""How finely a camera's pixels divide the scene, against what an eye needs."""

import numpy as np
from numpy.typing import NDArray

from ommatidia.camera.lenses.base import Lens
from ommatidia.camera.rig import Camera
from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats

_NUDGE_PX = 0.01
# A decoder shrinks sRGB values, not light, so it must leave each facet pixel this many across.
_PIXELS_KEPT = 6
_PIXELS_KEPT_FOR_A_MODEL = 1.75


def pixel_geometry(lens: Lens, pixels: Floats) -> tuple[Floats, Floats, Floats]:
    """At (..., 2) positions: the unit ray, and the (..., 3) steps to the next column and row.

    The steps are zero where the lens has no ray.
    """
    rays, valid = lens.unproject(pixels)
    steps = []
    for nudge in np.eye(2) * _NUDGE_PX:
        beside, also_valid = lens.unproject(pixels - nudge)
        valid = valid & also_valid
        steps.append((rays - beside) / _NUDGE_PX)
    across, down = (np.where(valid[..., None], step, 0) for step in steps)
    return np.where(valid[..., None], rays, 0), across, down


def probe_grid(lens: Lens) -> Floats:
    """(32, 32, 2) positions spread over the frame, from corner pixel to corner pixel."""
    x, y = (np.linspace(0, side - 1, 32) for side in (lens.width, lens.height))
    return np.stack(np.meshgrid(x, y), axis=-1)


def shows_only_scene(camera: Camera) -> bool:
    """Whether a frame has no mask, and no corner outside its lens's field."""
    return camera.mask is None and bool(camera.unproject(probe_grid(camera.lens))[1].all())


def coarse_pixel_rad(camera: Camera) -> float:
    """The longer side of a pixel, in the part of the frame where pixels are largest."""
    grid = probe_grid(camera.lens)
    _, *steps = pixel_geometry(camera.lens, grid)
    sides: NDArray[np.float64] = np.linalg.norm(steps, axis=-1).max(axis=0)
    sides = sides[camera.unproject(grid)[1] & (sides > 0)]
    # Not the very largest: a pixel grows without bound where a lens's polynomial folds.
    return float(np.quantile(sides, 0.95)) if sides.size else np.pi


def useful_reduction(eye: Eye, camera: Camera, exact: bool = True) -> int:
    """The largest power of two that still leaves enough source pixels across each facet pixel."""
    kept = _PIXELS_KEPT if exact else _PIXELS_KEPT_FOR_A_MODEL
    spare = np.radians(eye.pitches_deg.min()) / coarse_pixel_rad(camera) / kept
    return 2 ** max(0, int(np.floor(np.log2(spare))))
