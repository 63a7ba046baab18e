from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageColor
from report.planted import as_stills, film, left_undecided, refinement, walk

import poseprior
from poseprior import media
from poseprior.errors import PosepriorError
from poseprior.io.videos import video_of
from poseprior.kernels.strokes import paint_strokes
from poseprior.poses import Reason
from poseprior.report.overlay import write_overlay
from poseprior.report.style import MARKS, UNDECIDED

FRAMES, WIDTH, HEIGHT = 12, 1024, 720
PAW = walk(2).names.index("front_left_paw")
SHIFT = np.array([60, 70])


def frames_of(path):
    return list(media.open_video(path).frames())


def shows(picture, xy, reason):
    x, y = np.rint(xy).astype(int)
    return np.abs(picture[y, x] - np.array(ImageColor.getrgb(MARKS[reason].colour))).max() < 50


@pytest.fixture
def refined():
    return refinement(walk(FRAMES), [(5, PAW, Reason.SWAP, SHIFT), (8, PAW, Reason.FILLED, 0)])


@pytest.fixture
def poses(refined, tmp_path):
    return poseprior.save(refined, tmp_path / "refined.csv")


def test_each_repair_is_drawn_on_its_own_frame(command, refined, poses, tmp_path):
    result = command("overlay", film(tmp_path / "in.mp4"), poses, "-o", tmp_path / "out.mp4")
    assert result.returncode == 0, result.stderr
    drawn, paw = frames_of(tmp_path / "out.mp4"), refined.xy[:, PAW]
    assert media.open_video(tmp_path / "out.mp4").fps == Fraction(30000, 1001)
    assert [picture[-1, 0, 1] for picture in drawn] == pytest.approx(8 * np.arange(FRAMES), abs=3)
    for reason, frame in {Reason.SWAP: 5, Reason.FILLED: 8}.items():
        assert [f for f in range(FRAMES) if shows(drawn[f], paw[f], reason)] == [frame]


def test_a_point_that_was_not_moved_is_not_drawn_as_a_repair(refined, tmp_path):
    left_undecided(refined, 2, PAW)
    left_undecided(refined, 8, PAW)
    poses = poseprior.save(refined, tmp_path / "refined.csv")
    write_overlay(film(tmp_path / "in.mp4"), poses, tmp_path / "out.mp4")
    x, y = np.rint(refined.xy[2, PAW]).astype(int)
    drawn = frames_of(tmp_path / "out.mp4")[2][y, x]
    assert drawn == pytest.approx(ImageColor.getrgb(UNDECIDED.colour), abs=30)


def test_doubtful_points_are_faint_on_any_scale_of_scores(tmp_path):
    poses, video = walk(FRAMES), film(tmp_path / "in.mp4")
    scores = np.ones(poses.xy.shape[:2])
    scores[:, PAW] = 0.1

    def drawn(scores):
        path = poseprior.save(replace(poses, scores=scores), tmp_path / "a.csv")
        write_overlay(video, path, tmp_path / "out.mp4")
        return frames_of(tmp_path / "out.mp4")[3]

    usual = drawn(scores)
    assert not np.array_equal(usual, drawn(np.ones_like(scores)))
    for scale in (0.05, 100):
        assert np.array_equal(drawn(scale * scores), usual)


def test_a_clip_that_was_cut_between_key_frames(poses, tmp_path):
    whole, cut = film(tmp_path / "whole.mp4", FRAMES + 9), tmp_path / "cut.mp4"
    with av.open(whole) as source, av.open(cut, "w") as target:  # as ffmpeg -ss -c copy does
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.pts -= 9 * packet.duration
            packet.dts -= 9 * packet.duration
            packet.stream = stream
            target.mux(packet)
    assert media.open_video(cut).length == FRAMES + 9
    write_overlay(cut, poses, tmp_path / "out.mp4")
    shades = [picture[-1, 0, 1] for picture in frames_of(tmp_path / "out.mp4")]
    assert shades == pytest.approx(8 * np.arange(9, FRAMES + 9), abs=3)


def test_a_file_without_a_side_file_is_compared_by_distance(refined, tmp_path):
    after = poseprior.save(refined.poses, tmp_path / "after.csv")
    old = refined.original
    backwards = replace(old, xy=old.xy[:, ::-1], scores=old.scores[:, ::-1], names=old.names[::-1])
    before = poseprior.save(backwards, tmp_path / "before.csv")
    video, target = film(tmp_path / "in.mp4"), tmp_path / "out.mp4"
    assert "give --before (before= in Python)" in write_overlay(video, after, target)[1]
    assert "moved or filled" in write_overlay(video, after, target, before=before)[1]
    drawn, paw = frames_of(target), refined.xy[:, PAW]
    assert [f for f in range(FRAMES) if shows(drawn[f], paw[f], Reason.NOISE)] == [5]

    shorter = poseprior.save(old.take(slice(5)), tmp_path / "shorter.csv")
    with pytest.raises(PosepriorError, match=r"expected 12 poses .* found 5"):
        write_overlay(video, after, target, before=shorter)


