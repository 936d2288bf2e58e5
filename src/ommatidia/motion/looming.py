"""Time to contact, from how fast a patch of the scene grows. It needs no speed and no distance."""

import math
from typing import Any

import numpy as np

from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import helper, lean
from ommatidia.kernels.linalg import dot3, matvec3
from ommatidia.motion.egomotion import derotated
from ommatidia.motion.flow import Flow
from ommatidia.motion.least_squares import (
    TARGET,
    equations,
    gauss_newton_step,
    robust_normal,
    solve,
    whiten,
)
from ommatidia.motion.result import Motion

LONGEST_CONTACT_S = 30.0
_MOST_FACETS, _MOST_LEAP = 100, 1.5
_RATE_DRIFT, _RELATIVE_DRIFT = 0.03, 0.3
"""How much the rate wanders in a second: in itself, and as a share of what it is."""
AHEAD_DEG = 6.0
"""The way ahead is a cone of this half angle, or of two spacings if that is more."""
RATE, VARIANCE, AGREED, CONTACT_S = range(4)
"""The state of a filter of one thing's looming. The rate is one over the time to contact. The
agreed one is as much as the step before bears out, since one step alone may be a false match. The
contact is NaN unless the thing surely comes closer."""


def growth_scratch() -> tuple[Any, ...]:
    """Room for `growth` to work in."""
    return *equations(_MOST_FACETS, 3), np.empty(3)


class WayAhead:
    """The time until the eye reaches what lies in a cone around its way."""

    def __init__(self, eye: Eye, axes: Floats) -> None:
        self._directions, self._axes, self._scratch = eye.directions, axes, growth_scratch()
        self._cosine = math.cos(math.radians(min(max(AHEAD_DEG, 2 * eye.spacing_deg), 60)))
        self._within, self._facets = np.empty(len(eye), np.bool_), np.empty(len(eye), np.intp)
        self.forget()

    def forget(self) -> None:
        self._state = np.array([0, math.inf, 0, math.nan])

    def __call__(
        self, way: Floats, flow: Flow, turn: Floats, motion: Motion, objects: Any, plane: Floats
    ) -> float:
        """`turn` is the eye's. The ground's `plane`, or NaN, is in nobody's way."""
        seen = motion.nearness_per_s, motion.nearness_error_per_s, plane, motion.step_s
        cone = self._directions, way, self._cosine, self._within, self._facets
        count, contact_s = _loom_ahead(
            *cone, *seen, self._axes, *flow[:2], turn, self._state, *self._scratch
        )
        for found in objects:
            if found.id and found.contact_s > 0 and not found.contact_s > contact_s:
                inside = np.count_nonzero(self._within[found.facets])
                if 2 * inside >= min(len(found.facets), count) > 0:
                    contact_s = found.contact_s
        return contact_s


@lean
def _loom_ahead(
    directions: Any,
    way: Any,
    cosine: float,
    within: Any,
    facets: Any,
    nearness: Any,
    errors: Any,
    plane: Any,
    step_s: float,
    axes: Any,
    sources: Any,
    covariances: Any,
    turn: Any,
    state: Any,
    rows: Any,
    work: Any,
    normal: Any,
    travel: Any,
) -> tuple[int, float]:
    """Mark the cone and update its filter. Gives its number of facets, and the contact."""
    count = standing = too_slow = 0
    for facet in range(len(directions)):
        within[facet] = dot3(directions[facet], way) > cosine
        if within[facet]:
            count, facets[standing], least = count + 1, facet, nearness[facet] - 2 * errors[facet]
            standing += not 0.9 * least < dot3(directions[facet], plane)
    scratch = rows, work, normal, travel
    grown, variance = growth(facets[:standing], way, axes, sources, covariances, turn, scratch)
    # With a heading, each facet's own nearness bounds it better than this fit, which has none.
    for facet in range(len(directions)):
        if within[facet]:
            bound = 2 * (nearness[facet] + 2 * errors[facet]) * step_s
            too_slow += (bound < grown) - 3 * (bound >= grown)
    filter_growth(state, grown, math.nan if too_slow > 2 else variance, step_s)
    return count, state[CONTACT_S]


@helper
def filter_growth(state: Any, grown: float, variance: float, step_s: float) -> None:
    """Take a step in which a thing came closer by this share of its distance now, or NaN."""
    nearer = 1 / max(1 - state[RATE] * step_s, 0.5)
    rate = before = state[RATE] * nearer
    drift = step_s * (_RATE_DRIFT**2 + (_RELATIVE_DRIFT * rate) ** 2)
    predicted_variance, agreed = state[VARIANCE] * nearer**4 + drift, state[AGREED] * nearer
    if variance < math.inf:
        innovation, noise = grown / step_s - rate, variance / step_s**2
        # What is far outside the expected is a real change, and is followed at once.
        predicted_variance = max(predicted_variance, innovation**2 / 16 - noise)
        gain = 1 / (1 + noise / predicted_variance)
        rate, predicted_variance = rate + gain * innovation, gain * noise
        agreed = min(rate, _MOST_LEAP * before)
    elif not rate**2 > predicted_variance:
        rate, predicted_variance = 0.0, math.inf
    least = max(3 * math.sqrt(predicted_variance), 1 / LONGEST_CONTACT_S)
    state[RATE], state[VARIANCE], state[AGREED] = rate, predicted_variance, agreed
    state[CONTACT_S] = 1 / agreed if agreed > least else math.nan


@lean
def growth(
    facets: Any, centre: Any, axes: Any, sources: Any, covariances: Any, turn: Any, scratch: Any
) -> Any:
    """By what share of its distance a patch came closer, and the variance of that; or NaN.

    It fits the travel of a plane that faces the eye, which made a 3×3 turn.
    """
    (rows, work, normal, travel), count = scratch, 0
    for index in range(0, len(facets), len(facets) // len(rows) + 1):
        facet = facets[index]
        facing = matvec3(axes[facet], (centre[0], centre[1], centre[2]))[2]
        if covariances[facet, 0] > 0 and facing > 0.2:
            u, v = derotated(axes, sources, facet, turn)
            pair = rows[count]
            for k in range(3):
                pair[0, k] = facing * (axes[facet, 0, k] - u * axes[facet, 2, k])
                pair[1, k] = facing * (axes[facet, 1, k] - v * axes[facet, 2, k])
            pair[0, TARGET], pair[1, TARGET] = u, v
            whiten(covariances[facet, 0], covariances[facet, 1], covariances[facet, 2], pair)
            count += 1
    if count < 4:
        return math.nan, math.nan
    scale = 1e5
    travel[0] = travel[1] = travel[2] = 0.0
    for _ in range(8):
        scale = robust_normal(rows, count, travel, scale, work, normal)
        gauss_newton_step(normal, travel)
    for k in range(3):
        normal[k, 3] = centre[k]
    solve(normal)
    grown = variance = 0.0
    for k in range(3):
        grown, variance = grown + travel[k] * centre[k], variance + normal[k, 3] * centre[k]
    # Windows overlap, so that neighbours share their errors.
    return grown, 2 * variance * max(scale, 0.5) * count / (count - 3)
