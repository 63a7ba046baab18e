"""What the report holds, read without a browser."""

import base64
import gzip
import html
import json
import re
from dataclasses import replace
from enum import IntEnum

import numpy as np
import pytest
from PIL import Image
from report.planted import PASSED, as_stills, film, left_undecided, refinement, together, walk

import poseprior
from poseprior.errors import PosepriorError
from poseprior.poses import Poses, Reason
from poseprior.refine.settings import Settings
from poseprior.report import page, style, write_report

OUTLIER = (40, 24, Reason.OUTLIER, (150, 0))


def written(tmp_path, refinements, **options):
    write_report(refinements, tmp_path / "report.html", **options)
    return (tmp_path / "report.html").read_text("utf-8")


def unsqueezed(text, element):
    return gzip.decompress(base64.b64decode(re.search(f'id="{element}"[^>]*>([^<]*)', text)[1]))


def facts(text, number=0):
    return json.loads(unsqueezed(text, f"file-{number}").partition(b"\n")[0])


def words(text):
    body = text[text.index("<body") : text.index("<script")]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_the_summary_comes_first_and_the_methods_last(tmp_path):
    faults = [OUTLIER, (slice(5, 8), 3, Reason.FILLED, 0)]
    text = words(written(tmp_path, {"dog.csv": refinement(walk(), faults, seed=7)}))
    expected = [
        "Repaired 4 of 4,200 points in 120 poses",
        "Self-check passed",
        PASSED.verdict,
        "front_left_paw",
        f"refined with poseprior {poseprior.__version__} (method bayes, species dog, seed 7)",
        "limb swaps 0, outliers 1, gaps 3",
    ]
    places = [text.index(part) for part in expected]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("checks", "heading"),
    [
        ((PASSED, replace(PASSED, trust=0.0)), "does not fit"),
        ((replace(PASSED, trust=0.5),), "only in part"),
        ((replace(PASSED, error=np.nan, trust=0.1),), "No self-check was made"),
        ((), "No self-check was made"),
    ],
)
def test_the_worst_body_decides_the_verdict(tmp_path, checks, heading):
    text = words(written(tmp_path, {"dog.csv": refinement(walk(20), checks=checks)}))
    assert heading in text
    assert "Self-check passed" not in text


def test_the_methods_say_what_was_turned_off(tmp_path):
    usual = words(written(tmp_path, {"a": refinement(walk(20), **Settings().record())}))
    assert "(method bayes, species generic, seed 0)" in usual
    assert "replaced by the estimated probability" in usual
    settings = Settings.of(repair="swaps,gaps", keep="nose", keep_scores=True).record()
    text = words(written(tmp_path, {"a": refinement(walk(20), **settings)}))
    assert "repairing swaps and gaps, never changing nose)" in text
    assert "All points kept the detector's scores." in text
    assert "replaced by the estimated probability" not in text


def test_the_methods_name_every_source_and_every_lowered_score(tmp_path):
    refined = refinement(walk(20), footage="a.mp4", ensemble=["a", "b", "c"], joined_views=2)
    left_undecided(refined, slice(3, 7), 0, rejected=True)
    paragraph = re.search("<blockquote.*</blockquote>", written(tmp_path, {"a": refined}))[0]
    for part in ("the footage", "3 detectors", "one of 2 cameras", "4 points that seemed wrong"):
        assert part in paragraph


def test_pieces_give_the_same_page_as_the_whole(tmp_path):
    whole = refinement(together({"a": walk(), "b": walk(seed=1)}), [OUTLIER], jitter=3)
    cuts = [slice(0, 33), slice(33, 34), slice(34, None)]
    in_pieces = written(tmp_path, {"pair.h5": lambda: map(whole.take, cuts)})
    assert in_pieces == written(tmp_path, {"pair.h5": whole})


def test_one_long_fault_is_listed_once_and_the_largest_first(tmp_path):
    faults = [(slice(10, 70), 5, Reason.OUTLIER, (0, 60)), (90, 24, Reason.SWAP, (0, 200))]
    events = facts(written(tmp_path, {"dog.csv": refinement(walk(), faults)}))["events"]
    assert [event["keypoint"] for event in events] == [24, 5]
    assert events[0]["step"] == 90
    assert 10 <= events[1]["step"] < 70


