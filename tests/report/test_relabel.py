from dataclasses import replace

import numpy as np
from report.planted import as_stills, refinement, together, walk

from poseprior.poses import Reason
from poseprior.report import frames_to_relabel


def test_the_least_plausible_frames_are_listed_but_not_their_neighbours():
    plausibility = np.linspace(0.05, 1, 600)
    plausibility[[300, 301, 302, 500]] = 0.001, 0.002, 0.003, 0.004
    frames = frames_to_relabel(refinement(walk(600), plausibility=plausibility), count=6)
    assert len(frames) == 6
    assert frames[0] == 300
    assert 500 in frames
    assert not {301, 302} & set(frames)


def test_a_plausible_frame_is_not_listed_to_make_up_the_number():
    plausibility = np.full(600, 0.65)
    assert frames_to_relabel(refinement(walk(600), plausibility=plausibility)) == []
    plausibility[[100, 400]] = 0.01, 0.1
    assert frames_to_relabel(refinement(walk(600), plausibility=plausibility)) == [100, 400]


def test_a_different_shape_beats_a_repeat_of_a_worse_one():
    stills = as_stills(walk(40), [f"{number}.png" for number in range(40)])
    stills.xy[:] = stills.xy[0] + 10 * np.arange(40)[:, None, None]
    stills.xy[4, :, 0] *= -1
    ranked = refinement(stills, plausibility=np.linspace(0, 1, 40))
    assert frames_to_relabel(ranked, count=2) == ["0.png", "4.png"]


def test_frames_are_the_files_own_numbers_and_come_once_for_all_animals():
    clip = replace(walk(100), frames=np.arange(1000, 1100))
    frames = frames_to_relabel(
        refinement(together({"a": clip, "b": clip}), plausibility=np.zeros(200))
    )
    assert len(frames) == len(set(frames)) == 10
    assert all(type(frame) is int and 1000 <= frame < 1100 for frame in frames)


def test_frame_zero_and_frames_with_no_animal_are_never_listed():
    clip = walk(100)
    clip.xy[1:30] = np.nan
    frames = frames_to_relabel(refinement(clip, plausibility=np.linspace(0, 0.2, 100)))
    assert min(frames) == 30


def test_without_plausibility_the_most_changed_come_first():
    faults = [(70, 2, Reason.OUTLIER, (90, 0))]
    unranked = refinement(walk(100), faults, plausibility=np.full(100, np.nan))
    assert frames_to_relabel(unranked)[0] == 70
