"""The computer on which perfmodel itself runs."""

import gc
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread
from typing import TypeVar

Result = TypeVar("Result")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def usable_cores() -> int:
    """The cores that this process may run on, which a scheduler or `taskset` may have narrowed."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For work that makes many objects that last, which Python's collector would search again and
    again, with all of numba's."""
    thresholds = gc.get_threshold()
    if not 0 < thresholds[0] < _OBJECTS_BETWEEN_COLLECTIONS:  # 0 is "never"
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def in_background(function: Callable[[], Result]) -> Future[Result]:
    """Run a function on a thread for which neither Ctrl-C nor the end of the process waits."""
    future = Future[Result]()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def has_ended(pid: int) -> bool:
    """Whether no process has this id. On Windows the probe would be a signal, so it says no."""
    try:
        if os.name == "posix":
            os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
