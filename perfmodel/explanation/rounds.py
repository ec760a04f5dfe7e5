"""The link pipe's rounds in a recorded run."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from perfmodel.timing import records
from perfmodel.timing.clock import Timing


def back_through_rounds(
    timing: Timing, number: int
) -> Generator[tuple[str, int, int], None, tuple[int, int]]:
    """The causes of the time up to a round's end, back to where the link last stood idle. Returns
    the event that then released it, or -1, and that time."""
    while True:
        round = timing.rounds[number]
        start, end = int(round["start"]), int(round["end"])
        on_links = min(start + int(round["fixed"] + round["wire"]), end)
        yield "link", start, on_links
        yield "hbm" if round["hbm_bits"] else "l2", on_links, end
        if round["released"] == start:
            return last_commit(timing, number), start
        if number == 0:
            return -1, start
        number -= 1


def last_commit(timing: Timing, number: int) -> int:
    """The event that released a round; -1 if there is none, or it was not recorded."""
    operations = timing.operations[timing.events["operation"]]
    commits = (operations["kind"] == records.COMMIT) & (operations["detail"] == number)
    found = np.flatnonzero(commits & (timing.events["done"] == timing.rounds["released"][number]))
    return int(found[0]) if len(found) else -1


def rounds_within(timing: Timing, window: tuple[float, float]) -> list[int]:
    """Those that run during some microseconds."""
    starts, ends = (timing.rounds[name] * timing.microseconds(1) for name in ("start", "end"))
    return np.flatnonzero((ends > window[0]) & (starts < window[1])).tolist()
