"""The K×K cells into which a model divides each facet, and where they lie once the rig is level."""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ommatidia.errors import InputError
from ommatidia.eye.eye import Eye
from ommatidia.eye.neighbours import nearest
from ommatidia.geometry import Floats, angle_deg, unit
from ommatidia.kernels.compiled import compiled, inlined, lean

# In spacings: past the diagonal of a square lattice, short of the second ring of a hexagonal one.
_TOUCHING = 1.45
_CELL_BITS = 24
AHEAD_COLUMN = 182
"""Of the 360 columns, each a degree of azimuth wide. So five whole ones make each sector."""


class Columns(NamedTuple):
    """The cells that each degree of azimuth meets, the lowest first."""

    starts: NDArray[np.intp]
    """(361,) where each column's entries start."""
    cells: NDArray[np.int32]
    own: NDArray[np.bool_]
    """Whether the column passes through the cell itself, and not only through its slack."""


class Bearings(NamedTuple):
    """Each of M cells in the level frame."""

    azimuth_deg: Floats
    elevation_deg: Floats
    upward: NDArray[np.intp]
    """The cells in the order of their elevation."""

    def columns(self, sizes_deg: Floats, slack_deg: Floats) -> Columns:
        flat = np.cos(np.radians(self.elevation_deg, dtype=np.float32))
        spans, starts = np.empty((len(flat), 4)), np.zeros(361, np.intp)
        _count_columns(self.azimuth_deg, flat, sizes_deg, slack_deg, spans, starts)
        found = Columns(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.bool_))
        _fill_columns(self.upward, spans, starts.copy(), found.cells, found.own)
        return found


@inlined
def _arctangent_deg(y: float, x: float) -> float:
    """`atan2` within 1e-9°, in a form that LLVM vectorises. NumPy's takes ten times as long."""
    short, long = min(abs(x), abs(y)), max(abs(x), abs(y), 1e-300)
    steep = short > 0.4142 * long
    ratio = (short - long if steep else short) / (short + long if steep else long)
    series = 0.0
    for power in range(23, 0, -2):
        series = 1 / power - ratio * ratio * series
    angle = math.degrees(ratio * series) + 45.0 * steep
    angle = 90 - angle if abs(y) > abs(x) else angle
    return math.copysign(180 - angle if x < 0 else angle, y)


@compiled
def _find_bearings(xs: Any, ys: Any, zs: Any, azimuths: Any, elevations: Any) -> None:
    for cell in range(len(xs)):
        x, z = xs[cell], zs[cell]
        azimuths[cell] = _arctangent_deg(x, z)
        elevations[cell] = _arctangent_deg(-ys[cell], math.sqrt(x * x + z * z))


@inlined
def _column(place: int) -> Any:
    return np.uintp(place + 360 if place < 0 else place - 360 if place >= 360 else place)


@compiled
def _count_columns(
    azimuths: Any, flat: Any, sizes: Any, slacks: Any, spans: Any, starts: Any
) -> None:
    """Each cell's span is its first column, its last plus one, its middle and its own reach."""
    for cell in range(len(spans)):
        stretch, middle, half = (
            1 / max(flat[cell], 1e-3),
            azimuths[cell] + AHEAD_COLUMN,
            sizes[cell] / 2,
        )
        wide = min(max((half + slacks[cell]) * stretch, 0.5), 180.0)
        first, stop = math.ceil(middle - wide), math.floor(middle + wide) + 1
        spans[cell, 0], spans[cell, 1] = first, stop
        spans[cell, 2], spans[cell, 3] = middle, max(half * stretch, 0.5)
        for place in range(first, stop):
            starts[_column(place) + np.uintp(1)] += 1
    for column in range(360):
        starts[column + 1] += starts[column]


@compiled
def _fill_columns(upward: Any, spans: Any, ends: Any, cells: Any, own: Any) -> None:
    for cell in upward:
        for place in range(int(spans[cell, 0]), int(spans[cell, 1])):
            entry = np.uintp(ends[_column(place)])
            cells[entry], own[entry] = cell, abs(place - spans[cell, 2]) <= spans[cell, 3]
            ends[_column(place)] += 1


