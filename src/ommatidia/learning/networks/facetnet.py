"""FacetNet: one small network for classes and objectness on any eye.

Each facet is encoded on its own. The codes are pooled onto a chart, where the later blocks of
MobileNetV3 gather context. Each facet is then classified from that context and its own code,
and each of its cells from that and the filters that lie on it. The network never sees the lattice,
only the tables of `perception.charts`.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ommatidia.learning.networks.cpu_kernels import RELU
from ommatidia.learning.networks.cpu_layers import Depthwise, Linear, Pointwise, linear
from ommatidia.learning.networks.mobilenet import MobileBlock, conv_norm, depthwise_norm
from ommatidia.learning.networks.parts import Inputs, mix, tone, with_detail_gain
from ommatidia.perception.architecture import (
    DETAIL,
    DETAIL_GAIN,
    LEAST_WEIGHT,
    MEAN_GAIN,
    SEEN_WEIGHT,
    Dimensions,
    encoder_window,
)
from ommatidia.perception.spec import KINDS, ModelSpec


class FacetEncoder(nn.Module):
    """Filters over at most 3×3 overlapping windows of a facet, then one dense layer."""

    def __init__(self, size: int, dimensions: Dimensions) -> None:
        super().__init__()
        self.window, self.stride = encoder_window(size)
        places, filters, code = 1 if self.window == size else 9, dimensions.filters, dimensions.code
        self.filters = nn.Parameter(torch.randn(filters, self.window**2, 3) / (2 * self.window))
        self.bias = nn.Parameter(torch.zeros(filters))
        self.dense = Linear(places * filters, code, bias=False)
        self.norm = nn.BatchNorm1d(code)
        self.unseen = nn.Parameter(torch.zeros(code))
        self.to_cell = Linear(code, dimensions.cell)

    def kernel(self) -> tuple[Tensor, Tensor]:
        """The (filters, window, window × 3) weights for toned pixels, and their bias."""
        weight = with_detail_gain(self.filters, DETAIL_GAIN, MEAN_GAIN)
        return weight.reshape(len(weight), self.window, -1), self.bias - weight.sum(dim=(1, 2)) / 2

    def forward(self, pixels: Tensor, coverage: Tensor) -> tuple[Tensor, Tensor]:
        """(M, S, S, 3) linear light and (M,) coverage to (M, code), and each window's filters."""
        # Rows of RGB values as a grey image three times as wide, which spares a transpose.
        rows = tone(pixels).flatten(2)
        (weight, bias), window, stride = self.kernel(), self.window, self.stride
        if torch.compiler.is_exporting():
            filtered = functional.conv2d(rows[:, None], weight[:, None], bias, (stride, 3 * stride))
            filtered = filtered.relu().permute(0, 2, 3, 1).reshape(-1, len(weight))
        else:  # The same sums as one matrix product, whose gradient is several times as fast.
            windows = rows.unfold(1, window, stride).unfold(2, 3 * window, 3 * stride).flatten(3)
            filtered = linear(windows.flatten(0, 2), weight.flatten(1), bias).relu_()
        code = self.norm(self.dense(filtered.reshape(-1, self.dense.in_features)))
        return (code + (1 - coverage[:, None]) * self.unseen).relu(), filtered


class FineHead(nn.Module):
    """What answers for a facet's cells. When new, it gives each cell its facet's answer."""

    def __init__(self, cells: int, classes: int, dimensions: Dimensions) -> None:
        super().__init__()
        code = dimensions.code
        self.from_first, self.blend = Pointwise(dimensions.cell, code), Depthwise(code, 3)
        self.from_facet = Linear(code, cells * DETAIL)
        self.from_filters = Linear(dimensions.filters, DETAIL, bias=False)
        self.classifier = Linear(DETAIL, classes, bias=False)
        nn.init.zeros_(self.from_first.weight)
        nn.init.zeros_(self.classifier.weight)
        between = torch.tensor([0, 0.5, 0.5])  # After doubling each cell, this interpolates.
        self.blend.weight.data[:] = between.outer(between)

    def sharpen(self, context: Tensor, first: Tensor) -> Tensor:
        """The context on the whole chart, with the edges that the first blocks' map shows."""
        return self.blend(
            functional.interpolate(context, scale_factor=2.0) + self.from_first(first)
        )

    def forward(self, facets: Tensor, filtered: Tensor) -> Tensor:
        """(M, code) and (M K K, filters) to what each of the M K K cells adds to the logits."""
        detail = self.from_facet(facets).reshape(-1, self.classifier.in_features)
        detail = detail + self.from_filters(filtered)
        return self.classifier(detail.relu_())


