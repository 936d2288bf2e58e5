"""Small made-up data sets, in which a pixel's colour gives its class away."""

import numpy as np
from PIL import Image
from scipy.io import savemat

CLASSES_CSV = """value,class
0,background
1,things
2,ground
3,sky
4,structure
5,background|ground|sky|structure
"""
COLOURS = np.array([(0, 90, 0), (255, 0, 0), (150, 110, 0), (90, 170, 255), (230, 230, 230)], "u1")


def scene(seed, width=64, height=48):
    """A mask of sky over ground, with a wall, a bush and a thing."""
    random = np.random.default_rng(seed)
    mask = np.full((height, width), 3, np.uint8)
    mask[random.integers(height // 3, 2 * height // 3) :] = 2
    for value in (4, 0, 1):
        top, left = (
            random.integers(height // 6, height // 2),
            random.integers(width // 6, width // 2),
        )
        mask[top : top + height // 3, left : left + width // 4] = value
    return mask


def write_pair(folder, name, mask, photo=None):
    photo = COLOURS[np.minimum(mask, 4)] if photo is None else photo
    for part, pixels in (("images", photo), ("labels", mask)):
        (folder / part).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / part / f"{name}.png")


def write_scenes(root, train=6, val=2, test=4):
    """A set with two sources: `full` labels every class, and `objects` only the things."""
    root.mkdir(parents=True, exist_ok=True)
    (root / "classes.csv").write_text(CLASSES_CSV)
    splits = ["train"] * train + ["val"] * val + ["test"] * test
    for seed, split in enumerate(splits):
        mask = scene(seed)
        write_pair(root / split, f"full-{seed}", mask)
        things = np.where(mask == 1, 1, 5).astype(np.uint8)
        write_pair(root / split, f"objects-{seed}", things[:, ::-1], COLOURS[mask[:, ::-1]])
    return root


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path)


def save_classic(path, labels, names):
    savemat(path, {"S": labels, "names": np.array(names, dtype=object)})


def coco_10k(root, labels, names, save_mat=save_classic, photos=("a",)):
    labels = np.array(labels, np.float64)
    (root / "annotations").mkdir(parents=True)
    for name in photos:
        save(root / "images" / f"{name}.jpg", np.zeros(labels.shape))
        save_mat(root / "annotations" / f"{name}.mat", labels, names)
    return root