class FacetCells:
    """The M = N K K cells of an eye: facet by facet, rows and then columns."""

    def __init__(self, eye: Eye, across: int) -> None:
        self.eye, self.across = eye, across
        offsets = (np.arange(across) - (across - 1) / 2) * eye.size / across
        right = offsets[:, None] * eye.step_x[:, None, None]
        down = offsets[:, None, None] * eye.step_y[:, None, None]
        self.directions = unit(eye.directions[:, None, None] + right + down).reshape(-1, 3)
        self._rows_deg = eye.row_spacings_deg
        self._widths_deg = eye.spacings_deg if across == 1 else eye.size * eye.pitches_deg
        self.sizes_deg = (self._widths_deg / across).repeat(across**2)
        apart_deg = np.maximum(eye.spacings_deg, self._rows_deg)
        self.slack_deg = (0.72 * apart_deg - self._widths_deg / 2).clip(0).repeat(across**2)
        """(M,) how far past its edge a cell must reach for the lattice to have no holes."""
        self.largest_deg = float(self.sizes_deg.max())
        self._last: tuple[bytes, Bearings] | None = None
        self._last_columns: tuple[Bearings, Columns] | None = None

    def bearings(self, level_from_eye: Floats) -> Bearings:
        last = self._last
        if last is None or last[0] != level_from_eye.tobytes():
            azimuth, elevation = np.empty((2, len(self.directions)))
            _find_bearings(*(level_from_eye @ self.directions.T), azimuth, elevation)
            # Sorting numbers that end in their cell's is several times as quick as `argsort`.
            keys = (elevation * 2**30).astype(np.int64) << _CELL_BITS | np.arange(len(azimuth))
            found = Bearings(azimuth, elevation, np.sort(keys) & (2**_CELL_BITS - 1))
            last = self._last = level_from_eye.tobytes(), found
        return last[1]

    def columns(self, bearings: Bearings) -> Columns:
        last = self._last_columns
        if last is None or last[0] is not bearings:
            last = self._last_columns = bearings, bearings.columns(self.sizes_deg, self.slack_deg)
        return last[1]

    @cached_property
    def beside(self) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
        """(M + 1,) where each cell's entries start, in a list of the cells that touch it."""
        cells, others = self.touching.ravel(), self.touching[:, ::-1].ravel()
        counts = np.bincount(cells, minlength=len(self.directions))
        return np.r_[0, counts.cumsum()], others[cells.argsort(kind="stable")]

    @cached_property
    def touching(self) -> NDArray[np.int32]:
        """(E, 2) each pair of cells that touch. This is by angle, so the sphere has no seam."""
        eye, count = self.eye, self.across**2
        near = nearest(eye.directions, eye.directions, 17)
        reach = np.maximum(_TOUCHING * eye.spacings_deg, 1.1 * self._rows_deg)
        apart = angle_deg(eye.directions[:, None], eye.directions[near])
        facets, slots = np.nonzero(apart <= (reach[:, None] + reach[near]) / 2)
        pairs = np.sort([facets, near[facets, slots]], axis=0)
        first, second = np.divmod(np.unique(pairs[0] * len(eye) + pairs[1]), len(eye))
        if count == 1:
            return np.stack([first, second], axis=1, dtype=np.int32)[first != second]

        widths = self._widths_deg
        gaps = np.maximum(np.maximum(eye.spacings_deg, self._rows_deg) - widths, 0)
        reach = _TOUCHING * widths[first] / self.across + 1.2 * gaps[first] * (first != second)
        cells = self.directions.reshape(len(eye), count, 3)
        found = []
        for block in np.array_split(np.arange(len(first)), len(first) // 20_000 + 1):
            cosines = cells[first[block]] @ cells[second[block]].mT
            pair, a, b = np.nonzero(cosines >= np.cos(np.radians(reach[block]))[:, None, None])
            a, b = first[block][pair] * count + a, second[block][pair] * count + b
            found.append(np.stack([a, b], axis=1, dtype=np.int32)[a < b])
        return np.concatenate(found)


@lru_cache(maxsize=4)
def facet_cells(eye: Eye, across: int) -> FacetCells:
    """The cells of an eye, worked out once."""
    return FacetCells(eye, across)


@lean
def blank_unseen(chances: Any, coverage: Any, valid: Any) -> None:
    """Of (N, K, K) chances, make NaN those of a blind facet, or of a cell with an unseen middle."""
    across, size = chances.shape[1], valid.shape[1]
    for facet in range(len(chances)):
        for y in range(across * (coverage[facet] < 1)):
            for x in range(across):
                row, column = (2 * y + 1) * size // (2 * across), (2 * x + 1) * size // (2 * across)
                if not (valid[facet, row, column] if across > 1 else coverage[facet] > 0):
                    chances[facet, y, x] = np.nan


def level_from_rig(down: ArrayLike) -> Floats:
    """The rotation to the level frame: y along gravity, and z under the rig's own z."""
    gravity = np.asarray(down, dtype=np.float64)
    if gravity.shape != (3,) or not 0 < (length := math.hypot(*gravity.tolist())) < math.inf:
        raise InputError("the direction of gravity must be three finite numbers, not all zero")
    x, y, z = (each / length for each in gravity.tolist())
    flat = (x * x + y * y) ** 0.5
    # A rig that looks straight down has its top ahead, as if it had been tilted there.
    a, b = (y / flat, -x / flat) if flat > 1e-6 else (1.0, 0.0)
    return np.array([[a, b, 0], [x, y, z], [b * z, -a * z, a * y - b * x]])


def upright_down(rig_from_eye: Floats) -> tuple[float, float, float]:
    """Gravity in a rig that is level, unless the eye is rolled by about a quarter turn or more.

    Models read upright scenes, so such a roll says that the camera lies that way.
    """
    sine, cosine, _ = (round(each, 6) for each in rig_from_eye[1].tolist())
    if abs(sine) > abs(cosine):
        return -1.0 if sine > 0 else 1.0, 0.0, 0.0
    return 0.0, -1.0 if cosine < 0 else 1.0, 0.0
