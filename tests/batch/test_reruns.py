"""A rerun skips what is finished with the same input and settings, and nothing else."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from clips import NAMES, filmed, names_of, tree, write_clip, write_clips
from PIL import Image

from poseprior import fit, io, refine_files, save
from poseprior.refine import windows

BOTH = ["a.csv", "b.csv"]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = write_clips(tmp_path_factory.mktemp("clips"), *BOTH)
    assert names_of(refine_files(folder).refined) == BOTH
    return folder


@pytest.fixture
def done(first_run, tmp_path):
    """A folder of two clips that has been refined, and then moved."""
    return shutil.copytree(first_run, tmp_path / "clips")


def priors(folder):
    return sorted((folder / "refined").glob("prior-*.npz"))


def test_finished_work_is_left_alone(done):
    (done / "a.csv").touch()
    before = {path: path.stat().st_mtime_ns for path in done.rglob("*")}
    batch = refine_files(done)
    assert (names_of(batch.finished), batch.refined) == (BOTH, {})
    assert names_of(refine_files(done / "a.csv").finished) == ["a.csv"]
    assert {path: path.stat().st_mtime_ns for path in done.rglob("*")} == before


def test_a_changed_input_is_redone_though_its_size_and_time_are_the_same(done):
    source = done / "a.csv"
    status, text = source.stat(), source.read_text()
    source.write_text(text[:-3] + str((int(text[-3]) + 1) % 10) + text[-2:])
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    batch = refine_files(done)
    assert (names_of(batch.refined), names_of(batch.finished)) == (["a.csv"], ["b.csv"])


def test_a_new_or_missing_output_is_made_with_the_saved_prior(done):
    before, [prior] = tree(done), priors(done)
    write_clip(done / "c.csv", seed=7)
    (done / "refined/a.csv").unlink()
    batch = refine_files(done)
    assert names_of(batch.refined) == ["a.csv", "c.csv"]
    assert priors(done) == [prior]
    assert before.items() <= tree(done).items()
    assert (batch.reused, batch.learnt) == ([prior], [])


def test_a_prior_that_knew_too_little_of_the_inputs_is_learnt_again_for_all(done):
    write_clip(done / "long.csv", seed=7, frames=500)
    assert names_of(refine_files(done).refined) == [*BOTH, "long.csv"]
    assert len(priors(done)) == 2
    assert not refine_files(done).refined


def test_a_prior_is_not_reused_for_other_animals_under_the_same_names(done):
    for seed, name in enumerate(BOTH, 10):
        write_clip(done / name, seed)
    refine_files(done)
    assert len(priors(done)) == 2


def test_a_prior_is_not_reused_for_a_point_that_it_never_saw(tmp_path):
    for seed, name in enumerate(BOTH):
        _, seen = filmed(seed=seed)
        noseless = np.where(np.arange(len(NAMES))[:, None] == 0, np.nan, seen.xy)
        io.create(replace(seen, xy=noseless), tmp_path / name)
    refine_files(tmp_path)
    write_clip(tmp_path / "c.csv", seed=7)
    refine_files(tmp_path)
    assert len(priors(tmp_path)) == 2


def test_a_damaged_prior_is_learnt_again_with_the_same_result(done):
    before = tree(done)
    priors(done)[0].write_bytes(b"PK damaged")
    assert not refine_files(done).refined
    (done / "refined/b.csv").unlink()
    assert names_of(refine_files(done).refined) == ["b.csv"]
    assert tree(done)["refined/b.csv"] == before["refined/b.csv"]


@pytest.mark.parametrize(
    "option",
    [
        *({"seed": 1}, {"method": "admm"}, {"separately": True}, {"afresh": True}),
        *({"repair": "gaps"}, {"keep": "nose"}, {"keep_scores": True}),
    ],
    ids=str,
)
def test_other_settings_redo_everything(done, option):
    assert names_of(refine_files(done, **option).refined) == BOTH


def test_files_named_by_options_count_by_their_contents(tmp_path):
    clip = write_clip(tmp_path / "a.csv")
    scheme, prior = tmp_path / "dog.toml", tmp_path / "prior.npz"
    scheme.write_text(f"keypoints = {list(NAMES)}")
    save(fit(clip), prior)
    assert refine_files(clip, scheme=scheme, prior=prior).refined
    prior = prior.rename(tmp_path / "renamed.npz")
    assert refine_files(clip, scheme=scheme, prior=prior).finished
    scheme.write_text(scheme.read_text() + "\n")
    assert refine_files(clip, scheme=scheme, prior=prior).refined
    save(fit(write_clip(tmp_path / "b.csv", seed=3)), prior, force=True)
    assert refine_files(clip, scheme=scheme, prior=prior).refined


def test_yolo_labels_are_redone_when_their_images_change_size(tmp_path):
    labels, images = tmp_path / "labels", tmp_path / "images"
    labels.mkdir()
    images.mkdir()
    (tmp_path / "data.yaml").write_text(f"kpt_shape: [7, 3]\nkpt_names: {list(NAMES)}")
    _, seen = filmed()
    rows = np.nan_to_num(np.dstack([seen.xy / (1280, 720), seen.scores]))
    for number, row in enumerate(rows):
        np.savetxt(labels / f"{number}.txt", [[0, 0.5, 0.5, 0.9, 0.9, *row.flat]], "%g")

    def refined_with(size, colour, **options):
        for number in range(len(rows)):
            Image.new("L", size, colour).save(images / f"{number}.png")
        batch = refine_files(labels, tmp_path / "out", **options)
        assert not batch.failed
        return bool(batch.refined), [
            file.read_text() for file in sorted(tmp_path.glob("out/*.txt"))
        ]

    _, wide = refined_with((128, 72), 0)
    assert refined_with((128, 72), 255) == (False, wide)
    redone, tall = refined_with((72, 128), 0)
    assert redone
    assert tall != wide
    assert refined_with((72, 128), 0, afresh=True) == (True, tall)


@pytest.mark.parametrize("settings", [{}, {"seed": 1}], ids=["same", "other"])
def test_an_edited_output_is_replaced_only_by_force(done, settings):
    output = done / "refined/a.csv"
    output.write_text(edited := output.read_text() + "\n")
    batch = refine_files(done, **settings)
    assert "--force" in batch.failed[done / "a.csv"]
    assert output.read_text() == edited
    assert not refine_files(done, force=True, **settings).failed
    assert output.read_text() != edited


def test_a_foreign_file_in_the_side_files_place_is_kept(tmp_path):
    clip = write_clip(tmp_path / "a.csv")
    (side := tmp_path / "out.csv.poseprior.npz").write_text("mine")
    assert "--force" in refine_files(clip, tmp_path / "out.csv").failed[clip]
    assert side.read_text() == "mine"


@pytest.mark.parametrize("victim", ["a.csv", "out.csv"])
def test_a_file_written_by_someone_else_during_the_run_is_noticed(tmp_path, monkeypatch, victim):
    clip, refined = write_clip(tmp_path / "a.csv"), windows.refined

    def interrupted(*arguments):
        write_clip(tmp_path / victim, seed=5)
        return refined(*arguments)

    monkeypatch.setattr(windows, "refined", interrupted)
    assert refine_files(clip, tmp_path / "out.csv").failed
    assert set(tree(tmp_path)) == {"a.csv", victim}
