"""The teacher's head, which turns DINOv2's features into classes, and its fit to frozen ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from ommatidia.learning.data.item import Item
from ommatidia.learning.device import best_device
from ommatidia.learning.networks.cpu_layers import Depthwise, Linear
from ommatidia.learning.teacher.backbone import WIDTH
from ommatidia.learning.teacher.boxes import kinds_in_boxes
from ommatidia.learning.truth import of_no_kind, stated_kinds, surely
from ommatidia.perception.spec import KINDS

FINER = 2
"""The head answers on a grid this many times as fine as the backbone's."""
COMPONENTS = 64
_HIDDEN, _FINE = 192, 48
_SAMPLES = 3
_BATCH = 8


class Seen(NamedTuple):
    """What the frozen networks make of one photo."""

    features: NDArray[np.float16]
    boxes: NDArray[np.float16] | None


class Head(nn.Module):
    """Features (B, rows, columns, width) to logits of classes and kinds, FINER times as fine."""

    mean: Tensor
    components: Tensor

    def __init__(self, classes: int, width: int = WIDTH) -> None:
        super().__init__()
        self.reduce, self.whole = Linear(width, _HIDDEN), nn.Linear(width, _HIDDEN)
        self.around, self.narrow = Depthwise(_HIDDEN, 3), Linear(_HIDDEN, _FINE)
        self.classify = nn.Sequential(
            nn.GELU(), Linear(_FINE, _FINE), nn.GELU(), Linear(_FINE, classes + len(KINDS))
        )
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("components", torch.zeros(width, COMPONENTS))

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        whole = self.whole(features.mean(dim=(1, 2), keepdim=True))
        x = functional.gelu(_each_cell(self.reduce, features) + whole)
        x = _each_cell(self.narrow, x + self.around(x.movedim(3, 1)).movedim(1, 3))
        # Interpolating draws smooth edges, where several answers for each patch would draw stripes.
        x = functional.interpolate(x.movedim(3, 1), scale_factor=FINER, mode="bilinear")
        logits = _each_cell(self.classify, x.movedim(1, 3))
        return logits[..., : -len(KINDS)], logits[..., -len(KINDS) :]

    def find_components(self, features: Tensor) -> None:
        """Take the axes for `summarise` from a sample of (M, width) features."""
        variances, axes = torch.linalg.eigh(features.T.cov().cpu())
        self.mean.copy_(features.mean(0))
        # Half whitened: the weaker components count, without their noise taking over.
        self.components.copy_((axes * variances.clamp(min=1e-6) ** -0.25)[:, -COMPONENTS:])

    def summarise(self, features: Tensor) -> Tensor:
        """The features' leading principal components, (..., COMPONENTS)."""
        return (features - self.mean) @ self.components


def _each_cell(layer: nn.Module, grids: Tensor) -> Tensor:
    return layer(grids.flatten(0, 2)).unflatten(0, grids.shape[:3])


def fit_head(
    items: Sequence[Item],
    chances: NDArray[np.float64],
    things: NDArray[np.bool_],
    seen_in: Callable[[int], Seen],
    steps: int,
    seed: int,
    advance: Callable[[], Any],
) -> Head:
    """Fit a head to labelled photos drawn by `chances`. `things` says which classes are."""
    torch.manual_seed(seed)
    random, device = np.random.default_rng(seed), best_device()
    head = Head(items[0].meanings.shape[1]).to(device)
    optimiser = torch.optim.AdamW(head.parameters(), 2e-3, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    first_features = []
    for step in range(steps):
        for index in random.choice(len(items), _BATCH, p=chances):
            item, seen = items[index], seen_in(index)
            features = torch.from_numpy(seen.features).float()
            if step < 100:
                first_features.append(features.flatten(0, 1)[::5].clone())
            kept = torch.from_numpy((random.random(WIDTH) > 0.1) / np.float32(0.9))
            logits = head((features * kept).to(device)[None])
            classes, kinds = (each[0].movedim(2, 0) for each in logits)
            shares = _value_shares(item, *classes.shape[1:])
            allowed = _tensor(item.meanings) @ classes.softmax(0).flatten(1)
            loss = -(_tensor(shares).flatten(0, 1).T * (allowed + 1e-6).log()).sum()
            true_kinds = _tensor(_kind_shares(item, shares, things, seen.boxes)).movedim(2, 0)
            loss = loss - (true_kinds * kinds.log_softmax(0)).sum()
            (loss / classes[0].numel() / _BATCH).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        advance()
    head.find_components(torch.cat(first_features))
    return head.eval()


def _tensor(array: NDArray[Any]) -> Tensor:
    return torch.tensor(array, dtype=torch.float32, device=best_device())


def _kind_shares(
    item: Item, shares: NDArray[Any], things: NDArray[np.bool_], boxes: NDArray[np.float16] | None
) -> NDArray[Any]:
    """(rows, columns, 3) how much of each cell is of each kind, by the mask or else the boxes."""
    is_thing, stated = surely(item.meanings, things)[: len(item.meanings)], stated_kinds(item.kinds)
    known = shares @ (stated & is_thing[:, None])
    if boxes is None:
        return known
    unstated = shares @ of_no_kind(item.meanings, item.kinds, things)[: len(stated)]
    return known + unstated[..., None] * kinds_in_boxes(boxes, *unstated.shape)


def _value_shares(item: Item, rows: int, columns: int) -> NDArray[Any]:
    """(rows, columns, V) how much of each cell has each label value."""
    size = (columns * _SAMPLES, rows * _SAMPLES)
    mask = np.asarray(Image.fromarray(item.load_mask()).resize(size, Image.Resampling.NEAREST))
    values = len(item.meanings)
    cell = np.add.outer(np.arange(size[1]) // _SAMPLES * columns, np.arange(size[0]) // _SAMPLES)
    bins = cell * (values + 1) + np.minimum(mask, values)
    tally = np.bincount(bins.ravel(), minlength=rows * columns * (values + 1))
    return tally.reshape(rows, columns, -1)[..., :values] / _SAMPLES**2
