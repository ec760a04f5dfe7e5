"""The computer on which perfmodel itself runs."""

import os


def usable_cores() -> int:
    """The cores that this process may run on, which a scheduler or `taskset` may have narrowed."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def has_ended(pid: int) -> bool:
    """Whether no process has this id. On Windows the probe would be a signal, so it says no."""
    try:
        if os.name == "posix":
            os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
