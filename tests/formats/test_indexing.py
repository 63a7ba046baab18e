"""Which frame, image and animal a row is."""

import numpy as np
import pandas as pd
import pytest
from pose_files import NAMES, dlc_frame, random_values, refusal, repaired, saved, two_walkers

from poseprior import io
from poseprior.io import memory
from poseprior.io.formats import dlc_h5
from poseprior.io.patching import csv_text

pytestmark = pytest.mark.filterwarnings("ignore:.*[Pp]ickle")

# Most frames are missing, so the median step is two of them.
FRAMES = np.cumsum(np.tile([2, 1, 3, 2, 1, 7, 2, 1, 2, 4], 20)) - 2
SECONDS = FRAMES / 29.97
JITTER = np.random.default_rng(0).uniform(-0.002, 0.002, len(FRAMES))
TIMES = {
    "exact": SECONDS,
    "rounded": SECONDS.round(3),
    "jittered": SECONDS + JITTER,
    "since 1970": SECONDS + 1.7e9,
    "elapsed": pd.to_timedelta(SECONDS, "s"),
    "dates": pd.Timestamp("2024-05-01 13:59:55") + pd.to_timedelta(SECONDS, "s"),
    "zoned": pd.Timestamp("2024-05-01 13:59:55+02:00") + pd.to_timedelta(SECONDS, "s"),
}


def flat(rows=200, **others):
    titles = [f"{name}_{axis}" for name in NAMES for axis in ("x", "y", "likelihood")]
    points = pd.DataFrame(random_values(rows).reshape(rows, -1), columns=titles)
    return pd.DataFrame(others, points.index).join(points)


@pytest.fixture(params=["csv", "table", "fixed", "memory"])
def read(request, tmp_path, monkeypatch):
    """Reads a data frame through one container, in several blocks and pieces."""
    monkeypatch.setattr(csv_text, "BLOCK_BYTES", 9000)
    monkeypatch.setattr(dlc_h5, "BLOCK_CELLS", 500)

    def read(frame):
        if request.param == "memory":
            return memory.adapt(frame)[0]
        if request.param == "csv":
            path = tmp_path / "a.csv"
            frame.to_csv(path, index=not isinstance(frame.index, pd.RangeIndex))
        else:
            path = tmp_path / "a.h5"
            frame.to_hdf(path, key="df", format=request.param)
        poses = io.load(path)
        if poses.frames is not None:
            pieces = [piece.frames for piece in io.pieces(path, 30)]
            np.testing.assert_array_equal(np.concatenate(pieces), poses.frames)
        return poses

    read.container = request.param
    return read


@pytest.mark.parametrize("times", TIMES)
def test_gaps_in_time_are_gaps_in_frames(read, times):
    np.testing.assert_array_equal(read(flat(time=TIMES[times])).frames, FRAMES)
    indexed = dlc_frame(random_values(len(FRAMES)), TIMES[times])
    np.testing.assert_array_equal(read(indexed).frames, FRAMES)


@pytest.mark.parametrize("title", ["t", "Time (ms)", "timestamp", "Zeit"])
def test_a_column_of_whole_milliseconds(read, title):
    np.testing.assert_array_equal(read(flat(**{title: FRAMES * 40})).frames, FRAMES)


def test_frame_numbers_outrank_times_and_times_a_row_count(tmp_path):
    flat(time=SECONDS, frame=FRAMES + 5).to_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(io.load(tmp_path / "a.csv").frames, FRAMES + 5)
    flat(time=SECONDS).to_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(io.load(tmp_path / "a.csv").frames, FRAMES)


