import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poseprior.schemes import LANDMARKS, resolve
from poseprior.schemes.vocabulary import WORDS

PERSON = (
    "nose left_eye right_eye left_ear right_ear left_shoulder right_shoulder left_elbow "
    "right_elbow left_wrist right_wrist left_hip right_hip left_knee right_knee left_ankle "
    "right_ankle"
)
FLY = "head thorax abdomen wingL wingR forelegL4 forelegR4 midlegL4 midlegR4 hindlegL4 hindlegR4"
MOUSE = "Nose Left_ear Right_ear Spine_1 Center Spine_2 Tail_base Tail_1 Tail_2 Left_fhip"


def skeleton_of(names):
    names = names.split() if isinstance(names, str) else names
    return resolve(names, len(names))


def landmarks_of(names):
    """The landmark that weighs most in each point of the only body."""
    [body] = skeleton_of(names).bodies
    return [LANDMARKS[row.argmax()] if row.any() else None for row in body.anatomy]


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("left_front_paw", "LeftFrontPaw L_F_Paw paw_LF front_left_paw paw2LF ForepawL LFP"),
        (
            "left_front_paw",
            "LEFT-FRONT-PAW leftfrontpaw leftfronmtpaw lfpaw Nearfrontfoot fore.left.hoof",
        ),
        ("right_back_paw", "RH_paw paw_RR HindpawR rear_right_paw Offhindfoot R_B_Paw hr_foot"),
        ("left_back_paw", "paw_RL paw_LR left_hind_foot hindlegL1 rear_l_paw"),
        ("tail_base", "tailbase TailBase root_of_tail tail_start Tail(base) TTI tailroot"),
        ("tail_end", "tailtip end_of_tail Tail_end"),
        ("right_shoulder", "rigth_shoulder right_sholder ShoulderR rshoulder"),
        ("left_ear_base", "leftear EarL lear left_earbase"),
        ("left_stifle", "back_left_thai left_stifle"),
    ],
)
def test_spellings(expected, spellings):
    for spelling in spellings.split():
        assert landmarks_of(["snout", spelling]) == ["nose", expected], spelling


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("shoulder elbow paw", "left_shoulder left_elbow left_front_paw"),
        ("left_hip left_knee left_back_paw", "left_hip left_stifle left_back_paw"),
        ("RH_elbow RH_knee RH_paw", "right_stifle right_hock right_back_paw"),
        ("LF_knee LH_knee", "left_wrist left_hock"),
        ("crest knee ankle toe", "left_point_of_hip left_stifle left_hock left_back_toe"),
        ("LKnee LHock LFHoof", "left_wrist left_hock left_front_paw"),
        ("knee hock hind_fetlock", "left_wrist left_hock left_back_fetlock"),
        ("LKnee LHKnee LHHoof", "left_wrist left_hock left_back_paw"),
        ("LKnee LHock LFPaw", "left_stifle left_hock left_front_paw"),
        ("LCarpus LKnee LHock LFHoof", "left_wrist left_stifle left_hock left_front_paw"),
        ("LFKnee LKnee LHock LFHoof", "left_wrist left_stifle left_hock left_front_paw"),
        ("hip knee ankle hoof", "left_hip left_stifle left_hock left_back_paw"),
        ("LFKnee LFAnkle LFHoof", "left_wrist left_front_fetlock left_front_paw"),
        ("LFKnee LHKnee LHAnkle LHHoof", "left_wrist left_hock left_back_fetlock left_back_paw"),
        ("LFKnee LFAnkle LFPaw", "left_elbow left_wrist left_front_paw"),
        ("left_hand left_foot", "left_front_paw left_back_paw"),
        ("lhandtop lhandbottom llegtop", "left_elbow left_front_paw left_stifle"),
        ("left_hind_paw left_paw", "left_back_paw left_front_paw"),
        ("neck_base neck_end", "poll withers"),
        ("neck_base nose", "withers nose"),
        ("tail0 tail1 tail2 tail3", "tail_base tail_1 tail_2 tail_end"),
        ("tail_base tail1 tail2 tail_tip", "tail_base tail_1 tail_2 tail_end"),
        ("tail nose", "tail_base nose"),
        ("tail tail_base", "tail_end tail_base"),
        ("mid_back mid_backend2 mid_backend back_left_paw", "back_middle loin loin left_back_paw"),
        ("lear rear", "left_ear_base right_ear_base"),
        ("LF RH nose", "left_front_paw right_back_paw nose"),
        ("B_Nose B_Left_elbow", "nose left_elbow"),
        ("black_nose black_left_elbow", "nose left_elbow"),
    ],
)
def test_other_names_settle_a_word(names, expected):
    assert landmarks_of(names) == expected.split()


