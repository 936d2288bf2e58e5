"""`ommatidia label`: fit the teacher, then write a model-labelled set."""

import csv
import json
import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.nn import functional

from ommatidia import __version__
from ommatidia.errors import InputError
from ommatidia.files import read_text, whole_file
from ommatidia.learning.data.classes import CLASS_NAMES
from ommatidia.learning.data.dataset import Dataset, open_dataset, unlabelled_photos
from ommatidia.learning.data.folder import MODEL_LABELLED
from ommatidia.learning.data.item import Item, read_photo
from ommatidia.learning.device import best_device
from ommatidia.learning.progress import Progress, silently
from ommatidia.learning.teacher import tuning
from ommatidia.learning.teacher.answers import (
    FORMAT_VERSION,
    TeacherAnswer,
    answer_path,
    save_answer,
)
from ommatidia.learning.teacher.backbone import BACKBONE, ROWS, Backbone
from ommatidia.learning.teacher.boxes import Detector
from ommatidia.learning.teacher.frames import save_frames
from ommatidia.learning.teacher.head import Head, Seen, fit_head
from ommatidia.learning.truth import of_no_kind
from ommatidia.learning.weighting import draw_chances
from ommatidia.media.frames import Damage
from ommatidia.media.images import list_images
from ommatidia.perception.spec import GROUND, Terms

_MOST_BOXED = 300, 1000
"""How many photos the detector sees, for the small teacher and for the large one."""
_WEIGHTS = "teacher.safetensors"
_GPU_THREADS = 4
_GROUND_ODDS = 1 / 3
"""A shipped teacher's chance of 0.75 becomes an even one."""


class SmallTeacher:
    """The frozen DINOv2-small and a fitted head."""

    at_once = 1

    def __init__(self, backbone: Backbone, head: Head, knows_kinds: bool) -> None:
        self._backbone, self._head = backbone, head.to(best_device()).eval()
        self._knows_kinds = knows_kinds

    @torch.inference_mode()
    def answer(self, photos: Sequence[NDArray[np.uint8]]) -> list[TeacherAnswer]:
        """The answer for each (H, W, 3) sRGB photo."""
        answers = []
        for photo in photos:
            features = torch.from_numpy(self._backbone(photo)).float().to(best_device())
            classes, kinds = (
                each[0].movedim(2, 0).softmax(0).movedim(0, 2)
                for each in self._head(features[None])
            )
            parts = [classes, self._head.summarise(features)] + [kinds] * self._knows_kinds
            answers.append(TeacherAnswer(*(part.half().cpu().numpy() for part in parts)))
        return answers


Teacher = SmallTeacher | tuning.LargeTeacher


def load_teacher(folder: Path) -> Teacher:
    """The teacher of a set that `label` wrote."""
    record = json.loads(read_text(folder / MODEL_LABELLED))
    classes, weights = len(record["class_names"]), load_file(folder / _WEIGHTS)
    if record["teacher"]["backbone"] == tuning.BACKBONE:
        teacher = tuning.LargeTeacher(classes, record["kinds"])
        teacher.load_state_dict(weights)
        return teacher.eval()
    head = Head(classes)
    head.load_state_dict(weights)
    return SmallTeacher(Backbone(folder / "features"), head, record["kinds"])


def label(
    data: Sequence[Path],
    out: Path,
    *,
    footage: Sequence[str] = (),
    every_s: float = 1,
    large: bool = False,
    steps: int = 2000,
    weights: Mapping[str, float] | None = None,
    seed: int = 0,
    progress: Progress = silently,
    on_damage: Callable[[Damage], object] = lambda _: None,
) -> int:
    """Label `footage` and the sets' `unlabelled/` photos into the folder `out`; return how many.

    The teacher is fitted on the sets' training photos, and its answers for those are kept too:
    they fill in void and partly labelled pixels. Run again, it goes on where it stopped.
    `large` tunes a larger teacher whole. Damaged frames are left out, and given to `on_damage`.
    """
    if steps < 1 or seed < 0 or not every_s >= 0:
        raise InputError("steps must be at least 1, and neither the seed nor the interval negative")
    dataset = open_dataset(data, "train")
    if any(item.model_labelled for item in dataset.items):
        raise InputError(f"{dataset.name}: the teacher learns from people's labels, not a model's")
    chances = draw_chances(dataset, weights or {})
    unlabelled = unlabelled_photos(data)
    if not unlabelled and not footage:
        raise InputError("nothing to label: give footage, or a set with an unlabelled/ folder")
    name, rows = (tuning.BACKBONE, tuning.ROWS) if large else (BACKBONE, ROWS)
    fit = {"steps": steps, "weights": dict(weights or {}), "seed": seed}
    _claim(out, dataset, {"backbone": name, "rows": rows, "data": dataset.fingerprint, **fit})

    images = out / "train" / "images"
    for photo in unlabelled:
        # The digest keeps apart different photos of one name.
        name = f"{photo.stem}.{answer_path(out, photo).stem[:8]}{photo.suffix}"
        with whole_file(images / name) as partial:
            shutil.copyfile(photo, partial)
    for source in footage:
        for _ in save_frames(source, images, every_s, on_damage):
            pass

    if not (out / _WEIGHTS).exists():
        _fit(out, dataset, chances, large, steps, seed, progress)
    fresh = sorted(path for path in images.iterdir() if not path.name.startswith("."))
    _answer_all(out, [item.image_path for item in dataset.items], fresh, progress)
    return len(fresh)


