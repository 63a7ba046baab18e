"""Files that sleap-io, pynwb, movement and pycocotools write or read."""

import datetime
import json
import pickle
import shutil

import h5py
import numpy as np
import pytest
from pose_files import (
    NAMES,
    dlc_text,
    expected,
    random_values,
    refusal,
    repaired,
    saved,
    stacked,
    two_walkers,
    written,
)

from poseprior import io
from poseprior.io import memory
from poseprior.io.formats import sleap_analysis

VALUES = random_values(animals=2)
LABEL = np.array([[1.0, 2], [30, 40], [np.nan, np.nan]])


@pytest.fixture(scope="module")
def sio():
    import sleap_io

    return sleap_io


def sleap_labels(sio, videos=("a.mp4",), label=False):
    skeleton = sio.Skeleton(list(NAMES))
    tracks = [sio.Track("female"), sio.Track("male")]
    frames = []
    for video in (sio.Video(name, open_backend=False) for name in videos):
        for number, poses in enumerate(VALUES):
            instances = [
                sio.PredictedInstance.from_numpy(pose, skeleton, score=0.5, track=track)
                for pose, track in zip(poses, tracks, strict=True)
            ]
            if label and number == 3:
                instances.append(sio.Instance.from_numpy(LABEL, skeleton, track=tracks[0]))
            frames.append(sio.LabeledFrame(video, number, instances))
    return sio.Labels(frames)


def predictions(labels):
    return np.array([each.numpy(scores=True) for f in labels for each in f.predicted_instances])


def test_slp_fills_are_visible_and_labels_never_change(sio, tmp_path):
    sio.save_slp(sleap_labels(sio, ("a.mp4", "b.mp4"), label=True), str(tmp_path / "a.slp"))
    poses = io.load(tmp_path / "a.slp")
    assert poses.names == NAMES
    assert np.flatnonzero(poses.locked).tolist() == [8, 21]
    assert poses.tracks[5:9].tolist() == [1, -1, 1, 0]
    assert poses.tracks[-2:].tolist() == [2, 3]

    after = sio.load_slp(str(saved(repaired(poses))), open_videos=False)
    np.testing.assert_allclose(
        predictions(after), np.tile(expected(VALUES), (2, 1, 1, 1)).reshape(-1, 3, 3)
    )
    np.testing.assert_array_equal(after[3].user_instances[0].numpy(), LABEL)
    assert [track.name for track in after.tracks] == ["female", "male"]


def test_slp_of_photographs_is_stills(sio, tmp_path):
    files = [f"{number}.jpg" for number in range(6)]
    sio.save_slp(sleap_labels(sio, [files]), str(tmp_path / "a.slp"))
    poses = io.load(tmp_path / "a.slp")
    assert (poses.frames, poses.images[::2].tolist()) == (None, files)


def test_slp_format_1_0_counts_from_the_corner(sio, tmp_path):
    sio.save_slp(sleap_labels(sio), str(tmp_path / "a.slp"))
    with h5py.File(tmp_path / "a.slp", "r+") as file:
        file["metadata"].attrs["format_id"] = 1.0
    poses = io.load(tmp_path / "a.slp")
    np.testing.assert_allclose(poses.xy, VALUES.reshape(-1, 3, 3)[..., :2] - 0.5)
    np.testing.assert_allclose(io.load(saved(repaired(poses))).xy, repaired(poses).xy)


def test_real_slp_files_read_as_sleap_io_reads_them(sio, data, tmp_path):
    for path in sorted((data / "formats/sleap-slp").iterdir()):
        poses = io.load(shutil.copyfile(path, tmp_path / path.name))
        labels = sio.load_slp(str(saved(repaired(poses))), open_videos=False)
        locked = np.zeros(len(poses), bool) if poses.locked is None else poses.locked
        wanted = np.where(locked[:, None, None], poses.xy, repaired(poses).xy)
        np.testing.assert_allclose([each.numpy() for f in labels for each in f], wanted)
        assert poses.frames.tolist() == [frame.frame_idx for frame in labels for _ in frame]
        assert list(poses.names) == labels.skeleton.node_names


