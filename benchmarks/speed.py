"""Time every verb and every format, through the command and through Python.

    python benchmarks/speed.py [PART...]

With no names it runs start-up, refine, options, frames, verbs, torch, formats and clips. Three more
run only when named: browser, which needs Chromium; hours; and huge, which needs 10 GB free. All
inputs are generated, in the system's temporary folder.
"""

import compileall
import gc
import sys
import tempfile
import time
import warnings
from importlib import import_module
from pathlib import Path

import poseprior

USUAL = ("start-up", "refine", "options", "frames", "verbs", "torch", "formats", "clips")

# Each part is a function of an empty folder, in a module of the package `timing`.
PARTS = {
    "start-up": ("scale", "start_up"),
    "refine": ("verbs", "refining"),
    "options": ("options", "options"),
    "frames": ("verbs", "frames"),
    "verbs": ("verbs", "others"),
    "torch": ("networks", "networks"),
    "formats": ("formats", "formats"),
    "clips": ("scale", "clips"),
    "browser": ("browser", "pages"),
    "hours": ("scale", "hours"),
    "huge": ("scale", "huge"),
}


def run(name: str) -> None:
    """Print one part's table, unless it needs a library that is not installed."""
    module, function = PARTS[name]
    print(f"### {name}", flush=True)
    try:
        part = getattr(import_module(f"timing.{module}"), function)
    except (ModuleNotFoundError, poseprior.PosepriorError) as error:
        print(f"\nSkipped: {error}\n")
        return
    gc.freeze()  # or each collection would search all that earlier parts imported
    with tempfile.TemporaryDirectory() as folder:
        part(Path(folder))


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    compileall.compile_dir(Path(poseprior.__file__).parent, quiet=2)  # as installing a wheel does
    start = time.perf_counter()
    for name in sys.argv[1:] or USUAL:
        run(name)
    print(f"In all: {time.perf_counter() - start:.0f} s")
