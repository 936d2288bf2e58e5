"""Free ground: how far the ground surely runs unbroken in each direction."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import compiled
from ommatidia.perception.cells import AHEAD_COLUMN, FacetCells

SECTOR_DEG = 5
SECTORS = 360 // SECTOR_DEG
BLOCKED_DEG = -90.0
FARTHEST_DEG = -0.5
"""Free ground ends no higher than this, which is 115 times the eye's height away."""
FAR_DEG, HALFWAY_DEG = -1.0, 10.0
"""Above `FAR_DEG`, cells no longer tell range. Ends there are drawn back below `FARTHEST_DEG` in
their order, so a camera that looks down more than it says still finds its most open way. One that
is `HALFWAY_DEG` higher lies halfway between the two."""
WALL_DEG, TILTED_COLUMNS = 10.0, 15
"""Ground that climbs this far past the horizon, and out of the view, is a wall: none of it is free.

If its end is seen, there or above the horizon in so many other columns, the camera is more likely
tilted, and it is free up to the horizon.
"""
LIKELY, SURE = 0.5, 0.8
"""Free ground ends at a cell whose chance of ground is under `LIKELY`. It crosses one that is under
`SURE` only to reach sure ground beyond, as across a reflection."""
SEEING_AROUND_DEAD = 6
SOLID, SOLID_DEG = 0.12, 0.1
"""Cells whose chances fall short of `SOLID` by this much in sum, each times its size, are an
obstacle at once, whatever was seen there before: one cell of a degree at 0.05, or three at 0.15."""
LEVEL_DOWN = np.array([0.0, 1, 0])
_AZIMUTHS_DEG = np.arange(-180.0, 180, SECTOR_DEG)


@dataclass(frozen=True, eq=False)
class FreeGround:
    """Where the ground ends, in 72 sectors around the vertical.

    Every value is NaN for a sector that no facet sees, and ranges are NaN without the eye's height.

    Attributes:
        azimuth_deg: (72,) the middle of each sector, from -180 in steps of 5.
        elevation_deg: (72,) how high unbroken ground reaches; -90 where nothing is free.
        range_m: (72,) how far that is, along flat ground; 0 where nothing is free.
        nearest_m: (72,) where the view of the ground begins. What is nearer is not seen now.
    """

    azimuth_deg: Floats
    elevation_deg: Floats
    range_m: Floats
    nearest_m: Floats = field(default_factory=partial(np.full, SECTORS, np.nan))

    @classmethod
    def ending_at(
        cls, elevation_deg: Floats, height_m: float | None, lowest_deg: Floats | float = np.nan
    ) -> Self:
        """Free ground between these (72,) elevations, for an eye this high above it."""
        both = np.empty((2, SECTORS))
        both[0], both[1] = elevation_deg, lowest_deg
        ranges_m, nearest_m = ground_range(both) * (height_m or np.nan)
        return cls(_AZIMUTHS_DEG.copy(), elevation_deg, ranges_m, nearest_m)


def sector_of(azimuth_deg: Any) -> NDArray[np.intp]:
    """The index of the sector that holds each bearing."""
    return np.rint((azimuth_deg + 180) / SECTOR_DEG).astype(np.intp) % SECTORS


def ground_range(elevation_deg: Any) -> Floats:
    """How many of the eye's heights away the ground is, at elevations below the horizon."""
    return np.tan(np.radians(np.minimum(elevation_deg, FARTHEST_DEG) - BLOCKED_DEG))


@compiled
def free_of_things(ground: Any, things: Any, least: float, coverage: Any, regions: Any) -> Any:
    """(N, M) chances of ground: unlikely where a thing's score is `least` or more, and 0 in a dead
    facet among seeing ones, which is too small a gap to end a climb by itself."""
    free = np.empty_like(ground)
    chances, scores, found = ground.ravel(), things.ravel(), free.ravel()
    for cell in range(len(found)):
        chance, score = chances[cell], scores[cell]
        unlikely = np.float32(LIKELY) * min(chance, np.float32(1) - score)
        found[cell] = unlikely if score >= np.float32(least) else chance
    for facet in range(len(free)):
        if not coverage[facet]:
            seeing = 0
            for other in regions[facet]:
                seeing += coverage[other] > 0
            if seeing >= SEEING_AROUND_DEAD:
                free[facet] = 0
    return free


