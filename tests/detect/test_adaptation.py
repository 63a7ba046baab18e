"""The shipped detector, and adapting it. These download its backbone."""

import json
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from poseprior import io
from poseprior.cli.main import application
from poseprior.detect import Recipe, adaptation, detect, load_detector, model, train_detector
from poseprior.detect.crops import Patch, transformed, whole
from poseprior.detect.examples import Example
from poseprior.detect.head import TokenHead
from poseprior.detect.rebuild import train_on_renders
from poseprior.detect.self_training import Material, Prior, flowed
from poseprior.detect.tokens import SIZE
from poseprior.detect.views import Consensus, Views
from poseprior.errors import PosepriorError
from poseprior.poses import Poses, body_size
from poseprior.refine.settings import Settings
from poseprior.rig.render import render
from poseprior.schemes import LANDMARKS

AP10K = adaptation.skeleton_of(None)


@pytest.fixture(scope="module")
def shipped():
    return adaptation.shipped_detector("cpu")


@pytest.fixture(autouse=True)
def one_encoder(shipped, monkeypatch):
    monkeypatch.setattr(model, "Encoder", lambda weights: shipped.network.encoder)


@pytest.fixture(scope="module")
def horses():
    """Renders that the shipped head has not seen, with most of the animal in sight."""
    renders = render(40, "horse", seed=99, views="side")
    return sorted(renders, key=lambda each: -each.visible.sum())[:6]


@pytest.fixture(scope="module")
def photos(horses, tmp_path_factory):
    folder = tmp_path_factory.mktemp("horses")
    for number, each in enumerate(horses):
        Image.fromarray(each.picture).save(folder / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def clip(horses, tmp_path_factory):
    """A horse that crosses a wide frame, between two empty ones, and its landmarks."""
    path, horse = tmp_path_factory.mktemp("clip") / "walk.mov", horses[0]
    floor = Image.fromarray(next(render(1, seed=5, size=640, empty=1)).picture[:360])
    corners = [(40 + 15 * step, 70) for step in range(6)]
    with av.open(path, "w") as container:
        stream = container.add_stream("png", 25, width=640, height=360, pix_fmt="rgb24")
        for corner in None, *corners, None:
            frame = floor.copy()
            if corner:
                frame.paste(Image.fromarray(horse.picture), corner)
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return path, horse.xy + np.array(corners)[:, None]


def run(*arguments):
    return CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False)


def keypoints(landmarks):
    return adaptation.anatomy_of(AP10K) @ np.nan_to_num(landmarks)


def error(xy, truth):
    """Return the median distance, in body sizes."""
    return np.nanmedian(np.linalg.norm(xy - truth, axis=-1) / body_size(truth)[..., None])


def example(horse):
    picture = Image.fromarray(horse.picture)
    return Example(Patch(picture, np.eye(3)), whole(picture), horse.xy, 0, 0)


def test_the_shipped_head_is_small_and_finds_the_landmarks(shipped, horses, photos):
    assert adaptation.SHIPPED.stat().st_size < 10e6
    assert shipped.names == LANDMARKS
    assert error(detect(photos, shipped).poses.xy, np.array([r.xy for r in horses])) < 0.025


def test_a_video_needs_no_model_and_its_empty_frames_stay_blank(clip, tmp_path):
    done = run("detect", clip[0], "--species", "horse", "-o", tmp_path / "walk.csv")
    poses = io.load(tmp_path / "walk.csv")
    assert "6 poses are too few" in done.stdout
    assert poses.names == AP10K.names
    assert poses.present.any(axis=1).tolist() == [False, *[True] * 6, False]
    assert error(poses.xy[1:7], keypoints(clip[1])) < 0.03


def test_enough_animals_are_adapted_to(horses, photos, monkeypatch):
    monkeypatch.setattr("poseprior.detect.detection._FEWEST_ANIMALS", 2)
    monkeypatch.setattr("poseprior.detect.detection._ADAPTING_STEPS", 4)
    found = detect(photos, species="horse")
    assert "The shipped detector was adapted to 3 poses." in found.notes
    assert error(found.poses.xy, keypoints([each.xy for each in horses])) < 0.04


