"""Free ground: how far the ground surely runs unbroken in each direction."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import compiled
from ommatidia.perception.cells import FacetCells

SECTOR_DEG = 5
BLOCKED_DEG = -90.0
FARTHEST_DEG = -0.5
"""Free ground ends no higher than this, which is 115 times the eye's height away."""
FAR_DEG, HALFWAY_DEG = -1.0, 10.0
"""Above `FAR_DEG`, cells no longer tell range. Ends there are drawn back below `FARTHEST_DEG` in
their order, so a camera that looks down more than it says still finds its most open way. One that
is `HALFWAY_DEG` higher lies halfway between the two."""
WALL_DEG = 10.0
"""Ground that climbs this far past the horizon, and out of the view, is a wall: none of it is free.

If its end is seen, the camera is more likely tilted, and it is free up to the horizon.
"""
LIKELY, SURE = 0.5, 0.8
"""Free ground ends at a cell whose chance of ground is under `LIKELY`. It crosses one that is under
`SURE` only to reach sure ground beyond, as across a reflection."""


@dataclass(frozen=True, eq=False)
class FreeGround:
    """Where the ground ends, in 72 sectors around the vertical."""

    azimuth_deg: Floats
    """(72,) the middle of each sector, from -180 in steps of 5."""
    elevation_deg: Floats
    """(72,) how high unbroken ground reaches, going up from the lowest cell that is seen.

    -90 where nothing is free; NaN where the sector is not seen at all.
    """
    range_m: Floats
    """(72,) how far that is, along flat ground. 0 where nothing is free; NaN where the sector is
    not seen, and everywhere if the eye's height is not known."""

    @classmethod
    def ending_at(cls, elevation_deg: Floats, height_m: float | None) -> Self:
        """Free ground up to these (72,) elevations, for an eye this high above it."""
        ranges = (height_m or np.nan) * np.tan(np.radians(elevation_deg - BLOCKED_DEG))
        return cls(np.arange(-180.0, 180, SECTOR_DEG), elevation_deg, ranges)


def find_free_ground(
    cells: FacetCells,
    chances: NDArray[np.float32],
    level_from_eye: Floats,
    height_m: float | None,
) -> FreeGround:
    """Climb each sector while its cells are surely ground, given their (M,) chances of that.

    An unseen cell's chance is NaN.
    """
    bearings = cells.bearings(level_from_eye)
    shapes = bearings.elevation_deg, cells.sizes_deg, cells.slack_deg, cells.largest_deg
    ends = _climb(*cells.columns(bearings), *shapes, chances, LIKELY, SURE, WALL_DEG)
    past = np.maximum(ends - FAR_DEG, 0)
    drawn_back = (FARTHEST_DEG - FAR_DEG) * past / (past + HALFWAY_DEG)
    return FreeGround.ending_at(np.minimum(ends, FAR_DEG) + drawn_back, height_m)


@compiled
def _climb(
    starts: Any,
    cells: Any,
    own: Any,
    elevations: Any,
    sizes: Any,
    slacks: Any,
    largest: float,
    chances: Any,
    likely: float,
    sure: float,
    wall_deg: float,
) -> Any:
    """Each sector's end: the lowest of its columns', which are a degree wide."""
    ends = np.full(360 // SECTOR_DEG, np.nan)
    for sector in range(len(ends)):
        lowest, stop, top = np.inf, np.inf, -np.inf
        for column in range(sector * SECTOR_DEG, (sector + 1) * SECTOR_DEG):
            footing, reached, doubt = np.inf, -np.inf, np.inf
            for entry in range(starts[column], starts[column + 1]):
                cell = np.uintp(cells[entry])
                if stop <= min(reached, doubt, elevations[cell] - largest / 2):
                    break  # Nothing from here up can end the ground any lower.
                chance, size = chances[cell], sizes[cell]
                if np.isnan(chance):
                    continue
                bottom, free = elevations[cell] - size / 2, chance >= likely
                joined = bottom - 2 * slacks[cell] <= reached
                if not own[entry]:  # It only closes the lattice's holes here.
                    if free and joined:
                        reached = max(reached, bottom + size)
                    continue
                if footing == np.inf:
                    footing = bottom + size
                elif not joined:
                    stop = min(stop, reached, doubt)
                reached = max(reached, bottom + size)
                if chance < sure:  # A cell that is partly ground has the ground's end inside it.
                    doubt = min(doubt, bottom + size * chance)
                elif bottom >= doubt:
                    doubt = np.inf
                if not free:
                    stop = min(stop, doubt)
            lowest, top, stop = min(lowest, footing), max(top, reached), min(stop, doubt)
        if lowest < np.inf:
            end = min(stop, top)
            wall = top > wall_deg and stop == np.inf
            blocked = wall or end < lowest or lowest > FARTHEST_DEG
            ends[sector] = BLOCKED_DEG if blocked else end
    return ends
