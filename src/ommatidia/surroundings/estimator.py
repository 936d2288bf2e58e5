"""The stage that decides: from each frame's evidence to the steady answers."""

import math
from dataclasses import replace

import numpy as np

from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats
from ommatidia.motion.result import Motion
from ommatidia.perception.cells import level_from_rig
from ommatidia.perception.result import Findings, Perception
from ommatidia.surroundings.contact import ContactFilter
from ommatidia.surroundings.objects import Traffic, relevelled
from ommatidia.surroundings.occupancy import OccupancyGrid
from ommatidia.surroundings.odometry import Odometry, Readings
from ommatidia.surroundings.relief import Relief
from ommatidia.surroundings.result import Surroundings, TiltSource
from ommatidia.surroundings.tilt import ASSUMED_DEG, STATED_DEG, TiltFilter

_STALE_LEVEL = math.cos(math.radians(1))


class SurroundingsEstimator:
    """Gathers the evidence of one stream, in order. Its memory does not grow.

    Args:
        eye: That of the perceptions and the motions.
        down: (3,) gravity in the rig at the start.
        is_stated: Whether a user gave that, and it is not only assumed.
        width_m: Of the body. By default it is as wide as the eye is high.
    """

    def __init__(self, eye: Eye, down: Floats, is_stated: bool, width_m: float | None) -> None:
        self._eye, self._width_m, self._is_stated = eye, width_m, is_stated
        self._tilt = TiltFilter(down, STATED_DEG if is_stated else ASSUMED_DEG)
        self._odometry, self._relief, self._contact = Odometry(), Relief(eye), ContactFilter()
        self._rough_down, self._has_scale, self._traffic = down, False, Traffic(eye.spacing_deg)
        self._height_m: float | None = None
        self._grid: OccupancyGrid | None = None

    def expected_down(self, given: Floats | None) -> tuple[Floats, Floats]:
        """(3,) gravity in the rig for the next frame, and the same within a degree.

        The second seldom changes, so a perception in its level frame need not sort its cells anew.
        """
        down = self._tilt.level_from_rig[1] if given is None else given
        if down.dot(self._rough_down) < _STALE_LEVEL:
            self._rough_down = down
        return down, self._rough_down

    def __call__(
        self,
        motion: Motion,
        perception: Perception | None,
        readings: Readings,
        interval_s: float,
        rig_from_eye: Floats,
        rig_from_camera: Floats,
    ) -> tuple[Surroundings, Motion, Perception | None]:
        """The surroundings, and the motion and the perception with the answers that they decide."""
        height_m, odometry = readings.height_m, self._odometry
        width_m = self._width_m or height_m or math.nan
        if perception:
            seen_level = perception.level_from_rig
        else:
            seen_level = level_from_rig(self.expected_down(readings.down)[0])
        level, rays = self._move(motion, readings, rig_from_eye)
        true_down = seen_level.dot(level[1])
        objects = tuple(relevelled(each, true_down, height_m) for each in motion.objects)
        speed_m_s = motion.speed_m_s if odometry.is_guessing else odometry.speed_m_s
        traffic_m = self._traffic(motion, objects, rays, speed_m_s)

        local_map = free = None
        if perception and perception.ground_chances is not None:
            patches, chances = self._relief(motion, perception, rays, odometry.heights_per_s)
            columns = perception.ground_columns(chances, true_down)
            if height_m:
                step_s = motion.step_s if motion.step_s > 0 else 0.0
                evidence = columns, traffic_m, patches, height_m, width_m, step_s
                local_map = self._grid_for(height_m, width_m).observe(*evidence)
            free = columns.free_ground(height_m)
        if motion.step_s > 0:
            body = width_m, height_m or math.nan
            lasting = self._grid.lasting(local_map) if self._grid and local_map else None
            self._contact.update(motion, speed_m_s, odometry, level, rays, lasting, *body)
        else:
            self._contact.wait(interval_s)

        decided = {"objects": objects, "free_ground": free, "contact_s": self._contact.seconds}
        motion = replace(motion, speed_m_s=speed_m_s, **decided)  # type: ignore[arg-type]
        if perception:
            perception = replace(perception, level_from_rig=level, findings=Findings(objects, free))
        self._has_scale |= height_m is not None or not math.isnan(readings.wheels_m_s)
        scale = 1.0 if self._has_scale else math.nan
        source: TiltSource = "given" if self._is_stated or readings.down is not None else "assumed"
        x, y, z = level[1].dot(rig_from_camera[:3, :3]).tolist()
        around = Surroundings(
            scale * odometry.position_m,
            scale * odometry.position_error_m,
            odometry.start_from_rig,
            np.degrees([math.atan2(-z, math.hypot(x, y)), math.atan2(x, y)]),
            "learnt" if self._tilt.is_learnt else source,
            width_m,
            local_map,
            free,
        )
        return around, motion, perception

    def _move(
        self, motion: Motion, readings: Readings, rig_from_eye: Floats
    ) -> tuple[Floats, Floats]:
        """Take the step into pose, tilt and map. Gives `level_from_rig` and the level facets."""
        odometry, before, has_step = self._odometry, self._tilt.level_from_rig, motion.step_s > 0
        if math.isnan(motion.step_s):
            odometry.restart()
            self._contact, self._grid = ContactFilter(), None
        keeps_height = readings.height_m is not None and readings.height_m == self._height_m
        self._height_m = readings.height_m
        turn, variance = odometry.turn(motion, before[1]) if has_step else (before, 0.0)
        if readings.down is not None:
            self._tilt = TiltFilter(readings.down, STATED_DEG)
        elif has_step:
            self._tilt.update(motion, turn, variance, keeps_height)
        level = self._tilt.level_from_rig
        rays = self._eye.directions.dot(level.dot(rig_from_eye).T)
        if has_step:
            odometry.travel(motion, level, rays[:, 1], readings)
            if self._grid:
                right, _, ahead = before.dot(turn.dot(level[2])).tolist()
                step = level[::2].dot(odometry.travel_m), motion.step_s, odometry.is_guessing
                self._grid.move(math.atan2(right, ahead), *step)
        return level, rays

    def _grid_for(self, height_m: float, width_m: float) -> OccupancyGrid:
        # Six cells across the body, unless the map is then too small or too coarse for the view.
        cell_m = min(max(width_m / 6, height_m / 20), height_m / 5)
        if self._grid is None or not 0.5 < cell_m / self._grid.cell_m < 2:
            self._grid = OccupancyGrid(cell_m)
        return self._grid
