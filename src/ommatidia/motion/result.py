"""What moved between one frame and the next."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ommatidia.geometry import Floats
from ommatidia.perception.ground import FreeGround
from ommatidia.perception.objects import Object

Values = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Motion:
    """The step that ends at one frame, for N facets. NaN is unknown, and errors are one sigma.

    In a `Record`, the speed, the contact, the objects and the free ground are those that the
    surroundings decide. From a `MotionEstimator` alone they are only this step's evidence.

    Attributes:
        flow_deg_s: (N, 2) how the scene moves across each facet, along its x and y.
        flow_confidence: (N,) from 0 for no flow, through 0.5 for an error of a quarter of a pixel,
            up to 1.
        turn_deg_s: (3,) the rig's turn over the time of the step: what a gyro on its axes reads.
        turn_error_deg_s: The length of its error.
        heading: (3,) the unit direction of travel, in the rig's axes halfway through the step.
        heading_error_deg: The angle of its error.
        nearness_per_s: (N,) the rig's speed over the distance of what each facet shows.
        nearness_error_per_s: (N,) its error.
        moving: (N,) the chance that the facet shows something that moves by itself.
        speed_m_s: As it was given, or from the eye's height above the ground.
        contact_s: The time until the eye reaches what lies in the rig's way.
        objects: The model's objects and whatever else moves by itself, with `id` and `contact_s`.
        free_ground: None without a model that knows ground, and from a `MotionEstimator` alone.
        step_s: The time over which this was measured. It is 0 for a repeated frame, which holds
            the answers of the one before, and NaN where motion starts afresh.
        ground_plane_per_s: (3,) the ground's downward normal in the rig's axes, times the speed
            over the eye's height.
        ground_plane_covariance: (3, 3) of that.
    """

    flow_deg_s: Values
    flow_confidence: Values
    turn_deg_s: Floats
    turn_error_deg_s: float
    heading: Floats
    heading_error_deg: float
    nearness_per_s: Values
    nearness_error_per_s: Values
    moving: Values
    speed_m_s: float = math.nan
    contact_s: float = math.nan
    objects: tuple[Object, ...] = ()
    free_ground: FreeGround | None = None
    step_s: float = math.nan
    ground_plane_per_s: Floats = field(default_factory=partial(np.full, 3, np.nan))
    ground_plane_covariance: Floats = field(default_factory=partial(np.full, (3, 3), np.nan))

    @property
    def range_m(self) -> Values:
        """(N,) the distance to what each facet shows, when the speed is known. It may be inf."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.float32(self.speed_m_s) / self.nearness_per_s

    def held(self, seconds: float) -> "Motion":
        """These answers for a frame that measures nothing, with every contact so much sooner."""

        def sooner(contact_s: float) -> float:
            return max(contact_s - seconds, 0.0)

        objects = tuple(replace(each, contact_s=sooner(each.contact_s)) for each in self.objects)
        return replace(self, step_s=0.0, contact_s=sooner(self.contact_s), objects=objects)

    @classmethod
    def unknown(cls, facets: int) -> Self:
        """Nothing is known, as on a first frame."""

        def blank(*shape: int) -> Values:
            return np.full((facets, *shape), np.nan, np.float32)

        turn, heading = np.full((2, 3), np.nan)
        return cls(blank(2), blank(), turn, math.nan, heading, math.nan, blank(), blank(), blank())
