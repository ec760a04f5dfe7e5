"""L0C, and the sinks that take its sums away."""

from __future__ import annotations

from perfmodel.kernels.parts.context import Buffers, Context, Part, RowBuffers
from perfmodel.kernels.parts.tasks import Task, Tasks
from perfmodel.kernels.schedule import Extents, Schedule
from perfmodel.problem.dtypes import DTYPES
from perfmodel.program import isa
from perfmodel.program.scalars import Span, Value
from perfmodel.program.storage import Allocation, View

_DESCALE_WORD = DTYPES["descale64"]


class Sink(Part):
    """A way out of L0C. Of a kernel's sinks, exactly one takes each task."""

    def __init__(self, context: Context, task: Task, accumulator: Accumulator) -> None:
        super().__init__(context, task)
        self.accumulator, self.l0c = accumulator, accumulator.l0c

    @classmethod
    def row_buffers(cls, schedule: Schedule, room: int) -> RowBuffers:
        """Its buffers in UB that hold a few rows at a time, of which all have `room` bytes."""
        return {}

    @classmethod
    def mark(cls, tasks: Tasks, schedule: Schedule) -> None:
        """Fill in the columns that it needs."""

    def drain(self) -> None:
        """The cube core's side: take the sums in hand, if they are this sink's."""


class Store(Sink):
    """FixPipe finishes the tile and writes it to C."""

    def drain(self) -> None:
        body, task, sums = self.body, self.task, self.accumulator
        with body.when(task.to_workspace == 0):
            self.l0c.publish(body)
            c = self.gm["c"][task.c_planes, task.rows, task.columns]
            body.fixpipe(c, sums.tile(), sums.descale(), sums.relu, task.atomic)
            self.l0c.release(body)


class Accumulator(Part):
    """The slots of L0C, and the factors that FixPipe applies to what leaves them."""

    def __init__(self, context: Context, task: Task, sinks: list[type[Sink]]) -> None:
        super().__init__(context, task)
        s, t = self.schedule, self.schedule.tiling
        self.l0c = context.ring("cube", "fixpipe", t.l0c_buffers, t.unit_flag)
        self.relu = s.fixpipe_finishes and s.problem.epilogue == "relu"
        self.words = self.words_ring = None
        if s.fixpipe_finishes and "descale" in self.gm:
            shape = self.gm["descale"].shape
            self.words = context.kernel.tensor("descale_words", shape, _DESCALE_WORD)
        if "l1_descale" in self.chip:
            self.words_ring = context.ring("mte2", "fixpipe", 2)
        self.sinks = [sink(context, task, self) for sink in sinks]

    @classmethod
    def buffers(cls, x: Extents) -> Buffers:
        shape = (x.tiling.l0c_buffers * x.l0_batches, x.rows, x.width)
        buffers = {"l0c": Allocation(isa.L0C, shape, x.units.accumulator, isa.NZ)}
        if x.problem.descale == "per_channel" and x.fixpipe_finishes:
            buffers["l1_descale"] = Allocation(isa.L1, (2, 1, x.width), _DESCALE_WORD)
            buffers["fix_descale"] = Allocation(isa.FIXPIPE_BUFFER, (1, 1, x.width), _DESCALE_WORD)
        return buffers

    def begin_tile(self) -> None:
        body, task, ring = self.body, self.task, self.words_ring
        if ring and self.words:
            with body.when(task.to_workspace == 0):
                in_l1 = self.chip["l1_descale"][ring.acquire(body), 0, Span(0, task.n)]
                body.copy(in_l1, self.words[task.weight, 0, task.columns])
                ring.publish(body)
                body.copy(self.chip["fix_descale"][0], in_l1)
                ring.release(body)

    def starts_afresh(self, k: Span) -> Value:
        """Whether the MMADs of this K of the task begin a sum."""
        return k.offset == 0

    def end_part(self, k: Span) -> None:
        """After those MMADs."""

    def end_tile(self) -> None:
        self.drain()

    def drain(self) -> None:
        for sink in self.sinks:
            sink.drain()

    def box(self, batch: Value, rows: Span, columns: Span) -> View:
        plane = self.l0c.slot(self.body) * self.schedule.l0_batches + batch
        return self.chip["l0c"][plane, rows, columns]

    def tile(self, rows: Span | None = None) -> View:
        """All the sums in hand, or some of their rows."""
        task, s = self.task, self.schedule
        planes = Span(self.l0c.slot(self.body) * s.l0_batches, task.batches)
        return self.chip["l0c"][planes, rows or Span(0, task.m), Span(0, s.widen(task.n))]

    def descale(self) -> View | None:
        if self.words_ring:
            return self.chip["fix_descale"][0, 0, Span(0, self.task.n)]
        return self.words[self.task.weight, 0, 0] if self.words else None
