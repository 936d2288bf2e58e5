"""Objects: groups of touching cells that look like things of one kind."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.geometry import Floats, bearing_deg
from ommatidia.kernels.compiled import compiled, helper
from ommatidia.perception.cells import FacetCells
from ommatidia.perception.ground import FARTHEST_DEG
from ommatidia.perception.spec import KINDS, Kind

THRESHOLD = 0.5
"""The least score of a whole facet that is part of an object."""
_FINE_THRESHOLD = 0.35
"""That of a finer cell. A far person or car is only a few cells, of which none is sure."""
FOOTING = 0.3
"""An object stands on the ground if a cell right under it has this chance of being ground."""
_NO_KINDS = np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Object:
    """One group of touching cells that show a thing. NaN is unknown.

    Attributes:
        azimuth_deg: Of its centre in the level frame; right is positive.
        elevation_deg: Likewise; up is positive.
        size_deg: The full angle of the cone around its centre that holds all of its cells.
        score: The mean score of its cells, up to 1.
        facets: The indices of the facets that hold its cells, ascending.
        kind: `person`, `vehicle` or `other`; always `other` for a model that tells no kinds apart.
        range_m: Along the ground to its foot. It needs a height, and the foot seen on the ground
            or else below the view.
        id: The same from frame to frame. It is None in a photo, and until it is confirmed.
        contact_s: The time until it reaches the eye, if it is seen to come closer.
        range_is_at_most: Whether its foot is below the view, so that it may be nearer.
    """

    azimuth_deg: float
    elevation_deg: float
    size_deg: float
    score: float
    facets: NDArray[np.intp]
    kind: Kind = "other"
    range_m: float = math.nan
    id: int | None = None
    contact_s: float = math.nan
    range_is_at_most: bool = False


def least_score(across: int) -> float:
    """From which score a cell is part of an object, in facets of this many cells across."""
    return THRESHOLD if across == 1 else _FINE_THRESHOLD


def find_objects(
    cells: FacetCells,
    scores: NDArray[np.float32],
    level_from_eye: Floats,
    *,
    kinds: NDArray[np.float32] | None = None,
    ground: NDArray[np.float32] | None = None,
    height_m: float | None = None,
) -> tuple[Object, ...]:
    """The groups of touching cells whose (M,) scores reach the threshold, the best first.

    `kinds` is (N, 3) for the facets. Ranges need the cells' (M,) chances of `ground`.
    """
    each, least = cells.across**2, least_score(cells.across)
    given = _NO_KINDS if kinds is None else np.ascontiguousarray(kinds, np.float32)
    groups, chosen, kind_of = _group(*cells.beside, scores, least, given, each)
    if not len(chosen):
        return ()
    elevations = cells.bearings(level_from_eye).elevation_deg
    ground = np.full_like(scores, -1) if ground is None else ground
    shapes = cells.directions, cells.sizes_deg, elevations
    centres, sizes, means, feet, is_cut, facets, starts = _measure(
        groups, chosen, len(kind_of), each, *shapes, scores, ground, *cells.beside
    )
    ranges_m = (height_m or np.nan) / np.tan(np.radians(-feet))
    bearings = bearing_deg(centres @ level_from_eye.T)
    columns = *bearings, sizes, means, kind_of, ranges_m, is_cut, starts[:-1], starts[1:]
    objects = [
        Object(
            azimuth,
            elevation,
            size,
            score,
            facets[start:stop],
            "other" if kinds is None else KINDS[kind],
            range_m,
            range_is_at_most=cut and bool(height_m),
        )
        for azimuth, elevation, size, score, kind, range_m, cut, start, stop in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]
    return tuple(sorted(objects, key=lambda found: -found.score))


@helper
def _root(parents: Any, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell


@compiled
def _group(firsts: Any, beside: Any, scores: Any, threshold: float, kinds: Any, each: int) -> Any:
    """(M,) each cell's group or -1, the cells that have one, and each group's kind."""
    groups, chosen, count = np.full(len(scores), -1), np.empty(len(scores), np.int64), 0
    for index in range(len(scores)):
        if scores[index] >= threshold:
            chosen[count], count = index, count + 1
    chosen, parents = chosen[:count], np.empty_like(groups)
    kind_of = np.full(len(scores), -1, np.int8)
    for cell in chosen:
        parents[cell], kind_of[cell], facet = cell, 0, cell // each
        for kind in range(1, kinds.shape[1]):
            if kinds[facet, kind] > kinds[facet, kind_of[cell]]:
                kind_of[cell] = kind
        for entry in range(firsts[cell], firsts[cell + 1]):
            other = np.int64(beside[entry])
            if kind_of[other] == kind_of[cell]:
                a, b = _root(parents, cell), _root(parents, other)
                parents[max(a, b)] = min(a, b)
    group_kinds, count = np.empty(len(chosen), np.intp), 0
    for cell in chosen:
        first = _root(parents, cell)
        groups[cell] = count if first == cell else groups[first]
        group_kinds[groups[cell]] = kind_of[cell]
        count += first == cell
    return groups, chosen, group_kinds[:count]


@compiled
def _measure(
    groups: Any,
    chosen: Any,
    count: int,
    each: int,
    directions: Any,
    sizes: Any,
    elevations: Any,
    scores: Any,
    ground: Any,
    firsts: Any,
    beside: Any,
) -> Any:
    """Each group's centre, size, score, foot and whether that is cut off; all groups' facets."""
    centres, means, members = np.zeros((count, 3)), np.zeros(count), np.zeros(count)
    lowest, last, starts = np.full(count, np.inf), np.full(count, -1), np.zeros(count + 1, np.intp)
    for cell in chosen:
        group = groups[cell]
        # By area, so that a zone of finer spacing does not pull a centre toward itself.
        for axis in range(3):
            centres[group, axis] += directions[cell, axis] * sizes[cell] ** 2
        means[group] += scores[cell]
        members[group] += 1
        lowest[group] = min(lowest[group], elevations[cell])
        starts[group + 1] += last[group] != cell // each
        last[group] = cell // each

    spans, filled = np.zeros(count), np.zeros(count, np.intp)
    for group in range(count):
        x, y, z = centres[group, 0], centres[group, 1], centres[group, 2]
        for axis in range(3):
            centres[group, axis] /= max(math.sqrt(x * x + y * y + z * z), 1e-30)
        means[group] /= members[group]
        starts[group + 1] += starts[group]
        filled[group], last[group] = starts[group], -1
    facets = np.empty(starts[count], np.intp)
    for cell in chosen:
        group, cosine = groups[cell], 0.0
        for axis in range(3):
            cosine += directions[cell, axis] * centres[group, axis]
        span = 2 * math.degrees(math.acos(min(max(cosine, -1.0), 1.0))) + sizes[cell]
        spans[group] = min(max(spans[group], span), 360.0)
        if last[group] != cell // each:
            facets[filled[group]], last[group] = cell // each, cell // each
            filled[group] += 1

    feet, is_cut = np.full(count, np.nan), np.zeros(count, np.bool_)
    for above in chosen:
        group, size = groups[above], sizes[above]
        bottom = elevations[above] - size / 2
        is_lowest = (
            elevations[above] == lowest[group] and bottom < FARTHEST_DEG and ground[above] >= 0
        )
        for entry in range(firsts[above], firsts[above + 1]):
            under = beside[entry]
            is_lowest &= not (elevations[under] < bottom and ground[under] >= 0)
            if groups[under] >= 0 or not ground[under] >= FOOTING:
                continue
            if elevations[under] < min(elevations[above] - size / 2, lowest[group] + size / 2):
                # The foot is where the two cells' shares of ground, together, would end.
                foot = elevations[under] + size * (ground[under] + ground[above] - 0.5)
                if foot < FARTHEST_DEG and not foot >= feet[group]:
                    feet[group] = foot
        if is_lowest:  # Nothing is seen under it.
            feet[group], is_cut[group] = max(bottom, -89.0), True
    return centres, spans, means, feet, is_cut, facets, starts
