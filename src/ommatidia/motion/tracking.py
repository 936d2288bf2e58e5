"""Objects that keep their identity from frame to frame."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.geometry import Floats
from ommatidia.kernels.compiled import helper, lean
from ommatidia.kernels.linalg import dot3, matvec3
from ommatidia.motion.flow import Flow
from ommatidia.motion.looming import CONTACT_S, VARIANCE, filter_growth, growth, growth_scratch
from ommatidia.perception.objects import Object
from ommatidia.perception.spec import KINDS

SHORT_GAP_S, LONG_GAP_S = 0.7, 2.0
"""An unseen object is remembered for as long as it had been seen, but within these limits."""
CONFIRMED, _LEAST_SCORE, _LOOK_S = 8.0, 0.42, 0.1
"""An object gets an id once its facets' scores, less the least, sum to this over looks this far
apart: at once for a car ahead, and in about a second for a chair's leg."""
_FRAGMENT, _FRAGMENT_SHARE = 3, 0.15
"""One that touches another of this many times its size may be a part of it, and gains only so
much."""
_MIN_SIMILARITY = 0.05
_SMALLEST_CORE = 6
_NO_FACETS = np.zeros(0, np.intp)
# The columns of a track. The first three are its centre in the eye's frame, which moves by three
# more each second, beyond what the eye's turn does. The last four are its looming's filter.
_RADIUS, _KIND, _COUNT, _EVIDENCE, _VELOCITY, _ID = 3, 4, 5, 6, 7, 10
_SEEN, _SEEN_S, _MISSED, _MISSED_S, _LOOMING, _COLUMNS = *range(11, 16), 19


class ObjectTracker:
    """Gives each object the id of the one whose place it takes, and its time to contact.

    Places are directions, so a panorama has no seam. An id is never used twice.
    """

    def __init__(self, axes: Floats, neighbours: NDArray[np.int64]) -> None:
        """`axes` is (N, 3, 3) and `neighbours` is (N, 9), as the atlas and the eye give them."""
        self._eye = axes, neighbours, np.zeros(len(axes), np.int32), *growth_scratch()
        blank = np.empty((0, 3), np.float32)
        self._no_flow = blank, blank, np.arange(len(axes), dtype=np.int32)
        self._last_id = 0
        self.forget()

    def forget(self) -> None:
        self._before = np.zeros((0, _COLUMNS)), _NO_FACETS, np.zeros(1, np.intp)
        """The tracks, of which the last frame's objects come first; their facets, one object after
        another; and where each one's start and the last one's end."""

    def __call__(
        self,
        objects: Sequence[Object],
        level_from_eye: Floats,
        flow: Flow | None,
        turn: Floats,
        step_s: float,
    ) -> tuple[Object, ...]:
        """`turn` is the eye's 3×3 `before_from_now`."""
        count, known = len(objects), len(self._before[0])
        if not count + known:
            return ()
        shapes: list[float] = []
        parts = [_NO_FACETS]
        for each in objects:
            shapes += each.azimuth_deg, each.elevation_deg, each.size_deg, each.score
            shapes.append(KINDS.index(each.kind))
            parts.append(each.facets)
        members = np.concatenate(parts), np.array([*accumulate(map(len, parts))], np.intp)
        tracks, similarity = np.zeros((count + known, _COLUMNS)), np.zeros((count, known))
        found = np.array(shapes, float), level_from_eye, tracks, *members, similarity
        step = *(flow[:3] if flow else self._no_flow), turn, step_s
        kept, self._last_id = _follow(*found, *self._before, *step, *self._eye, self._last_id)
        self._before = tracks[:kept], *members
        return tuple(
            replace(each, id=int(track[_ID]) or None, contact_s=track[_LOOMING + CONTACT_S])
            for each, track in zip(objects, tracks[:count].tolist(), strict=True)
        )