@pytest.mark.parametrize(
    "names", ["paw_l paw_r", "paw1 paw2 paw3 paw4", "front_left back_right", "A B C", "鼻 尾"]
)
def test_what_names_do_not_say_is_not_guessed(names):
    assert set(landmarks_of(names)) == {None}


@pytest.mark.parametrize("animal", ["nose tail", "nose LF RF LH RH", "nose left_hind right_hind"])
@pytest.mark.parametrize("corners", ["lt rt lb rb", "RT LT", "l r b"])
def test_initials_alone_are_no_part_of_the_body(animal, corners):
    [alone], [body] = skeleton_of(animal).bodies, skeleton_of(f"{animal} {corners}").bodies
    rest = range(len(alone.names), len(body.names))
    assert (body.legs, body.bones) == (alone.legs, alone.bones)
    assert body.mirror.tolist() == [*alone.mirror, *rest]
    assert body.known.tolist() == [*alone.known, *(False for _ in rest)]


def legs_of(body):
    return {leg.end: " ".join(body.names[point] for point in leg.left) for leg in body.legs}


def both_sides(names):
    return [side + name for side in ("Left", "Right") for name in names.split()]


def test_a_horses_legs_hang_from_its_withers_and_its_hip():
    legs = both_sides("Knee FrontFetlock FrontHoof Hock HindFetlock HindHoof")
    [body] = skeleton_of(["Poll", "Withers", "Hip", *legs]).bodies
    assert legs_of(body) == {
        "front": "LeftKnee LeftFrontFetlock LeftFrontHoof",
        "back": "LeftHock LeftHindFetlock LeftHindHoof",
    }
    parents = {body.names[child]: body.names[parent] for parent, child in body.bones}
    assert (parents["RightKnee"], parents["RightHock"]) == ("Withers", "Hip")


def test_an_insects_middle_feet_are_on_its_middle_legs():
    [body] = skeleton_of(both_sides("ForeLeg ForeFoot MidLeg MidFoot HindLeg HindFoot")).bodies
    assert legs_of(body)["middle"] == "LeftMidLeg LeftMidFoot"
    assert legs_of(body)["back"] == "LeftHindLeg LeftHindFoot"


def test_an_unknown_point_on_every_leg_goes_with_its_leg():
    [body] = skeleton_of(both_sides("FrontTi FrontPaw HindTi HindPaw BackSpot")).bodies
    assert legs_of(body) == {"front": "LeftFrontPaw LeftFrontTi", "back": "LeftHindPaw LeftHindTi"}


def test_unknown_points_still_get_mirror_pairs_legs_and_bones():
    [body] = skeleton_of(
        "nose paw_l paw_r horn_thing whisker1L whisker2L whisker1R whisker2R"
    ).bodies
    assert body.mirror.tolist() == [0, 2, 1, 3, 6, 7, 4, 5]
    assert [(leg.left, leg.right) for leg in body.legs] == [((1,), (2,))]
    assert {(4, 5), (6, 7)} <= set(body.bones)


