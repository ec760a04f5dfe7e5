"""syrk: C = alpha · A · Aᵀ + beta · C. The cube computes the tiles on and above the diagonal, and
FixPipe writes each twice: as it is to one vector core, and transposed to the other."""

from __future__ import annotations

from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.family import Product, Work
from perfmodel.kernels.legality import refuse
from perfmodel.kernels.parts import k_order
from perfmodel.kernels.parts.accumulator import Accumulator, Sink
from perfmodel.kernels.parts.context import Buffers, Context, in_order, in_ub
from perfmodel.kernels.parts.feeds import Block, FeedA, FeedB
from perfmodel.kernels.parts.functions import least_cycles
from perfmodel.kernels.parts.handover import Handover
from perfmodel.kernels.parts.tasks import Task, Tasks, spread
from perfmodel.kernels.plain import Plain
from perfmodel.kernels.schedule import Schedule
from perfmodel.kernels.tensors import FP32, Arrays, Tensor
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.program.body import Body
from perfmodel.program.scalars import Span, Value
from perfmodel.program.storage import View
from perfmodel.program.vector import VectorFunction, vector_function
from perfmodel.replay import replayed


@lru_cache(maxsize=16)
def _update(alpha: float, beta: float) -> VectorFunction:
    """A factor of 1 takes no multiplication, and with a beta of 0 there is no old C."""

    def update(sums: Any, old: Any = None) -> Any:
        new = sums if alpha == 1 else sums * alpha
        return new if old is None else new + (old if beta == 1 else old * beta)

    return vector_function(update, 2 if beta else 1, "syrk")


class RowsOfA(FeedB):
    """B's columns are rows of A. On the diagonal, A's own copy in L1 serves for both."""

    def load(self, slot: Value, k: Span, to: Value) -> None:
        body, task = self.body, self.task
        with body.when(task.mirrored):
            rows = self.gm["a"][task.a_plane, task.columns, self.source_k(k)]
            body.copy(self.l1[slot, Span(to, k.size), Span(0, task.n)], rows, transpose=True)

    def to_l0(self, block: Block) -> None:
        body, task = self.body, self.task
        with body.when(task.mirrored):
            super().to_l0(block)
        with body.when(task.mirrored == 0):
            rows = self.chip["l1_a"][self.step_plane, block.columns, block.k + self.step_k]
            body.copy(self.l0[block.slot], rows, transpose=True)


class Mirror(Handover):
    """Each vector core updates a whole tile of C in one buffer: it loads, adds, then stores."""

    def __init__(self, context: Context, task: Task, accumulator: Accumulator) -> None:
        super().__init__(context, task, accumulator, reader="vector")

    @classmethod
    def buffers(cls, s: Schedule) -> Buffers:
        landing = in_ub(s.tiling.ub_buffers, s.rows, s.ub_width, FP32)
        row = in_ub(1, 1, s.ub_width, s.problem.c_type)
        rows = (s.hw.buffers.ub - landing.size(s.hw)) // row.size(s.hw)
        at_once = (1, min(max(rows, 1), s.rows), s.ub_width)
        return {"landing": landing, "ub_c": row._replace(shape=at_once)}

    def send(self, slot: Value) -> None:
        landing, sums = self.chip["landing"], self.accumulator.tile()
        m, n = Span(0, self.task.m), Span(0, self.task.n)
        self.body.fixpipe(landing[slot, m, n], sums)
        self.body.fixpipe(landing[slot, n, m], sums, vector_core=1, transpose=True)

    def vector_tile(self, task: Task) -> None:
        body, in_ub, n = task.body, self.chip["ub_c"], Span(0, task.n)
        for slot in self.next_tile(task):
            for rows in body.repeat(task.m, in_ub.shape[1]):
                c = self.gm["c"][task.c_plane, rows + task.row, task.columns]
                sums, buffer = self.chip["landing"][slot, rows, n], in_ub[0, Span(0, rows.size), n]
                self._update_rows(body, c, sums, buffer)

    def _update_rows(self, body: Body, c: View, sums: View, buffer: View) -> None:
        problem = self.schedule.problem
        function = _update(problem.syrk_alpha, problem.syrk_beta)
        if problem.reads_c:
            body.copy(buffer, c)
            in_order(body, "mte2", "vector")
        body.vector(function, buffer, sums, *[buffer] * problem.reads_c)
        in_order(body, "vector", "mte3")
        body.copy(c, buffer)
        in_order(body, "mte3", "vector")
        if problem.reads_c:
            in_order(body, "mte3", "mte2")


