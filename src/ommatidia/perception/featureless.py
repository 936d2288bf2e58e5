"""Views that show nothing, as through a covered lens, whatever a model makes of them."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats, angle_deg
from ommatidia.kernels.compiled import compiled, helper
from ommatidia.kernels.lanes import load, total, zeros
from ommatidia.perception.spec import REGION_FACETS
from ommatidia.sampling.image import CompoundImage

LEAST_CONTRAST = 0.012
"""A feature differs from its neighbours by this in the root of light: three levels in 255."""
_SECTORS, _WINDOW = 36, 2
_OFF_CENTRE = 0.15
"""At the rim a facet's neighbours lie to one side, by this many spacings or more, so that a lens's
vignette would pass for a feature."""


def featureless_facets(image: CompoundImage, level_from_eye: Floats) -> NDArray[np.intp]:
    """The facets that have no feature at any elevation within 25° of azimuth to either side.

    An eye with too few facets to tell has none such.
    """
    eye = image.eye
    light, sectors = image.pixels.reshape(len(eye), -1), _sectors(eye, level_from_eye.tobytes())
    return _featureless(light, image.coverage, even_regions(eye), sectors)


@lru_cache(maxsize=4)
def even_regions(eye: Eye) -> NDArray[np.int64]:
    """(N, 9) each facet and its neighbours; zeros where those do not lie evenly around it."""
    regions = eye.neighbours(REGION_FACETS)
    off_deg = angle_deg(eye.directions[regions].sum(axis=1) + 1e-9, eye.directions)
    is_even = (off_deg < _OFF_CENTRE * eye.spacings_deg) & (len(eye) >= REGION_FACETS)
    return regions * is_even[:, None]


@lru_cache(maxsize=4)
def _sectors(eye: Eye, level_from_eye: bytes) -> NDArray[np.intp]:
    flat = np.frombuffer(level_from_eye).reshape(3, 3)[::2]
    right, ahead = (flat @ eye.directions.T).astype(np.float32)
    return ((np.arctan2(right, ahead) + 4) * (_SECTORS / math.tau)).astype(np.intp) % _SECTORS


@helper
def _root_of_light(light: Any, roots: Any, facet: int) -> float:
    if roots[facet] < 0:
        values, sums = light[facet], zeros(8)
        whole = len(values) // 8 * 8
        for start in range(0, whole, 8):
            sums = sums + load(values, start, 8)
        mean = total(sums)
        for at in range(whole, len(values)):
            mean += values[at]
        roots[facet] = math.sqrt(max(mean, 0) / len(values))
    return roots[facet]


@compiled
def _featureless(light: Any, coverage: Any, regions: Any, sectors: Any) -> Any:
    roots, (judged, featured) = np.full(len(light), -1.0), np.zeros((2, _SECTORS), np.bool_)
    for index in range(len(sectors)):
        # From the middle rows on, since the horizon has features where a ceiling has none.
        facet = index + len(sectors) // 2
        facet -= len(sectors) * (facet >= len(sectors))
        sector = sectors[facet]
        if featured[sector] or regions[facet, 0] == regions[facet, 1]:
            continue
        around, is_whole = 0.0, True
        for slot in range(regions.shape[1]):
            other = regions[facet, slot]
            around += _root_of_light(light, roots, other) / regions.shape[1]
            is_whole &= coverage[other] == 1
        if is_whole:
            judged[sector], featured[sector] = True, abs(roots[facet] - around) > LEAST_CONTRAST
    blank = np.zeros(_SECTORS, np.bool_)
    for sector in range(_SECTORS):
        for other in range(sector - _WINDOW, sector + _WINDOW + 1):
            blank[sector] |= judged[other % _SECTORS]
        for other in range(sector - _WINDOW, sector + _WINDOW + 1):
            blank[sector] &= not featured[other % _SECTORS]
    found, count = np.empty(len(sectors), np.intp), 0
    for facet, sector in enumerate(sectors):
        found[count] = facet
        count += blank[sector]
    return found[:count]
