"""Changes to a training photo that show what a robot meets: things in its way, and any floor."""

import colorsys
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter
from scipy import ndimage

from ommatidia.kernels.compiled import compiled, inlined
from ommatidia.learning.training.barriers import barrier
from ommatidia.learning.training.store import Example
from ommatidia.learning.truth import surely

_NEW_FLOORS, _BARRED, _PASTED, _BLURRED = 0.2, 0.15, 0.25, 0.1
"""The shares of the photos that get each edit, if they can take it."""
_LEAST_GROUND = 0.08
"""The share of a photo that must be ground, for a new floor or a barrier."""
_MOST_VALUES = 254


class Editor:
    """Edits photos, given (C,) which classes are ground and things, and a way to draw others."""

    def __init__(
        self,
        ground: NDArray[np.bool_],
        things: NDArray[np.bool_],
        draw: Callable[[np.random.Generator], Example],
    ) -> None:
        self._ground, self._things, self._draw = ground, things, draw

    def __call__(self, example: Example, random: np.random.Generator) -> Example:
        """The example, whose photo may be changed in place."""
        floor, bar, paste, blur = random.random(4) < (_NEW_FLOORS, _BARRED, _PASTED, _BLURRED)
        if (
            floor
            and (
                ground := surely(example.meanings, self._ground).take(example.photo[..., 3])
            ).mean()
            > _LEAST_GROUND
        ):
            _lay_floor(example.photo, ground, random)
        if bar:
            example = self._bar(example, random)
        if paste and self._things.any():
            feet = _feet(self.ground_chances(example))
            for _ in range(random.integers(1, 3) if len(feet) else 0):
                example = self._paste(example, feet[random.integers(len(feet))], random)
        if blur:
            radii = tuple(random.uniform(0.3, [2.2, 1.2]))
            picture = Image.fromarray(example.photo[..., :3])
            example.photo[..., :3] = np.asarray(picture.filter(ImageFilter.BoxBlur(radii)))
        return example

    def ground_chances(self, example: Example) -> NDArray[np.float32]:
        """The chance of ground at every fourth pixel, by the mask or else by the teacher."""
        ids = example.photo[2::4, 2::4, 3]
        ground, other = (surely(example.meanings, c)[ids] for c in (self._ground, ~self._ground))
        believed: Any = 0.5
        if example.answer and ids.size:
            grid = example.answer.probabilities[..., self._ground].sum(axis=2, dtype=np.float32)
            believed = np.asarray(Image.fromarray(grid).resize(ids.shape[::-1]))
        return np.where(ground | other, ground, believed).astype(np.float32)

    def _bar(self, example: Example, random: np.random.Generator) -> Example:
        """Stand a barrier on the ground, that looks like a piece of what lies beyond it."""
        chances, photo = self.ground_chances(example), example.photo
        fixed, beyond = ~self._ground & ~self._things, np.argwhere(chances < 0.2)
        feet = _feet(chances)
        if not (fixed.any() and len(beyond) and len(feet) / chances.size > _LEAST_GROUND):
            return example
        if len(example.meanings) >= _MOST_VALUES:
            return example
        picture = Image.fromarray(photo[..., :3])
        opacity = barrier(feet, picture.size, random)
        if box := opacity.getbbox():
            # The lowest of three, since the highest are mostly of the sky or the ceiling.
            base = 4 * beyond[random.integers(len(beyond), size=3).max()][::-1]
            size = box[2] - box[0], box[3] - box[1]
            across, up = np.minimum(size, 0.3 * len(photo)) * random.uniform(0.2, 1, 2) + 1
            piece = base[[0, 1, 0, 1]] + np.array([-across / 2, -up, across / 2, 1])
            piece = piece.clip(0, np.tile(picture.size, 2))
            picture.paste(picture.resize(size, box=tuple(piece)), box, opacity.crop(box))
        photo[..., :3] = np.asarray(picture)
        photo[..., 3][np.asarray(opacity) > 127] = len(example.meanings)
        return _with_value(example, fixed, np.zeros_like(example.kinds[0]))

    def _paste(
        self, example: Example, foot: NDArray[np.intp], random: np.random.Generator
    ) -> Example:
        """Stand a copy of a thing from another photo at a row and column."""
        for _ in range(4):
            donor = self._draw(random)
            things = surely(donor.meanings, self._things).take(donor.photo[1::4, 1::4, 3])
            if (places := np.flatnonzero(things)).size > 0.01 * things.size:
                break
        if not places.size or len(example.meanings) >= _MOST_VALUES:
            return example
        parts, place = ndimage.label(things)[0], places[random.integers(len(places))]
        box = ndimage.find_objects(parts, parts.flat[place])[-1]
        rows, columns = (slice(max(4 * side.start - 2, 0), 4 * side.stop + 2) for side in box)
        cut, value = donor.photo[rows, columns].copy(), donor.photo[1::4, 1::4, 3].flat[place]
        stencil = cut[..., 3] == value
        kinds = donor.kinds[value]
        if not kinds.any() and donor.answer and donor.answer.kinds.size:
            middle = np.array([rows.start + rows.stop, columns.start + columns.stop]) / 2
            y, x = (
                middle / (np.array(donor.photo.shape[:2]) + 6) * donor.answer.kinds.shape[:2]
            ).astype(int)
            kinds = donor.answer.kinds[y, x].astype(np.float32)

        longest = len(example.photo) * np.exp(random.uniform(np.log(0.04), np.log(0.7)))
        scale = min(longest / max(stencil.shape), 2)
        height, width = (max(round(scale * side), 2) for side in stencil.shape)
        cut[..., 3] = stencil * np.uint8(255)
        small = np.asarray(Image.fromarray(cut).resize((width, height), Image.Resampling.BILINEAR))
        top, left = foot[0] - height, foot[1] - width // 2
        under = example.photo[max(top, 0) : foot[0], max(left, 0) : left + width]
        small = small[max(-top, 0) :, max(-left, 0) :][: len(under), : under.shape[1]]
        opacity = small[..., 3:] / np.float32(255)
        light = np.clip(
            example.photo[::16, ::16, 1].mean() / (donor.photo[::16, ::16, 1].mean() + 1), 0.4, 1.2
        )
        under[..., :3] = (under[..., :3] * (1 - opacity) + small[..., :3] * light * opacity).clip(
            0, 255
        )
        under[..., 3][opacity[..., 0] > 0.5] = len(example.meanings)
        return _with_value(example, donor.meanings[value], kinds)


