"""Sinks that hand tiles to the vector cores: straight into UB, or through GM."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.parts.accumulator import Accumulator, Sink
from perfmodel.kernels.parts.context import Buffers, Context, RowBuffers, in_ub
from perfmodel.kernels.parts.finish import Finisher, Rows
from perfmodel.kernels.parts.tasks import Task, Tasks, rank_on_core
from perfmodel.kernels.schedule import Schedule
from perfmodel.program.body import Body
from perfmodel.program.channel import Channel
from perfmodel.program.scalars import Span, Value


def _slots(s: Schedule) -> int:
    return s.tiling.ub_buffers * s.tiling.epilogue_p_tiles


def _reuses_slots(s: Schedule) -> bool:
    """As in CATLASS, an epilogue's tiles each have a place of their own in GM, while a plain
    descale cycles through a few slots, which stay in L2."""
    return s.tiling.output == "ub" or s.units.sums_on_vector or s.problem.function.exact


class Handover(Sink):
    """Slots that FixPipe fills and the vector cores empty, `epilogue_p_tiles` at a time."""

    on_vector = True

    def __init__(self, context: Context, task: Task, accumulator: Accumulator, reader: str) -> None:
        """`reader` is the pipe of a vector core that reads a slot."""
        super().__init__(context, task, accumulator)
        groups = self.schedule.tiling.ub_buffers
        self.channel = Channel(context.kernel, "fixpipe", reader, groups)
        self.channel.open(context.launch_vector_cores())

    @classmethod
    def whole_tiles(cls, s: Schedule) -> bool:
        """Whether one vector core takes all of a tile."""
        return False

    @classmethod
    def mark(cls, tasks: Tasks, s: Schedule) -> None:
        whole, group = cls.whole_tiles(s), s.tiling.epilogue_p_tiles
        tasks.first_rows = tasks.m if whole else ceil_div(tasks.m, s.lanes)
        if group > 1 or (whole and s.iterbatch):
            handed = np.broadcast_to(tasks.to_workspace == 0, len(tasks))
            before, after = np.zeros((2, len(tasks)), int)
            before[handed], after[handed] = rank_on_core(tasks.core[handed])
            tasks.in_group = before % group
            tasks.closes = (tasks.in_group == group - 1) | (after == 0)
            if whole and s.iterbatch:  # whole groups go to each core in turn
                tasks.first_rows = tasks.m * (before % s.lanes == 0)
        if s.tiling.output == "gm":
            places = tasks.core * _slots(s) if _reuses_slots(s) else np.arange(len(tasks))
            tasks.relay_plane = places * s.l0_batches

    def drain(self) -> None:
        body, task = self.body, self.task
        with body.when(task.to_workspace == 0):
            with body.when(task.in_group == 0):
                self.channel.acquire(body)
            self.l0c.publish(body)
            self.send(self._plane(task))
            self.l0c.release(body)
            with body.when(task.closes):
                self.channel.publish(body)

    def send(self, slot: Value) -> None:
        """Write each vector core's rows to its UB."""
        body, task, s, sums = self.body, self.task, self.schedule, self.accumulator
        landing, rest = self.chip["landing"], task.m - task.first_rows
        planes, columns = Span(slot, task.batches), Span(0, s.widen(task.n))
        first = landing[planes, Span(0, task.first_rows), columns]
        second = landing[planes, Span(0, rest), columns]
        scale, relu = sums.descale(), sums.relu
        converts = scale or relu or landing.dtype != s.units.accumulator
        if s.lanes == 2 and not converts and not self.whole_tiles(s):
            body.fixpipe(first, sums.tile(), second=second)
            return
        body.fixpipe(first, sums.tile(Span(0, task.first_rows)), scale, relu)
        if s.lanes == 2:
            body.fixpipe(second, sums.tile(Span(task.first_rows, rest)), scale, relu, vector_core=1)

    def next_tile(self, task: Task) -> Iterator[Value]:
        """A vector core's side: the block runs once, with the next slot's first plane."""
        body = task.body
        with body.when(task.to_workspace == 0):
            with body.when(task.in_group == 0):
                self.channel.receive(body)
            yield self._plane(task)
            with body.when(task.closes):
                self.channel.release(body)

    def close(self, body: Body) -> None:
        self.channel.drain(body)

    def _plane(self, task: Task) -> Value:
        """The first of a task's tile, in the group that the channel is at."""
        s = self.schedule
        if not _reuses_slots(s):
            return 0
        group = self.channel.slot(task.body)
        return (group * s.tiling.epilogue_p_tiles + task.in_group) * s.l0_batches


