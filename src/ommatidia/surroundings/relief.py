"""Rises and drops, from how each facet's nearness differs from that of flat ground.

Lengths here are in heights of the eye, so flat ground's nearness is the sine of a ray's dip.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import compiled, helper
from ommatidia.motion.result import Motion
from ommatidia.perception.ground import SOLID, SURE
from ommatidia.perception.objects import THRESHOLD
from ommatidia.perception.result import Perception

UNSURE, FLAT, RAISED, SUNK = range(4)
RISE, DROP = 0.08, -0.25
"""What is surely this far above the ground, or below it, is in the way."""
HEADROOM = 1.25
"""The body passes under what is this far above the ground."""

_FLAT_RISE, _OVERHANG = 0.13, 0.6
_NEARNESS_ERROR, _TILT_ERROR, _WORST_RANGE = 0.03, math.radians(0.3), 0.14
_LEAST_DIP = math.sin(math.radians(7.5))
"""At a shallower dip, a window takes in the far wall or its reflection, which looks like a drop."""
_LIKELY_SIGMAS, _SURE_SIGMAS, _VOTES = 1.1, 2.0, 5
"""One facet alone may be a false match. It and its neighbours each have a vote if they are likely
to say the same, and two if they are sure."""
_AROUND = 29
"""So many facets lie within three spacings of one."""
_RAISED_FROM, _RAISED_TO = 0.95, 1.25
"""A raised patch spans these shares of its range: a little for its error, and what it hides."""
_FIRST_SPREAD, _LEAST_SPREAD, _SPREAD_RISE_S, _SPREAD_FALL_S = 3.0, 0.7, 5.0, 0.4
"""How many times its stated error the ground's nearness strays, and how soon that is followed. A
step in view widens it too, so it rises only slowly."""
_FEWEST_ON_GROUND, _MEDIAN_SIGMAS = 12, 0.674
_NO_GROUND, _NO_THING = 0.03, 0.3
_STANDING_DEG_S, _KEPT_MOVING_S = 10.0, 0.35


class Relief:
    """Judges the facets of one step after another, and learns how noisy this floor's flow is."""

    def __init__(self, eye: Eye) -> None:
        self._lattice = np.radians(eye.spacings_deg), eye.neighbours(9), eye.neighbours(_AROUND)
        self._spread = _FIRST_SPREAD
        self._moved_s: dict[int, float] = {}

    def __call__(
        self, motion: Motion, perception: Perception, rays: Floats, heights_per_s: float
    ) -> tuple[Floats, NDArray[np.float32]]:
        """What parallax says of the ground, given the facets' level `rays`.

        Returns:
            (P, 5) patches of ground: the azimuth and the width in radians, the near and the far
            range, and `FLAT`, `RAISED` or `SUNK`. And the perception's (N, K, K) `free_chances`,
            with ground wherever it only doubts what is flat, such as a shadow or a rug, and none
            where something that it missed moves by itself.
        """
        ground, things, chances = (
            perception.ground_chances,
            perception.thing_chances,
            perception.free_chances,
        )
        assert ground is not None
        assert chances is not None
        ground = ground.reshape(len(rays), -1)
        nearness = motion.nearness_per_s
        if people := [each.facets for each in motion.objects if each.kind == "person"]:
            nearness = nearness.copy()
            nearness[np.concatenate(people)] = np.nan  # They walk off, and relief is slow to fade.
        scale = 1 / heights_per_s if heights_per_s > 0 else math.nan
        seen = rays, nearness, motion.nearness_error_per_s, scale, ground
        self._spread, verdicts, patches = _read(*seen, self._spread, motion.step_s, *self._lattice)
        if things is not None and things.size == ground.size:
            _vouch(verdicts, ground, things.reshape(ground.shape), chances.reshape(ground.shape))
        for facets in self._movers(motion):
            chances[facets] *= 0
        return patches, chances

    def _movers(self, motion: Motion) -> list[NDArray[np.intp]]:
        """The facets of what has kept moving before a rig that stands, and so has no parallax."""
        stands = (
            math.isnan(motion.heading[0])
            and math.hypot(*motion.turn_deg_s.tolist()) < _STANDING_DEG_S
        )
        movers = {
            each.id: each.facets
            for each in (motion.objects if stands else ())
            if each.id and each.kind == "other" and motion.moving[each.facets].min() >= THRESHOLD
        }
        self._moved_s = {name: self._moved_s.get(name, 0) + motion.step_s for name in movers}
        return [facets for name, facets in movers.items() if self._moved_s[name] > _KEPT_MOVING_S]


@compiled
def _read(
    rays: Any,
    nearness_per_s: Any,
    errors_per_s: Any,
    scale: float,
    ground: Any,
    spread: float,
    step_s: float,
    sizes: Any,
    neighbours: Any,
    around: Any,
) -> Any:
    """The spread as it now stands, each facet's verdict, and their patches."""
    nearness, errors = np.float32(scale) * nearness_per_s, np.float32(scale) * errors_per_s
    now = _spread(rays, nearness, errors, ground)
    if step_s > 0 and now > 0:
        lag_s = _SPREAD_RISE_S if now > spread else _SPREAD_FALL_S
        spread += (now - spread) * min(step_s / lag_s, 1)
    verdicts = _judge(rays, nearness, errors, ground, spread, sizes, neighbours, around)
    return spread, verdicts, _patches(verdicts, rays, nearness, sizes)


