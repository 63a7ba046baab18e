"""The default refiner on single images: accuracy, calibration, what the rig buys, and speed.

python benchmarks/stills.py [detectors] [noise] [species] [speed]
"""

import sys
from dataclasses import replace

import numpy as np
from common import atrw_detections, atrw_labels, best_time, data_folder, print_table

import poseprior
from poseprior.evaluate import evaluate
from poseprior.evaluate.corruptions import add_noise
from poseprior.poses import Poses, body_size
from poseprior.prior.dictionary import rig_atoms
from poseprior.prior.prior import BodyPrior
from poseprior.refine import admm
from poseprior.refine.refiner import Clip, NothingToLearnError
from poseprior.refine.stills.refiner import StillsRefiner
from poseprior.schemes import resolve

BODY = resolve(None, 15, "atrw").bodies[0]
CHI_SQUARE_90 = 4.605


def pose_pca(xy, rank):
    """Rebuild centred, scaled poses from their own principal components, filling gaps in turn."""
    centres, sizes = np.nanmean(xy, axis=1, keepdims=True), body_size(xy)[:, None, None]
    flat = ((xy - centres) / sizes).reshape(len(xy), -1)
    rebuilt = np.zeros_like(flat)
    for _ in range(10):
        whole = np.where(np.isnan(flat), rebuilt, flat)
        mean = whole.mean(axis=0)
        axes = np.linalg.eigh(np.cov(whole.T))[1][:, -rank:]
        rebuilt = mean + (whole - mean) @ axes @ axes.T
    return rebuilt.reshape(xy.shape) * sizes + centres


def without_rig(poses):
    """Refine with the same model, started from the poses themselves."""
    refiner, clips = StillsRefiner("generic", seed=0), [Clip(poses.xy, poses.scores)]
    part = BodyPrior(replace(BODY, anatomy=0 * BODY.anatomy))
    try:
        shared = refiner.fit([clips], part, None)
    except NothingToLearnError:
        return poses.xy
    xy = refiner.predict(clips, refiner.adapt(clips, part, shared).state).xy
    return np.where(np.isnan(xy), poses.xy, xy)


def pck(poses, xy, labels):
    return evaluate(replace(poses, xy=xy), labels, predicted_only=True).pck


def best_pca(poses, labels):
    """The labels choose the rank, which no user could do. Higher ranks change nothing."""
    return max(pck(poses, pose_pca(poses.xy, rank), labels) for rank in range(4, 25, 2))


def coverage(result, labels):
    _, ours, theirs = np.intersect1d(result.poses.images, labels.images, return_indices=True)
    x, y = (result.xy[ours] - labels.xy[theirs]).T
    xx, xy, yy = result.covariance[ours].T
    distances = (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)
    return 100 * float((distances[np.isfinite(distances)] < CHI_SQUARE_90).mean())


def detectors():
    labels = atrw_labels("val")
    prior = poseprior.fit(data_folder() / "atrw/train.json")

    def row(name, poses):
        result = poseprior.refine(poses, scheme="atrw")
        taught = poseprior.refine(poses, prior=prior)
        before, *rest = (pck(poses, xy, labels) for xy in (poses.xy, result.xy, taught.xy))
        others = best_pca(poses, labels), pck(poses, without_rig(poses), labels)
        cells = [f"{x:.1f} ({(x - before) / (100 - before):.0%})" for x in (*others, *rest)]
        return name, before, *cells, coverage(result, labels)

    header = "detector", "input", "pose PCA", "without the rig", "default", "with labels"
    rows = (row(*item) for item in atrw_detections().items())
    print_table((*header, "labels in the 90% region"), rows)


def noise():
    val, train = (atrw_labels(split, least=12).xy for split in ("val", "train"))
    truth = np.concatenate([val, train])

    def row(count, percent):
        """Score the validation poses, refined in files of ``count``."""
        noisy = add_noise(truth, percent, seed=1)
        scored = len(val) if count > 10 else 40
        starts = range(0, scored, count)
        files = [Poses(noisy[start : start + count], names=BODY.names) for start in starts]
        labels = Poses(val[:scored], names=BODY.names, labels=True)

        def score(refine):
            xy = np.concatenate([refine(poses) for poses in files])[:scored]
            return pck(labels, xy, labels)

        ranks = range(2, min(count, 20), 2)
        pca = [score(lambda poses, rank=rank: pose_pca(poses.xy, rank)) for rank in ranks]
        ours = score(without_rig), score(lambda poses: poseprior.refine(poses).xy)
        return f"{count:,}", f"{percent}%", score(lambda p: p.xy), max(pca, default="-"), *ours

    cases = [(len(truth), percent) for percent in (3, 4, 5, 6)] + [(100, 4), (10, 4), (1, 4)]
    header = "poses in a file", "noise", "input", "pose PCA", "without the rig", "default"
    print_table(header, (row(*case) for case in cases))


def species():
    photographs = np.load(data_folder() / "awa.npz")

    def row(name):
        labels = Poses(photographs["xy"][photographs["species"] == name].astype(float), labels=True)
        noisy = add_noise(labels.xy, 4, seed=1)
        refined = (
            poseprior.refine(xy, scheme="superanimal-quadruped") for xy in (noisy, labels.xy)
        )
        return name, *(pck(labels, xy, labels) for xy in (noisy, *(each.xy for each in refined)))

    header = "species", "4% noise", "refined", "clean labels, refined"
    print_table(header, map(row, np.unique(photographs["species"])))


def speed():
    real = atrw_detections()["resnet18_all_labels_degraded"]
    drawn = real.take(np.random.default_rng(0).integers(len(real), size=100_000))
    poses = Poses(add_noise(drawn.xy, 1, seed=0), drawn.scores, BODY.names)
    atoms = rig_atoms(BODY)
    paper = best_time(lambda: admm.solve(poses.xy, None, atoms, 0.1, tolerance=0, limit=100), 1)
    ours = best_time(lambda: poseprior.refine(poses), 1)
    rows = ("100 steps of admm", paper), ("default, learning included", ours)
    print_table(
        ("100,000 poses of 15 points", "seconds", "poses a second", "against admm"),
        [(name, time, f"{len(poses) / time:,.0f}", time / paper) for name, time in rows],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (detectors, noise, species, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()
