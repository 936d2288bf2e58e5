"""Straight drives toward an obstacle in rendered rooms, scored by free ground and contact."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from ommatidia.camera.rig import Rig
from ommatidia.drawing.paint import Painter
from ommatidia.errors import InputError
from ommatidia.geometry import Floats, direction
from ommatidia.media.frames import Pixels
from ommatidia.perception.ground import SECTOR_DEG
from ommatidia.perception.model import Model, model_path
from ommatidia.pipeline.pipeline import Pipeline
from ommatidia.rooms.room import Room
from ommatidia.sampling.image import CompoundImage
from ommatidia.studies.results import ScoreName
from ommatidia.studies.study_file import Rooms
from ommatidia.studies.trial import digest, geometry
from ommatidia.studies.untrained import UntrainedTrial

FARTHEST_M = 3.0
"""Free ground is scored up to this range."""
# No model has been trained on the rooms of these seeds.
_FIRST_SEED = 5000
_STEP_M, _LAST_GAPS_M, _HEADROOM_M = 0.01, (0.3, 0.6), 0.1
_SECTORS_DEG = np.arange(-180.0, 180, SECTOR_DEG)


def ranges_m(
    room: Room, place_m: Floats, azimuths_deg: Any, keys: Rooms, radius_m: float
) -> Floats:
    """How far a disc can go from a place, x and z, toward each azimuth; 10 m at most."""
    reaches = np.arange(0, 10 if radius_m else FARTHEST_M + _STEP_M / 2, _STEP_M)
    places = place_m + direction(azimuths_deg, 0)[..., None, ::2] * reaches[:, None]
    blocked = room.clearance_m(places, keys.height_m + _HEADROOM_M) <= radius_m
    blocked[..., -1] = True
    return reaches[blocked.argmax(axis=-1)]


class Approach(NamedTuple):
    """A level drive that stops short of an obstacle. It is the same for every row and seed.

    Attributes:
        room: Where it takes place.
        facing_deg: The eye's azimuth in the room. It need not face the way that it goes.
        places_m: (T, 2) its x and z at each frame.
        contacts_s: (T,) until the eye would be level with what the body first touches.
    """

    room: Room
    facing_deg: float
    places_m: Floats
    contacts_s: Floats

    @classmethod
    def draw(cls, number: int, keys: Rooms) -> Self:
        random, radius_m = np.random.default_rng(number), keys.width_m / 2
        to_go_m = np.arange(keys.frames)[::-1] * keys.speed_m_s / keys.rate_hz
        room = Room.random(_FIRST_SEED + number)
        for way_deg in random.uniform(-180, 180, 100):
            ahead_m, behind_m = ranges_m(
                room, np.zeros(2), [way_deg, way_deg + 180], keys, radius_m
            )
            gaps_m = random.uniform(*_LAST_GAPS_M) + to_go_m
            if gaps_m[0] < ahead_m + behind_m - _STEP_M:
                places_m = (ahead_m - gaps_m)[:, None] * direction(way_deg, 0)[::2]
                facing_deg = way_deg + random.uniform(-0.5, 0.5) * keys.around_deg
                return cls(room, facing_deg, places_m, (gaps_m + radius_m) / keys.speed_m_s)
        raise InputError("a room has no straight way for this drive; shorten it, or the body")


@dataclass(frozen=True)
class RoomTrial(UntrainedTrial):
    """One eye and sensor on a table's drives."""

    rooms: Rooms

    @cached_property
    def key(self) -> str:
        return digest(geometry(self.eye), self.sensor and asdict(self.sensor), self._fingerprint)

    @cached_property
    def _fingerprint(self) -> str:
        weights = hashlib.sha256(model_path(self.rooms.model).read_bytes()).hexdigest()
        return digest(self.rooms.model_dump(exclude={"model"}), weights)

    @cached_property
    def _rig(self) -> Rig:
        return Rig.panorama(self.rooms.panorama_px, self.rooms.panorama_px // 2)

    @property
    def count(self) -> int:
        return self.rooms.count

    def outcome_path(self, out: Path) -> Path:
        return self.folder(out) / "rooms.json"

    def scene(self) -> tuple[Pixels, Rig]:
        return self._frame(Approach.draw(0, self.rooms), 0), self._rig

    def facts(self) -> dict[str, Any]:
        keys = self.rooms.model_dump(exclude={"model"})
        return {
            "sources": [Path(self.rooms.model).name],
            "fingerprints": {"scored": self._fingerprint},
            "rooms": keys | {"pixel_deg": 360 / self.rooms.panorama_px},
        }

    def paths(self) -> Iterator[dict[ScoreName, Floats]]:
        keys, free_ground_m = self.rooms, self._ground_reader()
        scored = abs(_SECTORS_DEG) <= keys.around_deg / 2
        columns_deg = _SECTORS_DEG[scored, None] + np.arange(SECTOR_DEG) - SECTOR_DEG // 2
        for number in range(keys.count):
            drive, sensor = Approach.draw(number, keys), self.sensor_for(number)
            body: dict[str, Any] = keys.model_dump(include={"height_m", "width_m", "speed_m_s"})
            pipeline = Pipeline(self._rig, self.eye, sensor=sensor, **body)
            records = [
                pipeline(self._frame(drive, index), index / keys.rate_hz)
                for index in range(keys.frames)
            ]
            contacts_s = np.array([each.motion and each.motion.contact_s for each in records])
            errors = 100 * abs(contacts_s / drive.contacts_s - 1)[(keys.frames + 1) // 2 :]
            azimuths_deg = drive.facing_deg + columns_deg
            true_m = ranges_m(drive.room, drive.places_m[-1], azimuths_deg, keys, 0).min(axis=1)
            found_m = free_ground_m(records[-1].image)[scored].clip(max=FARTHEST_M)
            yield {
                "ground_error": _figures(abs(found_m - true_m), true_m),
                "contact_error": _figures(errors.clip(max=100), np.full_like(errors, 100)),
            }

    def _frame(self, drive: Approach, index: int) -> Pixels:
        x, z = drive.places_m[index]
        pose = (x, -self.rooms.height_m, z), (drive.facing_deg, 0, 0)
        return drive.room.render(self._rig, *pose)[0].frame

    def _ground_reader(self) -> Callable[[CompoundImage], Floats]:
        """The model reads each design's pixels on facets of its own, so it need not fit them."""
        model = Model.load(self.rooms.model)
        # Given a count, the facets are even, and so favour no design.
        reader = model.eye_for(Rig.panorama(3600, 1000, elevation_deg=(-65, 35)), 3600)
        painter = Painter(self.eye, reader.rays())

        def free_ground_m(image: CompoundImage) -> Floats:
            pixels, valid = painter.pixels(image.pixels, 0), painter.pixels(image.valid, False)
            seen = CompoundImage.from_pixels(reader, pixels, valid)
            ground = model(seen, height_m=self.rooms.height_m).free_ground
            assert ground is not None
            return ground.range_m

        return free_ground_m


def _figures(errors: Floats, trivial: Floats) -> Floats:
    answered = np.isfinite(errors)
    return np.mean([np.where(answered, errors, trivial), trivial, answered], axis=1)
