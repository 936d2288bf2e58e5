"""Reflections in a glossy floor, whose flow is that of the far room and not of the floor.

A floor's own texture is foreshortened, so at a shallow dip its edges lie level in the view. An
upright edge there is nearly always a reflection's, and says nothing of how the floor moves.
"""

import math
from typing import Any, NamedTuple

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import lean
from ommatidia.kernels.linalg import matvec3
from ommatidia.motion.flow import Flow
from ommatidia.motion.result import Values
from ommatidia.perception.ground import SURE

_STEEPEST = math.sin(math.radians(25))
_UPRIGHT, _MOST_SLANT = 0.95, 0.4
"""An edge is upright if the variance along the vertical is this many times that across it, and
their covariance is at most this share of the first."""
_ERROR_PX = 3.0


class Floor(NamedTuple):
    """Where a model sees the ground.

    Attributes:
        shares: (N,) of each facet.
        down: (3,) gravity in the eye's frame.
    """

    shares: Values
    down: Floats

    def discount_reflections(self, axes: Floats, flow: Flow, pixel: float) -> None:
        """Widen the sideways error of the flow across upright edges, in place."""
        _discount(axes, *self, (_ERROR_PX * pixel) ** 2, flow.covariances)


@lean
def _discount(axes: Any, shares: Any, down: Any, variance: float, covariances: Any) -> None:
    for facet in range(len(axes)):
        x, y, dip = matvec3(axes[facet], (down[0], down[1], down[2]))
        if shares[facet] >= SURE and 0 < dip < _STEEPEST:
            xx, xy, yy = covariances[facet, 0], covariances[facet, 1], covariances[facet, 2]
            scale = 1 / (x * x + y * y)
            vertical = (x * x * xx + 2 * x * y * xy + y * y * yy) * scale
            slant = (x * y * (xx - yy) + (y * y - x * x) * xy) * scale
            if vertical > _UPRIGHT * (xx + yy - vertical) and abs(slant) < _MOST_SLANT * vertical:
                covariances[facet, 0] += variance * scale * y * y
                covariances[facet, 1] -= variance * scale * x * y
                covariances[facet, 2] += variance * scale * x * x