def test_a_batch_that_does_not_fit_keeps_the_files_that_need_a_look(tmp_path, monkeypatch):
    calm = refinement(walk(40), jitter=1)
    files = {f"calm{number}.csv": calm for number in range(30)}
    files["changed.csv"] = refinement(walk(41), [OUTLIER], jitter=1)
    files["misfit.csv"] = replace(calm, checks=(replace(PASSED, trust=0.0),))
    limit = len(written(tmp_path, files)) - 100_000
    monkeypatch.setattr(page, "LARGEST_PAGE", limit)
    monkeypatch.setattr(page, "_BYTES_OF_TEXT", 0)
    monkeypatch.setattr(page, "_MOST_SECTIONS", 8)
    text = written(tmp_path, files)
    assert len(text) <= limit
    assert all(name in words(text) for name in files)
    held = re.findall(r'data-file="\d+">([^<]*)', text)
    assert held[:2] == ["misfit.csv", "changed.csv"]
    assert len(held) < len(files)
    assert list(json.loads(unsqueezed(text, "relabel-lists"))) == list(files)


def test_a_file_without_rows_still_gets_its_summary(tmp_path):
    text = written(tmp_path, {"empty.csv": refinement(walk(20)).take(slice(0))})
    assert "No animal was found" in words(text)


def test_inputs_that_failed_are_named(tmp_path):
    text = written(tmp_path, {"dog.csv": refinement(walk(20))}, failures=["cat.csv: is empty"])
    assert "1 input could not be refined cat.csv: is empty" in words(text)


def test_a_new_reason_gets_a_mark_in_a_colour_of_its_own():
    more = IntEnum("Reason", [*Reason.__members__, "BAD_LUCK"], start=0)
    marks = style.marks_for(more)
    assert set(marks) == set(more) - {more.KEPT}
    assert marks[more.BAD_LUCK].word == "bad luck"
    assert len({mark.colour for mark in [*marks.values(), style.UNDECIDED]}) == len(marks) + 1


@pytest.mark.parametrize("scale", [0.05, 1, 100])
def test_crossings_are_counted_on_the_files_own_scale(tmp_path, scale):
    refined = refinement(walk(), [OUTLIER, (slice(5, 8), 3, Reason.FILLED, 0)])
    before, after = scale * np.random.default_rng(0).integers(1, 11, (2, 120, 35)) / 10
    refined.original.scores[:], refined.poses.scores[:] = before, after
    before[5:8, 3] = -1
    found = facts(written(tmp_path, {"dog.csv": refined}))
    cutoffs, counts = found["scores"]["cutoffs"], found["counts"]
    assert cutoffs[found["scores"]["usual"]] == pytest.approx(0.6 * scale)
    was, now = (scores.reshape(-1, 1).round(9) >= cutoffs for scores in (before, after))
    assert counts["passing"] == was.sum(axis=0).tolist()
    assert counts["rising"] == (now & ~was).sum(axis=0).tolist()
    assert counts["falling"] == (was & ~now).sum(axis=0).tolist()


def test_undecided_runs_are_each_animals_own_and_are_no_repairs(tmp_path):
    refined = refinement(together({"a": walk(), "b": walk(seed=1)}))
    left_undecided(refined, slice(20, 40, 2), 5, rejected=True)
    left_undecided(refined, slice(41, 47, 2), 5)
    found = facts(written(tmp_path, {"pair.h5": refined}))
    runs = [(event["step"], event["keypoint"], event["length"]) for event in found["events"]]
    assert runs == [(10, 5, 10), (20, 5, 3)]
    totals = [np.sum(counts["marked"], axis=0).tolist() for counts in found["animals"].values()]
    assert totals == [[0] * len(style.MARKS) + [count] for count in (10, 3)]


def test_a_trackers_many_fragments_are_counted_together(tmp_path):
    found = facts(written(tmp_path, {"a": refinement(replace(walk(), tracks=np.arange(120)))}))
    assert (len(found["animals"]), found["counts"]["poses"]) == (24, 120)


