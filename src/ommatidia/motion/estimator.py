"""Compound images in, one after another; motion out."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ommatidia.errors import InputError, check_positive
from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import lean
from ommatidia.motion.atlas import atlas_of
from ommatidia.motion.egomotion import NO_TURN, rotation_of, rotation_vector
from ommatidia.motion.gloss import Floor
from ommatidia.motion.ground_plane import fit_ground_plane
from ommatidia.motion.looming import WayAhead
from ommatidia.motion.readout import FacetReader
from ommatidia.motion.repeats import StepClock
from ommatidia.motion.result import Motion
from ommatidia.motion.splitting import VehicleSplitter
from ommatidia.motion.step import FlowStep, StepSolver
from ommatidia.motion.tracking import ObjectTracker
from ommatidia.perception.cells import facet_cells
from ommatidia.perception.objects import THRESHOLD, Object, find_objects
from ommatidia.perception.result import Perception
from ommatidia.sampling.image import CompoundImage

_FEWEST_MOVING = 3
_NO_PLANE = np.full(3, np.nan)
_MOSTLY_GROUND, _PARTLY_GROUND = 0.6, 0.2
_LEVEL_TRAVEL = math.radians(2)
_WORST_GYRO_DEG_S = 20
_JITTER_DECAY = 0.9
_FIT_SHARE, _PIXEL_SHARE, _TURN_SHARE, _PARALLAX_SHARE, _SHUTTER_S = 2.0, 0.04, 0.06, 0.02, 0.02
"""A real camera's turn errs by more than its fit's own error: by a share of a pixel; through its
lens and its clock, by shares of the turn and of the parallax; and through a rolling shutter, by
the change of rate over this time."""


class MotionEstimator:
    """Follows one eye through time. Call it with each image, in order. Its memory does not grow.

    A `Pipeline` holds one, and goes on to decide the free ground and the contact.

    It works in five steps:

    1. The eye's pixels are laid in grey on an atlas, which is one to six stereographic maps.
    Each is as fine as its facets. Receptors, and facets with wide gaps, are interpolated.
    2. Flow is Lucas-Kanade from coarse to fine, blind to gain and offset, in windows bent by the
    flow's gradient. Each facet gets a covariance, so an edge counts only across itself.
    Upright edges on the model's ground count little, since they are reflections.
    3. The turn and the heading come from robust Gauss-Newton on the sphere, started from headings
    all around. There is a heading only if travel explains the flow much better than a turn alone.
    4. For slow travel, parallax is summed along each view's path for up to 0.25 s. The sum gives
    the heading and the depth, and those give the last step.
    5. `moving` is flow that no distance explains. Looming is a robust fit of a facing plane,
    filtered over time. The ground is a nearly level plane, fitted to nearness.

    A repeated frame, or one that arrives in a burst, measures nothing and holds the last answers.
    So footage of 4 Hz or more keeps its rates when it was saved at a higher one. A picture that
    stays for over a quarter of a second stands still, unless a gyro says otherwise.

    Args:
        eye: The eye of every image.
    """

    def __init__(self, eye: Eye) -> None:
        self.eye, self._atlas = eye, atlas_of(eye)
        self._axes, self._neighbours = self._atlas.axes, eye.neighbours(9)
        self._clock, self._solver = StepClock(), StepSolver(self._atlas)
        self._tracker = ObjectTracker(self._axes, self._neighbours)
        self._ahead = WayAhead(eye, self._axes)
        self._reader = FacetReader(self._axes, self._neighbours, self._atlas.pixel)
        self._splitter = VehicleSplitter(eye, self._axes, self._atlas.pixel)
        self._time_s, self._rig_from_eye = math.nan, NO_TURN
        self._last = self._unknown = Motion.unknown(len(eye))
        self._skew_s = self._jitter_s = 0.0
        self._gyro_turn = np.zeros(3)
        self._forget()

    def _forget(self) -> None:
        self._rate = np.zeros(3)
        self._reader.forget()
        self._ahead.forget()

    def __call__(
        self,
        image: CompoundImage,
        time_s: float,
        perception: Perception | None = None,
        *,
        follows: bool = True,
        skew_s: float = 0.0,
        gyro_deg_s: ArrayLike | None = None,
        speed_m_s: float | None = None,
        height_m: float | None = None,
        level_from_rig: Floats | None = None,
    ) -> Motion:
        """The motion since the image before.

        Args:
            image: Of this estimator's eye.
            time_s: On any steady clock.
            perception: Of the image. It brings objects, and says where the ground is.
            follows: False after a gap or a reconnection.
            skew_s: The time between the cameras' frames.
            gyro_deg_s: (3,) the mean rate of turn about the rig's axes since the image before.
            speed_m_s: As from wheels.
            height_m: Of the eye above the ground; by default, the perception's. It gives a speed.
            level_from_rig: (3, 3); by default, the perception's.

        Returns:
            All NaN if the image does not follow the one before, if time has not gone on or has
            leapt, and at a cut. A repeated image holds the last answers for up to a quarter of a
            second, and never overrules a gyro that turns.
        """
        gyro = _checked(self.eye, image, time_s, gyro_deg_s, speed_m_s, height_m)
        time_s = float(time_s)  # Any other type would compile the kernels anew.
        if perception is not None:
            height_m = perception.height_m if height_m is None else height_m
            level_from_rig = perception.level_from_rig if level_from_rig is None else level_from_rig
        level_from_rig = NO_TURN if level_from_rig is None else level_from_rig
        self._jitter_s = max(abs(skew_s - self._skew_s), _JITTER_DECAY * self._jitter_s)
        interval_s, self._time_s, self._skew_s = time_s - self._time_s, time_s, skew_s

        level_from_eye, floor = level_from_rig @ image.rig_from_eye, None
        if perception and (chances := perception.ground_chances) is not None:
            cells = chances.reshape(len(self.eye), -1)
            shares = cells @ np.full(cells.shape[1], 1 / cells.shape[1], np.float32)
            floor = Floor(shares, level_from_eye[1])
        step, turn = None, NO_TURN
        if follows and self._clock.is_continuous(time_s):
            motion, step, turn = self._follow(image, time_s, interval_s, gyro, floor)
        else:
            self._clock.start(image, time_s)
            self._restart(image)
            self._tracker.forget()
            self._forget()
            motion, interval_s = Motion.unknown(len(self.eye)), 0.0

        facts: dict[str, Any] = {}
        flow = step and step.flow
        seen_level = perception.level_from_eye if perception else level_from_eye
        step_s, decay = (motion.step_s, step.decay) if step else (interval_s, 0.0)
        if motion.step_s != 0:
            found = self._splitter(perception, flow, turn, step_s, decay) if perception else []
            found += self._movers(found, motion.moving, seen_level)
            facts["objects"] = self._tracker(found, seen_level, flow, turn, step_s)
        if step:
            heading, down = step.fit.heading, level_from_eye[1]
            plane = self._ground_plane(motion, heading, down, floor, height_m is not None)
            if plane:
                turned = image.rig_from_eye
                facts["ground_plane_per_s"] = turned.dot(plane[0])
                facts["ground_plane_covariance"] = turned.dot(plane[1]).dot(turned.T)
                facts["speed_m_s"] = math.hypot(*plane[0].tolist()) * (height_m or math.nan)
            way = image.rig_from_eye[2].copy() if math.isnan(heading[0]) else heading
            ground = plane[0] if plane else _NO_PLANE
            facts["contact_s"] = self._ahead(way, step.flow, turn, motion, facts["objects"], ground)
        if speed_m_s is not None and not math.isnan(speed_m_s):
            facts["speed_m_s"] = abs(speed_m_s)
        self._last = replace(motion, **facts)
        return self._last

    def _restart(self, image: CompoundImage) -> None:
        self._solver.start(image)
        self._rig_from_eye, self._gyro_turn = image.rig_from_eye, np.zeros(3)

    def _follow(
        self,
        image: CompoundImage,
        time_s: float,
        interval_s: float,
        gyro: Floats | None,
        floor: Floor | None,
    ) -> tuple[Motion, FlowStep | None, Floats]:
        """What flow and gyro give, the step if there is one, and the eye's 3×3 turn."""
        now, before, learnt = image.rig_from_eye, self._rig_from_eye, self._solver.gyro
        rate = self._rate if gyro is None else gyro - learnt.bias
        step_s = self._clock.step_s(image, time_s)
        self._gyro_turn = self._gyro_turn + rate * interval_s
        is_frozen = gyro is not None and self._clock.repeated and rate @ rate > 27 * learnt.variance
        step, turn = None, NO_TURN
        if step_s > 0 and not is_frozen:
            turn = before.T.dot(rotation_of(self._gyro_turn)).dot(now)
            step = self._solver(image, turn, step_s, self._jitter_s, gyro is not None, floor)
            self._rig_from_eye, self._gyro_turn = now, np.zeros(3)
            if step:
                return self._read(step, before, now, step_s), step, step.fit.turn
            if self._solver.is_cut:
                self._tracker.forget()
        elif step_s != 0:
            self._restart(image)

        if step_s > 0:
            self._forget()
            motion = replace(Motion.unknown(len(self.eye)), step_s=step_s)
        else:
            motion = self._last.held(interval_s)
        error = math.degrees(math.sqrt(3 * learnt.variance))
        if gyro is not None and error < _WORST_GYRO_DEG_S:
            motion = replace(motion, turn_deg_s=np.degrees(rate), turn_error_deg_s=error)
        return motion, None, turn

    def _read(self, step: FlowStep, before: Floats, now: Floats, step_s: float) -> Motion:
        """The step in the units and the axes of `Motion`."""
        fit, (facets, usual) = step.fit, self._reader(step, step_s)
        turn = rotation_vector(before.dot(fit.turn).dot(now.T))
        last, self._rate = self._rate, turn / step_s
        variances = fit.covariance.diagonal().tolist()
        heading_variance = math.nan if math.isnan(fit.heading[0]) else max(sum(variances[3:]), 0)
        turn_error = math.hypot(
            _FIT_SHARE * math.sqrt(max(sum(variances[:3]), 0)),
            _PIXEL_SHARE * self._atlas.pixel,
            _TURN_SHARE * math.hypot(*turn.tolist()),
            _PARALLAX_SHARE * step_s * usual,
            _SHUTTER_S * math.dist(last.tolist(), self._rate.tolist()),
        )
        return replace(
            self._unknown,
            **facets,
            turn_deg_s=np.degrees(self._rate),
            turn_error_deg_s=math.degrees(turn_error) / step_s,
            heading=rotation_of(turn / 2).dot(now.dot(fit.heading)),
            heading_error_deg=math.degrees(math.sqrt(heading_variance)),
            step_s=step_s,
        )

    def _ground_plane(
        self,
        motion: Motion,
        heading: Floats,
        down: Floats,
        floor: Floor | None,
        rolls: bool,
    ) -> tuple[Floats, Floats] | None:
        """That of what the model takes for ground, or else of what lies under the way ahead."""
        if math.isnan(heading[0]):
            return None
        rays = self.eye.directions
        way = heading * (rolls and abs(heading @ down) < math.sin(_LEVEL_TRAVEL))
        seen = rays, motion.nearness_per_s, motion.nearness_error_per_s
        if floor is None:
            under = abs(rays @ np.cross(down, heading)) <= 1.5 * (rays @ down)
            return fit_ground_plane(*seen, under, down, way)
        # A plain floor still has flow along the foot of what stands on it.
        plane = fit_ground_plane(*seen, floor.shares >= _MOSTLY_GROUND, down, way)
        return plane or fit_ground_plane(*seen, floor.shares >= _PARTLY_GROUND, down, way)

    def _movers(self, objects: list[Object], moving: Any, level_from_eye: Floats) -> list[Object]:
        """The patches that move by themselves, and are not among these objects."""
        cells = facet_cells(self.eye, 1)
        if not _has_three_together(moving, *cells.beside):
            return []
        taken = np.zeros(len(moving), np.bool_)
        for found in objects:
            taken[found.facets] = True
        return [
            found
            for found in find_objects(cells, moving, level_from_eye)
            if len(found.facets) >= max(_FEWEST_MOVING, 3 * int(taken[found.facets].sum()))
        ]