@pytest.mark.parametrize(
    ("names", "why", "legs"),
    [
        (PERSON, "person", ["front", "back"]),
        (FLY, "wing", ["front", "middle", "back"]),
        (FLY.replace("wingL wingR", ""), "more than four legs", ["front", "middle", "back"]),
        ("head thorax", "insect", []),
        ("beak nape left_eye right_eye tail_tip left_foot right_foot", "beak", ["other"]),
        ("snout dorsal_fin tail1 tail2", "fin", []),
    ],
)
def test_other_creatures_get_no_anatomy(names, why, legs):
    [body] = skeleton_of(names).bodies
    assert not body.known.any()
    assert why in body.oddity
    assert [leg.end for leg in body.legs] == legs
    assert body.bones


def test_a_tail_makes_those_limbs_an_animals():
    assert None not in landmarks_of(f"{PERSON} tail_base")


@pytest.mark.parametrize(
    ("pattern", "tags"),
    [
        ("{tag}_{name}", ["B", "W"]),
        ("{name}_{tag}", ["1", "2", "3"]),
        ("{name}_{tag}", ["top", "bot"]),
        ("{name}_{tag}", ["side", "bottom"]),
        ("{tag}_{name}", ["mouse1", "mouse2"]),
        ("{tag}{name}", ["black", "white"]),
        ("{tag}.{name}", ["left", "right"]),
        ("{name}_{tag}", ["mirror", ""]),
    ],
)
def test_tags_tell_bodies_apart(pattern, tags):
    [single] = skeleton_of(MOUSE).bodies
    names = [pattern.format(tag=tag, name=name) for name in single.names for tag in tags]
    skeleton = skeleton_of([*names, "feeder"])
    assert [body.name for body in skeleton.bodies] == tags
    for first, body in enumerate(skeleton.bodies):
        assert body.columns.tolist() == list(range(first, len(names), len(tags)))
        np.testing.assert_array_equal(body.anatomy, single.anatomy)


def test_two_views_of_numbered_paws():
    paws = ["paw1LH", "paw2LF", "paw3RF", "paw4RH"]
    _, below = skeleton_of([f"{paw}_{view}" for view in ("top", "bot") for paw in paws]).bodies
    assert below.columns.tolist() == [4, 5, 6, 7]
    assert below.mirror.tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize(
    "names",
    [
        "spine_1 spine_2 tail_1 tail_2",
        "left_ear left_eye right_ear right_eye",
        "front_paw front_knee back_paw back_knee",
        "index_base index_tip ring_base ring_tip",
        "nose nose_tip tail tail_tip",
        "LF_leg_top LH_leg_top LF_leg_bottom LH_leg_bottom",
        "L1A L1B L2A L2B R1A R1B R2A R2B",
    ],
)
def test_one_animal_is_not_split(names):
    assert len(skeleton_of(names).bodies) == 1


def test_objects_belong_to_no_body():
    things = (
        "corner1 Feeder obsHigh_bot Joystick2 LED nose_port TopLeft open_arm tl br arena_center"
    )
    skeleton = skeleton_of(f"nose mouth_corner_left head_led center {things}")
    assert skeleton.objects == things.split()
    assert skeleton_of("corner1 corner2").bodies == ()


def test_motion_capture_names_are_all_understood(data):
    for path in (data / "mocap").glob("*.npz"):
        names = np.load(path)["names"].tolist()
        found = landmarks_of(names)
        assert None not in found
        assert len(set(found)) == len(names)
        assert all(
            mark == name for name, mark in zip(names, found, strict=True) if name in LANDMARKS
        )


WORD = st.sampled_from([*sorted(WORDS), "L", "R", "LF", "B", "1", "2", "²", "٣"]) | st.text(
    max_size=4
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(WORD, max_size=3).map("_".join), max_size=8), st.booleans())
def test_any_names_give_a_sound_skeleton(names, sided):
    names = [f"{side}_{name}" for side in "LR" for name in names] if sided else names
    skeleton = skeleton_of(names)
    columns = [column for body in skeleton.bodies for column in body.columns]
    assert len(columns) == len(set(columns))
    for body in skeleton.bodies:
        assert body.mirror[body.mirror].tolist() == list(range(len(body.names)))
        np.testing.assert_allclose(body.anatomy.sum(axis=1), body.known)
        assert all(first != second for first, second in body.bones)
