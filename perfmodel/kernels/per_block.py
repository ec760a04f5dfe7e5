"""Per-block descale: the vector cores scale each K block's product and keep the running sum."""

from __future__ import annotations

from typing import Any

import numpy as np

from perfmodel.arithmetic import ceil_div, round_up
from perfmodel.kernels.family import Product, Work
from perfmodel.kernels.legality import refuse
from perfmodel.kernels.parts.accumulator import Accumulator, Sink
from perfmodel.kernels.parts.context import Buffers, in_order, in_ub
from perfmodel.kernels.parts.finish import Finisher, Rows
from perfmodel.kernels.parts.functions import as_float, least_cycles
from perfmodel.kernels.parts.handover import Epilogue
from perfmodel.kernels.parts.split_k import Reduction
from perfmodel.kernels.parts.tasks import Task
from perfmodel.kernels.plain import Plain
from perfmodel.kernels.schedule import Schedule
from perfmodel.kernels.tensors import FP32, Arrays, Tensor
from perfmodel.problem.dtypes import SCALE_BLOCK
from perfmodel.problem.matmul import Matmul
from perfmodel.program.body import Body
from perfmodel.program.scalars import Span, Value, maximum, minimum
from perfmodel.program.storage import View
from perfmodel.program.vector import vector_function

_SCALES_AT_ONCE = 16  # K blocks of A's scales that one load brings
_FIRST_BLOCK = vector_function(lambda x, a, b: as_float(x) * (a * b), 3, "scale_block")
_ADD_BLOCK = vector_function(lambda x, a, b, total: total + as_float(x) * (a * b), 4, "add_block")


class BlockAccumulator(Accumulator):
    """L0C holds the product of one block of K at a time."""

    def starts_afresh(self, k: Span) -> Value:
        return k.offset % SCALE_BLOCK == 0

    def end_part(self, k: Span) -> None:
        end = k.end
        with self.body.when((end % SCALE_BLOCK == 0) | (end >= self.task.k)):
            self.drain()

    def end_tile(self) -> None:
        """The last block has left already."""


class BlockSums(Epilogue):
    """A vector core adds up its share of each block's product, and then finishes the sum."""

    @classmethod
    def buffers(cls, s: Schedule) -> Buffers:
        return super().buffers(s) | {
            "block_sum": in_ub(s.l0_batches, s.share, s.ub_width, FP32),
            "ub_a_scale": in_ub(2 * s.l0_batches, s.share, _SCALES_AT_ONCE, FP32),
        }

    def vector_tile(self, task: Task) -> None:
        body, s, finisher = task.body, self.schedule, self.context.shared(Finisher)
        self._sum_blocks(task)
        if s.split_tiles:
            with body.when(task.partial):
                self._store_slice(task)
        with body.when(task.partial == 0):
            for batch in body.repeat(task.batches, 1):
                for rows in body.repeat(task.m, self.context.pass_rows):
                    sums = Rows(self.chip["block_sum"], batch.offset, rows, rows, batch.offset)
                    finisher.write(task, sums)

    def _sum_blocks(self, task: Task) -> None:
        body, s, in_buffer = task.body, self.schedule, self.chip["ub_a_scale"]
        ring = self.context.ring("mte2", "vector", 2)
        a_planes = task.c_planes if s.a.batched else 0
        for run in body.repeat(maximum(ceil_div(task.k, SCALE_BLOCK), 1), _SCALES_AT_ONCE):
            slot = ring.acquire(body) * s.l0_batches
            blocks = run + task.first_scale
            body.copy(in_buffer[slot], self.gm["a_scale"][a_planes, task.rows, blocks])
            ring.publish(body)
            for block in body.repeat(run.size, 1):
                for product in self.receive(task, s.share):
                    plane = slot + product.batch * s.a.batched
                    a_scale = in_buffer[plane, product.rows, block.offset]
                    self._add_product(task, product, a_scale, run.offset + block.offset)
            ring.release(body)

    def _add_product(self, task: Task, product: Rows, a_scale: View, block: Value) -> None:
        """One instruction for each stretch of columns that lies under one of B's scales."""
        body, s = task.body, self.schedule
        b_plane = task.c_plane + product.batch if s.b.batched else task.b_plane
        for in_b, in_tile in s.windows(Span(task.every.column, task.n)):
            first, phase = map(body.argument, divmod(in_b.offset, SCALE_BLOCK))
            for stretch in body.repeat(phase + task.n, SCALE_BLOCK):
                start = maximum(stretch.offset - phase, 0)
                end = minimum(stretch.end - phase, task.n)
                columns = Span(in_tile.offset + start, end - start)
                b_column = first + stretch.offset // SCALE_BLOCK
                b_scale = self.gm["b_scale"][b_plane, task.first_scale + block, b_column]
                inputs = (product.view(columns), a_scale, b_scale)
                sums = self.chip["block_sum"][product.batch, product.rows, columns]
                with body.when(block == 0):
                    body.vector(_FIRST_BLOCK, sums, *inputs)
                with body.when(block > 0):
                    body.vector(_ADD_BLOCK, sums, *inputs, sums)

    def _store_slice(self, task: Task) -> None:
        """A K slice goes to the workspace straight from the running sum, which waits for that."""
        body, ring = task.body, self.context.ring("vector", "mte3", 1)
        rows, columns = Span(task.tile_row, task.m), Span(0, self.schedule.widen(task.n))
        ring.acquire(body)
        ring.publish(body)
        body.copy(
            self.gm["workspace"][task.partial_plane, rows, columns], self.chip["block_sum"][0]
        )
        ring.release(body)
        ring.acquire(body)
        ring.publish(body)
        ring.release(body)


