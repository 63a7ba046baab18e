import json
import random

import numpy as np
import pytest

from poseprior.errors import PosepriorError
from poseprior.schemes import LANDMARKS, built_in_schemes, resolve

SIZES = {
    "atrw": 15, "ap10k": 17, "animal-pose": 20, "horse10": 22, "superanimal-quadruped": 39,
    "tigdog": 19, "stanford-extra": 24, "tiger-pose": 12, "cat40": 40,
}  # fmt: skip
ATRW = list(built_in_schemes()["atrw"].keypoints)
OTHER_SIDE = [
    LANDMARKS.index(
        name.replace("left_", "right_") if "left_" in name else name.replace("right_", "left_")
    )
    for name in LANDMARKS
]


def body_of(scheme):
    [body] = resolve(None, SIZES[scheme], scheme).bodies
    return body


def landmark(body, name):
    return LANDMARKS[body.anatomy[body.names.index(name)].argmax()]


def test_there_are_nine():
    assert {name: len(s.keypoints) for name, s in built_in_schemes().items()} == SIZES


@pytest.mark.parametrize("scheme", SIZES)
def test_every_point_has_anatomy_and_the_body_is_symmetric(scheme):
    body = body_of(scheme)
    np.testing.assert_allclose(body.anatomy.sum(axis=1), 1)
    np.testing.assert_allclose(body.anatomy[body.mirror], body.anatomy[:, OTHER_SIDE])
    np.testing.assert_array_equal(body.placement[body.mirror], body.placement)
    assert len(np.unique(body.anatomy, axis=0)) == SIZES[scheme]


@pytest.mark.parametrize("scheme", SIZES)
def test_legs_run_from_the_body_down_to_the_foot(scheme):
    body = body_of(scheme)
    assert [leg.end for leg in body.legs] == ["front", "back"]
    for leg in body.legs:
        foot = landmark(body, body.names[leg.left[-1]])
        assert foot in (f"left_{leg.end}_paw", f"left_{leg.end}_toe")
        assert leg.right == tuple(body.mirror[list(leg.left)])


@pytest.mark.parametrize("scheme", SIZES)
def test_bones_join_all_points_in_one_tree(scheme):
    bones = body_of(scheme).bones
    reached = {0}
    for _ in bones:
        reached |= {point for bone in bones if reached & set(bone) for point in bone}
    assert len(reached) == SIZES[scheme] == len(bones) + 1


@pytest.mark.parametrize(
    ("scheme", "name", "expected"),
    [
        ("atrw", "right_shoulder", "right_elbow"),
        ("atrw", "left_hip", "left_stifle"),
        ("atrw", "right_knee", "right_hock"),
        ("animal-pose", "R_B_Elbow", "right_stifle"),
        ("horse10", "Offknee", "right_wrist"),
        ("superanimal-quadruped", "neck_base", "poll"),
        ("tigdog", "hip", "tail_base"),
    ],
)
def test_points_have_their_true_anatomy_whatever_they_are_called(scheme, name, expected):
    assert landmark(body_of(scheme), name) == expected


@pytest.mark.parametrize("scheme", SIZES)
def test_a_schemes_names_get_that_scheme_in_any_order(scheme):
    body = body_of(scheme)
    order = random.Random(0).sample(range(SIZES[scheme]), SIZES[scheme])
    for choice in (None, scheme):
        skeleton = resolve([body.names[point] for point in order], len(order), choice)
        assert skeleton.scheme == scheme
        np.testing.assert_array_equal(skeleton.bodies[0].anatomy, body.anatomy[order])


def test_other_spellings_get_the_scheme():
    camel = [name.title().replace("_", "") for name in ATRW]
    assert resolve(camel, 15).scheme == "atrw"
    sides, ends = ("left", "right"), ("front", "back")
    legs = [f"{s}_{e}_{joint}" for joint in ("elbow", "knee", "paw") for e in ends for s in sides]
    trunk = ["left_eye", "right_eye", "nose", "left_ear", "right_ear", "throat", "withers"]
    assert resolve([*trunk, *legs, "tailbase"], 20).scheme == "animal-pose"


def test_published_names_and_mirror_pairs_agree(data):
    for key, entry in json.loads((data / "keypoint-schemes.json").read_text())["schemes"].items():
        expected = key.replace("ultralytics_", "").replace("dog_pose", "stanford_extra")
        published = entry["left_right_pairs"] + entry.get("near_off_pairs", [])
        for names in (entry["names"], entry.get("mmpose_names", entry["names"])):
            skeleton = resolve(names, len(names))
            [body] = skeleton.bodies
            assert skeleton.scheme == expected.replace("_", "-")
            np.testing.assert_array_equal(body.anatomy, body_of(skeleton.scheme).anatomy)
            assert all(body.mirror[left] == right for left, right in published)
            assert (body.mirror != np.arange(len(names))).sum() == 2 * len(published)


def test_the_count_alone_is_never_enough():
    with pytest.raises(
        PosepriorError, match=r"no names: set --scheme \(scheme= in Python\) to ap10k"
    ):
        resolve(None, 17)
    with pytest.raises(PosepriorError, match=r"no built-in scheme has 5 .*atrw 15.*TOML"):
        resolve(None, 5)


def test_an_implied_scheme_yields_to_names_and_to_the_user():
    assert resolve(None, 15, implied="atrw").names == tuple(ATRW)
    assert resolve(None, 17, "ap10k", implied="atrw").scheme == "ap10k"
    assert resolve(["nose", "tail"], 2, implied="atrw").scheme is None


def test_a_chosen_scheme_goes_by_position_only_if_no_name_speaks_against_it():
    numbered = [f"kp{number}" for number in range(15)]
    skeleton = resolve(numbered, 15, "atrw")
    assert skeleton.names == tuple(numbered)
    np.testing.assert_array_equal(skeleton.bodies[0].anatomy, body_of("atrw").anatomy)
    assert skeleton.bodies[0].legs == body_of("atrw").legs
    for intruder in ("nose", "left_wing"):
        with pytest.raises(PosepriorError, match="not those of scheme atrw"):
            resolve([intruder, *numbered[1:]], 15, "atrw")


def test_a_chosen_scheme_takes_fewer_points_more_points_or_two_animals():
    assert landmark(resolve(ATRW[3:], 12, "atrw").bodies[0], "left_knee") == "left_hock"
    [body] = resolve([*ATRW, "tail_tip", "feeder"], 17, "atrw").bodies
    assert (len(body.names), landmark(body, "tail_tip")) == (16, "tail_end")
    twice = [f"{tag}_{name}" for tag in "BW" for name in ATRW]
    for choice in ("atrw", None):
        _, second = resolve(twice, 30, choice).bodies
        np.testing.assert_array_equal(second.anatomy, body_of("atrw").anatomy)


def test_wrong_schemes_are_refused():
    with pytest.raises(PosepriorError, match="atrw has 15 keypoints, but the poses have 17"):
        resolve(None, 17, "atrw")
    with pytest.raises(PosepriorError, match="not those of scheme ap10k"):
        resolve(ATRW, 15, "ap10k")
    with pytest.raises(PosepriorError, match=r'no scheme is called "tiger".*tiger-pose'):
        resolve(None, 15, "tiger")
    with pytest.raises(PosepriorError, match="a name for each of 3 keypoints, found 2"):
        resolve(["nose", "tail"], 3)
