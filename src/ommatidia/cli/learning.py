"""What `train`, `evaluate` and `label` share: their arguments, and showing progress."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ommatidia.cli.reporting import say
from ommatidia.errors import InputError
from ommatidia.learning.progress import Progress

Data = Annotated[list[Path], Argument(metavar="DATA...", help="Data sets to merge.")]
Weights = Annotated[
    list[str] | None,
    Option("--weight", metavar="SOURCE=W", help="Draw a source's photos W times as often."),
]
PhotoPlane = Annotated[
    float | None, Option(metavar="METRES", help="Take each photo as a plane this far.")
]
SensorFile = Annotated[
    Path | None, Option(metavar="TOML", help="Colour filters, noise and dead facets.")
]
PhotoFov = Annotated[
    float | None, Option(metavar="DEG", help="The photos are a pinhole's, this wide.")
]
PhotoFisheye = Annotated[
    float | None, Option(metavar="DEG", help="The photos are a fisheye's, this wide.")
]
PhotoRig = Annotated[
    Path | None, Option("--rig", metavar="RIG", help="The calibration of the photos' camera.")
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Threads = Annotated[int | None, Option(metavar="N", min=1, help="By default, one a core.")]

_LOG_EVERY_S = 30


def parse_weights(given: list[str] | None) -> dict[str, float]:
    """Each "SOURCE=W", alone or with commas between several."""
    weights = {}
    for text in ",".join(given or []).split(",") if given else []:
        source, _, number = text.rpartition("=")
        try:
            weights[source.strip()] = float(number)
        except ValueError:
            raise InputError(f"a weight is SOURCE=W, such as coco=3, not {text!r}") from None
    return weights


@contextmanager
def working(threads: int | None) -> Iterator[Progress]:
    """A progress bar on a terminal; elsewhere, a line now and then."""
    import torch
    from rich import progress
    from rich.console import Console

    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # They would break into ours.
    if threads:
        torch.set_num_threads(threads)
    console, logged_at = Console(stderr=True), -float("inf")
    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        tasks: dict[str, progress.TaskID] = {}

        def show(task: str, done: int, total: int) -> None:
            nonlocal logged_at
            stage = task.partition(",")[0]
            if stage not in tasks:
                tasks[stage] = bar.add_task(task, total=total, completed=done)
            bar.update(tasks[stage], description=task, completed=done)
            if bar.disable and (done == total or time.monotonic() - logged_at > _LOG_EVERY_S):
                say(f"{task}: {done}/{total}")
                logged_at = time.monotonic()

        try:
            yield show
        except KeyboardInterrupt:
            say("Stopped. The same command goes on from here.")
            raise
