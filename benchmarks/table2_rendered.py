"""Table 2 on the poses of rendered tigers, which stand in for the paper's SA-Tiger.

The refiners' priors come from the rig that these poses come from, which flatters them.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import table2
from common import print_table

from poseprior import schemes
from poseprior.detect.crops import blend
from poseprior.rig.render import render

COUNTS = {"val": 300, "train": 2000}  # about as many as ATRW has


def write_labels(path: Path, count: int, seed: int) -> None:
    """Write the ATRW keypoints of rendered tigers, hidden ones too, as COCO annotations."""
    [body] = schemes.resolve(None, 15, "atrw").bodies
    xy = 10 * blend(body.anatomy, np.array([r.xy for r in render(count, "tiger", seed, size=32)]))
    points = np.concatenate([xy + 1000, np.full((count, 15, 1), 2)], axis=-1).reshape(count, -1)
    labels = {
        "images": [{"id": key, "file_name": f"{key}.png"} for key in range(count)],
        "annotations": [
            {"id": key, "image_id": key, "category_id": 1, "keypoints": each}
            for key, each in enumerate(points.tolist())
        ],
        "categories": [{"id": 1, "name": "tiger", "keypoints": body.names}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-networks", action="store_true", help="skip eight trainings")
    if parser.parse_args().no_networks:
        table2.NETWORKS.clear()
    print("PCK@0.05 on rendered tigers' poses, with the paper's on SA-Tiger in brackets.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["POSEPRIOR_DATA"] = scratch
        for seed, (split, count) in enumerate(COUNTS.items()):
            write_labels(Path(scratch, "atrw", f"{split}.json"), count, seed)
        rows = (row for level in table2.PAPER for row in table2.rows(level, Path(scratch)))
        print_table(["Noise", "Method", *table2.GROUPS, "mean"], rows)


if __name__ == "__main__":
    main()
