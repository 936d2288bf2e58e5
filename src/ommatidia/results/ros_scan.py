"""Free ground and remembered obstacles as a laser's beams, for a costmap to mark and clear by."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ommatidia.camera.rig import Rig
from ommatidia.geometry import Floats, bearing_deg
from ommatidia.kernels.compiled import compiled
from ommatidia.perception.cells import AHEAD_COLUMN, facet_cells
from ommatidia.perception.ground import SECTOR_DEG, GroundColumns, ground_range, sector_of
from ommatidia.perception.result import Perception
from ommatidia.results.record import Record
from ommatidia.surroundings.local_map import BLOCKED

BEAM_DEG = 0.5
"""A costmap clears only the cells that a beam crosses. At 3 m these are 26 mm apart."""
BEAMS_DEG = np.arange(-180 + BEAM_DEG / 2, 180, BEAM_DEG)
"""(720,) each beam's angle as ROS counts it: to the left of straight ahead."""
_BEAMS = len(BEAMS_DEG)
_COLUMNS = np.round(AHEAD_COLUMN - BEAMS_DEG).astype(np.intp) % 360
_SECTORS = _COLUMNS // SECTOR_DEG
_BESIDE = (np.arange(0, 360, SECTOR_DEG)[:, None] + np.arange(-1, SECTOR_DEG + 1)) % 360
"""Each sector's columns, and one more on either side."""
_LATEST_START = 2.0
"""A beam whose ground comes into view this many times further out than usual says nothing."""
_SLACK_DEG = 0.5
"""The sight is worked out anew once the tilt has changed by this much."""


class Scan(NamedTuple):
    """Beams around the vertical, from the eye.

    Attributes:
        ranges_m: (720,) where the ground ends: +inf if that is past `farthest_m`, and NaN if it is
            unseen and no obstacle is remembered.
        nearest_m: The edge of the body, which is the range of a beam with nothing free.
        farthest_m: Short of the horizon, and of the top of the view.
    """

    ranges_m: NDArray[np.float32]
    nearest_m: float
    farthest_m: float


class _Sight(NamedTuple):
    """How far the cameras would show an empty floor, in heights of the eye.

    Attributes:
        edges: (720,) free ground that ends past this may only have left the view.
        ends: (720,) where each beam leaves the view; 0 for one that says nothing.
        farthest: As far as every camera sees straight ahead.
    """

    edges: Floats
    ends: Floats
    farthest: float


class Scanner:
    """Makes the scans of one stream, and keeps what holds while its view stays nearly the same."""

    def __init__(self) -> None:
        self._view: object = None
        self._level_from_eye = np.eye(3)
        self._sight: _Sight | None = None

    def __call__(self, record: Record) -> Scan | None:
        """`None` without a height, a model that knows ground, or a view below the horizon."""
        perception, around = record.perception, record.surroundings
        if not (perception and perception.free_ground and (height_m := perception.height_m)):
            return None
        view, turn = (record.image.eye, record.image.coverage.tobytes()), perception.level_from_eye
        if view != self._view or abs(turn - self._level_from_eye).max() > math.radians(_SLACK_DEG):
            self._view, self._level_from_eye = view, turn
            self._sight = _sight(perception, record.rig)
        if (sight := self._sight) is None:
            return None
        remembered_m = np.full(_BEAMS, np.nan)
        cell_m, ground = 0.0, perception.free_ground
        if around and (plan := around.map):
            cell_m = plan.cell_m
            _nearest_blocked(plan.cells, plan.place_m, cell_m, plan.azimuth_deg, remembered_m)
        farthest_m = float(np.float32(height_m * sight.farthest))
        nearest_m = float(np.float32(min(around.width_m if around else height_m, farthest_m) / 2))
        # The map puts a face whose foot it has never seen where the view begins.
        blind_m = ground.nearest_m - 2 * cell_m
        beams_m = _beams(ground.range_m, blind_m, remembered_m, _SECTORS, height_m, *sight)
        return Scan(np.maximum(beams_m, nearest_m, dtype=np.float32), nearest_m, farthest_m)


