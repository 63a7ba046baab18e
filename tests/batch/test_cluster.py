"""A real Dask scheduler and two workers, on this machine's loopback address alone."""

import json
import socket
import subprocess
import sys
import time

import pytest
from clips import NAMES, tree, write_clips

from poseprior import PosepriorError, refine_files
from poseprior.batch import executors

DASK = """
import os, sys, time
from pathlib import Path
from dask.__main__ import main

stalled = Path(sys.argv.pop(1))

def watch(event, arguments):
    address = arguments[1] if event in ("socket.connect", "socket.bind") else None
    if isinstance(address, tuple) and address[0] != "127.0.0.1":
        raise OSError(f"this test stays on loopback, not {address}")
    # The first worker to get this far with 3.csv waits there, half written, to be killed.
    if event == "os.rename" and Path(arguments[1]).parts[-2:] == ("out", "3.csv"):
        if not stalled.exists():
            stalled.write_text(str(os.getpid()))
            time.sleep(600)

sys.addaudithook(watch)
main()
"""
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def awaited(path, process):
    deadline = time.monotonic() + 180
    while not (path.exists() and path.read_text()):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.05)
    return path.read_text()


@pytest.fixture
def start(tmp_path):
    """Start a process that ends with the test."""
    started = []

    def run(*arguments, **options):
        started.append(subprocess.Popen([sys.executable, *map(str, arguments)], **options))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def test_a_batch_survives_a_killed_worker_and_matches_a_local_run(tmp_path, start):
    home = tmp_path / "home"
    write_clips(home / "in", *(f"{number}.csv" for number in range(8)))
    (home / "in/empty.csv").touch()
    (home / "dog.toml").write_text(f"keypoints = {list(NAMES)}")
    refine_files(home / "in", home / "local", scheme=home / "dog.toml")

    stalled, card = tmp_path / "stalled", tmp_path / "scheduler.json"
    dask = ["-c", DASK, stalled]
    scheduler = start(*dask, "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", card)
    address = json.loads(awaited(card, scheduler))["address"]
    assert address.startswith("tcp://127.0.0.1:")
    worker = ["worker", address, *LOOPBACK, "--no-nanny", "--nthreads", "1"]
    workers = [start(*dask, *worker, "--local-directory", tmp_path, cwd=tmp_path) for _ in "ab"]

    line = ["refine", "in", "-o", "out", "--scheme", "dog.toml", "--scheduler", address]
    run = start("-m", "poseprior", *line, cwd=home, stdout=-1, stderr=-1, text=True)
    doomed = int(awaited(stalled, run))
    next(process for process in workers if process.pid == doomed).kill()
    summary, errors = run.communicate(timeout=180)

    assert run.returncode == 1
    assert "Refined 8 files" in summary
    assert ["empty.csv" in line for line in errors.splitlines()] == [True]
    remote, local = tree(home / "out"), tree(home / "local")
    assert remote.keys() == local.keys()
    assert all(remote[name] == local[name] for name in local if name.endswith(".csv"))


def test_an_unreachable_scheduler_is_one_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(PosepriorError, match="cannot reach a Dask scheduler"):
            refine_files(write_clips(tmp_path, "a.csv"), scheduler=address)