@pytest.mark.parametrize("preset", ["matlab", "standard"])
@pytest.mark.parametrize("slab", [1, 1000])
def test_analysis_h5(sio, tmp_path, monkeypatch, preset, slab):
    monkeypatch.setattr(sleap_analysis, "_SLAB_POINTS", slab)
    sio.save_analysis_h5(sleap_labels(sio), str(tmp_path / "a.h5"), preset=preset)
    poses = io.load(tmp_path / "a.h5")
    assert (poses.track_names, poses.frames[:4].tolist()) == (("female", "male"), [0, 0, 1, 1])
    after = sio.load_analysis_h5(str(saved(repaired(poses))))
    np.testing.assert_allclose(predictions(after), expected(VALUES).reshape(-1, 3, 3), rtol=1e-6)


def test_labels_in_analysis_files_are_locked(sio, tmp_path):
    labels = sleap_labels(sio, label=True)
    sio.save_analysis_h5(labels, str(tmp_path / "a.h5"))
    sio.save_csv(labels, str(tmp_path / "a.csv"), format="sleap")
    for name in ("a.h5", "a.csv"):
        poses = io.load(tmp_path / name)
        order = [poses.names.index(name) for name in NAMES]
        after = io.load(saved(repaired(poses)))
        np.testing.assert_array_equal(after.xy[poses.locked][:, order], [LABEL])


@pytest.mark.parametrize("scores", [True, False])
def test_labels_in_the_instances_csv_are_locked(sio, tmp_path, scores):
    labels = sleap_labels(sio, label=True)
    sio.save_csv(labels, str(tmp_path / "a.csv"), format="instances", include_score=scores)
    poses = io.load(tmp_path / "a.csv")
    after = io.load(saved(repaired(poses)))
    np.testing.assert_array_equal(after.xy[poses.locked], [LABEL])
    assert np.sum(after.xy[:, 0, 0] != poses.xy[:, 0, 0]) == 12
    sio.save_csv(labels, str(tmp_path / "b.csv"), format="frames")
    assert "export it as instances" in refusal(tmp_path / "b.csv")


def filmed(sio, values, tracks=(None, None)):
    skeleton = sio.Skeleton(list(NAMES), name="body")
    video = sio.Video("a.mp4", open_backend=False)
    frames = [sio.LabeledFrame(video, number) for number in range(len(values))]
    for frame, poses in zip(frames, values, strict=True):
        for pose, track in zip(poses, tracks, strict=False):
            instance = sio.PredictedInstance.from_numpy(pose, skeleton, score=1, track=track)
            frame.instances.append(instance)
    return sio.Labels(frames)


@pytest.mark.parametrize("name", ["a.slp", "a.analysis.h5"])
def test_tracks_slots_and_a_lone_animal_have_identities(sio, tmp_path, name):
    def tracks(labels):
        sio.save_file(labels, str(tmp_path / name))
        return io.load(tmp_path / name).tracks.tolist()

    real = sio.Track("track_0"), sio.Track("track_1")
    untracked = [-1, -1] if name == "a.slp" else [0, 1]  # The other has slots.
    assert tracks(filmed(sio, two_walkers(shuffled=True))) == untracked * 120
    assert tracks(filmed(sio, two_walkers(), real)) == [0, 1] * 120
    assert tracks(filmed(sio, two_walkers()[:, :1])) == [0] * 120


