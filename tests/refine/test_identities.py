"""Switches are undone, crossings that nothing decides are left, and every format keeps up."""

import json
import os
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import sleap_io
from pose_files import NAMES, dlc_frame, dlc_text, two_walkers, written
from scipy.optimize import linear_sum_assignment

import poseprior
from poseprior import Poses, Reason, io
from poseprior.batch import resume
from poseprior.kernels import linking
from poseprior.refine import windows
from poseprior.refine.identities import motion
from poseprior.refine.identities.links import Linker

pytestmark = pytest.mark.filterwarnings("ignore:.*[Pp]ickle")

SHAPE = np.array([[50, 0], [38, 9], [38, -9], [25, 0], [0, 12], [0, -12], [-25, 0], [-50, 0]])
POINTS = ("nose", "left_ear", "right_ear", "neck", "left_hip", "right_hip", "tail_base", "tail_tip")
HEAD = slice(3)
ONLY = {"repair": "identities"}


def animals(centres, sizes=1.0):
    """(frames, animals, points, 2) with jitter, about these centres (frames, animals, 2)."""
    xy = centres[:, :, None] + np.reshape(sizes, (-1, 1, 1)) * SHAPE
    return 1000 + xy + np.random.default_rng(0).normal(0, 1, xy.shape)


def side_by_side(frames=200, count=2):
    along, across = np.meshgrid(2.0 * np.arange(frames), 60.0 * np.arange(count), indexing="ij")
    return animals(np.dstack([along, across]))


def meeting(sizes=1.0):
    """Two animals come together, lie on one spot from frame 295 to 305, and part."""
    apart = np.clip(np.abs(np.arange(600.0) - 300) - 5, 0, 60)
    return animals(apart[:, None, None] * np.array([[0, 1], [0, -1]]), sizes)


def exchanged(xy, *spans):
    xy = xy.copy()
    for span in spans:
        xy[span, :2] = xy[span, 1::-1].copy()
    return xy


def poses_of(xy, **fields):
    frames, tracks = np.divmod(np.arange(xy.shape[0] * xy.shape[1]), xy.shape[1])
    flat = xy.reshape(-1, *xy.shape[2:])
    poses = Poses(flat, np.full(flat.shape[:2], 0.9), POINTS, frames, tracks)
    return replace(poses, **fields)


def link(poses):
    linker = Linker()
    linker.add(poses)
    return linker.finish()


def put_right(xy, **fields):
    links, result = link(poses_of(xy, **fields)), np.empty_like(xy)
    result[np.arange(len(xy))[:, None], links.corrected.reshape(xy.shape[:2])] = xy
    return result


@pytest.mark.parametrize("span", [np.s_[:1], np.s_[:30], np.s_[50:51], np.s_[50:58], np.s_[120:]])
def test_a_switch_is_undone_by_changing_the_fewest_poses(span):
    truth = side_by_side(count=3)
    np.testing.assert_array_equal(put_right(exchanged(truth, span)), truth)


def test_ranked_slots_of_twenty_animals_are_sorted_out():
    truth, rng = side_by_side(100, 20), np.random.default_rng(0)
    result = put_right(np.array([rng.permutation(frame) for frame in truth]))
    np.testing.assert_array_equal(result[:, result[0, :, 0, 1].argsort()], truth)


def test_a_switch_is_undone_across_a_gap_and_into_an_empty_slot():
    truth = side_by_side()
    truth[60:64] = truth[100:130, 1] = np.nan
    result = put_right(exchanged(truth, np.s_[62:80], np.s_[110:115]))
    np.testing.assert_array_equal(result, truth)


def test_a_leap_a_jolt_of_the_camera_and_a_chase_are_no_switches():
    xy = side_by_side()
    xy[50:, 0] -= (0, 400)
    xy[100:] += (70, 300)
    np.testing.assert_array_equal(put_right(xy), xy)
    # Each frame, the second animal is where the first one was.
    speed = np.minimum(3.0 * np.arange(200), 110)
    chase = animals((np.cumsum(speed)[:, None] - [0, 110])[..., None] * [1, 0])
    np.testing.assert_array_equal(put_right(chase), chase)


def test_unrelated_frames_are_not_linked():
    xy = animals(np.random.default_rng(0).uniform(0, 600, (200, 5, 2)))
    np.testing.assert_array_equal(put_right(xy), xy)
    assert set(link(poses_of(xy, tracks=np.full(1000, -1))).linked) == {-1}