@lean
def _follow(
    shapes: Any,
    level_from_eye: Any,
    tracks: Any,
    facets: Any,
    starts: Any,
    similarity: Any,
    before: Any,
    old_facets: Any,
    old_starts: Any,
    sources: Any,
    covariances: Any,
    origins: Any,
    turn: Any,
    step_s: float,
    axes: Any,
    neighbours: Any,
    marks: Any,
    rows: Any,
    work: Any,
    normal: Any,
    travel: Any,
    last_id: int,
) -> tuple[int, int]:
    """Fill in the objects' tracks, and after them those that are remembered.

    `marks` are zeros for the facets, and are left so. Gives the number of tracks, and the last id.
    """
    objects, kept = tracks[: len(similarity)], len(similarity)
    _describe(shapes, level_from_eye, starts, step_s, objects)
    _discount_fragments(objects, facets, starts, neighbours, marks)
    _predict(before, turn, step_s)
    _similarities(
        objects, facets, starts, origins, before, old_facets, old_starts, marks, similarity
    )
    _associate(similarity, before, objects, step_s)
    for index in range(len(objects)):
        track, own = objects[index], facets[starts[index] : starts[index + 1]]
        if not track[_ID] and track[_EVIDENCE] >= CONFIRMED:
            track[_ID] = last_id = last_id + 1
        track[_LOOMING + CONTACT_S] = math.nan
        if len(sources):
            core, scratch = own[: _erode(own, neighbours, marks)], (rows, work, normal, travel)
            grown, variance = growth(core, track, axes, sources, covariances, turn, scratch)
            filter_growth(track[_LOOMING:], grown, variance, step_s)
    for index in range(len(before)):
        track = before[index]
        patience_s = min(max(track[_SEEN_S], SHORT_GAP_S), LONG_GAP_S)
        if track[_SEEN] and (track[_MISSED] <= 2 or track[_MISSED_S] <= patience_s):
            for k in range(_COLUMNS):
                tracks[kept, k] = track[k]
            kept += 1
    return kept, last_id


@helper
def _describe(shapes: Any, level_from_eye: Any, starts: Any, step_s: float, objects: Any) -> None:
    """Start a track from each object's azimuth, elevation, size, score and kind."""
    for index in range(len(objects)):
        own, shape = objects[index], shapes[5 * index :]
        azimuth, elevation = math.radians(shape[0]), math.radians(shape[1])
        flat, count = math.cos(elevation), starts[index + 1] - starts[index]
        centre = flat * math.sin(azimuth), -math.sin(elevation), flat * math.cos(azimuth)
        own[0], own[1], own[2] = matvec3(level_from_eye.T, centre)
        own[_RADIUS], own[_KIND], own[_COUNT] = math.radians(shape[2] / 2), shape[4], count
        looks = min(step_s / _LOOK_S, 1.0) if step_s else 1.0
        own[_EVIDENCE] = count * max(shape[3] - _LEAST_SCORE, 0.0) * looks
        own[_SEEN], own[_SEEN_S], own[_LOOMING + VARIANCE] = 1.0, step_s, math.inf


@helper
def _discount_fragments(
    objects: Any, facets: Any, starts: Any, neighbours: Any, sizes: Any
) -> None:
    for index in range(len(objects)):
        for at in range(starts[index], starts[index + 1]):
            sizes[facets[at]] = max(sizes[facets[at]], starts[index + 1] - starts[index])
    for index in range(len(objects)):
        largest = 0
        for at in range(starts[index], starts[index + 1]):
            for slot in range(neighbours.shape[1]):
                largest = max(largest, sizes[neighbours[facets[at], slot]])
        if largest > _FRAGMENT * objects[index, _COUNT]:
            objects[index, _EVIDENCE] *= _FRAGMENT_SHARE
    for at in range(len(facets)):
        sizes[facets[at]] = 0


@helper
def _predict(tracks: Any, turn: Any, step_s: float) -> None:
    """Bring the tracks one step forward, as if none were seen."""
    for index in range(len(tracks)):
        track = tracks[index]
        a, b, c = track[_VELOCITY], track[_VELOCITY + 1], track[_VELOCITY + 2]
        x, y, z = track[0] + a * step_s, track[1] + b * step_s, track[2] + c * step_s
        scale, coasting = 1 / math.sqrt(x * x + y * y + z * z), track[_MISSED_S] <= SHORT_GAP_S
        for k in range(3):
            track[k] = scale * (x * turn[0, k] + y * turn[1, k] + z * turn[2, k])
            track[_VELOCITY + k] = coasting * (a * turn[0, k] + b * turn[1, k] + c * turn[2, k])
        track[_MISSED] += 1
        track[_MISSED_S] += step_s


