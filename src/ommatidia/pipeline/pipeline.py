"""The one step a frame: sampler, sensor, model, motion and surroundings."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ommatidia.camera.rig import Rig
from ommatidia.errors import InputError, check_positive
from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats, orientation
from ommatidia.kernels.teamwork import FairLock
from ommatidia.media.frames import Frame, Moment
from ommatidia.media.freezing import FreezeWatch
from ommatidia.media.pixel_formats import as_rgb, checked_format
from ommatidia.perception.cells import level_from_rig, upright_down
from ommatidia.pipeline.view import fitted_eye, levelled
from ommatidia.results.record import Record, has_light
from ommatidia.sampling.frames import Encoding, checked_light, with_usual_type
from ommatidia.sampling.image import CompoundImage
from ommatidia.sampling.sampler import FramesLike, Sampler
from ommatidia.sampling.sensor import Sensor
from ommatidia.sampling.track import Track
from ommatidia.surroundings.odometry import Readings

if TYPE_CHECKING:
    from ommatidia.motion.estimator import MotionEstimator
    from ommatidia.perception.model import Model
    from ommatidia.surroundings.estimator import SurroundingsEstimator

# A folder of photos has a few sizes and lenses, each met again and again.
_KEPT_SAMPLERS = 4
_LEVEL = (0.0, 1.0, 0.0)


class Pipeline:
    """Makes a `Record` of each moment of one stream: `pipeline(frames, time_s=0.04)`.

    Threads may share it. Frames with times then take turns, since each builds on the one before.

    Args:
        rig: The cameras. Several rigs are those that calls will name, the usual one first. `None`
            is for a pipeline that is given only compound images.
        eye: By default it is fitted to all that the rig sees, and to the model.
        model: Without one there is no perception.
        height_m: Of the eye above the ground. It gives ranges.
        width_m: Of the body that carries the eye, for its contacts and its map. By default it is
            as wide as the eye is high.
        tilt_deg: How far the first camera is turned up, and then rolled clockwise. It levels the
            rig, in which `look`, `down` and all bearings are then given.
        pixel_format: Of the arrays that calls give, if they are not RGB: OpenCV's `BGR`, `BGRA` or
            `I420`, `RGBA`, or picamera2's name, such as `XBGR8888` or `YUV420`.
        facets: About how many the fitted eye has.
        look: The eye's azimuth, elevation and roll in the rig, or a 3×3 `rig_from_eye`.
        track: Turns and moves the eye over time, in place of `look`.
        sensor: Reads each compound image before the model does.
        motion: False leaves motion and the surroundings out, even if frames have times.
        speed_m_s: The rig's steady speed. It gives ranges, wherever there is nearness.
        exact: As for `Sampler`. By default it is exact unless a model reads the frames, with no
            sensor between. True makes the model exact too.
        threads: For the sampler, and for the model unless it has more.
        light: `"srgb"` for encoded floats, such as `frame / 255`. By default integers are sRGB, and
            floats are linear light.
        distance_m: The scene is a sphere of this radius around the eye, and not far away.
        plane_m: The scene is a plane this far in front of the first camera.
        ground_m: The scene has a level ground this far below the eye. It only shapes what is
            sampled: ranges come from `height_m`.
    """

    def __init__(
        self,
        rig: Rig | Sequence[Rig] | None,
        eye: Eye | None = None,
        model: "Model | None" = None,
        height_m: float | None = None,
        *,
        width_m: float | None = None,
        tilt_deg: tuple[float, float] | None = None,
        pixel_format: str | None = None,
        facets: int | None = None,
        look: ArrayLike = (0, 0, 0),
        track: Track | None = None,
        sensor: Sensor | None = None,
        motion: bool = True,
        speed_m_s: float | None = None,
        distance_m: float | None = None,
        plane_m: float | None = None,
        ground_m: float | None = None,
        threads: int = 1,
        exact: bool | None = None,
        light: Encoding = None,
    ) -> None:
        self._light = checked_light(light)
        check_positive("height", height_m, "metres")
        check_positive("width", width_m, "metres")
        check_positive("speed", speed_m_s, "m/s")
        if eye is not None and facets is not None:
            raise InputError("facets is for a fitted eye; give an eye or facets, not both")
        self._pixel_format = checked_format(pixel_format)
        given = [] if rig is None else [rig] if isinstance(rig, Rig) else list(rig)
        rigs = [levelled(each, tilt_deg) for each in given]
        self._look = orientation(look)
        if eye is None:
            if not rigs:
                raise InputError("a pipeline needs a rig to fit an eye to, or an eye")
            eye = fitted_eye(rigs, model, facets, self._look, track)
        if model and (exact or threads > 1):
            model = model.with_at_least(threads, bool(exact))
        if model:
            model.check(eye)
        self.rig = rigs[0] if rigs else None
        self.eye, self.model, self.height_m = eye, model, height_m
        self._tilt_deg, self._track, self._sensor = tilt_deg, track, sensor
        self.exact = (model is None or sensor is not None) if exact is None else exact
        self._sampling: dict[str, Any] = {
            "look": self._look,
            "distance_m": distance_m,
            "plane_m": plane_m,
            "ground_m": ground_m,
            "threads": threads,
            "exact": self.exact,
        }
        self._usual_rig = given[0] if given else None
        self._samplers: dict[Rig, Sampler] = {}
        if given:
            self._sampler(given[0])
        self._moves, self._speed_m_s = motion, speed_m_s
        self.width_m, self._freezes, self._lock = width_m, FreezeWatch(), FairLock()
        self._motion: MotionEstimator | None = None
        self._surroundings: SurroundingsEstimator | None = None
        self._count = 0
        self._last_time_s: float | None = None

    def __call__(
        self,
        frames: "FramesLike | Frame | Moment | CompoundImage | Record",
        time_s: float | None = None,
        *,
        down: ArrayLike | None = None,
        look: ArrayLike | None = None,
        follows: bool = True,
        gyro_deg_s: ArrayLike | None = None,
        speed_m_s: float | None = None,
        height_m: float | None = None,
        rig: Rig | None = None,
    ) -> Record:
        """The record of one moment.

        Args:
            frames: One frame per camera, as `Sampler` takes them, or a `CompoundImage`. A `Moment`,
                a `Frame` or a stored `Record` also brings its name and time.
            time_s: On any steady clock. Without it, each moment stands alone, and has no motion.
            down: The direction of gravity in the rig's frame, as from an IMU. By default it is
                learnt as the rig travels. Until then the rig is level, or lies on its side or
                upside down if a fixed `look` is rolled that way.
            look: The eye's orientation for this moment only.
            follows: False after a gap, a cut or a reconnection.
            gyro_deg_s: The mean rate of turn about the rig's axes since the moment before.
            speed_m_s: For this moment only, as from wheels; negative in reverse.
            height_m: For this moment only, as from a range finder.
            rig: For this moment only, as for photos that each have a lens of their own.

        Returns:
            A record with motion and surroundings if there is a time. A camera whose picture stays
            the same for half a second, while the gyro or the wheels move, counts as dropped out.
        """
        check_positive("height", height_m, "metres")
        source = Moment.of(frames) if isinstance(frames, Frame) else frames
        pixels: Any = frames
        known: dict[str, Any] = {}
        if isinstance(source, Moment | Record):
            known |= {"time_s": source.time_s, "name": source.name, "skew_s": source.skew_s}
            if time_s is None and source.timed:
                known["stamp"] = source.stamp
                time_s, follows = source.time_s, follows and source.follows
            pixels = source.pixels if isinstance(source, Moment) else source.image
        if time_s is not None and not math.isfinite(time_s):
            raise InputError(f"a frame's time must be a number of seconds, not {time_s}")

        with nullcontext() if time_s is None else self._lock:
            known = {"index": self._count, "time_s": float(self._count)} | known
            interval_s = 0.0
            if time_s is not None:
                if follows and self._last_time_s is not None:
                    interval_s = max(time_s - self._last_time_s, 0.0)
                known |= {"time_s": float(time_s), "timed": True, "follows": bool(interval_s > 0)}
            if isinstance(pixels, CompoundImage):
                image, rig = self._own(pixels), rig or self.rig
            else:
                sampler = self._sampler(rig or self._usual_rig)
                listed = isinstance(pixels, list | tuple) or np.ndim(pixels) == 4
                given = sampler.rig.per_camera(pixels if listed else [pixels])
                if self._pixel_format and not isinstance(source, Moment):
                    aspects = [each.lens.width / each.lens.height for each in sampler.rig.cameras]
                    given = [*map(as_rgb, given, repeat(self._pixel_format), aspects)]
                if not isinstance(source, Moment):  # What was read from a file has the usual type.
                    given = [with_usual_type(each, self._light) for each in given]
                live = self._freezes(given, interval_s, gyro_deg_s, speed_m_s)
                known |= {"frames": live, "gaps": self._freezes.gaps(sampler.rig, time_s)}
                if look is None and self._track:
                    look = self._track.at(known["time_s"])
                position_m = self._track.position_at(known["time_s"]) if self._track else None
                image, rig = sampler(live, look=look, position_m=position_m), sampler.rig
            known |= {"rig": rig, "lens": rig.name if rig else ""}
            if isinstance(source, Record):
                known |= {"rig": source.rig, "lens": source.lens, "gaps": source.gaps}
            if self._sensor:
                image = self._sensor(image, known["time_s"])

            # With a look or a tilt, the eye's roll is its own, and says nothing of the mounting.
            upright = look is not None or self._tilt_deg is not None
            start = _LEVEL if upright else upright_down(image.rig_from_eye)
            gravity = None if down is None else level_from_rig(down)[1]
            height_m = height_m or self.height_m
            if self._moves and time_s is not None:
                readings = gyro_deg_s, self._speed_m_s if speed_m_s is None else speed_m_s, height_m
                known |= self._in_motion(image, known, interval_s, start, gravity, *readings)
            elif self.model:
                down = start if down is None else down
                known["perception"] = self.model(image, height_m=height_m, down=down)
            self._count, self._last_time_s = self._count + 1, time_s
        return Record(image, **known)

    def _in_motion(
        self,
        image: CompoundImage,
        known: dict[str, Any],
        interval_s: float,
        start: tuple[float, float, float],
        down: Floats | None,
        gyro_deg_s: ArrayLike | None,
        speed_m_s: float | None,
        height_m: float | None,
    ) -> dict[str, Any]:
        """The record's stages that follow a stream. Gravity is `start` until it is learnt."""
        mount = known["rig"].cameras[0].rig_from_camera if known["rig"] else np.eye(4)
        if self._motion is None or self._surroundings is None:  # A photo need not wait for these.
            from ommatidia.motion.estimator import MotionEstimator
            from ommatidia.surroundings.estimator import SurroundingsEstimator

            is_stated = self._tilt_deg is not None or mount[1, 1] != 1
            self._motion = MotionEstimator(self.eye)
            self._surroundings = SurroundingsEstimator(
                self.eye, np.array(start), is_stated, self.width_m
            )
        gravity, rough = self._surroundings.expected_down(down)
        perception = self.model(image, height_m=height_m, down=rough) if self.model else None
        motion = self._motion(
            image,
            known["time_s"],
            perception,
            follows=known["follows"],
            skew_s=known.get("skew_s", 0.0),
            gyro_deg_s=gyro_deg_s,
            speed_m_s=speed_m_s,
            height_m=height_m,
            level_from_rig=level_from_rig(gravity),
        )
        readings = Readings(height_m, math.nan if speed_m_s is None else speed_m_s, down)
        around, motion, perception = self._surroundings(
            motion, perception, readings, interval_s, image.rig_from_eye, mount
        )
        return {"perception": perception, "motion": motion, "surroundings": around}

    def _own(self, image: CompoundImage) -> CompoundImage:
        """The image, of this very eye, for which the model has its tables."""
        if not has_light(image):
            raise InputError("this compound image holds no light; a result of `run` stores none")
        eye, own = image.eye, self.eye
        if eye is own:
            return image
        same = (len(eye), eye.size) == (len(own), own.size) and all(
            np.allclose(getattr(eye, name), getattr(own, name)) for name in ("directions", "step_x")
        )
        if not same:
            raise InputError(
                f"the compound image is of the eye {eye.name}, but the pipeline's is {own.name}; "
                "give the pipeline eye=image.eye"
            )
        return replace(image, eye=own)

    def _sampler(self, rig: Rig | None) -> Sampler:
        if rig is None:
            raise InputError("a pipeline without a rig takes only compound images")
        sampler = self._samplers.pop(rig, None)
        if sampler is None:
            if len(self._samplers) == _KEPT_SAMPLERS:
                del self._samplers[next(iter(self._samplers))]
            sampler = Sampler(self.eye, levelled(rig, self._tilt_deg), **self._sampling)
            if self._track:
                sampler.check_track(self._track)
        self._samplers[rig] = sampler
        return sampler
