"""Real detectors' tracks, which have no labels."""

from dataclasses import replace

import numpy as np
import pytest

import poseprior
from poseprior import rig
from poseprior.poses import body_size


@pytest.mark.parametrize(
    "pattern",
    [
        "tracks/dog.csv",
        "tracks/elk.csv",
        "tracks/horse.csv",
        "formats/dlc-single/*.csv",
        "formats/dlc-single/m3v1*.h5",
        "formats/dlc-multi/*multi.csv",
        "formats/lightning-pose/180607*.csv",
        "formats/lightning-pose/3f859*.csv",
    ],
)
def test_confident_points_stay_put(data, pattern):
    poses = poseprior.load(next(data.glob(pattern)))
    moved = poseprior.refine(poses).moved[poses.scores > 0.95]
    assert (moved > 0.02 * np.nanmedian(body_size(poses.xy))).mean() < 0.04


def test_hidden_points_come_back_better_than_by_a_straight_line(data):
    poses = poseprior.load(data / "tracks" / "dog.csv")
    frames, points = np.indices(poses.scores.shape)
    phase = (frames + 17 * points) % 70
    hidden = (phase < 6) & (frames >= 6) & (frames < len(poses) - 6)
    result = poseprior.refine(replace(poses, xy=np.where(hidden[..., None], np.nan, poses.xy)))

    frames, points = np.nonzero(hidden & (poses.scores > 0.8) & (frames - phase > 5))
    before = frames - phase[frames, points] - 1
    share = (frames - before)[:, None] / 7
    line = (1 - share) * poses.xy[before, points] + share * poses.xy[before + 7, points]
    ours, linear = (
        np.linalg.norm(xy - poses.xy[frames, points], axis=-1).mean()
        for xy in (result.xy[frames, points], line)
    )
    assert ours < 0.8 * linear


@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_captured_horse_has_no_faults_at_any_frame_rate(data, step):
    capture, rng = np.load(data / "mocap/horse.npz"), np.random.default_rng(0)
    names, clips = tuple(capture["names"].tolist()), []
    for number, clip in enumerate(np.unique(capture["clip"])[:12]):
        camera = rig.camera_at(*np.array([[number], [0.2], [0]]))[0]
        xy = rig.project(capture["xyz"][capture["clip"] == clip][::step].astype(float), camera)
        xy = xy / np.median(body_size(xy)) + rng.normal(0, 0.002, xy.shape)
        clips.append(poseprior.Poses(300 * xy, np.ones(xy.shape[:2]), names, np.arange(len(xy))))
    for result in poseprior.refine(clips):
        assert (result.moved > 300 * 0.02).mean() < 0.02
