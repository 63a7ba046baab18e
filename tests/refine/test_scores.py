"""Scores that say nothing, and scores that say that there is no animal."""

import numpy as np
import pytest
from stills import NAMES, noisy, photographs, scored

import poseprior

SEEN = noisy(photographs(60), 0.04)


@pytest.mark.parametrize("method", ["bayes", "admm"])
@pytest.mark.parametrize("placeholder", [0.0, -1.0])
def test_a_placeholder_for_every_score_counts_as_no_score(method, placeholder):
    plain = poseprior.refine(SEEN, names=NAMES, method=method)
    result = poseprior.refine(scored(SEEN, placeholder), names=NAMES, method=method)
    assert plain.repaired.any()
    np.testing.assert_array_equal(result.xy, plain.xy)


@pytest.mark.parametrize("method", ["bayes", "admm"])
def test_guesses_at_an_absent_animal_are_not_made_into_one(method):
    seen = scored(SEEN, 0.9)
    seen[:10] = scored(np.random.default_rng(0).uniform(0, 900, (10, 15, 2)), 0.01)
    result = poseprior.refine(seen, names=NAMES, method=method)
    np.testing.assert_array_equal(result.like_input()[:10], seen[:10])
    assert result.skipped.tolist() == [True] * 10 + [False] * 50


def test_guesses_at_an_absent_animal_are_not_learnt_from():
    guesses = scored(np.random.default_rng(0).uniform(0, 900, (180, 15, 2)), 0.01)
    seen = scored(SEEN, np.resize([0.9, 0.9, 0.8, 0.9], (60, 15)))
    alone = poseprior.refine(seen, names=NAMES)
    among = poseprior.refine(np.concatenate([seen, guesses]), names=NAMES)
    np.testing.assert_allclose(among.xy[:60], alone.xy, atol=1e-6)


@pytest.mark.parametrize("method", ["bayes", "admm"])
def test_faint_scores_are_not_read_on_the_scale_of_other_files(method):
    scores = np.random.default_rng(0).uniform(0.7, 1, (200, 15))
    usual, faint = (
        scored(noisy(photographs(200, seed), 0.04), top * scores)
        for seed, top in ((1, 1), (2, 0.05))
    )
    alone = poseprior.refine(faint, names=NAMES, method=method)
    together = poseprior.refine([usual, faint], names=NAMES, method=method)[1]
    assert not together.skipped.any()
    np.testing.assert_array_equal(together.xy, alone.xy)


def test_a_file_of_faint_guesses_beside_other_files_is_left_alone():
    rng = np.random.default_rng(0)
    guesses = scored(rng.uniform(0, 600, (200, 15, 2)), rng.uniform(0, 0.05, (200, 15)))
    result = poseprior.refine([scored(SEEN, 0.9), guesses], names=NAMES)[1]
    np.testing.assert_array_equal(result.xy, guesses[..., :2])
