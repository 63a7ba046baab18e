"""Draw a contact sheet of renders for each species, and time the renderer.

Run as `python benchmarks/renders.py FOLDER`. Green landmarks are visible, and red ones hidden.
"""

import sys
import time
from pathlib import Path

import numpy as np
from common import best_time
from PIL import Image, ImageDraw

from poseprior import rig
from poseprior.rig.render import Render, render

COLUMNS = 8
TIMED = 256


def marked(scene: Render) -> np.ndarray:
    picture = Image.fromarray(scene.picture)
    for xy, visible in zip(scene.xy, scene.visible, strict=True):
        if np.isfinite(xy).all():
            ImageDraw.Draw(picture).ellipse([*xy - 1, *xy + 1], "lime" if visible else "red")
    return np.array(picture)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for species in rig.SPECIES:
        rows = []
        for seed, view in enumerate(rig.VIEWS):
            first, *others = render(COLUMNS, species, seed, views=view)
            rows.append(np.hstack([marked(first), *(each.picture for each in others)]))
        Image.fromarray(np.vstack(rows)).save(folder / f"{species}.png", compress_level=1)
    start = time.process_time()
    seconds = best_time(lambda: list(render(TIMED)), repeats=1, warm_up=False)
    busy = time.process_time() - start
    print(f"{TIMED / seconds:.0f} pictures a second at 252 px; {TIMED / busy:.0f} a core-second")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
