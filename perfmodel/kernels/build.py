"""The whole kernel for a plan."""

from __future__ import annotations

from perfmodel.kernels.context import PARTIALS_WRITTEN, Context, Task
from perfmodel.kernels.cube import BlockPipeline
from perfmodel.kernels.finish import Finisher
from perfmodel.kernels.handover import Handover
from perfmodel.kernels.per_block import sum_blocks
from perfmodel.kernels.plan import Plan
from perfmodel.kernels.reduction import mark_partials, reduce_slices
from perfmodel.kernels.tasks import Tasks, deal
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.program.program import Program


def build_program(plan: Plan) -> Program:
    tasks = deal(plan)
    context = Context(plan, len(tasks["core"]))
    kernel, units = context.kernel, plan.units
    if units.mx:
        tasks["first_scale"] = tasks["scale_start"] * 2
    if units.mx_out:
        tasks["scale_column"] = tasks["column"] // MX_BLOCK
    without_slices = mark_partials(tasks, kernel.cores) if plan.split_tiles else None
    handover = Handover(context) if plan.hands_over else None
    shares = handover.share_out(tasks) if handover else {}

    # Bodies run in the order in which they are opened; the first ones are filled in last.
    opening = kernel.cube()
    BlockPipeline(context, Task(kernel.cube(tasks["core"]), tasks), handover).write()
    if without_slices is not None and not units.per_block:
        kernel.cube(without_slices).signal("fixpipe", PARTIALS_WRITTEN)
    closing = kernel.cube()
    for ring in context.cube_rings:
        ring.open(opening)
        ring.drain(closing)
    if handover:
        handover.drain(closing)
    if handover or plan.split_tiles:
        _vector_side(context, tasks, shares, handover)
    return kernel.program()


def _vector_side(context: Context, tasks: Tasks, shares: Tasks, handover: Handover | None) -> None:
    kernel, plan = context.kernel, context.plan
    opening = kernel.vector()
    finisher = Finisher(context) if plan.finishes_on_vector else None
    if handover:
        handover.open(opening)
        task = Task(kernel.vector(shares["core"]), shares)
        if plan.passes_through or not finisher:
            for slot in handover.slots(task):
                box = (task.m, task.n, task.row, task.column, task.c_plane, task.batches)
                task.body.copy(context.gm["c"].view(*box), context.chip["landing"].at(0, 0, slot))
        elif plan.units.per_block:
            sum_blocks(context, task, handover, finisher)
        else:
            for sums in handover.receive(task, plan.pass_rows):
                finisher.write(task, sums)
    if plan.split_tiles and finisher:
        reduce_slices(context, tasks, finisher)
    closing = kernel.vector()
    for ring in context.vector_rings:
        ring.open(opening)
        ring.drain(closing)
