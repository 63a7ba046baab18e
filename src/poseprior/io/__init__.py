"""Read poses from other tools' files, and write them back with nothing else changed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from poseprior.errors import PosepriorError, cannot
from poseprior.files import written_whole
from poseprior.io.document import FormatError, NotPosesError, RefinedRows
from poseprior.io.formats import CONTAINERS, ImageSize, container, open_document, poses_3d
from poseprior.io.output import content_digest, json_digest, refuse_inputs
from poseprior.poses import Poses
from poseprior.rowwise import joined


def load(path: str | Path, image_size: ImageSize = None) -> Poses:
    """Read a file of poses, or a folder of YOLO labels.

    ``image_size`` (width, height) is for YOLO labels whose images are not at hand.
    """
    path = Path(path)
    with faults_of(path):
        poses = joined(list(open_document(path, image_size).read()))
    return replace(poses, source=path.absolute())


def pieces(path: str | Path, rows: int, image_size: ImageSize = None) -> Iterator[Poses]:
    """Read consecutive pieces of ``rows`` poses, rounded up to whole frames, in bounded memory.

    A format that cannot stream gives one piece.
    """
    path = Path(path)
    with faults_of(path):
        document = open_document(path, image_size)
        blocks = document.read()
        for piece in _regrouped(blocks, rows) if document.streams else [joined(list(blocks))]:
            yield replace(piece, source=path.absolute())


def _regrouped(blocks: Iterable[Poses], rows: int) -> Iterator[Poses]:
    held: list[Poses] = []
    for block in blocks:
        held.append(block)
        if sum(map(len, held)) >= rows:
            rest = joined(held)
            while len(rest) >= rows:
                cut = _end_of_frame(rest, rows)
                yield rest.take(slice(cut))
                rest = rest.take(slice(cut, None))
            held = [rest] if len(rest) else []
    if held:
        yield joined(held)


def _end_of_frame(poses: Poses, rows: int) -> int:
    keys = poses.images if poses.frames is None else poses.frames
    if keys is None:
        return rows
    later = np.flatnonzero(keys[rows:] != keys[rows - 1])
    return rows + int(later[0]) if len(later) else len(poses)


def save(poses: Poses, target: str | Path, image_size: ImageSize = None) -> None:
    """Write the file that ``poses`` came from to ``target``, with their coordinates and scores."""
    if poses.source is None:
        create(poses, target)
    else:
        save_pieces(poses.source, [poses], target, image_size)


def save_pieces(
    source: str | Path, pieces: Iterable[Poses], target: str | Path, image_size: ImageSize = None
) -> dict[str, Any]:
    """Write ``source`` to ``target`` with the rows of ``pieces``, which may be cut anywhere.

    Returns the ``Document.context`` of the source.
    """
    source, target = Path(source), Path(target)
    with faults_of(source):
        document = open_document(source, image_size)
        refuse_inputs(target, [source])
        named = CONTAINERS.get(target.suffix.lower())
        if source.is_file() and named not in (None, container(source)):
            raise PosepriorError(
                f"{target}: expected a name ending in {source.suffix}, found {target.suffix}: "
                "the output has the format of the input"
            )
        refined = RefinedRows(pieces, str(source))
        with nullcontext(target) if source.is_dir() else written_whole(target) as draft:
            document.write(refined, draft)
            refined.finish()
        return document.context()


def create(poses: Poses, target: str | Path) -> None:
    """Write poses that came from no file as DeepLabCut csv (.csv) or COCO results (.json)."""
    target = Path(target)
    name = {".csv": "dlc_csv", ".json": "coco"}.get(target.suffix.lower())
    if name is None:
        raise PosepriorError(
            f"{target}: expected a name ending in .csv (DeepLabCut) or .json (COCO results), "
            f"found {target.suffix or 'no ending'}"
        )
    with faults_of(target), written_whole(target) as draft:
        import_module(f"poseprior.io.formats.{name}").create(poses, draft)


def read_3d(path: str | Path) -> poses_3d.Poses3D | None:
    """Return 3D poses (poses, points, 3) and their names, or None if the file is not 3D."""
    with faults_of(Path(path)):
        return poses_3d.read(Path(path))


def image_names(path: str | Path) -> dict[Any, str]:
    """Return the file name of each image id in COCO annotations; nothing for other files."""
    path = Path(path)
    if container(path) != "json":
        return {}
    from poseprior.io.formats import coco
    from poseprior.io.patching import json_text

    with faults_of(path):
        return coco.image_names(json_text.JsonText(path).root)


def file_names(poses: Poses) -> dict[str, str]:
    """Return the file name of each image id, as text, where the poses' own file lists them."""
    numbered = poses.images is not None and poses.images.dtype.kind in "iu"
    if not (numbered and poses.source and poses.source.is_file()):
        return {}
    return {str(number): name for number, name in image_names(poses.source).items()}


def input_digest(path: Path, image_size: ImageSize = None) -> str:
    """Return the digest of an input's contents, and then of what else decides how they are read."""
    if container(path) != "yolo":
        return content_digest(path)
    with faults_of(path):
        return content_digest(path) + json_digest(open_document(path, image_size).context())


def recognised(path: str | Path) -> bool:
    """Say whether a batch should take this file, or this folder of YOLO labels, as an input.

    An empty or damaged file counts, so that its fault is reported rather than passed over.
    """
    path = Path(path)
    if path.is_file() and container(path) == "yolo":
        return False
    try:
        open_document(path)
    except NotPosesError:
        return False
    except (FormatError, OSError):
        pass
    return True


@contextmanager
def faults_of(path: Path) -> Iterator[None]:
    """Report what goes wrong with a file inside the block as one line that names it."""
    try:
        yield
    except FormatError as error:
        raise PosepriorError(f"{path}: {error}") from error
    except OSError as error:
        raise cannot("read", path, error) from error
    except MemoryError as error:
        raise PosepriorError(f"{path}: too large for this machine's memory: split it") from error
