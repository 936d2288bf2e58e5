"""The time until a body meets what lies in its path: from looming, and from range over speed."""

import math
from typing import Any

import numpy as np

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import compiled
from ommatidia.motion.looming import LONGEST_CONTACT_S
from ommatidia.motion.result import Motion
from ommatidia.surroundings.local_map import LocalMap
from ommatidia.surroundings.odometry import Odometry
from ommatidia.surroundings.relief import HEADROOM

TRUSTED_HEIGHTS = 7.0
"""Within this many of the eye's heights, the map alone gives a contact. Farther off, a degree of
error is an eighth of the range, and a shadow passes for an obstacle, so parallax must show it."""
_CLEARANCE = 0.6
"""Parallax alone tells an obstacle from the ground if it is this many heights above it."""
_EASINGS = np.array([1, 0.5, 0.25, 0])
"""A turn does not last, so a contact must lie on the paths of each of these shares of it."""
_CORE = 0.72
"""The map draws every obstacle about a cell too wide, so only this share of the body is swept."""
_ANY_RANGE = np.full(len(_EASINGS), np.inf)
_WORST_ERROR, _LEAST_AHEAD = 0.2, 0.3


class ContactFilter:
    """Takes the sooner of looming and of the map, or else of parallax in two steps running.

    Attributes:
        seconds: Until the eye draws level with what the body would touch, or NaN.
    """

    def __init__(self) -> None:
        self.seconds = self._parallax_s = math.nan

    def wait(self, seconds: float) -> None:
        """Let time pass without a measurement."""
        self.seconds = max(self.seconds - seconds, 0.0)

    def update(
        self,
        motion: Motion,
        speed_m_s: float,
        odometry: Odometry,
        level_from_rig: Floats,
        rays: Floats,
        local_map: LocalMap | None,
        width_m: float,
        height_m: float,
    ) -> None:
        """Take a step, with the facets' level `rays`. Without a height, the body is a square."""
        yaw_per_s, last_s = (
            float(level_from_rig[1].dot(odometry.rate)),
            self._parallax_s - motion.step_s,
        )
        slab_m = -width_m / 2, width_m / 2
        if height_m > 0:
            slab_m = (1 - HEADROOM) * height_m, (1 - _CLEARANCE) * height_m
        seen = rays, motion.nearness_per_s, motion.nearness_error_per_s
        path = level_from_rig.dot(motion.heading), speed_m_s, yaw_per_s
        self._parallax_s = _by_parallax(*seen, *path, width_m, *slab_m)
        ranged_s = self._parallax_s if last_s / 2 < self._parallax_s < 2 * last_s else math.nan

        right, _, ahead = (level_from_rig.dot(odometry.heading) * odometry.speed_m_s).tolist()
        if local_map and (level_m_s := math.hypot(right, ahead)) > 0:
            ways = np.array([math.degrees(math.atan2(right, ahead))] * len(_EASINGS))
            bends, most_m = (
                _EASINGS * (yaw_per_s / level_m_s),
                min(TRUSTED_HEIGHTS * height_m, LONGEST_CONTACT_S * level_m_s),
            )
            clear_m = local_map.sweep_m(ways, _CORE * width_m, _ANY_RANGE, bends, most_m)
            range_m = max(clear_m.tolist()) + _CORE * width_m / 2
            if range_m < most_m:
                ranged_s = range_m / level_m_s

        turns_away = abs(speed_m_s * yaw_per_s) * motion.contact_s**2 > width_m
        is_sooner = not (turns_away or math.isnan(motion.contact_s) or ranged_s < motion.contact_s)
        self.seconds = motion.contact_s if is_sooner else ranged_s


@compiled
def _by_parallax(
    rays: Any,
    nearness: Any,
    errors: Any,
    heading: Any,
    speed_m_s: float,
    yaw_per_s: float,
    width_m: float,
    top_m: float,
    bottom_m: float,
) -> float:
    """Until the second nearest point in the body's corridor, since one may be a false match."""
    first, second = np.full((2, len(_EASINGS)), np.inf)
    for facet in range(len(rays)):
        x, y, z = rays[facet, 0], rays[facet, 1], rays[facet, 2]
        ahead = x * heading[0] + y * heading[1] + z * heading[2]
        if ahead > _LEAST_AHEAD and errors[facet] < _WORST_ERROR * nearness[facet]:
            seconds, range_m = ahead / nearness[facet], speed_m_s / nearness[facet]
            if top_m < range_m * (y - ahead * heading[1]) < bottom_m:
                for path, easing in enumerate(_EASINGS):
                    swerve_m = easing * speed_m_s * yaw_per_s * seconds**2 / 2
                    if abs(range_m * (x * heading[2] - z * heading[0]) - swerve_m) < width_m / 2:
                        second[path] = min(second[path], max(first[path], seconds))
                        first[path] = min(first[path], seconds)
    return second.max() if second.max() < LONGEST_CONTACT_S else np.nan
