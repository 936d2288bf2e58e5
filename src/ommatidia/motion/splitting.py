"""Parting vehicles that a model sees as one, as it does in dense traffic.

Each facet of the group starts as a part of its own. Neighbouring parts then join, the likest
first, for as long as one smooth flow explains both. The borders of the frame before count too, so
that vehicles stay apart once they have stopped.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import helper, lean
from ommatidia.kernels.linalg import matvec3
from ommatidia.motion.flow import Flow
from ommatidia.motion.parallax import AccumulatedParallax
from ommatidia.perception.ground import sector_of
from ommatidia.perception.objects import Object
from ommatidia.perception.result import Perception

_SMALLEST_GROUP, _SMALLEST_PART = 30, 12
"""In facets."""
_BORDER_COST, _TOGETHER, _APART = 150.0, 20.0, 4.0
"""In squared sigmas of flow: what a border must explain; and, for each pair of neighbours along it,
how much more if they were together in the frame before, and how much less if they were apart."""
_FOOT_SPACINGS = 1.5
_LONGER = 3.0
"""Queueing traffic is slow, so its parallax is summed this many times as long as the heading's."""
_GRADIENT_PRECISION = 100.0
"""One over the square of the steepest flow, in radians a radian, that a part should have."""
# A part's sums: for each axis of the flow, six of its normal matrix and three of its right side.
_EXPLAINED, _COUNT = 18, 19


class VehicleSplitter:
    """Parts the vehicles of one frame after another."""

    def __init__(self, eye: Eye, axes: Floats, pixel: float) -> None:
        self._eye, self._axes, self._pixel = eye, axes, pixel
        self._before = self._nowhere = np.full(len(eye), -1)
        self._parallax, self._is_summing = AccumulatedParallax.empty(len(eye)), False

    def __call__(
        self, perception: Perception, flow: Flow | None, turn: Floats, step_s: float, decay: float
    ) -> list[Object]:
        """The perception's objects, given the eye's 3×3 turn and its parallax's `decay`."""
        if not any(each.kind == "vehicle" for each in perception.objects or ()):
            self._before, self._is_summing = self._nowhere, False
            return list(perception.objects or ())
        objects: list[Object] = []
        numbers = self._nowhere.copy()
        if flow:
            decay = 1 - (1 - decay) / _LONGER if decay and self._is_summing else 0.0
            self._parallax = self._parallax.extended(self._axes, flow, turn, step_s, decay)
        self._is_summing = flow is not None
        for found in perception.objects or ():
            parts = [found]
            if found.kind == "vehicle":
                if flow and len(found.facets) >= _SMALLEST_GROUP:
                    groups = self._part(found.facets, self._parallax, flow.facets)
                    parts = _described(found, groups, perception) if len(groups) > 1 else parts
                for index, part in enumerate(parts):
                    numbers[part.facets] = len(objects) + index
            objects += parts
        self._before = numbers
        return objects

    def _part(
        self, facets: Any, parallax: AccumulatedParallax, origins: Any
    ) -> list[NDArray[np.intp]]:
        count, places = len(facets), self._nowhere.copy()
        places[facets] = np.arange(count)
        neighbours = places[self._eye.neighbours(9)[facets, 1:]]
        before = np.where(origins[facets] < 0, -1, self._before[origins[facets]])
        sums, (calm, affinities) = np.zeros((count, 20)), np.full((2, count), np.nan)
        _normal_sums(
            facets, self._axes, parallax.sources, parallax.covariances, self._pixel, sums, calm
        )
        parts, following, beside = np.empty((3, count), np.int64)
        _merge_regions(neighbours, before, calm, sums, parts, following, affinities, beside)
        return [facets[parts == part] for part in np.flatnonzero(sums[:, _COUNT])]


def _described(whole: Object, groups: Sequence[Any], perception: Perception) -> list[Object]:
    """A part has a range if the free ground ends at its foot, or under the view."""
    eye, free, parts = perception.image.eye, perception.free_ground, []
    level_from_eye = perception.level_from_eye
    for facets in groups:
        rays = eye.directions.take(facets, 0) @ level_from_eye.T
        centre = rays.sum(axis=0)
        x, y, z = centre.tolist()
        azimuth = math.degrees(math.atan2(x, z))
        elevation = math.degrees(math.atan2(-y, math.hypot(x, z)))
        widest = math.acos(min(max(min((rays @ centre).tolist()) / math.hypot(x, y, z), -1), 1))
        foot_deg, range_m = -math.degrees(math.asin(min(max(rays[:, 1].tolist()), 1))), math.nan
        is_cut = False
        if free:
            sector = sector_of(azimuth)
            if abs(free.elevation_deg[sector] - foot_deg) < _FOOT_SPACINGS * eye.spacing_deg:
                range_m = float(free.range_m[sector])
            elif free.range_m[sector] == 0 and whole.range_is_at_most:
                range_m, is_cut = float(free.nearest_m[sector]), True
        size_deg = min(2 * math.degrees(widest) + eye.spacing_deg, 360)
        place: Any = {"azimuth_deg": azimuth, "elevation_deg": elevation, "size_deg": size_deg}
        parts.append(
            replace(whole, **place, facets=facets, range_m=range_m, range_is_at_most=is_cut)
        )
    return parts


