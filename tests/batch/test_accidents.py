"""Kills and full disks lose nothing, and a rerun finishes the job."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from clips import tree, write_clip, write_clips

from poseprior import load_refinement, refine_files
from poseprior.batch import executors

resource = pytest.importorskip("resource")

# The command, which sends itself a signal as a file of a given name is about to move into place.
STOPPED = """
import os, sys
from poseprior.cli.main import main

number, name = int(sys.argv.pop(1)), sys.argv.pop(1)

def watch(event, arguments):
    if event == "os.rename" and os.fspath(arguments[1]).endswith(os.path.join("refined", name)):
        os.kill(os.getpid(), number)

sys.addaudithook(watch)
main()
"""


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    clip = write_clip(tmp_path_factory.mktemp("clip") / "a.csv")
    refine_files(clip)
    write_clip(clip, seed=1)
    return clip.parent


@pytest.fixture
def folder(first_run, tmp_path):
    """A clip that has changed since it was refined."""
    return shutil.copytree(first_run, tmp_path / "clips")


def stopped(number, name, clip):
    line = [sys.executable, "-c", STOPPED, str(int(number)), name, "refine", clip]
    return subprocess.run(line, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("moment", ["a.csv.poseprior.npz", "a.csv"])
def test_a_kill_before_or_between_the_two_writes(folder, moment):
    before = tree(folder)
    assert stopped(signal.SIGKILL, moment, folder / "a.csv").returncode == -signal.SIGKILL
    after = tree(folder)
    assert [after[name] for name in ("a.csv", "refined/a.csv")] == [
        before[name] for name in ("a.csv", "refined/a.csv")
    ]
    assert len(after) > len(before)

    assert refine_files(folder / "a.csv").refined
    assert tree(folder).keys() == before.keys()
    assert tree(folder)["refined/a.csv"] != before["refined/a.csv"]
    assert load_refinement(folder / "refined/a.csv").repaired.any()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_a_schedulers_stop_are_quiet_and_tidy(folder, number):
    before = tree(folder)
    done = stopped(number, "a.csv.poseprior.npz", folder / "a.csv")
    assert (done.returncode, done.stderr.strip()) == (128 + number, "")
    after = tree(folder)
    assert after.keys() == before.keys()
    assert after["refined/a.csv"] == before["refined/a.csv"]


@pytest.mark.parametrize("filled_by", ["refined/a.csv", "refined/a.csv.poseprior.npz"])
def test_a_full_disk(folder, command, filled_by):
    before = tree(folder)
    room = len(before[filled_by]) // 2

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = command("refine", folder / "a.csv", preexec_fn=limit)
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert line.startswith(f"poseprior: {folder / 'refined/a.csv'}")
    assert "cannot write" in line
    assert tree(folder) == before


@pytest.fixture
def eager(monkeypatch):
    """Start worker processes however little there is to do."""
    monkeypatch.setattr(executors, "WORTHWHILE_COST", 0)
    monkeypatch.setattr(executors, "CHUNK_COST", 0)


def test_worker_processes_write_what_one_process_would(tmp_path, eager):
    write_clips(tmp_path / "in", *(f"{number}.csv" for number in range(5)))
    (tmp_path / "in/empty.csv").touch()
    for workers in (1, 2):
        batch = refine_files(tmp_path / "in", tmp_path / str(workers), workers=workers)
        assert list(batch.failed) == [tmp_path / "in/empty.csv"]
    assert tree(tmp_path / "1").keys() == tree(tmp_path / "2").keys()
    assert tree(tmp_path / "1")["4.csv"] == tree(tmp_path / "2")["4.csv"]


def test_the_work_of_a_worker_that_dies_is_done_here(tmp_path, eager):
    # Called with code, so that a worker needs to import nothing from the tests.
    code = f"(os := __import__('os')).getpid() == {os.getpid()} or os._exit(9)"
    with executors.ThisMachine(2) as machine:
        results = dict(machine.map(eval, [executors.Task(tmp_path, 0, 1, (code,))] * 6))
        assert machine._workers == 1
    assert results == dict.fromkeys(range(6), True)
