"""The ``poseprior`` command: finds the verb, shows progress and turns errors into exit codes."""

import atexit
import gc
import signal
import sys
from collections.abc import Iterable
from importlib import import_module

import click

from poseprior.cli.console import complain, progress_bars
from poseprior.errors import PosepriorError

VERBS = ["demo", "detect", "detector", "evaluate", "fit", "overlay", "refine", "schemes", "train"]
"""Each is a module of this package, with a ``command``."""


def _show_version(context: click.Context, option: click.Parameter, asked: bool) -> None:
    if asked:
        from poseprior import __version__

        print(f"poseprior {__version__}")
        context.exit()


def application(verbs: Iterable[str] = VERBS) -> click.Group:
    """Return the command with the given verbs."""
    version = click.Option(
        ["--version"], is_flag=True, callback=_show_version, is_eager=True, help="Show the version."
    )
    return click.Group(
        commands={verb: import_module(f"poseprior.cli.{verb}").command for verb in verbs},
        params=[version],
        help="Correct animal pose estimates with knowledge of the animal's 3D body.",
        context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    )


def main() -> None:
    """Run the command. It exits 1 on bad input, 2 on bad usage and 130 when interrupted."""
    # A job scheduler stops us with SIGTERM: unwind as for Ctrl-C, so that drafts are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Imports make many objects and no garbage. Searching them, now and at exit, is a tenth of a
    # short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app = application([verb for verb in VERBS if verb in sys.argv[1:2]] or VERBS)
        with progress_bars():
            sys.exit(app(prog_name="poseprior", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except PosepriorError as error:
        complain(str(error))
        sys.exit(1)
    except OSError as error:  # Such as a path through a folder that the user may not enter.
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
    except (KeyboardInterrupt, click.Abort):
        sys.exit(130)