def label_by_shipped_teacher(out: Path, terms: Terms, progress: Progress = silently) -> None:
    """Make a model-labelled set of the photos in `out/train/images`, by a teacher that ships.

    Its coarse patches take thin and low things for ground, so its odds of ground are lowered.
    """
    _mark(out, Dataset(CLASS_NAMES, []), {"backbone": BACKBONE, "rows": ROWS, "shipped": terms})
    weights = load_file(Path(__file__).parent / "heads" / f"{terms}.safetensors")
    weights["classify.3.bias"][CLASS_NAMES.index(GROUND)] += math.log(_GROUND_ODDS)
    with whole_file(out / _WEIGHTS) as partial:
        save_file(weights, partial)
    _answer_all(out, [], list_images(out / "train" / "images"), progress)


def _answer_all(out: Path, labelled: list[Path], fresh: list[Path], progress: Progress) -> None:
    """Keep the teacher's answer for every photo, and draw a mask for each fresh one."""
    teacher, photos = load_teacher(out), labelled + fresh
    masks = {path: out / "train" / "labels" / f"{path.stem}.png" for path in fresh}

    def answer_some(first: int) -> int:
        files = {path: answer_path(out, path) for path in photos[first : first + teacher.at_once]}
        due = [p for p, file in files.items() if not (file.exists() and masks.get(p, p).exists())]
        pixels = list(map(read_photo, due))
        for path, photo, answer in zip(due, pixels, teacher.answer(pixels), strict=True):
            save_answer(files[path], answer)
            if path in masks:
                with whole_file(masks[path]) as partial:
                    Image.fromarray(likeliest_classes(answer, *photo.shape[:2])).save(partial)
        return min(first + teacher.at_once, len(photos))

    # A GPU answers faster than one thread can read and write.
    threads = _GPU_THREADS if best_device().type != "cpu" and teacher.at_once > 1 else 1
    with ThreadPoolExecutor(threads) as pool:
        for done in pool.map(answer_some, range(0, len(photos), teacher.at_once)):
            progress("Labelling", done, len(photos))


def likeliest_classes(answer: TeacherAnswer, height: int, width: int) -> NDArray[np.uint8]:
    """(H, W) class indices."""
    coarse = torch.from_numpy(answer.probabilities).float().permute(2, 0, 1)[None]
    fine = functional.interpolate(coarse, (height, width), mode="bilinear")[0]
    return fine.permute(1, 2, 0).numpy().argmax(axis=2).astype(np.uint8)


def _claim(out: Path, dataset: Dataset, teacher: dict[str, object]) -> None:
    """Mark `out` as model-labelled before anything else is in it, unless it holds other work."""
    marker = out / MODEL_LABELLED
    if marker.exists():
        if json.loads(read_text(marker)).get("teacher") != teacher:
            raise InputError(f"{out}: labelled by another teacher; choose a new folder")
    elif out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: not empty; choose a new folder")
    _mark(out, dataset, teacher)


def _mark(out: Path, dataset: Dataset, teacher: dict[str, object]) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "class_names": list(dataset.class_names),
        "kinds": bool(dataset.thing_classes),
        "teacher": teacher,
    }
    with whole_file(out / MODEL_LABELLED) as partial:
        partial.write_text(json.dumps({**record, "ommatidia": __version__}, indent=2))
    with (
        whole_file(out / "classes.csv") as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        rows = [
            (i, name, dataset.roles.get(name, "")) for i, name in enumerate(dataset.class_names)
        ]
        csv.writer(file).writerows([("value", "class", "role"), *rows])


def _has_things_of_no_kind(item: Item, things: NDArray[np.bool_]) -> bool:
    return bool(of_no_kind(item.meanings, item.kinds, things)[item.load_mask()].mean() > 0.08)


def _find_boxes(
    out: Path,
    dataset: Dataset,
    chances: NDArray[np.float64],
    most: int,
    seed: int,
    progress: Progress,
) -> dict[int, NDArray[np.float16]]:
    """The detector's boxes for some photos with things of no stated kind, by their index."""
    things, detector = np.isin(dataset.class_names, dataset.thing_classes), Detector(out / "boxes")
    boxes: dict[int, NDArray[np.float16]] = {}
    # A random order in which the photos that are drawn most come first.
    draws = np.random.default_rng(seed).exponential(size=len(dataset)) / (chances + 1e-30)
    for index in draws.argsort() if things.any() else ():
        if len(boxes) < most and _has_things_of_no_kind(dataset.items[index], things):
            boxes[index] = detector(dataset.items[index].load()[0])
            progress("Finding people and vehicles", len(boxes), most)
    return boxes


def _fit(
    out: Path,
    dataset: Dataset,
    chances: NDArray[np.float64],
    large: bool,
    steps: int,
    seed: int,
    progress: Progress,
) -> None:
    boxes, done = _find_boxes(out, dataset, chances, _MOST_BOXED[large], seed, progress), count(1)

    def advance() -> None:
        progress("Fitting the teacher", next(done), steps)

    fitted: torch.nn.Module
    if large:
        fitted = tuning.tune(dataset, chances, boxes, steps, seed, out, advance)
    else:
        backbone, files = Backbone(out / "features"), []
        for item in dataset.items:
            files.append(backbone.file(item.load()[0]))
            progress("Reading the labelled photos", len(files), len(dataset))
        fitted = fit_head(
            dataset.items,
            chances,
            np.isin(dataset.class_names, dataset.thing_classes),
            lambda index: Seen(np.load(files[index]), boxes.get(index)),
            steps,
            seed,
            advance,
        )
    with whole_file(out / _WEIGHTS) as partial:
        save_file({k: v.contiguous() for k, v in fitted.state_dict().items()}, partial)
