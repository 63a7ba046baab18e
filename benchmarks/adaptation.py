"""Tigers with few labels or none: each way of adapting the shipped detector, side by side.

All adapt to one sample of ATRW's images, and are scored on those of images_val.json.
The --cache folder keeps models, tokens and predictions, which tables34.py shares.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import data_folder, print_table
from PIL import Image

import poseprior
from poseprior import io, media
from poseprior.detect import Detector, Recipe, adaptation, detect, load_detector
from poseprior.detect.crops import Patch, whole
from poseprior.detect.examples import CONTEXT, Example
from poseprior.detect.model import save_detector
from poseprior.detect.self_training import METHODS
from poseprior.detect.tokens import SIZE
from poseprior.neural.training import digest
from poseprior.poses import Poses

ATRW = adaptation.skeleton_of("atrw")
CACHE = Path("build/tables34")
STEPS = Recipe(adapt="prior").budget.steps
STEPS_AT_EQUAL_TIME = {"prior": 1.0, "cc-ssl": 1.07, "uda": 0.92}
RESNETS = {100: "resnet18_100_labels", 200: "resnet18_200_labels", 1900: "resnet18_all_labels"}


def example(file: Path, xy: np.ndarray) -> Example:
    picture = Image.fromarray(media.read_image(file))
    return Example(Patch.of(picture, whole(picture), SIZE, CONTEXT), whole(picture), xy, 0, 0)


def shuffled(count: int, wanted: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:wanted]


def adapted_model(method: str, labels: int, steps: int, cache: Path) -> Path:
    """Return the model, training it and noting its budget if the cache has none."""
    name = f"{method}-{labels}" if labels else method
    model, atrw = cache / f"{name}.safetensors", data_folder() / "atrw"
    if model.exists():
        return model
    recipe = Recipe(adapt=method, scheme="atrw", species="tiger", steps=steps)
    recipe = recipe.completed(labelled=False)
    files = media.image_files(atrw / "images")
    rows = np.sort(shuffled(len(files), adaptation.sample_size(recipe)))
    blank = np.full((len(rows), len(ATRW.names), 2), np.nan)
    sample = adaptation.Sample([example(files[row], blank[0]) for row in rows], Poses(blank))
    poses, names = (read(atrw / "images_train.json") for read in (io.load, io.image_names))
    labelled = [
        example(atrw / "images" / names[poses.images[row]], poses.xy[row])
        for row in shuffled(len(poses), labels)
    ]
    recipe = replace(recipe, steps=round(steps * STEPS_AT_EQUAL_TIME[method]))
    moments: list[float] = []  # of the log's lines: the first comes once all is encoded
    detector = adaptation.adapted(
        adaptation.shipped_detector(),
        ATRW,
        sample,
        labelled,
        recipe,
        cache / "adapting",
        log=lambda line: moments.append(time.process_time()),
    )
    save_detector(detector, model)
    budget = recipe.budget._asdict() | {"device": detector.device.type}
    budget["minutes"] = (moments[-1] - moments[0]) / 60
    (cache / f"{name}_budget.json").write_text(json.dumps(budget))
    return model


def remembering(detector: Detector, cache: Path) -> Detector:
    """Keep the encoder's answers on disk, since every adapted detector has the same one."""
    if not detector.from_renders:
        return detector
    encoder, folder = detector.network.encoder, cache / "answers"
    forward = encoder.forward
    folder.mkdir(parents=True, exist_ok=True)

    def remembered(crops: torch.Tensor) -> torch.Tensor:
        path = folder / f"{digest([crops.cpu().numpy()])}.npy"
        if not path.exists():
            np.save(path, forward(crops).half().cpu().numpy())
        return torch.from_numpy(np.load(path)).to(crops.device).float()

    encoder.forward = remembered
    return detector


def scored(detector: Detector, cache: Path) -> list[float]:
    """Return the PCK before and after refining."""
    labels = data_folder() / "atrw" / "images_val.json"
    raw = detect(labels.parent / "images", remembering(detector, cache), boxes=labels).poses
    refined = poseprior.refine(raw, scheme="atrw", species="tiger").poses
    return [poseprior.evaluate(each, labels, scheme="atrw").pck for each in (raw, refined)]


def row(method: str, labels: int, steps: int, cache: Path) -> list[object]:
    model = adapted_model(method, labels, steps, cache)
    budget = json.loads(model.with_name(f"{model.stem}_budget.json").read_text())
    return [
        method,
        labels,
        budget["steps"],
        budget["minutes"],
        *scored(load_detector(model), cache),
    ]


def rows(methods: list[str], counts: list[int], steps: int, cache: Path):
    plain = adaptation.for_keypoints(adaptation.shipped_detector(), ATRW)
    yield ["no adaptation", 0, 0, 0.0, *scored(plain, cache)]
    yield from (row(method, 0, steps, cache) for method in methods)
    yield from (row("prior", count, steps, cache) for count in counts)
    atrw = data_folder() / "atrw"
    for count, name in RESNETS.items():
        raw = io.load(atrw / "in_images" / f"{name}.json")
        answers = raw, poseprior.refine(raw, scheme="atrw", species="tiger").poses
        scores = [
            poseprior.evaluate(x, atrw / "images_val.json", scheme="atrw").pck for x in answers
        ]
        yield ["ResNet-18, from the data folder", count, "-", "-", *scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    parser.add_argument("--labels", nargs="*", type=int, default=[5, 10, 20, 50])
    parser.add_argument("--steps", type=int, default=STEPS, help="for models that the cache lacks")
    arguments = parser.parse_args()
    print("PCK@0.05. The time leaves out the encoding, which the methods share.")
    print_table(
        ["method", "labels", "steps", "core-minutes", "detector", "refined"],
        rows(arguments.methods, arguments.labels, arguments.steps, arguments.cache),
    )


if __name__ == "__main__":
    main()