@helper
def _similarities(
    objects: Any,
    facets: Any,
    starts: Any,
    origins: Any,
    tracks: Any,
    old_facets: Any,
    old_starts: Any,
    held: Any,
    similarity: Any,
) -> None:
    """Each object's likeness to each track, by the facets that flow carries over, and by place and
    size: 0 for too little, and double for the same kind."""
    for other in range(len(old_starts) - 1):
        for at in range(old_starts[other], old_starts[other + 1]):
            held[old_facets[at]] = True
        for index in range(len(objects)):
            for at in range(starts[index], starts[index + 1]):
                if origins[facets[at]] >= 0 and held[origins[facets[at]]]:
                    similarity[index, other] += 1
        for at in range(old_starts[other], old_starts[other + 1]):
            held[old_facets[at]] = False
    for index in range(len(objects)):
        for other in range(len(tracks)):
            own, track, shared = objects[index], tracks[other], similarity[index, other]
            radius, size = own[_RADIUS], track[_RADIUS]
            cosine = dot3(own, track)
            if not shared and 1 - cosine > (radius + size) ** 2:  # Too far apart to be like.
                continue
            overlap = shared / max(own[_COUNT] + track[_COUNT] - shared, 1.0)
            apart = math.acos(min(max(cosine, -1.0), 1.0)) / (radius + size)
            near = math.exp(-2 * apart * apart) * min(radius, size) / max(radius, size)
            similar = max(overlap, near * (0.8 if track[_MISSED] > 1 else 0.9))
            # After a split or a merger, the name goes to what has borne it longest.
            similar *= 1 - 0.6 / math.sqrt(track[_SEEN])
            similar *= (similar > _MIN_SIMILARITY) * (1.0 if track[_ID] else 0.4)
            similarity[index, other] = 2 * similar if own[_KIND] == track[_KIND] else similar


@helper
def _associate(similarity: Any, tracks: Any, objects: Any, step_s: float) -> None:
    """Give objects their tracks' past, the likest pairs first. A taken track is marked unseen."""
    undecided = True
    while undecided:
        undecided = False
        for index in range(len(objects)):
            own, other, best = objects[index], -1, 0.0
            for each in range(len(tracks) if own[_SEEN] == 1 else 0):
                if similarity[index, each] > best and tracks[each, _SEEN]:
                    other, best = each, similarity[index, each]
            has_rival = False
            for each in range(len(objects) if best else 0):
                has_rival |= similarity[each, other] > best and objects[each, _SEEN] == 1
            undecided |= has_rival
            if has_rival or not best:
                continue
            # One whose size has leapt has split or merged, and its centre has not really moved.
            track = tracks[other]
            steady = 0.7 < own[_RADIUS] / track[_RADIUS] < 1.4
            gain = max(1 / (track[_SEEN] + 1), 0.3) / track[_MISSED_S] if steady else 0.0
            for k in range(3):
                own[_VELOCITY + k] = track[_VELOCITY + k] + (own[k] - track[k]) * gain
                own[_LOOMING + k] = track[_LOOMING + k]
            own[_SEEN], own[_SEEN_S] = track[_SEEN] + 1, track[_SEEN_S] + step_s
            own[_EVIDENCE] += track[_EVIDENCE] * math.exp(-track[_MISSED_S] / LONG_GAP_S)
            own[_ID], track[_SEEN] = track[_ID], 0.0


@helper
def _erode(facets: Any, neighbours: Any, held: Any) -> int:
    """Put an object's rim last, where flow is partly the background's, if that leaves enough.

    Gives the number of the other facets.
    """
    if len(facets) < 2 * _SMALLEST_CORE:
        return len(facets)
    for at in range(len(facets)):
        held[facets[at]] = True
    end = 0
    for at in range(len(facets)):
        inside = 0
        for slot in range(neighbours.shape[1]):
            inside += held[neighbours[facets[at], slot]]
        if inside >= 7:
            facets[end], facets[at] = facets[at], facets[end]
            end += 1
    for at in range(len(facets)):
        held[facets[at]] = False
    return end if end >= _SMALLEST_CORE else len(facets)
