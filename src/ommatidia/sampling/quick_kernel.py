"""The compiled passes of the quick sampler.

A frame's bytes are squared, which is nearly linear light, and averaged in 16 bits over blocks. Each
footprint then weighs 4×4 blocks, on the level where it is at most three blocks long. A block of
four rows or more is read on every second row, since large frames wait on memory.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.kernels.compiled import compiled
from ommatidia.kernels.teamwork import shared_jobs
from ommatidia.kernels.traced import (
    Memory,
    Value,
    Variable,
    constant,
    fractions,
    least,
    loop,
    midway,
    most,
    pair_products,
    picked,
    root,
    rounded,
    saturated_sum,
    traced,
    when,
    where,
)
from ommatidia.sampling.decode import CURVE, KNEE, SLOPE

TAPS = 4
_WIDTH_BITS, _HEIGHT_BITS = 8, 6
TILE_WIDTH, TILE_HEIGHT = 1 << _WIDTH_BITS, 1 << _HEIGHT_BITS
ROWS = TILE_HEIGHT + TAPS - 1
_ROW = 3 * TILE_WIDTH + 48
"""Values from one row of a tile to the next, with room for taps and vectors that overhang."""
_MARGIN = 16
LINE = _MARGIN + (ROWS + 1) * _ROW
"""Where a thread's line of the frame starts in its scratch, after the tile."""
_PHASES, _WIDTHS = 32, 16
"""Footprints are placed, and sized, in these fractions of a block."""
_PLACES, _SIZES = TAPS * _PHASES + 1, 2 * _WIDTHS + 1
BATCH = 4
"""Footprints are read this many at a time."""
PIXELS_A_JOB = 2048
_AHEAD = 256
"""Memory is asked for this many pixels before it is needed."""


@cache
def tap_weights() -> NDArray[np.int16]:
    """(2, sizes, places, 4) shares of 2**15 along one axis: on the frame, and on any other level.

    On the frame, each pixel counts by its length inside the footprint. Blocks have already blurred
    the frame, so theirs are the best linear estimate of the footprint's mean (kriging) for a scene
    whose spectrum falls with the square of the frequency, as natural ones do.
    """
    half = (1 + np.arange(_SIZES) / _WIDTHS)[:, None, None] / 2
    centre = np.clip((np.arange(_PLACES) / _PHASES)[:, None], half, TAPS - half)
    start, stop, blocks = centre - half, centre + half, np.arange(TAPS)
    inside = (np.minimum(stop, blocks + 1) - np.maximum(start, blocks)).clip(0) / (2 * half)

    def mean_distances(a: Any, b: Any) -> Any:
        ends = (b - blocks, a - blocks - 1, b - blocks - 1, a - blocks)
        cubes = [end * end * abs(end) for end in ends]
        return (cubes[0] + cubes[1] - cubes[2] - cubes[3]) / (6 * (b - a))

    system = np.ones((TAPS + 1, TAPS + 1))
    system[:TAPS, :TAPS], system[TAPS, TAPS] = (
        mean_distances(blocks[:, None], blocks[:, None] + 1),
        0,
    )
    inverse = np.linalg.inv(system)[:, :TAPS]
    best = mean_distances(start, stop) @ inverse[:TAPS] + inverse[TAPS]
    shares: NDArray[np.int16] = np.rint(np.array([inside, best]) * 2**15).clip(None, 2**15 - 1)
    return shares.astype(np.int16)


def first_tile(tiles: Any, level: Any) -> Any:
    """Along one axis, the number of a level's first tile, where the frame has this many."""
    return 2 * tiles - ((2 * tiles) >> level) + level


@compiled
def place_boxes(centres: Any, extents: Any, size: Any, homes: Any, boxes: Any, counts: Any) -> None:
    """Find each footprint's tile among (rows, columns) `counts`, and count it there.

    `centres` and `extents` are (2, M), and M is at least 8. `size` is (3, 2): the frame's width and
    height, and along each its highest level and its tiles. Each of (M, 4) uint16 `boxes` gets the
    offset of its first tap in the tile, its two rows of `tap_weights`, and that tap's x and y.
    """
    _place(centres, extents, len(homes), size, homes, boxes, counts, counts.shape[1])


