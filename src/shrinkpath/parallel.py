"""Threads for one piece of work. BLAS runs single-threaded inside them, which beats its own threading."""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from shrinkpath.lazy import lazy

T = TypeVar("T")
R = TypeVar("R")

# Handing work to a thread costs about as much as this many multiplications.
WORTH_A_THREAD = 600_000


class _Team:
    def __init__(self, size: int) -> None:
        self.size = size
        self.cancelled = threading.Event()

    @lazy
    def pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.size - 1)


class _BlasLimit:
    """The limit is process-wide, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.users, self.limiter = 0, contextlib.ExitStack()
        self.lock = threading.Lock()

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limiter.callback(_blas().limit(limits=1).restore_original_limits)
                _release_blas()
            self.users += 1

    def __exit__(self, *error: Any) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limiter.close()
                _release_blas()

    def after_fork(self) -> None:
        self.lock = threading.Lock()


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@functools.cache
def _keep_scratch_memory() -> None:
    """glibc hands large arrays back to the system, and faults their pages in again, until it has freed a larger one."""
    np.empty(4_000_000)


def _release_blas() -> None:
    """Recent threadpoolctl lets only the thread that set a limit lift it, until that thread lets go."""
    for library in _blas().lib_controllers:
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.after_fork)
_team: ContextVar[_Team | None] = ContextVar("team", default=None)
_busy: ContextVar[bool] = ContextVar("busy", default=False)


@contextlib.contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Let `map_over` use this many threads; by default as many as BLAS would."""
    if _team.get() is not None:
        yield
        return
    _keep_scratch_memory()
    team = _Team(count or _default_count())
    token = _team.set(team)
    try:
        with _limit:
            yield
    finally:
        _team.reset(token)
        if "pool" in vars(team):
            team.pool.shutdown()


_blas_threads = 1


def _default_count() -> int:
    """BLAS's own setting, so that OMP_NUM_THREADS and joblib's limits hold for us too."""
    global _blas_threads
    with _limit.lock:
        if _limit.users == 0:
            counts = [library.num_threads for library in _blas().lib_controllers]
            _blas_threads = min(counts) if counts else os.cpu_count() or 1
        return _blas_threads


def available() -> int:
    """The number of threads that `map_over` would use here: one, inside another `map_over`."""
    team = _team.get()
    return 1 if team is None or _busy.get() else team.size


def checkpoint() -> None:
    """Stop this thread's work if another has failed or been interrupted."""
    team = _team.get()
    if team is not None and team.cancelled.is_set():
        raise CancelledError


def map_over(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results in order. The calling thread works too, so it is the one that sees Ctrl-C."""
    team, count = _team.get(), min(available(), len(items))
    if team is None or count <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    queue, errors = iter(range(len(items))), []

    def work() -> None:
        token = _busy.set(True)
        try:
            for index in queue:
                checkpoint()
                results[index] = function(items[index])
        except BaseException as error:
            errors.append(error)
            team.cancelled.set()
        finally:
            _busy.reset(token)

    others = [team.pool.submit(copy_context().run, work) for _ in range(count - 1)]
    work()
    try:
        for other in others:
            other.result()
    except KeyboardInterrupt:
        team.cancelled.set()
        raise
    if errors:
        team.cancelled.clear()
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
