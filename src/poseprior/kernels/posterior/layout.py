"""The arrays that the posterior's kernels share. All hold float32 unless they hold indices."""

from typing import NamedTuple

from poseprior.arrays import Float32Array, IntArray

# A detection: its place, whether it exists, its variance as a share of body size squared, and the
# prior chances that it is wide of the mark, lost, or on top of its mirror point.
X, Y, SEEN, VARIANCE, P_WIDE, P_LOST, P_DOUBLED = range(7)
DETECTION = 7

# A detection as one hypothesis sees it adds the variance when wide, and the density of doubling.
WIDE_VARIANCE, DOUBLING = 7, 8
OBSERVATION = 9

# A hypothesis: the complex factor and shift that take the pose into the component's frame, body
# size in that frame, and the log weight.
COS, SIN, SHIFT_X, SHIFT_Y, SIZE, WEIGHT = range(6)
FRAME = 6

# Where the other points put one point (mean and covariance), and the chances that its own
# detection is then sound, wide or doubled.
MEAN_X, MEAN_Y, XX, XY, YY, SOUND, WIDE, DOUBLED = range(8)
CAVITY = 8

# What learning needs from each detection, summed over unswapped hypotheses by their weight.
TOTAL, SLOPE, CURVATURE, FOUND_WIDE, FOUND_LOST, FOUND_DOUBLED, MISS, STRAIN = range(8)
FINDING = 8

# The answer for a point continues from X and Y.
ERROR_XX, ERROR_XY, ERROR_YY, CONFIDENCE, P_OUTLIER, P_SWAPPED = range(2, 8)
ANSWER = 8

WIDE_FACTOR = 2.5**2
"""How many times its usual variance a wide detection has."""

LOST_VARIANCE = 0.3**2
"""The variance of a lost detection, for a whole animal of size 1."""


class Components(NamedTuple):
    """Mixtures, one for each member and fold. The first three arrays have components in lanes.

    Attributes:
        lane_means: (members, folds, groups, 2 points, lanes).
        lane_spreads: (members, folds, groups, points, lanes) each point's own variance.
        lane_weights: (members, folds, groups, 2, lanes) the log weight, and the share upright.
        means: (members, folds, components, 2 points).
        covariances: (members, folds, components, entries) the lower triangle, row by row.
        roll: How much of a pose's roll, in radians, is left for the covariances to explain.
    """

    lane_means: Float32Array
    lane_spreads: Float32Array
    lane_weights: Float32Array
    means: Float32Array
    covariances: Float32Array
    roll: float


class PackedPoses(NamedTuple):
    """Poses, each centred and of body size 1.

    Attributes:
        points: (poses, points, ``DETECTION``).
        swap_odds: (poses, patterns) the prior log odds of each pattern against no swap.
        folds: (poses, members) which of each member's folds judges each pose.
        patterns: (patterns, points) whose detection each point takes; the first swaps nothing.
        mirror: (points,) each point's counterpart.
    """

    points: Float32Array
    swap_odds: Float32Array
    folds: IntArray
    patterns: IntArray
    mirror: IntArray


class Workspace(NamedTuple):
    """Two batches of hypotheses about one pose: those without a swap, and those with one.

    Attributes:
        choices: (2, 2, lanes) each hypothesis' component and pattern.
        breadths: (2, lanes) the factor on its component's covariance.
        frames: (2, ``FRAME``, lanes).
        observations: (2, points, ``OBSERVATION``, lanes).
        means: (2, 2 points, lanes) of the true pose.
        covariances: (2, entries, lanes) of the true pose.
        cavities: (2, points, ``CAVITY``, lanes).
        precisions: (points, lanes) the weight that each detection has at present.
        columns: (2 points, 2, lanes) one point's covariance with all.
    """

    choices: IntArray
    breadths: Float32Array
    frames: Float32Array
    observations: Float32Array
    means: Float32Array
    covariances: Float32Array
    cavities: Float32Array
    precisions: Float32Array
    columns: Float32Array


class Statistics(NamedTuple):
    """Sums over poses for each member, fold and component, and findings for each pose.

    Attributes:
        counts: (members, folds, components, 2) poses, and upright ones.
        shifts: (members, folds, components, 2 points) true poses less the component's mean.
        scatters: (members, folds, components, entries) their outer products, as triangles.
        findings: (poses, points, ``FINDING``).
        swaps: (poses, patterns) the probability of each pattern.
    """

    counts: Float32Array
    shifts: Float32Array
    scatters: Float32Array
    findings: Float32Array
    swaps: Float32Array
