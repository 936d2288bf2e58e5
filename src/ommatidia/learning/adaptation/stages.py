"""`ommatidia adapt`: read the footage, label it, render rooms, train, and show the result."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ommatidia.camera.rig import Rig
from ommatidia.drawing.saving import save_picture
from ommatidia.errors import InputError, check_positive
from ommatidia.eye.eye import Eye
from ommatidia.files import is_our_picture, protect, read_text, whole_file
from ommatidia.learning.adaptation.hindsight import Hindsight, corrected
from ommatidia.learning.adaptation.sheet import draw_sheet
from ommatidia.learning.data.dataset import Dataset, open_dataset
from ommatidia.learning.data.item import StatedLens, read_photo
from ommatidia.learning.progress import Progress, silently
from ommatidia.learning.recipe import Recipe
from ommatidia.learning.rendered import render_set
from ommatidia.learning.teacher.answers import answer_path, find_answer, save_answer
from ommatidia.learning.teacher.frames import save_frames
from ommatidia.learning.teacher.labelling import label_by_shipped_teacher
from ommatidia.learning.training import train
from ommatidia.learning.training.loop import check_output
from ommatidia.learning.training.rehearsal import rehearsing
from ommatidia.media.frames import Damage, Moment
from ommatidia.media.images import list_images
from ommatidia.perception.model import Model, Network
from ommatidia.pipeline.view import levelled

FORMAT_VERSION = 1
_EVERY_S, _FEWEST_FRAMES, _MOST_FRAMES, _SHOWN = 0.5, 4, 600, 6
_FOOTAGE_SHARE = 0.3
_SCENES = {"street": 0.1, "room": 0.35, "course": 0.35, "joints": 0.2}
_FIRST_SEED, _STEPS_A_SCENE, _MOST_SCENES = 20_000, 6, 1000
_RENDERED_SIDE = 320


def adapt(
    footage: Sequence[str],
    out: Path,
    *,
    start: str = "facetnet",
    lens: StatedLens | None = None,
    tilt_deg: tuple[float, float] | None = None,
    height_m: float | None = None,
    width_m: float | None = None,
    steps: int = 2000,
    progress: Progress = silently,
    on_damage: Callable[[Damage], object] = lambda _: None,
) -> Path:
    """Tune a FacetNet to one camera's footage, which needs no labels.

    The work is kept in a folder beside `out` until the end, so the same call goes on after a kill.

    Args:
        footage: Videos, bags, photos or folders of them.
        out: The .onnx file to write.
        start: The model to tune. The result has its terms, and so has the teacher.
        lens: The camera's, if it is known.
        tilt_deg: How far the camera is turned up, and then rolled clockwise.
        height_m: Of the camera, on a robot that drives on the ground. With it and a lens, the
            robot's track and parallax correct the teacher.
        width_m: Of that robot. By default it is as wide as the camera is high.
        steps: Of the optimiser.
        progress: Called with each stage's name, what is done and its total.
        on_damage: Called for each frame that is left out.

    Returns:
        The path of a picture of the free ground, before and after, in frames not trained on.
    """
    parent, sheet, work = _parent(start), out.with_suffix(".png"), Path(f"{out}.work")
    check_output(out, start)
    _check_outputs([parent.path, *map(Path, footage)], out, sheet)
    check_positive("height", height_m, "metres")
    check_positive("width", width_m, "metres")
    if (height_m and not lens) or (width_m and not height_m):
        raise InputError("following the robot's track takes its height and its lens, such as --fov")
    recipe = Recipe(
        steps=steps,
        batch_size=14,
        learning_rate=1.2e-4,
        repeats=3,
        start=start,
        large=parent.spec.large,
    )

    def rig_of(width: int, height: int) -> Rig:
        rig = lens.rig(width, height) if lens else Rig.unknown_lens(width, height)
        return levelled(rig, tilt_deg)

    def moments() -> Iterator[tuple[Moment, list[Path]]]:
        for done, source in enumerate(footage):
            drive = height_m and Hindsight(rig_of, Model([parent]), height_m, width_m or height_m)
            for moment, saved in save_frames(source, images, _EVERY_S, on_damage, by_time=True):
                progress(f"Reading, {moment.name}", done, len(footage))
                if drive:
                    drive(moment, saved)
                yield moment, saved
            if drive:
                drive.finish()
                for frame, marks in drive.marks.items():
                    np.save(work / f"{frame.stem}.npy", marks)
        progress("Reading", len(footage), len(footage))

    site, rooms, held_out, tuned = (work / n for n in ("site", "rooms", "held-out", "site.onnx"))
    images, record = site / "train" / "images", work / "run.json"
    settings = repr([[*footage], start, lens, tilt_deg, height_m, width_m, steps])
    if not record.exists():
        try:
            _choose_frames(moments(), images, held_out)
            rig_of(*read_photo(list_images(held_out)[0]).shape[1::-1])  # Refuses a wrong lens now.
        except InputError:
            shutil.rmtree(work, ignore_errors=True)
            raise
        with whole_file(record) as partial:
            partial.write_text(json.dumps({"format_version": FORMAT_VERSION, "settings": settings}))
    elif json.loads(read_text(record))["settings"] != settings:
        raise InputError(
            f"{work}: belongs to an unfinished run with other settings; "
            "repeat that command, delete the folder, or choose another output"
        )

    shown = list_images(held_out)
    if not tuned.exists():
        terms = parent.spec.terms or "open"
        label_by_shipped_teacher(site, terms, progress)
        for frame in list_images(images):
            if (marks := work / f"{frame.stem}.npy").exists():
                answer = find_answer([site], frame)
                assert answer
                save_answer(answer_path(site, frame), corrected(answer, np.load(marks)))
                marks.unlink()
        seeds = range(_FIRST_SEED, _FIRST_SEED + min(steps // _STEPS_A_SCENE + 2, _MOST_SCENES))
        rig = _rendering_rig(lens, shown[0]) if lens else None
        render_set(rooms, seeds, _SCENES, rig=rig, progress=progress)
        dataset, recipe = _mixed(site, rooms, lens, recipe)
        train(recipe, Eye.load("rings-441"), dataset, tuned, progress)

    models = {
        f"Before: {parent.path.stem}": Model([parent]),
        f"After: {out.stem}": Model.load(tuned),
    }
    save_picture(draw_sheet(shown, models, rig_of), sheet, {"start": parent.path.name})
    tuned.replace(out)
    shutil.rmtree(work)
    return sheet


def _parent(start: str) -> Network:
    parent, usual = Network(start), Network("facetnet").spec
    for name in ("network", "size", "pitch_deg", "gaussian", "class_names"):
        if getattr(parent.spec, name) != getattr(usual, name):
            raise InputError(
                f"{start}: only a FacetNet with the shipped facets and classes can be adapted; "
                "use `ommatidia label` and `ommatidia train`"
            )
    return parent


def _check_outputs(inputs: Sequence[Path], out: Path, sheet: Path) -> None:
    protect(inputs, out, sheet)
    if sheet.exists() and not is_our_picture(sheet):
        raise InputError(f"{sheet}: the sheet would replace this file; choose another output")


def _choose_frames(
    moments: Iterator[tuple[Moment, list[Path]]], images: Path, held_out: Path
) -> None:
    """Of the frames that are saved in `images`, move a few out, and thin the rest evenly."""
    timed = {path: moment.timed for moment, saved in moments for path in saved}
    frames = list(timed)
    if len(frames) < _FEWEST_FRAMES:
        raise InputError(
            f"adapting takes at least {_FEWEST_FRAMES} different frames, and the footage has "
            f"{len(frames)}; a few minutes of video, or 30 photos, are better"
        )
    count = min(len(frames) // 12 + 1, _SHOWN)
    shown = ((np.arange(count) + 0.5) * len(frames) / count).astype(int)
    shutil.rmtree(held_out, ignore_errors=True)
    held_out.mkdir()
    for index in shown:
        frames[index].replace(held_out / f"{index}{frames[index].suffix}")
    # A video's next frames are nearly the same, so they are not trained on either.
    rest = [path for i, path in enumerate(frames) if abs(shown - i).min() > timed[path]]
    kept = {rest[i] for i in np.linspace(0, len(rest) - 1, _MOST_FRAMES).round().astype(int)}
    for path in set(list_images(images)) - kept:
        path.unlink()


def _rendering_rig(lens: StatedLens, frame: Path) -> Rig:
    """The footage's camera, level and at the origin, with a smaller frame."""
    shape = read_photo(frame).shape[:2]
    height, width = (max(round(side * _RENDERED_SIDE / max(shape)), 1) for side in shape)
    return Rig((replace(lens.rig(width, height).cameras[0], rig_from_camera=np.eye(4)),))


def _mixed(
    site: Path, rooms: Path, lens: StatedLens | None, recipe: Recipe
) -> tuple[Dataset, Recipe]:
    """The site and the rehearsed rooms under one lens, so that each batch has both, and the
    recipe with their weights."""
    dataset = rehearsing(open_dataset([site], "train"), [rooms / "train" / "images"])
    own = sum(item.model_labelled for item in dataset.items)
    weights = {"footage": _FOOTAGE_SHARE / (1 - _FOOTAGE_SHARE) * (len(dataset) - own) / own}
    dataset = replace(dataset, items=[replace(item, lens=lens) for item in dataset.items])
    return dataset, replace(recipe, weights=weights)
