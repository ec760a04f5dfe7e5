"""From a plan to its program: deal the tasks, then write one body for each kind of core."""

from __future__ import annotations

from perfmodel.arithmetic import ceil_div
from perfmodel.kernels.parts.context import Context
from perfmodel.kernels.parts.feeds import Feeds
from perfmodel.kernels.parts.main_loop import multiply_tile
from perfmodel.kernels.parts.tasks import Task, share_out
from perfmodel.kernels.plan import Plan
from perfmodel.kernels.tensors import E8M0
from perfmodel.problem.dtypes import MX_BLOCK
from perfmodel.program.kernel import Kernel
from perfmodel.program.program import Program


def build_program(plan: Plan) -> Program:
    family = plan.units
    tasks = family.deal(plan)
    for sink in plan.sinks:
        sink.mark(tasks, plan)

    kernel = Kernel(plan.hw, plan.tiling.cores_used, track_lines=False)
    kernel.grouped = bool(plan.problem.groups)
    _declare_tensors(kernel, plan)
    context = Context(kernel, plan, plan.buffers, plan.pass_rows)
    task = Task(kernel.cube(tasks.core), tasks)
    feeds = Feeds(context, task, plan.feeds)
    accumulator = family.accumulator_part(context, task, plan.sinks)
    multiply_tile(task, plan, feeds, accumulator)

    parts = (*feeds.each, *accumulator.sinks)
    if on_vector := [part for part in parts if part.on_vector]:
        shares = share_out(tasks, plan, every_task=any(feed.on_vector for feed in feeds.each))
        share = Task(kernel.vector(shares.core), shares)
        for part in on_vector:
            part.vector_tile(share)
    for part in parts:
        part.after_tiles()
    context.close(parts)
    return kernel.program()


def _declare_tensors(kernel: Kernel, plan: Plan) -> None:
    family, problem, bypass = plan.units, plan.problem, plan.tiling.l2_bypass
    bypassed = ("a", "b") if bypass == "both" else (bypass,)
    for name, tensor in family.inputs(problem).items():
        shape = tensor.in_memory or tensor.shape
        kernel.tensor(name, shape, tensor.dtype, tensor.layout, l2_bypass=name in bypassed)
    matrices = (problem.planes[2], problem.m)
    kernel.tensor("c", (*matrices, family.columns), problem.c_type, role="output")
    if family.mx_out:
        blocks = ceil_div(family.columns, MX_BLOCK)
        kernel.tensor("c_scale", (*matrices, blocks), E8M0, role="output")
