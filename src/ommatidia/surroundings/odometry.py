"""The rig's pose, summed from each step's turn and travel."""

import math
from typing import NamedTuple

import numpy as np

from ommatidia.geometry import Floats
from ommatidia.motion.egomotion import rotation_of
from ommatidia.motion.result import Motion

COAST_S = 2.0
"""While the eye shows no speed or no turn, the last one is held for this long."""
_BACKFILL_S = 0.3
_SURE_FLOW, _NEAR_DIP, _FEWEST_STILL = 0.5, math.sin(math.radians(8)), 8
"""Without a heading the rig stands, if so many facets this far down have flow of this
confidence."""
_PLAIN_HEIGHTS_PER_S = 0.3
"""Those facets cannot miss this speed. Wheels that claim it while the rig stands are slipping."""
_SCALE_ERROR, _GUESS_ERROR = 0.04, 0.5
_WORST_TURN, _WORST_CHANGE, _WORST_HEADING_DEG = math.radians(1.2), 0.25, 5
"""The largest errors that count as measured: of a step's turn, with a share of its change of yaw,
and of a heading."""
_YAW_CHANGE, _FIRST_ROCKING = math.radians(40), math.radians(5)
"""Per second: how much yaw may change in a step, and how fast a rig may pitch and roll at first."""
_ROCKING_S, _JOLT_SIGMAS, _UNMEASURED_GAIN = 0.7, 4, 0.2
_SAME_LEVEL = 0.12
"""The ground's plane is that of a step or a drop if its speed is this much off the wheels'."""


class Readings(NamedTuple):
    """What a user says of one moment.

    Attributes:
        height_m: Of the eye above the ground.
        wheels_m_s: NaN without wheels, and negative in reverse.
        down: (3,) unit gravity in the rig, as from an IMU.
    """

    height_m: float | None
    wheels_m_s: float
    down: Floats | None


