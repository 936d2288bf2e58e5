"""The steady answers in rendered rooms, whose truth is exact. The model is an oracle."""

from dataclasses import fields, replace

import numpy as np
import pytest
from driving import staged
from hypothesis import given
from hypothesis import strategies as st
from motion_truth import Sequence
from numpy.testing import assert_equal
from oracles import FLOOR, HALL, HEIGHT_M, RIG, Trip, block

import ommatidia as om
from ommatidia.geometry import angle_deg, direction, rotation
from ommatidia.perception.ground import GroundColumns
from ommatidia.rooms.materials import Material
from ommatidia.rooms.solid import Primitive, Solid, Surface
from ommatidia.surroundings.local_map import BLOCKED, FREE, SIDE, UNKNOWN, LocalMap
from ommatidia.surroundings.occupancy import OccupancyGrid
from ommatidia.surroundings.relief import SUNK

AHEAD = 36
BLANK = Material(np.full((256, 256, 3), 0.5))


def ahead_m(record):
    return record.perception.free_ground.range_m[AHEAD]


@pytest.mark.parametrize("readings", [{}, {"speed_m_s": 0.4, "gyro_deg_s": (0, 30, 0)}])
def test_the_pose_follows_a_quarter_circle(readings):
    trip, radius_m = Trip(HALL), 0.4 / np.radians(30)
    for turn in np.radians(np.arange(0, 91, 3)):
        place = radius_m * (1 - np.cos(turn)), radius_m * np.sin(turn)
        around = trip.at(*place, (np.degrees(turn), 0, 0), **readings).surroundings
    assert around.position_m == pytest.approx([radius_m, 0, radius_m], abs=0.04)
    assert around.start_from_rig == pytest.approx(rotation(90), abs=0.02)
    assert around.map.azimuth_deg == pytest.approx(90, abs=1)


@pytest.mark.parametrize("tilt_deg", [(3, 0), (-10, 0), (-5, 4)])
def test_a_tilt_that_nobody_told_is_learnt_and_the_ranges_come_right(tilt_deg):
    first, *_, last = Trip(HALL.adding(block(0, 2))).ahead(0.8, look=(0, *tilt_deg))
    assert (first.surroundings.tilt_source, last.surroundings.tilt_source) == ("assumed", "learnt")
    assert last.surroundings.tilt_deg == pytest.approx(tilt_deg, abs=0.7)
    assert ahead_m(last) == pytest.approx(1.2, rel=0.15)
    assert last.objects[0].range_m == pytest.approx(1.2, rel=0.15)


def test_a_rig_that_has_long_stood_learns_its_tilt_once_it_sets_off():
    trip = Trip(HALL, model=None)
    for _ in range(25):
        standing = trip.at(0, 0, (0, -5, 0)).surroundings
    *_, last = trip.ahead(1.2, look=(0, -5, 0))
    assert standing.tilt_source == "assumed"
    assert last.surroundings.tilt_deg == pytest.approx([-5, 0], abs=0.7)


def test_the_tilt_follows_pitching_and_includes_what_was_stated():
    trip = Trip(HALL, tilt_deg=(-8, 0), model=None)
    for step in range(12):
        pitch_deg = -8 + 3 * np.sin(step / 2)
        around = trip.at(0, 0.04 * step, (0, pitch_deg, 0)).surroundings
        assert around.tilt_deg == pytest.approx([pitch_deg, 0], abs=0.7)


def test_gravity_from_an_imu_is_taken_as_it_is():
    *_, last = Trip(HALL).ahead(0.2, down=rotation(0, -2)[1])
    assert last.surroundings.tilt_deg == pytest.approx([-2, 0])
    assert last.surroundings.tilt_source == "given"


@pytest.mark.parametrize(
    "solid",
    [
        block(0, 1.4),
        Solid((0, 2.4), (4, 0.05, 2), FLOOR, Surface.GROUND),
        Solid((0, 2.6), (4, 0.18, 2.4), FLOOR, Surface.GROUND, -0.18, Primitive.PIT),
    ],
    ids=["box", "step", "drop"],
)
def test_parallax_ends_free_ground_at_what_the_model_takes_for_floor(solid):
    records = Trip(HALL.adding(solid), blind=True).ahead(0.88)
    assert ahead_m(records[0]) > 2.5
    assert [ahead_m(each) for each in records[15:]] == pytest.approx(
        1.4 - 0.04 * np.arange(15, 23), rel=0.3
    )


def test_free_ground_ends_at_what_moves_though_the_model_takes_it_for_floor():
    trip = Trip(HALL, blind=True)
    for step in range(8):
        trip.oracle.room = HALL.adding(block(0.01 * step - 0.07, 0.8, (0.3, 0.12, 0.2)))
        record = trip.at(0, 0)
    assert ahead_m(record) == pytest.approx(0.8, rel=0.25)


