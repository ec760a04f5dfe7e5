"""A run's events over a window of time, for traces and timelines."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from perfmodel.errors import InputError
from perfmodel.run.report import Report
from perfmodel.timing.clock import Timing, time_program

# The beginning alone says little of how rounds overlap, so such kernels get more instructions.
_WHOLE_WITH_ROUNDS = 20


class Recording(NamedTuple):
    timing: Timing  # its events are those of every core within the window
    cores: list[int]  # the cube cores chosen, each followed by its vector cores
    window: tuple[float, float]  # in microseconds from the start of the task

    def lane(self, core: int, pipe: int | None = None) -> np.ndarray:
        """The numbers of one core's events, or of one of its pipes'."""
        events = self.timing.events
        own = np.flatnonzero(events["core"] == core)
        return (
            own
            if pipe is None
            else own[self.timing.operations["pipe"][events["operation"][own]] == pipe]
        )


def busy_spans(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When each instruction begins and ends, in ticks: in the report, the trace and the timeline.

    As in the profiler, a span includes waiting inside the instruction. It begins no earlier than
    the one before it ends, so a pipe's spans never overlap, and add up to its busy time.
    """
    return events["done"] - events["busy"], events["done"]


def record(
    report: Report,
    cores: Iterable[int] | str | None,
    window: tuple[float, float] | None,
    budget: int,
    few: int,
) -> Recording:
    """Unless told otherwise, keep to `few` cores and the first `budget` or so instructions."""
    program, total = report.program, report.timing.time_us
    count, each = program.cube_cores, report.instructions / program.cube_cores
    everything = cores == "all" or (cores is None and report.instructions <= budget and few > 2)
    chosen = list(
        range(count if everything else min(count, few))
        if cores is None or isinstance(cores, str)
        else dict.fromkeys(cores)
    )
    if not chosen or not 0 <= min(chosen) <= max(chosen) < count:
        raise InputError(f"cores = {cores}: the kernel runs on the cores from 0 to {count - 1}")
    start, end = window or (
        0.0,
        report.launch_us + (total - report.launch_us) * min(budget / max(each * len(chosen), 1), 1),
    )
    if window is None and program.ranks > 1 and each * len(chosen) <= _WHOLE_WITH_ROUNDS * budget:
        end = total
    if not 0 <= start < min(end, total):
        raise InputError(
            f"window = {start:g}:{end:g}: must be start:end within the kernel's {total:.2f} us"
        )
    end = total if end > total * (1 - 1e-9) else end
    if (cores is None and len(chosen) < count) or (window is None and end < total):
        shown = f"{len(chosen)} of {count} cores, from {start:.1f} to {end:.1f} of {total:.1f} us"
        logging.getLogger("perfmodel").warning(f"showing {shown}; widen with --cores and --window")
    per_tick = report.timing.microseconds(1)
    timing = time_program(
        program,
        report.l2_state,
        report.launch,
        record=(int(start / per_tick), int(end / per_tick) + 1),
    )
    return Recording(
        timing, [c for core in chosen for c in range(core, program.core_count, count)], (start, end)
    )
