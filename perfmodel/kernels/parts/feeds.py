"""Feeds: each brings one of an MMAD's operands from GM, through L1, to the cube."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from perfmodel.kernels.parts.context import Buffers, Context, Part
from perfmodel.kernels.parts.preload import STREAMS
from perfmodel.kernels.parts.streams import Streams
from perfmodel.kernels.parts.tasks import Task
from perfmodel.kernels.schedule import Extents, Side
from perfmodel.problem.dtypes import DTYPES
from perfmodel.program import isa
from perfmodel.program.scalars import Span, Value
from perfmodel.program.storage import Allocation, View


class Block(NamedTuple):
    """What one slot of L0A and L0B holds: a box of the tile, and some K of the step."""

    slot: Value
    rows: Span
    columns: Span
    k: Span
    fresh: Value  # its MMAD starts the sum


class Feed(Part, ABC):
    name: str  # of its tensor

    def __init__(self, context: Context, task: Task, streams: Streams) -> None:
        super().__init__(context, task)
        self.streams = streams

    def begin_step(self, step: Span) -> None:
        """After the step's loads from GM are issued."""

    def to_l0(self, block: Block) -> None:
        """Fill its part of a slot of L0."""

    @abstractmethod
    def offer(self, operands: dict[str, Any], block: Block, batch: Value) -> None:
        """Add its view to the arguments of `body.mmad`."""

    def end_part(self, fresh: Value) -> None:
        """After all the MMADs of one `base_k`."""

    def end_step(self, step: Span) -> None:
        """After the step's last read of L1."""


class Feeds:
    """A kernel's feeds, as the main loop sees them."""

    def __init__(self, context: Context, task: Task, kinds: list[type[Feed]]) -> None:
        self.streams = STREAMS[context.schedule.tiling.preload](context, task)
        self.each = [kind(context, task, self.streams) for kind in kinds]
        self.l0 = context.ring("mte1", "cube", context.schedule.tiling.l0_buffers)
        self._a_first = sorted(self.each, key=lambda feed: feed.name)

    def begin_tile(self) -> None:
        for part in (*self.each, self.streams):
            part.begin_tile()

    def begin_step(self, step: Span) -> None:
        self.streams.begin_step(step)
        for feed in self.each:
            feed.begin_step(step)

    def to_l0(self, block: Block) -> None:
        for feed in self._a_first:
            feed.to_l0(block)

    def operands(self, block: Block, batch: Value) -> dict[str, Any]:
        operands: dict[str, Any] = {}
        for feed in self._a_first:
            feed.offer(operands, block, batch)
        return operands

    def end_part(self, fresh: Value) -> None:
        for feed in self.each:
            feed.end_part(fresh)

    def end_step(self, step: Span) -> None:
        self.streams.end_step(step)
        for feed in self.each:
            feed.end_step(step)

    def end_tile(self) -> None:
        self.streams.end_tile()


