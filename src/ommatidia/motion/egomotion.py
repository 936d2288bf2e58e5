"""The turn and the heading that explain a field of flow, fitted robustly on the sphere.

With the turn taken out, a still point came from somewhere on the arc from where it is toward the
heading. What counts against a fit is the distance from that arc, in units of the flow's own
uncertainty. How far along the arc it lay is its nearness.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ommatidia.eye.layouts import spiral
from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import compiled, helper, inlined, lean
from ommatidia.kernels.lanes import least, load, positive, reciprocal, store, total, zeros
from ommatidia.kernels.linalg import dot3, matvec3, times3
from ommatidia.kernels.traced import Memory, Value, counting, loop, most, traced, where
from ommatidia.motion.least_squares import LEAST_SCALE, factor, invert, solve

STARTS = spiral(20, 360)
_ALL_STARTS, _NO_STARTS, _ANY_HEADING = len(STARTS), np.zeros((0, 3)), np.array([0.36, 0.48, 0.8])
NO_TURN = np.eye(3)
MOST_FACETS, _SAMPLE = 512, 96
"""A fit gains little from more facets than this, and the search for it needs fewer."""
_LANES = 16
# The rows of a block of facets: axes, flow, its change with the turn, and its covariance.
_EX, _EY, _U, _V, _JU, _JV, _XX, _XY, _YY, _PRECISION, _ROWS = 0, 3, 6, 7, 8, 11, 14, 15, 16, 17, 18
# The columns of a trial.
_TURN, _HEADING, _SCALE, _COST = 0, 3, 6, 7
_OUTLIER_SHARE = 0.35
"""The share of facets that may be wild before the scale of the residuals is."""
_BACKWARD_WEIGHT = 0.1
"""Of flow toward the heading. Traffic that pulls away has it, and must not bend the fit."""
_TWIN_TURN = math.radians(1.5)
"""The flow of a plane, such as a floor between blank walls, has two explanations. The false one
needs a large turn to cancel its travel, so a fit pays 1 for this much more turn than the still
one."""
_SETTLED = 0.1
"""A descent ends once a step saves less than this many typical squares, and changes their scale
by less than this share."""
_SHARED_ERRORS = 4
"""Windows overlap, so about this many facets are worth one that stands alone."""


class EgoMotion(NamedTuple):
    """One explanation of the flow."""

    turn: Floats
    """3×3 `before_from_now`."""
    heading: Floats
    """(3,) unit, in the axes of now; NaN for a fit without travel."""
    covariance: Floats
    """6×6 of a small further turn and of the heading, in radians squared."""
    scale: float
    """The typical squared residual, in units of the flow's variance."""


class FlowField(NamedTuple):
    """The (N, 3, 3) axes of the facets, and two fields of a `Flow`. Some facets must have flow."""

    axes: Floats
    sources: Any
    covariances: Any

    def fit_turn(self, guess: Floats) -> EgoMotion:
        """The best turn without travel, from a 3×3 guess that may be tens of degrees off."""
        return EgoMotion(*_fit(*self, guess, 1e5, _ANY_HEADING, _NO_STARTS))

    def fit_travel(self, still: EgoMotion, heading: Floats, starts: Floats = STARTS) -> EgoMotion:
        """The best turn with travel. The search tries this heading, and (K, 3) other `starts`."""
        return EgoMotion(*_fit(*self, still.turn, still.scale, heading, starts))


def rotation_of(vector: Floats) -> Floats:
    """The 3×3 rotation of a (3,) rotation vector in radians."""
    turn_further(turn := NO_TURN.copy(), *vector.tolist())
    return turn