class GroundColumns(NamedTuple):
    """Elevations in degrees for each degree of azimuth, as in `Columns`; NaN where nothing is seen.

    Attributes:
        lowest: The bottom of the view.
        footing: The top of the lowest cell. Ground that ends under it is not seen at all.
        top: How far the column was climbed.
        end: Where sure ground ends, or inf if it runs out of the view.
        unlikely: Where the first cell that is more likely not ground begins, or inf.
        solid: Where the first run of such cells becomes surely an obstacle, or inf.
        foot: Where that run begins.
    """

    lowest: Floats
    footing: Floats
    top: Floats
    end: Floats
    unlikely: Floats
    solid: Floats
    foot: Floats

    @classmethod
    def of(
        cls,
        cells: FacetCells,
        chances: NDArray[np.float32],
        level_from_eye: Floats,
        down: Floats = LEVEL_DOWN,
    ) -> Self:
        """Climb each column, given its cells' (M,) chances of ground. An unseen cell's is NaN.

        The frame need be only nearly level: gravity in it is really the (3,) `down`.
        """
        bearings = cells.bearings(level_from_eye)
        shapes = bearings.elevation_deg, cells.sizes_deg, cells.slack_deg, cells.largest_deg
        return cls(*_climb(*cells.columns(bearings), *shapes, chances, down))

    def free_ground(self, height_m: float | None) -> FreeGround:
        """Each sector ends where the lowest of its columns does."""
        lowest, ends = _sector_ends(*self[:4])
        return FreeGround.ending_at(ends, height_m, lowest)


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
    down: Any,
) -> Any:
    found = np.full((7, 360), np.nan)
    for column in range(360):
        lowest = footing = unsure = end = unlikely = solid = foot = run = np.inf
        reached, shortfall = -np.inf, 0.0
        for entry in range(np.uintp(starts[column]), np.uintp(starts[column + 1])):
            cell = np.uintp(cells[entry])
            if max(end, solid) <= min(reached, elevations[cell] - largest / 2):
                break  # Nothing from here up can end the ground any lower.
            chance, size = chances[cell], sizes[cell]
            bottom, free = elevations[cell] - size / 2, chance >= LIKELY
            joined = bottom - 2 * slacks[cell] <= reached
            if chance >= SURE and joined and min(unsure, run) == np.inf:  # Sure ground goes on.
                reached = max(reached, bottom + size)
                continue
            if np.isnan(chance):
                continue
            if not own[entry]:  # It only closes the lattice's holes here.
                if free and joined:
                    reached = max(reached, bottom + size)
                continue
            if footing == np.inf:
                lowest, footing = bottom, bottom + size
            elif not joined:
                end = min(end, reached, unsure)
            reached = max(reached, bottom + size)
            if chance < SURE:  # A cell that is partly ground has the ground's end inside it.
                unsure = min(unsure, bottom + size * chance)
            elif bottom >= unsure:
                unsure = np.inf
            if not free:
                end = min(end, unsure)
            run = np.inf if free else min(run, bottom + size * chance)
            shortfall = 0.0 if free else shortfall + max(SOLID - chance, 0.0) * size
            unlikely = min(unlikely, run)
            if shortfall >= SOLID_DEG:
                solid, foot = min(solid, max(run, bottom - 2 * size)), min(foot, run)
        if footing < np.inf:
            end, azimuth = min(end, unsure), math.radians(column - AHEAD_COLUMN)
            lift = -math.degrees(down[0] * math.sin(azimuth) + down[2] * math.cos(azimuth))
            for row, value in enumerate((lowest, footing, reached, end, unlikely, solid, foot)):
                found[row, column] = value + lift
    return found


@compiled
def _sector_ends(bottoms: Any, footings: Any, tops: Any, ends: Any) -> Any:
    """(2, 72) where each sector's view begins, and where its free ground ends."""
    found, high = np.full((2, SECTORS), np.nan), 0
    for end in ends:
        high += 0 < end < np.inf
    for sector in range(SECTORS):
        lowest, footing, top, stop = np.inf, np.inf, -np.inf, np.inf
        for column in range(sector * SECTOR_DEG, (sector + 1) * SECTOR_DEG):
            if footings[column] < np.inf:
                lowest, footing = min(lowest, bottoms[column]), min(footing, footings[column])
                top, stop = max(top, tops[column]), min(stop, ends[column])
        if footing < np.inf:
            end = min(stop, top)
            is_wall = top > WALL_DEG and stop == np.inf and high < TILTED_COLUMNS
            blocked = is_wall or end < footing or footing > FARTHEST_DEG
            past = max(end - FAR_DEG, 0)
            end = min(end, FAR_DEG) + (FARTHEST_DEG - FAR_DEG) * past / (past + HALFWAY_DEG)
            found[0, sector] = max(lowest, BLOCKED_DEG)
            found[1, sector] = BLOCKED_DEG if blocked else end
    return found