def test_a_crossing_of_look_alikes_is_left_and_listed():
    xy = exchanged(meeting(), np.s_[300:])
    np.testing.assert_array_equal(put_right(xy), xy)
    [crossing] = link(poses_of(xy, track_names=("Ann", "Bo"))).crossings
    assert 280 < crossing.first <= 300 <= crossing.last < 320
    assert crossing.tracks == ("Ann", "Bo")


@pytest.mark.parametrize("span", [np.s_[:0], np.s_[300:]])
def test_proportions_decide_what_motion_cannot(span):
    truth = meeting((1, 1.25))
    truth[290:310] = meeting(1.12)[290:310]  # In a huddle, the detector cannot tell either.
    given = exchanged(truth, span)
    result = put_right(given)
    result = result if np.array_equal(result[0], truth[0]) else result[:, ::-1]
    np.testing.assert_array_equal(result[320:], truth[320:])
    assert not link(poses_of(given)).crossings


def test_peoples_labels_say_which_side_of_a_switch_is_right():
    truth, locked = side_by_side(), np.zeros(400, bool)
    given = exchanged(truth, np.s_[40:])
    locked[2 * 10] = True
    np.testing.assert_array_equal(put_right(given, locked=locked), truth)
    locked[2 * 150] = True  # The two labels disagree, so neither side may change.
    np.testing.assert_array_equal(put_right(given, locked=locked), given)


def test_animals_of_two_videos_are_never_exchanged():
    given = exchanged(side_by_side(), np.s_[50:60])
    np.testing.assert_array_equal(put_right(given, pools=np.tile([0, 1], 200)), given)


