"""An occupancy grid that travels with the rig, in two layers of log-odds.

One layer holds what the model sees, and the other the relief that parallax shows. They are apart
because the model takes the top of a step, and the floor of a drop, for ground in every frame.
Inside the kernels, lengths are in cells.
"""

import math
from typing import Any

import numpy as np

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import compiled, helper, lean
from ommatidia.perception.cells import AHEAD_COLUMN
from ommatidia.perception.ground import BLOCKED_DEG, FARTHEST_DEG, WALL_DEG, GroundColumns
from ommatidia.surroundings.local_map import BLOCKED, FREE, SIDE, STRIDE, UNKNOWN, LocalMap
from ommatidia.surroundings.relief import FLAT, SUNK

LOOK_S = 0.1
"""Frames closer in time than this share their mistakes, and so count for less."""
# What one frame says of a cell, and what a look of each kind adds to its log-odds.
_SEEN_FREE, _SEEN_UNSURE, _SEEN_THIN, _SEEN_SOLID = 1, 2, 4, 8
_SEEN_RELIEF, _SEEN_FLAT, _COVERED, _PASSING = 16, 32, 64, 128
_FREE_LOOK, _UNSURE_LOOK, _SOLID_LOOK = -0.5, 0.4, 0.7
_RELIEF_LOOK, _FLAT_LOOK, _UNCONFIRMED_LOOK = 0.45, -0.3, -0.1
_MOST_FREE, _MOST_BLOCKED = -1.5, 3.0
_IS_FREE, _IS_BLOCKED, _IS_LASTING, _IS_RELIEF, _IS_FLAT = -0.2, 0.5, 1.0, 1.0, -0.25
_MEMORY_S, _GUESSED_MEMORY_S = 15.0, 2.0
"""The time in which evidence fades to a third, and the same while the pose is only guessed."""
_RELIEF_MEMORY_CELLS, _RELIEF_GUESSED_MEMORY_S, _SURE_RELIEF = 2 * SIDE, 8.0, np.float32(1.6)
"""Relief shows only in travel, so once it is sure it fades with the cells travelled, not time."""
_LEAST_FADING = 0.03
_THIN_DEG, _STANDS_OUT = 4, 1.3
"""A doubt is a thin thing's, such as a leg's, if the ground this far to either side runs on by this
factor. Such a doubt adds up to an obstacle. A wide one, as from a shadow, makes ground unknown."""
_GRAZED_DEG, _GRAZED_RANGE = 3, 2.0
"""The side of a rolled view grazes a column, which then sees no ground and says nothing of it. Its
view begins this many times as far off as that of a column so many degrees aside."""
_DEPTH = 1.5
"""Of an obstacle's face."""
_LEEWAY = 4
"""The grid scrolls when the rig is this far from its middle."""
_REACH = SIDE // 2 - _LEEWAY - 3
_DEGREE = math.radians(1)


