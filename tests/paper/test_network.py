import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import poseprior  # noqa: E402
from poseprior import PosepriorError, Poses, progress, rig  # noqa: E402
from poseprior.evaluate.corruptions import add_noise  # noqa: E402
from poseprior.poses import body_size  # noqa: E402
from poseprior.prior.dictionary import rig_atoms  # noqa: E402
from poseprior.refine.network import training  # noqa: E402
from poseprior.refine.network.model import PoseNetwork, load_model  # noqa: E402
from poseprior.schemes import resolve  # noqa: E402

BODY = resolve(None, 15, "atrw").bodies[0]
STEPS = 150


@pytest.fixture(autouse=True, scope="module")
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "_BATCH", 64)
        patch.setattr(training, "_TRIALS", 300)
        yield


def walking(count, seed=0):
    xyz = BODY.anatomy @ rig.sample_poses(count, "tiger", seed, "walk")
    xy = 200 * rig.project(xyz, rig.sample_cameras(count, seed, "side")) + 500
    return Poses(xy, names=BODY.names, images=np.arange(count), labels=True)


def detected(labels, percent):
    xy = add_noise(labels.xy, percent, seed=7)
    return replace(labels, xy=xy, scores=np.ones(xy.shape[:2]), labels=False)


def error(poses, labels):
    return np.mean(np.linalg.norm(poses.xy - labels.xy, axis=2) / body_size(labels.xy)[:, None])


def refine(poses, model):
    return poseprior.refine(poses, method="network", model=model)


