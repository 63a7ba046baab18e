"""Which format a file is in. Each format's libraries load only when a file needs them."""

from pathlib import Path

from poseprior.filenames import is_image, is_video
from poseprior.io.document import Document, FormatError, NotPosesError

ImageSize = tuple[int, int] | None

CONTAINERS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".hdf": "hdf5",
    ".slp": "hdf5",
    ".nwb": "hdf5",
    ".txt": "yolo",
}


def container(path: Path) -> str | None:
    """Return the kind of file that ``path`` is, by its name; a folder can only be YOLO's."""
    return "yolo" if path.is_dir() else CONTAINERS.get(path.suffix.lower())


def open_document(path: Path, image_size: ImageSize = None, *, spatial: bool = False) -> Document:
    """Understand the structure of the file or folder. With ``spatial``, tables hold x, y, z."""
    path.stat()
    if not (path.is_file() or path.is_dir()):
        raise NotPosesError("expected a file, found a pipe or device")
    match container(path):
        case "csv":
            return _open_csv(path, spatial)
        case "json":
            return _open_json(path)
        case "hdf5":
            return _open_hdf5(path, spatial)
        case "yolo":
            from poseprior.io.formats import yolo

            return yolo.Yolo(path, image_size)
    if is_image(path.name) or is_video(path.name):
        raise NotPosesError(
            "expected a file of poses, found footage: give your detector's predictions for it, "
            "or make some with poseprior detect"
        )
    raise NotPosesError(
        f"expected a file ending in one of {', '.join(CONTAINERS)}, "
        f"found {path.suffix or 'no ending'}"
    )


def _open_csv(path: Path, spatial: bool) -> Document:
    from poseprior.io.formats import dlc_csv, flat_csv
    from poseprior.io.patching.csv_text import find_header

    header = find_header(path, lambda rows: dlc_csv.header_rows(rows) or flat_csv.header_rows(rows))
    if len(header.rows) > 1:
        return dlc_csv.document(path, header, spatial)
    return flat_csv.document(path, header, spatial)


def _open_hdf5(path: Path, spatial: bool) -> Document:
    from poseprior.io.formats import dlc_h5, nwb, sleap_analysis, sleap_slp
    from poseprior.io.patching import hdf5

    with hdf5.opened(path) as file:
        if nwb.matches(file):
            return nwb.Nwb(path, file)
        if sleap_slp.matches(file):
            return sleap_slp.Slp(path, file)
        if sleap_analysis.matches(file):
            return sleap_analysis.Analysis(path, file)
        return dlc_h5.DlcH5(path, file, spatial)


def _open_json(path: Path) -> Document:
    from poseprior.io.formats import coco, mmpose, superanimal
    from poseprior.io.patching import json_text

    text = json_text.JsonText(path)
    if mmpose.matches(text):
        return mmpose.MmPose(text, path.stem)
    if coco.matches(text):
        return coco.Coco(text)
    if superanimal.matches(text):
        return superanimal.SuperAnimal(text)
    if text.root == []:
        raise FormatError("expected poses, found an empty list")
    raise NotPosesError(
        "expected COCO keypoints, MMPose results or SuperAnimal predictions, found other JSON"
    )
