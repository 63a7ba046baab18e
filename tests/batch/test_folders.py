"""Which files a batch takes, where it puts them, and what it refuses."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from clips import NAMES, filmed, names_of, tree, write_clip, write_clips

from poseprior import PosepriorError, io, load, refine_files
from poseprior.batch.plan import plan
from poseprior.refine import pipeline


def targets(inputs, output, top):
    return [job.target.relative_to(top).as_posix() for job in plan(inputs, output)[0]]


def test_a_folder_keeps_its_tree_and_passes_over_what_is_no_prediction(tmp_path):
    write_clips(tmp_path, "a.csv", "day 2/deep/b.csv", "CollectedData_Ann.csv", ".hidden/c.csv")
    for name in ("a.mp4", "a_meta.pickle", "._a.csv"):
        (tmp_path / name).write_bytes(b"\x80\x04junk")
    (tmp_path / "weights.csv").write_text("mouse,grams\nA,21\n")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.csv")
    before = tree(tmp_path)

    batch = refine_files(tmp_path)

    assert not batch.failed
    written = {name for name in tree(tmp_path / "refined") if not name.startswith("prior-")}
    clips = {"a.csv", "day 2/deep/b.csv"}
    assert written == clips | {f"{name}.poseprior.npz" for name in clips}
    assert batch.passed_over == {"people's labels": 1, "not poses": 4}
    assert before.items() <= tree(tmp_path).items()


def test_the_report_names_the_files_that_were_passed_over(tmp_path):
    write_clips(tmp_path, "a.csv")
    (tmp_path / "notes.pdf").write_text("notes")
    (tmp_path / "weights.csv").write_text("mouse,grams\nA,21\n")
    refine_files(tmp_path, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "notes.pdf: not poses" in page
    assert "weights.csv: not poses" in page


def test_where_outputs_go(tmp_path):
    write_clips(tmp_path, "one/a.csv", "one/b.csv", "two/a.csv")
    one, two, out = tmp_path / "one", tmp_path / "two", tmp_path / "out"
    assert targets([one / "a.csv"], None, tmp_path) == ["one/refined/a.csv"]
    assert targets([one / "a.csv"], out, tmp_path) == ["out/a.csv"]
    assert targets([one / "a.csv"], f"{out}.csv", tmp_path) == ["out.csv"]
    assert targets([one / "a.csv"], f"{out}.v2/", tmp_path) == ["out.v2/a.csv"]
    assert targets([one], f"{out}.v2", tmp_path) == ["out.v2/a.csv", "out.v2/b.csv"]
    assert targets([one, two], out, tmp_path) == ["out/one/a.csv", "out/one/b.csv", "out/two/a.csv"]
    assert targets([two / "a.csv", one / "../two/a.csv"], out, tmp_path) == ["out/a.csv"]


@pytest.mark.parametrize(
    ("inputs", "output", "complaint"),
    [
        (["one/a.csv", "two/a.csv"], "out", "both .* would be written here"),
        (["one/a.csv", "two/B.csv", "one/b.csv"], "out", "both .* would be written here"),
        (["one/a.csv", "one/b.csv"], "out.csv", "need a folder"),
        (["one/a.csv"], "one/a.csv", "this is an input"),
        (["one/a.csv"], "link.csv", "this is an input"),
        (["one/a.csv"], "hard.csv", "this is an input"),
        (["one"], "one", "this is an input"),
        (["one/a.csv"], "out.h5", "keeps the format"),
        (["empty"], "out", "found no poses"),
        (["notes"], "out", r"found no poses, .* not poses \(1\)"),
    ],
)
def test_impossible_plans_are_refused_even_by_force(tmp_path, inputs, output, complaint):
    write_clips(tmp_path, "one/a.csv", "one/b.csv", "two/a.csv", "two/B.csv")
    (tmp_path / "link.csv").symlink_to(tmp_path / "one/a.csv")
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "one/a.csv")
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/weights.csv").write_text("mouse,grams\nA,21\n")
    before = tree(tmp_path)
    with pytest.raises(PosepriorError, match=complaint):
        refine_files([tmp_path / name for name in inputs], tmp_path / output, force=True)
    assert tree(tmp_path) == before


def test_outputs_are_never_inputs_wherever_they_lie(tmp_path):
    write_clips(tmp_path, "a.csv")
    refine_files(tmp_path)
    refine_files(tmp_path, tmp_path / "elsewhere")
    assert names_of(plan([tmp_path], tmp_path / "third")[0]) == ["a.csv"]
    matched = [tmp_path / "a.csv", tmp_path / "refined/a.csv"]
    assert [job.source for job in plan(matched, None)[0]] == matched[:1]
    with pytest.raises(PosepriorError, match=r"already refined \(1\)"):
        refine_files(tmp_path / "refined")


@pytest.fixture
def learnt(monkeypatch):
    """The number of rows in each call of the learner."""
    calls, learn = [], pipeline.learn

    def counted(samples, *rest):
        calls.append(sum(map(len, samples)))
        return learn(samples, *rest)

    monkeypatch.setattr(pipeline, "learn", counted)
    return calls


def test_matching_keypoints_learn_together_unless_asked_not_to(tmp_path, learnt):
    write_clips(tmp_path / "in", "a.csv", "b.csv")
    io.create(filmed(40, names=NAMES[1:])[1], tmp_path / "in/other.csv")
    refine_files(tmp_path / "in", tmp_path / "shared")
    assert learnt == [120, 40]
    assert len(list((tmp_path / "shared").glob("prior-*.npz"))) == 2

    refine_files(tmp_path / "in", tmp_path / "each", separately=True)
    refine_files(tmp_path / "in/b.csv", tmp_path / "alone")
    assert not list((tmp_path / "each").glob("prior-*.npz"))
    each, alone, shared = (tree(tmp_path / name)["b.csv"] for name in ("each", "alone", "shared"))
    assert each == alone != shared


def test_scores_on_another_scale_do_not_spoil_the_other_files(tmp_path):
    write_clips(tmp_path / "in", "a.csv")
    refine_files(tmp_path / "in", tmp_path / "alone")
    _, seen = filmed(seed=1)
    io.create(replace(seen, scores=100 * seen.scores), tmp_path / "in/percent.csv")
    refine_files(tmp_path / "in", tmp_path / "both")
    assert tree(tmp_path / "alone")["a.csv"] == tree(tmp_path / "both")["a.csv"]


def test_the_order_of_keypoints_does_not_keep_files_apart(tmp_path, learnt):
    poses = load(write_clip(tmp_path / "a.csv"))
    turned = np.roll(np.arange(len(NAMES)), 2)
    names = tuple(NAMES[column] for column in turned)
    other = replace(poses, xy=poses.xy[:, turned], scores=poses.scores[:, turned], names=names)
    io.create(other, tmp_path / "b.csv")
    refine_files(tmp_path)
    first, second = (load(tmp_path / "refined" / name) for name in ("a.csv", "b.csv"))
    assert len(learnt) == 1
    assert second.names == names
    np.testing.assert_array_equal(second.xy, first.xy[:, turned])


@pytest.mark.filterwarnings("ignore:serializing objects")
def test_twins_and_copies_are_learnt_from_once_and_all_written(tmp_path, learnt):
    pandas = pytest.importorskip("pandas")
    write_clips(tmp_path, "a.csv", "b.csv")
    table = pandas.read_csv(tmp_path / "a.csv", header=[0, 1, 2], index_col=0)
    table.to_hdf(tmp_path / "a.h5", key="df_with_missing", format="table")
    shutil.copy(tmp_path / "b.csv", tmp_path / "b copy.csv")
    batch = refine_files(tmp_path)
    assert learnt == [120]
    assert names_of(batch.refined) == ["a.csv", "a.h5", "b copy.csv", "b.csv"]


def test_files_that_fit_in_memory_are_parsed_once(tmp_path, monkeypatch):
    write_clips(tmp_path, "a.csv", "b.csv")
    parsed, read = [], io.load
    monkeypatch.setattr(io, "load", lambda path, **kw: parsed.append(path.name) or read(path, **kw))
    refine_files(tmp_path)
    refine_files(tmp_path)
    assert sorted(parsed) == ["a.csv", "b.csv"]


def test_files_that_are_not_kept_in_memory_give_the_same_result(tmp_path, monkeypatch):
    write_clips(tmp_path / "in", "a.csv", "b.csv")
    refine_files(tmp_path / "in", tmp_path / "kept")
    monkeypatch.setattr("poseprior.batch.run.KEPT_BYTES", 0)
    refine_files(tmp_path / "in", tmp_path / "dropped")
    assert tree(tmp_path / "kept")["b.csv"] == tree(tmp_path / "dropped")["b.csv"]


def test_a_folder_of_yolo_labels_is_one_input(tmp_path):
    _, seen = filmed()
    labels = tmp_path / "labels"
    labels.mkdir()
    for number in range(12):
        points = np.nan_to_num(np.c_[seen.xy[number] / (1280, 720), seen.scores[number]])
        line = " ".join(f"{value:.6f}" for value in points.ravel())
        (labels / f"{number}.txt").write_text(f"0 0.5 0.5 0.4 0.4 {line}\n")
    scheme = tmp_path / "dog.toml"
    scheme.write_text(f"keypoints = {list(NAMES)}")
    out = tmp_path / "out"

    def run():
        return refine_files(labels, out, scheme=scheme, image_size=(1280, 720))

    assert not run().failed
    assert len(list(out.glob("*.txt"))) == 12
    assert run().finished
    (labels / "3.txt").unlink()
    assert run().refined
    assert not (out / "3.txt").exists()
    (out / "4.txt").write_text("mended by hand")
    assert "4.txt: exists" in run().failed[labels]
