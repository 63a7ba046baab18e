import json
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from poseprior import io
from poseprior.errors import PosepriorError
from poseprior.evaluate import evaluate
from poseprior.evaluate.pairing import answers
from poseprior.poses import Poses, body_size
from poseprior.schemes import built_in_schemes

XY = np.random.default_rng(0).uniform(10, 100, (3, 4, 2))
BACKWARDS = XY[::-1]


def stills(xy, images, **fields):
    return Poses(xy, images=np.array(images), **fields)


def video(xy, frames, **fields):
    return Poses(xy, frames=np.array(frames), **fields)


@pytest.mark.parametrize(
    ("predicted", "labelled"),
    [
        ([30, 20, 10], [10, 20, 30]),
        (["30", "20", "10"], [10, 20, 30]),
        (["c.png", "b.png", "a.png"], ["data/a.png", "data/b.png", "data/c.png"]),
        (["c.txt", "b.txt", "a.txt"], ["a.JPG", "b.JPG", "c.JPG"]),
        (["C:\\z\\i.png", "C:\\y\\i.png", "C:\\x\\i.png"], ["d/x/i.png", "d/y/i.png", "d/z/i.png"]),
        (["/p/c.png", "/p/y/b.png", "/p/y/a.png"], ["y/a.png", "y/b.png", "c.png"]),
        (["c.png", "new/b.png", "a.png"], ["a.png", "b.png", "c.png"]),
    ],
)
def test_stills_are_paired_by_image(predicted, labelled):
    assert evaluate(stills(BACKWARDS, predicted), stills(XY, labelled)).pck == 100


def test_one_file_name_in_several_folders_is_not_guessed():
    with pytest.raises(PosepriorError, match="several images are called i"):
        evaluate(stills(XY[:1], ["i.png"]), stills(XY[:2], ["x/i.png", "y/i.png"]))


def test_an_image_of_another_folder_does_not_answer_a_label():
    predictions = stills(XY[:2], ["x/a.png", "x/b.png"])
    assert evaluate(predictions, stills(XY[:2], ["x/a.png", "y/b.png"])).pck == 50


def test_coco_ids_are_paired_with_file_names(tmp_path):
    points = np.dstack([XY, np.full((3, 4), 2)]).reshape(3, -1).tolist()
    document = {
        "images": [{"id": i + 7, "file_name": f"{name}.jpg"} for i, name in enumerate("abc")],
        "annotations": [
            {"id": i, "image_id": i + 7, "category_id": 1, "keypoints": row}
            for i, row in enumerate(points)
        ],
        "categories": [{"id": 1, "name": "cat", "keypoints": list("wxyz")}],
    }
    (tmp_path / "labels.json").write_text(json.dumps(document))
    predictions = stills(BACKWARDS, ["c.jpg", "b.jpg", "a.jpg"])
    assert evaluate(predictions, io.load(tmp_path / "labels.json")).pck == 100


def test_video_is_paired_by_frame():
    assert evaluate(video(XY, [4, 5, 6]), video(XY[2:], [6])).pck == 100


def test_labelled_images_are_paired_with_the_frames_of_their_own_video():
    paths = ["labeled-data/m1/img005.png", "labeled-data/m1/img004.png", "labeled-data/m/img4.png"]
    predictions = video(XY[1::-1], [4, 5], source=Path("m1DLC_resnet50.h5"))
    result = evaluate(predictions, stills(XY, paths))
    assert (result.pck, result.overall.poses) == (100, 2)
    assert result.notes == ("Labelled poses of other videos, left out: 1.",)
    with pytest.raises(PosepriorError, match="come from 2 videos"):
        evaluate(replace(predictions, source=Path("m12.h5")), stills(XY, paths))


def test_ultralytics_counts_the_frames_in_its_names_from_one(tmp_path):
    predictions = stills(XY, ["walk_1", "walk_2", "walk_3"], source=tmp_path)
    assert evaluate(predictions, video(XY, [0, 1, 2])).pck == 100
    photographs = replace(predictions, images=np.array(["walk_1.png", "walk_2.png", "walk_3.png"]))
    assert evaluate(photographs, video(XY, [1, 2, 3])).pck == 100


def test_the_labels_of_another_video_are_refused():
    labels = stills(XY[:1], ["labeled-data/m4/img004.png"])
    for name in ("m4DLC_resnet50.h5", "m4_smallDLC_resnet50.h5", "renamed.h5"):
        assert evaluate(video(XY[:1], [4], source=Path(name)), labels).pck == 100
    with pytest.raises(PosepriorError, match="from the video m4 and the frames from m3"):
        evaluate(video(XY[:1], [4], source=Path("m3DLC_resnet50.h5")), labels)


