import numpy as np
import pytest

from poseprior import io
from poseprior.errors import PosepriorError
from poseprior.poses import Poses
from poseprior.schemes import LANDMARKS, built_in_schemes, resolve
from poseprior.schemes.scheme import as_toml

OWN = """
keypoints = ["nase", "p1", "p2", "mitte", "tail", "thing", "ball"]
objects = ["thing"]
mirror = [["p1", "p2"]]
bones = [["nase", "mitte"]]

[anatomy]
nase = "nose"
p1 = "front_paw"
mitte = { withers = 3, croup = 1, placement = 0.1 }
ball = "unknown"

[spellings]
nase = ["schnauze"]
"""


@pytest.fixture
def scheme_file(tmp_path):
    def write(text):
        path = tmp_path / "lab.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(path)

    return write


@pytest.mark.parametrize("text", [OWN, "\ufeff" + OWN.replace("\n", "\r\n")])
def test_a_users_scheme(scheme_file, text):
    skeleton = resolve(None, 7, scheme_file(text))
    [body] = skeleton.bodies
    assert [body.blend_in_words(point) for point in range(6)] == [
        *("nose", "left_front_paw", "right_front_paw", "75% withers, 25% croup"),
        *("tail_base", "unknown"),
    ]
    assert skeleton.objects == ["thing"]
    assert (body.placement[3], body.bones) == (0.1, ((0, 3),))
    assert [(leg.end, leg.left, leg.right) for leg in body.legs] == [("front", (1,), (2,))]


def test_a_files_names_are_matched_to_the_scheme(scheme_file):
    [body] = resolve(["P2", "schnauze", "P1"], 3, scheme_file(OWN)).bodies
    found = [LANDMARKS[row.argmax()] for row in body.anatomy]
    assert found == ["right_front_paw", "nose", "left_front_paw"]


def test_names_alone_are_a_scheme(scheme_file):
    skeleton = resolve(None, 3, scheme_file('keypoints = ["head", "wingL", "wingR"]'))
    assert skeleton.names == ("head", "wingL", "wingR")
    assert skeleton.bodies[0].mirror.tolist() == [0, 2, 1]
    assert not skeleton.bodies[0].known.any()


def test_an_empty_mirror_leaves_nothing_to_swap(scheme_file):
    text = 'keypoints = ["nose", "ear_L", "ear_R", "paw_LF", "paw_RF"]\n'
    [usual] = resolve(None, 5, scheme_file(text)).bodies
    assert (usual.mirror.tolist(), len(usual.legs)) == ([0, 2, 1, 4, 3], 1)
    skeleton = resolve(None, 5, scheme_file(text + "mirror = []"))
    for [body] in (skeleton.bodies, resolve(None, 5, scheme_file(as_toml(skeleton))).bodies):
        assert (body.mirror.tolist(), body.legs) == ([0, 1, 2, 3, 4], ())
        assert body.bones == usual.bones
        np.testing.assert_allclose(body.anatomy, usual.anatomy, atol=1e-3)


def test_a_scheme_can_say_what_the_bodies_are(scheme_file):
    text = 'keypoints = ["a", "b", "c", "d"]\n[bodies]\none = ["a", "c"]\ntwo = ["b", "d"]'
    bodies = resolve(None, 4, scheme_file(text)).bodies
    assert [(body.name, body.columns.tolist()) for body in bodies] == [
        ("one", [0, 2]),
        ("two", [1, 3]),
    ]


@pytest.mark.parametrize(
    "names",
    [
        *(scheme.keypoints for scheme in built_in_schemes().values()),
        ("B_Nose", "B_Tail", "B_ear_R", "B_ear_L", "W_Nose", "W_Tail", "corner 1"),
        ('say "a"', "back\\slash", "ü.ö", "wingR", "wingL"),
    ],
)
def test_a_printed_mapping_reads_back_the_same(scheme_file, names):
    first = resolve(names, len(names))
    second = resolve(None, len(names), scheme_file(as_toml(first)))
    assert first.names == second.names
    for one, other in zip(first.bodies, second.bodies, strict=True):
        assert (one.names, one.legs, one.bones) == (other.names, other.legs, other.bones)
        np.testing.assert_allclose(one.anatomy, other.anatomy, atol=1e-3)
        np.testing.assert_array_equal(one.mirror, other.mirror)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected the names in order"),
        ('keypoints = ["a", ', "not valid TOML"),
        ('keypoints = ["a"]'.encode("utf-16"), "save it as UTF-8"),
        ('keypoints =\xa0["a"]', r"not valid TOML.*=\\xa0"),
        ('keypoint = ["a"]', "did you mean 'keypoints'"),
        ('keypoints = "a, b"', "expected a list of names"),
        ('keypoints = ["a", "a"]', "'a' is listed twice"),
        ('keypoints = ["a", "b"]\nmirror = ["a", "b"]', "expected pairs"),
        ('keypoints = ["a", "b"]\nmirror = [["a", "c"]]', "no keypoint is called 'c'"),
        ('keypoints = ["a"]\nanatomy = 3', "expected a table"),
        ('keypoints = ["a"]\n[anatomy]\na = "wither"', "did you mean 'withers'"),
        ('keypoints = ["a"]\n[anatomy]\na = { nose = -1 }', "expected a positive weight"),
        ('keypoints = ["a"]\n[anatomy]\na = { nose = nan }', "expected a positive weight"),
        ('keypoints = ["a"]\n[anatomy]\na = { nose = 1, placement = 5 }', "share of body size"),
        ('keypoints = ["a"]\n[anatomy]\na = { placement = 0.1 }', "expected a landmark"),
        ('keypoints = ["a"]\n[anatomy]\nobjects = ["a"]', "move it above"),
    ],
)
def test_a_bad_scheme_gets_one_line_that_names_the_file(scheme_file, text, message):
    with pytest.raises(PosepriorError, match=rf"^[^\n]*lab\.toml: [^\n]*{message}[^\n]*$"):
        resolve(None, 1, scheme_file(text))


def test_a_missing_scheme_file(tmp_path):
    with pytest.raises(PosepriorError, match=r"gone\.toml: cannot read"):
        resolve(None, 1, str(tmp_path / "gone.toml"))


def test_the_command_lists_schemes(command):
    assert all(name in command("schemes").stdout for name in built_in_schemes())
    assert "right_hock" in command("schemes", "atrw").stdout


def test_the_command_shows_a_files_mapping(command, tmp_path):
    names = ("snout", "paw_LF", "paw_RF", "mystery", "feeder")
    poses = Poses(np.ones((2, 5, 2)), np.ones((2, 5)), names, frames=np.arange(2))
    io.create(poses, tmp_path / "clip.csv")
    lines = [line.split() for line in command("schemes", tmp_path / "clip.csv").stdout.splitlines()]
    assert ["paw_LF", "left_front_paw", "2.0%", "paw_RF"] in lines
    assert ["mystery", "unknown"] in lines
    assert lines[-1][-1] == "feeder"


def test_the_command_asks_for_a_scheme_where_there_are_no_names(command, tmp_path):
    io.create(Poses(np.ones((2, 15, 2)), np.ones((2, 15))), tmp_path / "results.json")
    done = command("schemes", tmp_path / "results.json")
    assert done.returncode == 1
    assert "results.json: the 15 keypoints have no names: set --scheme" in done.stderr
    assert "to atrw" in done.stderr
