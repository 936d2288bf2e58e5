"""The training loop."""

import hashlib
import math
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ommatidia import __version__
from ommatidia.errors import InputError
from ommatidia.eye.eye import Eye
from ommatidia.files import protect
from ommatidia.learning.data.dataset import Dataset
from ommatidia.learning.device import best_device
from ommatidia.learning.model_file import build_network, save_model, start_from
from ommatidia.learning.networks.facetnet import FacetNet
from ommatidia.learning.networks.parts import Inputs
from ommatidia.learning.progress import Progress, silently
from ommatidia.learning.recipe import NETWORKS, SCRATCH, Recipe, pace
from ommatidia.learning.teacher.answers import answer_folders, knows_kinds
from ommatidia.learning.training.batches import Batches
from ommatidia.learning.training.checkpoint import Checkpoint
from ommatidia.learning.training.feed import feed, relit, spliced
from ommatidia.learning.training.losses import CEOnetLoss, FacetNetLoss, SegNetLoss
from ommatidia.learning.training.pretrained import start_from_mobilenet
from ommatidia.learning.training.soap import Soap
from ommatidia.learning.training.views import facing_part
from ommatidia.learning.truth import stated_kinds
from ommatidia.network.architecture import CELLS_ACROSS
from ommatidia.perception.model import Network, model_path
from ommatidia.perception.spec import THINGS, ModelSpec

_SAVE_EVERY_S = 30
_FROZEN, _SETTLING_BATCHES = 0.12, 100
"""FacetNet's last share of the steps has fixed statistics, taken over up to this many batches."""


def describe(recipe: Recipe, eye: Eye, dataset: Dataset) -> ModelSpec:
    """The model that this recipe would make. Refuses an eye or classes that it cannot learn."""
    things, heads = dataset.thing_classes, NETWORKS[recipe.network].heads
    classes, facetnet = "classes" in heads, "cells" in heads
    if not classes and not things:
        raise InputError(
            f"{recipe.network} learns from a class named {THINGS!r}, or with the role thing, "
            "which the data lack"
        )
    kinds = any(stated_kinds(item.kinds).any() for item in dataset.items)
    part = facing_part(eye)
    spec = ModelSpec(
        network=recipe.network,
        size=eye.size,
        pitch_deg=round(part.pitch_deg, 4),
        spacing_deg=round(part.spacing_deg, 4),
        gaussian=eye.acceptance_deg is not None,
        class_names=dataset.class_names if classes else (),
        objectness="objectness" in heads and bool(things),
        cells=CELLS_ACROSS if facetnet and eye.size > CELLS_ACROSS else 1,
        band=facetnet,
        kinds=facetnet and (kinds or any(map(knows_kinds, answer_folders(dataset)))),
        ground_classes=dataset.ground_classes if classes else (),
        thing_classes=things if classes else (),
        region_layers=recipe.region_layers,
        large=recipe.large,
    )
    if reason := spec.misfit(part):
        raise InputError(f"{recipe.network} cannot learn on the eye {eye.name}: {reason}")
    return spec


def train(
    recipe: Recipe, eye: Eye, dataset: Dataset, out: Path, progress: Progress = silently
) -> ModelSpec:
    """Train a network, and write it to a file.

    A checkpoint is kept beside `out` until the end. After a kill, the same call goes on from it,
    and on a CPU ends with the same weights. Decoded photos go to a nameless scratch file there, at
    about 0.3 MB each.

    Where a label stands for several classes, the loss takes the sum of their probabilities. Void
    pixels stay out of it, and ground or not counts a second time. In a model-labelled set, FacetNet
    learns from the teacher's chances and not from its masks: they fill in void pixels, share out a
    label of several classes, and make up 15% of every other target. A second loss draws FacetNet's
    context toward the teacher's features.

    FacetNet's optimiser is SOAP (Vyas et al., 2024). A matrix of MobileNet's blocks learns at the
    rate times 2.5 times its own root mean square, since at the full rate those blocks forget
    ImageNet. For the last 12% of a run of 100 steps or more, the normalisation is fixed at its
    means over all views. SegNet's first layer stores its weights for detail at a quarter of their
    scale, and CEOnet's dense layers have batch normalisation. Both speed up training, and leave the
    loaded networks as the papers describe them.

    Args:
        recipe: The network and its settings.
        eye: The eye to train for. Of a wide one, the facets within 42° of straight ahead are used.
            If the photos' lens is known, FacetNet learns on the eye that fits it.
        dataset: The training photos.
        out: An .onnx file.
        progress: Told how far each stage has come.

    Returns:
        What the file's metadata says of the model.
    """
    check_output(out, recipe.start)
    spec = describe(recipe, eye, dataset)
    lenslet = None if eye.diameter_um is None else np.array([eye.diameter_um, eye.wavelength_nm])
    models = {"start": recipe.start} | (
        {"answers_of": recipe.answers_of} if recipe.answers_of else {}
    )
    run = {
        "recipe": recipe.to_dict() | {key: Path(name).name for key, name in models.items()},
        "eye": Path(eye.name).name,
        "layout": _digest(eye.rays()),
        "optics": [_digest(a) for a in (eye.origins, eye.acceptance_deg, lenslet) if a is not None],
        "data": dataset.fingerprint,
        "photos": len(dataset),
        "model_labelled_photos": sum(item.model_labelled for item in dataset.items),
    }
    parents = {Network(name).spec.terms for name in models.values() if name not in ("", SCRATCH)}
    terms = next((each for each in ("research", None, "open") if each in parents), None)
    spec = replace(spec, made={**run, "terms": terms, "ommatidia": __version__})
    checkpoint = Checkpoint(out, run)
    torch.manual_seed(recipe.seed)
    network = build_network(spec)
    answers = answer_folders(dataset) if spec.band else []
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(buffering=0, dir=out.parent) as scratch:
        loss, batches = _loss(recipe, spec), Batches(recipe, spec, eye, dataset, answers, scratch)
        if not checkpoint.path.exists():
            _initialise(network, spec, recipe, batches, progress)
        learner = _Learner(recipe, network, loss)
        start, saved_at = checkpoint.restore(learner.modules, learner.optimiser), time.monotonic()
        for done, value in learner.run(batches, start):
            if not math.isfinite(value):
                raise InputError(f"training diverged by step {done}; lower the learning rate")
            if done == recipe.steps or time.monotonic() - saved_at > _SAVE_EVERY_S:
                checkpoint.save(done, learner.modules, learner.optimiser)
                saved_at = time.monotonic()
            progress(f"Training, loss {value:.3f}", done, recipe.steps)
    save_model(network.cpu(), spec, out)
    checkpoint.path.unlink()
    return spec