def test_ids_are_frames_only_if_they_are_the_same_numbers():
    assert evaluate(video(XY, [0, 1, 2]), stills(XY, [0, 1, 2])).pck == 100
    with pytest.raises(PosepriorError, match="image ids that differ"):
        evaluate(video(XY, [0, 1, 2]), stills(XY, [1, 2, 3]))


def test_an_animal_with_no_prediction_is_all_misses_unless_left_out():
    files = stills(XY[:1], [1]), stills(XY[:2], [1, 2])
    assert evaluate(*files).pck == 50
    assert "no prediction, counted as misses" in evaluate(*files).notes[0]
    assert evaluate(*files, predicted_only=True).pck == 100


def test_a_detector_that_found_nothing_scores_zero():
    result = evaluate(video(XY * np.nan, [0, 1, 2]), video(XY, [0, 1, 2]))
    assert (result.pck, result.mean_error.percent, result.mean_error.missing) == (0, None, 12)


def test_one_prediction_answers_one_label():
    twins = np.stack([XY[0], XY[0] + 1])
    assert evaluate(stills(XY[:1], [1]), stills(twins, [1, 1])).pck == 50
    result = evaluate(stills(twins, [1, 1]), stills(XY[:1], [1]))
    assert result.mean_error.pixels == 0
    assert result.notes == ("Further predicted animals in the labelled pictures, not scored: 1.",)


def test_training_pairs_keep_a_detector_s_errors_but_not_another_animal():
    labels, half_wrong, other = stills(XY[:2], [0, 0]), XY[0] + [[0], [0], [40], [40]], XY[1] + 500
    given = answers(stills(np.stack([other, half_wrong]), [0, 0]), labels, None)
    np.testing.assert_array_equal(given.xy[0], half_wrong)
    assert not given.present[1].any()
    # With one animal to a picture, there is no other that it could be.
    given = answers(stills(XY + 500, [0, 1, 2]), stills(XY, [0, 1, 2]), None)
    np.testing.assert_array_equal(given.xy, XY + 500)


def test_crowded_animals_get_the_best_assignment():
    rng = np.random.default_rng(0)
    truth, guess = (XY[0] + rng.normal(0, 3, (30, count, 4, 2)) for count in (3, 4))
    sizes = body_size(truth)[..., None]
    totals = [
        (np.linalg.norm(guess[:, list(order)] - truth, axis=-1) / sizes).sum(axis=(1, 2))
        for order in permutations(range(4), 3)
    ]
    labels = video(truth.reshape(-1, 4, 2), np.arange(90) // 3).take(rng.permutation(90))
    result = evaluate(video(guess.reshape(-1, 4, 2), np.arange(120) // 4), labels)
    assert result.errors.sum() == pytest.approx(np.min(totals, axis=0).sum())


def test_labels_and_predictions_in_one_file_are_told_apart():
    both = video(np.stack([XY[0], XY[0] + 50]), [0, 0], locked=np.array([True, False]))
    result = evaluate(both, both)
    assert (result.pck, result.overall.poses) == (0, 1)


def test_keypoints_are_paired_by_name_however_spelt():
    labels = Poses(XY, names=("nose", "left_front_paw", "tail_base", "chin"))
    result = evaluate(Poses(XY[:, 2::-1], names=("TailBase", "paw_LF", "Snout")), labels)
    assert (result.pck, list(result.keypoints)) == (100, ["nose", "left_front_paw", "tail_base"])
    assert result.notes == ("Keypoints that only the labels have, left out: chin.",)


def test_a_scheme_names_nameless_predictions():
    xy = np.random.default_rng(0).uniform(0, 100, (2, 20, 2))
    names = [name.replace("EarBase", "ear") for name in built_in_schemes()["animal-pose"].keypoints]
    labels = Poses(xy[:, ::-1], names=tuple(names[::-1]))
    result = evaluate(Poses(xy), labels, scheme="animal-pose")
    assert (result.pck, result.overall.points) == (100, 40)


@pytest.mark.parametrize(
    ("predictions", "labels", "message"),
    [
        (Poses(XY), Poses(XY[:2]), "3 predicted poses cannot be paired with 2"),
        (Poses(XY[:, :3]), Poses(XY), "have 3 keypoints and the labels 4"),
        (Poses(XY, names=tuple("acde")), Poses(XY, names=tuple("wxyz")), "no name in common"),
        (stills(XY, [1, 2, 3]), stills(XY, [4, 5, 6]), r"both predicted \(1, ...\) and labelled"),
        (video(XY, [1, 2, 3]), stills(XY, ["a.png"] * 3), "which frame a.png is"),
    ],
)
def test_files_that_do_not_match_are_refused(predictions, labels, message):
    with pytest.raises(PosepriorError, match=message):
        evaluate(predictions, labels)
