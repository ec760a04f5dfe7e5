"""Split K and StreamK: slices of a tile go to a workspace, and the vector cores add them up."""

from __future__ import annotations

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.parts.accumulator import Accumulator, Sink
from perfmodel.kernels.parts.context import Buffers, Context, RowBuffers
from perfmodel.kernels.parts.finish import Finisher, Rows
from perfmodel.kernels.parts.tasks import Task, Tasks, rank_on_core, spread
from perfmodel.kernels.schedule import Schedule
from perfmodel.kernels.tensors import FP32
from perfmodel.problem.dtypes import DType
from perfmodel.program.body import Body
from perfmodel.program.scalars import Span
from perfmodel.program.vector import VectorFunction
from perfmodel.replay import replayed

_MOST_CALLS = 64  # of a vector core's reduction; beyond that each call takes several passes


def _add_planes(*arrays: np.ndarray) -> np.ndarray:
    """In order, slice after slice, as the vendor's reduction does."""
    planes = [plane for array in arrays for plane in array]
    return sum(planes[1:], planes[0])[np.newaxis]


ADD_PLANES = VectorFunction("add_slices", _add_planes, {"simple": 1})


@replayed
def _planes_of_a_tile(s: Schedule) -> int:
    """An L1 tile has a run of planes in the workspace for each of its accumulator tiles."""
    return s.most_slices * ceil_div(s.l1_rows, s.rows) * ceil_div(s.l1_columns, s.columns)


def _slice_type(s: Schedule) -> DType:
    return FP32 if s.units.sums_on_vector else s.units.accumulator


def slice_tiles(tasks: Tasks, s: Schedule) -> Tasks:
    """Cut the last `split_tiles` tiles along K."""
    t, whole = s.tiling, len(tasks) - s.split_tiles
    tile = np.arange(len(tasks)) - whole
    tasks.partial, tasks.partial_plane = tile >= 0, np.maximum(tile, 0) * _planes_of_a_tile(s)
    tasks, number = _equal_slices(tasks, s) if t.slicing == "equal" else _whole_steps(tasks, s)
    tasks.adds_bias, tasks.partial_plane = number == 0, tasks.partial_plane + number
    position = np.arange(len(tasks))
    if t.slicing == "steps" and t.scheduler != "streamk":  # all first slices, then all second
        tasks = tasks.take(np.argsort(number, kind="stable"))
    if t.scheduler != "block" and t.slicing != "runs":
        tasks.core = position % t.cores_used
    if whole:  # a slice runs before its core's last whole tile, which then hides the reduction
        last_wave = position[whole - t.cores_used : whole]
        return tasks.take(np.concatenate((position[: last_wave[0]], position[whole:], last_wave)))
    return tasks


def _equal_slices(tasks: Tasks, s: Schedule) -> tuple[Tasks, np.ndarray]:
    """The slices, and the number of each in its tile."""
    size = np.where(tasks.partial, s.slice_k, s.units.k_max)
    tasks.slices = np.maximum(ceil_div(tasks.k, size), 1)
    tasks, number = tasks.cut("k", size, "k_start", counts=tasks.slices)
    tasks.first_scale = tasks.first_scale + s.units.first_scale(number * s.slice_k)
    return tasks, number


