"""An eye's pixels laid out as one grey picture, so that a window can slide across facets.

The atlas is a column of stereographic maps: one for an eye up to about 130° across, and up to six
that overlap for a wider one. Such a map keeps shapes, and needs no trigonometry either way. What
the eye does not see is NaN.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats, angle_deg, level_axes, unit
from ommatidia.kernels.compiled import helper, lean
from ommatidia.kernels.traced import Memory, Value, constant, loop, most, picked, traced, where
from ommatidia.sampling.image import CompoundImage

Plane = NDArray[np.float32]

BORDER = 16
"""Unseen pixels around each level of a pyramid, so that a window need not check its bounds."""
_ONE_MAP_DEG = 72
_OVERLAP_DEG = 10
_COARSEST_DEG = 1.5
_SMALLEST_SIDE = 10
_MOST_PIXELS_EACH = 6
_WORDS_AHEAD = 1024
_CUBE = np.array([[0, 0, 1], [1, 0, 0], [0, 0, -1], [-1, 0, 0], [0, -1, 0], [0, 1, 0]], float)


class Atlas:
    """Where the N facets of an eye lie on its maps, and how its pixels get there.

    Attributes:
        axes: (N, 3, 3) each facet's unit x, y and direction, as rows.
        frames: (K, 3, 3) the same for each map.
        middles: (K, 2) the place of each map's own axis. Places are x, y in pixels of the atlas.
        maps: (N,) the map on which each facet is tracked.
        places: (N, 2) where it lies there.
        pixel: The angle of a pixel in the middle of the finest maps, in radians.
        pixels: (K,) that of each map. It is wider where the eye is coarser all over the map.
        levels: (L, 3) the start, the height and the width of each level of a flat pyramid, the
            finest first, with their borders.
        facet_at: (H, W) the facet that gives most to each pixel, or -1.
    """

    def __init__(self, eye: Eye) -> None:
        self.eye = eye
        down = unit(np.cross(eye.directions, eye.step_x))
        self.axes = np.stack([np.cross(down, eye.directions), down, eye.directions], axis=1)
        rays, reaches_deg, pitch_deg = self._samples()

        mean = eye.directions.mean(axis=0)
        centres = unit(mean)[None] if np.linalg.norm(mean) > 0.3 else _CUBE
        if angle_deg(eye.directions, centres[0]).max() > _ONE_MAP_DEG:
            centres = _CUBE
        used, self.maps = np.unique((eye.directions @ centres.T).argmax(1), return_inverse=True)
        self.frames = np.stack([*level_axes(centres[used]), centres[used]], axis=1)
        local = np.einsum("nij,nj->ni", self.frames[self.maps], eye.directions)
        flat = 2 * local[:, :2] / (1 + local[:, 2:])
        spans = [np.ptp(flat[self.maps == each], axis=0) for each in range(len(used))]
        self.pixel = max(
            math.radians(pitch_deg) * float(np.mean(2 / (1 + local[:, 2]))),
            # A few facets far apart must not make a vast and empty atlas.
            math.sqrt(np.prod(spans, axis=1).sum() / (_MOST_PIXELS_EACH * rays[..., 0].size + 1e5)),
            np.max(spans) / (100 * math.sqrt(rays[..., 0].size)),
        )
        pitches = eye.pitches_deg / eye.pitch_deg
        fine = [np.quantile(pitches[self.maps == each], 0.25) for each in range(len(used))]
        self.pixels = self.pixel * np.maximum(fine, 1)
        own = math.radians(pitch_deg) * rays.shape[1] ** 0.5 / self.pixel
        overlaps = (math.radians(_OVERLAP_DEG) / self.pixels).clip(10, 80) * (len(used) > 1)
        self._lay_out(flat / self.pixels[self.maps, None], rays, reaches_deg, own + overlaps)

    def _samples(self) -> tuple[Floats, Floats, float]:
        """(N, P, 3) rays, (N,) how far each facet's reach, and the pitch that suits them."""
        eye = self.eye
        apart_deg = np.maximum(eye.spacings_deg, eye.row_spacings_deg)
        widths_deg = eye.size * eye.pitches_deg
        # Facets with wide gaps between them count as one receptor each.
        if eye.size == 1 or np.median(widths_deg / eye.spacings_deg) < 0.55:
            reaches_deg = 1.5 * np.minimum(apart_deg, 3 * eye.spacing_deg)
            return eye.directions[:, None], reaches_deg, max(0.7 * eye.spacing_deg, 1e-3)
        gaps_deg = (1.2 * apart_deg - widths_deg).clip(0, widths_deg)
        rays = eye.rays().reshape(len(eye), -1, 3)
        # Many facets make up in number for what each loses on a coarser and quicker atlas.
        coarser = min(max(math.sqrt(rays[..., 0].size / 50_000), 1), 1.25)
        return rays, 1.6 * eye.pitches_deg + gaps_deg, coarser * eye.pitch_deg

    def _lay_out(self, flat: Floats, rays: Floats, reaches_deg: Floats, margins: Floats) -> None:
        middles, tables, widths = [], [], [0] * BORDER
        for index, (frame, margin) in enumerate(zip(self.frames, margins, strict=True)):
            own = flat[self.maps == index]
            local = rays.reshape(-1, 3) @ frame.T
            stretch = 2 / np.maximum(1 + local[:, 2], 1e-3) / self.pixels[index]
            spots = local[:, :2] * stretch[:, None]
            inside = (spots >= own.min(axis=0) - margin) & (spots <= own.max(axis=0) + margin)
            near = np.flatnonzero(inside.all(axis=1) & (local[:, 2] > -0.5))
            corner = np.floor(spots[near].min(axis=0))
            columns, rows = (spots[near].max(axis=0) - corner + 2).astype(int)
            reaches = np.radians(reaches_deg)[near // rays.shape[1]] * stretch[near]
            taps, weights = np.full((rows, columns, 4), -1), np.zeros((rows, columns, 4), "f4")
            _find_taps(spots[near] - corner, reaches, taps, weights)
            y, x = np.nonzero(taps[..., 0] >= 0)
            top = len(widths)
            tables.append((y + top, x + BORDER, near[taps[y, x]], weights[y, x]))
            middles.append(np.array([BORDER, top]) - corner)
            widths += [columns] * (rows + BORDER)
        self._widths, top, width = np.array(widths), len(widths), max(widths)
        self.middles = np.array(middles)
        self.places = flat + self.middles[self.maps]

        inner, shortest = np.array([top - 2 * BORDER, width]), min(width, top // len(tables))
        count = 4 + max(math.ceil(math.log2(math.radians(_COARSEST_DEG) / (8 * self.pixel))), 0)
        count = min(count, max(int(math.log2(max(shortest / _SMALLEST_SIDE, 1))) + 1, 2))
        shapes = np.array([-(-inner // 2**level) + 2 * BORDER for level in range(count)])
        self.levels = np.column_stack([shapes.prod(1).cumsum() - shapes.prod(1), shapes])

        y, x, taps, weights = (np.concatenate(each) for each in zip(*tables, strict=True))
        self._grey_count = rays[..., 0].size
        self._blocks = _packed(y * shapes[0][1] + x, taps, weights, self._grey_count)
        self._pooled = rays.shape[1] < self.eye.size**2
        self.facet_at = np.full(shapes[0], -1, np.int32)
        self.facet_at[y, x] = taps[np.arange(len(y)), weights.argmax(1)] // rays.shape[1]

    def blank_pyramid(self) -> Plane:
        """One in which nothing is seen."""
        start, height, width = self.levels[-1]
        return np.full(start + height * width, np.nan, np.float32)

    def draw(self, image: CompoundImage, pyramid: Plane) -> None:
        """Fill a pyramid with the root of the image's luminance."""
        pixels = np.ascontiguousarray(image.pixels, np.float32).reshape(-1)
        grey = np.empty(image.valid.size + 1, np.float32)
        _to_grey(pixels, np.ascontiguousarray(image.valid).reshape(-1), grey)
        if self._pooled:
            grey = np.append(grey[:-1].reshape(len(self.eye), -1).mean(axis=1), grey[-1])
        rows = np.empty((2, self.facet_at.shape[1] + 2 * BORDER), np.float32)
        _draw(
            grey,
            self._grey_count.bit_length(),
            self._blocks,
            self.levels,
            self._widths,
            pyramid,
            rows,
        )


@lru_cache(maxsize=2)
def atlas_of(eye: Eye) -> Atlas:
    """The atlas of an eye, worked out once."""
    return Atlas(eye)


@lean
def _find_taps(spots: Any, reaches: Any, taps: Any, weights: Any) -> None:
    """For each pixel of a map, the nearest spot in each quadrant, and weights for the four.

    The weights are those of a plane through the spots, so that nothing is shifted. A pixel that
    the spots do not surround gets a first tap of -1.
    """
    rows, columns = taps.shape[:2]
    for spot in range(len(spots)):
        sx, sy, reach = spots[spot, 0], spots[spot, 1], min(reaches[spot], 24.0)
        for y in range(max(int(sy - reach) + 1, 0), min(int(sy + reach) + 1, rows)):
            for x in range(max(int(sx - reach) + 1, 0), min(int(sx + reach) + 1, columns)):
                quadrant = (1 if sx > x else 0) + (2 if sy > y else 0)
                closeness = 1 / ((sx - x) ** 2 + (sy - y) ** 2 + 0.02)
                if closeness > weights[y, x, quadrant]:
                    taps[y, x, quadrant], weights[y, x, quadrant] = spot, closeness
    for y in range(rows):
        for x in range(columns):
            tap, weight = taps[y, x], weights[y, x]
            if min(tap[0], tap[1], tap[2], tap[3]) < 0:
                tap[0] = -1
                continue
            whole = weight[0] + weight[1] + weight[2] + weight[3]
            mx = my = xx = xy = yy = 0.0
            for k in range(4):
                share, dx, dy = weight[k] / whole, spots[tap[k], 0] - x, spots[tap[k], 1] - y
                mx, my = mx + share * dx, my + share * dy
                xx, xy, yy = xx + share * dx * dx, xy + share * dx * dy, yy + share * dy * dy
            xx, xy, yy = xx - mx * mx + 1e-4, xy - mx * my, yy - my * my + 1e-4
            gx, gy = (
                (yy * mx - xy * my) / (xx * yy - xy * xy),
                (xx * my - xy * mx) / (xx * yy - xy * xy),
            )
            for k in range(4):
                dx, dy = spots[tap[k], 0] - x - mx, spots[tap[k], 1] - y - my
                weight[k] *= (1 - gx * dx - gy * dy) / whole


@lean
def _to_grey(pixels: Any, valid: Any, grey: Any) -> None:
    red, green, blue, dark = np.float32(0.3), np.float32(0.55), np.float32(0.15), np.float32(1e-3)
    grey[len(valid)] = np.nan
    for at in range(len(valid)):
        light = red * pixels[3 * at] + green * pixels[3 * at + 1] + blue * pixels[3 * at + 2]
        root = np.sqrt(max(light, np.float32(0)) + dark)
        grey[at] = root if valid[at] else np.float32(np.nan)


@helper
def _gain(grey: Any) -> float:
    """What brings the mean to 0.4, and so takes out most of a change of exposure."""
    seen = whole = 0.0
    for at in range(0, len(grey), len(grey) // 1000 | 1):
        if grey[at] > 0:
            seen, whole = seen + 1, whole + grey[at]
    return 0.4 * seen / whole if seen else 1.0


def _packed(targets: Any, taps: Any, weights: Any, count: int) -> NDArray[np.uint32]:
    """(B, 33) the table of `_gather`, for pixels at ascending flat `targets` with four taps each.

    Reading it takes most of the time. So a block of eight pixels has one offset, and a tap is one
    word: its index among `count` values, over a weight from -1 to 3. Index `count` is unseen.
    """
    bits = count.bit_length()
    one = 2 ** (30 - bits)
    levels = np.rint(weights * one).astype(np.int64).clip(-one, 2 * one)
    levels[np.arange(len(levels)), weights.argmax(1)] += one - levels.sum(axis=1)
    starts, block = np.unique(targets // 8, return_inverse=True)
    words = np.full((len(starts), 4, 8), count << 32 - bits, np.uint32)
    words[block, :, targets % 8] = taps << 32 - bits | (levels + one).clip(0, 4 * one - 1)
    return np.hstack(
        [8 * starts[:, None], words.reshape(-1, 32)], dtype=np.uint32, casting="unsafe"
    )


@lean
def _draw(
    grey: Any, bits: int, blocks: Any, levels: Any, widths: Any, pyramid: Any, rows: Any
) -> None:
    _gather(grey, 32 - bits, blocks, len(blocks), pyramid)
    _smooth(pyramid, levels, widths, _gain(grey), rows)
    _halve(pyramid, levels, len(levels), widths, rows)


@traced
def _gather(grey: Memory, shift: Value, blocks: Memory, count: Value, plane: Memory) -> None:
    shift = shift.to(np.uint32)
    four = shift.like(1) << shift
    unit = 4 / four.to(np.float32)
    for block in (blocks + at for at in loop(0, 33 * count, 33)):
        terms = []
        for line in range(2):
            block.prefetch(_WORDS_AHEAD + 16 * line)
        for words in (block + first for first in range(1, 33, 8)):
            # In this order, or LLVM takes the single words out of the vector, which is slower.
            taps = [(words.load(lane, 1) >> shift).to(np.int64) for lane in range(8)]
            weights = (words.load(0, 8) & (four - 1)).view(np.int32).to(np.float32) * unit - 1
            terms.append(grey.gather(taps) * weights)
        plane[block[0]] = terms[0] + terms[1] + (terms[2] + terms[3])


@traced
def _smooth(plane: Memory, levels: Memory, widths: Memory, gain: Value, rows: Memory) -> None:
    """Blur the finest level by 1 2 1 in place, and brighten it. `widths` are each row's map's."""
    height, width = levels[1], levels[2]
    for x in loop(0, 2 * width, 16):
        rows[x] = constant(np.nan, np.float32, 16)
    for y in loop(BORDER - 1, height - BORDER):
        line = plane + y * width
        for x in loop(BORDER, BORDER + widths[y + 1], 16):
            left, middle, right = (line.load(x + width + k, 16) for k in (-1, 0, 1))
            above, own, below = (
                rows.load(x, 16),
                rows.load(x + width, 16),
                left + right + 2 * middle,
            )
            line[x] = (above + below + 2 * own) * (gain / 16)
            rows[x], rows[x + width] = own, below


def _binomial(values: list[Value]) -> Value:
    return values[0] + values[4] + 4 * (values[1] + values[3]) + 6 * values[2]


@traced
def _halve(pyramid: Memory, levels: Memory, count: Value, widths: Memory, rows: Memory) -> None:
    """Blur by 1 4 6 4 1 and keep every second pixel, unless much of its weight is unseen."""
    for index in loop(1, count):
        level = levels + 3 * (index - 1)
        fine, width, coarse, narrow = pyramid + level[0], level[2], pyramid + level[3], level[5]
        sums, shares = rows, rows + (width + 2 * BORDER)
        for y in loop(BORDER, level[4] - BORDER):
            last = (widths[((y - BORDER) << index) + BORDER] - 1) >> index
            used = (last + 16) & -16
            for x in loop(0, 2 * used + BORDER + 2, 16):
                five = [fine.load((2 * y + (k - BORDER - 2)) * width + x, 16) for k in range(5)]
                sums[x] = _binomial([most(each, 0) for each in five])
                shares[x] = _binomial([where(each > 0, each.like(1), 0) for each in five])
            for x in loop(BORDER, BORDER + used, 16):
                value, share = (_every_second(row + (2 * x - BORDER)) for row in (sums, shares))
                coarse[y * narrow + x] = where(share > 200, value / share, np.nan)


def _every_second(row: Memory) -> Value:
    """16 blurred values."""
    pairs = [(row.load(at, 16), row.load(at + 16, 16)) for at in (-2, 0, 2)]
    return _binomial([picked(*pairs[k // 2], range(k % 2, 32, 2)) for k in range(5)])