def rotation_vector(turn: Floats) -> Floats:
    """The reverse of `rotation_of`, short of half a revolution."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = turn.tolist()
    x, y, z = zy - yz, xz - zx, yx - xy
    length = math.hypot(x, y, z) + 1e-30
    return np.array([x, y, z]) * (math.atan2(length, xx + yy + zz - 1) / length)


@lean
def turn_further(turn: Any, x: float, y: float, z: float) -> None:
    """Multiply a 3×3 turn in place by that of a rotation vector."""
    angle = math.sqrt(x * x + y * y + z * z) + 1e-30
    sine, versine = math.sin(angle) / angle, 2 * (math.sin(angle / 2) / angle) ** 2
    for row in range(3):
        a, b, c = turn[row, 0], turn[row, 1], turn[row, 2]
        u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
        turn[row, 0] += sine * u + versine * (v * z - w * y)
        turn[row, 1] += sine * v + versine * (w * x - u * z)
        turn[row, 2] += sine * w + versine * (u * y - v * x)


@helper
def with_flow(covariances: Any, facets: Any) -> int:
    """List the facets that have flow, and count them."""
    count = 0
    for facet in range(len(covariances)):
        facets[count] = facet
        count += covariances[facet, 0] > 0
    return count


@compiled
def _fit(
    axes: Any, sources: Any, covariances: Any, guess: Any, scale: float, heading: Any, starts: Any
) -> Any:
    """Try each heading on a sample, the first and the best on more, and polish the winner."""
    facets, turn, travels = np.empty(len(axes), np.int32), np.empty((3, 3)), len(starts) > 0
    blocks, squares = np.empty(MOST_FACETS * _ROWS, np.float32), np.empty(MOST_FACETS, np.float32)
    trials, normal, covariance = np.empty((len(starts) + 1, 8)), np.empty((6, 7)), np.empty((6, 6))
    known, kept, way = with_flow(covariances, facets), len(trials), np.empty(3)
    for k in range(3):
        for index in range(kept):
            trials[index, _TURN + k], trials[index, _SCALE] = 0.0, scale
            trials[index, _HEADING + k] = starts[index - 1, k] if index else heading[k]
        if math.isnan(heading[0]):
            trials[0, _HEADING + k] = k == 2
        for row in range(3):
            turn[row, k] = guess[row, k]
    for stage, steps in enumerate((4, 6, 3) if travels else (7, 0, 4)):
        count = min(known, MOST_FACETS if stage else _SAMPLE)
        if steps:
            _tabulate(facets, known / count, count, axes, sources, covariances, turn, blocks)
            for index in range(kept):
                _descend(blocks, count, trials[index], steps, travels, squares, normal)
        if stage == 0:
            kept = _keep_best(trials, 1, kept, 2 + len(starts) // 20)
            continue
        if len(starts) < _ALL_STARTS:  # The flow is much as it was, and so should the heading be.
            trials[0, _COST] *= 0.95
        for index in range(kept):
            for k in range(3):
                trials[index, _COST] += (trials[index, _TURN + k] / _TWIN_TURN) ** 2
        kept = _keep_best(trials, 0, kept, 1)
        turn_further(turn, trials[0, _TURN], trials[0, _TURN + 1], trials[0, _TURN + 2])
        for k in range(3):
            trials[0, _TURN + k], way[k] = 0.0, trials[0, _HEADING + k] if travels else np.nan
    fill_covariance(normal, 6 if travels else 3, trials[0, _SCALE], covariance)
    return turn, way, covariance, trials[0, _SCALE]


@inlined
def _keep_best(trials: Any, first: int, count: int, kept: int) -> int:
    """Bring the cheapest of the trials from `first` on forward, so as to keep at most `kept`."""
    for place in range(first, kept):
        for other in range(place + 1, count):
            if trials[other, _COST] < trials[place, _COST]:
                for k in range(8):
                    trials[place, k], trials[other, k] = trials[other, k], trials[place, k]
    return min(count, kept)


@helper
def derotated(axes: Any, sources: Any, facet: int, turn: Any) -> Any:
    """A facet's source with the turn taken out, on the plane that touches its direction."""
    x, y, z = sources[facet, 0], sources[facet, 1], sources[facet, 2]
    now = (
        turn[0, 0] * x + turn[1, 0] * y + turn[2, 0] * z,
        turn[0, 1] * x + turn[1, 1] * y + turn[2, 1] * z,
        turn[0, 2] * x + turn[1, 2] * y + turn[2, 2] * z,
    )
    u, v, w = matvec3(axes[facet], now)
    near = 1 / max(w, 0.1)
    return u * near, v * near


