"""Files of stills that differ in noise and share a model."""

import pytest
from stills import NAMES, misses, noisy, photographs

import poseprior
from poseprior.poses import Poses


@pytest.mark.parametrize(("usual", "odd"), [(0.05, 0.003), (0.005, 0.05)])
def test_an_odd_file_does_as_well_among_others_as_alone(usual, odd):
    truth = photographs(60, seed=2)
    others = Poses(noisy(photographs(400), usual), names=NAMES)
    own = Poses(noisy(truth, odd, seed=1), names=NAMES)
    _, among = poseprior.refine([others, own])
    alone = poseprior.refine(own)
    assert misses(among.xy, truth).mean() < 1.15 * misses(alone.xy, truth).mean()
