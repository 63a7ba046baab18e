"""The 3D pose dictionary: learning one (Algorithm 1), and the shipped ones."""

from importlib import resources

import numpy as np

from poseprior import progress, rig
from poseprior.arrays import BoolArray, Float32Array, FloatArray
from poseprior.errors import PosepriorError
from poseprior.kernels import admm as kernels
from poseprior.kernels.lanes import WIDTH
from poseprior.kernels.runtime import in_parallel
from poseprior.prior.membership import FEWEST_POINTS
from poseprior.prior.prior import BodyPrior
from poseprior.schemes.body import Body

SPARSITY = 0.01
"""Lambda in Eq. 1, for poses of unit norm."""

SHIPPED = "atoms.npz"
"""The rig's dictionary of each species over all landmarks, in this package."""

_ROUNDS = 30
_CODE_STEPS = 30
_ATOM_STEPS = 50
_CONVERGED = 1e-4  # the share of the cost that a round must remove
_CHUNK = 1000


def atoms_for(part: BodyPrior, species: str, seed: int) -> Float32Array:
    """Return a body's own dictionary, or one learnt from its 3D poses, or else the rig's."""
    if part.atoms is not None:
        return part.atoms.astype(np.float32, copy=False)
    if part.poses is not None:
        return learn_dictionary(part.poses[:, part.covered], seed=seed)
    return rig_atoms(part.body, species)


def rig_atoms(body: Body, species: str = "generic") -> Float32Array:
    """Return the shipped dictionary at the body's known points: (atoms, known points, 3)."""
    rig.check_species(species)
    with (
        resources.files(__package__).joinpath(SHIPPED).open("rb") as file,
        np.load(file) as shipped,
    ):
        atoms = body.anatomy[body.known] @ shipped[species].astype(np.float64)
    centred = atoms - atoms.sum(axis=1, keepdims=True) / max(atoms.shape[1], 1)
    return _unit(centred).astype(np.float32)


def learn_dictionary(
    xyz: FloatArray, atoms: int = 64, seed: int = 0, *, sparsity: float = SPARSITY
) -> Float32Array:
    """Learn atoms (atoms, points, 3) from 3D poses (poses, points, 3), with NaN for missing.

    The poses are centred, scaled and turned to face one way. Then this minimises, locally,

        sum_n 1/2 |P_n - sum_k C_kn B_k|^2 + sparsity * sum C,   C >= 0,  |B_k| <= 1

    (Eq. 1) by projected gradient descent on the codes C and the atoms B in turn (Algorithm 1).
    With fewer poses than ``atoms``, there is one atom for each pose.
    """
    aligned, seen = align(xyz)
    poses = aligned.reshape(len(aligned), -1).astype(np.float32)
    missing = np.repeat(~seen, 3, axis=1)
    codes, basis = _start(poses, min(atoms, len(poses)), np.random.default_rng(seed))
    cost = np.inf
    with progress.task("Learning the dictionary", _ROUNDS) as advance:
        for _ in range(_ROUNDS):
            codes = _improve_codes(poses, codes, basis, sparsity)
            basis = _improve_atoms(poses, codes, basis)
            fitted = codes @ basis
            np.copyto(poses, fitted, where=missing)
            before, cost = cost, np.square(poses - fitted).sum() / 2 + sparsity * codes.sum()
            advance(1)
            if before - cost < _CONVERGED * cost:
                break
    return basis.reshape(len(basis), -1, 3)


