"""A folder of `images/` and `labels/` with its own `classes.csv`."""

import re
from pathlib import Path

from ommatidia.errors import InputError
from ommatidia.learning.data.classes import LabelKey
from ommatidia.learning.data.item import Item
from ommatidia.learning.data.pairs import SPLITS, UNDIVIDED, Pools, pair
from ommatidia.media.images import list_images

MODEL_LABELLED = "model-labelled.json"
"""A set, or one split of it, that holds this file was labelled by a model."""

_MASK_FOLDERS = ("labels", "masks")
_SOURCE_PREFIX = re.compile(r"([A-Za-z][A-Za-z_]*)-")


def _source_of(photo: Path, root: Path) -> str:
    """The word before the hyphen in a name like `coco-139.jpg`, or else the set's name."""
    prefix = _SOURCE_PREFIX.match(photo.name)
    return prefix[1] if prefix else root.resolve().name


def read_folder(path: Path) -> Pools | None:
    """The photos in `path`, which is a set or one split of a set; None for another layout."""
    root = path
    folders = {split: path / split for split in SPLITS if (path / split / "images").is_dir()}
    if not folders and (path / "images").is_dir():
        name = path.resolve().name
        if name in SPLITS and not (path / "classes.csv").exists():
            root = path.resolve().parent
        folders = {name if name in SPLITS else UNDIVIDED: path}
    if not folders:
        return None
    if not (root / "classes.csv").exists():
        raise InputError(f"{root}: no classes.csv to say what each label value means")
    key = LabelKey.read(root / "classes.csv")
    return {split: _items(folder, root, key) for split, folder in folders.items()}


def _items(folder: Path, root: Path, key: LabelKey) -> list[Item]:
    masks = next((folder / name for name in _MASK_FOLDERS if (folder / name).is_dir()), None)
    if masks is None:
        raise InputError(f"{folder}: no labels/ folder beside images/")
    model_labelled = (folder / MODEL_LABELLED).exists() or (root / MODEL_LABELLED).exists()
    return [
        Item(_source_of(photo, root), photo, mask, key, model_labelled)
        for photo, mask in pair(list_images(folder / "images"), list_images(masks), masks)
    ]