@traced
def _place(
    centres: Memory,
    extents: Memory,
    count: Value,
    size: Memory,
    homes: Memory,
    boxes: Memory,
    counts: Memory,
    columns: Value,
) -> None:
    def along(axis: int, at: Value, bits: int) -> tuple[Value, Value, Value]:
        side, highest, tiles = sizes[axis::2]
        extent = extents.load(axis * count + at, 8)
        # A float's exponent is its logarithm, and a power of two is only an exponent.
        level = least(most(((extent * (1 / 3)).view(np.int32) >> 23) - 126, 0), highest)
        scale = ((level * -1 + 127) << 23).view(np.float32)
        centre = centres.load(axis * count + at, 8) * scale
        first = most(least((centre - 1.5).to(np.int32), ((side - 1) >> level) + 1 - TAPS), 0)
        phase = ((centre - first) * _PHASES + 0.5).to(np.int32)
        width = ((extent * scale - 1) * _WIDTHS + 0.5).to(np.int32)
        kind = least(level, 1) * _SIZES + least(most(width, 0), _SIZES - 1)
        weights = kind * _PLACES + least(most(phase, 0), _PLACES - 1)
        return first_tile(tiles, level) + (first >> bits), first & ((1 << bits) - 1), weights

    sizes = [constant(0, np.int32, 8).like(size[at]) for at in range(6)]
    for start in loop(0, count, 8):
        at = least(start, count - 8)
        (column, x, across), (row, y, down) = along(0, at, _WIDTH_BITS), along(1, at, _HEIGHT_BITS)
        homes[at] = row * columns + column
        halves = y * _ROW + 3 * x + (across << 16), down + (x << 16) + (y << 24)
        in_turn = [lane + half for lane in range(8) for half in (0, 8)]
        boxes[4 * at] = picked(*halves, in_turn).view(np.uint16)
    for box in loop(0, count):
        counts[homes[box]] += 1


@compiled
def sort_boxes(
    homes: Any,
    boxes: Any,
    targets: Any,
    slots: Any,
    tiles: Any,
    runs: Any,
    ordered: Any,
    sources: Any,
) -> None:
    """Copy the boxes tile by tile, and widen the (T, ROWS, 2) runs that they read.

    `slots` gives each home's row of `tiles`, in which the end of its boxes is still their start.
    Each box's new place goes to `sources`, at its target. Zeros fill up a tile's last batch.
    """
    _sort(homes, len(homes), boxes, targets, slots, tiles, len(tiles), runs, ordered, sources)


@traced
def _sort(
    homes: Memory,
    count: Value,
    boxes: Memory,
    targets: Memory,
    slots: Memory,
    tiles: Memory,
    tile_count: Value,
    runs: Memory,
    ordered: Memory,
    sources: Memory,
) -> None:
    def widen(run: Memory, start: Value, stop: Value) -> None:
        run[0], run[1] = least(run[0], start), most(run[1], stop)

    for box in loop(0, count):
        slot, corner = slots[homes[box]], boxes[4 * box + 3]
        sources[targets[box]] = place = tiles[6 * slot + 5]
        tiles[6 * slot + 5], ordered[4 * place] = place + 1, boxes.load(4 * box, 4)
        widen(runs + 2 * (slot * ROWS + (corner >> 8)), corner & 255, (corner & 255) + TAPS)
    for slot in loop(0, tile_count):
        for spare in loop(0, (tiles[6 * slot + 4] - tiles[6 * slot + 5]) & (BATCH - 1)):
            ordered[4 * (tiles[6 * slot + 5] + spare)] = constant(0, np.uint16, 4)
        for above in loop(1, TILE_HEIGHT + 1):  # Upward, so that no run spreads twice.
            run = runs + 2 * (slot * ROWS + TILE_HEIGHT - above)
            for tap in range(1, TAPS):
                widen(run + 2 * tap, run[0], run[1])


@compiled
def read_boxes(
    progress: Any,
    thread: int,
    frame: Any,
    tiles: Any,
    runs: Any,
    boxes: Any,
    across: Any,
    down: Any,
    scratch: Any,
    means: Any,
) -> None:
    """Write half of each box's mean square from an (H, 3 W) frame of bytes, of 8×8 or more.

    Each of (T, 6) `tiles` is its left and top, its levels, and its first box and its last plus one.
    `means` is (M, 4) int16, of which the last column means nothing. `across` is `tap_weights`, and
    `down` has each of those twice.
    """
    stride, own = frame.shape[1], thread * scratch.shape[1]
    _read(
        progress,
        len(tiles),
        frame,
        len(frame),
        stride,
        tiles,
        runs,
        boxes,
        across,
        down,
        scratch,
        own,
        means,
    )


