"""What an output may replace, and what goes with it."""

import os
import shutil
import stat
from pathlib import Path

import pytest
from pose_files import dlc_frame, dlc_text, random_values, unchanged, written

import poseprior
from poseprior.batch import publish
from poseprior.batch.plan import plan
from poseprior.errors import PosepriorError

pytestmark = pytest.mark.filterwarnings("ignore:.*[Pp]ickle")


def day(path, seed):
    return written(path, dlc_text(random_values(seed=seed)))


def save(source, output=None, **options):
    return poseprior.save(unchanged(poseprior.load(source)), output, **options)


def test_the_output_of_another_input_needs_force(tmp_path):
    first, second = day(tmp_path / "day1/x.csv", 1), day(tmp_path / "day2/x.csv", 2)
    output = save(first, tmp_path / "out")
    batch = poseprior.refine_files(second.parent, tmp_path / "out")
    assert "made from another input (../day1/x.csv)" in batch.failed[second]
    for value in (unchanged(poseprior.load(second)), poseprior.load(second)):
        with pytest.raises(PosepriorError, match="another input"):
            poseprior.save(value, output)
    assert output.read_text() == first.read_text()
    assert save(second, output, force=True).read_text() == second.read_text()


def test_a_changed_input_replaces_its_own_output_even_after_a_move(tmp_path):
    save(day(tmp_path / "study/in/x.csv", 1), tmp_path / "study/out")
    moved = shutil.move(tmp_path / "study", tmp_path / "moved")
    changed = day(moved / "in/x.csv", 2)
    assert save(changed, moved / "out").read_text() == changed.read_text()


def test_a_refined_file_is_not_refined_again_unasked(tmp_path):
    output = save(day(tmp_path / "x.csv", 1))
    assert "already refined" in poseprior.refine_files(output).failed[output]
    assert save(output, force=True) == tmp_path / "refined/refined/x.csv"


def test_a_second_run_leaves_the_first_to_finish(tmp_path):
    source, target = day(tmp_path / "x.csv", 1), tmp_path / "refined/x.csv"

    def second_run():
        with publish.swept([target]), pytest.raises(PosepriorError, match="another run"):
            save(source)

    pieces = [unchanged(poseprior.load(source))]
    publish.publish(pieces, source, target, about={}, image_size=None, approve=second_run)
    assert target.read_text() == source.read_text()
    assert len(list(target.parent.iterdir())) == 2


def test_drafts_lie_in_an_ordinary_folder(tmp_path):
    """On Windows, a file keeps the permissions of the folder that it was made in."""
    source, target = day(tmp_path / "x.csv", 1), tmp_path / "refined/x.csv"
    modes = []

    def look():
        [draft] = target.parent.glob("*/*/x.csv")
        modes.extend(stat.S_IMODE(folder.stat().st_mode) for folder in draft.parents[:3])

    pieces = [unchanged(poseprior.load(source))]
    publish.publish(pieces, source, target, about={}, image_size=None, approve=look)
    assert modes == [modes[-1]] * 3


@pytest.mark.parametrize("ending", ["", "_el", "_el_filtered"])
def test_deeplabcuts_metadata_is_copied_and_never_replaces_anothers(tmp_path, ending):
    source, copy = tmp_path / f"aDLC_net{ending}.h5", tmp_path / "refined/aDLC_net_meta.pickle"
    dlc_frame(random_values()).to_hdf(source, key="df")
    for text in ("not even a pickle", "analysed again"):
        written(tmp_path / copy.name, text)
        save(source)
        assert copy.read_text() == text
    written(copy, "someone else's")
    save(source)
    assert copy.read_text() == "someone else's"


def test_a_drive_that_numbers_no_files(tmp_path, monkeypatch):
    sources = [day(tmp_path / f"{name}/x.csv", 1) for name in ("a", "a/b", "c")]
    real = Path.stat

    def unnumbered(path, **options):
        mode, _, *rest = real(path, **options)
        return os.stat_result([mode, 0, *rest])

    monkeypatch.setattr(Path, "stat", unnumbered)
    assert sorted(job.source for job in plan([tmp_path], None)[0]) == sorted(sources)
    with pytest.raises(PosepriorError, match="is an input"):
        plan([sources[0]], tmp_path / "c/../a")
