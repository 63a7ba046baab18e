from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from poseprior import media
from poseprior.errors import PosepriorError

GREY = np.add.outer(np.arange(32) * 2, np.arange(48) * 4).astype(np.uint8)
GREY[0, 0] = 255
COLOUR = np.stack([GREY, 255 - GREY, GREY // 2], -1)


def write_video(path, pictures, rotation=0):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "0"})
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = "yuv444p"
        if rotation:
            stream.set_display_rotation(rotation)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("grey.png", GREY),
        ("sixteen.png", GREY.astype(np.uint16) * 257),
        ("twelve.tif", np.rint(GREY * (4095 / 255)).astype(np.uint16)),
        ("float.tif", (GREY / 255).astype(np.float32)),
        ("alpha.png", np.stack([GREY, np.full_like(GREY, 255)], -1)),
    ],
)
def test_every_depth_of_grey_reads_the_same(tmp_path, name, stored):
    Image.fromarray(stored).save(tmp_path / name)
    assert np.array_equal(media.read_image(tmp_path / name), np.stack([GREY] * 3, -1))


def test_a_palette_with_transparency_reads_as_its_colours(tmp_path, recwarn):
    image = Image.fromarray(COLOUR).quantize()
    image.save(tmp_path / "a.png", transparency=bytes([128] * 256))
    assert np.array_equal(media.read_image(tmp_path / "a.png"), np.array(image.convert("RGB")))
    assert not recwarn


def test_an_image_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise to show
    Image.fromarray(np.rot90(COLOUR)).save(tmp_path / "phone.png", exif=exif)
    assert np.array_equal(media.read_image(tmp_path / "phone.png"), COLOUR)


def test_unreadable_images_name_the_cause(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "cut.jpg", quality=100)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-300])
    (tmp_path / "text.png").write_text("no image")
    for name, cause in ("cut.jpg", "truncated"), ("text.png", "not a JPEG"), ("a.png", "No such"):
        with pytest.raises(PosepriorError, match=f"{name}: .*{cause}"):
            media.read_image(tmp_path / name)


def test_a_folder_lists_visible_images_only(tmp_path):
    for name in "b.JPG", "a.png", "._a.png", "notes.txt", "day/c.tif", ".trash/d.png":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = [path.relative_to(tmp_path).as_posix() for path in media.image_files(tmp_path)]
    assert found == ["a.png", "b.JPG", "day/c.tif"]


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_video_is_turned_as_a_player_shows_it(tmp_path, rotation):
    shown = [np.roll(COLOUR, 4 * step, 1) for step in range(3)]
    stored = [np.ascontiguousarray(np.rot90(picture, -rotation // 90)) for picture in shown]
    video = media.open_video(write_video(tmp_path / "clip 1: a.mp4", stored, rotation))
    assert (video.width, video.height, video.fps, video.length) == (48, 32, Fraction(25), 3)
    assert np.abs(np.array(list(video.frames()), int) - shown).max() <= 3


def test_unreadable_videos_name_the_cause(tmp_path):
    (tmp_path / "text.mp4").write_text("no video")
    (tmp_path / "empty.mp4").touch()
    for name, cause in ("text.mp4", "Invalid data"), ("empty.mp4", ""), ("a.mp4", "No such"):
        with pytest.raises(PosepriorError, match=f"{name}: .*{cause}"):
            media.open_video(tmp_path / name)


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "private.mp4", [COLOUR])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(PosepriorError, match="cannot read the video"):
        media.open_video(tmp_path / "list.mp4")


def test_metadata_in_another_encoding(tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as container:
        container.metadata["title"] = "Mxuse"
        stream = container.add_stream("mpeg4", rate=25, width=48, height=32)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(COLOUR, format="rgb24")))
        container.mux(stream.encode())
    (tmp_path / "a.avi").write_bytes((tmp_path / "a.avi").read_bytes().replace(b"Mx", b"M\xe4"))
    assert len(list(media.open_video(tmp_path / "a.avi").frames())) == 1


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.avi", "mpeg4")],
)
def test_chosen_frames_are_those_that_a_full_pass_gives(tmp_path, name, codec):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, rate=25, options={"g": "12", "bf": "2"})
        stream.height, stream.width = COLOUR.shape[:2]
        for number in range(200):
            frame = av.VideoFrame.from_ndarray(np.roll(COLOUR, number, 1) // 2 + number // 2)
            frame.pts = number + 7 * (number > 90) * (codec == "libx264")  # a camera that stalls
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    video = media.open_video(tmp_path / name)
    every, wanted = list(video.frames()), [0, 1, 5, 60, 61, 95, 96, 143, 199]
    found = dict(video.at([*wanted, 200, 500]))
    assert list(found) == wanted
    assert all(np.array_equal(found[number], every[number]) for number in wanted)
