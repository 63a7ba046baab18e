"""`--footage` on toy animals, with an encoder of colours in place of the pretrained one."""

import base64
import gzip
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from torch.nn import functional
from toy_animals import NAMES, picture_of, random_pose, write_clip, write_yolo

import poseprior
from poseprior import Poses, io
from poseprior.cli.main import application
from poseprior.detect import model, tokens
from poseprior.errors import PosepriorError
from poseprior.io.pictures import Pictures
from poseprior.sources import footage

FRAMES, SIZE, NOSE = 240, 36, 0
LOST = slice(100, 125)


class Colours(tokens.Encoder):
    """Tokens that say where in each patch the red, green and blue dots are."""

    def __init__(self, weights=None):
        torch.nn.Module.__init__(self)
        generator = torch.Generator().manual_seed(0)
        mix = torch.randn(12, tokens.CHANNELS, generator=generator)
        self.mix = torch.nn.Parameter(mix, requires_grad=False)

    def forward(self, crops):
        pure = (crops.float() - crops.float().mean(-1, keepdim=True)).relu().permute(0, 3, 1, 2)
        quarters = functional.pixel_unshuffle(functional.avg_pool2d(pure / 80, 7), 2)
        return quarters.permute(0, 2, 3, 1) @ self.mix


@pytest.fixture(scope="module", autouse=True)
def small():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "Encoder", Colours)
        patch.setattr(footage, "_CROPS", 200)
        patch.setattr(footage, "_USUAL_LESSONS", 100)
        patch.setattr(footage, "_STEPS", (120, 120))
        patch.setattr("poseprior.detect.observer.BATCH", 4)
        yield
    torch.set_num_threads(threads)


def wandering(seed):
    """Each point sways by itself, so that neither the body nor time can place it for long."""
    rng, times = np.random.default_rng(seed), np.arange(FRAMES)[:, None, None]
    rates, phases = rng.uniform(0.1, 0.25, (2, 4, 2)), rng.uniform(0, 6, (2, 4, 2))
    sway = 4 * np.sin(times[..., None] * rates.T.swapaxes(0, 1) + phases.T.swapaxes(0, 1)).sum(-1)
    travel = np.sin(times * np.array([0.05, 0.07]) + seed) * [25, 15] + [80, 60]
    return np.array([[0, -18], [-15, -3], [15, -3], [0, 18]]) + sway + travel


def detected(truth):
    xy = truth + np.random.default_rng(0).normal(0, 0.2, truth.shape)
    scores = np.full(xy.shape[:2], 0.95)
    xy[LOST, NOSE], scores[LOST, NOSE] = xy[LOST, 3] + 5, 0.15
    return Poses(xy, scores, tuple(NAMES), np.arange(len(xy)))


def misses(xy, truth):
    return np.linalg.norm(xy - truth, axis=-1) / SIZE


