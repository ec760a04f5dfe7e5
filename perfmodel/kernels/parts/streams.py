"""When loads from GM to L1 are issued, and the flags that guard their slots."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from perfmodel.kernels.parts.context import Context, Part
from perfmodel.kernels.parts.k_order import KOrder
from perfmodel.kernels.parts.tasks import Task
from perfmodel.kernels.schedule import Side
from perfmodel.program.control import Counter
from perfmodel.program.ring import Ring, free_ids
from perfmodel.program.scalars import Span, Value, minimum

Load = Callable[[Value, Span, Value], None]  # takes a slot, K in the task, and K in the slot
_WHOLE_K = 2**31 - 1


class Stream(NamedTuple):
    """Loads that share a K depth, and so share their slots and flags."""

    depth: int
    counter: Counter  # of the slot that is being read
    filling: Counter
    ring: Ring | None  # None: the step's flags cover it, since it has as many slots
    loads: list[Load]


class Streams(Part):
    """An operand is held for several tasks, loaded at each step, or loaded for several steps."""

    def __init__(self, context: Context, task: Task) -> None:
        super().__init__(context, task)
        s, slots = self.schedule, self.schedule.tiling.l1_buffers
        self.order = KOrder(task, s)
        self.held = self.step = None
        if s.held_a or s.held_b:
            self.held = self._new_stream(_WHOLE_K, slots if s.iterbatch else 1, own_flags=True)
        if not s.iterbatch:
            self.step = self._new_stream(s.step, slots, own_flags=True)
        self.deeper: list[Stream] = []
        self.held_by_step: list[Load] = []

    def _new_stream(self, depth: int, slots: int, own_flags: bool) -> Stream:
        ring = self.context.ring("mte2", "mte1", slots) if own_flags else None
        counter = ring.counter if ring else self.context.kernel.counter(slots)
        return Stream(depth, counter, counter, ring, [])

    def add(self, load: Load, side: Side, arrives_by_step: bool) -> Stream:
        """Put an operand's load on the stream that has its depth and slots."""
        if side.held and self.held:
            (self.held_by_step if arrives_by_step and self.step else self.held.loads).append(load)
            return self.held
        s, kernel, depth, slots = self.schedule, self.context.kernel, side.depth, side.slots
        if depth >= s.depth:
            depth = s.step if s.step >= s.depth else _WHOLE_K
        for stream in (self.step, *self.deeper):
            if stream and (stream.depth, stream.counter.slots) == (depth, slots):
                stream.loads.append(load)
                return stream
        own_flags = slots < s.tiling.l1_buffers or slots <= free_ids(kernel, "mte2", "mte1")
        return self._add_deeper(load, depth, slots, own_flags)

    def add_once(self, load: Load) -> Stream:
        """A load for each task, which rides on the first step's flags."""
        return self._add_deeper(load, _WHOLE_K, self.schedule.tiling.l1_buffers, not self.step)

    def _add_deeper(self, load: Load, depth: int, slots: int, own_flags: bool) -> Stream:
        stream = self._new_stream(depth, slots, own_flags)
        stream.loads.append(load)
        self.deeper.append(stream)
        return stream

    def begin_tile(self) -> None:
        if self.held:
            with self.body.when(self.task.loads):
                self._fill(self.held, Span(0, self.task.k))

    def end_tile(self) -> None:
        if self.held and self.held.ring:
            with self.body.when(self.task.unloads):
                self.held.ring.release(self.body)

    def begin_step(self, step: Span) -> None:
        self._load(step)

    def _load(self, step: Span) -> None:
        """Load whatever this step is the first to need."""
        body = self.body
        for stream in self.deeper:
            if stream.ring:
                self._refill(stream, step)
        if self.step and self.step.ring:
            slot, k = self.step.ring.acquire(body), self.order.in_k(step)
            for load in self.held_by_step:
                with body.when(self.task.loads):
                    load(0, k, k.offset)
            for load in self.step.loads:
                load(slot, k, 0)
            for stream in self.deeper:
                if not stream.ring:
                    self._refill(stream, step)
            self._publish(self.step)

    def end_step(self, step: Span) -> None:
        """Free whatever this step was the last to need."""
        for stream in self.deeper:
            if stream.ring:
                end = step.end
                with self.body.when((end % stream.depth == 0) | (end >= self.task.k)):
                    stream.ring.release(self.body)
        if self.step and self.step.ring:
            self.step.ring.release(self.body)

    def within(self, stream: Stream, step: Span) -> Value:
        """Where a step starts in a stream's slot."""
        if stream.depth == _WHOLE_K:
            return self.order.in_k(step).offset
        return 0 if stream.depth == self.schedule.step else step.offset % stream.depth

    def _starts(self, stream: Stream, step: Span) -> Value:
        """Whether a step is the first to read one of a stream's slots."""
        return (step.offset if stream.depth == _WHOLE_K else self.within(stream, step)) == 0

    def _refill(self, stream: Stream, step: Span) -> None:
        with self.body.when(self._starts(stream, step)):
            self._fill(stream, Span(step.offset, minimum(self.task.k - step.offset, stream.depth)))

    def _fill(self, stream: Stream, k: Span) -> None:
        body, ring = self.body, stream.ring
        slot = ring.acquire(body) if ring else body.advance(stream.filling)
        for load in stream.loads:
            load(slot, k, 0)
        self._publish(stream)

    def _publish(self, stream: Stream) -> None:
        if stream.ring:
            stream.ring.publish(self.body)
