"""Where rays meet the scene, and where a camera sees those points."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ommatidia.camera.rig import Camera, Rig
from ommatidia.errors import InputError, check_positive
from ommatidia.geometry import Floats, unit

Points = NDArray[np.floating[Any]]

# Over a ground with no distance, the sky is a sphere this many times as far as the ground.
_SKY_IN_HEIGHTS = 1e6


@dataclass(frozen=True, eq=False)
class Scene:
    """A far scene, a sphere around the eye's centre, or a plane facing the first camera.

    A level ground may lie below the eye's centre, under the far scene or across the sphere.
    """

    rig: Rig
    distance_m: float | None = None
    plane_m: float | None = None
    ground_m: float | None = None
    position_m: tuple[float, ...] | None = None
    """How far the eye has moved from its centre, along the rig's axes. The scene stays."""

    def __post_init__(self) -> None:
        lengths = {"distance": self.distance_m, "ground": self.ground_m, "plane": self.plane_m}
        for name, metres in lengths.items():
            check_positive(name, metres, "metres")
            if name != "plane" and None not in (metres, self.plane_m):
                raise InputError(f"give a {name} or a plane, not both")

    @property
    def far(self) -> bool:
        return self.distance_m is None and self.plane_m is None and self.ground_m is None

    def checked_position(self, position_m: ArrayLike, eye_radius_m: float) -> tuple[float, ...]:
        """A position at which an eye of this radius is still on the cameras' side of the scene."""
        position = np.asarray(position_m, dtype=np.float64)
        if position.shape != (3,) or not np.isfinite(position).all():
            raise InputError("a position is three finite numbers: metres right, down and forward")
        if self.far:
            raise InputError(
                "moving the eye changes nothing in a far scene; give the scene a distance or a "
                "ground, or leave the positions out"
            )
        normal, camera = self.rig.cameras[0].rig_from_camera[:3, 2:].T
        for name, limit_m, reach_m in (
            ("sphere", self.distance_m, np.linalg.norm(position)),
            ("ground", self.ground_m, position[1]),
            ("plane", self.plane_m, (self.rig.eye_centre + position - camera) @ normal),
        ):
            if limit_m is not None and reach_m + eye_radius_m >= limit_m:
                place = ", ".join(f"{metres:.4g}" for metres in position)
                raise InputError(f"at ({place}) m the eye is through the {name} at {limit_m:g} m")
        return tuple(position.tolist())

    def moved(self, position_m: tuple[float, ...] | None) -> "Scene":
        return replace(self, position_m=position_m)

    def meet(self, origins: Points, rays: Points) -> tuple[Points, NDArray[np.bool_]]:
        """The points that rays reach, and which rays reach any; all in the rig's frame.

        A far scene's points are the rays themselves.
        """
        if self.far:
            return rays, np.ones(rays.shape[:-1], bool)
        rays = unit(rays)
        if self.plane_m is not None:
            normal, position = self.rig.cameras[0].rig_from_camera[:3, 2:].T
            facing = rays @ normal
            gap = self.plane_m - (origins - position) @ normal
            reach = np.where(facing > 1e-6, gap / np.maximum(facing, 1e-6), 0)
        else:
            radius_m = self.distance_m or _SKY_IN_HEIGHTS * (self.ground_m or 0)
            offset = (origins - self.rig.eye_centre).astype(origins.dtype)
            along = np.einsum("...i,...i", offset, rays)
            square = along**2 - (offset**2).sum(-1) + radius_m**2
            reach = np.where(square > 0, np.sqrt(np.abs(square)) - along, 0)
            if self.ground_m is not None:
                falling = np.maximum(rays[..., 1], 1e-12)
                reach = np.minimum(reach, (self.ground_m - offset[..., 1]) / falling)
        return origins + np.where(reach > 0, reach, 1)[..., None] * rays, reach > 0

    def meet_from_eye(
        self, rig_from_eye: Floats, origins: Points, rays: Points
    ) -> tuple[Points, NDArray[np.bool_]]:
        """`meet` for origins and rays in the frame of a turned eye."""
        # In memory this is all x, all y and all z, on which NumPy is faster.
        turned = (rig_from_eye.astype(rays.dtype) @ rays.reshape(-1, 3).T).T.reshape(rays.shape)
        if self.far:
            return self.meet(origins, turned)
        centre = self.rig.eye_centre + (self.position_m or 0)
        return self.meet((origins @ rig_from_eye.T + centre).astype(rays.dtype), turned)

    def project(self, camera: Camera, points: Points) -> tuple[Points, NDArray[np.bool_]]:
        """`camera.project` for the points that `meet` gives."""
        pose = camera.rig_from_camera.astype(points.dtype)
        flat = (points if self.far else points - pose[:3, 3]).reshape(-1, 3)
        return camera.project((flat @ pose[:3, :3]).reshape(points.shape))

    def from_eye_centre(self, points: Points) -> Points:
        """Vectors from the eye's centre to the points that `meet` gives."""
        return points if self.far else points - self.rig.eye_centre
