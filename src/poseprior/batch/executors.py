"""Where the work on each file runs: on this machine, or on a Dask cluster that sees the same files.

Worker processes import this first, so it loads no NumPy.
"""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from poseprior import progress
from poseprior.errors import PosepriorError, needs_extra
from poseprior.wording import option

Result = TypeVar("Result")


SMALL_BYTES = 1 << 24
"""A larger file keeps several cores busy by itself."""

WORTHWHILE_COST = 1 << 26
"""Starting processes pays for this much work: a few seconds."""

CHUNK_COST = 1 << 23
"""About how much work a process is given at a time."""

CONNECT_SECONDS = 15


@dataclass(frozen=True)
class Failure:
    """Why one file was not refined, as one line that names it."""

    message: str


@dataclass(frozen=True)
class Task:
    """One call.

    Attributes:
        source: The file that it is about.
        size: That file's bytes.
        cost: The work, as the bytes of a long file that could be refined in the same time.
    """

    source: Path
    size: int
    cost: int
    arguments: tuple[Any, ...]


class Executor(Protocol):
    """Runs a function on many files. ``local`` says whether it does so on this machine."""

    local: bool

    def map(
        self, work: Callable[..., Result], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Result | Failure]]:
        """Yield each task's position and result, as they finish."""


def attempt(work: Callable[..., Result], task: Task) -> Result | Failure:
    """Run one task, and return rather than raise what goes wrong."""
    try:
        return work(*task.arguments)
    except (PosepriorError, OSError) as error:
        message = str(error)
    except MemoryError:
        message = "too large for this machine's memory: split it"
    except Exception as error:  # A fault of ours must not cost the user the other files.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        message = f"unexpected {type(error).__name__} at {place}: {error}: please report this"
    named = task.source.name in message.partition(": ")[0]
    return Failure(message if named else f"{task.source}: {message}")


class ThisMachine:
    """Runs files in turn, and hands small ones to ``workers`` processes if there are enough.

    Threads would not help: with a small file, most of the time goes on Python itself.
    """

    local = True

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def map(
        self, work: Callable[..., Result], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Result | Failure]]:
        """Yield each task's position and result, as they finish."""
        small = [(at, task) for at, task in enumerate(tasks) if task.size <= SMALL_BYTES]
        cost = sum(task.cost for _, task in small)
        if self._workers == 1 or len(small) < 3 or cost <= WORTHWHILE_COST:
            small = []
        else:
            # The first runs here, so that only one process compiles the kernels.
            yield small[0][0], attempt(work, small[0][1])
            yield from self._in_processes(work, small[1:], 1 + CHUNK_COST * len(small) // cost)
        done = dict(small)
        for position, task in enumerate(tasks):
            if position not in done:
                yield position, attempt(work, task)

    def _in_processes(
        self, work: Callable[..., Result], tasks: list[tuple[int, Task]], size: int
    ) -> Iterator[tuple[int, Result | Failure]]:
        # Forking would copy the locks of NumPy's and Polars' threads, but not the threads.
        context = multiprocessing.get_context("spawn")
        self._pool = self._pool or ProcessPoolExecutor(self._workers, context, _prepare)
        left = dict(tasks)
        try:
            chunks = (tasks[start : start + size] for start in range(0, len(tasks), size))
            for future in as_completed([self._pool.submit(_each, work, c) for c in chunks]):
                for position, result in future.result():
                    del left[position]
                    yield position, result
        except BrokenExecutor:  # A worker was killed, most likely for want of memory.
            self.__exit__()
            self._workers = 1
            yield from ((position, attempt(work, task)) for position, task in left.items())


def _each(
    work: Callable[..., Result], chunk: list[tuple[int, Task]]
) -> list[tuple[int, Result | Failure]]:
    return [(position, attempt(work, task)) for position, task in chunk]


def _prepare() -> None:
    """Make a new process use one core, leave Ctrl-C to its parent, and end when that does."""
    libraries = ("NUMBA_NUM", "OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "POLARS_MAX")
    os.environ.update({f"{library}_THREADS": "1" for library in libraries})
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


class Cluster:
    """Gives each file to one worker. Dask gives it to another if that worker dies."""

    local = False

    def __init__(self, client: Any) -> None:
        self._client = client

    def map(
        self, work: Callable[..., Result], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Result | Failure]]:
        """Yield each task's position and result, as they finish."""
        # The prior in `work` travels once. As a task's result, unlike scattered data, it can be
        # made again when the only worker that holds it dies.
        shared = self._client.submit(_opened, _Opaque(work), pure=False)
        wrapped = [_Opaque(task) for task in tasks]
        futures = self._client.map(_attempt, wrapped, work=shared, pure=False)
        positions = {future.key: position for position, future in enumerate(futures)}
        for future in _dask().as_completed(futures, loop=self._client.loop):
            position = positions[future.key]
            try:
                result = future.result()
            except (Exception, CancelledError) as error:
                result = Failure(f"{tasks[position].source}: {_explained(error)}")
            yield position, result


def _dask() -> Any:
    with needs_extra("cluster", option("scheduler")):
        import distributed

    return distributed


class _Opaque:
    """Keeps Dask from looking inside a dataclass or tuple for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _opened(wrapped: _Opaque) -> Any:
    return wrapped.value


def _attempt(wrapped: _Opaque, work: Callable[..., Result]) -> Result | Failure:
    return attempt(work, wrapped.value)


def _explained(error: BaseException) -> str:
    if isinstance(error, _dask().KilledWorker):
        return "every worker that took this file died: give the workers more memory or time"
    return f"the cluster lost this file ({type(error).__name__}: {error}): run the command again"


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """Yield the cluster whose scheduler listens at ``address``, once it has a worker."""
    try:
        client = _dask().Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PosepriorError(f"{address}: cannot reach a Dask scheduler: {error}") from error
    with client:
        with progress.task("Waiting for a worker"):
            client.wait_for_workers(1)
        yield Cluster(client)