@compiled
def _spread(rays: Any, nearness: Any, errors: Any, ground: Any) -> float:
    misses, count = np.empty(len(rays)), 0
    for facet in range(0, len(rays), 1 + len(rays) // 200):
        dip, middle = rays[facet, 1], ground[facet, ground.shape[1] // 2]
        if dip > _LEAST_DIP and middle > SURE and nearness[facet] >= 0:
            misses[count], count = abs(nearness[facet] - dip) / errors[facet], count + 1
    if count < _FEWEST_ON_GROUND:
        return 0.0
    return max(np.median(misses[:count]) / _MEDIAN_SIGMAS, _LEAST_SPREAD)


@compiled
def _judge(
    rays: Any,
    nearness: Any,
    errors: Any,
    ground: Any,
    spread: float,
    sizes: Any,
    neighbours: Any,
    around: Any,
) -> Any:
    alone, votes = np.full(len(rays), UNSURE, np.int8), np.full(len(rays), 2, np.int8)
    for facet in range(len(rays)):
        if nearness[facet] == nearness[facet]:
            dip, own, stated = rays[facet, 1], nearness[facet], spread * errors[facet]
            error = math.sqrt(stated**2 + (_NEARNESS_ERROR * own) ** 2 + _TILT_ERROR**2)
            above, below = (own - dip / (1 - RISE)) / error, (dip / (1 - DROP) - own) / error
            # The model knows the foot of what it sees better than a window that also holds floor.
            least = _OVERHANG if ground[facet].min() < SOLID else 0
            is_in_the_way = least < 1 - dip / max(own, 1e-9) < HEADROOM
            if above > _LIKELY_SIGMAS and error < _WORST_RANGE * own and is_in_the_way:
                alone[facet], votes[facet] = RAISED, 1 + (above > _SURE_SIGMAS)
            elif below > _SURE_SIGMAS and dip > _LEAST_DIP:
                alone[facet] = SUNK
            elif below < -1 and dip > (own + error) * (1 - _FLAT_RISE):
                alone[facet] = FLAT
    agreed = np.full(len(rays), UNSURE, np.int8)
    for facet, verdict in enumerate(alone):
        if verdict != UNSURE:
            agreeing, is_tall = 0, verdict == FLAT
            for slot in range(1, neighbours.shape[1]):
                other = neighbours[facet, slot]
                if other != facet and alone[other] == verdict:
                    agreeing += votes[other]
                is_higher = rays[other, 1] < rays[facet, 1] - sizes[facet] / 3
                is_lower = rays[other, 1] > rays[facet, 1] + sizes[facet] / 3
                rises = nearness[other] * (1 - RISE) > rays[other, 1]
                sinks = nearness[other] * (1 - DROP) < rays[other, 1]
                goes_on = rises if verdict == RAISED else sinks
                is_tall |= (is_higher and goes_on) or (is_lower and alone[other] == verdict)
            # Windows take the flow of a strong level edge, such as a shadow's, all along one row.
            agreed[facet] = verdict * (agreeing + votes[facet] >= _VOTES and is_tall)
            if agreed[facet] == SUNK and _is_mirrored(facet, alone, rays, sizes[facet], around):
                agreed[facet] = UNSURE
    return agreed


@helper
def _is_mirrored(facet: int, verdicts: Any, rays: Any, size: float, around: Any) -> bool:
    """Whether flat ground lies above this sunk facet, or close on both sides, as by a reflection.

    A real drop would have to reach as far as the facet sees, and so hide that ground, or be a
    narrow trench that points straight at the eye.
    """
    left = right = False
    for other in around[facet]:
        if verdicts[other] == FLAT and rays[other, 1] < rays[facet, 1] + size / 3:
            aside = rays[other, 0] * rays[facet, 2] - rays[other, 2] * rays[facet, 0]
            left, right = left or aside < size / 2, right or aside > -size / 2
    return left and right


@compiled
def _vouch(verdicts: Any, ground: Any, things: Any, chances: Any) -> None:
    for facet, verdict in enumerate(verdicts):
        if verdict == FLAT:
            # Around a thin thing, the flow is that of the ground behind it.
            is_wide = True
            for cell in range(ground.shape[1]):
                is_wide &= ground[facet, cell] < SURE
            for cell in range(ground.shape[1]):
                if ground[facet, cell] > _NO_GROUND and (
                    is_wide or things[facet, cell] < _NO_THING
                ):
                    chances[facet, cell] = 1


@compiled
def _patches(verdicts: Any, rays: Any, nearness: Any, sizes: Any) -> Any:
    """At the foot of what is raised, or else where the facet's view would meet flat ground."""
    facets = np.flatnonzero(verdicts)
    patches = np.empty((len(facets), 5))
    for index, facet in enumerate(facets):
        x, dip, z = rays[facet, 0], rays[facet, 1], rays[facet, 2]
        flat, half = math.sqrt(x * x + z * z) + 1e-9, sizes[facet] / 2
        near, far = _RAISED_FROM * flat / nearness[facet], _RAISED_TO * flat / nearness[facet]
        if verdicts[facet] != RAISED:
            near = max(flat - half * dip, 0.0) / (dip + half * flat)
            far = (flat + half * dip) / max(dip - half * flat, 0.03)
        patch = math.atan2(x, z), 2 * half / flat, near, far, 1.0 * verdicts[facet]
        for column in range(5):
            patches[index, column] = patch[column]
    return patches
