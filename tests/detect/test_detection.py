import json
import shutil
from dataclasses import fields
from itertools import islice

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from pycocotools.coco import COCO
from safetensors.torch import save_file
from torch import zeros
from toy_animals import NAMES, box_of, picture_of, random_pose, write_clip

import poseprior
from poseprior import io, media
from poseprior.cli import detector as detector_command
from poseprior.cli.main import application
from poseprior.detect import Recipe, detect, load_detector
from poseprior.detect.footage import Footage
from poseprior.detect.model import Detector
from poseprior.errors import PosepriorError
from poseprior.poses import Poses


@pytest.fixture(scope="module")
def detector(model):
    return load_detector(model)


def run(*arguments):
    """Run the command in this process, where PyTorch is loaded already."""
    return CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False)


def distance(xy, truth):
    return np.linalg.norm(xy - truth, axis=-1)


def copies(unseen, folder, *names):
    for number, name in enumerate(names):
        shutil.copy(unseen / f"images/toy{number:03}.png", folder / name)
    return io.load(unseen / "labels.json").xy[: len(names)]


def test_a_closer_look_finds_a_small_animal_more_exactly(unseen, detector, monkeypatch):
    labels = unseen / "labels.json"

    def error():
        found = detect(unseen / "images", detector, labels=labels).poses
        return np.median(distance(found.xy, io.load(labels).xy))

    closer = error()
    monkeypatch.setattr("poseprior.detect.search._ZOOMS", 0)
    assert closer < min(1.5, 0.8 * error())


def test_an_animal_too_small_for_the_whole_frame_is_found_in_a_part(detector, tmp_path):
    rng = np.random.default_rng(0)
    pose = random_pose(rng)
    frame = Image.new("RGB", (360, 270), (110, 110, 110))
    frame.paste(picture_of([pose], rng), (190, 140))
    frame.save(tmp_path / "1.png")
    assert distance(detect(tmp_path, detector).poses.xy[0] - (190, 140), pose).max() < 4


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["10.png", "009.png", "200.png"], [10, 9, 200]),
        (["b.png", "3.png", "a.png"], [2, 0, 1]),
        (["7.png", "07.png", "8.png"], [1, 0, 2]),
    ],
)
def test_ids_come_from_numeric_names_or_else_from_order(names, ids, unseen, detector, tmp_path):
    truth = copies(unseen, tmp_path, *names)
    found = detect(tmp_path, detector).poses
    assert found.images.tolist() == sorted(ids)
    assert np.median(distance(found.xy, truth[np.argsort(ids)]), axis=1).max() < 3


def test_labels_give_the_ids_and_choose_the_images(unseen, detector, tmp_path):
    copies(unseen, tmp_path, "toy000.png", "toy001.png", "other.png")
    found = detect(tmp_path, detector, labels=unseen / "labels.json")
    assert found.poses.images.tolist() == [900, 897]
    assert len(found.skipped) == 18
    assert found.notes == ("Images that labels.json does not list, left out: 1.",)
    one = detect(tmp_path / "toy001.png", detector, labels=unseen / "labels.json")
    assert (one.poses.images.tolist(), one.skipped) == ([897], ())


def test_each_box_gives_its_own_animal(detector, tmp_path):
    rng = np.random.default_rng(0)
    poses = [pose - pose.mean(axis=0) + (x, 60) for x in (120, 40) for pose in [random_pose(rng)]]
    picture_of(poses, rng).save(tmp_path / "5.png")
    boxes = tmp_path / "boxes.json"
    boxes.write_text(
        json.dumps(
            [{"image_id": key, "bbox": box_of(p)} for key, p in zip((5.0, "5"), poses, strict=True)]
        )
    )
    found = detect(tmp_path, detector, boxes=boxes).poses
    assert distance(found.xy, poses).max() < 3
    assert found.images.tolist() == [5, 5]
    assert found.boxes.tolist() == [box_of(pose) for pose in poses]
    for entry, message in [
        ({"image_id": 6, "bbox": [0, 0, 9, 9]}, "expected boxes for the image ids"),
        ({"image_id": 5, "bbox": [0, 0, "wide"]}, "left, top, width and height"),
    ]:
        boxes.write_text(json.dumps([entry]))
        with pytest.raises(PosepriorError, match=message):
            detect(tmp_path, detector, boxes=boxes)


