"""An eye made for a rig: level rows of facets wherever its cameras see, and nowhere else."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ommatidia.camera.rig import Camera, Rig
from ommatidia.errors import InputError
from ommatidia.eye.limits import check_angles, check_counts
from ommatidia.geometry import Floats, angle_deg, bearing_deg, direction, level_axes

LEAST_FACETS = 400
"""A narrow view gets finer facets, until about this many see."""

_COARSEST = 3
"""For a camera's large pixels, or away from an acute zone, facets grow by no more than this."""
ACUTE_DEG = -24, 12
"""The elevations of the acute zone, about the horizon and about each wide camera's axis."""
_GROWTH_DEG = 18, 12
"""Below the zone and above it, facets grow by their finest width over this many degrees."""
_SPHERE_DEG2 = 41253
_WIDEST_DEG = 45
_PROBES = 48


def fit_facets(
    rigs: Sequence[Rig],
    facets: int | None,
    size: int,
    pitch_deg: float,
    spacing_deg: float,
    rig_from_eye: Floats,
    acute: bool,
) -> tuple[Floats, Floats]:
    """The (N, 3) directions of the facets, and (N,) factors on the given pitch and spacing."""
    check_counts(1 if facets is None else facets, size)
    check_angles("pitch_deg", pitch_deg, 1)
    check_angles("spacing_deg", spacing_deg, 1)
    views = [_View(camera, rig_from_eye) for rig in rigs for camera in rig.cameras]
    views = [view for view in views if view.area_deg2 > 0]
    if not views:
        raise InputError("no camera of the rig sees anything; check its masks and lenses")

    if facets is None:
        scale = np.clip(min(view.pixel_deg for view in views) / pitch_deg, 1, _COARSEST)
        rows = _Rows.even(scale * spacing_deg)
        if acute:
            rows = rows.around_zone(*_acute_zone(views), spacing_deg)
        directions, widths_deg = _seen_facets(views, rows)
        if len(directions) >= LEAST_FACETS:
            return directions, widths_deg / spacing_deg

    wanted = facets or LEAST_FACETS
    step_deg = np.sqrt(min(sum(view.area_deg2 for view in views), _SPHERE_DEG2) / wanted)
    tried = []
    for _ in range(4):  # Cameras overlap, and facets on the edge of the view count whole.
        directions, widths_deg = _seen_facets(views, rows := _Rows.even(step_deg))
        tried.append((directions, widths_deg / spacing_deg))
        step_deg = 180 / rows.span * np.sqrt(max(len(directions), 1) / wanted)
    if facets is None:
        return min(tried, key=lambda each: (len(each[0]) < wanted, abs(len(each[0]) - wanted)))
    return min(tried, key=lambda each: abs(len(each[0]) - wanted))


class _View:
    """What one camera sees, in the eye's frame: a cone that holds it, its area and its pixels."""

    def __init__(self, camera: Camera, rig_from_eye: Floats) -> None:
        self._camera, self._rig_from_eye = camera, rig_from_eye
        lens = camera.lens
        step = np.array([lens.width, lens.height]) / _PROBES
        places = (np.indices((_PROBES, _PROBES)).reshape(2, -1).T + 0.5) * step - 0.5
        rays, valid = camera.unproject(places)
        sides = []
        for nudge in np.eye(2) * 0.01:
            beside, also_valid = lens.unproject(places + nudge)
            valid = valid & also_valid
            sides.append(np.degrees(beside - rays) / 0.01)
        areas = np.linalg.norm(np.cross(sides[0], sides[1]), axis=1)[valid]
        self.area_deg2 = float(areas.sum() * step.prod())
        if self.area_deg2 > 0:
            self.pixel_deg = float(np.sqrt(areas.mean()))
            rays = rays[valid] @ camera.rig_from_camera[:3, :3].T @ rig_from_eye
            self.tilt_deg = float(bearing_deg(camera.rig_from_camera[:3, 2] @ rig_from_eye)[1])
            self.axis = rays[(rays @ rays.mean(axis=0)).argmax()]
            margin_deg = 2 * np.sqrt(areas.max()) * step.max()
            self.radius_deg = float(1.1 * angle_deg(rays, self.axis).max() + margin_deg)

    def sees(self, directions: Floats) -> np.ndarray:
        return self._camera.sees(directions @ self._rig_from_eye.T)


def _acute_zone(views: Sequence[_View]) -> tuple[float, float]:
    """The lowest and the highest elevation that need the finest facets."""
    ends: list[float] = [*ACUTE_DEG]
    for view in views:
        if view.area_deg2 > _SPHERE_DEG2 / 4:
            ends += [view.tilt_deg + end for end in ACUTE_DEG]
        else:
            middle = float(bearing_deg(view.axis)[1])
            ends += [middle - view.radius_deg, middle + view.radius_deg]
    return min(ends), max(ends)


