"""What the command writes to the terminal. Nothing here reads text as markup."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, TextIO

from poseprior import progress

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 0.4
"""Seconds that a task may take before it gets a bar."""


def say(text: str = "") -> None:
    """Print to standard output."""
    _write(text, sys.stdout)


def complain(message: str) -> None:
    """Print an error to standard error, as one line."""
    _write(f"poseprior: {' '.join(message.splitlines())}", sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    # Names come from users' files, and control characters in them could drive the terminal.
    shown = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def progress_bars() -> AbstractContextManager[None]:
    """Draw the library's tasks as bars, if someone is watching."""
    return progress.shown_by(_Bars().show) if sys.stderr.isatty() else nullcontext()


class _Bars:
    """One display for all tasks, so that they can nest."""

    def __init__(self) -> None:
        self._display: Progress | None = None

    @contextmanager
    def show(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        display = self._display = self._display or _display()
        task = display.add_task(description, total=total, visible=False)
        reveal = threading.Timer(PATIENCE, lambda: display.update(task, visible=True))
        display.start()
        reveal.start()
        try:
            yield lambda steps: display.advance(task, steps)
        finally:
            reveal.cancel()
            reveal.join()
            display.remove_task(task)
            if not display.tasks:
                display.stop()
                self._display = None


def _display() -> "Progress":
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
