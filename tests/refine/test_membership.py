"""Landmarks and body parts are told apart by how they move."""

import tracemalloc

import numpy as np
import pytest
from stills import NAMES, misses, noisy, photographs

import poseprior
from poseprior.poses import Poses
from poseprior.prior import membership
from poseprior.schemes import resolve

FRAMES = 1500
MOUSE = {"nose": 50, "left_ear": 35 - 12j, "right_ear": 35 + 12j, "neck": 25, "tail_base": -50}
PATHS = {
    "roams": lambda t: (300 * np.exp(1j * t / 90), t / 90 + np.pi / 2),
    "hardly travels": lambda t: (12 * np.sin(t / 40) + 8j * np.cos(t / 25), 0.3 * np.sin(t / 60)),
    "mostly rests": lambda t: (3.0 * np.clip(t - 1350, 0, None), 0 * t),
    "sleeps": lambda t: (0 * t, 0 * t),
}


def arena(path, carried=(), fixed=(), body=MOUSE):
    """A mouse from above, with further points on it and on the floor, as complex numbers."""
    rng, shape, fixed = np.random.default_rng(0), body | dict(carried), dict(fixed)
    centre, heading = PATHS[path](np.arange(FRAMES)[:, None])
    points = centre + np.exp(1j * heading) * np.array(list(shape.values()))
    points = np.c_[points, np.tile(list(fixed.values()), (FRAMES, 1))] + (500 + 500j)
    xy = np.stack([points.real, points.imag], axis=-1) + rng.normal(0, 0.5, (*points.shape, 2))
    return Poses(xy, rng.uniform(0.9, 1, points.shape), (*shape, *fixed), np.arange(FRAMES))


def objects(*samples):
    skeleton = resolve(samples[0].names, len(samples[0].names))
    return membership.bodies(skeleton, samples)[1]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("fault", ["none", "hidden", "mis-detected"])
def test_a_corner_with_an_innocent_name_stays_put(path, fault):
    poses = arena(path, carried={"p1": -20}, fixed={"rt": 400 - 400j})
    wrong = np.s_[200:900] if fault == "hidden" else np.s_[::7]
    if fault != "none":
        poses.xy[wrong, -1] = poses.xy[wrong, 0]
        poses.scores[wrong, -1] = 0.1 if fault == "hidden" else 0.95
    assert objects(poses) == ["rt"]


@pytest.mark.parametrize("path", ["roams", "hardly travels", "mostly rests"])
def test_so_does_one_right_beside_the_animal(path):
    assert objects(arena(path, fixed={"rt": 60 + 40j})) == ["rt"]


def test_so_does_one_with_the_name_of_a_body_part():
    assert objects(arena("roams", fixed={"center": 0})) == ["center"]


def test_so_do_corners_around_an_animal_of_no_known_kind():
    body = {f"p{number}": place for number, place in enumerate(MOUSE.values())}
    corners = {f"q{n}": 500 * 1j**n for n in range(4)}
    assert objects(arena("roams", fixed=corners, body=body)) == list(corners)


def test_a_sleeping_animal_does_not_outvote_a_walking_one():
    files = [arena(path, {"led": 40}, {"rt": 60 + 40j}) for path in ("sleeps", "sleeps", "roams")]
    assert objects(*files) == ["rt"]


def test_an_led_on_the_head_is_repaired_and_one_on_the_wall_is_not(tmp_path):
    poses = arena("roams", carried={"led": 40}, fixed={"cue_light": 450})
    truth = poses.xy.copy()
    poses.xy[700, -2:] += 90
    result = poseprior.refine(poses)
    assert np.hypot(*(result.xy - truth)[700, -2]) < 5
    np.testing.assert_array_equal(result.xy[:, -1], poses.xy[:, -1])

    (scheme := tmp_path / "mouse.toml").write_text(
        f'keypoints = {list(poses.names)}\nobjects = ["led"]'
    )
    np.testing.assert_array_equal(poseprior.refine(poses, scheme=scheme).xy[:, -2], poses.xy[:, -2])


def test_an_obstacle_that_passes_a_fixed_animal_is_not_carried_by_it():
    poses = arena("sleeps", fixed={"obstacle": 90j})
    poses.xy[:, -1, 0] += np.arange(FRAMES) % 60 - 30
    assert objects(poses) == ["obstacle"]


@pytest.mark.parametrize(
    ("path", "seen"),
    [("roams", np.r_[100:160, 900:960]), ("roams", np.r_[100:112]), ("mostly rests", np.r_[:200])],
)
def test_a_seldom_seen_paw_belongs_to_the_body(path, seen):
    poses = arena(path, carried={"LeftPaw1": 15 - 18j})
    hidden = np.setdiff1d(np.arange(FRAMES), seen)
    poses.xy[hidden, -1], poses.scores[hidden, -1] = (20, 900), 0.02
    [body], _ = membership.bodies(resolve(poses.names, len(poses.names)), [poses])
    assert body.names == poses.names


def test_hundreds_of_keypoints_are_refined_in_bounded_memory():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(len(NAMES), 0.15), 200) @ photographs(100)
    seen, names = noisy(truth, 0.03), [f"marker{number}" for number in range(200)]
    poseprior.refine(seen[:30, :5], names=names[:5])  # What loading takes is not counted.
    tracemalloc.start()
    result = poseprior.refine(seen, names=names)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert misses(result.xy, truth).mean() < 0.8 * misses(seen, truth).mean()
    assert peak < 300e6
