"""Optic flow: where each facet's view lay one frame ago, and how surely."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import helper, lean
from ommatidia.kernels.linalg import times3
from ommatidia.kernels.traced import (
    Memory,
    Value,
    any_of,
    constant,
    joined,
    lanes_where,
    magnitude,
    most,
    root,
    traced,
    when,
    where,
)
from ommatidia.motion.atlas import Atlas
from ommatidia.motion.matching import match, refine_jacobians, window_of
from ommatidia.motion.sites import (
    COST,
    EXPECTED,
    FLOW,
    JACOBIAN,
    LANES,
    PLACE,
    Block,
    blocks,
    in_blocks,
    lay_sites,
)
from ommatidia.sampling.image import CompoundImage

# The atlas is smooth enough for every second row to do.
_FINE = window_of([(x, y) for y in range(0, 11, 2) for x in (0, 8)], 0.2)
_COARSE = window_of([(0, y) for y in range(8)], 0.4)
_WINDOWS = np.stack([_FINE, _COARSE])
_SEARCH = 8
"""In pixels of the top level."""
_WORST_COST = 0.2


class Flow(NamedTuple):
    """Where each of N facets' views came from."""

    sources: NDArray[np.float32]
    """(N, 3) unit directions in the eye as it was; a guess where the covariance is NaN."""
    covariances: NDArray[np.float32]
    """(N, 3) xx, xy and yy along the facet's axes, in radians squared; NaN without a match."""
    facets: NDArray[np.int32]
    """(N,) the facet that saw the source, or -1."""
    unmatched: NDArray[np.bool_]
    """(N,) which show texture that is not found again, though its source was in view."""


class PyramidalFlow:
    """Matches each image with the one before, from coarse to fine."""

    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._new, self._old = atlas.blank_pyramid(), atlas.blank_pyramid()
        self._sites, links, self._starts = lay_sites(atlas)
        maps = np.column_stack([atlas.frames.reshape(-1, 9), atlas.middles, atlas.pixels])
        self._layout = self._sites, links, maps.astype(np.float32)
        # A facet's x axis on its map, as a doubled angle, and the area of a pixel there.
        (ex, ey, ez), _, (x, y, z) = np.einsum("nij,nkj->kin", atlas.frames[atlas.maps], atlas.axes)
        ex, ey = ex - x * ez / (1 + z), ey - y * ez / (1 + z)
        areas = (atlas.pixels[atlas.maps] * (1 + z) / 2) ** 2
        facets = np.column_stack([ex * ex - ey * ey, 2 * ex * ey, areas])
        self._facets = np.ascontiguousarray(in_blocks(facets), np.float32)

    def start(self, image: CompoundImage) -> None:
        """Take an image that follows no other."""
        self._atlas.draw(image, self._new)
        self._sites[:, FLOW:] = 0

    def __call__(self, image: CompoundImage, expected_turn: Floats) -> tuple[Flow, int, int]:
        """The flow into this image, how many facets have any, and how many are unmatched.

        `expected_turn` is a guess at the 3×3 `before_from_now`.
        """
        atlas, count, room = self._atlas, len(self._atlas.places), len(self._facets) * LANES
        self._new, self._old = self._old, self._new
        atlas.draw(image, self._new)
        flow = Flow(  # Kernels write whole blocks.
            np.empty((room, 3), np.float32)[:count],
            np.empty((room, 3), np.float32)[:count],
            np.empty(room, np.int32)[:count],
            np.empty(room, np.bool_)[:count],
        )
        pyramids = self._new, self._old, atlas.levels, self._starts, _WINDOWS
        known, unmatched = _track(
            *self._layout, expected_turn, *pyramids, self._facets, atlas.facet_at, *flow
        )
        return flow, known, unmatched

    def expect(self, turn: Floats) -> None:
        """Start the next search from the flow of this 3×3 turn, and not from the last flow."""
        _predict(*self._layout, turn)
        self._sites[:, FLOW : FLOW + 2] = self._sites[:, EXPECTED : EXPECTED + 2]

    def drop_entering(self, flow: Flow, turn: Floats) -> int:
        """Undo the matches, all false, of the facets that the eye's real turn brought into view.

        Gives the number of facets that still have flow.
        """
        return _drop(*self._layout, turn, self._old, self._atlas.levels, *flow[1:])