class Odometry:
    """Dead reckoning by the eye, and by a gyro and wheels where they are given.

    Attributes:
        position_m: (3,) in the rig's axes at the start.
        position_error_m: One sigma.
        start_from_rig: (3, 3).
        speed_m_s: NaN if it is not known.
        heading, rate: (3,) the direction of travel, and the turn in radians a second, as last
            known.
        travel_m: (3,) of the last step, in the rig's axes after it.
        heights_per_s: The speed over the height, on the scale of the last step's nearness, or NaN.
        is_guessing: Whether the last step's turn or travel was not measured.
    """

    def __init__(self) -> None:
        self.position_m, self.position_error_m, self.start_from_rig = np.zeros(3), 0.0, np.eye(3)
        self._rocking, self._usual_m_s = _FIRST_ROCKING**2, 0.0
        self.restart()

    def restart(self) -> None:
        """Go on from the same pose, after a gap in which anything may have happened."""
        self.speed_m_s = self.heights_per_s = math.nan
        self.travel_m, self.is_guessing = np.zeros(3), False
        self.rate, self.heading = np.zeros(3), np.zeros(3)
        self._turn_age_s = self._speed_age_s = 0.0

    def turn(self, motion: Motion, down: Floats) -> tuple[Floats, float]:
        """Take a step's turn.

        Before a blank wall, flow mistakes travel for pitching. So a rate that is unsure is drawn
        toward what the rig has been doing: its last yaw, and as little rocking as it has shown.

        Returns:
            The 3×3 `before_from_now`, and the variance of its pitch and roll in radians squared.
        """
        step_s, yaw = motion.step_s, float(self.rate.dot(down))
        noise = math.radians(motion.turn_error_deg_s) ** 2
        rate = np.radians(motion.turn_deg_s)
        change = float(rate.dot(down)) - yaw
        is_measured = math.sqrt(noise) < _WORST_TURN / step_s + _WORST_CHANGE * abs(change)
        self._turn_age_s = 0.0 if is_measured else self._turn_age_s + step_s
        rocking, variance = np.zeros(3), self._rocking
        if noise < math.inf:
            rocking = rate - (yaw + change) * down
            square, spread = float(rocking.dot(rocking)), self._rocking
            if not self._turn_age_s:
                spread = max(spread, square / _JOLT_SIGMAS**2 - noise)
            gain = spread / (spread + noise)
            rocking, variance, learning = gain * rocking, gain * noise, min(step_s / _ROCKING_S, 1)
            self._rocking += learning * (gain**2 * square + variance - self._rocking)
            yaw += (
                change
                / (1 + noise / _YAW_CHANGE**2)
                * (_UNMEASURED_GAIN if self._turn_age_s else 1)
            )
        self.rate = rocking + yaw * down * (self._turn_age_s < COAST_S)
        turn = rotation_of(self.rate * step_s)
        self.start_from_rig = self.start_from_rig.dot(turn)
        return turn, variance * step_s**2

    def travel(self, motion: Motion, level_from_rig: Floats, dips: Floats, given: Readings) -> None:
        """Take the same step's travel. `dips` are the sines of the facets below the horizon."""
        height_m, has_heading = given.height_m or math.nan, not math.isnan(motion.heading[0])
        self.heights_per_s = math.nan
        if not (math.isnan(motion.ground_plane_per_s[0]) or self._turn_age_s):
            self.heights_per_s = _along(motion, level_from_rig[1])
        speed_m_s, wheels_m_s = self.heights_per_s * height_m, abs(given.wheels_m_s)
        if wheels_m_s * height_m > 0 and not abs(speed_m_s / wheels_m_s - 1) < _SAME_LEVEL:
            self.heights_per_s = wheels_m_s / height_m
        stands = not has_heading and (
            np.count_nonzero((motion.flow_confidence > _SURE_FLOW) & (dips > _NEAR_DIP))
            >= _FEWEST_STILL
        )
        if wheels_m_s >= 0 and not (stands and wheels_m_s > _PLAIN_HEIGHTS_PER_S * height_m):
            speed_m_s = wheels_m_s
            self.heading = math.copysign(1, given.wheels_m_s) * level_from_rig[2]
        elif stands:
            speed_m_s = 0.0
        is_first = has_heading and not any(self.heading.tolist())
        if is_first or motion.heading_error_deg < _WORST_HEADING_DEG:
            self.heading = motion.heading.dot(rotation_of(self.rate * (motion.step_s / 2)))

        # Steps that had a heading before they had a speed take the first that comes.
        step_s, was_unknown = motion.step_s, not self.speed_m_s > 0
        if speed_m_s > 0 and was_unknown:
            step_s += min(self._speed_age_s, _BACKFILL_S)
        self._speed_age_s = self._speed_age_s + motion.step_s if math.isnan(speed_m_s) else 0.0
        has_started = has_heading and self.speed_m_s == 0
        if has_started or not 0 < self._speed_age_s <= COAST_S:
            self.speed_m_s = speed_m_s
        self.is_guessing = bool(self._speed_age_s or self._turn_age_s)
        self._usual_m_s = self.speed_m_s if self.speed_m_s > 0 else self._usual_m_s
        self.travel_m = (self.speed_m_s * step_s if self.speed_m_s > 0 else 0) * self.heading
        self.position_m = self.position_m + self.start_from_rig.dot(self.travel_m)
        error_m_s = _GUESS_ERROR * self._usual_m_s if self.is_guessing else _SCALE_ERROR * speed_m_s
        self.position_error_m += error_m_s * motion.step_s


def _along(motion: Motion, down: Floats) -> float:
    """The ground plane's speed over height, given that its normal is the better known `down`."""
    (a, b, c), (_, d, e), (_, _, f) = motion.ground_plane_covariance.tolist()
    (x, y, z), (u, v, w) = down.tolist(), motion.ground_plane_per_s.tolist()
    # The adjugate times `down`, which is the inverse's but for a factor.
    p = (d * f - e * e) * x + (c * e - b * f) * y + (b * e - c * d) * z
    q = (c * e - b * f) * x + (a * f - c * c) * y + (b * c - a * e) * z
    r = (b * e - c * d) * x + (b * c - a * e) * y + (a * d - b * b) * z
    return (p * u + q * v + r * w) / (p * x + q * y + r * z)
