"""Batches on their way to the device: made in other processes, and shown more than once.

A GPU learns from photos many times as fast as the processors can warp and sample them.
"""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ommatidia.errors import InputError
from ommatidia.learning.networks.parts import Inputs

Arrays = dict[str, NDArray[Any]]

_KEPT = 128
"""Repeated batches come from among this many of the newest."""
_SPLICED = 0.35
_FACET_AXES = {"pixels": 1, "coverage": 1, "kinds": 1, "shares": 2, "several": 2}


def stacked(photos: Sequence[Arrays]) -> Arrays:
    """One batch from the arrays of each of its photos."""
    return {name: np.stack([each[name] for each in photos]) for name in photos[0]}


def feed(
    make: Callable[[int], Arrays], steps: range, repeats: int, device: torch.device
) -> Iterator[Inputs]:
    """The batch of each step, on the device. Each `make(number)` serves about `repeats` steps."""
    lag = _KEPT * (repeats - 1) // repeats
    numbers = range(max(steps.start // repeats - lag, 0), (steps.stop - 1) // repeats + 1)
    workers = _workers(device)
    if workers and numbers:
        make(numbers[0])  # Here the kernels are compiled once, and not in every worker.
    loader = DataLoader(
        _Made(make, halved=device.type != "cpu"),
        batch_size=None,
        sampler=numbers,
        num_workers=workers,
        pin_memory=workers > 0 and device.type == "cuda",
        multiprocessing_context="fork" if workers else None,
    )
    made, kept = zip(numbers, loader, strict=True), dict[int, Inputs]()
    for step in steps:
        newest, showing = divmod(step, repeats)
        while newest not in kept:
            number, batch = next(made)
            if isinstance(batch, InputError):
                raise batch
            kept.pop(number - lag - 1, None)
            kept[number] = {
                name: each.to(device, non_blocking=True) for name, each in batch.items()
            }
        yield kept[newest - showing * _KEPT // repeats % (newest + 1)]


def _workers(device: torch.device) -> int:
    """How many processes make batches. They are forked, and so share the decoded photos."""
    forks = device.type != "cpu" and "fork" in multiprocessing.get_all_start_methods()
    return (torch.get_num_threads() - 1) * forks


class _Made(Dataset[Inputs | InputError]):
    def __init__(self, make: Callable[[int], Arrays], halved: bool) -> None:
        self._make, self._halved = make, halved

    def __getitem__(self, number: int) -> Inputs | InputError:
        try:
            arrays = self._make(number)
        except InputError as error:
            return error  # Raised in a worker, its message would become a traceback.
        batch = {
            name: torch.from_numpy(array if array.flags.writeable else array.copy())
            for name, array in arrays.items()
        }
        if self._halved and "pixels" in batch:
            batch["pixels"] = batch["pixels"].half()
        return batch


def relit(batch: Inputs) -> Inputs:
    """The batch with another exposure, white balance and contrast for each photo."""
    pixels = batch["pixels"]
    draws = torch.randn(len(pixels), 1, 1, 1, 5, device=pixels.device)
    gains = (0.2 * draws[..., :1] + 0.06 * draws[..., 1:4]).exp()
    contrast = (0.1 * draws[..., 4:]).exp()
    grey = 0.18
    # By logarithms, since a CPU takes three times as long over a power.
    powers = pixels.clamp(min=1e-12).log_().mul_(contrast).exp_()
    return batch | {"pixels": powers.mul_(gains * grey ** (1 - contrast))}


def spliced(batch: Inputs) -> Inputs:
    """FacetNet's batch, in which some photos have an upright strip of the photo before them.

    `across` (N,) is each facet's place from left to right, from 0 to 1.
    """
    across, count = batch["across"], len(batch["pixels"])
    chance, middle, width = torch.rand(3, count, 1, device=across.device)
    taken = (chance < _SPLICED) & (abs(across - middle) < 0.08 + 0.35 * width)

    def splice(values: Tensor, where: Tensor, axis: int) -> Tensor:
        shape = [count] + [1] * (values.ndim - 1)
        shape[axis] = -1
        return torch.where(where.reshape(shape), values.roll(1, 0), values)

    mixed = {
        name: splice(batch[name], taken, a) for name, a in _FACET_AXES.items() if name in batch
    }
    if "features" in batch:
        context = taken[:, batch["chart_facets"][0, ::2, ::2, 0].flatten()]
        mixed |= {name: splice(batch[name], context, 1) for name in ("features", "feature_weights")}
    return batch | mixed
