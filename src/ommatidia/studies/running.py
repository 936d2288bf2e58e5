"""What a worker does with a network: train and score it, or time a few of its steps."""

import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch.utils.flop_counter import FlopCounterMode

from ommatidia.eye.eye import Eye
from ommatidia.learning.evaluation import evaluate
from ommatidia.learning.evaluation.scores import Tally
from ommatidia.learning.model_file import build_network
from ommatidia.learning.recipe import SCRATCH
from ommatidia.learning.training import train
from ommatidia.perception.model import Model
from ommatidia.perception.spec import ModelSpec
from ommatidia.studies.trial import Outcome, Trial

_WARM_UP_STEPS, _TIMED_STEPS = 2, 3


def finish_trial(trial: Trial, out: Path) -> None:
    """Finish a trial from wherever it stopped. Of two processes that try, one waits."""
    with FileLock(trial.folder(out) / "lock"):
        if trial.outcome_path(out).exists():
            return
        model = trial.model_path(out)
        if not model.exists():
            train(trial.recipe, trial.eye, trial.training.unchanged(), model)
        # What a kill may have left: our own and safetensors' partial files, or a spent checkpoint.
        for pattern in (".partial-*", ".tmp*", "*.checkpoint"):
            for leftover in trial.folder(out).glob(pattern):
                leftover.unlink()
        _score(trial, Model.load(model)).write(trial.outcome_path(out))


def _score(trial: Trial, model: Model) -> Outcome:
    recipe, test = trial.recipe, trial.test.unchanged()
    score = partial(evaluate, model, trial.eye, test, plane_m=recipe.plane_m, sensor=recipe.sensor)
    common, own = score(scored_on=trial.common, training=trial.training.dataset), score()
    by_source = {
        "classes": common.classes,
        "commonest": common.commonest,
        "objectness": common.objectness,
        "own classes": own.classes,
        "own objectness": own.objectness,
    }
    return Outcome(
        *network_cost(model.networks[0].spec, trial.eye),
        {"classes": list(common.classes), "objectness": list(common.objectness)},
        {name: Tally.joined(each.values()) for name, each in by_source.items() if each},
    )


def network_cost(spec: ModelSpec, eye: Eye) -> tuple[int, int]:
    """A network's parameters, and its multiply-adds for one frame of this eye."""
    network, shape = build_network(spec).eval(), (1, len(eye), eye.size, eye.size)
    inputs = {name: torch.tensor(table) for name, table in spec.tables(eye).items()}
    inputs |= {"pixels": torch.ones(*shape, 3), "valid": torch.ones(shape, dtype=torch.bool)}
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network(inputs | {"coverage": torch.ones(shape[:2])})
    return sum(each.numel() for each in network.parameters()), counter.get_total_flops() // 2


class _Timed(Exception):
    """Stops a training run that has been timed."""


def step_seconds(trial: Trial) -> float:
    """How long one optimiser step takes here, once its photos are decoded."""
    steps, times = _WARM_UP_STEPS + _TIMED_STEPS, []

    def clock(task: str, done: int, total: int) -> None:
        times.append(time.perf_counter())
        if done == steps:
            raise _Timed

    recipe = replace(trial.recipe, steps=steps + 1, weights={}, start=SCRATCH)
    dataset = trial.training.dataset
    few = replace(dataset, items=dataset.items[:: len(dataset) // 4 + 1])
    with tempfile.TemporaryDirectory() as folder, suppress(_Timed):
        train(recipe, trial.eye, few, Path(folder) / "model.onnx", clock)
    return float(np.median(np.diff(times)[-_TIMED_STEPS:]))