class _Rows(NamedTuple):
    """Level rows of square facets, from the top pole to the bottom one.

    Depths count down from the top pole in heights of the finest row, to `span` at the other.
    The rows of these `numbers` start at the depths `tops`, and those between them are even.
    """

    span: int
    numbers: Floats
    tops: Floats

    @classmethod
    def even(cls, step_deg: float) -> Self:
        span = 2 * round(90 / min(step_deg, _WIDEST_DEG))
        return cls(span, *np.array([[0.0, span]] * 2))

    def around_zone(self, low_deg: float, high_deg: float, finest_deg: float) -> "_Rows":
        """These rows within the zone, and outside it ever taller ones."""
        step_deg, half, halves = 180 / self.span, self.span // 2, []
        for end_deg, growth_deg in zip((-low_deg, high_deg), _GROWTH_DEG, strict=True):
            heights: list[float] = []
            while (reached := sum(heights)) < half:
                factor = min(1 + ((reached + 0.5) * step_deg - end_deg) / growth_deg, _COARSEST)
                heights.append(max(factor * finest_deg / step_deg, 1))
            extra = np.array(heights) - 1  # It shrinks until the last row ends at the pole.
            halves.append(1 + extra * (half - len(extra)) / max(extra.sum(), 1e-9))
        tops = np.r_[0, halves[1][::-1], halves[0]].cumsum()
        return _Rows(self.span, np.arange(len(tops), dtype=float), tops)

    def shapes(self, row: np.ndarray) -> tuple[Floats, Floats, np.ndarray]:
        """Each row's elevation, its height in degrees, and its length.

        That is how many facets close it without a gap along its longer edge: an even number.
        """
        top, bottom = np.interp([row, row + 1], self.numbers, self.tops)
        depth, height = (top + bottom) / 2, (bottom - top).round(9)
        edge = (abs(depth - self.span / 2) - height / 2) * np.pi / self.span
        lengths = 2 * np.ceil(self.span / height * np.cos(edge) - 1e-6).astype(np.int64)
        return 90 - depth * 180 / self.span, height * 180 / self.span, lengths

    def facets(self, row: np.ndarray, place: np.ndarray) -> tuple[Floats, Floats]:
        """The directions, and the widths in degrees, of the facets at these places."""
        elevations, widths_deg, lengths = self.shapes(row)
        return direction((place + 0.5) * 360 / lengths - 180, elevations), widths_deg


def _seen_facets(views: Sequence[_View], rows: _Rows) -> tuple[Floats, Floats]:
    """The facets of which a ninth or more is seen, from the top left and row by row."""
    found = []
    for view in views:
        row, place = _places_near(view, rows)
        centres, widths_deg = rows.facets(row, place)
        right, down = np.tan(np.radians(widths_deg / 3))[:, None] * np.array(level_axes(centres))
        seen = np.zeros(len(centres), bool)
        for y, x in np.ndindex(3, 3):
            rest = np.flatnonzero(~seen)
            seen[rest] = view.sees(centres[rest] + (x - 1) * right[rest] + (y - 1) * down[rest])
        found.append(np.stack([row[seen], place[seen]], axis=1))
    return rows.facets(*np.unique(np.concatenate(found), axis=0).T)


def _places_near(view: _View, rows: _Rows) -> tuple[np.ndarray, np.ndarray]:
    """The row, and the place in it, of each facet that may lie in a view's cone."""
    step_deg = 180 / rows.span
    radius_deg = view.radius_deg + step_deg * (np.diff(rows.tops) / np.diff(rows.numbers)).max()
    azimuth, elevation = bearing_deg(view.axis)
    depths = (90 - elevation + [-radius_deg, radius_deg]) / step_deg
    first, last = np.interp(depths, rows.tops, rows.numbers).clip(max=rows.numbers[-1] - 1)
    row = np.arange(int(first), int(last) + 1)
    half_deg = 180.0
    if abs(elevation) + radius_deg < 90:
        sine = np.sin(np.radians(radius_deg)) / np.cos(np.radians(elevation))
        half_deg = np.degrees(np.arcsin(sine))
    lengths = rows.shapes(row)[2]
    starts = np.floor((azimuth - half_deg + 180) / 360 * lengths).astype(np.int64)
    counts = np.minimum(np.ceil(half_deg / 180 * lengths).astype(np.int64) + 1, lengths)
    ranks = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return row.repeat(counts), (starts.repeat(counts) + ranks) % lengths.repeat(counts)
