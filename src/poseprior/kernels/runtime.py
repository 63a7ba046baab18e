"""How kernels are compiled and spread over cores.

The cache and ``subroutine`` reach into numba's internals, so pyproject.toml bounds its version and
.ci/run tests both ends.
"""

import hashlib
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., object])
Result = TypeVar("Result")

_OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Notice(event.Listener):  # type: ignore[misc]
    """Says why the user waits, the first time that a kernel of ours is not in the cache."""

    cached = True
    given = False

    def on_start(self, compiling: Any) -> None:
        module = compiling.data["dispatcher"].py_func.__module__ or ""
        if self.given or not module.startswith("poseprior."):
            return
        self.given = True
        later = (
            "Each kind of work does this once."
            if self.cached
            else "To do it only once, set NUMBA_CACHE_DIR to a folder that you can write."
        )
        logging.getLogger("poseprior").warning(
            "Compiling for this processor, which takes up to half a minute. %s", later
        )

    def on_end(self, compiled: Any) -> None:
        pass


_notice = _Notice()
event.register("numba:compile", _notice)


def _digest_of_sources() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


_SOURCES = _digest_of_sources()


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's cache of compiled code, made quick to load and safe on a full disk or an upgrade."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # numba watches a kernel's own file, but not those of its callees. With the digest in their
        # names, another version's files are never opened: their types may no longer unpickle.
        self._cache_file = caching.IndexDataCacheFile(
            cache_path=self.cache_path,
            filename_base=f"{self._impl.filename_base}.{_SOURCES}",
            source_stamp=self._impl.locator.get_source_stamp(),
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, and SciPy with it: a third of a short run.
        # Code that works on arrays and numbers needs only the memory manager.
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, code)


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the GIL.

    Fast maths assumes finite numbers, so kernels take masks rather than NaN.
    """
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        compiled._cache = _Cache(function)  # What cache=True does, with numba's own class.
    except RuntimeError:  # It can write neither beside the package nor under the home folder.
        _notice.cached = False
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, and that allocates no array.

    It gets no entry from Python and counts no references, which would take longer to compile than
    its own code. It is inlined in its callers: otherwise the run that compiles it calls one copy
    and later runs another, and the two round differently.
    """
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


def cores() -> int:
    """Return how many threads to use: all that we may, or ``NUMBA_NUM_THREADS``."""
    return int(numba.config.NUMBA_NUM_THREADS)


def in_parallel(work: Callable[[slice], Result], count: int, size: int) -> list[Result]:
    """Call ``work`` on consecutive slices of ``size`` out of ``count`` items, on all cores.

    The slices do not depend on the number of cores, so neither do the results.
    """
    pieces = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    threads = min(len(pieces), cores())
    if threads <= 1:
        return [work(piece) for piece in pieces]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, pieces))
