import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from toy_animals import FAST, NAMES, write_clip

from poseprior import io
from poseprior.detect import Recipe, backbones, detect, load_detector, train_detector
from poseprior.detect.footage import Footage
from poseprior.errors import PosepriorError
from poseprior.evaluate import evaluate
from poseprior.poses import Poses


def train(folder, target, labels="labels.json", *, options=None, **recipe):
    recipe = Recipe(**FAST | {"steps": 1, "batch_size": 2} | recipe)
    return train_detector(folder / labels, folder / "images", target, recipe, **options or {})


def same_weights(first, second):
    ours, theirs = first.network.state_dict(), second.network.state_dict()
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize("backbone", ["resnet", "hrnet", "hourglass"])
def test_each_backbone_learns(backbone, toys, unseen, tmp_path):
    lines = []
    target = tmp_path / "model.safetensors"
    options = {"log": lines.append}
    train(toys, target, backbone=backbone, steps=40, batch_size=8, hold_out=0, options=options)
    losses = [float(value) for value in re.findall(r"loss (\d+\.\d+)", "\n".join(lines))]
    labels = io.load(unseen / "labels.json")
    found = detect(unseen / "images", load_detector(target), boxes=labels.source).poses
    corners = labels.boxes[:, None, :2]
    average_pose = Poses((labels.xy - corners).mean(axis=0) + corners)
    assert losses[-1] < losses[0] - 1
    assert evaluate(average_pose, labels).pck < 30
    assert evaluate(found, labels).pck > 60


def test_the_model_says_how_it_was_trained(model):
    detector = load_detector(model)
    assert (detector.names, detector.mirror) == (tuple(NAMES), (0, 2, 1, 3))
    assert detector.history["steps"] == 120
    assert detector.history["held_out_pck"] > 80
    assert not list(model.parent.glob("*.checkpoint"))


def test_a_resumed_training_ends_where_an_unbroken_one_does(toys, tmp_path):
    def interrupt(line):
        if line.startswith("Step 2 "):
            raise KeyboardInterrupt

    recipe = {"backbone": "hourglass", "steps": 4}
    target, lines = tmp_path / "model.safetensors", []
    with pytest.raises(KeyboardInterrupt):
        train(toys, target, **recipe, options={"log": interrupt})
    assert not target.exists()
    with pytest.raises(PosepriorError, match=r"unfinished training.*--resume"):
        train(toys, target, **recipe)
    with pytest.raises(PosepriorError, match="seed 0, not 1"):
        train(toys, target, **recipe, seed=1, options={"resume": True})
    resumed = train(toys, target, **recipe, options={"resume": True, "log": lines.append})
    assert lines[1].startswith("Step 3 of 4")
    assert "held-out PCK" in lines[1]
    assert same_weights(resumed, train(toys, tmp_path / "unbroken.safetensors", **recipe))


