"""Keeping a run's events. A recorder only observes: no time depends on it."""

from typing import Any, NamedTuple

import numpy as np

from perfmodel.compiled import inlined, record
from perfmodel.timing.records import EVENT, NONE

WINDOW = record(i8="first last recorded")


class Recorder(NamedTuple):
    window: np.ndarray
    events: np.ndarray  # the last takes any overflow, which the caller then refuses


def start_recorder(first: int, last: int, room: int) -> Recorder:
    """Keeps the events between two ticks."""
    return Recorder(np.array([(first, last, 0)], WINDOW), np.empty(room, EVENT))


NO_RECORDER = start_recorder(0, 0, 0)


@inlined
def is_recording(recorder: Recorder) -> bool:
    return len(recorder.events) > 0


@inlined
def new_event(recorder: Recorder, reached: int, done: int) -> int:
    """The number of the event for an operation, or NONE if it lies outside the window."""
    window = recorder.window[0]
    if done < window.first or reached > window.last:
        return NONE
    window.recorded += 1
    return min(window.recorded, len(recorder.events)) - 1


@inlined
def note_transfer(event: Any, flow: Any, bits: int) -> None:
    event.work, event.l2_bits, event.hbm_bits = flow.left_port - flow.start, bits, flow.hbm_bits
    event.l2_stall = flow.passed - flow.left_port
    event.hbm_stall = flow.end - flow.passed + flow.queued
