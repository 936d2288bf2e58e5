"""Gaussian receptors against the closed form of their contrast."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from worlds import direction_frame, render, smooth_world

from ommatidia import Eye, InputError, Rig, Sampler
from ommatidia.geometry import angle_deg, direction, level_axes

PINHOLE = Rig.pinhole(512, 450, 70)
PANORAMA = Rig.panorama(1500, 750)
PLACES = {
    "on axis": (PINHOLE, (0, 0)),
    "80° in a fisheye": (Rig.fisheye(700, 700, 200), (80, 0)),
    "the zenith": (PANORAMA, (0, 90)),
    "beside the nadir": (PANORAMA, (40, -86)),
    "the seam": (PANORAMA, (180, 10)),
}
WIDE = Sampler(Eye.sphere(50, acceptance_deg=6), PANORAMA)
PANORAMA_DIRECTIONS = direction_frame(PANORAMA.cameras[0])


@pytest.mark.parametrize("width_deg", [2.6, 5.7])
@pytest.mark.parametrize("place", PLACES)
def test_a_gratings_contrast_falls_as_a_gaussian(place, width_deg):
    rig, bearing = PLACES[place]
    axis = direction(*bearing)
    sampler = Sampler(Eye.from_directions([axis], acceptance_deg=width_deg), rig)
    rays = render(rig.cameras[0], lambda rays: rays)
    # Stripes three ways, one in each channel, on a map that keeps angles from the axis true.
    x, y = (rays @ each for each in level_axes(axis))
    turns = np.arctan2(y, x)[..., None] - np.radians([0, 45, 90])
    along_deg = (angle_deg(rays, axis)[..., None] * np.cos(turns)).astype(np.float32)
    for product in (0.1, 0.3, 0.5, 0.7, 1, 1.5, 2.2):
        grating = 1 + np.cos(2 * np.pi * product / width_deg * along_deg)
        contrast = sampler(grating).pixels.ravel() - 1
        np.testing.assert_allclose(contrast, np.exp(-3.56 * product**2), atol=0.02)


def test_each_receptor_has_its_own_width():
    widths = np.array([0.8, 2, 5, 12])
    eye = Eye.from_directions([[0, 0, 1]] * 4, acceptance_deg=widths)
    squared = render(PINHOLE.cameras[0], lambda rays: angle_deg(rays, [0, 0, 1]) ** 2)
    sigmas = np.sqrt(Sampler(eye, PINHOLE)(squared).pixels[:, 0, 0, 0] / 2)
    np.testing.assert_allclose(sigmas * 2.3548, widths, rtol=0.02)


@given(st.floats(-180, 180), st.floats(-90, 90), st.floats(-180, 180))
def test_a_turned_head_sees_the_turned_world(azimuth, elevation, roll):
    image = WIDE(PANORAMA_DIRECTIONS, look=(azimuth, elevation, roll))
    assert (image.coverage == 1).all()
    axes = WIDE.eye.directions @ image.rig_from_eye.T
    assert angle_deg(image.pixels[:, 0, 0] - 2, axes).max() < 0.1


def test_a_receptor_narrower_than_a_pixel_interpolates():
    eye, rig = Eye.hexagonal(5, acceptance_deg=0.05), Rig.pinhole(64, 48, 60)
    image = Sampler(eye, rig)(direction_frame(rig.cameras[0]))
    assert (image.coverage == 1).all()
    assert angle_deg(image.pixels[:, 0, 0] - 2, eye.directions).max() < 0.03


def test_coverage_is_the_share_of_the_gaussian_in_view():
    sigma_deg = 4 / 2.3548
    axes = direction(35 + sigma_deg * np.array([-4, -1, 0, 1, 4]), 0)
    image = Sampler(Eye.from_directions(axes, acceptance_deg=4), PINHOLE)(np.ones((450, 512)))
    np.testing.assert_allclose(image.coverage, [1, 0.841, 0.5, 0.159, 0], atol=0.015)
    np.testing.assert_allclose(image.pixels[:, 0, 0, 0], [1, 1, 1, 1, 0], atol=1e-4)


def test_six_views_give_the_panoramas_receptors():
    eye, rig = Eye.hexagonal(9, 5, acceptance_deg=5), Rig.prototype()
    image = Sampler(eye, rig)([render(c.resized(320, 240), smooth_world) for c in rig.cameras])
    whole = Sampler(eye, PANORAMA)(render(PANORAMA.cameras[0], smooth_world))
    assert (image.coverage == 1).all()
    np.testing.assert_allclose(image.pixels, whole.pixels, atol=0.005)


def test_an_eye_sees_the_same_as_it_turns_and_once_it_rests():
    sampler = Sampler(Eye.sphere(300, acceptance_deg=9), Rig.cube(32))
    frames = [None, *np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)]
    _, turning, resting = (sampler(frames, look=(each, 10, 5)) for each in (0, 30, 30))
    assert 0 < turning.valid.mean() < 1
    np.testing.assert_array_equal(turning.pixels, resting.pixels)
    np.testing.assert_array_equal(turning.coverage, resting.coverage)
    assert not sampler([None] * 6).valid.any()


def test_a_near_plane_is_seen_with_parallax():
    eye = Eye.from_directions([[0, 0, 1]], acceptance_deg=2, origins=[0.1, 0, 0])
    rig = replace(PINHOLE, eye_centre=np.array([0, 0.2, -0.1]))
    image = Sampler(eye, rig, plane_m=1)(direction_frame(rig.cameras[0]))
    assert angle_deg(image.pixels.ravel() - 2, [0.1, 0.2, 1]) < 0.05


def test_receptors_too_narrow_for_a_huge_frame_are_refused():
    sampler = Sampler(Eye.hexagonal(1, acceptance_deg=0.05), Rig.panorama(10_000, 5000))
    with pytest.raises(InputError, match="limit"):
        sampler(np.broadcast_to(np.uint8(0), (5000, 10_000, 3)))
