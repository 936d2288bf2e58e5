"""What a drive shows of its own frames: ground that was then driven over, rises and drops."""

from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import cKDTree

from ommatidia.camera.rig import Rig
from ommatidia.geometry import Floats
from ommatidia.learning.data.classes import CLASS_NAMES
from ommatidia.learning.teacher.answers import TeacherAnswer
from ommatidia.media.frames import Moment
from ommatidia.perception.model import Model
from ommatidia.perception.spec import GROUND, THINGS
from ommatidia.pipeline.pipeline import Pipeline
from ommatidia.results.record import Record
from ommatidia.surroundings.relief import DROP, RISE

DRIVEN, IN_THE_WAY = 1, 2
"""The values of a frame's marks, which are 0 where nothing is known."""

_ROWS = 48
_AHEAD_S, _FARTHEST_HEIGHTS = 10.0, 10.0
_TRACK_SHARE = 0.7
"""Only this much of the body's width is taken as driven over, since the pose drifts."""
_SIGMAS, _BIAS, _LEAST_DIP, _AGREEING = 3.0, 0.05, 0.05, 3
"""A mark takes more than the map does, and a facet's neighbours must agree, since it is learnt."""

Marks = NDArray[np.uint8]


class _Waiting(NamedTuple):
    frame: Path
    time_s: float
    marks: Marks
    ground_m: Floats
    """(rows, columns, 3) from the rig to where each cell's ray meets the ground, or NaN."""
    track_m: list[Floats]
    """Where the rig was, from this frame on."""


class Hindsight:
    """Follows one video, and marks each saved frame once the next ten seconds are known.

    Attributes:
        marks: For each frame, a grid of `DRIVEN`, `IN_THE_WAY` or 0 that tiles it.
    """

    def __init__(
        self, rig_of: Callable[[int, int], Rig], model: Model, height_m: float, width_m: float
    ) -> None:
        self._rig_of, self._model, self._height_m, self._width_m = rig_of, model, height_m, width_m
        self._pipeline: Pipeline | None = None
        self._waiting: deque[_Waiting] = deque()
        self.marks: dict[Path, Marks] = {}

    def __call__(self, moment: Moment, saved: list[Path]) -> None:
        """Take the next moment, and the file of its frame if that is kept."""
        if not (moment.timed and (frame := moment.frames[0])):
            return
        height, width = frame.pixels.shape[:2]
        if self._pipeline is None or not moment.follows:
            self.finish()
            rig = self._rig_of(width, height)
            self._pipeline = Pipeline(rig, None, self._model, self._height_m, width_m=self._width_m)
        record = self._pipeline(moment)
        assert self._pipeline.rig
        assert record.surroundings
        if saved:
            self._waiting.append(self._seen(saved[0], record, self._pipeline.rig))
        for each in self._waiting:
            each.track_m.append(record.surroundings.position_m)
        self.finish(moment.time_s - _AHEAD_S)

    def finish(self, until_s: float = np.inf) -> None:
        """Mark the frames from before this time."""
        while self._waiting and self._waiting[0].time_s < until_s:
            frame, _, marks, ground_m, track_m = self._waiting.popleft()
            track, seen = np.array(track_m) - track_m[0], np.isfinite(ground_m[..., 0])
            # What stands beside a bend hides the track beyond it, so the whole line must be on it.
            lines = ground_m[seen] * np.linspace(1 / 12, 1, 12)[:, None, None]
            between = np.linspace(track[:-1], track[1:], 8).reshape(-1, 3)
            apart = cKDTree(np.vstack([track, between])).query(lines)[0].max(axis=0)
            seen[seen] = apart < _TRACK_SHARE * self._width_m / 2
            self.marks[frame] = np.where(seen, np.uint8(DRIVEN), marks)

    def _seen(self, frame: Path, record: Record, rig: Rig) -> _Waiting:
        seen, motion, around = record.perception, record.motion, record.surroundings
        assert seen
        assert motion
        assert around
        camera, eye = rig.cameras[0], record.image.eye
        size = np.array([camera.lens.width, camera.lens.height])
        grid = np.array([max(round(_ROWS * size[0] / size[1]), 1), _ROWS])
        pixels = (np.dstack(np.meshgrid(*map(np.arange, grid))) + 0.5) * size / grid - 0.5
        rays, valid = camera.unproject(pixels)
        level_from_camera = seen.level_from_rig @ camera.rig_from_camera[:3, :3]
        rays = np.where(valid[..., None], rays, 0) @ level_from_camera.T

        facets = eye.directions @ seen.level_from_eye.T
        scale = self._height_m / (motion.speed_m_s or np.nan)
        nearness = scale * motion.nearness_per_s
        error = _SIGMAS * scale * motion.nearness_error_per_s + _BIAS * nearness
        # Per height of the eye, flat ground's nearness is the sine of a ray's dip.
        raised = (nearness - error) * (1 - RISE) > np.maximum(facets[:, 1], 0)
        sunk = (nearness + error) * (1 - DROP) < facets[:, 1] - _LEAST_DIP
        sure = (raised | sunk) & ((raised | sunk)[eye.neighbours(9)].sum(axis=1) >= _AGREEING)
        apart, nearest = cKDTree(facets).query(rays)
        in_the_way = sure[nearest] & (apart < np.radians(eye.spacings_deg[nearest]))

        dips = np.where(rays[..., 1:2] > 1 / _FARTHEST_HEIGHTS, rays[..., 1:2], np.nan)
        ground_m = (self._height_m * rays / dips * [1, 0, 1]) @ seen.level_from_rig
        marks = np.uint8(IN_THE_WAY) * in_the_way
        return _Waiting(frame, record.time_s, marks, ground_m @ around.start_from_rig.T, [])


def corrected(answer: TeacherAnswer, marks: Marks) -> TeacherAnswer:
    """The teacher's answer, with what the marks say of ground or not.

    What it takes for a thing stays one, since a person may have stood there and walked off.
    """
    chances, ground = answer.probabilities.astype(np.float32), np.equal(CLASS_NAMES, GROUND)
    cells = np.asarray(
        Image.fromarray(marks).resize(chances.shape[1::-1], Image.Resampling.NEAREST)
    )
    chances[(cells == DRIVEN) & (chances[..., CLASS_NAMES.index(THINGS)] < 0.5)] = ground
    others = (chances[cells == IN_THE_WAY] + 1e-4) * ~ground
    chances[cells == IN_THE_WAY] = others / others.sum(axis=1, keepdims=True)
    return answer._replace(probabilities=chances.astype(np.float16))
