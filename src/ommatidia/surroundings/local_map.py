"""The ground around the rig, seen from above."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ommatidia.geometry import Floats, rotation
from ommatidia.kernels.compiled import compiled

SIDE = 192
"""Of every map, in cells."""
FREE, BLOCKED, UNKNOWN = 0, 100, -1
STRIDE = 0.7
"""A ray that steps this many cells at a time misses none that it crosses squarely."""


@dataclass(frozen=True, eq=False)
class LocalMap:
    """Square cells of ground, with the rig near the middle. Its axes do not turn with the rig.

    Attributes:
        cells: (192, 192) int8, as in a ROS `OccupancyGrid`: 0 is free, 100 blocked and -1 unknown.
            Columns run along the map's x and rows along its z, which were the level right and
            forward when it began.
        cell_m: The side of a cell.
        place_m: (2,) the rig's x and z from the outer corner of `cells[0, 0]`.
        azimuth_deg: How far the rig has turned to the right of the map's z.
    """

    cells: NDArray[np.int8]
    cell_m: float
    place_m: Floats
    azimuth_deg: float

    def at(self, right_m: ArrayLike, ahead_m: ArrayLike) -> NDArray[np.int8]:
        """The cells at these level distances from the rig. What is off the map is unknown."""
        offsets = np.stack(np.broadcast_arrays(right_m, ahead_m), axis=-1)
        places = offsets @ rotation(self.azimuth_deg)[::2, ::2].T + self.place_m
        index = np.floor(places / self.cell_m).astype(np.intp)
        column, row = np.moveaxis(index.clip(0, SIDE - 1), -1, 0)
        inside = ((index >= 0) & (index < SIDE)).all(axis=-1)
        return np.where(inside, self.cells[row, column], np.int8(UNKNOWN))

    def sweep_m(
        self,
        azimuth_deg: Floats,
        width_m: float,
        trusted_m: Floats,
        bend_per_m: Any = 0.0,
        most_m: float = math.inf,
    ) -> Floats:
        """How far a disc around the rig can go each way before it meets a cell that is not free.

        It passes over unknown cells that are nearer to the rig than each way's `trusted_m`. Each
        way bends to the right by `bend_per_m` radians a metre. One that stays clear past `most_m`
        gives inf.
        """
        ways = azimuth_deg + self.azimuth_deg, trusted_m, bend_per_m + 0 * azimuth_deg
        return _sweep(self.cells, self.cell_m, self.place_m, width_m, most_m, *ways)


@compiled
def _sweep(
    cells: Any,
    cell_m: float,
    place_m: Any,
    width_m: float,
    most_m: float,
    ways_deg: Any,
    trusted_m: Any,
    bends_per_m: Any,
) -> Any:
    radius, reach = width_m / 2 / cell_m, np.full(len(ways_deg), np.inf)
    lines, steps = (
        math.ceil(radius / STRIDE),
        int(min((most_m / cell_m + radius) / STRIDE + 2, SIDE)),
    )
    asides = np.linspace(-radius, radius, 2 * lines + 1)
    rims = np.sqrt(np.maximum(radius**2 - asides**2, 0))
    for way, way_deg in enumerate(ways_deg):
        angle, bend, trusted = (
            math.radians(way_deg),
            bends_per_m[way] * cell_m,
            trusted_m[way] / cell_m,
        )
        sine, cosine = math.sin(angle), math.cos(angle)
        x, z = place_m[0] / cell_m - radius * sine, place_m[1] / cell_m - radius * cosine
        for step in range(steps):
            gone = step * STRIDE - radius
            for line, aside in enumerate(asides):
                if gone + rims[line] < STRIDE / 2:  # What touches its front half stops it too.
                    continue
                column = x + aside * cosine + rims[line] * sine
                row = z - aside * sine + rims[line] * cosine
                inside = 0 <= column < SIDE and 0 <= row < SIDE
                cell = cells[int(row), int(column)] if inside else UNKNOWN
                is_beyond = gone > 0 and (gone + rims[line]) ** 2 + aside**2 > trusted**2
                if cell == BLOCKED or (cell == UNKNOWN and is_beyond):
                    reach[way] = max(gone - STRIDE / 2, 0.0) * cell_m
            if reach[way] < np.inf:
                break
            x, z = x + STRIDE * sine, z + STRIDE * cosine
            if bend and gone > 0:
                sine, cosine = math.sin(angle + bend * gone), math.cos(angle + bend * gone)
    return reach