@compiled
def _beams(
    free_m: Any,
    blind_m: Any,
    remembered_m: Any,
    sectors: Any,
    height_m: float,
    edges: Any,
    ends: Any,
    farthest: float,
) -> Any:
    beams_m = np.empty(len(sectors))
    for beam, sector in enumerate(sectors):
        free, known_m = free_m[sector] / height_m, remembered_m[beam]
        is_seen = min(free, farthest) < ends[beam] and free == free
        if is_seen and free >= farthest:
            beams_m[beam] = np.inf
        elif is_seen and free < edges[beam]:
            beams_m[beam] = known_m if free == 0 and known_m < blind_m[sector] else free_m[sector]
        else:
            beams_m[beam] = known_m if known_m < farthest * height_m else np.nan
    return beams_m


@compiled
def _nearest_blocked(cells: Any, place_m: Any, cell_m: float, azimuth_deg: float, out: Any) -> None:
    """Lower each beam's range, which may be NaN, to the first blocked cell that it crosses."""
    for row in range(len(cells)):
        line, most = cells[row], np.int8(0)
        for column in range(len(line)):  # This vectorises, and most rows end here.
            most = max(most, line[column])
        if most < BLOCKED:
            continue
        for column in range(len(line)):
            if line[column] != BLOCKED:
                continue
            x, z = (column + 0.5) * cell_m - place_m[0], (row + 0.5) * cell_m - place_m[1]
            range_m = math.sqrt(x * x + z * z)
            middle = (180 + azimuth_deg - math.degrees(math.atan2(x, z))) / BEAM_DEG - 0.5
            half = math.degrees(0.6 * cell_m / max(range_m, cell_m)) / BEAM_DEG
            for beam in range(math.ceil(middle - half), math.floor(middle + half) + 1):
                if not out[beam % _BEAMS] < range_m:
                    out[beam % _BEAMS] = range_m


def _sight(perception: Perception, rig: Rig | None) -> _Sight | None:
    chances, level_from_eye = perception.ground_chances, perception.level_from_eye
    assert chances is not None
    cells = facet_cells(perception.image.eye, chances.shape[1])
    floor = np.where(np.isnan(chances.ravel()), np.float32(np.nan), np.float32(1))
    columns = GroundColumns.of(cells, floor, level_from_eye)
    if not (seen := np.flatnonzero(columns.lowest < 0)).size:
        return None
    # A bearing that leaves the view and comes back higher up ends at the gap.
    bounds = np.array([columns.lowest, np.minimum(columns.end, columns.top).clip(max=0)])[:, seen]
    # A column that passes between the facets is like the next.
    after = np.searchsorted(seen, np.arange(360)) % len(seen)
    is_in_view = (seen[after] - seen[after - 1] - 1) % 360 <= cells.eye.spacing_deg
    is_in_view[seen] = True
    lowest_deg, tops_deg = np.where(is_in_view, bounds[:, after], np.nan)

    # The last row of cells is ragged, and moves a little with the tilt.
    margin_deg = float(np.median((columns.footing - columns.lowest)[seen])) + _SLACK_DEG
    edges = ground_range(np.fmin.reduce(tops_deg[_BESIDE], axis=1) - margin_deg)
    axes = [camera.rig_from_camera[:3, 2] for camera in rig.cameras] if rig else [(0, 0, 1)]
    facing_deg, _ = bearing_deg(axes @ perception.level_from_rig.T)
    ahead = edges[sector_of(facing_deg)]
    farthest = float(np.fmin.reduce(ahead, initial=np.fmax.reduce(edges)))

    starts = ground_range(lowest_deg).clip(0)
    if not (usable := starts < farthest).any():
        return None
    usable &= starts <= _LATEST_START * max(float(np.median(starts[usable])), 1)
    return _Sight(edges[_SECTORS], np.where(usable, ground_range(tops_deg), 0)[_COLUMNS], farthest)
