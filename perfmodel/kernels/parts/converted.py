"""A feed in which each cube core's vector cores convert its weights, and write them to its L1.

The two share a step by columns where the weights are stored [n,k], and else by rows, so that each
loads whole rows of memory.
"""

from __future__ import annotations

from collections.abc import Iterator

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.kernels.parts import grid
from perfmodel.kernels.parts.context import Buffers
from perfmodel.kernels.parts.conversion import (
    Blocks,
    Converter,
    Loaded,
    conversion_of,
    ub_buffers,
)
from perfmodel.kernels.parts.feeds import FeedB
from perfmodel.kernels.parts.group_ub import groups_of, ub_bytes
from perfmodel.kernels.parts.tasks import Task
from perfmodel.kernels.schedule import Extents, Schedule
from perfmodel.program.scalars import Span, Value, maximum, minimum
from perfmodel.replay import replayed

# The vendor's kernels load rows of this many bytes of [n,k] weights, however short an L1 step is.
_LONG_ROW = 512
_MOST_SLOTS = 4


def _half(size: Value, s: Schedule, unit: int) -> Value:
    return round_up(ceil_div(size, s.lanes), unit)


def group_slots(s: Schedule) -> int:
    """The loads that the vendor's kernel for groups keeps in UB: four where they fit."""
    if s.b.slots == 1:
        return 1
    loads = ceil_div(s.depth, s.b.depth) * ceil_div(grid.rectangle(s)[1], s.tiling.l1_n)
    size = ub_bytes(groups_of(s.problem), s.tiling.l1_n, s.tiling.l1_k_b, _MOST_SLOTS, 2)
    return _MOST_SLOTS if loads >= _MOST_SLOTS and size <= s.hw.buffers.ub else 2


def row_loads(s: Schedule) -> tuple[int, int]:
    """The K in one load of [n,k] weights with a scale for each channel or MX block, and the slots
    for such loads. The vendor's tiler picks them, and its kernel has a template for each."""
    k, depth = s.problem.k, s.tiling.l1_k_b
    if s.problem.b_type.is_mx or depth > 512:
        return 1024, 2
    if depth > 256:
        return 512, 4
    if k <= 1024:
        return 256, 4
    return (512, 2) if s.tiling.l1_n > 128 else (512, 4) if k <= 2048 else (1024, 2)


def _is_plain_a8w4(s: Schedule) -> bool:
    problem, direct = s.problem, not (s.hands_over or s.split_tiles or s.held_b)
    return s.units.mx and problem.trans_b and direct and problem.batch == 1 and not problem.groups


def _vendor_s_blocks(s: Schedule, usual: Blocks) -> Blocks:
    problem = s.problem
    if s.units.mx:  # A8W4's kernel has as many slots for loads and for results as L1 has
        slots = s.b.slots
        return Blocks(usual.columns, s.b.depth, slots, s.b.depth, slots)
    if grid.by_rectangles(problem):  # half a step is loaded, converted and sent as one
        depth = s.b.depth if problem.trans_b else _half(s.b.depth, s, s.units.k)
        slots = group_slots(s)
        return Blocks(usual.columns, depth, slots, depth, min(slots, 2))
    if grid.column_unit(problem) > 1 or problem.antiquant == "per_tensor" or s.held_b:
        return usual
    row, slots = row_loads(s)
    load_k = min(max(round_down(row, s.b.depth), s.b.depth), round_up(s.depth, s.b.depth))
    return usual._replace(load_k=load_k, slots=slots)


@replayed
def _blocks(s: Schedule) -> Blocks:
    usual = _usual_blocks(s)
    if (grid.is_on_grid(s) or _is_plain_a8w4(s)) and s.l1_columns == s.columns:
        blocks = _vendor_s_blocks(s, usual)
        buffers = ub_buffers(s, blocks, fractals=True).values()
        if sum([buffer.size(s.hw) for buffer in buffers]) <= s.hw.buffers.ub:
            return blocks
    return usual


def _column_unit(s: Schedule) -> int:
    """In which two vector cores share a tile. A8W4's kernel keeps to whole fractals."""
    return s.units.m if s.units.mx or s.problem.b_format == "NZ" else 1