class PassThrough(Handover):
    """FixPipe finishes the tile, and the vector cores only store it."""

    def __init__(self, context: Context, task: Task, accumulator: Accumulator) -> None:
        super().__init__(context, task, accumulator, reader="mte3")

    @classmethod
    def whole_tiles(cls, s: Schedule) -> bool:
        bits = s.problem.c_type.bits
        needed = _slots(s) * s.l0_batches * s.rows * s.ub_width * bits // 8
        return (bits < 32 or s.iterbatch) and needed <= s.hw.buffers.ub

    @classmethod
    def buffers(cls, s: Schedule) -> Buffers:
        rows = s.rows if cls.whole_tiles(s) else s.share
        return {"landing": in_ub(_slots(s) * s.l0_batches, rows, s.ub_width, s.problem.c_type)}

    def vector_tile(self, task: Task) -> None:
        for slot in self.next_tile(task):
            c = self.gm["c"][task.c_planes, task.rows, task.columns]
            task.body.copy(c, self.chip["landing"][slot], task.atomic)


class Epilogue(Handover):
    """The vector cores finish the tile."""

    def __init__(self, context: Context, task: Task, accumulator: Accumulator) -> None:
        s, through_gm = context.schedule, context.schedule.tiling.output == "gm"
        super().__init__(context, task, accumulator, reader="mte2" if through_gm else "vector")
        self.inbox = context.ring("mte2", "vector", 2) if through_gm else None
        if through_gm:
            places = s.tiling.cores_used * _slots(s) if _reuses_slots(s) else task.every.count
            context.workspace("relay", places * s.l0_batches, s.units.accumulator)

    @classmethod
    def buffers(cls, s: Schedule) -> Buffers:
        landing = in_ub(_slots(s) * s.l0_batches, s.share, s.ub_width, s.units.accumulator)
        return ({"landing": landing} if s.tiling.output == "ub" else {}) | Finisher.buffers(s)

    @classmethod
    def row_buffers(cls, s: Schedule, room: int) -> RowBuffers:
        inbox = {"inbox": (2, s.ub_width, s.units.accumulator)} if s.tiling.output == "gm" else {}
        return Finisher.row_buffers(s) | inbox

    def send(self, slot: Value) -> None:
        if not self.inbox:
            super().send(slot)
            return
        task = self.task
        planes = Span(task.relay_plane + slot, task.batches)
        relay = self.gm["relay"][planes, Span(0, task.m), Span(0, self.schedule.widen(task.n))]
        self.body.fixpipe(relay, self.accumulator.tile())

    def vector_tile(self, task: Task) -> None:
        finisher = self.context.shared(Finisher)
        for sums in self.receive(task, self.context.pass_rows):
            finisher.write(task, sums)

    def receive(self, task: Task, at_once: int) -> Iterator[Rows]:
        """The block runs with each few rows of the next slot, brought into UB if need be."""
        body, inbox = task.body, self.inbox
        for slot in self.next_tile(task):
            for batch in body.repeat(task.batches, 1):
                plane = slot + batch.offset
                for rows in body.repeat(task.m, self.context.pass_rows if inbox else at_once):
                    if not inbox:
                        yield Rows(self.chip["landing"], plane, rows, rows, batch.offset)
                        continue
                    place, in_tile = (
                        inbox.acquire(body),
                        rows + task.tile_row,
                    )
                    columns = Span(0, self.schedule.widen(task.n))
                    source = self.gm["relay"][task.relay_plane + plane, in_tile, columns]
                    body.copy(self.chip["inbox"][place], source)
                    inbox.publish(body)
                    yield Rows(self.chip["inbox"], place, Span(0, rows.size), rows, batch.offset)
                    inbox.release(body)