@traced
def _tabulate(
    facets: Memory,
    stride: Value,
    count: Value,
    axes: Memory,
    sources: Memory,
    covariances: Memory,
    turn: Memory,
    blocks: Memory,
) -> None:
    """Lay out every `stride`-th facet, with flow in milliradians. The last block is filled up."""
    back = [turn[3 * row + column] for column in range(3) for row in range(3)]
    for first in loop(0, count, _LANES):
        slots = counting(_LANES) + first
        places = where(slots < count, slots * stride, 0).to(np.int32)
        chosen = [facets[places[lane]] for lane in range(_LANES)]
        frame, source, (xx, xy, yy) = (
            table.columns(chosen, width)
            for table, width in ((axes, 9), (sources, 3), (covariances, 3))
        )
        u, v, w = times3(frame, times3(back, source))
        u, v, (xx, xy, yy) = u / most(w, 0.1), v / most(w, 0.1), (1e6 * xx, 1e6 * xy, 1e6 * yy)
        parts = [frame[k::3] for k in range(3)]
        ju = [u * v * ex - (1 + u * u) * ey + v * ahead for ex, ey, ahead in parts]
        jv = [(1 + v * v) * ex - u * v * ey - u * ahead for ex, ey, ahead in parts]
        precision = where(slots < count, 1 / (xx * yy - xy * xy), 0)
        for row, values in enumerate(
            (*frame[:6], 1e3 * u, 1e3 * v, *ju, *jv, xx, xy, yy, precision)
        ):
            blocks[first * _ROWS + row * _LANES] = values


@helper
def _row(blocks: Any, block: int, row: int) -> Any:
    return load(blocks, _LANES * (block * _ROWS + row), _LANES)


@helper
def _rows(blocks: Any, block: int, row: int) -> Any:
    return _row(blocks, block, row), _row(blocks, block, row + 1), _row(blocks, block, row + 2)


@helper
def _mix(first: Any, a: Any, second: Any, b: Any) -> Any:
    return first[0] * a + second[0] * b, first[1] * a + second[1] * b, first[2] * a + second[2] * b


@helper
def _add(sums: Any, lanes: Any, factor: Any) -> Any:
    return sums[0] + lanes[0] * factor, sums[1] + lanes[1] * factor, sums[2] + lanes[2] * factor


@helper
def _put(normal: Any, row: int, column: int, sums: Any) -> None:
    for k in range(3):
        normal[row + k, column] = total(sums[k])


