"""What the tilt and the speed say of the objects."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ommatidia.geometry import Floats
from ommatidia.motion.result import Motion
from ommatidia.perception.cells import AHEAD_COLUMN
from ommatidia.perception.ground import FARTHEST_DEG
from ommatidia.perception.objects import Object

_MEMORY_S, _FEWEST_FACETS = 1.5, 3
_MISMATCH = 1.5
"""A person or a vehicle that parallax puts this many times as far as its foot moves by itself."""
_NO_TRAFFIC = np.full(360, np.inf)


def relevelled(found: Object, down: Floats, height_m: float | None) -> Object:
    """An object that was found in a nearly level frame, in which gravity is really `down`."""
    azimuth, (x, _, z) = math.radians(found.azimuth_deg), down.tolist()
    lift, range_m = -x * math.sin(azimuth) - z * math.cos(azimuth), found.range_m
    if height_m and range_m > 0:
        dip = max(math.atan2(height_m, range_m) - lift, math.radians(-FARTHEST_DEG))
        range_m = height_m / math.tan(dip)
    return replace(found, elevation_deg=found.elevation_deg + math.degrees(lift), range_m=range_m)


class Traffic:
    """The people and vehicles that go the rig's way, which parallax takes for still and far."""

    def __init__(self, spacing_deg: float) -> None:
        self._spacing_deg = spacing_deg
        self._ages_s: dict[int, float] = {}

    def __call__(
        self, motion: Motion, objects: Iterable[Object], rays: Floats, speed_m_s: float
    ) -> Floats:
        """Find those whose feet have lately given them away, and take their nearness out.

        Returns:
            (360,) for each of `GroundColumns`, the range from which on it is traffic; or inf.
        """
        nearness, errors = motion.nearness_per_s, motion.nearness_error_per_s
        ages_s = ((name, age_s + motion.step_s) for name, age_s in self._ages_s.items())
        self._ages_s = {name: age_s for name, age_s in ages_s if age_s < _MEMORY_S}
        from_m = _NO_TRAFFIC.copy()
        for each in objects:
            if each.kind == "other" or not each.id or len(each.facets) < _FEWEST_FACETS:
                continue
            low = each.facets[rays[each.facets, 1] > 0]
            own, least = nearness[low], speed_m_s / each.range_m / _MISMATCH
            # The far end of a row of parked cars is far too, but then its near end is not.
            if np.count_nonzero(own < least) > max(
                len(own) / 4, _FEWEST_FACETS
            ) + 10 * np.count_nonzero(own >= least):
                self._ages_s[each.id] = 0.0
            if each.id in self._ages_s and len(low):
                nearness[each.facets] = errors[each.facets] = np.nan
                azimuths = np.degrees(np.arctan2(rays[low, 0], rays[low, 2])) - each.azimuth_deg
                columns = (azimuths + 180) % 360 - 180 + each.azimuth_deg + AHEAD_COLUMN
                first, last = columns.min() - self._spacing_deg, columns.max() + self._spacing_deg
                near_m = 0 if each.range_is_at_most else np.nan_to_num(each.range_m / _MISMATCH)
                from_m[np.arange(int(first), int(last) + 1) % 360] = near_m
        return from_m