def test_the_refiners_own_input_as_before_keeps_the_reasons(refined, poses, tmp_path):
    before = poseprior.save(refined.original, tmp_path / "before.csv")
    write_overlay(film(tmp_path / "in.mp4"), poses, tmp_path / "out.mp4", before=before)
    assert shows(frames_of(tmp_path / "out.mp4")[5], refined.xy[5, PAW], Reason.SWAP)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv"])  # Matroska states no count
@pytest.mark.parametrize("frames", [3, FRAMES - 1, FRAMES + 1, 30])
def test_another_frame_count_is_an_error_that_loses_nothing(poses, tmp_path, name, frames):
    video, target = film(tmp_path / name, frames, (64, 48)), tmp_path / "out.mp4"
    target.write_text("earlier")
    files = set(tmp_path.iterdir())
    with pytest.raises(PosepriorError, match=f"has {frames} frames .* frames 0 to 11"):
        write_overlay(video, poses, target, force=True)
    assert target.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == files


def test_partial_allows_a_longer_video_but_not_a_shorter(poses, tmp_path):
    target = tmp_path / "out.mp4"
    said = write_overlay(film(tmp_path / "long.mp4", 20, (65, 49)), poses, target, partial=True)
    assert "Most points fall outside the picture" in said[-1]
    assert [picture.shape for picture in frames_of(target)] == [(50, 66, 3)] * 20
    with pytest.raises(PosepriorError, match="has 5 frames"):
        write_overlay(film(tmp_path / "short.mp4", 5, (64, 48)), poses, target, partial=True)


def test_inputs_and_other_peoples_files_are_not_replaced(poses, tmp_path):
    video, theirs = film(tmp_path / "in.mp4", size=(64, 48)), tmp_path / "theirs.mp4"
    theirs.write_text("theirs")
    with pytest.raises(PosepriorError, match="is an input"):
        write_overlay(video, poses, video, force=True)
    with pytest.raises(PosepriorError, match="--force"):
        write_overlay(video, poses, theirs)
    with pytest.raises(PosepriorError, match=r"ends in \.mp4"):
        write_overlay(video, poses, tmp_path / "out.gif")
    assert theirs.read_text() == "theirs"


def test_numbered_images_are_frames_in_counting_order_and_leave_trails(refined, poses, tmp_path):
    (tmp_path / "in").mkdir()
    for frame in range(FRAMES):
        Image.new("RGB", (WIDTH, HEIGHT)).save(tmp_path / "in" / f"img{frame}.bmp")
    inked = []
    for trail in (0, 10):
        write_overlay(tmp_path / "in", poses, tmp_path / "out", trail=trail)
        inked.append(media.read_image(tmp_path / "out" / "img11.bmp").any(axis=-1))
    assert (inked[1] >= inked[0]).all()
    assert inked[1].sum() > inked[0].sum() + 200
    swapped = media.read_image(tmp_path / "out" / "img5.bmp")
    assert shows(swapped, refined.xy[5, PAW] + SHIFT, Reason.SWAP)
    with pytest.raises(PosepriorError, match="write outside"):
        write_overlay(tmp_path / "in", poses, tmp_path / "in", force=True)


def test_stills_are_matched_to_their_images(tmp_path):
    stills = refinement(
        as_stills(walk(3), [30, 4, 12]), [(1, PAW, Reason.OUTLIER, SHIFT)], scheme=None
    )
    scheme = tmp_path / "dog.toml"
    scheme.write_text(f"keypoints = {list(stills.poses.names)}")
    poses = poseprior.save(replace(stills, settings={"scheme": str(scheme)}), tmp_path / "r.json")
    folder = tmp_path / "in"
    folder.mkdir()
    for number, size in {4: (WIDTH, HEIGHT), 30: (1000, 900), 99: (8, 8)}.items():
        Image.new("RGB", size).save(folder / f"{number:04}.png")
    with pytest.raises(PosepriorError, match="1 of the poses' 3 images, such as 12"):
        write_overlay(folder, poses, tmp_path / "out")
    write_overlay(folder, poses, tmp_path / "out", partial=True)
    assert sorted(path.name for path in (tmp_path / "out").glob("0*")) == ["0004.png", "0030.png"]
    assert shows(media.read_image(tmp_path / "out/0004.png"), stills.xy[1, PAW], Reason.OUTLIER)
    write_overlay(folder, poses, tmp_path / "slides.mp4", partial=True)
    assert len(frames_of(tmp_path / "slides.mp4")) == 2
    with pytest.raises(PosepriorError, match="still images"):
        write_overlay(tmp_path / "slides.mp4", poses, tmp_path / "out.mp4")