@replayed
def _with_mirror_images(tasks: Tasks) -> Tasks:
    """The second vector core has the mirror image, which on the diagonal is nothing."""
    task, second = np.divmod(np.arange(2 * len(tasks)), 2)
    tiles = tasks.take(task)
    shares = copy(tiles)
    shares.core = 2 * tiles.core + second
    shares.row = np.where(second, tiles.column, tiles.row)
    shares.column = np.where(second, tiles.row, tiles.column)
    shares.m = np.where(second, tiles.n * tiles.mirrored, tiles.m)
    shares.n = np.where(second, tiles.m, tiles.n)
    return shares


class Syrk(Plain):
    operand_feeds = (FeedA, RowsOfA)
    equal_fields = (("base_m", "base_n", "l1_m", "l1_n"), ("l1_k", "l1_k_a", "l1_k_b"))

    def __init__(self, problem: Matmul, hw: Hardware) -> None:
        super().__init__(problem, hw)
        if not hw.paths.l0c_to_ub or hw.cores.vector_per_cube != 2:
            needs = "needs a path from L0C to the UBs of two vector cores"
            raise refuse("syrk", "true", f"{needs}, which {hw.name} lacks; use a plain matmul")
        self.fixpipe_finishes = False

    @classmethod
    def takes(cls, problem: Matmul) -> bool:
        return problem.syrk

    @classmethod
    def inputs(cls, problem: Matmul) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in super().inputs(problem).items() if name != "b"}

    def reference(self, arrays: Arrays, product: Product) -> tuple[np.ndarray, np.ndarray]:
        return super().reference({"a": arrays["a"], "b": arrays["a"].swapaxes(1, 2)}, product)

    def least_work(self) -> Work:
        """A tile's two loads serve its mirror image too, so each tile of C costs one."""
        problem = self.problem
        types = [FP32, *[problem.c_type] * (1 + problem.reads_c)]
        update = least_cycles(_update(problem.syrk_alpha, problem.syrk_beta), types, self.hw)
        return Work(self.a_type.bits / 8, 0, 0, per_result=update, share=0.5)

    def choices(self) -> dict[str, tuple[Any, ...]]:
        return {
            **dict.fromkeys(("split_k", "tail_m", "tail_n", "even_m", "even_n", "grid_m"), (1,)),
            **dict.fromkeys(("iter_batch_l1", "iter_batch_l0", "epilogue_p_tiles"), (1,)),
            "scheduler": ("serpentine",),
            "swizzle_offset": (1,),
            "swizzle_direction": (0,),
            "dealing": ("round_robin",),
            "tail_split": (False,),
            "slicing": ("equal",),
            "segment_k": (0,),
            "full_load": ("none",),
            "output": ("ub",),
            "l2_bypass": ("none", "a"),
        }

    def tiles_in_grid(self, rows: Any, columns: Any) -> Any:
        return rows * (columns + 1) // 2

    def deal(self, schedule: Schedule) -> Tasks:
        """Row by row, every other one backwards. Each batch starts one tile later than the last,
        so that no core has the short tiles of the diagonal every time."""
        m, side, tasks = self.problem.m, schedule.l1_rows, Tasks()
        count = ceil_div(m, side)
        rows, places = spread(np.arange(count, 0, -1))
        columns = np.where(rows & 1, count - 1 - places, rows + places)
        number = np.arange(len(rows) * self.problem.batch)
        tasks.a_plane = tasks.c_plane = number // len(rows)
        tile = (number + tasks.c_plane) % len(rows)
        tasks.row, tasks.column, tasks.k = rows[tile] * side, columns[tile] * side, self.problem.k
        tasks.m, tasks.n = np.minimum(m - tasks.row, side), np.minimum(m - tasks.column, side)
        tasks.core, tasks.mirrored = number % schedule.tiling.cores_used, tasks.row != tasks.column
        if schedule.tiling.k_shuffle:
            k_order.shuffle(tasks, schedule)
        return tasks

    def share_out(self, tasks: Tasks, schedule: Schedule, every_task: bool) -> Tasks:
        return _with_mirror_images(tasks)

    def sinks(self, schedule: Schedule) -> list[type[Sink]]:
        return [Mirror]
