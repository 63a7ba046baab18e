"""Crops, augmentation and heatmaps, without a network."""

import numpy as np
import pytest
import torch
from PIL import Image
from toy_animals import NAMES, box_of, picture_of, random_pose

from poseprior import rig
from poseprior.detect.crops import Patch, boxes_around, crop_size, transformed, view_of
from poseprior.detect.examples import Example, augmented, counterparts
from poseprior.detect.network import Heatmaps, decode, heatmap_loss
from poseprior.detect.placement import fitted_anatomy
from poseprior.detect.views import Consensus
from poseprior.schemes import LANDMARKS, resolve
from poseprior.schemes.landmarks import at


def bells(xy, rows=32, columns=48):
    y, x = (np.mgrid[:rows, :columns] + 0.5) * 4
    squares = (x - xy[..., 0, None, None]) ** 2 + (y - xy[..., 1, None, None]) ** 2
    return torch.tensor(-squares / 32, dtype=torch.float32)


def output(places, visible=9.0):
    return Heatmaps(places, torch.full(places.shape[:2], visible))


def test_the_decoder_finds_points_between_cells():
    xy = np.random.default_rng(0).uniform(14, 114, (5, 3, 2))
    points, scores = decode(output(bells(xy)))
    assert np.abs(points.numpy() - xy).max() < 0.02
    assert scores.min() > 0.9


def test_of_two_candidates_the_likelier_wins_and_scores_its_share():
    first, second = np.array([[[50.3, 60.7]]]), np.array([[[81.0, 66.0]]])
    places = torch.logaddexp(bells(first) + np.log(0.6), bells(second) + np.log(0.4))
    points, scores = decode(output(places))
    assert np.abs(points.numpy() - first).max() < 0.05
    assert scores.item() == pytest.approx(0.6, abs=0.05)


def test_a_hidden_or_aimless_point_scores_low():
    assert decode(output(bells(np.full((1, 1, 2), 50.0)), visible=-4.0))[1] < 0.02
    assert decode(output(torch.zeros(1, 1, 32, 48)))[1] < 0.02


def test_the_loss_is_least_at_the_label_and_leaves_unlabelled_heatmaps_free():
    xy = np.array([[[50.3, 60.7], [np.nan, np.nan], [-3.0, 20.0]]])
    labels = torch.tensor(xy, dtype=torch.float32)
    places = bells(np.nan_to_num(xy)).requires_grad_()
    least = heatmap_loss(output(places), labels)
    least.backward()
    assert not places.grad[0, 1:].any()
    for shift in (0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5):
        assert heatmap_loss(output(bells(np.nan_to_num(xy) + shift)), labels) > least


@pytest.mark.parametrize("box", [(100, 50, 900, 500), (380, 280, 60, 90), (-200, -90, 700, 500)])
def test_a_place_in_a_crop_maps_back_to_the_same_place_in_the_picture(box):
    y, x = np.mgrid[:720, :1280] + 0.5
    spot, box = np.array([411.3, 322.6]), np.array(box, float)
    blob = 255 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / (box[2] / 25) ** 2)
    picture = Image.fromarray(np.stack([blob.round(), 0 * x, 0 * x], -1).astype(np.uint8))
    view = view_of(box, (192, 128))
    crop = Patch.of(picture, box, (192, 128)).crop(view, (192, 128))
    red = crop[..., 0] * (crop[..., 1] == 0)
    centre = [np.average(axis + 0.5, weights=red) for axis in np.mgrid[:128, :192][::-1]]
    assert np.abs(transformed(np.array([centre]), view) - spot).max() < 0.1 * view[0, 0]


def test_a_box_outside_the_picture_gives_a_blank_crop():
    box = np.array([500.0, -300, 40, 40])
    patch = Patch.of(Image.new("RGB", (90, 60), "red"), box, (64, 64))
    assert len(np.unique(patch.crop(view_of(box, (64, 64)), (64, 64)).reshape(-1, 3), axis=0)) == 1


def test_augmented_labels_stay_on_their_marks_and_on_their_sides():
    rng = np.random.default_rng(0)
    pose = random_pose(rng)
    box = np.array(box_of(pose))
    example = Example(Patch.of(picture_of([pose], rng), box, (64, 64), 1.6), box, pose, 0, 0)
    crops, xy = augmented([example] * 200, (64, 64), 10, (0, 2, 1, 3), rng)
    inside = ((xy > 0) & (xy < 64)).all(axis=(1, 2))
    columns, rows = xy[inside].astype(int).T
    strongest = crops[inside][np.arange(inside.sum()), rows, columns].argmax(axis=-1)
    assert (strongest.T == [0, 1, 1, 2]).mean() > 0.95  # a few are painted over
    assert (xy[:, 1, 0] < xy[:, 2, 0]).all()
    nearer_left = np.linalg.norm(xy[:, 1:3] - xy[:, :1], axis=-1).argmin(axis=1)
    assert 0.3 < nearer_left.mean() < 0.7


def test_crops_take_the_shape_of_the_animals():
    assert [crop_size(160, aspect) for aspect in (1, 1.62, 0.1)] == [
        (160, 160),
        (192, 128),
        (128, 224),
    ]


def test_a_box_around_one_point_has_the_least_size():
    xy = np.array([[[10.0, 20.0], [np.nan, np.nan]], [[0, 0], [100, 40]]])
    assert boxes_around(xy, 0.1, 50).tolist() == [[-20, -10, 60, 60], [-10, -10, 120, 60]]


@pytest.mark.parametrize(
    ("names", "mirror", "doubtful"),
    [
        (NAMES, (0, 2, 1, 3), []),
        (["snout", "left_eye", "tailbase"], (0, 1, 2), ["left_eye"]),
        (["nose", "marker1", "marker2"], (0, 1, 2), ["marker1", "marker2"]),
        (["nose", "earL", "earR", "lever"], (0, 2, 1, 3), ["lever"]),
    ],
)
def test_only_pairs_and_midline_points_are_safe_to_mirror(names, mirror, doubtful):
    assert counterparts(resolve(names, len(names))) == (mirror, doubtful)


def test_labels_move_a_blend_to_the_labeller_s_place_despite_a_wrong_one():
    landmarks = rig.project(rig.sample_poses(60, "dog"), rig.sample_cameras(60))
    hip, stifle, withers, loin = map(
        LANDMARKS.index, ("left_hip", "left_stifle", "withers", "loin")
    )
    meant, given = np.zeros((2, 3, len(LANDMARKS)))
    meant[0, [withers, loin]] = 0.5  # a point that the rig lacks
    meant[1, [hip, stifle]], given[1, stifle] = (0.3, 0.7), 1
    opposite = np.array([LANDMARKS.index(*at(**{n: 1}).mirrored().weights) for n in LANDMARKS])
    meant[2], given[2] = meant[1, opposite], given[1, opposite]
    labels = meant @ landmarks[:20]
    labels[0, 1] += 1
    labels[:, 2] = np.nan  # learnt from the other side alone
    found = Consensus(100 * landmarks[:20], *np.ones((2, 20, len(LANDMARKS))))
    fitted = fitted_anatomy(given, 100 * labels, found, (np.array([0, 2, 1]), opposite))
    before, after = (abs((each - meant) @ landmarks[20:]).mean((0, 2)) for each in (given, fitted))
    assert fitted.sum(axis=1) == pytest.approx(1)
    assert (after < before / 2).all()
    assert after[0] < 0.02
