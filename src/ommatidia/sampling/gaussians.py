"""Sampling one-receptor facets, each a Gaussian-weighted mean over the sphere."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.camera.rig import Camera
from ommatidia.eye.eye import Eye
from ommatidia.geometry import Floats
from ommatidia.sampling.gaussian_kernel import sum_light, weigh
from ommatidia.sampling.optics import LEAST_SEEN_OF_RECEPTOR, Optics, Readout, Sampled
from ommatidia.sampling.pyramid import Pyramid
from ommatidia.sampling.resolution import coarse_pixel_rad
from ommatidia.sampling.scene import Scene

FWHM_IN_SIGMAS = np.sqrt(8 * np.log(2))
_GROUP = 256
"""The weights of this many receptors stay in the cache."""


class GaussianOptics(Optics):
    """Each receptor reads a level of the frame on which it is a few pixels wide."""

    def __init__(self, eye: Eye, scene: Scene, cameras: Sequence[Camera]) -> None:
        self._eye, self._scene = eye, scene
        self._sigmas = np.radians(eye.pitches_deg) / FWHM_IN_SIGMAS
        self._pyramids = []
        self._turn: Floats | None = None
        for camera in cameras:
            # The largest pixel to read, in sigmas. Blur is least even at a panorama's poles.
            coarsest = 0.36 if camera.lens.wraps else 0.55
            base = max(0, int(np.log2(coarsest * self._sigmas.min() / coarse_pixel_rad(camera))))
            rivals = [other for other in cameras if other is not camera]
            each = Pyramid(camera, base, scene, rivals)
            maps = each.levels, each.blur, each.planes, each.blocks, each.tree
            self._pyramids.append((each, partial(weigh, *maps, coarsest)))

    def __call__(self, frames: Sequence[Any], rig_from_eye: Floats, threads: int) -> Sampled:
        """An eye that turns uses each weight once, so it does not write them all to memory."""
        before, self._turn = self._turn, rig_from_eye.copy()
        if before is None or (before == rig_from_eye).all() or min(threads, len(frames)) > 1:
            return super().__call__(frames, rig_from_eye, threads)
        receptors = np.ascontiguousarray(self._receptors(rig_from_eye), np.float32)
        sums = np.zeros((len(frames), len(receptors), 3), np.float32)
        shares = np.zeros(sums.shape[:2], np.float32)
        for (pyramid, weighed), frame, own, share in zip(
            self._pyramids, frames, sums, shares, strict=True
        ):
            light = pyramid.light(frame)
            for group in self._groups:
                *weights, share[group] = weighed(receptors.take(group, 0))
                own[group] = sum_light(light, *weights)
        gain, valid, coverage = _gain(shares.sum(axis=0))
        return (gain * sums).sum(axis=0)[:, None, None], valid, coverage

    @cached_property
    def _groups(self) -> list[NDArray[np.intp]]:
        """Neighbours, which read much the same pixels."""
        from scipy.spatial import KDTree

        return np.array_split(KDTree(self._eye.directions).indices, len(self._eye) // _GROUP + 1)

    def _plan(self, rig_from_eye: Floats) -> Readout:
        receptors = np.ascontiguousarray(self._receptors(rig_from_eye), np.float32)
        found, seen = [], np.zeros(len(receptors), np.float32)
        for pyramid, weighed in self._pyramids:
            *weights, share = weighed(receptors)
            found.append((pyramid, weights))
            seen += share
        gain, valid, coverage = _gain(seen)
        return Readout([(*each, gain) for each in found], valid, coverage)

    def _add(self, frame: Any, reading: Any, pixels: NDArray[np.float32]) -> None:
        pyramid, weights, gain = reading
        pixels[:, 0, 0] += gain * sum_light(pyramid.light(frame), *weights)

    def _receptors(self, rig_from_eye: Floats) -> Floats:
        """(N, 4) each receptor's axis and sigma, as they appear from the eye's centre."""
        eye, scene = self._eye, self._scene
        points, met = scene.meet_from_eye(rig_from_eye, eye.origins, eye.directions)
        if scene.far:
            return np.column_stack([points, self._sigmas])
        outward = scene.from_eye_centre(points)
        from_centre = np.linalg.norm(outward, axis=1)
        from_facet = np.linalg.norm(outward - eye.origins @ rig_from_eye.T, axis=1)
        sigmas = self._sigmas * met * from_facet / from_centre
        return np.column_stack([outward / from_centre[:, None], sigmas])


def _gain(seen: NDArray[np.float32]) -> Sampled:
    """From the share of each receptor that is seen: (N, 1) what makes it 1, valid and coverage."""
    valid = seen >= LEAST_SEEN_OF_RECEPTOR
    gain: NDArray[Any] = valid / np.maximum(seen, LEAST_SEEN_OF_RECEPTOR)
    # The sum of a whole Gaussian comes within 2% of its integral.
    return gain[:, None], valid[:, None, None], np.where(seen > 0.98, np.float32(1), seen * valid)
