"""Finding a window of one picture in another: Lucas-Kanade, blind to gain and offset.

A window is a list of strips of eight pixels. Its template is cut from the new picture, bent by the
flow's Jacobian, and sought in the old one. So every flow here points back in time.

Only the sums over a window are made site by site. All else is decided for a whole block of sites at
once, with one in each lane, so that no site waits for a division or a branch of its own.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.kernels.traced import (
    Memory,
    Value,
    Variable,
    any_of,
    constant,
    counting,
    floor,
    has,
    joined,
    lanes_where,
    least,
    local,
    loop,
    magnitude,
    most,
    root,
    totals,
    traced,
    when,
    where,
)
from ommatidia.motion.atlas import BORDER
from ommatidia.motion.sites import (
    ABOVE,
    BELOW,
    COST,
    EXPECTED,
    FLOW,
    JACOBIAN,
    LANES,
    LEFT,
    OWN,
    PLACE,
    RIGHT,
    Block,
    blocks,
)

_NO_MATCH, _FAIR_COST = 2.0, 0.04
_MIN_CONTRAST = 4e-6
_MAX_STRAIN = 0.3
_MOST_STRIPS = 12
_CROSS = (0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)
# The parts of a window.
_COUNT, _HALF, _SETTLED, _STARTS, _WEIGHTS = 0, 1, 3, 4, 4 + 2 * _MOST_STRIPS


def window_of(starts: list[tuple[int, int]], settled: float) -> NDArray[np.float32]:
    """An even number of strips that start at these x and y, with Gaussian weights.

    It is moved until a step is shorter than `settled` pixels.
    """
    firsts, window = np.array(starts), np.zeros(_WEIGHTS + 8 * _MOST_STRIPS, np.float32)
    half = firsts.max(axis=0) / 2 + [3.5, 0]
    x, y = firsts[:, :1] + np.arange(8) - half[0], firsts[:, 1:] - half[1]
    weights = np.exp(-(x * x + y * y) / (2 * 4.0**2))
    window[: _STARTS + firsts.size] = len(starts), *half, settled, *firsts.flat
    window[_WEIGHTS:][: weights.size] = weights.ravel() / weights.sum()
    return window


def _lanes(number: Any) -> Value:
    return constant(0, np.float32, LANES).like(number)


def _kept(*values: Value) -> list[Memory]:
    """Vectors in memory, from which a loop over sites reads single lanes."""
    rooms = [local(value.lanes, value.dtype) for value in values]
    for room, value in zip(rooms, values, strict=True):
        room[0] = value
    return rooms


def _update(chosen: Value, variables: Sequence[Variable], values: Sequence[Any]) -> None:
    news = [where(chosen, v.like(new), v) for v, new in zip(variables, values, strict=True)]
    for variable, new in zip(variables, news, strict=True):
        variable.set(new)


class _Level:
    """One level of both pyramids, and the window that is matched there."""

    def __init__(self, new: Memory, old: Memory, level: Memory, window: Memory) -> None:
        self.new, self.old = new + level[0], old + level[0]
        self.height, self.width, self.window = level[1], level[2], window
        self.count, self.half = window[_COUNT].to(np.int64), (window[_HALF], window[_HALF + 1])
        self.together = 2 if has("avx512f") else 1
        """The strips in a vector."""
        self.offsets = local(_MOST_STRIPS, np.int64)
        for strip in loop(0, self.count):
            x, y = (each.to(np.int64) for each in self.start(strip))
            self.offsets[strip] = y * self.width + x

    def start(self, strip: Value) -> tuple[Value, Value]:
        return self.window[_STARTS + 2 * strip], self.window[_STARTS + 1 + 2 * strip]

    def flat(self, x: Value, y: Value) -> Value:
        return y.to(np.int32) * self.width + x.to(np.int32)

    def strips(self) -> Iterator[list[Value]]:
        """A `loop` over the window, which gives the strips of one vector at a time."""
        return ([at + k for k in range(self.together)] for at in loop(0, self.count, self.together))

    def around(self, firsts: list[Memory], *steps: tuple[int, int]) -> list[Value]:
        """The strips that start at `firsts`, moved by each of these x and y."""
        return [joined([at.load(self.width * y + x, 8) for at in firsts]) for x, y in steps]

    def summed(self, chosen: Value, sums: Memory, count: int) -> Iterator[Any]:
        """A `loop` over the chosen sites, each with vectors whose totals go to its `sums`."""
        for lane in lanes_where(chosen):
            parts = [Variable(constant(0, np.float32, 8 * self.together)) for _ in range(count)]
            yield lane, parts
            for row, total in enumerate(totals(parts)):
                sums[lane + row * LANES] = total


def _add(parts: Sequence[Variable], *terms: Value) -> None:
    for part, term in zip(parts, terms, strict=True):
        part.set(part + term)


class _Templates:
    """The windows of a block of sites, cut from the new picture.

    Attributes:
        contrast: The variance of each.
        gradients: The mean xx, xy and yy of those that neither a gain nor an offset explains.
    """

    def __init__(
        self,
        level: _Level,
        corner: list[Value],
        jacobian: list[Value],
        chosen: Value,
        last_flow: list[Value],
    ):
        self._level, self._corner = level, corner
        self._pixels, self._greys = local(LANES * _MOST_STRIPS * 32), local(LANES)
        sums = local(10 * LANES)
        strain = [magnitude(each) for each in jacobian]
        bent = most(most(*strain[:2]), most(*strain[2:])) * level.half[0] > 0.08
        middle = [at + half for at, half in zip(corner, level.half, strict=True)]
        likely = level.flat(middle[0] + last_flow[0], corner[1] + last_flow[1])
        firsts, self._middles, self._likely = _kept(
            level.flat(*corner), level.flat(*middle), likely
        )

        def straight(lane: Value, strips: list[Value]) -> tuple[Value, Value, Value]:
            starts = [level.new + firsts[lane] + level.offsets[strip] for strip in strips]
            own, left, right, above, below = level.around(starts, *_CROSS)
            across, along = (right - left) * 0.5, (below - above) * 0.5
            return own + (across + along) * 0, across, along  # Unseen if a neighbour is.

        self._cut(chosen & ~bent, straight, sums)
        with when(any_of(chosen & bent)):
            self._cut(chosen & bent, self._bent(middle, jacobian), sums)

        self.share, *rest = (sums.load(row * LANES, LANES) for row in range(10))
        each = 1 / most(self.share, 1e-9)
        mean, mx, my, tt, xt, yt, xx, xy, yy = (total * each for total in rest)
        self.contrast = contrast = most(tt - mean * mean, 1e-12)
        kx, ky = (xt - mx * mean) / contrast, (yt - my * mean) / contrast
        self._moments = each, mean, mx, my, kx, ky
        self.gradients = (
            xx - mx * mx - kx * kx * contrast,
            xy - mx * my - kx * ky * contrast,
            yy - my * my - ky * ky * contrast,
        )

    def _bent(self, middle: list[Value], jacobian: list[Value]) -> Any:
        """What reads values and gradients up to a pixel off their own, by a parabola each way."""
        level = self._level
        a, b, c, d = 1 + jacobian[0], jacobian[1], jacobian[2], 1 + jacobian[3]
        scale = 1 / (a * d - b * c)
        a, b, c, d = d * scale, (0 - b) * scale, (0 - c) * scale, a * scale
        slopes, firsts = _kept(a - 1, c), local(_MOST_STRIPS * LANES, np.int32)
        rests = local(_MOST_STRIPS * LANES), local(_MOST_STRIPS * LANES)
        for strip in loop(0, level.count):
            x, y = level.start(strip)
            right, down = x + 3.5 - level.half[0], y - level.half[1]
            x, y = middle[0] + a * right + b * down - 3.5, middle[1] + c * right + d * down
            column, line, at = floor(x + 0.5), floor(y + 0.5), strip * LANES
            firsts[at], rests[0][at], rests[1][at] = level.flat(column, line), x - column, y - line

        def read(lane: Value, strips: list[Value]) -> tuple[Value, Value, Value]:
            ramp, ats = counting(8) - 3.5, [strip * LANES + lane for strip in strips]
            fx, fy = (
                joined([ramp] * len(ats)) * slope[lane]
                + joined([ramp.like(rest[at]) for at in ats])
                for slope, rest in zip(slopes, rests, strict=True)
            )
            starts = [level.new + firsts[at] for at in ats]
            own, left, right, above, below = level.around(starts, *_CROSS)
            corners = level.around(starts, (1, 1), (-1, -1), (-1, 1), (1, -1))
            twist = (corners[0] + corners[1] - (corners[2] + corners[3])) * 0.25
            dx, dy = (right - left) * 0.5, (below - above) * 0.5
            across = dx + (right + left - 2 * own) * fx + twist * fy
            along = dy + (below + above - 2 * own) * fy + twist * fx
            return own + ((dx + across) * fx + (dy + along) * fy) * 0.5, across, along

        return read

    def _cut(self, chosen: Value, read: Any, sums: Memory) -> None:
        level = self._level
        for lane, parts in level.summed(chosen, sums, 10):
            # Sums of squares in float32 need values near 0.
            grey = level.new[self._middles[lane]]
            self._greys[lane] = grey = where(grey > 0, grey, 0.5)
            for strips in level.strips():
                value, across, along = read(lane, strips)
                # The old picture has left the cache. It can come back meanwhile.
                for strip in strips:
                    level.old.prefetch(self._likely[lane] + strip * level.width)
                weight = level.window.load(_WEIGHTS + 8 * strips[0], value.lanes)
                weight, value = where(value > 0, weight, 0), most(value, 0) - grey
                across, along = most(across, -9), most(along, -9)
                wx, wy, wt = weight * across, weight * along, weight * value
                for row, each in enumerate((weight, value, wx, wy)):
                    self._at(lane, strips)[row * value.lanes] = each
                _add(parts[:7], weight, wt, wx, wy, wt * value, wx * value, wy * value)
                _add(parts[7:], wx * across, wx * along, wy * along)

    def _at(self, lane: Value, strips: list[Value]) -> Memory:
        return self._pixels + (lane * _MOST_STRIPS + strips[0]) * 32

    def compare(self, chosen: Value, u: Value, v: Value) -> list[Value]:
        """The cost of this flow, the residual along each gradient, and the share that is seen."""
        level, sums = self._level, local(6 * LANES)
        xs, ys = (
            at + half + flow
            for at, half, flow in zip(self._corner, level.half, (u, v), strict=True)
        )
        for middle, size in ((xs, level.width), (ys, level.height)):
            chosen = chosen & (middle > BORDER - 4) & (middle < size - (BORDER - 4))
        fx, fy = u - floor(u), v - floor(v)
        firsts, *shares = _kept(
            level.flat(self._corner[0] + floor(u), self._corner[1] + floor(v)),
            *(across * along for along in (1 - fy, fy) for across in (1 - fx, fx)),
        )
        for lane, parts in level.summed(chosen, sums, 6):
            first, grey = level.old + firsts[lane], self._greys[lane]
            a, b, c, d = (each[lane] for each in shares)
            for strips in level.strips():
                starts = [first + level.offsets[strip] for strip in strips]
                four = level.around(starts, (0, 0), (1, 0), (0, 1), (1, 1))
                found = four[0] * a + four[1] * b + four[2] * c + four[3] * d
                template, count = self._at(lane, strips), found.lanes
                weight, value, wx, wy = (template.load(row * count, count) for row in range(4))
                # Where the old picture sees nothing, it is taken to agree.
                change = where(found > 0, found - (value + grey), 0)
                weighted = weight * change
                _add(parts[:3], where(found > 0, weight, 0), weighted, weighted * change)
                _add(parts[3:], weighted * value, wx * change, wy * change)

        each, mean, mx, my, kx, ky = self._moments
        both, offset, ii, ti, xi, yi = (sums.load(row * LANES, LANES) * each for row in range(6))
        related, contrast = ti - offset * mean, self.contrast
        spread = most(contrast + 2 * related + ii - offset * offset, 1e-12)
        inverse_gain, inverse = root(contrast / spread), 1 / both
        cost = (1 - (1 + related / contrast) * inverse_gain) * (inverse * inverse)
        cost = cost + 0.2 * most(spread / contrast + contrast / spread - 3, 0) + 0.1 * (1 - both)
        chosen, scale = chosen & (both > 0.6), inverse_gain * inverse
        return [
            where(chosen, least(cost, 0.99 * _NO_MATCH), _NO_MATCH),
            where(chosen, (xi - mx * offset - kx * related) * scale, 0),
            where(chosen, (yi - my * offset - ky * related) * scale, 0),
            where(chosen, both * self.share, 0),
        ]


@traced
def match(
    new: Memory,
    old: Memory,
    shape: Memory,
    shrink: Value,
    window: Memory,
    sites: Memory,
    links: Memory,
    span: Memory,
    search: Value,
    is_retry: Value,
) -> None:
    """Find the flow of a `span` of blocks on one level, whose pixels are `shrink` of the atlas's.

    A site starts from the best of several guesses: the flows of the sites that it links to, which
    are those of the frame before until they are matched, and its expected one. If none fits, it
    looks `search` pixels each way. A retry goes backward, and leaves out what fits.
    """
    level = _Level(new, old, shape, window)
    for index in loop(span[0], span[1]):
        block = Block(sites, links, where(is_retry > 0, span[0] + span[1] - 1 - index, index))
        chosen = (_lanes(is_retry) < 1) | (block[COST] > _FAIR_COST)
        with when(any_of(chosen)):
            _match_block(level, block, shrink, search, chosen)


def _match_block(level: _Level, block: Block, shrink: Value, search: Value, chosen: Value) -> None:
    inherited = block.linked(0, *range(JACOBIAN, JACOBIAN + 4))
    jacobian = [least(most(each, -_MAX_STRAIN), _MAX_STRAIN) for each in inherited]
    # The window lies on whole pixels, so that a picture at rest matches itself exactly.
    corner, middle = [], []
    for place, half in zip(block.rows(PLACE, 2), level.half, strict=True):
        corner.append(floor((place - BORDER) * shrink + BORDER - half + 0.5))
        middle.append((corner[-1] + half - BORDER) / shrink + BORDER)

    def carried(flow: Sequence[Value], start: Sequence[Value], end: Sequence[Value]) -> list[Value]:
        bend = _times(jacobian, end[0] - start[0], end[1] - start[1])
        return [flow[0] + bend[0], flow[1] + bend[1]]

    def guess(link: Any) -> list[Value]:
        *flow, x, y = block.linked(link, FLOW, FLOW + 1, PLACE, PLACE + 1)
        return [each * shrink for each in carried(flow, (x, y), middle)]

    templates = _Templates(
        level, corner, jacobian, chosen, [each * shrink for each in block.rows(FLOW, 2)]
    )
    usable = chosen & (templates.share > 0.3) & (templates.contrast > _MIN_CONTRAST)
    expected = [each * shrink for each in block.rows(EXPECTED, 2)]
    count = where(shrink < 1, constant(ABOVE + 1), OWN + 1)
    best = _best_guess(templates, usable, guess, count, expected, search)
    _descend(templates, jacobian, level.window[_SETTLED], best)

    u, v, cost, _, _, seen = best
    flow = carried((u / shrink, v / shrink), middle, block.rows(PLACE, 2))
    found = *jacobian, cost, *templates.gradients, templates.contrast, seen
    for row, value in (*enumerate(flow, FLOW), *enumerate(found, JACOBIAN)):
        block[row] = where(chosen, value, block[row])


def _times(jacobian: list[Value], x: Value, y: Value) -> tuple[Value, Value]:
    return jacobian[0] * x + jacobian[1] * y, jacobian[2] * x + jacobian[3] * y


def _best_guess(
    templates: _Templates,
    usable: Value,
    guess: Any,
    count: Value,
    expected: list[Value],
    search: Value,
) -> list[Variable]:
    """The flow and its comparison, of `count` links' guesses, the expected one and the search's."""
    best = [Variable(_lanes(each)) for each in (0, 0, np.inf, 0, 0, 0)]
    cost, u, v, side = (
        best[2],
        Variable(_lanes(0)),
        Variable(_lanes(0)),
        (search + 1).to(np.float32),
    )
    tried, seeking, fresh = local(2 * LANES * (ABOVE + 2)), Variable(usable), Variable(usable)
    for k in loop(0, count + 1 + where(search > 0, (search + 1) * (search + 1), 0)):
        with when(any_of(seeking) | (k < 1)):
            with when(k < count):
                for variable, value in zip((u, v), guess(k), strict=True):
                    variable.set(value)
            _update(_lanes(k).equals(count), (u, v), expected)
            fresh.set(seeking)
            with when(k > count):
                spot = _lanes(k - count - 1)
                line = floor((spot + 0.5) / side)
                u.set(2 * (spot - line * side) - search)
                v.set(2 * line - search)
            with when(~(k > count)):
                for at in loop(0, k * (2 * LANES), 2 * LANES):
                    x, y = tried.load(at, LANES), tried.load(at + LANES, LANES)
                    fresh.set(fresh & (magnitude(u - x) + magnitude(v - y) > 1))
                tried[k * (2 * LANES)] = joined([where(fresh, u, np.inf), v])
            _update(cost > _NO_MATCH, best[:2], (u, v))
            with when(any_of(fresh)):
                found = templates.compare(fresh, u, v)
                _update(fresh & (found[0] < 0.85 * cost - 0.005), best, (u, v, *found))
            cost.set(least(cost, _NO_MATCH))
            seeking.set(seeking & (cost > where(k.equals(count), _lanes(_FAIR_COST), 0.02)))
    return best


def _descend(
    templates: _Templates, jacobian: list[Value], settled: Value, best: list[Variable]
) -> None:
    (u, v, cost, bx, by, _), (xx, xy, yy) = best, templates.gradients
    going = Variable(cost < _NO_MATCH)
    for _ in loop(0, 5):
        with when(any_of(going)):
            # Along an edge, or in noise, the guess stands.
            damping = 0.004 * (xx + yy) + 0.05 * cost * templates.contrast
            scale = 1 / ((xx + damping) * (yy + damping) - xy * xy + 1e-30)
            du, dv = (
                (xy * by - (yy + damping) * bx) * scale,
                (xy * bx - (xx + damping) * by) * scale,
            )
            bend = _times(jacobian, du, dv)
            du, dv = du + bend[0], dv + bend[1]
            length = root(du * du + dv * dv)
            _update(going & (length < settled), (u, v), (u + du, v + dv))
            going.set(going & (length > settled))
            with when(any_of(going)):
                stride = least(1.5 / length, 1)
                flow = u + du * stride, v + dv * stride
                found = templates.compare(going, *flow)
                better = going & (found[0] < 1.1 * cost + 0.002)
                going.set(better & (found[0] < most(0.8 * cost, 0.3)))
                _update(better, best, (*flow, *found))


@traced
def refine_jacobians(sites: Memory, links: Memory, span: Memory) -> None:
    """Average the gradients to either side if they agree, or stay nearest to the inherited one.

    So a step in depth on one side bends nothing.
    """
    for block in blocks(sites, links, span[0], span[1]):
        for axis, pair in enumerate(((LEFT, RIGHT), (ABOVE, BELOW))):
            sides = [block.linked(link, FLOW, FLOW + 1, PLACE + axis, COST) for link in pair]
            for part in range(2):
                row, slopes = JACOBIAN + 2 * part + axis, []
                for side in sides:
                    apart = block[PLACE + axis] - side[2]
                    counts = (magnitude(apart) > 0) & (most(side[3], block[COST]) < 0.3)
                    slopes.append(
                        where(counts, (block[FLOW + part] - side[part]) / apart, block[row])
                    )
                one, two = slopes
                agree = magnitude(one - two) < 0.02 + 0.25 * magnitude(one + two)
                handed = where(agree, (one + two) * 0.5, block[row])
                block[row] = most(least(one, two), least(most(one, two), handed))
