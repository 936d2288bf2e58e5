"""Charts laid over an eye, so that ordinary convolutions can run on any lattice.

FacetNet runs on one level band of azimuth and elevation, so the horizon and the ground below it
are never parted. Models of format 1 learnt on square azimuthal maps, and still get those.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ommatidia.eye.eye import Eye
from ommatidia.eye.layouts import equidistant
from ommatidia.eye.neighbours import Indices, nearest
from ommatidia.geometry import Floats, angle_deg, bearing_deg, direction, level_axes, unit

_WIDEST_DEG, _MARGIN_DEG = 86, 3
_CENTRES = np.concatenate(
    [direction(np.arange(6) * 60, 0), *(direction(np.arange(4) * 90, up) for up in (56, -56))]
)
_FACETS_A_CELL = 4
_WRAP_CELLS = 6
"""A band that closes repeats this many columns past each end, as context."""
_ELEVATIONS_DEG = np.arange(-90, 91)
_CROWDED_DEG = 60
"""Nearer to the poles, where a band's columns crowd, its rows are twice as tall."""
_POLAR_DEG = 65


class Charts(NamedTuple):
    """K charts of H×W cells, whose answers come back on those cells or on half as many each way."""

    chart_facets: Indices
    """(K, H, W, 4) the facets nearest to each cell."""
    chart_weights: NDArray[np.float32]
    """(K, H, W, 4): 1 for a facet on the cell's centre, and near 0 one spacing away."""
    facet_cells: Indices
    """(N, 4 or 8) flat indices of the answering cells around each facet."""
    facet_weights: NDArray[np.float32]
    """(N, 4 or 8), each row summing to 1."""


