"""A model's scores for robots, as in docs/models.md."""

import argparse
from pathlib import Path

import numpy as np

import ommatidia as om
from ommatidia.learning.data.dataset import open_dataset
from ommatidia.learning.data.item import StatedLens
from ommatidia.learning.evaluation import driving

CLASSES = Path(__file__).parents[1] / "scripts" / "robot-classes.csv"
FOV_DEG = {"kitti": 81}


def share(score: dict[str, float] | None) -> str:
    return "{value:.1%} ({low:.0%}–{high:.0%})".format(**score) if score else ""


def floor_free(model: om.Model, video: Path) -> float:
    """The share of the frames in which the floor 15° to the left is free for 8° or more."""
    ends, pipeline = [], None
    for frame in om.read_frames(video):
        rig = om.Rig.unknown_lens(*frame.pixels.shape[1::-1])
        pipeline = pipeline or om.Pipeline(rig, model=model)
        ground = pipeline(frame).perception.free_ground
        ends.append(ground.elevation_deg[ground.azimuth_deg == -15])
    return float(np.mean(np.array(ends) > -24))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with robot/, scenes/ and samples/")
    parser.add_argument("--split", default="val", choices=["val", "test"])
    parser.add_argument("--model", default="facetnet")
    arguments = parser.parse_args()
    shared, split, model = arguments.shared, arguments.split, om.Model.load(arguments.model)
    look, robot = driving.looking(model), f"{shared / 'robot'}:{CLASSES}"

    print("| Source |", " | ".join(driving.SCORES), "|\n" + "|---" * 7 + "|")
    for source in open_dataset([robot], split).sources:
        data = open_dataset([robot], split, fov_deg=FOV_DEG.get(source, 70)).from_sources([source])
        scores = driving.driving_scores(look, data)[source]
        print(f"| `{source}` |", " | ".join(share(scores[name]) for name in driving.SCORES), "|")

    # There are no judged photos in val/.
    judged = shared / "robot" / ("test" if split == "test" else "train")
    free, blocked = (sorted((judged / name).iterdir()) for name in ("free", "blocked"))
    above = driving.free_above_blocked(look, free, blocked, StatedLens(fov_deg=100))
    print(f"\nFree above blocked, in {judged.name}/: {above:.1%}")
    crops = driving.wall_crops(open_dataset([shared / "scenes"], split))
    print("Walls read as free: {} of {}".format(*driving.walls_read_as_free(look, crops)))
    video = shared / "samples" / "video" / "one-by-one-person-detection.mp4"
    print(f"The wooden floor is free in {floor_free(model, video):.1%} of the frames")


if __name__ == "__main__":
    main()
