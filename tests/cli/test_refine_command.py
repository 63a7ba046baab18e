"""``poseprior refine`` and ``poseprior fit``, as a user runs them."""

import os
import subprocess
import sys

import numpy as np
import pytest
from clips import NAMES, filmed, tree, write_clip, write_clips

import poseprior
from poseprior import io, load, load_refinement
from poseprior.cli import main
from poseprior.prior.storage import load_prior


@pytest.fixture
def typed(monkeypatch, capsys, tmp_path):
    """Run the command in this process, which is quicker; return its exit code and output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(main.signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["poseprior", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main.main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_help_loads_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "poseprior", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "numba", "polars", "rich", "torch", "scipy", "h5py"}
    assert all(verb in done.stdout for verb in main.VERBS)


def test_version(typed):
    assert typed("--version") == (0, f"poseprior {poseprior.__version__}\n", "")


def test_one_bad_file_does_not_stop_the_rest(tmp_path, command):
    write_clips(tmp_path, "a.csv", "[bold]b\x1b[2J.csv", "cut.csv")
    (tmp_path / "empty.csv").touch()
    (tmp_path / "cut.csv").write_text((tmp_path / "cut.csv").read_text()[:-150])
    (tmp_path / "refined").mkdir()
    (tmp_path / "refined/[bold]b\x1b[2J.csv").write_text("mine")

    done = command("refine", ".", cwd=tmp_path)

    assert done.returncode == 1
    errors = [line for line in done.stderr.splitlines() if not line.startswith("Compiling")]
    named = ["refined/[bold]b\\x1b[2J.csv", "cut.csv", "empty.csv"]
    assert [line.split(": ")[1] for line in errors] == named
    assert "3 of 4 inputs failed" in done.stdout
    result = load_refinement(tmp_path / "refined/a.csv")
    repaired = (result.repaired & ~result.rejected).sum()
    assert f"Repaired {repaired} of" in done.stdout


def test_poses_that_pass_through_are_counted(typed, tmp_path):
    _, seen = filmed()
    xy = np.nan_to_num(seen.xy, nan=500.0)
    xy[0], xy[1, 1:], xy[2] = 100.0, np.nan, np.nan
    io.create(poseprior.Poses(xy, np.ones(xy.shape[:2]), NAMES), tmp_path / "a.csv")
    code, summary, _ = typed("refine a.csv --stills")
    assert code == 0
    assert "2 poses passed through unchanged" in summary
    np.testing.assert_array_equal(load(tmp_path / "refined/a.csv").xy[:3], xy[:3])


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("refine missing.csv", "missing.csv: cannot read"),
        (f"refine a.csv -o {'x' * 300}.csv", "too long"),
        ("refine mine.txt.mp4", "mine.txt.mp4"),
        ("refine a.csv --scheme atrw", "a.csv: "),
        ("refine a.csv --scheme tigger", "tigger"),
        ("refine a.csv --species dragon", "dragon"),
        ("refine a.csv --method magic", "magic"),
        ("refine a.csv --method network", "--model"),
        ("refine a.csv --method network --model gone.safetensors", "gone.safetensors"),
        ("refine a.csv --alpha 1", "--alpha (alpha= in Python) is for"),
        ("refine a.csv --prior a.csv", "expected a prior"),
        ("refine a.csv -o mine.csv", "--force"),
        ("refine a.csv -o mine.csv/out.csv", "mine.csv is not a folder"),
        ("refine a.csv --report mine.html", "--force"),
        ("refine a.csv --report a.csv --force", ".html"),
        ("refine a.csv --images .", "--report"),
        ("refine nameless.json", "--scheme"),
        ("fit a.csv -o mine.npz", "--force"),
        ("fit a.csv -o a.csv --force", ".npz"),
        ("fit mine.npz -o mine.npz --force", "this is an input"),
        ("fit a.csv -o prior.npz --draw mine.png", "--force"),
        ("fit a.csv -o prior.npz --export-poses prior.npz", "different names"),
        ("fit a.csv nameless.json -o prior.npz", "expected the keypoints of a.csv"),
    ],
)
def test_bad_requests_get_one_line_and_change_nothing(typed, tmp_path, line, complaint):
    write_clip(tmp_path / "a.csv")
    io.create(filmed()[1], tmp_path / "nameless.json")
    for suffix in (".csv", ".html", ".npz", ".png", ".txt.mp4"):
        (tmp_path / f"mine{suffix}").write_text("mine")
    before = tree(tmp_path)
    code, summary, errors = typed(line)
    assert (code, summary) == (1, "")
    assert [complaint in error for error in errors.splitlines()] == [True]
    assert "unexpected" not in errors
    assert tree(tmp_path) == before


def test_a_pipe_is_neither_read_nor_replaced(typed, tmp_path):
    write_clip(tmp_path / "a.csv")
    os.mkfifo(tmp_path / "pipe.csv")
    for line in ("refine pipe.csv", "refine a.csv -o pipe.csv --force"):
        code, _, errors = typed(line)
        assert (code, "pipe" in errors.rpartition("found")[2]) == (1, True)
    assert (tmp_path / "pipe.csv").is_fifo()


def test_a_report_covers_finished_files_and_may_replace_its_own_page(typed, tmp_path):
    write_clips(tmp_path / "in", "first.csv")
    assert typed("refine in --report page.html")[0] == 0
    write_clip(tmp_path / "in/second.csv", seed=1)
    assert typed("refine in --report page.html")[0] == 0
    page = (tmp_path / "page.html").read_text()
    assert "first.csv" in page
    assert "second.csv" in page


def test_fit_from_labels_draws_exports_and_serves_refine(typed, tmp_path):
    truth, _ = filmed(80, seed=2)
    images = np.array([f"img{number}.png" for number in range(80)])
    labels = poseprior.Poses(truth.xy, names=NAMES, images=images)
    io.create(labels, tmp_path / "labelled/CollectedData_Ann.csv")
    write_clip(tmp_path / "a.csv")
    _, summary, errors = typed("fit labelled -o dog.npz --draw atoms.png --export-poses 3d.npz")
    assert "learnt from labels" in summary, errors
    assert (tmp_path / "atoms.png").read_bytes().startswith(b"\x89PNG")
    assert typed("fit 3d.npz -o dog.npz")[0] == 0
    assert load_prior(tmp_path / "dog.npz").origin == "3D poses"
    assert typed("refine a.csv -o with.csv --prior dog.npz --method admm --alpha 0.05")[0] == 0
    assert typed("refine a.csv -o without.csv --method admm --alpha 0.05")[0] == 0
    assert (tmp_path / "with.csv").read_bytes() != (tmp_path / "without.csv").read_bytes()


def test_progress_is_drawn_on_a_terminal_with_names_as_text():
    pty = pytest.importorskip("pty")
    script = """
import time
from poseprior import progress
from poseprior.cli.console import PATIENCE, progress_bars
with progress_bars():
    with progress.task("quick", 1):
        pass
    with progress.task("[/red]slow.csv", 2) as advance:
        advance(1)
        time.sleep(PATIENCE + 0.6)
"""
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run([sys.executable, "-c", script], stderr=terminal, env=environment, check=True)
    os.close(terminal)
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    os.close(screen)
    assert "[/red]slow.csv" in shown
    assert "quick" not in shown
