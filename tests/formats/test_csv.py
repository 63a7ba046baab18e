import csv
import re
from dataclasses import replace

import numpy as np
import pytest
from pose_files import (
    NAMES,
    dlc_text,
    expected,
    random_values,
    refusal,
    repaired,
    saved,
    stacked,
    written,
)

from poseprior import io
from poseprior.errors import PosepriorError
from poseprior.io.patching import csv_text
from poseprior.poses import Poses

VALUES = random_values()
CLEAN = dlc_text(VALUES)
FLAT = "frame,note,nose_x,nose_y,nose_likelihood,tail_x,tail_y,tail_likelihood\n"


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def quoted(line):
    return ",".join(f'"{cell}"' for cell in line.split(","))


def with_line(place, line):
    lines = CLEAN.splitlines(keepends=True)
    return "".join([*lines[:place], line + "\n", *lines[place:]])


RESAVINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip("\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "quotes": each_line(quoted),
    "spaces": CLEAN.replace(",", ", "),
    "title": "Mouse 3, day 2\n\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "blank lines": CLEAN.replace("\n", "\n\n"),
    "row of separators": with_line(5, "," * 9),
    "spare columns": each_line(lambda line: line + ",,"),
    "capitals": re.sub("scorer|bodyparts|coords|x|y,|likelihood", lambda m: m[0].upper(), CLEAN),
    "merged cells": CLEAN.replace("nose,nose,nose", "nose,,"),
    "empty cells dropped": each_line(lambda line: line.rstrip(",")),
    "NA": CLEAN.replace(",,,", ",NA,#N/A,nan"),
    "named index": with_line(3, "frame" + "," * 9),
    "no index": each_line(lambda line: line.partition(",")[2]),
    "second index": each_line(lambda line: "7," + line),
}


@pytest.mark.parametrize("block_bytes", [90, csv_text.BLOCK_BYTES])
@pytest.mark.parametrize("name", RESAVINGS)
def test_a_resaved_file_reads_as_the_clean_one(tmp_path, monkeypatch, name, block_bytes):
    monkeypatch.setattr(csv_text, "BLOCK_BYTES", block_bytes)
    path = written(tmp_path / "a.csv", RESAVINGS[name])
    poses = io.load(path)
    np.testing.assert_array_equal(stacked(poses), VALUES[:, 0])
    assert (poses.names, poses.frames.tolist()) == (NAMES, list(range(6)))
    assert saved(poses).read_bytes() == path.read_bytes()

    output = saved(repaired(poses))
    np.testing.assert_array_equal(stacked(io.load(output)), expected(VALUES[:, 0]))
    for mark in (b"\n", b"\r", b"\xef"):
        assert output.read_bytes().count(mark) == path.read_bytes().count(mark)
    assert (b"." in output.read_bytes()) == (b"." in path.read_bytes())


