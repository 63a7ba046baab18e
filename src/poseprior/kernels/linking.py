"""Following several animals from frame to frame; ``refine.identities`` states the model.

Costs are negative log odds, and lengths are in pixels.
"""

import math
from typing import NamedTuple

import numpy as np

from poseprior.arrays import BoolArray, FloatArray, IntArray
from poseprior.kernels.runtime import kernel, subroutine

DECIDED = math.log(100)
"""The log odds that settle a question. A newcomer costs as much."""

MEMORY = 100
"""After so many frames unseen, an animal is forgotten."""

FORBIDDEN = 1e6

# Variances, in squared body sizes.
_ON_THE_BODY = 0.5**2  # of a point about which nothing else is known
_STRAYING = 0.25**2  # of a point that is astray
_HIDDEN_STEP = 0.03**2  # of a point that is not seen, though its animal is
_FIRST_STEP, _LEAST_STEP = 0.1**2, 0.015**2

_REACH = 1.0  # body sizes; beyond this, and its own uncertainty, no point of an animal is sought
_LEAP = 2 * DECIDED
_JUMPS_BACK, _ASTRAY, _ANYWHERE = 0.3, 0.1, 0.005  # the weights of a point's other accounts
_UNCLAIMED = 0.3  # the odds of a point that fits nobody
_TIE_BREAK = 0.05
_MERGED = 0.25  # the share of a pose's points that makes it a second animal's too
_CORRELATION = 0.2  # between the errors of one pose's points
_VELOCITY_GAIN, _DAMPING, _STEP_GAIN = 0.5, 0.9, 1.0
_SUSPECT = 10.0  # the odds that a point is a neighbour's, from which it teaches nothing


class Animals(NamedTuple):
    """The filter's state, with a place for each animal that it remembers.

    Attributes:
        number: (places,) counted from 0 as they appear; -1 where the place is free.
        points: (places, points, 2, 3) x, y and variance: of where each point is thought to be,
            and of where it was before it last jumped, in case that was a fault.
        velocity: (places, 2) of the whole body, per frame.
        step: (places,) the variance of its points about their recent predictions.
        seen: (places,) the frame of its last pose.
        track, earlier: (places,) its last track in the file, and the one before that.
        changed: (places,) the frame in which it went from one to the other.
    """

    number: IntArray
    points: FloatArray
    velocity: FloatArray
    step: FloatArray
    seen: IntArray
    track: IntArray
    earlier: IntArray
    changed: IntArray


class Matches(NamedTuple):
    """What the filter found for each pose.

    Attributes:
        animal: (poses,) its number.
        fit: (poses,) log odds for that animal against any body nearby; 0 for a newcomer.
        rival: (poses,) the animal that it could best be exchanged with, or -1.
        margin: (poses,) log odds against that exchange, by motion and shape alone.
        foreign: (poses, points) which points fit a neighbour far better.
    """

    animal: IntArray
    fit: FloatArray
    rival: IntArray
    margin: FloatArray
    foreign: BoolArray


@subroutine
def _density(guess: FloatArray, x: float, y: float, area: float, wider: float) -> float:
    """Return that of a point under a ``guess`` of it, over that of a point anywhere on a body."""
    square, variance = (x - guess[0]) ** 2 + (y - guess[1]) ** 2, guess[2] + wider * area
    tail = 1 + square / (2 * variance)  # Student's t, with two degrees of freedom
    return float(_ON_THE_BODY * area / (variance * tail * tail))


@subroutine
def _odds(animals: Animals, place: int, point: int, x: float, y: float, area: float) -> float:
    guesses = animals.points[place, point]
    now, before = _density(guesses[0], x, y, area, 0), _density(guesses[1], x, y, area, 0)
    astray = _ASTRAY * _density(guesses[0], x, y, area, _STRAYING)
    return max(now, _JUMPS_BACK * before) + astray + _ANYWHERE


@subroutine
def _together(total: float, count: int) -> float:
    """Return what the summed log odds of a pose's points are worth, since they err together."""
    return total / (1 + (count - 1) * _CORRELATION)


