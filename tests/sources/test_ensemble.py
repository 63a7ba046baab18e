import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from toy_animals import write_yolo
from tracks import NAMES, NOSE, PAW, SIZE, dog, faulty, jittered, misses, track

import poseprior
from poseprior import Poses, io
from poseprior.errors import PosepriorError

TRUTH, WIDE = dog(), (4096, 2160)


def members(count=3, share=0.008):
    return [track(jittered(TRUTH, share, seed)) for seed in range(count)]


def merged(inputs, **options):
    return poseprior.refine(inputs, ensemble=True, **options)


def error(result):
    return np.nanmean(misses(result.xy, TRUTH))


def test_it_beats_each_member_refined_and_their_median():
    seen = [faulty(TRUTH, seed) for seed in range(3)]
    alone = min(error(poseprior.refine(each)) for each in seen)
    median = np.ma.median(np.ma.masked_invalid([each.xy for each in seen]), axis=0).filled(np.nan)
    assert error(merged(seen)) < 0.7 * min(alone, np.nanmean(misses(median, TRUTH)))


def test_the_order_of_members_does_not_matter():
    seen = [faulty(TRUTH, seed) for seed in range(3)]
    assert np.nanquantile(misses(merged(seen).xy, merged(seen[::-1]).xy), 0.99) < 0.002


@pytest.mark.parametrize("good", [1, 2])
@pytest.mark.parametrize("fault", ["noisy", "jumpy"])
def test_a_bad_first_member_does_not_spoil_the_rest(good, fault):
    rng = np.random.default_rng(9)
    jumps = rng.normal(0, SIZE / 3, TRUTH.shape) * (rng.random((*TRUTH.shape[:2], 1)) < 0.2)
    bad = track(jittered(TRUTH, 0.025, 9) if fault == "noisy" else jittered(TRUTH, seed=9) + jumps)
    rest = merged(members(2)) if good == 2 else poseprior.refine(members(1)[0])
    assert error(merged([bad, *members(good)])) < 1.1 * error(rest)


def test_a_member_of_another_video_is_left_out_and_two_alone_are_refused():
    other = track(jittered(dog(gait="gallop", view="top"), seed=5))
    result = merged([other, *members(2)])
    assert "member 1, so it was left out" in result.summary()
    np.testing.assert_allclose(result.xy, merged(members(2)).xy, atol=0.1)
    with pytest.raises(PosepriorError, match="expected predictions for the same pictures"):
        merged([other, *members(1)])


def test_a_copy_does_not_get_a_second_vote():
    one, other = members(2)
    result = merged([one, replace(one), other])
    assert "Left out member 2, which has the same points as member 1" in result.summary()
    np.testing.assert_array_equal(result.xy, merged([one, other]).xy)
    with pytest.raises(PosepriorError, match="expected different predictions"):
        merged([one, replace(one)])


@pytest.mark.parametrize("video", [True, False])
def test_the_body_and_time_decide_between_two_members_that_are_equally_sure(video):
    one, other = members(2)
    one.xy[100:112, NOSE] += [0, 70]
    other.xy[200:212, NOSE] += [0, 70]
    result = merged([one, other], video=video)
    assert misses(result.xy, TRUTH)[:, NOSE].max() < 0.04


def test_a_point_is_vouched_for_only_if_most_members_vouch_for_that_place():
    seen = members()
    seen[0].scores[50:60, PAW] = 0.05  # the others saw it
    for each, shift in zip(seen[1:], (40, -40), strict=True):
        each.xy[150:190, PAW] += shift
        each.scores[150:190, PAW] = 0.05
    scores = merged(seen).poses.scores[:, PAW]
    assert scores[50:60].min() > 0.8
    assert scores[160:180].max() < 0.6


def test_a_real_flick_that_all_members_show_survives():
    seen, truth = members(), TRUTH.copy()
    for xy in truth, *(each.xy for each in seen):
        xy[100:103, PAW, 1] -= [8, 16, 8]
    assert misses(merged(seen).xy, truth)[100:103, PAW].max() < 0.025


def test_members_may_differ_in_frames_names_order_and_scale_of_scores():
    one, two, three = members()
    one.xy[40:60] = np.nan
    two = replace(two, xy=two.xy[:, :0:-1], scores=100 * two.scores[:, 1:], names=NAMES[:0:-1])
    result = merged([one, two, three.take(slice(30, 250))])
    assert result.poses.present.all()
    assert result.poses.scores.max() <= 1
    assert misses(result.xy, TRUTH).max() < 0.04


def test_animals_pair_by_place_whatever_their_tracks():
    truth = np.stack([TRUTH, dog(gait="trot") + np.array([0, 400])], axis=1)

    def pair(seed, order):
        xy = jittered(truth[:, order].reshape(-1, len(NAMES), 2), seed=seed)
        frames, tracks = np.divmod(np.arange(len(xy)), 2)
        return Poses(xy, np.full(xy.shape[:2], 0.9), NAMES, frames, tracks, ("a", "b"))

    seen = [pair(0, [0, 1]), pair(1, [1, 0]), pair(2, [1, 0])]
    flat = truth.reshape(seen[0].xy.shape)
    alone = misses(poseprior.refine(seen[0]).xy, flat).mean()
    assert misses(merged(seen).xy, flat).mean() < 0.8 * alone


