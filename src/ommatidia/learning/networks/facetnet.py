"""FacetNet: one small network for classes and objectness on any eye.

Each facet is encoded on its own. The codes are pooled onto square charts, where the later blocks
of MobileNetV3-Small gather context, and each facet is then classified from that context and its
own code. The network never sees the lattice, only the tables of `eye.charts`.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ommatidia.learning.networks.mobilenet import Block, conv_norm, depthwise_norm
from ommatidia.learning.networks.parts import Inputs, mix, tone, with_detail_gain
from ommatidia.perception.architecture import (
    CELL,
    CODE,
    CONTEXT,
    DETAIL_GAIN,
    FAR,
    FILTERS,
    LEAST_WEIGHT,
    MEAN_GAIN,
    NEAR,
)
from ommatidia.perception.spec import THINGS, ModelSpec


class FacetEncoder(nn.Module):
    """Filters over at most 3×3 overlapping windows of a facet, then one dense layer."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.window, self.stride = size - 2 * (3 * size // 10), max(1, 3 * size // 10)
        places = 1 if self.window == size else 9
        self.filters = nn.Parameter(torch.randn(FILTERS, self.window**2, 3) / (2 * self.window))
        self.bias = nn.Parameter(torch.zeros(FILTERS))
        self.dense = nn.Linear(places * FILTERS, CODE, bias=False)
        self.norm = nn.BatchNorm1d(CODE)
        self.unseen = nn.Parameter(torch.zeros(CODE))
        self.to_cell = nn.Linear(CODE, CELL)

    def kernel(self) -> tuple[Tensor, Tensor]:
        """The (FILTERS, window, window × 3) weights for toned pixels, and their bias."""
        weight = with_detail_gain(self.filters, DETAIL_GAIN, MEAN_GAIN)
        return weight.reshape(FILTERS, self.window, -1), self.bias - weight.sum(dim=(1, 2)) / 2

    def forward(self, pixels: Tensor, coverage: Tensor) -> Tensor:
        """(M, S, S, 3) linear light and (M,) coverage to (M, CODE)."""
        # Rows of RGB values as a grey image three times as wide, which spares a transpose.
        rows = tone(pixels).flatten(2)
        (weight, bias), window, stride = self.kernel(), self.window, self.stride
        if torch.compiler.is_exporting():
            filtered = functional.conv2d(rows[:, None], weight[:, None], bias, (stride, 3 * stride))
            dense = self.dense.weight.unflatten(1, (-1, FILTERS)).transpose(1, 2).flatten(1)
        else:  # The same sums as one matrix product, whose gradient is several times as fast.
            windows = rows.unfold(1, window, stride).unfold(2, 3 * window, 3 * stride).flatten(3)
            filtered = functional.linear(windows.flatten(0, 2), weight.flatten(1), bias)
            dense = self.dense.weight
        code = self.norm(functional.linear(filtered.relu_().reshape(-1, dense.shape[1]), dense))
        return (code + (1 - coverage[:, None]) * self.unseen).relu()


class FacetNet(nn.Module):
    """Gives `probabilities` (B, N, C), and `objectness` (B, N) if a class is `things`."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.things = spec.class_names.index(THINGS) if spec.objectness else None
        self.encoder = FacetEncoder(spec.size)
        self.near = nn.Sequential(*map(Block, NEAR.values()))
        self.far = nn.Sequential(*map(Block, FAR.values()))
        self.from_near, self.from_far = conv_norm(48, CONTEXT), conv_norm(96, CONTEXT)
        self.smooth = depthwise_norm(CONTEXT, 3)
        self.from_context, self.from_code = conv_norm(CONTEXT, CODE), nn.Linear(CODE, CODE)
        self.classifier = nn.Linear(CODE, len(spec.class_names))

    def forward(self, inputs: Inputs) -> Inputs:
        coverage = inputs["coverage"]
        batch = coverage.shape[0]
        codes = self.encoder(inputs["pixels"].flatten(0, 1), coverage.flatten())
        near = self.near(_to_charts(self.encoder.to_cell(codes).reshape(batch, -1, CELL), inputs))
        far = functional.interpolate(self.from_far(self.far(near)), scale_factor=2.0)
        context = self.smooth((self.from_near(near) + far).relu()).relu()
        around = to_facets(self.from_context(context), inputs).flatten(0, 1)
        logits = self.classifier((around + self.from_code(codes)).relu())
        logits = logits.reshape(batch, -1, logits.shape[1])
        outputs = {"probabilities": logits.softmax(-1), "logits": logits, "context": context}
        if self.things is not None and not self.training:
            things = outputs["probabilities"][..., self.things, None]
            regions = inputs["neighbours"]
            outputs["objectness"] = _seen_mean(things, coverage, regions, None, 1e-6)[..., 0]
        return outputs


def _seen_mean(
    values: Tensor, coverage: Tensor, table: Tensor, weights: Tensor | None, least: float
) -> Tensor:
    """`mix`, with each facet also weighted by its coverage, over the total weight."""
    seen = coverage[..., None]
    return mix(values * seen, table, weights) / mix(seen, table, weights).clamp(min=least)


def _to_charts(cells: Tensor, inputs: Inputs) -> Tensor:
    """(B, N, C) to (B K, C, G, G): each cell is the weighted mean of its seen facets."""
    facets, weights = inputs["chart_facets"], inputs["chart_weights"]
    means = _seen_mean(
        cells, inputs["coverage"], facets.flatten(0, 2), weights.flatten(0, 2), LEAST_WEIGHT
    )
    return means.reshape(-1, *facets.shape[1:3], cells.shape[2]).permute(0, 3, 1, 2)


def to_facets(charts: Tensor, inputs: Inputs) -> Tensor:
    """(B K, C, G/2, G/2) to (B, N, C), by interpolation."""
    cells = charts.permute(0, 2, 3, 1).reshape(inputs["coverage"].shape[0], -1, charts.shape[1])
    return mix(cells, inputs["facet_cells"], inputs["facet_weights"])