class OccupancyGrid:
    """Gathers the evidence of one frame after another, in cells of this many metres."""

    def __init__(self, cell_m: float) -> None:
        self.cell_m, self._place, self._azimuth = cell_m, (SIDE / 2, SIDE / 2), 0.0
        self._odds, self._marks = np.zeros((2, SIDE, SIDE), "f4"), np.zeros((SIDE, SIDE), "u1")
        self._fading, self._lasting = (0.0, 0.0), np.zeros((SIDE, SIDE), np.int8)

    def move(self, turn: float, travel_m: Floats, step_s: float, is_guessed: bool) -> None:
        """Turn right by these radians, and travel this far along level x and z after the turn."""
        self._azimuth += turn
        sine, cosine = math.sin(self._azimuth), math.cos(self._azimuth)
        right, ahead = (each / self.cell_m for each in travel_m.tolist())
        (x, z), (by_time, by_travel), guessed_s = self._place, self._fading, is_guessed * step_s
        x, z = x + right * cosine + ahead * sine, z + ahead * cosine - right * sine
        columns, rows = int(x - SIDE / 2), int(z - SIDE / 2)
        if max(abs(columns), abs(rows)) >= _LEEWAY:
            x, z = x - columns, z - rows
            _scroll(self._odds, rows, columns)
        by_time += step_s / _MEMORY_S + guessed_s / _GUESSED_MEMORY_S
        by_travel += math.hypot(right, ahead) / _RELIEF_MEMORY_CELLS
        by_travel += guessed_s / _RELIEF_GUESSED_MEMORY_S
        if max(by_time, by_travel) > _LEAST_FADING:
            _fade(*self._odds.reshape(2, -1), *np.exp([-by_time, -by_travel], dtype=np.float32))
            by_time = by_travel = 0.0
        self._place, self._fading = (x, z), (by_time, by_travel)

    def observe(
        self,
        columns: GroundColumns,
        traffic_m: Floats,
        patches: Floats,
        height_m: float,
        width_m: float,
        step_s: float,
    ) -> LocalMap:
        """Take one frame's columns and relief's patches, a step after the frame before.

        What ends a column beyond its `traffic_m` is on the move, and so leaves no trace. The
        columns' free ground is then moved, in place, to end where it does on the map.
        """
        layers, pose = (self._odds, self._marks, self._lasting), (self._place, self._azimuth)
        seen, sizes = (tuple(columns), traffic_m, patches), (self.cell_m, height_m, width_m)
        cells, place_m = _observe(*layers, *pose, *seen, *sizes, min(step_s / LOOK_S, 1.0))
        azimuth_deg = math.degrees(math.remainder(self._azimuth, math.tau))
        return LocalMap(cells, self.cell_m, place_m, azimuth_deg)

    def lasting(self, local_map: LocalMap) -> LocalMap:
        """The latest map, without what only a frame or two have shown. It is not kept."""
        return LocalMap(self._lasting, self.cell_m, local_map.place_m, local_map.azimuth_deg)


@compiled
def _observe(
    odds: Any,
    marks: Any,
    lasting: Any,
    place: Any,
    azimuth: float,
    columns: Any,
    traffic_m: Any,
    patches: Any,
    cell_m: float,
    height_m: float,
    width_m: float,
    weight: float,
) -> Any:
    height, cells = height_m / cell_m, np.empty((SIDE, SIDE), np.int8)
    looks, relief, ranges = odds[0], odds[1], _ranges(columns, height)
    marks[:] = 0
    _mark(marks, looks, relief, place, azimuth, ranges, traffic_m, cell_m, patches, height)
    layers = looks.ravel(), relief.ravel(), marks.ravel()
    _update(*layers, layers[2].view(np.uint64), weight, len(patches) > 0)
    _classify(*layers, cells.ravel(), lasting.ravel())
    radius, footings, ends = width_m / 2 / cell_m, columns[1], columns[3]
    _end_on_map(cells, marks, relief, place, azimuth, ranges, height, radius, footings, ends)
    return cells, np.array((place[0] * cell_m, place[1] * cell_m))


@compiled
def _scroll(odds: Any, rows: int, columns: int) -> None:
    """Bring each cell from so many rows and columns farther on, in place."""
    line = np.zeros(3 * SIDE, np.float32)
    columns = min(max(columns, -SIDE), SIDE)
    for layer in odds:
        for step in range(SIDE):
            row = step if rows > 0 else SIDE - 1 - step
            source, inside = layer[(row + rows) % SIDE], np.float32(0 <= row + rows < SIDE)
            middle, shifted, target = line[SIDE:], line[SIDE + columns :], layer[row]
            for column in range(SIDE):
                middle[column] = source[column] * inside
            for column in range(SIDE):
                target[column] = shifted[column]


@lean
def _fade(looks: Any, relief: Any, by_time: Any, by_travel: Any) -> None:
    one = np.float32(1)  # Adding and taking it away rounds to 0 what would be denormal, and slow.
    for at in range(len(looks)):
        looks[at] = looks[at] * by_time + one - one
        relief[at] = relief[at] * (by_travel if relief[at] > _SURE_RELIEF else by_time) + one - one


@helper
def _is_thin(ranges: Any, column: int, face: float) -> Any:
    beside = min(ranges[column - _THIN_DEG, 3], ranges[(column + _THIN_DEG) % 360, 3])
    return beside > _STANDS_OUT * face