def _even_starts(total: int, parts: int) -> np.ndarray:
    """Where each part starts, when the first ones take one more. Empty parts are left out."""
    part = np.arange(min(parts, total))
    return part * (total // parts) + np.minimum(part, total % parts)


def _whole_steps(tasks: Tasks, s: Schedule) -> tuple[Tasks, np.ndarray]:
    """Lay all the tiles' L1 steps end to end, and cut them at each tile and at each slice or run.
    A core's run may cross into the next tile, and is then two slices."""
    t, k, whole = s.tiling, s.units.k_max, len(tasks) - s.split_tiles
    steps = ceil_div(k, t.l1_k)
    tile_starts = np.arange(len(tasks)) * steps
    if t.slicing == "runs":
        cuts = whole * steps + _even_starts(s.split_tiles * steps, t.cores_used)
    else:
        cuts = np.add.outer(tile_starts[whole:], _even_starts(steps, t.split_k)).ravel()
    starts = np.union1d(tile_starts, cuts)
    lengths = np.diff(starts, append=len(tasks) * steps)
    tasks.slices = np.bincount(starts // steps)
    owner, number = spread(tasks.slices)
    tasks = tasks.take(owner)
    tasks.k_start = starts % steps * t.l1_k
    tasks.k = np.minimum(lengths * t.l1_k, k - tasks.k_start)
    tasks.first_scale = tasks.first_scale + s.units.first_scale(tasks.k_start)
    if t.slicing == "runs":
        tasks.core[whole:] = np.searchsorted(cuts, starts[whole:], side="right") - 1
    return tasks, number


@replayed
def _chunks(tasks: Tasks, s: Schedule, pass_rows: int) -> tuple[Tasks, int, int]:
    """The vector cores' tasks in the reduction, the rows of one pass, and the passes of a task."""
    tiles = tasks.take(np.flatnonzero(tasks.partial & tasks.adds_bias))
    cores = s.tiling.cores_used * s.lanes
    rows = min(pass_rows, ceil_div(s.rows, max(cores // len(tiles), 1)))
    passes = ceil_div(len(tiles) * ceil_div(s.rows, rows), _MOST_CALLS * cores)
    chunks, _ = tiles.cut("m", rows * passes, "row", "tile_row")
    chunks.core = np.arange(len(chunks)) % cores
    return chunks, rows, passes


@replayed
def _without_slices(tasks: Tasks, cores: int) -> np.ndarray:
    return np.flatnonzero(np.bincount(tasks.core[tasks.partial], minlength=cores) == 0)


class Reduction(Sink):
    """After a barrier, all vector cores share the rows of the tiles that were split."""

    def __init__(self, context: Context, task: Task, accumulator: Accumulator) -> None:
        super().__init__(context, task, accumulator)
        s = self.schedule
        tiles = s.split_tiles * _planes_of_a_tile(s)
        self.workspace = context.workspace("workspace", tiles, _slice_type(s))
        self.written = context.kernel.signal_id()  # a cube core's slices are in GM
        context.launch_vector_cores()

    @classmethod
    def buffers(cls, s: Schedule) -> Buffers:
        return Finisher.buffers(s)

    @classmethod
    def row_buffers(cls, s: Schedule, room: int) -> RowBuffers:
        dtype, slices = _slice_type(s), ceil_div(s.units.k_max, s.slice_k)
        two_rows = 2 * s.ub_width * dtype.bits // 8
        at_once = max(min(slices, room // 2 // two_rows), 1)  # in half of the room at most
        own = {"partials": (2 * at_once, s.ub_width, dtype), "total": (1, s.ub_width, dtype)}
        return Finisher.row_buffers(s) | own

    def await_slices(self, body: Body) -> None:
        """Hold a vector core's loads until the slices of its own cube core are in GM."""
        body.wait_signal("mte2", self.written)

    def after_tiles(self) -> None:
        kernel, s, tasks = self.context.kernel, self.schedule, self.task.every
        everyone = kernel.vector()
        self.await_slices(everyone)
        everyone.barrier("mte2")
        chunks, rows, passes = _chunks(tasks, s, self.context.pass_rows)
        task = Task(kernel.vector(chunks.core), chunks)
        for part in task.body.repeat(task.m, rows) if passes > 1 else [Span(0, task.m)]:
            self._reduce(task, part)

    def _reduce(self, task: Task, rows: Span) -> None:
        body, finisher = task.body, self.context.shared(Finisher)
        ring, at_once = self.context.ring("mte2", "vector", 2), self.chip["partials"].shape[0] // 2
        in_ub, in_tile = Span(0, rows.size), rows + task.tile_row
        columns = Span(0, self.schedule.widen(task.n))
        total = self.chip["total"][0, in_ub, columns]
        for slices in body.repeat(task.slices, at_once):
            slots = Span(ring.acquire(body) * at_once, slices.size)
            partials = self.chip["partials"][slots, in_ub, columns]
            body.copy(partials, self.workspace[slices + task.partial_plane, in_tile, columns])
            ring.publish(body)
            with body.when(slices.offset == 0):
                body.vector(ADD_PLANES, total, partials)
            with body.when(slices.offset > 0):
                body.vector(ADD_PLANES, total, total, partials)
            ring.release(body)
        finisher.write(task, Rows(self.chip["total"], 0, in_ub, rows))


class Workspace(Reduction):
    """FixPipe writes the slices, and signals after its core's last."""

    @classmethod
    def mark(cls, tasks: Tasks, s: Schedule) -> None:
        tasks.to_workspace, tasks.last_slice = tasks.partial, np.zeros(len(tasks), bool)
        tasks.last_slice[tasks.partial] = rank_on_core(tasks.core[tasks.partial])[1] == 0

    def drain(self) -> None:
        body, task = self.body, self.task
        with body.when(task.to_workspace):
            self.l0c.publish(body)
            rows, columns = Span(0, task.m), Span(0, self.schedule.widen(task.n))
            body.fixpipe(self.workspace[task.partial_plane, rows, columns], self.accumulator.tile())
            self.l0c.release(body)
            with body.when(task.last_slice):
                body.signal("fixpipe", self.written)

    def after_tiles(self) -> None:
        kernel, tasks = self.context.kernel, self.task.every
        kernel.cube(_without_slices(tasks, kernel.cores)).signal("fixpipe", self.written)
        super().after_tiles()
