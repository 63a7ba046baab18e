"""How the views relate: triangulation, and learning the cameras' aim and lag from the tracks.

Tracks are (views, frames, points, 2) pixels, with NaN for what a view is not sure of. ``sizes``
(views,) are the body's usual size in each picture.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.cameras import Camera

AGREEMENT = 0.1
"""Views agree on a point that they put within this share of body size of one place."""

FEWEST_SHARED = 30
"""The sightings that two views must share, for anything to be said of how they relate."""

MOST_LAG = 5
"""Frames by which two cameras may be out of step."""

_MOST_SIGHTINGS = 3000
_STEPS = 12
_AIM, _LAG = 0.05, 1.0  # the prior's deviations: in body sizes in the picture, and in frames
_INDEPENDENT = 100  # sightings' worth of evidence in a recording, as a detector's errors persist
_STEP = 1e-5
_MOST_FRAMES = 2000  # in which two views' movements are compared


def linearised(
    project: Callable[[FloatArray], FloatArray], xyz: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the image (..., d) of ``xyz``, and its derivative (..., d, 3)."""
    image = project(xyz)
    nearby = np.stack([project(xyz + step) for step in _STEP * np.eye(3)], axis=-1)
    return image, (nearby - image[..., None]) / _STEP


def length(offsets: FloatArray) -> FloatArray:
    """Return the length along the last axis."""
    return np.asarray(np.sqrt(np.einsum("...i,...i", offsets, offsets)))


def triangulate(cameras: Sequence[Camera], xy: FloatArray) -> FloatArray:
    """Return (..., 3), nearest to the rays of ``xy`` (views, ..., 2); NaN with under two."""
    return _intersection(_quadrics(cameras, xy).sum(axis=0), np.isfinite(xy[..., 0]).sum(0) > 1)


def _quadrics(cameras: Sequence[Camera], xy: FloatArray) -> FloatArray:
    """Return (views, ..., 4, 4): forms for the squared distance from each ray, or 0."""
    planes = np.stack([camera.planes(each) for camera, each in zip(cameras, xy, strict=True)])
    planes = np.nan_to_num(planes / length(planes[..., :3])[..., None])
    return np.asarray(planes.swapaxes(-1, -2) @ planes)


def _intersection(quadrics: FloatArray, wanted: BoolArray) -> FloatArray:
    xyz, chosen = np.full((*wanted.shape, 3), np.nan), quadrics[wanted]
    xyz[wanted] = -np.linalg.solve(chosen[:, :3, :3] + 1e-12 * np.eye(3), chosen[:, :3, 3:])[..., 0]
    return xyz


def misses(
    cameras: Sequence[Camera], xyz: FloatArray, xy: FloatArray, sizes: FloatArray
) -> FloatArray:
    """Return (views, ...): each sighting's distance from ``xyz`` in body sizes, or NaN."""
    return np.stack(
        [
            length(camera.project(xyz) - seen) / size + ~camera.faces(xyz)
            for camera, seen, size in zip(cameras, xy, sizes, strict=True)
        ]
    )


