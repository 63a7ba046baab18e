import numpy as np
import pytest

from poseprior import rig
from poseprior.errors import PosepriorError
from poseprior.kernels.cones import FAR, draw_cones
from poseprior.rig.render import render
from poseprior.schemes import LANDMARKS

ANTLERS = np.array(["antler" in name for name in LANDMARKS])


def seen(renders, name):
    return np.array([each.visible[LANDMARKS.index(name)] for each in renders])


def places(renders, name):
    return np.array([each.xy[LANDMARKS.index(name)] for each in renders])


def test_a_cone_is_the_front_of_all_the_spheres_along_it():
    rng = np.random.default_rng(0)
    x, y = np.meshgrid(np.arange(48) + 0.5, np.arange(40) + 0.5)
    for ends in rng.uniform((12, 12, -20, 2, 0), (30, 30, 20, 12, 1), (30, 2, 5)):
        cone, blank = ends[None].astype("f4"), np.zeros(x.shape, "f4")
        depth, _, _ = draw_cones(cone, np.zeros((1, 3), "f4"), blank, 1.0)
        cx, cy, cz, radius, _ = np.linspace(*ends, 400).T[..., None, None]
        square = radius**2 - (x - cx) ** 2 - (y - cy) ** 2
        expected = np.where(square > 0, cz - np.sqrt(abs(square)), FAR).min(axis=0)
        assert (abs(depth - expected) > 0.2).mean() < 0.002


@pytest.mark.parametrize("species", rig.SPECIES)
def test_every_species_has_its_landmarks_within_its_flesh_from_every_camera(species):
    for view in rig.VIEWS:
        [each] = render(1, species, size=64, views=view)
        assert (each.picture.shape, each.picture.dtype) == ((64, 64, 3), np.uint8)
        assert each.picture.std() > 2
        share = (each.xy[~ANTLERS] - each.box[:2]) / each.box[2:]
        assert abs(share - 0.5).max() < 0.58
        assert (np.ptp(share, axis=0) > 0.6).all()


def test_the_far_side_is_hidden_and_so_is_what_lies_outside_the_frame():
    renders = list(render(120, "horse", size=96, views="side"))
    faces_left = places(renders, "withers")[:, 0] < places(renders, "croup")[:, 0]
    left, right = seen(renders, "left_flank"), seen(renders, "right_flank")
    assert np.where(faces_left, left, right).mean() > 0.7
    assert np.where(faces_left, right, left).mean() < 0.1
    xy, visible = np.array([r.xy for r in renders]), np.array([r.visible for r in renders])
    outside = ((xy < 0) | (xy >= 96)).any(axis=-1)
    assert 0.03 < outside.any(axis=1).mean() < 0.25
    assert not visible[outside].any()


def test_what_an_animal_lacks_and_an_empty_scene_have_no_landmarks():
    assert all(np.isnan(each.xy[ANTLERS]).all() for each in render(8, "tiger", size=32))
    assert {np.isnan(each.xy[ANTLERS]).all() for each in render(16, "deer", size=32)} == {
        True,
        False,
    }
    assert all(np.isnan(r.xy).all() and not r.visible.any() for r in render(8, size=32, empty=1))


def test_a_seed_decides_the_pictures():
    first, again, other = ([r.picture for r in render(3, seed=s, size=48)] for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_unknown_species_is_refused():
    with pytest.raises(PosepriorError, match="dragon"):
        next(render(1, "dragon"))
