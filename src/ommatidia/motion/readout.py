"""Each facet's flow, nearness and chance of moving, in the units that users get."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import helper, lean
from ommatidia.kernels.linalg import matvec3
from ommatidia.motion.step import FlowStep

_EVEN_CHI2, _MOVED_CHI2 = 4.0, 0.4
"""The chi-square at which a facet is as likely to move by itself as not, and the same where its
view was moving a frame ago. So a limb that slows down is not lost."""
_SURELY_MOVED = 0.6
_OWN_WEIGHT, _FULL_WEIGHT = 6.0, 9.0
_RISE_S, _FALL_S = 0.1, 0.05
_LOST_MATCH = 0.3
_WORST_NEARNESS = 0.4
"""A nearness whose error is a larger share of it than this is not given."""


class FacetReader:
    """Reads one step after another, given (N, 3, 3) axes, (N, 9) neighbours and a pixel's angle."""

    def __init__(self, axes: Floats, neighbours: NDArray[np.int64], pixel: float) -> None:
        self._eye, self._scratch = (axes, neighbours, pixel), np.empty(len(axes), np.float32)
        self._before = np.zeros(len(axes), np.float32)

    def forget(self) -> None:
        self._before[:] = 0

    def __call__(self, step: FlowStep, step_s: float) -> tuple[dict[str, Any], float]:
        """The facets' fields of a `Motion`, and the median nearness or 0."""
        fields: dict[str, Any] = {"flow_deg_s": np.empty((len(self._before), 2), np.float32)}
        for name in ("flow_confidence", "moving", "nearness_per_s", "nearness_error_per_s"):
            fields[name] = np.empty(len(self._before), np.float32)
        depths = step.depths.inverse_depth, step.depths.error, step.depths.chi2
        seen = *step.flow, *depths, step.fit.heading, step.share, step_s
        return fields, _read(*self._eye, *seen, self._before, self._scratch, *fields.values())


@lean
def _read(
    axes: Any,
    neighbours: Any,
    pixel: float,
    sources: Any,
    covariances: Any,
    origins: Any,
    unmatched: Any,
    inverse_depths: Any,
    sigmas: Any,
    chi2s: Any,
    heading: Any,
    share: float,
    step_s: float,
    before: Any,
    scratch: Any,
    rates: Any,
    confidence: Any,
    moving: Any,
    nearness: Any,
    errors: Any,
) -> float:
    _flow(axes, sources, covariances, pixel, step_s, rates, confidence)
    decays = 0.5 * math.exp(-step_s / _RISE_S), math.exp(-step_s / _FALL_S)
    _moving(chi2s, unmatched, origins, neighbours, before, decays, scratch, moving)
    for facet in range(len(moving)):
        before[facet] = moving[facet]
    _nearness(axes, inverse_depths, sigmas, heading, moving, share, step_s, nearness, errors)
    return _median(nearness)


@helper
def _flow(
    axes: Any,
    sources: Any,
    covariances: Any,
    pixel: float,
    step_s: float,
    rates: Any,
    confidence: Any,
) -> None:
    """Degrees a second, NaN where they may be a `pixel` off; and the confidence."""
    for facet in range(len(axes)):
        variance = (covariances[facet, 0] + covariances[facet, 2]) / pixel**2
        x, y, z = matvec3(axes[facet], (sources[facet, 0], sources[facet, 1], sources[facet, 2]))
        # The angle over its sine, within a part in a thousand up to 35°.
        rate = -math.degrees(3 / (2 + z)) / step_s if variance < 1 else np.nan
        rates[facet, 0], rates[facet, 1] = x * rate, y * rate
        confidence[facet] = 1 / (1 + 16 * variance) if variance < 1 else 0


@helper
def _nearness(
    axes: Any,
    inverse_depths: Any,
    sigmas: Any,
    heading: Any,
    moving: Any,
    share: float,
    step_s: float,
    nearness: Any,
    errors: Any,
) -> None:
    """Speed over distance, and its error. The step's travel is `share` of the depths'."""
    weights = usual = 0.0
    for facet in range(len(axes)):
        if inverse_depths[facet] > 0:
            weight = inverse_depths[facet] ** 2 / (
                inverse_depths[facet] ** 2 + 25 * sigmas[facet] ** 2
            )
            weights, usual = weights + weight, usual + weight * math.sqrt(inverse_depths[facet])
    usual = (usual / weights) ** 2
    for facet in range(len(axes)):
        inverse_depth, error = max(inverse_depths[facet], 0.0), sigmas[facet]
        ahead = matvec3(axes[facet], (heading[0], heading[1], heading[2]))[2]
        # What is surely far is worth knowing, though its own nearness is all error.
        known = error < _WORST_NEARNESS * max(inverse_depth, usual / 2) and not moving[facet] >= 0.5
        remaining = 1 - share * inverse_depth * ahead
        rate = share / (step_s * remaining) if known and remaining > 0.2 else np.nan
        nearness[facet], errors[facet] = inverse_depth * rate, error * rate / remaining


@helper
def _median(values: Any) -> float:
    """Of those that are not NaN, within 1% from a thousandth to a thousand; or 0."""
    count = 0
    for at in range(len(values)):
        count += values[at] >= 0
    median, factor = 1.0, 32.0
    for _ in range(10):
        above, least = 0, np.float32(median)
        for at in range(len(values)):
            above += values[at] >= least
        median, factor = (
            median * factor if 2 * above >= count else median / factor,
            math.sqrt(factor),
        )
    return median if count else 0.0


@helper
def _moving(
    chi2s: Any,
    unmatched: Any,
    origins: Any,
    neighbours: Any,
    before: Any,
    decays: Any,
    own: Any,
    moving: Any,
) -> None:
    """The chances, from each facet's own residual, its neighbours', and its source's `before`."""
    for facet in range(len(own)):
        past = before[origins[facet]] if origins[facet] >= 0 else 0.0
        moving[facet] = past = past if past == past else 0.0
        even = _EVEN_CHI2 + (_MOVED_CHI2 - _EVEN_CHI2) * min(past / _SURELY_MOVED, 1.0)
        odds = (chi2s[facet] / even) ** 2
        own[facet] = odds / (1 + odds)
        if unmatched[facet]:  # A limb, if it lies beside what moves. Or else a lost match.
            own[facet] = _LOST_MATCH
            for other in neighbours[facet]:
                beside = 1.0 if chi2s[other] > 2 * _EVEN_CHI2 else before[other] / (1 - _LOST_MATCH)
                own[facet] = min(beside, 1.0) if beside > own[facet] else own[facet]
    for facet in range(len(own)):
        weights = chance = 0.0
        for slot in range(neighbours.shape[1]):
            value, weight = own[neighbours[facet, slot]], 1.0 if slot else _OWN_WEIGHT
            if value == value:
                weights, chance = weights + weight, chance + weight * value
        # A facet with few neighbours to back it counts for less.
        past, chance = moving[facet], chance / max(weights, _FULL_WEIGHT)
        decay = decays[0] if chance > past else decays[1]
        is_known = own[facet] == own[facet] or weights >= 5 or past >= 0.5
        moving[facet] = (1 - decay) * chance + decay * past if is_known else np.nan
