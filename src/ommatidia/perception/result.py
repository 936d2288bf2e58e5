"""What a model makes of one compound image."""

from dataclasses import InitVar, dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ommatidia.errors import check_positive
from ommatidia.geometry import Floats
from ommatidia.perception.cells import facet_cells
from ommatidia.perception.ground import LEVEL_DOWN, FreeGround, GroundColumns, free_of_things
from ommatidia.perception.objects import Object, find_objects, least_score
from ommatidia.perception.spec import GROUND, REGION_FACETS, THINGS
from ommatidia.sampling.image import CompoundImage

Chances = NDArray[np.float32]


class Findings(NamedTuple):
    """The objects and the free ground of one moment."""

    objects: tuple[Object, ...] | None
    free_ground: FreeGround | None


@dataclass(frozen=True, eq=False)
class Perception:
    """Classes and objectness for each of N facets, and what follows from them.

    A head that the model lacks is None, and the answers of what is unseen are NaN.

    Attributes:
        image: What the model read.
        class_names: Of the C classes.
        probabilities: (N, C), each row summing to 1.
        objectness: (N,) the share of the region around each facet that shows things, 0 to 1.
        ground_cells: (N, K, K) the chance that each cell of a facet is ground. Without it, the
            probability of a class named `ground` stands in.
        thing_cells: (N, K, K) likewise for things.
        kinds: (N, 3) if a facet shows a thing, the chances that it is a person, a vehicle or other.
        height_m: Of the eye above the ground.
        level_from_rig: (3, 3) to the level frame, in which objects and free ground have bearings.
        findings: The objects and the free ground that the surroundings decided, or a file holds.
            Without them, as after `dataclasses.replace`, both are found in this frame's cells.
    """

    image: CompoundImage
    class_names: tuple[str, ...] | None
    probabilities: Chances | None
    objectness: Chances | None
    ground_cells: Chances | None = None
    thing_cells: Chances | None = None
    kinds: Chances | None = None
    height_m: float | None = None
    level_from_rig: Floats = field(default_factory=lambda: np.eye(3))
    findings: InitVar[Findings | None] = None

    _findings: Findings | None = field(init=False, repr=False)

    def __post_init__(self, findings: Findings | None) -> None:
        object.__setattr__(self, "_findings", findings)
        check_positive("height", self.height_m, "metres")

    @property
    def classes(self) -> NDArray[np.intp] | None:
        """(N,) index of each facet's likeliest class; -1 for a facet that sees nothing."""
        if self.probabilities is None:
            return None
        return np.where(self.image.coverage > 0, self.probabilities.argmax(axis=1), -1)

    @property
    def level_from_eye(self) -> Floats:
        """(3, 3) from the eye's frame to the level frame."""
        return self.level_from_rig @ self.image.rig_from_eye

    @property
    def ground_chances(self) -> Chances | None:
        """(N, K, K) `ground_cells`, or what stands in for them."""
        return self._cells(self.ground_cells, GROUND)

    @property
    def thing_chances(self) -> Chances | None:
        """(N, K, K) `thing_cells`, or what stands in for them."""
        return self._cells(self.thing_cells, THINGS)

    @cached_property
    def objects(self) -> tuple[Object, ...] | None:
        """Groups of touching cells that look like things, the best first.

        `None` for a model that knows no things.
        """
        if self._findings:
            return self._findings.objects
        scores, ground = self._thing_scores, self.ground_chances
        if scores is None:
            return None
        return find_objects(
            facet_cells(self.image.eye, scores.shape[1]),
            scores.ravel(),
            self.level_from_eye,
            kinds=self.kinds,
            ground=None if ground is None or ground.shape != scores.shape else ground.ravel(),
            height_m=self.height_m,
        )

    @cached_property
    def free_ground(self) -> FreeGround | None:
        """How far the ground surely reaches in each direction, short of any object.

        `None` for a model that knows no ground.
        """
        if self._findings:
            return self._findings.free_ground
        if (chances := self.free_chances) is None:
            return None
        return self.ground_columns(chances).free_ground(self.height_m)

    def ground_columns(self, chances: Chances, down: Floats = LEVEL_DOWN) -> GroundColumns:
        """The free ground of these (N, K, K) chances, as `GroundColumns.of` finds it."""
        cells = facet_cells(self.image.eye, chances.shape[1])
        return GroundColumns.of(cells, chances.ravel(), self.level_from_eye, down)

    @property
    def free_chances(self) -> Chances | None:
        """(N, K, K) `ground_chances`, but unlikely in an object, and 0 in a dead facet."""
        chances, eye = self.ground_chances, self.image.eye
        if chances is None:
            return None
        scores = np.float32(0) * chances if self._thing_scores is None else self._thing_scores
        if scores.shape != chances.shape:
            chances, scores = map(np.ascontiguousarray, np.broadcast_arrays(chances, scores))
        least = least_score(1 if self._thing_scores is None else self._thing_scores.shape[1])
        cells = chances.reshape(len(eye), -1), scores.reshape(len(eye), -1), least
        lattice = self.image.coverage, eye.neighbours(REGION_FACETS)
        return free_of_things(*cells, *lattice).reshape(chances.shape)

    @cached_property
    def _thing_scores(self) -> Chances | None:
        """(N, K, K). A model that answers for whole facets has its objectness averaged in."""
        things = self.thing_chances
        if self.objectness is None or (things is not None and things.shape[1] > 1):
            return things
        regions = self.objectness[:, None, None].astype(np.float32)
        return regions if things is None else (things + regions) / 2

    def _cells(self, given: Chances | None, class_name: str) -> Chances | None:
        if (
            given is None
            and self.probabilities is not None
            and class_name in (self.class_names or ())
        ):
            assert self.class_names
            given = self.probabilities[:, None, None, self.class_names.index(class_name)]
        return None if given is None else np.ascontiguousarray(given, np.float32)
