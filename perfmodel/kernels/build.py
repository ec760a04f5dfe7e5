"""From a plan to its program: deal the tasks, then write one body for each kind of core."""

from __future__ import annotations

from perfmodel.errors import InputError
from perfmodel.kernels.parts.context import Context
from perfmodel.kernels.parts.feeds import Feeds
from perfmodel.kernels.parts.main_loop import multiply_tile
from perfmodel.kernels.parts.tasks import Task, Tasks
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DType
from perfmodel.problem.epilogues import Epilogue
from perfmodel.program.draft import Draft
from perfmodel.program.kernel import Kernel
from perfmodel.program.program import Program, link
from perfmodel.program.storage import Allocation, describe_overflow
from perfmodel.replay import Replay, settled


def build_program(plan: Plan) -> Program:
    if (level := plan.overflowing) is not None:
        raise InputError(describe_overflow(level, plan.used[level], plan.hw))
    return link(*DRAFTS(plan, deal(plan)))


def deal(plan: Plan) -> Tasks:
    tasks = plan.units.deal(plan)
    for sink in plan.sinks:
        sink.mark(tasks, plan)
    return tasks


def write(plan: Plan, tasks: Tasks) -> Draft:
    family = plan.units
    kernel = Kernel(plan.hw, plan.tiling.cores_used, track_lines=False)
    kernel.set_up = ("groups",) * bool(plan.problem.groups) + settled(family.set_up)
    _declare_tensors(kernel, plan)
    _place_buffers(kernel, plan)
    context = Context(kernel, plan, plan.pass_rows)
    task = Task(kernel.cube(tasks.core), tasks)
    feeds = Feeds(context, task, plan.feeds)
    accumulator = family.accumulator_part(context, task, plan.sinks)
    multiply_tile(task, plan, feeds, accumulator)

    parts = (*feeds.each, *accumulator.sinks)
    if on_vector := [part for part in parts if part.on_vector]:
        shares = family.share_out(tasks, plan, any(feed.on_vector for feed in feeds.each))
        share = Task(kernel.vector(shares.core), shares)
        for part in on_vector:
            part.vector_tile(share)
    for part in parts:
        part.after_tiles()
    context.close(parts)
    return Draft(kernel)


# A kernel is written once for each structure. Its extents and its tasks are gaps in its draft.
DRAFTS = Replay(write, settled=(Hardware, DType, Epilogue))


def _place_buffers(kernel: Kernel, plan: Plan) -> None:
    numbers = plan.buffer_sizes
    for number, (name, level, dtype, layout) in enumerate(settled(plan.buffer_kinds)):
        planes, rows, columns, size = (numbers[4 * number + place] for place in range(4))
        allocation = Allocation(level, (planes, rows, columns), dtype, layout)
        kernel.place(name, allocation, kernel.used[level], size)
        kernel.used[level] += size


def _declare_tensors(kernel: Kernel, plan: Plan) -> None:
    family, problem, bypass = plan.units, plan.problem, plan.tiling.l2_bypass
    bypassed = ("a", "b") if bypass == "both" else (bypass,)
    inputs = family.inputs(problem)
    for name, tensor in (inputs | family.outputs(problem)).items():
        shape, role = tensor.in_memory or tensor.shape, "input" if name in inputs else "output"
        kernel.tensor(
            name, shape, tensor.dtype, tensor.layout, role, name in bypassed, tensor.strides
        )