def test_a_midpoint_stays_a_blend_of_landmarks(shipped, horses, photos, tmp_path):
    recipe = Recipe(scheme="atrw", species="horse", steps=2, batch_size=4)
    detector = train_detector(None, photos, tmp_path / "m.safetensors", recipe)
    assert detector.blend[:, : len(LANDMARKS)].any(axis=1).tolist() == [False] * 14 + [True]
    ends = detect(photos / "0.png", shipped).poses.xy[0, [0, LANDMARKS.index("tail_base")]]
    centre = detect(photos / "0.png", detector).poses.xy[0, -1]
    assert centre == pytest.approx(ends.mean(axis=0), abs=0.02)


def test_an_interrupted_detection_neither_adapts_again_nor_loses_the_animal(
    clip, tmp_path, monkeypatch
):
    for name, value in ("_FEWEST_ANIMALS", 2), ("_ADAPTING_STEPS", 3), ("_PART", 4):
        monkeypatch.setattr(f"poseprior.detect.detection.{name}", value)
    unbroken = detect(clip[0], species="horse", work=tmp_path)
    max(tmp_path.rglob("*.npz")).unlink()
    monkeypatch.delattr(adaptation, "sample_of")
    resumed = detect(clip[0], species="horse", work=tmp_path)
    assert np.array_equal(resumed.poses.xy, unbroken.poses.xy, equal_nan=True)
    assert (resumed.pictures, resumed.notes) == (8, unbroken.notes)
    assert "adapted to 3 poses" in resumed.notes[0]


def test_mirrored_and_turned_crops_agree_in_the_picture(shipped, horses, tmp_path):
    views = Views.of([example(horses[0])], 4, shipped.network.encoder, tmp_path, 10, True, 0)
    mirror, head = np.array(shipped.mirror), shipped.network.landmarks
    assert views.mirrored.tolist() == [False, True, False, True]
    assert error(views.consensus(head, mirror).xy, horses[0].xy[None]) < 0.04
    in_crops = replace(views, store=replace(views.store, notes=np.array([np.eye(3)] * 4)), each=1)
    labels = views.in_crops(horses[0].xy[None], mirror)
    assert error(in_crops.consensus(head, mirror).xy, labels) < 0.04
    left, right = map(LANDMARKS.index, ("left_hock", "right_hock"))
    back = transformed(labels, views.store.notes)[:, left]
    assert np.allclose(back, horses[0].xy[[left, right, left, right]])


def test_the_flow_follows_a_moving_animal(shipped, horses, tmp_path):
    still = example(horses[0])
    moved = replace(
        still, patch=Patch(still.patch.pixels, np.array([[1, 0, -25], [0, 1, 0], [0, 0, 1]]))
    )
    views = Views.of([still, moved], 1, shipped.network.encoder, tmp_path, 0, False, 0)
    start = horses[0].xy[horses[0].visible]
    assert np.median(flowed(views, 0, 1, start) - start, axis=0) == pytest.approx((25, 0), abs=8)


def test_a_pseudo_label_stays_with_its_crop_when_tracks_are_exchanged(horses):
    frames, tracks = np.divmod(np.arange(120), 2)
    lanes = tracks ^ (frames >= 40)
    xy = keypoints(horses[0].xy) + np.column_stack([3 * frames, 300 * lanes])[:, None]
    xy += np.random.default_rng(0).normal(0, 1, xy.shape)
    first = Consensus(xy, *np.full((2, *xy.shape[:2]), 0.9))
    rows = Poses(xy, names=AP10K.names, frames=frames, tracks=tracks, slots=True)
    material = Material(*[None] * 5, rows, first, None, Settings(species="horse"))
    assert abs(Prior(TokenHead(1), material).judged(0).xy - xy).max() < 20


@pytest.mark.parametrize("method", ["cc-ssl", "uda"])
def test_the_published_methods_train_on_a_video(method, shipped, clip, horses, photos, tmp_path):
    target = tmp_path / "horse.safetensors"
    line = ["detector", "train", "--images", clip[0], "--species", "horse", "-o", target]
    run(*line, "--adapt", method, "--steps", 4, "--batch-size", 4)
    detector = load_detector(target)
    assert detector.history["adapt"] == method
    assert not [path for path in tmp_path.iterdir() if path.suffix in (".tokens", ".checkpoint")]
    first, own = (head.embed.weight for head in detector.network.heads)
    assert torch.equal(first, shipped.network.landmarks.embed.weight)
    assert not torch.equal(first, own)
    assert error(detect(photos / "0.png", detector).poses.xy, keypoints([horses[0].xy])) < 0.04