def test_the_command_refines_unless_told_not_to(unseen, model, tmp_path):
    labels, raw, refined = unseen / "labels.json", tmp_path / "raw.json", tmp_path / "refined.json"
    line = ["detect", unseen / "images", "--model", model, "--boxes", labels, "-o"]
    run(*line, raw, "--raw")
    run(*line, refined)
    refinement = poseprior.load_refinement(refined)
    assert np.allclose(refinement.original.xy, io.load(raw).xy)
    assert np.allclose(refinement.xy, poseprior.refine(raw, names=NAMES).xy, atol=0.02)
    assert [path.name for path in tmp_path.glob("*.npz")] == ["refined.json.poseprior.npz"]
    assert poseprior.evaluate(refined, labels).pck > 90
    assert len(COCO(str(labels)).loadRes(str(refined)).anns) == 20


def test_an_unreadable_image_is_reported_and_keeps_its_number(unseen, model, tmp_path):
    copies(unseen, tmp_path, "a.png", "c.png")
    (tmp_path / "b.png").write_text("no image")
    Image.new("RGB", (160, 120), (110, 110, 110)).save(tmp_path / "d.png")
    done = run("detect", tmp_path, "--model", model, "-o", tmp_path / "poses.json")
    assert "b.png: not a JPEG" in done.stderr
    assert "no animal was found, left out: 1" in done.stdout
    assert io.load(tmp_path / "poses.json").images.tolist() == [0, 2]
    with pytest.raises(PosepriorError, match="no image could be read"):
        run("detect", tmp_path / "b.png", "--model", model, "-o", tmp_path / "poses.json")


def test_a_video_gives_a_row_for_every_frame_and_an_absent_animal_stays_absent(model, tmp_path):
    truth = random_pose(np.random.default_rng(3)) + np.arange(20)[:, None, None] / 4
    clip = write_clip(tmp_path / "clip.mov", [[]] * 2 + [[pose] for pose in truth] + [[]])
    run("detect", clip, "--model", model, "-o", tmp_path / "clip.csv")
    poses = io.load(tmp_path / "clip.csv")
    assert (poses.names, poses.frames.tolist()) == (tuple(NAMES), list(range(23)))
    assert not poses.present[[0, 1, 22]].any()
    assert np.median(distance(poses.xy[2:22], truth)) < 2


def test_a_file_of_tracks_gives_boxes_and_identities(detector, tmp_path):
    pose = random_pose(np.random.default_rng(0))
    pair = [pose - pose.mean(axis=0) + (x, 60) for x in (120, 40)]
    clip = write_clip(tmp_path / "clip.mov", [pair] * 3)
    rough = Poses(
        np.array(pair * 2)[:3] + 4,
        names=tuple(NAMES),
        frames=np.array([0, 0, 2]),
        tracks=np.array([0, 1, 0]),
        track_names=("ann", "bob"),
    )
    io.create(rough, tmp_path / "rough.csv")
    io.create(detect(clip, detector, boxes=tmp_path / "rough.csv").poses, tmp_path / "found.csv")
    found = io.load(tmp_path / "found.csv")
    assert found.track_names == ("ann", "bob")
    assert found.present.all(axis=1).tolist() == [True, True, False, False, True, False]
    assert np.median(distance(found.xy[[0, 1, 4]], rough.xy - 4)) < 3