@helper
def _accumulate(
    blocks: Any, count: int, trial: Any, travels: bool, squares: Any, normal: Any
) -> Any:
    """Fill the lower half of the 6×6 normal equations, and their right side as a seventh column.

    Gives the mean of r² / (r² + scale), from which the next scale follows.
    """
    turn = 1e3 * trial[_TURN], 1e3 * trial[_TURN + 1], 1e3 * trial[_TURN + 2]
    heading = trial[_HEADING], trial[_HEADING + 1], trial[_HEADING + 2]
    scale, share = trial[_SCALE], zeros(_LANES)
    wide = 1 / (8 * scale)
    rx = ry = rz = hx = hy = hz = cx = cy = cz = by_turn = by_heading = (share, share, share)
    for block in range(-(-count // _LANES)):
        ex, ey = _rows(blocks, block, _EX), _rows(blocks, block, _EY)
        ju, jv = _rows(blocks, block, _JU), _rows(blocks, block, _JV)
        (xx, xy, yy), determinant = _rows(blocks, block, _XX), _row(blocks, block, _PRECISION)
        u, v = _row(blocks, block, _U) + dot3(ju, turn), _row(blocks, block, _V) + dot3(jv, turn)
        tx, ty = dot3(ex, heading) + 1e-6, dot3(ey, heading)
        ax, ay = yy * tx - xy * ty, xx * ty - xy * tx
        inverse = reciprocal(ax * tx + ay * ty + 1e-20) * positive(determinant)
        across, along = u * ty - v * tx, ax * u + ay * v
        # Flow toward the heading is a residual too, and without travel all flow is.
        held = (
            determinant * positive(zeros(_LANES) - along) * _BACKWARD_WEIGHT
            if travels
            else determinant
        )
        square = least((across * across + along * along * held) * inverse, 1e12)
        store(squares, _LANES * block, square)
        share = share + square * reciprocal(square + scale)
        weight = reciprocal(square * wide + 1.0)
        weight = weight * weight * inverse
        held = held * weight

        first, second = _mix(ju, ty, jv, zeros(_LANES) - tx), _mix(ju, ax, jv, ay)
        rx = _add(_add(rx, first, weight * first[0]), second, held * second[0])
        ry = _add(_add(ry, first, weight * first[1]), second, held * second[1])
        rz = _add(_add(rz, first, weight * first[2]), second, held * second[2])
        by_turn = _add(_add(by_turn, first, weight * across), second, held * along)
        if not travels:
            continue
        inverse_depth = along * inverse * positive(along)
        third = _mix(ey, inverse_depth * tx, ex, zeros(_LANES) - inverse_depth * ty)
        cx = _add(cx, third, weight * first[0])
        cy = _add(cy, third, weight * first[1])
        cz = _add(cz, third, weight * first[2])
        hx = _add(hx, third, weight * third[0])
        hy = _add(hy, third, weight * third[1])
        hz = _add(hz, third, weight * third[2])
        by_heading = _add(by_heading, third, weight * across)
    for column, (upper, lower) in enumerate(
        ((rx, cx), (ry, cy), (rz, cz), (rx, hx), (rx, hy), (rx, hz), (by_turn, by_heading))
    ):
        _put(normal, np.int64(0), column, upper)
        _put(normal, np.int64(3), column, lower)
    # The heading has no length to change, and without travel no direction either.
    precision = normal[3, 3] + normal[4, 4] + normal[5, 5] + 1e-6
    for row in range(3):
        for column in range(3):
            normal[3 + row, 3 + column] += precision * heading[row] * heading[column]
        normal[row, row] = normal[row, row] * (1 + 1e-6) + 1e-12
        normal[3 + row, 3 + row] += precision * (1e-6 if travels else 1e12)
    return total(share) / count


@lean
def _descend(
    blocks: Any, count: int, trial: Any, steps: int, travels: bool, squares: Any, normal: Any
) -> None:
    """Improve a trial by Gauss-Newton steps with robust weights, and give it its cost."""
    for _ in range(steps):
        share, scale = _accumulate(blocks, count, trial, travels, squares, normal), trial[_SCALE]
        change = share * (1 - _OUTLIER_SHARE) / (_OUTLIER_SHARE * (1 - share) + 1e-9)
        trial[_SCALE] = max(scale * min(max(change, 0.1), 10.0) ** 1.4, LEAST_SCALE)
        factor(normal)
        saved = solve(normal)
        swing = math.sqrt(normal[3, 6] ** 2 + normal[4, 6] ** 2 + normal[5, 6] ** 2)
        stride, length = 0.5 / max(swing, 0.5), 0.0
        for k in range(3):
            trial[_TURN + k] -= 1e-3 * stride * normal[k, 6]
            trial[_HEADING + k] -= stride * normal[3 + k, 6]
            length += trial[_HEADING + k] ** 2
        for k in range(3):
            trial[_HEADING + k] /= math.sqrt(length)
        if max(saved, abs(trial[_SCALE] - scale)) < _SETTLED * scale:
            break
    trial[_COST] = 0.0
    for start in range(0, count, _LANES):
        product = 1.0
        for slot in range(start, start + _LANES):
            product *= 1 + squares[slot]
        trial[_COST] += math.log(product)


@lean
def fill_covariance(normal: Any, count: int, scale: float, covariance: Any) -> None:
    """The covariance of the first `count` unknowns, given the factor, with turns in radians."""
    invert(normal, covariance)
    for column in range(6):
        for row in range(6):
            units = (1e-3 if row < 3 else 1) * (1e-3 if column < 3 else 1) * _SHARED_ERRORS
            covariance[row, column] *= units * scale * (max(row, column) < count)
