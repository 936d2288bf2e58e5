"""What is stood on the ground of a training photo."""

import numpy as np
import pytest

from ommatidia.learning.training import edits
from ommatidia.learning.training.store import Example

GROUND, THINGS = np.array([True, False, False]), np.array([False, True, False])
FLOOR, WALL = 40, 200


def room(floor_from):
    photo = np.full((120, 160, 4), WALL, np.uint8)
    photo[..., 3] = 2
    photo[floor_from:] = FLOOR, FLOOR, FLOOR, 0
    return Example(photo, np.eye(3, dtype=bool), np.zeros((3, 3), np.float32), None)


@pytest.fixture
def bar(monkeypatch):
    for name in ("_NEW_FLOORS", "_PASTED", "_BLURRED"):
        monkeypatch.setattr(edits, name, 0)
    monkeypatch.setattr(edits, "_BARRED", 1)
    editor = edits.Editor(GROUND, THINGS, draw=None)
    return lambda example, seed: editor(example, np.random.default_rng(seed))


def test_a_barrier_is_labelled_where_it_is_drawn(bar):
    covered = []
    for seed in range(30):
        example = bar(room(60), seed)
        floor = example.photo[60:]
        barred = floor[..., 3] == 3
        assert example.meanings[3].tolist() == [False, False, True]
        assert len(example.kinds) == len(example.meanings)
        assert (floor[barred, 0] > FLOOR).all()
        assert (floor[~barred, 0] < (FLOOR + WALL) / 2 + 10).all()
        covered.append(barred.mean())
    assert 0.005 < np.median(covered) < 0.2


@pytest.mark.parametrize("floor_from", [0, 120])
def test_a_photo_of_nothing_but_ground_or_of_none_gets_no_barrier(bar, floor_from):
    np.testing.assert_array_equal(bar(room(floor_from), 0).photo, room(floor_from).photo)