class _Learner:
    """A network, its loss and their optimiser, on the best device."""

    def __init__(self, recipe: Recipe, network: nn.Module, loss: nn.Module) -> None:
        self._recipe, self._network, self._device = recipe, network, best_device()
        self.modules = nn.ModuleDict({"network": network, "loss": loss})
        self.modules.to(self._device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.optimiser = _optimiser(recipe, self.modules)

    def run(self, batches: Batches, start: int) -> Iterator[tuple[int, float]]:
        """Take the steps from `start` on. With each new batch, yield their count and loss."""
        recipe, device, make = self._recipe, self._device, batches.__getitem__
        freezes = isinstance(self._network, FacetNet) and recipe.steps >= 100
        frozen_from = recipe.steps - int(_FROZEN * recipe.steps) * freezes
        if batches.rehearsed:  # Its answers rest on the statistics that it has.
            frozen_from = -1
        steps, loss = range(start, recipe.steps), torch.zeros(())
        for step, batch in zip(steps, feed(make, steps, recipe.repeats, device), strict=True):
            # Only now that the next batch is made, so that a GPU need not be waited for.
            if step > start and step % recipe.repeats == 0:
                yield step, loss.item()
            if step == frozen_from:
                count = min(recipe.steps // 10, _SETTLING_BATCHES)
                self._settle(feed(make, range(step + 1, step + 1 + count), 1, device))
            if step == max(frozen_from, start):
                for norm in self._norms():
                    norm.eval()
            # On the CPU, a run that goes on after a kill then varies its batches the same way.
            torch.default_generator.manual_seed(hash((recipe.seed, step)) % 2**32)
            self.optimiser.param_groups[0]["lr"] = recipe.learning_rate * pace(step, recipe.steps)
            loss = self._step(batch)
        yield recipe.steps, loss.item()

    def _step(self, batch: Inputs) -> Tensor:
        recipe, batch = self._recipe, batch | {"pixels": batch["pixels"].float()}
        if recipe.repeats > 1 and recipe.augment != "none":
            batch = relit(batch)
            batch = spliced(batch) if recipe.augment == "full" and "across" in batch else batch
        value: Tensor = self.modules["loss"](self._network(batch), batch)
        value.backward()
        nn.utils.clip_grad_norm_(self.modules.parameters(), 2.0, foreach=True)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return value.detach()

    def _norms(self) -> list[nn.BatchNorm1d | nn.BatchNorm2d]:
        kinds = nn.BatchNorm1d, nn.BatchNorm2d
        return [each for each in self._network.modules() if isinstance(each, kinds)]

    @torch.no_grad()
    def _settle(self, batches: Iterable[Inputs]) -> None:
        """Set the normalisations' statistics to their means over these batches.

        Each is of one view, so a network would else lean on statistics that it never has in use.
        """
        for norm in self._norms():
            norm.reset_running_stats()
            norm.momentum = None
        for batch in batches:
            self._network(batch | {"pixels": batch["pixels"].float()})


def check_output(out: Path, start: str) -> None:
    """Refuse a path that a model cannot be written to, or that is the model to `start` from."""
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"{out}: a model is written to an .onnx file")
    if start not in ("", SCRATCH):
        protect([model_path(start)], out)


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(array.round(6).tobytes()).hexdigest()[:16]


def _initialise(
    network: nn.Module, spec: ModelSpec, recipe: Recipe, batches: Batches, progress: Progress
) -> None:
    if recipe.start not in ("", SCRATCH):
        start_from(recipe.start, network, spec)
    elif not recipe.start and isinstance(network, FacetNet):
        steps = min(recipe.steps // 4 + 1, 1200)
        start_from_mobilenet(network, spec, batches, steps, recipe.seed, progress)


def _loss(recipe: Recipe, spec: ModelSpec) -> nn.Module:
    if recipe.loss == "cross-entropy":
        return FacetNetLoss(spec)
    return SegNetLoss() if recipe.loss == "mse" else CEOnetLoss(recipe.loss)


def _optimiser(recipe: Recipe, modules: nn.Module) -> torch.optim.Optimizer:
    name, network = NETWORKS[recipe.network].optimiser, modules.get_submodule("network")
    if name == "SOAP":
        assert isinstance(network, FacetNet)
        return Soap(modules.parameters(), [*network.near.parameters(), *network.far.parameters()])
    if name == "RMSprop":
        return torch.optim.RMSprop(modules.parameters(), foreach=True)
    return torch.optim.AdamW(modules.parameters(), betas=(0.9, 0.99), weight_decay=0.02, fused=True)