def lay_band(eye: Eye, cell_deg: float, stride: int) -> Charts:
    """One level chart with cells of `cell_deg`, of which every `stride`th answers."""
    azimuths, elevations = bearing_deg(eye.directions)
    heights_deg = _heights_deg(eye, elevations)
    heights = np.interp(elevations, _ELEVATIONS_DEG, heights_deg)
    rows, middle_height = (
        _cells_for(np.ptp(heights) / cell_deg),
        (heights.max() + heights.min()) / 2,
    )

    # A few facets around a pole have every azimuth, and do not widen the band.
    steep = abs(elevations)
    turns = np.sort(azimuths[steep <= max(_POLAR_DEG, np.median(steep))])
    gaps = np.diff(turns, append=turns[0] + 360)
    step_deg = min(cell_deg / max(np.cos(np.radians(steep.min())), 1e-3), 90)
    if gaps.max() < 2 * step_deg:
        around = round(360 / step_deg)
        middle, step_deg, columns = 0.0, 360 / around, _cells_for(around + 2 * _WRAP_CELLS)
    else:
        middle = turns[gaps.argmax()] + gaps.max() / 2 + 180
        columns = _cells_for((360 - gaps.max()) / step_deg)

    y, x = np.indices((rows, columns))
    # Slightly off the lattice's mirror lines, so that no two facets tie for a place.
    cell_heights = middle_height - (y - (rows - 1) / 2) * cell_deg - 2.7e-3
    rays = direction(
        middle + (x - (columns - 1) / 2) * step_deg + 1e-3,
        np.interp(cell_heights, heights_deg, _ELEVATIONS_DEG),
    )
    places = np.stack(
        [
            ((azimuths - middle + 180) % 360 - 180) / step_deg + (columns - 1) / 2,
            (middle_height - heights) / cell_deg + (rows - 1) / 2,
        ],
        axis=1,
    )
    around_facets, weights = _corners(places / stride, columns // stride, rows // stride)
    return Charts(*_to_cells(eye, rays[None], cell_deg), around_facets, weights.astype(np.float32))


def _heights_deg(eye: Eye, elevations: Floats) -> Floats:
    """How high on the band each of `_ELEVATIONS_DEG` lies.

    Rows are also taller where all facets from there to a pole are coarser than the typical one.
    """
    middles, upward = _ELEVATIONS_DEG[1:] - 0.5, elevations.round(6).argsort()
    pitches = eye.pitches_deg[upward] / eye.pitch_deg
    finest = np.maximum(np.minimum.accumulate(pitches), np.minimum.accumulate(pitches[::-1])[::-1])
    tall = np.interp(middles, elevations[upward].round(6), finest.round(3).clip(1))
    tall[abs(middles) > _CROWDED_DEG] *= 2
    return np.r_[0, np.cumsum(1 / tall)]


def _cells_for(span: float) -> int:
    """A multiple of 4. The outermost facets may lie three quarters of a cell past the last ones."""
    return 4 * max(int(np.ceil((span - 0.5) / 4)), 1)


def lay_squares(eye: Eye, cell_deg: float) -> Charts:
    """Square charts with cells of `cell_deg` that cover the eye.

    An eye about as wide as a photo gets one. A wider eye gets several that overlap, and each facet
    takes its answer from the two that hold it best.
    """
    mean = eye.directions.mean(axis=0)
    centres = unit(mean)[None] if np.linalg.norm(mean) > 0.5 else _CENTRES[:1]
    places = _places_deg(centres, eye.directions)
    across_deg = 2 * abs(places).max()
    if across_deg > _WIDEST_DEG:
        places = _places_deg(_CENTRES, eye.directions)
        needed = _enough_charts(abs(places).max(axis=2).round(6))
        centres, places, across_deg = _CENTRES[needed], places[:, needed], _WIDEST_DEG - cell_deg
    side = 4 * int(np.ceil((across_deg / cell_deg + 0.5) / 4))
    cells = places / cell_deg + (side - 1) / 2
    y, x = (np.indices((side, side)).reshape(2, -1) - (side - 1) / 2) * cell_deg
    rays = (equidistant(x + 1e-3, y + 2.7e-3) @ _frames(centres)).reshape(-1, side, side, 3)
    return Charts(*_to_cells(eye, rays, cell_deg), *_from_squares(cells, side))


def _enough_charts(reach_deg: Floats) -> list[int]:
    """Given how far out each of N facets lies on each chart, few charts that hold them all well."""
    best_for = np.bincount(reach_deg.argmin(axis=1), minlength=reach_deg.shape[1])
    kept = np.flatnonzero(best_for).tolist()
    for chart in sorted(kept, key=lambda chart: best_for[chart]):
        others = [other for other in kept if other != chart]
        if others and reach_deg[:, others].min(axis=1).max() <= _WIDEST_DEG / 2 - _MARGIN_DEG:
            kept = others
    return kept


def _frames(centres: Floats) -> Floats:
    """(K, 3, 3) each chart's right, down and forward axes, as rows."""
    return np.stack([*level_axes(centres), centres], axis=1)


def _places_deg(centres: Floats, directions: Floats) -> Floats:
    """(N, K, 2) where each direction lies on each chart, from the chart's centre."""
    x, y, z = np.einsum("kij,nj->ink", _frames(centres), directions)
    off_axis, turn = np.degrees(np.arctan2(np.hypot(x, y), z)), np.arctan2(y, x)
    return np.stack([off_axis * np.cos(turn), off_axis * np.sin(turn)], axis=-1)


def _to_cells(eye: Eye, centres: Floats, cell_deg: float) -> tuple[Indices, NDArray[np.float32]]:
    """The facets of the cells that look along (K, H, W, 3) `centres`, and their weights."""
    rays = centres.reshape(-1, 3)
    facets = nearest(eye.directions, rays, _FACETS_A_CELL)
    sigma_deg = 0.45 * np.maximum(eye.spacings_deg[facets], cell_deg)
    weights = np.exp(-0.5 * (angle_deg(rays[:, None], eye.directions[facets]) / sigma_deg) ** 2)
    weights = np.where(weights > 1e-4, weights, 0).astype(np.float32)
    shape, spare = (*centres.shape[:3], -1), ((0, 0), (0, _FACETS_A_CELL - facets.shape[1]))
    return np.pad(facets, spare).reshape(shape), np.pad(weights, spare).reshape(shape)


def _corners(places: Floats, columns: int, rows: int) -> tuple[Indices, Floats]:
    """The (..., 4) flat cells around (..., 2) places on a grid, and their bilinear weights."""
    places = places.clip(0, [columns - 1, rows - 1])
    first = np.minimum(places.astype(np.int64), [columns - 2, rows - 2])
    around = first[..., None, :] + np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    weights = (1 - abs(around - places[..., None, :])).prod(axis=-1)
    return around[..., 1] * columns + around[..., 0], weights


def _from_squares(cells: Floats, side: int) -> tuple[Indices, NDArray[np.float32]]:
    margin = side / 2 - abs(cells - (side - 1) / 2).max(axis=2)
    charts = np.argsort(-margin.round(6), axis=1, kind="stable")[:, :2]
    trust = np.maximum(np.take_along_axis(margin, charts, axis=1), 1e-3) ** 2
    # A convolution of stride 2 centres its cell j on the fine cell 2j.
    coarse = np.take_along_axis(cells, charts[..., None], axis=1) / 2
    flat, weights = _corners(coarse, side // 2, side // 2)
    flat, weights = flat + charts[..., None] * (side // 2) ** 2, weights * trust[..., None]
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    return flat.reshape(len(cells), -1), weights.reshape(len(cells), -1).astype(np.float32)