def test_fragments_are_refined_as_one_track_and_keep_their_ids():
    poses = poses_of(side_by_side())
    links = link(replace(poses, tracks=poses.tracks + 2 * (poses.frames // 5)))
    np.testing.assert_array_equal(links.corrected, links.given)
    assert [len(set(links.linked[animal::2])) for animal in (0, 1)] == [1, 1]
    assert links.linked[0] != links.linked[1]


def test_untracked_poses_are_refined_as_video_and_get_no_track():
    truth = exchanged(side_by_side(), np.s_[::3])
    given = truth.copy()
    given[100, 0, 4] = np.nan
    result = poseprior.refine(poses_of(given, tracks=np.full(400, -1)))
    assert set(result.poses.tracks) == {-1}
    assert not any("as a still" in note for note in result.notes)
    assert np.abs(result.xy.reshape(truth.shape) - truth).max() < 6


def test_a_merged_pose_steers_nothing_and_its_foreign_points_are_mended():
    truth = side_by_side()
    given = exchanged(truth, np.s_[104:])
    given[100:104, 0, HEAD] = truth[100:104, 1, HEAD]
    given[100:104, 1, HEAD] = np.nan
    result = poseprior.refine(poses_of(given, slots=True))
    assert np.abs(result.xy.reshape(truth.shape) - truth).max() < 6
    assert (result.reasons[200:208:2, HEAD] == Reason.IDENTITY).all()

    scores = poseprior.refine(poses_of(given), **ONLY).poses.scores[200:208:2]
    assert (scores[:, HEAD] < 0.1).all()
    assert (scores[:, 3:] == 0.9).all()


def test_a_stranger_in_a_track_is_not_replaced():
    given = side_by_side()
    given[100, 0] -= (0, 80)
    result = poseprior.refine(poses_of(given))
    np.testing.assert_array_equal(result.xy[200], given[100, 0])


def test_without_the_repair_switches_are_only_flagged():
    given = exchanged(side_by_side(), np.s_[50:53])
    result = poseprior.refine(poses_of(given, slots=True), repair="noise,outliers,swaps,gaps")
    assert np.abs(result.xy.reshape(given.shape) - given).max() < 6
    assert np.flatnonzero((result.reasons == Reason.IDENTITY).any(axis=1)).tolist() == [
        *range(100, 106)
    ]


def test_each_frame_is_matched_at_the_least_cost():
    costs = np.random.default_rng(0).normal(size=(50, 6, 9))
    for table in costs:
        work, links = np.empty((3, 10)), np.empty((3, 10), np.int64)
        linking._assign(table, 6, work, links)
        columns = linear_sum_assignment(table)[1]
        assert links[0, columns].tolist() == [*range(6)]


TRUTH = two_walkers(60).round(2)
TRUTH[22:24, 1] = np.nan
GIVEN = exchanged(TRUTH, np.s_[:2], np.s_[20:26])
FOUND = np.argwhere(np.isfinite(GIVEN[:, :, 0, 0])).tolist()


def long_frame():
    rows = [[frame, f"m{track}", *GIVEN[frame, track].ravel()] for frame, track in FOUND]
    points = [f"{name}_{axis}" for name in NAMES for axis in ("x", "y", "score")]
    return pd.DataFrame(rows, columns=["frame", "track", *points])


def sleap_labels():
    skeleton, video = sleap_io.Skeleton(list(NAMES)), sleap_io.Video("a.mp4", open_backend=False)
    tracks = [sleap_io.Track(f"m{track}") for track in (0, 1)]
    frames = [sleap_io.LabeledFrame(video, frame) for frame in range(len(GIVEN))]
    for frame, track in FOUND:
        values = GIVEN[frame, track]
        frames[frame].instances.append(
            sleap_io.PredictedInstance.from_numpy(
                values[:, :2], skeleton, values[:, 2], score=values[0, 1], track=tracks[track]
            )
        )
    return sleap_io.Labels(frames)


def mmpose():
    frames = [{"frame_id": frame, "instances": []} for frame in range(len(GIVEN))]
    for frame, track in FOUND:
        xy, scores = GIVEN[frame, track, :, :2].tolist(), GIVEN[frame, track, :, 2].tolist()
        instance = {"keypoints": xy, "keypoint_scores": scores, "track_id": 9 + track}
        frames[frame]["instances"].append(instance)
    about = {"keypoint_id2name": dict(enumerate(NAMES))}
    return json.dumps({"meta_info": about, "instance_info": frames}, indent=1)


def yolo(folder):
    written(folder / "data.yaml", {"kpt_shape": [3, 3], "kpt_names": NAMES})
    for frame in range(len(GIVEN)):
        lines = [
            " ".join(map(str, [0, 0.5, 0.5, 1, 1, *(values / (400, 400, 1)).ravel(), 9 + track]))
            for track, values in enumerate(GIVEN[frame])
            if [frame, track] in FOUND
        ]
        written(folder / f"clip_{frame + 1}.txt", "\n".join(lines) + "\n")


WRITERS = {
    "dlc.csv": lambda path: written(path, dlc_text(GIVEN)),
    "unscored.csv": lambda path: written(path, dlc_text(GIVEN[..., :2])),
    "dlc.h5": lambda path: dlc_frame(GIVEN).to_hdf(path, key="poses", format="table"),
    "long.csv": lambda path: long_frame().to_csv(path, index=False),
    "sleap.slp": lambda path: sleap_labels().save(str(path)),
    "analysis.h5": lambda path: sleap_io.save_analysis_h5(sleap_labels(), str(path)),
    "mmpose.json": lambda path: written(path, mmpose()),
    "yolo": yolo,
}


def by_name(poses):
    """(frames, animals, points, 2), with the animals in the order of their names."""
    names = [(len(name), name) for name in poses.track_names]
    table = np.full((*TRUTH.shape[:3], 2), np.nan)
    table[poses.frames, np.array([sorted(names).index(n) for n in names])[poses.tracks]] = poses.xy
    return table


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_gets_its_tracks_corrected_and_its_side_file_gives_back_the_input(tmp_path, name):
    source, target = tmp_path / "in" / name, tmp_path / "out" / name
    source.parent.mkdir()
    WRITERS[name](source)
    batch = poseprior.refine_files(source, target, image_size=(400, 400), **ONLY)
    assert "Gave 14 poses back to the right animal's track." in batch.sentences()
    given, result = io.load(source, (400, 400)), poseprior.load_refinement(target)
    np.testing.assert_allclose(by_name(result.poses), TRUTH[..., :2], atol=1e-3)
    np.testing.assert_allclose(by_name(result.original), GIVEN[..., :2], atol=1e-3)
    np.testing.assert_allclose(result.original.xy, given.xy, atol=1e-3)
    if given.scores is not None:
        np.testing.assert_allclose(result.original.scores, given.scores, atol=1e-6)
    changed = (result.reasons == Reason.IDENTITY).any(axis=1)
    assert set(given.frames[changed]) == {0, 1, *range(20, 26)}
    if not given.slots:  # The poses stay where they were in the file.
        np.testing.assert_array_equal(result.xy, given.xy)
    if name == "analysis.h5":
        with h5py.File(target) as file:
            np.testing.assert_allclose(file["instance_scores"][()].T, TRUTH[:, :, 0, 1], rtol=1e-6)
            np.testing.assert_array_equal(file["track_occupancy"], np.isfinite(TRUTH[:, :, 0, 0]))


@pytest.mark.parametrize("make", [lambda: dlc_frame(GIVEN), long_frame, sleap_labels])
def test_objects_in_memory_get_their_tracks_corrected(make):
    restored = poseprior.refine(make(), **ONLY).like_input()
    np.testing.assert_array_equal(by_name(io.memory.adapt(restored)[0]), TRUTH[..., :2])


def test_an_array_of_video_is_corrected():
    result = poseprior.refine(GIVEN, names=NAMES, video=True, **ONLY)
    np.testing.assert_array_equal(result.like_input(), TRUTH)


def test_rows_in_any_order_and_repeated_frames_lose_no_pose():
    rows = np.r_[30:60, 1:30, 21, 40]
    restored = poseprior.refine(dlc_frame(GIVEN[rows], rows), **ONLY).like_input()
    pd.testing.assert_frame_equal(restored, dlc_frame(TRUTH[rows], rows))


def test_individuals_with_other_keypoints_keep_their_poses():
    frame = dlc_frame(GIVEN).iloc[:, :-3]
    pd.testing.assert_frame_equal(poseprior.refine(frame, **ONLY).like_input(), frame)


def test_a_long_file_is_corrected_in_pieces(tmp_path, monkeypatch):
    truth = two_walkers(3000).round(2)
    given = exchanged(truth, np.s_[:700], np.s_[1279:1282], np.s_[2900:])
    monkeypatch.setattr(resume, "WHOLE_BYTES", 0)
    monkeypatch.setattr(resume, "PIECE_ROWS", 333)
    monkeypatch.setattr(windows, "WINDOW_POINTS", 3 * 2561)  # Windows end inside a frame.
    monkeypatch.setattr(motion, "BLOCK_FRAMES", 700)
    source, target = written(tmp_path / "in.csv", dlc_text(given)), tmp_path / "out.csv"
    poseprior.refine_files(source, target, **ONLY)
    result = poseprior.load_refinement(target)
    np.testing.assert_array_equal(result.xy.reshape(-1, 2, 3, 2), truth[..., :2])
    np.testing.assert_allclose(result.original.xy.reshape(-1, 2, 3, 2), given[..., :2], atol=1e-3)


def test_crossings_reach_the_summary_the_side_file_and_the_report(tmp_path):
    xy = meeting()[:, :, [0, 3, 7]]
    source = written(tmp_path / "in.csv", dlc_text(np.insert(xy, 2, 0.9, axis=-1)))
    batch = poseprior.refine_files(source, tmp_path / "out.csv", report=tmp_path / "report.html")
    [crossing] = poseprior.load_refinement(tmp_path / "out.csv").crossings
    place = f"animal0 and animal1 at frame {crossing.first}"
    assert place in " ".join(batch.sentences())
    assert place in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_side_file_of_format_1_still_opens():
    folder = Path(__file__).parents[1] / "stored"
    result = poseprior.load_refinement(folder / "refined-1" / "walkers.csv")
    np.testing.assert_allclose(result.original.xy, io.load(folder / "walkers.csv").xy, atol=1e-4)
    assert (result.repaired.any(), result.crossings) == (True, ())


@pytest.mark.skipif("POSEPRIOR_DATA" not in os.environ, reason="needs real data")
def test_real_rodents():
    found = np.load(Path(os.environ["POSEPRIOR_DATA"]) / "identities" / "rodents.npz")
    points, true = found["points"], found["true_track"]
    poses = Poses(points[..., :2], points[..., 2], frames=found["frame"], tracks=found["raw_track"])
    corrected = link(poses).corrected
    assert sum(np.count_nonzero(np.diff(corrected[true == track])) for track in (0, 1)) <= 4
    proofread = replace(poses, tracks=true).take(true >= 0)
    np.testing.assert_array_equal(link(proofread).corrected, proofread.tracks)
