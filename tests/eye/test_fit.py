from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ommatidia import Camera, Eye, InputError, Model, Rig
from ommatidia.camera.poses import pose
from ommatidia.eye.fields import locate
from ommatidia.geometry import bearing_deg, rotation, unit

RIGS = {
    "16:9": Rig.unknown_lens(1280, 720),
    "fisheye": Rig.fisheye(960, 960, 190),
    "panorama": Rig.panorama(2048, 1024),
    "prototype": Rig.prototype(),
    "long lens": Rig.pinhole(1280, 720, 4),
}


def sees(rig, directions):
    return np.any([camera.sees(directions) for camera in rig.cameras], axis=0)


def shares(eye, rig, rig_from_eye=None):
    """How much of the rig's view lies in a facet, and how many facets see."""
    turn = np.eye(3) if rig_from_eye is None else rig_from_eye
    random, rays = np.random.default_rng(0), []
    for camera in rig.cameras:
        size = np.array([camera.lens.width, camera.lens.height])
        found, valid = camera.unproject(random.random((1500, 2)) * size - 0.5)
        rays.append(found[valid] @ camera.rig_from_camera[:3, :3].T @ turn)
    facets, in_gap = locate(eye, unit(np.concatenate(rays)))
    seeing = sees(rig, eye.rays()[:, ::3, ::3] @ turn.T).any(axis=(1, 2))
    return ((facets >= 0) & ~in_gap).mean(), seeing.mean()


@pytest.mark.parametrize("acute", [False, True])
@pytest.mark.parametrize("name", RIGS)
def test_it_holds_the_view_and_nothing_else(name, acute):
    eye = Eye.fit(RIGS[name], acute=acute)
    assert min(shares(eye, RIGS[name])) >= 0.97
    assert len(eye) >= 400
    Model.load().check(eye)


def test_it_holds_a_cars_six_cameras(shared):
    rig = Rig.load(Path(__file__).parents[2] / "examples/rigs/nuscenes6.toml")
    assert min(shares(Eye.fit(rig), rig)) >= 0.97


@settings(max_examples=10)
@given(st.floats(2, 130), st.tuples(st.floats(-180, 180), st.floats(-90, 90), st.floats(-180, 180)))
def test_it_follows_any_camera_wherever_it_looks(fov_deg, look):
    lens = Rig.pinhole(640, 400, fov_deg).cameras[0].lens
    rig = Rig((Camera("turned", lens, pose(rotation(*look))),))
    assert min(shares(Eye.fit(rig), rig)) >= 0.97


def test_a_model_gets_an_acute_zone_on_the_horizon_of_a_panorama():
    even, eye = Eye.fit(RIGS["panorama"]), Model.load().eye_for(RIGS["panorama"])
    elevations = bearing_deg(eye.directions)[1]
    assert eye.pitches_deg[(elevations > -24) & (elevations < 12)] == pytest.approx(0.3)
    assert 0.6 < eye.pitches_deg[abs(elevations) > 50].min() < eye.pitches_deg.max() <= 0.9
    assert len(eye) < 0.55 * len(even)
    assert even.pitches_deg == pytest.approx(0.3)
    assert np.ptp(Model.load().eye_for(RIGS["panorama"], 2000).pitches_deg) < 1e-9


@settings(max_examples=10)
@given(
    st.floats(20, 230), st.tuples(st.floats(-180, 180), st.floats(-90, 90), st.floats(-180, 180))
)
def test_an_acute_zone_holds_a_cameras_axis_and_all_of_an_ordinary_view(fov_deg, look):
    rig = Rig(
        (Camera("turned", Rig.fisheye(900, 900, fov_deg).cameras[0].lens, pose(rotation(*look))),)
    )
    even, eye = Eye.fit(rig), Eye.fit(rig, acute=True)
    assert min(shares(eye, rig)) >= 0.97
    central = eye.directions @ rotation(*look)[:, 2] > np.cos(np.radians(10))
    assert eye.pitches_deg[central] == pytest.approx(even.pitch_deg)
    if fov_deg <= 110:
        np.testing.assert_allclose(eye.directions, even.directions, atol=1e-12)


def test_a_turned_eye_is_fitted_in_its_own_frame():
    rig, look = RIGS["16:9"], (30, -10, 90)
    assert min(shares(Eye.fit(rig, look=look), rig, rotation(*look))) >= 0.97


def test_the_pitch_is_the_models_but_no_finer_than_the_cameras_pixels():
    assert Eye.fit(RIGS["16:9"]).pitch_deg == pytest.approx(0.3)
    assert Eye.fit(Rig.fisheye(300, 300, 180)).pitch_deg == pytest.approx(0.54, abs=0.03)


@pytest.mark.parametrize("facets", [200, 1000, 3000])
def test_it_takes_a_number_of_facets(facets):
    assert len(Eye.fit(RIGS["fisheye"], facets)) == pytest.approx(facets, rel=0.15)


def test_one_eye_holds_several_shapes():
    rigs = [Rig.unknown_lens(640, 360), Rig.unknown_lens(360, 640)]
    eye = Eye.fit(rigs)
    assert min(shares(eye, rig)[0] for rig in rigs) >= 0.97


def test_a_model_that_needs_rings_gets_enough_of_them():
    model = Model.load("segnet", "ceonet")
    eye = model.eye_for(RIGS["16:9"])
    model.check(eye)
    facets, _ = locate(eye, RIGS["16:9"].cameras[0].unproject([[5, 5], [1275, 715]])[0])
    assert (facets >= 0).all()


def test_impossible_eyes_are_refused():
    with pytest.raises(InputError, match="limit"):
        Eye.fit(RIGS["panorama"], 10**9)
    blind = Camera("blind", RIGS["16:9"].cameras[0].lens, mask=np.zeros((72, 128), bool))
    with pytest.raises(InputError, match="sees anything"):
        Eye.fit(Rig((blind,)))
