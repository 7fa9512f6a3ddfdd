"""A progress bar that appears only for long work, and only on a terminal or in a notebook."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator

DELAY = 2.0


@contextlib.contextmanager
def progress_bar(total: int, description: str) -> Iterator[Callable[[int], None]]:
    """Yields a function that any thread may call with the number of steps just done."""
    begun, done, bar, lock = time.monotonic(), 0, None, threading.Lock()

    def advance(steps: int) -> None:
        nonlocal done, bar
        with lock:
            done += steps
            if bar is not None:
                bar.update(steps)
            elif time.monotonic() - begun > DELAY:
                # Made late: even a delayed tqdm costs more than a small fit does.
                from tqdm.auto import tqdm

                hidden = False if "ipykernel" in sys.modules else None  # None: hidden off a terminal
                bar = tqdm(total=total, initial=done, desc=description, unit="fit", leave=False, disable=hidden)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
