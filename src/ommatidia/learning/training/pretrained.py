"""MobileNet's ImageNet weights on the lattice, as FacetNet's starting point.

The later blocks are copied. The first ones cannot be, because they look across facets; so the
facet encoder is fitted to give, from one facet, what they give for that cell of a plain photo.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ommatidia.colour import linear_from_srgb
from ommatidia.learning.networks.facetnet import FacetNet
from ommatidia.learning.networks.mobilenet import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    MobileBlock,
    published_front,
    published_weights,
)
from ommatidia.learning.progress import Progress
from ommatidia.learning.training.batches import Batches
from ommatidia.learning.training.canvas import place, warp
from ommatidia.perception.spec import ModelSpec

_SIDE, _STRIDE, _FACET_PX = 160, 8, 10
_PHOTOS = 4


def start_from_mobilenet(
    network: FacetNet, spec: ModelSpec, batches: Batches, steps: int, seed: int, progress: Progress
) -> None:
    """Set the weights of a new FacetNet."""
    dimensions, size = spec.dimensions, spec.size
    weights = published_weights(dimensions)
    for name, block in zip(dimensions.kept, [*network.near, *network.far], strict=True):
        assert isinstance(block, MobileBlock)
        block.take(weights, name, dimensions.published[name])
    front, encoder = published_front(dimensions, weights), network.encoder
    optimiser = torch.optim.AdamW(encoder.parameters(), 1e-2, weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    random = np.random.default_rng(seed)
    for step in range(steps):
        photos = [batches.draw(random).photo for _ in range(_PHOTOS)]
        placements = (place(len(p), p.shape[1], "light", random) for p in photos)
        frames = [
            warp(p, at, (_SIDE, _SIDE), 180)[0] for p, at in zip(photos, placements, strict=True)
        ]
        srgb = np.stack(frames) / np.float32(255)
        with torch.no_grad():
            wanted = front(torch.from_numpy((srgb - IMAGENET_MEAN) / IMAGENET_STD).movedim(3, 1))
        wanted = wanted[:, :, 1:, 1:].movedim(1, 3).flatten(0, 2)
        facets = _cut_facets(torch.from_numpy(linear_from_srgb(srgb)), size)
        given = encoder.to_cell(encoder(facets, torch.ones(len(facets)))[0])
        functional.smooth_l1_loss(given, wanted, beta=2).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        progress("Fitting the encoder to MobileNet's", step + 1, steps)


def _cut_facets(light: Tensor, size: int) -> Tensor:
    """(B, H, W, 3) to (M, S, S, 3): a facet on each of MobileNet's cells but the first ones."""
    start = _STRIDE - _FACET_PX // 2
    facets = light[:, start:, start:].unfold(1, _FACET_PX, _STRIDE).unfold(2, _FACET_PX, _STRIDE)
    facets = facets.flatten(0, 2)
    if size != _FACET_PX:
        facets = functional.adaptive_avg_pool2d(facets, size)
    return facets.movedim(1, 3).contiguous()