def _usual_blocks(s: Schedule) -> Blocks:
    """A division of UB for any tile: half for the loads, and two eighths for the results."""
    problem, units, depth = s.problem, s.units, s.b.depth
    room = 8 << (s.hw.buffers.ub * 2 // 3).bit_length() - 1  # in bits
    if s.hands_over:  # the tiles of C need most of it
        room //= 4
    columns = round_up(s.l1_columns, units.m)
    if problem.trans_b:
        columns = _half(columns, s, _column_unit(s))
    else:
        depth = _half(depth, s, units.k)
    row_bits = columns * problem.b_type.bits
    deepest = max(round_down(room // 2 // row_bits, units.k), units.k)
    piece_k = max(round_down(room // 4 // (columns * units.b_type.bits), units.k), units.k)
    load_k = min(depth, deepest)
    by_steps = problem.antiquant == "per_group" or not conversion_of(s).factors
    if problem.trans_b and not (by_steps or s.held_b or s.iterbatch or units.windows > 1):
        wanted = min(_LONG_ROW * 8 // problem.b_type.bits, deepest, round_up(s.depth, depth))
        load_k = max(round_down(wanted, depth), load_k)
    finishes = s.hands_over or s.split_tiles  # which needs flags of its own
    slots = _MOST_SLOTS if _MOST_SLOTS * load_k * row_bits <= room and not finishes else 2
    piece_k = min(1 << piece_k.bit_length() - 1, depth, load_k)
    return Blocks(columns, load_k, slots, piece_k)


class ConvertedB(FeedB):
    on_vector = True

    @classmethod
    def buffers(cls, x: Extents) -> Buffers:
        in_ub = ub_buffers(x, _blocks(x), fractals=True) if isinstance(x, Schedule) else {}
        return super().buffers(x) | in_ub

    def connect(self) -> None:
        self.channel = self.context.channel("mte3", "mte1", self.buffering.slots)
        self.blocks = _blocks(self.schedule)

    # The cube core's side. A slot holds one step or several, or a stripe for several tasks.

    def begin_step(self, step: Span) -> None:
        body, side = self.body, self.buffering
        self.step_k = 0 if side.depth == self.schedule.step else step.offset % side.depth
        with body.when((self.step_k == 0) & (self.task.loads if side.held else 1)):
            self.channel.receive(body)
        self.step_plane = self.channel.slot(body) * side.planes

    def end_step(self, step: Span) -> None:
        side, is_last = self.buffering, True
        if side.depth != self.schedule.step:
            is_last = (step.end % side.depth == 0) | (step.end >= self.task.k)
        with self.body.when(is_last & (self.task.unloads if side.held else 1)):
            self.channel.release(self.body)

    # A vector core's side.

    def vector_tile(self, task: Task) -> None:
        s, body, depth = self.schedule, task.body, self.buffering.depth
        self.lane = body.argument(task.every.core % s.lanes)
        steps: tuple[int, ...] = (depth, self.blocks.load_k, self.blocks.piece_k)
        if not s.problem.trans_b:
            steps += (_half(depth, s, s.units.k),)
        self.converter = Converter(self.context, body, task.b_plane, task.every.k_start, steps)
        if self.blocks.load_k > depth:
            self._by_loads(task)
        else:
            with body.when(task.loads if self.buffering.held else 1):
                self._by_steps(task)

    def _by_loads(self, task: Task) -> None:
        """One load serves several steps."""
        body, converter = task.body, self.converter
        ((in_b, in_l1),) = self._columns(task)
        for k in body.repeat(task.k, self.blocks.load_k):
            loaded = converter.load(k, in_b)
            for step in body.repeat(k.size, self.buffering.depth):
                self._send(loaded, step, self.channel.acquire(body), 0, in_l1)
                self.channel.publish(body)
            converter.release()

    def _by_steps(self, task: Task) -> None:
        """A step takes one load or several."""
        body, converter, side = task.body, self.converter, self.buffering
        for step in body.repeat(task.k, side.depth):
            slot, rows = self.channel.acquire(body), self._rows(step.size)
            for batch in body.repeat(task.held_batches if side.batched else 1, 1):
                converter.plane = task.b_plane + batch.offset
                for in_b, in_l1 in self._columns(task):
                    for k in body.repeat(rows.size, self.blocks.load_k):
                        in_step = k + rows.offset
                        loaded = converter.load(in_step + step.offset, in_b)
                        plane = slot * side.planes + batch.offset
                        self._send(loaded, Span(0, k.size), plane, in_step.offset, in_l1)
                        converter.release()
            self.channel.publish(body)

    def _send(self, loaded: Loaded, k: Span, plane: Value, to: Value, columns: Span) -> None:
        """Some K of a load goes to L1, piece by piece."""
        for piece in self.converter.body.repeat(k.size, self.blocks.piece_k):
            place = self.l1.at(to + piece.offset, columns.offset, plane)
            self.converter.send(loaded, piece + k.offset, place)

    def _rows(self, size: Value) -> Span:
        """This vector core's share of a step's K."""
        s = self.schedule
        if s.problem.trans_b:
            return Span(0, size)
        half = _half(self.buffering.depth, s, s.units.k)
        return Span(self.lane * half, minimum(maximum(size - self.lane * half, 0), half))

    def _columns(self, task: Task) -> Iterator[tuple[Span, Span]]:
        """Where its share of the tile's columns lies in B, and in L1."""
        s = self.schedule
        n = task.held_n if s.held_b else task.n
        for tile in task.body.repeat(n, s.columns) if s.units.windows == 2 else [Span(0, n)]:
            start, size = 0, tile.size
            if s.problem.trans_b:
                half = _half(size, s, _column_unit(s))
                start = self.lane * half
                size = minimum(maximum(size - start, 0), half)
            for in_b, in_tile in s.windows(tile + task.column):
                in_l1 = in_tile.offset + 2 * tile.offset + start
                yield Span(in_b.offset + start, size), Span(in_l1, size)
