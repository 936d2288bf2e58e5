"""Directions and rotations. Axes are x right, y down, z forward; azimuth right, elevation up."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ommatidia.errors import InputError

Floats = NDArray[np.float64]

AXES = {
    "forward": (0, 0, 1),
    "front": (0, 0, 1),
    "back": (0, 0, -1),
    "backward": (0, 0, -1),
    "right": (1, 0, 0),
    "left": (-1, 0, 0),
    "up": (0, -1, 0),
    "down": (0, 1, 0),
}
"""The words with which a user says where another frame's axes point."""


def unit(vectors: ArrayLike) -> Floats:
    """(..., 3) vectors scaled to length 1."""
    array = np.asarray(vectors, dtype=np.float64)
    return array / np.sqrt(np.einsum("...i,...i", array, array))[..., None]


def direction(azimuth_deg: ArrayLike, elevation_deg: ArrayLike) -> Floats:
    """The (..., 3) unit vectors at these bearings."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    flat = np.cos(elevation)
    return np.stack([flat * np.sin(azimuth), -np.sin(elevation), flat * np.cos(azimuth)], axis=-1)


def bearing_deg(directions: ArrayLike) -> tuple[Floats, Floats]:
    """Azimuth (-180 to 180) and elevation (-90 to 90) of (..., 3) vectors of any length."""
    vectors = np.asarray(directions, dtype=np.float64)
    x, y, z = vectors.transpose(-1, *range(vectors.ndim - 1))
    return np.degrees(np.arctan2(x, z)), np.degrees(np.arctan2(-y, np.hypot(x, z)))


def angle_deg(a: ArrayLike, b: ArrayLike) -> Floats:
    """The angle between (..., 3) vectors, accurate near 0 and near 180 degrees."""
    a, b = unit(a), unit(b)
    return np.degrees(2 * np.arctan2(*(np.linalg.norm(v, axis=-1) for v in (a - b, a + b))))


def level_axes(directions: ArrayLike) -> tuple[Floats, Floats]:
    """The unit right and down axes of level views along (..., 3) directions.

    Right is y × direction, normalised, and +x at the two poles.
    """
    forward = unit(directions)
    right = np.cross([0.0, 1.0, 0.0], forward)
    at_pole = np.linalg.norm(right, axis=-1, keepdims=True) < 1e-9
    right = unit(np.where(at_pole, [1.0, 0.0, 0.0], right))
    return right, np.cross(forward, right)


def rotation(azimuth_deg: float = 0, elevation_deg: float = 0, roll_deg: float = 0) -> Floats:
    """The 3×3 `outer_from_inner` of a frame turned right, then up, then rolled.

    A positive roll lowers the turned frame's right side: clockwise, seen from behind.
    """
    angles = np.radians([azimuth_deg, elevation_deg, roll_deg])
    (ca, ce, cr), (sa, se, sr) = np.cos(angles), np.sin(angles)
    turn = np.array([[ca, 0, sa], [0, 1, 0], [-sa, 0, ca]])
    lift = np.array([[1, 0, 0], [0, ce, -se], [0, se, ce]])
    roll = np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]])
    return turn @ lift @ roll


def orientation(look: ArrayLike) -> Floats:
    """A read-only 3×3 rotation, from one or from azimuth, elevation and roll in degrees."""
    array = np.array(look, dtype=np.float64)
    if array.shape == (3,) and np.isfinite(array).all():
        array = rotation(*array)
    elif not (
        array.shape == (3, 3)
        and abs(array @ array.T - np.eye(3)).max() < 1e-4
        and np.linalg.det(array) > 0
    ):
        raise InputError("look is azimuth, elevation and roll in degrees, or a 3×3 rotation")
    array.flags.writeable = False
    return array