def _feet(chances: NDArray[np.float32]) -> NDArray[np.intp]:
    """(M, 2) the rows and columns at which a thing may stand, given `ground_chances`."""
    return 4 * np.argwhere(chances > 0.8) + 2


def _with_value(
    example: Example, meaning: NDArray[np.bool_], kinds: NDArray[np.float32]
) -> Example:
    """The example with one more mask value, for what was just drawn on it."""
    return example._replace(
        meanings=np.vstack([example.meanings, meaning]),
        kinds=np.vstack([example.kinds, kinds]),
        pasted=example.pasted + 1,
    )


def _lay_floor(
    photo: NDArray[np.uint8], ground: NDArray[np.bool_], random: np.random.Generator
) -> None:
    """Lay planks, tiles or a chequer over the ground, in perspective, from any height."""
    if random.random() < 0.55:
        hsv = random.uniform([0.04, 0.25, 0.3], [0.11, 0.9, 0.85])
        length, chequer, variety = random.uniform(6, 40), 0.0, random.uniform(0.05, 0.45)
    else:
        hsv = np.array([random.random(), 0.7 * random.random() ** 3, random.uniform(0.2, 0.9)])
        length, variety = random.choice([1.0, 1, 2]), random.uniform(0, 0.15)
        chequer = random.uniform(0.1, 0.85) * (random.random() < 0.35)
    horizon = ground.any(axis=1).argmax() - len(photo) * random.uniform(0.02, 0.25)
    per_height = np.exp(random.uniform(0, np.log(22 if length > 2 else 7)))
    turn = random.normal(random.choice([0, 0, np.pi / 2]), random.choice([0.1, 0.8]))
    pattern = np.array([length, chequer, variety, random.uniform(-0.2, 0.6), random.uniform(0, 99)])
    colour = 255 * np.array(colorsys.hsv_to_rgb(*hsv))
    _paint_floor(
        photo,
        ground,
        colour / max(photo[..., 1][ground].mean(), 1) ** 0.5,
        horizon,
        per_height,
        turn,
        pattern,
    )


@compiled
def _paint_floor(
    photo: Any,
    ground: Any,
    colour: Any,
    horizon: float,
    per_height: float,
    turn: float,
    pattern: Any,
) -> None:
    """Boards, `per_height` of them across to the camera's height, in the photo's own light."""
    length, chequer, variety, seam, seed = pattern
    (height, width), cosine, sine = ground.shape, math.cos(turn), math.sin(turn)
    for y in range(height):
        for x in range(width):
            if not ground[y, x]:
                continue
            shade = 0.0
            for sample in range(2):
                scale = per_height / (y + sample / 2 - horizon + 1)
                side, ahead = (x + sample / 2 - width / 2) * scale, height * scale
                across, along = side * cosine + ahead * sine + seed, ahead * cosine - side * sine
                board = math.floor(across)
                along = along / length + (_scatter(board, seed) if length > 1 else 0.0)
                piece = math.floor(along)
                value = 1 + 2 * variety * (_scatter(board + 31.7 * piece, seed) - 0.5)
                value += 0.6 * variety * (_scatter(math.floor(5 * across), seed) - 0.5)
                value *= 1 - chequer * ((board + piece) & 1)
                if across - board < 0.07 or (along - piece) * length < 0.07:
                    value *= 1 - seam
                shade += value / 2
            shade *= math.sqrt(photo[y, x, 1])
            for c in range(3):
                photo[y, x, c] = min(max(colour[c] * shade, 0.0), 255.0)


@inlined
def _scatter(index: float, seed: float) -> float:
    """A value from 0 to 1 that looks random from one index to the next."""
    value = (index + seed) * (index * 0.7548 + 12.9898) * 7.31
    return value - math.floor(value)
