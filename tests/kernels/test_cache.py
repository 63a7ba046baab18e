"""Compiled kernels are kept between runs, and never outlive the sources that they came from."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import poseprior

CALLER = """
import numpy as np

from poseprior.kernels import lanes
from poseprior.kernels.nested.callee import offset
from poseprior.kernels.runtime import kernel

@kernel
def answer(values):
    return offset() + lanes.total(lanes.exp(lanes.load(values, 0)))

print(round(answer(np.full((1, lanes.WIDTH), -10, np.float32))))
"""
CALLEE = """
from poseprior.kernels.runtime import subroutine

@subroutine
def offset():
    return 100
"""


@pytest.fixture
def kernels(tmp_path):
    """The kernels' folder in a copy of the package, with a kernel that calls into other files."""
    installed = Path(poseprior.__file__).parent
    shutil.copytree(installed, tmp_path / "poseprior", ignore=shutil.ignore_patterns("__pycache__"))
    folder = tmp_path / "poseprior" / "kernels"
    (folder / "nested").mkdir()
    (folder / "nested" / "callee.py").write_text(CALLEE)
    (folder / "caller.py").write_text(CALLER)
    return folder


def run(kernels):
    """Return the kernel's answer, and whether it had to be compiled."""
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-B", "-c", "import poseprior.kernels.caller"],
        cwd=kernels.parents[1],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout), "Compiling" in done.stderr


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_an_upgrade_that_changes_only_a_callee_runs_the_new_code(kernels):
    assert run(kernels) == (100, True)
    assert run(kernels) == (100, False)

    edit(kernels / "nested" / "callee.py", "100", "200")
    assert run(kernels) == (200, True)

    edit(kernels / "lanes.py", "_FLOATS(-30.0)", "_FLOATS(0.0)")
    assert run(kernels) == (216, True)
    assert run(kernels) == (216, False)
