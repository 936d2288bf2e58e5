"""One split of one or more data sets, merged."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from ommatidia.errors import InputError
from ommatidia.files import PathLike
from ommatidia.learning.data.classes import CLASS_NAMES
from ommatidia.learning.data.folder import read_folder
from ommatidia.learning.data.item import Item as Item
from ommatidia.learning.data.pairs import SPLITS, UNDIVIDED, Pools, photos_of
from ommatidia.learning.data.public_sets import public_id, read_coco_10k, read_coco_164k, read_voc
from ommatidia.media.images import list_images

_READERS = (read_coco_10k, read_coco_164k, read_voc, read_folder)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled photos over one list of classes. It holds their paths, not their pixels."""

    class_names: tuple[str, ...]
    items: Sequence[Item]
    name: str = "the data"
    """The folders and the split, for messages and reports."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(sorted({item.source for item in self.items}))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the photos, the masks and their meanings, wherever they are kept."""
        digest = hashlib.sha256(repr(self.class_names).encode())
        for key in dict.fromkeys(item.key for item in self.items):
            digest.update(key.meanings.tobytes() + key.rows.astype("<i2").tobytes())
        for item in self.items:
            digest.update(repr((item.source, item.model_labelled)).encode())
            for path in (item.image_path, item.mask_path):
                digest.update(hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()[:16]

    def from_sources(self, sources: Collection[str]) -> Self:
        """Only the photos from these sources."""
        if missing := sorted(set(sources) - set(self.sources)):
            present = ", ".join(self.sources) or "no photo in this split"
            raise InputError(f"{self.name}: no source {missing[0]!r}; there is {present}")
        return replace(self, items=[item for item in self.items if item.source in sources])


def open_dataset(paths: Sequence[PathLike], split: str, *, hold_out: bool = True) -> Dataset:
    """The `train`, `val` or `test` photos of these sets, or `all` of them. There may be none.

    A set with no splits of its own is divided 8:1:1 by its photos' names. Without `hold_out` it
    is taken whole, which suits scoring a model that has never seen it.
    """
    if split not in (*SPLITS, "all"):
        raise InputError(f"unknown split {split!r}; choose train, val, test or all")
    sets = [_read(path) for path in _distinct(paths)]
    chosen = [item for pools in sets for item in _choose(pools, split, hold_out)]
    if split in SPLITS:
        # The public sets share photos, and one's test photo may be another's training photo.
        later = SPLITS[SPLITS.index(split) + 1 :]
        kept_back = {
            public_id(item) for s in later for pools in sets for item in photos_of(pools, s)
        }
        kept_back.discard(None)
        chosen = [item for item in chosen if not hold_out or public_id(item) not in kept_back]
    keys = dict.fromkeys(item.key for pools in sets for pool in pools.values() for item in pool)
    names = tuple(dict.fromkeys(name for key in keys for name in key.class_names))
    names = CLASS_NAMES if set(names) == set(CLASS_NAMES) else names
    merged = {key: key.among(names) for key in keys}
    items = [replace(item, key=merged[item.key]) for item in chosen]
    return Dataset(names, items, f"{', '.join(map(str, paths))} ({split})")


def unlabelled_photos(paths: Sequence[PathLike]) -> list[Path]:
    """Each photo in these sets' `unlabelled/` folders."""
    return [
        photo
        for root in _distinct(paths)
        if (root / "unlabelled").is_dir()
        for photo in list_images(root / "unlabelled")
    ]


def _distinct(paths: Sequence[PathLike]) -> list[Path]:
    return list({Path(path).resolve(): Path(path) for path in paths}.values())


def _choose(pools: Pools, split: str, hold_out: bool) -> list[Item]:
    if split == "all" or (UNDIVIDED in pools and not hold_out):
        return [item for pool in pools.values() for item in pool]
    return photos_of(pools, split)


def _read(path: Path) -> Pools:
    if not path.is_dir():
        raise InputError(f"{path}: {'not a folder' if path.exists() else 'no such folder'}")
    for read in _READERS:
        if (pools := read(path)) is not None:
            if not any(pools.values()):
                raise InputError(f"{path}: holds no labelled photos")
            return pools
    raise InputError(
        f"{path}: not a data set; expected images/, labels/ and classes.csv, "
        "or COCO-Stuff or PASCAL VOC as they unpack"
    )