@compiled
def _ranges(columns: Any, height: float) -> Any:
    """(360, 5) where each column's view begins and ends, and its `end`, `unlikely` and `solid`.

    Those three are 0 if they are under the view. A thin thing is solid from its foot on.
    """
    lowest, footing, top, end, unlikely, solid, foot = columns
    ranges = np.full((360, 6), np.nan)
    for column in range(360):
        if footing[column] < np.inf:
            is_wall = top[column] > WALL_DEG and end[column] == np.inf
            for k, elevations in enumerate((lowest, top, end, unlikely, solid, foot)):
                is_under = k > 1 and (is_wall or elevations[column] < footing[column])
                angle = (min(elevations[column], FARTHEST_DEG) - BLOCKED_DEG) * _DEGREE
                ranges[column, k] = 0.0 if is_under else height * math.tan(max(angle, 0.0))
    for column in range(360):
        if _is_thin(ranges, column, ranges[column, 5]):
            ranges[column, 4] = ranges[column, 5]
    return ranges[:, :5]


@helper
def _way(azimuth: float, column: int) -> Any:
    """The sine and the cosine of a column's bearing on the map."""
    angle = azimuth + (column - AHEAD_COLUMN) * _DEGREE
    return math.sin(angle), math.cos(angle)


@helper
def _cell(place: Any, sine: float, cosine: float, along: float, aside: float = 0.0) -> Any:
    row, column = place[1] + along * cosine - aside * sine, place[0] + along * sine + aside * cosine
    return np.uintp(row), np.uintp(column)


@helper
def _paint(
    marks: Any, place: Any, way: Any, width: float, near: float, far: float, mark: int
) -> None:
    """Mark the cells of a wedge, whose middle has this sine and cosine, so many radians wide."""
    along, spread = near, min(width, 1.0) / (2 * STRIDE)
    while along <= min(far, _REACH / (1 + spread * spread / 4)):
        across = int(along * spread + 0.25)
        for line in range(-across, across + 1):
            marks[_cell(place, way[0], way[1], along, line * STRIDE)] |= mark
        along += STRIDE


@lean
def _mark(
    marks: Any,
    looks: Any,
    relief: Any,
    place: Any,
    azimuth: float,
    ranges: Any,
    traffic_m: Any,
    cell_m: float,
    patches: Any,
    height: float,
) -> None:
    for column in range(360):
        begin, top, end, unlikely, solid = ranges[column]
        if not begin < _REACH - _DEPTH:
            continue
        way = _way(azimuth, column)
        _paint(marks, place, way, _DEGREE, begin, min(end, top), _SEEN_FREE)
        unsure = _SEEN_UNSURE | _SEEN_THIN * _is_thin(ranges, column, unlikely)
        leaves = _PASSING * (solid * cell_m >= traffic_m[column])
        for face, mark in (
            (unlikely, _SEEN_UNSURE if leaves else unsure),
            (solid, _SEEN_SOLID | leaves),
        ):
            if face < top:
                _paint(
                    marks, place, way, _DEGREE, max(face, begin), max(face, begin) + _DEPTH, mark
                )
        if solid < begin:  # Its foot is under the view. If it is new, it may stand anywhere there.
            is_new = looks[_cell(place, *way, min(_STANDS_OUT * begin, _REACH))] < _FREE_LOOK
            for step in range(int((begin + _DEPTH) / STRIDE) + 1):
                at = _cell(place, *way, step * STRIDE)
                is_new &= looks[at] <= 0 and relief[at] <= 0
            if is_new or leaves:
                _paint(
                    marks, place, way, _DEGREE, 0 if leaves else begin / 2, begin, _COVERED | leaves
                )
    for index in range(len(patches)):
        angle, width, near, far, verdict = patches[index]
        column = int(angle / _DEGREE + AHEAD_COLUMN + 0.5) % 360
        # A false match under the view would never be cleared, and traffic's shadow seems a drop.
        is_shadow = verdict == SUNK and height * far * cell_m >= traffic_m[column]
        if height * far < ranges[column, 0] or is_shadow:
            continue
        way = math.sin(azimuth + angle), math.cos(azimuth + angle)
        near, far = height * near, max(height * far, height * near + _DEPTH)
        _paint(marks, place, way, width, near, far, _SEEN_FLAT if verdict == FLAT else _SEEN_RELIEF)


