"""Parallax: the flow that is left when the turn is taken out, and the depth that it shows.

Slow travel hides in the noise of one step. So parallax is summed along the path of each facet's
view, with older steps fading. The sum gives heading and depth, and these give the last step.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import compiled, lean
from ommatidia.kernels.linalg import matvec3
from ommatidia.motion.egomotion import (
    MOST_FACETS,
    EgoMotion,
    derotated,
    fill_covariance,
    turn_further,
    with_flow,
)
from ommatidia.motion.flow import Flow
from ommatidia.motion.least_squares import (
    TARGET,
    gauss_newton_step,
    robust_normal,
    whiten,
)
from ommatidia.motion.result import Values

_U, _V, _XX, _XY, _YY, _SPAN = range(6)
_NO_HEADING, _OFF_AXIS = np.zeros(3), 1 + math.sin(math.radians(4)) ** 2
"""No facet counts as nearer than 4° to the heading, which has its own error."""
_SPEED_CHANGE, _HEADING_ERROR = 0.4, math.radians(0.5)
_SWING = math.radians(30)
"""How far a heading may wander in a second."""


class AccumulatedParallax(NamedTuple):
    """The summed parallax of N facets."""

    sums: Values
    """(N, 6) parallax, its covariance, and the seconds that went into it; NaN without flow."""
    span_s: float
    """The seconds in the sum of a facet that has been followed all along."""
    sources: Values
    covariances: Values
    """As in `Flow`, as if every facet had been followed all along, and the eye had not turned."""

    @classmethod
    def empty(cls, count: int) -> "AccumulatedParallax":
        return cls(
            np.full((count, 6), np.nan, np.float32), 0.0, *np.empty((2, count, 3), np.float32)
        )

    def extended(
        self,
        axes: Floats,
        flow: Flow,
        turn: Floats,
        step_s: float,
        decay: float,
        heading: Floats = _NO_HEADING,
    ) -> "AccumulatedParallax":
        """With one more step, in which the eye made this turn. `decay` of the past stays.

        Parallax grows as the squared sine of the angle from the (3,) `heading`, if there is one.
        So a sum that is handed on from another facet is scaled to its new place.
        """
        sources, covariances = np.empty_like(flow.sources), np.empty_like(flow.sources)
        parallax = AccumulatedParallax(
            np.empty_like(self.sums), step_s + decay * self.span_s, sources, covariances
        )
        _extend(axes, *flow[:3], turn, heading, step_s, decay, self.sums, *parallax)
        return parallax


class InverseDepths(NamedTuple):
    """Each of N facets' flow, set against a fit. NaN without flow."""

    inverse_depth: Floats
    """(N,) how far along its arc toward the heading the source lies: about travel over distance."""
    variance: Floats
    """(N,) of the inverse depth."""
    error: Floats
    """(N,) its standard deviation, with what comes of having been followed only briefly."""
    chi2: Floats
    """(N,) the squared residual, in units of what a still scene might leave."""
    nearer: float
    """The share of the facets that show travel. What overtakes the rig has no say."""

    @classmethod
    def of(
        cls, axes: Floats, parallax: AccumulatedParallax, fit: EgoMotion, tolerance: float
    ) -> "InverseDepths":
        """`tolerance` is an angle in radians by which any facet may be off without moving."""
        rows = np.empty((4, len(axes)))
        nearer = _measure(axes, *parallax, fit.turn, fit.heading, fit.scale, tolerance, rows)
        return cls(rows[0], rows[1], rows[2], rows[3], nearer)


def fit_step(
    axes: Floats,
    flow: Flow,
    depths: InverseDepths,
    whole: EgoMotion,
    turn: Floats,
    share: float,
    step_s: float,
) -> tuple[EgoMotion, float, float]:
    """The last step's motion through a scene of known depths.

    `whole` is the fit of the summed parallax, of which the step should be about `share`, and `turn`
    is a guess. Also gives the share that the step really is, and its standard deviation.
    """
    # The fainter a step, the more of it is a rolling shutter's wobble, which no covariance shows.
    swing, turn = share * _SWING * math.sqrt(step_s) * share**1.5, turn.copy()
    *fit, share, deviation = _fit_step(axes, *flow[:2], *depths[:2], turn, *whole[1:], share, swing)
    return EgoMotion(turn, *fit), share, deviation


