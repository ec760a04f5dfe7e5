"""Per-block descale: the vector cores scale each K block's product and keep the running sum."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.context import Context, Task
from perfmodel.kernels.finish import Finisher
from perfmodel.kernels.functions import ADD_BLOCK, FIRST_BLOCK
from perfmodel.kernels.handover import Handover, Rows
from perfmodel.kernels.plan import TOKEN_SCALE_STEPS
from perfmodel.problem.dtypes import SCALE_BLOCK
from perfmodel.program.scalars import Value, maximum, minimum
from perfmodel.program.storage import View


def sum_blocks(context: Context, task: Task, handover: Handover, finisher: Finisher) -> None:
    """A vector core's share of one tile."""
    body, plan, chip = task.body, context.plan, context.chip
    scales = context.ring("mte2", "vector", 2)
    batched = plan.problem.batch_a > 1
    a_plane, a_batches = (task.c_plane, task.batches) if batched else (0, 1)
    blocks = maximum(ceil_div(task.k, SCALE_BLOCK), 1)
    for run in body.repeat(blocks, TOKEN_SCALE_STEPS):
        slot = scales.acquire(body) * plan.l0_batches
        first = task.scale_start + run.offset
        source = context.gm["a_scale"].view(task.m, run.size, task.row, first, a_plane, a_batches)
        body.copy(chip["ub_a_scale"].at(0, 0, slot), source)
        scales.publish(body)
        for block in body.repeat(run.size, 1):
            for product in handover.receive(task, plan.share):
                rows, plane = product.rows, slot + product.batch * batched
                a_scale = chip["ub_a_scale"].view(rows.size, 1, rows.offset, block.offset, plane)
                _add_product(context, task, product, a_scale, run.offset + block.offset)
        scales.release(body)

    if plan.split_tiles:
        with body.when(task.partial_flag):
            _store_partial(context, task)
    with body.when(task.partial_flag == 0):
        for batch in body.repeat(task.batches, 1):
            for rows in body.repeat(task.m, plan.pass_rows):
                sums = Rows(chip["block_sum"], batch.offset, rows.offset, rows, batch.offset)
                finisher.write(task, sums)


def _add_product(context: Context, task: Task, product: Rows, a_scale: View, block: Value) -> None:
    """One instruction for each stretch of columns that lies under one of B's scales."""
    body, plan, tasks = task.body, context.plan, task.tasks
    total = Rows(context.chip["block_sum"], product.batch, product.rows.offset, product.rows)
    b_plane = task.c_plane + product.batch if plan.problem.batch_b > 1 else task.b_plane
    for column, local in context.windows(tasks["column"], task.n):
        first, phase = body.argument(column // SCALE_BLOCK), body.argument(column % SCALE_BLOCK)
        for stretch in body.repeat(phase + task.n, SCALE_BLOCK):
            start = maximum(stretch.offset - phase, 0)
            count = minimum(stretch.offset + stretch.size - phase, task.n) - start
            place = (task.scale_start + block, first + stretch.offset // SCALE_BLOCK, b_plane)
            inputs = (product.view(local + start, count), a_scale)
            b_scale = context.gm["b_scale"].view(1, 1, *place)
            sums = total.view(local + start, count)
            with body.when(block == 0):
                body.vector(FIRST_BLOCK, sums, *inputs, b_scale)
            with body.when(block > 0):
                body.vector(ADD_BLOCK, sums, *inputs, b_scale, sums)


def _store_partial(context: Context, task: Task) -> None:
    """A K slice goes to the workspace straight from the running sum, so the sum waits for it."""
    body, ring = task.body, context.ring("vector", "mte3", 1)
    ring.acquire(body)
    ring.publish(body)
    box = (task.m, context.plan.widen(task.n), task.share_row, 0, task.partial_plane)
    body.copy(context.gm["workspace"].view(*box), context.chip["block_sum"].at())
    ring.release(body)
    ring.acquire(body)
    ring.publish(body)
    ring.release(body)