def test_a_video_that_breaks_off_keeps_its_first_frames(detector, tmp_path):
    clip = write_clip(tmp_path / "clip.avi", [[random_pose(np.random.default_rng(0))]] * 30)
    data = clip.read_bytes()
    clip.write_bytes(data[: len(data) * 2 // 3])
    found = detect(clip, detector)
    assert 5 < len(found.poses) < 30
    assert found.poses.present.all()
    assert "header states 30 frames" in found.notes[0]


def test_a_fault_in_the_middle_of_a_video_loses_no_earlier_frame(detector, tmp_path, monkeypatch):
    clip = write_clip(tmp_path / "clip.mov", [[random_pose(np.random.default_rng(0))]] * 5)
    frames = media.Video.frames

    def faulty(video):
        yield from islice(frames(video), 3)
        raise PosepriorError("clip.mov: damaged")

    monkeypatch.setattr(media.Video, "frames", faulty)
    found = detect(clip, detector)
    assert found.poses.frames.tolist() == [0, 1, 2]
    assert found.skipped == ("frame 3 and those after it in clip.mov: damaged",)


def test_a_sample_spans_a_long_video_however_many_animals_it_has(tmp_path):
    clip, boxes = write_clip(tmp_path / "clip.mov", [[]] * 900), tmp_path / "boxes.json"
    frames = [each.key for each in Footage(clip).sample("", 40, 0)]
    assert frames == [*range(215, 235), *range(665, 685)]
    entries = [{"image_id": key, "bbox": [x, 0, 9, 9]} for key in range(500, 900) for x in (0, 50)]
    boxes.write_text(json.dumps(entries))
    frames = [each.key for each in Footage(clip, boxes).sample("", 80, 0)]
    assert frames == np.repeat([*range(590, 610), *range(790, 810)], 2).tolist()


@pytest.mark.parametrize("changed", [False, True])
def test_an_interrupted_video_carries_on_unless_it_has_changed(
    changed, model, tmp_path, monkeypatch
):
    truth = random_pose(np.random.default_rng(3)) + np.arange(11)[:, None, None]
    clip = write_clip(tmp_path / "clip.mov", [[pose] for pose in truth])
    line, keypoints, done = ["detect", clip, "--model", model, "--raw"], Detector.keypoints, []

    def counting(detector, xy, scores):
        done.append(xy)
        if len(done) == 7:
            raise KeyboardInterrupt
        return keypoints(detector, xy, scores)

    monkeypatch.setattr("poseprior.detect.detection._PART", 3)
    monkeypatch.setattr(Detector, "keypoints", counting)
    assert run(*line, "-o", tmp_path / "resumed.csv").exit_code
    if changed:
        write_clip(clip, [[pose] for pose in truth[::-1]])
    assert "11 poses in 11 frames" in run(*line, "-o", tmp_path / "resumed.csv").stdout
    assert len(done) == 7 + (11 if changed else 5)
    run(*line, "-o", tmp_path / "unbroken.csv")
    resumed, unbroken = (io.load(tmp_path / f"{name}.csv") for name in ("resumed", "unbroken"))
    assert np.allclose(resumed.xy, unbroken.xy, atol=0.011)
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_mistakes_are_refused_before_any_image_is_read(unseen, model, tmp_path, monkeypatch):
    monkeypatch.delattr("poseprior.media.read_image")
    (tmp_path / "mine.json").write_text("notes")
    save_file({"weights": zeros(1)}, tmp_path / "other.safetensors")
    line = ["detect", unseen / "images", "--model", model, "-o", tmp_path / "poses.json"]
    for change, message in [
        (["-o", tmp_path / "poses.csv"], r"ending in \.json"),
        (["-o", tmp_path / "mine.json"], "--force"),
        (["--labels", unseen / "labels.json", "-o", unseen / "labels.json", "--force"], "an input"),
        (["--model", tmp_path / "other.safetensors"], "expected a detector"),
        (["--species", "dragon"], "dragon"),
        (["--scheme", "nonsense"], "nonsense"),
        (["--device", "abacus"], "no device"),
    ]:
        with pytest.raises(PosepriorError, match=message):
            run(*line, *change)
    assert not (tmp_path / "poses.json").exists()


def test_training_from_the_command_line(toys, command, tmp_path):
    target = tmp_path / "model.safetensors"
    line = ["detector", "train", toys / "labels.json", "--images", toys / "images", "-o", target]
    done = command(*line, "--backbone", "Hourglass", "--steps", 1, "--size", 64, "--batch-size", 2)
    assert (done.returncode, done.stderr) == (0, "")
    assert "held-out PCK" in done.stdout
    assert load_detector(target).backbone == "hourglass"


def test_the_command_has_the_defaults_of_the_library():
    options = detector_command.train.make_context("train", ["--images", "a", "-o", "b"]).params
    assert Recipe(**{item.name: options[item.name] for item in fields(Recipe)}) == Recipe()
