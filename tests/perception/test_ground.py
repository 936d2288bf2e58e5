import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import compound_image, perception

from ommatidia import Eye, Perception
from ommatidia.geometry import bearing_deg, rotation
from ommatidia.perception.cells import FacetCells

THINGS, GROUND, SKY = 1, 2, 3
SPHERE = Eye.sphere(4000, size=1)
AZIMUTH, ELEVATION = bearing_deg(SPHERE.directions)


def reach(eye, classes, **image):
    ground = perception(compound_image(eye, **image), classes).free_ground
    return dict(zip(ground.azimuth_deg, ground.elevation_deg, strict=True))


@given(st.floats(-50, 0), st.tuples(*[st.floats(-180, 180)] * 3))
def test_a_level_edge_is_found_in_every_sector_however_the_eye_is_turned(edge, look):
    turn = rotation(*look)
    _, elevation = bearing_deg(SPHERE.directions @ turn.T)
    found = reach(SPHERE, np.where(elevation < edge, GROUND, SKY), rig_from_eye=turn)
    assert list(found) == list(range(-180, 180, 5))
    assert list(found.values()) == pytest.approx([edge] * 72, abs=SPHERE.spacing_deg)


def test_ground_beyond_an_obstacle_is_not_free():
    box = (abs(AZIMUTH) > 170) & (abs(ELEVATION + 30) < 5)
    found = reach(SPHERE, np.where(box, THINGS, np.where(ELEVATION < 0, GROUND, SKY)))
    assert [found[a] for a in (175, -180, -175)] == pytest.approx([-35] * 3, abs=3)
    assert [found[a] for a in (160, -160, 0)] == pytest.approx([0] * 3, abs=3)


@pytest.mark.parametrize(
    ("patch", "beyond", "thing", "end"),
    [(0.6, 1, 0, -10), (0.6, 0.6, 0, -40), (0.4, 1, 0, -40), (0.6, 1, 0.4, -40)],
    ids=["a reflection", "doubt to the end", "more likely not ground", "an object"],
)
def test_doubt_is_crossed_only_to_reach_sure_ground(patch, beyond, thing, end):
    eye = Eye.sphere(4000, size=3)
    elevation = bearing_deg(FacetCells(eye, 3).directions)[1].reshape(-1, 3, 3)
    bands = [elevation < -40, elevation < -30, elevation < -10]
    ground, things = (np.select(bands, x).astype("f4") for x in ([1, patch, beyond], [0, thing, 0]))
    found = Perception(compound_image(eye), None, None, None, ground, things).free_ground
    assert found.elevation_deg == pytest.approx([end] * 72, abs=2)


def test_it_starts_at_the_lowest_seen_facet_and_stops_at_an_unseen_one():
    found = reach(SPHERE, GROUND, seen=(ELEVATION > -60) & (abs(ELEVATION + 15) > 5))
    assert list(found.values()) == pytest.approx([-20] * 72, abs=SPHERE.spacing_deg)


def test_a_narrow_eye_knows_only_its_own_sectors():
    found = reach(Eye.rings(), GROUND, rig_from_eye=rotation(90, -35))
    assert [a for a, e in found.items() if not np.isnan(e)] == list(range(50, 135, 5))
    assert found[90] == pytest.approx(-3.5, abs=0.3)


def test_no_ground_underfoot_is_not_the_same_as_unseen():
    found = reach(SPHERE, np.where(ELEVATION < -20, THINGS, GROUND), seen=abs(AZIMUTH) < 30)
    assert found[0] == -90
    assert np.isnan(list(reach(SPHERE, GROUND, seen=False).values())).all()


def test_a_coarse_eye_leaves_no_sector_out():
    eye = Eye.sphere(100)
    classes = np.where(bearing_deg(eye.directions)[1] < -20, GROUND, SKY)
    assert list(reach(eye, classes).values()) == pytest.approx([-20] * 72, abs=eye.spacing_deg)


def test_ground_that_climbs_past_the_horizon_is_never_free():
    assert set(reach(SPHERE, GROUND).values()) == {-90}
    assert reach(Eye.rings(), GROUND)[0] == -90
    assert max(reach(SPHERE, np.where(ELEVATION < 30, GROUND, SKY)).values()) < 0


@pytest.mark.parametrize(("beside_deg", "ahead_is_free"), [(15, True), (-10, False)])
def test_a_floor_that_fills_the_view_ahead_is_free_if_it_ends_high_beside(
    beside_deg, ahead_is_free
):
    eye = Eye.rings()
    azimuth, elevation = bearing_deg(eye.directions)
    ends = reach(eye, np.where((abs(azimuth) < 10) | (elevation < beside_deg), GROUND, SKY))
    assert (ends[0] > -1) == ahead_is_free


def test_far_ends_keep_their_order_and_are_never_put_farther():
    true = np.array([-10, 4, 12, 30])
    ends = np.array([reach(SPHERE, np.where(e > ELEVATION, GROUND, SKY))[0] for e in true])
    assert (np.diff(ends) > 0).all()
    assert (ends < np.minimum(true + SPHERE.spacing_deg, 0)).all()


def test_without_a_ground_class_there_is_no_answer():
    image = compound_image(Eye.rings(2))
    assert perception(image, objectness=1).free_ground is None
    assert perception(image, 0, class_names=("leaf", "flower")).free_ground is None
