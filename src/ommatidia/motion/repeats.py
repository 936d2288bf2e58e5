"""Frames that measure nothing: repeats of the one before, and those that come in a burst."""

import math

import numpy as np

from ommatidia.sampling.image import CompoundImage

LONGEST_HOLD_S = 0.26
"""Footage of 4 Hz or more may repeat its frames. A picture that stays for longer stands still."""
_REPEAT_SHARE, _REPEAT_CHANGE = 0.1, 0.004
"""A repeat changes by less than this share of the last step's change, and by less than this RMS of
the root of light, which is one level in 255. So a codec's touching up passes, and noise does
not."""
_LOOSER = 4
"""Among other repeats, both limits are this many times as wide."""
_BURST_SHARE = 0.2
"""A step this much shorter than the usual one tells when a frame arrived, not when it was taken."""
_MEMORY_S = 1.0


class StepClock:
    """Says how much time lies between an image and the last one that was measured.

    Attributes:
        repeated: Whether the latest image shows the same as the last one that was measured.
        usual_s: The mean step; NaN before the first.
    """

    def __init__(self) -> None:
        self.repeated, self.usual_s = False, math.nan
        self._time_s = self._frame_time_s = math.nan
        self._repeat_time_s, self._steps = -math.inf, 0
        self._pixels, self._change = np.zeros(0, np.float32), 0.0

    def start(self, image: CompoundImage, time_s: float) -> None:
        """Take an image that follows no other."""
        self._pixels, self._time_s, self._frame_time_s = _some_pixels(image), time_s, time_s
        self.repeated, self.usual_s, self._change, self._steps = False, math.nan, 0.0, 0

    def is_continuous(self, time_s: float) -> bool:
        """Whether time has gone on, and has not leapt."""
        interval_s = time_s - self._frame_time_s
        return interval_s > 0 and not (interval_s > 0.5 and interval_s > 5 * self.usual_s)

    def step_s(self, image: CompoundImage, time_s: float) -> float:
        """The time of the step into this image: 0 for a repeat, and NaN in a burst."""
        interval_s, step_s = time_s - self._frame_time_s, time_s - self._time_s
        self._frame_time_s, pixels = time_s, _some_pixels(image)
        changes = pixels - self._pixels
        change = math.sqrt(changes.dot(changes) / len(pixels))
        has_repeats = time_s - self._repeat_time_s < _MEMORY_S
        limit = min(_REPEAT_SHARE * self._change + 1e-5, _REPEAT_CHANGE)
        self.repeated = change <= limit * (_LOOSER if has_repeats else 1)
        if self.repeated and step_s < LONGEST_HOLD_S:
            self._repeat_time_s = time_s
            return 0.0
        self._pixels, self._time_s, self._change = pixels, time_s, change
        if step_s < _BURST_SHARE * self.usual_s:
            self.usual_s *= 0.8  # In case the rate has really risen.
            return math.nan
        self._steps = min(self._steps + 1, 1 + int(_MEMORY_S / step_s))
        usual_s = self.usual_s if self._steps > 1 else step_s
        self.usual_s = usual_s + (step_s - usual_s) / self._steps
        # Footage that was saved at a higher rate has each time rounded to that rate's frames.
        is_resampled = has_repeats and not self.repeated
        return self.usual_s if is_resampled and abs(step_s - self.usual_s) < interval_s else step_s


def _some_pixels(image: CompoundImage) -> np.ndarray:
    """The root of a few thousand green values."""
    light = image.pixels.reshape(-1)
    return np.sqrt(light[1 :: 3 * (len(light) // 15_000 | 1)])