def test_strokes_match_the_distance_to_their_line():
    rng = np.random.default_rng(0)
    grid = np.stack(np.meshgrid(np.arange(40), np.arange(30)), axis=-1)
    for number in range(60):
        start, end = rng.uniform(-20, 60, (2, 2))
        end = [end, start, np.array([end[0], start[1]])][number % 3]
        line, radius = end - start, rng.uniform(0.5, 6)
        along = np.clip((grid - start) @ line / max(line @ line, 1e-12), 0, 1)
        distance = np.linalg.norm(grid - start - along[..., None] * line, axis=-1)
        picture = np.zeros((30, 40, 3), np.uint8)
        paint_strokes(picture, np.array([[*start, *end, radius, 200, 0, 0, 0.5]]))
        assert picture[..., 0] == pytest.approx(100 * (radius + 0.5 - distance).clip(0, 1), abs=1)


VIDEOS = ["a/walk.mp4", "a/walk2.avi", "a/walk.2.mp4", "a/m (1).mp4", "a/run.mp4", "b/run.mp4"]


@pytest.mark.parametrize(
    ("poses", "video"),
    [
        ("walk.csv", "a/walk.mp4"),
        ("walkDLC_resnet50_openfieldAug20shuffle1_30000_el.h5", "a/walk.mp4"),
        ("walk2DeepCut_resnet50_reachingshuffle1_1000.csv", "a/walk2.avi"),
        ("walk_superanimal_quadruped_hrnet_w32.json", "a/walk.mp4"),
        ("walk.mp4.predictions.slp", "a/walk.mp4"),
        ("walk.2.predictions.slp", "a/walk.2.mp4"),
        ("labels.v001.003_m (1).analysis.h5", "a/m (1).mp4"),
        ("refined/b/run.csv", "b/run.mp4"),
        ("walk3.csv", None),
        ("walk_day2.csv", None),
        ("catwalk.csv", None),
    ],
)
def test_poses_are_paired_with_the_video_that_they_are_named_after(poses, video):
    assert video_of(Path(poses), map(Path, VIDEOS)) == (video and Path(video))


def test_namesakes_that_nothing_tells_apart_are_an_error():
    with pytest.raises(PosepriorError, match=r"one video of this name, found a.run\.mp4, b.run"):
        video_of(Path("run.csv"), map(Path, VIDEOS))


@pytest.fixture
def study(refined, tmp_path):
    """Videos of different lengths, with refined poses that are named as DeepLabCut does."""
    for name, frames in {"m1": FRAMES, "m10": 7, "unanalysed": 2}.items():
        film(tmp_path / f"{name}.mp4", frames)
        if frames > 2:
            poseprior.save(refined.take(slice(frames)), tmp_path / f"refined/{name}DLC_resnet.csv")
    (tmp_path / "refined/weights.csv").write_text("mouse,grams\nm1,23\n")
    return tmp_path, tmp_path / "refined", tmp_path / "drawn"


def test_a_folder_of_videos_is_drawn_with_a_folder_of_poses(command, refined, study):
    videos, poses, target = study
    result = command("overlay", videos, poses, "-o", target)
    assert result.returncode == 0, result.stderr
    drawn = {path.name: frames_of(path) for path in target.glob("*.mp4")}
    assert {name: len(frames) for name, frames in drawn.items()} == {
        "m1DLC_resnet_overlay.mp4": FRAMES,
        "m10DLC_resnet_overlay.mp4": 7,
    }
    assert all(shows(frames[5], refined.xy[5, PAW], Reason.SWAP) for frames in drawn.values())
    assert write_overlay(*study)[2:] == ["Found no poses for unanalysed.mp4."]


def test_a_missing_video_stops_a_folder_and_a_wrong_one_only_its_own_overlay(study):
    videos, poses, target = study
    with pytest.raises(PosepriorError, match="expected a folder, for an overlay of each"):
        write_overlay(videos, poses, videos / "all.mp4")
    (videos / "m10.mp4").unlink()
    with pytest.raises(
        PosepriorError, match=r"no video named as in m10DLC_resnet\.csv.*partial= in"
    ):
        write_overlay(*study)
    assert not target.exists()
    film(videos / "m10.mp4", 3)
    with pytest.raises(PosepriorError, match=r"drew 1 of 2 overlays.*m10\.mp4: has 3 frames"):
        write_overlay(*study)
    assert [path.name for path in target.glob("*.mp4")] == ["m1DLC_resnet_overlay.mp4"]
    (videos / "m10.mp4").unlink()
    assert "Found no video for m10DLC_resnet.csv." in write_overlay(*study, partial=True)