@lean
def _has_three_together(moving: Any, firsts: Any, beside: Any) -> bool:
    """Whether a facet that moves touches two others. Most frames have only specks."""
    for facet in range(len(moving)):
        if moving[facet] >= THRESHOLD:
            others = 0
            for entry in range(firsts[facet], firsts[facet + 1]):
                others += beside[entry] != facet and moving[beside[entry]] >= THRESHOLD
            if others >= 2:
                return True
    return False


def _checked(
    eye: Eye,
    image: CompoundImage,
    time_s: float,
    gyro_deg_s: ArrayLike | None,
    speed_m_s: float | None,
    height_m: float | None,
) -> Floats | None:
    """Refuse what cannot be right. Gives the gyro's reading in rad/s, if it has one."""
    shape = (len(eye), eye.size, eye.size)
    if (
        image.pixels.shape != (*shape, 3)
        or image.valid.shape != shape
        or (image.eye is not eye and not np.array_equal(image.eye.directions, eye.directions))
    ):
        raise InputError(f"motion follows {eye}, but this image is of another eye")
    if not math.isfinite(time_s):
        raise InputError(f"a frame's time must be a finite number of seconds, not {time_s}")
    if speed_m_s is not None and math.isinf(speed_m_s):
        raise InputError("the speed must be a finite number of metres a second")
    check_positive("height", height_m, "metres")
    if gyro_deg_s is None:
        return None
    gyro = np.radians(np.asarray(gyro_deg_s, dtype=np.float64))
    if gyro.shape != (3,):
        raise InputError(f"a gyro's reading is three rates in degrees a second, not {gyro.shape}")
    return gyro if np.isfinite(gyro).all() else None