@lean
def _extend(
    axes: Any,
    sources: Any,
    covariances: Any,
    origins: Any,
    turn: Any,
    heading: Any,
    step_s: float,
    decay: float,
    before: Any,
    sums: Any,
    span_s: float,
    far_sources: Any,
    far_covariances: Any,
) -> None:
    way = heading[0], heading[1], heading[2]
    for facet in range(len(axes)):
        u, v = derotated(axes, sources, facet, turn)
        xx, xy, yy = covariances[facet, 0], covariances[facet, 1], covariances[facet, 2]
        seconds, origin = step_s, origins[facet]
        if decay > 0 and origin >= 0 and before[origin, _XX] > 0:
            old, own = before[origin], axes[facet]
            a, b, _ = matvec3(axes[origin], matvec3(turn, (own[0, 0], own[0, 1], own[0, 2])))
            now = matvec3(own, way)[2]
            then = matvec3(axes[origin], matvec3(turn, way))[2]
            growth = min(max((_OFF_AXIS - now * now) / (_OFF_AXIS - then * then), 0.6), 1.6)
            a, b = decay * growth * a, decay * growth * b
            u, v = u + a * old[_U] + b * old[_V], v - b * old[_U] + a * old[_V]
            xx += a * a * old[_XX] + 2 * a * b * old[_XY] + b * b * old[_YY]
            xy += (a * a - b * b) * old[_XY] + a * b * (old[_YY] - old[_XX])
            yy += b * b * old[_XX] - 2 * a * b * old[_XY] + a * a * old[_YY]
            seconds += decay * old[_SPAN]
        for column, value in enumerate((u, v, xx, xy, yy, seconds)):
            sums[facet, column] = value
        gain = span_s / seconds
        for k, value in enumerate((xx, xy, yy)):
            far_covariances[facet, k] = gain * gain * value
            far_sources[facet, k] = axes[facet, 2, k] + gain * (
                u * axes[facet, 0, k] + v * axes[facet, 1, k]
            )


@lean
def _measure(
    axes: Any,
    sums: Any,
    span_s: float,
    sources: Any,
    covariances: Any,
    turn: Any,
    heading: Any,
    scale: float,
    tolerance: float,
    depths: Any,
) -> float:
    inverse_depths, variances, errors, chi2s = depths[0], depths[1], depths[2], depths[3]
    noise, nearer, counted = max(scale, 1.0), 0, 1
    half_turn = math.sqrt(max(3 - turn[0, 0] - turn[1, 1] - turn[2, 2], 0.0)) / 2
    for facet in range(len(axes)):
        u, v = derotated(axes, sources, facet, turn)
        xx, xy, yy = (
            noise * covariances[facet, 0],
            noise * covariances[facet, 1],
            noise * covariances[facet, 2],
        )
        tx, ty, _ = matvec3(axes[facet], (heading[0], heading[1], heading[2]))
        across = xx * ty * ty - 2 * xy * tx * ty + yy * tx * tx
        ax, ay = (yy * tx - xy * ty) / across, (xx * ty - xy * tx) / across
        inverse_depth = ax * u + ay * v
        variance = (xx * yy - xy * xy) / across
        inverse_depths[facet], variances[facet] = inverse_depth, variance
        signed_square = inverse_depth * abs(inverse_depth)
        nearer += signed_square > 4 * variance
        counted += signed_square > -4 * variance
        # The fit takes out a turn that is left in the sum, but not a young facet's multiple. Nor
        # does a young facet share the others' past speeds.
        age = sums[facet, _SPAN] / span_s
        from_turn = half_turn * half_turn / (age * age * (tx * tx + ty * ty))
        # An edge that runs nearly toward the heading magnifies the heading's own error.
        aimed = (_HEADING_ERROR * inverse_depth) ** 2 * (ax * ax + ay * ay)
        errors[facet] = math.sqrt(
            variance + aimed + (1 - age) ** 2 * (from_turn + (_SPEED_CHANGE * inverse_depth) ** 2)
        )

        model_variance = tolerance * tolerance + 0.05**2 * (u * u + v * v)
        xx, yy = xx + model_variance, yy + model_variance
        chi2 = (yy * u * u - 2 * xy * u * v + xx * v * v) / (xx * yy - xy * xy)
        if (yy * tx - xy * ty) * u + (xx * ty - xy * tx) * v > 0:
            chi2 = (u * ty - v * tx) ** 2 / (across + model_variance * (tx * tx + ty * ty))
        chi2s[facet] = chi2
    return nearer / counted


