"""The generated part of the C file: its dimensions, its tables and the memory that they take."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ommatidia.colour import linear_from_srgb
from ommatidia.export.c_text import braces, initialiser, number, string, unnamed_array
from ommatidia.export.placement import Placement
from ommatidia.export.quantised import Block, Layer, QuantisedNet
from ommatidia.geometry import Floats
from ommatidia.perception.architecture import LEAST_WEIGHT
from ommatidia.perception.spec import THINGS

# Generous for a Cortex-M7 at -O2.
_CODE_BYTES, _STACK_BYTES = 10_000, 5_000


@dataclass(frozen=True, eq=False)
class Design:
    """A network on one eye: all that decides how much memory the C code needs."""

    net: QuantisedNet
    class_names: tuple[str, ...]
    size: int
    tables: dict[str, NDArray[Any]]
    """From `Network.tables`. They have `neighbours` only if the model has objectness."""

    @cached_property
    def sizes(self) -> dict[str, int]:
        charts, side, _, cell_shares = self.tables["chart_facets"].shape
        sizes = self.net.sizes(self.size, side) | {
            "CHARTS": charts,
            "CELL_SHARES": cell_shares,
            "FACET_SHARES": self.tables["facet_cells"].shape[1],
        }
        if "neighbours" in self.tables:
            sizes["REGION_SHARES"] = self.tables["neighbours"].shape[1]
            sizes["THINGS"] = self.class_names.index(THINGS)
        return sizes

    @property
    def flash_bytes(self) -> int:
        """A little over what a Cortex-M7 needs for the code and the constants."""
        layers = sum(each.weights.size + 8 * each.outputs for each in self.net.all_layers())
        shares = sum(4 * each.size for each in self.tables.values() if each.dtype.kind == "i")
        each_facet = 4 * (18 + 1 + 2) + 4 * -(-(self.size**2) // 32)
        names = sum(len(name.encode()) + 8 for name in self.class_names)
        return _CODE_BYTES + layers + shares + self._facets * each_facet + names + 4 * 256

    @property
    def ram_bytes(self) -> int:
        """A little over the static arrays, the stack and one result."""
        n = self.sizes
        each_facet = n["CODE"] + n["CELL"] + 16 + 4 * (len(self.class_names) + 1)
        coarse = n["COARSE"] ** 2 * (n["CHARTS"] * (n["CODE"] + 8) + 4 * n["CONTEXT"])
        block = 5 * n["MOST_MAP"] + n["MOST_HIDDEN"] + 13 * n["SIDE"] ** 2 + 16 * n["MOST_CHANNELS"]
        encoder = 15 * n["SIZE"] ** 2 + 3 * n["WINDOW"] ** 2
        return _STACK_BYTES + self._facets * each_facet + coarse + block + encoder

    @property
    def _facets(self) -> int:
        return len(self.tables["facet_cells"])

    def constants(self, placement: Placement, bearings_deg: Floats, prefix: str) -> str:
        """The definition of every table, for facets that lie so in the frame."""
        names = braces(map(string, self.class_names))
        public = {
            f"char *const {prefix}_class_names[]": names,
            f"float {prefix}_bearings_deg[][2]": initialiser(bearings_deg),
        }
        private = {
            "float linear_from_srgb[]": initialiser(linear_from_srgb(np.arange(256) / 255)),
            "Facet facets[]": _facets(placement),
            **self._shares(placement.coverage),
            "float unseen[]": initialiser(self.net.unseen),
            **{f"Layer {name}": _layer(layer) for name, layer in self.net.layers.items()},
            "Block near_blocks[]": braces(map(_block, self.net.near)),
            "Block far_blocks[]": braces(map(_block, self.net.far)),
        }
        lines = [f"const {name} = {value};" for name, value in public.items()]
        lines += [f"static const {name} = {value};" for name, value in private.items()]
        return "\n\n".join(lines)

    def _shares(self, coverage: Floats) -> dict[str, str]:
        """A fixed camera gives a fixed coverage, so FacetNet's weighted means are fixed too."""

        def mean_of_seen(facets: NDArray[Any], weights: Any, least: float) -> str:
            weights = coverage[facets] * weights
            return _shares(facets, weights / np.maximum(weights.sum(-1, keepdims=True), least))

        tables = self.tables
        shares = {
            "Share cell_shares[][CELL_SHARES]": mean_of_seen(
                tables["chart_facets"], tables["chart_weights"], LEAST_WEIGHT
            ),
            "Share facet_shares[][FACET_SHARES]": _shares(
                tables["facet_cells"], tables["facet_weights"]
            ),
        }
        if "neighbours" in tables:
            regions = mean_of_seen(tables["neighbours"], 1, 1e-6)
            shares["Share region_shares[][REGION_SHARES]"] = regions
        return shares


def _shares(indices: NDArray[Any], weights: NDArray[Any]) -> str:
    pairs = np.stack([indices, np.rint(weights * 65535).astype(int)], axis=-1)
    return initialiser(pairs.reshape(-1, *pairs.shape[-2:]))


def _facets(placement: Placement) -> str:
    return braces(
        braces(
            [
                initialiser(position),
                number(coverage),
                initialiser(np.packbits(seen, bitorder="little")),
            ]
        )
        for position, seen, coverage in zip(*placement, strict=True)
    )


def _layer(layer: Layer) -> str:
    arrays: list[NDArray[Any]] = [layer.weights, layer.steps, layer.biases]
    return braces([f"{layer.outputs}, {layer.inputs}", *map(unnamed_array, arrays)])


def _block(block: Block) -> str:
    fields = {"stride": block.stride, "activation": "HARD_SWISH" if block.hardswish else "RELU"}
    fields |= {name: _layer(layer) for name, layer in block.layers.items()}
    return braces(f".{name} = {value}" for name, value in fields.items())