@subroutine
def _fit(animals: Animals, place: int, xy: FloatArray, seen: BoolArray, area: float) -> float:
    """Return the log odds that a pose is this animal's, and not just any body's in that place."""
    near = False
    for point in range(len(seen)):
        for which in range(2 * seen[point]):
            guess = animals.points[place, point, which]
            square = (xy[point, 0] - guess[0]) ** 2 + (xy[point, 1] - guess[1]) ** 2
            near |= square < _REACH**2 * area + 9 * guess[2]
    if not near:
        return -FORBIDDEN
    total, count = 0.0, 0
    for point in range(len(seen)):
        if seen[point]:
            total += math.log(_odds(animals, place, point, xy[point, 0], xy[point, 1], area))
            count += 1
    return _together(total, count)


@subroutine
def _level_if_merged(
    animals: Animals,
    xy: FloatArray,
    seen: BoolArray,
    area: float,
    fits: FloatArray,
    votes: IntArray,
) -> bool:
    """Say if a pose is made of several animals' points, and then let it fit those nearly alike."""
    count, best_fit, mixed = 0, -FORBIDDEN, 0.0
    for place in range(len(fits)):
        votes[place], best_fit = 0, max(best_fit, fits[place])
    for point in range(len(seen)):
        if not seen[point]:
            continue
        owner, best = 0, _ANYWHERE
        for place in range(len(fits)):
            if fits[place] > -FORBIDDEN:
                odds = _odds(animals, place, point, xy[point, 0], xy[point, 1], area)
                if odds > best:
                    owner, best = place, odds
        votes[owner] += best > 1
        count, mixed = count + 1, mixed + math.log(best)
    if _together(mixed, count) < best_fit + math.log(_SUSPECT):
        return False
    least, owners = max(_MERGED * count, 2), 0
    for place in range(len(fits)):
        owners += votes[place] >= least
    for place in range(len(fits)):
        if owners > 1 and votes[place] >= least:
            fits[place] = best_fit + _TIE_BREAK * (fits[place] - best_fit)
    return owners > 1


@subroutine
def _predict(animals: Animals, place: int, before: int, frame: int, area: float) -> None:
    points, velocity = animals.points[place], animals.velocity[place]
    for time in range(before + 1, frame + 1):
        # An error in the velocity adds up, so a hidden animal's variance grows as the gap squared.
        growth = animals.step[place] * (2 * (time - animals.seen[place]) - 1)
        for point in range(len(points)):
            for which in range(2):
                guess = points[point, which]
                guess[0], guess[1] = guess[0] + velocity[0], guess[1] + velocity[1]
                guess[2] = min(guess[2], _ON_THE_BODY * area) + growth
        velocity[0], velocity[1] = _DAMPING * velocity[0], _DAMPING * velocity[1]


@subroutine
def _update(animals: Animals, place: int, xy: FloatArray, own: BoolArray, area: float) -> None:
    """Move the body by its points' robust mean residual, and put those points where they are."""
    points, count = animals.points[place], 0
    shift_x, shift_y, weights, misfit, moved = 0.0, 0.0, 1 / (_ON_THE_BODY * area), 0.0, 0.0
    for point in range(len(own)):
        if not own[point]:
            continue
        guesses, x, y = points[point], xy[point, 0], xy[point, 1]
        now, before = _density(guesses[0], x, y, area, 0), _density(guesses[1], x, y, area, 0)
        back = _JUMPS_BACK * before > max(now, 1)
        guess = guesses[1] if back else guesses[0]
        square = (x - guess[0]) ** 2 + (y - guess[1]) ** 2
        weight = 1 / (2 * guess[2] + square)
        shift_x, shift_y = shift_x + weight * (x - guess[0]), shift_y + weight * (y - guess[1])
        weights, misfit, count = weights + weight, misfit + 2 * square * weight, count + 1
        moved += 1 if back else now / (now + 4 * _ANYWHERE)
        if now < 1 or back:
            for part in range(3):
                guesses[1, part] = guesses[0, part]
        guesses[0, 0], guesses[0, 1], guesses[0, 2] = x, y, 0
    if not count:
        return
    # A pose that fits nowhere may be a fault, and says little of how the body moves.
    shift_x, shift_y = (moved / count / weights) * shift_x, (moved / count / weights) * shift_y
    for point in range(len(own)):
        for which in range(own[point], 2):
            points[point, which, 0] += shift_x
            points[point, which, 1] += shift_y
            points[point, which, 2] += _HIDDEN_STEP * area
    animals.velocity[place, 0] += _VELOCITY_GAIN * shift_x
    animals.velocity[place, 1] += _VELOCITY_GAIN * shift_y
    # Under Student's t of the right scale, the misfit averages 1.
    step = animals.step[place] * math.exp(_STEP_GAIN * (misfit / count - 1))
    animals.step[place] = min(max(step, _LEAST_STEP * area), _ON_THE_BODY * area)


