"""The plane of the ground, as nearness shows it. A plane's nearness is linear in direction."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import lean
from ommatidia.kernels.linalg import dot3
from ommatidia.motion.least_squares import (
    TARGET,
    equations,
    gauss_newton_step,
    invert,
    robust_normal,
)
from ommatidia.motion.result import Values

_FEWEST_FACETS, _MOST_FACETS = 6, 300
_LEAST_DIP = math.sin(math.radians(4))
_TILT_PRIOR, _SLOPE_PRIOR, _MOST_TILT = math.radians(5), math.radians(0.1), math.radians(20)
_ROUGHNESS = 0.03
"""The share by which a facet's nearness may miss the plane's, beyond its own error."""


def fit_ground_plane(
    directions: Floats,
    nearness: Values,
    errors: Values,
    likely: NDArray[np.bool_],
    down: Floats,
    way: Floats,
) -> tuple[Floats, Floats] | None:
    """The plane on which most of the `likely` facets lie, if there is one about square to `down`.

    The ground does not slope along `way`, a unit heading, or else zeros. That keeps the plane from
    leaning to join the two levels of a step or a drop.

    Returns:
        Its (3,) downward normal times the speed over the eye's height, and the 3×3 covariance of
        that, in the axes of the (N, 3) directions.
    """
    facets, dips = np.empty(len(likely), np.intp), np.empty(len(likely))
    count = _candidates(directions, nearness, errors, likely, down, facets, dips)
    if count < _FEWEST_FACETS:
        return None
    facets = facets[dips[:count].argsort()[:: -1 - count // _MOST_FACETS]]
    plane, covariance, scratch = np.empty(3), np.empty((3, 3)), equations(len(facets), 3)
    seen = facets, directions, nearness, errors
    return (
        (plane, covariance) if _fit(*seen, down, way, plane, covariance, dips, *scratch) else None
    )


@lean
def _candidates(
    directions: Any, nearness: Any, errors: Any, likely: Any, down: Any, facets: Any, dips: Any
) -> int:
    count = 0
    for facet in range(len(likely)):
        if likely[facet] and nearness[facet] > 3 * errors[facet]:
            facets[count], dips[count] = facet, dot3(directions[facet], down)
            count += dips[count] > _LEAST_DIP
    return count


@lean
def _fit(
    facets: Any,
    directions: Any,
    nearness: Any,
    errors: Any,
    down: Any,
    heading: Any,
    plane: Any,
    covariance: Any,
    ratios: Any,
    rows: Any,
    work: Any,
    normal: Any,
) -> bool:
    """Fill in the plane and its covariance, and say whether it is level and enough facets fit."""
    # Where a step or a drop makes two levels, the rig is on the nearer.
    nearest, start = max(len(facets) // 4, _FEWEST_FACETS), 0.0
    for index in range(nearest):
        ratios[index] = nearness[facets[index]] / dot3(directions[facets[index]], down)
    for index in range(nearest):
        below = 0
        for other in range(nearest):
            below += ratios[other] < ratios[index]
        start = max(start, ratios[index] * (below <= nearest // 2))
    dip = dot3(heading, down)
    way = heading[0] - dip * down[0], heading[1] - dip * down[1], heading[2] - dip * down[2]
    plane[0], plane[1], plane[2] = start * down[0], start * down[1], start * down[2]
    for index, facet in enumerate(facets):
        ray = directions[facet]
        weight = 1 / math.hypot(errors[facet], _ROUGHNESS * dot3(plane, ray))
        for k in range(3):
            rows[index, 0, k] = weight * ray[k]
        rows[index, 0, TARGET] = weight * nearness[facet]
    prior = 1 / (_TILT_PRIOR * start) ** 2
    for _ in range(7):
        robust_normal(rows, len(facets), plane, 0.5, work, normal)
        for row in range(3):
            for column in range(3):
                sideways = prior * ((row == column) - down[row] * down[column])
                sideways += prior * (_TILT_PRIOR / _SLOPE_PRIOR) ** 2 * way[row] * way[column]
                normal[row, column] += sideways
                normal[row, 3] -= sideways * plane[column]
        gauss_newton_step(normal, plane)
    invert(normal, covariance)
    inliers = 0
    for index in range(len(facets)):
        inliers += abs(dot3(rows[index, 0], plane) - rows[index, 0, TARGET]) < 3
    is_level = dot3(plane, down) > math.sqrt(dot3(plane, plane)) * math.cos(_MOST_TILT)
    return is_level and inliers >= max(len(facets) / 4, _FEWEST_FACETS)
