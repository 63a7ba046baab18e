import numpy as np
import pytest
from PIL import Image
from pose_files import refusal, repaired, saved, unchanged, written

import poseprior
from poseprior import io

SIZE = (200, 100)
BOX = "0 0.5 0.3 0.2 0.2"
LABEL = f"{BOX} 0.45 0.25 2 0.55 0.35 1 0.5 0.3 0\n"
SCORED = f"{BOX} 0.45 0.25 0.9 0.55 0.35 0.8 0 0 0.1"
PAIRS = f"{BOX} 0.45 0.25 0.55 0.35 0.5 0.3"


def picture(path, size, orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", size).save(path, exif=exif)


def test_a_data_set_takes_sizes_from_its_images_and_names_from_its_yaml(tmp_path):
    folder = tmp_path / "labels" / "train"
    written(folder / "b10.txt", "# two\r\n" + LABEL * 2)
    written(folder / "b9.txt", LABEL)
    written(folder / "empty.txt", "")
    written(folder / "classes.txt", "tiger\n")
    picture(tmp_path / "images/train/b9.jpg", SIZE)
    picture(tmp_path / "images/train/b10.jpg", SIZE, orientation=6)
    description = "kpt_shape: [3, 3] # x\nkpt_names:\n  0:\n    - nose\n    - 'ear'\n    - tail\n"
    written(tmp_path / "data.yaml", description)

    assert io.recognised(folder)
    assert not io.recognised(folder.parent)
    poses = io.load(folder)
    assert (poses.labels, poses.scores, poses.names) == (True, None, ("nose", "ear", "tail"))
    assert poses.images.tolist() == ["b9.jpg", "b10.jpg", "b10.jpg"]
    np.testing.assert_allclose(poses.xy[:2, 0], [[90, 25], [45, 50]])
    np.testing.assert_allclose(poses.boxes[0], [80, 20, 40, 20])

    output = saved(repaired(poses, 10))
    assert (output / "b9.txt").read_text() == f"{BOX} 0.5 0.35 2 0.6 0.45 1 0.5 0.3 0\n"
    io.save(poses, folder / "refined")
    np.testing.assert_array_equal(io.load(folder / "refined").xy, poses.xy)
    assert (output / "b10.txt").read_bytes().startswith(b"# two\r\n" + BOX.encode())
    assert [(output / name).read_text() for name in ("empty.txt", "classes.txt")] == ["", "tiger\n"]


@pytest.mark.parametrize("extra", ["", " 0.87", " 0.87 4", " 4"])
@pytest.mark.parametrize(("line", "scored"), [(SCORED, True), (PAIRS, False)])
def test_the_boxes_show_how_to_read_a_line(tmp_path, line, scored, extra):
    poses = io.load(written(tmp_path / "a.txt", line + extra + "\n"), SIZE)
    assert (poses.xy.shape, poses.scores is not None) == ((1, 3, 2), scored)
    after = saved(repaired(poses, 0), image_size=SIZE).read_text()
    assert after == line.replace("0 0 0.1", "0.385 0.88 0.25") + extra + "\n"


def test_a_tracked_video(tmp_path):
    written(tmp_path / "my_clip_1.txt", f"{SCORED}\n")
    written(tmp_path / "my_clip_2.txt", f"{SCORED} 7\n{SCORED} 3\n")
    written(tmp_path / "my_clip_10.txt", f"{SCORED} 3\n")
    poses = io.load(tmp_path, SIZE)
    assert (poses.frames.tolist(), poses.tracks.tolist()) == ([0, 1, 1, 9], [-1, 0, 1, 1])


def test_numbered_files_are_frames_only_beside_their_video(tmp_path):
    for number in (1, 2):
        written(tmp_path / "labels" / f"cat_{number}.txt", SCORED)
    assert io.load(tmp_path / "labels", SIZE).frames is None
    written(tmp_path / "cat.avi", "")
    poses = io.load(tmp_path / "labels", SIZE)
    assert (poses.frames.tolist(), poses.tracks.tolist()) == ([0, 1], [0, 0])


@pytest.mark.parametrize(("stem", "first"), [("frame_%04d", 0), ("%06d", 1), ("img%03d", 1)])
def test_a_tracked_folder_of_frames(tmp_path, stem, first):
    for number in (0, 1, 11):
        written(tmp_path / f"{stem % (first + number)}.txt", f"{SCORED} 7\n{SCORED} 3\n")
    poses = io.load(tmp_path, SIZE)
    assert (poses.frames[::2].tolist(), poses.tracks.tolist()) == ([0, 1, 11], [0, 1] * 3)


@pytest.mark.parametrize(
    ("footage", "labels", "frames"),
    [("cat.avi", False, [0]), ("cat_1.jpg", False, None), ("images/cat_1.jpg", True, None)],
)
def test_two_values_a_point_are_labels_only_in_a_data_set(tmp_path, footage, labels, frames):
    written(tmp_path / "labels/cat_1.txt", PAIRS)
    written(tmp_path / footage, "")
    poses = io.load(tmp_path / "labels", SIZE)
    assert poses.labels == labels
    np.testing.assert_array_equal(poses.frames, frames)


def test_a_refined_folder_is_read_back_wherever_it_lies(tmp_path):
    for number, size in enumerate([SIZE, (300, 500)]):
        written(tmp_path / f"set/labels/{number}.txt", LABEL)
        picture(tmp_path / f"set/images/{number}.jpg", size)
    written(tmp_path / "set/data.yaml", "{kpt_shape: [3, 3], kpt_names: {0: [a, 'b, c', d]}}")
    poses = io.load(tmp_path / "set/labels")
    output = poseprior.save(unchanged(poses), tmp_path / "refined-labels")
    for again in (io.load(output), poseprior.load_refinement(output).poses):
        np.testing.assert_array_equal(again.xy, poses.xy)
        assert (again.names, again.images.tolist()) == (("a", "b, c", "d"), ["0.jpg", "1.jpg"])


def test_a_label_among_predictions_never_moves(tmp_path):
    poses = io.load(written(tmp_path / "a.txt", f"{LABEL}{SCORED}\n"), SIZE)
    first, second = saved(repaired(poses), image_size=SIZE).read_text().splitlines(keepends=True)
    assert (first, second.split()[5]) == (LABEL, "0.4575")


def test_labels_stay_inside_the_image(tmp_path):
    poses = io.load(written(tmp_path / "a.txt", LABEL), SIZE)
    assert saved(repaired(poses, 500), image_size=SIZE).read_text().startswith(f"{BOX} 1 1 2 1 1 1")


def test_no_image_size(tmp_path):
    written(tmp_path / "a.txt", LABEL)
    assert "--image-size" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("b.txt", LABEL[:-9], "b.txt, line 1"),
        ("b.txt", LABEL[:-3], "b.txt, line 1"),
        ("b.txt", LABEL.replace(".", ","), "decimal points"),
        ("data.yaml", "kpt_shape: [3, 3\n", "expected YAML"),
        ("data.yaml", "kpt_shape:\n- 5\n- 3\n", "kpt_shape [5, 3]"),
    ],
)
def test_bad_folders_are_refused_with_their_cause(tmp_path, name, text, cause):
    written(tmp_path / "a.txt", LABEL.replace(" 0\n", " 2\n"))
    written(tmp_path / name, text)
    assert cause in refusal(tmp_path, image_size=SIZE)


def test_an_ambiguous_line_needs_kpt_shape(tmp_path):
    written(tmp_path / "a.txt", "0 0.5 0.5 1 1 0.1 0.2 0.3 0.4 0.5 0.6\n")
    assert "kpt_shape: [2, 3] or [3, 2]" in refusal(tmp_path, image_size=SIZE)
    written(tmp_path / "data.yaml", "kpt_shape: [3, 2]\n")
    assert io.load(tmp_path, SIZE).xy.shape == (1, 3, 2)


def test_boxes_alone_are_not_poses(tmp_path):
    written(tmp_path / "a.txt", BOX + "\n")
    assert not io.recognised(tmp_path)
