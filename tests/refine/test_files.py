"""Files of stills that differ in noise and share a model."""

from dataclasses import replace

import numpy as np
import pytest
from stills import NAMES, misses, noisy, photographs

import poseprior
from poseprior.poses import Poses
from poseprior.refine import windows


@pytest.mark.parametrize(("usual", "odd"), [(0.05, 0.003), (0.005, 0.05)])
def test_an_odd_file_does_as_well_among_others_as_alone(usual, odd):
    truth = photographs(60, seed=2)
    others = Poses(noisy(photographs(400), usual), names=NAMES)
    own = Poses(noisy(truth, odd, seed=1), names=NAMES)
    _, among = poseprior.refine([others, own])
    alone = poseprior.refine(own)
    assert misses(among.xy, truth).mean() < 1.15 * misses(alone.xy, truth).mean()


def test_a_file_of_random_numbers_is_found_out_and_spoils_no_other():
    truth, rng = photographs(200), np.random.default_rng(0)
    good = Poses(noisy(truth, 0.04), np.ones(truth.shape[:2]), NAMES)
    junk = replace(good, xy=rng.uniform(0, 500, truth.shape))
    junk.xy[::4, 2] = np.nan
    among, rejected = poseprior.refine([good, junk])
    np.testing.assert_array_equal(rejected.xy, junk.xy)
    np.testing.assert_array_equal(rejected.poses.scores, junk.scores)
    assert "Nothing is changed" in rejected.summary()
    assert (rejected.checks[0].trust, among.checks[0].trust) == (0, 1)
    np.testing.assert_array_equal(among.xy, poseprior.refine(good).xy)


def test_the_windows_of_a_long_file_share_one_level_of_noise(monkeypatch):
    truth = photographs(300)
    uneven = Poses(np.r_[noisy(truth[:150], 0.004), noisy(truth[150:], 0.05)], names=NAMES)
    inputs = [uneven, Poses(noisy(truth, 0.02), names=NAMES)]
    whole = poseprior.refine(inputs)[0]
    monkeypatch.setattr(windows, "WINDOW_POINTS", 50 * len(NAMES))
    np.testing.assert_array_equal(poseprior.refine(inputs)[0].xy, whole.xy)


def test_a_batch_names_the_files_that_are_in_doubt(tmp_path):
    truth = photographs(100)
    junk = np.random.default_rng(0).uniform(0, 500, truth.shape)
    files = {"clean": noisy(truth, 0.005), "noisy": noisy(truth, 0.05), "junk": junk}
    for name, xy in files.items():
        poseprior.save(Poses(xy, np.ones(xy.shape[:2])), tmp_path / f"{name}.json")
    lines = poseprior.refine_files(tmp_path, scheme="atrw").sentences()

    def about(phrase):
        return [line.partition(":")[0] for line in lines if phrase in line and ".json: " in line]

    assert about("Nothing is changed") == ["junk.json"]
    assert about("Unusually many") == ["noisy.json"]
    assert sorted(about("1,500 hidden points")) == sorted(f"{name}.json" for name in files)