class OperandFeed(Feed):
    """A matrix that has K for one of its axes."""

    k_each = 1  # the K that one of its elements covers
    arrives_by_step = False  # if it is held, the first task starts before all of it is there

    def __init__(self, context: Context, task: Task, streams: Streams) -> None:
        super().__init__(context, task, streams)
        self.l1, self.l0 = self.chip[f"l1_{self.name}"], self.chip[f"l0{self.name}"]
        self.buffering = self.side(self.schedule)
        self.step_plane = self.step_k = 0  # where in L1 the step in hand lies
        self.connect()

    @classmethod
    @abstractmethod
    def side(cls, extents: Extents) -> Side:
        """How it is buffered."""

    @abstractmethod
    def load(self, slot: Value, k: Span, to: Value) -> None:
        """Bring some K of the task to `to` in a slot of L1."""

    @abstractmethod
    def loaded(self, slot: Value, k: Span) -> View:
        """Some K of what a load writes."""

    @abstractmethod
    def in_l1(self, planes: Span, block: Block, k: Span) -> View: ...

    @abstractmethod
    def in_l0(self, block: Block, batch: Value) -> View: ...

    def connect(self) -> None:
        """Arrange for L1 to be filled."""
        self.stream = self.streams.add(self.load, self.buffering, self.arrives_by_step)

    def source_k(self, k: Span) -> Span:
        """Where some K of the task lies in the tensor."""
        return k + self.task.k_start

    def begin_step(self, step: Span) -> None:
        self.step_plane = self.body.current(self.stream.counter) * self.buffering.planes
        self.step_k = self.streams.within(self.stream, step)

    def to_l0(self, block: Block) -> None:
        task, planes = self.task, Span(self.step_plane, 1)
        if self.buffering.batched:
            planes = Span(self.step_plane + task.batch_offset, task.batches)
        k = Span((self.step_k + block.k.offset) // self.k_each, block.k.size // self.k_each)
        self.body.copy(self.l0[self.l0_plane(block, 0)], self.in_l1(planes, block, k))

    def offer(self, operands: dict[str, Any], block: Block, batch: Value) -> None:
        operands[self.name] = self.in_l0(block, batch)

    def l0_plane(self, block: Block, batch: Value) -> Value:
        batched = self.buffering.batched
        return block.slot * self.schedule.l0_batches + batch if batched else block.slot

    def l1_planes(self, slot: Value) -> Span:
        batches = self.task.held_batches if self.buffering.batched else 1
        return Span(slot * self.buffering.planes, batches)


class FeedA(OperandFeed):
    name = "a"

    @classmethod
    def side(cls, extents: Extents) -> Side:
        return extents.a

    @classmethod
    def buffers(cls, x: Extents) -> Buffers:
        in_l1, dtype = (x.a.slots * x.a.planes, x.l1_rows, x.a.depth), x.units.a_type
        return {
            "l1_a": Allocation(isa.L1, in_l1, dtype, isa.ZN if x.problem.trans_a else isa.NZ),
            "l0a": Allocation(isa.L0A, (x.a.l0_planes, x.l0_rows, x.l0_k), dtype, isa.NZ),
        }

    @property
    def rows(self) -> Value:
        return self.task.held_m if self.buffering.held else self.task.m

    def load(self, slot: Value, k: Span, to: Value) -> None:
        task, k = self.task, self.source_k(k)
        planes, rows = Span(task.a_plane, self.l1_planes(0).size), Span(task.row, self.rows)
        self.body.copy(self.loaded(slot, Span(to, k.size)), self.gm[self.name][planes, rows, k])

    def loaded(self, slot: Value, k: Span) -> View:
        return self.l1[self.l1_planes(slot), Span(0, self.rows), k]

    def in_l1(self, planes: Span, block: Block, k: Span) -> View:
        return self.l1[planes, block.rows + self.task.row_offset, k]

    def in_l0(self, block: Block, batch: Value) -> View:
        k = Span(0, block.k.size // self.k_each)
        return self.l0[self.l0_plane(block, batch), Span(0, block.rows.size), k]


class FeedB(OperandFeed):
    name = "b"

    @classmethod
    def side(cls, extents: Extents) -> Side:
        return extents.b

    @classmethod
    def buffers(cls, x: Extents) -> Buffers:
        in_l1, dtype = (x.b.slots * x.b.planes, x.b.depth, x.l1_width), x.units.b_type
        return {
            "l1_b": Allocation(isa.L1, in_l1, dtype, isa.ZN if x.problem.trans_b else isa.NZ),
            "l0b": Allocation(isa.L0B, (x.b.l0_planes, x.l0_k, x.l0_width), dtype, isa.ZN),
        }

    def load(self, slot: Value, k: Span, to: Value) -> None:
        body, task, s, k = self.body, self.task, self.schedule, self.source_k(k)
        to_planes = self.l1_planes(slot)
        planes, n = Span(task.b_plane, to_planes.size), task.held_n if s.held_b else task.n
        # With a gate, each accumulator tile's two windows lie side by side in L1.
        for tile in body.repeat(n, s.columns) if s.units.windows == 2 else [Span(0, n)]:
            for in_b, in_tile in s.windows(tile + task.column):
                place = self.l1[to_planes, Span(to, k.size), in_tile + 2 * tile.offset]
                body.copy(place, self.gm[self.name][planes, k, in_b])

    def loaded(self, slot: Value, k: Span) -> View:
        return self.l1[self.l1_planes(slot), k, :]

    def in_l1(self, planes: Span, block: Block, k: Span) -> View:
        first = self.task.column_offset * self.schedule.units.windows
        return self.l1[planes, k, block.columns + first]

    def in_l0(self, block: Block, batch: Value) -> View:
        k = Span(0, block.k.size // self.k_each)
        return self.l0[self.l0_plane(block, batch), k, Span(0, block.columns.size)]


class Bias(Feed):
    """The bias goes through L1 to the bias table, from which a tile's first MMAD starts."""

    name = "bias"

    def __init__(self, context: Context, task: Task, streams: Streams) -> None:
        super().__init__(context, task, streams)
        self.l1, self.table = self.chip["l1_bias"], self.chip["bias_table"]
        self.stream = streams.add_once(self.load)
        self.ring = context.ring("mte1", "cube", self.table.shape[0])

    @classmethod
    def buffers(cls, x: Extents) -> Buffers:
        one = Allocation(isa.BIAS_TABLE, (1, 1, x.width), x.units.accumulator)
        slots = 1 + (2 * one.size(x.hw) <= x.hw.buffers.bias_table)
        dtype = DTYPES[x.problem.bias_dtype]
        return {
            "l1_bias": Allocation(isa.L1, (x.tiling.l1_buffers, 1, x.width), dtype),
            "bias_table": one._replace(shape=(slots, 1, x.width)),
        }

    def load(self, slot: Value, k: Span, to: Value) -> None:
        with self.body.when(self.task.adds_bias):
            for in_b, in_tile in self.schedule.windows(self.task.columns):
                self.body.copy(
                    self.l1[slot, 0, in_tile], self.gm["bias"][self.task.weight, 0, in_b]
                )

    def begin_step(self, step: Span) -> None:
        body, task = self.body, self.task
        with body.when(step.offset == 0):
            slot, in_l1 = self.ring.acquire(body), body.current(self.stream.counter)
            row, columns = Span(0, task.adds_bias), Span(0, self.schedule.widen(task.n))
            body.copy(self.table[slot], self.l1[in_l1, row, columns])
            self.ring.publish(body)

    def offer(self, operands: dict[str, Any], block: Block, batch: Value) -> None:
        slot = Span(self.ring.slot(self.body), block.fresh & self.task.adds_bias)  # or none
        operands["bias"] = self.table[slot, 0, block.columns]

    def end_part(self, fresh: Value) -> None:
        with self.body.when(fresh):
            self.ring.release(self.body)