@helper
def _three(first: Any, second: Any, share: float, at: int) -> Any:
    return (
        first[at] + share * second[at],
        first[at + 1] + share * second[at + 1],
        first[at + 2] + share * second[at + 2],
    )


@helper
def _explained(first: Any, second: Any, share: float) -> float:
    """How much of the squared flow one smooth field explains, of a part and `share` of another."""
    explained = 0.0
    for at in range(0, _EXPLAINED, 9):
        xx, xy, xz = _three(first, second, share, at)
        yy, yz, zz = _three(first, second, share, at + 3)
        x, y, z = _three(first, second, share, at + 6)
        xx, yy, zz = xx + _GRADIENT_PRECISION, yy + _GRADIENT_PRECISION, zz + _GRADIENT_PRECISION
        yy, yz, zz = yy - xy * xy / xx, yz - xy * xz / xx, zz - xz * xz / xx
        y, z = y - x * xy / xx, z - x * xz / xx
        explained += x * x / xx + y * y / yy + (z - y * yz / yy) ** 2 / (zz - yz * yz / yy)
    return explained


@lean
def _normal_sums(
    facets: Any, axes: Any, sources: Any, covariances: Any, pixel: float, sums: Any, calm: Any
) -> None:
    """Each axis of a part's flow is fitted as a linear function of the facets' directions."""
    for index, facet in enumerate(facets):
        own, calm[index] = sums[index], 1.0
        if covariances[facet, 0] > 0:
            u, v, _ = matvec3(
                axes[facet], (sources[facet, 0], sources[facet, 1], sources[facet, 2])
            )
            x, y, z = axes[facet, 2, 0], axes[facet, 2, 1], axes[facet, 2, 2]
            model_variance = 0.1**2 * (pixel * pixel + u * u + v * v)
            for axis, flow in enumerate((u, v)):
                weight = 1 / (covariances[facet, 2 * axis] + model_variance)
                terms = x * x, x * y, x * z, y * y, y * z, z * z, x * flow, y * flow, z * flow
                for k, term in enumerate(terms):
                    own[9 * axis + k] = weight * term
            calm[index] = 1 / (1 + (u * u + v * v) / (3 * pixel) ** 2)
        own[_EXPLAINED], own[_COUNT] = _explained(own, own, 0.0), 1


@lean
def _merge_regions(
    neighbours: Any,
    before: Any,
    calm: Any,
    sums: Any,
    parts: Any,
    following: Any,
    affinities: Any,
    beside: Any,
) -> None:
    """Give each facet its part. `following` chains the facets of a part in a ring."""
    for index in range(len(parts)):
        parts[index] = following[index] = index
    for threshold in (-0.05, -0.02, 0.0, 0.03, 0.08, 0.15, 0.3, 0.6, 1.0, 1.0, 1e9, 1e9, 1.0):
        for part in range(len(parts)):
            own = sums[part]
            # Specks join in the end whatever it costs, but do not bring their flow along.
            if not own[_COUNT] or (threshold > 1 and own[_COUNT] >= _SMALLEST_PART):
                continue
            found, facet = 0, part
            while True:
                for other in neighbours[facet]:
                    if other >= 0 and parts[other] != part:
                        affinity = _TOGETHER / 2
                        if before[facet] >= 0 and before[other] >= 0:
                            stays = (_APART + 1) * min(calm[facet], calm[other])
                            affinity = _TOGETHER if before[facet] == before[other] else 1 - stays
                        if math.isnan(affinities[parts[other]]):
                            beside[found], found, affinities[parts[other]] = (
                                parts[other],
                                found + 1,
                                0,
                            )
                        affinities[parts[other]] += affinity
                facet = following[facet]
                if facet == part:
                    break
            best, least = -1, threshold * _BORDER_COST
            for slot in range(found):
                other = beside[slot]
                theirs, affinity, affinities[other] = sums[other], affinities[other], math.nan
                cost = (
                    own[_EXPLAINED] + theirs[_EXPLAINED] - _explained(own, theirs, 1.0) - affinity
                )
                if affinity < 0 and min(own[_COUNT], theirs[_COUNT]) >= _SMALLEST_PART:
                    continue
                if cost < least:
                    best, least = other, cost
            if best >= 0:
                theirs = sums[best]
                for k in range(_EXPLAINED if threshold <= 1 else 0):
                    theirs[k] += own[k]
                theirs[_EXPLAINED] = _explained(theirs, theirs, 0.0)
                theirs[_COUNT], own[_COUNT] = theirs[_COUNT] + own[_COUNT], 0
                while parts[facet] == part:
                    parts[facet], facet = best, following[facet]
                following[part], following[best] = following[best], following[part]
