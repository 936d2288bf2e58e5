"""Ranges in a made scene: a flat floor, a round wall, and a post that stands on the floor."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import compound_image

from ommatidia import Eye, InputError, Perception, Rig
from ommatidia.geometry import bearing_deg, rotation
from ommatidia.perception.cells import level_from_rig, upright_down

HEIGHT_M = 0.3
EYE = Eye.fit(Rig.pinhole(640, 480, 90))


def seen(wall_m, post_m, level_from_eye, eye=EYE, top_deg=5, **fields):
    """What a faultless model would answer: each cell's shares, from the facets' own pixels."""
    finer = eye.with_optics(12, eye.pitches_deg * 10 / 12)
    azimuth, elevation = bearing_deg(finer.rays() @ level_from_eye.T)
    reach_m = HEIGHT_M / np.tan(np.radians(np.maximum(-elevation, 1e-6)))
    post = (abs(azimuth - 20) < 4) & (reach_m > post_m) & (elevation < top_deg)
    ground, things = (
        each.reshape(-1, 3, 4, 3, 4).mean(axis=(2, 4))
        for each in (~post & (reach_m < wall_m), post)
    )
    return Perception(
        compound_image(eye), None, None, None, ground, things, height_m=HEIGHT_M, **fields
    )


@settings(max_examples=15)
@given(st.floats(2.5, 10), st.floats(-25, 5), st.sampled_from([0, 180]), st.floats(-8, 8))
def test_ranges_are_within_a_tenth_however_the_camera_lies(heights, up_deg, turn_deg, roll_deg):
    wall_m, level_from_eye = heights * HEIGHT_M, rotation(0, up_deg, turn_deg + roll_deg)
    result = seen(
        wall_m, 0.95 * wall_m, level_from_eye, level_from_rig=level_from_rig(level_from_eye[1])
    )
    ground = result.free_ground
    assert ground.range_m[abs(ground.azimuth_deg) <= 10] == pytest.approx(wall_m, rel=0.1)
    assert ground.range_m[ground.azimuth_deg == 20] == pytest.approx(0.95 * wall_m, rel=0.1)
    (post,) = result.objects
    assert post.azimuth_deg == pytest.approx(20, abs=1)
    assert post.range_m == pytest.approx(0.95 * wall_m, rel=0.1)
    assert np.isnan(ground.range_m[ground.azimuth_deg == -180])


@pytest.mark.parametrize("heights", [1, 1.5, 2, 3, 10])
def test_ground_and_objects_run_unbroken_into_an_acute_zone(heights):
    eye, wall_m = Eye.fit(Rig.panorama(2048, 1024), acute=True), heights * HEIGHT_M
    result = seen(wall_m, 0.95 * wall_m, np.eye(3), eye, top_deg=50)
    assert result.free_ground.range_m == pytest.approx(wall_m, rel=0.1)
    (post,) = result.objects
    assert post.range_m == pytest.approx(0.95 * wall_m, rel=0.1)


def test_a_thing_that_stands_on_no_ground_has_no_range():
    (post,) = seen(1, 3, np.eye(3)).objects
    assert np.isnan(post.range_m)


@pytest.mark.parametrize("roll_deg", [0, 20, 90, -100, 180])
def test_an_eye_rolled_to_level_a_camera_levels_the_answers(roll_deg):
    rig_from_eye = rotation(0, -10, roll_deg)
    down_in_eye = (level_from_rig(upright_down(rig_from_eye)) @ rig_from_eye)[1]
    assert down_in_eye[1] > 0.9


@pytest.mark.parametrize("down", [(0, 0, 0), (0, np.nan, 0), (0, 1)])
def test_gravity_needs_a_direction(down):
    with pytest.raises(InputError, match="gravity"):
        level_from_rig(down)
