"""The places on an atlas at which flow is measured, in blocks that kernels take at once.

The sites of the finest level are the facets. Those of the others are grids on the atlas.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ommatidia.kernels.traced import Memory, Value, loop
from ommatidia.motion.atlas import BORDER, Atlas

LANES = 16
PLACE, FLOW, EXPECTED, JACOBIAN = 0, 2, 4, 6
COST, XX, XY, YY, CONTRAST, SEEN, ROWS = range(10, 17)
"""The rows of a block of sites. Places and flows are x and y in pixels of the atlas. A match has 1
less the correlation, the mean products of the template's gradients, its variance, and the share of
the window that both pictures see."""
OWN, LEFT, ABOVE, RIGHT, BELOW, MAP, _LINKS = range(4, 11)
"""The rows of a block of links. The first four are the corners of a site's cell on the level above,
the nearest first. A site that lacks a side links to itself."""

_STRIDE, _TOP_STRIDE = 8, 4
"""In pixels of their own levels."""


def lay_sites(atlas: Atlas) -> tuple[Any, Any, Any]:
    """The blocks of sites, those of their links, and the block at which each level starts."""
    top, limit = len(atlas.levels) - 1, atlas.levels[0, :0:-1] - BORDER
    places, maps = [atlas.places], [atlas.maps]
    sides, parents, first = [np.tile(np.arange(len(atlas.places))[:, None], 5)], [], 0
    for level in range(1, top + 1):
        stride = (_TOP_STRIDE if level == top else _STRIDE) * 2**level
        cells = (places[-1] - atlas.middles[maps[-1]]) / stride
        corners = np.floor(cells)[:, None] + [[0, 0], [1, 0], [0, 1], [1, 1]]
        spots = corners * stride + atlas.middles[maps[-1], None]
        outside = ((spots < BORDER - stride / 3) | (spots > limit + stride / 3)).any(axis=2)
        distances = np.linalg.norm(corners - cells[:, None], axis=2)
        order = (distances + 9 * outside).argsort(axis=1, kind="stable")
        order = np.where(np.take_along_axis(outside, order, 1), order[:, :1], order)
        corners = np.take_along_axis(corners, order[..., None], 1).astype(np.int64) + 2**15
        keys = (maps[-1][:, None] << 32) + (corners[..., 1] << 16) + corners[..., 0]
        keys, inverse = np.unique(keys, return_inverse=True)
        first += -(-len(cells) // LANES) * LANES
        parents.append(first + inverse.reshape(-1, 4))

        wanted = keys[:, None] + [0, -1, -(2**16), 1, 2**16]
        beside = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        sides.append(first + np.where(keys[beside] == wanted, beside, beside[:, :1]))
        maps.append(keys >> 32)
        nodes = np.stack([keys & 0xFFFF, keys >> 16 & 0xFFFF], axis=1) - 2**15
        spots = nodes * stride + atlas.middles[maps[-1]]
        places.append(spots.clip(BORDER - 2 ** (level + 1), limit + 2 ** (level + 1)))
    parents.append(sides[-1][:, [0, RIGHT - OWN, BELOW - OWN, 0]])

    links = np.concatenate(
        [in_blocks(np.column_stack(each)) for each in zip(parents, sides, maps, strict=True)]
    )
    links[:, :MAP] = links[:, :MAP] // LANES * ROWS * LANES + links[:, :MAP] % LANES
    sites = np.zeros((len(links), ROWS, LANES), np.float32)
    sites[:, :FLOW] = np.concatenate([*map(in_blocks, places)])
    starts = np.cumsum([0, *(-(-len(each) // LANES) for each in places)])
    return sites, np.ascontiguousarray(links, np.int32), starts


def in_blocks(table: Any) -> Any:
    """(N, K) as (B, K, LANES), filled up with its last row."""
    rows = np.arange(-(-len(table) // LANES) * LANES).clip(max=len(table) - 1)
    return table[rows].reshape(-1, LANES, table.shape[1]).transpose(0, 2, 1)


class Block:
    """One block inside a traced kernel. Indexing it reads or writes a row."""

    def __init__(self, sites: Memory, links: Memory, index: Value) -> None:
        self.index, self._sites = index, sites
        self._own, self._links = sites + index * (ROWS * LANES), links + index * (_LINKS * LANES)

    def __getitem__(self, row: int) -> Value:
        return self._own.load(row * LANES, LANES)

    def __setitem__(self, row: int, value: Value) -> None:
        self._own[row * LANES] = value

    def rows(self, first: int, count: int) -> list[Value]:
        return [self[row] for row in range(first, first + count)]

    def linked(self, link: Any, *rows: int) -> list[Value]:
        """These rows of the sites that a link names."""
        offsets = [self._links[link * LANES + lane] for lane in range(LANES)]
        return [(self._sites + row * LANES).gather(offsets) for row in rows]

    def of_maps(self, table: Memory, columns: int) -> list[Value]:
        """Each site's row of a table that has one for each map."""
        return table.columns([self._links[MAP * LANES + lane] for lane in range(LANES)], columns)


def blocks(sites: Memory, links: Memory, start: Any, stop: Any) -> Iterator[Block]:
    """A `loop` over these blocks."""
    return (Block(sites, links, index) for index in loop(start, stop))