@traced
def _read(
    progress: Memory,
    count: Value,
    frame: Memory,
    height: Value,
    stride: Value,
    tiles: Memory,
    runs: Memory,
    boxes: Memory,
    across: Memory,
    down: Memory,
    scratch: Memory,
    own: Value,
    means: Memory,
) -> None:
    tile, line = scratch + (own + _MARGIN), scratch + (own + LINE)
    spare = tile + ROWS * _ROW
    for job in shared_jobs(progress, count):
        left, top, level_x, level_y, first, last = (tiles[6 * job + field] for field in range(6))
        for row in loop(0, ROWS):
            start, stop = (runs[2 * (job * ROWS + row) + end] for end in range(2))
            with when(stop > start):
                # A block that would hang over the frame's edge is moved inside it.
                y = least((top + row) << level_y, height - (constant(1) << level_y))
                over = ((3 * (left + stop)) << level_x > stride).to(np.int64)
                start = least(start, stop - over - TAPS)
                target = tile + (row * _ROW + 3 * start)
                for edge in loop(0, over + 1):
                    length = (3 * where(edge > 0, constant(TAPS), stop - over - start)) << level_x
                    x = where(edge > 0, stride - length, (3 * (left + start)) << level_x)
                    source, out = frame + (y * stride + x), target.unless(edge > 0, spare)
                    _blocks(source, stride, stride - x, length, level_x, level_y, line, out)
                with when(over > 0):
                    target[3 * (stop - 1 - start)] = spare.load(3 * (TAPS - 1), 4)

        for box in loop(4 * first, 4 * last, 4 * BATCH):
            sums = [_weighed(tile, boxes + (box + 4 * each), across, down) for each in range(BATCH)]
            a, b = (picked(p, q, _LOW) + picked(p, q, _HIGH) for p, q in (sums[:2], sums[2:]))
            means.prefetch(box + 4 * _AHEAD)
            means[box] = least((most(picked(a, b, range(16)), 0) + 2**14) >> 15, 2**15 - 1)


_PAIRED = (2, 5, 3, 6, 4, 7, 4, 7, 8, 11, 9, 12, 10, 13, 10, 13)
_LOW, _HIGH = (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)


def _weighed(tile: Memory, box: Memory, across: Memory, down: Memory) -> Value:
    """Red, green, blue and a spare lane, for the left two columns of taps and for the right two."""
    # Starting two values early puts two whole pixels in each half of a vector.
    taps, shares = tile + (box[0] - 2), down + 2 * TAPS * box[2]
    a, b, c, d = (
        fractions(taps.load(tap * _ROW, 16).view(np.int16), shares.pair(2 * tap))
        for tap in range(TAPS)
    )
    both = across.load(TAPS * box[1], TAPS).view(np.int32)[[0] * 4 + [1] * 4].view(np.int16)
    return pair_products(saturated_sum(a + b, c + d)[_PAIRED], both)


def _blocks(
    source: Memory,
    stride: Value,
    room: Value,
    length: Value,
    level_x: Value,
    level_y: Value,
    line: Memory,
    out: Memory,
) -> None:
    """Half the mean squares of a run of blocks: `length` of the `room` bytes left in each row."""
    with when(level_x.equals(0)):
        _reduce(_squares, 16, source, stride, level_y, least(most(length, 16), room) - 16, out)
    with when(level_x > 0):
        pairs = out.unless(level_x > 1, line)
        _reduce(_paired_squares, 24, source, stride, level_y, length - 24, pairs)
        for level in loop(2, level_x + 1):
            _halve(line, length >> level, out.unless(level < level_x, line))


def _squares(source: Memory) -> Value:
    values = source.load(0, 16).to(np.uint16)
    return values * values


def _paired_squares(source: Memory) -> Value:
    """Of eight pixels, the means of each two: six values in each half of the vector."""
    both = picked(source.load(0, 16), source.load(8, 16), range(32))
    squares = []
    for odd in (0, 3):
        chosen = [half + odd + at for half in (0, 20) for at in (0, 1, 2, 6, 7, 8, 8, 8)]
        values = picked(both, both.like(0), [lane for at in chosen for lane in (at, 32)])
        squares.append(values.view(np.uint16) * values.view(np.uint16))
    return midway(*squares)