@compiled
def _fit_step(
    axes: Any,
    sources: Any,
    covariances: Any,
    inverse_depths: Any,
    variances: Any,
    turn: Any,
    heading: Any,
    whole: Any,
    scale: float,
    share: float,
    swing: float,
) -> Any:
    """Solve for a further turn in milliradians, and the travel as a share of the sum's."""
    facets, unknowns, way = np.empty(len(axes), np.int32), np.empty(6), np.empty(3)
    normal, covariance, work = np.empty((6, 7)), np.empty((6, 6)), np.empty((8, 8), np.float32)
    known = with_flow(covariances, facets)
    count = min(known, MOST_FACETS)
    rows = np.empty((count, 2, 8), np.float32)
    for k in range(3):
        unknowns[k], unknowns[3 + k] = 0.0, share * heading[k]
    _tabulate(
        facets, known, axes, sources, covariances, inverse_depths, variances, turn, unknowns, rows
    )
    scale *= 30
    for _ in range(4):
        better = robust_normal(rows, count, unknowns, scale, work, normal)
        # The heading stays near the sum's, unless the step is sure that it has swung.
        precision = min(better, scale) / swing**2
        for row in range(3):
            for column in range(3):
                prior = precision * ((row == column) - heading[row] * heading[column])
                normal[3 + row, 3 + column] += prior
                normal[3 + row, 6] -= prior * unknowns[3 + column]
        gauss_newton_step(normal, unknowns)
        scale = better
    fill_covariance(normal, 6, scale, covariance)
    turn_further(turn, 1e-3 * unknowns[0], 1e-3 * unknowns[1], 1e-3 * unknowns[2])

    # From the travel to its direction, whose covariance lies across it.
    length = math.sqrt(unknowns[3] ** 2 + unknowns[4] ** 2 + unknowns[5] ** 2) + 1e-12
    variance = along = 0.0
    for row in range(3):
        way[row], along = unknowns[3 + row] / length, along + unknowns[3 + row] * heading[row]
        for column in range(3):
            variance += unknowns[3 + row] * covariance[3 + row, 3 + column] * unknowns[3 + column]
    variance = max(variance, 0.0) / length**2
    for row in range(3):
        for column in range(3):
            own = covariance[3 + row, 3 + column] - variance * way[row] * way[column]
            covariance[3 + row, 3 + column] = own / length**2 + whole[3 + row, 3 + column]
            covariance[row, column] += share**2 * whole[row, column]
            covariance[row, 3 + column] /= length
            covariance[3 + row, column] /= length
    return way, covariance, scale, along, math.sqrt(variance)


@lean
def _tabulate(
    facets: Any,
    known: int,
    axes: Any,
    sources: Any,
    covariances: Any,
    inverse_depths: Any,
    variances: Any,
    turn: Any,
    unknowns: Any,
    rows: Any,
) -> None:
    """The equations of an even spread of the facets."""
    for index in range(len(rows)):
        facet = facets[int(index * (known / len(rows)))]
        u, v = derotated(axes, sources, facet, turn)
        pair, inverse_depth = rows[index], max(inverse_depths[facet], 0.0)
        for k in range(3):
            ex, ey, ahead = axes[facet, 0, k], axes[facet, 1, k], axes[facet, 2, k]
            pair[0, k], pair[1, k] = 1e-3 * (ey - v * ahead), 1e-3 * (u * ahead - ex)
            pair[0, 3 + k], pair[1, 3 + k] = inverse_depth * ex, inverse_depth * ey
        pair[0, 6], pair[1, 6], pair[0, TARGET], pair[1, TARGET] = 0.0, 0.0, u, v
        tx, ty, _ = matvec3(axes[facet], (unknowns[3], unknowns[4], unknowns[5]))
        depth_variance = variances[facet] + (0.1 * inverse_depth) ** 2
        xx, xy, yy = covariances[facet, 0], covariances[facet, 1], covariances[facet, 2]
        whiten(
            xx + depth_variance * tx * tx,
            xy + depth_variance * tx * ty,
            yy + depth_variance * ty * ty,
            pair,
        )
