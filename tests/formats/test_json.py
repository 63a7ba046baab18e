import json
from dataclasses import replace

import numpy as np
import pytest
from pose_files import expected, random_values, refusal, repaired, saved, stacked, written

from poseprior import io
from poseprior.poses import Poses

VALUES = random_values()[:, 0]


def results(values):
    return [
        {"image_id": 10 * n, "keypoints": row.ravel().tolist(), "score": 1, "note": "é [1]"}
        for n, row in enumerate(values)
    ]


def annotations(keypoints):
    return {
        "images": [{"id": 3, "file_name": "a.jpg"}, {"id": 4, "file_name": "b.jpg"}],
        "annotations": [
            {"image_id": 3, "category_id": 2, "bbox": [1, 2, 30, 40], "keypoints": each}
            for each in keypoints
        ],
        "categories": [{"id": 1, "keypoints": ["other"]}, {"id": 2, "keypoints": ["nose", "tail"]}],
    }


@pytest.mark.parametrize(
    "style",
    [{}, {"separators": (",", ":")}, {"indent": 4}, {"indent": "\t", "ensure_ascii": False}],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_results_keep_their_layout(tmp_path, style, newline):
    def spelt(values):
        return ("\ufeff" + json.dumps(results(values), **style).replace("\n", newline)).encode()

    poses = io.load(written(tmp_path / "a.json", spelt(VALUES)))
    np.testing.assert_array_equal(stacked(poses), VALUES)
    assert (poses.images.tolist(), poses.labels) == ([0, 10, 20, 30, 40, 50], False)
    assert saved(poses).read_bytes() == spelt(VALUES)
    assert saved(repaired(poses)).read_bytes() == spelt(expected(VALUES))


def test_missing_points_keep_their_spelling(tmp_path):
    text = '[{"keypoints": [ 1.50,2, 1E-5, 0,0,0, -1,-1,-1, null,null,1, NaN,NaN, 1 ]}]'
    poses = io.load(written(tmp_path / "a.json", text))
    assert poses.present.tolist() == [[True, False, False, False, False]]
    poses.xy[0, 0, 1] = 2.5
    assert saved(poses).read_text() == text.replace(",2,", ",2.5,")


def test_unlabelled_stays_unlabelled(tmp_path):
    path = written(tmp_path / "a.json", annotations([[5, 6, 1, 7, 8, 0], [], [0] * 6]))
    poses = io.load(path)
    assert (poses.labels, poses.scores, poses.names) == (True, None, ("nose", "tail"))
    assert poses.boxes.tolist() == [[1, 2, 30, 40]] * 3
    after = json.loads(saved(repaired(poses)).read_text())
    assert after == annotations([[6.5, 7.5, 1, 7, 8, 0], [], [0] * 6])
    assert io.image_names(path) == {3: "a.jpg", 4: "b.jpg"}


@pytest.mark.parametrize(
    ("document", "scored"),
    [
        (annotations([[5, 6, 0.5, 7, 8, 1]]), True),
        ([{"keypoints": [5, 6, 1, 0, 0, 0]}], True),
        ([{"keypoints": [5, 6, 1.2, 7, 8, 2]}], True),
        ([{"keypoints": [5, 6, 2, 7, 8, 1]}], False),
    ],
)
def test_flags_are_not_scores(tmp_path, document, scored):
    poses = io.load(written(tmp_path / "a.json", document))
    assert (poses.scores is not None, poses.labels) == (scored, False)


def test_text_that_looks_like_keypoints_is_left_alone(tmp_path):
    entry = {"a": '"keypoints": [9, 9, 9]', "b": {"keypoints": [[8], "c"]}, "keypoints": [1, 2, 1]}
    output = saved(repaired(io.load(written(tmp_path / "a.json", [entry]))))
    assert json.loads(output.read_text()) == [entry | {"keypoints": [2.5, 3.5, 1]}]


def test_new_results(tmp_path):
    boxes = np.tile([1.0, 2, 3, 4], (6, 1))
    poses = Poses(VALUES[..., :2], VALUES[..., 2], images=np.arange(6) + 7, boxes=boxes)
    io.create(poses, tmp_path / "new.json")
    entry = json.loads((tmp_path / "new.json").read_text())[1]
    assert (entry["image_id"], entry["bbox"]) == (8, [1, 2, 3, 4])
    assert entry["keypoints"] == np.nan_to_num(VALUES[1]).ravel().tolist()


def superanimal(frames):
    return [
        {"bodyparts": [pose.tolist() for pose in poses], "bboxes": [[1, 2, 3, 4]] * len(poses)}
        for poses in frames
    ]


def test_superanimal_detections_vary_in_number_and_have_no_identity(tmp_path):
    def frames(values):
        return superanimal([values[:2], [], [values[2], np.full((3, 3), -1.0)], values[3:]])

    poses = io.load(written(tmp_path / "a.json", frames(VALUES)))
    np.testing.assert_array_equal(stacked(poses), VALUES)
    assert (poses.frames.tolist(), set(poses.tracks)) == ([0, 0, 2, 3, 3, 3], {-1})
    assert json.loads(saved(repaired(poses)).read_text()) == frames(expected(VALUES))


def test_superanimal_with_one_detection_a_frame_is_one_animal(tmp_path):
    padded = [[pose, np.full((3, 3), -1.0)] for pose in VALUES]
    poses = io.load(written(tmp_path / "a.json", superanimal(padded)))
    assert (poses.tracks.tolist(), poses.scheme) == ([0] * 6, None)


def test_superanimal_images(tmp_path):
    document = dict(zip(["a.png", "b.png"], superanimal([VALUES[:1], VALUES[2:4]]), strict=True))
    assert io.load(written(tmp_path / "a.json", document)).images.tolist() == [
        "a.png",
        "b.png",
        "b.png",
    ]


def instances(values):
    return [
        {
            "keypoints": pose[:, :2].tolist(),
            "keypoint_scores": pose[:, 2].tolist(),
            "bbox": [[1, 2, 11, 22]],
        }
        for pose in values
    ]


def by_frame(values):
    return [{"frame_id": n + 1, "instances": instances([pose])} for n, pose in enumerate(values)]


def with_meta(items):
    return {"meta_info": {"keypoint_id2name": dict(enumerate("abc"))}, "instance_info": items}


@pytest.mark.parametrize("wrap", [list, with_meta])
@pytest.mark.parametrize("items", [instances, by_frame])
def test_mmpose(tmp_path, wrap, items):
    poses = io.load(written(tmp_path / "a.json", json.dumps(wrap(items(VALUES)), indent="\t")))
    np.testing.assert_array_equal(stacked(poses), VALUES)
    assert poses.names == (None if wrap is list else ("a", "b", "c"))
    assert (poses.frames is None) == (items is instances)
    assert poses.boxes[0].tolist() == [1, 2, 10, 20]
    after = json.dumps(wrap(items(expected(VALUES))), indent="\t")
    assert saved(repaired(poses)).read_text() == after


@pytest.mark.parametrize(("demo", "first"), [(True, 1), (True, 0), (False, 0)])
def test_mmpose_frames_count_from_0_whoever_wrote_them(tmp_path, demo, first):
    items = [{"frame_id": first + n, "instances": instances(VALUES)[:n]} for n in range(3)]
    poses = io.load(written(tmp_path / "a.json", {"instance_info": items} if demo else items))
    assert poses.frames.tolist() == [1, 2, 2]


@pytest.mark.parametrize("scale", [None, 1, 100])
def test_24_numbers_are_12_points_or_8_with_scores(tmp_path, scale):
    values = random_values(26)[2:].reshape(6, 12, 3)
    values = values[..., :2] if scale is None else values[:, :8] * (1, 1, scale)
    poses = io.load(written(tmp_path / "a.json", results(values)))
    np.testing.assert_array_equal(poses.xy, values[..., :2])
    assert (poses.scores is None, poses.labels) == (scale is None, False)
    np.testing.assert_array_equal(io.load(saved(repaired(poses))).xy, poses.xy + 1.5)


def test_annotations_with_no_score_among_predictions_are_labels(tmp_path):
    document = annotations([[1, 2, 2, 3, 4, 2], [1, 2, 0.5, 3, 4, 0.5]])
    document["annotations"][1]["score"] = 0.9
    output = saved(repaired(io.load(written(tmp_path / "a.json", document))))
    after = [entry["keypoints"] for entry in json.loads(output.read_text())["annotations"]]
    assert after == [[1, 2, 2, 3, 4, 2], [2.5, 3.5, 0.5, 4.5, 5.5, 0.5]]


def test_a_removed_point_is_spelt_as_the_format_does(tmp_path):
    poses = io.load(written(tmp_path / "a.json", [{"keypoints": [1, 2, 0.5]}]))
    output = saved(replace(poses, xy=poses.xy * np.nan))
    assert json.loads(output.read_text()) == [{"keypoints": [0, 0, 0]}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty file"),
        ("[]", "empty list"),
        (json.dumps(results(VALUES))[:-80], "cut off"),
        ('[{"keypoints": [1, 2,, 3]}]', "line 1, column 22"),
        ("[" * 100_000, "nested"),
        ('[{"keypoints": ' + "[" * 5000 + "]" * 5000 + "}]", "empty lists"),
        ('[{"keypoints": ' + "[" * 5000 + "1" + "]" * 5000 + "}]", "nested"),
        ('[{"keypoints": [1e999, 1, 1]}]', "too large"),
        (json.dumps(results(VALUES)).encode("utf-16"), "UTF-8"),
        ([{"keypoints": [1, 2, 1]}, {"keypoints": [1, 2, 1] * 2}], "3 in some and 6 in others"),
        ([{"keypoints": [1, 2, 1, 4, 5]}], "found 5 numbers"),
        ([{"keypoints": ["1", "2", "1"]}], "list of numbers"),
        ([{"keypoints": [1, 2, 1] * 501}], "at most 500 keypoints"),
        (annotations([[1, 2, 1]]), "the 2 keypoints"),
        ([{"keypoints": [[1, 2, 3]], "keypoint_scores": [1]}], "found 3D"),
        ([{"frame_id": 1, "instances": []}], "none in any frame"),
        ({"fps": 30}, "other JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused_with_their_cause(tmp_path, content, cause):
    assert cause in refusal(written(tmp_path / "a.json", content))


def test_scored_annotations_name_their_images(tmp_path):
    document = {
        "images": [{"id": 5, "file_name": "000007.jpg"}],
        "categories": [{"id": 1, "keypoints": ["nose", "tail"]}],
        "annotations": [{"image_id": 5, "category_id": 1, "keypoints": [3, 4, 0.9, 8, 9, 0.7]}],
    }
    (path := tmp_path / "predicted.json").write_text(json.dumps(document))
    poses = io.load(path)
    assert not poses.labels
    assert io.file_names(poses) == {"5": "000007.jpg"}
