"""One step's flow, and the turn, the heading and the depths that explain it."""

import math
from typing import NamedTuple

import numpy as np

from ommatidia.geometry import Floats
from ommatidia.motion.atlas import Atlas
from ommatidia.motion.egomotion import NO_TURN, STARTS, EgoMotion, FlowField, rotation_vector
from ommatidia.motion.flow import Flow, PyramidalFlow
from ommatidia.motion.gloss import Floor
from ommatidia.motion.gyro import GyroFilter
from ommatidia.motion.parallax import AccumulatedParallax, InverseDepths, fit_step
from ommatidia.sampling.image import CompoundImage

_FEWEST_FACETS = 8
_ACCUMULATION_S, _CLEAR_PARALLAX = 0.25, 28
"""Parallax is summed over this time at most, and less once it is this many times the noise."""
_JOLT_TRACE = 1 + 2 * math.cos(math.radians(4))
"""After a turn this far from the expected one, tiles and fences may be matched a period off. Such
matches would be handed on from frame to frame, so they are dropped."""
_HALVES = STARTS[::2].copy(), STARTS[1::2].copy()
_NO_WAY = np.zeros(3)
_LEAST_DECAY = 0.25
_TRAVEL_GAIN, _TRAVEL_SHARE = 6.5, 0.5
"""Travel must explain the flow this much better than a turn alone, and show in this share of the
facets. Noise alone gains about 3.3, as a free distance takes up one of the flow's two axes."""
_CLEAR_GAIN, _CLEAR_SHARE = 40, 0.25
"""A far larger gain needs a smaller share, as over near ground with all else far away."""


_MATCH_TOLERANCE, _LENS_TOLERANCE = 0.2, 0.01
"""A still scene may be off by this many pixels, and by this share of the turn: no lens is
calibrated so well that a turn leaves nothing behind."""


class FlowStep(NamedTuple):
    """What the flow of one step says, in the eye's frame."""

    flow: Flow
    fit: EgoMotion
    depths: InverseDepths
    share: float
    """The step's travel over that of the accumulated parallax."""
    decay: float
    """The share of that parallax which stayed from before."""


class StepSolver:
    """Matches each image with the one before, and fits the eye's motion to the flow.

    Attributes:
        gyro: What has been learnt of the gyro.
        is_cut: Whether the last two images both had texture, and yet did not match.
    """

    def __init__(self, atlas: Atlas) -> None:
        self._atlas, self._flow, self.gyro = atlas, PyramidalFlow(atlas), GyroFilter()
        self._textured, self.is_cut = True, False
        self._forget()

    def _forget(self) -> None:
        self._frames, self._heading, self._way = 0, np.full(3, np.nan), _NO_WAY
        self._parallax = AccumulatedParallax.empty(len(self._atlas.axes))

    def start(self, image: CompoundImage) -> None:
        """Take an image that is not to be matched with the one before."""
        self._flow.start(image)
        self._forget()

    def __call__(
        self,
        image: CompoundImage,
        expected: Floats,
        step_s: float,
        jitter_s: float,
        has_gyro: bool,
        floor: Floor | None,
    ) -> FlowStep | None:
        """The step into this image, or None if the two do not match.

        `expected` is a guess at the eye's 3×3 `before_from_now`, or the gyro's reading of it.
        `jitter_s` is how much earlier or later than the others a camera may be.
        """
        (flow, known, unmatched), was_textured = self._flow(image, expected), self._textured
        if floor:
            floor.discount_reflections(self._atlas.axes, flow, self._atlas.pixel)
        self._textured = known + unmatched > len(flow.sources) / 10
        if known >= max(_FEWEST_FACETS, unmatched / 2):
            still = FlowField(self._atlas.axes, *flow[:2]).fit_turn(expected)
            known = self._flow.drop_entering(flow, still.turn)
            if np.vdot(expected, still.turn) < _JOLT_TRACE:
                self._flow.expect(still.turn)
            if known >= _FEWEST_FACETS:
                past, step = self._parallax, self._explain(flow, still, step_s, jitter_s)
                if has_gyro:
                    fused = self.gyro.fused(step.fit, expected, image.rig_from_eye, step_s)
                    step = step._replace(fit=fused)
                if step.fit is not still:
                    again = flow, step.fit.turn, step_s, step.decay, self._way
                    self._parallax = past.extended(self._atlas.axes, *again)
                heading = step.fit.heading
                self.is_cut, self._way = False, _NO_WAY if math.isnan(heading[0]) else heading
                return step
        self._forget()
        self.is_cut = was_textured and self._textured
        return None

    def _explain(self, flow: Flow, still: EgoMotion, step_s: float, jitter_s: float) -> FlowStep:
        """Choose between the `still` fit and one with travel."""
        axes, pixel, past = self._atlas.axes, self._atlas.pixel, self._parallax
        decay = min(1 - math.sqrt(still.scale) / _CLEAR_PARALLAX, 1 - step_s / _ACCUMULATION_S)
        decay = decay if decay > _LEAST_DECAY and past.span_s else 0.0
        self._parallax = parallax = past.extended(axes, flow, still.turn, step_s, decay, self._way)
        field = FlowField(axes, parallax.sources, parallax.covariances)
        resting = field.fit_turn(NO_TURN) if decay else EgoMotion(NO_TURN, *still[1:])
        # The sum changes slowly, so the search for a better heading is spread over two frames.
        self._frames += 1
        starts = _HALVES[self._frames % 2] if decay else STARTS
        whole = field.fit_travel(resting, self._heading, starts)
        self._heading = whole.heading

        turned = math.hypot(*rotation_vector(still.turn).tolist())
        moved = turned + 0.1 * pixel * math.sqrt(still.scale)  # Flow is good to a tenth of a pixel.
        tolerance = math.hypot(
            _MATCH_TOLERANCE * pixel,
            _LENS_TOLERANCE * turned * parallax.span_s / step_s,
            moved * jitter_s / step_s,
        )
        depths = InverseDepths.of(axes, parallax, whole, tolerance)
        gain = resting.scale / max(whole.scale, 0.5)
        least_share = _CLEAR_SHARE if gain > _CLEAR_GAIN else _TRAVEL_SHARE
        if not (gain > _TRAVEL_GAIN and depths.nearer > least_share):
            return FlowStep(
                flow, still, InverseDepths.of(axes, parallax, resting, tolerance), 0.0, decay
            )
        if not decay:
            return FlowStep(
                flow, EgoMotion(still.turn @ whole.turn, *whole[1:]), depths, 1.0, decay
            )
        usual = step_s / parallax.span_s
        last, share, deviation = fit_step(axes, flow, depths, whole, still.turn, usual, step_s)
        has_stopped = not share > max(0.2 * usual, deviation)
        return FlowStep(flow, still if has_stopped else last, depths, share, decay)