def run(*arguments):
    return CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two videos with their poses, named as DeepLabCut names them, and poses with no video."""
    folder = tmp_path_factory.mktemp("project")
    for name in "videos", "poses":
        (folder / name).mkdir()
    for seed, name in enumerate(("walk", "trot", "lost")):
        io.create(detected(wandering(seed)), folder / "poses" / f"{name}DLC_resnet50.csv")
        if name != "lost":
            write_clip(folder / "videos" / f"{name}.mov", wandering(seed)[:, None])
    return folder


@pytest.fixture(scope="module")
def refined(project):
    line = "refine", project / "poses", "--footage", project / "videos", "-o", project / "out"
    return line, run(*line, "--report", project / "report.html")


def test_the_pictures_place_what_the_points_alone_cannot(project, refined):
    assert refined[1].exit_code == 0, refined[1].output
    for seed, name in enumerate(("walk", "trot")):
        result = poseprior.load_refinement(project / "out" / f"{name}DLC_resnet50.csv")
        alone = poseprior.refine(project / "poses" / f"{name}DLC_resnet50.csv")
        ours, blind = (misses(each.xy, wandering(seed)) for each in (result, alone))
        assert np.median(ours[LOST, NOSE]) < min(0.05, np.median(blind[LOST, NOSE]) / 2)
        assert result.supported[LOST, NOSE].mean() > 0.8
        assert ours[:, 1:].max() < 0.05
        assert "sure points that were not learnt from were found" in result.summary()
    page = (project / "report.html").read_text("utf-8")
    sections = re.findall(r'id="file-\d+"[^>]*>([^<]+)', page)
    assert sum(b'"jpeg"' in gzip.decompress(base64.b64decode(each)) for each in sections) == 2


def test_a_file_with_no_video_goes_by_its_points_and_is_counted(project, refined):
    result = poseprior.load_refinement(project / "out" / "lostDLC_resnet50.csv")
    assert "240 poses had to go by the points alone: no video is named" in result.summary()
    assert result.supported is None


def test_a_rerun_skips_what_is_done_and_reuses_the_head(project, refined, monkeypatch):
    line, _ = refined
    monkeypatch.setattr(footage.Footage, "teach", None)
    assert "Skipped, as already refined" in run(*line).output
    target = project / "out" / "walkDLC_resnet50.csv"
    before = io.load(target).xy
    target.unlink()
    assert "Reused what was learnt from the footage" in run(*line).output
    np.testing.assert_allclose(io.load(target).xy, before, atol=0.01)
    shutil.copytree(project / "out", project / "plain")
    assert "Skipped" not in run("refine", project / "poses", "-o", project / "plain").output


@pytest.mark.parametrize(
    ("frames", "scale", "message"),
    [
        (wandering(0)[3:], 1, "best 3 frames earlier"),
        (np.r_[wandering(0)[:2], wandering(0)], 1, "best 2 frames later"),
        (wandering(7), 1, "expected the poses' video"),
        (wandering(0), 0.5, "expected the poses' video"),
        (wandering(0), 3, "the points fall outside the picture"),
    ],
)
def test_other_footage_is_refused_and_nothing_is_written(tmp_path, frames, scale, message):
    poses = detected(wandering(0))
    io.create(replace(poses, xy=scale * poses.xy), tmp_path / "walk.csv")
    film = write_clip(tmp_path / "walk.mov", frames[:, None])
    done = run("refine", tmp_path / "walk.csv", "--footage", film, "-o", tmp_path / "out/")
    assert done.exit_code == 1
    assert message in done.output
    assert not list((tmp_path / "out").rglob("*"))


@pytest.mark.parametrize("option", ["--video", "--separately"])
def test_untracked_yolo_labels_find_their_frames_by_name(project, tmp_path, option):
    frames = np.delete(np.arange(FRAMES), [0, 60, 61, 62])
    labels = write_yolo(tmp_path, detected(wandering(0)).take(frames))
    film = project / "videos" / "walk.mov"
    done = run("refine", labels, "--footage", film, "--image-size", "160x120", option)
    assert done.exit_code == 0, done.output
    result, lost = poseprior.load_refinement(labels / "refined"), np.isin(frames, np.r_[LOST])
    errors = misses(result.xy, wandering(0)[frames])
    assert np.median(errors[:, 1:]) < 0.02
    if option == "--video":
        assert np.median(errors[lost, NOSE]) < 0.05


def test_a_lag_is_noticed_by_a_method_that_does_not_use_time(tmp_path):
    film = write_clip(tmp_path / "walk.mov", wandering(0)[2:, None])
    with pytest.raises(PosepriorError, match="best 2 frames earlier"):
        poseprior.refine(detected(wandering(0)), footage=film, video=False)


@pytest.mark.parametrize("start", [0, 1])
def test_a_lost_image_does_not_shift_the_frames_after_it(tmp_path, start):
    for frame in 0, 1, 3, 10:
        Image.new("RGB", (4, 4), (frame, 0, 0)).save(tmp_path / f"cam2_{start + frame}.png")
    found = dict(Pictures(tmp_path).read([1, 2, 3, 10]))
    assert found.pop(2) == "the footage has no such frame"
    assert {frame: picture[0, 0, 0] for frame, picture in found.items()} == {1: 1, 3: 3, 10: 10}


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    """COCO results for pictures of two animals each, and the truth."""
    folder, rng = tmp_path_factory.mktemp("stills"), np.random.default_rng(0)
    truth = np.array([[random_pose(rng), random_pose(rng)] for _ in range(50)])
    (folder / "images").mkdir()
    for number, pair in enumerate(truth):
        halves = [np.asarray(picture_of([pose], rng)) for pose in pair]
        Image.fromarray(np.hstack(halves)).save(folder / "images" / f"{number:04}.png")
    truth[:, 1, :, 0] += 160
    truth = truth.reshape(-1, 4, 2)
    points = np.dstack([truth + rng.normal(0, 0.3, truth.shape), np.full((100, 4), 0.9)])
    points[::9, NOSE] += [6, 6, -0.7]
    results = [
        {"image_id": row // 2, "category_id": 1, "score": 1, "keypoints": pose.ravel().tolist()}
        for row, pose in enumerate(points)
    ]
    (folder / "poses.json").write_text(json.dumps(results))
    return folder, truth


def test_stills_of_several_animals_with_missing_and_damaged_images(stills, tmp_path):
    folder, truth = stills
    images = shutil.copytree(folder / "images", tmp_path / "images")
    (images / "0000.png").unlink()
    (images / "0001.png").write_bytes(b"not a picture")
    result, alone = (
        poseprior.refine(folder / "poses.json", names=NAMES, footage=each)
        for each in (images, None)
    )
    assert "2 poses had to go by the points alone: the image is not in" in result.summary()
    assert "2 poses had to go by the points alone: the image cannot be read" in result.summary()
    np.testing.assert_array_equal(result.xy[:4], alone.xy[:4])
    ours, blind = (misses(each.xy, truth)[9::9, NOSE].mean() for each in (result, alone))
    assert ours < 0.8 * blind


def test_the_images_of_other_poses_are_refused(stills):
    poses = io.load(stills[0] / "poses.json")
    others = replace(poses, images=(poses.images + 1) % 50)
    with pytest.raises(PosepriorError, match="they are of another recording or size"):
        poseprior.refine(others, names=NAMES, footage=stills[0] / "images")


def test_footage_that_cannot_be_the_poses_is_one_clear_error(project, stills, tmp_path, command):
    walk, poses = project / "poses" / "walkDLC_resnet50.csv", stills[0] / "poses.json"
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.mp4").write_text("no video")
    for arguments, message in (
        ((walk, "--footage", tmp_path / "none.mp4"), "no such video or folder"),
        ((walk, "--footage", tmp_path / "text.mp4"), "cannot read the video"),
        ((walk, "--footage", tmp_path / "empty"), "expected images, found none"),
        ((poses, "--footage", project / "videos"), "found no video that the poses are named after"),
        ((walk, "--weights", tmp_path / "text.mp4"), "needs --footage"),
    ):
        done = command("refine", *arguments, "-o", f"{tmp_path}/out/")
        assert done.returncode == 1
        [line] = done.stderr.splitlines()
        assert message in line
    assert not list((tmp_path / "out").rglob("*"))
