from dataclasses import replace

import numpy as np
import pytest
from filmed import CAMERAS, FRAMES, dog_3d, filmed, panned, write_calibration
from tracks import NOSE, PAW, misses, points

import poseprior
from poseprior import PosepriorError, Reason
from poseprior.refine.views import tracking

HELD, LONE, AWAY = slice(20, 80), slice(40, 60), slice(100, 105)
TAIL, KNEE = points("tail_base", "left_knee")


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    return write_calibration(tmp_path_factory.mktemp("views") / "calibration.toml")


def damaged():
    views = filmed(dog_3d())
    views["cam1"].xy[HELD, NOSE, 1] += 35  # held for so long that one view cannot tell
    views["cam2"].xy[LONE, KNEE] = views["cam3"].xy[LONE, KNEE] = np.nan
    views["cam3"].xy[30:90, PAW] = np.nan
    for view in views.values():
        view.xy[AWAY] = np.nan
    return views


@pytest.fixture(scope="module")
def joined(calibration):
    return poseprior.refine(damaged(), views=True, calibration=calibration)


def error_3d(track, truth):
    return np.linalg.norm(track.xyz - truth, axis=-1)


def test_a_held_fault_is_outvoted(joined):
    truth = CAMERAS[0].project(dog_3d())
    assert np.median(misses(poseprior.refine(damaged()["cam1"]).xy, truth)[HELD, NOSE]) > 0.1
    assert misses(joined[0].xy, truth)[HELD, NOSE].max() < 0.03
    assert (joined[0].reasons[HELD, NOSE] == Reason.OUTLIER).all()
    assert (joined.track.cameras[HELD, NOSE] == 2).all()


def test_the_track_is_true_and_an_absent_animal_stays_absent(joined):
    assert np.nanmean(error_3d(joined.track, dog_3d())) < 0.008
    assert np.isnan(joined.track.xyz[AWAY]).all()
    assert np.isfinite(np.delete(joined.track.xyz, AWAY, axis=0)).all()
    assert all(np.isnan(view.xy[AWAY]).all() for view in joined)


def test_a_point_that_one_camera_sees_is_placed(joined):
    assert (joined.track.cameras[LONE, KNEE] == 1).all()
    assert error_3d(joined.track, dog_3d())[LONE, KNEE].max() < 0.05


def test_a_long_gap_is_filled_from_the_others_and_only_repairs_are_rescored(joined):
    assert misses(joined[2].xy, CAMERAS[2].project(dog_3d()))[30:90, PAW].max() < 0.04
    assert np.median(joined[2].poses.scores[30:90, PAW]) > 0.6
    for view in joined:
        assert (view.poses.scores == view.original.scores)[~view.repaired].all()
        assert (view.reasons > Reason.NOISE).sum() <= 80  # those that were planted


def test_what_is_switched_off_is_only_flagged(calibration):
    views = damaged()
    first, *_, third = poseprior.refine(
        views, views=True, calibration=calibration, repair="outliers", keep="nose"
    )
    np.testing.assert_array_equal(first.xy, views["cam1"].xy)
    assert (first.reasons[HELD, NOSE] == Reason.OUTLIER).all()
    assert np.isnan(third.xy[30:90, PAW]).all()


def test_with_no_calibration_the_views_still_outvote():
    results = poseprior.refine(damaged(), views=True)
    assert results.track is None
    assert misses(results[0].xy, CAMERAS[0].project(dog_3d()))[HELD, NOSE].max() < 0.04


def test_one_cameras_word_does_not_overrule_anothers(calibration):
    views = {name: view for name, view in damaged().items() if name != "cam3"}
    second = poseprior.refine(views, views=True, calibration=calibration)[1]
    assert (second.reasons[HELD, NOSE] <= Reason.NOISE).all()


def test_a_flick_that_every_camera_sees_survives(calibration):
    xyz = dog_3d().copy()
    xyz[50:53, TAIL, 2] += [0.1, 0.2, 0.1]
    results = poseprior.refine(filmed(xyz), views=True, calibration=calibration)
    assert error_3d(results.track, xyz)[48:55, TAIL].max() < 0.04
    for view, camera in zip(results, CAMERAS, strict=True):
        assert misses(view.xy, camera.project(xyz))[48:55, TAIL].max() < 0.04


def test_a_cameras_lag_and_aim_are_learnt(calibration):
    xyz = dog_3d(FRAMES + 3)
    views = filmed(xyz[:FRAMES], [panned(CAMERAS[0], 12), *CAMERAS[1:]])
    views["cam2"] = filmed((xyz[2:-1] + xyz[3:]) / 2)["cam2"]
    results = poseprior.refine(views, views=True, calibration=calibration)
    np.testing.assert_allclose([each.settings["lag"] for each in results], [0, 2.5, 0], atol=0.25)
    assert np.nanmedian(results.track.errors) < 2.5
    assert all((each.reasons <= Reason.NOISE).all() for each in results)


def test_windows_and_groups_of_points_leave_no_seam(calibration, joined, monkeypatch):
    for name, value in {"SAMPLE": 80, "STRETCH": 40, "WINDOW": 50, "MOST_POINTS": 9}.items():
        monkeypatch.setattr(tracking, f"_{name}", value)
    cut = poseprior.refine(damaged(), views=True, calibration=calibration)
    assert np.nanmean(error_3d(cut.track, dog_3d())) < 0.01
    assert np.nanmax(error_3d(cut.track, joined.track.xyz)) < 0.06


@pytest.mark.parametrize("calibrated", [False, True])
def test_another_recording_is_refused(calibration, calibrated):
    views = filmed(dog_3d()) | {"cam2": filmed(dog_3d(gait="trot", seed=1))["cam2"]}
    with pytest.raises(PosepriorError, match=r"cam2.*one recording"):
        poseprior.refine(views, views=True, calibration=calibration if calibrated else None)


def test_several_animals_are_refused():
    views = filmed(dog_3d())
    views["cam2"] = replace(
        views["cam2"], frames=np.arange(FRAMES) // 2, tracks=np.arange(FRAMES) % 2
    )
    with pytest.raises(PosepriorError, match="cam2: expected one animal"):
        poseprior.refine(views, views=True)


def test_two_files_of_one_camera_are_refused():
    views = filmed(dog_3d())
    with pytest.raises(PosepriorError, match="cam1 and twin show the same view"):
        poseprior.refine(views | {"twin": views["cam1"]}, views=True)


def test_what_one_camera_alone_places_is_near_but_not_vouched_for(calibration):
    views = filmed(dog_3d())
    views["cam2"].xy[70:] = views["cam3"].xy[70:] = np.nan
    track = poseprior.refine(views, views=True, calibration=calibration).track
    assert error_3d(track, dog_3d())[70:].mean() < 0.2  # 5% of the camera's distance
    assert track.scores[:70].min() > 0.6 > track.scores[80:].max()


def test_an_animal_that_changes_slots_is_not_doubled(calibration):
    views, slot = filmed(dog_3d()), np.arange(2 * FRAMES) % 2
    both = views["cam1"].take(np.arange(2 * FRAMES) // 2)
    both.xy[slot != ((both.frames >= 50) & (both.frames < 70))] = np.nan
    views["cam1"] = replace(both, tracks=slot, track_names=("a", "b"), slots=True)
    results = poseprior.refine(views, views=True, calibration=calibration)
    np.testing.assert_array_equal(results[0].poses.present, both.present)
    assert np.median(results.track.cameras[50:70]) == 3
