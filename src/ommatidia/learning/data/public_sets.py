"""COCO-Stuff 10K, COCO-Stuff 164K and PASCAL VOC, as they unpack.

None publishes labels for three splits. The photos on which results are reported become `test`.
"""

import re
from pathlib import Path

from ommatidia.errors import InputError
from ommatidia.files import read_text
from ommatidia.learning.data.classes import CLASS_NAMES, LabelKey
from ommatidia.learning.data.coco_classes import CLASS_OF, ID_OF
from ommatidia.learning.data.item import Item
from ommatidia.learning.data.pairs import UNDIVIDED, Pools, by_name, pair
from ommatidia.media.images import list_images
from ommatidia.perception.spec import THINGS

_PUBLIC_ID = re.compile(r"(?:^|[-_])(\d{12}|\d{4}_\d{6})$")


def public_id(item: Item) -> str | None:
    """The number of a COCO or VOC photo, which is the same in every set that borrows it."""
    found = _PUBLIC_ID.search(item.name)
    return found[1] if found and item.source.startswith(("coco", "voc")) else None


def read_coco_10k(path: Path) -> Pools | None:
    """`images/`, `annotations/*.mat` and `imageLists/`; None for another layout."""
    masks = list((path / "annotations").glob("[!.]*.[mM][aA][tT]"))
    if not masks:
        return None
    values = {ID_OF[name]: [ours] for name, ours in CLASS_OF.items()}
    key = LabelKey.from_values(values | {ID_OF["unlabeled"]: []}, CLASS_NAMES, "COCO-Stuff")
    pairs = pair(list_images(path / "images"), masks, path / "annotations")
    items = [Item("coco", photo, mask, key) for photo, mask in pairs]
    return _divide(items, path / "imageLists" / "test.txt")


def read_coco_164k(path: Path) -> Pools | None:
    """`images/` and `annotations/`, each with `train2017/` and `val2017/`; None otherwise."""
    folders = {"train": "train2017", "test": "val2017"}
    present = {split: name for split, name in folders.items() if (path / "images" / name).is_dir()}
    if not present:
        return None
    values = {ID_OF[name] - 1: [ours] for name, ours in CLASS_OF.items()}
    key = LabelKey.from_values(values, CLASS_NAMES, "COCO-Stuff's 0 to 181")
    pools = {}
    for split, name in present.items():
        masks = path / "annotations" / name
        pairs = pair(list_images(path / "images" / name), list_images(masks), masks)
        items = [Item("coco", photo, mask, key) for photo, mask in pairs]
        pools[split if len(present) > 1 else UNDIVIDED] = items
    return pools


def read_voc(path: Path) -> Pools | None:
    """`JPEGImages/` with `SegmentationClass/` or `SegmentationClassAug/`; None otherwise."""
    roots = (path, path / "VOC2012", path / "VOCdevkit" / "VOC2012")
    root = next((root for root in roots if (root / "JPEGImages").is_dir()), None)
    if root is None:
        return None
    masks: dict[str, Path] = {}
    for folder in (root / "SegmentationClassAug", root / "SegmentationClass"):
        if folder.is_dir():
            masks |= by_name(list_images(folder))
    not_a_thing = [name for name in CLASS_NAMES if name != THINGS]
    values = {0: not_a_thing} | {value: [THINGS] for value in range(1, 21)}
    key = LabelKey.from_values(values, CLASS_NAMES, "PASCAL VOC's 0 to 20")
    # Most of VOC's photos have boxes only, so here the masks say which photos belong.
    photos = by_name(list_images(root / "JPEGImages"))
    if strays := sorted(masks.keys() - photos.keys()):
        raise InputError(f"{masks[strays[0]]}: no photo of the same name in {root / 'JPEGImages'}")
    items = [Item("voc", photos[name], masks[name], key) for name in sorted(masks)]
    return _divide(items, root / "ImageSets" / "Segmentation" / "val.txt")


def _divide(items: list[Item], test_list: Path) -> Pools:
    if not test_list.exists():
        return {UNDIVIDED: items}
    listed = set(read_text(test_list).split())
    if missing := sorted(listed - {item.name for item in items}):
        raise InputError(f"{test_list}: lists {missing[0]!r}, whose photo or mask is missing")
    return {
        "train": [item for item in items if item.name not in listed],
        "test": [item for item in items if item.name in listed],
    }
