"""Posts, rails and low walls for training photos: thin obstacles, with ground in sight beyond."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

_FINER = 2
"""Outlines are drawn this many times as large, to smooth their edges."""


def barrier(
    feet: NDArray[np.intp], size: tuple[int, int], random: np.random.Generator
) -> Image.Image:
    """The opacity of one barrier in a photo of this width and height.

    `feet` (M, 2) are the rows and columns at which it may stand.
    """
    places = feet[:, ::-1].astype(float)
    horizon = np.quantile(places[:, 1], 0.02) - 0.04 * size[1]
    ends = places[random.integers(len(places), size=2)]
    picture = Image.new("L", (_FINER * size[0], _FINER * size[1]))
    pen = ImageDraw.Draw(picture)

    def panel(base: NDArray[np.float64], low: float, high: float) -> None:
        """Upright, between two places, from one share of the camera's height to another."""
        lower, upper = (base - np.outer(base[:, 1] - horizon, [0, each]) for each in (low, high))
        pen.polygon((_FINER * np.vstack([lower, upper[::-1]])).ravel().tolist(), 255)

    def post(foot: NDArray[np.float64], thickness: float, high: float) -> None:
        half = max(thickness * (foot[1] - horizon), 1.5) / 2
        panel(foot + np.array([[-half, 0], [half, 0]]), 0, high)

    thickness, high = np.exp(random.uniform(np.log([0.03, 0.2]), np.log([0.2, 0.8])))
    match random.choice(["posts", "rail", "wall"], p=[0.45, 0.25, 0.3]):
        case "posts":
            for foot in places[random.integers(len(places), size=random.integers(1, 4))]:
                post(foot, thickness, high * random.uniform(2, 7))
        case "rail":
            panel(ends, high * random.uniform(0.3, 0.7), high)
            for share in np.linspace(0, 1, random.integers(2, 8)):
                post(ends[0] + share * (ends[1] - ends[0]), thickness / 2, high)
        case "wall":
            panel(ends, 0, high)
    return picture.reduce(_FINER)
