"""How often FacetNet on a full sphere agrees with its teacher, on panoramas and surround rigs.

The teacher sees ordinary level views cut from the same frames. Its answers are model-labelled,
not truth, and it too is unsure when it looks straight up or down.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ommatidia as om
from ommatidia.colour import bytes_from_linear
from ommatidia.geometry import bearing_deg, direction, rotation
from ommatidia.learning.teacher.labelling import Teacher, likeliest_classes, load_teacher

RIGS = Path(__file__).parents[1] / "examples" / "rigs"
SIDE, FOV_DEG = 280, 90
VIEWS = [(azimuth, 0) for azimuth in range(0, 360, 45)]
VIEWS += [(azimuth, up) for up in (-50, 50) for azimuth in range(0, 360, 90)]
BANDS = {"Below −45°": (-91, -45), "Between": (-45, 45), "Above 45°": (45, 91), "All": (-91, 91)}


def scenes(samples: Path) -> Iterator[tuple[str, om.Rig, list[np.ndarray]]]:
    for path in sorted((samples / "panoramas").iterdir()):
        frame = om.read_image(path)
        yield path.name, om.Rig.panorama(*frame.shape[1::-1]), [frame]
    for name, pattern in {"nuscenes6": "*__{}__*", "surround4_fisheye": "{}.png"}.items():
        rig, folder = om.Rig.load(RIGS / f"{name}.toml"), samples / "rigs" / name
        files = (next(folder.glob(pattern.format(camera.name))) for camera in rig.cameras)
        yield name, rig, [om.read_image(file) for file in files]


def taught_classes(teacher: Teacher, eye: om.Eye, rig: om.Rig, frames: list) -> np.ndarray:
    """(N,) the teacher's class for each facet, from the view in which it is most central."""
    sampler = om.Sampler(om.Eye.patches(SIDE // 10, FOV_DEG), rig)
    camera = om.Rig.pinhole(SIDE, SIDE, FOV_DEG).cameras[0]
    owner = (eye.directions @ direction(*np.transpose(VIEWS)).T).argmax(axis=1)
    classes = np.zeros(len(eye), int)
    for index, view in enumerate(VIEWS):
        patches = sampler(frames, look=(*view, 0)).pixels.reshape(SIDE // 10, -1, 10, 10, 3)
        photo = bytes_from_linear(patches.swapaxes(1, 2).reshape(SIDE, SIDE, 3))
        pixels, _ = camera.project(eye.directions[owner == index] @ rotation(*view))
        x, y = np.rint(pixels).astype(int).clip(0, SIDE - 1).T
        classes[owner == index] = likeliest_classes(teacher.answer([photo])[0], SIDE, SIDE)[y, x]
    return classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="the folder with panoramas/ and rigs/")
    parser.add_argument("taught", type=Path, help="the folder that `ommatidia label` wrote")
    parser.add_argument("--model", default="facetnet")
    arguments = parser.parse_args()
    teacher, model, eye = (
        load_teacher(arguments.taught),
        om.Model.load(arguments.model),
        om.Eye.load("sphere-5300"),
    )
    elevation = bearing_deg(eye.directions)[1]
    print("| Scene |", " | ".join(BANDS), "|\n" + "|---" * (1 + len(BANDS)) + "|")
    for name, rig, frames in scenes(arguments.samples):
        result = model(om.Sampler(eye, rig)(frames))
        same = result.classes == taught_classes(teacher, eye, rig, frames)
        seen = result.image.coverage > 0.5
        bands = (
            same[seen & (elevation > low) & (elevation <= high)] for low, high in BANDS.values()
        )
        print(f"| `{name}` |", " | ".join(f"{b.mean():.0%}" if b.size else "" for b in bands), "|")


if __name__ == "__main__":
    main()
