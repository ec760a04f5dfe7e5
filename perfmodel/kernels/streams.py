"""The ways from GM to L1: each operand's loads, and the flags that guard its buffers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.context import Context, Task
from perfmodel.problem.dtypes import MX_PAIR
from perfmodel.program.control import Counter, Step
from perfmodel.program.ring import Ring, free_ids
from perfmodel.program.scalars import Value, maximum, minimum

Load = Callable[[Value, Value, Value, Value], None]  # slot, K in the task, its size, K in L1
WHOLE_K = 2**31 - 1


class Stream(NamedTuple):
    """Operands that share a K depth, and so share their slots and flags."""

    depth: int
    counter: Counter
    ring: Ring | None  # None: the step's flags cover it, since it has as many slots
    loads: list[Load]


class Streams:
    """A and B, with their scales and the bias, for the body of one tile."""

    def __init__(self, context: Context, task: Task) -> None:
        self.context, self.task, self.body = context, task, task.body
        self.plan = plan = context.plan
        t, mx = plan.tiling, plan.units.mx
        self.held: Stream | None = None
        self.step: Stream | None = None
        self.deeper: list[Stream] = []
        self.of: dict[str, Stream] = {}
        if plan.held_a or plan.held_b:
            self.held = self._stream(WHOLE_K, t.l1_buffers if plan.iterbatch else 1)
        if not plan.iterbatch:
            self.step = self._stream(plan.step, t.l1_buffers)
        if mx:
            slots = min(t.l1_buffers, 2)
            self._add("a_scale", plan.held_a, t.scale_l1_k, slots, self._load_a_scale)
            self._add("b_scale", plan.held_b, t.scale_l1_k, slots, self._load_b_scale)
        self._add("a", plan.held_a, t.l1_k_a, t.l1_buffers, self._load_a)
        self._add("b", plan.held_b, t.l1_k_b, t.l1_buffers, self._load_b)
        # The MX kernel's stripe arrives slice by slice; the others wait for all of it.
        self.sliced = self.held.loads.pop() if mx and self.held and self.step else None
        if "l1_bias" in plan.buffers:
            counter = context.kernel.counter(t.l1_buffers)
            self.of["bias"] = Stream(WHOLE_K, counter, None, [self._load_bias])
            if plan.iterbatch:
                self.of["bias"] = self._stream(WHOLE_K, t.l1_buffers, [self._load_bias])
            self.deeper.append(self.of["bias"])

    def _stream(self, depth: int, slots: int, loads: list[Load] | None = None) -> Stream:
        ring = self.context.ring("mte2", "mte1", slots)
        return Stream(depth, ring.counter, ring, loads or [])

    def _add(self, name: str, held: bool, depth: int, slots: int, load: Load) -> None:
        plan, kernel = self.plan, self.context.kernel
        if depth >= plan.depth:
            depth = plan.step if plan.step >= plan.depth else WHOLE_K
        alike = (s for s in (self.step, *self.deeper) if s and s.depth == depth)
        stream = self.held if held else next((s for s in alike if s.counter.slots == slots), None)
        if stream is None:
            if slots < plan.tiling.l1_buffers or slots <= free_ids(kernel, "mte2", "mte1"):
                stream = self._stream(depth, slots)
            else:
                stream = Stream(depth, kernel.counter(slots), None, [])
            self.deeper.append(stream)
        stream.loads.append(load)
        self.of[name] = stream

    def begin_tile(self) -> None:
        if self.held and self.held.ring:
            with self.body.when(self.task.loads):
                slot = self.held.ring.acquire(self.body)
                for load in self.held.loads:
                    load(slot, 0, self.task.k, 0)
                self.held.ring.publish(self.body)

    def end_tile(self) -> None:
        if self.held and self.held.ring:
            with self.body.when(self.task.unloads):
                self.held.ring.release(self.body)

    def begin_step(self, step: Step) -> None:
        """Load whatever this step is the first to need."""
        body, k = self.body, self.task.k
        for stream in self.deeper:
            if stream.ring:
                self._refill(stream, step)
        if self.step and self.step.ring:
            size = minimum(step.size, k) if self.plan.problem.split_on == "k" else step.size
            slot = self.step.ring.acquire(body)
            if self.sliced:
                with body.when(self.task.loads):
                    self.sliced(0, step.offset, size, step.offset)
            for load in self.step.loads:
                load(slot, step.offset, size, 0)
            for stream in self.deeper:
                if not stream.ring:
                    self._refill(stream, step)
            self.step.ring.publish(body)

    def _refill(self, stream: Stream, step: Step) -> None:
        body = self.body
        with body.when(self.within(stream, step.offset) == 0):
            slot = stream.ring.acquire(body) if stream.ring else body.advance(stream.counter)
            size = minimum(self.task.k - step.offset, stream.depth)
            for load in stream.loads:
                load(slot, step.offset, size, 0)
            if stream.ring:
                stream.ring.publish(body)

    def end_step(self, step: Step) -> None:
        """Free whatever this step was the last to need."""
        for stream in self.deeper:
            if stream.ring:
                end = step.offset + step.size
                with self.body.when((end % stream.depth == 0) | (end >= self.task.k)):
                    stream.ring.release(self.body)
        if self.step and self.step.ring:
            self.step.ring.release(self.body)

    def within(self, stream: Stream, offset: Value) -> Value:
        """Where a step that starts at `offset` lies in a stream's buffer."""
        if stream.depth == WHOLE_K:
            return offset
        return 0 if stream.depth == self.plan.step else offset % stream.depth

    def locate(self, name: str, step: Step) -> tuple[Value, Value]:
        """The first plane of an operand's current slot, and this step's K within it."""
        stream = self.of[name]
        planes = self.context.chip[f"l1_{name}"].shape[0] // stream.counter.slots
        return self.body.current(stream.counter) * planes, self.within(stream, step.offset)

    def _a_box(self) -> tuple[Value, Value, Value]:
        """The first row, the rows and the batches that one load of A brings."""
        task, plan = self.task, self.plan
        if not plan.held_a:
            return task.row, task.m, 1
        return task.row, task.held_m, task.held_batches if plan.problem.batch_a > 1 else 1

    def _load_a(self, slot: Value, offset: Value, size: Value, to: Value) -> None:
        task, (row, rows, batches) = self.task, self._a_box()
        buffer = self.context.chip["l1_a"]
        plane = slot * min(self.plan.l1_batches, self.plan.problem.batch_a)
        source = self.context.gm["a"].view(
            rows, size, row, task.k_start + offset, task.a_plane, batches
        )
        self.body.copy(buffer.at(0, to, plane), source)
        if tail := self._dirty_tail(size, k_is_inner=not self.plan.problem.trans_a):
            self.body.fill(buffer.view(rows, tail.size, 0, to + tail.offset, plane, batches))

    def _load_a_scale(self, slot: Value, offset: Value, size: Value, _: Value) -> None:
        task, (row, rows, batches) = self.task, self._a_box()
        first, count = self._scales(offset, size)
        source = self.context.gm["a_scale"].view(rows, count, row, first, task.a_plane, batches)
        plane = slot * min(self.plan.l1_batches, self.plan.problem.batch_a)
        self.body.copy(self.context.chip["l1_a_scale"].at(0, 0, plane), source)

    def _load_b(self, slot: Value, offset: Value, size: Value, to: Value) -> None:
        plane, batches = self._load_columns("b", slot, self.task.k_start + offset, size, to)
        if tail := self._dirty_tail(size, k_is_inner=self.plan.problem.trans_b):
            buffer = self.context.chip["l1_b"]
            rows = (tail.size, buffer.shape[2], to + tail.offset)
            self.body.fill(buffer.view(*rows, 0, plane, batches))

    def _load_b_scale(self, slot: Value, offset: Value, size: Value, _: Value) -> None:
        self._load_columns("b_scale", slot, *self._scales(offset, size), 0)

    def _load_columns(
        self, name: str, slot: Value, first: Value, rows: Value, to: Value
    ) -> tuple[Value, Value]:
        task, plan, context = self.task, self.plan, self.context
        batches = task.held_batches if plan.iterbatch and plan.problem.batch_b > 1 else 1
        plane = slot * min(plan.l1_batches, plan.problem.batch_b)
        columns = task.held_n if plan.held_b else task.n
        # With a gate, each accumulator tile's two windows lie side by side in L1.
        gated = plan.units.windows == 2
        for part in self.body.repeat(columns, plan.columns) if gated else [Step(0, columns)]:
            for column, local in context.windows(task.column + part.offset, part.size):
                source = context.gm[name].view(
                    rows, part.size, first, column, task.b_plane, batches
                )
                place = context.chip[f"l1_{name}"].at(to, 2 * part.offset + local, plane)
                self.body.copy(place, source)
        return plane, batches

    def _load_bias(self, slot: Value, *_: Value) -> None:
        task, context = self.task, self.context
        with self.body.when(task.adds_bias):
            for column, local in context.windows(task.column, task.n):
                source = context.gm["bias"].view(1, task.n, 0, column, task.weight)
                self.body.copy(context.chip["l1_bias"].at(0, local, slot), source)

    def _scales(self, offset: Value, size: Value) -> tuple[Value, Value]:
        """The first MX scale of a range of K, and how many it has."""
        return self.task.first_scale + offset // MX_PAIR * 2, ceil_div(size, MX_PAIR) * 2

    def _dirty_tail(self, size: Value, k_is_inner: bool) -> Step | None:
        """An MX MMAD reads K up to a whole pair of blocks: what the copy leaves unwritten."""
        units = self.plan.units
        if not units.mx or not any(k % MX_PAIR for k in units.depths):
            return None
        written = round_up(size, units.c0) if k_is_inner else size
        return Step(written, maximum(round_up(size, MX_PAIR) - written, 0))