@pytest.mark.filterwarnings("ignore:Timeseries has a rate of 0")
@pytest.mark.parametrize("fps", [29.97, 30, 59.94, 24.5, None])
@pytest.mark.parametrize("gaps", [np.s_[:0], np.s_[:40], np.s_[5:290:7]])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_sleaps_nwb_has_a_row_for_each_frame(sio, tmp_path, fps, gaps):
    from sleap_io.io import nwb_predictions

    values = two_walkers(300)[:, :1]
    values[gaps, 0, 2] = np.nan
    labels = filmed(sio, values, [sio.Track("a")])
    # Given a rate, sleap-io takes it for the period, and stores a rate of 0.
    metadata = {"video_timestamps": np.arange(300) / fps} if fps else {"video_sample_rate": 30.0}
    nwb_predictions.write_nwb(labels, tmp_path / "a.nwb", pose_estimation_metadata=metadata)
    if fps in (24.5, None) and gaps == np.s_[:40]:  # Nothing in the file shows the true rate.
        assert "do not fit their rate" in refusal(tmp_path / "a.nwb")
        return
    poses = io.load(tmp_path / "a.nwb")
    assert poses.frames.tolist() == [*range(300)]
    np.testing.assert_array_equal(poses.xy, values[:, 0, :, :2])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_sleaps_nwb_of_a_project_with_a_label(sio, tmp_path):
    labels = sleap_labels(sio, label=True)
    labels.skeleton.name = "body"
    sio.save_video(np.zeros((6, 32, 32, 3), np.uint8), tmp_path / "a.mp4")
    labels.video.replace_filename(str(tmp_path / "a.mp4"))
    sio.save_nwb(labels, tmp_path / "a.nwb")
    assert 'nwb_format="predictions"' in refusal(tmp_path / "a.nwb")
    sio.save_nwb(labels, tmp_path / "b.nwb", nwb_format="predictions")
    assert len(io.load(tmp_path / "b.nwb")) == 12


@pytest.mark.parametrize("lazy", [False, True])
def test_sleap_ios_labels_are_read_as_their_file_is(sio, tmp_path, lazy):
    path = tmp_path / "a.slp"
    sio.save_slp(sleap_labels(sio, ("a.mp4", "b.mp4"), label=True), str(path))
    labels = sio.load_slp(str(path), open_videos=False, lazy=lazy)
    before = predictions(labels)
    poses, restore = memory.adapt(labels)
    for field in ("xy", "scores", "names", "frames", "tracks", "track_names", "locked"):
        np.testing.assert_array_equal(getattr(poses, field), getattr(io.load(path), field))
    after = pickle.loads(pickle.dumps(restore))(repaired(poses))
    np.testing.assert_allclose(predictions(after), expected(before))
    np.testing.assert_array_equal(after[3].user_instances[0].numpy(), LABEL)
    np.testing.assert_array_equal(predictions(labels), before)


def test_analysis_csv(sio, tmp_path):
    sio.save_csv(sleap_labels(sio), str(tmp_path / "a.csv"), format="sleap")
    after = sio.load_csv(str(saved(repaired(io.load(tmp_path / "a.csv")))))
    order = [after.skeleton.node_names.index(name) for name in NAMES]
    found = [each.numpy()[order] for frame in after for each in frame]
    np.testing.assert_allclose(found, expected(VALUES).reshape(-1, 3, 3)[..., :2])


def write_nwb(path, cameras, **options):
    """`cameras` gives, for each camera, each keypoint's times and values."""
    import ndx_pose
    import pynwb

    file = pynwb.NWBFile("test", "id", datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC))
    module = file.create_processing_module("behavior", "poses")
    skeleton = ndx_pose.Skeleton(name="body", nodes=list(NAMES))
    module.add(ndx_pose.Skeletons(skeletons=[skeleton]))
    for camera, keypoints in cameras.items():
        series = [
            ndx_pose.PoseEstimationSeries(
                name=name,
                data=values[:, :2],
                confidence=values[:, 2],
                reference_frame="top left",
                **({"rate": 30.0} if times is None else {"timestamps": times}),
                **options,
            )
            for name, (times, values) in zip(NAMES, keypoints, strict=True)
        ]
        module.add(
            ndx_pose.PoseEstimation(name=camera, pose_estimation_series=series, skeleton=skeleton)
        )
    with pynwb.NWBHDF5IO(path, "w") as stream:
        stream.write(file)
    return path


def read_nwb(path, camera):
    import pynwb

    with pynwb.NWBHDF5IO(path, load_namespaces=True) as stream:
        series = stream.read().processing["behavior"][camera].pose_estimation_series
        return [np.c_[series[name].data[:], series[name].confidence[:]] for name in NAMES]