@pytest.mark.parametrize(
    "others",
    [
        {"time": np.random.default_rng(0).uniform(0.02, 0.04, 200)},  # how long each frame took
        {"time": np.arange(200) // 30},  # too coarse to tell frames apart
        {"distance": np.random.default_rng(0).uniform(0, 9, 200).cumsum()},
        {"behaviour": ["walk", "rest"] * 100},
    ],
)
def test_other_columns_leave_rows_consecutive(read, others):
    assert read(flat(**others)).frames.tolist() == [*range(200)]


@pytest.mark.parametrize("times", ["exact", "dates"])
@pytest.mark.parametrize("block_bytes", [9000, 10**6])
def test_a_time_that_is_no_time_is_refused(tmp_path, monkeypatch, times, block_bytes):
    monkeypatch.setattr(csv_text, "BLOCK_BYTES", block_bytes)
    flat(time=[*TIMES[times][:-1], "late"]).to_csv(tmp_path / "a.csv")
    assert "expected a time in every row, found 'late'" in refusal(tmp_path / "a.csv")


def test_a_row_with_no_time_keeps_its_place(read):
    times = np.r_[np.nan, 6, np.inf, 8, 12:208] / 25
    assert read(flat(time=times)).frames.tolist() == [5, 6, 7, 8, *range(12, 208)]


def test_each_animal_of_a_long_table_shares_the_clock(read):
    poses = read(flat(time=np.repeat(SECONDS[:100], 2), track=[7, 9] * 100))
    np.testing.assert_array_equal(poses.frames, np.repeat(FRAMES[:100], 2))
    assert (poses.tracks.tolist(), poses.track_names) == ([0, 1] * 100, ("7", "9"))


@pytest.mark.parametrize(("frames", "tracks"), [([0, 1, 2], [0, 0, 0]), ([0, 0, 1], [0, 1, 0])])
def test_spellings_of_a_name_are_one_animal_unless_seen_together(frames, tracks):
    poses, _ = memory.adapt(flat(3, frame=frames, track=["Rex", "rex", "Rex"]))
    assert poses.tracks.tolist() == tracks


def test_a_row_of_totals_is_no_pose(tmp_path):
    flat(3, img=["a.jpg", "b.jpg", "Total"]).to_csv(tmp_path / "a.csv", index=False)
    assert "found 'Total'" in refusal(tmp_path / "a.csv")


PHOTOS = np.random.default_rng(0).choice(10**6, 200, replace=False)


@pytest.mark.parametrize(
    "others",
    [
        {"time": SECONDS, "source": [f"tiger_{number}.JPG" for number in PHOTOS]},
        {"Bild": [f"tiger_{number}" for number in PHOTOS]},
        {"Bild": PHOTOS},
        {"photo_id": range(200)},
    ],
)
def test_pictures_are_stills_whatever_their_column_is_called(read, others):
    names = [str(name) for name in list(others.values())[-1]]
    if read.container == "fixed" and not names[0].isdigit():
        pytest.skip("pandas pickles a column of text in this layout")
    poses = read(flat(**others))
    assert (poses.frames, poses.images.tolist()) == (None, names)


def test_ranked_slots_are_read_as_tracks(read):
    poses = read(dlc_frame(two_walkers(shuffled=True)))
    assert (poses.tracks.tolist(), poses.slots) == ([0, 1] * 120, True)


def test_rows_with_no_score_among_predictions_are_labels(tmp_path):
    table = flat(3, frame_idx=[0, 0, 1], track="a", score=[None, 0.9, 0.8])
    table.loc[:, ~table.columns.str.endswith("likelihood")].to_csv(tmp_path / "a.csv", index=False)
    poses = io.load(tmp_path / "a.csv")
    assert (poses.locked.tolist(), poses.tracks.tolist()) == ([True, False, False], [0, -1, 0])
    shift = io.load(saved(repaired(poses))).xy - poses.xy
    np.testing.assert_allclose(shift[:, 0, 0], [0, 1.5, 1.5])


def test_a_pose_with_no_scores_is_a_label_only_among_scored_ones(read):
    values = random_values(200)
    values[150, ..., 2] = np.nan
    assert np.flatnonzero(read(dlc_frame(values)).locked).tolist() == [150]
    values[..., 2] = np.nan
    assert not read(dlc_frame(values)).locked.any()
