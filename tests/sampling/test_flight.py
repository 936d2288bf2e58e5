"""An eye that moves inside a sphere or over a ground, against closed forms and brute force."""

import numpy as np
import pytest
from worlds import direction_frame, render, smooth_world

import ommatidia as om
from ommatidia.geometry import angle_deg, direction, level_axes, rotation, unit
from ommatidia.sampling.grid import shared_grid

PANORAMA = om.Rig.panorama(1024, 512)
DIRECTIONS = direction_frame(PANORAMA.cameras[0])
POSITION, LOOK = np.array([0.6, -0.3, 0.9]), rotation(40, -25, 10)


def met(rays, distance_m=None, ground_m=None):
    """From the camera, the directions of the points that unit rays from POSITION reach."""
    along = rays @ POSITION
    reach = np.sqrt(along**2 + (distance_m or 1e9) ** 2 - POSITION @ POSITION) - along
    if ground_m:
        reach = np.minimum(reach, (ground_m - POSITION[1]) / rays[..., 1].clip(1e-15))
    return unit(POSITION + reach[..., None] * rays)


SCENES = [{"distance_m": 2}, {"ground_m": 1.5}, {"distance_m": 5, "ground_m": 1.5}]


@pytest.mark.parametrize("scene", SCENES)
def test_a_moved_eye_sees_each_point_where_geometry_puts_it(scene):
    eye = om.Eye.hexagonal(6, 8, size=3, pitch_deg=0.5)
    image = om.Sampler(eye, PANORAMA, **scene)(DIRECTIONS, look=LOOK, position_m=POSITION)
    assert image.valid.all()
    # A pixel is the mean over its area. Where the ground ends, that is not its centre's view.
    parts = eye.with_optics(3 * 8, 0.5 / 8).rays()
    expected = met(parts @ LOOK.T, **scene).reshape(-1, 3, 8, 3, 8, 3).mean(axis=(2, 4))
    assert angle_deg(image.pixels - 2, expected).max() < 0.05


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("count", [60, 250])
def test_a_moved_receptor_is_a_gaussian_about_its_own_axis(scene, count):
    eye, sigma = om.Eye.sphere(count, acceptance_deg=8), np.radians(8) / 2.3548
    assert (shared_grid(eye) is None) == (count == 60)
    frame = render(PANORAMA.cameras[0], smooth_world)
    image = om.Sampler(eye, PANORAMA, **scene)(frame, look=LOOK, position_m=POSITION)
    x, y = np.mgrid[-4:4:61j, -4:4:61j].reshape(2, -1, 1, 1) * sigma
    off = np.hypot(x, y)
    right, down = level_axes(eye.directions)
    rays = np.cos(off) * eye.directions + np.sinc(off / np.pi) * (x * right + y * down)
    weights = np.exp(-(off**2) / (2 * sigma**2)) * np.sinc(off / np.pi)
    expected = (weights * smooth_world(met(rays @ LOOK.T, **scene))).sum(0) / weights.sum()
    assert abs(image.pixels[:, 0, 0] - expected).max() < 0.005
    assert (image.coverage == 1).all()


def test_receptors_on_a_shared_grid_see_as_much_of_a_camera_as_those_that_stay():
    eye, rig = om.Eye.load("flyvis"), om.Rig.pinhole(320, 240, 70)
    sampler, white = om.Sampler(eye, rig, distance_m=2), np.full((240, 320, 3), 255, np.uint8)
    moved, staying = sampler(white, position_m=(0, 0, 0)), sampler(white)
    assert shared_grid(eye) is not None
    assert abs(moved.coverage - staying.coverage).max() < 0.15
    np.testing.assert_allclose(moved.pixels[moved.valid], 1, atol=1e-4)


def test_a_flight_keeps_its_still_and_no_other_frame():
    track = om.Track([0, 1], [rotation(0), rotation(90)])
    sampler, frame = om.Sampler(om.Eye.sphere(50, acceptance_deg=8), PANORAMA), DIRECTIONS.copy()
    for time_s, image in zip(
        track.times(3), sampler.flight(frame, track=track, rate_hz=3), strict=True
    ):
        for gain in (1, 2)[: 2 * (time_s > 0.5)]:  # One buffer, filled anew, between two steps.
            frame[:] = gain * DIRECTIONS
            fresh = sampler(frame, look=track.at(time_s))
            np.testing.assert_allclose(fresh.pixels, gain * image.pixels, rtol=1e-5)


@pytest.mark.parametrize("forward_m", [0, 0.9, 1.6])
def test_a_moved_receptor_keeps_its_contrast_however_near_the_stripes_are(forward_m):
    eye = om.Eye.from_directions(
        np.vstack([[0, 0, 1], om.Eye.sphere(1000).directions]), acceptance_deg=4
    )
    assert shared_grid(eye) is not None
    # From the eye, their period is twice a receptor's width.
    cycles, width = 360 / 8 * 2 / (2 - forward_m), 3001
    stripes = 1 + np.cos(2 * np.pi * cycles * (np.arange(width) - width // 2) / width)
    sampler = om.Sampler(eye, om.Rig.panorama(width, 1500), distance_m=2)
    image = sampler(np.tile(stripes, (1500, 1)), position_m=(0, 0, forward_m))
    np.testing.assert_allclose(image.pixels[0] - 1, np.exp(-3.56 / 4), atol=0.02)


def test_a_moved_flight_gives_what_single_calls_do():
    eye, frames = om.Eye.sphere(250, acceptance_deg=8), [DIRECTIONS, DIRECTIONS[::-1]]
    track = om.Track([0, 1], [rotation(0), LOOK], positions_m=[[0, 0, 0], POSITION])
    sampler = om.Sampler(eye, PANORAMA, distance_m=2)
    flights = (sampler.flight(each, track=track, rate_hz=2) for each in frames)
    for time_s, *images in zip(track.times(2), *flights, strict=True):
        for frame, image in zip(frames, images, strict=True):
            alone = sampler(frame, look=track.at(time_s), position_m=track.position_at(time_s))
            np.testing.assert_array_equal(image.pixels, alone.pixels)


def test_a_flight_gives_an_image_at_each_time():
    track = om.Track([0, 1], [rotation(0), rotation(90)], positions_m=[[0, 0, 0], [0, 0, 1]])
    eye = om.Eye.from_directions([[0, 0, 1]], size=1, pitch_deg=1)
    images = list(
        om.Sampler(eye, PANORAMA, distance_m=2).flight(DIRECTIONS, track=track, rate_hz=4)
    )
    assert len(images) == 5
    assert angle_deg(images[-1].pixels.ravel() - 2, direction(60, 0)) < 0.02


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        ({}, "far scene"),
        ({"distance_m": 2}, "through the sphere"),
        ({"ground_m": 1}, "through the ground"),
        ({"plane_m": 3}, "through the plane"),
    ],
)
def test_a_flight_that_leaves_the_scene_is_refused_before_it_starts(scene, cause):
    track = om.Track([0, 1], [np.eye(3)] * 2, "path", positions_m=[[0, 0, 0], [0, 1, 3]])
    with pytest.raises(om.InputError, match=f"path: .*{cause}"):
        om.Sampler(om.Eye.rings(1), PANORAMA, **scene).flight(DIRECTIONS, track=track, rate_hz=9)
