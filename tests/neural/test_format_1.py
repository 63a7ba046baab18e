"""Networks, detectors and checkpoints of format 1 open, and give the answers that they gave.

Real ones take megabytes. format-1.json holds the header and the tensors' names and shapes of files
that version 0.1.0 wrote, and what ``answer`` gave under that version with the weights made here.
"""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from safetensors.torch import save_file  # noqa: E402
from toy_animals import FAST, write_set  # noqa: E402

import poseprior  # noqa: E402
from poseprior import progress  # noqa: E402
from poseprior.detect import Recipe, load_detector, train_detector  # noqa: E402
from poseprior.refine.network.model import load_model  # noqa: E402

LAYOUTS = Path(__file__).with_name("format-1.json")


def rebuilt(layout, path):
    """Write a file of this layout, with weights that keep activations near 1."""
    rng, tensors = np.random.default_rng(0), {}
    for name, shape in sorted(layout["tensors"].items()):
        if name.endswith(("num_batches_tracked", "step")):
            values = np.ones(shape)
        elif len(shape) > 1 and not name.endswith("exp_avg_sq"):
            values = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        elif name.endswith(("weight", "running_var", "exp_avg_sq")):
            values = rng.uniform(0.5, 1, shape)
        else:
            values = rng.normal(0, 0.1, shape)
        tensors[name] = torch.tensor(values, dtype=torch.float32)
    save_file(tensors, path, {"poseprior": json.dumps(layout["header"])})
    return path


def answer(kind, path):
    rng = np.random.default_rng(0)
    if kind == "network":
        [body] = load_model(path).bodies
        weights = np.linspace(0, 1, 15)[None]
        return np.concatenate(body.refine(rng.standard_normal((1, 15, 2)), weights), axis=None)
    with torch.no_grad():
        crops = torch.from_numpy(rng.integers(256, size=(1, 64, 64, 3)))
        [(logits, visible, _)] = load_detector(path, "cpu").network(crops)
    return np.concatenate([logits[..., ::8, ::8], visible], axis=None)


def train(kind, target, **options):
    if kind == "network":
        xy = np.random.default_rng(0).uniform(0, 100, (30, 15, 2))
        poseprior.train(xy, target, scheme="atrw", steps=3, device="cpu", **options)
    else:
        toys = write_set(target.parent / "toys", count=4)
        recipe = Recipe(**FAST, steps=3)
        train_detector(toys / "labels.json", toys / "images", target, recipe, **options)


@pytest.fixture(scope="module")
def layouts():
    return json.loads(LAYOUTS.read_text())


@pytest.mark.parametrize("kind", ["network", "resnet", "hourglass"])
def test_a_model_gives_the_answer_that_it_gave(layouts, kind, tmp_path):
    found = answer(kind, rebuilt(layouts[kind], tmp_path / "model.safetensors"))
    np.testing.assert_allclose(found, layouts[kind]["answer"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", ["network", "resnet"])
def test_a_checkpoint_resumes_at_its_step(layouts, kind, tmp_path, monkeypatch):
    layout, target, advances = layouts[f"{kind} checkpoint"], tmp_path / "model", []
    rebuilt(layout, tmp_path / "model.checkpoint")
    if kind == "network":  # its digest is of rounded products, which differ between processors
        data = layout["header"]["description"]["recipe"]["data"]
        monkeypatch.setattr("poseprior.refine.network.training.digest", lambda arrays: data)

    def display(description, total):
        return nullcontext(advances.append if description == "Training" else lambda steps: None)

    with progress.shown_by(display):
        train(kind, target, resume=True)
    assert advances == [2, 1]
    assert np.isfinite(answer(kind, target)).all()


def test_scores_are_scaled_as_the_digests_of_checkpoints_assume(tmp_path):
    rng = np.random.default_rng(0)
    xy, scores = rng.uniform(0, 100, (30, 15, 2)), rng.uniform(0.2, 1, (30, 15))
    found = poseprior.Poses(xy + rng.standard_normal(xy.shape), scores)
    poseprior.train(xy, tmp_path / "model", predictions=found, scheme="atrw", steps=1)
    assert load_model(tmp_path / "model").bodies[0].sure == pytest.approx(np.quantile(scores, 0.75))