def _reduce(
    squares: Callable[[Memory], Value],
    step: int,
    source: Memory,
    stride: Value,
    level: Value,
    last: Value,
    out: Memory,
) -> None:
    """Half the mean of `squares` down 2**level rows, every `step` bytes up to those at `last`."""

    def store(at: Value, values: Value) -> None:
        if step == 16:
            out[at] = values
        else:
            out[at >> 1], out[(at >> 1) + 6] = values[range(8)], values[range(8, 16)]

    def one_row(at: Value) -> Value:
        source.prefetch(at + most(rows, 8) * stride)
        return squares(source + at)

    def two_rows(at: Value, apart: int = 1) -> Value:
        return midway(one_row(at), one_row(at + apart * stride))

    rows = constant(1) << level
    for few, read in enumerate((one_row, two_rows)):
        with when(level.equals(few)):
            for at in loop(0, last, step):
                store(at, read(at) >> 1)
            store(last, read(last) >> 1)
    with when(level > 1):
        for start in loop(0, last + step, step):
            at = least(start, last)
            # Even and odd lanes add up apart, which needs no shuffle.
            even, odd = (Variable(constant(0, np.uint32, 8).like(rows >> 2)) for _ in range(2))
            for row in loop(at, at + rows * stride, 4 * stride):
                means = two_rows(row, 2).view(np.uint32)
                even.set(even + (means & 0xFFFF))
                odd.set(odd + (means >> 16))
            store(at, ((even >> (level - 1)) + ((odd >> (level - 1)) << 16)).view(np.uint16))


def _halve(line: Memory, length: Value, out: Memory) -> None:
    """`length` values, each pixel the mean of two of the line's. It writes up to 15 more."""
    for at in loop(0, length, 9):
        means = midway(line.load(2 * at, 16), line.load(2 * at + 3, 16))
        out[at] = means[(0, 1, 2, 6, 7, 8, 12, 13, 14, *range(9, 16))]


@compiled
def finish_pixels(
    progress: Any,
    thread: int,
    means: Any,
    sources: Any,
    owners: Any,
    shares: Any,
    bounds: Any,
    scratch: Any,
    pixels: Any,
) -> None:
    """Gather each pixel from the row of `means` that is its source, and turn it into light.

    The pixels are a multiple of 16. Their sources are followed by those of the parts that make up
    the ascending `owners`. `bounds` is each job's first part, and the end of the last job's.
    """
    count, own = len(sources) - len(owners), thread * scratch.shape[1]
    jobs = len(bounds) - 1
    _finish(progress, jobs, count, means, sources, owners, shares, bounds, scratch, own, pixels)


@traced
def _finish(
    progress: Memory,
    jobs: Value,
    count: Value,
    means: Memory,
    sources: Memory,
    owners: Memory,
    shares: Memory,
    bounds: Memory,
    scratch: Memory,
    own: Value,
    pixels: Memory,
) -> None:
    for job in shared_jobs(progress, jobs):
        first = job * PIXELS_A_JOB
        last, squares = least(first + PIXELS_A_JOB, count), scratch + (own - 3 * first)
        for start in loop(first, last, 4):
            means.prefetch(4 * sources[least(start + _AHEAD, count - 1)])
            for pixel in (start + each for each in range(4)):
                squares[3 * pixel] = means.load(4 * sources[pixel], 4)
        total, owner = Variable(constant(0, np.float32, 4)), Variable(constant(-1))
        for part in loop(bounds[job], bounds[job + 1]):
            more = means.load(4 * sources[count + part], 4).to(np.float32) * shares[part]
            total.set(where(owner.equals(owners[part]), total, 0) + more)
            owner.set(owners[part])
            whole = rounded(total)
            squares[3 * owner], squares[3 * owner + 2] = whole[range(2)], whole[2]
        for at in loop(3 * first, 3 * last, 16):
            code = root(squares.load(at, 16).to(np.float32) * (2 / 255**2))
            excess = most(code - KNEE, 0)
            curve = excess.like(CURVE[-1])
            for coefficient in CURVE[-2::-1]:
                curve = curve * excess + coefficient
            pixels.prefetch(at + 3 * _AHEAD)
            pixels[at] = least(code * SLOPE + curve * excess, 1)