@subroutine
def _longest_away(animals: Animals) -> int:
    longest = 0
    for place in range(len(animals.seen)):
        if animals.seen[place] < animals.seen[longest]:
            longest = place
    return longest


@subroutine
def _admit(animals: Animals, place: int, xy: FloatArray, seen: BoolArray, area: float) -> None:
    x, y, count = 0.0, 0.0, 0
    for point in range(len(seen)):
        if seen[point]:
            x, y, count = x + xy[point, 0], y + xy[point, 1], count + 1
    for point in range(len(seen)):
        for which in range(2):
            guess = animals.points[place, point, which]
            if seen[point] and which == 0:
                guess[0], guess[1], guess[2] = xy[point, 0], xy[point, 1], 0
            else:
                guess[0], guess[1], guess[2] = x / count, y / count, _ON_THE_BODY * area
    animals.velocity[place, 0], animals.velocity[place, 1] = 0, 0
    animals.step[place] = _FIRST_STEP * area
    animals.track[place], animals.earlier[place] = -1, -1


@subroutine
def _assign(costs: FloatArray, rows: int, work: FloatArray, links: IntArray) -> None:
    """Give each of the first ``rows`` a column, at the least total cost (the Hungarian method).

    Afterwards ``links[0]`` has each column's row, or -1. Both scratch arrays are (3, columns + 1).
    """
    columns = costs.shape[1]
    row_price, column_price, distance = work[0], work[1], work[2]
    owner, previous, reached = links[0], links[1], links[2]
    for column in range(columns + 1):
        row_price[column], column_price[column], owner[column] = 0, 0, -1
    for row in range(rows):
        for column in range(columns + 1):
            distance[column], reached[column] = 1e30, 0
        owner[columns], at = row, columns
        while owner[at] >= 0:
            reached[at], holder, least, nearest = 1, owner[at], 1e30, 0
            for column in range(columns):
                if not reached[column]:
                    reduced = costs[holder, column] - row_price[holder] - column_price[column]
                    if reduced < distance[column]:
                        distance[column], previous[column] = reduced, at
                    if distance[column] < least:
                        least, nearest = distance[column], column
            for column in range(columns + 1):
                if reached[column]:
                    row_price[owner[column]] += least
                    column_price[column] -= least
                else:
                    distance[column] -= least
            at = nearest
        while at != columns:
            owner[at], at = owner[previous[at]], previous[at]


@subroutine
def _link_cost(
    animals: Animals, place: int, track: int, frame: int, fit: float, switch: float
) -> float:
    if track < 0 or animals.track[place] < 0:
        return -fit
    if track == animals.track[place]:  # It may have leapt, the likelier the longer it was away.
        return min(-fit, _LEAP - math.log(1 + frame - animals.seen[place]))
    if track == animals.earlier[place]:
        return min(switch, math.log(1 + frame - animals.changed[place])) - fit
    return switch - fit


@subroutine
def _compare(
    animals: Animals, fits: FloatArray, owners: IntArray, row: int, place: int
) -> tuple[int, float]:
    """Return the animal with which a pose could best be exchanged, and the log odds against it."""
    rival, least = -1, FORBIDDEN
    for other in range(len(animals.number)):
        if other == place or animals.number[other] < 0:
            continue
        kept, exchanged = max(fits[row, place], -_LEAP), fits[row, other]
        if owners[other] >= 0:
            kept += max(fits[owners[other], other], -_LEAP)
            exchanged += fits[owners[other], place]
        if exchanged > 0 and kept - exchanged < least:
            rival, least = animals.number[other], kept - exchanged
    return rival, least


