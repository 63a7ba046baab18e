"""The default on real detectors and real labels."""

import numpy as np
import pytest
from stills import misses

import poseprior
from poseprior.evaluate import evaluate


@pytest.mark.parametrize("name", ["hrnet_w32", "resnet18_all_labels_degraded"])
def test_real_misses_are_removed_and_the_regions_are_calibrated(data, name):
    labels = poseprior.load(data / "atrw/val.json")
    result = poseprior.refine(data / f"atrw/detections/{name}.json", scheme="atrw")
    score = evaluate(result.poses, labels, result.original, predicted_only=True).overall
    assert score.gain > 0.05 * (100 - score.before)

    _, ours, theirs = np.intersect1d(result.poses.images, labels.images, return_indices=True)
    x, y = (result.xy[ours] - labels.xy[theirs]).T
    xx, xy, yy = result.covariance[ours].T
    distances = (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)
    assert 0.85 < (distances[np.isfinite(distances)] < 4.605).mean() < 0.95


def test_a_repairs_score_is_its_chance_of_being_right(data):
    labels = poseprior.load(data / "atrw/val.json")
    path = data / "atrw/detections/resnet18_200_labels_degraded.json"
    result = poseprior.refine(path, scheme="atrw")
    _, ours, theirs = np.intersect1d(result.poses.images, labels.images, return_indices=True)
    tested = result.repaired[ours] & labels.present[theirs]
    hits = misses(result.xy[ours], labels.xy[theirs])[tested] < 0.05
    assert result.poses.scores[ours][tested].mean() == pytest.approx(hits.mean(), abs=0.1)


def test_peoples_labels_are_left_alone(data):
    labels = poseprior.load(data / "atrw/val.json")
    result = poseprior.refine(labels)
    assert evaluate(result.poses, labels).pck > 99.5
    assert np.nanmedian(result.moved) == 0