def consensus(
    cameras: Sequence[Camera], xy: FloatArray, sizes: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Return where most views agree that each point is, or NaN, and which views those are."""
    seen, quadrics = np.isfinite(xy[..., 0]), _quadrics(cameras, xy)
    best, agreeing = np.zeros(seen.shape[1:]), np.zeros_like(seen)
    for one, other in combinations(range(len(cameras)), 2):
        open_ = seen[one] & seen[other] & (agreeing != seen).any(axis=0)
        xyz = _intersection(quadrics[one, open_] + quadrics[other, open_], open_[open_])
        apart = misses(cameras, xyz, xy[:, open_], sizes) / AGREEMENT
        votes = np.fmax(1 - apart**2, 0).sum(axis=0) * (apart[one] < 1) * (apart[other] < 1)
        agreeing[:, open_] = np.where(votes > best[open_], apart < 1, agreeing[:, open_])
        best[open_] = np.maximum(votes, best[open_])
    return _intersection(np.einsum("v...,v...ij->...ij", agreeing, quadrics), best > 0), agreeing


def spaced(mask: BoolArray) -> tuple[IntArray, ...]:
    """Return the index of a bounded sample of the true places."""
    found = np.flatnonzero(mask)
    chosen = np.random.default_rng(0).permutation(len(found))[:_MOST_SIGHTINGS]
    return np.unravel_index(found[np.sort(chosen)], mask.shape)


def delayed(xy: FloatArray, lags: FloatArray, frames: IntArray, points: IntArray) -> FloatArray:
    """Return (views, sightings, 2) at common times, if each view's frame t shows t + its lag.

    A straight line would average noise most between frames, and so draw the lags there. A
    quadratic B-spline does so evenly.
    """
    times = frames - lags[:, None]
    nearest, views = np.rint(times).astype(int), np.arange(len(xy))[:, None]
    off = (times - nearest)[..., None]
    weights = {-1: (0.5 - off) ** 2 / 2, 0: 0.75 - off**2, 1: (0.5 + off) ** 2 / 2}
    taps = [
        w * xy[views, (nearest + n).clip(0, xy.shape[1] - 1), points] for n, w in weights.items()
    ]
    return np.asarray(np.sum(taps, axis=0))


def adjusted(
    cameras: Sequence[Camera],
    xy: FloatArray,
    sizes: FloatArray,
    start: FloatArray,
    *,
    calibrated: bool,
) -> tuple[list[Camera], FloatArray]:
    """Return the cameras, and the lags near ``start``, that fit best: robust bundle adjustment.

    A calibrated camera may only turn a little. The mean aim and the median time stay as given.
    """
    at = spaced(np.isfinite(xy[..., 0]).sum(axis=0) > 1)
    views, nudge = len(cameras), _turned if calibrated else _reshaped
    values = np.zeros((views, 4 if calibrated else 13))  # in deviations of the prior; lag last
    current, prior = list(cameras), np.ones_like(values)
    for _ in range(_STEPS):
        lags = start + _LAG * values[:, -1]
        seen = delayed(xy, lags, *at)
        speed = delayed(xy, lags - 0.5, *at) - delayed(xy, lags + 0.5, *at)
        xyz = triangulate(current, seen)
        known = np.isfinite(seen[..., 0] + xyz[:, 0])
        xyz = np.nan_to_num(xyz)
        by_place, by_value, residual = [], [], []
        for v, (camera, size) in enumerate(zip(cameras, sizes, strict=True)):
            image, slope = linearised(current[v].project, xyz)
            nearby = values[v, :-1] + _STEP * np.eye(values.shape[1] - 1)
            slopes = [(nudge(camera, each, size).project(xyz) - image) / _STEP for each in nearby]
            by_value.append(np.stack([*slopes, _LAG * np.nan_to_num(speed[v])], axis=-1) / size)
            by_place.append(slope / size)
            residual.append(np.nan_to_num(seen[v] - image) / size)
        if not known.any():
            break
        normal, gradient = _normal_equations(
            np.array(by_place), np.array(by_value), np.array(residual), known
        )
        covariance = np.linalg.inv(normal + np.diag(prior.ravel()))
        values += (covariance @ (gradient - (prior * values).ravel())).reshape(values.shape)
        if calibrated:  # MacKay's step: cameras that agree come to be held where they are.
            freedom = 1 - prior * np.diag(covariance).reshape(values.shape)
            prior[:, :-1] = max(freedom[:, :-1].sum() / (np.square(values[:, :-1]).sum() + 1e-9), 1)
        values[:, -1] -= np.median(start / _LAG + values[:, -1])
        current = [nudge(*each) for each in zip(cameras, values[:, :-1], sizes, strict=True)]
    return current, start + _LAG * values[:, -1]


def _normal_equations(
    by_place: FloatArray, by_value: FloatArray, residual: FloatArray, known: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return Gauss and Newton's under Cauchy's loss, with the points' places eliminated."""
    squares = np.square(length(residual))
    usual = np.median(squares[known]) + 1e-8
    roots = np.sqrt(known / (usual + squares / 4) * min(_INDEPENDENT / known.shape[1], 1))
    place, value = by_place * roots[..., None, None], by_value * roots[..., None, None]
    residual = residual * roots[..., None]
    views, count, _, each = value.shape
    within = (place.swapaxes(2, 3) @ place).sum(axis=0)
    within += np.eye(3) * (1e-9 * np.einsum("nii->n", within) + 1e-12)[:, None, None]
    shared = (place.swapaxes(2, 3) @ value).transpose(1, 2, 0, 3).reshape(count, 3, -1)
    gain = np.linalg.solve(within, shared).reshape(3 * count, -1)
    normal = -shared.reshape(3 * count, -1).T @ gain
    for v, rows in enumerate(value.reshape(views, -1, each)):
        normal[v * each : (v + 1) * each, v * each : (v + 1) * each] += rows.T @ rows
    gradient = np.einsum("vndp,vnd->vp", value, residual).ravel()
    gradient -= np.einsum("vndi,vnd->ni", place, residual).ravel() @ gain
    return normal, gradient


def _turned(camera: Camera, values: FloatArray, size: float) -> Camera:
    pan = _AIM * size / camera.focal[0]
    turn = Rotation.from_rotvec(values * pan).as_matrix()
    return replace(camera, placement=turn @ camera.placement)


def _reshaped(camera: Camera, values: FloatArray, size: float) -> Camera:
    return replace(camera, placement=camera.placement + _AIM * values.reshape(3, 4))


def factorised(names: Sequence[str], xy: FloatArray, sizes: FloatArray) -> list[Camera]:
    """Return distant cameras that fit the tracks, by Tomasi and Kanade's factorisation.

    The two views that share most start it, and each other one joins through the points so far
    placed. One that shares too few is given the first one's camera, which will not fit.
    """
    frames, points = spaced(np.isfinite(xy[..., 0]).sum(axis=0) > 1)
    seen = xy[:, frames, points]
    known = np.isfinite(seen[..., 0])
    centres = np.nansum(seen, axis=1) / np.maximum(known.sum(axis=1), 1)[:, None]
    flat = (seen - centres[:, None]) / sizes[:, None, None]

    def cameras(rows: FloatArray) -> list[Camera]:
        return [
            Camera(name, np.r_[own, [[0, 0, 0, 1]]], np.full(2, size), centre)
            for name, own, size, centre in zip(names, rows, sizes, centres, strict=True)
        ]

    shared = np.triu(known.astype(float) @ known.T, 1)
    pair = list(np.unravel_index(shared.argmax(), shared.shape))
    both = np.hstack(list(flat[pair]))[known[pair].all(axis=0)]
    weights: FloatArray = np.ones(len(both))
    for _ in range(_STEPS):
        mean = weights @ both / weights.sum()
        axes = np.linalg.eigh((both - mean).T * weights @ (both - mean))[1]
        weights = _cauchy(np.abs((both - mean) @ axes[:, 0]))
    first = np.c_[axes[:, 1:], mean].reshape(2, 2, 4)
    rows, joined = np.tile(first[0], (len(xy), 1, 1)), np.isin(np.arange(len(xy)), pair)
    rows[pair] = first
    while not joined.all():
        xyz = triangulate(cameras(rows), np.where(joined[:, None, None], seen, np.nan))
        usable = known & np.isfinite(xyz[:, 0]) & ~joined[:, None]
        view = usable.sum(axis=1).argmax()
        if usable[view].sum() < FEWEST_SHARED:
            break
        given, wanted = np.c_[xyz, np.ones(len(xyz))][usable[view]], flat[view, usable[view]]
        weights = np.ones(len(given))
        for _ in range(_STEPS):
            weighted = given.T * weights
            rows[view] = np.linalg.lstsq(weighted @ given, weighted @ wanted, rcond=None)[0].T
            weights = _cauchy(length(given @ rows[view].T - wanted))
        joined[view] = True
    rows[..., :3] = rows[..., :3] @ _to_metric(rows[..., :3])
    return cameras(rows)


def _cauchy(distances: FloatArray) -> FloatArray:
    return np.asarray(1 / (1 + np.square(distances / (2 * np.median(distances) + 1e-9))))


def _to_metric(rows: FloatArray) -> FloatArray:
    """Return the change of coordinates that brings each camera's rows nearest to orthonormal."""
    products = np.einsum("vai,vbj->vabij", rows, rows).reshape(-1, 9)
    wanted = np.tile(np.eye(2).ravel(), len(rows)) - products @ np.eye(3).ravel()
    change = np.linalg.solve(products.T @ products + 0.01 * np.eye(9), products.T @ wanted)
    values, vectors = np.linalg.eigh(np.eye(3) + change.reshape(3, 3))
    return np.asarray(vectors * np.sqrt(values.clip(0.1)))


def disagreement(
    cameras: Sequence[Camera], xy: FloatArray, sizes: FloatArray, lags: FloatArray
) -> FloatArray:
    """Return what two views leave unexplained, in body sizes; NaN if they share too little.

    That is the median miss; what is left of the misses without each point's usual one; and the
    same if the second view is taken from other moments, which shows how much timing matters.
    """
    frames, points = spaced(np.isfinite(xy[0, ..., 0] + xy[1, ..., 0]))
    seen = delayed(xy, lags, frames, points)
    known = np.isfinite(seen[..., 0]).all(axis=0)
    if known.sum() < FEWEST_SHARED:
        return np.full(3, np.nan)
    seen, points = seen[:, known], points[known]
    columns = [np.flatnonzero(points == point) for point in np.unique(points)]
    shuffled = seen.copy()
    for column in columns:
        shuffled[1, column] = seen[1, np.random.default_rng(0).permutation(column)]
    varying = []
    for each in (seen, shuffled):
        xyz = triangulate(cameras, each)
        offsets = np.hstack([(cameras[v].project(xyz) - each[v]) / sizes[v] for v in (0, 1)])
        for column in columns:
            offsets[column] -= np.median(offsets[column], axis=0)
        varying.append(np.minimum(length(offsets), AGREEMENT).mean())
    usual = np.median(misses(cameras, triangulate(cameras, seen), seen, sizes).sum(axis=0))
    return np.array([usual, *varying])


def timing(cameras: Sequence[Camera], xy: FloatArray) -> int:
    """Return the first of two views' lag less the second's, in whole frames.

    Both views see a point's steps across their epipolar lines, and the lag is where those
    correlate best. It is small, or none, unless a larger one is better than chance would make it.
    """
    both = np.isfinite(xy[..., 0]).all(axis=0).sum(axis=1)
    pieces = np.add.reduceat(both, np.arange(0, len(both), _MOST_FRAMES))
    xy = xy[:, pieces.argmax() * _MOST_FRAMES :][:, :_MOST_FRAMES]
    xyz = triangulate(cameras, xy)
    slopes = [linearised(camera.project, xyz)[1] for camera in cameras]
    across = []
    for own, other, seen in zip(slopes, slopes[::-1], xy, strict=True):
        # The other view's line of sight looks like the epipolar line in this one.
        line = np.einsum("...di,...i", own, np.cross(other[..., 0, :], other[..., 1, :]))
        steps, line = seen[2:] - seen[:-2], line[1:-1] / (length(line[1:-1])[..., None] + 1e-30)
        moves = steps[..., 0] * line[..., 1] - steps[..., 1] * line[..., 0]
        total, count = (
            gaussian_filter1d(each, MOST_LAG, axis=0)
            for each in (np.nan_to_num(moves), np.isfinite(moves) * 1.0)
        )
        moves = np.nan_to_num(moves - total / (count + 1e-9))  # Steady travel shows no time.
        across.append(np.sign(moves) * np.sqrt(np.abs(moves)))  # so that no jump decides
    one, other = across
    power = np.sqrt(np.square(one).sum() * np.square(other).sum())
    if not power:
        return 0
    spectra = [np.fft.rfft(each, 2 * len(each), axis=0) for each in across]
    # Seen from each other's side, the two lines run in opposite directions.
    fits = -np.fft.irfft((spectra[0].conj() * spectra[1]).sum(axis=1)) / power
    lags = np.fft.fftfreq(len(fits), 1 / len(fits)).round().astype(int)
    near, chance = np.abs(lags) <= MOST_LAG, 8 / np.sqrt(np.count_nonzero(one * other) + 1)
    if fits.max() - fits[near].max() > chance:
        return int(lags[fits.argmax()])
    clear = fits[near].max() - fits[0] > chance / 4
    return int(lags[near][fits[near].argmax()] * clear)
