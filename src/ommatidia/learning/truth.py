"""What a mask says about each facet, and about the region around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ommatidia.learning.data.classes import CLASS_NAMES
from ommatidia.perception.spec import THINGS

MIN_LABELLED = 0.5
"""A facet or region counts when at least this share of its pixels is labelled."""

Shares = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class ThingTruth:
    """How much of each facet, or of each region, is objects."""

    share: Shares
    """(N,) share of objects among the pixels known to be an object or not; 0 with none known."""
    known: Shares
    """(N,) share of all pixels that are known to be an object or not."""

    @property
    def counts(self) -> NDArray[np.bool_]:
        """(N,): which take part in losses and scores."""
        return self.known >= MIN_LABELLED - 1e-6

    def over_regions(self, neighbours: NDArray[np.int64]) -> "ThingTruth":
        """The mean over each row of (N, k) facets, in which each known pixel has one vote."""
        known = self.known[neighbours].mean(axis=1)
        things = (self.share * self.known)[neighbours].mean(axis=1)
        return ThingTruth(_ratio(things, known), known)


@dataclass(frozen=True, eq=False)
class FacetTruth:
    """The labels that fall on each of N facets."""

    value_shares: Shares
    """(N, V) share of each label value among the labelled pixels; all 0 with none labelled."""
    labelled: Shares
    """(N,) share of pixels that are labelled."""
    meanings: NDArray[np.bool_]
    """(V, C): the classes that each value may stand for."""
    class_names: Sequence[str] = CLASS_NAMES
    thing_classes: Sequence[str] = (THINGS,)

    @classmethod
    def from_labels(
        cls,
        ids: NDArray[np.uint8],
        meanings: NDArray[np.bool_],
        class_names: Sequence[str] = CLASS_NAMES,
        thing_classes: Sequence[str] = (THINGS,),
    ) -> Self:
        """Count (N, S, S) mask values. Any value past the last row of `meanings` is void."""
        facets, values = len(ids), len(meanings)
        bins = np.minimum(ids.reshape(facets, -1), values) + np.arange(facets)[:, None] * (
            values + 1
        )
        tally = np.bincount(bins.ravel(), minlength=facets * (values + 1)).reshape(facets, -1)
        pixels = (tally[:, :values] * meanings.any(axis=1)).astype(np.float32)
        labelled = pixels.sum(axis=1)
        shares = _ratio(pixels, labelled[:, None])
        return cls(shares, labelled / bins.shape[1], meanings, class_names, thing_classes)

    @property
    def counts(self) -> NDArray[np.bool_]:
        """(N,): which facets take part in losses and scores."""
        return self.labelled >= MIN_LABELLED

    @property
    def exact(self) -> bool:
        """Whether every label here stands for one class."""
        return not self.value_shares[:, self.meanings.sum(axis=1) > 1].any()

    @property
    def values(self) -> NDArray[np.intp]:
        """(N,) each facet's most frequent label value; the lowest on a tie."""
        return self.value_shares.argmax(axis=1)

    @property
    def classes(self) -> NDArray[np.intp]:
        """(N,) each facet's class; -1 if it does not count, or its value stands for several."""
        class_of = np.where(self.meanings.sum(axis=1) == 1, self.meanings.argmax(axis=1), -1)
        return np.where(self.counts, class_of[self.values], -1)

    @property
    def things(self) -> ThingTruth:
        """Objects per facet. Nothing is known in a set without a class of things."""
        column = np.array([name in self.thing_classes for name in self.class_names])
        if not column.any():
            return ThingTruth(np.zeros_like(self.labelled), np.zeros_like(self.labelled))
        may_be, may_not = (self.meanings[:, c].any(axis=1) for c in (column, ~column))
        known = self.value_shares[:, may_be != may_not].sum(axis=1)
        things = self.value_shares[:, may_be & ~may_not].sum(axis=1)
        return ThingTruth(_ratio(things, known), known * self.labelled)

    def regions(self, neighbours: NDArray[np.int64]) -> ThingTruth:
        """Objects in the region around each facet, given `eye.neighbours(REGION_FACETS)`."""
        return self.things.over_regions(neighbours)


def surely(meanings: NDArray[np.bool_], classes: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """(257,) which mask values stand for some of these (C,) classes, and for no other."""
    found = np.zeros(257, bool)
    found[: len(meanings)] = meanings.any(axis=1) & ~meanings[:, ~classes].any(axis=1)
    return found


def stated_kinds(kinds: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Of the (V, 3) kinds that each mask value may be, the one that it is, if that is stated."""
    return kinds & (kinds.sum(axis=1, keepdims=True) == 1)


def of_no_kind(
    meanings: NDArray[np.bool_], kinds: NDArray[np.bool_], things: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """(257,) which mask values are surely things, of a kind that is not stated."""
    found = surely(meanings, things)
    found[: len(kinds)] &= ~stated_kinds(kinds).any(axis=1)
    return found


def _ratio(part: Shares, whole: Shares) -> Shares:
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)
