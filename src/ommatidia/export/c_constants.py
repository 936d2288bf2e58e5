"""The generated part of the C file: its dimensions, its tables and the memory that they take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.colour import linear_from_srgb
from ommatidia.export.c_network import CNetwork
from ommatidia.export.c_text import Constant, braces, initialiser, number, string
from ommatidia.export.placement import FacetPlaces
from ommatidia.geometry import Floats, bearing_deg
from ommatidia.network.architecture import LEAST_WEIGHT, SEEN_WEIGHT
from ommatidia.network.graph import UNSEEN
from ommatidia.perception import featureless, ground, objects
from ommatidia.perception.cells import FacetCells, facet_cells
from ommatidia.perception.model import Network
from ommatidia.perception.spec import REGION_FACETS
from ommatidia.sampling.sampler import Sampler

# Generous for a Cortex-M7 at -O2.
_CODE_BYTES, _STACK_BYTES = 24_000, 6_000
_TYPE_BYTES = {"float": 4, "Bearing": 4, "Share": 2, "uint16_t": 2, "uint8_t": 1}
"""For each number of the initialiser."""
_OBJECTS = 16
"""The estimate of RAM has room for this many."""
_GREY_PIXELS_A_FACET = 5
"""Motion reduces the frame until a facet is about this wide."""


@dataclass(frozen=True, eq=False)
class Design:
    """A network on one eye and one camera: all that the C code leaves open."""

    net: CNetwork
    network: Network
    sampler: Sampler
    placement: FacetPlaces
    level_from_rig: Floats
    prefix: str

    @cached_property
    def interface(self) -> dict[str, int]:
        """The header's macros, without their prefix."""
        spec, lens = self.network.spec, self.sampler.rig.cameras[0].lens
        return {
            "WIDTH": lens.width,
            "HEIGHT": lens.height,
            "FACETS": len(self.sampler.eye),
            "CELLS": spec.cells**2,
            "CLASSES": len(spec.class_names),
            "SECTORS": 360 // ground.SECTOR_DEG,
            "HAS_OBJECTNESS": spec.objectness and bool(spec.thing_classes),
            "HAS_GROUND": bool(spec.ground_classes),
            "HAS_THINGS": bool(spec.thing_classes),
            "HAS_KINDS": False,
        } | {f"HAS_{head.name.upper()}": True for head in self.net.heads}

    @cached_property
    def sizes(self) -> dict[str, int]:
        charts, rows, columns, cell_shares = self._tables["chart_facets"].shape
        width, height, facets = (self.interface[key] for key in ("WIDTH", "HEIGHT", "FACETS"))
        by_facets = round(self._frame_pixels * self.sampler.eye.size / _GREY_PIXELS_A_FACET)
        by_memory = math.ceil(math.sqrt(width * height / max(32_000, 60 * facets)))
        reduction = min(max(by_facets, by_memory), width, height)
        width, height = width // reduction, height // reduction
        depths = min(max((min(width, height) // 12).bit_length(), 1), 4)
        return self.net.sizes(rows, columns) | {
            "CHARTS": charts,
            "CELL_SHARES": cell_shares,
            "FACET_SHARES": self._tables["facet_cells"].shape[1],
            "REGION_SHARES": min(REGION_FACETS, facets),
            "PAIRS": len(self._touching),
            "SECTOR_DEG": ground.SECTOR_DEG,
            "REDUCTION": reduction,
            "DEPTHS": depths,
            "PYRAMID": sum((width >> depth) * (height >> depth) for depth in range(depths)),
        }

    @property
    def thresholds(self) -> dict[str, float]:
        """Those of free ground and objects are the library's own."""
        grey_pixel_deg = self.sampler.eye.pitch_deg * self.sizes["REDUCTION"] / self._frame_pixels
        values = {
            "LIKELY": ground.LIKELY,
            "SURE": ground.SURE,
            "WALL_DEG": ground.WALL_DEG,
            "TILTED_COLUMNS": ground.TILTED_COLUMNS,
            "FARTHEST_DEG": ground.FARTHEST_DEG,
            "FAR_DEG": ground.FAR_DEG,
            "HALFWAY_DEG": ground.HALFWAY_DEG,
            "BLOCKED_DEG": ground.BLOCKED_DEG,
            "THRESHOLD": objects.least_score(self.network.spec.cells),
            "LEAST_CONTRAST": featureless.LEAST_CONTRAST,
            "FOOTING": objects.FOOTING,
            "TURN_TOLERANCE": math.radians(grey_pixel_deg / 3),
        }
        return {name: float(value) for name, value in values.items()}

    @cached_property
    def constants(self) -> list[Constant]:
        """The definition of every table."""
        return [*self._of_camera(), *self._of_network(), *self._of_charts(), *self._of_cells()]

    @property
    def flash_bytes(self) -> int:
        """A little over what a Cortex-M7 needs for the code and the constants."""
        return _CODE_BYTES + sum(each.flash_bytes for each in self.constants)

    @property
    def ram_bytes(self) -> int:
        """A little over the static arrays, the stack and one of each kind of result."""
        n = self.sizes | self.interface
        facets, cells, chart = n["FACETS"], n["FACETS"] * n["CELLS"], n["ROWS"] * n["COLUMNS"]
        kept = facets * (n["CODE"] + 8)
        if n["CELLS"] > 1:
            kept += cells * n["DETAIL"] + facets * 8 + 4 * n["CELLS"] * n["DETAIL"]
        else:
            kept += n["CHARTS"] * chart // 4 * (n["CODE"] + 8)
        maps = sum(
            chart // share * (2 * n[channels] + 4)
            for share, channels in ((1, "CELL"), (4, "NEAR_CHANNELS"), (16, "FAR_CHANNELS"))
        )
        planes = 16 * (n["ROWS"] + 4) * (n["COLUMNS"] + 4) + 4 * chart
        block = planes + n["MOST_HIDDEN"] + 8 * n["MOST_CHANNELS"]
        scratch = max(block, 12 * 360, 4 * cells, 12 * facets) + 10 * n["MOST_CHANNELS"]
        encoder = 6 * (3 * n["SIZE"] ** 2 + n["WINDOW"] ** 2 + n["WINDOWS"] ** 2 * n["FILTERS"])
        further = sum(head.channels for head in self.net.heads)
        answers = facets * (n["CLASSES"] + n["HAS_OBJECTNESS"] + further + 2)
        answers += cells * (n["HAS_GROUND"] + n["HAS_THINGS"]) + 3 * n["SECTORS"] + 8 * _OBJECTS
        stack = _STACK_BYTES + 16 * n["COLUMNS"] + 8 * n["CLASSES"]
        return stack + kept + maps + scratch + encoder + 2 * n["PYRAMID"] + 4 * answers

    @property
    def _tables(self) -> dict[str, NDArray[Any]]:
        return self.network.tables(self.sampler.eye)

    @property
    def _cells(self) -> FacetCells:
        return facet_cells(self.sampler.eye, self.network.spec.cells)

    @property
    def _touching(self) -> NDArray[np.int32]:
        """C has no empty arrays, and a cell that touches itself changes nothing."""
        return self._cells.touching if len(self._cells.touching) else np.zeros((1, 2), np.int32)

    @cached_property
    def _frame_pixels(self) -> float:
        """How many of the frame's pixels a facet's pixel usually spans."""
        position, _, coverage, _ = self.placement
        slopes = position[coverage == coverage.max()][:, :, [0, 1], [1, 0]]
        return float(np.median(np.sqrt(abs(np.linalg.det(slopes))))) or 1.0

    def _of_camera(self) -> Iterator[Constant]:
        eye, (camera,) = self.sampler.eye, self.sampler.rig.cameras
        position, seen, coverage, _ = self.placement
        bits = np.packbits(seen.reshape(len(eye), -1), axis=1, bitorder="little")
        facets = braces(
            braces([initialiser(terms), number(share), initialiser(row)])
            for terms, share, row in zip(position, coverage, bits, strict=True)
        )
        each_facet = 4 * (18 + 1 + -(-bits.shape[1] // 4))
        yield Constant(f"static const Facet facets[] = {facets};", len(eye) * each_facet)
        yield _array("float linear_from_srgb[]", linear_from_srgb(np.arange(256) / 255))

        axes = np.stack([eye.step_x, eye.step_y, eye.directions], axis=1)
        axes = axes @ self.sampler.rig_from_eye.T
        bearings = np.stack(bearing_deg(axes[:, 2]), axis=1)
        text = f"const float {self.prefix}_bearings_deg[][2] = {initialiser(bearings)};"
        yield Constant(text, 4 * bearings.size)
        yield _array("float facet_axes[][3][3]", axes)
        # A mask or a lens's rim stands still in the frame, so a window on one is not followed.
        window = (np.indices((11, 11)).reshape(2, -1).T - 5) * self.sizes["REDUCTION"] - 0.5
        clear = camera.unproject(position[:, None, :, 0, 0] + window)[1].all(axis=1)
        yield _array("uint8_t is_followed[]", clear & (coverage == 1))

    def _of_network(self) -> Iterator[Constant]:
        spec = self.network.spec
        names = braces(map(string, spec.class_names))
        text = f"const char *const {self.prefix}_class_names[] = {names};"
        yield Constant(text, sum(len(name.encode()) + 8 for name in spec.class_names))
        for role, classes in (("ground", spec.ground_classes), ("thing", spec.thing_classes)):
            if classes:
                yield _array(f"uint8_t is_{role}[]", np.isin(spec.class_names, classes))
        yield _array("float unseen[]", self.network.weights[UNSEEN])
        yield from self.net.constants()

    def _of_charts(self) -> Iterator[Constant]:
        """A fixed camera gives a fixed coverage, so FacetNet's weighted means are fixed too."""
        tables, coverage = self._tables, self.placement.coverage
        weights = coverage[tables["chart_facets"]] * tables["chart_weights"]
        totals = weights.sum(axis=3, keepdims=True)
        weights = weights / np.maximum(totals, LEAST_WEIGHT)
        yield _shares("cell_shares[][CELL_SHARES]", tables["chart_facets"], weights)
        yield _shares(
            "facet_shares[][FACET_SHARES]", tables["facet_cells"], tables["facet_weights"]
        )
        if self.interface["HAS_OBJECTNESS"]:
            weights = coverage[tables["neighbours"]]
            weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-6)
            yield _shares("region_shares[][REGION_SHARES]", tables["neighbours"], weights)

        seen = np.minimum(totals[0], SEEN_WEIGHT)
        seen = seen if self.network.spec.band else np.ones_like(seen)
        for side in self.net.gated_sides:
            shares = seen.reshape(len(seen) // side, side, -1, side).mean(axis=(1, 3)) + 1e-6
            yield _array(f"float gate_shares_{side}[]", shares.ravel() / shares.sum())

    def _of_cells(self) -> Iterator[Constant]:
        has, cells, each = self.interface, self._cells, self.interface["CELLS"]
        *bearings, upward = cells.bearings(self.level_from_rig @ self.sampler.rig_from_eye)
        if has["HAS_GROUND"] or has["HAS_THINGS"]:
            yield _array("Bearing cells[]", np.stack(bearings, axis=1))
            yield _array("float cell_sizes_deg[]", cells.sizes_deg[::each])
        if has["HAS_GROUND"]:
            yield _array("float cell_slacks_deg[]", cells.slack_deg[::each])
            yield _array("uint16_t upward[]", upward)
            seen = self.placement.coverage > 0
            seeing = seen[self.sampler.eye.neighbours(REGION_FACETS)].sum(axis=1)
            yield _array("uint8_t is_dead[]", ~seen & (seeing >= ground.SEEING_AROUND_DEAD))
            regions = featureless.even_regions(self.sampler.eye)
            is_whole = (self.placement.coverage[regions] == 1).all(axis=1, keepdims=True)
            yield _array("uint16_t regions[][9]", regions * is_whole)
        if has["HAS_THINGS"]:
            yield _array("uint16_t touching[][2]", self._touching)


def _array(declaration: str, values: NDArray[Any]) -> Constant:
    size = values.size * _TYPE_BYTES[declaration.split()[0]]
    return Constant(f"static const {declaration} = {initialiser(values)};", size)


def _shares(name: str, indices: NDArray[Any], weights: NDArray[Any]) -> Constant:
    pairs = np.stack([indices, np.rint(weights * 65535).astype(int)], axis=-1)
    return _array(f"Share {name}", pairs.reshape(-1, *pairs.shape[-2:]))
