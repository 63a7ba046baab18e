import numpy as np
import pytest
from filmed import CAMERAS, dog_3d, filmed
from tracks import NAMES, NOSE, PAW, misses, track

import poseprior
from poseprior import Reason, io
from poseprior.refine import windows

FRAMES, COUNT = 300, len(NAMES)
TRUTH = np.hstack([camera.project(dog_3d(FRAMES)) for camera in CAMERAS])


def in_one_file(views, tags=("side", "top", "bottom")):
    xy = np.hstack([view.xy for view in views])
    return track(xy, names=tuple(f"{n}_{tag}" for tag in tags[: len(views)] for n in NAMES))


def mirrored(count=2, xyz=None):
    return in_one_file([*filmed(dog_3d(FRAMES) if xyz is None else xyz).values()][:count])


def joins(result):
    return sum("views of one animal" in note for note in result.notes)


def both_ways(poses):
    return poseprior.refine(poses), poseprior.refine(poses, views=False)


@pytest.mark.parametrize(("count", "pairs"), [(2, 1), (3, 3)])
def test_a_gap_is_filled_on_the_other_views_lines(count, pairs):
    xyz = dog_3d(FRAMES).copy()
    xyz[100:120, PAW, 2] += 0.15 * np.hanning(20)  # lifted while one view cannot see it
    poses, truth = mirrored(count, xyz), CAMERAS[0].project(xyz)
    poses.xy[100:120, PAW] = np.nan
    joined, apart = both_ways(poses)
    assert (joins(joined), joins(apart)) == (pairs, 0)
    near, far = (misses(each.xy[:, :COUNT], truth)[100:120, PAW].max() for each in (joined, apart))
    assert near < far / 2


def test_a_held_fault_loses_its_score_in_the_view_that_jumped_and_is_not_moved():
    poses = mirrored()
    poses.xy[100:120, NOSE, 1] += 40
    joined, apart = both_ways(poses)
    assert (apart.poses.scores[100:120, NOSE] == 0.9).all()
    assert (joined.poses.scores[100:120, NOSE] < 0.5).all()
    assert (joined.reasons[100:120, NOSE] == Reason.OUTLIER).all()
    assert (joined.xy[100:120, NOSE] == poses.xy[100:120, NOSE]).all()
    assert (joined.poses.scores[:, COUNT:] == 0.9).all()
    assert misses(joined.xy, TRUTH[:, : 2 * COUNT])[:, COUNT:].max() < 0.025


def test_a_trembling_that_one_view_shows_goes_and_one_that_both_show_stays():
    shake = 0.02 * (-1) ** np.arange(30)
    xyz = dog_3d(FRAMES).copy()
    xyz[200:230, PAW, 2] += shake
    poses, truth = mirrored(2, xyz), CAMERAS[0].project(xyz)
    poses.xy[100:130, PAW, 1] += 225 * shake
    still = CAMERAS[0].project(dog_3d(FRAMES))
    joined, apart, true = (
        (xy[:, PAW] - still[:, PAW])[:, 1] * (-1) ** np.arange(FRAMES)
        for xy in (*(each.xy for each in both_ways(poses)), truth)
    )
    assert joined[100:130].mean() < 0.6 * apart[100:130].mean()
    assert joined[200:230].mean() / true[200:230].mean() > 0.8


@pytest.mark.parametrize("other", [{"gait": "trot"}, {"seed": 3}])
def test_two_animals_that_travel_together_are_not_joined(other):
    travel = np.sin(np.arange(FRAMES) / 40)[:, None, None] * [0.5, 0.3, 0]
    animals = dog_3d(FRAMES) + travel, dog_3d(FRAMES, **other) + travel + [0, 0.6, 0]
    joined, apart = both_ways(in_one_file([filmed(xyz)["cam1"] for xyz in animals]))
    assert not joins(joined)
    np.testing.assert_array_equal(joined.xy, apart.xy)


def test_points_pair_by_name_and_one_view_may_be_blank_for_a_time():
    poses = mirrored()
    poses.xy[50:150, COUNT:] = poses.xy[200:220, :COUNT] = np.nan
    order = np.r_[:COUNT, 2 * COUNT - 1 : COUNT : -1]  # one has no nose
    result = poseprior.refine(track(poses.xy[:, order], names=tuple(np.take(poses.names, order))))
    assert joins(result)
    np.testing.assert_array_equal(np.isnan(result.xy), np.isnan(poses.xy[:, order]))
    assert np.nanmax(misses(result.xy, TRUTH[:, order])) < 0.025


def test_windows_leave_no_seam(monkeypatch):
    poses = mirrored(2, dog_3d(1800))
    poses.xy[1270:1290, PAW] = np.nan
    whole = poseprior.refine(poses)
    monkeypatch.setattr(windows, "WINDOW_POINTS", 1)
    assert joins(whole)
    np.testing.assert_allclose(poseprior.refine(poses).xy, whole.xy, atol=0.01)


def test_the_command_joins_by_default_and_a_rerun_heeds_no_views(tmp_path, command):
    source, target = tmp_path / "mirror.csv", tmp_path / "out.csv"
    io.create(mirrored(), source)
    for flags, expected in zip(((), ("--no-views",)), both_ways(source), strict=True):
        command("refine", source, "-o", target, *flags)
        np.testing.assert_allclose(io.load(target).xy, expected.xy, atol=0.01)


def test_a_real_mirror_helps(data):
    missed = np.zeros(2)
    for path in (data / "video" / "mirror_mouse").glob("*.csv"):
        truth = np.load(path.with_suffix(".npz"))
        for at, result in enumerate(both_ways(path)):
            errors = np.linalg.norm(result.xy[truth["rows"]] - truth["xy"], axis=-1)
            missed[at] += (errors > 0.05 * truth["size"][:, None]).sum()
    assert missed[0] < 0.85 * missed[1]
