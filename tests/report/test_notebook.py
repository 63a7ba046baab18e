"""A result as a notebook shows it: a table of changes, and traces."""

import numpy as np
import pytest
from matplotlib import pyplot as plt
from report.planted import as_stills, left_undecided, refinement, switched_back, together, walk

import poseprior
from poseprior.errors import PosepriorError
from poseprior.poses import Reason
from poseprior.result import Result

NAMES = walk(2).names
FAULTS = [(41, 24, Reason.OUTLIER, (150, 0)), (slice(5, 10, 2), 3, Reason.FILLED, 0)]


@pytest.fixture
def pair():
    refined = refinement(together({"Rex": walk(60), "Fido": walk(60, seed=1)}), FAULTS, jitter=0.5)
    left_undecided(refined, 100, 0, rejected=True)
    left_undecided(refined, 102, 1)
    yield Result(**vars(refined))
    plt.close("all")


def lines(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines}


def test_a_result_prints_as_a_short_summary(pair):
    assert repr(pair).splitlines() == [
        "Result: 120 rows of 35 keypoints",
        *pair.summary().splitlines(),
    ]


def test_changes_has_a_row_for_each_repair_and_each_doubt(pair):
    table = pair.changes()
    assert table.select("frame", "animal", "keypoint", "reason", "action").rows() == [
        *((frame, "Fido", NAMES[3], "filled", "repaired") for frame in (2, 3, 4)),
        (20, "Fido", NAMES[24], "outlier", "repaired"),
        (50, "Rex", NAMES[0], "outlier", "rejected"),
        (51, "Rex", NAMES[1], "outlier", "flagged"),
    ]
    filled, moved, rejected = (table.row(place, named=True) for place in (0, 3, 4))
    assert filled["x_before"] is filled["distance"] is None
    assert [moved["x_before"], moved["y_before"]] == pair.original.xy[41, 24].tolist()
    assert [moved["x_after"], moved["y_after"]] == pair.xy[moved["row"], 24].tolist()
    assert moved["distance"] == pytest.approx(150, abs=2)
    assert (rejected["score_before"], rejected["score_after"]) == (1, 0.05)


@pytest.mark.parametrize("slots", [True, False])
def test_a_switch_between_animals_is_not_taken_for_a_leap_of_each_point(slots):
    result = switched_back(slots)
    table = result.changes()
    back = table.filter(action="retracked")
    assert set(back["frame"]) == set(range(20, 30))
    assert set(back.select("animal", "animal_before").rows()) == {("Rex", "Fido"), ("Fido", "Rex")}
    assert table["distance"].max() < 200
    nose = table.filter(frame=25, animal="Rex", keypoint="nose")
    assert nose.select("reason", "action").rows() == [("outlier", "repaired")]
    assert f"Repaired {len(table.filter(action='repaired'))} of" in result.summary()

    drawn = lines(result.plot("tail_end", animal="Rex").axes[1])
    plt.close("all")
    apart = np.abs(drawn["before"] - drawn["after"])[:, 1] > 500
    assert np.flatnonzero(apart).tolist() == drawn["identity"][:, 0].tolist() == [*range(20, 30)]


def test_a_rejected_point_that_changed_slots_is_still_rejected_in_the_side_file(tmp_path):
    result = poseprior.refine(poseprior.save(switched_back(True).original, tmp_path / "in.csv"))
    result.poses.xy[44, 5] = result.original.xy[45, 5]
    result.reasons[44, 5] = Reason.OUTLIER
    stored = poseprior.load_refinement(poseprior.save(result, tmp_path / "pair.csv"))
    table = Result(**vars(stored)).changes()
    assert table.filter(row=44, keypoint=NAMES[5])["action"].to_list() == ["rejected"]


def test_stills_with_no_changes_give_an_empty_table_of_the_same_kind():
    stills = as_stills(walk(3), ["a.png", "b.png", "c.png"])
    calm, changed = (
        Result(**vars(refinement(stills, faults))).changes()
        for faults in ([], [(1, *FAULTS[0][1:])])
    )
    assert (len(calm), calm.schema) == (0, changed.schema)
    assert changed["image"].to_list() == ["b.png"]


def test_plot_starts_with_the_most_repaired_animal_and_keypoints(pair):
    figure = pair.plot()
    assert figure.get_suptitle() == "Fido"
    assert [axes.get_title() for axes in figure.axes[:4:2]] == [NAMES[3], NAMES[24]]
    drawn = lines(figure.axes[2])
    np.testing.assert_array_equal(drawn["before"].T, [range(60), pair.original.xy[1::2, 24, 0]])
    np.testing.assert_array_equal(drawn["after"].T, [range(60), pair.xy[1::2, 24, 0]])
    assert drawn["outlier"].tolist() == [[20, pair.original.xy[41, 24, 0]]]


def test_plot_takes_a_choice_and_names_what_there_is(pair):
    _, down = pair.plot("nose", animal="Rex", frames=(45, 54)).axes
    np.testing.assert_array_equal(lines(down)["after"].T, [range(45, 55), pair.xy[90:110:2, 0, 1]])
    assert lines(down)["undecided"][:, 0].tolist() == [50]
    for choice, message in [
        ({"keypoints": ["beak"]}, "one of nose, .* found 'beak'"),
        ({"animal": "Spot"}, "one of Rex, Fido"),
        ({"frames": (70, 80)}, "none in frames 70 to 80"),
    ]:
        with pytest.raises(PosepriorError, match=message):
            pair.plot(**choice)


def test_plot_shows_how_far_stills_moved_and_a_rejected_point_over_the_fills():
    faults = [(1, *FAULTS[0][1:]), (0, 24, Reason.FILLED, 0)]
    stills = refinement(as_stills(walk(3), list("abc")), faults)
    left_undecided(stills, 2, 24, rejected=True)
    figure = Result(**vars(stills)).plot(NAMES[24])
    drawn = lines(figure.axes[0])
    assert drawn["outlier"][0] == pytest.approx([1, 150])
    assert drawn["undecided"].tolist() == [[2, 0]]
    assert list(drawn) == ["not repaired", "filled", "undecided", "outlier"]
    plt.close(figure)
