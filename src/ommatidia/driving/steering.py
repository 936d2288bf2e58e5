"""A speed and a turn for a robot that turns on the spot, from one record after another."""

import math
from collections import deque

import numpy as np

from ommatidia.errors import InputError
from ommatidia.geometry import Floats
from ommatidia.media.freezing import FreezeWatch
from ommatidia.results.record import Record
from ommatidia.surroundings.local_map import LocalMap
from ommatidia.surroundings.result import Surroundings

_WAYS_DEG = np.arange(-180.0, 180, 5)
_AHEAD = len(_WAYS_DEG) // 2
_WAYS = np.stack([np.sin(np.radians(_WAYS_DEG)), np.cos(np.radians(_WAYS_DEG))], axis=1)
_ROOMY, _TIGHT, _TIGHT_WORTH = 1.8, 1.25, 0.5
"""Ways are tried for a body this many times as wide. One that is tight counts for less."""
_FOOT_IN_VIEW = 1.15
_LOOK_AHEAD_S, _BRAKE_S = 4.0, 0.5
"""At top speed: a way that is clear for longer is no better, and it slows from this far out."""
_CREEP = 0.4
"""The share of the top speed at which it crosses a blind spot that it has never seen."""
_TURN_GAIN_PER_S, _SWERVE_DEG, _OFF_COURSE_DEG = 2.0, 20, 40
_TURN_COST, _GOAL_COST, _SWERVE_COST, _VISIT_COST = 0.35, 1.2, 0.15, 0.3
"""In shares of the look-ahead: of a quarter turn from ahead, from the goal and from the last way;
and of a way that leads to where it has lately been."""
_VISITS, _VISIT_S = 80, 0.5
_STOP_CONTACT_S, _PAUSE_S = 0.8, 0.35
"""It stops for a contact this soon. After a sudden stop it waits a moment for the way to clear."""
_STALLED_S, _BACK_S, _TURN_AWAY_DEG = 1.0, 0.8, 90.0
_PROBE_S = 0.35
"""If the picture does not change, it turns for this long to tell a frozen camera from being
held."""
_LONGEST_STEP_S = 0.5


