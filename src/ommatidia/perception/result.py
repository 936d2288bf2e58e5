"""What a model makes of one compound image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ommatidia.perception.ground import FreeGround, find_free_ground
from ommatidia.perception.objects import Object, find_objects
from ommatidia.perception.spec import THINGS
from ommatidia.sampling.image import CompoundImage


@dataclass(frozen=True, eq=False)
class Perception:
    """Classes and objectness per facet. A head that the model lacks is `None`."""

    image: CompoundImage
    class_names: tuple[str, ...] | None
    probabilities: NDArray[np.float32] | None
    """(N, C), each row summing to 1; NaN for a facet that sees nothing."""
    objectness: NDArray[np.float32] | None
    """(N,) of the region around each facet, 0 to 1; NaN for a facet that sees nothing."""

    @property
    def classes(self) -> NDArray[np.intp] | None:
        """(N,) index of each facet's likeliest class; -1 for a facet that sees nothing."""
        if self.probabilities is None:
            return None
        return np.where(self.image.coverage > 0, self.probabilities.argmax(axis=1), -1)

    @cached_property
    def objects(self) -> tuple[Object, ...] | None:
        """Groups of touching facets that score one half or more, the best first.

        A facet's score is the mean of its objectness and its probability of the class `things`,
        or the one of them that the model gives. With neither, there is no answer.
        """
        cues = [] if self.objectness is None else [self.objectness]
        if self.probabilities is not None and self.class_names and THINGS in self.class_names:
            cues.append(self.probabilities[:, self.class_names.index(THINGS)])
        if not cues:
            return None
        scores = np.add.reduce(cues) / len(cues)
        return find_objects(self.image.eye, scores, self.image.rig_from_eye)

    @cached_property
    def free_ground(self) -> FreeGround | None:
        """How far the ground reaches in each direction; `None` without a class named `ground`."""
        classes, image = self.classes, self.image
        if classes is None or not self.class_names or "ground" not in self.class_names:
            return None
        ground = classes == self.class_names.index("ground")
        return find_free_ground(image.eye, ground, image.coverage > 0, image.rig_from_eye)
