"""Signs of life during long work, shown only on a terminal or in a notebook."""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator

DELAY = 2.0  # seconds of work before a bar appears


def _is_watched() -> bool:
    """Whether a person is likely to see stderr. A program without a console has None there."""
    return "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


@functools.cache
def say_once(message: str) -> None:
    """Write a line to stderr, at most once in a process."""
    if _is_watched():
        print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_bar(total: int, description: str, unit: str = "fit") -> Iterator[Callable[[int], None]]:
    """Yields a function that any thread may call with the number of steps just done."""
    begun = time.monotonic()
    done = 0
    bar = None
    lock = threading.Lock()

    def advance(steps: int) -> None:
        nonlocal done, bar
        with lock:
            done += steps
            if bar is not None:
                bar.update(steps)
            elif time.monotonic() - begun > DELAY:
                # Made late: even a delayed tqdm costs more than a small fit does.
                from tqdm.auto import tqdm

                hidden = not _is_watched()
                bar = tqdm(total=total, initial=done, desc=description, unit=unit, leave=False, disable=hidden)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
