"""What holds for every refiner in the table."""

import pickle
from dataclasses import FrozenInstanceError, dataclass, replace

import numpy as np
import pytest
from clips import filmed, refined_under
from stills import BODY, NAMES, misses, noisy, photographs

import poseprior
from poseprior.poses import Estimate, Poses, Reason
from poseprior.prior.prior import swappable
from poseprior.prior.storage import load_prior, save_prior
from poseprior.refine import pipeline, refiner, sampling
from poseprior.refine.settings import Settings
from poseprior.rowwise import joined

ROWS = 200


@dataclass
class Case:
    entry: refiner.Entry
    settings: Settings
    truth: np.ndarray
    seen: Poses
    prior: poseprior.Prior

    def refined(self, **changes):
        return refined_under(self.prior, replace(self.seen, **changes), self.settings)


@pytest.fixture(scope="module", params=refiner.REFINERS, ids=lambda entry: entry.name)
def case(request, tmp_path_factory):
    entry, model = request.param, None
    if entry.option == "model":
        pytest.importorskip("torch")
        model = tmp_path_factory.mktemp("model") / "net.safetensors"
        labels = Poses(photographs(500, seed=3), names=NAMES, labels=True)
        poseprior.train(labels, model, noise=4, steps=100, device="cpu")
    settings = Settings(entry.method, model=model, video=entry.video or None)
    truth = filmed(ROWS, names=NAMES)[0].xy if entry.video else photographs(ROWS)
    scores = np.random.default_rng(0).uniform(0.8, 1, truth.shape[:2])
    frames = np.arange(ROWS) if entry.video else None
    seen = Poses(noisy(truth, 0.02 if entry.video else 0.04), scores, NAMES, frames)
    return Case(entry, settings, truth, seen, pipeline.learn([seen], settings))


def test_it_removes_noise_and_says_what_it_measured(case):
    result = case.refined()
    assert set(case.prior.bodies[0].states) == {case.entry.name}
    assert misses(result.xy, case.truth).mean() < 0.95 * misses(case.seen.xy, case.truth).mean()
    [check] = result.checks
    assert 0 < check.error < 0.15
    assert f"{check.error:.1%}" in check.verdict


def test_shifting_and_scaling_the_picture_does_the_same_to_the_result(case):
    moved = case.refined(xy=case.seen.xy * 4 + (5000, -300))
    assert np.quantile(misses((moved.xy - (5000, -300)) / 4, case.refined().xy), 0.99) < 2e-3


def test_a_mirror_image_is_refined_as_well(case):
    def mirrored(xy):
        return xy[:, BODY.mirror] * [-1, 1]

    other = case.refined(xy=mirrored(case.seen.xy), scores=case.seen.scores[:, BODY.mirror])
    errors = [misses(xy, case.truth).mean() for xy in (mirrored(other.xy), case.refined().xy)]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)


def test_the_order_of_keypoints_does_not_matter(case):
    order = np.random.default_rng(0).permutation(len(NAMES))
    names = tuple(NAMES[column] for column in order)
    turned = case.refined(xy=case.seen.xy[:, order], scores=case.seen.scores[:, order], names=names)
    np.testing.assert_array_equal(turned.xy, case.refined().xy[:, order])


def test_gaps_are_filled_and_an_absent_animal_stays_absent(case):
    gaps = np.random.default_rng(1).random(case.truth.shape[:2]) < 0.04
    gaps[100:140] = False
    xy = np.where(gaps[..., None], np.nan, case.seen.xy)
    xy[100:140] = np.nan
    result = case.refined(xy=xy)
    assert (result.reasons[gaps] == Reason.FILLED).mean() > 0.9
    assert np.nanmedian(misses(result.xy, case.truth)[gaps]) < 0.1
    assert np.isnan(result.xy[100:140]).all()
    assert result.skipped[100:140].all()


@pytest.mark.parametrize("rows", [1, 2, 5, ROWS])
@pytest.mark.parametrize(
    "oddity", ["none", "one place", "empty", "huge", "no scores", "NaN scores"]
)
def test_odd_input_loses_no_point_and_gains_no_wild_one(case, rows, oddity):
    xy, scores = case.seen.xy.copy(), case.seen.scores.copy()
    if oddity == "one place":
        xy[:] = 7
    elif oddity == "empty":
        xy[:] = np.nan
    elif oddity == "huge":
        xy[0, 3] = 3e38
    elif oddity == "NaN scores":
        scores[::2] = np.nan
    poses = replace(case.seen, xy=xy, scores=None if oddity == "no scores" else scores)
    poses = poses.take(slice(rows))
    result = poseprior.refine(poses, method=case.settings.method, model=case.settings.model)
    np.testing.assert_array_equal(result.poses.present, poses.present)
    assert not (result.moved[poses.xy[..., 0] < 1e9] > 100).any()


def test_random_numbers_fail_the_self_check_and_are_left_alone(case):
    junk = np.random.default_rng(0).uniform(0, 500, case.truth.shape)
    result = case.refined(xy=junk)
    assert result.checks[0].trust == 0
    np.testing.assert_array_equal(result.xy, junk)
    np.testing.assert_array_equal(result.poses.scores, case.seen.scores)


def test_its_state_survives_pickling_and_saving(case, tmp_path):
    model = pipeline.adapt(sampling.scan([case.seen], case.settings), case.prior, case.settings)
    save_prior(case.prior, tmp_path / "prior.npz")
    priors = pickle.loads(pickle.dumps(case.prior)), load_prior(tmp_path / "prior.npz")
    results = [refined_under(prior, case.seen, case.settings) for prior in priors]
    for result in [*results, pipeline.apply(case.seen, pickle.loads(pickle.dumps(model)))]:
        np.testing.assert_array_equal(result.xy, case.refined().xy)


def test_its_parameters_are_frozen_and_its_input_is_not_written_to(case):
    with pytest.raises(FrozenInstanceError):
        case.entry.build(case.settings).seed = 1
    xy, scores = case.seen.xy.copy(), case.seen.scores.copy()
    case.refined(xy=xy, scores=scores)
    np.testing.assert_array_equal(xy, case.seen.xy)
    np.testing.assert_array_equal(scores, case.seen.scores)


@dataclass(frozen=True)
class Rounding:
    """The further refiner of docs/architecture.md."""

    context, state_type, version = 0, float, 1

    def fit(self, files, part, earlier):
        return 10.0

    def adapt(self, clips, part, shared):
        return refiner.Adapted(shared)

    def predict(self, clips, state):
        xy = joined(clips).xy
        return replace(Estimate.blank(*xy.shape[:2]), xy=state * np.round(xy / state))


def test_a_further_refiner_is_one_class_and_one_line(monkeypatch):
    monkeypatch.setattr(refiner, "Rounding", Rounding, raising=False)
    refiner.REFINERS.append(refiner.Entry("rounding", "refiner:Rounding", "round"))
    try:
        result = poseprior.refine(photographs(5), names=NAMES, method="round")
    finally:
        refiner.REFINERS.pop()
    np.testing.assert_array_equal(result.xy, np.round(photographs(5), -1))


def test_what_can_swap_runs_from_the_far_end_with_left_first():
    found = [[(NAMES[a], NAMES[b]) for a, b in pairs] for pairs in swappable(BODY)]
    parts = [["front_paw", "shoulder"], ["back_paw", "knee", "hip"], ["ear"]]
    assert sorted(found) == sorted([(f"left_{p}", f"right_{p}") for p in each] for each in parts)
