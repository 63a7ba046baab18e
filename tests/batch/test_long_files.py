"""Long files go through in overlapping pieces, and the side file keeps up."""

import json
from dataclasses import replace

import numpy as np
import pytest
from clips import filmed, write_clip

from poseprior import PosepriorError, Poses, Reason, io, load, load_refinement, refine, refine_files
from poseprior.batch import resume
from poseprior.io import sidefile
from poseprior.poses import body_size
from poseprior.refine import pipeline, sampling, windows
from poseprior.refine.rows import numbered_on
from poseprior.refine.settings import Settings
from poseprior.rowwise import joined

[CONTEXT] = [entry.build(Settings()).context for entry in Settings().refiners if entry.video]


def herd(frames, animals):
    rows = np.arange(frames * animals)
    return Poses(np.zeros((len(rows), 4, 2)), frames=rows // animals, tracks=rows % animals)


@pytest.mark.parametrize("animals", [1, 3])
@pytest.mark.parametrize("piece", [97, 10**6])
def test_every_row_is_refined_once_with_its_full_context(monkeypatch, animals, piece):
    monkeypatch.setattr(windows, "WINDOW_POINTS", 1)
    frames = 15 * CONTEXT + 7
    poses = herd(frames, animals)
    pieces = [poses.take(slice(start, start + piece)) for start in range(0, len(poses), piece)]
    cut = list(windows.windows(pieces, CONTEXT))
    assert len(cut) > 2
    wanted = [window.frames[rows] for window, rows in cut]
    np.testing.assert_array_equal(np.concatenate(wanted), poses.frames)
    for (window, _), kept in zip(cut, wanted, strict=True):
        assert window.frames[0] <= max(kept[0] - CONTEXT, 0)
        assert window.frames[-1] >= min(kept[-1] + CONTEXT, frames - 1)
        assert len(window) <= 7 * CONTEXT * animals


def test_shuffled_frames_are_not_cut_apart(monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_POINTS", 1)
    poses = herd(15 * CONTEXT, 1)
    shuffled = poses.take(np.random.default_rng(0).permutation(len(poses)))
    assert len(list(windows.windows([shuffled], CONTEXT))) == 1


def test_pieces_leave_no_seam(monkeypatch):
    _, seen = filmed(10 * CONTEXT)
    prior = pipeline.learn([seen.take(slice(600))], Settings())
    model = pipeline.adapt(sampling.scan([seen], Settings()), prior, Settings())
    whole = pipeline.apply(seen, model)
    monkeypatch.setattr(windows, "WINDOW_POINTS", 1)
    pieced = windows.refined_whole(seen, model)
    assert whole.repaired.mean() > 0.05
    np.testing.assert_allclose(pieced.xy, whole.xy, atol=0.002 * np.median(body_size(seen.xy)))
    assert (pieced.reasons == whole.reasons).mean() > 0.999


def test_a_crowd_is_refined_a_few_animals_at_a_time_with_the_same_result(monkeypatch):
    crowd = joined([filmed(seed=seed)[1] for seed in range(5)])
    tracks = np.arange(300) // 60  # Each is a film of its own, so none can be confused.
    crowd = replace(crowd, tracks=tracks, pools=tracks).take(np.argsort(crowd.frames))
    prior = pipeline.learn([crowd], Settings())
    model = pipeline.adapt(sampling.scan([crowd], Settings()), prior, Settings())
    whole, sizes, apply = pipeline.apply(crowd, model), [], pipeline.apply
    monkeypatch.setattr(windows, "WINDOW_POINTS", 700)
    monkeypatch.setattr(pipeline, "apply", lambda p, *rest: sizes.append(len(p)) or apply(p, *rest))
    pieced = windows.refined_whole(crowd, model)
    assert sizes == [120, 120, 60]
    np.testing.assert_allclose(pieced.xy, whole.xy, atol=0.5)


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(resume, "WHOLE_BYTES", 0)
    monkeypatch.setattr(resume, "PIECE_ROWS", 100)
    monkeypatch.setattr(windows, "WINDOW_POINTS", 1)
    monkeypatch.setattr(sidefile, "BYTES_IN_MEMORY", 1000)


def test_a_streamed_file_is_repaired_and_accounted_for(tmp_path, streamed):
    frames = 6 * CONTEXT
    truth, seen = filmed(frames)
    assert not refine_files(write_clip(tmp_path / "a.csv", frames=frames)).failed
    result = load_refinement(tmp_path / "refined/a.csv")
    np.testing.assert_allclose(result.original.xy, seen.xy, atol=1e-3)
    np.testing.assert_allclose(result.original.scores, seen.scores, atol=1e-6)
    before, after = (np.nanmean(np.abs(poses.xy - truth.xy)) for poses in (seen, result))
    assert after < 0.7 * before
    pieces = list(sidefile.pieces(tmp_path / "refined/a.csv", 500))
    assert len(pieces) > 1
    np.testing.assert_array_equal(np.concatenate([p.depth for p in pieces]), result.depth)


def test_a_long_file_is_sampled_from_end_to_end_and_seen_whole(tmp_path, streamed, monkeypatch):
    monkeypatch.setattr(sampling, "KEPT_PIECES", 4)
    _, seen = filmed(2000)
    xy, scores = seen.xy.copy(), seen.scores.copy()
    xy[:1900, 0] = np.nan  # Shown only in a piece that the even spacing misses.
    scores[:, 1] = scores[:100] = 0.01  # Never shown, and a first piece without the animal.
    io.create(replace(seen, xy=xy, scores=scores), tmp_path / "a.csv")
    contents = resume.scan_file(tmp_path / "a.csv", Settings())
    assert contents.poses.frames[::100].tolist() == [0, 800, 1600, 1900]
    assert contents.inventory.mask.tolist() == [True, False, *[True] * 5]


def test_many_clips_teach_a_bounded_sample_with_every_kind_in_it():
    video, stills = (sampling.Inventory("", 300, still, not still, {}) for still in (False, True))
    chosen = sampling.shares([video] * 5001 + [stills] + [video] * 5000)
    assert 5001 in chosen
    assert 300 * len(chosen) < 1.1 * sampling.TOTAL_ROWS
    assert max(chosen) > 9500


def test_the_side_file_opens_with_numpy_alone_and_matches_the_api(tmp_path):
    clip = write_clip(tmp_path / "a.csv")
    refine_files(clip)
    expected = refine(clip)
    with np.load(tmp_path / "refined/a.csv.poseprior.npz", allow_pickle=False) as side:
        record = json.loads(side["record.json"])
        for name in ("covariance", "confidence", "reasons", "depth", "plausibility", "repaired"):
            np.testing.assert_allclose(side[name], getattr(expected, name), rtol=1e-6)
        np.testing.assert_allclose(np.hypot(*side["shift"].T).T, expected.moved, atol=1e-4)
    assert record["reasons"][Reason.SWAP] == "swap"
    assert record["settings"]["video"] is True
    np.testing.assert_allclose(load(tmp_path / "refined/a.csv").xy, expected.xy, atol=1e-3)


def test_a_side_file_is_not_believed_about_another_output(tmp_path):
    refine_files(write_clip(tmp_path / "a.csv"))
    with pytest.raises(PosepriorError, match="expected a side file"):
        load_refinement(tmp_path / "a.csv")
    with pytest.raises(PosepriorError, match="has changed since"):
        load_refinement(write_clip(tmp_path / "refined/a.csv", seed=1))


@pytest.mark.parametrize("method", ["bayes", "admm"])
def test_an_animal_gets_no_point_that_only_another_shows(monkeypatch, tmp_path, method):
    animals = [replace(filmed(120, n)[1], tracks=np.full(120, n)) for n in range(2)]
    pair = replace(joined(animals), track_names=("stag", "doe"))
    pair.xy[120:, 0] = pair.xy[50:55, 0] = pair.xy[170:175, 1] = np.nan
    io.create(pair, tmp_path / "a.csv")
    refine_files(tmp_path / "a.csv", method=method)
    monkeypatch.setattr(windows, "WINDOW_POINTS", 100)
    for result in (load(tmp_path / "refined/a.csv"), refine(pair, method=method).poses):
        stag, doe = (result.present[result.tracks == n] for n in range(2))
        assert not doe[:, 0].any()
        assert stag[50:55, 0].all()
        assert doe[50:55, 1].all()


def test_an_animal_shows_what_it_shows_in_any_piece():
    early, late = (herd(100, 2) for _ in range(2))
    early.xy[1::2, :2] = late.xy[1::2, 1:3] = np.nan
    inventory = sampling.Inventory.of(early, Settings()) + sampling.Inventory.of(late, Settings())
    assert inventory.by_animal == {"0": [True] * 4, "1": [True, False, True, True]}


def test_an_array_of_several_animals_is_video_with_true_frame_numbers(monkeypatch):
    seen = [filmed(10 * CONTEXT, seed)[1] for seed in range(2)]
    array = np.stack([np.dstack([poses.xy, poses.scores]) for poses in seen], axis=1)
    rows = array.reshape(-1, *array.shape[2:])
    numbers = herd(len(array), 2)
    table = replace(numbers, xy=rows[..., :2], scores=rows[..., 2], names=seen[0].names)
    monkeypatch.setattr(windows, "WINDOW_POINTS", 1)
    result = refine(array, names=table.names, video=True)
    assert result.poses.frames is None
    assert result.like_input().shape == array.shape
    np.testing.assert_array_equal(result.xy, refine(table).xy)


def test_pieces_with_no_frame_numbers_are_numbered_on():
    pieces = [replace(herd(count, 2), frames=None) for count in (3, 4)]
    frames = joined(list(numbered_on(pieces, Settings(video=True)))).frames
    np.testing.assert_array_equal(frames, herd(7, 2).frames)


def test_a_sample_shows_a_point_that_only_a_moment_of_the_input_does():
    poses = herd(40_000, 1)
    poses.xy[:, 0] = np.nan
    poses.xy[20_600:20_630, 0] = 1
    sample = sampling.sample(poses, Settings())
    assert len(sample) < 1.1 * sampling.SAMPLE_ROWS
    assert sample.present[:, 0].sum() == 30
