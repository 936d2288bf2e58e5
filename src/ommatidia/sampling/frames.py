"""Users' frames as the kernels take them, and the signs that floats are not linear light."""

import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ommatidia.errors import InputError

_PROBED_PIXELS = 2048
# Pillow's modes whose numbers are neither grey nor red, green and blue.
_CODED_MODES = ("1", "P", "PA", "CMYK", "YCbCr", "HSV", "LAB")
_ADVICE = (
    "floats are linear light with white at 1, so give sRGB values as uint8 or uint16, or from 0 "
    'to 1 with light="srgb"'
)

Encoding = Literal["linear", "srgb"] | None
"""What a frame's numbers stand for. By default integers are sRGB, and floats linear light."""


def checked_light(light: Encoding) -> Encoding:
    if light not in (None, "linear", "srgb"):
        raise InputError(f'light is "linear" or "srgb", not {light!r}')
    return light


def check_srgb_range(least: float, most: float) -> None:
    """Refuse floats that lie further outside 0 to 1 than sharp resampling puts them."""
    if not (least > -0.3 and most < 1.5):
        raise InputError(f"sRGB floats run from 0 to 1, not from {least:.3g} to {most:.3g}")


def with_usual_type(frame: Any, light: Encoding) -> Any:
    """A frame of this encoding in the type that implies it: integers for sRGB, floats for light."""
    if light is None or frame is None or getattr(frame, "mode", None) in _CODED_MODES:
        return frame
    array = np.asarray(frame)
    if light == "srgb" and array.dtype.kind == "f" and array.size:
        check_srgb_range(array.min(), array.max())
        return (array.clip(0, 1) * np.float32(65535) + 0.5).astype(np.uint16)
    if light == "linear" and array.dtype.kind == "u" and array.itemsize <= 2:
        return array / np.float32(np.iinfo(array.dtype).max)
    return frame


def as_rows(frame: Any) -> Any:
    """A user's frame as C-contiguous, read-only (H, 3 W) uint8, uint16 or float32."""
    if getattr(frame, "mode", None) in _CODED_MODES:
        frame = frame.convert("RGB")
    array = np.asarray(frame)
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3) or not array.size:
        hint = "; give a Pipeline its pixel_format" * (array.shape[2:] == (4,))
        raise InputError(f"a frame is (H, W, 3) RGB or (H, W) grey, not {np.shape(frame)}{hint}")
    if array.dtype.kind == "f":
        array = array.astype(np.float32, copy=False)
    elif array.dtype.kind == "u" and array.itemsize <= 2:
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
    else:
        raise InputError(f"a frame is uint8 or uint16 sRGB, or linear float, not {array.dtype}")
    if array.shape[2] == 1:
        array = np.concatenate([array] * 3, axis=2)
    # Always read-only, or Numba would compile each kernel for writable frames too.
    rows = np.ascontiguousarray(array).reshape(len(array), -1)
    rows.flags.writeable = False
    if rows.dtype.kind == "f" and is_suspiciously_bright(rows, "a float frame"):
        warnings.warn(f"a float frame seems to run from 0 to 255; {_ADVICE}", stacklevel=2)
    return rows


class _Still(bytes):
    kept: dict[Any, Any]


def as_still(frame: NDArray[Any]) -> NDArray[Any]:
    """A copy that can never change, so that what is worked out from it may be kept."""
    memory = _Still(frame.data)
    memory.kept = {}
    return np.frombuffer(memory, frame.dtype).reshape(frame.shape)


def kept_with(frame: Any) -> dict[Any, Any]:
    """A store that lives as long as the memory of `as_still`; for other frames, a new one."""
    if isinstance(frame, np.ndarray):
        return kept_with(frame.base)
    return frame.kept if isinstance(frame, _Still) else {}


def is_still(frame: Any) -> bool:
    """Whether an array's memory can never change."""
    return is_still(frame.base) if isinstance(frame, np.ndarray) else isinstance(frame, bytes)


def is_suspiciously_bright(light: NDArray[np.float32], what: str) -> bool:
    """Refuse contiguous RGB floats that cannot be light, and say if they may be resized bytes.

    High dynamic range passes: it has fractions, and a wide gamut leaves it only small negatives.
    """
    pixels = light.reshape(-1, 3)
    # An irrational step falls in with no width of frame.
    probes = pixels[(np.arange(_PROBED_PIXELS) * 0.6180339887 % 1 * len(pixels)).astype(np.intp)]
    least, most = probes.min(), probes.max()
    if least < 0:
        allowed = 0.02 + 0.7 * probes.max(axis=1).clip(0)
        if np.mean(probes.min(axis=1) < -allowed) > 0.01:
            raise InputError(f"{what} goes down to {least:.3g}, as if normalised; {_ADVICE}")
    if not most > 2:
        return False
    middle = np.median(probes)
    if (probes == np.rint(probes)).all():
        varied = len(np.unique(probes)) >= 8
        if most == 255 or (varied and (most < 255 or (middle > 2048 and most < 2**16))):
            raise InputError(f"{what} holds whole numbers up to {most:g}; {_ADVICE}")
    return bool(middle > 8 and most < 300)  # Sharp resampling overshoots 255.