def test_a_file_that_poseprior_did_not_write_is_replaced_only_by_force(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    files = {"dog.csv": refinement(walk(20))}
    with pytest.raises(PosepriorError, match="force"):
        written(tmp_path, files)
    assert (tmp_path / "report.html").read_text() == "mine"
    assert written(tmp_path, files, force=True) == written(tmp_path, files)


def test_a_keypoint_that_was_never_refined_says_so(tmp_path):
    refined = refinement(walk(20))
    refined.confidence[:, 0] = np.nan
    text = words(written(tmp_path, {"dog.csv": refined}))
    assert "nose nose (left as it was" in text
    assert text.count("left as it was") == 1


def test_unsure_repairs_are_called_guesses(tmp_path):
    refined = refinement(walk(), [OUTLIER, (slice(5, 8), 3, Reason.FILLED, 0)])
    assert "only a guess" not in words(written(tmp_path, {"dog.csv": refined}))
    refined.confidence[:, 3] = 0.1
    assert "For 3 repaired points, the new" in words(written(tmp_path, {"dog.csv": refined}))


def test_a_small_move_in_a_collapsed_pose_is_not_the_largest_change(tmp_path):
    clip = walk()
    clip.xy[70] *= 0.001
    refined = refinement(clip, [OUTLIER, (70, 3, Reason.OUTLIER, (2, 0))])
    assert [e["step"] for e in facts(written(tmp_path, {"dog.csv": refined}))["events"]] == [40, 70]


def test_no_files_is_an_error(tmp_path):
    with pytest.raises(PosepriorError, match="at least one"):
        write_report({}, tmp_path / "report.html")


def test_only_the_right_images_get_into_the_gallery(tmp_path):
    folder = tmp_path / "images"
    for name, size, colour in [
        ("day1/img1.png", (1280, 720), "red"),
        ("day2/img1.png", (1280, 720), "blue"),
        ("000007.jpg", (1280, 720), "lime"),
        ("shrunk.png", (128, 72), "red"),
        ("../outside.png", (1280, 720), "red"),
    ]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, colour).save(folder / name)
    (folder / "broken.png").write_text("no picture")
    names = [
        "C:\\lab\\day2\\img1.png",
        "7",
        "img1.png",
        "shrunk.png",
        "../outside.png",
        "broken.png",
    ]
    stills = refinement(as_stills(walk(len(names)), names))
    found = facts(written(tmp_path, {"labels.csv": stills}, images=folder))

    def strongest_channel(picture):
        (tmp_path / "thumbnail.jpg").write_bytes(base64.b64decode(picture["jpeg"]))
        return np.asarray(Image.open(tmp_path / "thumbnail.jpg"))[0, 0].argmax()

    assert {row: strongest_channel(p) for row, p in found["pictures"].items()} == {"0": 2, "1": 1}
    caveats = " ".join(found["caveats"])
    assert "2 poses: the image is not in the folder" in caveats
    assert "another image or size" in caveats
    assert "cannot be read" in caveats


def test_a_long_video_has_pictures_of_each_change_and_of_its_own_animal_nearby(tmp_path):
    pair = together({"Rex": walk(600), "Fido": walk(600, seed=1)})
    pair.xy[:] /= 8
    faults = [(2 * 100, 24, Reason.OUTLIER, (30, 0)), (2 * 500 + 1, 3, Reason.SWAP, (9, 0))]
    files = {"pair.h5": refinement(pair, faults)}
    found = facts(
        written(tmp_path, files, footage={"pair.h5": film(tmp_path / "a.mp4", 600, (160, 90))})
    )
    rows = set(map(int, found["pictures"]))
    assert len(rows) == 400
    assert rows >= {*range(100, 300, 2), *range(901, 1101, 2), *found["relabel"]["rows"]}
    assert "around the largest changes" in found["caveats"][0]


def test_footage_that_cannot_be_shown_is_explained(tmp_path):
    files = {"dog.csv": refinement(walk(12))}
    (tmp_path / "broken.mp4").write_text("no video")
    for footage, why in {
        tmp_path / "broken.mp4": "12 poses: the footage cannot be read",
        film(tmp_path / "small.mp4", size=(64, 36)): "another image or size",
    }.items():
        found = facts(written(tmp_path, files, footage={"dog.csv": footage}))
        assert (found["pictures"], why in found["caveats"][0]) == ({}, True)
    with pytest.raises(PosepriorError, match=r"\(dog\.csv\), found 'cat\.csv'"):
        written(tmp_path, files, footage={"cat.csv": footage})


def test_an_array_with_no_frames_scores_or_names_is_reported(tmp_path):
    bare = Poses(np.random.default_rng(0).uniform(0, 200, (12, 15, 2)))
    found = facts(written(tmp_path, {"array": refinement(bare, scheme="atrw")}))
    assert (found["video"], found["labelWord"], len(found["names"])) == (False, "pose", 15)