def test_nwb_cameras_are_tracks(tmp_path):
    times = np.array([0, 1, 2, 5, 6, 7]) / 30
    left, right = VALUES.transpose(1, 2, 0, 3)
    cameras = {"left": [(None, v) for v in left], "right": [(times, v) for v in right]}
    poses = io.load(write_nwb(tmp_path / "a.nwb", cameras, conversion=2.0))
    assert (poses.names, poses.tracks.tolist()) == (NAMES, [0] * 6 + [1] * 6)
    assert poses.frames.tolist() == [0, 1, 2, 3, 4, 5, 0, 1, 2, 5, 6, 7]
    wanted = expected(right * (2, 2, 1)) / (2, 2, 1)
    np.testing.assert_allclose(read_nwb(saved(repaired(poses)), "right"), wanted)


def test_nwb_series_that_leave_samples_out(tmp_path):
    series = VALUES[:, 0].transpose(1, 0, 2)
    kept = np.array([0, 2, 3, 4, 5])
    keypoints = [(None, series[0]), (None, series[1]), (kept / 30, series[2, kept])]
    poses = io.load(write_nwb(tmp_path / "a.nwb", {"top": keypoints}))
    np.testing.assert_array_equal(stacked(poses), VALUES[:, 0])
    after = read_nwb(saved(repaired(poses)), "top")
    np.testing.assert_allclose(after[2], expected(series[2, kept]))


def test_nwb_without_poses_is_passed_over(tmp_path):
    path = write_nwb(tmp_path / "a.nwb", {})
    assert "PoseEstimation" in refusal(path)
    assert not io.recognised(path)


def test_movement_reads_the_output_and_takes_back_its_datasets(tmp_path):
    import xarray
    from movement.io import load_poses

    path = written(tmp_path / "a.csv", dlc_text(VALUES))
    dataset = load_poses.from_dlc_file(path, fps=30)
    untouched = dataset.copy(deep=True)
    poses, restore = memory.adapt(dataset)
    np.testing.assert_allclose(stacked(poses), VALUES.reshape(-1, 3, 3))
    assert (poses.names, poses.frames[::2].tolist()) == (NAMES, [*range(6)])

    refined = restore(repaired(poses))
    through_file = load_poses.from_dlc_file(saved(repaired(io.load(path))), fps=30)
    xarray.testing.assert_allclose(refined, through_file)
    xarray.testing.assert_identical(dataset, untouched)
    assert refined.attrs == dataset.attrs

    poses, restore = memory.adapt(dataset.position)
    restore = pickle.loads(pickle.dumps(restore))
    xarray.testing.assert_identical(
        restore(repaired(poses)), dataset.position.copy(data=dataset.position + 1.5)
    )

    dataset["confidence"][:] = np.nan
    poses, restore = memory.adapt(dataset.isel({dataset.position.dims[-1]: 0}))
    assert poses.scores is None
    assert restore(repaired(poses)).position.isnull().sum() == 2


def test_pycocotools_scores_the_output(tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    truth = np.c_[np.nan_to_num(VALUES[0, 0, :, :2]), [2, 2, 2]]
    entry = {"image_id": 5, "category_id": 1}
    label = {"id": 1, "area": 100, "iscrowd": 0, "num_keypoints": 3, "bbox": [0, 0, 10, 10]}
    document = {
        "info": {},
        "images": [{"id": 5}],
        "categories": [{"id": 1, "keypoints": NAMES}],
        "annotations": [entry | label | {"keypoints": truth.ravel().tolist()}],
    }
    labels = written(tmp_path / "labels.json", document)
    wrong = np.add(truth, (-50, -50, -1.5)).ravel().tolist()
    before = written(tmp_path / "a.json", json.dumps([entry | {"score": 1, "keypoints": wrong}]))

    def precision(labels, results):
        known = COCO(str(labels))
        scorer = COCOeval(known, known.loadRes(str(results)), "keypoints")
        scorer.params.kpt_oks_sigmas = np.full(3, 0.05)
        scorer.evaluate()
        scorer.accumulate()
        return scorer.eval["precision"].max()

    assert precision(labels, before) == 0
    assert precision(labels, saved(repaired(io.load(before), 50))) == pytest.approx(1)
    assert precision(saved(repaired(io.load(labels), -50)), before) == pytest.approx(1)