def test_a_resumed_adaptation_encodes_nothing_and_ends_as_an_unbroken_one(
    shipped, photos, tmp_path, monkeypatch
):
    def interrupt(line):
        if line.startswith("Step 2 "):
            raise KeyboardInterrupt

    monkeypatch.setattr("poseprior.detect.self_training._MANY_ANIMALS", 1)  # with every draw
    recipe, target = Recipe(steps=4, batch_size=4), tmp_path / "model.safetensors"
    unbroken = train_detector(None, photos, tmp_path / "unbroken.safetensors", recipe)
    with pytest.raises(KeyboardInterrupt):
        train_detector(None, photos, target, recipe, log=interrupt)
    with pytest.raises(PosepriorError, match="unfinished training"):
        train_detector(None, photos, target, recipe)
    monkeypatch.delattr(type(shipped.network.encoder), "encode")
    resumed = train_detector(None, photos, target, recipe, resume=True)
    assert unbroken.history["adapt"] == "prior"
    ours, theirs = (each.network.heads.state_dict() for each in (resumed, unbroken))
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_labelled_frames_place_a_keypoint_that_the_rig_lacks(clip, tmp_path):
    path, landmarks = clip
    names = ["nose", "withers", "tail_base", "left_front_paw", "right_front_paw"]
    xy = landmarks[:, [LANDMARKS.index(name) for name in (*names, "left_hock")]]
    rows = [
        ["scorer", "", "", *["me"] * 14],
        ["bodyparts", "", "", *np.repeat([*names, "sensor", "brand"], 2)],
        ["coords", "", "", *"xy" * 7],
        *(["labeled-data", "walk", f"img{i + 1:03}.png", *xy[i].ravel(), "", ""] for i in (0, 4)),
    ]
    labels, lines = tmp_path / "CollectedData_me.csv", []
    labels.write_text("\n".join(",".join(map(str, row)) for row in rows))
    recipe = Recipe(adapt="prior", species="horse", steps=24, batch_size=4, learning_rate=5e-3)
    detector = train_detector(labels, path, tmp_path / "m.safetensors", recipe, log=lines.append)
    found = detect(path, detector).poses
    assert np.median(np.linalg.norm(found.xy[1:7, 5] - xy[:, 5], axis=-1)) < 12
    assert not found.present[:, 6].any()
    assert "places them: brand" in lines[-1]
    other = tmp_path / "trot.mov"
    other.symlink_to(path)
    with pytest.raises(PosepriorError, match=r"found labeled-data/walk/img001\.png"):
        train_detector(labels, other, tmp_path / "n.safetensors", recipe)


def test_boxes_give_several_animals(shipped, horses, tmp_path):
    pair, boxes = horses[:2], tmp_path / "boxes.json"
    Image.fromarray(np.hstack([each.picture for each in pair])).save(tmp_path / "1.png")
    shifts = np.array([[0, 0, 0, 0], [252, 0, 0, 0]])
    listed = [(each.box + shift).tolist() for each, shift in zip(pair, shifts, strict=True)]
    boxes.write_text(json.dumps([{"image_id": 1, "bbox": box} for box in listed]))
    found = detect(tmp_path, boxes=boxes).poses
    for xy, each, shift in zip(found.xy, pair, shifts, strict=True):
        assert error(xy, keypoints(each.xy) + shift[:2]) < 0.04


def test_the_rebuild_learns_from_renders(shipped, tmp_path, capsys):
    head = train_on_renders(shipped.network.encoder, tmp_path, renders=4, steps=2)
    assert "Step 2 of 2" in capsys.readouterr().out
    assert head.keypoints == len(LANDMARKS)
    assert head.deviation.std() > 0


def test_what_cannot_be_adapted_is_refused(photos, tmp_path):
    target, fly = tmp_path / "model.safetensors", tmp_path / "fly.toml"
    fly.write_text('keypoints = ["a", "b", "c"]')
    for recipe, message in [
        ({"adapt": "magic"}, "one of prior, cc-ssl, uda"),
        ({"backbone": "resnet"}, "leave out --backbone"),
        ({"species": "dragon"}, "dragon"),
        ({"scheme": str(fly)}, "four-legged animal"),
    ]:
        with pytest.raises(PosepriorError, match=message):
            train_detector(None, photos, target, Recipe(**recipe))
    Image.new("RGB", SIZE, (90, 110, 70)).save(tmp_path / "lawn.png")
    with pytest.raises(PosepriorError, match="no animal was found"):
        train_detector(None, tmp_path, target)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["fly.toml", "lawn.png"]