@lean
def _update(
    looks: Any, relief: Any, marks: Any, words: Any, weight: float, has_parallax: bool
) -> None:
    """Add the marks to the log-odds. `words` are the same marks, eight at a time."""
    for word in range(len(words)):
        for at in range(8 * word, 8 * word + 8 * (words[word] > 0)):
            mark, odds = marks[at], looks[at]
            if mark & _PASSING:
                odds = 0.0
            elif mark & _SEEN_SOLID:
                odds += _SOLID_LOOK * weight
            elif mark & _SEEN_THIN:
                odds += _UNSURE_LOOK * weight
            elif mark & _SEEN_UNSURE:
                odds = max(odds, min(odds + _UNSURE_LOOK * weight * (relief[at] > _IS_FLAT), 0.0))
            elif mark & _COVERED:
                odds = max(odds, 0.0)
            elif mark & _SEEN_FREE:
                odds = min(odds + _FREE_LOOK * weight, _FREE_LOOK if odds < _IS_BLOCKED else np.inf)
            looks[at] = min(max(odds, _MOST_FREE), _MOST_BLOCKED)

            if mark & _SEEN_RELIEF:
                relief[at] = min(relief[at] + _RELIEF_LOOK * weight, _MOST_BLOCKED)
            elif mark & _SEEN_FLAT:
                relief[at] = max(relief[at] + _FLAT_LOOK * weight, 2 * _IS_FLAT)
            elif mark and has_parallax and relief[at] > 0:
                relief[at] = max(relief[at] + _UNCONFIRMED_LOOK * weight, 0)


@lean
def _classify(looks: Any, relief: Any, marks: Any, cells: Any, lasting: Any) -> None:
    """What is surely solid now is blocked at once, though it is remembered only if it stays."""
    for at in range(len(marks)):
        blocked = (looks[at] > np.float32(_IS_LASTING)) | (relief[at] > np.float32(_IS_RELIEF))
        lasting[at] = BLOCKED if blocked else FREE
        blocked |= (looks[at] > np.float32(_IS_BLOCKED)) | (marks[at] & np.uint8(_SEEN_SOLID) > 0)
        cells[at] = BLOCKED if blocked else FREE if looks[at] < np.float32(_IS_FREE) else UNKNOWN


@lean
def _end_on_map(
    cells: Any,
    marks: Any,
    relief: Any,
    place: Any,
    azimuth: float,
    ranges: Any,
    height: float,
    radius: float,
    footings: Any,
    ends: Any,
) -> None:
    """Move each column's end to where the map ends its free ground, if that is elsewhere."""
    for column in range(360):
        begin, top, end, _, solid = ranges[column]
        if begin != begin:
            continue
        beside = ranges[column - _GRAZED_DEG, 0], ranges[(column + _GRAZED_DEG) % 360, 0]
        if end == 0 and begin > _GRAZED_RANGE * np.fmin(*beside):
            footings[column] = np.nan
            continue
        way = _way(azimuth, column)
        along = min(radius, begin) / 2
        limit = max(min(solid, top), begin)
        while along < min(limit, _REACH):
            at = _cell(place, *way, along)
            # A cell that this ray sees free, and a neighbouring one does not, is only grazed.
            grazed = begin <= along < end and marks[at] & (_SEEN_UNSURE | _SEEN_SOLID)
            if cells[at] == BLOCKED and (not grazed or relief[at] > _IS_RELIEF):
                break
            # The blind spot is passed on trust only if ground is seen beyond it.
            if along >= end and cells[at] != FREE:
                along *= along >= begin or (end > 0)
                break
            along += STRIDE
        else:
            along = limit if limit < _REACH else max(min(end, top), _REACH * (begin < _REACH))
        if along < top and abs(along - end) >= 2 * STRIDE:
            ends[column] = math.atan(along / height) / _DEGREE + BLOCKED_DEG
            # What is remembered under the view is no less known for that.
            footings[column] = min(footings[column], ends[column])
        elif along >= top > end:
            ends[column] = math.atan(top / height) / _DEGREE + BLOCKED_DEG
        elif end == 0:
            ends[column] = BLOCKED_DEG