@kernel
def follow(
    xy: FloatArray,
    seen: BoolArray,
    frames: IntArray,
    tracks: IntArray,
    size: float,
    switch: float,
    animals: Animals,
    found: Matches,
) -> None:
    """Match poses, in order of ``frames``, to ``animals``, which are updated. Fills ``found``.

    ``switch`` is what it costs an animal to leave its track. There must be at least twice as many
    places as poses in any frame, and each pose must have a point that is ``seen``.
    """
    places, points, area = len(animals.number), seen.shape[1], size * size
    most = places // 2
    fits, costs = np.empty((most, places)), np.empty((most, places + most))
    work, links = np.empty((3, places + most + 1)), np.empty((3, places + most + 1), np.int64)
    own, owners = np.empty((most, points), np.bool_), links[0]
    merged = np.empty(most, np.bool_)
    alive, votes = np.empty(places, np.bool_), np.empty(places, np.int64)
    before, count = frames[0] - MEMORY, 0
    for place in range(places):
        if animals.number[place] >= 0:
            before, count = max(before, animals.seen[place]), max(count, animals.number[place] + 1)
    start = 0
    while start < len(frames):
        frame, rows = frames[start], 1
        while start + rows < len(frames) and frames[start + rows] == frame:
            rows += 1
        for place in range(places):
            alive[place] = animals.number[place] >= 0 and frame - animals.seen[place] <= MEMORY
            if alive[place]:
                _predict(animals, place, before, frame, area)
        for row in range(rows):
            at, newcomer = start + row, DECIDED
            for place in range(places):
                fits[row, place], costs[row, place] = -FORBIDDEN, FORBIDDEN
                if alive[place]:
                    fits[row, place] = _fit(animals, place, xy[at], seen[at], area)
            merged[row] = _level_if_merged(animals, xy[at], seen[at], area, fits[row], votes)
            for place in range(places):
                if alive[place]:
                    fit = fits[row, place]
                    costs[row, place] = _link_cost(animals, place, tracks[at], frame, fit, switch)
                    if 0 <= tracks[at] == animals.track[place]:
                        newcomer = _LEAP
            for column in range(most):
                costs[row, places + column] = newcomer if column == row else FORBIDDEN
        _assign(costs, rows, work, links)

        for place in range(places):
            row = owners[place]
            if row < 0:
                continue
            at = start + row
            found.fit[at] = max(fits[row, place], -_LEAP)
            found.rival[at], found.margin[at] = _compare(animals, fits, owners, row, place)
            for point in range(points):
                x, y, best = xy[at, point, 0], xy[at, point, 1], 0.0
                for other in range(places):
                    if other != place and fits[row, other] > -FORBIDDEN:
                        best = max(best, _odds(animals, other, point, x, y, area))
                mine = max(_density(animals.points[place, point, 0], x, y, area, 0), _UNCLAIMED)
                foreign = best > mine * (1 if merged[row] else _SUSPECT)
                own[row, point] = seen[at, point] and not foreign
                found.foreign[at, point] = seen[at, point] and foreign

        for column in range(places + rows):
            row = owners[column]
            if row < 0:
                continue
            at, place = start + row, column
            if column < places:
                _update(animals, place, xy[at], own[row], area)
            else:
                place = _longest_away(animals)
                _admit(animals, place, xy[at], seen[at], area)
                animals.number[place], count = count, count + 1
            if tracks[at] >= 0 and tracks[at] != animals.track[place]:
                animals.earlier[place], animals.changed[place] = animals.track[place], frame
                animals.track[place] = tracks[at]
            animals.seen[place], found.animal[at] = frame, animals.number[place]
        before, start = frame, start + rows


@kernel
def thread(
    frames: IntArray, tracks: IntArray, animals: IntArray, count: int, threads: IntArray
) -> None:
    """Permute ``count`` tracks in each frame, so that every animal stays in the one it began in.

    Rows are in order of ``frames``, and an animal of -1 is an empty row. Fills ``threads``.
    """
    of_track, holder, owner = np.arange(count), np.arange(count), np.full(count, -1)
    wanted = np.full(len(frames), -1)
    start = 0
    while start < len(frames):
        stop = start
        while stop < len(frames) and frames[stop] == frames[start]:
            animal, track = animals[stop], tracks[stop]
            if animal >= 0 and wanted[animal] >= 0 and owner[wanted[animal]] == animal:
                mine, given_up = wanted[animal], of_track[track]
                other = holder[mine]
                of_track[other], holder[given_up] = given_up, other
                of_track[track], holder[mine] = mine, track
            stop += 1
        for row in range(start, stop):
            threads[row] = of_track[tracks[row]]
            if animals[row] >= 0:
                wanted[animals[row]], owner[threads[row]] = threads[row], animals[row]
        start = stop