@pytest.mark.parametrize(("traffic_m", "cell"), [(2.0, BLOCKED), (0.7, FREE)])
def test_traffic_hides_no_drop_that_lies_before_it(traffic_m, cell):
    grid, patch = OccupancyGrid(0.04), np.array([[0, 0.2, 4, 5, SUNK]])
    for _ in range(4):
        open_floor = GroundColumns(*np.outer([-30, -29, -1, *[np.inf] * 4], np.ones(360)))
        local_map = grid.observe(open_floor, np.full(360, traffic_m), patch, 0.2, 0.3, 0.1)
    assert local_map.at(0, 0.9) == cell


def test_the_side_of_a_rolled_view_is_no_obstacle():
    columns = np.full((7, 360), np.nan)
    columns[:, 147:218] = np.c_[[-30, -29, -3, -3, -3, -3, -3]]
    columns[:, 218] = -2, -1, 0, -2, -2, -2, -2  # It sees only the far wall.
    no_traffic, no_relief = np.full(360, np.inf), np.empty((0, 5))
    seen = GroundColumns(*columns), no_traffic, no_relief, 0.2, 0.3, 0.1
    OccupancyGrid(0.04).observe(*seen)
    free = seen[0].free_ground(0.2)
    assert free.range_m[29:44] == pytest.approx(0.2 / np.tan(np.radians(3)), rel=0.02)


@pytest.mark.parametrize("seed", [133, 177, 197])
def test_a_glossy_floors_reflections_are_no_drops(seed):
    room = staged(None, seed)
    assert room.floor.gloss
    for record in Trip(room).ahead(1.2):
        assert np.nanmin(record.perception.free_ground.range_m) > 1


def test_stripes_that_run_along_the_way_roll_nothing():
    *_, last = Trip(staged(None, 139)).ahead(1.2)
    assert last.surroundings.tilt_deg == pytest.approx([0, 0], abs=1.5)


def test_an_empty_floor_has_no_obstacle_and_no_contact_soon():
    for record in Trip(HALL).ahead(1):
        assert np.nanmin(record.perception.free_ground.range_m) > 2
        assert not record.motion.contact_s < 5


def test_a_low_box_is_remembered_under_the_view_and_behind():
    trip = Trip(HALL.adding(block(0, 1.1, (0.1, 0.03, 0.04))))
    *_, record = trip.ahead(0.84)
    ground, around = record.perception.free_ground, record.surroundings
    assert ground.nearest_m[AHEAD] == pytest.approx(HEIGHT_M / np.tan(np.radians(27.7)), rel=0.05)
    assert replace(record.perception).free_ground.range_m[AHEAD] > 2
    assert ground.range_m[AHEAD] == pytest.approx(0.26, abs=0.07)
    assert around.clear_m() == pytest.approx(0.11, abs=0.07)
    for turn_deg in range(6, 181, 6):
        record = trip.at(0, 0.84, (turn_deg, 0, 0))
    assert np.isnan(record.perception.free_ground.range_m[0])
    assert record.surroundings.clear_m(180) == pytest.approx(0.11, abs=0.08)
    assert BLOCKED in record.surroundings.map.at(0, -np.linspace(0.2, 0.34, 9))


def test_an_obstacle_appears_at_once_and_is_forgotten_when_it_has_moved_on():
    trip = Trip(HALL)
    assert all(ahead_m(trip.at(0, 0)) > 3 for _ in range(10))
    trip.oracle.room = HALL.adding(block(0, 0.8))
    assert [ahead_m(trip.at(0, 0)) for _ in range(10)] == pytest.approx([0.8] * 10, rel=0.1)
    trip.oracle.room = HALL
    assert [ahead_m(trip.at(0, 0)) for _ in range(8)][-1] > 3


def test_what_steps_in_under_the_view_leaves_nothing_free_and_has_a_range_of_at_most():
    trip = Trip(HALL)
    trip.ahead(0.4)
    trip.oracle.room = HALL.adding(block(0, 0.65, (0.1, 0.3, 0.1)))
    record = trip.at(0, 0.4)
    assert ahead_m(record) == record.surroundings.clear_m() == 0
    (thing,) = (each for each in record.objects if each.range_is_at_most)
    assert 0.25 < thing.range_m < 0.42


@pytest.mark.parametrize(("aside_m", "is_hit"), [(0, True), (0.12, True), (0.35, False)])
def test_a_contact_is_for_the_bodys_width(aside_m, is_hit):
    pole = block(aside_m, 1.2, (0.04, 1, 0.04))
    contacts = [each.motion.contact_s for each in Trip(HALL.adding(pole)).ahead(1)[15:]]
    if is_hit:
        assert contacts == pytest.approx(3 - np.arange(15, 26) / 10, abs=0.4)
    else:
        assert not np.any(np.less(contacts, 4))


