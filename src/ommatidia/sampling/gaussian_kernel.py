"""The compiled passes of Gaussian receptors: finding each one's weights, and summing light."""

from typing import Any

import numpy as np

from ommatidia.kernels.compiled import compiled, inlined
from ommatidia.kernels.lanes import channel_totals, load, most, store, thrice, total, zeros
from ommatidia.sampling.pyramid import BLOCK, BLOCK_HEIGHT, PLANES

_REACH_IN_SIGMAS = 3.2
_NARROWEST_IN_PIXELS = 0.55
"""A narrower receptor is widened to this sigma, and so interpolates."""
_NO_BLOCK = 2**62


@compiled
def weigh(
    levels: Any, blur: Any, planes: Any, blocks: Any, tree: Any, coarsest: float, receptors: Any
) -> Any:
    """The weights, in one camera's `Pyramid`, of receptors given as (N, 4) axis and sigma.

    Each reads the first level, from the top, whose pixels are at most `coarsest` sigmas. Returns
    where each receptor's runs of eight pixels end, each run's index and its eight weights, and the
    share of each receptor that the camera sees.
    """
    ends, seen = np.zeros(len(receptors), np.int64), np.zeros(len(receptors), np.float32)
    runs = np.empty(128 * len(receptors), np.int32)
    weights = np.empty(8 * len(runs), np.float32)
    found, used = np.empty(4 * len(blocks), np.uint32), 0
    for index in range(len(receptors)):
        x, y = receptors[index, 0], receptors[index, 1]
        z, sigma = receptors[index, 2], receptors[index, 3]
        level, count, pixel = _descend(len(levels), blocks, tree, x, y, z, sigma, coarsest, found)
        if used + BLOCK_HEIGHT * count > len(runs):
            room = 2 * len(runs) + BLOCK_HEIGHT * count
            runs, weights = _grown(runs, room), _grown(weights, 8 * room)
        variance = max(sigma**2 - blur[level] * pixel**2, (_NARROWEST_IN_PIXELS * pixel) ** 2)
        # The chord stands for the angle, stretched so that the Gaussian keeps its variance.
        rate = np.float32((1 + variance / 3) / (16 * variance))
        height = np.float32((1 + variance / 3) / (2 * np.pi * variance))
        scene, across = zeros(16), levels[level, 2]
        for place in range(np.uintp(count)):
            block = found[place]
            for half in range(0, BLOCK, 16):
                at = np.intp(block) * PLANES * BLOCK + half
                dx, dy = load(planes, at, 16) - x, load(planes, at + BLOCK, 16) - y
                dz = load(planes, at + 2 * BLOCK, 16) - z
                weight = _fall((dx * dx + dy * dy + dz * dz) * rate) * height
                store(weights, 8 * used + half, weight * load(planes, at + 3 * BLOCK, 16))
                scene = scene + weight * load(planes, at + 4 * BLOCK, 16)
            for row in range(BLOCK_HEIGHT):
                runs[np.uintp(used + row)] = tree[block, 4] + row * across
            used += BLOCK_HEIGHT
        ends[index], seen[index] = used, total(scene)
    return ends, runs[:used], weights[: 8 * used], seen


@inlined
def _descend(
    depth: int,
    blocks: Any,
    tree: Any,
    x: float,
    y: float,
    z: float,
    sigma: float,
    coarsest: float,
    found: Any,
) -> Any:
    """A receptor's level, how many blocks it reaches there, and the size of their pixels.

    The blocks are left at the start of `found`.
    """
    level, nearest = depth - 1, np.uintp(len(blocks) - 1)
    count = np.uintp(sigma > 0 and blocks[nearest, 5] > 0)
    found[0] = nearest
    while count and level and blocks[nearest, 5] > coarsest * sigma:
        finest = blocks[nearest, 5] / (1 << level)
        reach = np.float32(_REACH_IN_SIGMAS * max(sigma, _NARROWEST_IN_PIXELS * finest))
        level, kept, closest = level - 1, np.uintp(0), _NO_BLOCK
        for parent in range(np.intp(count) - 1, -1, -1):  # Backward, to overwrite no parent.
            above = found[np.uintp(parent)]
            for child in range(4):
                at = tree[above, child]
                dx, dy, dz = blocks[at, 0] - x, blocks[at, 1] - y, blocks[at, 2] - z
                squared, limit = dx * dx + dy * dy + dz * dz, blocks[at, 3] + reach
                near = (blocks[at, 5] > 0) & (squared < limit * limit)
                found[np.uintp(4 * parent + child)] = at * near
                # Positive floats sort as their bits do, so finding the nearest takes no branch.
                rank = np.int64(np.float32(squared).view(np.int32)) << 32 | at
                closest = min(closest, rank | _NO_BLOCK * (not near))
        # In the loop above, each test would wait to learn where the one before was stored.
        for place in range(np.uintp(4 * count)):
            at = found[place]
            found[kept] = at
            kept += np.uintp(at > 0)
        count, nearest = kept, np.uintp(closest & 0xFFFFFFFF if kept else 0)
    return level, np.intp(count), blocks[nearest, 4]


@inlined
def _fall(u: Any) -> Any:
    """exp(-8 u), within 0.0005."""
    root = most(1 - u * (1 - u * (0.5 - u * (1 / 6))), 0)
    root = root * root
    root = root * root
    return root * root


@compiled
def _grown(array: Any, size: int) -> Any:
    larger = np.empty(size, array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger


@compiled
def sum_light(light: Any, ends: Any, runs: Any, weights: Any) -> Any:
    """(N, 3) each receptor's weighted RGB."""
    out, start = np.empty((len(ends), 3), np.float32), 0
    for index in range(len(ends)):
        a = b = c = zeros(8)
        for i in range(start, ends[index]):
            at, shares = runs[np.uintp(i)] * 24, thrice(load(weights, 8 * i, 8))
            a = a + shares[0] * load(light, at, 8)
            b = b + shares[1] * load(light, at + 8, 8)
            c = c + shares[2] * load(light, at + 16, 8)
        out[index, 0], out[index, 1], out[index, 2] = channel_totals(a, b, c)
        start = ends[index]
    return out
