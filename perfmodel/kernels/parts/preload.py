"""Preload: a step's loads are issued before the MMADs of the step before it.

It takes no more buffers. It matters where a step has so many instructions that a pipe's queue
fills, and the scalar unit would come to the next loads too late.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from perfmodel.kernels.parts.context import Context
from perfmodel.kernels.parts.streams import Stream, Streams
from perfmodel.kernels.parts.tasks import Task, Tasks, by_core
from perfmodel.program.scalars import Span, Value
from perfmodel.replay import replayed

_OF_A_LOAD = (
    *("row", "m", "column", "n", "k_start", "k", "first_k", "first_scale"),
    *("a_plane", "b_plane", "weight", "adds_bias", "mirrored"),
)


class StepPreload(Streams):
    """Within a task. MTE1 then counts the slots for itself, a step behind MTE2."""

    def _new_stream(self, depth: int, slots: int, own_flags: bool) -> Stream:
        stream = super()._new_stream(depth, slots, own_flags)
        reading = self.context.kernel.counter(slots)
        if stream.ring:
            stream.ring.received = reading
        return stream._replace(counter=reading)

    def _publish(self, stream: Stream) -> None:
        if stream.ring:
            stream.ring.publish(self.body, wait=False)

    def _receive(self, stream: Stream) -> None:
        if stream.ring:
            stream.ring.receive(self.body)
        else:
            self.body.advance(stream.counter)

    def begin_tile(self) -> None:
        super().begin_tile()
        if self.held:
            with self.body.when(self.task.loads):
                self._receive(self.held)
        self._load_first_step()

    def _load_first_step(self) -> None:
        self._load(self.order.at(0))

    def begin_step(self, step: Span) -> None:
        following = step.offset + self.schedule.step
        goes_on = following < self.task.k
        if goes_on is not False:  # else every task has one step
            with self.body.when(goes_on):
                self._load(self.order.at(following))
        self._at_last_step(1 - goes_on)
        for stream in self.deeper:
            with self.body.when(self._starts(stream, step)):
                self._receive(stream)
        if self.step:
            self._receive(self.step)

    def _at_last_step(self, is_last: Value) -> None:
        """The next task's loads wait for its own turn."""


class TilePreload(StepPreload):
    """Across tasks too: a task's last step issues the first loads of its core's next."""

    def __init__(self, context: Context, task: Task) -> None:
        super().__init__(context, task)
        tasks = task.every
        following, preloads, preloaded = _successors(tasks, self.schedule.tiling.slicing == "runs")
        self.preloaded, self.preloads = map(self.body.argument, (preloaded, preloads))
        successors = tasks.take(following)
        self.next = {name: self.body.argument(getattr(successors, name)) for name in _OF_A_LOAD}

    def _load_first_step(self) -> None:
        with self.body.when(self.preloaded == 0):
            super()._load_first_step()

    def _at_last_step(self, is_last: Value) -> None:
        with self.body.when(is_last & self.preloads), self._next_task_in_hand():
            self._load(self.order.at(0))

    @contextmanager
    def _next_task_in_hand(self) -> Iterator[None]:
        """The feeds read their coordinates from the task, so it stands for the next meanwhile."""
        columns, new = vars(self.task), self.next
        own = dict(columns)
        columns |= new | {"rows": Span(new["row"], new["m"])}
        columns["columns"] = Span(new["column"], new["n"])
        yield
        columns.clear()
        columns |= own


@replayed
def _successors(tasks: Tasks, runs: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each task, its core's next (or itself), whether it preloads that, and whether it is
    preloaded."""
    order = by_core(tasks.core)
    shares_core = tasks.core[order[:-1]] == tasks.core[order[1:]]
    following = np.arange(len(tasks))
    following[order[:-1][shares_core]] = order[1:][shares_core]
    preloads = following != np.arange(len(tasks))
    if runs and np.any(tasks.partial):  # not the piece in which a run crosses into another tile
        preloads &= ~(tasks.partial & tasks.partial[following])
    preloaded = np.zeros(len(tasks), bool)
    preloaded[following[preloads]] = True
    return following, preloads, preloaded


class Serial(Streams):
    """The opposite: one lock is held from a step's first load to its last MMAD."""

    def __init__(self, context: Context, task: Task) -> None:
        super().__init__(context, task)
        self.lock = context.ring("mte2", "cube", 1)

    def begin_step(self, step: Span) -> None:
        self.lock.acquire(self.body)
        super().begin_step(step)

    def end_step(self, step: Span) -> None:
        super().end_step(step)
        self.lock.release(self.body)


STREAMS: dict[str, type[Streams]] = {
    "none": Streams,
    "step": StepPreload,
    "tile": TilePreload,
    "serial": Serial,
}