@lean
def _track(
    sites: Any,
    links: Any,
    maps: Any,
    turn: Any,
    new: Any,
    old: Any,
    levels: Any,
    starts: Any,
    windows: Any,
    own: Any,
    facet_at: Any,
    sources: Any,
    covariances: Any,
    facets: Any,
    unmatched: Any,
) -> tuple[int, int]:
    _flows_of_turn(sites, links, maps, turn, len(sites))
    top = len(levels) - 1
    for done in range(top + 2):
        level = min(top + 1 - done, top)  # The top one is matched twice.
        span, window, search = starts[level:], windows[min(level, 1)], _SEARCH * (done == 0)
        shrink = 1 / (1 << level)
        match(new, old, levels[level], shrink, window, sites, links, span, search, int(done == 1))
        if level:
            refine_jacobians(sites, links, span)
    found = sources, covariances, facets, unmatched
    _read_facets(sites, links, maps, starts, levels, own, facet_at, *found)
    return _counts(covariances, unmatched)


@helper
def _counts(covariances: Any, unmatched: Any) -> tuple[int, int]:
    known = lost = 0
    for facet in range(len(unmatched)):
        known, lost = known + (covariances[facet, 0] > 0), lost + unmatched[facet]
    return known, lost


@lean
def _predict(sites: Any, links: Any, maps: Any, turn: Any) -> None:
    _flows_of_turn(sites, links, maps, turn, len(sites))


@lean
def _drop(
    sites: Any,
    links: Any,
    maps: Any,
    turn: Any,
    old: Any,
    levels: Any,
    covariances: Any,
    facets: Any,
    unmatched: Any,
) -> int:
    found = covariances, facets, unmatched
    _drop_entering(sites, links, maps, turn, old, levels, len(facets), *found)
    return _counts(covariances, unmatched)[0]


class _Maps:
    """Those of a block of sites, inside a traced kernel."""

    def __init__(self, block: Block, maps: Memory) -> None:
        *self._frame, self._x, self._y, self._pixel = block.of_maps(maps, 12)

    def ray(self, x: Value, y: Value) -> list[Value]:
        """The unit direction at a place."""
        x, y = (x - self._x) * self._pixel, (y - self._y) * self._pixel
        near = 1 / (1 + (x * x + y * y) * 0.25)
        back = [*self._frame[::3], *self._frame[1::3], *self._frame[2::3]]
        return times3(back, (x * near, y * near, 2 * near - 1))

    def flow(self, turn: Memory, x: Value, y: Value) -> tuple[Value, Value]:
        """That of a 3×3 turn at a place."""
        u, v, w = times3(self._frame, times3([turn[at] for at in range(9)], self.ray(x, y)))
        stretch = 2 / (most(1 + w, 1e-3) * self._pixel)
        return u * stretch - (x - self._x), v * stretch - (y - self._y)


def _looked_up(plane: Memory, levels: Memory, x: Value, y: Value) -> Value:
    """The values at these places of the finest level."""
    inside = (x > 0) & (y > 0) & (x < levels[2]) & (y < levels[1])
    at = where(inside, y.to(np.int32) * levels[2] + x.to(np.int32), 0)  # A border is unseen.
    return plane.gather([at[lane] for lane in range(LANES)])


