"""Threads for one piece of work. BLAS runs single-threaded inside them, which beats its own threading."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import LibController, ThreadpoolController

from shrinkpath.lazy import lazy

T = TypeVar("T")
R = TypeVar("R")

# Handing work to a thread costs about as much as this many multiplications.
WORTH_A_THREAD = 600_000


class _Team:
    """The threads of one piece of work: the caller, and a pool that starts when it is first needed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.cancelled = False

    @lazy
    def pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.size - 1, initializer=_limit_this_thread)


class _SharedBlasLimit:
    """Where the limit is process-wide, the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.users = 0
        self.original: list[int] = []  # each library's threads before the first caller came in
        self.lock = threading.Lock()

    def __enter__(self) -> list[int]:
        with self.lock:
            if self.users == 0:
                self.original = _limit_to_one(_blas().shared)
                _release_blas()
            self.users += 1
            return self.original

    def __exit__(self, *error: Any) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                _restore(_blas().shared, self.original)
                _release_blas()

    def after_fork(self) -> None:
        self.lock = threading.Lock()


class _BlasLibraries(NamedTuple):
    """The loaded BLAS libraries, by whom a limit on their threads binds."""

    shared: list[LibController]  # the whole process
    per_thread: list[LibController]  # only the thread that sets it


@functools.cache
def _blas() -> _BlasLibraries:
    libraries = _BlasLibraries([], [])
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        (libraries.per_thread if _limit_is_per_thread(library) else libraries.shared).append(library)
    return libraries


def _limit_is_per_thread(library: LibController) -> bool:
    if library.internal_api == "mkl":  # threadpoolctl has two ways to limit MKL, and lists the one that it uses
        return "MKL_Set_Num_Threads_Local" in library.check_symbols
    return library.internal_api == "openblas" and library.threading_layer == "openmp"


def _limit_to_one(libraries: list[LibController]) -> list[int]:
    """Returns the threads that each library had."""
    original = [library.num_threads for library in libraries]
    for library in libraries:
        library.set_num_threads(1)
    return original


def _restore(libraries: list[LibController], original: list[int]) -> None:
    for library, count in zip(libraries, original, strict=True):
        library.set_num_threads(count)


def _limit_this_thread() -> list[int]:
    return _limit_to_one(_blas().per_thread)


@contextlib.contextmanager
def _single_threaded_blas() -> Iterator[int]:
    """Yields the threads that BLAS had, so that OMP_NUM_THREADS and joblib's limits hold for us too."""
    with _shared_limit as shared:
        own = _limit_this_thread()
        try:
            yield min(shared + own or [os.cpu_count() or 1])
        finally:
            _restore(_blas().per_thread, own)


@functools.cache
def _keep_scratch_memory() -> None:
    """glibc hands large arrays back to the system, and faults their pages in again, until it has freed a larger one."""
    np.empty(4_000_000)


def _release_blas() -> None:
    """Recent threadpoolctl lets only the thread that set a limit lift it, until that thread lets go."""
    for library in _blas().shared:
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


_shared_limit = _SharedBlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_limit.after_fork)
_team: ContextVar[_Team | None] = ContextVar("team", default=None)
_busy: ContextVar[bool] = ContextVar("busy", default=False)


@contextlib.contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Let `map_over` use this many threads; by default as many as BLAS would."""
    if _team.get() is not None:
        yield
        return
    _keep_scratch_memory()
    with _single_threaded_blas() as blas_threads:
        team = _Team(count or blas_threads)
        token = _team.set(team)
        try:
            yield
        finally:
            _team.reset(token)
            if "pool" in vars(team):
                team.pool.shutdown()


def available() -> int:
    """The number of threads that `map_over` would use here: one, inside another `map_over`."""
    team = _team.get()
    return 1 if team is None or _busy.get() else team.size


def checkpoint() -> None:
    """Stop this thread's work if another has failed or been interrupted."""
    team = _team.get()
    if team is not None and team.cancelled:
        raise CancelledError


def map_over(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results in order. The calling thread works too, so it is the one that sees Ctrl-C."""
    team = _team.get()
    count = min(available(), len(items))
    if team is None or count <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    queue = iter(range(len(items)))
    errors = []

    def work() -> None:
        token = _busy.set(True)
        try:
            for index in queue:
                checkpoint()
                results[index] = function(items[index])
        except BaseException as error:
            errors.append(error)
            team.cancelled = True
        finally:
            _busy.reset(token)

    others = [team.pool.submit(copy_context().run, work) for _ in range(count - 1)]
    work()
    try:
        for other in others:
            other.result()
    except KeyboardInterrupt:
        team.cancelled = True
        raise
    if errors:
        team.cancelled = False
        raise errors[0]
    return results


def runs(length: int, count: int) -> list[slice]:
    """range(length) as at most `count` runs of nearly equal size."""
    count = max(1, min(count, length))
    return [slice(*pair) for pair in itertools.pairwise(length * k // count for k in range(count + 1))]


def shares(length: int, work: float) -> list[slice]:
    """range(length) split among as many threads as this many multiplications can keep busy."""
    if work < 2 * WORTH_A_THREAD:
        return [slice(0, length)]
    return runs(length, min(available(), int(work // WORTH_A_THREAD)))