def align(xyz: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Centre each pose, give it unit norm, and turn it to match the mean pose.

    Returns the poses that have enough points, with the mean's points in their gaps, and which
    points (poses, points) they had. Poses that already face one way keep that way.
    """
    if xyz.ndim != 3 or xyz.shape[2] != 3:
        raise PosepriorError(f"expected 3D poses of shape (poses, points, 3), found {xyz.shape}")
    seen = np.asarray(np.isfinite(xyz).all(axis=2))
    poses = _centred(np.where(seen[..., None], xyz, 0).astype(np.float64), seen)
    usable = (seen.sum(axis=1) >= FEWEST_POINTS) & poses.any(axis=(1, 2))
    if not usable.any():
        raise PosepriorError(f"expected 3D poses with {FEWEST_POINTS} points or more, found none")
    poses, seen = _unit(poses[usable]), seen[usable]
    if not seen.any(axis=0).all():
        raise PosepriorError(f"no 3D pose shows point {seen.any(axis=0).argmin()}: leave it out")
    heading, mean = poses.mean(axis=0), poses[seen.sum(axis=1).argmax()]
    for _ in range(3):
        parts = _centred(mean * seen[..., None], seen)
        turned = poses @ _rotations(poses, parts) * _norms(parts) + (mean - parts)
        aligned = np.where(seen[..., None], turned, mean)
        mean = aligned.sum(axis=0, where=seen[..., None]) / seen.sum(axis=0)[:, None]
    aligned = aligned @ _rotations(mean, heading)
    return _unit(aligned - aligned.mean(axis=1, keepdims=True)), seen


def _improve_codes(
    poses: Float32Array, codes: Float32Array, basis: Float32Array, sparsity: float
) -> Float32Array:
    """Take accelerated projected gradient steps on the codes."""
    count, gram = len(basis), basis @ basis.T
    rate = 1 / float(np.abs(gram).sum(axis=1).max())  # bounds the largest eigenvalue
    spare = -count % (kernels.CODE_BLOCK * WIDTH)
    descent, offsets, codes = (
        np.asarray(np.pad(table, ((0, 0), (0, spare))), np.float32).reshape(len(table), -1, WIDTH)
        for table in (
            np.eye(count, dtype=np.float32) - rate * gram,
            rate * (poses @ basis.T - float(sparsity)),
            codes,
        )
    )
    in_parallel(
        lambda rows: kernels.descend(descent, offsets[rows], _CODE_STEPS, codes[rows]),
        len(poses),
        _CHUNK,
    )
    return codes.reshape(len(poses), -1)[:, :count]


def _improve_atoms(poses: Float32Array, codes: Float32Array, basis: Float32Array) -> Float32Array:
    """Take projected gradient steps, each atom's as long as its use allows."""
    usage, target = codes.T @ codes, codes.T @ poses
    rates = 1 / np.maximum(usage.sum(axis=1, keepdims=True), 1e-12)
    for _ in range(_ATOM_STEPS):
        basis = basis - rates * (usage @ basis - target)
        basis /= np.maximum(np.linalg.norm(basis, axis=1, keepdims=True), 1)
    return basis


def _start(
    poses: Float32Array, count: int, rng: np.random.Generator
) -> tuple[Float32Array, Float32Array]:
    """Start from poses that are far apart, each pose coded by its nearest."""
    chosen, distance = [], np.ones(len(poses))
    for _ in range(count):
        chosen.append(rng.choice(len(poses), p=distance / distance.sum()))
        distance = np.minimum(distance, np.maximum(1 - poses @ poses[chosen[-1]], 1e-12))
    basis = poses[chosen]
    return np.eye(count, dtype=np.float32)[(poses @ basis.T).argmax(axis=1)], basis


def _rotations(poses: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the proper rotations R that bring ``poses @ R`` nearest to ``targets``."""
    left, _, right = np.linalg.svd(np.swapaxes(poses, -1, -2) @ targets)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return np.asarray(left @ right)


def _centred(poses: FloatArray, seen: BoolArray) -> FloatArray:
    counts = np.maximum(seen.sum(axis=1), 1)[:, None, None]
    return np.asarray((poses - poses.sum(axis=1, keepdims=True) / counts) * seen[..., None])


def _norms(poses: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.norm(poses, axis=(1, 2), keepdims=True))


def _unit(poses: FloatArray) -> FloatArray:
    return np.asarray(poses / np.maximum(_norms(poses), 1e-12))