class BlockReduction(Reduction):
    """The vector cores wrote the slices themselves."""

    def await_slices(self, body: Body) -> None:
        in_order(body, "mte3", "mte2")


class PerBlock(Plain):
    sums_on_vector = True
    accumulator_part = BlockAccumulator

    @property
    def slice_unit(self) -> int:
        return SCALE_BLOCK

    def piece_side(self, axis: int, side: Any, pieces: int) -> Any:
        """No piece straddles a block of scales: it is a power of two, and whole blocks where the
        axis is contiguous."""
        problem, least = self.problem, super().piece_side(axis, side, pieces)
        if problem.trans_a if axis == 0 else not problem.trans_b:
            return round_up(least, SCALE_BLOCK)
        if axis == 0 and problem.scale_block_m == 1:
            return least
        return 1 << np.ceil(np.log2(least)).astype(int)

    @classmethod
    def takes(cls, problem: Matmul) -> bool:
        return problem.descale == "per_block"

    @staticmethod
    def first_scale(k: Any, group: Any = 0) -> Any:
        return k // SCALE_BLOCK + group

    @classmethod
    def scales(cls, problem: Matmul) -> dict[str, Tensor]:
        (a_planes, b_planes, _), m, each = problem.planes, problem.m, problem.scale_block_m
        count = ceil_div(problem.k, SCALE_BLOCK)
        if problem.split_on == "k":
            count = cls.first_scale(problem.k, problem.weights)
        a_shape, by_row = (a_planes, ceil_div(m, each), count), (a_planes, m, count)
        b_shape = (b_planes, count, ceil_div(problem.n, SCALE_BLOCK))
        return {
            "a_scale": Tensor(a_shape, FP32, problem.trans_a, in_memory=by_row, rows_each=each),
            "b_scale": Tensor(b_shape, FP32, problem.trans_b),
        }

    def reference(self, arrays: Arrays, product: Product) -> tuple[np.ndarray, np.ndarray]:
        (a, b), problem = super().reference(arrays, product), self.problem
        blocks = product.first_scale + np.arange(len(b)) // SCALE_BLOCK
        rows = np.arange(problem.m)[product.rows] // problem.scale_block_m
        columns = np.arange(problem.n) // SCALE_BLOCK
        a_scale = arrays["a_scale"][product.a_plane][np.ix_(rows, blocks)]
        b_scale = arrays["b_scale"][product.b_plane][np.ix_(blocks, columns)]
        return a * a_scale.astype(np.float64), b * b_scale.astype(np.float64)

    def least_work(self) -> Work:
        per_block = least_cycles(_ADD_BLOCK, (FP32, FP32, FP32), self.hw)
        work = super().least_work()
        return work._replace(per_product=per_block / SCALE_BLOCK, k_before_summing=SCALE_BLOCK)

    def check(self, schedule: Schedule) -> None:
        t = schedule.tiling
        if t.epilogue_p_tiles > 1:
            raise refuse("epilogue_p_tiles", t.epilogue_p_tiles, "per_block hands over each K step")
        if self.k_max <= SCALE_BLOCK:
            return
        if SCALE_BLOCK % t.base_k:
            raise refuse("base_k", t.base_k, f"must divide {SCALE_BLOCK}, a per_block scale's K")
        for name in self.depth_fields:
            if t[name] % t.base_k and t[name] < self.k_max:
                raise refuse(name, t[name], f"must be a multiple of base_k, {t.base_k}")

    def sinks(self, schedule: Schedule) -> list[type[Sink]]:
        return [BlockReduction, BlockSums] if schedule.split_tiles else [BlockSums]
