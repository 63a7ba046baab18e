"""``refine`` and ``evaluate`` are both verbs and subpackages, in whatever order they are used."""

import inspect
import pickle
import pydoc
import subprocess
import sys

import numpy as np
import pytest

import poseprior
from poseprior import api


def python(*lines):
    done = subprocess.run([sys.executable, "-c", "\n".join(lines)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    "first",
    ["pass", "from poseprior import refine, evaluate", "import poseprior.api"],
)
def test_modules_under_a_verb_are_reached_and_the_verb_stays(first):
    printed = python(
        first,
        "import poseprior",
        "print(poseprior.evaluate.corruptions.add_noise.__name__)",
        "import poseprior.refine.admm as a",
        "import poseprior.evaluate.corruptions as c",
        "print(a.__name__, c.__name__)",
        "poses = poseprior.Poses(__import__('numpy').arange(12.0).reshape(2, 3, 2))",
        "print(poseprior.evaluate(poses, poses).pck, callable(poseprior.refine))",
    )
    modules = ["poseprior.refine.admm", "poseprior.evaluate.corruptions"]
    assert printed == ["add_noise", *modules, "100.0", "True"]


def test_importing_the_package_loads_nothing_else():
    names = python("import sys", "from poseprior import refine", "print(*sys.modules)")
    assert [name for name in names if name.startswith(("poseprior", "numpy"))] == ["poseprior"]


@pytest.mark.parametrize("name", ["refine", "evaluate"])
def test_a_verb_looks_like_its_function(name):
    verb, function = getattr(poseprior, name), getattr(api, name)
    assert (verb.__name__, verb.__doc__) == (name, function.__doc__)
    assert inspect.signature(verb) == inspect.signature(function)
    assert f"{name}(" in pydoc.plain(pydoc.render_doc(verb))
    assert pickle.loads(pickle.dumps(verb)) is verb
    assert not hasattr(verb, "nonsense")


def test_a_verb_unpickles_in_a_new_process():
    poses = poseprior.Poses(np.arange(12.0).reshape(2, 3, 2))
    job = pickle.dumps((poseprior.evaluate, poses))
    lines = "import pickle", f"verb, poses = pickle.loads({job!r})", "print(verb(poses, poses).pck)"
    assert python(*lines) == ["100.0"]


def test_the_detectors_package_is_not_hidden_by_its_function():
    pytest.importorskip("timm")
    import poseprior.detect.detection as detection

    assert poseprior.detect.detect is detection.detect