def test_a_blank_wall_has_a_contact_and_tilts_nothing():
    wall = Solid((0, 1.5), (9, 3, 0.2), BLANK, Surface.STRUCTURE)
    records = Trip(HALL.adding(wall)).ahead(1.2)[15:]
    contacts = [each.motion.contact_s for each in records]
    assert contacts == pytest.approx(3.5 - np.arange(15, 31) / 10, abs=0.4)
    assert records[-1].surroundings.tilt_deg == pytest.approx([0, 0], abs=2)


def test_a_drone_with_a_speed_and_no_height_is_warned_of_a_pole_beside_its_line():
    trip = Trip(HALL.adding(block(0.15, 1.3, (0.08, 2, 0.08))), height_m=None, width_m=0.4)
    *_, record = trip.ahead(0.8, speed_m_s=0.4)
    assert record.motion.contact_s == pytest.approx(1.25, rel=0.25)
    assert record.surroundings.map is None
    assert np.isnan(record.surroundings.clear_m())
    assert record.surroundings.position_m == pytest.approx([0, 0, 0.8], abs=0.03)


def test_wheels_that_slip_move_nothing():
    trip = Trip(HALL)
    *_, record = (trip.at(0, 0, speed_m_s=0.3) for _ in range(5))
    assert record.surroundings.position_m == pytest.approx(0)
    assert record.motion.speed_m_s == 0


def test_the_car_ahead_in_a_queue_has_no_false_range_and_no_false_contact(shared):
    sequence = Sequence(shared / "motion/kitti_approach", 50)
    pipeline = om.Pipeline(sequence.rig, model=om.Model.load(), height_m=1.65)
    frames = zip(sequence.frames, sequence.times_s, strict=True)
    motions = [pipeline(*each).motion for each in frames]
    on_the_car = angle_deg(pipeline.eye.directions, direction(3, -6)) < 4
    assert np.mean([each.range_m[on_the_car] > 12 for each in motions]) < 0.05  # It is 4 to 8 m.
    assert np.mean([each.contact_s < 3 for each in motions]) < 0.05  # It is 5 s or more.


def test_a_photo_has_no_surroundings_and_nothing_has_a_position_without_a_scale():
    trip = Trip(HALL, height_m=None)
    *_, record = trip.ahead(0.1)
    assert np.isnan(record.surroundings.position_m).all()
    assert trip.pipeline(record.frames).surroundings is None


def test_a_gap_empties_the_map():
    trip = Trip(HALL)
    assert trip.ahead(0.6)[-1].surroundings.map.at(0, 0) == FREE
    assert trip.at(0, 0.64, follows=False).surroundings.map.at(0, 0) == UNKNOWN


@pytest.mark.parametrize("suffix", [".h5", ".npz"])
def test_the_surroundings_come_back_whole_from_a_file(tmp_path, suffix):
    records = Trip(HALL.adding(block(0, 1))).ahead(0.12)
    with om.Outputs(tmp_path / f"out{suffix}") as outputs:
        for record in records:
            outputs.write(record)
    with om.open_results(tmp_path / f"out{suffix}") as results:
        stored, made = results[3].surroundings, records[3].surroundings
    for field in fields(made):
        ours, theirs = (getattr(each, field.name) for each in (stored, made))
        assert_equal(getattr(ours, "__dict__", ours), getattr(theirs, "__dict__", theirs))
    assert stored.clear_m() == made.clear_m() > 0.5


@given(st.floats(-180, 180), st.floats(-180, 180), st.floats(0.1, 0.8), st.floats(0.5, 2))
def test_a_disc_stops_its_radius_short_of_a_wall(facing_deg, way_deg, width_m, wall_m):
    z, x = (np.indices((SIDE, SIDE)) + 0.5 - SIDE / 2) * 0.04
    towards = np.radians(facing_deg + way_deg)
    cells = np.where(x * np.sin(towards) + z * np.cos(towards) > wall_m, BLOCKED, FREE)
    local_map = LocalMap(cells.astype("i1"), 0.04, np.full(2, SIDE * 0.02), facing_deg)
    (clear_m,) = local_map.sweep_m(np.array([way_deg]), width_m, np.zeros(1))
    assert clear_m == pytest.approx(wall_m - width_m / 2, abs=0.05)
    right, ahead = np.sin(np.radians(way_deg)), np.cos(np.radians(way_deg))
    ranges_m = wall_m + np.array([-0.06, 0.06, 9])
    assert local_map.at(right * ranges_m, ahead * ranges_m).tolist() == [FREE, BLOCKED, UNKNOWN]


@pytest.mark.parametrize("options", [{"width_m": 0}, {"height_m": np.nan}])
def test_a_bad_body_is_named(options):
    with pytest.raises(om.InputError, match="positive number of metres"):
        om.Pipeline(RIG, **options)
