"""The main loop of every kernel: what a cube core does for one task."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from perfmodel.arithmetic import round_up
from perfmodel.kernels.parts.accumulator import Accumulator
from perfmodel.kernels.parts.context import Context
from perfmodel.kernels.parts.feeds import Block, Feeds
from perfmodel.kernels.parts.tasks import Task
from perfmodel.kernels.schedule import Schedule
from perfmodel.program.scalars import Span, minimum


@contextmanager
def as_dealt(context: Context, task: Task) -> Iterator[None]:
    """A tile that is a block of the launch starts only when the core's last block has ended."""
    if context.schedule.tiling.dealing != "launched":
        yield
        return
    core = context.ring("mte2", "fixpipe", 1)
    core.acquire(task.body)
    yield
    core.release(task.body)


def multiply_tile(task: Task, s: Schedule, feeds: Feeds, accumulator: Accumulator) -> None:
    """The feeds fill L1 and then L0, the cube sums into L0C, and the sinks empty it."""
    body, may_be_empty = task.body, s.problem.split_on == "k"
    accumulator.begin_tile()
    feeds.begin_tile()
    for step in feeds.streams.order:
        feeds.begin_step(step)
        for part in body.repeat(step.size, s.tiling.base_k):
            in_task = part + step.offset
            fresh = accumulator.starts_afresh(in_task)
            depth = minimum(part.size, task.k) if may_be_empty else part.size
            k = Span(part.offset, round_up(depth, s.units.k_padding))
            for rows, columns in _l0_tiles(task, s):
                block = Block(feeds.l0.acquire(body), rows, columns, k, fresh)
                feeds.to_l0(block)
                feeds.l0.publish(body)
                with body.when(fresh & (rows.offset + columns.offset == 0)):
                    accumulator.l0c.acquire(body)
                for batch in body.repeat(task.batches if s.l0_batches > 1 else 1, 1):
                    c = accumulator.box(batch.offset, rows, columns)
                    body.mmad(c, init=fresh, **feeds.operands(block, batch.offset))
                feeds.l0.release(body)
            feeds.end_part(fresh)
            accumulator.end_part(in_task)
        feeds.end_step(step)
    feeds.end_tile()
    accumulator.end_tile()


def _l0_tiles(task: Task, s: Schedule) -> Iterator[tuple[Span, Span]]:
    """The rows and columns of each MMAD, in a tile that may be larger than L0A's and L0B's."""
    body, t, width = task.body, s.tiling, s.widen(task.n)
    for rows in body.repeat(task.m, t.base_m) if s.rows > t.base_m else [Span(0, task.m)]:
        for columns in body.repeat(width, t.base_n) if s.width > t.base_n else [Span(0, width)]:
            yield rows, columns
