"""What a model file says of itself, and what its graph needs to know of an eye."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ommatidia.camera.rig import Rig
from ommatidia.errors import InputError, check_version
from ommatidia.eye.eye import Eye
from ommatidia.geometry import angle_deg
from ommatidia.network.architecture import LARGE, SMALL, Dimensions
from ommatidia.network.graph import Graph, facetnet
from ommatidia.perception.charts import lay_band, lay_squares

METADATA_KEY = "ommatidia"
FORMAT_VERSION = 2
THINGS = "things"
"""The class whose pixels are objects."""
GROUND = "ground"
"""The class that a robot can drive on."""
Kind = Literal["person", "vehicle", "other"]
KINDS: tuple[Kind, ...] = ("person", "vehicle", "other")

Terms = Literal["open", "research"]
"""Those of the shipped weights: the MIT licence, or non-commercial research only."""
_RESEARCH_STARTS = ("facetnet", "facetnet-large", "segnet", "ceonet")
"""The shipped models from before a file stated its terms."""

REGION_FACETS = 9
"""A region is a facet and its nearest neighbours: `eye.neighbours(REGION_FACETS)`."""

_FINEST, _COARSEST = 0.4, 3.5
"""The pitches and spacings that a model takes, as multiples of those that it was trained on."""
_MOST_MAGNIFIED = 10_000
"""A finer eye of up to this many facets is read as a magnified view, as through a long lens."""
_MOST_CELLS_APART, _LARGEST_CELLS = 1.7, 1.5


@dataclass(frozen=True)
class ModelSpec:
    """A network and the kind of facet that it was made for. It holds no eye."""

    network: str
    size: int
    pitch_deg: float
    spacing_deg: float
    gaussian: bool
    class_names: tuple[str, ...]
    """Empty for a model without classes."""
    objectness: bool
    channels: int = 3
    region_layers: int = 4
    large: bool = False
    """Whether FacetNet has the large `dimensions`."""
    cells: int = 1
    """How many answers it gives across a facet."""
    band: bool = False
    """Whether FacetNet runs on one level band. Those of format 1 run on several square charts."""
    kinds: bool = False
    """Whether it tells people and vehicles from other things."""
    ground_classes: tuple[str, ...] = ()
    thing_classes: tuple[str, ...] = ()
    made: dict[str, Any] = field(default_factory=dict, compare=False)
    """How it was trained: recipe, data, terms and version."""

    @property
    def terms(self) -> Terms | None:
        """Those of the shipped model that it is or descends from, if any."""
        start = self.made.get("recipe", {}).get("start")
        terms: Terms | None = self.made.get("terms")
        return terms or ("research" if start in _RESEARCH_STARTS else None)

    @property
    def dimensions(self) -> Dimensions:
        """FacetNet's dimensions."""
        return LARGE if self.large else SMALL

    @property
    def graph(self) -> Graph:
        """FacetNet's operations and heads."""
        heads = (("kinds", len(KINDS)),) * self.kinds
        return facetnet(self.size, len(self.class_names), self.cells, self.large, heads)

    @cached_property
    def heads(self) -> list[str]:
        """The names of the graph's outputs."""
        present = {
            "probabilities": self.class_names,
            "objectness": self.objectness,
            "cells": self.cells > 1,
        }
        further = self.graph.of("softmax") if self.has_charts else []
        return [name for name in present if present[name]] + [head.name for head in further]

    @property
    def needs_grid(self) -> bool:
        """Whether it reads only eyes whose facets form a square grid."""
        return self.network == "segnet"

    @property
    def has_charts(self) -> bool:
        """Whether it pools the facets onto charts, as FacetNet does."""
        return self.network == "facetnet"

    @property
    def cell_deg(self) -> float:
        """The square lattice step that suits it: facets abut, if those it learnt nearly did."""
        return min(max(self.size * self.pitch_deg, self.spacing_deg), 1.15 * self.spacing_deg)

    def eye_for(
        self, rig: Rig | Sequence[Rig], facets: int | None = None, look: ArrayLike = (0, 0, 0)
    ) -> Eye:
        """`Eye.fit` with facets of its own kind, or if it needs rings, enough to cover that."""
        eye = Eye.fit(
            rig,
            facets,
            size=self.size,
            pitch_deg=self.pitch_deg,
            spacing_deg=self.cell_deg,
            look=look,
            acute=self.band and not self.gaussian,
        )
        if self.needs_grid:
            reach_deg = angle_deg(eye.directions, [0, 0, 1]).max()
            stride_deg = self.cell_deg * eye.pitch_deg / self.pitch_deg
            rings = min(round(reach_deg / stride_deg), int(179 / stride_deg))
            eye = Eye.rings(rings, stride_deg, self.size, eye.pitch_deg)
        return eye.with_optics(acceptance_deg=eye.pitch_deg) if self.gaussian else eye

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str, where: object) -> Self:
        try:
            fields = json.loads(text)
            version = int(fields.pop("format_version"))
            if version == 1:  # Its classes have their roles by name.
                for key, name in (("ground_classes", GROUND), ("thing_classes", THINGS)):
                    fields[key] = [name] * (name in fields["class_names"])
            if version <= FORMAT_VERSION:
                lists = ("class_names", "ground_classes", "thing_classes")
                spec = cls(**fields | {key: tuple(fields[key]) for key in lists})
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{where}: not a model that `ommatidia train` wrote") from None
        check_version(where, version, FORMAT_VERSION)
        return spec

    def misfit(self, eye: Eye) -> str | None:
        """Why this model cannot read that eye, or `None` if it can."""
        gaussian = eye.acceptance_deg is not None
        if (eye.size, gaussian) != (self.size, self.gaussian):
            made_for, given = _optics(self.size, self.gaussian), _optics(eye.size, gaussian)
            return f"it takes {made_for}, not {given}"
        scale = eye.pitch_deg / self.pitch_deg
        if scale > _COARSEST or (scale < _FINEST and len(eye) > _MOST_MAGNIFIED):
            return f"it takes about {self.pitch_deg:.2g}° a pixel, not {eye.pitch_deg:.2g}°"
        if self.needs_grid and eye.grid is None:
            return "it takes a square grid of facets, such as rings of 8, 16, 24 and so on"
        least = _FINEST * min(scale, 1)
        if len(eye) > 1 and not least <= eye.spacing_deg / self.spacing_deg <= _COARSEST:
            return (
                f"it takes facets about {self.spacing_deg:.2g}° apart, not {eye.spacing_deg:.2g}°"
            )
        return None

    def tables(self, eye: Eye) -> dict[str, NDArray[Any]]:
        """The graph's inputs that depend only on the eye.

        The cells of FacetNet's chart grow with the eye's pitch, and are larger for a sparse eye.
        """
        if self.needs_grid:
            assert eye.grid is not None
            return {"grid": eye.grid, "cell_of_facet": np.argsort(eye.grid, axis=None)}
        tables: dict[str, NDArray[Any]] = {}
        if self.objectness:
            tables["neighbours"] = eye.neighbours(REGION_FACETS)
        if self.has_charts:
            scale, sparse_deg = eye.pitch_deg / self.pitch_deg, eye.spacing_deg / _MOST_CELLS_APART
            if self.band:
                cell_deg = max(self.cell_deg * min(scale, _LARGEST_CELLS), sparse_deg)
                charts = lay_band(eye, cell_deg, 2 if self.cells == 1 else 1)
            else:
                cell_deg = max(self.spacing_deg * min(scale / _FINEST, 1), sparse_deg)
                charts = lay_squares(eye, cell_deg)
            tables |= charts._asdict()
        return tables


def _optics(size: int, gaussian: bool) -> str:
    return "Gaussian receptors" if gaussian else f"facets of {size}×{size} pixels"