class FacetNet(nn.Module):
    """Gives the heads of its spec, and for training `logits` (C, B, N, K K) and `context`."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.things = [spec.class_names.index(name) for name in spec.thing_classes]
        dimensions, classes = spec.dimensions, len(spec.class_names)
        code, context, self.sharp = dimensions.code, dimensions.context, dimensions.sharp
        self.band, self.encoder = spec.band, FacetEncoder(spec.size, dimensions)
        parts = dimensions.near, dimensions.far
        self.near, self.far = (nn.Sequential(*map(MobileBlock, shapes)) for shapes in parts)
        self.from_near, self.from_far = (conv_norm(part[-1].outputs, context) for part in parts)
        self.smooth = depthwise_norm(context, 3, 1, RELU)
        self.from_context, self.from_code = conv_norm(context, code), Linear(code, code)
        self.classifier = Linear(code, classes)
        self.fine = FineHead(spec.cells**2, classes, dimensions) if spec.cells > 1 else None
        self.kinds = Linear(code, len(KINDS)) if spec.kinds else None

    def forward(self, inputs: Inputs) -> Inputs:
        coverage = inputs["coverage"]
        batch, count = coverage.shape
        codes, filtered = self.encoder(inputs["pixels"].flatten(0, 1), coverage.flatten())

        cells = self.encoder.to_cell(codes)
        chart, seen = _to_charts(cells.reshape(batch, -1, cells.shape[1]), inputs)
        # On a band, which may be nearly empty, only the cells that see set the blocks' gates.
        whole, halved, quartered = (_shares(seen, n) if self.band else None for n in (1, 2, 4))
        for block in list(self.near)[: self.sharp]:
            chart = block(chart, whole)
        near = chart
        for block in list(self.near)[self.sharp :]:
            near = block(near, halved)
        far = near
        for block in self.far:
            far = block(far, quartered)
        far = functional.interpolate(self.from_far(far), scale_factor=2.0)
        context = self.smooth((self.from_near(near) + far).relu())
        around = self.from_context(context)
        around = self.fine.sharpen(around, chart) if self.fine else around

        facets = (_to_facets(around, inputs).flatten(0, 1) + self.from_code(codes)).relu()
        # Classes come first, since a softmax over a short last axis is slow.
        logits = self.classifier(facets).T.reshape(-1, batch, count, 1)
        if self.fine:
            logits = logits + self.fine(facets, filtered).T.reshape(
                logits.shape[0], batch, count, -1
            )
        outputs = {"logits": logits, "context": context}
        if self.kinds:
            outputs["kind_logits"] = self.kinds(facets).reshape(batch, count, -1)
        return outputs if self.training else outputs | self._heads(outputs, inputs)

    def _heads(self, outputs: Inputs, inputs: Inputs) -> Inputs:
        cells = outputs["logits"].softmax(0)
        classes = cells.mean(dim=3)
        heads = {"cells": cells.transpose(0, 1), "probabilities": classes.permute(1, 2, 0)}
        if self.things:
            things = sum((classes[index] for index in self.things[1:]), classes[self.things[0]])
            coverage, regions = inputs["coverage"], inputs["neighbours"]
            heads["objectness"] = _seen_mean(things[..., None], coverage, regions, None, 1e-6)[0][
                ..., 0
            ]
        if self.kinds:
            heads["kinds"] = outputs["kind_logits"].softmax(-1)
        return heads


def _seen_mean(
    values: Tensor, coverage: Tensor, table: Tensor, weights: Tensor | None, least: float
) -> tuple[Tensor, Tensor]:
    """`mix`, with each facet also weighted by its coverage, over the total weight; and that."""
    seen = coverage[..., None]
    total = mix(seen, table, weights)
    return mix(values * seen, table, weights) / total.clamp(min=least), total


def _to_charts(cells: Tensor, inputs: Inputs) -> tuple[Tensor, ...]:
    """(B, N, C) to (B K, C, H, W), each cell the mean of its seen facets; and their weight."""
    facets, weights = inputs["chart_facets"], inputs["chart_weights"]
    pooled = _seen_mean(
        cells, inputs["coverage"], facets.flatten(0, 2), weights.flatten(0, 2), LEAST_WEIGHT
    )
    return tuple(
        each.reshape(-1, *facets.shape[1:3], each.shape[2]).permute(0, 3, 1, 2) for each in pooled
    )


def _shares(weights: Tensor, side: int) -> Tensor:
    """How much of what a chart sees lies in each square of `side` cells."""
    seen = functional.avg_pool2d(weights.clamp(max=SEEN_WEIGHT), side) + 1e-6
    return seen / seen.sum(dim=(2, 3), keepdim=True)


def _to_facets(charts: Tensor, inputs: Inputs) -> Tensor:
    """(B K, C, H, W) to (B, N, C), by interpolation."""
    cells = charts.permute(0, 2, 3, 1).reshape(inputs["coverage"].shape[0], -1, charts.shape[1])
    return mix(cells, inputs["facet_cells"], inputs["facet_weights"])