class Steering:
    """Roams or heads for a bearing, around what the surroundings hold. Call it with each record.

    It goes only over ground that it has seen free, and slowly across the blind spot under its view.
    With no way ahead it turns on the spot, in one direction until there is one. If it is held fast
    by something that it did not see, it backs off and turns away. It plans no path, so a wall
    between it and its goal may keep it from there.

    Args:
        width_m: Of the body, which is taken as a disc around the eye.
        top_speed_m_s: It never goes faster.
        top_turn_deg_s: It never turns faster. Keep it under about 8° a frame.
    """

    def __init__(self, width_m: float, top_speed_m_s: float, top_turn_deg_s: float = 60.0) -> None:
        limits = {"width": width_m, "top speed": top_speed_m_s, "top turn": top_turn_deg_s}
        for name, value in limits.items():
            if not 0 < value < math.inf:
                raise InputError(f"the {name} must be a positive number, not {value:g}")
        self.width_m, self.top_speed_m_s, self.top_turn_deg_s = limits.values()
        self._time_s, self._speed_m_s, self._way_deg = math.nan, 0.0, 0.0
        self._visits: deque[tuple[float, Floats]] = deque(maxlen=_VISITS)
        self._spin = self._spun_deg = self._owed_deg = 0.0
        self._stalled_s = self._backing_s = self._pause_s = self._frozen_s = 0.0
        self._freezes, self._turn_deg_s = FreezeWatch(), 0.0

    def __call__(self, record: Record, goal_deg: float | None = None) -> tuple[float, float]:
        """The command that holds until the next record.

        Args:
            record: From a pipeline with a model and a height, for a frame with a time.
            goal_deg: The bearing to head for, to the right of straight ahead. Without one it roams.

        Returns:
            The speed in m/s, and the turn to the right in degrees a second. Both are 0 while no
            camera sees, and once a picture has stayed the same through a second of its commands.
        """
        around, motion = record.surroundings, record.motion
        if not (around and around.map and around.free_ground and motion):
            raise InputError(
                "steering needs a map: give the pipeline a model and a height, and frames times"
            )
        if goal_deg is not None and not math.isfinite(goal_deg):
            raise InputError(f"the goal must be a bearing in degrees, not {goal_deg}")
        step_s, self._time_s = record.time_s - self._time_s, record.time_s
        step_s = min(step_s, _LONGEST_STEP_S) if step_s > 0 else 0.0

        is_stalled = self._speed_m_s > _CREEP * self.top_speed_m_s / 2 and motion.speed_m_s == 0
        self._stalled_s = self._stalled_s + step_s if is_stalled else 0.0
        self._backing_s -= step_s
        if self._stalled_s > _STALLED_S:
            self._backing_s, self._owed_deg = _BACK_S, _TURN_AWAY_DEG
        self._freezes(record.frames, step_s, self._turn_deg_s, self._speed_m_s)
        self._frozen_s = self._frozen_s + step_s if self._freezes.frozen else 0.0
        if np.isnan(around.free_ground.range_m).all() or self._frozen_s > _PROBE_S:
            speed_m_s, turn_deg_s = 0.0, 0.0
        elif self._frozen_s:
            speed_m_s, turn_deg_s, self._owed_deg = 0.0, self.top_turn_deg_s, _TURN_AWAY_DEG
        elif self._backing_s > 0:
            speed_m_s, turn_deg_s = -_CREEP * self.top_speed_m_s, 0.0
        else:
            # It stops while the foot of an obstacle is still in view.
            radius_m, nearest_m = self.width_m / 2, np.nan_to_num(around.free_ground.nearest_m)
            stop_m = np.clip(_FOOT_IN_VIEW * nearest_m[_AHEAD] - radius_m, radius_m, 4 * radius_m)
            tight = _TIGHT if self._spun_deg < 360 else 1  # After a whole turn, any gap will do.
            tight_m, roomy_m = (
                around.clear_m(_WAYS_DEG, share * self.width_m) - stop_m
                for share in (tight, _ROOMY)
            )
            room_m = np.maximum(roomy_m, _TIGHT_WORTH * tight_m)
            room_m = room_m.clip(max=0 if motion.contact_s < _STOP_CONTACT_S else self._enough_m)
            speed_m_s, turn_deg_s = (
                0.0,
                self._turn_on_the_spot(around.map, room_m, goal_deg, step_s),
            )
            if math.isnan(turn_deg_s):
                self._way_deg = self._best_way(record, around, room_m, goal_deg)
                speed_m_s = self._speed(around.map, room_m, stop_m)
                turn_deg_s = _TURN_GAIN_PER_S * self._way_deg
        self._speed_m_s, most = float(speed_m_s), self.top_turn_deg_s
        self._turn_deg_s = float(min(max(turn_deg_s, -most), most))
        return self._speed_m_s, self._turn_deg_s

    @property
    def _enough_m(self) -> float:
        return _LOOK_AHEAD_S * self.top_speed_m_s

    def _turn_on_the_spot(
        self, local_map: LocalMap, room_m: Floats, goal_deg: float | None, step_s: float
    ) -> float:
        """The turn while it should not go on, given the room that is left each way; or NaN."""
        is_blocked = room_m[_apart(0) <= _SWERVE_DEG / 90].max() < self.width_m / 4
        is_sudden = room_m[_AHEAD] <= 0 and self._speed_m_s >= _CREEP * self.top_speed_m_s
        self._pause_s = _PAUSE_S if is_sudden else self._pause_s - step_s
        if is_blocked and self._pause_s > 0:
            return 0.0
        if is_blocked or self._spin or self._owed_deg:
            self._spun_deg += step_s * self.top_turn_deg_s
            # The longer it has looked, the less it asks for.
            wanted_m = self.width_m / 2 + self._enough_m / 6 * max(1 - self._spun_deg / 360, 0)
            if room_m[_AHEAD] < min(wanted_m, self._enough_m) or self._spun_deg < self._owed_deg:
                self._spin = self._spin or self._open_side(local_map, goal_deg or 0)
                return self._spin * self.top_turn_deg_s
            self._spin = self._spun_deg = self._owed_deg = self._way_deg = 0.0
        aside_deg = math.remainder(goal_deg or 0, 360)
        if abs(aside_deg) > _OFF_COURSE_DEG:
            (hoped_m,) = self._hoped_m(local_map, np.array([aside_deg]))
            if hoped_m == self._enough_m:
                return _TURN_GAIN_PER_S * aside_deg
        return math.nan

    def _hoped_m(self, local_map: LocalMap, ways_deg: Floats) -> Floats:
        """How far these ways are clear, if all that is unknown is free."""
        width_m = _TIGHT * self.width_m
        clear_m = local_map.sweep_m(ways_deg, width_m, ways_deg + np.inf, most_m=self._enough_m)
        return np.minimum(clear_m, self._enough_m)

    def _open_side(self, local_map: LocalMap, goal_deg: float) -> float:
        """1 if there is more hope of room to the right; otherwise -1."""
        worth = self._hoped_m(local_map, _WAYS_DEG) / self._enough_m - _TURN_COST * _apart(goal_deg)
        return math.copysign(1, np.exp(4 * worth) @ np.sign(_WAYS[:, 0].round(6)))

    def _best_way(
        self, record: Record, around: Surroundings, room_m: Floats, goal_deg: float | None
    ) -> float:
        worth = room_m / self._enough_m - _SWERVE_COST * _apart(self._way_deg)
        if goal_deg is None:
            worth -= _TURN_COST * _apart(0) + _VISIT_COST * self._visited(record, around)
        else:
            worth -= _GOAL_COST * _apart(goal_deg)
        worth[(room_m < min(self.width_m / 4, room_m.max())) | (_apart(0) > 1)] = -np.inf
        return float(_WAYS_DEG[worth.argmax()])

    def _visited(self, record: Record, around: Surroundings) -> Floats:
        """From 0 to 1, how near each way comes, halfway out, to a place where it has been."""
        if not self._visits or abs(record.time_s - self._visits[-1][0]) >= _VISIT_S:
            self._visits.append((record.time_s, around.position_m))
        assert record.perception
        level_from_start = record.perception.level_from_rig[::2] @ around.start_from_rig.T
        offsets_m = np.array([place for _, place in self._visits]) - around.position_m
        places = offsets_m @ level_from_start.T / (self._enough_m / 2)
        return np.exp(-4 * np.square(places - _WAYS[:, None]).sum(axis=2).min(axis=1))

    def _speed(self, local_map: LocalMap, room_m: Floats, stop_m: float) -> float:
        """As the room allows over the arc toward its way, and slowly into the unseen."""
        on_the_arc = abs(_WAYS_DEG - self._way_deg / 4) <= abs(self._way_deg) / 4
        (known_m,) = local_map.sweep_m(np.zeros(1), self.width_m, np.zeros(1))
        most_m_s = self.top_speed_m_s * (1 if known_m > stop_m else _CREEP)
        return min(max(room_m[on_the_arc].min() / _BRAKE_S, 0.0), most_m_s)


def _apart(azimuth_deg: float) -> Floats:
    """How many quarter turns each way is from this one."""
    return abs((_WAYS_DEG - azimuth_deg + 180) % 360 - 180) / 90
