"""A feed for a chip with no path from UB to L1: converted weights go through a workspace in GM.

All vector cores together convert a strip of columns over all of K into one of three slots, meet at
a barrier and signal. The cube cores then read the strip as an ordinary B. The experts' matrices
count as one wide matrix, side by side.
"""

from __future__ import annotations

from copy import copy
from typing import Any, cast

import numpy as np

from perfmodel.arithmetic import ceil_div, round_down, round_up
from perfmodel.kernels.parts.context import Buffers, Context, in_order
from perfmodel.kernels.parts.conversion import Blocks, Converter, conversion_of, ub_buffers
from perfmodel.kernels.parts.feeds import FeedB
from perfmodel.kernels.parts.streams import Streams
from perfmodel.kernels.parts.tasks import Column, Task, Tasks, joined, rank_on_core, spread
from perfmodel.kernels.schedule import Extents, Schedule
from perfmodel.program import isa
from perfmodel.program.body import Body
from perfmodel.program.scalars import Span, Value, minimum
from perfmodel.program.storage import Storage
from perfmodel.replay import replayed

# The vendor's choices.
_SLOTS = 3
_INPUTS = 2  # it has one, which its first cast frees; the next load then overlaps the rest
_ROW_BYTES = 512  # of a block's packed weights
_PITCH = 256  # a row of [n,k] weights in the workspace is padded to so many
_LEAST_K = 32  # of a block that has groups of scales along its rows