@pytest.mark.parametrize("block_bytes", [1, 14, 1000])
def test_only_changed_cells_are_respelt(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(csv_text, "BLOCK_BYTES", block_bytes)
    rows = '4,"a, ""b""\nc",1.50,2e1,0.90,-1,-1,0\n5,=A1,3,4,1,0,0,0\n6,5" tall,3,4,1,NaN,NaN,1\n'
    poses = io.load(written(tmp_path / "a.csv", FLAT + rows))
    assert poses.present.tolist() == [[True, False]] * 3
    poses.xy[0, 0, 1] = 21.5
    assert saved(poses).read_text() == FLAT + rows.replace("2e1", "21.5")


def test_float32_copies_change_nothing(tmp_path):
    poses = io.load(written(tmp_path / "a.csv", CLEAN))
    small = replace(poses, xy=poses.xy.astype("f4"), scores=poses.scores.astype("f4"))
    assert saved(small).read_text() == CLEAN


def test_labels_keep_their_gaps(tmp_path):
    images = [f"labeled-data\\day 1\\{number}.png" for number in range(6)]
    poses = io.load(written(tmp_path / "a.csv", dlc_text(VALUES[..., :2], images)))
    assert (poses.labels, poses.scores, poses.frames) == (True, None, None)
    assert poses.images[2] == "labeled-data/day 1/2.png"
    np.testing.assert_array_equal(io.load(saved(repaired(poses))).xy, poses.xy + 1.5)


def test_a_clip_that_starts_empty_keeps_its_first_frame(tmp_path):
    values = VALUES.copy()
    values[0] = np.nan
    assert io.load(written(tmp_path / "a.csv", dlc_text(values))).frames.tolist() == [*range(6)]


def test_lightning_pose_split_column_passes_through(tmp_path):
    ends = [",set", ",", ",", *[",train"] * 6]
    text = "".join(a + b + "\n" for a, b in zip(CLEAN.splitlines(), ends, strict=True))
    output = saved(repaired(io.load(written(tmp_path / "a.csv", text))))
    assert [row[-1] for row in csv.reader(output.read_text().splitlines())][3:] == ["train"] * 6


def test_concatenated_videos_get_their_own_tracks(tmp_path):
    text = dlc_text(random_values(animals=2), [0, 1, 0, 1, 2, 3])
    assert io.load(written(tmp_path / "a.csv", text)).tracks.tolist() == [0, 1] * 2 + [2, 3] * 4


@pytest.mark.parametrize(
    ("index", "frames"),
    [
        (["0", "0.04", "0.08", "0.12", "0.16", "0.2"], [0, 1, 2, 3, 4, 5]),
        (["0:00.0", "0:00.1", "0:00.2", "0:00.3", "0:00.4", "0:00.5"], [0, 1, 2, 3, 4, 5]),
        (["998", "999", '"1,000"', '"1,001"', '"1,002"', '"1,003"'], [*range(998, 1004)]),
        (["5.0", "6.0", "9.0", "10.0", "11.0", "12.0"], [5, 6, 9, 10, 11, 12]),
    ],
)
def test_indexes_of_video(tmp_path, index, frames):
    assert io.load(written(tmp_path / "a.csv", dlc_text(VALUES, index))).frames.tolist() == frames


def test_long_tables_tell_videos_animals_and_labels_apart(tmp_path):
    text = (
        "video,track,frame_idx,instance.score,a.x,a.y,a.score\n"
        "one,f,0,0.9,1,2,0.5\none,f,0,,1,2,\none,,0,0.9,1,2,0.5\ntwo,f,0,0.9,1,2,0.5\n"
    )
    poses = io.load(written(tmp_path / "a.csv", text))
    assert poses.tracks.tolist() == [-1, 0, -1, 1]
    assert poses.locked.tolist() == [False, True, False, False]
    assert saved(repaired(poses)).read_text() == text.replace("1,2,0.5", "2.5,3.5,0.5")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty file"),
        (CLEAN[:40], "cut off"),
        (CLEAN[: CLEAN.index("likelihood,x,y") + 15], "part of a header: the file is cut off"),
        (FLAT[:30], "part of a header: the file is cut off"),
        ("frame,X#wcentroid (cm),midline_x,midline_y,poseX0,poseY0\n0,1,2,3,4,5\n", "TRex"),
        (CLEAN[:-70], "line 9: expected 10 cells, found 7: the file is cut off"),
        (CLEAN[:-70] + "\n", "cut off"),
        (CLEAN[: CLEAN.rindex(",") + 1], "cut off"),
        ("".join(CLEAN.splitlines(keepends=True)[:3]), "found none"),
        (with_line(4, "9" + ",1" * 8), "line 5: expected 10 cells, found 9"),
        (with_line(4, "9" + ",1" * 10), "line 5: expected 10 cells, found 11"),
        (with_line(9, "Total" + ",1" * 9), "found 'Total'"),
        (FLAT + "\n0,,1,2,1,#DIV/0!,4,1\n", "line 3: expected a number such as 12.5, found '#DIV"),
        (FLAT + '0,,"1,234",2,1,3,4,1\n', "found '1,234'"),
        ((FLAT + "0,,").replace(",", ";") + "1.234;2,5;0,9;3,5;4;1\n", "found '1.234'"),
        ((FLAT + "0,,").replace(",", ";") + "2.804.508;2.5;0.9;3;4;1\n", "thousands"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (CLEAN.replace("tail", "Rücken").encode("cp1252"), "UTF-8"),
        (CLEAN.replace("likelihood", "z"), "found 3D"),
        (CLEAN.replace("tail", "nose"), "found several"),
        ("a_x,a_y,b_x,b_score\n1,2,3,4\n", "only one of them"),
        ("," * 200_000, "at most 100,000 columns"),
        ("weight,age\n1,2\n", "found 'weight,age'"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_files_are_refused_with_their_cause(tmp_path, text, cause):
    assert cause in refusal(written(tmp_path / "a.csv", text))


@pytest.mark.parametrize("name", ["walk.MP4", "tiger.jpg"])
def test_footage_is_pointed_to_detect(tmp_path, name):
    assert "poseprior detect" in refusal(written(tmp_path / name, "pixels"))


def test_thousands_separators_before_a_decimal_mark(tmp_path):
    text = FLAT.replace(",", ";") + "0;;1.234,5;2,5;0,9;3;4;1\n"
    assert io.load(written(tmp_path / "a.csv", text)).xy[0, 0].tolist() == [1234.5, 2.5]


def test_pieces_are_whole_frames_and_can_be_saved_cut_anywhere(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_text, "BLOCK_BYTES", 2000)
    values = random_values(50, animals=3)
    path = written(tmp_path / "a.csv", dlc_text(values))
    pieces = list(io.pieces(path, 40))
    assert [len(piece) for piece in pieces] == [42, 42, 42, 24]
    assert np.concatenate([piece.frames for piece in pieces]).tolist() == sorted([*range(50)] * 3)
    whole = repaired(io.load(path))
    io.save_pieces(
        path, (whole.take(slice(at, at + 7)) for at in range(0, 150, 7)), tmp_path / "b.csv"
    )
    assert (tmp_path / "b.csv").read_text() == dlc_text(expected(values))


def test_saving_pulls_pieces_only_as_it_writes(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_text, "BLOCK_BYTES", 2000)
    path = written(tmp_path / "a.csv", dlc_text(random_values(500)))
    sizes = []

    def watched():
        for piece in io.pieces(path, 100):
            sizes.append(sum(draft.stat().st_size for draft in tmp_path.glob(".poseprior*")))
            yield piece

    io.save_pieces(path, watched(), tmp_path / "b.csv")
    assert sizes[-1] > path.stat().st_size / 2


@pytest.mark.parametrize("rows", [[0, 1, 2], [0, 1, 2, 3, 4, 5, 5]])
def test_other_rows_than_were_loaded_leave_the_target_alone(tmp_path, rows):
    poses = io.load(written(tmp_path / "a.csv", CLEAN))
    target = written(tmp_path / "b.csv", "earlier")
    with pytest.raises(PosepriorError, match="keep every row"):
        io.save(poses.take(np.array(rows)), target)
    assert target.read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("name", "cause"), [("a.csv", "is an input"), ("b.h5", "format of")])
def test_wrong_targets_are_refused(tmp_path, name, cause):
    poses = io.load(written(tmp_path / "a.csv", CLEAN))
    with pytest.raises(PosepriorError, match=cause):
        io.save(repaired(poses), tmp_path / name)
    assert (tmp_path / "a.csv").read_text() == CLEAN


def test_new_files_keep_frames_tracks_and_names(tmp_path):
    values = random_values(3)[:, 0]
    frames, tracks = np.array([4, 4, 9]), np.array([1, 0, 1])
    poses = Poses(values[..., :2], values[..., 2], NAMES, frames, tracks, ("a,b", "c"))
    io.save(poses, tmp_path / "new.csv")
    again = io.load(tmp_path / "new.csv")
    assert (again.names, again.track_names) == (NAMES, ("a,b", "c"))
    assert again.frames.tolist() == [4, 4, 9, 9]
    np.testing.assert_array_equal(stacked(again)[[1, 0, 3]], values)
    assert not again.present[2].any()


def test_a_batch_takes_poses_and_damaged_files_only(tmp_path):
    wanted = {"a.csv": CLEAN, "b.CSV": CLEAN[:30], "c.csv": "", "d.json": "[{", "e.h5": "junk"}
    others = {"f.csv": "x,y\n1,2\n", "g.json": {"fps": 30}, "h.mp4": "", "i.txt": "notes"}
    for name, content in (wanted | others).items():
        assert io.recognised(written(tmp_path / name, content)) == (name in wanted), name
    assert not io.recognised(tmp_path)
