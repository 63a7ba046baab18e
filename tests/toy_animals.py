"""Generated pictures of an animal seen from above, which a detector learns in seconds."""

import json

import av
import numpy as np
from PIL import Image, ImageDraw

NAMES = ["nose", "left_ear", "right_ear", "tail_base"]
FRAME = (160, 120)
FAST = {"pretrained": False, "size": 64, "batch_size": 8, "learning_rate": 3e-3}

# The ears look alike, so only their side tells them apart.
_COLOURS = ["red", "lime", "lime", "blue"]
_SHAPE = np.array([[0, -18], [-15, -3], [15, -3], [0, 18]])


def random_pose(rng):
    """Return points too irregular to guess from their box."""
    return _SHAPE + rng.uniform(-7, 7, _SHAPE.shape) + rng.uniform(32, np.subtract(FRAME, 32))


def picture_of(poses, rng):
    image = Image.fromarray(rng.integers(90, 130, (*FRAME[::-1], 3), np.uint8))
    pen = ImageDraw.Draw(image)
    for pose in poses:
        for (x, y), colour in zip(pose, _COLOURS, strict=True):
            pen.ellipse([x - 4, y - 4, x + 4, y + 4], colour)
    return image


def box_of(pose):
    return [*(pose.mean(axis=0) - 30).tolist(), 60, 60]


def write_set(folder, count, seed=0):
    """Write images/ and COCO labels.json, whose ids are neither the names nor the order."""
    rng = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True)
    images, annotations = [], []
    for number in range(count):
        pose, key, name = random_pose(rng), 900 - 3 * number, f"toy{number:03}.png"
        picture_of([pose], rng).save(folder / "images" / name)
        points = np.c_[pose, np.full(len(pose), 2)].ravel().tolist()
        images.append({"id": key, "file_name": name})
        annotations.append(
            {
                "id": key,
                "image_id": key,
                "category_id": 1,
                "keypoints": points,
                "bbox": box_of(pose),
            }
        )
    categories = [{"id": 1, "name": "toy", "keypoints": NAMES}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(document))
    return folder


def write_yolo(run, poses, size=FRAME, tracked=False):
    """Write the labels/ that Ultralytics saves for walk.mov, with no file for an empty frame."""
    (run / "labels").mkdir(parents=True)
    names = list(poses.names)
    (run / "data.yaml").write_text(f"kpt_shape: [{len(names)}, 3]\nkpt_names: {{0: {names}}}")
    for frame, xy, scores in zip(poses.frames, poses.xy / size, poses.scores, strict=True):
        line = [0, *xy.mean(axis=0), *np.ptp(xy, axis=0), *np.c_[xy, scores].ravel()]
        np.savetxt(run / "labels" / f"walk_{frame + 1}.txt", [line + [1] * tracked], "%.7g")
    return run / "labels"


def write_clip(path, frames):
    """Write a lossless video, given the poses in each frame."""
    rng = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png", rate=25, pix_fmt="rgb24")
        stream.width, stream.height = FRAME
        for poses in frames:
            container.mux(stream.encode(av.VideoFrame.from_image(picture_of(poses, rng))))
        container.mux(stream.encode())
    return path