def test_the_command_writes_one_file_without_torch(tmp_path, command):
    paths = [tmp_path / f"{name}.csv" for name in "abc"]
    for path, poses in zip(paths, members(), strict=True):
        io.create(poses, path)
    target, page = tmp_path / "merged.csv", tmp_path / "merged.html"
    line = ["refine", *paths, "--ensemble", "-o", target, "--report", page]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "poseprior", *line],
        capture_output=True,
        text=True,
        check=True,
    )
    assert " torch" not in done.stderr
    result = poseprior.load_refinement(target)
    np.testing.assert_allclose(result.xy, merged(paths).xy, atol=0.01)
    assert result.settings["ensemble"] == [path.name for path in paths]
    assert page.is_file()
    for arguments, message in (
        ((*paths, "-o", paths[2]), "this is an input"),
        ((paths[0],), "two detectors or more"),
        ((tmp_path,), "the members' files"),
        ((*paths, "--views"), "found both"),
    ):
        done = command("refine", *arguments, "--ensemble")
        assert done.returncode == 1
        assert message in done.stderr


@pytest.mark.parametrize("tracked", [True, False])
def test_yolo_folders_pair_frame_by_frame_with_each_other_and_a_table(tmp_path, tracked):
    one, two, three = members()
    io.create(three, tmp_path / "walk.csv")
    first = write_yolo(tmp_path / "one", one.take(slice(5, None)), WIDE, tracked)
    inputs = [first, write_yolo(tmp_path / "two", two, WIDE, not tracked), tmp_path / "walk.csv"]
    batch = poseprior.refine_files(inputs, ensemble=True, image_size=WIDE)
    plain = merged([one.take(slice(5, None)), two, three], video=tracked)
    assert np.quantile(misses(io.load(batch.outputs[first]).xy, plain.xy), 0.99) < 0.002


def test_real_networks_merge_better_than_their_median(data):
    folder = data / "video" / "mirror_mouse"
    seen, truth = sorted(folder.glob("*.csv")), np.load(folder / "ensemble.npz")
    ours, median = (
        np.nanmean(np.linalg.norm(xy[truth["rows"]] - truth["xy"], axis=-1))
        for xy in (
            merged(seen).xy,
            np.median([io.load(path).xy for path in seen], axis=0),
        )
    )
    assert ours < 0.96 * median


def test_an_animal_that_most_members_miss_is_neither_added_nor_vouched_for():
    seen = members()
    for each in seen[:2]:
        each.xy[100:160] = np.nan
    assert not merged(seen).poses.present[100:160].any()
    assert merged(seen[::-1]).poses.scores[100:160].max() < 0.1


def test_an_animal_is_not_paired_with_another_that_the_rest_saw():
    truth = np.stack([TRUTH, TRUTH + np.array([0, 0.6 * SIZE])], axis=1).reshape(-1, len(NAMES), 2)
    frames, tracks = np.divmod(np.arange(len(truth)), 2)
    seen = []
    for seed, missed in enumerate((1, 0, 0)):
        poses = replace(track(jittered(truth, seed=seed), frames=frames), tracks=tracks)
        seen.append(poses.take(~((frames // 30 == 4) & (tracks == missed))))
    own = truth[2 * seen[0].frames + seen[0].tracks]
    assert misses(merged(seen).xy, own).max() < 0.05


def test_members_without_scores_do_not_vouch_for_what_the_others_doubt():
    seen = members()
    seen[0].scores[100:200, NOSE] = 0.01
    result = merged([seen[0], *(replace(each, scores=None) for each in seen[1:])])
    assert result.poses.scores[110:190, NOSE].max() < 0.1


def test_a_member_that_was_left_out_gives_no_point():
    seen = [track(jittered(dog(gait="gallop", view="top"), seed=5)), *members(2)]
    for each in seen[1:]:
        each.xy[100:160] = np.nan
    assert not merged(seen).poses.present[100:160].any()


def test_what_is_kept_is_the_first_members():
    seen = [faulty(TRUTH, seed) for seed in range(3)]
    result = merged(seen, keep="nose", keep_scores=True)
    np.testing.assert_array_equal(result.xy[:, NOSE], seen[0].xy[:, NOSE])
    np.testing.assert_array_equal(result.poses.scores, seen[0].scores)


def test_members_may_share_a_name_but_not_hold_several_videos(tmp_path):
    named = [replace(each, source=tmp_path / "walk.csv") for each in members()]
    np.testing.assert_array_equal(merged(named).xy, merged(members()).xy)
    io.create(members()[0], tmp_path / "two.csv")
    lines = (tmp_path / "two.csv").read_text().splitlines(keepends=True)
    (tmp_path / "two.csv").write_text("".join(lines + lines[3:]))
    with pytest.raises(PosepriorError, match="takes the poses of one video"):
        merged([members()[1], tmp_path / "two.csv"])
