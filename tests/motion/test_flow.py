"""The matching of windows, whose kernels follow the processor and the eye."""

import os
import subprocess
import sys

import numpy as np
from motion_scenes import Box, flight_errors

import ommatidia as om
from ommatidia.geometry import angle_deg
from ommatidia.motion.atlas import Atlas


def test_an_eye_with_an_acute_zone_is_followed_where_it_is_coarse_too():
    rig = om.Rig.panorama(640, 320)
    sampler = om.Sampler(om.Eye.fit(rig, pitch_deg=0.6, acute=True), rig)
    atlas = Atlas(sampler.eye)
    assert atlas.pixels.max() > 1.5 * atlas.pixel
    errors = flight_errors(Box(rig), sampler, (0.5, 1, 0.3), (0.03, -0.01, 0.1), 4)
    assert (np.median(errors[:, :4], axis=0) < [0.02, 1, 0.1, 0.1]).all()
    assert errors[:, 4].min() > 0.9


def test_a_processor_with_narrow_vectors_finds_the_same_flow(tmp_path):
    script = f"""
import numpy as np, ommatidia as om
from ommatidia.motion.atlas import Atlas
from ommatidia.motion.flow import PyramidalFlow
from ommatidia.sampling.image import CompoundImage
eye = om.Eye.rings(5)
x, y, _ = np.moveaxis(eye.rays(), -1, 0)
waves = np.random.default_rng(0).normal(0, 60, (30, 3))
def image(zoom):
    light = 0.5 + sum(np.sin(zoom * (a * x + b * y) + c) for a, b, c in waves) / 60
    pixels = np.repeat(light[..., None], 3, -1).astype("f4")
    return CompoundImage(eye, pixels, light > 0, np.ones(len(eye), "f4"), np.eye(3))
follow = PyramidalFlow(Atlas(eye))
follow.start(image(1))
flow, *_ = follow(image(0.96), np.eye(3))
np.savez({str(tmp_path / "flow.npz")!r}, **flow._asdict())
"""
    here = {}
    exec(script, here)
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script], env=plain, check=True)
    there, flow, eye = np.load(tmp_path / "flow.npz"), here["flow"], here["eye"]
    np.testing.assert_allclose(there["sources"], flow.sources, atol=np.radians(eye.pitch_deg) / 100)
    np.testing.assert_allclose(there["covariances"][:, ::2], flow.covariances[:, ::2], rtol=0.1)
    true = 0.96 * eye.directions[:, :2]
    true = np.column_stack([true, np.sqrt(1 - np.square(true).sum(axis=1))])
    assert np.median(angle_deg(flow.sources.astype(float), true)) < eye.pitch_deg / 10
