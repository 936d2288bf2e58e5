"""A training run's state on disk, from which it goes on exactly."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from ommatidia.errors import InputError, check_version
from ommatidia.files import whole_file

FORMAT_VERSION = 2


class Checkpoint:
    """The file beside a model in training. `run` says which run it belongs to."""

    def __init__(self, model: Path, run: dict[str, Any]) -> None:
        self.path, self._run = model.with_name(f"{model.name}.checkpoint"), json.dumps(run)

    def save(self, step: int, modules: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        tensors = {f"weights/{name}": value for name, value in modules.state_dict().items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        metadata = {"format_version": str(FORMAT_VERSION), "run": self._run, "step": str(step)}
        with whole_file(self.path) as partial:
            save_file({k: v.contiguous() for k, v in tensors.items()}, partial, metadata)

    def restore(self, modules: nn.Module, optimiser: torch.optim.Optimizer) -> int:
        """Load the state, and return how many steps are done: 0 if there is no checkpoint."""
        if not self.path.exists():
            return 0
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
        except SafetensorError:
            raise InputError(f"{self.path}: damaged; delete it to start again") from None
        check_version(self.path, metadata.get("format_version", 0), FORMAT_VERSION)
        saved, run = json.loads(metadata.get("run", "{}")), json.loads(self._run)
        # An eye is known by its geometry, so its name may change.
        if not saved or any(run.get(key) != saved[key] for key in saved.keys() - {"eye"}):
            raise InputError(
                f"{self.path}: belongs to an unfinished run with other settings or data; "
                "repeat that command, delete the file, or choose another output"
            )
        tensors, state = load_file(self.path), optimiser.state_dict()
        weights = {
            k.removeprefix("weights/"): v for k, v in tensors.items() if k.startswith("weights/")
        }
        # Format 1 lacks FacetNet's heads for cells and kinds, which start afresh.
        parameters = list(modules.named_parameters())
        places = [place for place, (name, _) in enumerate(parameters) if name in weights]
        for key, value in tensors.items():
            match key.split("/"):
                case ["optimiser", index, name]:
                    # In the parameter's own memory layout, which fused optimisers take for granted.
                    like = parameters[place := places[int(index)]][1]
                    alike = value.shape == like.shape
                    laid_out = torch.empty_like(like).copy_(value) if alike else value
                    state["state"].setdefault(place, {})[name] = laid_out
        modules.load_state_dict(modules.state_dict() | weights)
        optimiser.load_state_dict(state)
        return int(metadata["step"])
