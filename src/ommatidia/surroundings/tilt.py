"""Which way is down, learnt from the ground's plane and the heading, and carried along by turns."""

import math
from typing import Any

import numpy as np

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import helper, lean
from ommatidia.kernels.linalg import matvec3
from ommatidia.motion.result import Motion
from ommatidia.perception.cells import level_from_rig

ASSUMED_DEG, STATED_DEG, LEARNT_DEG = 8.0, 1.0, 1.5
"""The error of a tilt that is only assumed, of one that a user stated, and of a learnt one."""
_SLOPE_DRIFT = math.radians(0.4) ** 2
"""The variance by which the ground's own slope changes in a second."""
_PLANE_ERROR, _LEAST_HEADING_ERROR = math.radians(1.0) ** 2, math.radians(0.3) ** 2
_FIRST_BOBBING, _BOBBING_S = math.radians(1.0) ** 2, 3.0
_SHARED_ERRORS, _STEEPEST = 4, 0.7
_RETURN_S = 30.0
"""Summed turns drift, so while nothing is measured the tilt returns to the last that was."""
_FIXED_S, _FIXED_DEG_S, _SET_OFF_S = 2.0, 2.0, 1.5
"""Someone who passes close by a fixed camera seems for a moment to be its travel. So a rig that has
stood for this long, turning less than this, learns nothing until it has travelled for this long."""
# The filter's state: the error along level x and z, its covariance, and the heading's bobbing.
_X, _Z, _XX, _XZ, _ZZ, _BOBBING = range(6)


class TiltFilter:
    """A Kalman filter of gravity's direction in the rig.

    Attributes:
        level_from_rig: (3, 3) as it stands now.
        is_learnt: Whether motion has shown it yet.
    """

    def __init__(self, down: Floats, error_deg: float) -> None:
        self.level_from_rig, self.is_learnt, self._anchor = level_from_rig(down), False, down
        variance = math.radians(error_deg) ** 2
        self._state = np.array([0, 0, variance, 0, variance, _FIRST_BOBBING])
        self._stood_s = self._travelled_s = 0.0

    def update(self, motion: Motion, turn: Floats, variance: float, keeps_height: bool) -> None:
        """Take a step with this 3×3 `before_from_now` of this variance in pitch and roll.

        A rig that `keeps_height` travels along the ground.
        """
        step_s, down = motion.step_s, self.level_from_rig[1].dot(turn)
        level = level_from_rig(down + (self._anchor - down) * min(step_s / _RETURN_S, 1))
        if self._is_fixed(motion):
            self.level_from_rig = level
            self._state[[_XX, _ZZ]] += variance
            return
        heading = motion.heading, math.radians(motion.heading_error_deg)
        plane = motion.ground_plane_per_s, motion.ground_plane_covariance
        _update(self._state, level, *heading, *plane, variance, step_s, keeps_height)
        x, z, _, _, variance, _ = self._state.tolist()
        if x or z:
            self._anchor = np.array([x, 1.0, z]).dot(level)
            level = level_from_rig(self._anchor)
            self.is_learnt |= variance < math.radians(LEARNT_DEG) ** 2
        self.level_from_rig = level

    def _is_fixed(self, motion: Motion) -> bool:
        if math.isnan(motion.heading[0]):
            self._stood_s += motion.step_s * (math.hypot(*motion.turn_deg_s) < _FIXED_DEG_S)
            self._travelled_s = max(self._travelled_s - motion.step_s, 0)
        else:
            self._travelled_s = min(self._travelled_s + motion.step_s, _SET_OFF_S)
            self._stood_s *= self._travelled_s < _SET_OFF_S
        return self._stood_s > _FIXED_S


@helper
def _observe(state: Any, x: float, z: float, value: float, noise: float) -> float:
    """Take a measurement of the error along a level direction. Gives what is left of it."""
    by_x, by_z = state[_XX] * x + state[_XZ] * z, state[_XZ] * x + state[_ZZ] * z
    innovation = value - state[_X] * x - state[_Z] * z
    gain = 1 / max(by_x * x + by_z * z + noise, innovation**2 / 9)  # An outlier counts as 3 sigma.
    state[_X] += gain * by_x * innovation
    state[_Z] += gain * by_z * innovation
    state[_XX] -= gain * by_x * by_x
    state[_XZ] -= gain * by_x * by_z
    state[_ZZ] -= gain * by_z * by_z
    return value - state[_X] * x - state[_Z] * z


@lean
def _update(
    state: Any,
    level: Any,
    heading: Any,
    heading_error: float,
    plane: Any,
    covariance: Any,
    turn_variance: float,
    step_s: float,
    keeps_height: bool,
) -> None:
    state[_X] = state[_Z] = 0.0
    state[_XX] += _SLOPE_DRIFT * step_s + turn_variance
    state[_ZZ] += _SLOPE_DRIFT * step_s + turn_variance
    x, climb, z = matvec3(level, (heading[0], heading[1], heading[2]))
    if keeps_height and abs(climb) < _STEEPEST:
        # A walker bobs, so the heading counts as much as it has been steady.
        noise = 2 * heading_error**2 + _LEAST_HEADING_ERROR
        left = _observe(state, x, z, -climb, noise + state[_BOBBING])
        state[_BOBBING] += min(step_s / _BOBBING_S, 1) * (max(left**2 - noise, 0) - state[_BOBBING])
    plane_x, speed, plane_z = matvec3(level, (plane[0], plane[1], plane[2]))
    if speed > 0:
        # Along the way, the plane of a rig that keeps its height only repeats this filter.
        for index in range(1 if keeps_height else 2):
            a, b = (x, z) if index else (z, -x)
            way = matvec3(level.T, (a, 0.0, b))
            u, v, w = matvec3(covariance, way)
            variance = (u * way[0] + v * way[1] + w * way[2]) / speed**2
            noise = _SHARED_ERRORS * variance + _PLANE_ERROR
            _observe(state, a, b, (plane_x * a + plane_z * b) / speed, noise)