@traced
def _flows_of_turn(sites: Memory, links: Memory, maps: Memory, turn: Memory, count: Value) -> None:
    for block in blocks(sites, links, 0, count):
        own, (x, y) = _Maps(block, maps), block.rows(PLACE, 2)
        flows = own.flow(turn, x, y), own.flow(turn, x + 1, y), own.flow(turn, x, y + 1)
        for part, (here, right, below) in enumerate(zip(*flows, strict=True)):
            block[EXPECTED + part] = here
            block[JACOBIAN + 2 * part], block[JACOBIAN + 2 * part + 1] = right - here, below - here


@traced
def _drop_entering(
    sites: Memory,
    links: Memory,
    maps: Memory,
    turn: Memory,
    old: Memory,
    levels: Memory,
    count: Value,
    covariances: Memory,
    facets: Memory,
    unmatched: Memory,
) -> None:
    for block in blocks(sites, links, 0, (count + LANES - 1) >> LANES.bit_length() - 1):
        x, y = block.rows(PLACE, 2)
        u, v = _Maps(block, maps).flow(turn, x, y)
        length = root(u * u + v * v)
        differs = (length > 1) & (magnitude(block[FLOW] - u) + magnitude(block[FLOW + 1] - v) > 1.5)
        with when(any_of(differs)):
            reach = 1 + 4 / length  # A window reaches a few pixels farther out than its middle.
            was_seen = _looked_up(old, levels, x + u * reach, y + v * reach) > 0
            for facet in (block.index * LANES + at for at in lanes_where(differs & ~was_seen)):
                covariances[3 * facet] = constant(np.nan, np.float32)
                facets[facet], unmatched[facet] = constant(-1), constant(0)


def _store_triples(array: Memory, block: Block, rows: Sequence[Value]) -> None:
    order = [row * LANES + lane for lane in range(LANES) for row in range(3)]
    array[block.index * (3 * LANES)] = joined([*rows, rows[0]])[order]


@traced
def _read_facets(
    sites: Memory,
    links: Memory,
    maps: Memory,
    starts: Memory,
    levels: Memory,
    own: Memory,
    facet_at: Memory,
    sources: Memory,
    covariances: Memory,
    facets: Memory,
    unmatched: Memory,
) -> None:
    """Turn the facets' matches on the atlas into directions, and say how sure each is."""
    for block in blocks(sites, links, 0, starts[1]):
        x, y = block[PLACE] + block[FLOW], block[PLACE + 1] + block[FLOW + 1]
        facets[block.index * LANES] = _looked_up(facet_at, levels, x + 0.5, y + 0.5)
        _store_triples(sources, block, _Maps(block, maps).ray(x, y))

        # Noise makes gradients of its own, which say nothing. So does resampling along an edge.
        cost, xx, xy, yy, contrast, seen = block.rows(COST, 6)
        noise, half = 2 * most(cost, 0) * contrast + 1e-6, (xx + yy) * 0.5
        apart = root((xx - half) * (xx - half) + xy * xy) + 1e-15
        strong, weak = half + apart - 0.3 * noise, 0.996 * half - apart - 0.3 * noise
        matched = (cost < _WORST_COST) & (strong > 0)
        is_lost = ~matched & (seen > 0.9) & (contrast > 1e-3)
        unmatched[block.index * LANES] = where(is_lost, constant(1, np.uint8, LANES), 0)
        bend = sum(each * each for each in block.rows(JACOBIAN, 4))
        floor = 0.04**2 + 1.5 * bend + 0.6**2 * (1 - seen) * (1 - seen)
        noise = 0.03 * noise / (seen * seen)
        least = floor + noise / strong
        worst = most(floor + noise / most(weak, noise / 25), least)
        # The doubled angle of the surest direction, from the map's axes to the facet's.
        c, s, area = (own.load((3 * block.index + row) * LANES, LANES) for row in range(3))
        cosine, sine = ((xx - half) * c + xy * s) / apart, (xy * c - (xx - half) * s) / apart
        area = where(matched, area * 0.5, np.nan)
        mean, spread = area * (least + worst), area * (least - worst)
        rows = mean + spread * cosine, spread * sine, mean - spread * cosine
        _store_triples(covariances, block, rows)