def test_deeplabcut_labels_train_without_borrowing_another_video_s_frames(toys, tmp_path):
    shutil.copytree(toys / "images", tmp_path / "images/labeled-data/one")
    xy = io.load(toys / "labels.json").xy
    rows = [
        ["scorer", "", "", *["me"] * 8],
        ["bodyparts", "", "", *np.repeat(NAMES, 2)],
        ["coords", "", "", *"xy" * 4],
        *(["labeled-data", "one", f"toy{i:03}.png", *xy[i].ravel()] for i in range(6)),
        ["labeled-data", "two", "toy000.png", *xy[0].ravel()],
    ]
    (tmp_path / "labels.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    lines = []
    options = {"log": lines.append}
    target = tmp_path / "model.safetensors"
    detector = train(tmp_path, target, "labels.csv", backbone="hourglass", options=options)
    assert lines[0].startswith("Skipped labeled-data/two/toy000.png")
    assert "on 6 animals" in lines[1]
    found = detect(tmp_path / "images", detector, boxes=tmp_path / "labels.csv")
    assert found.poses.images[0] == "labeled-data/one/toy000.png"


def edited(toys, folder, change):
    document = json.loads((toys / "labels.json").read_text())
    change(document)
    (folder / "labels.json").write_text(json.dumps(document))
    shutil.copytree(toys / "images", folder / "images")
    return folder


def test_names_of_unknown_side_are_mirrored_only_on_request(toys, tmp_path):
    edited(toys, tmp_path, lambda labels: labels["categories"][0].update(keypoints=list("ABCD")))
    lines, target = [], tmp_path / "model.safetensors"
    assert not train(tmp_path, target, backbone="hourglass", options={"log": lines.append}).mirror
    assert "not mirrored" in lines[0]
    assert train(tmp_path, target, backbone="hourglass", mirror=True).mirror == (0, 1, 2, 3)


def test_labels_made_on_larger_images_are_refused(toys, tmp_path):
    def enlarge(labels):
        for entry in labels["annotations"]:
            entry["keypoints"] = (np.reshape(entry["keypoints"], (-1, 3)) * (5, 5, 1)).tolist()

    with pytest.raises(PosepriorError, match="made on an image of another size"):
        train(edited(toys, tmp_path, enlarge), tmp_path / "m.safetensors", backbone="hourglass")


def test_predictions_are_not_taken_for_labels(toys, tmp_path):
    labels = io.load(toys / "labels.json")
    io.create(replace(labels, scores=np.full((len(labels), 4), 0.3)), tmp_path / "labels.json")
    with pytest.raises(PosepriorError, match="found predictions"):
        train(tmp_path, tmp_path / "model.safetensors")


def test_frames_of_several_videos_are_not_all_taken_for_one_video_s(toys, tmp_path):
    xy = io.load(toys / "labels.json").xy
    film, both = write_clip(tmp_path / "one.mov", xy[:6, None]), tmp_path / "both.csv"
    rows = [["scorer", *["me"] * 8], ["bodyparts", *np.repeat(NAMES, 2)], ["coords", *"xy" * 4]]
    rows += [[row % 6, *xy[row].ravel()] for row in range(12)]
    both.write_text("\n".join(",".join(map(str, row)) for row in rows))
    with pytest.raises(PosepriorError, match=r"both\.csv: training on a video takes .* one video"):
        train_detector(both, film, tmp_path / "model.safetensors", Recipe(**FAST, steps=1))
    with pytest.raises(PosepriorError, match=r"both\.csv: --boxes .* one video"):
        Footage(film, both)


def test_files_of_others_are_not_replaced(toys, tmp_path):
    (tmp_path / "mine").write_text("notes")
    with pytest.raises(PosepriorError, match="--force"):
        train(toys, tmp_path / "mine")
    with pytest.raises(PosepriorError, match="is an input"):
        train(toys, toys / "labels.json", options={"force": True})
    assert (tmp_path / "mine").read_text() == "notes"


def test_weights_that_cannot_be_downloaded_point_to_no_pretrained(toys, tmp_path, monkeypatch):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.setattr(backbones, "hf_hub_download", offline)
    with pytest.raises(PosepriorError, match=r"cannot download .*resnet18.*--no-pretrained"):
        train(toys, tmp_path / "model.safetensors", pretrained=True)
    assert not list(tmp_path.iterdir())


def test_pretrained_weights_are_used_and_the_early_ones_kept(toys, tmp_path):
    file, target = tmp_path / "imagenet.safetensors", tmp_path / "model.safetensors"
    given = timm.create_model("resnet18").state_dict()
    save_file(given, file)
    detector = train(toys, target, pretrained=True, weights=file)
    after = detector.network.backbone.timm.state_dict()
    for name in "conv1.weight", "layer1.0.bn1.running_mean":
        assert torch.equal(after[name], given[name])
    assert 0 < (after["layer2.0.conv1.weight"] - given["layer2.0.conv1.weight"]).abs().max() < 0.01
    save_file({"conv1.weight": given["conv1.weight"]}, file)
    with pytest.raises(PosepriorError, match=r"expected the model\.safetensors of timm/resnet18"):
        train(toys, target, pretrained=True, weights=file)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"backbone": "vgg"}, "use resnet, "),
        ({"steps": 0}, r"--steps \(steps= in Python\) must be at least 1"),
        ({"learning_rate": float("nan")}, "--learning-rate"),
        ({"hold_out": 1}, "--hold-out"),
        ({"scheme": "atrw"}, "labels.json"),
    ],
)
def test_impossible_recipes_are_refused(recipe, message, toys, tmp_path):
    with pytest.raises(PosepriorError, match=message):
        train(toys, tmp_path / "model.safetensors", **recipe)