FRESH = walking(200, seed=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "net.safetensors"
    result = poseprior.train(walking(500), path, noise=6, steps=STEPS, device="cpu")
    assert result.after > result.before + 15
    return path


def test_pose_is_the_projected_sum_of_properly_rotated_atoms():
    network = PoseNetwork(torch.from_numpy(rig_atoms(BODY))).requires_grad_(False)
    xy, weights = torch.randn(5, 15, 2), torch.ones(5, 15)
    coefficients, turns, shift = network.decompose(xy, weights)
    turns = turns.permute(0, 3, 1, 2)
    assert torch.allclose(turns @ turns.mT, torch.eye(3), atol=1e-5)
    assert (turns.det() > 0).all()
    xyz = torch.einsum("nk,nkab,kjb->nja", coefficients, turns, network.atoms)
    assert torch.allclose(network(xy, weights), xyz[..., :2] + shift[:, None], atol=1e-5)
    weights[:, 3] = 0
    assert torch.equal(network(xy, weights), network(xy + (weights == 0)[..., None], weights))


def test_supervised_network_removes_noise_and_knows_how_well(model):
    noisy = detected(FRESH, 6)
    result = refine(noisy, model)
    assert error(result, FRESH) < 0.7 * error(noisy, FRESH)
    distances = np.linalg.norm(result.xy - FRESH.xy, axis=2)
    hits = distances <= 0.05 * body_size(FRESH.xy)[:, None]
    assert result.confidence.mean() == pytest.approx(hits.mean(), abs=0.1)
    assert 0.8 < (distances**2 / result.covariance[..., 0] < 4.605).mean() < 0.97
    assert np.isfinite(result.depth).all()


def test_missing_points_are_filled_and_empty_poses_pass_through(model):
    noisy = detected(FRESH, 6)
    noisy.xy[:50, 8], noisy.xy[50] = np.nan, np.nan
    result = refine(noisy, model)
    misses = np.linalg.norm(result.xy - FRESH.xy, axis=2)[:50, 8] / body_size(FRESH.xy[:50])
    assert misses.mean() < 0.1
    assert np.flatnonzero(result.skipped).tolist() == [50]


def test_poses_cleaner_than_the_training_noise_stay_put(model):
    clean = detected(FRESH, 0.5)
    result = refine(clean, model)
    assert error(result, clean) < 0.002
    assert "of the way" in result.summary()


def test_keypoints_go_by_name_or_else_by_the_models_order(model):
    noisy, order = detected(FRESH, 6), np.roll(np.arange(15), 4)
    expected = refine(noisy, model).xy
    names = [BODY.names[point].title().replace("_", "") for point in order]
    shuffled = replace(noisy, xy=noisy.xy[:, order], names=tuple(names))
    np.testing.assert_allclose(refine(shuffled, model).xy, expected[:, order], atol=1e-3)
    np.testing.assert_allclose(refine(replace(noisy, names=None), model).xy, expected, atol=1e-3)
    with pytest.raises(PosepriorError, match="poses lack 9"):
        refine(Poses(noisy.xy[:, :6], names=BODY.names[:6]), model)


def test_self_supervised_network_learns_from_predictions_alone(tmp_path):
    path, noisy = tmp_path / "net.safetensors", detected(FRESH, 6)
    result = poseprior.train(detected(walking(500), 6), path, self_supervised=True, steps=STEPS)
    assert result.after is None
    assert error(refine(noisy, path), FRESH) < 0.8 * error(noisy, FRESH)


def test_pairs_teach_a_detectors_own_fault(tmp_path):
    def faulty(labels):
        poses = detected(labels, 1)
        poses.xy[:, 2, 1] += 0.15 * body_size(labels.xy)  # the nose is always too low
        return poses

    labels, path = walking(400), tmp_path / "net.safetensors"
    poseprior.train(
        labels, path, predictions=faulty(labels).take(np.arange(390)[::-1]), steps=STEPS
    )
    before = faulty(FRESH)
    misses = np.linalg.norm(refine(before, path).xy - FRESH.xy, axis=2)
    assert np.mean(misses[:, 2] / body_size(FRESH.xy)) < 0.06


def test_command_trains_on_the_rig_alone(tmp_path, command):
    path = tmp_path / "net.safetensors"
    done = command("train", "--scheme", "horse10", "--species", "horse", "-o", path, "--steps", 2)
    assert done.returncode == 0, done.stderr
    assert "kept aside" in done.stdout
    trained = load_model(path)
    assert trained.scheme == "horse10"
    body = resolve(trained.names, len(trained.names)).bodies[0]
    np.testing.assert_array_equal(trained.bodies[0].network.atoms, rig_atoms(body, "horse"))


def test_failed_training_does_no_harm(tmp_path):
    path, noisy = tmp_path / "net.safetensors", detected(FRESH, 4)
    poseprior.train(walking(100), path, steps=1)
    assert error(refine(noisy, path), FRESH) < 1.02 * error(noisy, FRESH)


def test_two_animals_get_a_network_each_and_other_points_stay(tmp_path):
    names = [f"{animal}_{name}" for animal in "AB" for name in BODY.names] + ["feeder"]
    xy = np.concatenate([walking(40).xy, FRESH.xy[:40] + 900, np.ones((40, 1, 2))], axis=1)
    path = tmp_path / "net.safetensors"
    assert poseprior.train(xy, path, names=names, steps=1).left_out == ("feeder",)
    moved = refine(Poses(add_noise(xy, 2), names=tuple(names)), path).moved
    assert (moved[:, :30] > 0).all()
    assert (moved[:, 30] == 0).all()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_interrupted_training_resumes_to_the_same_model(tmp_path, monkeypatch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")

    @contextmanager
    def interrupting(description, total):
        done = []

        def advance(steps):
            done.append(steps)
            if sum(done) == 2:
                raise KeyboardInterrupt

        yield advance

    monkeypatch.setattr(training, "_CHECKPOINT_SECONDS", 0)
    labels, whole, broken = walking(40), tmp_path / "whole", tmp_path / "broken"
    options = {"steps": 4, "device": device}
    poseprior.train(labels, whole, **options)
    with progress.shown_by(interrupting), pytest.raises(KeyboardInterrupt):
        poseprior.train(labels, broken, **options)
    with pytest.raises(PosepriorError, match="unfinished training"):
        poseprior.train(labels, broken, **options)
    with pytest.raises(PosepriorError, match="saved with data"):
        poseprior.train(walking(41), broken, resume=True, **options)
    poseprior.train(labels, broken, resume=True, **options)
    assert broken.read_bytes() == whole.read_bytes()
    assert not list(tmp_path.glob("*.checkpoint"))


def test_learns_on_cuda(tmp_path):
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    result = poseprior.train(walking(500), tmp_path / "net", noise=6, steps=STEPS, device="cuda")
    assert result.after > result.before + 15


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (walking(5), {}, "expected 20 poses or more"),
        (None, {}, "or --scheme"),
        (FRESH, {"noise": float("nan")}, "noise from 0 to 50"),
        (FRESH, {"noise": 0}, "no errors to learn from"),
        (FRESH, {"steps": 0}, "at least 1 step"),
        (FRESH, {"species": "fish"}, "unknown species"),
        (FRESH, {"device": "tpu"}, "no device"),
        (FRESH, {"resume": True}, "train without --resume"),
        (FRESH, {"predictions": FRESH, "self_supervised": True}, "uses no labels"),
        (replace(FRESH, names=tuple(f"p{i}" for i in range(15))), {}, "needs a dictionary"),
    ],
)
def test_impossible_trainings_are_refused(tmp_path, labels, options, message):
    with pytest.raises(PosepriorError, match=message):
        poseprior.train(labels, tmp_path / "net.safetensors", **options)
    assert not list(tmp_path.iterdir())


def test_other_files_are_neither_replaced_nor_taken_for_models(tmp_path):
    notes = tmp_path / "notes.safetensors"
    notes.write_text("mine")
    with pytest.raises(PosepriorError, match="--force"):
        poseprior.train(FRESH, notes)
    with pytest.raises(PosepriorError, match="expected a network refiner"):
        refine(FRESH, notes)
    assert notes.read_text() == "mine"


@pytest.mark.parametrize(
    "verb", ["train(None, 'net')", "refine(xy, method='network', model='net')"]
)
def test_without_pytorch_the_message_names_the_extra(tmp_path, verb):
    code = (
        "import sys, numpy, poseprior; sys.modules['torch'] = None; xy = numpy.ones((1, 15, 2));"
        f"poseprior.{verb}"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=tmp_path)
    assert b'pip install ".[network]"' in done.stderr.splitlines()[-1]