class Strips:
    """Where a kernel's tasks find their weights."""

    def __init__(self, tasks: Tasks, s: Schedule) -> None:
        planes = np.broadcast_to(tasks.b_plane, len(tasks))
        self.matrices, rank = np.unique(planes, return_inverse=True)  # those that are needed
        side = round_up(s.l1_columns, s.units.m if s.problem.b_format == "NZ" else 1)
        self.pitch = round_up(s.problem.n, side)  # from one of them to the next
        self.width = whole = len(self.matrices) * self.pitch
        # Vector cores that finish tiles must be done with converting before they start on that.
        # A strip is converted once, so it must also last through every pass over B.
        if not s.hands_over and s.units.windows == s.units.passes_over_b == 1:
            self.width = min(max(s.tiling.cores_used // s.tiling.grid_m, 1) * side, whole)
        place = rank * self.pitch + tasks.column
        if (place % self.width + tasks.n > self.width).any():  # tiles of unequal widths
            self.width = round_up(self.width, self.pitch)
        self.count = ceil_div(whole, self.width)
        self.of_task, self.column = np.divmod(place, self.width)


_strips = replayed(lambda tasks, s: Strips(tasks, s))


def in_strips(tasks: Tasks, s: Schedule) -> Tasks:
    """Deal the tasks anew, strip after strip."""
    tasks = tasks.take(np.argsort(Strips(tasks, s).of_task, kind="stable"))
    tasks.core = np.arange(len(tasks)) % s.tiling.cores_used
    return tasks


@replayed
def _blocks(s: Schedule) -> Blocks:
    """As many whole rows as the vendor's tiler finds room for in UB."""
    problem, group = s.problem, conversion_of(s).group
    bits, in_fp32 = problem.b_type.bits, problem.a_dtype == "bf16"
    # A weight has an input, an fp16 form, perhaps an fp32 form, and two outputs. With int4 or
    # groups, that tiler counts four bytes for each of them but the packed input.
    each = 7 + 4 * in_fp32 if bits == 8 and not group else bits // 2 + 12 + 4 * in_fp32
    row = min(_ROW_BYTES * 8 // bits, round_up(problem.k if problem.trans_b else problem.n, 64))
    room = s.hw.buffers.ub // (1 + bool(s.hands_over or s.split_tiles))
    rows = max(room // each // row - 1, 1)  # one is left for the scales
    unit = s.units.m if problem.b_format == "NZ" else 8 if rows > 16 else 1
    rows = max(round_down(rows, unit), unit)
    if problem.trans_b:
        return Blocks(rows, row, _INPUTS, row)
    while group and rows < _LEAST_K and row > 64:
        rows, row = 2 * rows, round_up(row // 2, 64)
    rows = max(round_down(rows, _LEAST_K), _LEAST_K) if group else rows
    return Blocks(row, rows, _INPUTS, rows)


class Runs(Tasks):
    """What the vector cores convert: some columns of one matrix, over a range of K."""

    strip: Column = 0
    in_strip: Column = 0  # its first column there


@replayed
def _share_strips(strips: Strips, s: Schedule, blocks: Blocks) -> Runs:
    """Each vector core takes an equal run of a strip's blocks, which go down K and then across."""
    cores, n, k = s.tiling.cores_used * s.lanes, s.problem.n, s.problem.k
    whole = len(strips.matrices) * strips.pitch
    starts = np.union1d(np.arange(0, whole, strips.pitch), np.arange(0, whole, strips.width))
    runs: Any = Runs()  # `cut` and `take` keep the further columns
    runs.strip, runs.in_strip = np.divmod(starts, strips.width)
    runs.b_plane, runs.column = strips.matrices[starts // strips.pitch], starts % strips.pitch
    runs.core, runs.n = starts, np.minimum(np.diff(starts, append=whole), n - runs.column)
    runs, _ = runs.cut("n", blocks.columns, "column", "in_strip")

    depth = ceil_div(k, blocks.load_k)  # in blocks, like the positions below
    across = np.bincount(runs.strip)
    first, each = spread(across)[1] * depth, ceil_div(across * depth, cores)[runs.strip]
    owner, number = spread((first + depth - 1) // each - first // each + 1)
    runs, first, each = runs.take(owner), first[owner], each[owner]
    runs.core = first // each + number
    runs.k_start = np.maximum(runs.core * each - first, 0) * blocks.load_k
    runs.k = np.minimum(((runs.core + 1) * each - first) * blocks.load_k, k) - runs.k_start
    return _with_ends(runs, strips.count, cores)


def _with_ends(runs: Runs, strips: int, cores: int) -> Runs:
    """Every core ends every strip, with an empty run, whether it had work there or not."""
    ends = Runs()
    ends.strip, ends.core = np.divmod(np.arange(strips * cores), cores)
    both: Any = joined([runs, ends])
    return cast(Runs, both.take(np.argsort(both.strip, kind="stable")))


@replayed
def _moves(tasks: Tasks, strips: Strips, cores: int) -> tuple[np.ndarray, np.ndarray]:
    """By how many strips a core moves on: before each task, and after its last."""
    order = np.argsort(tasks.core, kind="stable")
    before, last = np.empty(len(tasks), int), np.full(cores, -1)
    before[order] = np.roll(strips.of_task[order], 1)
    before[rank_on_core(tasks.core)[0] == 0] = -1
    np.maximum.at(last, tasks.core, strips.of_task)
    return strips.of_task - before, strips.count - 1 - last


class StripsB(FeedB):
    """A cube core tells its vector cores whenever it moves on to the next strip. They store a strip
    once it is done with the last but one, so after the barrier all cube cores are."""

    def __init__(self, context: Context, task: Task, streams: Streams) -> None:
        super().__init__(context, task, streams)
        s, tasks, kernel = self.schedule, task.every, context.kernel
        self.strips = strips = _strips(tasks, s)
        self.ready, self.moved_on = kernel.signal_id(), kernel.signal_id()
        self.workspace = self._declare_workspace()
        context.launch_vector_cores()
        self._convert(_blocks(s))

        moves, self.last_moves = _moves(tasks, strips, s.tiling.cores_used)
        self.moves = self.body.argument(moves)

        # To the loads, the workspace is B.
        self.gm, self.task = self.gm | {"b": self.workspace}, copy(task)
        self.task.b_plane = self.body.argument(strips.of_task % _SLOTS)
        self.task.column = self.body.argument(strips.column)

    @classmethod
    def buffers(cls, x: Extents) -> Buffers:
        in_ub = ub_buffers(x, _blocks(x), fractals=False) if isinstance(x, Schedule) else {}
        return super().buffers(x) | in_ub

    def _declare_workspace(self) -> Storage:
        s, strips = self.schedule, self.strips
        depth = round_up(s.problem.k, _PITCH) if s.problem.trans_b else s.problem.k
        shape, layout = (minimum(strips.count, _SLOTS), depth, strips.width), self.gm["b"].layout
        return self.context.kernel.tensor(
            "converted", shape, s.units.b_type, isa.LAYOUTS[layout], role="workspace"
        )

    def _convert(self, blocks: Blocks) -> None:
        s, strips = self.schedule, self.strips
        runs = _share_strips(strips, s, blocks)
        body = self.context.kernel.vector(runs.core)
        plane, column, n, depth, slot, in_strip = map(
            body.argument,
            (runs.b_plane, runs.column, runs.n, runs.k, runs.strip % _SLOTS, runs.in_strip),
        )
        converter = Converter(self.context, body, plane, runs.k_start, (blocks.load_k,))
        by_group = bool(conversion_of(s).group)
        for k in body.repeat(depth, blocks.load_k):
            loaded = converter.load(
                k, Span(column, n), by_group or k.offset < _INPUTS * blocks.load_k
            )
            place = self.workspace[slot, k + converter.k_start, Span(in_strip, n)]
            converter.send(loaded, Span(0, k.size), place)
            converter.release()
        with body.when(depth == 0):
            body.barrier("mte3")
            body.signal("mte3", self.ready)
            body.wait_signal("mte3", self.moved_on)

    def begin_tile(self) -> None:
        self._move_on(self.body, self.moves)

    def after_tiles(self) -> None:
        body = self.context.kernel.cube()
        self._move_on(body, body.argument(self.last_moves))
        if self.schedule.split_tiles:  # the reduction's barrier, on MTE2, must come after ours
            body = self.context.kernel.vector()
            in_order(body, "mte3", "mte2")

    def _move_on(self, body: Body, strips: Value) -> None:
        for _ in body.repeat(strips, 1):
            body.signal("mte2", self.moved_on)
            body.wait_signal("mte2", self.ready)
