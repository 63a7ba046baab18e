"""The paper's Tables 3 and 4 on ATRW: each backbone's PCK by band, before and after refining.

Detectors are trained on images_train.json and run on the images of images_val.json, clean and
degraded. Models and raw predictions are kept in the --cache folder, so that a second run only
refines. Each backbone gets a short training that suits a processor, unless --full gives it the
default. CC-SSL and UDA see no labels: adaptation.py trains them.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from adaptation import CACHE, STEPS, adapted_model, remembering
from common import data_folder, print_table
from PIL import Image, ImageFilter

import poseprior
from poseprior import io, media
from poseprior.detect import Recipe, detect, load_detector, train_detector
from poseprior.evaluate import Score

BUDGETS: dict[str, dict[str, int]] = {
    "resnet": {"steps": 800, "batch_size": 16},
    "hrnet": {"steps": 300, "batch_size": 16},
    "hourglass": {"steps": 500, "batch_size": 16},
}
ESTIMATORS = (*BUDGETS, "cc-ssl", "uda")
CONDITIONS = {"clean": "Table 3: clean images", "degraded": "Table 4: degraded images"}
METHODS = ("admm", "bayes")


def degraded(picture: media.Picture, rng: np.random.Generator) -> media.Picture:
    """Hide two parts behind other parts, blur, then darken and add the sensor noise of dusk."""
    shape = np.array(picture.shape[:2])
    hidden = picture.copy()
    for _ in range(2):
        height, width = sides = (rng.uniform(0.15, 0.4, 2) * shape).astype(int)
        (top, left), (y, x) = rng.integers(shape - sides, size=(2, 2))
        cover = picture[y : y + height, x : x + width]
        hidden[top : top + height, left : left + width] = cover[::-1]
    blur = ImageFilter.GaussianBlur(float(rng.uniform(0.002, 0.01) * shape.max()))
    dark = np.array(Image.fromarray(hidden).filter(blur)) * rng.uniform(0.25, 0.7)
    return (dark + rng.normal(0, 4, dark.shape)).clip(0, 255).astype(np.uint8)


def write_degraded(labels: Path, images: Path, folder: Path) -> None:
    """Write a degraded copy of each image that ``labels`` lists, the same on every run."""
    for key, name in io.image_names(labels).items():
        picture = degraded(media.read_image(images / name), np.random.default_rng(key))
        Image.fromarray(picture).save((folder / name).with_suffix(".png"), compress_level=1)


def trained(backbone: str, cache: Path, full: bool) -> Path:
    """Return the backbone's model, training it and noting its budget if the cache has none."""
    if backbone not in BUDGETS:
        return adapted_model(backbone, 0, STEPS, cache)
    model, atrw = cache / f"{backbone}.safetensors", data_folder() / "atrw"
    if not model.exists():
        recipe = Recipe(backbone, **{} if full else BUDGETS[backbone])
        start = time.process_time()
        detector = train_detector(
            atrw / "images_train.json", atrw / "images", model, recipe, force=True
        )
        budget = {
            "steps": recipe.steps,
            "batch_size": recipe.batch_size,
            "minutes": (time.process_time() - start) / 60,
            "device": detector.device.type,
        }
        (cache / f"{backbone}_budget.json").write_text(json.dumps(budget))
    return model


def predictions(backbone: str, condition: str, labels: Path, cache: Path, full: bool) -> Path:
    """Return the file of the backbone's raw poses, detecting them if the cache has none."""
    path = cache / f"{backbone}_{condition}.json"
    if not path.exists():
        detector, images = load_detector(trained(backbone, cache, full)), labels.parent / "images"
        with tempfile.TemporaryDirectory() as scratch:
            if condition == "degraded":
                write_degraded(labels, images, Path(scratch))
                images = Path(scratch)
            io.create(detect(images, remembering(detector, cache), boxes=labels).poses, path)
    return path


def budget_row(backbone: str, cache: Path) -> list[object]:
    budget = json.loads((cache / f"{backbone}_budget.json").read_text())
    return [backbone, *(budget[key] for key in ("steps", "batch_size", "device", "minutes"))]


def band_rows(backbone: str, raw: Path, labels: Path) -> Iterator[list[object]]:
    """Yield the row of all poses, then one for each band of initial PCK."""
    refined = [poseprior.refine(raw, scheme="atrw", method=method) for method in METHODS]
    runs = [poseprior.evaluate(each, labels, scheme="atrw") for each in refined]
    groups = {"all": [run.overall for run in runs]}
    groups |= {f"({a}, {b}]": [run.bands[a, b] for run in runs] for a, b in runs[0].bands}
    for band, scores in groups.items():
        before = "-" if scores[0].before is None else scores[0].before
        yield [backbone, band, scores[0].poses, before, *map(with_interval, scores)]


def with_interval(score: Score) -> str:
    if score.pck is None:
        return "-"
    interval = ": {:+.1f} to {:+.1f}".format(*score.interval) if score.interval else ""
    return f"{score.pck:.1f} ({score.gain:+.1f}{interval})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--backbones", nargs="+", choices=ESTIMATORS, default=ESTIMATORS)
    parser.add_argument("--full", action="store_true", help="for models that the cache lacks")
    arguments = parser.parse_args()
    cache, backbones = arguments.cache, arguments.backbones
    labels = data_folder() / "atrw" / "images_val.json"
    raw = {
        (b, c): predictions(b, c, labels, cache, arguments.full)
        for b in backbones
        for c in CONDITIONS
    }

    print("Training budgets")
    header = ["backbone", "steps", "batch", "device", "core-minutes"]
    print_table(header, (budget_row(backbone, cache) for backbone in backbones))
    for condition, title in CONDITIONS.items():
        print(f"{title}. PCK@0.05, with each gain and its 95% interval.")
        print_table(
            ["backbone", "initial PCK", "poses", "detector", "admm", "default"],
            (row for b in backbones for row in band_rows(b, raw[b, condition], labels)),
        )


if __name__ == "__main__":
    main()
